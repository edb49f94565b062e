//! `-m` and `-a`: lines for each sample, in the log's order.

use std::io::{self, Write};

use crate::{Frame, Profile, Sample};

impl Profile<'_> {
    /// Writes a sample's address, then its symbol with that symbol's start and end.
    pub fn write_sampled(&self, sample: &Sample, out: &mut dyn Write) -> io::Result<()> {
        sample.frames.iter().take(1).try_for_each(|&Frame { address, site }| {
            let function = self.function(site);
            // `pmcannotate` splits at spaces, so the symbol stays mangled.
            let name = function.symbol.as_ref().unwrap_or(&function.name).replace(' ', "\\x20");
            writeln!(
                out,
                "{address:#x} {name} {:#x} {:#x}",
                function.range.start, function.range.end
            )
        })
    }

    /// Writes each address of a sample, with its innermost function and its source line.
    pub fn write_chain(&self, sample: &Sample, out: &mut dyn Write) -> io::Result<()> {
        for &Frame { address, site } in sample.frames.iter().take(self.depth.unwrap_or(usize::MAX))
        {
            let (function, line) =
                (self.function(site), self.place(site).frames().next().unwrap_or_default());
            let name = function
                .binary
                .map_or("<unknown>", |_| line.inlined.as_deref().unwrap_or(&function.name));
            writeln!(
                out,
                "{address:#x} {name} {}:{}",
                line.source.as_deref().unwrap_or("??"),
                line.number
            )?;
        }
        writeln!(out, "--")
    }
}
