//! The log that `--diff` compares with.

use std::fs::File;
use std::path::Path;

use pmc_cli::{Failure, Result, Status};
use pmc_profile::{Collector, Filter, Samples};
use pmclog::{Ending, Reader};

/// Its samples, and its file. A part of a log would look like a change, so a damaged one is refused.
pub fn read(path: &Path, filter: &Filter) -> Result<(Samples, File)> {
    let name = path.display();
    let file = File::open(path).map_err(|error| {
        Failure::new(
            Status::NoInput,
            format!("cannot read \"{name}\": {error}; --diff takes a log that -O has written"),
        )
    })?;
    let damaged = |why: &dyn std::fmt::Display| {
        Failure::new(Status::Data, format!("bad log \"{name}\" for --diff: {why}"))
    };
    let (mut reader, mut collector) =
        (Reader::new(&file), Collector::new(filter.clone(), &[], None));
    while let Some((_, tsc, record)) = reader.next_record().map_err(|error| damaged(&error))? {
        collector.add(tsc, &record);
    }
    match reader.ending() {
        Some(Ending::Unfinished) => Err(damaged(&"it was cut short, or is still being written")),
        _ => Ok((collector.finish().0, file)),
    }
}
