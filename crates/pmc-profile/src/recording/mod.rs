//! What becomes of a driver's records before they are a log: each copy of a stack becomes a call
//! chain, generated code is noticed, and the names of the sampled addresses are added at the end.

mod generators;
mod stacks;

use pmc_abi::log::NAMES_MAX;
use pmclog::Record;

use self::generators::Generators;
use self::stacks::Stacks;
use crate::collector::Collector;
use crate::files::Files;
use crate::symbols::Symbols;

/// Which names a log gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// None, as it is not kept.
    None,
    /// Those that a rebuild would take away, and that are quick to read.
    Quick,
    /// All, so that it needs no file.
    Complete,
}

/// Takes a log's records in order, and gives those of the log that is to be kept or reported on.
pub struct Recording {
    collector: Collector,
    symbols: Symbols,
    files: Files,
    naming: Naming,
    /// These need the processes, so an old log has none.
    live: Option<(Stacks, Generators)>,
    /// Once it has finished, a warning for each sampled file whose names it could not get.
    pub problems: Vec<String>,
}

impl Recording {
    /// One for a run on this machine. It takes hold of `files`, which reports may share.
    #[must_use]
    pub fn live(files: Files, naming: Naming) -> Self {
        let symbols = Symbols::new(None).with_files(files.clone());
        Self {
            collector: Collector::of_addresses(),
            symbols,
            files,
            naming,
            live: Some(Default::default()),
            problems: Vec::new(),
        }
    }

    /// One that gives a finished log all its names.
    #[must_use]
    pub fn packing(symbols: Symbols) -> Self {
        Self {
            collector: Collector::of_addresses(),
            symbols,
            files: Files::default(),
            naming: Naming::Complete,
            live: None,
            problems: Vec::new(),
        }
    }

    /// Takes the next record, and hands `put` those that come of it.
    pub fn add<E>(
        &mut self,
        tsc: u64,
        record: &Record<'_>,
        put: &mut impl FnMut(u64, &Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if matches!(record, Record::End | Record::CloseLog) {
            self.finish(tsc, put)?;
        }
        let Self { collector, files, naming, live, .. } = self;
        let Some((stacks, generators)) = live else {
            collector.add(tsc, record);
            return if matches!(record, Record::Names { .. }) { Ok(()) } else { put(tsc, record) };
        };
        files.add(record, true);
        let Some(record) = stacks.add(record, collector, files) else { return Ok(()) };
        if let Some(pid) = generators.add(&record, collector, files) {
            collector.add(tsc, &Record::Generated { pid });
            put(tsc, &Record::Generated { pid })?;
        }
        if *naming != Naming::None || !matches!(record, Record::CallChain { .. }) {
            collector.add(tsc, &record);
        }
        put(tsc, &record)
    }

    /// Hands over the names, unless that has been done. A log that is cut short needs this call.
    pub fn finish<E>(
        &mut self,
        tsc: u64,
        put: &mut impl FnMut(u64, &Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let naming = std::mem::replace(&mut self.naming, Naming::None);
        if naming == Naming::None {
            return Ok(());
        }
        for names in self.symbols.pack(self.collector.samples(), naming == Naming::Complete) {
            let mut pieces = names.chunks(NAMES_MAX).peekable();
            while let Some(bytes) = pieces.next() {
                put(tsc, &Record::Names { is_last: pieces.peek().is_none(), bytes })?;
            }
        }
        self.problems = self.symbols.problems().collect();
        Ok(())
    }
}
