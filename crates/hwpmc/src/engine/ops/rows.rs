//! Which rows are free, and enabling and disabling them.

use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::CounterId;
use pmc_abi::op::{Admin, Allocate, STATE_DISABLED, STATE_FREE};
use pmc_abi::rules::{Refusal, Relation, Rows, row_bit};

use super::driver::{Driver, machine_cpus};
use crate::class::{Config, Entry};
use crate::engine::state::{Confinement, Process, Registry};
use crate::{Kernel, Privilege, Result, Sleepable};

impl<K: Kernel> Registry<K> {
    /// The rows of `class` that other CPUs use and share with the request's, and whether `owner` counts
    /// its event on one of those.
    #[inline(never)]
    pub(crate) fn neighbours(
        &self,
        class: &Entry<K>,
        owner: &Process<K>,
        request: &Allocate,
    ) -> (u64, bool) {
        let neighbours = self.counters.iter().filter(|it| {
            let shares =
                |cpu| cpu != request.cpu && class.ops.is_common_to(it.own_row, [cpu, request.cpu]);
            it.id.class() == class.info.class
                && *it.config() != Config::SILENT
                && it.id.cpu().is_some_and(shares)
        });
        neighbours.fold((0, false), |(rows, is_counted), it| {
            (
                rows | row_bit(it.own_row),
                is_counted || it.owner.is(owner) && it.event == request.event,
            )
        })
    }
}

impl<K: Kernel> Driver<K> {
    /// The use of a class's rows, as seen from `cpu`. If it matters who asks, `caller` has the
    /// process, the multiplex group (or 0) in which it wants a row, and what it wants it
    /// for.
    pub(crate) fn rows(
        &self,
        cx: &mut Sleepable,
        registry: &Registry<K>,
        class: &Entry<K>,
        cpu: Option<u32>,
        caller: Option<(&Process<K>, u32, Confinement)>,
    ) -> Rows {
        let mut rows = Rows::seen_from(cpu).starting_at(class.first_row);
        for counter in registry.counters.iter() {
            let relation = match caller {
                Some((.., wanted)) if counter.is_apart_from(wanted) => Relation::Stranger,
                Some((caller, turn, _)) if counter.owner.is(caller) => Relation::Owned(turn),
                Some((caller, ..)) if cpu.is_none() && caller.is_target_of(cx, counter) => {
                    Relation::Target
                }
                _ => Relation::Stranger,
            };
            rows.add_counter(counter.id, relation);
            if counter.config().is_pair {
                rows.add_counter(CounterId(counter.id.0 + 1), relation);
            }
        }
        for (cpu, withheld) in (0..).zip(class.withheld.iter()) {
            let disabled = withheld.disabled.load(Relaxed) | withheld.reserved.load(Relaxed);
            rows.add_disabled(cpu, disabled);
        }
        rows
    }

    pub(crate) fn admin(&self, cx: &mut Sleepable, request: &Admin) -> Result<()> {
        if !K::caller_has(cx, Privilege::Admin) {
            return Err(Refusal::AdminDenied);
        }
        machine_cpus::<K>().check(request.cpu)?;
        let mut classes = self.runtime.classes.entries().iter();
        let class = classes
            .find(|class| request.row < class.first_row + class.info.rows)
            .ok_or(Refusal::NoSuchRow)?;
        let bit = row_bit(request.row - class.first_row);
        let disabled =
            &class.withheld.get(request.cpu as usize).ok_or(Refusal::NoSuchCpu)?.disabled;
        self.registry.with(cx, |cx, registry| {
            match request.state {
                STATE_FREE if class.reserved(request.cpu) & bit != 0 => {
                    return Err(Refusal::RowReserved);
                }
                STATE_FREE => disabled.fetch_and(!bit, Relaxed),
                STATE_DISABLED => {
                    self.rows(cx, registry, class, Some(request.cpu), None)
                        .check_disable(request.row)?;
                    disabled.fetch_or(bit, Relaxed)
                }
                _ => return Err(Refusal::BadArgument),
            };
            Ok(())
        })
    }
}
