//! `-R`: printing a log as text.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use pmc_cli::{Failure, Result, Status};
use pmclog::{Ending, Problem, Reader, Record, Summary};

use crate::options::Options;
use crate::output::Output;
use crate::relay::Sink;
use crate::{closing, warn};

pub fn print(path: &Path, options: &Options) -> Result<ExitCode> {
    let name = path.display();
    let unreadable = |error: io::Error| {
        let why = format!("cannot read \"{name}\": {error}; -R takes a log that -O has written");
        Err(Failure::new(Status::NoInput, why))
    };
    let damaged =
        |why: &dyn Display| Err(Failure::new(Status::Data, format!("bad log \"{name}\": {why}")));
    let opened = match path.to_str() {
        Some("-") => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        _ => File::open(path),
    };
    let file = match opened {
        Ok(file) => file,
        Err(error) => return unreadable(error),
    };
    let output = Output::text(options.output.as_deref(), io::stdout())?;
    output.check_apart_from(&file)?;

    let (mut reader, mut summary) = (Reader::new(file), Summary::default());
    let mut next = reader.next_record();
    if next.is_ok() {
        let mut sink = Sink::text(output.begin()?);
        while let Ok(Some((_, tsc, record))) = next {
            summary.add(&record);
            if is_selected(&record, options) {
                sink.write(tsc, &record, &summary)?;
            }
            if reader.is_drained() {
                sink.flush()?;
            }
            next = reader.next_record();
        }
        sink.flush()?;
    }
    if !options.quiet {
        closing::report_losses(&summary);
    }
    match (next.err(), reader.ending()) {
        (Some(pmclog::Error { problem: Problem::Io(error), .. }), _) => return unreadable(error),
        (Some(error), _) if error.offset == 0 => return damaged(&error),
        (Some(error), _) => {
            return damaged(&format_args!("{error}; every record before that was printed"));
        }
        (_, Some(Ending::Unfinished)) => {
            return damaged(
                &"it was cut short, or is still being written; every record in it was printed",
            );
        }
        (_, Some(Ending::Stock { closed: false })) if !options.quiet => {
            warn(format_args!("\"{name}\" has no closing record: it may have been cut short"));
        }
        (_, Some(Ending::Stock { closed: true })) if !options.quiet && !reader.is_drained() => {
            warn(format_args!(
                "\"{name}\" has records after its closing record; as in stock's pmcstat, they are left out"
            ));
        }
        _ => {}
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether `-c` lets the record through.
fn is_selected(record: &Record<'_>, options: &Options) -> bool {
    match (record, &options.cpus) {
        (Record::CallChain { cpu, .. }, Some(ranges)) => {
            ranges.iter().any(|range| range.contains(cpu))
        }
        _ => true,
    }
}
