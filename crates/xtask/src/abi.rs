//! Has a C compiler check `pmc-abi`'s numbers and layouts against FreeBSD's headers.

use std::fs;
use std::mem::offset_of;

use anyhow::Result;
use pmc_abi::{Caps, Class, CounterId, CpuType, Disposition, Errno, Flags, Mode, op};

use crate::release::Release;
use crate::toolchain::{CLANG_REMEDY, Toolchain, run};

/// C expressions, and the value that each must have.
type Facts = Vec<(String, u64)>;

pub fn check(tools: &Toolchain) -> Result<()> {
    let facts = [numbers(), layouts()].concat();
    let mut source = String::from(
        "#include <sys/param.h>\n#include <sys/pmc.h>\n#include <errno.h>\n#include <stddef.h>\n",
    );
    for (expression, value) in &facts {
        source += &format!("_Static_assert(({expression}) == {value}ULL, \"pmc-abi differs\");\n");
    }
    let path = tools.work.join("abi.c");
    fs::write(&path, source)?;
    for release in Release::ALL {
        run(tools.clang(release).arg("-fsyntax-only").arg(&path), CLANG_REMEDY)?;
    }
    println!("pmc-abi: {} numbers, sizes and offsets agree with FreeBSD's headers", facts.len());
    Ok(())
}

fn numbers() -> Facts {
    let mut facts = Facts::new();
    let mut add = |expression: String, value: u32| facts.push((expression, value.into()));
    macro_rules! same_names {
        ($prefix:literal, $module:ident $(.$field:tt)?: $($name:ident)*) => {
            for (name, value) in [$((stringify!($name), $module::$name)),*] {
                add(format!("{}{name}", $prefix), value$(.$field)? as u32);
            }
        };
    }
    same_names!("PMC_OP_", op: CONFIGURELOG FLUSHLOG GETCPUINFO GETDRIVERSTATS GETMODULEVERSION GETPMCINFO
        PMCADMIN PMCALLOCATE PMCATTACH PMCDETACH PMCGETMSR PMCRELEASE PMCRW PMCSETCOUNT PMCSTART PMCSTOP
        WRITELOG CLOSELOG GETDYNEVENTINFO);
    same_names!("PMC_", op: STATE_DISABLED STATE_FREE);
    same_names!("PMC_CLASS_", Class.0: TSC K8 IAF IAP UCF UCP SOFT ARMV8);
    same_names!("", Errno.0: EPERM ESRCH ENXIO ENOMEM EFAULT EBUSY EEXIST EINVAL EAGAIN EOPNOTSUPP EPROGMISMATCH ENOSYS EDOOFUS ECAPMODE);
    Caps::all().iter_names().for_each(|(name, cap)| add(format!("PMC_CAP_{name}"), cap.bits()));
    // Our own flags begin at bit 20.
    (Flags::all().iter_names().filter(|(_, flag)| flag.bits() < 1 << 20))
        .for_each(|(name, flag)| add(format!("PMC_F_{name}"), flag.bits()));
    for cpu in (0x87..=0x9F).map(CpuType).chain([CpuType::AMD_K8, CpuType::GENERIC]) {
        add(format!("PMC_CPU_{cpu}"), cpu.0);
    }
    for disposition in [Disposition::Standalone, Disposition::Free, Disposition::Thread] {
        add(format!("PMC_DISP_{disposition}"), disposition as u32);
    }
    for (expression, value) in [
        ("PMC_MODE_SS", Mode::SystemSampling as u32),
        ("PMC_MODE_SC", Mode::SystemCounting as u32),
        ("PMC_MODE_TS", Mode::ProcessSampling as u32),
        ("PMC_MODE_TC", Mode::ProcessCounting as u32),
        ("PMC_VERSION", pmc_abi::VERSION),
        ("(uint32_t)PMC_CPU_ANY", pmc_abi::CPU_ANY),
        ("PMC_NAME_MAX", pmc_abi::NAME_MAX as u32),
        ("PMC_CLASS_MAX", pmc_abi::CLASS_MAX as u32),
        ("PMC_EV_TSC_TSC", pmc_abi::EVENT_TSC),
        ("PMC_EV_SOFT_FIRST", pmc_abi::EVENT_SOFT_FIRST),
        ("PMC_EV_DYN_COUNT", pmc_abi::EVENT_SOFT_COUNT),
        ("PMC_F_NEWVALUE", op::NEW_VALUE),
        ("PMC_F_OLDVALUE", op::OLD_VALUE),
        (
            "PMC_ID_MAKE_ID(0x123, 1, 7, 21)",
            CounterId::new(0x123, Mode::SystemCounting, Class::IAP, 21).0,
        ),
    ] {
        add(expression.to_owned(), value);
    }
    facts
}

