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

    /// Writes each address of a sample with its function and its source line. An address in inlined
    /// code has a line for each function that it is in, innermost first, as from `addr2line -i`.
    pub fn write_chain(&self, sample: &Sample, out: &mut dyn Write) -> io::Result<()> {
        for &Frame { address, site } in sample.frames.iter().take(self.depth.unwrap_or(usize::MAX))
        {
            let function = self.function(site);
            let outermost = function.binary.map_or("<unknown>", |_| &function.name);
            for line in self.place(site).frames() {
                let name = line.inlined.as_deref().unwrap_or(outermost);
                let source = line.source.as_deref().unwrap_or("??");
                writeln!(out, "{address:#x} {name} {source}:{}", line.number)?;
            }
        }
        let (length, outermost) = (sample.frames.len(), sample.frames.last().map(|it| it.site));
        let cut = outermost.and_then(|site| self.truncation(length, site));
        if cut.is_some() && self.depth.is_none_or(|depth| depth > length) {
            writeln!(out, "0x0 [truncated] ??:0")?;
        }
        writeln!(out, "--")
    }
}
