//! The listings of rows and of statistics, as JSON.

use libpmc::{Mode, Pmc, Row};
use pmc_cli::{Context, Result};
use serde_json::{Value, json};

pub fn rows(pmc: &Pmc) -> Result<Value> {
    let machine = pmc.machine();
    let cpu = |&cpu: &u32| {
        let rows = pmc.rows(cpu).context(format_args!("cannot list CPU {cpu}"))?;
        Ok(json!({ "cpu": cpu, "rows": rows.iter().enumerate().map(row).collect::<Value>() }))
    };
    Ok(
        json!({ "cpu_type": machine.cpu_type, "cpus": machine.active_cpus.iter().map(cpu).collect::<Result<Value>>()? }),
    )
}

fn row((number, row): (usize, &Row)) -> Value {
    let user = row.user.as_ref().map(|user| {
        let mode = match user.mode {
            Mode::SystemSampling => "SS",
            Mode::SystemCounting => "SC",
            Mode::ProcessSampling => "TS",
            Mode::ProcessCounting => "TC",
        };
        json!({ "pid": user.pid, "event": user.event, "mode": mode, "period": user.mode.is_sampling().then_some(user.period) })
    });
    json!({
        "row": number,
        "name": row.name,
        "class": row.class.to_string(),
        "enabled": row.enabled,
        "disposition": row.disposition.to_string(),
        "user": user,
    })
}

pub fn statistics(pmc: &Pmc) -> Result<Value> {
    let stats = pmc.statistics().context("cannot read the statistics")?;
    Ok(json!({
        "interrupts_processed": stats.interrupts_processed,
        "interrupts_ignored": stats.interrupts_ignored,
        "sampling_stalls": stats.sampling_stalls,
        "syscalls": stats.syscalls,
        "syscall_errors": stats.syscall_errors,
        "buffer_requests": stats.buffer_requests,
        "buffer_requests_failed": stats.buffer_requests_failed,
        "log_sweeps": stats.log_sweeps,
    }))
}
