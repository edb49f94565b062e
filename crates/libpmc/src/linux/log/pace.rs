//! How a counter's periods are laid over its threads, so that short ones get their share of samples.
//!
//! An inherited event starts a new period in each thread and on each CPU, and what is left of that
//! period at the thread's exit gives no sample. A process that is shorter than a period is never seen.

use perf_event_open_sys::bindings as sys;

use crate::linux::sys::perf::Config;

#[derive(Clone, Copy, Default)]
pub(super) struct Pace {
    /// Whether one event on each CPU samples whatever runs there, so that a period goes on from one
    /// thread into the next. The samples of other processes are dropped.
    pub is_by_cpu: bool,
    /// Whether the threads' sampling events report their mappings, forks and exits too.
    pub is_own_tracker: bool,
    /// The kernel's period. If it is shorter than `period`, only some of its samples are kept.
    pub step: u64,
    pub period: u64,
}

/// `config`, for an event that covers a whole CPU.
pub(super) fn for_cpu(config: &Config) -> Config {
    let mut config = config.clone();
    if (config.pmu, config.config)
        == (sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_TASK_CLOCK.into())
    {
        config.config = sys::PERF_COUNT_SW_CPU_CLOCK.into();
    }
    config
}

impl Pace {
    /// How many periods end in `steps` more of the kernel's samples. The rest is carried in `credit`.
    pub fn periods(self, steps: u64, credit: &mut u64) -> u64 {
        if self.step == self.period {
            return steps;
        }
        let events = credit.saturating_add(steps.saturating_mul(self.step));
        *credit = events % self.period;
        events / self.period
    }
}
