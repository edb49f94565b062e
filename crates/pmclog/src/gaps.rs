//! What a log lacks, in words.

use std::collections::{BTreeMap, BTreeSet};

use pmc_abi::Flags;
use pmc_abi::log::Cause;

use crate::{Counter, Summary};

/// The share of an event without samples that is worth telling of, if the log gives a cause or not.
const EXPLAINED_NOTICED: f64 = 0.01;
const UNEXPLAINED_NOTICED: f64 = 0.05;

/// What is said of a counter that has left out its targets' children.
pub const UNMEASURED: &str = "children ran unmeasured; to include them, put -d before the event";

impl Summary {
    /// A line for each process or record that is missing.
    #[must_use]
    pub fn holes(&self) -> Vec<String> {
        let mut lines = BTreeSet::new();
        for counter @ Counter { name, gaps, .. } in self.counters() {
            let what = if counter.id.mode().is_sampling() { "samples" } else { "records" };
            lines.extend(gaps.get(&Cause::PRIVILEGED).map(|_| format!(
                "the {what} are incomplete: a set-user-ID or set-group-ID program, another user's process or a thread that was starting was or may have been left out"
            )));
            lines.extend(gaps.get(&Cause::DISTURBED).map(|_| format!(
                "the {what} of {name} are disturbed: the hardware let its counts stray between CPUs"
            )));
            lines.extend(gaps.get(&Cause::STILL_RUNNING).map(|processes| format!(
                "the last exit record of {name} is the count so far of the processes that were still running ({processes})"
            )));
            lines.extend(gaps.get(&Cause::CHILDREN).map(|_| UNMEASURED.to_owned()));
            lines.extend(gaps.get(&Cause::LAST_SLICES).map(|_| format!(
                "the context-switch records of {name} lack each thread's last time slice, which Linux does not report; -E logs whole counts"
            )));
            lines.extend(gaps.get(&Cause::SHARED_LOSS).map(|_| format!(
                "the lost samples of {name} can include other processes', as it was sampled on whole CPUs"
            )));
            lines.extend(gaps.get(&Cause::EARLIER_WAITS).map(|_| {
                "a wait that began before the attach has no stack, and is in no share".to_owned()
            }));
            lines.extend(gaps.get(&Cause::STOCK_DRIVER).map(|_| {
                "the samples are incomplete: FreeBSD's own hwpmc can miss threads and children, and does not count the samples that it loses".to_owned()
            }));
            lines.extend(
                (counter.flags.contains(Flags::OFF_CPU) && counter.samples_lost > 0).then(|| {
                    format!(
                        "the time off the CPU is short, as {} records of waits were lost",
                        counter.samples_lost
                    )
                }),
            );
            lines.extend(gaps.get(&Cause::CROWDED).map(|_| format!(
                "the {what} of {name} are short: it had a counter for only part of the time; measure fewer events, or end other users of perf_event"
            )));
        }
        let lost = self.records_lost();
        lines.extend((lost > 0).then(|| format!(
            "the log lacks {lost} records other than samples, as its buffer was full: a sample whose mapping is in doubt is shown as [unknown]"
        )));
        lines.into_iter().collect()
    }

    /// A line for each event of which the samples miss a part, with how much and why.
    #[must_use]
    pub fn shortfalls(&self) -> Vec<String> {
        let mut events = BTreeMap::<&str, Vec<&Counter>>::new();
        for counter in self
            .counters()
            .iter()
            .filter(|it| !it.flags.intersects(Flags::OVERFLOWS_ONLY | Flags::OFF_CPU))
        {
            events.entry(&counter.name).or_default().push(counter);
        }
        events.iter().filter_map(|(name, counters)| shortfall(name, counters)).collect()
    }
}

fn shortfall(name: &str, counters: &[&Counter]) -> Option<String> {
    let (mut events, mut sampled, mut due, mut logged) = (0.0, 0.0, 0.0, 0.0);
    for counter in counters.iter().filter(|it| it.period != 0 && !it.has_changed_period) {
        let Some(totals) = counter.totals else { continue };
        let samples = totals.samples_taken.saturating_sub(totals.samples_lost) as f64;
        events += totals.events as f64;
        due += totals.events as f64 / counter.period as f64;
        sampled += samples * counter.period as f64;
        logged += samples;
    }
    let sum = |figure: &dyn Fn(&Counter) -> Option<u64>| {
        counters.iter().filter_map(|it| figure(it)).reduce(u64::saturating_add)
    };
    let gap = |cause| sum(&|it| it.gaps.get(&cause).copied());
    let throttled = sum(&|it| Some(it.throttled)).filter(|&times| times > 0);
    let causes = [
        sum(&|it| Some(it.samples_lost))
            .filter(|&lost| lost > 0)
            .map(|lost| format!("{lost} samples were lost")),
        throttled.map(|_| "the kernel throttled it".to_owned()),
        gap(Cause::CROWDED).map(|_| "it had to wait for a counter".to_owned()),
        gap(Cause::KERNEL_TIME).map(|_| "this user may not sample time in the kernel".to_owned()),
        gap(Cause::UNFINISHED).map(|threads| format!(
            "{threads} threads each ended within a period, so short ones or their parents have too few samples (lower -n, or sample with -d as root)"
        )),
    ];
    let mut causes = Vec::from_iter(causes.into_iter().flatten());
    let (missing, share) = (due - logged, 1.0 - sampled / events);
    // A period that goes on from other processes ends in ours by chance.
    let is_noticed = match causes.is_empty() {
        true => share >= UNEXPLAINED_NOTICED && missing > 3.0 * due.sqrt(),
        false => share >= EXPLAINED_NOTICED && missing > 2.0,
    };
    if !is_noticed || logged == 0.0 {
        // A hardware event stops counting too, so its total shows nothing.
        return throttled.map(|_| {
            format!(
                "{name} has too few samples where it was most frequent, as the kernel throttled it"
            )
        });
    } else if causes.is_empty() {
        causes.push("threads ended within a period, or the interrupts came late".to_owned());
    }
    let (percent, causes) = (100.0 * share, causes.join("; "));
    Some(format!("{percent:.1}% of {name} has no samples, and is in no share: {causes}"))
}
