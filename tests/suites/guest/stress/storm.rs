//! A process group that makes random calls, while its processes and threads come and go.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use libpmc::{Module, Syscall};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SIGBUS, SIGIO, SIGKILL, SIGSYS, kill, killpg};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, geteuid};
use pmc_abi::{CPU_ANY, Caps, Class, CounterId, EVENT_SOFT_FIRST, EVENT_TSC, Flags, MdFields, op};
use pmc_tests::harness::set_action;
use pmc_tests::os::NOBODY;
use pmc_tests::pages::touch;
use pmc_tests::tool::path;
use pmc_tests::{model, os};
use zerocopy::IntoBytes;

/// Has a storm's seed, the pid of a process that it may count too, and whether the module is the model.
const VARIABLE: &str = "PMC_TEST_STORM";

const ARM_CYCLES: u64 = 0x11;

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
        let mut memory = [0u32; 8192];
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
            // Cycles and software increments.
            4 if cfg!(target_arch = "aarch64") => (Class::ARMV8, 0, ARM_CYCLES),
            _ if cfg!(target_arch = "aarch64") => (Class::ARMV8, 0, 0),
            4 => (Class::IAF, 0, 0x100),
            _ => (Class::IAP, 0, *random.choice(&[0xC0, 0x1C0, 0xC4]).unwrap()),
        };
        let flags = Flags::all().iter().filter(|_| random.u32(..9) == 0).collect::<Flags>();
        let turn = if random.u32(..8) == 0 { random.u32(1..4) } else { 0 };
        // An emulated cycle is a nanosecond of the host's, and an interrupt takes very many.
        let period = if selector == ARM_CYCLES { 5_000_000 } else { 1000 };
        op::Allocate {
            caps: if random.u32(..8) == 0 { Caps::PRECISE.bits() } else { 0 },
            cpu: if mode < 2 { random.u32(..2) } else { CPU_ANY },
            class: class.0,
            event,
            flags: flags.bits() | Flags::EV_PMU.bits() | turn << op::TURN_SHIFT,
            mode,
            count: if matches!(mode, 0 | 2) { period } else { 0 },
            md: MdFields::of(selector),
            ..op::Allocate::default()
        }
    }

    /// Any number near an operation's. Disabling rows would change the run itself, so root does not.
    fn operation(&mut self) -> u32 {
        let operation = self.random.u32(..0x18) + if self.random.bool() { 0x100 } else { 0 };
        if operation == op::PMCADMIN && geteuid().is_root() { op::READ } else { operation }
    }

    fn step(&mut self, pids: &[i32]) {
        let place = self.random.choice(&IDS).unwrap();
        let (id, pid) = (place.load(Relaxed), *self.random.choice(pids).unwrap());
        let operation = match self.random.u32(..29) {
            choice @ 0..6 => {
                let operation = if choice < 2 { op::ALLOCATETHREAD } else { op::ALLOCATENAMED };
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
            23 => {
                self.attempt(op::PMCDETACH, [id, pid.cast_unsigned()].as_bytes());
                op::PMCRELEASE
            }
            24 => op::ATTACHONEXEC,
            25 => *self.random.choice(&[op::FLUSHLOG, op::WRITELOG, op::CLOSELOG]).unwrap(),
            26 => return self.attempt(op::GETPMCINFO, (pid & 1).as_bytes()),
            27 => {
                let (operation, address) = (self.operation(), self.random.usize(..) | 1 << 63);
                let address = if self.random.bool() { address } else { address % 4096 };
                let address = std::ptr::without_provenance_mut(address.max(1));
                // SAFETY: an empty slice can be anywhere. This one is in the kernel or in the first
                // page, so the call can write nothing.
                let _ = unsafe {
                    self.module.call(operation, std::slice::from_raw_parts_mut(address, 0))
                };
                return;
            }
            _ => {
                let mut junk = [0; 192];
                self.random.fill(&mut junk);
                // Small numbers get further than large ones.
                let mask = *self.random.choice(&[0xFF, 0x03, 0x01]).unwrap();
                junk.iter_mut().for_each(|byte| *byte &= mask);
                let operation = self.operation();
                return self.attempt(operation, &junk);
            }
        };
        self.call(operation, [id, pid.cast_unsigned()].as_bytes());
    }

    fn another(&mut self) -> Self {
        Self { module: Module::find().unwrap(), random: self.random.fork(), ..*self }
    }

    /// Calls for a while, and then exits or becomes another program, which may be set-ID.
    fn live_briefly(mut self, pids: &[i32]) -> ! {
        (0..self.random.u32(..100)).for_each(|_| self.step(pids));
        let programs = [path("workload"), "./privileged".into()];
        if let Some(program) = programs.get(self.random.usize(..6)) {
            let _ = Command::new(program).args(["threads", "5", "child", "5"]).exec();
        }
        os::exit_now(0)
    }

    /// Calls for ever, beside children and threads that keep being replaced.
    fn storm(mut self, bystander: i32) -> ! {
        loop {
            let mut pids = vec![0, Pid::this().as_raw(), bystander];
            for _ in 0..self.random.u32(1..4) {
                let caller = self.another();
                // SAFETY: the last thread has been joined.
                match unsafe { fork() }.unwrap() {
                    ForkResult::Parent { child } => pids.push(child.as_raw()),
                    ForkResult::Child => caller.live_briefly(&pids),
                }
            }
            let (pids, children) = (&pids[..], pids[3..].iter().copied().map(Pid::from_raw));
            std::thread::scope(|scope| {
                for _ in 0..self.random.u32(1..6) {
                    let mut caller = self.another();
                    scope.spawn(move || (0..30).for_each(|_| caller.step(pids)));
                }
                for child in children.clone() {
                    (0..self.random.u32(..60)).for_each(|_| self.step(pids));
                    if self.random.u32(..3) == 0 {
                        kill(child, SIGKILL).unwrap();
                    }
                }
            });
            children.for_each(|child| _ = waitpid(child, None).unwrap());
        }
    }
}

