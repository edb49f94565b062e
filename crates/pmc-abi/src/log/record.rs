//! What a log can hold.

use super::{Branch, Count, Registers};
use crate::{CounterId, CpuType, Flags};

/// One record of a log, without its time stamp.
///
/// A name or a path is written up to its first NUL, and cut to fit its field:
/// [`PATH_MAX`](super::PATH_MAX) less one byte, unless the field says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// INITIALIZE: the first record of every log.
    Initialize {
        /// The interface's version: [`VERSION`](crate::VERSION).
        version: u32,
        /// The kind of CPU.
        cpu_type: CpuType,
        /// Ticks per second of the records' time stamps, or 0 if that is unknown.
        tsc_frequency: u64,
        /// When the log began, in seconds since 1970.
        seconds: i64,
        /// The rest of that time.
        nanoseconds: i64,
        /// The CPU's model, as `GenuineIntel-6-5E-3`. Up to 63 bytes.
        cpuid: &'a [u8],
    },
    /// CALLCHAIN: one sample.
    CallChain {
        /// The process.
        pid: i32,
        /// The thread.
        tid: u32,
        /// The counter.
        id: CounterId,
        /// The CPU. FreeBSD's reader has room for 1,024, so a later one is written as 1,023.
        cpu: u32,
        /// Whether the first address is in user space.
        user: bool,
        /// The sampled address and then its callers, up to
        /// [`CALLCHAIN_DEPTH_MAX`](super::CALLCHAIN_DEPTH_MAX). None is written as one 0.
        addresses: &'a [u64],
    },
    /// CLOSELOG: the last record. Readers stop here.
    CloseLog,
    /// DROPNOTIFY: something was dropped. It does not say how much.
    DropNotify,
    /// MAP_IN: a file's code was mapped.
    MapIn {
        /// The process, or [`KERNEL_PID`](super::KERNEL_PID).
        pid: i32,
        /// Where the file's first executable segment is, rounded down to its alignment.
        start: u64,
        /// The file.
        path: &'a [u8],
    },
    /// MAP_OUT: a range was unmapped. An empty range is written as nothing at all.
    MapOut {
        /// The process, or [`KERNEL_PID`](super::KERNEL_PID).
        pid: i32,
        /// The first address.
        start: u64,
        /// The address after the last.
        end: u64,
    },
    /// PMCALLOCATE: a counter whose event the reader must name. Use [`Record::allocation`].
    ///
    /// FreeBSD's reader survives this record on every host only for the TSC, so any other event
    /// is written as an [`AllocateDyn`](Self::AllocateDyn) with no name.
    Allocate {
        /// The counter.
        id: CounterId,
        /// The event's code, or with [`Flags::EV_PMU`] an index into the writer's table.
        event: u32,
        /// The counter's options.
        flags: Flags,
        /// Events per sample.
        period: u64,
    },
    /// PMCALLOCATEDYN: a counter and its event's name. Use [`Record::allocation`].
    AllocateDyn {
        /// The counter.
        id: CounterId,
        /// The event's code.
        event: u32,
        /// The counter's options.
        flags: Flags,
        /// Events per sample, or 0 if unknown. One that exceeds 32 bits is written as 0.
        period: u64,
        /// The event's name. Up to 63 bytes.
        name: &'a [u8],
    },
    /// PMCATTACH: a counter gained a target.
    Attach {
        /// The counter.
        id: CounterId,
        /// The process.
        pid: i32,
        /// The process's program.
        path: &'a [u8],
    },
    /// PMCDETACH: a counter lost a target.
    Detach {
        /// The counter.
        id: CounterId,
        /// The process.
        pid: i32,
    },
    /// PROCCSW: a target's thread left a CPU.
    ProcCsw {
        /// The counter.
        id: CounterId,
        /// The process.
        pid: i32,
        /// The thread.
        tid: u32,
        /// The events since the thread got the CPU.
        value: u64,
    },
    /// PROCEXEC: a process replaced its program, and so lost all its mappings.
    ProcExec {
        /// The counter, or [`NO_COUNTER`](super::NO_COUNTER).
        id: CounterId,
        /// The process.
        pid: i32,
        /// Where the dynamic linker is: `AT_BASE`.
        interpreter_base: u64,
        /// What was added to the program's addresses: 0 unless it is position-independent.
        load_bias: u64,
        /// The new program.
        path: &'a [u8],
    },
    /// PROCEXIT: a target exited.
    ProcExit {
        /// The counter.
        id: CounterId,
        /// The process.
        pid: i32,
        /// The target's events.
        value: u64,
    },
    /// PROCFORK: a process began with a copy of another's mappings.
    ProcFork {
        /// The old process.
        parent: i32,
        /// The new one.
        child: i32,
    },
    /// SYSEXIT: a process exited under a system-mode counter.
    SysExit {
        /// The process.
        pid: i32,
    },
    /// USERDATA: a word from the log's owner. It is never read back as one of our additions.
    UserData {
        /// The word.
        value: u32,
    },
    /// THR_CREATE: a thread exists.
    ThreadCreate {
        /// The thread.
        tid: u32,
        /// The process.
        pid: i32,
        /// The process's `p_flag` on FreeBSD.
        flags: u32,
        /// The thread's name. Up to 19 bytes.
        name: &'a [u8],
    },
    /// THR_EXIT: a thread exited.
    ThreadExit {
        /// The thread.
        tid: u32,
    },
    /// PROC_CREATE: a process exists.
    ProcCreate {
        /// The process.
        pid: i32,
        /// Its `p_flag` on FreeBSD.
        flags: u32,
        /// Its command name. Up to 19 bytes.
        name: &'a [u8],
    },
    /// Ours: marks a log of ours. It follows [`Initialize`](Self::Initialize).
    Format {
        /// [`FORMAT_VERSION`](super::FORMAT_VERSION).
        version: u32,
    },
    /// Ours: an event's whole name. It follows the counter's allocation.
    EventName {
        /// The counter.
        id: CounterId,
        /// The name, with its qualifiers.
        name: &'a [u8],
    },
    /// Ours: more about the [`MapIn`](Self::MapIn) that it follows.
    MappingDetail {
        /// The process, or [`KERNEL_PID`](super::KERNEL_PID).
        pid: i32,
        /// The mapping's first address.
        start: u64,
        /// Its length in bytes.
        length: u64,
        /// Where in the file it begins.
        file_offset: u64,
        /// The file's build ID, or nothing. Up to [`BUILD_ID_MAX`](super::BUILD_ID_MAX) bytes.
        build_id: &'a [u8],
    },
    /// Ours: samples were taken and could not be logged.
    Lost {
        /// The counter.
        id: CounterId,
        /// The CPU that took them.
        cpu: u32,
        /// How many, since the last such record for this counter and CPU.
        samples: u64,
    },
    /// Ours: records other than samples could not be logged.
    LostRecords {
        /// How many, since the last such record.
        records: u64,
    },
    /// Ours: the kernel paused a counter that sampled too fast.
    Throttled {
        /// The counter.
        id: CounterId,
        /// How often, since the last such record for this counter.
        times: u64,
    },
    /// Ours: a counter's final figures.
    Totals {
        /// The counter.
        id: CounterId,
        /// The events that it counted.
        events: u64,
        /// The samples that it took, logged or lost.
        samples_taken: u64,
        /// Those of them that were lost.
        samples_lost: u64,
    },
    /// Ours: the log is whole. It comes just before [`CloseLog`](Self::CloseLog).
    End,
    /// Ours: a counter's samples are precise. It follows the counter's allocation.
    Precise {
        /// The counter.
        id: CounterId,
        /// Whether a sample's address is that of the instruction which caused the event. If not, it
        /// is that of the instruction which ran next.
        exact: bool,
    },
    /// Ours: the last branches before the [`CallChain`](Self::CallChain) that it follows.
    Branches {
        /// The sample's counter.
        id: CounterId,
        /// Newest first, and up to [`BRANCHES_MAX`](super::BRANCHES_MAX).
        branches: &'a [Branch],
    },
    /// Ours: what a group counted up to the [`CallChain`](Self::CallChain) that it follows.
    Counts {
        /// The sample's counter.
        id: CounterId,
        /// Up to [`COUNTS_MAX`](super::COUNTS_MAX).
        counts: &'a [Count],
    },
    /// Ours: the energy used up to the [`CallChain`](Self::CallChain) that it follows, since the
    /// log's last such record for the package. The sum of them all counts each package once.
    Energy {
        /// The sample's counter.
        id: CounterId,
        /// The package of the sample's CPU.
        package: u32,
        /// Those of the package, its cores and its memory, where the CPU counts them.
        microjoules: [Option<u64>; 3],
    },
    /// Ours: the final figure on one CPU of a counter that takes no samples.
    Overflows {
        /// The counter.
        id: CounterId,
        /// The CPU.
        cpu: u32,
        /// How many periods ended there.
        overflows: u64,
    },
    /// Ours: the final times of a counter whose event one kind of core lacks.
    Share {
        /// The counter.
        id: CounterId,
        /// How long its targets ran while it was started.
        enabled_ns: u64,
        /// How much of that they were on a core that has the event.
        running_ns: u64,
    },
    /// Ours: registers that were saved with the [`CallChain`](Self::CallChain) that it follows.
    /// FreeBSD's own module puts them inside that record, and a reader takes them out.
    Part {
        /// The sample's counter.
        id: CounterId,
        /// FreeBSD's number for what they are: 2 for an IBS fetch, and 3 for an IBS operation.
        kind: u32,
        /// Up to [`PART_MAX`](super::PART_MAX) of them.
        words: &'a [u64],
    },
    /// Ours: the limit of a call chain. One that has so many addresses lacks its outer callers.
    Depth {
        /// The most addresses in a chain.
        addresses: u32,
    },
    /// Ours: why a counter's records fall short of what was asked for.
    Gap {
        /// The counter.
        id: CounterId,
        /// Why.
        cause: Cause,
        /// How much, as the cause says, or 0.
        figure: u64,
    },
    /// Ours: the state of the program in the [`CallChain`](Self::CallChain) that it follows.
    UserStack {
        /// The sample's counter.
        id: CounterId,
        /// The thread's registers.
        registers: Registers,
        /// What is at its stack pointer: whole words, up to [`STACK_MAX`](super::STACK_MAX) bytes.
        bytes: &'a [u8],
    },
    /// Ours: a thread runs again, which ends any wait that a sample of its began.
    Resumed {
        /// The counter, which has [`Flags::OFF_CPU`].
        id: CounterId,
        /// The thread.
        tid: u32,
    },
    /// Ours: until its next exec, a process's addresses that are in no file can be generated code.
    Generated {
        /// The process.
        pid: i32,
    },
    /// Ours: a piece of the names of one file's sampled addresses.
    Names {
        /// Whether it is that file's last.
        is_last: bool,
        /// Up to [`NAMES_MAX`](super::NAMES_MAX) bytes.
        bytes: &'a [u8],
    },
}

