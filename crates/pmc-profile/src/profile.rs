//! Samples with their symbols: what every report is written from.

use std::ops::Range;
use std::rc::Rc;

use crate::samples::{Samples, Stack};
use crate::symbols::binary::Binary;

/// The function of an address that is in no file.
pub(crate) const UNKNOWN: usize = 0;

/// How a sample's own address is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Leaf {
    /// As its function.
    #[default]
    Function,
    /// As its function, and the offset in that.
    Offset,
    /// As the address at which it was linked.
    Address,
}

/// What a [`Profile`] shows.
#[derive(Clone, Copy, Debug, Default)]
pub struct View {
    /// How a sample's own address is shown.
    pub leaf: Leaf,
    /// How many addresses of each stack count. The default is 16 in stock's formats, else all.
    pub depth: Option<usize>,
    /// Whether to read source lines and inlined functions, which takes longer.
    pub lines: bool,
    /// Whether to read unwind tables, from which [`Profile::warnings`] tells what stacks lack.
    pub frames: bool,
}

/// A symbol, or a single address that has none. Its strings are safe to print.
#[derive(Debug, Default)]
pub(crate) struct Function {
    pub name: String,
    /// The name before demangling.
    pub symbol: Option<String>,
    pub binary: Option<usize>,
    pub range: Range<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Line {
    /// The inlined function that the line is in. It is `None` for a line of the symbol's own.
    pub inlined: Option<Rc<str>>,
    pub source: Option<Rc<str>>,
    pub number: u32,
}

/// A [`Site`](crate::samples::Site) with its symbol and its source lines.
#[derive(Debug, Default)]
pub(crate) struct Place {
    pub function: usize,
    /// The address at which it was linked, or its position in the image if the file is missing.
    pub address: u64,
    /// An address within the instruction: that of the call, for a return address.
    pub lookup_address: u64,
    /// One for each function that is inlined here, innermost first, and one for the symbol's own.
    pub lines: Vec<Line>,
    /// Whether an inlined function is left out of `lines`, because DWARF gave no name for it.
    pub lacks_inlined: bool,
    /// Whether the function has set up its frame pointer here, if the unwind tables say.
    pub has_frame: Option<bool>,
}

impl Place {
    /// Its lines, or one empty line if it has none.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = Line> {
        self.lines.iter().cloned().chain(self.lines.is_empty().then(Line::default))
    }
}

/// How many samples could be placed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// All of them.
    pub total: u64,
    /// Those that are in no file.
    pub unclaimed: u64,
    /// Those that are in a file, and in none of its symbols.
    pub unnamed: u64,
}

/// Samples with their symbols.
#[derive(Debug)]
pub struct Profile<'a> {
    pub(crate) samples: &'a Samples,
    pub(crate) depth: Option<usize>,
    /// The length of a call chain that the kernel has cut.
    pub(crate) depth_limit: Option<usize>,
    pub(crate) binaries: Vec<Rc<Binary>>,
    /// Whether each binary was run as a program.
    pub(crate) is_program: Vec<bool>,
    pub(crate) functions: Vec<Function>,
    /// Indexed by site. One more at the end stands for the callers that a cut chain lacks.
    pub(crate) places: Vec<Place>,
    pub(crate) nowhere: Place,
}

impl Profile<'_> {
    /// How many samples could be placed.
    #[must_use]
    pub fn statistics(&self) -> Statistics {
        let mut figures = Statistics::default();
        for stack in self.samples.stacks() {
            figures.total += stack.count;
            match self.function(stack.sites[0]) {
                Function { binary: None, .. } => figures.unclaimed += stack.count,
                Function { symbol: None, .. } => figures.unnamed += stack.count,
                _ => {}
            }
        }
        figures
    }

    /// What its samples do not show. A report has these lines wherever its format has room.
    #[must_use]
    pub fn notes(&self) -> Vec<String> {
        [self.samples.summary.holes(), self.samples.summary.shortfalls()].concat()
    }

    /// The site to put outside a chain of `length` that ends in `outermost`, if it has been cut. One
    /// that ends in no file may only have strayed, for want of frame pointers.
    pub(crate) fn truncation(&self, length: usize, outermost: u32) -> Option<u32> {
        let is_cut = Some(length) == self.depth_limit && self.place(outermost).function != UNKNOWN;
        is_cut.then_some(self.places.len() as u32 - 1)
    }

    /// A stack's sites, and then the mark of a cut.
    fn sites(&self, stack: &Stack<'_>) -> impl Iterator<Item = u32> {
        let cut = self.truncation(stack.sites.len(), stack.sites[stack.sites.len() - 1]);
        stack.sites.iter().copied().chain(cut)
    }

    pub(crate) fn place(&self, site: u32) -> &Place {
        self.places.get(site as usize).unwrap_or(&self.nowhere)
    }

    pub(crate) fn function(&self, site: u32) -> &Function {
        &self.functions[self.place(site).function]
    }

    pub(crate) fn binary(&self, function: &Function) -> Option<&Binary> {
        function.binary.map(|index| &*self.binaries[index])
    }

    pub(crate) fn path(&self, function: &Function) -> &str {
        self.binary(function).map_or("[unknown]", |binary| &binary.path)
    }

    /// A stack's sites, innermost first, as stock has them: without callers that are in no file.
    pub(crate) fn stock_chain(&self, stack: &Stack<'_>) -> impl Iterator<Item = u32> {
        const STOCK_DEPTH: usize = 16;
        let callers = self.sites(stack).take(self.depth.unwrap_or(STOCK_DEPTH)).skip(1);
        let known = callers.filter(|&site| self.place(site).function != UNKNOWN);
        std::iter::once(stack.sites[0]).chain(known)
    }

    /// A stack's sites, innermost first. A run of unknown callers becomes one site. Those at the
    /// outer end are dropped: a walk through code without frame pointers ends in arbitrary words.
    pub(crate) fn chain(&self, stack: &Stack<'_>) -> Vec<u32> {
        let is_known = |site: &u32| self.place(*site).function != UNKNOWN;
        let mut chain =
            Vec::from_iter(self.sites(stack).take(self.depth.unwrap_or(usize::MAX).max(1)));
        chain.truncate(1 + chain.iter().rposition(is_known).unwrap_or(0));
        chain.dedup_by(|outer, inner| !is_known(outer) && !is_known(inner));
        chain
    }
}
