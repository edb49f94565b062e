//! What is known of a stack: the copy of its top, and beyond that its chain of frame pointers.

use crate::native::without_signature;
use crate::walk::Snapshot;

/// The kernel's walk gives only return addresses, so the frames that it went through beyond the copy
/// are given places this far apart. No offset from a stack pointer reaches the next by chance.
const STRIDE: u64 = 1 << 28;

pub(crate) struct Memory<'a> {
    sp: u64,
    bytes: &'a [u8],
    /// The first frame that is outside the copy, and the return addresses from that one on.
    beyond: (u64, &'a [u64]),
}

impl<'a> Memory<'a> {
    pub fn new(snapshot: &Snapshot<'a>) -> Self {
        let this = Self { sp: snapshot.registers.sp, bytes: snapshot.bytes, beyond: (0, &[]) };
        // FreeBSD's driver may begin with one caller that is in no frame.
        let is_unsure =
            cfg!(all(target_os = "freebsd", target_arch = "aarch64")) && snapshot.bytes.is_empty();
        let rest =
            |skipped| this.leave_copy(snapshot.registers.fp, snapshot.by_frames.get(skipped..)?);
        Self {
            beyond: rest(1).or_else(|| rest(2)).filter(|_| !is_unsure).unwrap_or_default(),
            ..this
        }
    }

    /// Follows the frames from `fp` to the end of the copy, if they have those return addresses.
    fn leave_copy(&self, mut fp: u64, mut callers: &'a [u64]) -> Option<(u64, &'a [u64])> {
        while let Some(address) = self.copied(fp.wrapping_add(8)) {
            let (&expected, rest) = callers.split_first()?;
            (without_signature(address) == without_signature(expected)).then_some(())?;
            (fp, callers) = (self.copied(fp)?, rest);
        }
        (fp >= self.sp).then_some((fp, callers))
    }

    fn copied(&self, address: u64) -> Option<u64> {
        let bytes = self.bytes.get(address.checked_sub(self.sp)? as usize..)?;
        bytes.first_chunk().copied().map(u64::from_le_bytes)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let (first, callers) = self.beyond;
        let past = address.wrapping_sub(first);
        match (callers.get((past / STRIDE) as usize), past % STRIDE) {
            (Some(_), 0) => address.checked_add(STRIDE),
            (Some(&caller), 8) => Some(caller),
            _ => self.copied(address),
        }
    }
}
