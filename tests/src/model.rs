//! Causing events in the PMU model of the module's test build. An arm64 guest has no need of a
//! model, since its PMU counts software increments.

/// Two of Skylake's events, by name and by encoding.
#[cfg(not(target_arch = "aarch64"))]
pub const EVENTS: [(&str, u64); 2] = [("instructions", 0xC0), ("branches", 0xC4)];

/// The event that a program can cause on Arm, by name and by encoding.
#[cfg(target_arch = "aarch64")]
pub const EVENTS: [(&str, u64); 1] = [("SW_INCR", 0)];

/// Causes that event on this CPU, in user mode, which `pmctest.ko` allows.
#[cfg(target_arch = "aarch64")]
pub fn cause(_: u64, times: u64) {
    for _ in 0..times {
        // SAFETY: the write only advances the counters that count it.
        unsafe { std::arch::asm!("msr pmswinc_el0, {}", "isb", in(reg) 0x7FFF_FFFFu64) };
    }
}

/// Causes an event on this CPU, in user mode. It allocates nothing.
#[cfg(not(target_arch = "aarch64"))]
pub fn cause(selector: u64, times: u64) {
    const CAUSE: u32 = 0x7F00;
    call(CAUSE, &mut [selector, 0, times]);
}

/// Causes an event at `address`. Its NMIs come when the program has gone on to `later`.
pub fn retire(selector: u64, times: u64, address: u64, later: u64) {
    const RETIRE: u32 = 0x7F01;
    call(RETIRE, &mut [selector, times, address, later]);
}

/// Takes a branch, which only the branch records see.
pub fn branch(from: u64, to: u64, mispredicted: bool) {
    const BRANCH: u32 = 0x7F02;
    call(BRANCH, &mut [from, to, mispredicted.into()]);
}

/// Has the package, its cores and its memory use this many microjoules. Multiples of 15,625 are whole
/// numbers of the counters' ticks.
pub fn use_energy(mut microjoules: [u64; 3]) {
    const USE_ENERGY: u32 = 0x7F03;
    call(USE_ENERGY, &mut microjoules);
}

/// Causes an event in this CPU's L3 cache, or else in its package's other unit outside the cores.
pub fn cause_outside(in_cache: bool, selector: u64, times: u64) {
    const CAUSE_OUTSIDE: u32 = 0x7F06;
    call(CAUSE_OUTSIDE, &mut [in_cache.into(), selector, times]);
}

/// Causes an event, and leaves its NMI to [`send_deferred`].
pub fn cause_deferred(selector: u64, times: u64) {
    const CAUSE_DEFERRED: u32 = 0x7F04;
    call(CAUSE_DEFERRED, &mut [selector, times]);
}

/// Delivers that NMI from another CPU, and returns once it has found its own CPU in user mode.
pub fn send_deferred() {
    const SEND_DEFERRED: u32 = 0x7F05;
    let mut was_deferred = [1];
    while was_deferred != [0] {
        call(SEND_DEFERRED, &mut was_deferred);
    }
}

#[cfg(target_os = "freebsd")]
fn call<const N: usize>(operation: u32, words: &mut [u64; N]) {
    use libpmc::{Module, Syscall};
    static MODULE: std::sync::LazyLock<Module> =
        std::sync::LazyLock::new(|| Module::find().unwrap());

    let mut bytes = words.map(u64::to_ne_bytes);
    // SAFETY: the test build takes that many words, and any other module takes nothing.
    unsafe { MODULE.call(operation, bytes.as_flattened_mut()) }.unwrap();
    *words = bytes.map(u64::from_ne_bytes);
}

#[cfg(not(target_os = "freebsd"))]
fn call<const N: usize>(_: u32, _: &mut [u64; N]) {
    panic!("the PMU model runs only in a FreeBSD guest");
}

/// Has the model answer this process's RDPMC. QEMU raises SIGILL for the instruction where
/// `CR4.PCE` allows it, and SIGBUS where it does not.
#[cfg(all(target_os = "freebsd", target_arch = "x86_64"))]
pub fn emulate_rdpmc() {
    use nix::sys::signal::{SIGILL, SaFlags, SigAction, SigHandler, SigSet, sigaction};
    const RDPMC: u32 = 0x7F80;

    extern "C" fn emulate(_: i32, _: *mut libc::siginfo_t, context: *mut libc::c_void) {
        // SAFETY: the kernel passes the interrupted context, whose instruction can be read.
        let (registers, instruction) = unsafe {
            let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext;
            let instruction = *(registers.mc_rip as *const [u8; 2]);
            (registers, instruction)
        };
        assert_eq!(instruction, [0x0F, 0x33]);
        let mut word = [registers.mc_rcx.cast_unsigned()];
        call(RDPMC, &mut word);
        (registers.mc_rdx, registers.mc_rax) = ((word[0] >> 32) as i64, i64::from(word[0] as u32));
        registers.mc_rip += 2;
    }
    let action = SigAction::new(SigHandler::SigAction(emulate), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler makes system calls, and allocates nothing.
    unsafe { sigaction(SIGILL, &action) }.unwrap();
}
