//! Opening and reading one perf event.

use std::borrow::Borrow;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;

use perf_event_open_sys::bindings::{
    self as sys, PERF_FORMAT_TOTAL_TIME_ENABLED, PERF_FORMAT_TOTAL_TIME_RUNNING, perf_event_attr,
};
use perf_event_open_sys::ioctls;
use pmc_abi::log::COUNTS_MAX;
use pmc_abi::{Caps, GROUP_MAX};
use zerocopy::IntoBytes;

use super::host::{OpenCall, perf_event_open};
pub(crate) use super::span::Counts;
use super::span::Span;
use super::sysfs;
use crate::{Error, ErrorKind};

/// What a perf event counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Config {
    pub pmu: u32,
    pub config: u64,
    /// The value of the second register that some hardware events need.
    pub config1: u64,
    pub config2: u64,
    pub rings: Caps,
    /// A tracepoint's filter.
    pub filter: Option<&'static str>,
    /// On a hybrid CPU, the CPUs of each kind of core that has the event, and its encoding there.
    pub kinds: Vec<(Arc<[u32]>, Config)>,
    /// For a counter that several CPUs share, the one to open it on.
    pub reader: Option<u32>,
    /// The open directory of the only cgroup that it counts.
    pub cgroup: Option<RawFd>,
    /// Whether it is a share of Intel's slots, which counts only in a group that [`SLOTS`] leads.
    pub is_share: bool,
}

/// The `config` of Intel's fixed counter of slots.
pub(crate) const SLOTS: u64 = 0x0400;

/// Whose events it counts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scope {
    Cpu(u32),
    /// The calling thread alone.
    Caller,
    /// Another thread alone.
    Only(i32),
    /// A thread and the threads that it creates, and perhaps the processes too.
    Thread {
        tid: i32,
        descendants: bool,
        from_exec: bool,
    },
}

impl Scope {
    /// For finding out whether an event can be opened. It would count only after an exec.
    pub const TRIAL: Self = Self::Thread { tid: 0, descendants: false, from_exec: true };

    /// Its thread, or -1 for all, and its CPU.
    pub fn place(self) -> (i32, Option<u32>) {
        match self {
            Self::Cpu(cpu) => (-1, Some(cpu)),
            Self::Caller => (0, None),
            Self::Only(tid) | Self::Thread { tid, .. } => (tid, None),
        }
    }
}

impl Config {
    pub fn new(pmu: u32, config: u64) -> Self {
        Self { pmu, config, rings: Caps::USER | Caps::SYSTEM, ..Self::default() }
    }

    /// Its encoding on `cpu`, unless that kind of core lacks it.
    pub fn on(&self, cpu: u32) -> Option<&Self> {
        let kind = self.kinds.iter().find(|(cpus, _)| cpus.contains(&cpu));
        kind.map(|(_, config)| config).or(self.kinds.is_empty().then_some(self))
    }

    /// The same attributes with this event in them.
    fn put_in(&self, mut attributes: perf_event_attr) -> perf_event_attr {
        (attributes.type_, attributes.config) = (self.pmu, self.config);
        attributes.__bindgen_anon_3.config1 = self.config1;
        attributes.__bindgen_anon_4.config2 = self.config2;
        attributes
    }

    pub fn attributes(&self, scope: Scope) -> perf_event_attr {
        let mut attributes = self.put_in(perf_event_attr::default());
        attributes.size = size_of::<perf_event_attr>() as u32;
        attributes.read_format =
            (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING).into();
        attributes.set_exclude_user((!self.rings.contains(Caps::USER)).into());
        attributes.set_exclude_kernel((!self.rings.contains(Caps::SYSTEM)).into());
        if let Scope::Thread { descendants, from_exec, .. } = scope {
            attributes.set_inherit(1);
            attributes.set_inherit_thread((!descendants).into());
            attributes.set_disabled(from_exec.into());
            attributes.set_enable_on_exec(from_exec.into());
        }
        attributes
    }

    /// Opens the event. It counts from now or from the exec, and is never stopped: the library takes
    /// differences, which cannot race with a fork as a disabling ioctl can.
    pub fn open(&self, scope: Scope) -> io::Result<Perf> {
        let (tid, cpu) = scope.place();
        self.open_as(self.attributes(scope), tid, cpu, None)
    }

    /// For a share of the slots, the event that must lead its group.
    pub fn slots(&self) -> Self {
        let kinds = self.kinds.iter().map(|(cpus, kind)| (cpus.clone(), kind.slots())).collect();
        Self { config: SLOTS, is_share: false, kinds, ..self.clone() }
    }

