//! The registered classes, and which rows each one has.

use core::ops::Deref;
use core::ptr::NonNull;

use pmc_abi::rules::row_bit;
use pmc_abi::{CLASS_MAX, Class, ROW_MAX};

use super::topology::{Site, Topology};
use super::{BranchRecords, ClassInfo, ClassOps, EnergyMeter};
use crate::support::{Boxed, List, Shared};
use crate::{Kernel, Result, Sleepable};

pub(crate) struct Entry<K: Kernel> {
    pub ops: Boxed<K, dyn ClassOps>,
    pub info: ClassInfo,
    pub first_row: u32,
    /// Its rows among the machine's.
    rows: u64,
}

impl<K: Kernel> Entry<K> {
    /// This class's part of a set of the machine's rows, numbered as the class numbers them.
    pub fn own_rows(&self, rows: u64) -> u64 {
        (rows & self.rows).wrapping_shr(self.first_row)
    }
}

/// A class's operations, for a counter to keep, since the hot paths cannot afford to look them up.
///
/// Invariant: it is used only while the [`Classes`] that it came from lives.
#[derive(Clone, Copy)]
pub(crate) struct ClassRef(NonNull<dyn ClassOps>);

// SAFETY: it stands for a shared reference, and a class is `Sync`.
unsafe impl Send for ClassRef {}
// SAFETY: as for `Send`.
unsafe impl Sync for ClassRef {}

impl ClassRef {
    /// # Safety
    /// The result must not be used once `entry` has been dropped.
    pub unsafe fn of<K: Kernel>(entry: &Entry<K>) -> Self {
        Self(NonNull::from(&*entry.ops))
    }
}

impl Deref for ClassRef {
    type Target = dyn ClassOps;

    #[inline]
    fn deref(&self) -> &Self::Target {
        // SAFETY: by the invariant, the class lives, and its box does not move it.
        unsafe { self.0.as_ref() }
    }
}

/// The classes that a machine has.
pub struct Classes<K: Kernel> {
    entries: List<K, Entry<K>>,
    rows: u32,
    topology: Shared<K, Topology<K>>,
}

impl<K: Kernel> Classes<K> {
    pub(super) fn empty(topology: Shared<K, Topology<K>>) -> Self {
        Self { entries: List::new(), rows: 0, topology }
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
        let rows = row_bit(info.rows).wrapping_sub(1).wrapping_shl(self.rows);
        self.entries.push(cx, Entry { ops, info, first_row: self.rows, rows })?;
        self.rows += info.rows;
        Ok(())
    }

    /// The operations of `class`, if the machine has it.
    pub fn ops(&self, class: Class) -> Option<&dyn ClassOps> {
        self.find(class).map(|entry| &*entry.ops)
    }

    pub(crate) fn find(&self, class: Class) -> Option<&Entry<K>> {
        self.entries.iter().find(|entry| entry.info.class == class)
    }

    pub(crate) fn entries(&self) -> &[Entry<K>] {
        &self.entries
    }

    /// Each class that has some of `rows`, with those rows as the class numbers them.
    #[inline]
    pub(crate) fn split(&self, mut rows: u64) -> impl Iterator<Item = (&Entry<K>, u64)> {
        let mut classes = self.entries().iter();
        core::iter::from_fn(move || {
            let class = (rows != 0).then(|| classes.find(|class| class.rows & rows != 0))??;
            let own = class.own_rows(rows);
            rows &= !class.rows;
            Some((class, own))
        })
    }

    pub(crate) fn site(&self, cpu: u32) -> Site {
        self.topology.site(cpu)
    }

    pub(crate) fn packages(&self) -> u32 {
        self.topology.packages
    }

    pub(crate) fn branch_records(&self) -> Option<&dyn BranchRecords> {
        self.entries.iter().find_map(|class| class.ops.branch_records())
    }

    pub(crate) fn energy_meter(&self) -> Option<&dyn EnergyMeter> {
        self.entries.iter().find_map(|class| class.ops.energy_meter())
    }

    /// How many rows all classes have together.
    pub(crate) fn rows(&self) -> u32 {
        self.rows
    }
}
