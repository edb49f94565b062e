//! The events of a run. Order matters: `-c`, `-n` and the toggles apply to the events after them.

use std::ops::RangeInclusive;

use libpmc::Flags;
use pmc_cli::{Failure, Result, Status, in_order, number};
use pmc_measure::{Cpus, Scope, Wanted};

use super::line::{Line, OUR_REPORTS, REPORTS, bad};
use crate::plan::Choice;

#[derive(Default)]
pub struct Events {
    pub list: Vec<(Wanted, Choice)>,
    /// What the last `-c` selects.
    pub cpus: Cpus,
    /// The options that no event has followed yet.
    pub too_late: Vec<&'static str>,
}

pub fn read(line: &Line) -> Result<Events> {
    let (mut flags, mut period, mut cumulative) = (Flags::CALLCHAIN, 0, false);
    let (mut events, mut has_toggled) = (Events::default(), false);
    let letters = ["p", "s", "P", "S", "c", "n", "d", "C", "N", "U", "E", "W", "events"];
    for (letter, value) in in_order(&line.0, &letters) {
        match letter {
            "c" => events.cpus = cpu_list(value)?,
            "n" => period = sampling_period(value)?,
            "C" => cumulative = !cumulative,
            "d" => {
                flags.toggle(Flags::DESCENDANTS);
                has_toggled = true;
            }
            "N" => flags.toggle(Flags::CALLCHAIN),
            "U" => flags.toggle(Flags::USERCALLCHAIN),
            "E" => flags.toggle(Flags::LOG_PROCEXIT),
            "W" => flags.toggle(Flags::LOG_PROCCSW),
            _ => {
                let period = matches!(letter, "P" | "S").then_some(period);
                let is_list = letter == "events";
                let in_process = matches!(letter, "p" | "P") || (is_list && !line.has("system"));
                let is_reported =
                    line.has("sample-counts") || (letter == "P" && line.has(OUR_REPORTS));
                // A first -d still means "on", so it takes two to leave the descendants out.
                let follows = is_list || (is_reported && !has_toggled) || line.has("cgroup jail");
                let flags = if follows { flags | Flags::DESCENDANTS } else { flags };
                let model = Wanted { cumulative, ..events.next(in_process, period, flags) };
                let named = match is_list {
                    true => pmc_events::split_list(value)
                        .map_err(|why| bad("list", value, letter, why))?,
                    false => vec![(value, value.to_owned())],
                };
                for (typed, event) in named {
                    let wanted = Wanted { event, typed: typed.to_owned(), ..model.clone() };
                    events.list.push((wanted, Choice::Named));
                }
                continue;
            }
        }
        if !events.too_late.contains(&letter) {
            events.too_late.push(letter);
        }
    }
    if (line.has(REPORTS) || line.logs_profile()) && !line.has("P S R") {
        let in_process = line.has("COMMAND t cgroup jail") && !line.has("system");
        let flags = (flags & Flags::CALLCHAIN) | Flags::DESCENDANTS;
        let sampler = events.next(in_process, Some(period), flags);
        events.list.push((sampler, Choice::CpuTime));
        events.too_late.retain(|&late| late == "C");
    }
    if line.has("metrics topdown") && line.has("system") {
        events.too_late.retain(|&late| late != "c");
    }
    // A summary, a list and a metric always have the descendants.
    events.too_late.retain(|&late| late != "d" || line.has("p s P S"));
    Ok(events)
}

impl Events {
    /// The next event, as yet without a name, with those of `flags` that apply to its mode.
    fn next(&mut self, in_process: bool, period: Option<u64>, mut flags: Flags) -> Wanted {
        if !in_process {
            flags -= Flags::DESCENDANTS | Flags::LOG_PROCEXIT | Flags::LOG_PROCCSW;
        }
        if period.is_none() || !flags.contains(Flags::CALLCHAIN) {
            flags -= Flags::CALLCHAIN | Flags::USERCALLCHAIN;
        }
        let of_scope = if in_process { "dEW" } else { "c" };
        let of_mode = if period.is_some() { "nNU" } else { "C" };
        self.too_late.retain(|late| !of_scope.contains(late) && !of_mode.contains(late));
        let scope = if in_process { Scope::Process } else { Scope::System(self.cpus.clone()) };
        Wanted { period, ..Wanted::new("", scope, flags) }
    }
}

pub fn sampling_period(text: &str) -> Result<u64> {
    let period = pmc_events::parse_number(text).filter(|&period| period.cast_signed() > 0);
    let remedy = "give the number of events per sample, as in 10000";
    period.ok_or_else(|| bad("period", text, "n", remedy))
}

fn cpu_list(text: &str) -> Result<Cpus> {
    if text.trim() == "*" {
        return Ok(None);
    }
    let range = |item: &str| {
        let ends =
            item.split_once('-').filter(|(first, last)| !first.is_empty() && !last.is_empty());
        let (first, last) = ends.unwrap_or((item, item));
        Ok(number("CPU", first)?..=number("CPU", last)?)
    };
    let items = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty());
    let ranges: Vec<_> = items.map(range).collect::<Result<_>>()?;
    if ranges.is_empty() || ranges.iter().any(RangeInclusive::is_empty) {
        let message = format!("bad CPU list \"{text}\": give one such as 0,2-3");
        return Err(Failure::new(Status::Data, message));
    }
    Ok(Some(ranges))
}
