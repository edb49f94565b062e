//! Turns the samples of an `hwpmc` log into reports, on any host. It changes with `pmcstat`, and
//! is not a stable API. `docs/profiles.md` describes the reports.
//!
//! A [`Collector`] follows the address spaces, makes a [`Sample`] of each call chain, and adds
//! samples up by their stacks. It reads no file, so it keeps up with a live log. [`Symbols`] then
//! looks up each distinct address once, and gives a [`Profile`], which writes the reports.
//! During a run, a [`Recording`] comes before all that: it unwinds the stacks, and adds names to the log.
//!
//! ```
//! use pmc_profile::{Collector, Symbols, View};
//! use pmclog::Record;
//!
//! let mut collector = Collector::default();
//! let (pid, id) = (7, pmc_abi::CounterId(1));
//! collector.add(0, &Record::MapIn { pid, start: 0x1000, path: b"/gone/prog" });
//! let addresses = &[0x1010, 0x1200];
//! collector.add(0, &Record::CallChain { pid, tid: 7, id, cpu: 0, user: true, addresses });
//!
//! let profile = Symbols::new(None).profile(collector.samples(), View::default());
//! let mut folded = Vec::new();
//! profile.write_folded(&mut folded)?;
//! assert_eq!(folded, b"prog+0x200;prog+0x10 1\n");
//! assert!(profile.warnings()[0].contains("/gone/prog"));
//! # Ok::<(), std::io::Error>(())
//! ```

mod collector;
mod files;
mod filter;
mod formats;
mod messages;
mod packed;
mod payloads;
mod profile;
mod recording;
mod sample;
mod samples;
mod symbols;
mod warnings;

pub use collector::Collector;
pub use files::Files;
pub use filter::{Filter, Key};
pub use formats::by::{Breakdown, Tally, Value};
pub use formats::difference::Difference;
pub use formats::energy::joules;
pub use formats::gmon::Gmon;
pub use formats::top::{Row, Top, TopView};
pub use payloads::follows_sample;
pub use profile::{Leaf, Profile, Statistics, View};
pub use recording::{Naming, Recording};
pub use sample::{Frame, Sample, Timeline};
pub use samples::Samples;
pub use symbols::Symbols;
#[doc(hidden)]
pub use symbols::generated::generated_name;
pub use warnings::one_kind_only;

type Map<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
type Set<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;

/// A symbol or a path as one line of text that cannot command a terminal.
fn text(bytes: &[u8]) -> String {
    pmclog::Escaped(bytes).to_string()
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}
