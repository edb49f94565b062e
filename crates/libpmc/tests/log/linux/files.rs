//! Files and readers that fail or fall behind, and calls that are refused.

use std::fs::File;
use std::io::Seek;
use std::process::Command;
use std::time::{Duration, Instant};

use libpmc::{ErrorKind, Log, Pmc};
use nix::sys::signal::{SigHandler, Signal, signal};

use super::parsed::Parsed;
use super::work::{command, fault, sampler};

fn open_tiny(pmc: &Pmc, file: impl std::os::fd::AsFd) -> Log {
    // SAFETY: the tests run on one thread.
    unsafe { std::env::set_var("PMC_LOG_BUFFER_KB", "4") };
    let log = pmc.open_log(file).unwrap();
    // SAFETY: the only other thread, the log's, does not use the environment.
    unsafe { std::env::remove_var("PMC_LOG_BUFFER_KB") };
    log
}

pub fn a_million_samples(pmc: &Pmc) {
    let counter = pmc.allocate(&sampler(1)).unwrap();
    let totals =
        Parsed::of_command(pmc, command("threads", 1_000_000), &[&counter]).totals(counter.id());
    eprint!("({} of {} lost) ", totals.samples_lost, totals.samples_taken);
    assert_eq!(totals.samples_taken, totals.events);
    // Unoptimised code cannot keep up on a busy machine, and a user's rings can be much smaller.
    if !cfg!(debug_assertions) && nix::unistd::geteuid().is_root() {
        assert!(totals.samples_lost < 10_000);
    }
}

pub fn short_command(pmc: &Pmc) {
    let time = |_| {
        let (began, counter) = (Instant::now(), pmc.allocate(&sampler(1)).unwrap());
        assert!(!Parsed::of_command(pmc, Command::new("true"), &[&counter]).samples.is_empty());
        began.elapsed()
    };
    let best = (0..10).map(time).min().unwrap();
    eprint!("({best:?}) ");
    assert!(best < Duration::from_millis(90));
}

pub fn stalled_reader(pmc: &Pmc) {
    let (reader, writer) = std::io::pipe().unwrap();
    let (log, counter) = (open_tiny(pmc, writer), pmc.allocate(&sampler(1)).unwrap());
    pmc.spawn(command("threads", 100_000), &[&counter]).unwrap().wait().unwrap();
    let began = Instant::now();
    log.close().unwrap();
    assert!(began.elapsed() < Duration::from_millis(900));
    let totals = Parsed::read(reader).totals(counter.id());
    assert_eq!(totals.samples_taken, counter.read().unwrap().value);
    assert!(totals.samples_lost > 90_000);
}

pub fn loss_at_the_very_end(pmc: &Pmc) {
    for _ in 0..20 {
        let mut file = tempfile::tempfile().unwrap();
        let (log, counter) = (open_tiny(pmc, &file), pmc.allocate(&sampler(1)).unwrap());
        pmc.spawn(command("threads", 4000), &[&counter]).unwrap().wait().unwrap();
        let (id, events) = (counter.id(), counter.read().unwrap().value);
        counter.release().unwrap();
        log.close().unwrap();
        file.rewind().unwrap();
        assert_eq!(Parsed::read(file).totals(id).samples_taken, events);
    }
}

pub fn failed_writes(pmc: &Pmc) {
    // SAFETY: no handler is involved.
    let before = unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) }.unwrap();
    let closed = pmc.open_log(std::io::pipe().map(|(_, writer)| writer).unwrap()).unwrap();
    assert_eq!(closed.close().unwrap_err().errno(), libc::EPIPE);
    drop(closed);
    // SAFETY: it is what was there before.
    unsafe { signal(Signal::SIGPIPE, before) }.unwrap();

    let full = pmc.open_log(File::options().write(true).open("/dev/full").unwrap()).unwrap();
    for result in [full.close(), full.flush(), full.write(1)] {
        assert_eq!(
            result.unwrap_err().to_string(),
            "cannot write the log: No space left on device"
        );
    }
    drop(full);

    let (_unread, writer) = std::io::pipe().unwrap();
    let (log, counter) = (pmc.open_log(writer).unwrap(), pmc.allocate(&sampler(1)).unwrap());
    counter.start().unwrap();
    fault(10_000);
    let began = Instant::now();
    drop(log);
    assert!((900..3000).contains(&began.elapsed().as_millis()));
}

pub fn refusals(pmc: &Pmc) {
    let (reader, _writer) = std::io::pipe().unwrap();
    for result in [pmc.open_log(reader), pmc.open_log(File::open("/dev/null").unwrap())] {
        let error = result.err().unwrap();
        assert!(error.errno() == libc::EBADF && error.to_string().contains("open for writing"));
    }
    let mut file = tempfile::tempfile().unwrap();
    let log = pmc.open_log(&file).unwrap();
    assert_eq!(pmc.open_log(&file).err().unwrap().kind(), ErrorKind::Busy);
    for word in [7, 8] {
        log.write(word).unwrap();
        log.close().unwrap();
    }
    file.rewind().unwrap();
    assert_eq!(Parsed::read(file).words, [7]);
    let counter = pmc.allocate(&sampler(1)).unwrap();
    assert_eq!(counter.set_count(u64::MAX).unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(
        pmc.spawn(command("threads", 2), &[&counter]).err().unwrap().kind(),
        ErrorKind::NoLog
    );
}
