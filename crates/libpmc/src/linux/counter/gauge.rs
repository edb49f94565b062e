//! One of a counter's targets, and where its figure comes from.

use std::io;
use std::sync::Arc;

use super::group::Member;
use crate::linux::sys::perf::{Counts, Perf};
use crate::linux::target::Process;
use crate::linux::target::usage::Usage;
use crate::linux::watch::Watch;

/// Where a target's running total comes from. A counter adds up the differences between two reads.
pub(crate) enum Gauge {
    Perf(Vec<Perf>),
    Member(Member),
    Usage(Usage),
    /// The last figure of a child that has been reaped.
    Final(u64),
}

impl Default for Gauge {
    fn default() -> Self {
        Self::Final(0)
    }
}

/// A process or a CPU that is being counted.
#[derive(Default)]
pub(crate) struct Target {
    /// Its pid, after those of the ancestors through which it was attached. A CPU or a cgroup has none.
    pub lineage: Vec<i32>,
    /// The only threads of it that count, if there are any.
    pub threads: Vec<i32>,
    /// A process other than the owner.
    pub process: Option<Process>,
    pub gauge: Gauge,
    /// The gauge's figure when the present interval began.
    pub base: Counts,
    /// Set while it is being logged. If the log's events count too, they are read instead of the gauge.
    pub hooked: Option<Vec<Arc<Perf>>>,
    /// Whether it is to be counted from its exec, and the counter has not been started since.
    pub awaits_exec: bool,
    pub watch: Option<Arc<Watch>>,
}

impl Target {
    pub fn pid(&self) -> Option<i32> {
        self.lineage.last().copied()
    }

    pub fn is_alive(&self) -> bool {
        self.process.as_ref().is_none_or(Process::is_alive)
    }

    /// The events since the last call.
    #[inline(always)]
    pub fn advance(&mut self) -> io::Result<Counts> {
        let mut now = Counts::default();
        let stand_ins = self.hooked.as_deref().unwrap_or_default();
        match &self.gauge {
            _ if !stand_ins.is_empty() => now = Perf::read_all(stand_ins)?,
            Gauge::Perf(events) => now = Perf::read_all(events)?,
            Gauge::Member(member) => now = member.read()?,
            Gauge::Usage(usage) => now.events = usage.now()?,
            Gauge::Final(figure) => now.events = *figure,
        }
        let rise = now.combine(self.base, u64::saturating_sub);
        self.base = self.base.combine(now, u64::max);
        Ok(rise)
    }
}
