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
            let last = |id| {
                assert_eq!(open, Some(id), "a payload has strayed");
                samples.len() - 1
            };
            match *record {
                Record::Branches { id, branches } => {
                    let index = last(id);
                    samples[index].branches = Some(branches.to_vec());
                }
                Record::Counts { id, counts } => {
                    let index = last(id);
                    samples[index].counts = Some(counts.to_vec());
                }
                Record::Energy { id, package, microjoules } => {
                    let index = last(id);
                    samples[index].energy = Some((package, microjoules));
                }
                Record::CallChain { id, pid, tid, addresses, .. } => {
                    open = Some(id);
                    samples.push(Rich { pid, tid, chain: addresses.to_vec(), ..Rich::default() });
                }
                _ => open = None,
            }
        });
        samples
    }

    /// Why an allocation is refused.
    pub fn refusal(&self, request: &libpmc::Request) -> String {
        self.pmc.allocate(request).map(drop).unwrap_err().to_string()
    }
}
