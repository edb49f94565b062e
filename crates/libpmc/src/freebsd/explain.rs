//! The reason behind an error number, from the call that returned it.

use std::io;

use pmc_abi::rules::{
    Refusal, check_allocate, check_caps, check_count, check_target, check_value, reveals_energy,
    reveals_others,
};
use pmc_abi::{Caps, Class, Errno, Flags, op};
use zerocopy::FromBytes;

use super::FreeBsd;
use crate::error::IntoError;
use crate::{Error, ErrorKind};

pub(super) fn unloaded() -> Error {
    Error::new(ErrorKind::NoDriver, "hwpmc has been unloaded").with_remedy("run `kldload hwpmc`")
}

#[cold]
pub(super) fn sandboxed() -> Error {
    Error::numbered(Errno::ECAPMODE.0, "hwpmc cannot be called in capability mode").with_remedy(
        "count this process from outside it, or start a thread counter before cap_enter(2)",
    )
}

#[cold]
pub(super) fn explain<S>(
    driver: &FreeBsd<S>,
    operation: u32,
    argument: &[u8],
    errno: Errno,
) -> Error {
    match errno {
        Errno::ENOSYS => return unloaded(),
        Errno::ECAPMODE => return sandboxed(),
        _ => {}
    }
    // A log's file can fail with any number.
    let is_write = [op::FLUSHLOG, op::WRITELOG, op::CLOSELOG].contains(&operation);
    let limit = (!is_write && driver.has_extensions).then_some(Refusal::UserLimit);
    let certain = broken_rule(driver, operation, argument);
    let operation = match (operation, u32::read_from_prefix(argument)) {
        (op::GROUP, Ok((op::GROUP_START, _))) => op::PMCSTART,
        (op::GROUP, Ok((op::GROUP_STOP, _))) => op::PMCSTOP,
        _ => operation,
    };
    let mut reasons = feature_reasons(operation, argument)
        .copied()
        .chain(certain)
        .chain(limit)
        .chain(likely_reasons(operation).iter().copied());
    let doing = match reasons.find(|reason| reason.errno() == errno) {
        Some(reason) => return reason.into_error(),
        None if is_write => "cannot write the log",
        None if operation == op::CONFIGURELOG => "cannot use the file for a log",
        None => "hwpmc refused",
    };
    Error::system(doing, io::Error::from_raw_os_error(errno.0))
}

/// The rule that the arguments themselves break, if any.
fn broken_rule<S>(driver: &FreeBsd<S>, operation: u32, argument: &[u8]) -> Option<Refusal> {
    let machine = &driver.machine;
    match operation {
        op::PMCALLOCATE
        | op::ALLOCATENAMED
        | op::ALLOCATEHYBRID
        | op::ALLOCATETHREAD
        | op::ALLOCATEJAIL => {
            let (request, _) = op::Allocate::read_from_prefix(argument).ok()?;
            let offered = machine.class(Class(request.class))?.caps;
            check_allocate(&request, &machine.cpus())
                .and_then(|(mode, _)| check_caps(request.caps, mode, offered))
                .err()
        }
        op::PMCRW => {
            let request = op::ReadWrite::read_from_bytes(argument).ok()?;
            check_value(request.id.turn(), request.value).err()
        }
        op::PMCSETCOUNT => {
            let request = op::SetCount::read_from_bytes(argument).ok()?;
            check_count(request.id.mode(), request.id.turn(), request.count).err()
        }
        op::PMCATTACH | op::ATTACHONEXEC | op::PMCDETACH => {
            let attach = op::Attach::read_from_bytes(argument).ok()?;
            check_target(attach.id.mode(), attach.pid).err()
        }
        op::READOVERFLOWS => {
            machine.cpus().check(op::Overflows::read_from_bytes(argument).ok()?.cpu).err()
        }
        op::GETPMCINFO => machine.cpus().check(u32::read_from_prefix(argument).ok()?.0).err(),
        op::PMCADMIN => {
            let request = op::Admin::read_from_bytes(argument).ok()?;
            let enables = request.state == op::STATE_FREE && driver.has_extensions;
            machine.cpus().check(request.cpu).err().or(enables.then_some(Refusal::RowReserved))
        }
        _ => None,
    }
}

/// Reasons that come first for an allocation that asks for energy, for the work of other processes
/// or for precise samples, since the driver checks those before it looks for a row.
fn feature_reasons(operation: u32, argument: &[u8]) -> impl Iterator<Item = &'static Refusal> {
    let request = op::Allocate::read_from_prefix(argument).ok().map(|(request, _)| request);
    let allocations = [op::ALLOCATENAMED, op::ALLOCATEHYBRID, op::ALLOCATETHREAD, op::ALLOCATEJAIL];
    let request = request.filter(|_| allocations.contains(&operation));
    let others = request.filter(reveals_others).map(|_| &Refusal::OthersDenied);
    let energy = request.filter(reveals_energy).map(|_| &Refusal::EnergyDenied);
    let precise =
        request.filter(|it| it.caps & Caps::PRECISE.bits() != 0).map(|_| &Refusal::NotPrecise);
    let stacks = request
        .filter(|it| it.flags & Flags::USER_STACK.bits() != 0)
        .map(|_| &Refusal::StacksDenied);
    energy.into_iter().chain(others).chain(precise).chain(stacks)
}

/// What each error number means for an operation whose arguments are in order.
fn likely_reasons(operation: u32) -> &'static [Refusal] {
    use Refusal::*;
    match operation {
        op::GETMODULEVERSION => &[BadVersion],
        op::PMCADMIN => &[AdminDenied, NoSuchRow, RowInUse],
        op::PMCALLOCATE | op::ALLOCATENAMED | op::ALLOCATEHYBRID => {
            &[NoFreeRow, CannotCount, SystemModeDenied, PackageCounted, NotOnThisCore]
        }
        op::ALLOCATEJAIL => &[
            NoFreeRow,
            CannotCount,
            SystemModeDenied,
            NoSuchJail,
            TargetRowTaken,
            TooManyThreadCounters,
        ],
        op::PMCATTACH | op::ATTACHONEXEC | op::ATTACHTHREADS => {
            &[NoSuchCounter, NoSuchProcess, AlreadyAttached, TargetRowTaken, TargetDenied]
        }
        op::ALLOCATETHREAD => &[NoFreeRow, CannotCount, TargetRowTaken, TooManyThreadCounters],
        op::PMCDETACH => &[NotAttached, NotATarget],
        op::PMCSTART => &[NoSuchCounter, TargetsGone, NoLog, TargetRowTaken],
        op::CONFIGURELOG => &[LogExists, NoLogToUse],
        op::FLUSHLOG | op::WRITELOG | op::CLOSELOG => &[NoLogToUse],
        op::READOVERFLOWS => &[BadFlags, NotAnOwner],
        op::PMCSTOP => &[NeverStarted, NotAnOwner],
        _ => &[NoSuchCounter, NotAnOwner, Running],
    }
}
