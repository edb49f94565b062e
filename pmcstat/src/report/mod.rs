//! Reports, of a run or of a log.

mod feed;
mod gprof;
pub mod progress;
mod top;

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use pmc_cli::{Context, Failure, Result};
use pmc_profile::{Profile, Symbols, Timeline};

pub use self::feed::Feed;
use self::top::Live;
use crate::message::warn;
use crate::output::file::{Output, is_same};
use crate::plan::Text;
use crate::plan::report::{Kind, Request, is_dash};
use crate::stream::Stream;

/// Where the samples come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Input {
    Run,
    Log,
    /// A log, of which `-c` selects some CPUs.
    PartOfLog,
}

/// The reports that were asked for, with their files open.
pub struct Reports<'a> {
    input: Input,
    options: &'a Text,
    request: &'a Request,
    /// No output means the file of `-o`.
    files: Vec<(Kind, &'a Path, Option<Output>)>,
    feed: Feed,
    /// The file of `-o`, or else standard output, once it has begun.
    text: Option<File>,
    live: Option<Live>,
}

impl<'a> Reports<'a> {
    /// Opens the files, so that a run does not begin if one cannot be written, or would be mixed with
    /// another output. `text` is where counts or records go, and `is_log` recognises the log.
    pub fn open(
        request: &'a Request,
        input: Input,
        options: &'a Text,
        text: &Output,
        is_log: impl Fn(&File) -> bool,
    ) -> Result<Self> {
        let stdout = Output::text(None, io::stdout())?;
        let shared = if options.file.is_some() { text.file() } else { stdout.file() };
        let has_tables = request.top.is_some() || !request.tables.is_empty();
        let clash = |place: &str| {
            let why = "it is the log, or another output; name another";
            Err(Failure::usage(format!("cannot write a report to {place}: {why}")))
        };
        if has_tables && is_log(shared) {
            return clash("standard output");
        }
        let mut files: Vec<(Kind, &Path, Option<Output>)> = Vec::new();
        for (kind, path) in &request.files {
            let is_shared = is_dash(path) && kind.follows_text();
            let output =
                (!is_shared).then(|| Output::text(Some(path), io::stdout())).transpose()?;
            let file = output.as_ref().map_or(shared, Output::file);
            let mut earlier = files.iter().map(|(.., it)| it.as_ref().map_or(shared, Output::file));
            let has_company = (has_tables && !kind.is_for_people())
                || (options.file.is_some() && kind.is_whole_file());
            if is_log(file)
                || earlier.any(|other| is_same(file, other))
                || (has_company && is_same(file, shared))
                || output.as_ref().is_some_and(|output| output.would_replace(text))
            {
                return clash(&match is_dash(path) && is_same(file, io::stdout()) {
                    true => "standard output".to_owned(),
                    false => format!("\"{}\"", path.display()),
                });
            } else if *kind == Kind::Pprof && file.is_terminal() {
                return Err(Failure::usage(
                    "cannot write a pprof profile to a terminal: it is binary; name a file",
                ));
            }
            files.push((*kind, path, output));
        }
        request.gprof.as_deref().map(gprof::check).transpose()?;
        let keeps_order =
            files.iter().any(|(kind, ..)| matches!(kind, Kind::Sampled | Kind::Chains));
        let feed = Feed::new(request.thread, keeps_order)?;
        Ok(Self { input, options, request, files, feed, text: None, live: None })
    }

    /// Whether standard output takes a report that the command's output would damage.
    pub fn need_stdout(&self) -> bool {
        let whole = self.files.iter().filter(|(kind, ..)| kind.is_whole_file());
        whole.flat_map(|(.., output)| output).any(|it| is_same(it.file(), io::stdout()))
    }

    /// Starts `-T`, and returns where the records go. `text` is the file of `-o`, if there is one.
    pub fn begin(&mut self, text: &File) -> Result<Feed> {
        let text = match self.options.file {
            Some(_) => text.try_clone()?,
            None => Output::text(None, io::stdout())?.begin()?,
        };
        self.live =
            Live::start(self.request, self.input == Input::Run, &self.feed, text.try_clone()?)?;
        self.text = Some(text);
        Ok(self.feed.clone())
    }

    /// Whether `-T` has taken the terminal.
    pub fn has_screen(&self) -> bool {
        self.live.as_ref().is_some_and(Live::has_screen)
    }

