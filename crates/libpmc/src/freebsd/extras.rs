//! Requests for more than counts and plain samples, which need the module and the CPU to have it.

use pmc_abi::op::{self, Allocate};
use pmc_abi::rules::{check_allocate, check_features};
use pmc_abi::{Caps, Class, Features, Flags};
use pmc_events::Event;

use super::{FreeBsd, Syscall};
use crate::error::IntoError;
use crate::{Error, ErrorKind, Result};

/// The extension level that has them.
const LEVEL: u32 = 2;

/// What a request wants of that kind, as the end of "it cannot".
fn extra(event: &Event, request: &Allocate) -> Option<&'static str> {
    let flags = Flags::from_bits_retain(request.flags);
    let wishes = [
        (event.caps.contains(Caps::PRECISE), "take precise samples"),
        (event.efficient.is_some(), "tell a hybrid CPU's kinds of core apart"),
        (event.class == Class::ENERGY || flags.contains(Flags::ENERGY), "measure energy"),
        (flags.contains(Flags::BRANCHES), "record branches"),
        (flags.contains(Flags::SAMPLE_COUNTS), "add counts to samples"),
        (flags.contains(Flags::OVERFLOWS_ONLY), "count overflows without sampling"),
        (flags.contains(Flags::ROTATES), "end turns on an event's overflows"),
    ];
    wishes.into_iter().find_map(|(is_wanted, what)| is_wanted.then_some(what))
}

impl<S: Syscall> FreeBsd<S> {
    /// What one CPU has. A module that cannot say has none of it.
    pub(super) fn features(&self, cpu: u32) -> Result<Features> {
        let none = Features { cpu, ..Features::default() };
        if self.level < LEVEL { Ok(none) } else { self.call(op::GETFEATURES, none) }
    }

    /// Refuses what the module or the machine lacks, with more of a reason than an error number has.
    pub(super) fn check_extras(&self, event: &Event, request: &Allocate) -> Result<()> {
        let Some(what) = extra(event, request) else { return Ok(()) };
        if self.machine.is_stock {
            return Err(super::stock_cannot(what));
        }
        if self.level < LEVEL {
            let message =
                format!("the loaded hwpmc is too old to {what}; load this release's hwpmc.ko");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let features = self.features(self.machine.active_cpus.first().copied().unwrap_or(0))?;
        (check_allocate(request, &self.machine.cpus())
            .and_then(|_| check_features(request, &features)))
        .map_err(IntoError::into_error)
    }

    /// Whether the machine could count `event` in some mode, as far as these go.
    pub(super) fn has_extras_for(&self, event: &Event) -> bool {
        let request = Allocate {
            caps: event.caps.bits(),
            class: event.class.0,
            event: event.code,
            ..Allocate::default()
        };
        let features = || self.features(self.machine.active_cpus.first().copied().unwrap_or(0));
        extra(event, &request).is_none()
            || self.level >= LEVEL
                && features().is_ok_and(|it| check_features(&request, &it).is_ok())
    }
}
