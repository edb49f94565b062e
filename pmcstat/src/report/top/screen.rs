//! The terminal, for as long as `-T` has it.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{self, LocalFlags, SetArg, SpecialCharacterIndices, Termios};
use nix::unistd::{getpgrp, tcgetpgrp};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::execute;
use ratatui::crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::layout::Size;

use super::keys::{self, Key};
use super::paint::{Page, paint};

pub struct Screen {
    terminal: Terminal<CrosstermBackend<BufWriter<File>>>,
    /// The keyboard and its settings as they were, unless we are in the background.
    keyboard: Option<(File, Termios)>,
    size: Size,
}

impl Screen {
    /// With `keeps_signals`, Ctrl-C still interrupts the command and us. Otherwise it is a key.
    pub fn open(out: &File, keeps_signals: bool) -> io::Result<Self> {
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::new(out.try_clone()?)))?;
        let mut screen = Self { terminal, keyboard: None, size: Size::ZERO };
        if let Some(keyboard) =
            File::open("/dev/tty").ok().filter(|tty| tcgetpgrp(tty) == Ok(getpgrp()))
        {
            let before = termios::tcgetattr(&keyboard)?;
            let mut now = before.clone();
            now.local_flags -= LocalFlags::ICANON | LocalFlags::ECHO;
            now.local_flags.set(LocalFlags::ISIG, keeps_signals);
            now.control_chars[SpecialCharacterIndices::VMIN as usize] = 1;
            // These would leave the terminal as we have set it.
            for key in [SpecialCharacterIndices::VSUSP, SpecialCharacterIndices::VQUIT] {
                now.control_chars[key as usize] = termios::_POSIX_VDISABLE;
            }
            termios::tcsetattr(&keyboard, SetArg::TCSANOW, &now)?;
            screen.keyboard = Some((keyboard, before));
        }
        execute!(screen.terminal.backend_mut(), EnterAlternateScreen)?;
        Ok(screen)
    }

    pub fn has_keys(&self) -> bool {
        self.keyboard.is_some()
    }

    pub fn is_resized(&self) -> bool {
        self.terminal.size().is_ok_and(|size| size != self.size)
    }

    pub fn keys(&mut self, wait: Duration) -> io::Result<Vec<Key>> {
        let ttys = self.keyboard.iter().map(|(tty, _)| tty.as_fd());
        let mut keyboard: Vec<_> = ttys.map(|tty| PollFd::new(tty, PollFlags::POLLIN)).collect();
        let is_ready = poll(&mut keyboard, wait.try_into().unwrap_or(PollTimeout::MAX))
            .is_ok_and(|ready| ready > 0);
        let mut bytes = [0; 4096];
        match &mut self.keyboard {
            Some((tty, _)) if is_ready => match tty.read(&mut bytes)? {
                0 => Err(io::ErrorKind::UnexpectedEof.into()),
                count => Ok(keys::parse(&String::from_utf8_lossy(&bytes[..count]))),
            },
            _ => Ok(Vec::new()),
        }
    }

    pub fn draw(&mut self, page: &mut Page) -> io::Result<()> {
        // This repaints everything, since the command may have written here too.
        self.size = self.terminal.size()?;
        self.terminal.resize(self.size.into())?;
        self.terminal.draw(|frame| paint(frame, page)).map(drop)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // A terminal that has gone needs no repair.
        let _ = execute!(self.terminal.backend_mut(), LeaveAlternateScreen);
        if let Some((keyboard, before)) = &self.keyboard {
            let _ = termios::tcsetattr(keyboard, SetArg::TCSANOW, before);
        }
    }
}
