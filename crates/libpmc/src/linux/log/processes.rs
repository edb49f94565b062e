//! Logs the processes' mappings, forks, execs and exits.
//!
//! When some of these records are lost, a process's old mappings would give its samples wrong names.
//! So the log unmaps them all, and gets them again from `/proc`.

use std::collections::{BTreeMap, BTreeSet};

use perf_event_open_sys::bindings as sys;
use pmc_abi::CounterId;
use pmc_abi::log::{KERNEL_PID, Record};

use super::buffer::Buffer;
use super::maps::Mapping;
use super::names::Names;
use crate::linux::record::{PerfRecord, now};
use crate::linux::target::threads;

/// What the log says of a process's mappings.
#[derive(Default)]
enum Logged {
    #[default]
    All,
    /// It may have some that are gone.
    Stale,
    /// It has only these ranges, which records have given since it was stale. The others follow when
    /// the log gets to the time at which they were read, as they may not have been there before.
    Part(BTreeSet<(u64, u64)>, Option<(u64, Vec<Mapping>)>),
}

#[derive(Default)]
struct Process {
    threads: BTreeSet<i32>,
    logged: Logged,
}

impl Process {
    fn unmap_if_stale(&mut self, pid: i32, time: u64, out: &mut Buffer) {
        if matches!(self.logged, Logged::Stale) {
            out.put_at(time, &Record::MapOut { pid, start: 0, end: i64::MAX as u64 });
            self.logged = Logged::Part(BTreeSet::new(), None);
        }
    }
}

/// Why a process's events have ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Exit,
    /// It has gained privilege by exec, or its new program is unreadable.
    Exec,
}

#[derive(Default)]
pub(super) struct Processes {
    known: BTreeMap<i32, Process>,
    /// Execs under way, with their mappings so far. The kernel's record of one has no path and no
    /// addresses, so ours waits for the program's mappings and the one after them.
    execs: BTreeMap<i32, (CounterId, Vec<Mapping>)>,
    /// Up to this time, a record can have been undone by one that was lost.
    blind_until: u64,
    has_kernel: bool,
    names: Names,
}

impl Processes {
    /// Logs the present mappings of `pid`, unless it is followed already or is about to exec.
    pub fn introduce(&mut self, pid: i32, awaits_exec: bool, out: &mut Buffer) {
        self.known.entry(pid).or_insert_with(|| {
            for mapping in if awaits_exec { Vec::new() } else { Mapping::of_process(pid) } {
                mapping.records(pid).iter().for_each(|record| out.put(record));
            }
            let threads: BTreeSet<i32> = threads(pid).collect();
            self.names.introduce(pid, threads.iter().copied().filter(|_| !awaits_exec), out);
            Process { threads, logged: Logged::All }
        });
    }

    /// Logs the mappings of `pid` afresh, after a time in which nothing reported them.
    pub fn introduce_again(&mut self, pid: i32, out: &mut Buffer) {
        self.known.remove(&pid);
        Process { logged: Logged::Stale, ..Process::default() }.unmap_if_stale(pid, now(), out);
        self.introduce(pid, false, out);
    }

    /// Logs the mappings of the kernel and its modules, once.
    pub fn introduce_kernel(&mut self, out: &mut Buffer) {
        if !std::mem::replace(&mut self.has_kernel, true) {
            for mapping in Mapping::of_kernel() {
                mapping.records(KERNEL_PID).iter().for_each(|record| out.put(record));
            }
        }
    }

