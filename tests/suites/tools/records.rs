//! Reading what `pmcstat` prints about a log.

use pmc_tests::tool::{Ran, run};

/// A whole log as text.
#[track_caller]
pub fn printed(log: &str) -> String {
    run(&format!("pmcstat -R {log}")).ok().out
}

/// The fields of each record with this label.
pub fn records<'a>(text: &'a str, label: &str) -> Vec<Vec<&'a str>> {
    let fields = |line: &'a str| {
        let mut words = line.split_whitespace();
        (words.next() == Some(label)).then(|| words.collect())
    };
    text.lines().filter_map(fields).collect()
}

/// The samples taken, logged and lost, from the last line.
#[track_caller]
pub fn closing_line(ran: &Ran) -> [u64; 3] {
    let line = ran.err.lines().last().and_then(|line| line.strip_prefix("pmcstat: samples: "));
    let words: Vec<_> = line.expect(&ran.err).split([' ', ',', ';']).collect();
    ["taken", "logged", "lost"].map(|label| {
        let pair = words.windows(2).find(|pair| pair[1] == label);
        pair.and_then(|pair| pair[0].parse().ok()).expect(&ran.err)
    })
}
