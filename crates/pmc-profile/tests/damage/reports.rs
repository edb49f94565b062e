//! Every report that `pmcstat -R` can make of a log. The fuzzer's `log` target uses this too.

use std::io::{self, Write};

use pmc_profile::{Collector, Leaf, Profile, Sample, Symbols, TopView, View};
use pmclog::{Error, Reader, Summary};

/// The ways in which options show a sample's own address, each with a depth.
const VIEWS: [(Leaf, Option<usize>); 3] =
    [(Leaf::Function, None), (Leaf::Offset, Some(usize::MAX)), (Leaf::Address, Some(1))];

/// What a log gave.
#[allow(dead_code, reason = "the fuzzer needs only the checks")]
pub struct Outcome {
    pub samples: u64,
    /// The reports that are text, one after another.
    pub text: String,
    /// Why the reader stopped early.
    pub error: Option<Error>,
}

/// Makes the reports of `log` in view number `view`, and checks what must hold of any log's.
pub fn check(log: &[u8], symbols: &mut Symbols, view: usize) -> Outcome {
    let (mut reader, mut summary) = (Reader::new(log), Summary::default());
    let (mut collector, mut samples, mut text) = (Collector::default(), Vec::new(), Vec::new());
    let error = loop {
        let (tsc, record) = match reader.next_record() {
            Ok(Some((_, tsc, record))) => (tsc, record),
            end => break end.err(),
        };
        summary.add(&record);
        pmclog::dump(&record, &summary, &mut text).unwrap();
        samples.extend(collector.add(tsc, &record).cloned());
    };
    assert!(error.as_ref().is_none_or(|error| error.offset <= log.len() as u64));

    let (leaf, depth) = VIEWS[view % VIEWS.len()];
    let profile =
        symbols.profile(collector.samples(), View { leaf, depth, lines: true, frames: true });
    let total = samples.len() as u64;
    assert_eq!(profile.statistics().total, total);
    assert_eq!(folded_samples(&profile), total);
    write_all(&profile, &samples, leaf == Leaf::Offset, &mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    assert_eq!(text.chars().find(|&c| c.is_control() && c != '\n' && c != '\t'), None);
    Outcome { samples: total, text, error }
}

fn folded_samples(profile: &Profile<'_>) -> u64 {
    let mut folded = Vec::new();
    profile.write_folded(&mut folded).unwrap();
    let count = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap();
    str::from_utf8(&folded).unwrap().lines().map(count).sum()
}

/// Writes the reports that are text to `text`, and throws the others away.
fn write_all(
    profile: &Profile<'_>,
    samples: &[Sample],
    is_detailed: bool,
    text: &mut Vec<u8>,
) -> io::Result<()> {
    profile.write_callgraph(text)?;
    profile.write_calltree(text)?;
    profile.write_folded(text)?;
    profile.write_flamegraph(text)?;
    profile.write_pprof(&mut io::sink())?;
    for sample in samples {
        profile.write_sampled(sample, text)?;
        profile.write_chain(sample, text)?;
    }
    for gmon in profile.gmons() {
        for part in [&gmon.directory, &gmon.name] {
            assert!(!part.contains('/') && !["", ".", ".."].contains(&&**part) && part.len() < 256);
        }
        gmon.write(is_detailed, &mut io::sink())?;
    }
    let threshold = if is_detailed { 0.0 } else { 40.0 };
    let view = TopView { threshold, merges: !is_detailed, paths: is_detailed, skips_links: true };
    profile.top(view).iter().try_for_each(|table| write!(text, "{table}"))?;
    let tables = [
        profile.branches(threshold),
        profile.counts(threshold),
        profile.energy(threshold),
        profile.overflows(),
    ];
    let mut lines = tables.into_iter().flatten().chain(profile.warnings());
    lines.try_for_each(|line| writeln!(text, "{line}"))
}