    /// Opens it with these attributes, on a thread or -1 for all, and perhaps in `leader`'s group.
    ///
    /// On a hybrid CPU, it opens the event of `cpu`'s kind of core, or with no CPU one for each
    /// kind. Where the kind lacks the event, a placeholder that counts nothing stands in.
    pub fn open_as(
        &self,
        mut attr: perf_event_attr,
        pid: i32,
        cpu: Option<u32>,
        leader: Option<&Perf>,
    ) -> io::Result<Perf> {
        if self.is_share && leader.is_none() {
            let slots = self.slots();
            let slots = slots.open_as(slots.put_in(attr), pid, cpu, None)?;
            let share = self.open_as(attr, pid, cpu, Some(&slots))?;
            return Ok(Perf { _slots: Some(Box::new(slots)), ..share });
        } else if self.kinds.is_empty() {
            return self.open_one(attr, pid, self.reader.or(cpu), leader);
        }
        let open = |kind: &Self, leader| kind.open_one(kind.put_in(attr), pid, cpu, leader);
        match cpu.map(|cpu| self.on(cpu)) {
            Some(Some(kind)) => open(kind, leader),
            Some(None) => {
                let nothing = Self::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into());
                attr.set_precise_ip(0);
                attr.sample_type &= !u64::from(sys::PERF_SAMPLE_BRANCH_STACK);
                let event = nothing.open_one(nothing.put_in(attr), pid, cpu, leader)?;
                Ok(Perf { is_placeholder: true, ..event })
            }
            None => {
                let mut leaders = leader.into_iter().flat_map(Perf::parts);
                let parts = self.kinds.iter().map(|(_, kind)| open(kind, leaders.next()));
                let mut other_kinds = parts.collect::<io::Result<Vec<_>>>()?;
                let first = other_kinds.remove(0);
                Ok(Perf { other_kinds, ..first })
            }
        }
    }

    fn open_one(
        &self,
        attr: perf_event_attr,
        pid: i32,
        cpu: Option<u32>,
        leader: Option<&Perf>,
    ) -> io::Result<Perf> {
        let part_of = (pid != -1 && cpu.is_some()).then_some(pid);
        let cpu = cpu.map_or(-1, u32::cast_signed);
        let group_fd = leader.map_or(-1, |leader| leader.file.as_raw_fd());
        let call = OpenCall { attr, pid: self.cgroup.unwrap_or(pid), cpu, group_fd };
        let file = perf_event_open(call, self.cgroup.is_some())?;
        if let Some(filter) = self.filter {
            let filter = CString::new(filter)?;
            // SAFETY: the kernel only reads the string.
            let result =
                unsafe { ioctls::SET_FILTER(file.as_raw_fd(), filter.as_ptr().cast_mut()) };
            nix::errno::Errno::result(result)?;
        }
        Ok(Perf {
            file,
            place: None,
            part_of,
            other_kinds: Vec::new(),
            is_placeholder: false,
            _slots: None,
        })
    }
}

/// An open perf event.
pub(crate) struct Perf {
    file: File,
    /// Its place in its group, if a read gives the whole group.
    place: Option<usize>,
    /// The thread that it counts, if it does so on one CPU only.
    part_of: Option<i32>,
    /// The same event on a hybrid CPU's other kinds of core.
    other_kinds: Vec<Perf>,
    is_placeholder: bool,
    /// For a share of the slots that is in no other group, its leader.
    _slots: Option<Box<Perf>>,
}

impl AsFd for Perf {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Perf {
    /// Its event on each kind of core.
    fn parts(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::once(self).chain(&self.other_kinds)
    }

    /// Its count, its two times, and its lost records if it was opened to give those.
    ///
    /// The way here from a backend's `read` is all inlined. Where the kernel guards against
    /// speculation, each return after a system call is mispredicted.
    #[inline(always)]
    fn words(&self) -> io::Result<[u64; 4]> {
        if let Some(place) = self.place {
            return self.words_in_group(place);
        }
        let mut words = [0u64; 4];
        match nix::unistd::read(&self.file, words.as_mut_bytes())? {
            ..24 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(words),
        }
    }

    /// Says that it was opened to give its group's two times, and each event's count and losses.
    pub fn in_group(self, place: usize) -> Self {
        Self { place: Some(place), ..self }
    }

    #[cold]
    fn words_in_group(&self, place: usize) -> io::Result<[u64; 4]> {
        // A counter has up to two events.
        let mut words = [0u64; 3 + 2 * 2 * (1 + COUNTS_MAX)];
        self.read_group(&mut words)?;
        Ok([words[3 + 2 * place], words[1], words[2], words[4 + 2 * place]])
    }

    /// Adds the figures of each event in the group that it leads to `sums`.
    pub fn add_group(&self, sums: &mut [Counts]) -> io::Result<()> {
        let mut events = [0u64; GROUP_MAX];
        let times = Span::settle(|| {
            let (mut span, mut words) = (Span::default(), [0; 3 + GROUP_MAX]);
            events.fill(0);
            for part in self.parts() {
                part.read_group(&mut words)?;
                span.add(0, words[1], words[2]);
                events
                    .iter_mut()
                    .zip(&words[3..])
                    .for_each(|(sum, it)| *sum = sum.wrapping_add(*it));
            }
            Ok(span)
        })?;
        for (sum, events) in sums.iter_mut().zip(events) {
            *sum = sum.combine(Counts { events, ..times }, u64::wrapping_add);
        }
        Ok(())
    }

