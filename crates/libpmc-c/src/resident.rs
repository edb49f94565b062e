//! Maps the library's own pages, so that the first read or stop adds no page fault to a count.

use std::ffi::{c_int, c_void};

/// No page is smaller.
const PAGE: usize = 4096;
/// A larger segment is that of a big program which has the library linked in. It is left alone.
const SEGMENT_MAX: usize = 16 << 20;
/// A segment's permissions in ELF.
const PF_W: u32 = 2;
const PF_R: u32 = 4;

pub fn make_resident() {
    // SAFETY: the callback takes no data.
    unsafe { libc::dl_iterate_phdr(Some(touch_if_ours), std::ptr::null_mut()) };
}

/// # Safety
/// `object` must be as dl_iterate_phdr(3) gives it.
unsafe extern "C" fn touch_if_ours(
    object: *mut libc::dl_phdr_info,
    _: usize,
    _: *mut c_void,
) -> c_int {
    // SAFETY: the dynamic linker describes a loaded object, which has program headers.
    let (base, headers) = unsafe {
        let object = &*object;
        (object.dlpi_addr, std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()))
    };
    let is_read_only = |flags| flags & (PF_R | PF_W) == PF_R;
    let segments = headers
        .iter()
        .filter(|header| header.p_type == libc::PT_LOAD && is_read_only(header.p_flags))
        .map(|header| (base.wrapping_add(header.p_vaddr) as usize, header.p_filesz as usize))
        .map(|(start, size)| start & !(PAGE - 1)..start + size);
    let is_ours =
        segments.clone().any(|range| range.contains(&(make_resident as *const ()).addr()));
    for range in segments.filter(|range| is_ours && range.len() <= SEGMENT_MAX) {
        for address in range.step_by(PAGE) {
            // SAFETY: the page is mapped and readable, and nothing writes to it.
            unsafe { std::ptr::with_exposed_provenance::<u8>(address).read_volatile() };
        }
    }
    is_ours.into()
}