/// Makes this process a storm, if it was started as one.
pub fn storm_if_asked() {
    let Ok(orders) = std::env::var(VARIABLE) else { return };
    let orders: Vec<i32> = orders.split(' ').map(|word| word.parse().unwrap()).collect();
    for ignored in [SIGIO, SIGBUS, SIGSYS] {
        set_action(ignored, libc::SIG_IGN);
    }
    // Once the module has gone, finding it or causing its events fails.
    std::panic::set_hook(Box::new(|_| os::exit_now(1)));
    setrlimit(Resource::RLIMIT_CORE, 0, 0).unwrap();
    let (module, log) = (Module::find().unwrap(), File::create("/dev/null").unwrap());
    let random = Rng::with_seed(orders[0] as u64);
    Caller { module, random, log: log.as_raw_fd(), has_model: orders[2] != 0 }.storm(orders[1])
}

/// A storm's process group, which is killed in mid-call when this is dropped.
pub struct Storm(Child);

impl Storm {
    /// Two of each three have no privilege. They are new programs, since a process that has given up
    /// root may not count its children.
    pub fn start(seed: u32, bystander: i32, has_model: bool) -> Self {
        let (mut command, user) = (Command::new(path("guest")), NOBODY * (seed % 3).min(1));
        command.env(VARIABLE, format!("{seed} {bystander} {}", u8::from(has_model)));
        // A random call can make any descriptor its log, and the console is for the kernel's complaints.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        Self(command.uid(user).gid(user).process_group(0).spawn().unwrap())
    }

    #[track_caller]
    pub fn assert_raging(&mut self) {
        assert_eq!(self.0.try_wait().unwrap(), None, "a storm has ended by itself");
    }
}

impl Drop for Storm {
    fn drop(&mut self) {
        // The leader goes first, so that targets outlive an owner.
        let _ = self.0.kill();
        std::thread::yield_now();
        let _ = killpg(Pid::from_raw(self.0.id().cast_signed()), SIGKILL);
        let _ = self.0.wait();
    }
}
