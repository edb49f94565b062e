//! The options that add to samples, or that count overflows in their place.

use clap::{Arg, ArgAction, ArgMatches};
use libpmc::{Flags, Pmc};
use pmc_cli::{Failure, Result, Status, in_order};

use crate::columns::{self, Column};
use crate::combinations::given;
use crate::options::{Options, Scope, Wanted, sampling_period};
use crate::report::request::OF_STACKS;
use crate::warn;

const WITH_SAMPLES: &str = "branches sample-counts energy";

pub fn arguments() -> [Arg; 5] {
    let option = |name: &'static str, help: &'static str| {
        let heading = "More than samples: a report of a run or of -R, or records for -O";
        Arg::new(name).long(name).help(help).help_heading(heading)
    };
    let flag = |name, help| option(name, help).action(ArgAction::SetTrue).overrides_with(name);
    [
        flag("branches", "The last branches with each sample: the hottest and most mispredicted"),
        flag("sample-counts", "The -p or -s counts with each sample: shares and IPC by function"),
        flag("energy", "The energy with each sample: joules by function and in all"),
        flag("overflows-only", "No samples: the overflows of each -P or -S event on each CPU"),
        Arg::new("rotate-on")
            .long("rotate-on")
            .value_name("EVENT")
            .help("As --multiplex, but a turn lasts for one period (-n) of EVENT"),
    ]
}

/// Refuses the options that do not go with these.
pub fn check(matches: &ArgMatches) -> Result<()> {
    let has = |names: &str| given(matches, names);
    let problem = if has("R") {
        match has("rotate-on") {
            true => "-R prints a log and measures nothing; leave out --rotate-on",
            false => return Ok(()),
        }
    } else if has("overflows-only") && (has(WITH_SAMPLES) || has(OF_STACKS)) {
        "--overflows-only takes no samples, which the other reports need; leave out one or the other"
    } else if has("sample-counts") && has("multiplex rotate-on") {
        "the counts of --sample-counts cannot take turns; leave out --multiplex and --rotate-on"
    } else if has("rotate-on") && !has("p s events") {
        "--rotate-on ends the turns of -p, -s and --events events, and there is none; add one"
    } else if has("rotate-on") && has("repeat compare per-thread") {
        "--rotate-on goes with one run's counts; leave out --repeat, --compare and --per-thread"
    } else {
        return Ok(());
    };
    Err(Failure::usage(format!("wrong usage: {problem}")))
}

/// Gives the events their flags, and adds those that the options imply.
pub fn apply(options: &mut Options, matches: &ArgMatches) -> Result<()> {
    let names = [
        ("branches", Flags::BRANCHES),
        ("energy", Flags::ENERGY),
        ("overflows-only", Flags::OVERFLOWS_ONLY),
    ];
    let flags =
        names.iter().filter(|(name, _)| given(matches, name)).map(|&(_, flag)| flag).collect();
    for wanted in options.events.iter_mut().filter(|wanted| wanted.period.is_some()) {
        wanted.flags |= flags;
    }
    if given(matches, "sample-counts") {
        form_group(&mut options.events)?;
    }
    let mut period = None;
    for (name, value) in in_order(matches, &["n", "rotate-on"]) {
        match name {
            "n" => period = Some(value),
            _ => add_triggers(options, value, period.take().map_or(Ok(0), sampling_period)?),
        }
    }
    if period.is_none() {
        options.too_late.retain(|&late| late != "n");
    }
    Ok(())
}

/// Makes the counting events a group, with the first sampling event.
fn form_group(events: &mut Vec<Wanted>) -> Result<()> {
    let Some(first) = events.iter().position(|wanted| wanted.period.is_some()) else {
        return Ok(());
    };
    let cover = |wanted: &Wanted| (wanted.scope.clone(), wanted.flags & Flags::DESCENDANTS);
    let member = events.iter().find(|wanted| wanted.period.is_none()).map(cover);
    let sampler = &mut events[first];
    if let Some((scope, descendants)) = member.clone().filter(|_| sampler.is_implied) {
        (sampler.scope, sampler.flags) =
            (scope, (sampler.flags - Flags::DESCENDANTS) | descendants);
    }
    sampler.flags |= Flags::SAMPLE_COUNTS;
    let (scope, descendants) = cover(sampler);
    if member.is_none() {
        // An implied sampling event is the cycles, where there are any.
        let cycles = (!sampler.is_implied).then_some("unhalted-cycles");
        events.extend(["instructions"].into_iter().chain(cycles).chain(["page-faults"]).map(
            |event| Wanted {
                is_implied: true,
                ..Wanted::counting(event, event, scope.clone(), descendants)
            },
        ));
    }
    for wanted in events.iter_mut().filter(|wanted| wanted.period.is_none()) {
        if cover(wanted) != (scope.clone(), descendants) {
            return Err(Failure::usage(format!(
                "wrong usage: --sample-counts needs \"{}\" to be counted where the first sampled event is: -p with -P, -s with -S, and -c or -d before them all",
                wanted.typed
            )));
        }
        wanted.flags |= Flags::SAMPLE_COUNTS;
    }
    Ok(())
}

/// Allocates a member of a group that names none, if the machine has its event.
pub fn implied_member(
    pmc: &Pmc,
    options: &Options,
    (place, wanted): (usize, &Wanted),
    pids: &[i32],
) -> Result<Vec<Column>> {
    match columns::of(pmc, options, (place, wanted), pids, false) {
        Err(failure) if failure.status() == Status::Unavailable => {
            if wanted.event == "instructions" && !options.quiet {
                warn(format_args!("no IPC, for want of instructions: {}", failure.cause()));
            }
            Ok(Vec::new())
        }
        result => result,
    }
}

/// Adds a trigger for the events in process mode, and one for each CPU that has any. They come first,
/// since a row that takes turns is not free for them.
fn add_triggers(options: &mut Options, event: &str, period: u64) {
    let (mut descendants, mut cpus) = (None, Some(Vec::new()));
    for wanted in options.events.iter().filter(|wanted| wanted.period.is_none()) {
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
        Wanted { period: Some(period), ..Wanted::counting(event, event, scope, flags) }
    });
    options.events.splice(..0, triggers);
    options.multiplex = true;
}
