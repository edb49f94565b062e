//! Reading a sample's payload from the hardware, and keeping its sources running.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use pmc_abi::log::Count;
use pmc_abi::log::wire::NO_FIGURE;
use pmc_abi::rules::members;
use pmc_abi::{Caps, Flags, is_kernel_address};

use super::payload::Payload;
use super::queue::Queue;
use crate::class::Classes;
use crate::engine::state::{Counter, HIDE_KERNEL};
use crate::{IrqOff, Kernel, Pinned, Pmi};

impl<K: Kernel> Counter<K> {
    /// The rings whose branches its owner wants, and may see.
    fn branch_rings(&self) -> Caps {
        let hidden = if self.flags.contains(HIDE_KERNEL) { Caps::SYSTEM } else { Caps::empty() };
        self.options.rings - hidden
    }
}

fn ring_of(address: u64) -> Caps {
    if is_kernel_address(address) { Caps::SYSTEM } else { Caps::USER }
}

impl<K: Kernel> Queue<K> {
    /// Starts or stops the branch records and the energy accounting that a sampling counter needs.
    #[inline(never)]
    pub fn set_sources(
        &self,
        irq: &IrqOff,
        classes: &Classes<K>,
        counter: &Counter<K>,
        begins: bool,
    ) {
        let account =
            counter.options.energy.as_ref().and_then(|it| it.of(classes.site(irq.cpu()).package));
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
            // A system-mode counter is not told of switches, so it records the kernel's branches
            // too: they mark where one process's branches end and another's begin.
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
    pub fn resume_branches(&self, pmi: &Pmi, classes: &Classes<K>) {
        if self.with_branches.load(SeqCst) != 0 {
            classes.branch_records().inspect(|records| records.resume(pmi));
        }
    }

    /// Adds a counting counter to those whose counts go with samples, or removes it. What a thread
    /// has counted since its last sample is kept while it is off the CPU, and goes into its next
    /// sample.
    #[inline(never)]
    pub fn set_carried(&self, irq: &IrqOff, counter: &Counter<K>, begins: bool) {
        let Some(mark) = self.mark(counter.row) else {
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

    /// Reads the payload for a sample of `counter`. If the sample is lost, `to` is `None`. The
    /// counts and the energy are still read and dropped, or they would be added to the next sample.
    #[inline(never)]
    pub fn gather(
        &self,
        cpu: &Pinned,
        classes: &Classes<K>,
        counter: &Counter<K>,
        mut to: Option<&mut Payload>,
    ) {
        if counter.flags.contains(Flags::SAMPLE_COUNTS) {
            let others =
                members(self.carried.load(SeqCst)).filter_map(|row| self.counter(cpu, row));
            let group = others.filter(|other| other.gate.is(&counter.gate));
            let mut counts = group.filter_map(|other| self.count_since_sample(cpu, other));
            if let Some(to) = &mut to {
                to.count_count =
                    to.counts.iter_mut().zip(&mut counts).map(|(to, count)| *to = count).count();
            }
            counts.for_each(drop);
        }
        let package = classes.site(cpu.cpu()).package;
        let account = counter.options.energy.as_ref().and_then(|energy| energy.of(package));
        let energy =
            account.zip(classes.energy_meter()).map(|(account, meter)| account.collect(cpu, meter));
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

    /// What `counter` has counted since it was last in a sample. It retries if an NMI samples
    /// meanwhile.
    fn count_since_sample(&self, cpu: &Pinned, counter: &Counter<K>) -> Option<Count> {
        let mut now = 0u64;
        let read = |_| {
            counter.class.peek(cpu, counter.own_row, counter.config()).inspect(|&value| now = value)
        };
        let before = self.mark(counter.row)?.fetch_update(SeqCst, SeqCst, read).ok()?;
        Some(Count::new(counter.id, now.wrapping_sub(before) & counter.mask))
    }
}

/// Adds a counter's row to a set or takes it out, and returns the set.
fn set_member<K: Kernel>(set: &AtomicU64, counter: &Counter<K>, is_in: bool) -> u64 {
    let bit = counter.row_bit;
    let rows = set.load(SeqCst) & !bit | if is_in { bit } else { 0 };
    set.store(rows, SeqCst);
    rows
}
