//! The machine's CPUs, classes and rows.

use std::ffi::c_int;

use libpmc::{CounterId, Machine, Raw};
use pmc_abi::op::{ClassInfo, CpuInfo, DriverStats, RowsHeader};
use zerocopy::{FromZeros, IntoBytes};

use crate::call::{Failure, Out, Result, for_caller, given, or, status};
use crate::names::cpu_type_called;
use crate::state::driver;

/// `struct pmc_cpuinfo`, which is laid out as the system call's.
pub fn describe(machine: &Machine) -> CpuInfo {
    let mut info = CpuInfo {
        cpu_type: cpu_type_called(&machine.cpu_type).0,
        cpus: machine.cpu_count,
        rows: machine.row_count(),
        ..CpuInfo::new_zeroed()
    };
    for (to, from) in info.classes.iter_mut().zip(&machine.classes) {
        let (class, caps) = (from.class.0, from.caps.bits());
        *to = ClassInfo { class, caps, width: from.width, rows: from.rows };
        info.class_count += 1;
    }
    info
}

fn tell_of_class(id: CounterId, out: Out<u32>, field: fn(&ClassInfo) -> u32) -> c_int {
    status(|| {
        let info = &driver()?.info;
        let mut classes = info.classes.iter().take(info.class_count as usize);
        let class = classes.find(|class| class.class == id.class().0);
        Ok(given(out)?.write(class.map(field).ok_or_else(|| Failure::invalid("no such counter"))?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn pmc_capabilities(id: CounterId, caps: Out<u32>) -> c_int {
    tell_of_class(id, caps, |class| class.caps)
}

#[unsafe(no_mangle)]
extern "C" fn pmc_width(id: CounterId, width: Out<u32>) -> c_int {
    tell_of_class(id, width, |class| class.width)
}

#[unsafe(no_mangle)]
extern "C" fn pmc_cpuinfo(info: Out<&'static CpuInfo>) -> c_int {
    status(|| Ok(given(info)?.write(&driver()?.info)))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_ncpu() -> c_int {
    or(-1, || Ok(driver()?.info.cpus.cast_signed()))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_npmc(cpu: c_int) -> c_int {
    or(-1, || {
        let info = &driver()?.info;
        let rows = (cpu.cast_unsigned() < info.cpus).then_some(info.rows.cast_signed());
        rows.ok_or_else(|| Failure::invalid("there is no such CPU"))
    })
}

#[unsafe(no_mangle)]
extern "C" fn pmc_pmcinfo(cpu: c_int, info: Out<*mut u8>) -> c_int {
    status(|| {
        let cpu = cpu.cast_unsigned();
        let (header, rows) = (RowsHeader { cpu, padding: 0 }, Raw(&driver()?.pmc).rows(cpu)?);
        Ok(given(info)?.write(for_caller(&[header.as_bytes(), rows.as_bytes()].concat())?))
    })
}

fn set_enabled(cpu: c_int, row: c_int, enabled: bool) -> Result<()> {
    Ok(driver()?.pmc.set_row_enabled(cpu.cast_unsigned(), row.cast_unsigned(), enabled)?)
}

#[unsafe(no_mangle)]
extern "C" fn pmc_enable(cpu: c_int, row: c_int) -> c_int {
    status(|| set_enabled(cpu, row, true))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_disable(cpu: c_int, row: c_int) -> c_int {
    status(|| set_enabled(cpu, row, false))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_get_driver_stats(out: Out<DriverStats>) -> c_int {
    status(|| {
        let stats = driver()?.pmc.statistics()?;
        Ok(given(out)?.write(DriverStats {
            intr_ignored: stats.interrupts_ignored,
            intr_processed: stats.interrupts_processed,
            intr_bufferfull: stats.sampling_stalls,
            syscalls: stats.syscalls,
            syscall_errors: stats.syscall_errors,
            buffer_requests: stats.buffer_requests,
            buffer_requests_failed: stats.buffer_requests_failed,
            log_sweeps: stats.log_sweeps,
        }))
    })
}
