//! What a simulated program has in memory: its code's places, and its threads' stacks.

use std::collections::BTreeMap;

use hwpmc::{Frame, Mapping, PAGE, Ring};
use pmc_abi::is_kernel_address;

/// A file that is mapped for execution. It cannot be read, so it has no build ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The file.
    pub path: &'static str,
    /// Its first address.
    pub start: u64,
    /// Its size.
    pub length: u64,
}

impl Segment {
    /// The kernel.
    pub const KERNEL: Self =
        Self { path: "/boot/kernel/kernel", start: 0xFFFF_FFFF_8020_0000, length: 1 << 24 };
    /// What a process runs until an exec.
    pub const FIRST_PROGRAM: Self = Self { path: "/bin/first", start: 0x20_0000, length: 1 << 20 };
    /// What a process runs after an exec.
    pub const NEXT_PROGRAM: Self = Self { path: "/bin/next", ..Self::FIRST_PROGRAM };

    pub(crate) fn mapping(&self) -> Mapping<'static> {
        let &Self { path, start, length } = self;
        let path = path.as_bytes();
        Mapping { start, length, offset: 0, path, host_path: path, read: &|_, _, _| false }
    }
}

/// One thread's two stacks.
pub(crate) struct Stacks {
    user_pc: u64,
    kernel_pc: u64,
    /// The link register in user mode.
    pub link: u64,
    /// Whether it runs a 32-bit program, whose frames the module does not pass on.
    pub is_32_bit: bool,
    words: BTreeMap<u64, u64>,
}

impl Default for Stacks {
    fn default() -> Self {
        Self {
            user_pc: Segment::FIRST_PROGRAM.start,
            kernel_pc: Segment::KERNEL.start,
            link: 0,
            is_32_bit: false,
            words: BTreeMap::new(),
        }
    }
}

impl Stacks {
    pub fn frame(&self, ring: Ring) -> Frame {
        let (pc, fp) = match ring {
            Ring::User => (self.user_pc, 0x7FFF_0000_0000),
            Ring::Kernel => (self.kernel_pc, 0xFFFF_FE00_0000_0000),
        };
        let (fp, sp) = if ring == Ring::User && self.is_32_bit { (0, 0) } else { (fp, fp - 16) };
        Frame { pc, fp, sp, link: self.link, ring }
    }

    /// Lays out the frames of a call chain, innermost first.
    pub fn set_chain(&mut self, ring: Ring, chain: &[u64]) {
        let (&pc, callers) = chain.split_first().expect("a chain is not empty");
        *(if ring == Ring::User { &mut self.user_pc } else { &mut self.kernel_pc }) = pc;
        let frames = (self.frame(ring).fp..).step_by(32);
        for (fp, &caller) in frames.zip(callers.iter().chain(&[0])) {
            self.words.extend([(fp, fp + 32), (fp + 8, caller)]);
        }
    }

    pub fn poke(&mut self, address: u64, word: u64) {
        self.words.insert(address, word);
    }

    /// Memory is there only where some word of it has been set.
    pub fn peek(&self, ring: Ring, address: u64, words: &mut [u64]) -> bool {
        let last = address + (size_of_val(words) as u64 - 1);
        assert!(address.is_multiple_of(8) && address / PAGE == last / PAGE, "it leaves its page");
        for (word, at) in words.iter_mut().zip((address..=last).step_by(8)) {
            *word = self.words.get(&at).copied().unwrap_or(0);
        }
        is_kernel_address(address) == (ring == Ring::Kernel)
            && self.words.range(address..=last).next().is_some()
    }
}
