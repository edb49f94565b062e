//! A sample's fields: the attributes that ask for them, and where they are in its record.
//!
//! After the address, the thread and the time come the group's counts, the call chain, the branches,
//! and the registers with the stack, each only if it was asked for.

use std::ops::Range;

use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use pmc_abi::log::{BRANCHES_MAX, Branch, Registers};
use pmc_abi::{Caps, Features, Flags, is_kernel_address};

use crate::linux::record::{PerfRecord, SAMPLE_BODY};

/// perf's numbers for the frame pointer, on arm64 the link register, the stack pointer and the
/// instruction pointer. A sample has them in that order.
const REGISTERS: u64 = if cfg!(target_arch = "aarch64") { 0b1111 << 29 } else { 0b111 << 6 };

/// What a counter's samples have.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub flags: Flags,
    /// One of the `PRECISION_` constants, which are also the values of `precise_ip`.
    pub precision: u32,
    pub rings: Caps,
    /// How much of the stack to copy, with `Flags::USER_STACK`.
    pub stack_bytes: u32,
}

/// The parts of a sample. They keep their memory for the next one.
#[derive(Default)]
pub(super) struct Sample {
    /// The whole count so far of each event of the group, the sampling ones first.
    pub counts: Vec<u64>,
    pub addresses: Vec<u64>,
    pub branches: Vec<Branch>,
    pub registers: Registers,
    /// Where in the record the copy of the stack is.
    pub stack: Range<usize>,
}

impl Layout {
    pub fn ask(self, attributes: &mut perf_event_attr) {
        attributes.set_precise_ip(self.precision.into());
        if self.flags.contains(Flags::SAMPLE_COUNTS) {
            attributes.sample_type |= u64::from(sys::PERF_SAMPLE_READ);
            attributes.read_format |= u64::from(sys::PERF_FORMAT_GROUP | sys::PERF_FORMAT_LOST);
        }
        if self.has_chains() {
            attributes.sample_type |= u64::from(sys::PERF_SAMPLE_CALLCHAIN);
            // Asking for the kernel's chain can need privilege even where no sample is the kernel's.
            attributes.set_exclude_callchain_kernel(attributes.exclude_kernel());
        }
        attributes.set_context_switch(self.flags.contains(Flags::OFF_CPU).into());
        if self.flags.contains(Flags::USER_STACK) {
            attributes.sample_type |=
                u64::from(sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER);
            (attributes.sample_regs_user, attributes.sample_stack_user) =
                (REGISTERS, self.stack_bytes);
        }
        if self.flags.contains(Flags::BRANCHES) {
            attributes.sample_type |= u64::from(sys::PERF_SAMPLE_BRANCH_STACK);
            let ring = |ring, bit| if self.rings.contains(ring) { bit } else { 0 };
            attributes.branch_sample_type = u64::from(
                sys::PERF_SAMPLE_BRANCH_ANY
                    | ring(Caps::USER, sys::PERF_SAMPLE_BRANCH_USER)
                    | ring(Caps::SYSTEM, sys::PERF_SAMPLE_BRANCH_KERNEL),
            );
        }
    }

    fn has_chains(self) -> bool {
        self.flags & (Flags::CALLCHAIN | Flags::OVERFLOWS_ONLY) == Flags::CALLCHAIN
    }

    /// Whether the sample is as precise as the log says. The kernel cannot always work that out.
    pub fn accepts(self, raw: PerfRecord<'_>) -> bool {
        self.precision != Features::PRECISION_EXACT
            || raw.misc() & sys::PERF_RECORD_MISC_EXACT_IP != 0
    }

