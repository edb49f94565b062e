//! Opening a hook's events on each thread of a target, and on each CPU.

use std::io;
use std::sync::Arc;

use pmc_abi::Flags;
use pmc_abi::rules::Refusal;

use super::exits::ParentEvent;
use super::hook::Hook;
use super::members::Member;
use super::plan::{open_switches, open_tracker};
use super::stream::Stream;
use crate::error::IntoError;
use crate::linux::record::ring_buffer::RingBuffer;
use crate::linux::sys::mapping::page_size;
use crate::linux::sys::perf::{Perf, Scope, failure, is_denial};
use crate::linux::target::{Opened, on_each_thread};
use crate::{Error, ErrorKind, Result};

/// Whom to hook.
#[derive(Clone, Copy, Default)]
pub(crate) struct Subject<'a> {
    /// A process, or none for the counter's CPU.
    pub pid: Option<i32>,
    pub awaits_exec: bool,
    /// The counter's targets, each of which gets a hook of its own.
    pub targets: &'a [i32],
    /// Where to look for its processes: `pid` if it lives, and descendants that may have no parent.
    pub roots: &'a [i32],
    /// The only threads of `pid` that count, if there are any.
    pub threads: &'a [i32],
}

/// One thread's part of a hook.
type Part = (Hook, Vec<ParentEvent>);

fn explain(cause: io::Error) -> Error {
    match cause.raw_os_error() {
        _ if is_denial(&cause) => Refusal::TargetDenied.into_error(),
        Some(libc::EOPNOTSUPP) => Error::unsupported(
            "the kernel gets no interrupt from this counter",
            "count the event instead",
        ),
        Some(libc::ENODEV | libc::EBUSY) => failure(cause),
        _ => Error::system("cannot log it", cause),
    }
}

impl Hook {
    /// Opens the events, stopped. `side_band` are the rings for mappings, forks and exits.
    pub fn open(
        stream: &Stream,
        subject: Subject<'_>,
        side_band: &[&RingBuffer],
        size: usize,
    ) -> Result<Self> {
        let Subject { pid, awaits_exec, targets, roots, threads } = subject;
        let mut hook = Self { pid, awaits_exec, is_before_exec: awaits_exec, ..Self::default() };
        let Some(first) = pid else {
            hook.open_samplers(stream, Scope::Cpu(0)).map_err(explain)?;
            return Ok(hook);
        };
        let descendants = stream.plan.has_descendants() && threads.is_empty();
        let mut waiting = roots.to_vec();
        while let Some(pid) = waiting.pop() {
            let is_anothers = pid != first && (targets.contains(&pid) || stream.covers(pid));
            if is_anothers || hook.processes.contains(&pid) {
                continue;
            }
            let open = |tid| {
                let scope = Scope::Thread { tid, descendants, from_exec: awaits_exec };
                // Most exits are reported to the first thread's ring.
                let size = if tid == pid { size } else { (size / 16).max(page_size()) };
                // Any thread can map code, so all are tracked.
                let counted = if threads.is_empty() {
                    Some(scope)
                } else {
                    threads.contains(&tid).then_some(Scope::Only(tid))
                };
                match Self::open_thread(stream, (pid, tid), (scope, counted), side_band, size) {
                    Ok(part) => Ok(vec![part]),
                    Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => Ok(Vec::new()),
                    Err(cause) => Err(explain(cause)),
                }
            };
            let Opened { events: parts, children, is_whole } =
                match on_each_thread(pid, descendants && !awaits_exec, open) {
                    Err(error) if error.kind() == ErrorKind::NoProcess => continue,
                    Err(error) if error.kind() == ErrorKind::Denied && pid != first => continue,
                    result => result?,
                };
            hook.threads += if threads.is_empty() { parts.len() } else { threads.len() } as u64;
            hook.may_lack_threads |=
                !is_whole && !awaits_exec && threads.is_empty() && !stream.pace.is_by_cpu;
            for (mut part, parents) in parts {
                hook.samplers.append(&mut part.samplers);
                hook.copies.append(&mut part.copies);
                hook.leaders.append(&mut part.leaders);
                hook.passive.append(&mut part.passive);
                parents.into_iter().for_each(|event| hook.exits.add(event));
            }
            hook.processes.insert(pid);
            waiting.extend(children);
        }
        Ok(hook)
    }

    fn open_thread(
        stream: &Stream,
        (pid, tid): (i32, i32),
        (scope, counted): (Scope, Option<Scope>),
        side_band: &[&RingBuffer],
        size: usize,
    ) -> io::Result<Part> {
        let (mut part, plan) = (Self::default(), &stream.plan);
        if stream.pace.is_by_cpu {
            return Ok((part, Vec::new()));
        }
        for ring in side_band.iter().filter(|_| !stream.pace.is_own_tracker) {
            let tracker = open_tracker(scope, ring.cpu.unwrap_or(0))?;
            tracker.send_to(&ring.anchor)?;
            part.passive.push(tracker);
        }
        let Some(scope) = counted else { return Ok((part, Vec::new())) };
        part.open_samplers(stream, scope)?;
        for (ring, _) in &stream.switches {
            let mut group = open_switches(plan.meter.configs(), scope, ring.cpu.unwrap_or(0))?;
            group[0].send_to(&ring.anchor)?;
            part.leaders.push(group.remove(0));
            part.passive.append(&mut group);
        }
        let configs =
            plan.meter.configs().iter().filter(|_| plan.flags.contains(Flags::LOG_PROCEXIT));
        let cpus: Vec<u32> = side_band.iter().filter_map(|ring| ring.cpu).collect();
        let mut parents = Vec::new();
        for config in configs {
            parents.append(&mut ParentEvent::open(config, (pid, tid), scope, &cpus, size)?);
        }
        Ok((part, parents))
    }

    fn open_samplers(&mut self, stream: &Stream, scope: Scope) -> io::Result<()> {
        let is_pinned = stream.members.all.iter().any(|member| member.plan.meter.traits.is_core);
        for (index, buffer) in stream.buffers.iter().enumerate() {
            let cpu = buffer.ring.cpu.unwrap_or(0);
            let events =
                stream.plan.open_samplers((scope, cpu), stream.layout, stream.pace, is_pinned)?;
            for Member { plan, is_running, .. } in &stream.members.all {
                let copies = plan.open_copies((scope, cpu), events.first(), *is_running);
                let copies = copies.map_err(|cause| match cause.raw_os_error() {
                    Some(libc::EINVAL) => io::Error::other(Error::unsupported(
                        format!("the kernel cannot fit {} in the samples' group", plan.name),
                        "count fewer events",
                    )),
                    _ => cause,
                })?;
                self.copies.extend(copies.into_iter().map(|copy| (plan.id, copy)));
            }
            for event in events {
                event.send_to(&buffer.ring.anchor)?;
                self.samplers.push((index, Arc::new(event)));
            }
        }
        Ok(())
    }

    /// The events that should give the counter's value, if any: those whose shares are logged, so
    /// that these add up, or those that hold a hardware counter anyway.
    pub fn gauge(&self, stream: &Stream) -> Vec<Arc<Perf>> {
        if stream.plan.flags.contains(Flags::LOG_PROCEXIT) {
            self.exits.parents.iter().map(|event| Arc::clone(&event.ring.anchor)).collect()
        } else if stream.plan.meter.traits.is_core {
            self.samplers.iter().map(|(_, event)| Arc::clone(event)).collect()
        } else {
            Vec::new()
        }
    }
}
