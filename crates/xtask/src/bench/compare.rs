//! Paired measurements: their ratio, its spread, and whether it meets a target.

use std::fmt;

use anyhow::{Result, ensure};

/// Our figure and the peer's, taken one straight after the other. Less is better.
pub type Pair = (f64, f64);

#[derive(Clone, Copy)]
pub enum Target {
    /// The peer's figure is at least this many times ours.
    Faster(f64),
    /// Ours is at most this many times the peer's.
    AtMost(f64),
    /// Ours is at least this many times the peer's, where more is better.
    AtLeast(f64),
    /// Ours is less than this many percent of the other figure.
    UnderPercent(f64),
    /// The ratio is only shown.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Holds,
    /// The target lies within the spread.
    TooClose,
    Missed,
}

/// One line of the results.
pub struct Comparison {
    what: String,
    unit: &'static str,
    target: Target,
    medians: Pair,
    /// The median of the pairs' ratios, between the ends of its interval.
    ratio: [f64; 3],
    pairs: usize,
}

/// Measures both sides `rounds` times, after a round that only warms the caches. They take turns to
/// go first.
pub fn interleave<T>(
    rounds: usize,
    mut ours: impl FnMut() -> Result<T>,
    mut peer: impl FnMut() -> Result<T>,
) -> Result<Vec<(T, T)>> {
    let round = |round: usize| match round % 2 {
        0 => Ok((ours()?, peer()?)),
        _ => peer().and_then(|theirs| Ok((ours()?, theirs))),
    };
    Ok((0..=rounds).map(round).collect::<Result<Vec<_>>>()?.split_off(1))
}

/// The median, between the ends of its 95% confidence interval, which assumes no distribution.
/// Fewer than nine values give their whole range.
fn median(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut sorted: Vec<f64> = values.collect();
    sorted.sort_by(f64::total_cmp);
    let (count, last) = (sorted.len(), sorted.len() - 1);
    // How many values lie below the true median is binomial, and nearly normal.
    let outside = ((count as f64 - 1.0) / 2.0 - 0.98 * (count as f64).sqrt()) as usize;
    [sorted[outside], sorted[last / 2].midpoint(sorted[count / 2]), sorted[last - outside]]
}

impl Comparison {
    pub fn new(what: &str, unit: &'static str, target: Target, pairs: &[Pair]) -> Result<Self> {
        let ratio = |&(ours, peer): &Pair| match target {
            Target::Faster(_) => peer / ours,
            Target::UnderPercent(_) => 100.0 * ours / peer,
            Target::AtMost(_) | Target::AtLeast(_) | Target::None => ours / peer,
        };
        let are_usable = !pairs.is_empty() && pairs.iter().all(|pair| ratio(pair).is_finite());
        ensure!(are_usable, "{what}: no ratio can be made of {pairs:?}");
        let side = |pick: fn(&Pair) -> f64| median(pairs.iter().map(pick))[1];
        Ok(Self {
            what: what.to_owned(),
            unit,
            target,
            medians: (side(|pair| pair.0), side(|pair| pair.1)),
            ratio: median(pairs.iter().map(ratio)),
            pairs: pairs.len(),
        })
    }

    pub fn verdict(&self) -> Verdict {
        let meets = |ratio: f64| match self.target {
            Target::Faster(times) | Target::AtLeast(times) => ratio >= times,
            Target::AtMost(times) => ratio <= times,
            Target::UnderPercent(percent) => ratio < percent,
            Target::None => true,
        };
        match (meets(self.ratio[0]), meets(self.ratio[2])) {
            (true, true) => Verdict::Holds,
            (false, false) => Verdict::Missed,
            _ => Verdict::TooClose,
        }
    }
}

/// A number with at least four significant digits.
fn figure(value: f64) -> String {
    let decimals = [1000.0, 100.0, 10.0].iter().filter(|&&limit| value.abs() < limit).count();
    format!("{value:.*}", if value == 0.0 { 0 } else { decimals })
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { what, unit, pairs, .. } = self;
        let (ours, peer) = (figure(self.medians.0), figure(self.medians.1));
        let [low, ratio, high] = self.ratio.map(figure);
        let (kind, target) = match self.target {
            Target::Faster(times) => (" times faster", format!("at least {times}")),
            Target::AtMost(times) => (" times", format!("at most {times}")),
            Target::AtLeast(times) => (" times", format!("at least {times}")),
            Target::UnderPercent(percent) => ("%", format!("under {percent}%")),
            Target::None => (" times", String::new()),
        };
        writeln!(f, "{what}: {ours} against {peer} {unit}")?;
        write!(f, "    {ratio}{kind} ({low} to {high}, {pairs} pairs)")?;
        match self.verdict() {
            _ if target.is_empty() => Ok(()),
            Verdict::Holds => write!(f, "; target {target}: holds"),
            Verdict::TooClose => write!(f, "; target {target}: too close to tell"),
            Verdict::Missed => write!(f, "; target {target}: MISSED"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_has_the_ranks_of_the_binomial_tables() {
        let ranks = |count: u32| median((1..=count).rev().map(f64::from));
        assert_eq!(ranks(1), [1.0, 1.0, 1.0]);
        assert_eq!(ranks(6), [1.0, 3.5, 6.0]);
        assert_eq!(ranks(9), [2.0, 5.0, 8.0]);
        assert_eq!(ranks(20), [6.0, 10.5, 15.0]);
        assert_eq!(ranks(100), [40.0, 50.5, 61.0]);
    }

    #[test]
    fn a_verdict_needs_the_whole_interval() {
        let compare = |target| Comparison::new("x", "ms", target, &[(1.0, 2.0), (2.0, 8.0)]);
        for (target, verdict) in [
            (Target::Faster(2.0), Verdict::Holds),
            (Target::Faster(3.0), Verdict::TooClose),
            (Target::Faster(5.0), Verdict::Missed),
            (Target::AtMost(0.5), Verdict::Holds),
            (Target::AtMost(0.2), Verdict::Missed),
            (Target::UnderPercent(50.0), Verdict::TooClose),
        ] {
            assert_eq!(compare(target).unwrap().verdict(), verdict);
        }
        assert_eq!(
            compare(Target::Faster(5.0)).unwrap().to_string(),
            "x: 1.500 against 5.000 ms\n    \
             3.000 times faster (2.000 to 4.000, 2 pairs); target at least 5: MISSED"
        );
        assert!(Comparison::new("x", "ms", Target::Faster(2.0), &[(0.0, 1.0)]).is_err());
    }

    #[test]
    fn the_sides_take_turns_to_go_first() {
        let clock = std::cell::Cell::new(0);
        let tick = || Ok(clock.replace(clock.get() + 1));
        assert_eq!(interleave(3, tick, tick).unwrap(), [(3, 2), (4, 5), (7, 6)]);
    }
}
