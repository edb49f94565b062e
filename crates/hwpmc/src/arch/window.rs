//! Reading a thread's memory a block at a time, since checking a page costs more than copying from it.

use core::marker::PhantomData;

use crate::{Kernel, Pinned, Ring};

const WORDS: usize = 16;
const BYTES: u64 = 8 * WORDS as u64;

/// The aligned block of a ring's memory that was read last.
pub(super) struct Window<'a, K> {
    cpu: &'a Pinned,
    ring: Ring,
    /// It is odd while there is no block.
    start: u64,
    words: [u64; WORDS],
    kernel: PhantomData<K>,
}

impl<'a, K: Kernel> Window<'a, K> {
    #[inline]
    pub fn new(cpu: &'a Pinned, ring: Ring) -> Self {
        Self { cpu, ring, start: 1, words: [0; WORDS], kernel: PhantomData }
    }

    /// The aligned word that holds the byte at `address`.
    #[inline(always)]
    pub fn word(&mut self, address: u64) -> Option<u64> {
        let start = address - address % BYTES;
        if start != self.start {
            self.start = 1;
            K::peek(self.cpu, self.ring, start, &mut self.words).then_some(())?;
            self.start = start;
        }
        self.words.get((address / 8) as usize % WORDS).copied()
    }
}
