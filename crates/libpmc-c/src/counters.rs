//! The calls on one counter.

use std::ffi::c_int;
use std::mem::ManuallyDrop;

use libpmc::{Counter, CounterId, Flags, Mode, Raw, Reading, Request, Source};

use crate::call::{Failure, Out, Result, Text, given, status};
#[cfg(target_os = "freebsd")]
use crate::direct::{self, register};
use crate::state::{driver, names};

/// Calls `action` on a counter that stays allocated.
fn with<T>(id: CounterId, action: impl FnOnce(&Counter) -> libpmc::Result<T>) -> Result<T> {
    Ok(action(&ManuallyDrop::new(driver()?.pmc.counter(id)))?)
}

#[inline]
fn read(id: CounterId) -> Result<Reading> {
    Ok(Raw(&driver()?.pmc).read(id)?)
}

#[unsafe(no_mangle)]
extern "C" fn pmc_allocate(
    specifier: Text,
    mode: u32,
    flags: u32,
    cpu: c_int,
    id: Out<CounterId>,
    count: u64,
) -> c_int {
    status(|| {
        driver()?;
        let mode = Mode::from_raw(mode).ok_or_else(|| Failure::invalid("there is no such mode"))?;
        // Whether an event comes from a vendor's table is for its name to say.
        let flags = Flags::from_bits_retain(flags) - Flags::EV_PMU;
        if !Flags::STOCK.contains(flags) {
            return Err(Failure::invalid("there is no such flag"));
        }
        let (request, id) = (Request::new(given(specifier.get())?, mode), given(id)?);
        let request = request.cpu(cpu.cast_unsigned()).flags(flags).count(count).on_each_cpu();
        Ok(id.write(names()?.pmc()?.allocate(&request)?.into_id()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn pmc_release(id: CounterId) -> c_int {
    status(|| Ok(driver()?.pmc.counter(id).release()?))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_attach(id: CounterId, pid: libc::pid_t) -> c_int {
    status(|| with(id, |counter| counter.attach(pid)))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_detach(id: CounterId, pid: libc::pid_t) -> c_int {
    status(|| with(id, |counter| counter.detach(pid)))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_start(id: CounterId) -> c_int {
    status(|| with(id, Counter::start))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_stop(id: CounterId) -> c_int {
    status(|| with(id, Counter::stop))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_read(id: CounterId, value: Out<u64>) -> c_int {
    #[cfg(target_os = "freebsd")]
    if let Some(driver) = crate::state::found()
        && let Some(value) = value
    {
        return direct::read(driver, id, value);
    }
    status(|| Ok(given(value)?.write(read(id)?.value)))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_write(id: CounterId, value: u64) -> c_int {
    status(|| with(id, |counter| counter.write(value)).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_rw(id: CounterId, new: u64, old: Out<u64>) -> c_int {
    status(|| Ok(given(old)?.write(with(id, |counter| counter.write(new))?)))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_set(id: CounterId, count: u64) -> c_int {
    status(|| with(id, |counter| counter.set_count(count)))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_quality(id: CounterId, marks: Out<u32>) -> c_int {
    status(|| {
        let reading = read(id)?;
        // In the order of the PMC_Q_ bits.
        let applies = [
            reading.share() < 1.0 || reading.throttled,
            reading.source == Source::UserModeOnly,
            reading.source == Source::ResourceUsage,
            reading.incomplete,
            reading.source == Source::Disturbed,
        ];
        Ok(given(marks)?.write((0..).zip(applies).map(|(bit, on)| u32::from(on) << bit).sum()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn pmc_get_msr(id: CounterId, msr: Out<u32>) -> c_int {
    status(|| {
        driver()?;
        Ok(given(msr)?.write(register(id)?))
    })
}

#[cfg(target_os = "linux")]
fn register(id: CounterId) -> Result<u32> {
    read(id)?;
    let errno = if id.mode() == Mode::ProcessCounting { libc::ENOSYS } else { libc::EINVAL };
    Err(Failure::new(errno, "on Linux a counter has no fixed register; use pmc_read()"))
}
