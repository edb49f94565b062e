//! Each thread's share of the counts, added up from the log.

use std::collections::{BTreeMap, HashMap};

use libpmc::ErrorKind;
use pmclog::Record;

use crate::column::Column;
use crate::error::{Error, Result};
use crate::figure::Figure;
use crate::machine::ENLARGE_LOG;

/// What a log's context-switch records add up to.
#[derive(Default)]
pub struct ThreadCounts {
    /// By pid and thread, then by counter.
    counts: BTreeMap<(i32, u32), HashMap<u32, u64>>,
    programs: HashMap<i32, String>,
    /// Each thread's last name.
    names: HashMap<u32, String>,
    lost: u64,
}

/// One thread's counts.
pub struct Thread {
    /// Its process.
    pub pid: i32,
    /// Its thread id.
    pub tid: u32,
    /// The name of the process's program, if the log gives it.
    pub program: Option<String>,
    /// Its own name, if the log gives it.
    pub name: Option<String>,
    /// Its share of each total.
    pub figures: Vec<Figure>,
}

impl ThreadCounts {
    /// Takes in the next record of the log.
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
            Record::ThreadCreate { tid, name, .. } => {
                _ = self.names.insert(tid, String::from_utf8_lossy(name).into_owned())
            }
            Record::LostRecords { records } => self.lost += records,
            _ => {}
        }
    }

    /// Shares out `totals`, of which each of `columns` has one. It returns the threads, and the
    /// totals that they have a share of.
    pub fn share_out(
        &self,
        columns: &[Column],
        totals: &[Figure],
    ) -> Result<(Vec<Thread>, Vec<Figure>)> {
        if self.lost > 0 {
            let cause = format!("the log has lost {} records", self.lost);
            let error = Error::new(ErrorKind::System, "cannot give exact counts per thread", cause);
            return Err(Error { remedy: Some(ENLARGE_LOG.to_owned()), ..error });
        }
        let shared: Vec<_> =
            columns.iter().zip(totals).filter(|(column, _)| column.per_thread).collect();
        let thread = |(&(pid, tid), counts): (&(i32, u32), &HashMap<u32, u64>)| {
            let figures = shared.iter().map(|&(column, total)| Figure {
                value: counts.get(&column.counter.id().0).copied().unwrap_or(0),
                ..total.clone()
            });
            let program = self.programs.get(&pid).cloned();
            Thread {
                pid,
                tid,
                program,
                name: self.names.get(&tid).cloned(),
                figures: figures.collect(),
            }
        };
        let totals = shared.iter().map(|&(_, total)| total.clone()).collect();
        Ok((self.counts.iter().map(thread).collect(), totals))
    }
}
