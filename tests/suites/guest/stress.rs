//! Random calls from processes and threads that come and go, while a control counter must stay exact.
//! `PMC_TEST_STRESS` sets the seconds for each module.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fastrand::Rng;
use libpmc::{Module, Pmc, Syscall};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SIGBUS, SIGIO, SIGKILL, SIGSYS, SigHandler, killpg, signal};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, setpgid};
use pmc_abi::{CPU_ANY, Caps, Class, CounterId, EVENT_SOFT_FIRST, EVENT_TSC, Flags, op};
use pmc_tests::harness::Tests;
use pmc_tests::pages::touch;
use pmc_tests::world::Outcome;
use pmc_tests::{model, named, os};
use zerocopy::IntoBytes;

use crate::module::Loaded;

pub const TESTS: Tests = named![the_release_module_survives, the_modelled_module_survives];

/// The counters that this process has allocated or inherited the ids of. Some are gone.
static IDS: [AtomicU32; 8] = [const { AtomicU32::new(0) }; 8];

struct Caller {
    module: Module,
    random: Rng,
    log: i32,
    has_model: bool,
}

impl Caller {
    /// Makes a call with room for any operation's results, and returns the id if it allocated one.
    fn call(&self, operation: u32, argument: &[u8]) -> Option<u32> {
        let mut memory = [0u32; 2048];
        memory.as_mut_bytes()[..argument.len()].copy_from_slice(argument);
        // SAFETY: none of the operations that are made here writes as much.
        unsafe { self.module.call(operation, memory.as_mut_bytes()) }.ok()?;
        Some(memory[std::mem::offset_of!(op::Allocate, id) / 4])
    }

    fn attempt(&self, operation: u32, argument: &[u8]) {
        self.call(operation, argument);
    }

    fn request(&mut self) -> op::Allocate {
        let random = &mut self.random;
        let mode = *random.choice(&[0, 1, 2, 2, 3, 3, 3]).unwrap();
        let (class, event, selector) = match random.u32(..if self.has_model { 7 } else { 4 }) {
            0 => (Class::TSC, EVENT_TSC, 0),
            1..4 => (Class::SOFT, EVENT_SOFT_FIRST + random.u32(..14), 0),
            4 => (Class::IAF, 0, 0x100),
            _ => (Class::IAP, 0, *random.choice(&[0xC0, 0x1C0, 0xC4]).unwrap()),
        };
        let flags = Flags::all().iter().filter(|_| random.u32(..9) == 0).collect::<Flags>();
        let turn = if random.u32(..8) == 0 { random.u32(1..4) } else { 0 };
        op::Allocate {
            caps: if random.u32(..8) == 0 { Caps::PRECISE.bits() } else { 0 },
            cpu: if mode < 2 { random.u32(..2) } else { CPU_ANY },
            class: class.0,
            event,
            flags: flags.bits() | Flags::EV_PMU.bits() | turn << op::TURN_SHIFT,
            mode,
            count: if matches!(mode, 0 | 2) { 1000 } else { 0 },
            md: [selector, 0, 0, 0],
            ..op::Allocate::default()
        }
    }

    fn step(&mut self, pids: &[i32]) {
        let place = self.random.choice(&IDS).unwrap();
        let (id, pid) = (place.load(Relaxed), *self.random.choice(pids).unwrap());
        let operation = match self.random.u32(..24) {
            choice @ 0..6 => {
                let operation = if choice < 2 { op::ALLOCATETHREAD } else { op::PMCALLOCATE };
                let request = self.request();
                if let Some(new) = self.call(operation, request.as_bytes()) {
                    self.call(op::PMCRELEASE, place.swap(new, Relaxed).as_bytes());
                }
                return;
            }
            6 => return self.attempt(op::CONFIGURELOG, [0, self.log].as_bytes()),
            7 if self.random.u32(..8) == 0 => {
                return self.attempt(op::CONFIGURELOG, [0, -1].as_bytes());
            }
            8 => {
                let (flags, id) = (self.random.u32(1..4) << 4, CounterId(id));
                return self.attempt(op::PMCRW, op::ReadWrite { flags, id, value: 0 }.as_bytes());
            }
            9 => {
                let other = self.random.choice(&IDS).unwrap().load(Relaxed);
                let group = [self.random.u32(..3), 2, id, 0, 0, 0, 0, 0, 0, 0, other];
                return self.attempt(op::GROUP, group.as_bytes());
            }
            10 | 11 if self.has_model => {
                return model::cause(0xC0 + 4 * self.random.u64(..2), 2500);
            }
            10..13 => return touch(20),
            13..16 => op::PMCSTART,
            16 | 17 => op::PMCATTACH,
            18 => op::PMCDETACH,
            19 => op::PMCSTOP,
            20 => op::PMCRELEASE,
            21 => op::READ,
            22 => return std::thread::yield_now(),
            _ => {
                let mut junk = [0; 192];
                self.random.fill(&mut junk);
                let known = [
                    op::PMCALLOCATE,
                    op::PMCSETCOUNT,
                    op::GROUP,
                    op::ALLOCATEHYBRID,
                    op::READOVERFLOWS,
                ];
                let operation = *self.random.choice(&known).unwrap();
                return self.attempt(operation, &junk);
            }
        };
        self.call(operation, [id, pid.cast_unsigned()].as_bytes());
    }