    /// Reads the group's size, its two times, and then each event's figures.
    fn read_group(&self, words: &mut [u64]) -> io::Result<()> {
        let mut read = || nix::unistd::read(&self.file, words.as_mut_bytes());
        let mut result = read();
        // The kernel refuses while a thread that is exiting has only a part of the group.
        for _ in 0..1000 {
            if result == Err(nix::Error::ECHILD) {
                std::thread::sleep(std::time::Duration::from_millis(1));
                result = read();
            }
        }
        match result? {
            0 => Err(io::Error::other("other users of perf_event have taken its group's counters")),
            _ => Ok(()),
        }
    }

    /// How many of its records found their ring full, or 0 if the kernel does not say.
    pub fn lost(&self) -> u64 {
        self.words().map_or(0, |words| words[3])
    }

    /// Starts or stops it, and its copies in the threads that have inherited it.
    pub fn set_enabled(&self, on: bool) -> io::Result<()> {
        self.other_kinds.iter().try_for_each(|other| other.set_enabled(on))?;
        let fd = self.file.as_raw_fd();
        // SAFETY: both requests take only a number.
        let result = unsafe { if on { ioctls::ENABLE(fd, 0) } else { ioctls::DISABLE(fd, 0) } };
        Ok(nix::errno::Errno::result(result).map(drop)?)
    }

    /// Makes it write its records to the ring buffer of `anchor`.
    pub fn send_to(&self, anchor: &Self) -> io::Result<()> {
        // SAFETY: the request takes only a descriptor, which is open.
        let result = unsafe { ioctls::SET_OUTPUT(self.file.as_raw_fd(), anchor.file.as_raw_fd()) };
        Ok(nix::errno::Errno::result(result).map(drop)?)
    }

    /// Its figures, with those of every thread that has inherited it.
    #[inline(always)]
    pub fn read(&self) -> io::Result<Counts> {
        if !self.other_kinds.is_empty() {
            return Self::read_parts(self.parts());
        }
        let [events, enabled_ns, running_ns, _] = self.words()?;
        Ok(Counts { events, running_ns, waiting_ns: enabled_ns.saturating_sub(running_ns) })
    }

    /// The sum of several events' figures.
    #[inline(always)]
    pub fn read_all<E: Borrow<Self>>(events: &[E]) -> io::Result<Counts> {
        let mut sum = Counts::default();
        let thread = |event: &E| event.borrow().part_of;
        for same in
            events.chunk_by(|one, next| thread(one).is_some() && thread(one) == thread(next))
        {
            let counts = match same {
                [whole] if thread(whole).is_none() => whole.borrow().read()?,
                parts => Self::read_parts(parts.iter().map(Borrow::borrow))?,
            };
            sum = sum.combine(counts, u64::wrapping_add);
        }
        Ok(sum)
    }

    /// The figures of events that each count the same threads on some of the CPUs. Each is enabled
    /// all the time, so the threads have waited only for as long as none of them was running.
    fn read_parts<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> io::Result<Counts> {
        let read = || {
            let mut span = Span::default();
            for part in parts.clone() {
                let [events, enabled_ns, running_ns, _] = part.words()?;
                span.add(events, enabled_ns, if part.is_placeholder { 0 } else { running_ns });
            }
            io::Result::Ok(span)
        };
        Span::settle(read)
    }
}

/// Whether the kernel, or a container's filter, has refused for want of privilege.
pub(crate) fn is_denial(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EACCES | libc::EPERM | libc::ENOSYS))
}

/// Whether the kernel has refused because it cannot count the event.
pub(crate) fn is_rejection(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINVAL | libc::EOPNOTSUPP))
}

/// The error for a failure of `perf_event_open` that means the same whatever was asked.
pub(crate) fn failure(cause: io::Error) -> Error {
    match cause.raw_os_error() {
        Some(libc::ENODEV) => Error::new(
            ErrorKind::CpuOffline,
            "the CPU has gone offline, or lacks what the event needs",
        )
        .with_remedy("choose another CPU or event"),
        Some(libc::EBUSY) => {
            Error::new(ErrorKind::Busy, "another user of perf_event has these counters to itself")
                .with_remedy("try again when it has ended")
        }
        _ => Error::system("perf_event_open", cause),
    }
}

/// The error for a denial of `what`, which a `perf_event_paranoid` of `needed` or less would allow.
pub(crate) fn denied(what: &str, needed: i32) -> Error {
    let remedy = match sysfs::number::<i32>("/proc/sys/kernel/perf_event_paranoid") {
        Ok(now) if now > needed && !nix::unistd::geteuid().is_root() => {
            format!("run as root, or lower kernel.perf_event_paranoid from {now} to {needed}")
        }
        _ => format!(
            "allow perf_event_open (in a container, CAP_PERFMON), with kernel.perf_event_paranoid at {needed} or less"
        ),
    };
    Error::new(ErrorKind::Denied, format!("{what} needs more privilege")).with_remedy(remedy)
}

#[cold]
pub(crate) fn unreadable(cause: io::Error) -> Error {
    Error::system("cannot read the counter", cause)
}
