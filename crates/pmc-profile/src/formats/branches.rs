//! `--branches`: the hottest branches, and the most mispredicted.

use std::cmp::Reverse;

use super::table::{aligned, share};
use crate::payloads::BranchCount;
use crate::{Map, Profile, percent};

/// A function, and an address in it.
type End = (usize, u64);

impl Profile<'_> {
    /// The branches with `threshold` percent of those taken, and of those mispredicted. There is no
    /// report if no sample has a branch stack.
    #[must_use]
    pub fn branches(&self, threshold: f64) -> Option<String> {
        let payloads = &self.samples.payloads;
        // One instruction has several sites if its file was mapped in several ways.
        let mut branches = Map::<(End, End), (u32, u32, BranchCount)>::default();
        let mut all = BranchCount::default();
        for (&(from, to), taken) in &payloads.branches {
            let end = |site| (self.place(site).function, self.place(site).address);
            let entry =
                branches.entry((end(from), end(to))).or_insert((from, to, BranchCount::default()));
            for sum in [&mut entry.2, &mut all] {
                sum.times += taken.times;
                sum.mispredicted += taken.mispredicted;
            }
        }
        let table = |title: &str, figure: fn(&BranchCount) -> u64| {
            let mut rows: Vec<_> = branches.values().filter(|row| figure(&row.2) > 0).collect();
            rows.sort_by_key(|row| Reverse(figure(&row.2)));
            let shown =
                rows.partition_point(|row| percent(figure(&row.2), figure(&all)) >= threshold);
            // A flat profile has no branch above the threshold, and still has its hottest.
            let shown = shown.max(10).min(rows.len());
            let headings = ["SHARE", "TAKEN", "MISSED", "MISS-RATE", "FROM", "TO", "SOURCE"];
            let mut lines = vec![headings.map(str::to_owned).to_vec()];
            lines.extend(rows[..shown].iter().map(|&&(from, to, taken)| {
                vec![
                    share(figure(&taken), figure(&all)),
                    taken.times.to_string(),
                    taken.mispredicted.to_string(),
                    share(taken.mispredicted, taken.times),
                    self.instruction(from),
                    self.instruction(to),
                    self.source_line(from).unwrap_or_default(),
                ]
            }));
            match rows.len() {
                0 => format!("\n{title}: none\n"),
                count => format!("\n{title} ({shown} of {count}):\n{}", aligned(&lines, 3)),
            }
        };
        (payloads.branch_stacks > 0).then(|| {
            format!(
                "Branches: {} taken in the stacks of {} samples, {} mispredicted ({})\n{}{}",
                all.times,
                payloads.branch_stacks,
                all.mispredicted,
                share(all.mispredicted, all.times),
                table("Hottest", |taken| taken.times),
                table("Most mispredicted", |taken| taken.mispredicted),
            )
        })
    }

    /// A site's function, with the offset in it unless the name has one already.
    fn instruction(&self, site: u32) -> String {
        let (function, address) = (self.function(site), self.place(site).address);
        let offset = format!("+{:#x}", address.wrapping_sub(function.range.start));
        let is_whole = function.name.ends_with(&offset) || function.name.starts_with("0x");
        let offset = if function.symbol.is_some() && !is_whole { &offset } else { "" };
        format!("{}{offset}", function.name)
    }

    fn source_line(&self, site: u32) -> Option<String> {
        let line = self.place(site).lines.first()?;
        Some(format!("{}:{}", line.source.as_deref()?.rsplit('/').next()?, line.number))
    }
}
