//! An event's encoding for each kind of core.

use pmc_abi::op::Allocate;
use pmc_abi::rules::Refusal;
use pmc_abi::{CPU_ANY, MdFields};

use crate::class::{Classes, Config, Entry, KindEncoding};
use crate::support::{List, active_cpus};
use crate::{Kernel, Result, Sleepable};

pub(crate) struct Encodings<K: Kernel> {
    /// That of the first kind which has the event. All have its width.
    pub common: Config,
    /// Empty if `common` is for every kind.
    by_kind: List<K, KindEncoding>,
    /// Whether the counter's targets can run on a kind that lacks the event.
    pub is_partial: bool,
}

impl<K: Kernel> Encodings<K> {
    /// Has `class` accept a request on one of `rows`, and returns that row. If there are
    /// `efficient` fields, the request's own are for the first kind of core, and those for every
    /// other.
    #[inline(never)]
    pub fn new(
        cx: &mut Sleepable,
        classes: &Classes<K>,
        class: &Entry<K>,
        request: &Allocate,
        efficient: Option<&MdFields>,
        rows: u64,
    ) -> Result<(u32, Self)> {
        let [first, others] = match efficient {
            Some(&efficient) => {
                [request.md, efficient].map(|it| (it != MdFields::NONE).then_some(it))
            }
            None if classes.topology.kinds > 1 && class.ops.knows_each_kind() => {
                [Some(request.md); 2]
            }
            None => {
                let (row, common) = class.ops.allocate(cx, request, rows)?;
                return Ok((row, Self { common, by_kind: List::new(), is_partial: false }));
            }
        };
        let cpus = active_cpus::<K>();
        let covered = || cpus.iter().filter(|&cpu| [CPU_ANY, cpu].contains(&request.cpu));
        let kinds = || covered().map(|cpu| classes.site(cpu).kind());
        let mut by_kind =
            List::filled(cx, classes.topology.kinds, |_| Ok(KindEncoding::default()))?;
        for (kind, encoding) in by_kind.iter_mut().enumerate() {
            let fields = if kind == 0 { first } else { others };
            encoding.fields = fields.filter(|_| kinds().any(|it| it == kind));
        }
        if by_kind.iter().all(|kind| kind.fields.is_none()) {
            let is_anywhere = request.cpu == CPU_ANY;
            return Err(if is_anywhere { Refusal::CannotCount } else { Refusal::NotOnThisCore });
        }
        let row = class.ops.allocate_by_kind(cx, request, &mut by_kind, rows)?;
        let common = by_kind.iter().find_map(|kind| kind.config).unwrap_or_default();
        let mut this = Self { common, by_kind, is_partial: false };
        this.is_partial = kinds().any(|kind| this.on(kind).is_none());
        Ok((row, this))
    }

    /// The encoding for a kind of core, if that has the event.
    pub fn on(&self, kind: usize) -> Option<&Config> {
        self.by_kind.get(kind).map_or(Some(&self.common), |kind| kind.config.as_ref())
    }

    /// Whether `common` does for every kind that has the event.
    pub fn is_uniform(&self) -> bool {
        self.by_kind.iter().filter_map(|kind| kind.config).all(|config| config == self.common)
    }

    /// The memory that it has allocated.
    pub fn bytes(&self) -> usize {
        size_of_val::<[_]>(&self.by_kind)
    }
}
