//! `--per-thread`: each thread's share of the counts, added up from the log.

use std::collections::{BTreeMap, HashMap};

use libpmc::{Pmc, Request};
use pmc_cli::{Failure, Result, Status, as_text};
use pmclog::Record;

use crate::columns::Column;
use crate::figure::Figure;
use crate::table::cell;

#[derive(Default)]
pub struct Tally {
    /// By pid and thread, then by counter.
    counts: BTreeMap<(i32, u32), HashMap<u32, u64>>,
    programs: HashMap<i32, String>,
    lost: u64,
}

pub struct Thread {
    pub pid: i32,
    pub tid: u32,
    pub program: Option<String>,
    pub figures: Vec<Figure>,
}

pub struct Threads {
    threads: Vec<Thread>,
    totals: Vec<Figure>,
}

/// Makes `request` log each thread's share, where that is exact.
pub fn request(pmc: &Pmc, event: &str, request: Request, what: &str) -> Result<Request> {
    let why = if pmc.machine().is_stock {
        "the loaded hwpmc is FreeBSD's own, which misses a thread's first turn on a CPU; load this project's"
    } else if cfg!(target_os = "linux")
        && pmc.event(event).is_ok_and(|event| event.class.is_hardware())
    {
        "Linux does not say whether a thread had a hardware counter all the time; sample the event with -P"
    } else {
        return Ok(request.multiplex(false).log_threads());
    };
    Err(Failure::new(Status::Unavailable, format!("{what}: {why}")))
}

impl Tally {
    pub fn add(&mut self, record: &Record<'_>) {
        match *record {
            Record::ProcCsw { id, pid, tid, value } => {
                *self.counts.entry((pid, tid)).or_default().entry(id.0).or_default() += value;
            }
            Record::Attach { pid, path, .. } | Record::ProcExec { pid, path, .. } => {
                let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
                self.programs.insert(pid, String::from_utf8_lossy(name).into_owned());
            }
            Record::ProcFork { parent, child } => {
                self.programs.extend(self.programs.get(&parent).cloned().map(|name| (child, name)));
            }
            Record::LostRecords { records } => self.lost += records,
            _ => {}
        }
    }

    /// Shares out `totals`, of which each of `columns` has one.
    pub fn threads(&self, columns: &[Column], totals: &[Figure]) -> Result<Threads> {
        if self.lost > 0 {
            let message = format!(
                "cannot give exact counts per thread: the log has lost {} records; {}",
                self.lost,
                crate::closing::MORE_ROOM
            );
            return Err(Failure::new(Status::System, message));
        }
        let shared: Vec<_> =
            columns.iter().zip(totals).filter(|(column, _)| column.per_thread).collect();
        let thread = |(&(pid, tid), counts): (&(i32, u32), &HashMap<u32, u64>)| {
            let figures = shared.iter().map(|&(column, total)| Figure {
                value: counts.get(&column.counter.id().0).copied().unwrap_or(0),
                ..total.clone()
            });
            Thread {
                pid,
                tid,
                program: self.programs.get(&pid).cloned(),
                figures: figures.collect(),
            }
        };
        Ok(Threads {
            threads: self.counts.iter().map(thread).collect(),
            totals: shared.iter().map(|&(_, total)| total.clone()).collect(),
        })
    }
}

impl Threads {
    pub fn each(&self) -> &[Thread] {
        &self.threads
    }

    /// A line of digits for each thread. Every other line starts with `#`.
    pub fn text(&self) -> String {
        let line = |start: String, text: &dyn Fn(usize) -> String| {
            let cells =
                self.totals.iter().enumerate().map(|(place, total)| cell(total, text(place)));
            format!("{start}{}\n", cells.collect::<String>())
        };
        let heading = |place: usize| as_text(&self.totals[place].heading);
        let mut text = line(format!("#{:>9} {:>9}", "pid", "tid"), &heading);
        for process in self.threads.chunk_by(|a, b| a.pid == b.pid) {
            text.extend(process[0].program.iter().map(|name| format!("# {}\n", as_text(name))));
            for Thread { pid, tid, figures, .. } in process {
                text +=
                    &line(format!(" {pid:>9} {tid:>9}"), &|place| figures[place].value.to_string());
            }
        }
        let rest = |place: usize| {
            let shared: u64 = self.threads.iter().map(|thread| thread.figures[place].value).sum();
            self.totals[place].value.saturating_sub(shared)
        };
        if (0..self.totals.len()).any(|place| rest(place) > 0) {
            text +=
                &line(format!("# {:<18}", "in no line above"), &|place| rest(place).to_string());
        }
        text + &line(format!("# {:<18}", "total"), &|place| self.totals[place].value.to_string())
    }
}
