//! `struct pmclog_ev`, and what each record puts in it.

use std::ffi::{c_int, c_void};

use pmc_abi::NAME_MAX;
use pmc_abi::log::wire::Kind;
use pmc_abi::log::{CALLCHAIN_DEPTH_MAX, FORMAT_VERSION, PATH_MAX};
use pmclog::{Problem, Record, Summary};
use zerocopy::{Immutable, IntoBytes};

use crate::call::{Failure, Result};
use crate::state::names;

/// The size of a process's or a thread's name.
const COMMAND_MAX: usize = 20;

/// `enum pmclog_state`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Ok = 0,
    End = 1,
    RequireData = 2,
    Error = 3,
}

#[repr(C)]
pub struct Event {
    pub state: u32,
    pub offset: i64,
    pub count: usize,
    pub time: [i64; 2],
    pub kind: u32,
    pub data: *mut c_void,
    pub len: c_int,
    pub body: Body,
}

/// The union `pl_u`, whose largest member is a call chain.
pub type Body = [u64; 3 + CALLCHAIN_DEPTH_MAX];

/// Lays a structure's members out one after another, as a C compiler does. They start as zeros.
struct Members<'a> {
    bytes: &'a mut [u8],
    used: usize,
}

impl Members<'_> {
    fn put<T: IntoBytes + Immutable + ?Sized>(&mut self, member: &T) -> &mut Self {
        let start = self.used.next_multiple_of(align_of_val(member));
        self.used = start + size_of_val(member);
        self.bytes[start..self.used].copy_from_slice(member.as_bytes());
        self
    }

    /// An array of `size` characters, the last of which stays NUL.
    fn text(&mut self, text: &[u8], size: usize) -> &mut Self {
        let end = self.used + size;
        self.put(&text[..text.len().min(size - 1)]).used = end;
        self
    }
}

/// Fills `body` from a record of type `kind`. It returns the type that C is to see, if any.
pub fn fill(kind: u8, record: &Record<'_>, body: &mut Body) -> Result<Option<u8>> {
    let m = &mut Members { bytes: body.as_mut_bytes(), used: 0 };
    match *record {
        Record::Initialize { version, cpu_type, tsc_frequency, seconds, nanoseconds, cpuid } => {
            m.put(&[version, cpu_type.0]).put(&tsc_frequency).put(&[seconds, nanoseconds]);
            m.text(cpuid, PATH_MAX)
        }
        Record::CallChain { pid, tid, id, cpu, user, addresses } => {
            let place = pmc_abi::log::wire::place(cpu, user);
            m.put(&pid).put(&[tid, id.0, place, 0, addresses.len() as u32]).put(addresses)
        }
        Record::CloseLog | Record::DropNotify => m,
        Record::MapIn { pid, start, path } => m.put(&pid).put(&start).text(path, PATH_MAX),
        Record::MapOut { pid, start, end } => m.put(&pid).put(&[start, end]),
        Record::Allocate { id, event, flags, period } => {
            let mut summary = Summary::default();
            summary.add(record);
            let name = names()?.keep(summary.counters()[0].name.clone());
            m.put(&name.as_ptr().expose_provenance()).put(&period).put(&[event, flags.bits(), id.0])
        }
        Record::AllocateDyn { id, event, flags, name, .. } => {
            m.text(name, NAME_MAX).put(&[event, flags.bits(), id.0])
        }
        Record::Attach { id, pid, path } => m.put(&id).put(&pid).text(path, PATH_MAX),
        Record::Detach { id, pid } => m.put(&id).put(&pid),
        Record::ProcCsw { id, pid, tid, value } => m.put(&pid).put(&tid).put(&id).put(&value),
        Record::ProcExec { id, pid, interpreter_base, load_bias, path } => {
            m.put(&pid).put(&id).put(&[interpreter_base, load_bias]).text(path, PATH_MAX)
        }
        Record::ProcExit { id, pid, value } => m.put(&pid).put(&id).put(&value),
        Record::ProcFork { parent, child } => m.put(&[parent, child]),
        Record::SysExit { pid } => m.put(&pid),
        Record::UserData { value } => m.put(&value),
        Record::ThreadCreate { tid, pid, flags, name } => {
            m.put(&tid).put(&pid).put(&flags).text(name, COMMAND_MAX)
        }
        Record::ThreadExit { tid } => m.put(&tid),
        Record::ProcCreate { pid, flags, name } => m.put(&pid).put(&flags).text(name, COMMAND_MAX),
        // C has no type for our additions, and would take them for the owner's own words.
        Record::Format { version } if version > FORMAT_VERSION => {
            return Err(Failure::invalid(Problem::Format(version)));
        }
        Record::Lost { .. } | Record::LostRecords { .. } => {
            return Ok(Some(Kind::DropNotify as u8));
        }
        _ => return Ok(None),
    };
    Ok(Some(kind))
}
