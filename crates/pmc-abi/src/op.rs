//! The operations of the system call, and the structure that each one's pointer names.
//!
//! Padding is spelled out, so every byte that the driver copies out has been initialised.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::{CLASS_MAX, CounterId, NAME_MAX};

/// Takes a [`ConfigureLog`].
pub const CONFIGURELOG: u32 = 0;
/// Flushes the owner's log.
pub const FLUSHLOG: u32 = 1;
/// Fills a [`CpuInfo`].
pub const GETCPUINFO: u32 = 2;
/// Fills a [`DriverStats`].
pub const GETDRIVERSTATS: u32 = 3;
/// Exchanges the caller's `u32` version for the module's.
pub const GETMODULEVERSION: u32 = 4;
/// Takes a [`RowsHeader`], and fills one [`RowInfo`] per row after it.
pub const GETPMCINFO: u32 = 5;
/// Takes an [`Admin`].
pub const PMCADMIN: u32 = 6;
/// Takes an [`Allocate`] that has no turn and only [stock's flags](crate::Flags::STOCK), and sets its
/// id.
pub const PMCALLOCATE: u32 = 7;
/// Takes an [`Attach`].
pub const PMCATTACH: u32 = 8;
/// Takes an [`Attach`].
pub const PMCDETACH: u32 = 9;
/// Takes a [`GetMsr`], and sets its register.
pub const PMCGETMSR: u32 = 10;
/// Takes a [`CounterId`].
pub const PMCRELEASE: u32 = 11;
/// Takes a [`ReadWrite`], and sets its value.
pub const PMCRW: u32 = 12;
/// Takes a [`SetCount`].
pub const PMCSETCOUNT: u32 = 13;
/// Takes a [`CounterId`].
pub const PMCSTART: u32 = 14;
/// Takes a [`CounterId`].
pub const PMCSTOP: u32 = 15;
/// Takes a `u32`, and writes it to the owner's log.
pub const WRITELOG: u32 = 16;
/// Closes the owner's log.
pub const CLOSELOG: u32 = 17;
/// Takes an [`EventsHeader`], sets its count, and fills one [`EventInfo`] per event after it.
pub const GETDYNEVENTINFO: u32 = 18;
/// Takes a [`GetCaps`], and sets its capabilities. FreeBSD 14 and 15.0 lack it.
pub const GETCAPS: u32 = 19;

/// Sets a `u32` to [`EXTENSION_LEVEL`]. FreeBSD's own module answers `EINVAL`.
pub const GETEXTENSIONS: u32 = 0x100;
/// Takes an [`Attach`]. Attaches a target that is not counted until its next exec.
pub const ATTACHONEXEC: u32 = 0x101;
/// Takes a [`Reading`] with its id set, and fills the rest.
pub const READ: u32 = 0x102;
/// Takes a [`GroupHeader`] and one [`Reading`] per counter after it, each with its id set. It
/// starts, stops or reads all of them at once, or none, and fills the readings for a read.
pub const GROUP: u32 = 0x103;
/// Takes an [`AllocateNamed`], and sets its id.
pub const ALLOCATENAMED: u32 = 0x104;
/// Takes an [`AllocateThread`], and sets its id and its page. The counter is running, and counts the
/// calling thread alone. It can be read and released, and nothing else.
pub const ALLOCATETHREAD: u32 = 0x105;
/// Takes an [`AllocateJail`], and sets its id.
pub const ALLOCATEJAIL: u32 = 0x106;
/// Takes an [`AttachThreads`].
pub const ATTACHTHREADS: u32 = 0x107;
/// Takes a [`Features`](crate::Features) with its CPU set, and fills the rest.
pub const GETFEATURES: u32 = 0x110;
/// Takes an [`AllocateHybrid`], and sets its id.
pub const ALLOCATEHYBRID: u32 = 0x111;
/// Takes an [`Overflows`], and sets its number.
pub const READOVERFLOWS: u32 = 0x112;
/// Takes an [`ArmCore`] with its kind set, and fills the rest. `EINVAL` means that there is no such
/// kind.
pub const GETARMCORE: u32 = 0x118;

/// Rises with each release that adds operations from `0x100`.
pub const EXTENSION_LEVEL: u32 = 3;

