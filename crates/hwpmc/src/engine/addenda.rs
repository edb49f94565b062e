//! What follows a sample in the log: the last branches, its group's counts, and energy.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use pmc_abi::log::wire::NO_FIGURE;
use pmc_abi::log::{BRANCHES_MAX, Branch, COUNTS_MAX, Count, Record};
use pmc_abi::rules::{members, row_bit};
use pmc_abi::{Caps, CounterId, ENERGY_DOMAINS, Flags, is_kernel_address};

use super::callchain::HIDE_KERNEL;
use super::counter::Counter;
use super::queue::Queue;
use crate::classes::Classes;
use crate::{IrqOff, Kernel, Nmi, Pinned};

/// The flags that ask for something with each sample.
pub(super) const WITH_SAMPLES: Flags =
    Flags::BRANCHES.union(Flags::SAMPLE_COUNTS).union(Flags::ENERGY);

/// One sample's. All zeros make a valid one.
#[derive(Clone, Copy)]
pub(super) struct Addenda {
    branches: [Branch; BRANCHES_MAX],
    branch_count: usize,
    counts: [Count; COUNTS_MAX],
    count_count: usize,
    package: u32,
    microjoules: [u64; ENERGY_DOMAINS],
}

impl Addenda {
    /// The records that a counter's `flags` ask for.
    pub fn records(&self, id: CounterId, flags: Flags) -> [Option<Record<'_>>; 3] {
        let branches = self.branches.get(..self.branch_count).unwrap_or_default();
        let counts = self.counts.get(..self.count_count).unwrap_or_default();
        let microjoules = self.microjoules.map(|figure| (figure != NO_FIGURE).then_some(figure));
        [
            (Flags::BRANCHES, Record::Branches { id, branches }),
            (Flags::SAMPLE_COUNTS, Record::Counts { id, counts }),
            (Flags::ENERGY, Record::Energy { id, package: self.package, microjoules }),
        ]
        .map(|(flag, record)| flags.contains(flag).then_some(record))
    }
}

impl<K: Kernel> Counter<K> {
    /// The rings whose branches its owner wants, and may see.
    fn branch_rings(&self) -> Caps {
        let hidden = if self.flags.contains(HIDE_KERNEL) { Caps::SYSTEM } else { Caps::empty() };
        self.extras.rings - hidden
    }
}

fn ring_of(address: u64) -> Caps {
    if is_kernel_address(address) { Caps::SYSTEM } else { Caps::USER }
}

impl<K: Kernel> Queue<K> {
    /// Readies what a sampling counter's addenda come from, or lets it go.
    #[inline(never)]
    pub fn set_sources(
        &self,
        irq: &IrqOff,
        classes: &Classes<K>,
        counter: &Counter<K>,
        begins: bool,
    ) {
        let account =
            counter.extras.ledger.as_ref().and_then(|it| it.of(classes.site(irq.cpu()).package));
        if let (Some(account), Some(meter)) = (account, classes.energy_meter()) {
            account.set_sampling(irq, meter, begins);
            set_member(&self.with_energy, counter, begins);
        }
        let Some(records) =
            classes.branch_records().filter(|_| counter.flags.contains(Flags::BRANCHES))
        else {
            return;
        };
        let rows = set_member(&self.with_branches, counter, begins);
        if begins {
            // A system-mode counter is not told of switches, so it needs the kernel's branches to show
            // where one process's end.
            let needs = |it: &Counter<K>| {
                if it.id.mode().is_system() { Caps::USER | Caps::SYSTEM } else { it.branch_rings() }
            };
            records.restart(
                irq,
                members(rows).filter_map(|row| self.counter(irq, row)).map(needs).collect(),
            );
        } else if rows == 0 {
            records.stop(irq);
        }
    }

    /// Reads the energy counters if samples carry them, so that no wrap between two goes unseen.
    pub fn watch_energy(&self, irq: &IrqOff, classes: &Classes<K>) {
        if self.with_energy.load(SeqCst) != 0 {
            classes.energy_meter().map(|meter| meter.all(irq));
        }
    }

