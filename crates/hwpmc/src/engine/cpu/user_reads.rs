//! Letting a thread read its counter's register itself.

use core::cell::Cell;

use pmc_abi::rules::members;

use crate::class::{Classes, Exposure};
use crate::{IrqOff, Kernel};

/// Whether one CPU lets programs read the counters. That lets a program read every counter, so the
/// idle ones are zeroed first. Otherwise they would reveal the counts of the threads that ran
/// before.
#[derive(Default)]
pub(crate) struct UserReads {
    is_allowed: Cell<bool>,
    /// The rows that have had no counter since they were zeroed.
    blank: Cell<u64>,
}

impl UserReads {
    #[inline]
    pub fn note_use(&self, rows: u64) {
        self.blank.update(|blank| blank & !rows);
    }

    #[inline(never)]
    pub fn allow<K: Kernel>(&self, irq: &IrqOff, classes: &Classes<K>, idle: u64) {
        for (class, rows) in classes.split(idle & !self.blank.get()) {
            members(rows & !class.reserved(irq.cpu()))
                .filter(|&row| matches!(class.ops.exposure(row), Exposure::Gated(_)))
                .for_each(|row| class.ops.write(irq, row, 0));
        }
        self.blank.update(|blank| blank | idle);
        if !self.is_allowed.replace(true) {
            K::allow_user_reads(irq, true);
        }
    }

    #[inline]
    pub fn forbid<K: Kernel>(&self, irq: &IrqOff) {
        if self.is_allowed.take() {
            K::allow_user_reads(irq, false);
        }
    }
}
