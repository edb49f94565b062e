//! A summary for people: each total, and beside it a rate or a ratio.

use std::fs::File;

use pmc_cli::as_text;

use super::{CPU_TIME, Summary};
use crate::figure::{Figure, Unit, marks};
use crate::follow::End;
use crate::options::Options;
use crate::style::{Look, Style, rate};

impl Summary {
    pub fn text(&self, figures: &[Figure], end: &End, options: &Options, out: &File) -> String {
        let style = Style::of(out);
        let mut subjects: Vec<_> = options.command_line().into_iter().collect();
        subjects.extend(options.targets.iter().map(|target| format!("-t {target}")));
        let mut title = as_text(&subjects.join(" and "));
        if options.system {
            title = format!(
                "the whole system{}{title}",
                if title.is_empty() { "" } else { ", during " }
            );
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
        notes.extend(self.absence().filter(|_| !options.quiet));
        format!(
            "\nSummary of {}{}\n\n{}\n{}",
            style.paint(&title, Look::Bold),
            style.paint(&failure, Look::Red),
            style.align(&rows, "><<").concat(),
            style.notes(&notes),
        )
    }

    /// The line that says what the machine cannot count.
    pub fn absence(&self) -> Option<String> {
        // The remedies are for `pmccontrol --check` to give.
        let absent: Vec<_> = self
            .absent()
            .map(|(event, why)| (event, why.split(';').next().unwrap_or(why)))
            .collect();
        let groups = absent.chunk_by(|a, b| a.1 == b.1).map(|group| {
            let events: Vec<_> = group.iter().map(|(event, _)| *event).collect();
            format!("{} ({})", events.join(", "), as_text(group[0].1))
        });
        let remedy = match self.absent().any(|(_, why)| why.contains("--multiplex")) {
            true => "add --multiplex",
            false => "see `pmccontrol --check`",
        };
        let groups: Vec<_> = groups.collect();
        (!groups.is_empty()).then(|| format!("# cannot count {}; {remedy}\n", groups.join(", ")))
    }
}

/// What `figure` comes to, in terms of the others.
fn remark(figure: &Figure, all: &[Figure]) -> Option<String> {
    let per = |event: &str| {
        let other = all.iter().find(|other| other.event == event && other.value > 0)?;
        Some(figure.value as f64 / other.value as f64)
    };
    let ratio = match figure.event.as_str() {
        _ if figure.share() == 0.0 => return None,
        CPU_TIME => per("elapsed").map(|cpus| format!("CPU time: {cpus:.2} CPUs busy")),
        "instructions" => per("cpu-cycles").map(|ipc| format!("{ipc:.2} per cycle (IPC)")),
        "cpu-cycles" => per(CPU_TIME).map(|rate| format!("{rate:.2} GHz")),
        "branch-misses" => {
            per("branches").map(|share| format!("{:.2}% of branches", share * 100.0))
        }
        "cache-misses" => {
            per("cache-references").map(|share| format!("{:.2}% of references", share * 100.0))
        }
        _ => None,
    };
    ratio
        .or(per("elapsed").filter(|_| figure.unit == Unit::Events).map(|per_ns| rate(per_ns * 1e9)))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::figure::Origin;

    #[test]
    fn each_count_gets_its_ratio_or_else_its_rate() {
        let second = Duration::from_secs(1);
        let expected = [
            ("elapsed", 2_000_000_000, None),
            (CPU_TIME, 3_000_000_000, Some("CPU time: 1.50 CPUs busy")),
            ("cpu-cycles", 9_000_000_000, Some("3.00 GHz")),
            ("instructions", 22_500_000_000, Some("2.50 per cycle (IPC)")),
            ("branches", 4_000_000, Some("2.00 M/s")),
            ("branch-misses", 50_000, Some("1.25% of branches")),
            ("cache-misses", 300, Some("150.0 /s")),
        ];
        let figures = expected.map(|(event, value, _)| {
            let unit = if event == "elapsed" { Unit::Nanoseconds } else { Unit::Events };
            Figure::new(event, value, unit, Origin::Counter, second)
        });
        for (figure, (.., text)) in figures.iter().zip(expected) {
            assert_eq!(remark(figure, &figures).as_deref(), text);
        }
    }
}
