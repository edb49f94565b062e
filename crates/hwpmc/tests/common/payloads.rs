//! Samples with what follows them in the log.

use pmc_abi::log::{Branch, Count};
use pmclog::Record;

use super::sampled::Sampled;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rich {
    pub pid: i32,
    pub tid: u32,
    pub chain: Vec<u64>,
    pub branches: Option<Vec<Branch>>,
    pub counts: Option<Vec<Count>>,
    pub energy: Option<(u32, [Option<u64>; 3])>,
}

impl Sampled {
    /// Closes the log. Each record of a payload must come straight after its sample.
    pub fn rich_samples(&self) -> Vec<Rich> {
        let (mut samples, mut open) = (Vec::<Rich>::new(), None);
        self.read(|record| {
            if let Record::Branches { id, .. }
            | Record::Counts { id, .. }
            | Record::Energy { id, .. } = *record
            {
                assert_eq!(open, Some(id), "a payload has strayed");
            }
            match (*record, samples.last_mut()) {
                (Record::Branches { branches, .. }, Some(it)) => {
                    it.branches = Some(branches.to_vec())
                }
                (Record::Counts { counts, .. }, Some(it)) => it.counts = Some(counts.to_vec()),
                (Record::Energy { package, microjoules, .. }, Some(it)) => {
                    it.energy = Some((package, microjoules))
                }
                (Record::CallChain { id, pid, tid, addresses, .. }, _) => {
                    open = Some(id);
                    samples.push(Rich { pid, tid, chain: addresses.to_vec(), ..Rich::default() });
                }
                _ => open = None,
            }
        });
        samples
    }

    /// Checks that an allocation is refused, for a reason that has these `words`.
    #[track_caller]
    pub fn refuses(&self, request: &libpmc::Request, words: &str) {
        let refusal = self.pmc.allocate(request).map(drop).unwrap_err().to_string();
        assert!(refusal.contains(words), "{request:?}: {refusal}");
    }
}