    /// Lets the branch records go on, once an NMI's samples have been taken.
    pub fn resume_branches(&self, nmi: &Nmi, classes: &Classes<K>) {
        if self.with_branches.load(SeqCst) != 0 {
            classes.branch_records().inspect(|records| records.resume(nmi));
        }
    }

    /// Has samples carry a counting counter, with what the current thread has counted since its last
    /// one. Or ends that, and keeps the thread's events for its next.
    #[inline(never)]
    pub fn set_carried(&self, irq: &IrqOff, counter: &Counter<K>, begins: bool) {
        let Some(mark) = self.mark(counter.id.row()) else {
            return;
        };
        let (now, tid) = (counter.class.read(irq, counter.own_row), K::current_tid(irq));
        if begins {
            mark.store(now.wrapping_sub(counter.sampling.take_kept(tid)), SeqCst);
        }
        set_member(&self.carried, counter, begins);
        if !begins {
            let now = counter.class.read(irq, counter.own_row);
            counter.sampling.keep(tid, now.wrapping_sub(mark.load(SeqCst)) & counter.mask);
        }
    }

    /// Gathers the addenda of a sample of `counter`'s. With nowhere `to` put them, they are dropped,
    /// so that a lost sample's counts and energy do not swell the next.
    #[inline(never)]
    pub fn gather(
        &self,
        cpu: &Pinned,
        classes: &Classes<K>,
        counter: &Counter<K>,
        mut to: Option<&mut Addenda>,
    ) {
        if counter.flags.contains(Flags::SAMPLE_COUNTS) {
            let others =
                members(self.carried.load(SeqCst)).filter_map(|row| self.counter(cpu, row));
            let group = others.filter(|other| other.gate.is(&counter.gate));
            let mut counts = group.filter_map(|other| self.take_count(cpu, other));
            if let Some(to) = &mut to {
                to.count_count =
                    to.counts.iter_mut().zip(&mut counts).map(|(to, count)| *to = count).count();
            }
            counts.for_each(drop);
        }
        let package = classes.site(cpu.cpu()).package;
        let account = counter.extras.ledger.as_ref().and_then(|ledger| ledger.of(package));
        let energy =
            account.zip(classes.energy_meter()).map(|(account, meter)| account.take(cpu, meter));
        let Some(to) = to else { return };
        to.package = package;
        to.microjoules = energy.unwrap_or_default().map(|figure| figure.unwrap_or(NO_FIGURE));
        to.branch_count = 0;
        if let Some(records) =
            classes.branch_records().filter(|_| counter.flags.contains(Flags::BRANCHES))
        {
            let (rings, mut newest) = (counter.branch_rings(), None);
            records.read(cpu, &mut |branch| {
                let touched = ring_of(branch.from) | ring_of(branch.to);
                // Beyond a change of ring, a system-mode counter could be in another process.
                if counter.id.mode().is_system()
                    && touched != *newest.get_or_insert(ring_of(branch.to))
                {
                    return false;
                }
                if let Some(place) =
                    to.branches.get_mut(to.branch_count).filter(|_| rings.contains(touched))
                {
                    *place = branch;
                    to.branch_count += 1;
                }
                true
            });
        }
    }

    /// What `counter` has counted since it was last in a sample. An NMI may take a count meanwhile.
    fn take_count(&self, cpu: &Pinned, counter: &Counter<K>) -> Option<Count> {
        let mut now = 0u64;
        let read = |_| {
            counter.class.peek(cpu, counter.own_row, counter.config()).inspect(|&value| now = value)
        };
        let before = self.mark(counter.id.row())?.fetch_update(SeqCst, SeqCst, read).ok()?;
        Some(Count::new(counter.id, now.wrapping_sub(before) & counter.mask))
    }
}

/// Adds a counter's row to a set or takes it out, and returns the set.
fn set_member<K: Kernel>(set: &AtomicU64, counter: &Counter<K>, is_in: bool) -> u64 {
    let bit = row_bit(counter.id.row());
    let rows = set.load(SeqCst) & !bit | if is_in { bit } else { 0 };
    set.store(rows, SeqCst);
    rows
}
