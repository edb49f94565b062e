//! Every reason to refuse a request, with its error number and its remedy.

use crate::Errno;

/// Takes each error number, with the refusals that have it and their messages.
macro_rules! refusals {
    ($($errno:ident { $($name:ident: $text:literal,)* })*) => {
        /// Why a request was refused. Its text says what to do about it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
        #[allow(missing_docs, reason = "each variant's message is its description")]
        pub enum Refusal {
            $($(#[error($text)] $name,)*)*
            #[error("the log's file fails with error {}", .0.0)]
            LogFile(Errno),
        }

        impl Refusal {
            /// The error number that the system call returns for it.
            #[must_use]
            pub const fn errno(self) -> Errno {
                match self {
                    $($(Self::$name)|* => Errno::$errno,)*
                    Self::LogFile(errno) => errno,
                }
            }
        }
    };
}

refusals! {
    EINVAL {
        BadArgument: "the operation or one of its arguments is unknown",
        BadFlags: "a flag is unknown, or does not go with this mode",
        NoSuchEvent: "the driver has no such class or event; `pmccontrol -L` lists what it has",
        CpuInProcessMode: "a process-mode counter follows its targets, and cannot be tied to a CPU",
        NoCpuInSystemMode: "a system-mode counter needs a CPU; allocate one counter for each",
        NoSuchCpu: "there is no such CPU; `pmccontrol -l` lists them",
        NoSuchRow: "there is no such row; `pmccontrol -l` lists them",
        MultiplexedValue: "a multiplexed counter can be set only to 0",
        BadGroupSize: "a group has 1 to 32 counters",
        NoFreeRow: "no row is free; count fewer events, or see with `pmccontrol -l` what holds the \
            rows",
        NoSuchCounter: "the counter has been released, or is not this process's",
        NegativePid: "a process id cannot be negative",
        NoTargetsInSystemMode: "a system-mode counter has no targets; allocate it in process mode",
        NotAttached: "the counter is not attached to that process",
        NeverStarted: "the counter has never been started",
        NoLogToUse: "this process has no log",
        PeriodTooLong: "a sampling period is at most 2^36",
        NotPrivate: "only a counter whose one target is its owner has a register to read",
        ThreadScope: "a thread-scope counter can only be read and released",
    }
    ESRCH {
        NotAnOwner: "this process owns no counter",
        NoSuchProcess: "there is no such process",
        NoSuchJail: "there is no such jail; `jls` lists them",
        NotATarget: "no counter is attached to that process",
        TargetsGone: "every target has exited or been detached; attach another first",
    }
    EBUSY {
        RowReserved: "firmware or the CPU itself uses the row's counter",
        RowInUse: "the row is in use; `pmccontrol -l` shows by which process",
        TargetRowTaken: "the counter is running, or another has its row on the target; see \
            `pmccontrol -l`",
        Running: "the counter is running; stop it first",
        LogExists: "this process has a log already",
    }
    EPERM {
        EnergyDenied: "the use of energy can give other programs' secrets away, so it needs \
            privilege; run as root",
        OthersDenied: "the event also counts other programs, on the core's other thread or behind \
            the northbridge; run as root, or set security.bsd.unprivileged_syspmcs=1",
        SystemModeDenied: "counting a whole CPU needs privilege, outside a jail; run as root, or \
            set security.bsd.unprivileged_syspmcs=1",
        StacksDenied: "a copy of any program's stack needs privilege; run as root, or follow frame \
            pointers",
        AdminDenied: "enabling and disabling rows needs privilege; run as root",
        TargetDenied: "only someone who may debug a process may count it; run as its user, or as \
            root",
    }
    EOPNOTSUPP {
        MissingCapability: "the class lacks a capability that the request needs",
        CannotCount: "this CPU's counters cannot count the event as it is encoded",
        PreciseNeedsSampling: "only samples can be precise, and some events count no other way; \
            sample the event",
        NoPrecision: "this CPU takes no precise samples (PEBS), or a hypervisor hides them; leave \
            out \"precise\"",
        PrecisionBlocked: "precise samples would be written into a bhyve guest's memory; run \
            `kldunload vmm`, or leave out \"precise\"",
        NotPrecise: "this CPU cannot sample the event precisely; choose an event of retirement \
            with no qualifier but its rings, or leave out \"precise\"",
        NoBranches: "this CPU keeps no record of its last branches (LBR), or a hypervisor hides it",
        BranchesNeedCounter: "branches come only with a hardware counter's samples; sample \
            unhalted-cycles, say",
        NoEnergy: "this CPU does not count that energy (RAPL), or a hypervisor hides it",
        EnergyIsPerPackage: "energy belongs to a whole package, so it can only be counted, and in \
            system mode",
        CountedPerPackage: "several CPUs share its counter, so it cannot follow a process or sample; count it in system mode",
        NotWithSamples: "samples cannot carry a system-mode count of the TSC or of energy; leave \
            it out of the group",
    }
    EFAULT {
        BadAddress: "the argument is not in the caller's memory",
    }
    EPROGMISMATCH {
        BadVersion: "the program was built for a later version of hwpmc; update the module",
    }
    ENXIO {
        CpuOffline: "the CPU is halted or offline",
        NotOnThisCore: "this kind of core lacks the event; count it on a CPU of the other kind",
    }
    EEXIST {
        PackageCounted: "this process counts it already, on another of the CPUs that share its counter",
        AlreadyAttached: "the counter is already attached to that process",
    }
    EDOOFUS {
        NoLog: "the counter writes to a log, and its owner has none",
    }
    ENOSYS {
        NoRegister: "the class has no register that a program can read",
    }
    ENOMEM {
        TooManyThreadCounters: "the process has its 1024 counters of threads and jails, or no \
            memory for another; release some",
        NoMemory: "the kernel is out of memory",
    }
    EAGAIN {
        UserLimit: "this user's counters and logs have reached their limit; release some, or have \
            root raise kern.hwpmc.usercounters and kern.hwpmc.usermemory",
    }
}
