//! An event's encoding for each kind of core: the performance cores', then the efficiency cores'.

use pmc_abi::op::Allocate;
use pmc_abi::rules::Refusal;
use pmc_abi::{CPU_ANY, MdFields, Mode};

use super::Driver;
use crate::classes::{Config, Entry};
use crate::support::active_cpus;
use crate::{Kernel, Result, Sleepable};

pub(super) struct Encodings {
    /// A kind that lacks the event has the other's, which is never programmed there.
    pub configs: [Config; 2],
    /// Whether each kind lacks the event, and could run the counter's targets.
    pub lacking: [bool; 2],
}

impl Encodings {
    pub fn is_partial(&self) -> bool {
        self.lacking != [false; 2]
    }
}

impl<K: Kernel> Driver<K> {
    /// Has `class` accept a request on one of `rows`. Given the `efficient` cores' own fields, the
    /// request's are for the performance cores. A machine with one kind has only those.
    #[inline(never)]
    pub(super) fn encode(
        &self,
        cx: &mut Sleepable,
        class: &Entry<K>,
        request: &Allocate,
        efficient: Option<&MdFields>,
        rows: u64,
    ) -> Result<(u32, Encodings)> {
        let Some(&efficient) = efficient else {
            let (row, config) = class.ops.allocate(cx, request, rows)?;
            return Ok((row, Encodings { configs: [config; 2], lacking: [false; 2] }));
        };
        let cpus = active_cpus::<K>();
        let is_present = |kind| {
            let mut covered = cpus.iter().filter(|&cpu| [CPU_ANY, cpu].contains(&request.cpu));
            covered.any(|cpu| self.classes.site(cpu).kind() == kind)
        };
        let kinds = [(is_present(0), request.md), (is_present(1), efficient)];
        let fields =
            kinds.map(|(is_present, md)| (is_present && md != MdFields::NONE).then_some(md));
        if fields == [None; 2] {
            let is_on_one_cpu = Mode::from_raw(request.mode).is_some_and(Mode::is_system);
            return Err(if is_on_one_cpu { Refusal::NotOnThisCore } else { Refusal::CannotCount });
        }
        let (row, [first, second]) = class.ops.allocate_by_kind(cx, request, fields, rows)?;
        let configs = [first.or(second), second.or(first)].map(Option::unwrap_or_default);
        Ok((
            row,
            Encodings {
                configs,
                lacking: kinds.map(|(is_present, md)| is_present && md == MdFields::NONE),
            },
        ))
    }
}