/// The most threads of one process that a counter can be confined to.
pub const THREADS_MAX: usize = 16;

/// In [`ReadWrite::flags`]: store the value.
pub const NEW_VALUE: u32 = 0x10;
/// In [`ReadWrite::flags`]: return the value.
pub const OLD_VALUE: u32 = 0x20;
/// In [`Admin::state`]: disable the row.
pub const STATE_DISABLED: u32 = 0;
/// In [`Admin::state`]: enable the row.
pub const STATE_FREE: u32 = 1;
/// In [`GroupHeader::action`]: read the counters.
pub const GROUP_READ: u32 = 0;
/// In [`GroupHeader::action`]: start them.
pub const GROUP_START: u32 = 1;
/// In [`GroupHeader::action`]: stop them.
pub const GROUP_STOP: u32 = 2;
/// In [`Allocate::flags`]: the bits from here up hold a multiplexed counter's turn.
pub const TURN_SHIFT: u32 = 28;
/// In [`Reading::status`]: some process that the counter should cover was not counted.
pub const INCOMPLETE: u32 = 0x1;
/// In [`Reading::status`]: one kind of core lacks the event. The times say for how long it was
/// counted, and the value must not be scaled by them.
pub const PARTIAL: u32 = 0x2;
/// In [`Reading::status`]: on this CPU, the event's counts can stray to or from another CPU's.
pub const DISTURBED: u32 = 0x4;

macro_rules! layouts {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
        #[repr(C)]
        #[allow(missing_docs, reason = "the fields are those of <sys/pmc.h>")]
        $item
    )*};
}

