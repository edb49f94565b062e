//! The numbers in a log's bytes, which the writer and the reader share.

/// The length of a record's header.
pub const HEADER_LEN: usize = 16;
/// The top byte of every record's first word.
pub const MAGIC: u8 = 0xEE;
/// What begins the tail of a USERDATA record that holds one of our additions.
pub const SIGNATURE: [u8; 4] = *b"PMCX";
/// In place of the energy of a domain that the CPU does not count.
pub const NO_FIGURE: u64 = u64::MAX;
/// FreeBSD's reader looks a sample's CPU up in a set that ends here, and checks no bound.
const LAST_CPU: u32 = 1023;
/// Bits 15:3 of a sample's flags, which say how far past that its CPU is.
const EXCESS_SHIFT: u32 = 3;
const EXCESS_MAX: u32 = 0x1FFF;

/// The word of a sample that has its CPU and its flags.
#[inline]
#[must_use]
pub fn place(cpu: u32, user: bool) -> u32 {
    let excess = cpu.saturating_sub(LAST_CPU).min(EXCESS_MAX);
    cpu.min(LAST_CPU) << 16 | excess << EXCESS_SHIFT | u32::from(user)
}

/// The CPU in such a word.
#[must_use]
pub const fn cpu_of(place: u32) -> u32 {
    match place >> 16 {
        LAST_CPU => LAST_CPU.wrapping_add(place >> EXCESS_SHIFT & EXCESS_MAX),
        cpu => cpu,
    }
}

macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident: $raw:ty { $($variant:ident = $number:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $(
                #[doc = concat!("Marks a [`super::Record::", stringify!($variant), "`].")]
                $variant = $number,
            )*
        }

        impl $name {
            /// The value with this number, if this release knows one.
            #[must_use]
            pub const fn from_raw(raw: $raw) -> Option<Self> {
                match raw {
                    $($number => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

numbered! {
    /// A record's type, as FreeBSD numbers them.
    Kind: u8 {
        CloseLog = 1,
        DropNotify = 2,
        Initialize = 3,
        Allocate = 5,
        Attach = 6,
        Detach = 7,
        ProcCsw = 8,
        ProcExec = 9,
        ProcExit = 10,
        ProcFork = 11,
        SysExit = 12,
        UserData = 13,
        MapIn = 14,
        MapOut = 15,
        CallChain = 16,
        AllocateDyn = 17,
        ThreadCreate = 18,
        ThreadExit = 19,
        ProcCreate = 20,
    }
}

numbered! {
    /// Which of our additions follows the [`SIGNATURE`]. A number is never used again.
    Tag: u32 {
        Format = 1,
        EventName = 2,
        MappingDetail = 3,
        Lost = 4,
        LostRecords = 5,
        Throttled = 6,
        Totals = 7,
        End = 8,
        Precise = 9,
        Branches = 10,
        Counts = 11,
        Energy = 12,
        Overflows = 13,
        Share = 14,
        Part = 15,
        Depth = 16,
        Gap = 17,
        UserStack = 18,
        Resumed = 19,
        Generated = 20,
        Names = 21,
    }
}
