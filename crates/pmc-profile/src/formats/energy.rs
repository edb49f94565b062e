//! `--energy`: joules by function, and in all.

use pmc_abi::ENERGY_DOMAINS;

use super::table::{ByFunction, share};
use crate::Profile;

const DOMAINS: [&str; ENERGY_DOMAINS] = ["package", "cores", "DRAM"];

/// Microjoules as joules, with every digit.
#[must_use]
pub fn joules(microjoules: u64) -> String {
    format!("{}.{:06}", microjoules / 1_000_000, microjoules % 1_000_000)
}

impl Profile<'_> {
    /// Each package's energy, and that of the functions with `threshold` percent of some domain.
    /// There is no report if no sample carries energy.
    #[must_use]
    pub fn energy(&self, threshold: f64) -> Option<String> {
        let payloads = &self.samples.payloads;
        let is_counted =
            |&domain: &usize| payloads.packages.values().any(|it| it[domain].is_some());
        let domains: Vec<_> = (0..ENERGY_DOMAINS).filter(is_counted).collect();
        domains.first()?;
        let mut table = ByFunction::new(domains.len());
        for (&site, used) in &payloads.energy {
            for (column, &domain) in domains.iter().enumerate() {
                table.add(self.place(site).function, column, used[domain]);
            }
        }

        let mut text = String::new();
        for (package, used) in &payloads.packages {
            let figure =
                |(name, used): (&str, &Option<u64>)| Some(format!("{name} {} J", joules((*used)?)));
            let figures: Vec<_> = DOMAINS.into_iter().zip(used).filter_map(figure).collect();
            text += &format!("Energy of package {package}: {}\n", figures.join(", "));
        }
        text += "An estimate by function: each sample is given all that its package used since the \
                 last, for any program.\n\n";
        let heading = |&domain: &usize| [DOMAINS[domain].to_uppercase() + "-J", "SHARE".to_owned()];
        let cells = |row: &[u64]| {
            let figures = row.iter().zip(&table.totals);
            figures.flat_map(|(&part, &whole)| [joules(part), share(part, whole)]).collect()
        };
        Some(text + &table.text(self, threshold, domains.iter().flat_map(heading).collect(), cells))
    }
}
