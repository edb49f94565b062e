//! Noticing the execs at which Linux ends a process's perf events.
//!
//! It does so if the program is set-ID, has file capabilities or is unreadable, and no count shows
//! it. The records do: the exec is followed by an exit, with no mapping of a program in between.

mod family;
pub(crate) mod lifetime;
mod single;

use std::io;

use perf_event_open_sys::bindings::{self as sys, perf_event_attr};

use self::family::Family;
use self::single::Single;
use crate::linux::record::{PerfRecord, attributes, dummy};
use crate::linux::sys::perf::Scope;

pub(crate) enum Watch {
    Single(Single),
    Family(Family),
    /// There is nothing left to watch.
    Gone,
    /// It could not be opened, so no count can be vouched for.
    Blind,
}

impl Watch {
    /// Watches the first thread of `pid`.
    pub fn process(pid: i32) -> Self {
        Single::open(pid).map_or_else(Self::failed, Self::Single)
    }

    /// Watches these threads, and all that descend from them. The last ones may be left out.
    pub fn family(threads: impl Iterator<Item = i32>) -> Self {
        Family::open(threads).map_or_else(Self::failed, Self::Family)
    }

    fn failed(cause: io::Error) -> Self {
        if is_gone(&cause) { Self::Gone } else { Self::Blind }
    }

    /// Whether some process may have gone on uncounted.
    pub fn has_missed(&self) -> bool {
        match self {
            Self::Single(single) => single.was_cut(),
            Self::Family(family) => family.was_cut(),
            Self::Gone => false,
            Self::Blind => true,
        }
    }
}

fn is_gone(cause: &io::Error) -> bool {
    cause.raw_os_error() == Some(libc::ESRCH)
}

/// The attributes of an event that reports execs, mappings of code and exits.
fn reporter(scope: Option<Scope>) -> perf_event_attr {
    let mut attributes = attributes(&dummy(), scope);
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_mmap(1);
    attributes.set_task(1);
    attributes
}

fn is_exec(raw: PerfRecord<'_>) -> bool {
    raw.kind() == sys::PERF_RECORD_COMM && raw.misc() & sys::PERF_RECORD_MISC_COMM_EXEC != 0
}
