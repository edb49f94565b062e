//! The registered classes, and which rows each one has.

use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::rules::row_bit;
use pmc_abi::{CLASS_MAX, Caps, Class};

use super::ops::{ClassInfo, ClassOps};
use super::payload::{BranchRecords, EnergyMeter};
use crate::arch::{Arch, Site, Topology};
use crate::support::{Boxed, List, Shared};
use crate::{Kernel, Result, Sleepable};

pub(crate) struct Entry<K: Kernel> {
    pub ops: Boxed<K, dyn ClassOps>,
    pub info: ClassInfo,
    pub first_row: u32,
    /// Its rows among the machine's first [`ROW_MAX`].
    rows: u64,
    /// For each CPU, the rows that cannot be allocated there.
    pub withheld: List<K, Withheld>,
}

/// Two sets of a class's rows on one CPU.
#[derive(Default)]
pub(crate) struct Withheld {
    /// Those that firmware or the CPU itself was using at load.
    pub reserved: AtomicU64,
    /// Those that the administrator has disabled. They change under the driver's lock.
    pub disabled: AtomicU64,
}

impl<K: Kernel> Entry<K> {
    /// The rows on `cpu` that firmware or the CPU itself uses, numbered as the class numbers them.
    pub fn reserved(&self, cpu: u32) -> u64 {
        self.withheld.get(cpu as usize).map_or(0, |rows| rows.reserved.load(Relaxed))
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
    pub(crate) topology: Shared<K, Topology<K>>,
}

/// An architecture that has classes.
pub trait Probe<K: Kernel>: Arch<K> {
    /// Registers each class whose hardware is there. Rows are numbered in that order, and stock's
    /// library expects SOFT to come first.
    fn register(cx: &mut Sleepable, classes: &mut Classes<K>) -> Result<()>;
}

impl<K: Kernel> Classes<K> {
    #[inline(never)]
    pub(crate) fn probe<A: Probe<K>>(cx: &mut Sleepable) -> Result<Self> {
        let topology = Topology::survey::<A>(cx).and_then(|it| Shared::new(cx, it))?;
        let mut classes = Self { entries: List::new(), rows: 0, topology };
        A::register(cx, &mut classes).map(|()| classes)
    }

    /// Adds the class that `probe` finds, if it finds one. The console is told if it does not fit.
    pub fn register<C: ClassOps + 'static>(
        &mut self,
        cx: &mut Sleepable,
        probe: impl FnOnce(&mut Sleepable) -> Result<Option<C>>,
    ) -> Result<()> {
        let Some(class) = probe(cx)? else { return Ok(()) };
        let info = class.info();
        if info.rows > u64::BITS || self.rows + info.rows > info.class.row_limit() {
            K::warn(cx, info.class, c"is left out: a counter's id has no room for its rows");
            return Ok(());
        }
        if self.entries.len() >= CLASS_MAX {
            K::warn(cx, info.class, c"works, but pmc_cpuinfo(3) has no room to list it");
        }
        let withheld = List::filled(cx, K::cpu_count() as usize, |_| Ok(Withheld::default()))?;
        let ops: NonNull<dyn ClassOps> = Boxed::<K, C>::new(cx, class)?.into_raw();
        // SAFETY: the pointer is fresh from `into_raw`.
        let ops = unsafe { Boxed::from_raw(ops) };
        let rows = row_bit(info.rows).wrapping_sub(1).unbounded_shl(self.rows);
        self.entries.push(cx, Entry { ops, info, first_row: self.rows, rows, withheld })?;
        self.rows += info.rows;
        Ok(())
    }

    /// Leaves the hardware's classes to count only, on a machine with no overflow interrupt.
    pub(crate) fn forbid_sampling(&mut self, cx: &mut Sleepable) {
        let infos = self.entries.iter_mut().map(|entry| &mut entry.info);
        for info in infos.filter(|it| it.class.is_hardware() && it.caps.contains(Caps::INTERRUPT)) {
            info.caps.remove(Caps::INTERRUPT | Caps::PRECISE);
            K::warn(cx, info.class, c"can count but not sample: there is no overflow interrupt");
        }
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
            let own = (rows & class.rows).wrapping_shr(class.first_row);
            rows &= !class.rows;
            Some((class, own))
        })
    }

    pub(crate) fn site(&self, cpu: u32) -> Site {
        self.topology.site(cpu)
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
