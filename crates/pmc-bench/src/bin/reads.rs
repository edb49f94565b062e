//! Times reads of a `process` or `thread` counter of page faults, beside bare reads of the same
//! event. Each line has the nanoseconds of one of ours and of a bare one, over a short batch.

#[cfg(target_os = "linux")]
fn main() -> libpmc::Result<()> {
    let pmc = libpmc::Pmc::open()?;
    if std::env::args().nth(1).is_some_and(|scope| scope == "thread") {
        let counter = pmc.thread_counter("page-faults")?;
        linux::compare(|| counter.read())
    } else {
        let counter = pmc.allocate(&libpmc::Request::process("page-faults"))?;
        counter.start()?;
        linux::compare(|| counter.read())
    }
}

#[cfg(not(target_os = "linux"))]
fn main() -> Result<(), &'static str> {
    Err("this benchmark is of Linux's read(2)")
}

#[cfg(target_os = "linux")]
mod linux {
    use std::hint::black_box;
    use std::time::Instant;

    use libpmc::{Reading, Result, Source};
    use perf_event_open_sys::bindings as sys;

    const BATCH: u32 = 1000;
    const PAIRS: u32 = 1000;

    #[inline(never)]
    fn nanoseconds(read: impl Fn() -> u64) -> f64 {
        let began = Instant::now();
        (0..BATCH).for_each(|_| _ = black_box(read()));
        began.elapsed().as_secs_f64() * 1e9 / f64::from(BATCH)
    }

    pub fn compare(read: impl Fn() -> Result<Reading>) -> Result<()> {
        let mut attributes = sys::perf_event_attr {
            size: size_of::<sys::perf_event_attr>() as u32,
            type_: sys::PERF_TYPE_SOFTWARE,
            config: sys::PERF_COUNT_SW_PAGE_FAULTS.into(),
            ..Default::default()
        };
        attributes.set_exclude_kernel((read()?.source == Source::UserModeOnly).into());
        // SAFETY: the attributes give their own size.
        let fd = unsafe { perf_event_open_sys::perf_event_open(&raw mut attributes, 0, -1, -1, 0) };
        let bare = || {
            let mut value = 0u64;
            // SAFETY: the call writes at most the value's 8 bytes.
            assert!(unsafe { libc::read(fd, (&raw mut value).cast(), 8) } == 8, "no bare event");
            value
        };
        let ours = || read().expect("the counter can be read").value;
        for _ in 0..PAIRS / 2 {
            let times =
                [nanoseconds(ours), nanoseconds(bare), nanoseconds(bare), nanoseconds(ours)];
            println!("{} {}\n{} {}", times[0], times[1], times[3], times[2]);
        }
        Ok(())
    }
}
