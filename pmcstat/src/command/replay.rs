//! `-R`: printing a log as text, reporting on it, or packing it.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;

use pmc_cli::{Failure, Result, Status};
use pmc_profile::{Files, Recording};
use pmclog::{Ending, Problem, Reader, Record, Summary};

use crate::message::warn;
use crate::output::file::{Output, address, feeds_back, is_address, text_is_log};
use crate::output::losses;
use crate::plan::Replay;
use crate::record::sink::Sink;
use crate::report::progress::Progress;
use crate::report::{self, Input, Reports};

pub fn run(plan: &Replay) -> Result<ExitCode> {
    let (path, name, quiet) = (&plan.log, plan.log.display(), plan.text.quiet);
    let unreadable = |error: io::Error| {
        let why = format!("cannot read \"{name}\": {error}; -R takes a log that -O has written");
        Failure::new(Status::NoInput, why)
    };
    let damaged =
        |why: &dyn Display| Err(Failure::new(Status::Data, format!("bad log \"{name}\": {why}")));
    let opened = match path.to_str() {
        Some("-") => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        Some(name) if is_address(name) && !path.exists() => TcpListener::bind(address(name, "-R")?)
            .and_then(|listener| listener.accept())
            .map(|(stream, _)| OwnedFd::from(stream).into()),
        _ => File::open(path),
    };
    let file = opened.map_err(unreadable)?;
    let output = Output::text(plan.text.file.as_deref(), io::stdout())?;
    let prints =
        plan.pack.is_none() && plan.report.as_ref().is_none_or(|report| !report.replaces_text);
    if feeds_back(io::stderr(), &file) {
        // The message would damage the log too.
        return Err(Failure::quiet(Status::Usage));
    } else if (prints || plan.text.file.is_some()) && feeds_back(output.file(), &file) {
        return Err(text_is_log());
    }

    let input = if plan.cpus.is_some() { Input::PartOfLog } else { Input::Log };
    let is_log = |output: &File| feeds_back(output, &file);
    let (packed, files) = (plan.pack.as_deref().map(Output::log).transpose()?, Files::default());
    if packed.as_ref().is_some_and(|it| is_log(it.file())) {
        return Err(Failure::usage(
            "cannot pack a log into itself: it is still being read; name another file",
        ));
    }
    let open = |request| Reports::open(request, (input, &files), &plan.text, &output, is_log);
    let mut reports = plan.report.as_ref().map(open).transpose()?;
    let done = if prints { "printed" } else { "used" };

    let (mut reader, mut summary) = (Reader::new(&file), Summary::default());
    let mut next = reader.next_record();
    if next.is_ok() {
        let text = output.begin()?;
        let mut sink = match reports.as_mut().map(|reports| reports.begin(&text)).transpose()? {
            Some(feed) => Sink::Reports(feed, prints.then(|| Sink::text(text).into())),
            None => match packed.zip(plan.pack.as_ref()) {
                Some((packed, path)) => Sink::log(packed.begin_log()?, path),
                None => Sink::text(text),
            },
        };
        let mut packing = plan
            .pack
            .as_ref()
            .map(|_| Recording::packing(report::symbols(plan.root.clone(), &files)));
        let is_silent = prints || quiet || reports.as_ref().is_some_and(Reports::has_screen);
        let mut progress = Progress::new(&file, !is_silent);
        let mut is_wanted = true;
        while let Ok(Some((offset, tsc, record))) = next {
            progress.reach(offset);
            // Reports count the samples themselves.
            if prints || !matches!(record, Record::CallChain { .. }) {
                summary.add(&record);
            }
            if !pmc_profile::follows_sample(&record) {
                is_wanted = is_selected(&record, plan);
            }
            if !prints {
                files.add(&record, false);
            }
            match &mut packing {
                _ if !is_wanted => {}
                Some(packing) => {
                    packing.add(tsc, &record, &mut |tsc, it| sink.write(tsc, it, &summary))?
                }
                None => sink.write(tsc, &record, &summary)?,
            }
            if reader.is_drained() {
                sink.flush()?;
            }
            next = reader.next_record();
        }
        if let Some(mut packing) = packing {
            packing.finish(0, &mut |tsc, it| sink.write(tsc, it, &summary))?;
            packing.problems.iter().filter(|_| !quiet).for_each(warn);
        }
        sink.flush()?;
    }
    reports.map_or(Ok(()), Reports::finish)?;
    if !quiet {
        losses::of_log(&summary);
    }
    match (next.err(), reader.ending()) {
        (Some(pmclog::Error { problem: Problem::Io(error), .. }), _) => {
            return Err(unreadable(error));
        }
        (Some(error), _) if error.offset == 0 => return damaged(&error),
        (Some(error), _) => {
            return damaged(&format_args!("{error}; every record before that was {done}"));
        }
        (_, Some(Ending::Unfinished)) => {
            return damaged(&format_args!(
                "it was cut short, or is still being written (at byte {}); every record in it was {done}",
                reader.offset()
            ));
        }
        (_, Some(Ending::Stock { closed: false })) if !quiet => {
            warn(format_args!("\"{name}\" has no closing record: it may have been cut short"));
        }
        (_, Some(Ending::Stock { closed: true })) if !quiet && !reader.is_drained() => {
            warn(format_args!(
                "\"{name}\" has records after its closing record; as in stock's pmcstat, they are left out"
            ));
        }
        _ => {}
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether `-c` lets the record through.
fn is_selected(record: &Record<'_>, plan: &Replay) -> bool {
    match (record, &plan.cpus) {
        (Record::CallChain { cpu, .. } | Record::Overflows { cpu, .. }, Some(ranges)) => {
            ranges.iter().any(|range| range.contains(cpu))
        }
        _ => true,
    }
}
