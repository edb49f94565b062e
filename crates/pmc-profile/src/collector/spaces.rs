//! Follows a log's address spaces over time, and finds each address's place in a file.

use std::collections::VecDeque;

use foldhash::HashMap;
use pmc_abi::is_kernel_address;
use pmc_abi::log::{CUT, KERNEL_PID};
use pmclog::Record;

use super::address_space::AddressSpace;
use crate::sample::Frame;
use crate::samples::{Base, FrameKind, Image, Samples, Site, TRUNCATED, UNMAPPED};

/// A CPU's last samples can be logged after their process's exit, so this many exits are remembered.
const EXITS_KEPT: usize = 1024;
const RECENT_BITS: u32 = 14;

/// All that an address's site depends on: the address, the generations of the process's and the
/// kernel's address spaces, its kind of frame, and whether the sample was taken in user mode.
type Lookup = (u64, u64, u64, FrameKind, bool);

/// An Arm address without its pointer-authentication code, which replaces bits 63:48 of a return
/// address on the stack. Only bit 55 is spared, and it says which half the address is in.
fn without_signature(address: u64) -> u64 {
    const CODE: u64 = 0xFFFF << 48;
    if address >> 55 & 1 == 1 { address | CODE } else { address & !CODE }
}

#[derive(Debug, Default)]
pub(crate) struct Spaces {
    by_pid: HashMap<i32, AddressSpace>,
    exits: VecDeque<i32>,
    generation: u64,
    /// A MAP_IN that waits for the next record, which may give its length and build ID.
    pending: Option<(i32, u64, Vec<u8>)>,
    /// Whether the log is from an Arm CPU, which may sign return addresses.
    is_arm64: bool,
    /// How many times a process has been said to generate code.
    pub generators: u32,
    /// A direct-mapped cache of recent lookups, since most addresses recur in many samples.
    recent: Vec<Option<(Lookup, u32)>>,
}

impl Spaces {
    pub fn of(&self, pid: i32) -> Option<&AddressSpace> {
        self.by_pid.get(&pid)
    }

    /// Takes the log's next record. Returns the pid of a process that it has forgotten.
    #[inline]
    pub fn add(&mut self, time_ns: u64, record: &Record<'_>, samples: &mut Samples) -> Option<i32> {
        let mut image = |path: &[u8], build_id: &[u8], base| {
            samples.image(time_ns, Image { path: path.to_vec(), build_id: build_id.to_vec(), base })
        };
        if let Some((pid, start, path)) = self.pending.take() {
            let in_kernel = |start| (pid == KERNEL_PID).then_some(Base::Kernel(start));
            match *record {
                // In our logs the next record gives a mapping's length. Stock's logs have none.
                Record::MappingDetail { pid: of, start, length, file_offset, build_id }
                    if of == pid =>
                {
                    let (space, mut end) = (self.change(pid), start.saturating_add(length));
                    if pid == KERNEL_PID {
                        // A module's length can include its data, which is not beside its code.
                        end = end.min(space.next_image_after(start));
                    }
                    space.map(
                        start..end,
                        image(&path, build_id, in_kernel(start).unwrap_or(Base::File)),
                        file_offset,
                    );
                }
                _ => self.change(pid).map_from(
                    start,
                    image(&path, &[], in_kernel(start).unwrap_or(Base::Code)),
                    false,
                ),
            }
        }
        match *record {
            Record::Initialize { cpu_type, cpuid, .. } => {
                // Without a PMU the CPU's type is generic, but its model is still a MIDR.
                self.is_arm64 = cpu_type.is_armv8() || cpuid.starts_with(b"0x");
            }
            Record::MapIn { pid, start, path } => self.pending = Some((pid, start, path.to_vec())),
            Record::MapOut { pid, start, end } => self.change(pid).unmap(start..end),
            Record::ProcExec { pid, interpreter_base, load_bias, path, .. } => {
                self.by_pid.remove(&pid);
                self.change(pid).map_from(load_bias, image(path, &[], Base::Linked), true);
                if interpreter_base != 0 && interpreter_base != load_bias {
                    self.change(pid).map_from(
                        interpreter_base,
                        image(path, &[], Base::Interpreter),
                        true,
                    );
                }
            }
            Record::ProcFork { parent, child } => {
                self.by_pid.insert(child, self.by_pid.get(&parent).cloned().unwrap_or_default());
                self.change(child).generated = None;
            }
            Record::Generated { pid } => {
                let Image { path, build_id, base } = Image::generated(self.generators);
                self.generators = self.generators.wrapping_add(1);
                self.change(pid).generated = Some(image(&path, &build_id, base));
            }
            Record::SysExit { pid } => return self.exit(pid),
            _ => {}
        }
        None
    }

