//! Checks of sampling: a sample for each period, and no more.

use std::io::Seek;

use libpmc::{Abilities, Mode, Request};
use pmclog::{Reader, Summary};

use super::{Bench, Checked, Verdict};

/// The work is half a period more, which leaves room for the library's own events.
const PERIODS: u64 = 10;

impl Bench<'_> {
    pub fn sample(&self, period: u64, is_system: bool) -> Checked<String> {
        if !self.pmc.machine().can(Abilities::SAMPLE_OWNER) && !is_system {
            return Err(Verdict::Skipped(
                "FreeBSD's own hwpmc logs no samples of a counter's owner; load this project's hwpmc.ko".into(),
            ));
        }
        let cpu = self.cpus[self.cpus.len() - 1];
        self.subject.pin(cpu);
        let mut file = tempfile::tempfile().map_err(|error| {
            Verdict::Skipped(format!("cannot make a file for the log: {error}; set TMPDIR"))
        })?;
        let log = self.pmc.open_log(&file)?;
        let counter = self.allocate(|event| match is_system {
            true => Request::new(event, Mode::SystemSampling).cpu(cpu).count(period),
            false => Request::new(event, Mode::ProcessSampling).count(period),
        })?;
        counter.start()?;
        self.subject.nap();
        let rounds_in_half = period / 2 / self.probe.events_in(1);
        for _ in 0..=2 * PERIODS {
            self.subject.run(self.probe.work, rounds_in_half)?;
        }
        self.subject.nap();
        counter.stop()?;
        let is_crowded = counter.read().is_ok_and(|reading| reading.share() < 1.0);
        log.close()?;
        drop(log);

        file.rewind()?;
        let (mut reader, mut summary) = (Reader::new(file), Summary::default());
        let damaged = |error| Verdict::Error(format!("the log is damaged: {error}"));
        while let Some((_, _, record)) = reader.next_record().map_err(damaged)? {
            summary.add(&record);
        }
        let found = summary.counter(counter.id());
        let samples = found.map_or(0, |it| it.samples_logged);
        // An overflow whose interrupt never came is counted as lost too, and a busy machine
        // does not explain the loss of most.
        let is_overrun = found.is_some_and(|it| (1..samples).contains(&it.samples_lost));
        if is_crowded || is_overrun || found.is_some_and(|it| it.throttled > 0) {
            return Err(Verdict::Skipped(
                "samples were throttled, lost or crowded out; run this on a quiet machine".into(),
            ));
        }
        // Other processes add to a CPU's events. Only our logs say by how many.
        let (is_right, due) = match found.and_then(|it| it.totals) {
            _ if !is_system => (samples == PERIODS, PERIODS.to_string()),
            Some(totals) => {
                let due = (totals.events / period).max(PERIODS);
                (samples >= PERIODS && samples.abs_diff(due) <= 1, due.to_string())
            }
            None => (samples >= PERIODS, format!("{PERIODS} or more")),
        };
        let text = format!("{samples} samples for {due} periods of {period}");
        if is_right { Ok(text) } else { Err(Verdict::Failed(text)) }
    }
}
