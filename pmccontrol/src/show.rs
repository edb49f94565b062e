//! The listings of rows and of statistics, in stock's formats.

use std::io::Write;

use libpmc::Pmc;
use pmc_cli::{Context, Result, as_text};

pub fn rows(pmc: &Pmc, out: &mut impl Write) -> Result<()> {
    let machine = pmc.machine();
    let (cpus, rows) = (machine.cpu_count, machine.row_count());
    writeln!(out, "{cpus} {} CPUs present, with {rows} PMCs per CPU", machine.cpu_type)?;
    for &cpu in &machine.active_cpus {
        writeln!(out, "#CPU {cpu}:\n#N  NAME             CLASS  STATE    ROW-DISP")?;
        let rows = pmc.rows(cpu).context(format_args!("cannot list CPU {cpu}"))?;
        for (number, row) in rows.iter().enumerate() {
            let state = if row.enabled { "ENABLED" } else { "DISABLED" };
            write!(
                out,
                " {number:<2} {:<16} {:<6} {state:<8} {:<10}",
                row.name, row.class, row.disposition
            )?;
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

pub fn statistics(pmc: &Pmc, out: &mut impl Write) -> Result<()> {
    let stats = pmc.statistics().context("cannot read the statistics")?;
    for (label, value) in [
        ("interrupts processed:", stats.interrupts_processed),
        ("non-PMC interrupts:", stats.interrupts_ignored),
        ("sampling stalls due to space shortages:", stats.sampling_stalls),
        ("system calls:", stats.syscalls),
        ("system calls with errors:", stats.syscall_errors),
        ("buffer requests:", stats.buffer_requests),
        ("buffer requests failed:", stats.buffer_requests_failed),
        ("sampling log sweeps:", stats.log_sweeps),
    ] {
        writeln!(out, "{label:<40} {value}")?;
    }
    Ok(())
}
