//! What the C library and the tools need beyond the public API. It is not stable.

use pmc_abi::op::RowInfo;
use pmc_abi::{Class, CounterId};
use pmc_events::Cpu;

use crate::{Pmc, Reading, Result};

/// The calls of pmc(3) that have no handle: the process's log, and counters by id.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Raw<'a>(pub &'a Pmc);

impl Raw<'_> {
    #[inline]
    pub fn read(self, id: CounterId) -> Result<Reading> {
        self.0.backend.read(id)
    }

    pub fn rows(self, cpu: u32) -> Result<Vec<RowInfo>> {
        self.0.backend.rows(cpu)
    }

    pub fn cpu(self) -> Option<Cpu> {
        self.0.machine().cpu
    }

    pub fn event_name(self, class: Class, code: u32) -> Result<Option<String>> {
        Ok(self.0.catalog()?.name_of(class, code))
    }

    pub fn units(self, specifier: &str) -> Result<usize> {
        Ok(self.0.backend.units(&self.0.resolve(specifier)?))
    }

    pub fn flush_log(self) -> Result<()> {
        self.0.backend.flush_log()
    }

    pub fn write_log(self, word: u32) -> Result<()> {
        self.0.backend.write_log(word)
    }

    pub fn close_log(self) -> Result<()> {
        self.0.backend.close_log()
    }

    pub fn drop_log(self) -> Result<()> {
        self.0.backend.drop_log()
    }
}
