//! The reason behind an error number, from the call that returned it.

use std::io;

use pmc_abi::rules::{Refusal, check_allocate, check_target};
use pmc_abi::{Errno, op};
use zerocopy::FromBytes;

use crate::error::IntoError;
use crate::{Error, ErrorKind, Machine};

pub(super) fn explain(machine: &Machine, operation: u32, argument: &[u8], errno: Errno) -> Error {
    if errno == Errno::ENOSYS {
        return Error::new(ErrorKind::NoDriver, "hwpmc has been unloaded; run `kldload hwpmc`");
    }
    let certain = broken_rule(machine, operation, argument);
    let mut reasons = certain.iter().chain(likely_reasons(operation));
    match reasons.find(|reason| reason.errno() == errno) {
        Some(reason) => reason.into_error(),
        None => Error::system("hwpmc refused", io::Error::from_raw_os_error(errno.0)),
    }
}

/// The rule that the arguments themselves break, if any.
fn broken_rule(machine: &Machine, operation: u32, argument: &[u8]) -> Option<Refusal> {
    match operation {
        op::PMCALLOCATE => {
            check_allocate(&op::Allocate::read_from_bytes(argument).ok()?, &machine.cpus()).err()
        }
        op::PMCATTACH | op::ATTACHONEXEC | op::PMCDETACH => {
            let attach = op::Attach::read_from_bytes(argument).ok()?;
            check_target(attach.id.mode(), attach.pid).err()
        }
        op::GETPMCINFO | op::PMCADMIN => {
            machine.cpus().check(u32::read_from_prefix(argument).ok()?.0).err()
        }
        _ => None,
    }
}

/// What each error number means for an operation whose arguments are in order.
fn likely_reasons(operation: u32) -> &'static [Refusal] {
    use Refusal::*;
    match operation {
        op::GETMODULEVERSION => &[BadVersion],
        op::PMCADMIN => &[AdminDenied, NoSuchRow, RowInUse],
        op::PMCALLOCATE => &[NoFreeRow, MissingCapability, SystemModeDenied],
        op::PMCATTACH | op::ATTACHONEXEC => {
            &[NoSuchCounter, NoSuchProcess, AlreadyAttached, TargetRowTaken, TargetDenied]
        }
        op::PMCDETACH => &[NotAttached, NotATarget],
        op::PMCSTART => &[NoSuchCounter, TargetsGone, NoLog, TargetRowTaken],
        op::PMCSTOP => &[NeverStarted, NotAnOwner],
        _ => &[NoSuchCounter, NotAnOwner, Running],
    }
}
