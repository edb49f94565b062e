//! `-m` and `-a`: lines for each sample, in the log's order.

use std::io::{self, Write};

use crate::profile::UNKNOWN;
use crate::samples::WAITING;
use crate::{Frame, Profile, Sample};

impl Profile<'_> {
    /// Writes a sample's address, then its symbol with that symbol's start and end.
    pub fn write_sampled(&self, sample: &Sample, out: &mut dyn Write) -> io::Result<()> {
        sample.frames.iter().filter(|frame| { frame.site } != WAITING).take(1).try_for_each(
            |&Frame { address, site }| {
                let function = self.function(site);
                // `pmcannotate` splits at spaces, so the symbol stays mangled.
                let name = function.symbol.as_ref().unwrap_or(&function.name).replace(' ', "\\x20");
                writeln!(
                    out,
                    "{address:#x} {name} {:#x} {:#x}",
                    function.range.start, function.range.end
                )
            },
        )
    }

    /// Writes each address of a sample with its function and its source line. An address in inlined
    /// code has a line for each function that it is in, innermost first, as from `addr2line -i`.
    pub fn write_chain(&self, sample: &Sample, out: &mut dyn Write) -> io::Result<()> {
        let sites = Vec::from_iter(sample.frames.iter().map(|frame| frame.site));
        let addresses = sample.frames.iter().map(|frame| frame.address).chain([0]);
        for (address, site) in addresses
            .zip(self.marked(sample.counter as usize, &sites))
            .take(self.depth.unwrap_or(usize::MAX))
        {
            let function = self.function(site);
            let outermost =
                if self.place(site).function == UNKNOWN { "<unknown>" } else { &function.name };
            for line in self.place(site).frames() {
                let name = line.inlined.as_deref().unwrap_or(outermost);
                let source = line.source.as_deref().unwrap_or("??");
                writeln!(out, "{address:#x} {name} {source}:{}", line.number)?;
            }
        }

        writeln!(out, "--")
    }
}
