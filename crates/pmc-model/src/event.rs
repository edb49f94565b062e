//! What a workload makes happen.

/// The privilege level at which an event happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ring {
    /// Any ring but 0.
    User,
    /// Ring 0.
    Kernel,
}

/// An event, by its encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// On x86, the bits of a selector that name an event: the code (with AMD's bits 35:32), unit
    /// mask, edge, invert, counter mask and Intel's bits 47:40. All must match; other bits are ignored.
    ///
    /// On Intel, `0x00C0` and `0x003C` also count in fixed counters 0 and 1, and `0x0300`
    /// (reference cycles) and `0x0400` (slots) count only in fixed counters 2 and 3. The two
    /// encodings of the offcore event are one event. Instructions, core cycles, branches and their
    /// misses also count in a counter that has their encoding for precise samples.
    ///
    /// On Ice Lake, `0x8000` to `0x8300` are slots that retire, or are lost to bad speculation, the
    /// front end or the back end.
    ///
    /// On Arm, the event's number. `0x11` also counts in the cycle counter.
    ///
    /// On BERI, `register << 8 | selector`.
    pub selector: u64,
    /// What the extra MSR of an offcore, load-latency or front-end event must hold for the event
    /// to count. Other events ignore it.
    pub extra: u64,
}

impl Event {
    /// An event that needs no extra MSR.
    pub const fn plain(selector: u64) -> Event {
        Event { selector, extra: 0 }
    }
}

/// The instruction that causes an event, and the registers once it has retired.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    /// Its address.
    pub address: u64,
    /// The address of the one after it.
    pub next: u64,
    /// The frame pointer.
    pub fp: u64,
    /// The stack pointer.
    pub sp: u64,
}

/// A branch that is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// Its address.
    pub from: u64,
    /// Its target.
    pub to: u64,
    /// Whether the CPU had guessed wrong.
    pub mispredicted: bool,
    /// The cycles since the branch before it, which Skylake and later record.
    pub cycles: u16,
}

/// Memory as the CPU reaches it to write a precise record: through the page tables of the ring that
/// it is in. Each method returns `None` for a word that is not mapped there.
pub trait Memory {
    /// Loads a word.
    fn read(&mut self, address: u64, ring: Ring) -> Option<u64>;
    /// Stores a word.
    fn write(&mut self, address: u64, word: u64, ring: Ring) -> Option<()>;
}
