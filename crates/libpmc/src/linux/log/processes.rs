//! Logs the processes' mappings, forks, execs and exits.

use std::collections::{BTreeMap, BTreeSet};

use perf_event_open_sys::bindings as sys;
use pmc_abi::CounterId;
use pmc_abi::log::{KERNEL_PID, Record};

use super::buffer::Buffer;
use super::maps::Mapping;
use crate::linux::record::PerfRecord;
use crate::linux::target::threads;

#[derive(Default)]
pub(super) struct Processes {
    /// The live threads of each process whose mappings the log has.
    known: BTreeMap<i32, BTreeSet<i32>>,
    /// Execs under way, with their mappings so far. The kernel's record of one has no path and no
    /// addresses, so ours waits for the program's mappings and the one after them.
    execs: BTreeMap<i32, (CounterId, Vec<Mapping>)>,
    has_kernel: bool,
}

impl Processes {
    /// Logs the present mappings of `pid`, unless it is followed already or is about to exec.
    pub fn introduce(&mut self, pid: i32, awaits_exec: bool, out: &mut Buffer) {
        self.known.entry(pid).or_insert_with(|| {
            for mapping in if awaits_exec { Vec::new() } else { Mapping::of_process(pid) } {
                mapping.records(pid).iter().for_each(|record| out.put(record));
            }
            threads(pid).collect()
        });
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

    /// Makes the next introductions log everything again, because changes can have gone unseen.
    pub fn forget(&mut self) {
        self.known.clear();
    }

    /// Handles a record that `id`'s events have reported.
    pub fn handle(&mut self, raw: PerfRecord<'_>, id: CounterId, out: &mut Buffer) {
        let (pid, time) = (raw.pid(8), raw.time());
        match raw.kind() {
            sys::PERF_RECORD_COMM if raw.misc() & sys::PERF_RECORD_MISC_COMM_EXEC != 0 => {
                self.known.insert(pid, BTreeSet::from([pid]));
                self.execs.insert(pid, (id, Vec::new()));
            }
            sys::PERF_RECORD_MMAP2 => {
                let Some(mapping) = Mapping::from_record(raw) else { return };
                if let Some((_, mappings)) = self.execs.get_mut(&pid) {
                    let is_last = mappings.first().is_some_and(|first| first.path != mapping.path);
                    mappings.push(mapping);
                    if is_last {
                        self.finish_exec(pid, time, out);
                    }
                } else {
                    mapping.records(pid).iter().for_each(|record| out.offer(time, record));
                }
            }
            sys::PERF_RECORD_FORK if pid == raw.pid(12) => {
                self.known.entry(pid).and_modify(|threads| _ = threads.insert(raw.pid(16)));
            }
            sys::PERF_RECORD_FORK => {
                self.known.insert(pid, BTreeSet::from([pid]));
                out.offer(time, &Record::ProcFork { parent: raw.pid(12), child: pid });
            }
            sys::PERF_RECORD_EXIT => {
                let was_last = self.known.get_mut(&pid).map_or(pid == raw.pid(16), |threads| {
                    threads.remove(&raw.pid(16));
                    threads.is_empty()
                });
                if was_last {
                    self.finish_exec(pid, time, out);
                    self.known.remove(&pid);
                    out.offer(time, &Record::SysExit { pid });
                }
            }
            _ => {}
        }
    }

    /// Whether `raw` is the birth of a process, and not of a thread.
    pub fn is_fork(raw: PerfRecord<'_>) -> bool {
        raw.kind() == sys::PERF_RECORD_FORK && raw.pid(8) != raw.pid(12)
    }

    /// Forgets a child that inherits no event, since its exit will not be reported.
    pub fn disown(&mut self, pid: i32) {
        self.known.remove(&pid);
    }

    /// Logs the exec that `pid` has under way, if any.
    pub fn finish_exec(&mut self, pid: i32, time: u64, out: &mut Buffer) {
        if self.execs.is_empty() {
            return;
        }
        let Some((id, mappings)) = self.execs.remove(&pid) else { return };
        let path = mappings.first().map_or(&[][..], |program| &program.path);
        let linker =
            mappings.last().filter(|last| last.path != path && last.path.starts_with(b"/"));
        let interpreter_base = linker.map_or(0, Mapping::load_bias);
        let load_bias = mappings.first().map_or(0, Mapping::load_bias);
        out.offer(time, &Record::ProcExec { id, pid, interpreter_base, load_bias, path });
        for record in mappings.iter().flat_map(|mapping| mapping.records(pid)) {
            out.offer(time, &record);
        }
    }
}
