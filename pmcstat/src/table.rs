//! The table of counts, in stock's layout, and the lines that mark its figures.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::os::fd::AsRawFd;

use libpmc::{Reading, Source};
use pmc_cli::Result;

use crate::columns::Column;

/// The digits of the largest count.
const WIDTH_MIN: usize = 20;

pub struct Table {
    out: File,
    lines_since_heading: Option<u16>,
    marks: Vec<String>,
}

impl Table {
    pub fn new(out: File) -> Self {
        Self { out, lines_since_heading: None, marks: Vec::new() }
    }

    /// Prints one line of counts. Marks follow it if they are new, and follow the last line.
    pub fn print(&mut self, columns: &mut [Column], is_last: bool) -> Result<()> {
        if columns.is_empty() {
            return Ok(());
        }
        let figures: Vec<Reading> =
            columns.iter_mut().map(Column::next_figure).collect::<Result<_>>()?;
        let line = |prefix: char, cell: &dyn Fn(usize) -> String| {
            let cells = columns.iter().enumerate().map(|(index, column)| {
                format!(
                    " {:>width$}",
                    cell(index),
                    width = column.heading.chars().count().max(WIDTH_MIN)
                )
            });
            format!("{prefix}{}\n", cells.collect::<String>())
        };

        let mut text = String::new();
        if self
            .lines_since_heading
            .is_none_or(|lines| self.height().is_some_and(|height| lines >= height - 2))
        {
            text += &line('#', &|index| columns[index].heading.clone());
            self.lines_since_heading = Some(0);
        }
        text += &line(' ', &|index| figures[index].value.to_string());
        self.lines_since_heading = self.lines_since_heading.map(|lines| lines.saturating_add(1));

        let marks = marks(columns, &figures);
        if is_last || marks != self.marks {
            text += &marks.concat();
        }
        self.marks = marks;
        Ok(self.out.write_all(text.as_bytes())?)
    }

    /// The lines of the terminal, if the output is one.
    fn height(&self) -> Option<u16> {
        let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        if self.out.is_terminal() {
            // SAFETY: the request writes one `winsize`.
            unsafe { libc::ioctl(self.out.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size) };
        }
        (size.ws_row > 2).then_some(size.ws_row)
    }
}

/// A line for each estimate, then one for each other kind of mark, naming the columns that have it.
fn marks(columns: &[Column], figures: &[Reading]) -> Vec<String> {
    let line = |applies: fn(&Reading) -> bool, text: &str| {
        let marked = columns.iter().zip(figures).filter(|(_, figure)| applies(figure));
        let headings: Vec<_> = marked.map(|(column, _)| column.heading.as_str()).collect();
        (!headings.is_empty()).then(|| format!("# {}: {text}\n", headings.join(", ")))
    };
    let lines = [
        line(
            |figure| figure.source == Source::UserModeOnly,
            "user mode only; to count the kernel too, run as root or set kernel.perf_event_paranoid=1",
        ),
        line(
            |figure| figure.source == Source::ResourceUsage,
            "from resource usage, as perf_event_open is denied for it; run as root or set kernel.perf_event_paranoid=1",
        ),
        line(
            |figure| figure.incomplete,
            "incomplete: a set-user-ID or set-group-ID program, or another user's process, was not counted",
        ),
    ];
    let estimates =
        columns.iter().zip(figures).filter_map(|(column, figure)| match figure.share() {
            1.0 => None,
            0.0 => Some(format!(
                "# {}: not measured, as its turn never came; count for longer\n",
                column.heading
            )),
            // Rounding must not make it look like all of the time, or none.
            share => Some(format!(
                "# {}: estimate, from {:.1}% of the time\n",
                column.heading,
                (share * 100.0).clamp(0.1, 99.9)
            )),
        });
    estimates.chain(lines.into_iter().flatten()).collect()
}
