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
    /// mask, edge, invert and counter mask. All must match; other bits are ignored.
    ///
    /// On Intel, `0x00C0` and `0x003C` also count in fixed counters 0 and 1, and `0x0300`
    /// (reference cycles) and `0x0400` (slots) count only in fixed counters 2 and 3. `0x01B7` and
    /// `0x01BB` are one event.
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
