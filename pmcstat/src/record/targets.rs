//! The running processes and threads that `-t` names, and their exits.

use std::collections::BTreeSet;

use libpmc::Flags;
use pmc_cli::{Context, Failure, Result, Status};
use pmc_measure::{Allocator, Column, Scope, Targets, Wanted, processes};
use regex_lite::Regex;

use crate::plan::Count;
use crate::signals::wake;

/// What `-t`, `--cgroup` and `--jail` name. A pattern never matches this process.
pub fn find(plan: &Count) -> Result<Targets> {
    let (mut pids, mut threads) = (BTreeSet::new(), BTreeSet::new());
    for argument in &plan.targets {
        let bad =
            |why: &str| Failure::new(Status::Data, format!("bad process \"{argument}\": {why}"));
        let items = Vec::from_iter(
            argument.split(|c: char| c == ',' || c.is_whitespace()).filter(|it| !it.is_empty()),
        );
        let is_number = |item: &&str| {
            pmc_events::parse_number(item.strip_prefix('-').unwrap_or(item)).is_some()
        };
        if !items.is_empty() && items.iter().all(is_number) {
            for item in items {
                let id = pmc_events::parse_number(item).and_then(|id| i32::try_from(id).ok());
                let id = id.filter(|&id| id > 0).ok_or_else(|| bad("there is no such pid"))?;
                match processes::holder(id) {
                    Some((pid, _)) if pid != id => threads.insert((pid, id)),
                    _ => pids.insert(id),
                };
            }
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
    threads.retain(|(pid, _)| !pids.contains(pid));
    // Linux can choose how to sample whole processes only once it knows of the single threads.
    let pids = BTreeSet::from_iter(threads.iter().map(|it| it.0)).into_iter().chain(pids).collect();
    let service = plan.service.as_ref().map(|(kind, name)| kind.find(name)).transpose()?;
    Ok(Targets { pids, threads: threads.into_iter().collect(), service })
}

/// Brings about a SIGIO when the targets have exited, and their descendants if those are measured.
pub struct Exits {
    /// FreeBSD's driver sends that signal whenever a counter loses its last target, and does not say
    /// which. If only some counters follow descendants, this idle one tells whether any is left.
    probe: Option<Column>,
}

impl Exits {
    pub fn watch(allocator: Allocator<'_>, columns: &[Column]) -> Result<Self> {
        let Targets { pids, threads, .. } = allocator.targets;
        if pids.iter().all(|&pid| threads.iter().any(|it| it.0 == pid)) {
            return processes::when_threads_gone(threads.clone(), wake)
                .context("cannot watch the threads")
                .map(|()| Self { probe: None });
        }
        let descendants = columns.iter().any(|it| it.wanted.flags.contains(Flags::DESCENDANTS));
        let is_told = cfg!(target_os = "freebsd") && !columns.is_empty();
        if !is_told {
            processes::when_gone(pids, descendants, wake).context("cannot watch the processes")?;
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
