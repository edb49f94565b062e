//! A summary for people: each total, and beside it a rate or a ratio.

use std::fs::File;

use libpmc::ErrorKind;
use pmc_cli::{as_text, reason};
use pmc_measure::usage::End;
use pmc_measure::{Derived, Figure, Summary};
use serde_json::{Value, json};

use super::marks::marks;
use super::style::{Look, Style, rate};
use crate::plan::{Count, command_line};

pub fn text(summary: &Summary, figures: &[Figure], end: &End, plan: &Count, out: &File) -> String {
    let style = Style::of(out);
    let mut subjects: Vec<_> = command_line(&plan.command).into_iter().collect();
    subjects.extend(plan.targets.iter().map(|target| format!("-t {target}")));
    let mut title = as_text(&subjects.join(" and "));
    let service =
        plan.service.as_ref().map(|(kind, name)| format!("the {} {}", kind.word(), as_text(name)));
    if let Some(whole) = service.or(plan.counting.is_system.then(|| "the whole system".into())) {
        title = format!("{whole}{}{title}", if title.is_empty() { "" } else { ", during " });
    }
    let failure = end.failure().map(|why| format!(" ({why})")).unwrap_or_default();
    let row = |figure: &Figure| {
        vec![
            (style.whole(figure.value, figure.unit), Look::Bold),
            (figure.heading.clone(), Look::Plain),
            (remark(figure, figures).unwrap_or_default(), Look::Dim),
        ]
    };
    let rows: Vec<_> = figures.iter().map(row).collect();
    let mut notes = marks(figures);
    notes.extend(absence(summary).filter(|_| !plan.text.quiet));
    format!(
        "\nSummary of {}{}\n\n{}\n{}",
        style.paint(&title, Look::Bold),
        style.paint(&failure, Look::Red),
        style.align(&rows, "><<").concat(),
        style.notes(&notes),
    )
}

/// The line that says what the machine cannot count.
pub fn absence(summary: &Summary) -> Option<String> {
    let absent: Vec<_> = summary.absent().collect();
    let groups = absent.chunk_by(|a, b| a.1.cause == b.1.cause).map(|group| {
        let events: Vec<_> = group.iter().map(|(event, _)| *event).collect();
        format!("{} ({})", events.join(", "), as_text(&group[0].1.cause))
    });
    // Each cause's own remedy would make the line too long, and `pmccontrol --check` gives them.
    let no_row = absent.iter().map(|it| &it.1).find(|why| why.kind == ErrorKind::NoFreeRow);
    let remedy = match no_row {
        Some(why) if why.could_multiplex => "add --multiplex",
        _ => no_row.and_then(|why| why.remedy.as_deref()).unwrap_or("see `pmccontrol --check`"),
    };
    let groups: Vec<_> = groups.collect();
    (!groups.is_empty()).then(|| format!("# cannot count {}; {remedy}\n", groups.join(", ")))
}

/// The same as JSON.
pub fn not_counted(summary: Option<&Summary>) -> Value {
    let absent = summary.into_iter().flat_map(Summary::absent);
    absent.map(|(event, why)| json!({ "event": event, "reason": reason(why) })).collect()
}

/// What `figure` comes to, in terms of the others.
fn remark(figure: &Figure, all: &[Figure]) -> Option<String> {
    pmc_measure::derive(figure, all).map(|(derived, value)| match derived {
        Derived::BusyCpus => format!("CPU time: {value:.2} CPUs busy"),
        Derived::Ipc => format!("{value:.2} per cycle (IPC)"),
        Derived::Gigahertz => format!("{value:.2} GHz"),
        Derived::BranchMisses => format!("{:.2}% of branches", value * 100.0),
        Derived::CacheMisses => format!("{:.2}% of references", value * 100.0),
        Derived::Rate => rate(value),
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use pmc_measure::{Method, Unit};

    use super::*;

    #[test]
    fn each_count_gets_its_ratio_or_else_its_rate() {
        let second = Duration::from_secs(1);
        let expected = [
            ("elapsed", 2_000_000_000, None),
            ("task-clock", 3_000_000_000, Some("CPU time: 1.50 CPUs busy")),
            ("cpu-cycles", 9_000_000_000, Some("3.00 GHz")),
            ("instructions", 22_500_000_000, Some("2.50 per cycle (IPC)")),
            ("branches", 4_000_000, Some("2.00 M/s")),
            ("branch-misses", 50_000, Some("1.25% of branches")),
            ("cache-misses", 300, Some("150.0 /s")),
        ];
        let figures = expected.map(|(event, value, _)| {
            let unit = if event == "elapsed" { Unit::Nanoseconds } else { Unit::Events };
            Figure::new(event, value, unit, Method::Counter, second)
        });
        for (figure, (.., text)) in figures.iter().zip(expected) {
            assert_eq!(remark(figure, &figures).as_deref(), text);
        }
    }
}
