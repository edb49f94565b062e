//! Reports, of a run or of a log.

mod feed;
mod gprof;
mod older;
pub mod progress;
mod tables;
mod top;

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use pmc_cli::{Context, Failure, Result, Status};
use pmc_profile::{Difference, Files, Profile, Samples, Symbols, Timeline};

pub use self::feed::Feed;
use self::top::Live;
use crate::message::warn;
use crate::output::file::{Output, feeds_back, is_same};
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

/// Where a log's names are looked for: under `root`, among `files`, and on the user's debuginfod servers.
pub fn symbols(root: Option<PathBuf>, files: &Files) -> Symbols {
    Symbols::new(root).with_files(files.clone()).with_download(|url, file| {
        let download =
            |file| pmc_cli::download(url).stdout::<File>(file).stderr(Stdio::null()).status();
        file.try_clone().and_then(download).is_ok_and(|status| status.success())
    })
}

/// The reports that were asked for, with their files open.
pub struct Reports<'a> {
    input: Input,
    options: &'a Text,
    request: &'a Request,
    /// No output means the file of `-o`.
    files: Vec<(Kind, &'a Path, Option<Output>)>,
    feed: Feed,
    sampled: Files,
    /// The samples of `--diff`'s log.
    older: Option<Samples>,
    /// The file of `-o`, or else standard output, once it has begun.
    text: Option<File>,
    live: Option<Live>,
}

impl<'a> Reports<'a> {
    /// Opens the files, so that a run does not begin if one cannot be written, or would be mixed with
    /// another output. `text` is where counts or records go, and `is_log` recognises the log.
    pub fn open(
        request: &'a Request,
        (input, sampled): (Input, &Files),
        options: &'a Text,
        text: &Output,
        is_log: impl Fn(&File) -> bool,
    ) -> Result<Self> {
        let stdout = Output::text(None, io::stdout())?;
        let shared = if options.file.is_some() { text.file() } else { stdout.file() };
        let has_tables = request.has_tables();
        let (older, its_file) = request
            .older
            .as_deref()
            .map(|it| older::read(it, &request.filter))
            .transpose()?
            .unzip();
        let is_log =
            |file: &File| is_log(file) || its_file.as_ref().is_some_and(|it| feeds_back(file, it));
        let clash = |place: &str| {
            let why = "it is the log, or another output; name another";
            Err(Failure::usage(format!("cannot write a report to {place}: {why}")))
        };
        if (has_tables || options.file.is_some()) && is_log(shared) {
            return clash("standard output");
        }
        let mut files: Vec<(Kind, &Path, Option<Output>)> = Vec::new();
        for (kind, path) in &request.files {
            let is_shared = is_dash(path) && kind.follows_text();
            let output =
                (!is_shared).then(|| Output::text(Some(path), io::stdout())).transpose()?;
            let file = output.as_ref().map_or(shared, Output::file);
            let mut earlier = files.iter().map(|(.., it)| it.as_ref().map_or(shared, Output::file));
            let has_company = (has_tables && (!kind.is_for_people() || request.has_data()))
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
        let (feed, sampled) = (Feed::new(request)?, sampled.clone());
        Ok(Self { input, options, request, files, feed, sampled, older, text: None, live: None })
    }

    /// Whether standard output takes a report that the command's output would damage.
    pub fn need_stdout(&self) -> bool {
        let whole = self.files.iter().filter(|(kind, ..)| kind.is_whole_file());
        whole.flat_map(|(.., output)| output).any(|it| is_same(it.file(), io::stdout()))
            || (self.request.has_data() && self.options.file.as_deref().is_none_or(is_dash))
    }

    /// Starts `-T`, and returns where the records go. `text` is the file of `-o`, if there is one.
    pub fn begin(&mut self, text: &File) -> Result<Feed> {
        let text = match self.options.file {
            Some(_) => text.try_clone()?,
            None => Output::text(None, io::stdout())?.begin()?,
        };
        self.live = Live::start(
            self.request,
            self.input == Input::Run,
            (&self.feed, &self.sampled),
            text.try_clone()?,
        )?;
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
        let (Some(text), (mut samples, mut timeline)) = (self.text, self.feed.take()) else {
            return Ok(());
        };
        let profile = profile_of(&mut samples, self.request, &self.sampled);
        let older =
            self.older.as_mut().map(|samples| profile_of(samples, self.request, &Files::default()));
        let difference = older.as_ref().map(|older| Difference::new(older, &profile)).transpose();
        let difference = difference
            .map_err(|why| Failure::new(Status::Data, format!("cannot compare the logs: {why}")))?;
        for note in older
            .iter()
            .filter(|_| !self.options.quiet)
            .flat_map(|it| [it.notes(), it.warnings()].concat())
        {
            warn(format_args!("in the old log: {note}"));
        }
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
                match write(kind, &profile, difference.as_ref(), timeline.as_mut(), file) {
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                    written => written
                        .context(format_args!("cannot write the report to \"{}\"", path.display())),
                }
            }));
        }
        if let Some((view, _)) = self.request.top {
            results.push(top::print(&profile.top(view), "", &text).map_err(Failure::from));
        }
        results.push(tables::write(
            &profile,
            difference.as_ref(),
            self.request,
            self.options.quiet,
            &text,
        ));
        results.into_iter().collect()
    }
}

fn profile_of<'a>(samples: &'a mut Samples, request: &Request, files: &Files) -> Profile<'a> {
    let mut symbols = symbols(request.root.clone(), files);
    symbols.select(samples, &request.filter);
    symbols.profile(samples, request.view)
}

fn write(
    kind: Kind,
    profile: &Profile<'_>,
    difference: Option<&Difference<'_>>,
    timeline: Option<&mut Timeline>,
    file: File,
) -> io::Result<()> {
    let out = &mut BufWriter::with_capacity(1 << 16, Stream::new(file));
    let (samples, mut timeline) = (profile.samples(), timeline.into_iter());
    match kind {
        Kind::Callgraph => profile.write_callgraph(out),
        Kind::Calltree => profile.write_calltree(out),
        Kind::Sampled => timeline
            .try_for_each(|it| it.replay(samples, |sample| profile.write_sampled(sample, out))),
        Kind::Chains => timeline
            .try_for_each(|it| it.replay(samples, |sample| profile.write_chain(sample, out))),
        Kind::Map => gprof::write_map(profile, out),
        Kind::Folded => profile.write_folded(out),
        Kind::Flamegraph if let Some(difference) = difference => difference.write_flamegraph(out),
        Kind::Flamegraph => profile.write_flamegraph(out),
        Kind::Firefox => timeline.try_for_each(|it| profile.write_firefox(it, out)),
        Kind::Pprof => profile.write_pprof(out),
    }?;
    out.flush()
}

fn advise(profile: &Profile<'_>, input: Input, options: &Text, request: &Request) {
    if options.quiet {
        return;
    }
    let figures = profile.statistics();
    let is_filtered = !request.filter.is_empty() || input == Input::PartOfLog;
    let is_empty = figures.total == 0 && tables::needs_samples(request);
    if is_empty && is_filtered {
        warn(
            "the report is empty: --filter, -i and -c select no sample; without them, --by lists the values that there are",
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
