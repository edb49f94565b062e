//! The registered classes, and which rows each one has.

use core::ptr::NonNull;

use pmc_abi::rules::row_bit;
use pmc_abi::{CLASS_MAX, Class, ROW_MAX};

use super::{ClassInfo, ClassOps};
use crate::support::{Boxed, List};
use crate::{Kernel, Result, Sleepable};

pub(crate) struct Entry<K: Kernel> {
    pub ops: Boxed<K, dyn ClassOps>,
    pub info: ClassInfo,
    pub first_row: u32,
}

impl<K: Kernel> Entry<K> {
    /// This class's part of a set of the machine's rows, numbered as the class numbers them.
    pub fn own_rows(&self, rows: u64) -> u64 {
        rows.checked_shr(self.first_row).unwrap_or(0) & row_bit(self.info.rows).wrapping_sub(1)
    }
}

/// The classes that a machine has.
pub struct Classes<K: Kernel> {
    entries: List<K, Entry<K>>,
    rows: u32,
}

impl<K: Kernel> Classes<K> {
    pub(super) fn empty() -> Self {
        Self { entries: List::new(), rows: 0 }
    }

    /// Adds the class that `probe` finds, if it finds one and there is room.
    pub(super) fn register<C: ClassOps + 'static>(
        &mut self,
        cx: &mut Sleepable,
        probe: impl FnOnce(&mut Sleepable) -> Result<Option<C>>,
    ) -> Result<()> {
        let Some(class) = probe(cx)? else { return Ok(()) };
        let info = class.info();
        if self.entries.len() == CLASS_MAX || (self.rows + info.rows) as usize > ROW_MAX {
            return Ok(());
        }
        let ops: NonNull<dyn ClassOps> = Boxed::<K, C>::new(cx, class)?.into_raw();
        // SAFETY: the pointer is fresh from `into_raw`.
        let ops = unsafe { Boxed::from_raw(ops) };
        self.entries.push(cx, Entry { ops, info, first_row: self.rows })?;
        self.rows += info.rows;
        Ok(())
    }

    /// The operations of `class`, if the machine has it.
    pub fn ops(&self, class: Class) -> Option<&dyn ClassOps> {
        self.find(class).map(|(_, entry)| &*entry.ops)
    }

    /// The class's place in [`entries`](Self::entries), and its entry.
    pub(crate) fn find(&self, class: Class) -> Option<(usize, &Entry<K>)> {
        self.entries.iter().enumerate().find(|(_, entry)| entry.info.class == class)
    }

    pub(crate) fn entries(&self) -> &[Entry<K>] {
        &self.entries
    }

    /// Each class that has some of `rows`, with those rows as the class numbers them.
    #[inline]
    pub(crate) fn split(&self, rows: u64) -> impl Iterator<Item = (&Entry<K>, u64)> {
        let classes = if rows == 0 { &[] } else { self.entries() };
        classes.iter().map(move |class| (class, class.own_rows(rows))).filter(|&(_, own)| own != 0)
    }

    /// How many rows all classes have together.
    pub(crate) fn rows(&self) -> u32 {
        self.rows
    }
}
