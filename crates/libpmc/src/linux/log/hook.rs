//! The events through which one target, or one CPU, feeds a counter's rings.

use std::io;
use std::sync::Arc;

use pmc_abi::rules::Refusal;
use pmc_abi::{CounterId, Flags};

use super::exits::{Family, Root};
use super::members::Member;
use super::plan::{open_switches, open_tracker};
use super::ring::{Ring, page_size};
use super::stream::Stream;
use crate::error::IntoError;
use crate::linux::perf::{Perf, Scope, failure, is_denial};
use crate::linux::target::on_each_thread;
use crate::{Error, ErrorKind, Result};

/// Whom to hook.
#[derive(Clone, Copy)]
pub(in crate::linux) struct Subject<'a> {
    /// A process, or none for the counter's CPU.
    pub pid: Option<i32>,
    pub awaits_exec: bool,
    /// The counter's targets, each of which gets a hook of its own.
    pub targets: &'a [i32],
}

#[derive(Default)]
pub(super) struct Hook {
    pub pid: Option<i32>,
    /// It and the descendants that it had when it was hooked.
    pub processes: Vec<i32>,
    pub family: Family,
    /// The first start is left to the kernel.
    awaits_exec: bool,
    /// The sampling events, each with the index of its lane.
    samplers: Vec<(usize, Arc<Perf>)>,
    /// The events in their groups, each with the member that it is a copy of.
    copies: Vec<(CounterId, Perf)>,
    leaders: Vec<Perf>,
    /// Events that are never stopped: trackers, and the members of groups.
    passive: Vec<Perf>,
}

/// One thread's part of a hook.
type Part = (Hook, Vec<Root>);

fn explain(cause: io::Error) -> Error {
    match cause.raw_os_error() {
        _ if is_denial(&cause) => Refusal::TargetDenied.into_error(),
        Some(libc::EOPNOTSUPP) => Error::new(
            ErrorKind::Unsupported,
            "the kernel gets no interrupt from this counter; count the event instead",
        ),
        Some(libc::ENODEV | libc::EBUSY) => failure(cause),
        _ => Error::system("cannot log it", cause),
    }
}

impl Hook {
    /// Opens the events, stopped. `tracks` are the rings for news of processes.
    pub fn open(
        stream: &Stream,
        subject: Subject<'_>,
        tracks: &[&Ring],
        size: usize,
    ) -> Result<Self> {
        let Subject { pid, awaits_exec, targets } = subject;
        let mut hook = Self { pid, awaits_exec, ..Self::default() };
        let Some(first) = pid else {
            hook.open_samplers(stream, Scope::Cpu(0)).map_err(explain)?;
            return Ok(hook);
        };
        let descendants = stream.plan.has_descendants();
        let mut waiting = vec![first];
        while let Some(pid) = waiting.pop() {
            let open = |tid| {
                let scope = Scope::Thread { tid, descendants, from_exec: awaits_exec };
                // Most exits are reported to the first thread's ring.
                let size = if tid == pid { size } else { (size / 16).max(page_size()) };
                match Self::open_thread(stream, (pid, tid), scope, tracks, size) {
                    Ok(part) => Ok(vec![part]),
                    Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => Ok(Vec::new()),
                    Err(cause) => Err(explain(cause)),
                }
            };
            let (parts, children) = match on_each_thread(pid, descendants && !awaits_exec, open) {
                Err(error) if error.kind() == ErrorKind::NoProcess => continue,
                Err(error) if error.kind() == ErrorKind::Denied && pid != first => continue,
                result => result?,
            };
            for (mut part, roots) in parts {
                hook.samplers.append(&mut part.samplers);
                hook.copies.append(&mut part.copies);
                hook.leaders.append(&mut part.leaders);
                hook.passive.append(&mut part.passive);
                roots.into_iter().for_each(|root| hook.family.add(root));
            }
            hook.processes.push(pid);
            waiting.extend(children.into_iter().filter(|child| !targets.contains(child)));
        }
        Ok(hook)
    }

