//! The API that programs are written against. It may grow, but if a line here has to change, so do
//! those programs.

#![allow(clippy::type_complexity, reason = "the signatures are spelled out")]
#![deny(unreachable_patterns)]

use std::fmt::{Debug, Display};
use std::fs::{self, File};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::process::{ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus};

use libpmc::{
    Caps, Child, Class, ClassInfo, Counter, CounterId, CpuEvents, Disposition, Error, ErrorKind,
    EventInfo, Flags, Group, Log, Machine, Mode, Pmc, Reading, Request, Result, Row, RowUser,
    Source, Statistics, ThreadCounter, Turns,
};

macro_rules! signatures {
    ($($function:path: $signature:ty;)*) => { $(const _: $signature = $function;)* };
}

macro_rules! fields {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {
        $($(const _: fn(&$name) -> &$type = |it| &it.$field;)*)*
    };
}

macro_rules! traits {
    ($([$($name:ty),*]: $bounds:tt)*) => { $($(traits!($name: $bounds);)*)* };
    ($name:ty: ($($bounds:tt)*)) => {
        const _: () = {
            const fn has<T: $($bounds)*>() {}
            has::<$name>()
        };
    };
}

signatures! {
    Pmc::open: fn() -> Result<Pmc>;
    Pmc::machine: fn(&Pmc) -> &Machine;
    Pmc::events: fn(&Pmc, Class) -> Result<Vec<EventInfo>>;
    Pmc::event: fn(&Pmc, &str) -> Result<EventInfo>;
    Pmc::domain: fn(&Pmc, &str, u32) -> Option<libpmc::Domain>;
    Pmc::clock_rate: fn(&Pmc, &str) -> Option<u64>;
    Pmc::table_problems: fn(&Pmc) -> Vec<String>;
    Pmc::counter: fn(&Pmc, CounterId) -> Counter;
    Pmc::rows: fn(&Pmc, u32) -> Result<Vec<Row>>;
    Pmc::set_row_enabled: fn(&Pmc, u32, u32, bool) -> Result<()>;
    Pmc::statistics: fn(&Pmc) -> Result<Statistics>;
    Pmc::allocate: fn(&Pmc, &Request) -> Result<Counter>;
    Pmc::allocate_together: fn(&Pmc, &[Request]) -> Result<Vec<Counter>>;
    Pmc::thread_counter: fn(&Pmc, &str) -> Result<ThreadCounter>;
    Pmc::spawn: fn(&Pmc, Command, &[&Counter]) -> Result<Child>;
    Pmc::open_log: fn(&Pmc, File) -> Result<Log>;
    Pmc::open_log: fn(&Pmc, BorrowedFd<'static>) -> Result<Log>;

    Request::new: fn(&'static str, Mode) -> Request;
    Request::new: fn(String, Mode) -> Request;
    Request::process: fn(&'static str) -> Request;
    Request::process: fn(String) -> Request;
    Request::system: fn(&'static str, u32) -> Request;
    Request::system: fn(String, u32) -> Request;
    Request::service: fn(Request, libpmc::Service) -> Request;
    Request::cpu: fn(Request, u32) -> Request;
    Request::descendants: fn(Request, bool) -> Request;
    Request::multiplex: fn(Request, bool) -> Request;
    Request::flags: fn(Request, Flags) -> Request;
    Request::count: fn(Request, u64) -> Request;

    Counter::id: fn(&Counter) -> CounterId;
    Counter::into_id: fn(Counter) -> CounterId;
    Counter::attach: fn(&Counter, i32) -> Result<()>;
    Counter::attach_threads: fn(&Counter, i32, &[i32]) -> Result<()>;
    Counter::detach: fn(&Counter, i32) -> Result<()>;
    Counter::start: fn(&Counter) -> Result<()>;
    Counter::stop: fn(&Counter) -> Result<()>;
    Counter::read: fn(&Counter) -> Result<Reading>;
    Counter::overflows: fn(&Counter, u32) -> Result<u64>;
    Counter::write: fn(&Counter, u64) -> Result<u64>;
    Counter::set_count: fn(&Counter, u64) -> Result<()>;
    Counter::release: fn(Counter) -> Result<()>;

    ThreadCounter::read: fn(&ThreadCounter) -> Result<Reading>;
    ThreadCounter::measure: fn(&ThreadCounter, Box<dyn FnOnce() -> u8>) -> Result<(u8, Reading)>;

    Group::new: fn(&[&'static Counter]) -> Result<Group<'static>>;
    Group::start: fn(&Group<'static>) -> Result<()>;
    Group::stop: fn(&Group<'static>) -> Result<()>;
    Group::read: for<'a> fn(&'a mut Group<'static>) -> Result<&'a [Reading]>;
    Group::start_each: fn(&[&Counter]) -> Result<()>;
    Group::stop_each: fn(&[&Counter]) -> Result<()>;

    Child::pid: fn(&Child) -> i32;
    Child::wait: fn(&mut Child) -> Result<ExitStatus>;
    Child::try_wait: fn(&mut Child) -> Result<Option<ExitStatus>>;

    Log::flush: fn(&Log) -> Result<()>;
    Log::write: fn(&Log, u32) -> Result<()>;
    Log::close: fn(&Log) -> Result<()>;

    CpuEvents::new: fn(&str) -> Result<CpuEvents>;
    CpuEvents::classes: fn(&CpuEvents) -> Vec<Class>;
    CpuEvents::events: fn(&CpuEvents, Class) -> Vec<EventInfo>;
    CpuEvents::event: fn(&CpuEvents, &str) -> Result<EventInfo>;
    CpuEvents::table_problems: fn(&CpuEvents) -> Vec<String>;

    Reading::share: fn(&Reading) -> f64;
    Reading::since: fn(&Reading, &Reading) -> Reading;
    Machine::row_count: fn(&Machine) -> u32;
    Machine::can: fn(&Machine, libpmc::Abilities) -> bool;
    Error::cause: fn(&Error) -> &str;
    Error::remedy: fn(&Error) -> Option<&str>;
    Error::kind: fn(&Error) -> ErrorKind;
    Error::errno: fn(&Error) -> i32;
    Result::<u8>::Ok: fn(u8) -> std::result::Result<u8, Error>;

    Caps::rings: fn(Caps) -> Caps;
    Caps::bits: fn(&Caps) -> u32;
    Flags::bits: fn(&Flags) -> u32;
    Class: fn(u32) -> Class;
    Mode::from_raw: fn(u32) -> Option<Mode>;
    Mode::is_system: fn(Mode) -> bool;
    Mode::is_sampling: fn(Mode) -> bool;
    Disposition::from_raw: fn(u32) -> Option<Disposition>;
    CounterId: fn(u32) -> CounterId;
    CounterId::new: fn(u32, Mode, Class, u32) -> CounterId;
    CounterId::in_turn: fn(CounterId, u32) -> CounterId;
    CounterId::turn: fn(CounterId) -> u32;
    CounterId::takes_turns_with: fn(CounterId, u32) -> bool;
    CounterId::cpu: fn(CounterId) -> Option<u32>;
    CounterId::mode: fn(CounterId) -> Mode;
    CounterId::class: fn(CounterId) -> Class;
    CounterId::row: fn(CounterId) -> u32;
}

fields! {
    Reading { value: u64, source: Source, incomplete: bool, throttled: bool, turns: Option<Turns> }
    Turns { counted: u64, enabled_ns: u64, running_ns: u64, partial: bool }
    Child { stdin: Option<ChildStdin>, stdout: Option<ChildStdout>, stderr: Option<ChildStderr> }
    Machine {
        cpu_type: String, cpu_count: u32, active_cpus: Vec<u32>, classes: Vec<ClassInfo>,
        is_stock: bool
    }
    ClassInfo { class: Class, caps: Caps, width: u32, rows: u32 }
    EventInfo { name: String, class: Class, description: String, selector: Option<u64> }
    Row { name: String, class: Class, enabled: bool, disposition: Disposition, user: Option<RowUser> }
    RowUser { pid: i32, mode: Mode, event: String, period: u64 }
    Statistics {
        interrupts_processed: u32, interrupts_ignored: u32, sampling_stalls: u32, syscalls: u32,
        syscall_errors: u32, buffer_requests: u32, buffer_requests_failed: u32, log_sweeps: u32
    }
}

traits! {
    [Pmc, Group<'static>, Child, Log]: (Send + Sync)
    [CpuEvents]: (Send)
    [Counter]: (Send + Sync + Debug)
    [ThreadCounter]: (Debug)
    [Error]: (std::error::Error + Clone + Send + Sync + 'static)
    [Request, Machine, EventInfo, Row, RowUser]: (Clone + Debug + Send + Sync)
    [ClassInfo, Statistics]: (Copy + Debug + Send + Sync)
    [Reading, Turns, Source, ErrorKind]: (Copy + Debug + Eq + Send + Sync)
    [Caps, Flags, Class, Mode, Disposition, CounterId]: (Copy + Debug + Eq + Send + Sync)
    [Caps, Flags]: (Default + std::ops::BitOr + std::ops::BitAnd + std::ops::Not + std::ops::Sub)
    [Statistics, CounterId]: (Default)
    [Class, Disposition]: (Display)
}

/// The last arm of a match is reachable only while its enum is non-exhaustive. The other two enums
/// can never grow.
const _: fn(ErrorKind, Source, Mode, Disposition) = |kind, source, mode, disposition| {
    use ErrorKind as E;
    match kind {
        E::NoDriver | E::UnknownEvent | E::Unavailable | E::Unsupported | E::NoFreeRow => {}
        E::Invalid | E::NoProcess | E::AlreadyAttached | E::CpuOffline | E::Busy | E::NoLog => {}
        E::Denied | E::Command | E::System => {}
        _ => {}
    }
    match source {
        Source::Counter | Source::UserModeOnly | Source::ResourceUsage | Source::Disturbed => {}
        _ => {}
    }
    let (Mode::SystemSampling
    | Mode::SystemCounting
    | Mode::ProcessSampling
    | Mode::ProcessCounting) = mode;
    let (Disposition::Standalone | Disposition::Free | Disposition::Thread) = disposition;
};

/// `pmc-abi`'s tests have their numbers.
const _: (&[Class], &[Caps], &[Flags]) = {
    use {Caps as C, Class as K, Flags as F};
    (
        &[K::TSC, K::K8, K::IAF, K::IAP, K::UCF, K::UCP, K::SOFT, K::BERI, K::ENERGY],
        &[
            C::INTERRUPT,
            C::USER,
            C::SYSTEM,
            C::EDGE,
            C::THRESHOLD,
            C::READ,
            C::WRITE,
            C::INVERT,
            C::QUALIFIER,
            C::PRECISE,
        ],
        &[
            F::DESCENDANTS,
            F::LOG_PROCCSW,
            F::LOG_PROCEXIT,
            F::CALLCHAIN,
            F::USERCALLCHAIN,
            F::EV_PMU,
            F::BRANCHES,
            F::SAMPLE_COUNTS,
            F::ENERGY,
            F::OVERFLOWS_ONLY,
            F::ROTATES,
        ],
    )
};

/// The source files in `folder` and below it, without what the documentation hides.
fn sources(folder: &Path) -> Vec<String> {
    let read = |path: PathBuf| match fs::read_to_string(&path) {
        Ok(text) => vec![text.replace("#[doc(hidden)]\n    pub ", "")],
        Err(_) => sources(&path),
    };
    fs::read_dir(folder).unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

/// Whether `lib.rs` exports the type `name`, and does not hide it.
fn is_documented(name: &str) -> bool {
    let mut exports = include_str!("../src/lib.rs").split(';').filter(|it| it.contains("pub use"));
    exports
        .any(|it| !it.contains("hidden") && it.split([' ', ':', ',', '{', '}']).any(|w| w == name))
}

fn name_at(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

#[test]
fn no_public_function_is_missing_above() {
    let mut functions = 0;
    for source in sources("src".as_ref()) {
        for block in source.split("\nimpl").skip(1) {
            let owner = name_at(block.split_once(' ').unwrap().1);
            for item in block.split("\n    pub fn ").skip(1).filter(|_| is_documented(owner)) {
                let function = format!("{owner}::{}", name_at(item));
                let is_pinned = include_str!("api.rs").contains(&format!(" {function}: "));
                assert!(is_pinned, "{function} is public: pin it or hide it");
                functions += 1;
            }
        }
    }
    assert!(functions > 50);
}

#[test]
fn each_type_with_public_parts_can_grow() {
    let mut types = 0;
    for source in sources("src".as_ref()) {
        for (at, _) in
            source.match_indices("\npub struct ").chain(source.match_indices("\npub enum "))
        {
            let item = source[at + 1..].split("\n\n").next().unwrap();
            let has_parts = item.starts_with("pub enum") || item.contains("\n    pub ");
            if has_parts && is_documented(name_at(item.split(' ').nth(2).unwrap())) {
                assert!(source[..at].ends_with("#[non_exhaustive]"), "{item}");
                types += 1;
            }
        }
    }
    assert!(types >= 10);
}
