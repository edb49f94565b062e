//! What FreeBSD's own module cannot do.

use pmc_abi::op::Allocate;
use pmc_abi::{Caps, Class, Flags, Mode};
use pmc_events::Event;

use super::{FreeBsd, Syscall};
use crate::{Error, ErrorKind, Result};

impl<S: Syscall> FreeBsd<S> {
    /// Refuses what stock's module would get wrong, or would refuse without a reason.
    pub(super) fn check_stock_can(&self, event: &Event, request: &Allocate) -> Result<()> {
        let what = if event.class == Class::TSC && request.mode == Mode::ProcessCounting as u32 {
            "count the TSC in process mode"
        } else if event.class == Class::SOFT
            && !event.caps.rings().contains(Caps::USER | Caps::SYSTEM)
        {
            "honour \"usr\" or \"os\" for a software event"
        } else if request.turn() != 0 {
            "multiplex"
        } else if [Mode::ProcessSampling as u32, Mode::SystemSampling as u32]
            .contains(&request.mode)
            && Flags::from_bits_retain(request.flags)
                .contains(Flags::CALLCHAIN | Flags::USERCALLCHAIN)
            && self.syscall.has_invariants()
        {
            "add user call chains without a panic in a kernel with INVARIANTS"
        } else if event.class == Class::IAP
            && event.md.auxiliary_msr != 0
            && event.md.config & 0xFFFF != 0x01B7
        {
            "program this event's extra register"
        } else {
            return Ok(());
        };
        Err(stock_cannot(what))
    }
}

pub(crate) fn stock_cannot(what: &str) -> Error {
    let message =
        format!("FreeBSD's own hwpmc cannot {what}; load this project's hwpmc.ko instead");
    Error::new(ErrorKind::Unsupported, message)
}
