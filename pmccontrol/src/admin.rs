//! Enabling and disabling rows: all that was asked for, or nothing.

use std::collections::BTreeMap;

use libpmc::{Machine, Pmc};
use pmc_cli::{Context, Failure, Result, Status};
use pmc_measure::check_cpu;

pub const OPTIONS: [&str; 3] = ["c", "d", "e"];

/// Whether each CPU's row is to be enabled.
type Plan = BTreeMap<(u32, u32), bool>;

/// An option with its number, or with none for all.
type Step = (&'static str, Option<u32>);

pub fn change_rows(options: &[(&'static str, &str)]) -> Result<()> {
    let step = |&(option, text): &(&'static str, &str)| {
        let what = if option == "c" { "CPU" } else { "row" };
        Ok((option, (text.trim() != "*").then(|| pmc_cli::number(what, text)).transpose()?))
    };
    let steps: Vec<Step> = options.iter().map(step).collect::<Result<_>>()?;
    if steps.iter().all(|&(option, _)| option == "c") {
        return Err(Failure::usage("nothing to do: give -d ROW or -e ROW after -c"));
    }
    let pmc = pmc_cli::open()?;
    apply(&pmc, &plan(pmc.machine(), &steps)?)
}

fn plan(machine: &Machine, steps: &[Step]) -> Result<Plan> {
    let (mut plan, mut cpus, row_count) =
        (Plan::new(), machine.active_cpus.clone(), machine.row_count());
    for &step in steps {
        match step {
            ("c", None) => cpus.clone_from(&machine.active_cpus),
            ("c", Some(cpu)) => cpus = vec![check_cpu(machine, cpu)?],
            (_, Some(row)) if row >= row_count => {
                let last = row_count - 1;
                let message =
                    format!("bad row {row}: this machine has rows 0 to {last}; -l lists them");
                return Err(Failure::new(Status::Data, message));
            }
            (option, row) => {
                for row in row.map_or(0..row_count, |row| row..row + 1) {
                    plan.extend(cpus.iter().map(|&cpu| ((cpu, row), option == "e")));
                }
            }
        }
    }
    Ok(plan)
}

fn apply(pmc: &Pmc, plan: &Plan) -> Result<()> {
    let mut before = Plan::new();
    for &cpu in &pmc.machine().active_cpus {
        let rows = pmc.rows(cpu).context(format_args!("cannot list CPU {cpu}"))?;
        before.extend((0..).zip(rows).map(|(number, row)| ((cpu, number), row.enabled)));
    }
    for (&(cpu, row), &enabled) in plan {
        if let Err(error) = pmc.set_row_enabled(cpu, row, enabled) {
            for (&(cpu, row), _) in plan.range(..(cpu, row)) {
                // A row that someone has taken since cannot be disabled again.
                let _ = pmc.set_row_enabled(cpu, row, before[&(cpu, row)]);
            }
            let verb = if enabled { "enable" } else { "disable" };
            return Err(error).context(format_args!("cannot {verb} row {row} on CPU {cpu}"));
        }
    }
    Ok(())
}