layouts! {
    /// `struct pmc_op_pmcallocate`.
    #[derive(Default)]
    pub struct Allocate {
        pub caps: u32,
        pub cpu: u32,
        pub class: u32,
        pub event: u32,
        pub flags: u32,
        pub mode: u32,
        pub id: CounterId,
        pub padding: u32,
        /// A counting counter's first value, or a sampling counter's period.
        pub count: u64,
        /// The class's own fields.
        pub md: MdFields,
    }

    /// `union pmc_md_op_pmcallocate`: the machine-dependent part of a request. A class ignores the
    /// fields that it has no use for.
    #[derive(Default, PartialEq, Eq)]
    pub struct MdFields {
        /// The event-select register, with its ring bits and without the enable and interrupt
        /// bits. Intel's fixed counter `i` is event 0 with unit mask `i + 1`.
        pub config: u64,
        /// Intel: the value of the extra MSR that the event needs. AMD: the sub-class.
        pub auxiliary: u64,
        /// Intel: a bit for each counter that can count the event, or 0 if no table says.
        pub counters: u64,
        /// Intel: the extra MSR's number. An offcore event names the first of its two.
        pub auxiliary_msr: u64,
    }

    /// One kind of Arm core.
    #[derive(Default)]
    pub struct ArmCore {
        /// Kinds are numbered from 0, and efficiency cores come last.
        pub kind: u32,
        pub midr: u32,
        pub pmceid: [u64; 2],
    }

    /// An allocation, and the name by which a log is to call its event.
    pub struct AllocateNamed {
        pub request: Allocate,
        pub name: [u8; NAME_MAX],
    }

    /// An allocation in process counting mode, and the address at which the driver has mapped the
    /// counter's [`ThreadPage`](crate::ThreadPage). The caller unmaps it.
    #[derive(Default)]
    pub struct AllocateThread {
        pub request: Allocate,
        pub page: u64,
    }

    /// An allocation on a hybrid CPU. The request's `md` is for its performance cores, and
    /// `efficient` is the same for its efficiency cores. A kind that lacks the event has zeros.
    pub struct AllocateHybrid {
        pub named: AllocateNamed,
        pub efficient: MdFields,
    }

    /// An allocation in process mode whose targets are all that runs in a jail, now or later.
    pub struct AllocateJail {
        pub hybrid: AllocateHybrid,
        pub jail: u32,
        /// Whether `hybrid.efficient` is to be used.
        pub is_hybrid: u32,
    }

    /// An attach to some threads of a process, and not to the threads or children that they create.
    pub struct AttachThreads {
        pub attach: Attach,
        /// Their ids, and then zeros.
        pub threads: [u32; THREADS_MAX],
    }

    /// How often a counter with `OVERFLOWS_ONLY` or `ROTATES` has overflowed on one CPU.
    pub struct Overflows {
        pub id: CounterId,
        pub cpu: u32,
        pub overflows: u64,
    }

    /// `struct pmc_op_configurelog`. A negative descriptor takes the log away.
    pub struct ConfigureLog {
        pub flags: u32,
        pub fd: i32,
    }

    /// `struct pmc_op_pmcadmin`.
    pub struct Admin {
        pub cpu: u32,
        pub flags: u32,
        pub row: u32,
        pub state: u32,
    }

    /// `struct pmc_op_pmcattach`. Pid 0 is the caller.
    pub struct Attach {
        pub id: CounterId,
        pub pid: i32,
    }

    /// `struct pmc_op_pmcsetcount`.
    pub struct SetCount {
        pub count: u64,
        pub id: CounterId,
        pub padding: u32,
    }

    /// `struct pmc_op_pmcrw`.
    pub struct ReadWrite {
        pub flags: u32,
        pub id: CounterId,
        pub value: u64,
    }

    /// `struct pmc_op_caps`.
    pub struct GetCaps {
        pub id: CounterId,
        pub caps: u32,
    }

    /// `struct pmc_op_getmsr`.
    pub struct GetMsr {
        pub msr: u32,
        pub id: CounterId,
    }

    /// `struct pmc_op_getpmcinfo`, without its array.
    pub struct RowsHeader {
        pub cpu: u32,
        pub padding: u32,
    }

    /// `struct pmc_info`.
    pub struct RowInfo {
        pub name: [u8; NAME_MAX],
        pub class: u32,
        pub enabled: u32,
        pub disposition: u32,
        /// The owner's pid, or -1. The fields below are set only with an owner.
        pub owner: i32,
        pub mode: u32,
        pub event: u32,
        pub flags: u32,
        pub padding: u32,
        pub period: u64,
    }

    /// `struct pmc_classinfo`.
    pub struct ClassInfo {
        pub class: u32,
        pub caps: u32,
        pub width: u32,
        pub rows: u32,
    }

    /// `struct pmc_op_getcpuinfo`.
    pub struct CpuInfo {
        pub cpu_type: u32,
        pub cpus: u32,
        pub rows: u32,
        pub class_count: u32,
        pub classes: [ClassInfo; CLASS_MAX],
    }

    /// `struct pmc_op_getdriverstats`.
    #[derive(Default)]
    pub struct DriverStats {
        pub intr_ignored: u32,
        pub intr_processed: u32,
        pub intr_bufferfull: u32,
        pub syscalls: u32,
        pub syscall_errors: u32,
        pub buffer_requests: u32,
        pub buffer_requests_failed: u32,
        pub log_sweeps: u32,
    }

    /// `struct pmc_op_getdyneventinfo`, without its array.
    pub struct EventsHeader {
        pub class: u32,
        pub count: u32,
    }

    /// `struct pmc_dyn_event_descr`.
    pub struct EventInfo {
        pub name: [u8; NAME_MAX],
        pub code: u32,
    }

    /// A counter's value, with what is known of its quality.
    #[derive(Default)]
    pub struct Reading {
        pub id: CounterId,
        pub status: u32,
        pub value: u64,
        /// For a multiplexed or [`PARTIAL`] counter, how long it should have counted. Otherwise 0.
        pub enabled_ns: u64,
        /// How much of that it had its row. The value is not scaled.
        pub running_ns: u64,
    }

    /// The start of a group operation's argument.
    pub struct GroupHeader {
        pub action: u32,
        pub count: u32,
    }
}

impl MdFields {
    /// All zeros, which for a kind of core means that it lacks the event.
    pub const NONE: Self = Self::of(0);

    /// The fields of an event that needs only its event-select register.
    #[must_use]
    pub const fn of(config: u64) -> Self {
        Self { config, auxiliary: 0, counters: 0, auxiliary_msr: 0 }
    }
}

impl Allocate {
    /// The turn that is asked for, or 0.
    #[must_use]
    pub const fn turn(&self) -> u32 {
        self.flags >> TURN_SHIFT
    }
}
