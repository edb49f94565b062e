//! What the library keeps between calls. The counters and the log are the back end's.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_int};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use libpmc::Pmc;
use pmc_abi::op::CpuInfo;
use pmc_events::Catalog;

use crate::call::{self, Failure, Result};
use crate::machine::describe;
use crate::resident::make_resident;

/// A value that is made at its first use and never freed. No thread waits for another to make it,
/// so a fork at that moment is harmless. Invariant: the pointer is null or leaked from a box.
struct Lasting<T>(AtomicPtr<T>);

impl<T: Sync> Lasting<T> {
    #[inline]
    fn get(&self) -> Option<&'static T> {
        // SAFETY: by the invariant.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    fn get_or_make(&self, make: impl Fn() -> Result<T>) -> Result<&'static T> {
        loop {
            if let Some(value) = self.get() {
                return Ok(value);
            }
            let new = Box::into_raw(Box::new(make()?));
            let _ = self.0.compare_exchange(null_mut(), new, Ordering::AcqRel, Ordering::Acquire);
        }
    }
}

/// What `pmc_init` finds. A child keeps it, so it must not be asked for an event's name, which
/// takes a lock: that is for [`Names::pmc`].
pub struct Driver {
    pub pmc: Pmc,
    pub info: CpuInfo,
    #[cfg(target_os = "freebsd")]
    pub module: libpmc::Module,
}

/// All that is behind a lock. A child starts afresh, since a thread that it lacks may hold that.
#[derive(Default)]
pub struct Names {
    pmc: Option<Pmc>,
    strings: HashMap<String, &'static CStr>,
    /// By CPU model.
    pub catalogs: HashMap<String, Catalog>,
}

static DRIVER: Lasting<Driver> = Lasting(AtomicPtr::new(null_mut()));
static NAMES: Lasting<Mutex<Names>> = Lasting(AtomicPtr::new(null_mut()));

fn open() -> Result<Pmc> {
    Pmc::open().map_err(|error| {
        #[cfg(target_os = "freebsd")]
        if error.kind() == libpmc::ErrorKind::NoDriver && libpmc::Module::find().is_ok() {
            return Failure::new(libc::EPROGMISMATCH, error);
        }
        error.into()
    })
}

#[unsafe(no_mangle)]
extern "C" fn pmc_init() -> c_int {
    let find = || {
        make_resident();
        let pmc = open()?;
        Ok(Driver {
            info: describe(pmc.machine()),
            pmc,
            #[cfg(target_os = "freebsd")]
            module: libpmc::Module::find()?,
        })
    };
    call::status(|| DRIVER.get_or_make(find).map(drop))
}

#[inline]
pub fn found() -> Option<&'static Driver> {
    DRIVER.get()
}

#[inline]
pub fn driver() -> Result<&'static Driver> {
    found().ok_or_else(|| Failure::new(libc::ENXIO, "pmc_init() has not succeeded"))
}

pub fn names() -> Result<MutexGuard<'static, Names>> {
    extern "C" fn forget() {
        NAMES.0.store(null_mut(), Ordering::Release);
    }
    static AT_FORK: AtomicBool = AtomicBool::new(false);
    if !AT_FORK.load(Ordering::Acquire) {
        // SAFETY: the handler only stores to an atomic, which is safe after a fork, and twice over.
        unsafe { libc::pthread_atfork(None, None, Some(forget)) };
        AT_FORK.store(true, Ordering::Release);
    }
    Ok(NAMES.get_or_make(|| Ok(Mutex::default()))?.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Names {
    /// The machine, for calls that look events up. As on FreeBSD, some come before `pmc_init`.
    pub fn pmc(&mut self) -> Result<&Pmc> {
        let pmc = self.pmc.take().map_or_else(open, Ok)?;
        Ok(self.pmc.insert(pmc))
    }

    /// `name` as a string that C may keep for ever.
    pub fn keep(&mut self, name: String) -> &'static CStr {
        self.strings.entry(name).or_insert_with_key(|name| {
            Box::leak(CString::new(name.as_str()).unwrap_or_default().into_boxed_c_str())
        })
    }
}
