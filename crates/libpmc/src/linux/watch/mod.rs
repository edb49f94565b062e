//! Noticing the execs at which Linux ends a process's perf events.
//!
//! It does so if the program is set-ID, has file capabilities or is unreadable, and no count shows
//! it. The records do: the exec is followed by an exit, with no mapping of a program in between.

mod family;
pub(crate) mod lifetime;
mod single;

use std::io;
use std::sync::Arc;

use nix::sys::resource::{Resource, getrlimit};
use perf_event_open_sys::bindings::perf_event_attr;

use self::family::Family;
use self::single::Single;
use crate::linux::record::{attributes, dummy};
use crate::linux::sys::perf::{Perf, Scope};
use crate::linux::sys::sysfs::cpu_list;
use crate::linux::target::threads;

/// A thread takes an event on each CPU. Past this many, or a sixteenth of the limit on descriptors,
/// the other threads get only a tripwire.
const EVENTS_MAX: u64 = 4096;

/// What a watch covers, besides its processes and the threads that they will create.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reach {
    pub descendants: bool,
    /// Whether to cover the present threads for which there is no room in the rings.
    pub every_thread: bool,
}

#[derive(Default)]
pub(crate) struct Watch {
    single: Option<Single>,
    family: Option<Family>,
    /// Events that any exec starts. They cannot tell of what program, so it is taken for a set-ID one.
    tripwires: Vec<Perf>,
    /// Some thread has neither, so no count can be vouched for.
    is_blind: bool,
}

impl Watch {
    /// Watches a process, or with descendants several. One that `awaits_exec` has only one thread.
    pub fn open(
        pids: &[i32],
        awaits_exec: bool,
        Reach { descendants, every_thread }: Reach,
    ) -> Self {
        let mut all: Vec<_> = match *pids {
            [pid] if awaits_exec => vec![(pid, pid)],
            _ => pids.iter().flat_map(|&pid| threads(pid).map(move |tid| (pid, tid))).collect(),
        };
        all.sort_by_key(|&(pid, tid)| pid != tid);
        let cpus = cpu_list("online").unwrap_or_default();
        let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(_, hard)| hard);
        let room = ((limit / 16).min(EVENTS_MAX) as usize / cpus.len().max(1)).max(1);
        let mut covered = room.min(all.len());

        let mut this = Self::default();
        let opened = match descendants {
            _ if cpus.is_empty() => Err(io::ErrorKind::NotFound.into()),
            true => Family::open(&all[..covered], &cpus).map(|it| this.family = Some(it)),
            false => Single::open(&all[..covered], &cpus).map(|it| this.single = Some(it)),
        };
        if opened.is_err() {
            covered = 0;
        }
        for &(_, tid) in all[covered..].iter().filter(|_| every_thread) {
            match dummy().open(Scope::Thread { tid, descendants, from_exec: true }) {
                Ok(event) => this.tripwires.push(event),
                Err(cause) => this.is_blind |= !is_gone(&cause),
            }
        }
        this
    }

    /// Whether some process may have gone on uncounted.
    pub fn has_missed(&self) -> bool {
        let is_tripped = |wire: &Perf| !wire.read().is_ok_and(|it| it.running_ns == 0);
        self.is_blind
            || self.single.as_ref().is_some_and(Single::was_cut)
            || self.family.as_ref().is_some_and(Family::was_cut)
            || self.tripwires.iter().any(is_tripped)
    }

    /// Whether it has seen a process fork. Without descendants, only its last records can tell.
    pub fn has_forked(&self) -> bool {
        self.single.as_ref().is_some_and(Single::has_forked)
            || self.family.as_ref().is_some_and(Family::has_forked)
    }

    /// With descendants, the live processes that it knows of. `/proc` loses one whose parent exits.
    pub fn processes(&self) -> Vec<i32> {
        self.family.as_ref().map_or(Vec::new(), Family::processes)
    }
}

/// Opens a reporter for each of `threads` on `cpu`. `first` opens the one that has the ring, and
/// returns that. The others are added to `events`.
fn open_on<R>(
    threads: &[(i32, i32)],
    cpu: u32,
    reporter: impl Fn(i32) -> perf_event_attr,
    first: impl Fn(i32) -> io::Result<(Arc<Perf>, R)>,
    events: &mut Vec<Arc<Perf>>,
) -> io::Result<Option<R>> {
    let mut ring: Option<(Arc<Perf>, R)> = None;
    for &(_, tid) in threads {
        let opened = match &ring {
            Some((anchor, _)) => dummy()
                .open_as(reporter(tid), tid, Some(cpu), None)
                .and_then(|event| event.send_to(anchor).map(|()| events.push(Arc::new(event)))),
            None => first(tid).map(|it| ring = Some(it)),
        };
        opened.or_else(|cause| if is_gone(&cause) { Ok(()) } else { Err(cause) })?;
    }
    Ok(ring.map(|(_, ring)| ring))
}

fn is_gone(cause: &io::Error) -> bool {
    cause.raw_os_error() == Some(libc::ESRCH)
}

/// The attributes of an event that reports execs, mappings of code and exits.
fn reporter(tid: i32, descendants: bool) -> perf_event_attr {
    let scope = Scope::Thread { tid, descendants, from_exec: false };
    let mut attributes = attributes(&dummy(), Some(scope));
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_mmap(1);
    attributes.set_task(1);
    attributes
}
