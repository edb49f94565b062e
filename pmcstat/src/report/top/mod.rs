//! `-T` while the records come. It has its own thread, so that a slow terminal loses no sample.

mod keys;
mod names;
mod paint;
mod screen;
mod state;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pmc_cli::{Context, Result};
use pmc_profile::{Files, Top};

use self::screen::Screen;
use self::state::State;
use super::feed::Feed;
use crate::plan::report::Request;
use crate::stream::Stream;

/// How soon the view notices that the records have ended, or that the terminal has a new size.
const POLL: Duration = Duration::from_millis(50);

pub fn print(tables: &[Top], title: &str, out: &File) -> io::Result<()> {
    let tables: String = tables.iter().map(|table| format!("{title}{table}\n")).collect();
    Stream::new(out).write_all(tables.as_bytes())
}

/// The thread. Dropping this ends it, and gives the terminal back.
pub struct Live {
    /// A message says that the records have ended.
    sender: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
    has_screen: bool,
}

impl Live {
    pub fn start(
        request: &Request,
        is_run: bool,
        (feed, files): (&Feed, &Files),
        out: File,
    ) -> Result<Option<Self>> {
        let has_screen =
            out.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        let Some((view, interval)) = request.top.filter(|_| has_screen || is_run) else {
            return Ok(None);
        };
        let is_alone = request.files.is_empty() && request.gprof.is_none();
        let (request, feed, (sender, receiver)) = (request.clone(), feed.clone(), mpsc::channel());
        let files = files.clone();
        let screen = has_screen
            .then(|| Screen::open(&out, is_run))
            .transpose()
            .context("cannot use the terminal for -T")?;
        let work = move || {
            let state = State::new(&request, view, (feed, files), is_run);
            match screen {
                // The last table is printed in any case, and reports an output that has failed.
                None => _ = print_intervals(state, interval, &receiver, &out),
                Some(screen) => match show(state, screen, interval, &receiver, is_run) {
                    Ok(true) if is_run => _ = kill(Pid::this(), Signal::SIGINT),
                    // The reader may be waiting for records that nothing else needs.
                    Ok(true) if is_alone => std::process::exit(0),
                    _ => {}
                },
            }
        };
        let thread =
            std::thread::Builder::new().spawn(work).context("cannot start a thread for -T")?;
        Ok(Some(Self { sender: Some(sender), thread: Some(thread), has_screen }))
    }

    pub fn has_screen(&self) -> bool {
        self.has_screen
    }

    pub fn finish(mut self) {
        // The thread may have ended, and then there is nothing to tell.
        let _ = self.sender.as_ref().map(|sender| sender.send(()));
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.sender = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn print_intervals(
    mut state: State,
    interval: Duration,
    receiver: &Receiver<()>,
    out: &File,
) -> io::Result<()> {
    while receiver.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
        state.advance();
        print(&state.tables(), &format!("# the last {} s\n", interval.as_secs_f64()), out)?;
    }
    Ok(())
}

/// Returns whether the user quit before the records ended.
fn show(
    mut state: State,
    mut screen: Screen,
    interval: Duration,
    receiver: &Receiver<()>,
    is_run: bool,
) -> io::Result<bool> {
    let (mut next, mut is_stale, mut has_ended) = (Instant::now() + interval, true, false);
    loop {
        match receiver.try_recv() {
            Err(TryRecvError::Empty) => {}
            Ok(()) if !is_run && screen.has_keys() => {
                (has_ended, is_stale) = (true, true);
                state.end();
            }
            _ => return Ok(false),
        }
        if Instant::now() >= next && !has_ended {
            next = Instant::now() + interval;
            is_stale |= state.advance();
        }
        if std::mem::take(&mut is_stale) || screen.is_resized() {
            screen.draw(state.page())?;
        }
        for key in screen.keys(POLL)? {
            if !state.press(key) {
                return Ok(!has_ended);
            }
            is_stale = true;
        }
    }
}
