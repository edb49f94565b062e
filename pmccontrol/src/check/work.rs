//! The workloads, on a real CPU.

use std::io;

use memmap2::MmapMut;
use nix::unistd::{SysconfVar, sysconf};

/// Writes to this many fresh pages, which is as many page faults.
pub fn touch(pages: u64) -> io::Result<u64> {
    let size = sysconf(SysconfVar::PAGE_SIZE)?.unwrap_or(4096) as usize;
    if pages > 0 {
        let mut memory = MmapMut::map_anon(pages as usize * size)?;
        // It fails where there are no huge pages to avoid.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::NoHugePage);
        memory.iter_mut().step_by(size).for_each(|byte| *byte = 1);
        std::hint::black_box(&memory[..]);
    }
    Ok(pages)
}

/// Spins for at least this many ticks of the TSC, and returns how many passed.
#[cfg(target_arch = "x86_64")]
pub fn spin(ticks: u64) -> io::Result<u64> {
    // SAFETY: the instruction only reads a register.
    let now = || unsafe { std::arch::x86_64::_rdtsc() };
    let start = now();
    loop {
        let passed = now().wrapping_sub(start);
        if passed >= ticks {
            return Ok(passed);
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn spin(_: u64) -> io::Result<u64> {
    Err(io::Error::other("only x86-64 has a time-stamp counter"))
}

/// Goes round a loop of four instructions, the last of which is its branch.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub fn go_round(rounds: u64) -> io::Result<u64> {
    if rounds > 0 {
        // SAFETY: it changes one register, which it is given, and ends because that is not 0.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!(
                "2:", "nop", "nop", "dec {left}", "jnz 2b",
                left = inout(reg) rounds => _,
                options(nomem, nostack),
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!(
                "2:", "nop", "nop", "subs {left}, {left}, #1", "b.ne 2b",
                left = inout(reg) rounds => _,
                options(nomem, nostack),
            );
        }
    }
    Ok(rounds)
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub fn go_round(_: u64) -> io::Result<u64> {
    Err(io::Error::other("this workload is written for x86-64 and arm64 only"))
}

#[cfg(all(test, target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use nix::sys::ptrace;
    use nix::sys::signal::{SIGSTOP, raise};
    use nix::sys::wait::{WaitStatus, waitpid};
    use nix::unistd::{ForkResult, fork};

    use crate::check::probes::LOOP_INSTRUCTIONS;

    /// The instructions of a child that goes round, and its jumps backwards, by stepping through it.
    fn step_through(rounds: u64) -> (u64, u64) {
        // SAFETY: the child only makes system calls, and runs the loop.
        let ForkResult::Parent { child } = (unsafe { fork() }).unwrap() else {
            let _ =
                ptrace::traceme().and_then(|()| raise(SIGSTOP)).map(|()| super::go_round(rounds));
            // SAFETY: it ends the child at once.
            unsafe { nix::libc::_exit(0) }
        };
        let mut addresses = Vec::new();
        while let WaitStatus::Stopped(..) = waitpid(child, None).unwrap() {
            #[cfg(target_arch = "x86_64")]
            addresses.push(ptrace::getregs(child).unwrap().rip);
            #[cfg(target_arch = "aarch64")]
            addresses.push(ptrace::getregs(child).unwrap().pc);
            ptrace::step(child, None).unwrap();
        }
        let jumps = addresses.windows(2).filter(|pair| pair[1] < pair[0]).count();
        assert!(!addresses.is_empty(), "this test needs ptrace, which this process may not use");
        (addresses.len() as u64, jumps as u64)
    }

    #[test]
    fn a_round_has_the_instructions_and_the_branch_that_are_expected() {
        let (few, more) = (step_through(10), step_through(60));
        assert_eq!((more.0 - few.0, more.1 - few.1), (50 * LOOP_INSTRUCTIONS, 50));
    }
}
