//! Printing a run's counts, at each interval and at its end, in the form that was asked for.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant, SystemTime};

use pmc_cli::Result;
use serde_json::{Value, json};

use crate::columns::{self, Column};
use crate::data::{self, Data};
use crate::figure::{Figure, marks};
use crate::follow::End;
use crate::options::{Format, Options};
use crate::summary::Summary;
use crate::table::Table;
use crate::threads::Tally;

const CSV_COLUMNS: &[&str] =
    &["kind", "elapsed_ns", "timestamp", "pid", "tid", "command", "exit_status"];

pub struct Printer<'a> {
    out: File,
    options: &'a Options,
    table: Table,
    data: Data,
    began: Instant,
    /// How far into the run the last interval ended, if one has.
    last_line: Option<Duration>,
}

impl<'a> Printer<'a> {
    pub fn new(out: File, options: &'a Options, began: Instant) -> Self {
        let data = Data::new(options.format, CSV_COLUMNS);
        Self { out, options, table: Table::default(), data, began, last_line: None }
    }

    pub fn interval(&mut self, columns: &mut [Column]) -> Result<()> {
        self.line(columns, self.began.elapsed(), false)
    }

    fn line(&mut self, columns: &mut [Column], elapsed: Duration, is_last: bool) -> Result<()> {
        let length = elapsed.saturating_sub(self.last_line.replace(elapsed).unwrap_or_default());
        let figures = columns::figures(columns, self.options.total, |column| {
            column.next_figure(length, elapsed)
        })?;
        if self.options.format == Format::Text {
            let time = self.options.timestamps.then_some(elapsed);
            return self.table.print(&self.out, &figures, time, is_last);
        }
        self.data.write(&self.out, &self.object("interval", &figures, elapsed))
    }

    fn object(&self, kind: &str, figures: &[Figure], elapsed: Duration) -> Value {
        let mut object = json!({
            "kind": kind,
            "elapsed_ns": elapsed.as_nanos() as u64,
            "counters": figures.iter().map(data::counter).collect::<Value>(),
        });
        if self.options.timestamps {
            object["timestamp"] =
                json!(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64());
        }
        object
    }

    /// Prints all that is left, once the counters have stopped.
    pub fn finish(
        mut self,
        columns: &mut [Column],
        end: &End,
        summary: Option<Summary>,
        tally: Option<&Tally>,
    ) -> Result<()> {
        let (options, is_text) = (self.options, self.options.format == Format::Text);
        let is_table = is_text && summary.is_none() && tally.is_none();
        if is_table || self.last_line.is_some() {
            self.line(columns, end.elapsed, is_table)?;
        }
        if is_table {
            return Ok(());
        }
        let counted = columns::figures(columns, options.total, |column| column.total(end.elapsed))?;
        let threads = tally.map(|tally| tally.threads(columns, &counted)).transpose()?;
        let figures = match &summary {
            Some(summary) => summary.figures(counted, end),
            None => counted,
        };
        if is_text {
            let mut text = threads.map(|threads| threads.text()).unwrap_or_default();
            text += &match &summary {
                Some(summary) => summary.text(&figures, end, options, &self.out),
                None => marks(&figures).concat(),
            };
            return Ok(self.out.write_all(text.as_bytes())?);
        }
        for thread in threads.iter().flat_map(|threads| threads.each()) {
            let more = json!({ "pid": thread.pid, "tid": thread.tid, "command": thread.program });
            let object = data::with(self.object("thread", &thread.figures, end.elapsed), more);
            self.data.write(&self.out, &object)?;
        }
        let more = json!({
            "command": options.command_line(),
            "exit_status": end.status(),
            "not_counted": summary.map_or(json!([]), |summary| summary.not_counted()),
        });
        self.data.write(&self.out, &data::with(self.object("total", &figures, end.elapsed), more))
    }
}
