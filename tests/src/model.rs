//! Causing events in the PMU model of the module's test build.

/// Two of Skylake's events, by name and by encoding.
pub const EVENTS: [(&str, u64); 2] = [("instructions", 0xC0), ("branches", 0xC4)];

/// Causes an event on this CPU, in user mode. It allocates nothing.
pub fn cause(selector: u64, times: u64) {
    const CAUSE: u32 = 0x7F00;
    call(CAUSE, &mut [selector, 0, times]);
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
#[cfg(target_os = "freebsd")]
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