    pub fn read(self, raw: PerfRecord<'_>, sample: &mut Sample) {
        let mut at = SAMPLE_BODY;
        // Each list is its length, then `skipped` words, then items of `words` each.
        let mut list = |is_there: bool, skipped: usize, words: usize| {
            let length = if is_there { (raw.long(at) as usize).min(raw.0.len()) } else { 0 };
            let first = at + 8 + 8 * skipped;
            at = if is_there { first + 8 * words * length } else { at };
            (0..length).map(move |index| first + 8 * words * index)
        };
        let counts = list(self.flags.contains(Flags::SAMPLE_COUNTS), 2, 2);
        let chain = list(self.has_chains(), 0, 1);
        let branches = list(self.flags.contains(Flags::BRANCHES), 0, 3);

        if self.flags.contains(Flags::USER_STACK) {
            (sample.registers, sample.stack) = read_stack(raw, at).unwrap_or_default();
        }
        sample.counts.clear();
        sample.counts.extend(counts.map(|at| raw.long(at)));
        self.read_addresses(raw, chain.map(|at| raw.long(at)), &mut sample.addresses);
        let branches = branches.map(|at| Branch {
            from: raw.long(at),
            to: raw.long(at + 8),
            flags: if raw.long(at + 16) & 1 != 0 { Branch::MISPREDICTED } else { 0 },
            cycles: (raw.long(at + 16) >> 4 & 0xFFFF) as u32,
        });
        // The CPU filters by a branch's target, so a return from the kernel passes as the user's.
        let is_allowed = |branch: &Branch| {
            self.rings.contains(Caps::SYSTEM) || !is_kernel_address(branch.from | branch.to)
        };
        sample.branches.clear();
        sample.branches.extend(branches.filter(is_allowed).take(BRANCHES_MAX));
    }

    fn read_addresses(
        self,
        raw: PerfRecord<'_>,
        chain: impl Iterator<Item = u64>,
        out: &mut Vec<u64>,
    ) {
        let with_user_part = raw.is_user() || self.flags.contains(Flags::USERCALLCHAIN);
        let chain = chain.take_while(|&entry| with_user_part || entry != sys::PERF_CONTEXT_USER);
        out.clear();
        out.extend(chain.filter(|&entry| entry < sys::PERF_CONTEXT_MAX));
        if self.precision == Features::PRECISION_NONE && !out.is_empty() {
            return;
        }
        // A precise sample's chain begins at the interrupt, which can be in the other ring by then.
        let address = raw.long(8);
        out.retain(|&entry| !raw.is_user() || !is_kernel_address(entry));
        match out.first_mut() {
            Some(first) if is_kernel_address(*first) == is_kernel_address(address) => {
                *first = address
            }
            _ => out.insert(0, address),
        }
    }
}

