//! The table of counts, in stock's layout.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;

use pmc_cli::{Result, as_text};
use pmc_measure::{Figure, Thread, Unit};

use super::marks::marks;
use crate::stream::Stream;

/// The digits of the largest count.
const WIDTH_MIN: usize = 20;

#[derive(Default)]
pub struct Table {
    lines_since_heading: Option<u16>,
    marks: Vec<String>,
}

/// `text`, right-aligned under a figure's heading.
fn cell(figure: &Figure, text: impl std::fmt::Display) -> String {
    format!(" {text:>width$}", width = figure.heading.chars().count().max(WIDTH_MIN))
}

impl Table {
    /// Prints one line of counts, after the `time` if there is one. Marks follow it if they are new,
    /// and follow the last line.
    pub fn print(
        &mut self,
        out: &mut Stream<File>,
        figures: &[Figure],
        time: Option<Duration>,
        is_last: bool,
    ) -> Result<()> {
        if figures.is_empty() {
            return Ok(());
        }
        let mut text = String::new();
        let is_full = |lines| height(&out.file).is_some_and(|height| lines >= height - 2);
        if self.lines_since_heading.is_none_or(is_full) {
            text += if time.is_some() { "#     time-ms" } else { "#" };
            text.extend(figures.iter().map(|figure| cell(figure, as_text(&figure.heading))));
            text += "\n";
            self.lines_since_heading = Some(0);
        }
        text += &time.map_or(" ".to_owned(), |time| format!(" {:>12}", time.as_millis()));
        text.extend(figures.iter().map(|figure| cell(figure, figure.value)));
        text += "\n";
        self.lines_since_heading = self.lines_since_heading.map(|lines| lines.saturating_add(1));

        for figure in figures.iter().filter(|figure| figure.unit == Unit::Microjoules) {
            let (heading, joules) = (as_text(&figure.heading), pmc_profile::joules(figure.value));
            text += &format!("# {heading}: {joules} J, with each package counted once\n");
        }
        let domain = |it: &Figure| {
            Some(format!("# {}: counted once for {}\n", as_text(&it.heading), it.domain?))
        };
        let marks = Vec::from_iter(figures.iter().filter_map(domain).chain(marks(figures)));
        if is_last || marks != self.marks {
            text += &marks.concat();
        }
        self.marks = marks;
        Ok(out.write_all(text.as_bytes())?)
    }
}

/// The table of `--per-thread`: a line of digits for each thread. Every other line starts with `#`.
pub fn of_threads(threads: &[Thread], totals: &[Figure]) -> String {
    let line = |start: String, text: &dyn Fn(usize) -> String| {
        let cells = totals.iter().enumerate().map(|(place, total)| cell(total, text(place)));
        format!("{start}{}\n", cells.collect::<String>())
    };
    let mut text = line(format!("#{:>9} {:>9}", "pid", "tid"), &|it| as_text(&totals[it].heading));
    for process in threads.chunk_by(|a, b| a.pid == b.pid) {
        let mut above = None;
        for Thread { pid, tid, figures, program, name } in process {
            // A program's first thread has its name, or the start of that.
            let own = name.as_ref().filter(|name| {
                process.len() > 1 && program.as_ref().is_none_or(|it| !it.starts_with(*name))
            });
            let title = Vec::from_iter(program.iter().chain(own).map(|it| as_text(it))).join(": ");
            if !title.is_empty() && above.as_ref() != Some(&title) {
                text += &format!("# {}\n", above.insert(title));
            }
            text += &line(format!(" {pid:>9} {tid:>9}"), &|place| figures[place].value.to_string());
        }
    }
    let unclaimed = |place: usize| {
        let shared: u64 = threads.iter().map(|thread| thread.figures[place].value).sum();
        totals[place].value.saturating_sub(shared)
    };
    if (0..totals.len()).any(|place| unclaimed(place) > 0) {
        text += &line(format!("# {:<18}", "in no line above"), &|it| unclaimed(it).to_string());
    }
    text + &line(format!("# {:<18}", "total"), &|place| totals[place].value.to_string())
}

/// The lines of the terminal, if the output is one.
fn height(out: &File) -> Option<u16> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    if out.is_terminal() {
        // SAFETY: the request writes one `winsize`.
        unsafe { libc::ioctl(out.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size) };
    }
    (size.ws_row > 2).then_some(size.ws_row)
}
