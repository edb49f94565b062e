//! Whether code keeps a frame pointer, by its unwind tables.

use addr2line::gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};
use object::{Architecture, Object, ObjectSection};

use super::binary::Binary;
use super::elf;
use crate::profile::Place;

/// Says for each of an x86-64 binary's places whether a walk of frame pointers finds its caller.
pub(crate) fn add(binary: &Binary, places: &mut [&mut Place]) -> Option<()> {
    let bytes = elf::map(&binary.found.as_ref()?.0).ok()?;
    let file =
        object::File::parse(&*bytes).ok().filter(|f| f.architecture() == Architecture::X86_64)?;
    let (index, frames) =
        (file.section_by_name(".eh_frame_hdr")?, file.section_by_name(".eh_frame")?);
    let bases =
        BaseAddresses::default().set_eh_frame_hdr(index.address()).set_eh_frame(frames.address());
    let index = EhFrameHdr::new(index.data().ok()?, LittleEndian).parse(&bases, 8).ok()?;
    let (index, frames) = (index.table()?, EhFrame::new(frames.data().ok()?, LittleEndian));
    let mut context = UnwindContext::new();
    for place in places {
        let row = index.unwind_info_for_address(
            &frames,
            &bases,
            &mut context,
            place.lookup_address,
            EhFrame::cie_from_offset,
        );
        place.has_frame = row.ok().map(|row| {
            // The first function of a thread has no caller to find.
            row.register(X86_64::RA).is_none_or(|rule| rule == RegisterRule::Undefined)
                || !matches!(row.cfa(), CfaRule::RegisterAndOffset { register: X86_64::RSP, .. })
        });
    }
    Some(())
}