    /// Logs the mappings of the kernel and of every process.
    pub fn introduce_all(&mut self, out: &mut Buffer) {
        self.introduce_kernel(out);
        for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
            if let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) {
                self.introduce(pid, false, out);
            }
        }
    }

    /// Forgets the processes whose changes will no longer be reported.
    pub fn retain(&mut self, is_followed: impl Fn(i32) -> bool) {
        self.known.retain(|&pid, _| is_followed(pid));
    }

    /// Forgets a child that inherits no event, since its exit will not be reported.
    pub fn disown(&mut self, pid: i32) {
        self.known.remove(&pid);
    }

    /// Takes note that records of any process can have been lost from now to `until`.
    pub fn doubt(&mut self, until: u64) {
        self.blind_until = self.blind_until.max(until);
        self.execs.clear();
        self.known.values_mut().for_each(|process| process.logged = Logged::Stale);
    }

    /// Logs what must come before a sample of `pid`.
    pub fn before_sample(&mut self, pid: i32, is_user: bool, time: u64, out: &mut Buffer) {
        if is_user {
            self.finish_exec(pid, time, out);
        }
        let process = match self.known.get_mut(&pid) {
            Some(Process { logged: Logged::All, .. }) => return,
            Some(process) => process,
            // Its fork went unreported. In the kernel, it could as well be the end of an exit.
            None if is_user && pid > 0 => {
                let logged = Logged::Part(BTreeSet::new(), None);
                self.known.entry(pid).or_insert(Process { logged, ..Process::default() })
            }
            None => return,
        };
        process.unmap_if_stale(pid, time, out);
        let Logged::Part(fresh, read) = &mut process.logged else { return };
        let (when, mappings) = read.get_or_insert_with(|| {
            let mappings = Mapping::of_process(pid);
            process.threads.extend(threads(pid));
            (now(), mappings)
        });
        if time > *when {
            let is_replaced = |it: &Mapping| fresh.iter().any(|&range| it.overlaps(range));
            let records = mappings.iter().filter(|it| !is_replaced(it)).map(|it| it.records(pid));
            records.flatten().for_each(|record| out.put_at(time, &record));
            process.logged = Logged::All;
        }
    }

    /// Handles a record that `id`'s events have reported, and says if it is the process's last.
    pub fn handle(&mut self, raw: PerfRecord<'_>, id: CounterId, out: &mut Buffer) -> Option<End> {
        let (pid, tid, time) = (raw.pid(8), raw.pid(16), raw.time());
        let is_blind = time <= self.blind_until;
        self.names.observe(raw, out);
        let new = |is_sure: bool| Process {
            threads: BTreeSet::from([pid]),
            logged: if is_sure { Logged::All } else { Logged::Stale },
        };
        match raw.kind() {
            _ if raw.is_exec() => {
                self.known.insert(pid, new(!is_blind));
                match is_blind {
                    true => out.lost_records += 1,
                    false => _ = self.execs.insert(pid, (id, Vec::new())),
                }
            }
            sys::PERF_RECORD_MMAP2 if is_blind => out.lost_records += 1,
            sys::PERF_RECORD_MMAP2 => self.map(pid, Mapping::from_record(raw), time, out),
            sys::PERF_RECORD_FORK if pid == raw.pid(12) => {
                self.known.entry(pid).and_modify(|process| _ = process.threads.insert(tid));
            }
            sys::PERF_RECORD_FORK => {
                let parent = raw.pid(12);
                let is_whole =
                    matches!(self.known.get(&parent), Some(Process { logged: Logged::All, .. }));
                let is_logged = out.offer(time, &Record::ProcFork { parent, child: pid });
                self.known.insert(pid, new(is_whole && is_logged));
            }
            sys::PERF_RECORD_EXIT => {
                let was_last = self.known.get_mut(&pid).map_or(pid == tid, |process| {
                    process.threads.remove(&tid);
                    process.threads.is_empty()
                });
                if was_last {
                    let is_cut = self.execs.get(&pid).is_some_and(|exec| exec.1.is_empty());
                    self.finish_exec(pid, time, out);
                    self.known.remove(&pid);
                    out.offer(time, &Record::SysExit { pid });
                    return Some(if is_cut { End::Exec } else { End::Exit });
                }
            }
            _ => {}
        }
        None
    }

    fn map(&mut self, pid: i32, mapping: Mapping, time: u64, out: &mut Buffer) {
        if let Some((_, mappings)) = self.execs.get_mut(&pid) {
            if !mapping.is_anonymous() {
                let is_last = mappings.first().is_some_and(|first| first.path != mapping.path);
                mappings.push(mapping);
                if is_last {
                    self.finish_exec(pid, time, out);
                }
            }
            return;
        }
        if let Some(process) = self.known.get_mut(&pid).filter(|_| out.takes_records()) {
            process.unmap_if_stale(pid, time, out);
            if let Logged::Part(fresh, _) = &mut process.logged {
                fresh.insert(mapping.range());
            }
        }
        // Linux reports no unmapping, and generated code can be where a closed library was.
        let (start, end) = mapping.range();
        match mapping.is_anonymous() {
            true => self.offer(pid, time, &[Record::MapOut { pid, start, end }], out),
            false => self.offer(pid, time, &mapping.records(pid), out),
        }
    }

    /// Logs all of `records`, which change the mappings of `pid`, or none.
    fn offer(&mut self, pid: i32, time: u64, records: &[Record<'_>], out: &mut Buffer) {
        if out.takes_records() {
            records.iter().for_each(|record| out.put_at(time, record));
        } else {
            out.lost_records += records.len() as u64;
            self.known.entry(pid).and_modify(|process| process.logged = Logged::Stale);
        }
    }

    /// Logs the exec that `pid` has under way, if any.
    fn finish_exec(&mut self, pid: i32, time: u64, out: &mut Buffer) {
        let Some((id, mappings)) = self.execs.remove(&pid) else { return };
        let path = mappings.first().map_or(&[][..], |program| &program.path);
        let linker =
            mappings.last().filter(|last| last.path != path && last.path.starts_with(b"/"));
        let interpreter_base = linker.map_or(0, Mapping::load_bias);
        let load_bias = mappings.first().map_or(0, Mapping::load_bias);
        let mut records = vec![Record::ProcExec { id, pid, interpreter_base, load_bias, path }];
        records.extend(mappings.iter().flat_map(|mapping| mapping.records(pid)));
        self.offer(pid, time, &records, out);
    }
}
