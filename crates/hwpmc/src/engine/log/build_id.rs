//! Finding the build ID of a 64-bit ELF file, by which a report can tell that it has been rebuilt.

use pmc_abi::log::BUILD_ID_MAX;
use zerocopy::{FromBytes, IntoBytes};

const PT_NOTE: u32 = 4;
const NT_GNU_BUILD_ID: u32 = 3;
/// Bounds on the work that a strange file can cause.
const SEGMENTS_MAX: u16 = 32;
const NOTES_MAX: usize = 16;

/// Fills a buffer from an offset of the file, and returns whether it could.
type Read<'a> = &'a mut dyn FnMut(u64, &mut [u8]) -> bool;

fn get<T: FromBytes + IntoBytes>(read: Read<'_>, offset: u64) -> Option<T> {
    let mut value = T::new_zeroed();
    read(offset, value.as_mut_bytes()).then_some(value)
}

pub(crate) fn build_id<'a>(read: Read<'_>, id: &'a mut [u8; BUILD_ID_MAX]) -> Option<&'a [u8]> {
    let [magic, _, _, _, table, _, _, counts] = get::<[u64; 8]>(read, 0)?;
    if !magic.to_le_bytes().starts_with(b"\x7FELF\x02\x01") {
        return None;
    }
    for index in 0..u64::from((counts as u16).min(SEGMENTS_MAX)) {
        let [kind, start, _, _, size, _, _] =
            get::<[u64; 7]>(read, table.wrapping_add(index * 56))?;
        let mut at = start;
        for _ in (0..NOTES_MAX).take_while(|_| kind as u32 == PT_NOTE) {
            if at.wrapping_sub(start) >= size {
                break;
            }
            let [name_size, id_size, note_kind, name] = get::<[u32; 4]>(read, at)?;
            let value_at = at.wrapping_add(12 + u64::from(name_size).next_multiple_of(4));
            if note_kind == NT_GNU_BUILD_ID && name_size == 4 && name.to_le_bytes() == *b"GNU\0" {
                let id = id.get_mut(..id_size as usize)?;
                return read(value_at, id).then_some(id);
            }
            at = value_at.wrapping_add(u64::from(id_size).next_multiple_of(4));
        }
    }
    None
}
