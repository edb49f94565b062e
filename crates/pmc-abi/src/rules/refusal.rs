//! Every reason to refuse a request, with its error number and its remedy.

use crate::Errno;

/// Why a request was refused. Its text says what to do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message is its description")]
pub enum Refusal {
    #[error("the operation or one of its arguments is unknown")]
    BadArgument,
    #[error("the argument is not in the caller's memory")]
    BadAddress,
    #[error("the program was built for a later version of hwpmc; update the module")]
    BadVersion,
    #[error("a flag is unknown, or does not go with this mode")]
    BadFlags,
    #[error("the driver has no such class or event; `pmccontrol -L` lists what it has")]
    NoSuchEvent,
    #[error("a process-mode counter follows its targets, and cannot be tied to a CPU")]
    CpuInProcessMode,
    #[error("a system-mode counter needs a CPU; allocate one counter for each")]
    NoCpuInSystemMode,
    #[error("there is no such CPU; `pmccontrol -l` lists them")]
    NoSuchCpu,
    #[error("the CPU is halted or offline")]
    CpuOffline,
    #[error("there is no such row; `pmccontrol -l` lists them")]
    NoSuchRow,
    #[error("the class lacks a capability that the request needs")]
    MissingCapability,
    #[error("this CPU's counters cannot count the event as it is encoded")]
    CannotCount,
    #[error("only samples can be precise, and some events count no other way; sample the event")]
    PreciseNeedsSampling,
    #[error(
        "this CPU takes no precise samples (PEBS), or a hypervisor hides them; leave out \"precise\""
    )]
    NoPrecision,
    #[error(
        "precise samples would be written into a bhyve guest's memory; run `kldunload vmm`, or \
         leave out \"precise\""
    )]
    PrecisionBlocked,
    #[error(
        "this CPU cannot sample the event precisely; choose an event of retirement with no \
         qualifier but its rings, or leave out \"precise\""
    )]
    NotPrecise,
    #[error("this CPU keeps no record of its last branches (LBR), or a hypervisor hides it")]
    NoBranches,
    #[error("branches come only with a hardware counter's samples; sample unhalted-cycles, say")]
    BranchesNeedCounter,
    #[error("this CPU does not count that energy (RAPL), or a hypervisor hides it")]
    NoEnergy,
    #[error("energy belongs to a whole package, so it can only be counted, and in system mode")]
    EnergyIsPerPackage,
    #[error("the class belongs to a whole package; count it in system mode")]
    CountedPerPackage,
    #[error("this process counts that package's energy already, on another of its CPUs")]
    PackageCounted,
    #[error(
        "the use of energy can give other programs' secrets away, so it needs privilege; run as root"
    )]
    EnergyDenied,
    #[error(
        "the event also counts other programs, on the core's other thread or behind the northbridge; \
         run as root, or set security.bsd.unprivileged_syspmcs=1"
    )]
    OthersDenied,
    #[error(
        "samples cannot carry a system-mode count of the TSC or of energy; leave it out of the group"
    )]
    NotWithSamples,
    #[error("this kind of core lacks the event; count it on a CPU of the other kind")]
    NotOnThisCore,
    #[error("a multiplexed counter can be set only to 0")]
    MultiplexedValue,
    #[error("a group has 1 to 32 counters")]
    BadGroupSize,
    #[error("firmware or the CPU itself uses the row's counter")]
    RowReserved,
    #[error("no row is free; count fewer events, or see with `pmccontrol -l` what holds the rows")]
    NoFreeRow,
    #[error("the row is in use; `pmccontrol -l` shows by which process")]
    RowInUse,
    #[error("the counter is running, or another has its row on the target; see `pmccontrol -l`")]
    TargetRowTaken,
    #[error("the counter has been released, or is not this process's")]
    NoSuchCounter,
    #[error("this process owns no counter")]
    NotAnOwner,
    #[error("a process id cannot be negative")]
    NegativePid,
    #[error("a system-mode counter has no targets; allocate it in process mode")]
    NoTargetsInSystemMode,
    #[error("there is no such process")]
    NoSuchProcess,
    #[error("the counter is already attached to that process")]
    AlreadyAttached,
    #[error("the counter is not attached to that process")]
    NotAttached,
    #[error("no counter is attached to that process")]
    NotATarget,
    #[error("every target has exited or been detached; attach another first")]
    TargetsGone,
    #[error("the counter is running; stop it first")]
    Running,
    #[error("the counter has never been started")]
    NeverStarted,
    #[error("the counter writes to a log, and its owner has none")]
    NoLog,
    #[error("this process has no log")]
    NoLogToUse,
    #[error("this process has a log already")]
    LogExists,
    #[error("the log's file fails with error {}", .0.0)]
    LogFile(Errno),
    #[error("a sampling period is at most 2^36")]
    PeriodTooLong,
    #[error("only a counter whose one target is its owner has a register to read")]
    NotPrivate,
    #[error("a thread-scope counter can only be read and released")]
    ThreadScope,
    #[error(
        "the process has its 1024 thread-scope counters, or no memory for another; release some"
    )]
    TooManyThreadCounters,
    #[error("the class has no register that a program can read")]
    NoRegister,
    #[error(
        "counting a whole CPU needs privilege, outside a jail; run as root, \
         or set security.bsd.unprivileged_syspmcs=1"
    )]
    SystemModeDenied,
    #[error("enabling and disabling rows needs privilege; run as root")]
    AdminDenied,
    #[error("only someone who may debug a process may count it; run as its user, or as root")]
    TargetDenied,
    #[error("the kernel is out of memory")]
    NoMemory,
    #[error(
        "this user's counters and logs have reached their limit; release some, or have root raise \
         kern.hwpmc.usercounters and kern.hwpmc.usermemory"
    )]
    UserLimit,
}

