//! Logs the names of threads and processes.

use std::collections::BTreeMap;

use perf_event_open_sys::bindings as sys;
use pmc_abi::log::Record;

use super::buffer::Buffer;
use crate::linux::record::{PerfRecord, now};

/// Each live thread's name, which the threads and children that it creates begin with.
#[derive(Default)]
pub(super) struct Names(BTreeMap<i32, Vec<u8>>);

impl Names {
    fn set(&mut self, (pid, tid): (i32, i32), name: Vec<u8>, time: u64, out: &mut Buffer) {
        out.offer(
            time,
            &Record::ThreadCreate { tid: tid.cast_unsigned(), pid, flags: 0, name: &name },
        );
        self.0.insert(tid, name);
    }

    /// Logs the names that a running process and its `threads` have now.
    pub fn introduce(&mut self, pid: i32, threads: impl Iterator<Item = i32>, out: &mut Buffer) {
        for tid in threads {
            if let Ok(mut name) = std::fs::read(format!("/proc/{pid}/task/{tid}/comm")) {
                name.pop();
                self.set((pid, tid), name, now(), out);
            }
        }
        self.name_process(pid, now(), out);
    }

    /// Names a process after its first thread.
    fn name_process(&self, pid: i32, time: u64, out: &mut Buffer) {
        self.0.get(&pid).map(|name| out.offer(time, &Record::ProcCreate { pid, flags: 0, name }));
    }

    pub fn observe(&mut self, raw: PerfRecord<'_>, out: &mut Buffer) {
        match raw.kind() {
            sys::PERF_RECORD_COMM => {
                self.set((raw.pid(8), raw.pid(12)), raw.string(16).to_vec(), raw.time(), out)
            }
            sys::PERF_RECORD_FORK if let Some(name) = self.0.get(&raw.pid(20)) => {
                self.set((raw.pid(8), raw.pid(16)), name.clone(), raw.time(), out);
            }
            sys::PERF_RECORD_EXIT => _ = self.0.remove(&raw.pid(16)),
            _ => {}
        }
        if raw.is_exec() {
            self.name_process(raw.pid(8), raw.time(), out);
        }
    }
}
