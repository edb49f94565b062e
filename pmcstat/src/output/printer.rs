//! Printing a run's counts, at each interval and at its end, in the form that was asked for.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant, SystemTime};

use pmc_cli::{Result, as_text, exit_status};
use pmc_measure::metrics::{Metrics, Worked};
use pmc_measure::usage::End;
use pmc_measure::{Column, Figure, Summary, ThreadCounts};
use serde_json::{Value, json};

use super::data::{self, Data};
use super::marks::marks;
use super::style::Style;
use super::table::{self, Table};
use super::{metrics, summary};
use crate::plan::{Count, Counting, Format, command_line};
use crate::stream::Stream;

/// What the counts are made into, besides being printed.
pub struct Overview {
    pub summary: Option<Summary>,
    pub metrics: Metrics,
}

const CSV_COLUMNS: &[&str] = &[
    "kind",
    "elapsed_ns",
    "timestamp",
    "pid",
    "tid",
    "command",
    "exit_status",
    "thread",
    "domain",
    "reason",
];

pub struct Printer<'a> {
    out: Stream<File>,
    plan: &'a Count,
    overview: Overview,
    table: Table,
    data: Data,
    /// The marks that the metrics of the last interval had.
    notes: Vec<String>,
    began: Instant,
    /// How far into the run the last interval ended, if one has.
    last_line: Option<Duration>,
}

impl<'a> Printer<'a> {
    pub fn new(out: File, plan: &'a Count, overview: Overview, began: Instant) -> Self {
        let mut out = Stream::new(out);
        out.deadline = plan.duration.map(|duration| began + duration);
        let data = Data::new(plan.counting.format, CSV_COLUMNS);
        Self {
            out,
            plan,
            overview,
            notes: Vec::new(),
            table: Table::default(),
            data,
            began,
            last_line: None,
        }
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
        let each = columns
            .iter_mut()
            .map(|column| column.next_figure(length, elapsed))
            .collect::<pmc_measure::Result<Vec<_>>>()?;
        let (figures, metrics) = self.figures(columns, &each, length);
        if self.plan.counting.format != Format::Text {
            let object = self.object("interval", &figures, &metrics, elapsed);
            return self.data.write(&mut self.out, &object);
        }
        let time = self.plan.timestamps.then_some(elapsed);
        self.table.print(&mut self.out, &figures, time, is_last)?;
        if metrics.is_empty() {
            return Ok(());
        }
        let (style, start) =
            (Style::of(&self.out.file), time.map(|time| format!(" {:>12}", time.as_millis())));
        let (mut text, notes) = metrics::text(&metrics, &start.unwrap_or_default(), style);
        if is_last || notes != self.notes {
            text += &style.notes(&notes);
        }
        self.notes = notes;
        if let Some((meaning, command)) = metrics::advice(&metrics, self.plan).filter(|_| is_last) {
            text += &format!("\n{}\nTo see where: {}\n", as_text(&meaning), as_text(&command));
        }
        Ok(self.out.write_all(text.as_bytes())?)
    }

    /// The counts to print, from a figure for each column, and the metrics over `length`. Text leaves out
    /// the counts that only the metrics need.
    fn figures(
        &self,
        columns: &[Column],
        each: &[Figure],
        length: Duration,
    ) -> (Vec<Figure>, Vec<Worked>) {
        let Counting { total, format, .. } = self.plan.counting;
        let figures = pmc_measure::sums(columns, each, total, |it| {
            !it.is_for_metrics || format != Format::Text
        });
        (figures, self.overview.metrics.work_out(columns, each, length))
    }

    fn object(
        &self,
        kind: &str,
        figures: &[Figure],
        metrics: &[Worked],
        elapsed: Duration,
    ) -> Value {
        let mut object = json!({
            "kind": kind,
            "elapsed_ns": elapsed.as_nanos() as u64,
            "counters": figures.iter().map(data::counter).collect::<Value>(),
        });
        if !metrics.is_empty() {
            object["metrics"] = metrics.iter().map(|it| metrics::object(it, metrics)).collect();
        }
        if let Some((meaning, command)) = metrics::advice(metrics, self.plan) {
            object["advice"] = json!({ "meaning": meaning, "command": command });
        }
        if let Some((kind, name)) = &self.plan.service {
            let lists =
                object.as_object_mut().into_iter().flatten().filter_map(|it| it.1.as_array_mut());
            lists.flatten().for_each(|it| it["scope"] = json!(kind.word()));
            object["target"] = json!(name);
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
        per_thread: Option<&ThreadCounts>,
    ) -> Result<()> {
        let summary = self.overview.summary.take();
        let (plan, is_text) = (self.plan, self.plan.counting.format == Format::Text);
        let is_table = is_text && summary.is_none() && per_thread.is_none();
        if is_table || self.last_line.is_some() {
            self.line(columns, end.elapsed, is_table)?;
        }
        if is_table {
            return Ok(());
        }
        let each = columns
            .iter()
            .map(|column| column.total(end.elapsed))
            .collect::<pmc_measure::Result<Vec<_>>>()?;
        let (counted, metrics) = self.figures(columns, &each, end.elapsed);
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
            let object = data::with(self.object("thread", &thread.figures, &[], end.elapsed), more);
            self.data.write(&mut self.out, &object)?;
        }
        let more = json!({
            "command": command_line(&plan.command),
            "exit_status": exit_status(end),
            "not_counted": summary::not_counted(summary.as_ref()),
        });
        let object = data::with(self.object("total", &figures, &metrics, end.elapsed), more);
        self.data.write(&mut self.out, &object)
    }
}