    fn change(&mut self, pid: i32) -> &mut AddressSpace {
        self.generation += 1;
        let space = self.by_pid.entry(pid).or_default();
        (space.generation, space.has_exited) = (self.generation, false);
        space
    }

    fn exit(&mut self, pid: i32) -> Option<i32> {
        self.by_pid.entry(pid).or_default().has_exited = true;
        self.exits.push_back(pid);
        let old = (self.exits.len() > EXITS_KEPT).then(|| self.exits.pop_front())??;
        self.by_pid.get(&old)?.has_exited.then(|| self.by_pid.remove(&old)).map(|_| old)
    }

    /// The site of an end of a branch.
    pub fn site_of(&self, pid: i32, address: u64, samples: &mut Samples) -> u32 {
        let space = self.of(if is_kernel_address(address) { KERNEL_PID } else { pid });
        space.and_then(|space| space.find(address)).map_or(UNMAPPED, |(image, position)| {
            samples.sites.insert_full(Site { image, position, kind: FrameKind::Sampled }).0 as u32
        })
    }

    /// Looks up a call chain in the current mappings, and appends its `frames`.
    pub fn locate(
        &mut self,
        (pid, user): (i32, bool),
        addresses: &[u64],
        samples: &mut Samples,
        frames: &mut Vec<Frame>,
    ) {
        let [process, kernel] = [pid, KERNEL_PID].map(|pid| self.by_pid.get(&pid));
        let [ours, kernels] = [process, kernel].map(|space| space.map_or(0, |s| s.generation));
        self.recent.resize(1 << RECENT_BITS, None);
        let mut inner = None;
        let find = |address| {
            let spaces = [kernel.filter(|_| !user), process];
            spaces.into_iter().flatten().find_map(|space| space.find(address))
        };
        for &logged in if addresses.is_empty() { &[0] } else { addresses } {
            if logged == CUT && inner.is_some() {
                frames.push(Frame { address: 0, site: TRUNCATED });
                continue;
            }
            let address = match self.is_arm64.then(|| without_signature(logged)) {
                // With 52-bit addresses, what looks like a signature may be part of the address.
                Some(plain) if plain != logged && find(logged).is_none() => plain,
                _ => logged,
            };
            let in_kernel = is_kernel_address(address);
            let kind = match inner.replace(in_kernel) {
                None => FrameKind::Sampled,
                Some(true) if !in_kernel && !user => FrameKind::Entered,
                Some(_) => FrameKind::Return,
            };
            let lookup = (address, ours, kernels, kind, user);
            let hash = (address ^ ours << 40).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let slot = &mut self.recent[(hash >> (u64::BITS - RECENT_BITS)) as usize];
            let site = match *slot {
                Some((asked, site)) if asked == lookup => site,
                _ => {
                    let generated = || Some((process?.generated.filter(|_| !in_kernel)?, address));
                    let site =
                        find(address).or_else(generated).map_or(UNMAPPED, |(image, position)| {
                            samples.sites.insert_full(Site { image, position, kind }).0 as u32
                        });
                    slot.insert((lookup, site)).1
                }
            };
            frames.push(Frame { address, site });
        }
    }
}
