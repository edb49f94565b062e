//! Causing events in the PMU model of the module's test build.

/// Two of Skylake's events, by name and by encoding.
pub const EVENTS: [(&str, u64); 2] = [("instructions", 0xC0), ("branches", 0xC4)];

/// Causes an event on this CPU, in user mode. It allocates nothing.
#[cfg(target_os = "freebsd")]
pub fn cause(selector: u64, times: u64) {
    use libpmc::{Module, Syscall};
    const CAUSE: u32 = 0x7F00;
    static MODULE: std::sync::LazyLock<Module> =
        std::sync::LazyLock::new(|| Module::find().unwrap());

    let mut words = [selector, 0, times].map(u64::to_ne_bytes);
    // SAFETY: the test build reads these three words, and any other module reads nothing.
    unsafe { MODULE.call(CAUSE, words.as_flattened_mut()) }.unwrap();
}

/// Only a FreeBSD guest has the model.
#[cfg(not(target_os = "freebsd"))]
pub fn cause(_: u64, _: u64) {
    panic!("the PMU model runs only in a FreeBSD guest");
}
