//! Counters that are started together become one of perf's groups. The kernel then gives them
//! hardware counters at the same times, and one read takes all their values.
//!
//! A group is fixed when its events are opened, so this opens new events in place of the counters'
//! own. The counters are stopped meanwhile, and lose nothing.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use perf_event_open_sys::bindings::PERF_FORMAT_GROUP;
use pmc_abi::{Class, GROUP_MAX};

use super::{Gauge, PerfCounter, Target};
use crate::Result;
use crate::linux::sys::perf::{Config, Counts, Perf, SLOTS, Scope, failure};
use crate::linux::target::on_each_thread;

/// The groups of one target: a leader and its members for each thread, or for the CPU.
struct Groups {
    events: Vec<Vec<Perf>>,
    last: Mutex<Last>,
}

#[derive(Default)]
struct Last {
    counts: [Counts; GROUP_MAX],
    /// Whether a call on several counters is under way, and whether it has read the groups yet.
    is_held: bool,
    is_read: bool,
}

/// One counter's place in a target's groups.
pub(crate) struct Member(Arc<Groups>, usize);

impl Member {
    fn last(&self) -> MutexGuard<'_, Last> {
        self.0.last.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read(&self) -> io::Result<Counts> {
        let mut last = self.last();
        if !(last.is_held && last.is_read) {
            last.counts.fill(Counts::default());
            for group in &self.0.events {
                group[0].add_group(&mut last.counts[..group.len()])?;
            }
            last.is_read = true;
        }
        Ok(last.counts[self.1])
    }
}

impl Drop for Member {
    /// Frees its hardware counters. A leader's stay in use, since stopping it would stop them all.
    fn drop(&mut self) {
        for group in self.0.events.iter().filter(|_| self.1 != 0 && Arc::strong_count(&self.0) > 1)
        {
            let _ = group[self.1].set_enabled(false);
        }
    }
}

/// Opens `configs` as one group. It counts only once it is whole.
fn open(configs: &[Config], scope: Scope) -> io::Result<Vec<Perf>> {
    let ((tid, cpu), mut group) = (scope.place(), Vec::<Perf>::new());
    for config in configs {
        let mut attributes = config.attributes(scope);
        if group.is_empty() {
            attributes.read_format |= u64::from(PERF_FORMAT_GROUP);
            attributes.set_disabled(1);
        }
        group.push(config.open_as(attributes, tid, cpu, group.first())?);
    }
    if !matches!(scope, Scope::Thread { from_exec: true, .. }) {
        group[0].set_enabled(true)?;
    }
    Ok(group)
}

impl PerfCounter {
    /// What counters must have in common to be in one group, unless this one can be in none.
    /// Software events never wait, so they are kept apart from hardware's, which would make them.
    pub fn group_key(&self) -> Option<impl PartialEq + use<>> {
        let ([config], traits) = (self.meter.configs(), self.meter.traits) else { return None };
        let is_soft = self.id.class() == Class::SOFT;
        // New events would miss a descendant that has lost its parent since the attach. A command's
        // software events cover the same interval as they are.
        let can_reopen = |it: &Target| {
            if it.awaits_exec { !is_soft } else { !self.has_descendants() && it.threads.is_empty() }
        };
        let is_free = !self.writes_to_log() && !self.progress.is_running();
        let kinds = Vec::from_iter(config.kinds.iter().map(|(cpus, _)| Arc::clone(cpus)));
        let targets = self.targets.iter().map(|it| (it.pid(), it.awaits_exec, it.is_alive()));
        let turn = (!is_soft).then_some(self.id.turn());
        // A cgroup's target spans every CPU.
        let is_free = is_free && self.cgroup.is_none();
        ((is_soft || traits.is_core) && is_free && self.targets.iter().all(can_reopen))
            .then(|| (turn, kinds, self.id.cpu(), self.has_descendants(), Vec::from_iter(targets)))
    }

    /// Whether it counts Intel's slots, and whether it counts a share of them.
    pub fn is_of_slots(&self) -> (bool, bool) {
        let config = self.meter.configs().first().filter(|_| self.meter.traits.is_core);
        config.map_or((false, false), |it| (it.config == SLOTS, it.is_share))
    }

    /// Makes a group of `counters`, which have one key, on each target. Where the kernel refuses, as
    /// it does if they cannot all be on the hardware at once, they keep their own events.
    pub fn make_group(counters: &mut [&mut Self]) {
        let configs = Vec::from_iter(counters.iter().map(|it| it.meter.configs()[0].clone()));
        for index in 0..counters[0].targets.len() {
            let groups_of = |counter: &&mut Self| match &counter.targets[index].gauge {
                Gauge::Member(member) => Some(Arc::as_ptr(&member.0)),
                _ => None,
            };
            let first = groups_of(&counters[0]);
            if first.is_some() && counters.iter().all(|counter| groups_of(counter) == first) {
                continue;
            }
            let Ok(events) = counters[0].open_groups(&configs, index) else { continue };
            let groups = Arc::new(Groups { events, last: Mutex::default() });
            for (place, counter) in counters.iter_mut().enumerate() {
                let target = &mut counter.targets[index];
                target.gauge = Gauge::Member(Member(Arc::clone(&groups), place));
                target.base = Counts::default();
            }
        }
    }

    fn open_groups(&self, configs: &[Config], index: usize) -> Result<Vec<Vec<Perf>>> {
        let (target, descendants) = (&self.targets[index], self.has_descendants());
        let on = |scope| match open(configs, scope) {
            Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => Ok(Vec::new()),
            result => result.map(|group| vec![group]).map_err(failure),
        };
        let on_thread = |tid| on(Scope::Thread { tid, descendants, from_exec: target.awaits_exec });
        match target.pid() {
            None => on(Scope::Cpu(self.id.cpu().unwrap_or(0))),
            Some(_) if !target.is_alive() => Ok(Vec::new()),
            Some(pid) if target.awaits_exec => on_thread(pid),
            Some(pid) => match on_each_thread(pid, false, on_thread)? {
                found if found.is_whole => Ok(found.events),
                _ => Err(failure(io::ErrorKind::TimedOut.into())),
            },
        }
    }

    /// While this is on, its groups are read only once, for all of their counters.
    pub fn hold_groups(&self, on: bool) {
        for target in &self.targets {
            if let Gauge::Member(member) = &target.gauge {
                let mut last = member.last();
                (last.is_held, last.is_read) = (on, false);
            }
        }
    }
}
