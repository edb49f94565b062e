//! Maps the library's own pages, so that the first read or stop adds no page fault to a count.

use libc::{Elf64_Phdr, PT_LOAD};

/// No page is smaller.
const PAGE: usize = 4096;
/// A larger segment is that of a big program which has the library linked in. It is left alone.
const SEGMENT_MAX: usize = 16 << 20;
/// A segment's permissions in ELF.
const PF_W: u32 = 2;
const PF_R: u32 = 4;

/// The start of `Elf64_Ehdr`, which the libc crate lacks for FreeBSD.
#[repr(C)]
struct FileHeader {
    _before: [u8; 32],
    e_phoff: u64,
    _between: [u8; 16],
    e_phnum: u16,
}

unsafe extern "C" {
    /// The linker's name for the header of the file that this code is in. dl_iterate_phdr(3) would
    /// find it too, but under a lock that a forked child can inherit as held.
    static __ehdr_start: FileHeader;
}

pub fn make_resident() {
    let file = (&raw const __ehdr_start).expose_provenance();
    // SAFETY: the first segment maps the file's header, and the program headers after it.
    let headers: &[Elf64_Phdr] = unsafe {
        let first = std::ptr::with_exposed_provenance(file + __ehdr_start.e_phoff as usize);
        std::slice::from_raw_parts(first, __ehdr_start.e_phnum.into())
    };
    let mut segments = headers.iter().filter(|header| header.p_type == PT_LOAD).peekable();
    let base = segments.peek().map_or(0, |first| file.wrapping_sub(first.p_vaddr as usize));
    let ranges = segments
        .filter(|header| header.p_flags & (PF_R | PF_W) == PF_R)
        .map(|header| (base.wrapping_add(header.p_vaddr as usize), header.p_filesz as usize))
        .map(|(start, size)| start & !(PAGE - 1)..start + size);
    for address in ranges.filter(|range| range.len() <= SEGMENT_MAX).flat_map(|it| it.step_by(PAGE))
    {
        // SAFETY: the page is mapped and readable, and nothing writes to it.
        unsafe { std::ptr::with_exposed_provenance::<u8>(address).read_volatile() };
    }
}
