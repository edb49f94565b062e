//! The line that ends a sampling run, and the warnings about what its log lacks.

use std::collections::BTreeMap;

use libpmc::CounterId;
use pmc_measure::ENLARGE_LOG;
use pmclog::{Counter, Summary};

use crate::message::warn;

/// Says what became of the samples of the counters `ids`. `-q` silences it unless samples were lost.
pub fn of_run(summary: &Summary, ids: &[CounterId], quiet: bool) {
    say_what_is_missing(summary, quiet);
    let (samplers, others): (Vec<_>, Vec<_>) =
        summary.counters().iter().partition(|counter| ids.contains(&counter.id));
    for counter in others.iter().filter(|counter| counter.throttled > 0) {
        warn(format_args!(
            "overflows of {} are missing, as the kernel throttled it {} times; raise -n",
            counter.name, counter.throttled
        ));
    }
    let (logged, lost) = (sum(&samplers, |c| c.samples_logged), sum(&samplers, |c| c.samples_lost));
    if ids.is_empty() || (quiet && lost == 0) {
        return;
    }
    let mut events = BTreeMap::<&str, Vec<&Counter>>::new();
    samplers.iter().for_each(|counter| events.entry(&counter.name).or_default().push(counter));
    for (name, counters) in &events {
        if sum(counters, |c| c.samples_logged) == 0 && sum(counters, |c| c.samples_lost) == 0 {
            warn(format_args!("no samples of {name}: {}", why_none(counters)));
        }
    }
    if samplers.iter().all(|counter| counter.totals.is_none()) {
        return warn(format_args!(
            "samples: {logged} logged; this driver does not say how many it took or lost"
        ));
    }

    let taken = sum(&samplers, |c| c.totals.map_or(0, |totals| totals.samples_taken));
    let mut line = format!("samples: {taken} taken, {logged} logged, {lost} lost");
    let throttled = sum(&samplers, |c| c.throttled);
    if throttled > 0 {
        line += &format!(", throttled {throttled} times");
    }
    let shares: Vec<_> = (events.iter())
        .filter_map(|(name, counters)| Some(format!("{:.1}% of {name}", share(counters)? * 100.0)))
        .collect();
    if !shares.is_empty() {
        line += &format!("; they stand for {}", shares.join(", "));
    }
    if lost > 0 {
        line += &format!("; to lose fewer, raise -n or {ENLARGE_LOG}");
    } else if throttled > 0 {
        line += "; to avoid throttling, raise -n";
    }
    warn(line);
}

/// Says what a log that has been printed lacks.
pub fn of_log(summary: &Summary) {
    say_what_is_missing(summary, false);
    let lost = sum(&summary.counters().iter().collect::<Vec<_>>(), |c| c.samples_lost);
    if lost > 0 {
        warn(format_args!("the log lacks {lost} samples, which were lost as it was written"));
    }
}

fn say_what_is_missing(summary: &Summary, quiet: bool) {
    summary.holes().iter().for_each(warn);
    if summary.records_lost() > 0 {
        warn(format_args!("to lose fewer records, {ENLARGE_LOG}"));
    }
    summary.shortfalls().iter().filter(|_| !quiet).for_each(warn);
}

fn sum(counters: &[&Counter], figure: impl Fn(&Counter) -> u64) -> u64 {
    counters.iter().fold(0, |sum, counter| sum.saturating_add(figure(counter)))
}

fn events_counted(counters: &[&Counter]) -> u64 {
    sum(counters, |c| c.totals.map_or(0, |totals| totals.events))
}

/// The share of the counted events that the logged samples stand for, if the log says.
fn share(counters: &[&Counter]) -> Option<f64> {
    let (sampled, counted) =
        (sum(counters, |c| c.samples_logged.saturating_mul(c.period)), events_counted(counters));
    (counted > 0 && counters.iter().all(|counter| counter.period > 0))
        .then(|| (sampled as f64 / counted as f64).min(1.0))
}

fn why_none(counters: &[&Counter]) -> String {
    let has_totals = counters.iter().any(|counter| counter.totals.is_some());
    match events_counted(counters) {
        0 if has_totals => {
            "the event never happened; check it with -p or -s, and add -d if children do the work"
                .to_owned()
        }
        0 => "the run was probably shorter than one period; lower -n, or run for longer".to_owned(),
        events => format!(
            "{events} events were counted, but no thread or CPU had a whole period of them; lower -n, or run for longer"
        ),
    }
}