    fn open_thread(
        stream: &Stream,
        (pid, tid): (i32, i32),
        scope: Scope,
        tracks: &[&Ring],
        size: usize,
    ) -> io::Result<Part> {
        let (mut part, plan) = (Self::default(), &stream.plan);
        for ring in tracks {
            let tracker = open_tracker(scope, ring.cpu.unwrap_or(0))?;
            tracker.send_to(&ring.anchor)?;
            part.passive.push(tracker);
        }
        part.open_samplers(stream, scope)?;
        for (ring, _) in &stream.switches {
            let mut group = open_switches(plan.meter.configs(), scope, ring.cpu.unwrap_or(0))?;
            group[0].send_to(&ring.anchor)?;
            part.leaders.push(group.remove(0));
            part.passive.append(&mut group);
        }
        let configs =
            plan.meter.configs().iter().filter(|_| plan.flags.contains(Flags::LOG_PROCEXIT));
        let cpus: Vec<u32> = tracks.iter().filter_map(|ring| ring.cpu).collect();
        let mut roots = Vec::new();
        for config in configs {
            roots.append(&mut Root::open(config, (pid, tid), scope, &cpus, size)?);
        }
        Ok((part, roots))
    }

    fn open_samplers(&mut self, stream: &Stream, scope: Scope) -> io::Result<()> {
        let is_pinned =
            stream.members.all.iter().any(|member| member.plan.id.class().is_hardware());
        for (index, lane) in stream.lanes.iter().enumerate() {
            let cpu = lane.ring.cpu.unwrap_or(0);
            let events = stream.plan.open_samplers(scope, cpu, is_pinned)?;
            for Member { plan, is_running, .. } in &stream.members.all {
                let copies = plan.open_copies((scope, cpu), events.first(), *is_running);
                let copies = copies.map_err(|cause| match cause.raw_os_error() {
                    Some(libc::EINVAL) => io::Error::other(format!(
                        "the kernel cannot fit {} in the samples' group; count fewer events",
                        plan.name
                    )),
                    _ => cause,
                })?;
                self.copies.extend(copies.into_iter().map(|copy| (plan.id, copy)));
            }
            for event in events {
                event.send_to(&lane.ring.anchor)?;
                self.samplers.push((index, Arc::new(event)));
            }
        }
        Ok(())
    }

    /// The events that should give the counter's value, if any: those whose shares are logged, so
    /// that these add up, or those that hold a hardware counter anyway.
    pub fn gauge(&self, stream: &Stream) -> Vec<Arc<Perf>> {
        if stream.plan.flags.contains(Flags::LOG_PROCEXIT) {
            self.family.roots.iter().map(|root| Arc::clone(&root.ring.anchor)).collect()
        } else if stream.plan.id.class().is_hardware() {
            self.samplers.iter().map(|(_, event)| Arc::clone(event)).collect()
        } else {
            Vec::new()
        }
    }

    pub fn set_running(&mut self, on: bool) -> io::Result<()> {
        if std::mem::take(&mut self.awaits_exec) && on {
            return Ok(());
        }
        let roots =
            self.family.roots.iter().flat_map(|root| root.own.iter().chain([&*root.ring.anchor]));
        let samplers = self.samplers.iter().map(|(_, event)| &**event);
        let events = samplers.chain(&self.leaders).chain(roots);
        // A child that is born during the first pass can copy the old state.
        events.clone().chain(events).try_for_each(|event| event.set_enabled(on))
    }

    pub fn set_member_running(&self, id: CounterId, on: bool) -> io::Result<()> {
        let copies = self.copies.iter().filter(|(its, _)| *its == id);
        copies.clone().chain(copies).try_for_each(|(_, copy)| copy.set_enabled(on))
    }

    pub fn lost_in(&self, lane: usize) -> u64 {
        self.samplers.iter().filter(|(its, _)| *its == lane).map(|(_, event)| event.lost()).sum()
    }
}
