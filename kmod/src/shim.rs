//! The C shim's functions (`shim/shim.h`), and the few of the kernel's own that Rust calls directly.

use core::ffi::{c_char, c_int, c_void};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicI32, AtomicU32};

use hwpmc::{CpuSet, Pid};
use pmc_abi::ThreadPage;
use pmc_abi::op::EventInfo;

pub const SIGBUS: c_int = 10;
pub const SIGIO: c_int = 23;

/// `struct proc`, which Rust never looks into. A reference is to a process that has not exited.
#[repr(C)]
pub struct Proc([u8; 0]);

/// `struct hwpmc_writer`.
#[repr(C)]
pub struct Writer([u8; 0]);

/// `struct hwpmc_frame`.
#[repr(C)]
#[derive(Default)]
pub struct Frame {
    pub pc: u64,
    pub fp: u64,
    pub sp: u64,
    pub link: u64,
    pub user: bool,
}

/// `struct hwpmc_mapping`.
#[repr(C)]
pub struct Mapping {
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    pub path: *const c_char,
    pub host_path: *const c_char,
    pub file: Option<NonNull<c_void>>,
}

/// `struct hwpmc_page`.
#[repr(C)]
pub struct Page {
    object: *mut c_void,
    page: *mut c_void,
    pub memory: *const ThreadPage,
}

/// `hwpmc_take_t`.
pub type Take = unsafe extern "C" fn(*mut c_void, &Mapping);

/// `struct pmc_soft`.
#[repr(C)]
pub struct SoftEvent {
    /// The kernel calls the hook for this event while this is not 0.
    pub running: AtomicI32,
    pub on_first_use: Option<unsafe extern "C" fn()>,
    pub on_last_release: Option<unsafe extern "C" fn()>,
    pub info: EventInfo,
}

