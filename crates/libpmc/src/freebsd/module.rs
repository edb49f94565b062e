//! The real system call, whose number the loaded module publishes.

use std::ffi::{CStr, c_char, c_int};

use pmc_abi::{Errno, MODULE_NAME, ThreadPage};
use zerocopy::FromBytes;

use super::Syscall;
use crate::{Error, ErrorKind, Result, arch};

/// `struct module_stat` in its second version, which has the module's own data.
#[repr(C)]
struct ModuleStat {
    version: c_int,
    name: [c_char; 32],
    references: c_int,
    id: c_int,
    data: u64,
}

unsafe extern "C" {
    fn modfind(name: *const c_char) -> c_int;
    fn modstat(id: c_int, stat: *mut ModuleStat) -> c_int;
}

/// The loaded module.
pub struct Module(c_int);

impl Module {
    /// Looks for it.
    pub fn find() -> Result<Self> {
        let version = size_of::<ModuleStat>() as c_int;
        let mut stat = ModuleStat { version, name: [0; 32], references: 0, id: 0, data: 0 };
        // SAFETY: the name is a C string, and `version` gives the size of the structure.
        let found = unsafe {
            let id = modfind(MODULE_NAME.as_ptr());
            id >= 0 && modstat(id, &raw mut stat) == 0
        };
        if found {
            Ok(Self(stat.data as c_int))
        } else if nix::errno::Errno::last_raw() == Errno::ECAPMODE.0 {
            Err(super::explain::sandboxed())
        } else {
            Err(Error::new(ErrorKind::NoDriver, "the hwpmc driver is not loaded")
                .with_remedy("run `kldload hwpmc` as root"))
        }
    }
}

// SAFETY: the driver maps the page, and leaves it mapped even when it is unloaded.
unsafe impl Syscall for Module {
    const READS_REGISTERS: bool = arch::READS_REGISTERS;

    unsafe fn call(&self, operation: u32, argument: &mut [u8]) -> std::result::Result<(), Errno> {
        // SAFETY: the caller vouches for the argument's length.
        match unsafe { libc::syscall(self.0, u64::from(operation), argument.as_mut_ptr()) } {
            -1 => Err(Errno(nix::errno::Errno::last_raw())),
            _ => Ok(()),
        }
    }

    #[inline]
    unsafe fn register(&self, number: Option<u32>) -> u64 {
        // SAFETY: the driver allows it while a thread whose page names a register runs.
        unsafe { arch::read_register(number) }
    }

    unsafe fn unmap(&self, page: u64) {
        // SAFETY: the caller vouches for the page.
        unsafe {
            libc::munmap(std::ptr::without_provenance_mut(page as usize), size_of::<ThreadPage>())
        };
    }

    fn clock_rates(&self) -> Option<[u32; 3]> {
        let [hard, _, _, statistics, profiling] = sysctl::<[u32; 5]>(c"kern.clockrate")?;
        Some([hard, statistics, profiling])
    }

    fn has_invariants(&self) -> bool {
        sysctl::<i32>(c"kern.features.invariants").is_some()
    }

    fn cpu_id(&self) -> Option<String> {
        sysctl::<[u8; 64]>(c"kern.hwpmc.cpuid").map(|id| crate::backend::text_of(&id))
    }
}

fn sysctl<T: FromBytes>(name: &CStr) -> Option<T> {
    let (mut value, mut length) = (T::new_zeroed(), size_of::<T>());
    let (name, to) = (name.as_ptr(), (&raw mut value).cast());
    // SAFETY: the name is a C string, the length is the value's, and any bytes make a valid value.
    let result = unsafe { libc::sysctlbyname(name, to, &raw mut length, std::ptr::null(), 0) };
    (result == 0).then_some(value)
}
