//! Requests for more than counts and plain samples, which need the module and the CPU to have it.

use pmc_abi::op::{self, Allocate};
use pmc_abi::rules::{check_allocate, check_features};
use pmc_abi::{Caps, Class, Features, Flags};
use pmc_events::Event;

use super::{FreeBsd, Syscall};
use crate::error::IntoError;
use crate::{Abilities, Result};

/// The first optional feature that a request needs, in words that can follow "it cannot".
fn wanted_feature(event: &Event, request: &Allocate) -> Option<&'static str> {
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
    /// The features of the first CPU.
    fn features(&self) -> Result<Features> {
        let cpu = self.machine.active_cpus.first().copied().unwrap_or(0);
        self.call(op::GETFEATURES, Features { cpu, ..Features::default() })
    }

    /// Refuses what the module or the machine lacks, with more of a reason than an error number has.
    pub(super) fn check_features(&self, event: &Event, request: &Allocate) -> Result<()> {
        for (flag, ability, what) in [
            (Flags::USER_STACK, Abilities::COPY_STACKS, "copy stacks"),
            (Flags::OFF_CPU, Abilities::SAMPLE_WAITS, "sample waits"),
        ] {
            (request.flags & flag.bits() != 0).then(|| self.require(ability, what)).transpose()?;
        }
        let Some(what) = wanted_feature(event, request) else { return Ok(()) };
        if !self.has_extensions {
            return Err(super::stock_cannot(what));
        }
        let features = self.features()?;
        (check_allocate(request, &self.machine.cpus())
            .and_then(|_| check_features(request, &features)))
        .map_err(IntoError::into_error)
    }

    /// Whether the machine could count `event` in some mode, if it needs such a feature.
    pub(super) fn has_features_for(&self, event: &Event) -> bool {
        let (caps, class) = (event.caps.bits(), event.class.0);
        let request = Allocate { caps, class, event: event.code, ..Allocate::default() };
        wanted_feature(event, &request).is_none()
            || self.features().is_ok_and(|it| check_features(&request, &it).is_ok())
    }
}
