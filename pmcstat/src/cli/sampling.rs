//! The options that add data to each sample, or that use an event's overflows for something else.

use libpmc::Flags;
use pmc_cli::{Result, in_order};
use pmc_measure::{Scope, Wanted};

use super::events::{Events, sampling_period};
use super::line::{Line, UNWOUND, refuse};
use crate::plan::{Choice, Unwind};

pub fn unwind(line: &Line) -> Unwind {
    match line.one::<String>("unwind").map(|it| it.to_ascii_lowercase()).as_deref() {
        Some("dwarf") => Unwind::Dwarf,
        Some("auto") => Unwind::Auto,
        None if line.has(UNWOUND) || line.has("off-cpu") || line.logs_profile() => Unwind::Auto,
        None if line.has("G F a") && !line.has("P S") => Unwind::Auto,
        _ => Unwind::FramePointers,
    }
}

/// Gives the events their flags, and adds the events that the options imply.
pub fn apply(line: &Line, events: &mut Events) -> Result<()> {
    for (wanted, _) in events.list.iter_mut().filter(|(wanted, _)| wanted.period.is_some()) {
        wanted.flags.set(Flags::BRANCHES, line.has("branches"));
        wanted.flags.set(Flags::ENERGY, line.has("energy"));
        wanted.flags.set(Flags::OVERFLOWS_ONLY, line.has("overflows-only"));
        wanted.frequency = line.one("frequency");
    }
    if line.has("off-cpu") {
        let first = events.list.iter().position(|(wanted, _)| wanted.period.is_some());
        first.inspect(|&at| events.list.insert(at + 1, (events.list[at].0.clone(), Choice::Waits)));
    }
    if line.has("sample-counts") {
        form_group(&mut events.list)?;
    }
    let mut period = None;
    for (name, value) in in_order(&line.0, &["n", "rotate-on"]) {
        match name {
            "n" => period = Some(value),
            _ => {
                add_triggers(&mut events.list, value, period.take().map_or(Ok(0), sampling_period)?)
            }
        }
    }
    events.too_late.retain(|&late| late != "n" || period.is_some());
    Ok(())
}

/// Makes the counting events a group that is read at each sample of the first sampling event.
fn form_group(events: &mut Vec<(Wanted, Choice)>) -> Result<()> {
    let cover = |wanted: &Wanted| (wanted.scope.clone(), wanted.flags & Flags::DESCENDANTS);
    let member = events.iter().find(|it| it.0.period.is_none()).map(|it| cover(&it.0));
    let Some((sampler, choice)) = events.iter_mut().find(|it| it.0.period.is_some()) else {
        return Ok(());
    };
    let is_named = *choice == Choice::Named;
    if let Some((scope, descendants)) = member.clone().filter(|_| !is_named) {
        (sampler.scope, sampler.flags) =
            (scope, (sampler.flags - Flags::DESCENDANTS) | descendants);
    }
    sampler.flags |= Flags::SAMPLE_COUNTS;
    let (scope, descendants) = cover(sampler);
    if member.is_none() {
        // A sampler of CPU time counts the cycles itself, where there are any.
        let cycles = is_named.then_some("unhalted-cycles");
        for event in ["instructions"].into_iter().chain(cycles).chain(["page-faults"]) {
            events.push((Wanted::new(event, scope.clone(), descendants), Choice::IfPresent));
        }
    }
    for (wanted, _) in events.iter_mut().filter(|it| it.0.period.is_none()) {
        let why = format!(
            "--sample-counts needs \"{}\" to be counted where the first sampled event is: -p with -P, -s with -S, and -c or -d before them all",
            wanted.typed
        );
        refuse(cover(wanted) != (scope.clone(), descendants), &why)?;
        wanted.flags |= Flags::SAMPLE_COUNTS;
    }
    Ok(())
}

/// Adds the counters of `--rotate-on`: one for the events in process mode, and one for each CPU that
/// has any. They go first because they need rows of their own, and multiplexed events leave none.
fn add_triggers(events: &mut Vec<(Wanted, Choice)>, event: &str, period: u64) {
    let (mut descendants, mut cpus) = (None, Some(Vec::new()));
    for (wanted, _) in events.iter().filter(|it| it.0.period.is_none()) {
        match &wanted.scope {
            Scope::Process => {
                *descendants.get_or_insert_default() |= wanted.flags & Flags::DESCENDANTS
            }
            Scope::System(its) => {
                cpus = cpus.zip(its.clone()).map(|(all, its)| [all, its].concat())
            }
        }
    }
    let in_process = descendants.map(|flags| (Scope::Process, flags));
    let on_cpus = (cpus != Some(Vec::new())).then_some((Scope::System(cpus), Flags::empty()));
    let triggers = in_process.into_iter().chain(on_cpus).map(|(scope, flags)| {
        let flags = flags | Flags::ROTATES | Flags::OVERFLOWS_ONLY;
        (Wanted { period: Some(period), ..Wanted::new(event, scope, flags) }, Choice::Named)
    });
    events.splice(..0, triggers);
}
