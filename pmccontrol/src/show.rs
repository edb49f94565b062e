//! The listings of rows and of statistics, in stock's formats or as JSON.

use std::io::Write;

use libpmc::{Mode, Pmc, Row};
use pmc_cli::{Context, Result, as_text, json_line};
use serde_json::{Value, json};

pub fn rows(pmc: &Pmc, as_json: bool, out: &mut impl Write) -> Result<()> {
    let machine = pmc.machine();
    let rows_of = |cpu: u32| pmc.rows(cpu).context(format_args!("cannot list CPU {cpu}"));
    if as_json {
        let cpu = |&cpu: &u32| {
            let rows = Value::from_iter((0..).zip(&rows_of(cpu)?).map(row_json));
            Ok(json!({ "cpu": cpu, "rows": rows }))
        };
        let cpus: Value = machine.active_cpus.iter().map(cpu).collect::<Result<_>>()?;
        let object = json!({ "cpu_type": machine.cpu_type, "cpus": cpus });
        return Ok(write!(out, "{}", json_line(&object))?);
    }
    let (cpus, rows) = (machine.cpu_count, machine.row_count());
    writeln!(out, "{cpus} {} CPUs present, with {rows} PMCs per CPU", machine.cpu_type)?;
    for &cpu in &machine.active_cpus {
        writeln!(out, "#CPU {cpu}:\n#N  NAME             CLASS  STATE    ROW-DISP")?;
        for (number, row) in rows_of(cpu)?.iter().enumerate() {
            let state = if row.enabled { "ENABLED" } else { "DISABLED" };
            let Row { name, class, disposition, .. } = row;
            write!(out, " {number:<2} {name:<16} {class:<6} {state:<8} {disposition:<10}")?;
            if let Some(user) = &row.user {
                write!(out, " (pid {}) {:<32}", user.pid, as_text(&user.event))?;
                if user.mode.is_sampling() {
                    write!(out, " (reload count {})", user.period)?;
                }
            }
            writeln!(out)?;
        }
    }
    Ok(())
}

fn row_json((number, row): (usize, &Row)) -> Value {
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

pub fn statistics(pmc: &Pmc, as_json: bool, out: &mut impl Write) -> Result<()> {
    let stats = pmc.statistics().context("cannot read the statistics")?;
    let lines = [
        ("interrupts processed:", "interrupts_processed", stats.interrupts_processed),
        ("non-PMC interrupts:", "interrupts_ignored", stats.interrupts_ignored),
        ("sampling stalls due to space shortages:", "sampling_stalls", stats.sampling_stalls),
        ("system calls:", "syscalls", stats.syscalls),
        ("system calls with errors:", "syscall_errors", stats.syscall_errors),
        ("buffer requests:", "buffer_requests", stats.buffer_requests),
        ("buffer requests failed:", "buffer_requests_failed", stats.buffer_requests_failed),
        ("sampling log sweeps:", "log_sweeps", stats.log_sweeps),
    ];
    if as_json {
        let object = Value::from_iter(lines.map(|(_, name, value)| (name, value)));
        return Ok(writeln!(out, "{object}")?);
    }
    Ok(lines.iter().try_for_each(|(label, _, value)| writeln!(out, "{label:<40} {value}"))?)
}
