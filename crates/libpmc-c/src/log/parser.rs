//! pmclog(3): splits a stream that arrives in pieces of any size into records.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard};

use nix::errno::Errno;
use pmc_abi::log::wire::{HEADER_LEN, Kind, MAGIC};
use pmclog::Problem;
use zerocopy::{FromZeros, IntoBytes};

use super::event::{Body, Event, State, fill};
use crate::call::{Failure, Out, Result, given, or, status};

const FD_NONE: c_int = -1;
const READ_SIZE: usize = 1 << 16;

#[derive(Default)]
struct Parser {
    fd: c_int,
    input: Vec<u8>,
    /// How much of `input` has been parsed.
    used: usize,
    /// The current record, aligned, for `pl_data`.
    record: Vec<u64>,
    lists: pmclog::Lists,
    offset: i64,
    count: usize,
    is_damaged: bool,
}

impl Parser {
    /// The type and the length of the next record, if all of it is here.
    fn whole_record(&self) -> Result<Option<(u8, usize)>> {
        let rest = &self.input[self.used..];
        let Some(&[low, high, kind, magic]) = rest.first_chunk() else { return Ok(None) };
        let len = usize::from(u16::from_le_bytes([low, high]));
        if magic != MAGIC || len < HEADER_LEN || len % 4 != 0 {
            return Err(Failure::invalid(Problem::Damaged("a record has a bad header")));
        }
        Ok((len <= rest.len()).then_some((kind, len)))
    }

    fn append(&mut self, bytes: &[u8]) {
        self.input.drain(..std::mem::take(&mut self.used));
        self.input.extend_from_slice(bytes);
    }

    /// Parses what is here, up to the next record that C is to see.
    fn parse(&mut self, out: &mut MaybeUninit<Event>) -> Result<State> {
        while let Some((kind, len)) = self.whole_record()? {
            self.record.resize(len.div_ceil(8), 0);
            let bytes = &mut self.record.as_mut_bytes()[..len];
            bytes.copy_from_slice(&self.input[self.used..][..len]);
            self.used += len;
            self.offset += len as i64;
            if kind == Kind::CloseLog as u8 {
                return Ok(State::End);
            }
            let mut body = Body::new_zeroed();
            let record = pmclog::decode_body(kind, &bytes[HEADER_LEN..], &mut self.lists);
            let Some(record) = record.map_err(Failure::invalid)? else { continue };
            let Some(kind) = fill(kind, &record, &mut body)? else { continue };
            self.count += 1;
            out.write(Event {
                state: State::Ok as u32,
                offset: self.offset,
                count: self.count,
                time: [self.record[1].cast_signed(), 0],
                kind: kind.into(),
                data: self.record.as_mut_ptr().cast(),
                len: len as c_int,
                body,
            });
            return Ok(State::Ok);
        }
        Ok(State::RequireData)
    }

    fn next(&mut self, out: &mut MaybeUninit<Event>) -> Result<State> {
        if self.is_damaged {
            return Err(Failure::invalid(Problem::Damaged("an earlier record could not be read")));
        }
        loop {
            let state = self.parse(out).inspect_err(|_| self.is_damaged = true)?;
            if state != State::RequireData || self.fd == FD_NONE {
                return Ok(state);
            }
            let mut piece = vec![0; READ_SIZE];
            // SAFETY: the buffer has that size.
            match Errno::result(unsafe {
                libc::read(self.fd, piece.as_mut_ptr().cast(), READ_SIZE)
            }) {
                Ok(0) => return Ok(State::End),
                Ok(len) => self.append(&piece[..len.cast_unsigned()]),
                Err(Errno::EAGAIN) => return Ok(State::RequireData),
                Err(errno) => return Err(Failure::new(errno as c_int, Problem::Io(errno.into()))),
            }
        }
    }
}

type Cookie = Mutex<Parser>;

fn lock(cookie: Option<&Cookie>) -> Result<MutexGuard<'_, Parser>> {
    given(cookie)?.lock().map_err(|poison| Failure::new(libc::EIO, poison))
}

#[unsafe(no_mangle)]
extern "C" fn pmclog_open(fd: c_int) -> Option<Box<Cookie>> {
    or(None, || Ok(Some(Box::new(Mutex::new(Parser { fd, ..Parser::default() })))))
}

#[unsafe(no_mangle)]
extern "C" fn pmclog_close(cookie: Option<Box<Cookie>>) {
    drop(cookie);
}

/// # Safety
/// `data` must be null or have `len` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn pmclog_feed(cookie: Option<&Cookie>, data: *const u8, len: c_int) -> c_int {
    status(|| {
        let mut parser = lock(cookie)?;
        let len = usize::try_from(len).map_err(|_| Failure::invalid("the length is negative"))?;
        if parser.fd != FD_NONE || parser.whole_record()?.is_some() {
            return Err(Failure::invalid("the parser reads a file, or has records left"));
        }
        if len > 0 {
            let data = given(Some(data).filter(|data| !data.is_null()))?;
            // SAFETY: the caller vouches for the length.
            parser.append(unsafe { std::slice::from_raw_parts(data, len) });
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pmclog_read(cookie: Option<&Cookie>, mut event: Out<Event>) -> c_int {
    let state = or(State::Error, || lock(cookie)?.next(given(event.as_deref_mut())?));
    if let Some(event) = event {
        // SAFETY: the member is inside the caller's structure.
        unsafe { (&raw mut (*event.as_mut_ptr()).state).write(state as u32) };
    }
    if state == State::Ok { 0 } else { -1 }
}