impl Refusal {
    /// The error number that the system call returns for it.
    #[must_use]
    pub const fn errno(self) -> Errno {
        match self {
            Self::BadArgument
            | Self::BadFlags
            | Self::NoLogToUse
            | Self::PeriodTooLong
            | Self::MultiplexedValue
            | Self::BadGroupSize
            | Self::NoSuchEvent
            | Self::CpuInProcessMode
            | Self::NoCpuInSystemMode
            | Self::NoSuchCpu
            | Self::NoSuchRow
            | Self::NoFreeRow
            | Self::NoSuchCounter
            | Self::NegativePid
            | Self::NoTargetsInSystemMode
            | Self::NotAttached
            | Self::NeverStarted
            | Self::ThreadScope
            | Self::NotPrivate => Errno::EINVAL,
            Self::NotAnOwner | Self::NoSuchProcess | Self::NotATarget | Self::TargetsGone => {
                Errno::ESRCH
            }
            Self::RowInUse
            | Self::LogExists
            | Self::RowReserved
            | Self::TargetRowTaken
            | Self::Running => Errno::EBUSY,
            Self::SystemModeDenied
            | Self::EnergyDenied
            | Self::OthersDenied
            | Self::AdminDenied
            | Self::TargetDenied => Errno::EPERM,
            Self::MissingCapability
            | Self::PreciseNeedsSampling
            | Self::NoPrecision
            | Self::PrecisionBlocked
            | Self::NotPrecise
            | Self::NoBranches
            | Self::BranchesNeedCounter
            | Self::NoEnergy
            | Self::EnergyIsPerPackage
            | Self::CountedPerPackage
            | Self::NotWithSamples
            | Self::CannotCount => Errno::EOPNOTSUPP,
            Self::LogFile(errno) => errno,
            Self::BadAddress => Errno::EFAULT,
            Self::BadVersion => Errno::EPROGMISMATCH,
            Self::CpuOffline | Self::NotOnThisCore => Errno::ENXIO,
            Self::AlreadyAttached | Self::PackageCounted => Errno::EEXIST,
            Self::NoLog => Errno::EDOOFUS,
            Self::NoRegister => Errno::ENOSYS,
            Self::NoMemory | Self::TooManyThreadCounters => Errno::ENOMEM,
            Self::UserLimit => Errno::EAGAIN,
        }
    }
}
