//! A workload whose page faults are known.

use std::num::NonZeroUsize;

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use nix::unistd::{SysconfVar, sysconf};

/// Writes to this many fresh pages, which is as many page faults. It allocates nothing.
pub fn touch(pages: u64) {
    let page = sysconf(SysconfVar::PAGE_SIZE).unwrap().unwrap() as usize;
    let Some(length) = NonZeroUsize::new(pages as usize * page) else { return };
    // SAFETY: the mapping is new, every write is inside it, and nothing keeps a pointer to it.
    unsafe {
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        let memory = mmap_anonymous(None, length, access, MapFlags::MAP_PRIVATE).unwrap();
        #[cfg(target_os = "linux")]
        libc::madvise(memory.as_ptr(), length.get(), libc::MADV_NOHUGEPAGE);
        for offset in (0..length.get()).step_by(page) {
            memory.cast::<u8>().add(offset).write_volatile(1);
        }
        munmap(memory, length.get()).unwrap();
    }
    // This kernel has no event for a page fault, so `pmctest.ko` stands in, if it is loaded.
    #[cfg(all(target_os = "freebsd", target_arch = "aarch64"))]
    let _ = crate::os::set_sysctl(c"debug.pmctest.faults", pages as i32);
}