fn layouts() -> Facts {
    let mut facts = Facts::new();
    let mut add = |expression: String, value: usize| facts.push((expression, value as u64));
    macro_rules! layout {
        ($ours:ident = $theirs:ident { $($field:ident = $member:ident),* }) => {
            let theirs = concat!("struct ", stringify!($theirs));
            add(format!("sizeof({theirs})"), size_of::<op::$ours>());
            $(add(format!("offsetof({theirs}, {})", stringify!($member)), offset_of!(op::$ours, $field));)*
        };
    }
    layout!(Allocate = pmc_op_pmcallocate {
        caps = pm_caps, cpu = pm_cpu, class = pm_class, event = pm_ev, flags = pm_flags, mode = pm_mode,
        id = pm_pmcid, count = pm_count, md = pm_md
    });
    layout!(Admin = pmc_op_pmcadmin { cpu = pm_cpu, flags = pm_flags, row = pm_pmc, state = pm_state });
    layout!(ConfigureLog = pmc_op_configurelog { flags = pm_flags, fd = pm_logfd });
    layout!(Attach = pmc_op_pmcattach { id = pm_pmc, pid = pm_pid });
    layout!(SetCount = pmc_op_pmcsetcount { count = pm_count, id = pm_pmcid });
    layout!(ReadWrite = pmc_op_pmcrw { flags = pm_flags, id = pm_pmcid, value = pm_value });
    layout!(GetMsr = pmc_op_getmsr { msr = pm_msr, id = pm_pmcid });
    layout!(RowsHeader = pmc_op_getpmcinfo { cpu = pm_cpu });
    layout!(RowInfo = pmc_info {
        name = pm_name, class = pm_class, enabled = pm_enabled, disposition = pm_rowdisp, owner = pm_ownerpid,
        mode = pm_mode, event = pm_event, flags = pm_flags, period = pm_reloadcount
    });
    layout!(ClassInfo = pmc_classinfo { class = pm_class, caps = pm_caps, width = pm_width, rows = pm_num });
    layout!(CpuInfo = pmc_op_getcpuinfo {
        cpu_type = pm_cputype, cpus = pm_ncpu, rows = pm_npmc, class_count = pm_nclass, classes = pm_classes
    });
    layout!(DriverStats = pmc_op_getdriverstats {
        intr_ignored = pm_intr_ignored, intr_processed = pm_intr_processed, intr_bufferfull = pm_intr_bufferfull,
        syscalls = pm_syscalls, syscall_errors = pm_syscall_errors, buffer_requests = pm_buffer_requests,
        buffer_requests_failed = pm_buffer_requests_failed, log_sweeps = pm_log_sweeps
    });
    layout!(EventInfo = pmc_dyn_event_descr { name = pm_ev_name, code = pm_ev_code });
    add("offsetof(struct pmc_op_getpmcinfo, pm_pmcs)".into(), size_of::<op::RowsHeader>());
    add(
        "offsetof(struct pmc_op_getdyneventinfo, pm_nevent)".into(),
        offset_of!(op::EventsHeader, count),
    );
    add("offsetof(struct pmc_op_getdyneventinfo, pm_events)".into(), size_of::<op::EventsHeader>());
    facts
}
