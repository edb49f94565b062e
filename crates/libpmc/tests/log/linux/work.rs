//! Workloads of known size. This program runs one in place of the tests if it is told to.

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use libpmc::{Mode, Pmc, Request};
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous, munmap};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::time::ClockId;
use nix::unistd::{ForkResult, SysconfVar, fork, sysconf};

pub fn sampler(period: u64) -> Request {
    Request::new("page-faults", Mode::ProcessSampling).count(period)
}

/// Takes `count` page faults in user mode.
pub fn fault(count: usize) {
    let page = sysconf(SysconfVar::PAGE_SIZE).unwrap().unwrap() as usize;
    for done in (0..count).step_by(256) {
        let length = page * (count - done).min(256);
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the mapping is new, and is used only within its length.
        unsafe {
            let size = length.try_into().unwrap();
            let memory = mmap_anonymous(None, size, access, MapFlags::MAP_PRIVATE).unwrap();
            let _ = madvise(memory, length, MmapAdvise::MADV_NOHUGEPAGE);
            (0..length).step_by(page).for_each(|at| memory.cast::<u8>().add(at).write_volatile(1));
            munmap(memory, length).unwrap();
        }
    }
}

/// Uses this much CPU time, nearly all in user mode.
pub fn spin(time: Duration) {
    let used = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    let end = used() + time;
    while used() < end {
        (0..100_000).for_each(|step| _ = std::hint::black_box(step));
    }
}

/// Runs `test` in a forked child, where it must pass.
pub fn in_child(test: impl FnOnce()) {
    // SAFETY: this process has one thread.
    match unsafe { fork() }.unwrap() {
        ForkResult::Parent { child } => {
            assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
        }
        ForkResult::Child => {
            std::process::exit(catch_unwind(AssertUnwindSafe(test)).is_err().into())
        }
    }
}

pub fn command(name: &str, size: usize) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.env("LOG_TEST_WORK", format!("{name} {size}"));
    command
}

/// Starts a workload, and waits until it says that it is ready. It goes on when its input ends.
pub fn ready(name: &str, size: usize) -> Child {
    let mut child =
        command(name, size).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child
}

fn in_two_threads(faults: usize) {
    std::thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(|| fault(faults / 2))));
}

pub fn run_if_asked() {
    let Ok(order) = std::env::var("LOG_TEST_WORK") else { return };
    let (name, size) = order.split_once(' ').unwrap();
    let size = size.parse().unwrap();
    match name {
        "threads" => in_two_threads(size),
        "slow-fork" => {
            // The fork has to copy the page tables of 2 GB, which all map the one page of zeros.
            let (length, access) = (2 << 30, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE);
            let flags = MapFlags::MAP_PRIVATE | MapFlags::MAP_NORESERVE;
            // SAFETY: the mapping is new and is used only within its length. There is one thread.
            let forked = unsafe {
                let memory =
                    mmap_anonymous(None, length.try_into().unwrap(), access, flags).unwrap();
                let _ = madvise(memory, length, MmapAdvise::MADV_NOHUGEPAGE);
                memory.cast::<u8>().write_volatile(1);
                let _ = madvise(memory, length, MmapAdvise::MADV_POPULATE_READ);
                println!();
                fork().unwrap()
            };
            std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
            match forked {
                ForkResult::Parent { child } => _ = waitpid(child, None).unwrap(),
                ForkResult::Child => fault(size),
            }
        }
        "waiting" => {
            // A name that has been cut in the middle of a letter, and some context switches.
            nix::sys::prctl::set_name(c"caf\xC3").unwrap();
            (0..10).for_each(|_| std::thread::sleep(Duration::from_millis(1)));
            println!();
            std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
            in_two_threads(size);
        }
        "naps" => (0..size).for_each(|_| {
            fault(100);
            std::thread::sleep(Duration::from_millis(2));
        }),
        // The n-th child takes n * 200 faults, besides those of any process.
        "children" => (1..=size).for_each(|n| in_child(|| in_two_threads(n * 200))),
        "shell" => {
            let script = format!("for i in $(seq {size}); do (env true; env true; :) & done; wait");
            assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
        }
        _ => super::sampling::as_nobody(&Pmc::open().unwrap()),
    }
    std::process::exit(0);
}
