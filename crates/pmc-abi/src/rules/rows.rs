//! Who may take a row.

use super::Refusal;
use crate::{CounterId, Disposition};

/// The set that holds only `row`. It is empty for a row past [`ROW_MAX`](crate::ROW_MAX).
#[must_use]
pub fn row_bit(row: u32) -> u64 {
    1u64.checked_shl(row).unwrap_or(0)
}

/// The numbers of the set bits, in rising order.
pub fn members(mut set: u64) -> impl Iterator<Item = u32> {
    core::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros())?;
        set &= set - 1;
        Some(lowest)
    })
}

/// What a counter is to the process that wants a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// It is the caller's own, and the caller wants a row in this turn, or for good with 0.
    Owned(u32),
    /// The caller is one of its targets.
    Target,
    /// Nothing.
    Stranger,
}

/// The use of 64 rows, as one caller sees it from one CPU, or from none in process mode.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rows {
    cpu: Option<u32>,
    first: u32,
    thread: u64,
    standalone: u64,
    disabled_here: u64,
    counting_here: u64,
    callers: u64,
}

impl Rows {
    /// Starts with every row free.
    #[must_use]
    pub fn seen_from(cpu: Option<u32>) -> Self {
        Self { cpu, ..Self::default() }
    }

    /// Describes the 64 rows from `first` on, whose sets then have that row in bit 0.
    #[must_use]
    pub fn starting_at(self, first: u32) -> Self {
        Self { first, ..self }
    }

    fn bit(&self, row: u32) -> u64 {
        row_bit(row.wrapping_sub(self.first))
    }

    /// Adds a counter.
    pub fn add_counter(&mut self, id: CounterId, relation: Relation) {
        let bit = self.bit(id.row());
        match id.cpu() {
            None => self.thread |= bit,
            Some(_) => self.standalone |= bit,
        }
        if id.cpu() == self.cpu
            && !matches!(relation, Relation::Owned(turn) if id.takes_turns_with(turn))
        {
            self.counting_here |= bit;
            self.callers |= if relation == Relation::Stranger { 0 } else { bit };
        }
    }

    /// Adds the set of rows that are disabled on `cpu`.
    pub fn add_disabled(&mut self, cpu: u32, rows: u64) {
        self.standalone |= rows;
        if self.cpu == Some(cpu) {
            self.disabled_here |= rows;
        }
    }

    /// What `row` is being used for.
    #[must_use]
    pub fn disposition(&self, row: u32) -> Disposition {
        if self.standalone & self.bit(row) != 0 {
            Disposition::Standalone
        } else if self.thread & self.bit(row) != 0 {
            Disposition::Thread
        } else {
            Disposition::Free
        }
    }

    /// Whether `row` is enabled on this CPU.
    #[must_use]
    pub fn is_enabled(&self, row: u32) -> bool {
        self.disabled_here & self.bit(row) == 0
    }

    /// The rows that the caller may take. Several owners can have a `shareable` row on one CPU.
    #[must_use]
    pub fn available(&self, shareable: bool) -> u64 {
        !(self.callers
            | match self.cpu {
                None => self.standalone,
                Some(_) if shareable => self.thread | self.disabled_here,
                Some(_) => self.thread | self.disabled_here | self.counting_here,
            })
    }

    /// Checks that `row` may be disabled on this CPU.
    pub fn check_disable(&self, row: u32) -> Result<(), Refusal> {
        if (self.thread | self.counting_here) & self.bit(row) == 0 {
            Ok(())
        } else {
            Err(Refusal::RowInUse)
        }
    }
}
