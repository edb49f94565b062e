//! The mean and spread of repeated figures, and whether two means differ.

/// The chance that a comparison of equal commands shows no difference in any figure.
pub const CONFIDENCE: f64 = 0.99;

/// An interval that includes zero tells nothing if it reaches further than this percentage of the base.
const TELLING_MAX: f64 = 10.0;

/// What a comparison has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the manual has them")]
pub enum Verdict {
    Higher,
    Lower,
    NoDifference,
    Inconclusive,
}

impl Verdict {
    /// How it is shown.
    pub fn words(self) -> &'static str {
        ["higher", "lower", "no difference", "inconclusive"][self as usize]
    }
}

/// What one figure's values in several runs come to.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    /// How many values there are.
    pub runs: f64,
    /// Their mean.
    pub mean: f64,
    /// Their median.
    pub median: f64,
    /// The sample's standard deviation, which one run does not have.
    pub deviation: Option<f64>,
    /// The least value.
    pub min: f64,
    /// The greatest.
    pub max: f64,
}

/// The difference between two means.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// This mean less the base.
    pub difference: f64,
    /// Half the width of the confidence interval.
    pub margin: f64,
    /// The mean that it is measured from.
    base: f64,
}

impl Spread {
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut sorted = Vec::from_iter(values);
        sorted.sort_unstable_by(f64::total_cmp);
        let (&min, &max, runs) = (sorted.first()?, sorted.last()?, sorted.len() as f64);
        // Measured from the least, equal values have exactly their own mean.
        let mean = min + sorted.iter().map(|value| value - min).sum::<f64>() / runs;
        let squares: f64 = sorted.iter().map(|value| (value - mean).powi(2)).sum();
        let deviation = (runs > 1.0).then(|| (squares / (runs - 1.0)).sqrt());
        let median = sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]);
        Some(Self { runs, mean, median, deviation, min, max })
    }

    /// Welch's t interval, with the Bonferroni correction for being one of `comparisons`.
    pub(crate) fn against(&self, base: &Self, comparisons: usize) -> Option<Change> {
        let variance = |of: &Self| Some(of.deviation?.powi(2) / of.runs);
        let (ours, theirs) = (variance(self)?, variance(base)?);
        let both = ours + theirs;
        let freedom =
            both.powi(2) / (ours.powi(2) / (self.runs - 1.0) + theirs.powi(2) / (base.runs - 1.0));
        let tail = (1.0 - CONFIDENCE) / comparisons as f64 / 2.0;
        let margin = match both > 0.0 {
            // Whole degrees of freedom are the library's exact cases, and rounding down is cautious.
            true => {
                distrs::StudentsT::ppf(1.0 - tail, (freedom + 1e-9).floor().max(1.0)) * both.sqrt()
            }
            false => 0.0,
        };
        Some(Change { difference: self.mean - base.mean, margin, base: base.mean.abs() })
    }
}

impl Change {
    /// Whether the confidence interval leaves out zero.
    pub fn is_significant(&self) -> bool {
        self.difference.abs() > self.margin
    }

    /// What it comes to.
    pub fn verdict(&self) -> Verdict {
        match self.is_significant() {
            true if self.difference > 0.0 => Verdict::Higher,
            true => Verdict::Lower,
            false if self.margin * 100.0 > self.base * TELLING_MAX => Verdict::Inconclusive,
            false => Verdict::NoDifference,
        }
    }

    /// Whether it is an increase of more than `percent` that is not noise.
    pub fn exceeds(&self, percent: f64) -> bool {
        self.is_significant() && self.difference * 100.0 > self.base * percent
    }

    /// `amount` as a percentage of the base, unless that is 0.
    pub fn percent(&self, amount: f64) -> Option<f64> {
        (self.base > 0.0).then(|| amount / self.base * 100.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spread(values: &[u64]) -> Option<Spread> {
        Spread::of(values.iter().map(|&value| value as f64))
    }

    #[test]
    fn the_interval_is_students() {
        let (a, b) = (spread(&[2, 4, 6, 8, 10, 12]), spread(&[12, 14, 16, 18, 20, 22]));
        let (a, b) = (a.unwrap(), b.unwrap());
        assert_eq!((a.mean, a.deviation, a.min, a.max), (7.0, Some(14f64.sqrt()), 2.0, 12.0));
        // For ten degrees of freedom, t is 3.169 at 99% and 4.587 at 99.9%.
        for (comparisons, t) in [(1, 3.169), (10, 4.587)] {
            let change = b.against(&a, comparisons).unwrap();
            assert!((change.margin / (28f64 / 6.0).sqrt() - t).abs() < 0.001, "{change:?}");
            assert_eq!(change.difference, 10.0);
        }
    }

    #[test]
    fn steady_figures_differ_or_not_and_one_run_shows_nothing() {
        let of = |values: &[u64]| spread(values).unwrap();
        assert!(of(&[5, 5]).against(&of(&[4, 4]), 9).unwrap().is_significant());
        assert!(!of(&[5, 5]).against(&of(&[5, 5]), 9).unwrap().is_significant());
        assert!(of(&[5]).against(&of(&[4, 4]), 1).is_none());
    }

    #[test]
    fn a_wide_interval_is_inconclusive_and_a_limit_needs_more_than_noise() {
        let change = |new: &[u64]| {
            spread(new).unwrap().against(&spread(&[999, 1000, 1001, 1000]).unwrap(), 1).unwrap()
        };
        assert_eq!(change(&[1001, 999, 1000, 1000]).verdict(), Verdict::NoDifference);
        let (wide, higher) = (change(&[300, 2500, 900, 1700]), change(&[1049, 1050, 1051, 1050]));
        assert_eq!((wide.verdict(), wide.exceeds(1.0)), (Verdict::Inconclusive, false));
        assert_eq!(
            (higher.verdict(), higher.exceeds(4.9), higher.exceeds(5.1)),
            (Verdict::Higher, true, false)
        );
        assert_eq!(
            [&[9, 1, 2][..], &[9, 1, 2, 5]].map(|it| spread(it).unwrap().median),
            [2.0, 3.5]
        );
    }

    #[test]
    fn noise_is_seldom_a_difference_however_many_figures_there_are() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut noise = |mean: u64| {
            let value = |_| mean + (0..12).map(|_| random.u64(0..=20)).sum::<u64>() - 120;
            spread(&(0..10).map(value).collect::<Vec<_>>()).unwrap()
        };
        let mut differs = |mean| noise(mean).against(&noise(2000), 12).unwrap().is_significant();
        let alarms = (0..1000).filter(|_| (0..12).any(|_| differs(2000))).count();
        assert!(alarms <= 20, "{alarms}");
        assert!((0..100).all(|_| differs(2100)));
    }
}
