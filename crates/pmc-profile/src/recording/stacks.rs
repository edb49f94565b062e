//! Replacing a sample's frame-pointer chain and its copy of the stack with one whole chain.

use memmap2::Mmap;
use pmc_abi::log::{CALLCHAIN_DEPTH_MAX, CUT};
use pmc_abi::{CounterId, Flags, is_kernel_address};
use pmc_unwind::{Process, Snapshot, Unwinder};
use pmclog::Record;
use pmclog::linux::DELETED;

use crate::collector::Collector;
use crate::files::Files;
use crate::samples::Base;
use crate::symbols::elf;
use crate::symbols::search::{has_build_id, path_of};

#[derive(Default)]
pub(super) struct Stacks {
    unwinder: Unwinder,
    /// The counters whose samples have stacks.
    counters: Vec<CounterId>,
    /// The pid, thread, CPU and mode of the sample that waits for its stack, and its chain.
    sample: (i32, u32, u32, bool),
    by_frames: Vec<u64>,
    chain: Vec<u64>,
}

struct Sampled<'a> {
    collector: &'a Collector,
    files: &'a Files,
    pid: i32,
}

impl Process for Sampled<'_> {
    type Bytes = Mmap;

    fn locate(&self, address: u64) -> Option<(u32, u64)> {
        self.collector.spaces.of(self.pid)?.find(address)
    }

    fn read(&self, file: u32) -> Option<Mmap> {
        let (image, _) = self
            .collector
            .samples
            .images
            .get_index(file as usize)
            .filter(|it| it.0.base == Base::File)?;
        let held = self.files.held(&(image.path.clone(), image.build_id.clone()));
        let path = image
            .path
            .strip_suffix(DELETED)
            .filter(|_| !image.build_id.is_empty())
            .unwrap_or(&image.path);
        let path = held.as_ref().map_or(path_of(path).to_owned(), |held| held.path());
        elf::map(&path)
            .ok()
            .filter(|_| image.build_id.is_empty() || has_build_id(&path, &image.build_id))
    }
}

impl Stacks {
    /// Takes the next record, and returns the one to go on with, if any. `collector` has had all before.
    pub fn add<'a>(
        &'a mut self,
        record: &Record<'a>,
        collector: &Collector,
        files: &Files,
    ) -> Option<Record<'a>> {
        match *record {
            Record::AllocateDyn { id, flags, .. } => {
                self.counters.retain(|&its| its != id);
                self.counters.extend(flags.contains(Flags::USER_STACK).then_some(id));
            }
            Record::CallChain { pid, tid, id, cpu, user, addresses }
                if self.counters.contains(&id) =>
            {
                self.sample = (pid, tid, cpu, user);
                addresses.clone_into(&mut self.by_frames);
                return None;
            }
            Record::UserStack { id, registers, bytes } => {
                let (pid, tid, cpu, user) = self.sample;
                let in_kernel =
                    self.by_frames.iter().take_while(|&&at| !user && is_kernel_address(at)).count();
                let by_frames = &self.by_frames[in_kernel..];
                self.chain.clone_from(&self.by_frames);
                if !by_frames.is_empty()
                    && registers.sp != 0
                    && in_kernel + 2 <= CALLCHAIN_DEPTH_MAX
                {
                    self.chain.truncate(in_kernel + 1);
                    let (process, snapshot) = (
                        Sampled { collector, files, pid },
                        Snapshot { registers, bytes, by_frames },
                    );
                    self.unwinder.unwind(&process, &snapshot, &mut self.chain, CALLCHAIN_DEPTH_MAX);
                } else if by_frames.last().is_some_and(|&last| last != CUT) {
                    // A 32-bit program has only frame pointers. They can skip the first caller, and
                    // end anywhere.
                    self.chain
                        .splice(in_kernel + 1..in_kernel + 1, (by_frames.len() > 1).then_some(CUT));
                    self.chain.truncate(CALLCHAIN_DEPTH_MAX - 1);
                    self.chain.push(CUT);
                }
                return Some(Record::CallChain { pid, tid, id, cpu, user, addresses: &self.chain });
            }
            _ => {}
        }
        Some(*record)
    }
}
