//! The terminal, for as long as `-T` has it.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{self, LocalFlags, SetArg, SpecialCharacterIndices, Termios};
use nix::unistd::{getpgrp, tcgetpgrp};
use pmc_profile::Top;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::execute;
use ratatui::crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::layout::{Constraint, Layout, Size};
use ratatui::style::{Color, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Cell, Row, Table};
use ratatui::{Frame, Terminal};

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

    pub fn key(&mut self, wait: Duration) -> io::Result<Option<u8>> {
        let ttys = self.keyboard.iter().map(|(tty, _)| tty.as_fd());
        let mut keyboard: Vec<_> = ttys.map(|tty| PollFd::new(tty, PollFlags::POLLIN)).collect();
        let is_ready = poll(&mut keyboard, wait.try_into().unwrap_or(PollTimeout::MAX))
            .is_ok_and(|ready| ready > 0);
        let mut key = [0];
        match &mut self.keyboard {
            Some((tty, _)) if is_ready => tty.read_exact(&mut key).map(|()| Some(key[0])),
            _ => Ok(None),
        }
    }

    pub fn draw(&mut self, top: Option<&Top>, status: &str) -> io::Result<()> {
        // This repaints everything, since the command may have written here too.
        self.size = self.terminal.size()?;
        self.terminal.resize(self.size.into())?;
        self.terminal.draw(|frame| paint(frame, top, status)).map(drop)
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

fn paint(frame: &mut Frame<'_>, top: Option<&Top>, status: &str) {
    let parts = [Constraint::Length(2), Constraint::Fill(1), Constraint::Length(1)];
    let [heading, body, foot] = Layout::vertical(parts).areas(frame.area());
    let title = top.map_or("No samples so far", |top| &top.heading);
    frame.render_widget(Line::from(title).bold(), heading);
    frame.render_widget(Line::from(status).dim(), foot);

    let shown: Vec<_> = top.iter().flat_map(|top| &top.rows).take(body.height.into()).collect();
    let width = |length: fn(&pmc_profile::Row) -> usize, least: u16, most: u16| {
        let longest = shown.iter().map(|row| length(row)).max().unwrap_or(0);
        Constraint::Length(u16::try_from(longest).unwrap_or(most).min(most).max(least))
    };
    let widths = [
        Constraint::Length(5),
        width(|row| row.image.len(), 10, body.width / 5),
        width(|row| row.function.len(), 30, body.width / 2),
        Constraint::Fill(1),
    ];
    let rows = shown.iter().map(|row| {
        let color = match row.share {
            10.0.. => Color::Red,
            5.0.. => Color::Yellow,
            _ => Color::Reset,
        };
        let share = Cell::new(format!("{:5.1}", row.share)).fg(color);
        Row::new(
            [share].into_iter().chain([&*row.image, &row.function, &row.callers].map(Cell::new)),
        )
    });
    let titles = Row::new(["%SAMP", "IMAGE", "FUNCTION", "CALLERS"]).reversed();
    frame.render_widget(Table::new(rows, widths).header(titles), body);
}
