//! A bar on the terminal while a long log is read.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A log that is read sooner than this gets no bar.
const PATIENCE: Duration = Duration::from_millis(200);
/// The bytes between two looks at the clock.
const STEP: u64 = 1 << 20;

pub struct Progress {
    /// The log's length, if it is to have a bar.
    length: Option<u64>,
    began: Instant,
    next: u64,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new(log: &File, is_wanted: bool) -> Self {
        let is_shown = is_wanted && io::stderr().is_terminal();
        let file = log.metadata().ok().filter(|file| file.is_file() && is_shown);
        Self { length: file.map(|file| file.len()), began: Instant::now(), next: STEP, bar: None }
    }

    pub fn reach(&mut self, offset: u64) {
        let Some(length) = self.length.filter(|_| offset >= self.next) else { return };
        self.next = offset + STEP;
        if self.began.elapsed() >= PATIENCE {
            let new = || {
                let template = "reading the log {wide_bar} {bytes}/{total_bytes}";
                let style = ProgressStyle::with_template(template).expect("the template is valid");
                ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
            };
            self.bar.get_or_insert_with(new).set_position(offset);
        }
    }
}
