//! Printing a run's counts, at each interval and at its end, in the form that was asked for.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant, SystemTime};

use pmc_cli::{Result, exit_status};
use pmc_measure::usage::End;
use pmc_measure::{Column, Figure, Summary, ThreadCounts};
use serde_json::{Value, json};

use super::data::{self, Data};
use super::marks::marks;
use super::summary;
use super::table::{self, Table};
use crate::plan::{Count, Format, command_line};
use crate::stream::Stream;

const CSV_COLUMNS: &[&str] =
    &["kind", "elapsed_ns", "timestamp", "pid", "tid", "command", "exit_status", "thread"];

pub struct Printer<'a> {
    out: Stream<File>,
    plan: &'a Count,
    table: Table,
    data: Data,
    began: Instant,
    /// How far into the run the last interval ended, if one has.
    last_line: Option<Duration>,
}

impl<'a> Printer<'a> {
    pub fn new(out: File, plan: &'a Count, began: Instant) -> Self {
        let mut out = Stream::new(out);
        out.deadline = plan.duration.map(|duration| began + duration);
        let data = Data::new(plan.counting.format, CSV_COLUMNS);
        Self { out, plan, table: Table::default(), data, began, last_line: None }
    }

    pub fn interval(&mut self, columns: &mut [Column]) -> Result<()> {
        self.line(columns, self.began.elapsed(), false)
    }

    /// From now on, a reader that has stalled is given up.
    pub fn hurry(&mut self) {
        self.out.deadline = Some(self.began);
    }

    fn line(&mut self, columns: &mut [Column], elapsed: Duration, is_last: bool) -> Result<()> {
        let length = elapsed.saturating_sub(self.last_line.replace(elapsed).unwrap_or_default());
        let figures = pmc_measure::figures(columns, self.plan.counting.total, |column| {
            column.next_figure(length, elapsed)
        })?;
        if self.plan.counting.format == Format::Text {
            let time = self.plan.timestamps.then_some(elapsed);
            return self.table.print(&mut self.out, &figures, time, is_last);
        }
        let object = self.object("interval", &figures, elapsed);
        self.data.write(&mut self.out, &object)
    }

    fn object(&self, kind: &str, figures: &[Figure], elapsed: Duration) -> Value {
        let mut object = json!({
            "kind": kind,
            "elapsed_ns": elapsed.as_nanos() as u64,
            "counters": figures.iter().map(data::counter).collect::<Value>(),
        });
        if let Some((kind, name)) = &self.plan.service {
            object["target"] = json!(name);
            object["counters"]
                .as_array_mut()
                .into_iter()
                .flatten()
                .for_each(|it| it["scope"] = json!(kind.word()));
        }
        if self.plan.timestamps {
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
        per_thread: Option<&ThreadCounts>,
    ) -> Result<()> {
        let (plan, is_text) = (self.plan, self.plan.counting.format == Format::Text);
        let is_table = is_text && summary.is_none() && per_thread.is_none();
        if is_table || self.last_line.is_some() {
            self.line(columns, end.elapsed, is_table)?;
        }
        if is_table {
            return Ok(());
        }
        let counted =
            pmc_measure::figures(columns, plan.counting.total, |column| column.total(end.elapsed))?;
        let threads = per_thread.map(|counts| counts.share_out(columns, &counted)).transpose()?;
        let figures = match &summary {
            Some(summary) => summary.figures(counted, end),
            None => counted,
        };
        if is_text {
            let mut text =
                threads.map(|(each, all)| table::of_threads(&each, &all)).unwrap_or_default();
            text += &match &summary {
                Some(summary) => summary::text(summary, &figures, end, plan, &self.out.file),
                None => marks(&figures).concat(),
            };
            return Ok(self.out.write_all(text.as_bytes())?);
        }
        for thread in threads.iter().flat_map(|(each, _)| each) {
            let more = json!({ "pid": thread.pid, "tid": thread.tid, "command": thread.program, "thread": thread.name });
            let object = data::with(self.object("thread", &thread.figures, end.elapsed), more);
            self.data.write(&mut self.out, &object)?;
        }
        let more = json!({
            "command": command_line(&plan.command),
            "exit_status": exit_status(end),
            "not_counted": summary::not_counted(summary.as_ref()),
        });
        let object = data::with(self.object("total", &figures, end.elapsed), more);
        self.data.write(&mut self.out, &object)
    }
}
