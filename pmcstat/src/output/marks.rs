//! The lines that mark a figure that is not exact and whole.

use pmc_cli::as_text;
use pmc_measure::{Figure, Gap, Method};
use pmclog::UNMEASURED;

type Mark = (fn(&Figure) -> bool, &'static str);

#[rustfmt::skip]
const MARKS: &[Mark] = &[
    (|figure| figure.method == Method::UserMode,
        "user mode only; to count the kernel too, run as root or set kernel.perf_event_paranoid=1"),
    (|figure| figure.method == Method::Denied && !figure.is_system,
        "from resource usage, as perf_event_open is denied for it; run as root or set kernel.perf_event_paranoid=1"),
    (|figure| figure.method == Method::Denied && figure.is_system,
        "from resource usage, as this user may not count whole CPUs"),
    (|figure| figure.method == Method::Foreign,
        "from resource usage, as the process is another user's; run as its user, or as root"),
    (|figure| figure.method == Method::Disturbed,
        "disturbed: this hardware lets the event's counts stray between CPUs; on Intel, turning Hyper-Threading off ends that"),
    (|figure| figure.method == Method::Rounded,
        "estimate: the hardware gives each share of the slots to the nearest 255th"),
    (|figure| figure.method == Method::Approximate,
        "estimate: this CPU does not count one thread's slots directly"),
    (|figure| figure.method == Method::NoEvent,
        "from resource usage, as the driver has no exact count of it"),
    (|figure| figure.gap == Some(Gap::Privileged),
        "incomplete: a set-user-ID or set-group-ID program, another user's process or a thread that was starting was not counted or may not have been"),
    (|figure| figure.gap == Some(Gap::OtherCores),
        "incomplete: some CPUs are left out, as their kind of core lacks the event"),
    (|figure| figure.lacks_children, UNMEASURED),
    (|figure| figure.lacks_unwaited,
        "from resource usage, which lacks any descendant that nothing waited for"),
    (|figure| figure.is_upper_bound,
        "at most: Linux includes the process's size before its exec, which can have been as large"),
    (|figure| figure.gap == Some(Gap::StockDriver),
        "incomplete: FreeBSD's own hwpmc can miss a thread's or a child's first and last time on a CPU; load this project's for exact counts"),
    (|figure| figure.gap == Some(Gap::Polled),
        "incomplete: resource usage of a running process can lack its descendants and its last 0.1 s"),
];

/// A line for each estimate, then one for each other kind of mark, naming the figures that have it.
pub fn marks(figures: &[Figure]) -> Vec<String> {
    let lines = MARKS.iter().filter_map(|(applies, text)| {
        let headings: Vec<_> =
            figures.iter().filter(|&figure| applies(figure)).map(|f| as_text(&f.heading)).collect();
        (!headings.is_empty()).then(|| format!("# {}: {text}\n", headings.join(", ")))
    });
    let estimates = figures.iter().filter(|figure| figure.share() != 1.0).map(|figure| {
        let share = figure.share();
        // Rounding must not make it look like all of the time, or none.
        let percent = if share == 0.0 { 0.0 } else { (share * 100.0).clamp(0.1, 99.9) };
        let text = match share {
            _ if figure.is_partial => format!(
                "counted for {percent:.1}% of the time, as one kind of core lacks the event; not scaled"
            ),
            0.0 => "not measured, as its turn never came; count for longer".to_owned(),
            _ => format!("estimate, from {percent:.1}% of the time"),
        };
        format!("# {}: {text}\n", as_text(&figure.heading))
    });
    estimates.chain(lines).collect()
}
