//! `--diff`: how a profile differs from an older one.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::folded::draw;
use super::table::aligned;
use crate::filter::Key;
use crate::{Map, Profile, percent};

/// A change of more than this many standard deviations is seldom chance.
const DEVIATIONS: f64 = 3.0;

/// Two profiles of one event.
pub struct Difference<'a> {
    old: &'a Profile<'a>,
    new: &'a Profile<'a>,
    /// How many of the new samples one of the old stands for.
    scale: f64,
}

impl<'a> Difference<'a> {
    /// Compares them, or says why they cannot be compared.
    pub fn new(old: &'a Profile<'a>, new: &'a Profile<'a>) -> Result<Self, String> {
        let event = |profile: &'a Profile<'a>, which: &str| {
            let events = profile.samples.events();
            match (events.len(), profile.samples.stacks().next()) {
                (1, Some(stack)) => {
                    Ok((events[0], profile.samples.counters[stack.counter].period.max(1)))
                }
                (count, _) => {
                    Err(format!("the {which} log has samples of {count} events, and it takes one"))
                }
            }
        };
        let ((before, old_period), (now, new_period)) = (event(old, "old")?, event(new, "new")?);
        if before != now {
            return Err(format!(
                "the old log is of {before}, and the new one of {now}; record both in the same way"
            ));
        }
        Ok(Self { old, new, scale: old_period as f64 / new_period as f64 })
    }

    fn scaled(&self, old: u64) -> u64 {
        (old as f64 * self.scale).round() as u64
    }

    /// The functions whose own samples have changed by `threshold` percent of all, the most first.
    #[must_use]
    pub fn text(&self, threshold: f64) -> String {
        let mut functions = Map::<_, [u64; 2]>::default();
        for (side, profile) in [self.old, self.new].into_iter().enumerate() {
            // The files of two builds may have different names.
            profile.by(&[Key::Function]).rows.into_iter().for_each(|row| {
                functions.entry(row.values[0].to_string()).or_default()[side] += row.own
            });
        }
        let totals = [self.old, self.new].map(|profile| profile.samples.total());
        let change = |&[old, new]: &[u64; 2]| new as f64 - self.scaled(old) as f64;
        functions.retain(|_, it| {
            change(it) != 0.0
                && percent(change(it).abs() as u64, self.scaled(totals[0]).max(totals[1]))
                    >= threshold
        });
        functions.sort_by(|a, its, b, theirs| {
            change(theirs).abs().total_cmp(&change(its).abs()).then(a.cmp(b))
        });
        let line = |name: &str, counts: &[u64; 2]| {
            let &[old, new] = counts;
            let is_noise = change(counts).abs()
                <= DEVIATIONS * (old as f64 * self.scale.powi(2) + new as f64).sqrt();
            let relative = if old == 0 {
                "new".to_owned()
            } else {
                format!("{:+.1}%", 100.0 * change(counts) / self.scaled(old).max(1) as f64)
            };
            let figures = [
                self.scaled(old).to_string(),
                new.to_string(),
                format!("{:+}", change(counts)),
                relative,
            ];
            [&figures[..], &[name.to_owned() + if is_noise { "  (may be chance)" } else { "" }]]
                .concat()
        };
        let mut lines =
            vec![["OLD", "NEW", "CHANGE", "RELATIVE", "FUNCTION"].map(str::to_owned).to_vec()];
        lines.extend(
            functions
                .iter()
                .map(|(name, counts)| line(name, counts))
                .chain([line("[total]", &totals)]),
        );
        let remark =
            if self.scale == 1.0 { "" } else { "; the old ones are scaled to the new period" };
        format!(
            "Samples of {} in each function itself{remark}\n\n{}",
            self.new.samples.events()[0],
            aligned(&lines, 1)
        )
    }

    /// Writes the new profile's flame graph, in red where it has grown and in blue where it has shrunk.
    pub fn write_flamegraph(&self, out: &mut dyn Write) -> io::Result<()> {
        let (mut stacks, roots) =
            (BTreeMap::<String, [u64; 2]>::new(), self.old.roots().union(self.new.roots()));
        for (side, profile) in [self.old, self.new].into_iter().enumerate() {
            profile
                .folded(&roots)
                .into_iter()
                .for_each(|(stack, count)| stacks.entry(stack).or_default()[side] = count);
        }
        let lines = stacks
            .into_iter()
            .map(|(stack, [old, new])| (stack, format!("{} {new}", self.scaled(old))));
        draw(self.new, lines.collect(), out)
    }
}
