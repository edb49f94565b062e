//! Waiting out the threads and children that are half made.
//!
//! A new thread copies its creator's events early in `clone(2)`, and shows in `/proc` only at the
//! end of it. One that was being made while we opened the creator's events has none, and cannot be
//! seen yet. So an attach is whole only when each thread has since been outside that call.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use nix::sys::mman::ProtFlags;
use perf_event_open_sys::bindings::{PERF_COUNT_SW_CPU_CLOCK, PERF_TYPE_SOFTWARE};
use pmc_abi::Caps;

use super::stat::ProcessStat;
use crate::linux::sys::mapping::{Mapping, page_size};
use crate::linux::sys::perf::{Config, Scope};

/// The period of a probe's clock, and the pause between two looks at it.
const STEP: Duration = Duration::from_micros(50);

/// A clock that takes a sample only when it finds its thread in user mode.
fn open_probe(tid: i32) -> Option<Mapping> {
    let clock = Config::new(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK.into());
    let clock = Config { rings: Caps::USER, ..clock };
    let mut attributes = clock.attributes(Scope::Caller);
    attributes.__bindgen_anon_1.sample_period = STEP.as_nanos() as u64;
    let event = clock.open_as(attributes, tid, None, None).ok()?;
    Mapping::new(&event, 2 * page_size(), ProtFlags::PROT_READ).ok()
}

fn has_sample(probe: &Mapping) -> bool {
    // SAFETY: the control page is mapped, and the kernel stores the word whole.
    unsafe { (&raw const (*probe.base()).data_head).read_volatile() != 0 }
}

/// Whether a thread sleeps in a system call that creates nothing, or in a page fault.
fn is_in_other_call(pid: i32, tid: i32) -> bool {
    let creating = [
        libc::SYS_clone,
        libc::SYS_clone3,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_fork,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_vfork,
    ];
    let call =
        std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).unwrap_or_default();
    call.split(' ')
        .next()
        .and_then(|number| number.parse().ok())
        .is_some_and(|it| !creating.contains(&it))
}

/// Waits until each of the `threads` has slept or run in user mode, and returns false if the time is
/// up first. It returns nothing as soon as `has_grown` holds, since the attach must then start again.
pub(super) fn wait_out(
    pid: i32,
    threads: &BTreeSet<i32>,
    until: Instant,
    has_grown: impl Fn() -> bool,
) -> Option<bool> {
    // Inside the call a thread is runnable, or in a sleep that cannot be interrupted.
    let may_be_creating = |tid| match ProcessStat::of_thread(pid, tid).map(|stat| stat.state) {
        Ok('R') => true,
        Ok('D') => !is_in_other_call(pid, tid),
        _ => false,
    };
    let caller = nix::unistd::gettid().as_raw();
    let others = threads.iter().filter(|&&tid| tid != caller && may_be_creating(tid));
    let mut doubtful = Vec::from_iter(others.map(|&tid| (tid, open_probe(tid))));
    while !doubtful.is_empty() && Instant::now() < until {
        if has_grown() {
            return None;
        }
        std::thread::sleep(STEP);
        doubtful.retain(|(tid, probe)| {
            !probe.as_ref().is_some_and(has_sample) && may_be_creating(*tid)
        });
    }
    Some(doubtful.is_empty())
}
