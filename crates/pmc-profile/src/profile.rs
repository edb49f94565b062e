//! Samples with their symbols: what every report is written from.

use std::ops::Range;
use std::rc::Rc;

use pmc_abi::Flags;

use crate::collector::tasks::COMM_MAX;
use crate::samples::{Origin, Samples, Stack, TRUNCATED, WAITING};
use crate::symbols::binary::Binary;
use crate::symbols::search::Root;

/// The function of an address that is in no file.
pub(crate) const UNKNOWN: usize = 0;

/// The names of the sites that are no address, from [`WAITING`] up.
pub(crate) const NO_ADDRESS: [&str; 3] = ["[off-cpu]", "[truncated]", "[unknown]"];

/// The functions that start programs and threads. A stack that gets to one is whole.
pub(crate) const ROOTS: &[&str] =
    &["main", "_start", "__libc_start_call_main", "__libc_start_main", "start_thread"];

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

/// A symbol, or a function or a single address that has none. Its strings are safe to print.
#[derive(Debug, Default)]
pub(crate) struct Function {
    pub name: String,
    /// The name before demangling.
    pub symbol: Option<String>,
    pub binary: Option<usize>,
    pub range: Range<u64>,
}

impl Function {
    pub fn is_called(&self, wanted: &str) -> bool {
        crate::filter::is_called(&self.name, wanted) || self.symbol.as_deref() == Some(wanted)
    }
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
    pub(crate) root: Root,
    pub(crate) depth: Option<usize>,
    /// The length of a call chain that the kernel has cut.
    pub(crate) depth_limit: Option<usize>,
    pub(crate) binaries: Vec<Rc<Binary>>,
    /// Whether each binary was run as a program.
    pub(crate) is_program: Vec<bool>,
    pub(crate) functions: Vec<Function>,
    /// Indexed by site, and then those of [`NO_ADDRESS`].
    pub(crate) places: Vec<Place>,
}

impl Profile<'_> {
    /// The samples that it is of.
    #[must_use]
    pub fn samples(&self) -> &Samples {
        self.samples
    }

    /// How many samples could be placed.
    #[must_use]
    pub fn statistics(&self) -> Statistics {
        let mut figures = Statistics::default();
        for stack in self.samples.stacks() {
            figures.total += stack.count;
            match self.function(stack.sites[0]) {
                _ if stack.sites[0] == WAITING => {}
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
        let cut = self.about_cuts().map(|(share, _)| format!("{share:.1}% of the stacks are cut short, and have [truncated] for the callers that they lack"));
        [self.samples.summary.holes(), self.samples.summary.shortfalls(), Vec::from_iter(cut)]
            .concat()
    }

    /// Whether the kernel has cut a `counter`'s chain of `sites` at its limit. One that ends in no file
    /// may only have strayed, for want of frame pointers.
    pub(crate) fn is_at_limit(&self, counter: usize, sites: &[u32]) -> bool {
        Some(sites.len()) == self.depth_limit
            && !self.samples.counters[counter].flags.contains(Flags::USER_STACK)
            && sites
                .last()
                .is_some_and(|&site| site != TRUNCATED && self.place(site).function != UNKNOWN)
    }

    /// A chain's sites, with the mark of a cut if it has one that matters.
    pub(crate) fn marked(&self, counter: usize, sites: &[u32]) -> impl Iterator<Item = u32> {
        let is_root = |&site: &u32| {
            self.function(site).symbol.as_deref().is_some_and(|name| ROOTS.contains(&name))
        };
        let kept = match sites {
            [inner @ .., TRUNCATED] if inner.iter().rev().take(2).any(is_root) => inner,
            all => all,
        };
        kept.iter().copied().chain(self.is_at_limit(counter, sites).then_some(TRUNCATED))
    }

    /// The index of a site's place.
    pub(crate) fn index(&self, site: u32) -> usize {
        site.checked_sub(WAITING)
            .map_or(site as usize, |nth| self.samples.sites.len() + nth as usize)
    }

    pub(crate) fn place(&self, site: u32) -> &Place {
        &self.places[self.index(site)]
    }

    /// A sample's program. Linux knows a long name only in part until the exec is over.
    pub(crate) fn program(&self, origin: &Origin) -> &str {
        let (names, name) = (&self.samples.names, &*self.samples.names[origin.program as usize]);
        let mut longer = names
            .iter()
            .take(if name.len() == COMM_MAX { usize::MAX } else { 0 })
            .filter(|it| it.len() > COMM_MAX && it.starts_with(name));
        longer.next().filter(|_| longer.next().is_none()).map_or(name, String::as_str)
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
        let callers =
            self.marked(stack.counter, stack.sites).take(self.depth.unwrap_or(STOCK_DEPTH)).skip(1);
        let known = callers.filter(|&site| self.place(site).function != UNKNOWN);
        std::iter::once(stack.sites[0]).chain(known)
    }

    /// A stack's sites, innermost first. A run of unknown callers becomes one site. Those at the
    /// outer end are dropped: a walk through code without frame pointers ends in arbitrary words.
    pub(crate) fn chain(&self, stack: &Stack<'_>) -> Vec<u32> {
        let is_known = |site: &u32| self.place(*site).function != UNKNOWN;
        let mut chain = Vec::from_iter(
            self.marked(stack.counter, stack.sites).take(self.depth.unwrap_or(usize::MAX).max(1)),
        );
        chain.truncate(1 + chain.iter().rposition(is_known).unwrap_or(0));
        chain.dedup_by(|outer, inner| !is_known(outer) && !is_known(inner));
        chain
    }
}
