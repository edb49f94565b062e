//! One address space: which image is where.

use std::ops::Range;
use std::sync::Arc;

/// The length assumed for a mapping that has none in the log. The file later shows the true end.
const REACH: u64 = 1 << 30;

#[derive(Clone, Copy, Debug)]
struct Mapping {
    start: u64,
    end: u64,
    image: u32,
    /// The address of the image's position 0.
    zero: u64,
    /// Whether it was inferred from an exec record, and not logged as a mapping.
    is_implied: bool,
}

/// A fork shares the mappings until either side changes them.
#[derive(Clone, Debug, Default)]
pub(crate) struct AddressSpace {
    /// Two spaces with the same generation have the same mappings.
    pub generation: u64,
    pub has_exited: bool,
    /// The image of the addresses that are in no file, if they can be generated code.
    pub generated: Option<u32>,
    /// In order, with no overlap.
    mappings: Arc<Vec<Mapping>>,
}

impl AddressSpace {
    /// The image at `address`, and the position in it.
    pub fn find(&self, address: u64) -> Option<(u32, u64)> {
        let mapping = self.mappings.get(self.mappings.partition_point(|m| m.end <= address))?;
        (mapping.start <= address).then(|| (mapping.image, address.wrapping_sub(mapping.zero)))
    }

    /// Maps `image` from its position `first`. Mappings with lengths replace those that an exec implied.
    pub fn map(&mut self, range: Range<u64>, image: u32, first: u64) {
        Arc::make_mut(&mut self.mappings).retain(|mapping| !mapping.is_implied);
        let (start, end, zero) = (range.start, range.end, range.start.wrapping_sub(first));
        self.insert(Mapping { start, end, image, zero, is_implied: false });
    }

    /// Maps `image` up to the next mapping, as a log without lengths requires.
    pub fn map_from(&mut self, start: u64, image: u32, is_implied: bool) {
        let reach = start.saturating_add(REACH);
        let next = self.mappings.get(self.mappings.partition_point(|m| m.start <= start));
        let end = next.map_or(reach, |next| next.start.min(reach));
        self.insert(Mapping { start, end, image, zero: start, is_implied });
    }

    /// The first address above `address` at which an image has its position 0.
    pub fn next_image_after(&self, address: u64) -> u64 {
        let later = &self.mappings[self.mappings.partition_point(|m| m.start <= address)..];
        later.iter().find(|m| m.start == m.zero).map_or(u64::MAX, |m| m.start)
    }

    pub fn unmap(&mut self, range: Range<u64>) {
        self.replace(range, None);
    }

    fn insert(&mut self, mapping: Mapping) {
        self.replace(mapping.start..mapping.end, Some(mapping));
    }

    fn replace(&mut self, range: Range<u64>, new: Option<Mapping>) {
        if range.is_empty() {
            return;
        }
        let all = Arc::make_mut(&mut self.mappings);
        let hit = all.partition_point(|m| m.end <= range.start)
            ..all.partition_point(|m| m.start < range.end);
        let before = all[hit.clone()].first().map(|&m| Mapping { end: range.start, ..m });
        let after = all[hit.clone()].last().map(|&m| Mapping { start: range.end, ..m });
        all.splice(hit, [before, new, after].into_iter().flatten().filter(|m| m.start < m.end));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_series_of_maps_and_unmaps_agrees_with_a_table_of_addresses() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut space, mut table) = (AddressSpace::default(), [None; 64]);
        for image in 0..2000 {
            let (range, first) = (random.u64(..64)..random.u64(..=64), random.u64(..100));
            let maps = random.bool();
            if maps {
                space.map(range.clone(), image, first);
            } else {
                space.unmap(range.clone());
            }
            for (address, position) in range.zip(first..) {
                table[address as usize] = maps.then_some((image, position));
            }
            assert!((0..64).map(|address| space.find(address)).eq(table));
        }
    }
}
