//! What FreeBSD's own module cannot do.

use pmc_abi::op::Allocate;
use pmc_abi::pmu::is_of_perf_metrics;
use pmc_abi::{Caps, Class, Flags, Mode};
use pmc_events::Event;

use super::{FreeBsd, Syscall};
use crate::{Abilities, Error, Result};

impl<S: Syscall> FreeBsd<S> {
    /// Refuses to do `what` if the module lacks the ability.
    pub(super) fn require(&self, ability: Abilities, what: &str) -> Result<()> {
        if self.machine.can(ability) { Ok(()) } else { Err(stock_cannot(what)) }
    }

    /// Refuses what stock's module would get wrong, or would refuse without a reason.
    pub(super) fn check_stock_can(&self, event: &Event, request: &Allocate) -> Result<()> {
        let (mode, flags) = (Mode::from_raw(request.mode), Flags::from_bits_retain(request.flags));
        let what = if self.has_extensions {
            return Ok(());
        } else if event.class == Class::TSC && mode == Some(Mode::ProcessCounting) {
            "count the TSC in process mode"
        } else if event.class == Class::SOFT
            && !event.caps.rings().contains(Caps::USER | Caps::SYSTEM)
        {
            "honour \"usr\" or \"os\" for a software event"
        } else if event.is_shared() && !event.name.is_empty() {
            "count a counter that CPUs share only once"
        } else if event.class == Class::IAF && is_of_perf_metrics(event.md.config) {
            "read PERF_METRICS"
        } else if request.turn() != 0 {
            "multiplex"
        } else if mode.is_some_and(Mode::is_sampling)
            && flags.contains(Flags::CALLCHAIN | Flags::USERCALLCHAIN)
            && self.syscall.has_invariants()
        {
            "add user call chains without a panic in a kernel with INVARIANTS"
        } else if event.class == Class::IAP
            && event.md.auxiliary_msr != 0
            && event.md.config & 0xFFFF != 0x01B7
        {
            "program this event's extra register"
        } else if event.class == Class::IAP && event.md.config > u32::MAX.into() {
            "program this event's extended unit mask"
        } else if self.machine.cpu.is_some_and(|cpu| cpu.needs_pair(event)) {
            "merge the pair of counters that this event needs"
        } else {
            return Ok(());
        };
        Err(stock_cannot(what))
    }
}

pub(crate) fn stock_cannot(what: &str) -> Error {
    let remedy = "load this project's hwpmc.ko instead";
    Error::unsupported(format!("FreeBSD's own hwpmc cannot {what}"), remedy)
}