unsafe extern "C" {
    pub static mut hwpmc_cpuid: [u8; 64];
    pub safe static hwpmc_basefreq: AtomicU32;
    pub safe static hwpmc_mincount: AtomicU32;
    pub safe static hwpmc_callchaindepth: AtomicU32;
    pub safe static hwpmc_nsamples: AtomicU32;
    pub safe static hwpmc_logbuffersize: AtomicU32;
    pub safe static hwpmc_nbuffers: AtomicU32;
    pub safe static hwpmc_usercounters: AtomicU32;
    pub safe static hwpmc_usermemory: AtomicU32;
    pub safe static hwpmc_unprivileged_syspmcs: AtomicI32;
    pub fn hwpmc_syscall_add() -> c_int;
    pub fn hwpmc_syscall_remove();
    pub fn hwpmc_hooks_add();
    pub fn hwpmc_hooks_remove();
    pub fn hwpmc_statistics_add();
    pub fn hwpmc_statistics_remove();
    pub fn hwpmc_power_add() -> c_int;
    pub fn hwpmc_power_remove();

    pub safe fn hwpmc_current_pid() -> Pid;
    pub safe fn hwpmc_pid(process: &Proc) -> Pid;
    pub fn hwpmc_hold(pid: Pid) -> Option<NonNull<Proc>>;
    pub fn hwpmc_hold_children(
        parent: &Proc,
        take: unsafe extern "C" fn(*mut c_void, NonNull<Proc>),
        context: *mut c_void,
    );
    pub fn hwpmc_unhold(process: NonNull<Proc>);
    pub fn hwpmc_proc_lock(process: &Proc);
    pub fn hwpmc_proc_unlock(process: &Proc);
    pub fn hwpmc_set_watched(locked: &Proc, watched: bool);
    pub fn hwpmc_can_debug(locked: &Proc) -> c_int;
    pub fn hwpmc_can_see(locked: &Proc) -> c_int;
    pub fn hwpmc_forbids_tracing(locked: &Proc) -> bool;
    pub fn hwpmc_may_debug_set_id(locked: &Proc) -> bool;
    pub fn hwpmc_caller_may_debug_now(process: &Proc) -> bool;
    pub safe fn hwpmc_caller_user() -> u32;
    pub safe fn hwpmc_caller_is_jailed() -> bool;
    pub safe fn hwpmc_caller_may_count_system() -> bool;
    pub safe fn hwpmc_caller_may_manage() -> bool;

    pub fn hwpmc_alloc(size: usize, align: usize) -> Option<NonNull<u8>>;
    pub fn hwpmc_free(memory: NonNull<u8>);
    pub fn hwpmc_lock();
    pub fn hwpmc_unlock();
    pub safe static hwpmc_cpu_offset: usize;
    pub fn hwpmc_cross_call(
        cpus: &CpuSet,
        work: unsafe extern "C" fn(*mut c_void),
        context: *mut c_void,
    );
    pub safe fn hwpmc_want_ticks(wanted: bool);
    pub safe fn hwpmc_clock() -> u64;
    pub safe fn hwpmc_can_raise(event: &SoftEvent) -> bool;

    pub fn hwpmc_program(process: &Proc, take: Take, context: *mut c_void);
    pub fn hwpmc_mappings(process: &Proc, from: u64, to: u64, take: Take, context: *mut c_void);
    pub fn hwpmc_read_file(file: NonNull<c_void>, offset: u64, to: *mut u8, length: usize) -> bool;

    pub fn hwpmc_file_mapping(file: NonNull<c_void>, take: Take, context: *mut c_void);
    pub fn hwpmc_kernel_mappings(take: Take, context: *mut c_void);
    pub fn hwpmc_hold_file(
        address: usize,
        work: unsafe extern "C" fn(*mut c_void),
        context: *mut c_void,
    );

    pub fn hwpmc_call_after_interrupt(from_user: bool);

    pub fn hwpmc_page_new(page: *mut Page) -> bool;
    pub fn hwpmc_page_free(page: &Page);
    pub fn hwpmc_page_share(page: &Page) -> u64;
    pub fn hwpmc_allow_user_reads(allowed: bool);

    pub safe fn hwpmc_user_frame(frame: &mut Frame) -> bool;
    pub safe fn hwpmc_current_tid() -> u32;
    pub safe fn hwpmc_current_name(name: &mut hwpmc::ThreadName);
    pub safe fn hwpmc_is_blocking() -> bool;
    pub fn hwpmc_outermost_jail(id: u32) -> u32;
    pub fn hwpmc_is_in_jail(process: &Proc, id: u32) -> bool;
    pub fn hwpmc_peek_kernel(address: u64, to: *mut u64, size: usize) -> bool;
    pub fn hwpmc_peek_user(address: u64, to: *mut u64, size: usize) -> bool;

    pub fn hwpmc_writer_open(
        fd: c_int,
        source: *const c_void,
        size: usize,
        channel: u32,
        opened: &mut Option<NonNull<Writer>>,
    ) -> c_int;
    pub fn hwpmc_writer_write(
        writer: &Writer,
        bytes: *const u8,
        length: usize,
        written: &mut usize,
    ) -> c_int;
    pub fn hwpmc_writer_wake(writer: &Writer);
    pub fn hwpmc_writer_call(channel: u32);
    pub fn hwpmc_writer_close(writer: NonNull<Writer>, patient: bool);

    pub safe static mp_maxcpus: u32;
    pub safe static pmc_ss_count: AtomicI32;
    pub safe fn nanotime(seconds_and_nanoseconds: &mut [i64; 2]);
    pub safe fn cpu_tickrate() -> u64;
    pub fn copyin(from: usize, to: *mut u8, length: usize) -> c_int;
    pub fn copyout(from: *const u8, to: usize, length: usize) -> c_int;
    pub fn fueword(from: usize, to: *mut u64) -> c_int;
    pub fn suword(to: usize, word: u64) -> c_int;
    pub fn kern_psignal(locked: &Proc, signal: c_int);
    pub fn printf(format: *const c_char, ...) -> c_int;
    pub fn snprintf(to: *mut u8, size: usize, format: *const c_char, ...) -> c_int;
    pub safe fn pmc_cpu_max() -> u32;
    pub fn pmc_cpu_is_active(cpu: u32) -> c_int;
    pub fn pmc_soft_ev_acquire(code: u32) -> Option<NonNull<SoftEvent>>;
    pub fn pmc_soft_ev_release(event: NonNull<SoftEvent>);
}
