//! The functions of one file, by address.

use std::cmp::Reverse;
use std::ops::Range;

/// How many symbols back a lookup searches for one that encloses later ones.
const NESTING_MAX: usize = 8;

#[derive(Clone, Debug)]
struct Entry {
    start: u64,
    end: u64,
    name: Range<usize>,
    is_global: bool,
    has_size: bool,
}

#[derive(Debug, Default)]
pub(crate) struct SymbolTable {
    entries: Vec<Entry>,
    names: Vec<u8>,
}

impl SymbolTable {
    /// Adds a function. One without a size ends with `range` or at the next function.
    pub fn add(&mut self, name: &[u8], range: Range<u64>, has_size: bool, is_global: bool) {
        let first = self.names.len();
        self.names.extend_from_slice(name);
        let name = first..self.names.len();
        self.entries.push(Entry { start: range.start, end: range.end, name, is_global, has_size });
    }

    /// Sorts it for lookups. Of an address's aliases it keeps the public one, such as `malloc`.
    pub fn sorted(mut self) -> Self {
        let name = |entry: &Entry| &self.names[entry.name.clone()];
        let rank = |entry: &Entry| {
            let underscores = name(entry).iter().take_while(|&&byte| byte == b'_').count();
            (
                entry.name.is_empty(),
                !entry.has_size,
                underscores,
                Reverse(entry.is_global),
                entry.name.len(),
                name(entry),
            )
        };
        self.entries
            .sort_unstable_by(|a, b| a.start.cmp(&b.start).then_with(|| rank(a).cmp(&rank(b))));
        self.entries.dedup_by_key(|entry| entry.start);
        let mut next = u64::MAX;
        for entry in self.entries.iter_mut().rev() {
            if !entry.has_size {
                entry.end = entry.end.min(next);
            }
            next = entry.start;
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The function that holds `address`. Its name is empty if it has none.
    pub fn find(&self, address: u64) -> Option<(&[u8], Range<u64>)> {
        let before = &self.entries[..self.entries.partition_point(|entry| entry.start <= address)];
        let entry = before.iter().rev().take(NESTING_MAX).find(|entry| address < entry.end)?;
        Some((&self.names[entry.name.clone()], entry.start..entry.end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_has_no_name_and_an_alias_gives_way() {
        let mut table = SymbolTable::default();
        table.add(b"__libc_malloc", 10..20, true, true);
        table.add(b"malloc", 10..20, true, true);
        table.add(b"outer", 30..60, true, false);
        table.add(b"label", 40..100, false, false);
        table.add(b"inner", 45..50, true, false);
        let table = table.sorted();
        let names =
            [9, 10, 19, 20, 44, 49, 50, 60].map(|at| table.find(at).map_or(&b""[..], |f| f.0));
        let expected = ["", "malloc", "malloc", "", "label", "inner", "outer", ""];
        assert_eq!(names, expected.map(str::as_bytes));
    }
}