/// The cause of a [`Record::Gap`]. A reader ignores one that it does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause(pub u32);

impl Cause {
    /// This many threads each began a period of their own, and left their last one unfinished.
    pub const UNFINISHED: Self = Self(1);
    /// A clock's total has the time in the kernel, of which its owner may take no samples.
    pub const KERNEL_TIME: Self = Self(2);
    /// A process was left out for its privilege, or one may have been.
    pub const PRIVILEGED: Self = Self(3);
    /// It waited for a hardware counter for this many nanoseconds.
    pub const CROWDED: Self = Self(4);
    /// The PROCEXIT before it is the count so far of this many processes that had not exited.
    pub const STILL_RUNNING: Self = Self(5);
    /// The hardware lets some of its events stray to or from another CPU's counter.
    pub const DISTURBED: Self = Self(6);
    /// Its targets had children, which it was not asked to follow.
    pub const CHILDREN: Self = Self(7);
    /// Each thread's last time slice has no PROCCSW.
    pub const LAST_SLICES: Self = Self(8);
    /// Its lost samples can include those of other processes.
    pub const SHARED_LOSS: Self = Self(9);
    /// The waits that began before it started have no sample.
    pub const EARLIER_WAITS: Self = Self(10);
    /// FreeBSD's own driver took its samples, and can have missed some of its targets' time slices.
    pub const STOCK_DRIVER: Self = Self(11);
}

impl<'a> Record<'a> {
    /// The record of a counter's allocation from which FreeBSD's reader gets the right name, on
    /// any host. It must come before the counter's first sample.
    ///
    /// That is always an [`AllocateDyn`](Self::AllocateDyn). Given a PMCALLOCATE, that reader uses
    /// a vendor event's code as an index, knows software events only from a loaded module, and
    /// calls the TSC `cycles`.
    #[must_use]
    pub const fn allocation(
        id: CounterId,
        event: u32,
        flags: Flags,
        period: u64,
        name: &'a [u8],
    ) -> Self {
        Self::AllocateDyn { id, event, flags, period, name }
    }
}
