//! One whole sample, and a file that keeps samples in their order.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::samples::Origin;

/// One address of a call chain.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed(4))]
pub struct Frame {
    /// The address in its process, which is kept even if no file is mapped there.
    pub address: u64,
    /// The index of its [`Site`](crate::samples::Site), or [`UNMAPPED`](crate::samples::UNMAPPED).
    pub(crate) site: u32,
}

/// One sample. A report either adds samples up by their stacks, or reads them in order.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// Nanoseconds since the log began, or 0 if the log does not give its clock's rate.
    pub time_ns: u64,
    pub(crate) origin: Origin,
    /// The index of its stack in [`Samples::counts`](crate::Samples).
    pub(crate) stack: u32,
    /// How many of its counter's periods it stands for. An overflow stands for one.
    pub weight: u64,
    /// The call chain, innermost first. It is never empty.
    pub frames: Vec<Frame>,
    /// The counter's index.
    pub(crate) counter: u32,
}

/// Samples in their order. They are kept in a file, so that memory does not grow with the log.
#[derive(Debug)]
pub struct Timeline {
    file: BufWriter<File>,
    /// A failed write is reported on reading, so that the run and the other reports go on.
    failure: Option<io::ErrorKind>,
}

impl Timeline {
    /// Keeps samples in `file`, which must be empty and open for reading and writing.
    #[must_use]
    pub fn new(file: File) -> Self {
        Self { file: BufWriter::with_capacity(1 << 16, file), failure: None }
    }

    /// Appends a sample.
    pub fn push(&mut self, sample: &Sample) {
        let Sample { time_ns, ref origin, stack, weight, counter, ref frames } = *sample;
        let (longs, words) = ([time_ns, weight], [stack, counter, frames.len() as u32]);
        let parts = [longs.as_bytes(), origin.as_bytes(), words.as_bytes(), frames.as_bytes()];
        let mut write = || parts.iter().try_for_each(|part| self.file.write_all(part));
        self.failure = self.failure.or_else(|| Some(write().err()?.kind()));
    }

    /// Gives `visit` each sample that is still among `samples`, until that fails.
    pub fn replay(
        &mut self,
        samples: &crate::Samples,
        mut visit: impl FnMut(&Sample) -> io::Result<()>,
    ) -> io::Result<()> {
        self.failure.map_or_else(|| self.file.rewind(), |kind| Err(kind.into())).map_err(
            |error| io::Error::other(format!("cannot keep the samples in TMPDIR: {error}")),
        )?;
        let (mut input, mut frames) = (BufReader::new(self.file.get_ref()), Vec::new());
        while !input.fill_buf()?.is_empty() {
            let [time_ns, weight] = FromBytes::read_from_io(&mut input)?;
            let origin = FromBytes::read_from_io(&mut input)?;
            let [stack, counter, depth]: [u32; 3] = FromBytes::read_from_io(&mut input)?;
            frames.resize(depth as usize, Frame::default());
            input.read_exact(frames.as_mut_bytes())?;
            let sample = Sample { time_ns, origin, stack, weight, frames, counter };
            if samples.counts[stack as usize] > 0 {
                visit(&sample)?;
            }
            frames = sample.frames;
        }
        Ok(())
    }
}
