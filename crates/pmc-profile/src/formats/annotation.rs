//! `-m` and `-a`: lines for each sample, in the log's order.

use std::io::{self, Write};

use crate::Profile;

impl Profile<'_> {
    /// Pairs a sample's addresses with their sites.
    fn sites(&self, stack: usize, addresses: &[u64]) -> impl Iterator<Item = (u64, u32)> {
        let sites = self.samples.counts.get_index(stack).map_or(&[][..], |(key, _)| &key[1..]);
        addresses.iter().copied().zip(sites.iter().copied())
    }

    /// Writes a sample's address, then its symbol with that one's start and end. `stack` is what
    /// [`Collector::add`](crate::Collector::add) returned for the sample.
    pub fn write_sampled(
        &self,
        stack: usize,
        addresses: &[u64],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.sites(stack, addresses).take(1).try_for_each(|(address, site)| {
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
    pub fn write_chain(
        &self,
        stack: usize,
        addresses: &[u64],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        for (address, site) in self.sites(stack, addresses).take(self.depth.unwrap_or(usize::MAX)) {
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
