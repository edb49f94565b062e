//! Every report that `pmcstat -R` can make of a log. The fuzzer's `log` target uses this too.

use std::io::{self, Write};

use pmc_profile::{
    Collector, Difference, Filter, Key, Leaf, Profile, Recording, Symbols, Timeline, TopView, View,
};
use pmclog::{Error, Reader, Record, Summary};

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
    let (keys, timeline) =
        (Key::ALL.map(|(key, _)| key), Timeline::new(tempfile::tempfile().unwrap()));
    let (mut collector, mut chains, mut text) =
        (Collector::new(Filter::default(), &keys, Some(timeline)), 0, Vec::new());
    let (mut packing, mut has_waits) =
        (Recording::packing(Symbols::new(Some("/nowhere".into()))), false);
    let error = loop {
        let (tsc, record) = match reader.next_record() {
            Ok(Some((_, tsc, record))) => (tsc, record),
            end => break end.err(),
        };
        summary.add(&record);
        pmclog::dump(&record, &summary, &mut text).unwrap();
        collector.add(tsc, &record);
        packing.add(tsc, &record, &mut |_, _| io::Result::Ok(())).unwrap();
        chains += u64::from(matches!(record, Record::CallChain { .. }));
        has_waits |= summary.counters().iter().any(|it| it.flags.contains(pmc_abi::Flags::OFF_CPU));
    };
    assert!(error.as_ref().is_none_or(|error| error.offset <= log.len() as u64));

    let (leaf, depth) = VIEWS[view % VIEWS.len()];
    let (samples, timeline) = collector.finish();
    let profile = symbols.profile(&samples, View { leaf, depth, lines: true, frames: true });
    let total = profile.statistics().total;
    // A wait stands for as many samples as it is long.
    assert!(total == chains || has_waits);
    assert_eq!(folded_samples(&profile), total);
    assert_eq!(profile.by(&keys).rows.iter().map(|row| row.own).sum::<u64>(), total);
    write_all(&profile, &mut timeline.unwrap(), leaf == Leaf::Offset, &mut text).unwrap();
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
    timeline: &mut Timeline,
    is_detailed: bool,
    text: &mut Vec<u8>,
) -> io::Result<()> {
    profile.write_callgraph(text)?;
    profile.write_calltree(text)?;
    profile.write_folded(text)?;
    profile.write_flamegraph(text)?;
    profile.write_pprof(&mut io::sink())?;
    profile.write_firefox(timeline, &mut io::sink())?;
    timeline.replay(profile.samples(), |sample| {
        profile.write_sampled(sample, text).and(profile.write_chain(sample, text))
    })?;
    if let Ok(difference) = Difference::new(profile, profile) {
        write!(text, "{}", difference.text(0.0)).and(difference.write_flamegraph(text))?;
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
        Some(profile.by(&[Key::Line, Key::Thread]).text(threshold)),
        // With no line to show, this would start a disassembler.
        profile.annotate("packed"),
    ];
    let mut lines = tables.into_iter().flatten().chain(profile.warnings());
    lines.try_for_each(|line| writeln!(text, "{line}"))
}
