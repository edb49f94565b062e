//! Noticing which processes generate code.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use pmc_abi::is_kernel_address;
use pmc_abi::log::CUT;
use pmclog::Record;

use crate::collector::Collector;
use crate::files::Files;
use crate::files::generator::Generator;
use crate::symbols::search::path_of;

/// How long after a look for a process's perf map its samples cause no other. Records come in batches,
/// which are further apart than this.
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Default)]
struct Process {
    /// Whether it has begun during the run.
    is_new: bool,
    /// The number of the record that has said that it generates code.
    nth: Option<u32>,
    generator: Option<Generator>,
    looked: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Generators(HashMap<i32, Process>);

impl Generators {
    /// Takes the next record. Returns the pid of a process which that is the first to give away.
    pub fn add(
        &mut self,
        record: &Record<'_>,
        collector: &Collector,
        files: &Files,
    ) -> Option<i32> {
        let (pid, dump, is_sure) = match *record {
            Record::ProcFork { child: pid, .. } | Record::ProcExec { pid, .. } => {
                self.0.insert(pid, Process { is_new: true, ..Process::default() });
                return None;
            }
            Record::SysExit { pid } => return self.0.remove(&pid).and(None),
            // A runtime maps its jitdump only to say where that is.
            Record::MapIn { pid, path, .. }
                if path.ends_with(b".dump")
                    && path_of(path).file_name()?.to_str()?.starts_with("jit-") =>
            {
                (pid, Some(path_of(path).to_owned()), true)
            }
            Record::CallChain { pid, addresses, .. } => {
                let space = collector.spaces.of(pid).filter(|space| space.generated.is_none())?;
                let mut in_user_mode = addresses
                    .iter()
                    .filter(|&&at| !is_kernel_address(at) && ![0, CUT].contains(&at));
                // A caller may be a stray word, but the sample's own address is code.
                (pid, None, in_user_mode.position(|&at| space.find(at).is_none())? == 0)
            }
            _ => return None,
        };
        let process = self.0.entry(pid).or_default();
        if !is_sure && process.looked.is_some_and(|then| then.elapsed() < PAUSE) {
            return None;
        }
        // File times lag the clock a little.
        let born =
            collector.samples.began.filter(|_| process.is_new).map(|(seconds, _)| seconds - 1);
        let generator = process.generator.get_or_insert_with(|| files.new_generator(pid, born));
        (generator.dump, process.looked) = (dump.or(generator.dump.take()), Some(Instant::now()));
        if !is_sure && !generator.has_map() {
            return None;
        }
        let is_first = process.nth.is_none();
        files.set_generator(
            *process.nth.get_or_insert(collector.spaces.generators),
            generator.clone(),
        );
        is_first.then_some(pid)
    }
}