    fn another(&mut self) -> Self {
        Self { module: Module::find().unwrap(), random: self.random.fork(), ..*self }
    }

    /// Calls for ever, beside a child and a thread that keep being replaced.
    fn storm(mut self) -> ! {
        loop {
            let (mut child, mut thread) = (self.another(), self.another());
            let parent = Pid::this().as_raw();
            // SAFETY: the last thread has been joined.
            let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
                (0..child.random.u32(..200)).for_each(|_| child.step(&[0, parent]));
                os::exit_now(0)
            };
            let pids = [0, child.as_raw()];
            let thread = std::thread::spawn(move || (0..60).for_each(|_| thread.step(&pids)));
            (0..100).for_each(|_| self.step(&pids));
            thread.join().unwrap();
            waitpid(child, None).unwrap();
        }
    }
}

/// A storm's process group, which is killed in mid-call when this is dropped.
struct Storm(Pid);

impl Storm {
    fn start(seed: u64, has_model: bool) -> Self {
        // SAFETY: the test has one thread, and ignoring a signal runs no code.
        unsafe {
            if let ForkResult::Parent { child } = fork().unwrap() {
                let _ = setpgid(child, child);
                return Self(child);
            }
            [SIGIO, SIGBUS, SIGSYS].iter().for_each(|&it| _ = signal(it, SigHandler::SigIgn));
        }
        setpgid(Pid::from_raw(0), Pid::from_raw(0)).unwrap();
        // Once the module has gone, finding it or causing its events fails.
        std::panic::set_hook(Box::new(|_| os::exit_now(1)));
        setrlimit(Resource::RLIMIT_CORE, 0, 0).unwrap();
        let log = File::create("/dev/null").unwrap();
        if seed % 2 == 1 {
            os::become_nobody();
        }
        let (module, random) = (Module::find().unwrap(), Rng::with_seed(seed));
        Caller { module, random, log: log.as_raw_fd(), has_model }.storm()
    }
}

impl Drop for Storm {
    fn drop(&mut self) {
        let _ = killpg(self.0, SIGKILL);
        let _ = waitpid(self.0, None);
    }
}

fn survive(module: &'static str) {
    let seconds = std::env::var("PMC_TEST_STRESS").map_or(6, |text| text.parse().unwrap());
    nix::unistd::alarm::set(2 * seconds + 300);
    let (end, mut seeds) = (Instant::now() + Duration::from_secs(seconds.into()), 0..);
    let mut storm = || Storm::start(seeds.next().unwrap(), module != "hwpmc");
    let (mut calls, mut refused) = (0, 0);
    while Instant::now() < end {
        let (driver, pmc) = (Loaded::new(module), Pmc::open().unwrap());
        let control = pmc.thread_counter("page-faults").unwrap();
        let mut storms = [storm(), storm(), storm()];
        for round in 0..6 {
            storms[round % 3] = storm();
            // A fork leaves this process's own pages to be faulted in again.
            let measure = |pages| {
                let work = || {
                    touch(pages);
                    std::thread::sleep(Duration::from_millis(200));
                };
                control.measure(work).unwrap().1.value
            };
            assert_eq!([measure(1), measure(500)][1], 500);
        }
        let statistics = pmc.statistics().unwrap();
        (calls, refused) = (calls + statistics.syscalls, refused + statistics.syscall_errors);
        drop(control);
        // The unload comes in mid-storm. What it leaks goes to the console, where the runner looks.
        drop(driver);
    }
    eprint!("[{calls} calls, {refused} refused] ");
    assert!(calls - refused > 100 && refused > 100);
}

fn the_release_module_survives() -> Outcome {
    survive("hwpmc");
    Ok(())
}

fn the_modelled_module_survives() -> Outcome {
    survive("hwpmc-model");
    Ok(())
}