    /// Ends `-T`, now that no more records come. The view of a log stays until its reader quits.
    pub fn end_view(&mut self) {
        self.live.take().into_iter().for_each(Live::finish);
    }

    /// Writes every report that it can, and returns the first failure.
    pub fn finish(mut self) -> Result<()> {
        self.end_view();
        let (Some(text), mut gathered) = (self.text, self.feed.take()) else { return Ok(()) };
        let profile = Symbols::new(self.request.root.clone())
            .profile(gathered.collector.samples(), self.request.view);
        advise(&profile, self.input, self.options, self.request);

        let mut results = Vec::new();
        if let Some(directory) = &self.request.gprof {
            let (is_wide, quiet) = (self.request.is_wide, self.options.quiet);
            results.push(gprof::write(&profile, directory, is_wide, quiet));
        }
        // A reader that closes its pipe must not hide the failure of a file.
        self.files.sort_by_key(|(_, path, _)| is_dash(path));
        for (kind, path, output) in self.files {
            let file = output.map_or_else(|| Ok(text.try_clone()?), Output::begin);
            results.push(file.and_then(|file| {
                match write(kind, &profile, gathered.timeline.as_mut(), file) {
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                    written => written
                        .context(format_args!("cannot write the report to \"{}\"", path.display())),
                }
            }));
        }
        if let Some((view, _)) = self.request.top {
            results.push(top::print(&profile.top(view), "", &text).map_err(Failure::from));
        }
        results.push(write_tables(&profile, self.options, self.request, &text));
        results.into_iter().collect()
    }
}

fn write_tables(
    profile: &Profile<'_>,
    options: &Text,
    request: &Request,
    out: &File,
) -> Result<()> {
    let mut tables = Vec::new();
    for (option, table) in &request.tables {
        match table(profile, request.threshold) {
            Some(table) => tables.push(table),
            // Where there are no samples at all, another warning has said why.
            None if options.quiet
                || (profile.statistics().total == 0 && needs_samples(request)) => {}
            None => warn(format_args!(
                "the report of --{option} is empty: the log has no such records; write one with --{option} -O"
            )),
        }
    }
    let notes = profile.notes().into_iter().filter(|_| !tables.is_empty());
    let text = String::from_iter(notes.map(|note| format!("# {note}\n"))) + &tables.join("\n");
    Ok(Stream::new(out).write_all(text.as_bytes())?)
}

fn needs_samples(request: &Request) -> bool {
    !matches!(request.tables[..], [("overflows-only", _)])
}

fn write(
    kind: Kind,
    profile: &Profile<'_>,
    timeline: Option<&mut Timeline>,
    file: File,
) -> io::Result<()> {
    let out = &mut BufWriter::with_capacity(1 << 16, Stream::new(file));
    let mut timeline = timeline.into_iter();
    match kind {
        Kind::Callgraph => profile.write_callgraph(out),
        Kind::Calltree => profile.write_calltree(out),
        Kind::Sampled => {
            timeline.try_for_each(|it| it.replay(|sample| profile.write_sampled(sample, out)))
        }
        Kind::Chains => {
            timeline.try_for_each(|it| it.replay(|sample| profile.write_chain(sample, out)))
        }
        Kind::Map => gprof::write_map(profile, out),
        Kind::Folded => profile.write_folded(out),
        Kind::Flamegraph => profile.write_flamegraph(out),
        Kind::Pprof => profile.write_pprof(out),
    }?;
    out.flush()
}

fn advise(profile: &Profile<'_>, input: Input, options: &Text, request: &Request) {
    if options.quiet {
        return;
    }
    let figures = profile.statistics();
    let is_filtered = request.thread.is_some() || input == Input::PartOfLog;
    let is_empty = figures.total == 0 && needs_samples(request);
    if is_empty && is_filtered {
        warn(
            "the report is empty: no sample is of the thread of -i and the CPUs of -c; -R alone prints each sample's",
        );
    } else if is_empty && input != Input::Run {
        warn(
            "the report is empty: the log has no samples; write one with -P or -S, and a period below the events counted",
        );
    }
    profile.warnings().iter().for_each(warn);
    if options.verbose {
        let line = |name, figure| format!(" #samples/{name:31} {figure}\n");
        let lines = [
            line("total", figures.total),
            line("unclaimed", figures.unclaimed),
            line("unknown-function", figures.unnamed),
        ];
        // Like a warning, it is not worth a failure.
        let _ = write!(io::stderr(), "CONVERSION STATISTICS:\n{}", lines.concat());
    }
}
