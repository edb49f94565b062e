//! The running processes that `-t` names, and their exits.

use std::collections::BTreeSet;

use libpmc::Flags;
use pmc_cli::{Context, Failure, Result, Status};
use pmc_measure::{Allocator, Column, Scope, Wanted, processes};
use regex_lite::Regex;

use crate::signals::wake;

/// The pids that the arguments of `-t` name. A pattern never matches this process.
pub fn find(arguments: &[String]) -> Result<Vec<i32>> {
    let mut pids = BTreeSet::new();
    for argument in arguments {
        let bad =
            |why: &str| Failure::new(Status::Data, format!("bad process \"{argument}\": {why}"));
        let is_negative = argument.strip_prefix('-').and_then(pmc_events::parse_number).is_some();
        if is_negative || pmc_events::parse_number(argument).is_some() {
            let pid = pmc_events::parse_number(argument).and_then(|pid| i32::try_from(pid).ok());
            pids.insert(pid.filter(|&pid| pid > 0).ok_or_else(|| bad("there is no such pid"))?);
            continue;
        }
        let pattern = Regex::new(argument)
            .map_err(|error| bad(&format!("it is not a regular expression: {error}")))?;
        let mut named = processes::all().context("cannot list the processes")?;
        named.retain(|it| {
            pattern.is_match(&it.name) && it.pid.cast_unsigned() != std::process::id()
        });
        if named.is_empty() {
            return Err(bad("no running process has a name that matches"));
        }
        pids.extend(named.into_iter().map(|it| it.pid));
    }
    Ok(pids.into_iter().collect())
}

/// Brings about a SIGIO when the targets have exited, and their descendants if those are measured.
pub struct Exits {
    /// FreeBSD's driver sends that signal whenever a counter loses its last target, and does not say
    /// which. If only some counters follow descendants, this idle one tells whether any is left.
    probe: Option<Column>,
}

impl Exits {
    pub fn watch(allocator: Allocator<'_>, columns: &[Column]) -> Result<Self> {
        let descendants = columns.iter().any(|it| it.wanted.flags.contains(Flags::DESCENDANTS));
        let is_told = cfg!(target_os = "freebsd") && !columns.is_empty();
        if !is_told {
            processes::when_gone(allocator.pids, descendants, wake)
                .context("cannot watch the processes")?;
        }
        let is_mixed = is_told && descendants && columns.iter().any(Column::leaves_out_children);
        let wanted = Wanted::new("CLOCK.HARD", Scope::Process, Flags::DESCENDANTS);
        let allocator = Allocator { multiplex: false, per_thread: false, ..allocator };
        Ok(Self { probe: is_mixed.then(|| allocator.columns(&wanted).ok()?.pop()).flatten() })
    }

    /// After a SIGIO, whether all have exited. A counter that has lost its targets cannot start.
    pub fn are_all(&self) -> bool {
        self.probe
            .as_ref()
            .is_none_or(|it| it.counter.start().and_then(|()| it.counter.stop()).is_err())
    }
}
