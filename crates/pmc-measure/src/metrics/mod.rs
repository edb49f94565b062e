//! Metrics: finding what a name stands for, counting its events, and working it out.

mod constants;
mod meaning;
mod worked;

use libpmc::{Abilities, Class, CounterId, ErrorKind, Flags, Raw};
use pmc_events::metrics::{DURATION, Formula, Metric, first_level};

pub use self::constants::Constants;
use self::meaning::{Library, PACKAGES};
pub use self::worked::{Worked, culprits};
use crate::allocate::Allocator;
use crate::column::{Column, Scope, Wanted};
use crate::error::{Error, Result};

/// The most turns that the drivers have.
const TURNS_MAX: u32 = 15;

/// The metrics that a user asks for.
#[derive(Clone, Default)]
pub struct Asked {
    /// Names of metrics or groups, and definitions in the form `NAME=FORMULA`.
    pub items: Vec<String>,
    /// How deep the top-down tree goes, or 0.
    pub topdown: u32,
    /// Where tables are looked for, in place of the usual directories.
    pub directories: Option<Vec<std::path::PathBuf>>,
    /// The machine's constants, in place of the system's own word.
    pub constants: Option<Constants>,
}

type Inputs = Vec<(String, Vec<CounterId>)>;

struct Planned {
    metric: Metric,
    /// A formula that names only events that have columns, the duration and the packages.
    formula: Result<Formula>,
    /// The counters of each of those events.
    inputs: Inputs,
    is_in_tree: bool,
}

/// The metrics of a measurement.
#[derive(Default)]
pub struct Metrics {
    planned: Vec<Planned>,
    packages: f64,
}

impl Asked {
    /// Whether it asks for nothing.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty() && self.topdown == 0
    }
}

/// The metrics that the tables have for this machine, or else its first level of top-down.
pub fn listed(cpu: pmc_events::Cpu) -> Result<Vec<Metric>> {
    let mut all = pmc_events::metrics::of_cpu(cpu, None)
        .map_err(|why| Error::new(ErrorKind::Unavailable, "cannot list the metrics", why))?;
    if all.iter().all(|metric| metric.node.is_none()) {
        all.splice(..0, first_level(cpu, false));
    }
    Ok(all)
}

impl Metrics {
    /// Adds to `columns` what the metrics need. It fails for a metric that is named and cannot be
    /// counted. One that comes with a group or a tree keeps its reason, unless all of those fail.
    pub fn allocate(
        allocator: Allocator<'_>,
        asked: &Asked,
        scope: &Scope,
        columns: &mut Vec<Column>,
    ) -> Result<Self> {
        if asked.is_empty() {
            return Ok(Self::default());
        }
        let library = Library::new(allocator.pmc, asked, *scope != Scope::Process)?;
        let mut this = Self { planned: Vec::new(), packages: 1.0 };
        let tree =
            (asked.topdown > 0).then(|| library.tree(asked.topdown).map(|tree| (tree, true)));
        for found in tree
            .into_iter()
            .chain(asked.items.iter().map(|item| library.find(item).map(|all| (all, false))))
        {
            let ((metrics, is_in_tree), first) = (found?, this.planned.len());
            for mut metric in metrics {
                if this.planned.iter().any(|it| !it.is_in_tree && it.metric.name == metric.name) {
                    continue;
                }
                let counted = library.expand(&mut metric).and_then(|formula| {
                    count(allocator, &formula, scope, columns).map(|inputs| (formula, inputs))
                });
                let (formula, inputs) = counted.map_or_else(
                    |why| (Err(why), Vec::new()),
                    |(formula, inputs)| (Ok(formula), inputs),
                );
                this.planned.push(Planned { metric, formula, inputs, is_in_tree });
            }
            let its = &this.planned[first..];
            if let Some(Planned { metric, formula: Err(why), .. }) =
                its.first().filter(|_| its.iter().all(|it| it.formula.is_err()))
            {
                let what = if is_in_tree {
                    "cannot do top-down".into()
                } else {
                    format!("cannot work out \"{}\"", metric.name)
                };
                return Err(Error {
                    what: format!("{what}: {}", why.what),
                    could_multiplex: false,
                    ..why.clone()
                });
            }
        }
        if this.planned.iter().flat_map(|it| &it.formula).any(|it| it.names().contains(&PACKAGES)) {
            this.packages = library.constants().packages.into();
        }
        Ok(this)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.planned.is_empty()
    }
}

/// The events that a formula names.
fn events(formula: &Formula) -> impl Iterator<Item = &str> {
    formula.names().into_iter().filter(|name| ![DURATION, PACKAGES].contains(name))
}

/// Adds the columns of a formula's events to `columns`. Those that must take turns get the same one,
/// if any has room for them all. Otherwise each gets what is free.
fn count(
    allocator: Allocator<'_>,
    formula: &Formula,
    scope: &Scope,
    columns: &mut Vec<Column>,
) -> Result<Inputs> {
    let pmc = allocator.pmc;
    let flags = if *scope == Scope::Process { Flags::DESCENDANTS } else { Flags::empty() };
    let takes_turns = |event: &str| {
        let is_scarce =
            |class| [Class::IAP, Class::K8, Class::ARMV8, Class::UCP, Class::PMU].contains(&class);
        pmc.machine().can(Abilities::USE_GROUPS)
            && pmc.event(event).is_ok_and(|it| is_scarce(it.class))
    };
    let attempt = |turn: Option<u32>| {
        let (mut more, mut inputs) = (Vec::new(), Inputs::new());
        for event in events(formula) {
            let multiplex = takes_turns(event);
            let wanted = Wanted {
                turn: turn.filter(|_| multiplex),
                is_for_metrics: true,
                ..Wanted::new(event, scope.clone(), flags)
            };
            let serves = |same: &&[Column]| {
                let it = &same[0].wanted;
                (&it.event, &it.scope, it.flags, it.period, it.cumulative)
                    == (&wanted.event, scope, flags, None, false)
                    && (wanted.turn.is_none() || it.turn == wanted.turn)
            };
            let first = more.len();
            let its = match columns.chunk_by(|_, next| next.continues).find(serves) {
                Some(same) => same,
                None => {
                    more.extend(
                        Allocator { multiplex, per_thread: false, ..allocator }.columns(&wanted)?,
                    );
                    &more[first..]
                }
            };
            inputs.push((event.to_owned(), its.iter().map(|it| it.counter.id()).collect()));
        }
        Ok((more, inputs))
    };
    let turns = (1..=TURNS_MAX).filter(|_| events(formula).any(takes_turns));
    let is_settled =
        |result: &Result<_>| !result.as_ref().is_err_and(|it| it.kind == ErrorKind::NoFreeRow);
    let (more, inputs) =
        turns.map(|turn| attempt(Some(turn))).find(is_settled).unwrap_or_else(|| attempt(None))?;
    columns.extend(more);
    Ok(inputs)
}

/// The CPU, if it has counters.
fn cpu_with_counters(pmc: &libpmc::Pmc) -> Option<pmc_events::Cpu> {
    Raw(pmc).cpu().filter(|_| pmc.machine().no_pmu().is_none())
}
