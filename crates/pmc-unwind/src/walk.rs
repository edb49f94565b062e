//! The walk from a sample's registers to the root of its thread.

use std::ops::Deref;

use foldhash::HashMap;
use framehop::{FrameAddress, Unwinder as _};
use pmc_abi::log::{CUT, Registers};

use crate::memory::Memory;
use crate::native::{Cache, Hopper, IS_ARM64, hop, without_signature};
use crate::signal::interrupted;
use crate::tables::{Step, Tables};

/// What a sample has of its thread in user mode.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot<'a> {
    /// Its registers.
    pub registers: Registers,
    /// What was at its stack pointer.
    pub bytes: &'a [u8],
    /// The kernel's call chain: its own address, and then those that its frame pointers led to.
    pub by_frames: &'a [u64],
}

/// The code of a sampled process. A file has the same number in every process.
pub trait Process {
    /// The contents of a file.
    type Bytes: Deref<Target = [u8]>;

    /// The file that is mapped at `address`, and the offset in it.
    fn locate(&self, address: u64) -> Option<(u32, u64)>;

    /// Reads a file, if it is still the one that was mapped.
    fn read(&self, file: u32) -> Option<Self::Bytes>;
}

/// Reads each file's tables when a stack first needs them, and keeps them.
#[derive(Default)]
pub struct Unwinder {
    /// It sees all files in one address space, each at its number times 2^32. So what it learns of
    /// an address holds for every process.
    hopper: Hopper,
    cache: Cache,
    files: HashMap<u32, Option<Tables>>,
}

/// Where a walk has got to.
#[derive(Clone, Copy)]
struct Frame {
    registers: Registers,
    /// Whether its address follows a call, and is not that of an instruction which was interrupted.
    is_return: bool,
    /// On arm64 a frame record does not tell where the caller's stack pointer is.
    has_sp: bool,
    /// Whether the last file on the way here has Python's interpreter.
    is_in_python: bool,
}

/// The result of a step.
enum Next {
    Caller(Frame),
    Root,
}

impl Unwinder {
    /// Appends the callers of a sample to `chain`, which gets at most `limit` addresses in all. The
    /// last is [`CUT`] unless they reach the start of the thread.
    pub fn unwind(
        &mut self,
        process: &impl Process,
        snapshot: &Snapshot<'_>,
        chain: &mut Vec<u64>,
        limit: usize,
    ) {
        let (memory, registers) = (Memory::new(snapshot), snapshot.registers);
        let mut frame = Frame { registers, is_return: false, has_sp: true, is_in_python: false };
        let first = chain.len();
        loop {
            match self.step(process, frame, &memory) {
                Some(Next::Root) => return,
                Some(Next::Caller(caller)) if chain.len() + 1 < limit => frame = caller,
                _ => break,
            }
            chain.push(frame.registers.pc);
        }
        // A walk that has gone astray ends in arbitrary words. Generated code has a caller in a file.
        let known = chain[first..].iter().rposition(|&at| process.locate(at).is_some());
        chain.truncate(first + known.map_or(0, |last| last + 1));
        chain.push(CUT);
    }

    /// How to leave the function at `address`, and where `framehop` has that, if it is in a file.
    fn look_up(&mut self, process: &impl Process, address: u64) -> Option<(Step, u64, bool)> {
        let (file, offset) = process.locate(address)?;
        let base = u64::from(file) << 32;
        let tables = self.files.entry(file).or_insert_with(|| {
            let tables = Tables::read(&process.read(file)?)?;
            self.hopper.add_module(tables.module(base));
            Some(tables)
        });
        let found = tables.as_mut().and_then(|tables| {
            let linked = tables.address(offset)?;
            Some((tables.step(linked), base + linked, tables.is_python))
        });
        // Without its file, there is no telling whether it keeps a frame pointer.
        Some(found.unwrap_or((Step::Unknown, 0, false)))
    }

    fn step(&mut self, process: &impl Process, frame: Frame, memory: &Memory<'_>) -> Option<Next> {
        let Frame { registers: at, is_return, has_sp, .. } = frame;
        let found = self.look_up(process, at.pc.wrapping_sub(is_return.into()));
        let (step, address, is_in_python) = found.unwrap_or((Step::Framed, 0, frame.is_in_python));
        let next = |registers: Registers, has_sp| match without_signature(registers.pc) {
            0 => Some(Next::Root),
            _ if registers.sp < at.sp || (is_return && registers.sp == at.sp) => None,
            pc => Some(Next::Caller(Frame {
                registers: Registers { pc, ..registers },
                is_return: true,
                has_sp,
                is_in_python,
            })),
        };
        let returning_from = |slot: u64, fp| {
            Some(Registers { pc: memory.word(slot)?, sp: slot.checked_add(8)?, fp, link: 0 })
        };
        let is_code =
            |registers: &Registers| process.locate(without_signature(registers.pc)).is_some();
        let by_frame = || match at.fp {
            0 => (IS_ARM64 || (step == Step::Framed && found.is_some())).then_some(Next::Root),
            fp => next(
                returning_from(fp.checked_add(8)?, memory.word(fp)?)
                    .filter(|it| IS_ARM64 || it.pc != 0)?,
                !IS_ARM64,
            ),
        };
        match step {
            Step::Root => Some(Next::Root),
            _ if !has_sp => by_frame(),
            Step::Described => {
                let address = match is_return {
                    true => FrameAddress::from_return_address(address + 1)?,
                    false => FrameAddress::from_instruction_pointer(address),
                };
                match hop((&self.hopper, &mut self.cache), address, at, memory) {
                    Some(caller) => next(caller, true),
                    // GCC describes a frame by the stack pointer there, though it keeps a record too.
                    None if IS_ARM64 => by_frame(),
                    None => None,
                }
            }
            Step::Realigned(offset) => {
                let slot = memory.word(at.fp.wrapping_add_signed(offset))?.checked_sub(8)?;
                next(returning_from(slot, memory.word(at.fp)?)?, true)
            }
            Step::Unknown => None,
            Step::Undescribed | Step::Framed => {
                if let Some(registers) = interrupted(at, memory) {
                    return Some(Next::Caller(Frame { registers, is_return: false, ..frame }));
                }
                let frameless = match (step, IS_ARM64) {
                    (Step::Undescribed, true) if !is_return => {
                        Some(Registers { pc: at.link, ..at })
                    }
                    (Step::Undescribed, false) if !is_return => returning_from(at.sp, at.fp),
                    // Its trampoline only aligns the stack, and calls.
                    (_, false) if found.is_none() && is_in_python && at.fp != at.sp => {
                        returning_from(at.sp.wrapping_add(8), at.fp)
                    }
                    _ => None,
                };
                frameless.filter(is_code).map_or_else(by_frame, |caller| next(caller, true))
            }
        }
    }
}