/// The registers at `at` and the place of the stack after them, unless the thread is the kernel's or
/// a 32-bit program's.
fn read_stack(raw: PerfRecord<'_>, at: usize) -> Option<(Registers, Range<usize>)> {
    (raw.long(at) == u64::from(sys::PERF_SAMPLE_REGS_ABI_64)).then_some(())?;
    let count = REGISTERS.count_ones() as usize;
    let word = |index: usize| raw.long(at + 8 + 8 * index);
    let link = if count == 4 { word(1) } else { 0 };
    let registers = Registers { fp: word(0), link, sp: word(count - 2), pc: word(count - 1) };
    // The room comes first, and after it how much of it was filled.
    let (first, room) = (at + 16 + 8 * count, (word(count) as usize).min(raw.0.len()));
    Some((registers, first..first + room.min(raw.long(first + room) as usize)))
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;
    use crate::linux::sys::perf::{Config, Scope};

    const KERNEL: u64 = 0xFFFF_FFFF_8100_0000;
    const ALL: Flags = Flags::SAMPLE_COUNTS.union(Flags::CALLCHAIN).union(Flags::BRANCHES);

    /// A made-up sample at 0x1000 in user mode, whose address is exact.
    fn record(body: &[u64]) -> Vec<u64> {
        [&[9 | (2 | 1 << 14) << 32, 0x1000, 7 << 32 | 7, 99], body].concat()
    }

    fn read(flags: Flags, precision: u32, rings: Caps, body: &[u64]) -> Sample {
        let mut sample = Sample::default();
        Layout { flags, precision, rings, stack_bytes: 0 }
            .read(PerfRecord(record(body).as_bytes()), &mut sample);
        sample
    }

    /// An entry as the bindings of the kernel's header lay it out.
    fn entry(from: u64, to: u64, is_mispredicted: bool, cycles: u64) -> [u64; 3] {
        let mut entry = sys::perf_branch_entry { from, to, ..Default::default() };
        entry.set_mispred(is_mispredicted.into());
        entry.set_predicted((!is_mispredicted).into());
        entry.set_abort(1);
        entry.set_cycles(cycles);
        entry.set_type(15);
        // SAFETY: the entry is three words, with no padding.
        unsafe { std::mem::transmute(entry) }
    }

    #[test]
    fn flags_become_these_attributes() {
        let ask = |flags, precision, rings| {
            let mut it = Config { rings, ..Config::new(4, 0xC4) }.attributes(Scope::Cpu(0));
            Layout { flags, precision, rings, stack_bytes: 0 }.ask(&mut it);
            (it.sample_type, it.read_format, it.branch_sample_type, it.precise_ip())
        };
        assert_eq!(ask(ALL, 2, Caps::USER), (0x830, 0x1B, 0x9, 2));
        assert_eq!(ask(Flags::BRANCHES, 1, Caps::USER | Caps::SYSTEM), (0x800, 0x3, 0xB, 1));
        assert_eq!(ask(Flags::CALLCHAIN | Flags::OVERFLOWS_ONLY, 0, Caps::USER), (0, 0x3, 0, 0));
    }

    #[test]
    fn counts_chain_and_branches_are_found_in_any_combination() {
        let counts: &[u64] = &[2, 500, 500, 1000, 0, 3000, 0];
        let chain: &[u64] = &[3, sys::PERF_CONTEXT_USER, 0x1000, 0x2000];
        let entries = [entry(0x10, 0x20, true, 0xFFFF), entry(0x30, 0x40, false, 5)];
        let branches = &[&[2], entries.as_flattened()].concat()[..];
        let expected = [
            Branch { from: 0x10, to: 0x20, flags: Branch::MISPREDICTED, cycles: 0xFFFF },
            Branch { from: 0x30, to: 0x40, flags: 0, cycles: 5 },
        ];
        let parts = [
            (Flags::SAMPLE_COUNTS, counts),
            (Flags::CALLCHAIN, chain),
            (Flags::BRANCHES, branches),
        ];
        for set in 0..8 {
            let chosen = || (0..3).filter(|bit| set >> bit & 1 != 0).map(|bit| parts[bit]);
            let body: Vec<u64> = chosen().flat_map(|(_, words)| words).copied().collect();
            let sample = read(chosen().map(|(flag, _)| flag).collect(), 0, Caps::USER, &body);
            assert_eq!(sample.counts, [1000, 3000][..2 * (set & 1)]);
            assert_eq!(sample.addresses, [0x1000, 0x2000][..1 + (set >> 1 & 1)]);
            assert_eq!(sample.branches, expected[..2 * (set >> 2)]);
        }
    }

    #[test]
    fn a_user_mode_counter_has_no_branch_of_the_kernels() {
        let body = [&[2][..], &entry(KERNEL, 0x20, false, 0), &entry(1, 2, false, 0)].concat();
        let count = |rings| read(Flags::BRANCHES, 0, rings, &body).branches.len();
        assert_eq!([count(Caps::USER), count(Caps::USER | Caps::SYSTEM)], [1, 2]);
    }

    #[test]
    fn a_precise_sample_has_the_events_address_and_not_the_interrupts() {
        let (kernel, user) = (sys::PERF_CONTEXT_KERNEL, sys::PERF_CONTEXT_USER);
        for chain in [&[3, user, 0x1040, 0x2000][..], &[5, kernel, KERNEL, user, 0x1040, 0x2000]] {
            assert_eq!(read(Flags::CALLCHAIN, 2, Caps::USER, chain).addresses, [0x1000, 0x2000]);
        }
        let (exact, mut inexact) = (record(&[]), record(&[]));
        inexact[0] ^= 1 << 46;
        let accepts = |precision, words: &[u64]| {
            Layout { flags: ALL, precision, rings: Caps::USER, stack_bytes: 0 }
                .accepts(PerfRecord(words.as_bytes()))
        };
        assert!(accepts(2, &exact) && !accepts(2, &inexact) && accepts(1, &inexact));
    }
}
