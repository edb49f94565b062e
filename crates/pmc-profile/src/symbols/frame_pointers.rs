//! Whether code keeps a frame pointer, by its unwind tables.

use addr2line::gimli::{
    AArch64, BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule,
    UnwindContext, UnwindSection, UnwindTableRow, Vendor, X86_64,
};
use object::{Architecture, Object, ObjectSection};

use super::binary::Binary;
use super::elf;
use crate::profile::Place;

/// Says for each of a binary's places whether a walk of frame pointers finds its caller.
pub(crate) fn add(binary: &Binary, places: &mut [&mut Place]) -> Option<()> {
    let bytes = elf::map(binary.file.as_ref()?).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    let (vendor, has_frame): (_, fn(&UnwindTableRow<usize>) -> bool) = match file.architecture() {
        Architecture::X86_64 => (Vendor::Default, has_x86_64_frame),
        Architecture::Aarch64 => (Vendor::AArch64, has_arm64_frame),
        _ => return None,
    };
    let (index, frames) =
        (file.section_by_name(".eh_frame_hdr")?, file.section_by_name(".eh_frame")?);
    let bases =
        BaseAddresses::default().set_eh_frame_hdr(index.address()).set_eh_frame(frames.address());
    let index = EhFrameHdr::new(index.data().ok()?, LittleEndian).parse(&bases, 8).ok()?;
    let (index, mut frames) = (index.table()?, EhFrame::new(frames.data().ok()?, LittleEndian));
    frames.set_vendor(vendor);
    let mut context = UnwindContext::new();
    for place in places {
        let row = index.unwind_info_for_address(
            &frames,
            &bases,
            &mut context,
            place.lookup_address,
            EhFrame::cie_from_offset,
        );
        place.has_frame = row.ok().map(has_frame);
    }
    Some(())
}

fn has_x86_64_frame(row: &UnwindTableRow<usize>) -> bool {
    // The first function of a thread has no caller to find.
    row.register(X86_64::RA).is_none_or(|rule| rule == RegisterRule::Undefined)
        || !matches!(row.cfa(), CfaRule::RegisterAndOffset { register: X86_64::RSP, .. })
}

/// GCC describes a frame by the stack pointer even when it keeps a frame pointer, so this looks for
/// the frame record instead: the caller's frame pointer, saved just below the return address.
fn has_arm64_frame(row: &UnwindTableRow<usize>) -> bool {
    match (row.register(AArch64::X29), row.register(AArch64::X30)) {
        (_, Some(RegisterRule::Undefined)) => true,
        (Some(RegisterRule::Offset(frame)), Some(RegisterRule::Offset(link))) => {
            link.checked_sub(frame) == Some(8)
        }
        _ => false,
    }
}
