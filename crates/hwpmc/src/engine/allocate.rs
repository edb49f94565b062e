//! Taking and giving back rows: allocate, release, enable and disable.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use pmc_abi::op::{Admin, Allocate, STATE_DISABLED, STATE_FREE};
use pmc_abi::rules::{Progress, Refusal, Relation, Rows, check_allocate, check_caps, row_bit};
use pmc_abi::{COUNTERS_MAX, Class, CounterId, Flags, MdFields};

use super::callchain::HIDE_KERNEL;
use super::control::period;
use super::counter::{Control, Counter, Needs};
use super::info::Name;
use super::logging::OpenLog;
use super::process::Process;
use super::sampling::Sampling;
use super::targets::Held;
use super::thread::ThreadScope;
use super::{Driver, Registry, machine_cpus};
use crate::classes::{ClassRef, Config, Entry, RowName};
use crate::support::{List, Shared, SpinLock, on_cpus};
use crate::{CpuSet, Kernel, Privilege, Result, Sleepable};

/// The name that was given, else the class's own, else the rows' prefix and the encoding.
fn event_name<K: Kernel>(
    cx: &mut Sleepable,
    class: &Entry<K>,
    config: &Config,
    given: &[u8],
) -> Name {
    let mut name = Name::new();
    if name.add(given).text().is_empty() {
        match (class.ops.event_name(cx, config), class.ops.describe()) {
            (Some(known), _) => name.add(&known),
            (None, RowName::Plain(text)) => name.add(text.as_bytes()),
            (None, RowName::Numbered(prefix)) => {
                name.add(prefix.as_bytes()).number("0x", config.selector, 16, 1)
            }
        };
    }
    name
}

impl<K: Kernel> Registry<K> {
    /// The gate that `owner`'s counters on `cpu` share, and a free place in it.
    fn gate(
        &self,
        cx: &mut Sleepable,
        owner: &Process<K>,
        cpu: Option<u32>,
    ) -> Result<(Shared<K, AtomicU64>, u64)> {
        let here = || self.counters.iter().filter(|it| it.id.cpu() == cpu && it.thread.is_none());
        let siblings = || here().filter(|counter| counter.owner.is(owner));
        let taken = siblings().fold(0, |taken, sibling| taken | sibling.gate_bit);
        if taken == u64::MAX
            || (cpu.is_some() && here().filter(|counter| !counter.is_raw).count() >= COUNTERS_MAX)
        {
            return Err(Refusal::NoFreeRow);
        }
        let gate = match siblings().next() {
            Some(sibling) => sibling.gate.clone(),
            None => Shared::new(cx, AtomicU64::new(0))?,
        };
        Ok((gate, row_bit(taken.trailing_ones())))
    }
}

impl<K: Kernel> Driver<K> {
    /// The rows' use as seen from `cpu`. If it matters who asks, `caller` has the process, the turn in
    /// which it wants a row, and the one thread that it wants it for.
    pub(super) fn rows(
        &self,
        cx: &mut Sleepable,
        registry: &Registry<K>,
        cpu: Option<u32>,
        caller: Option<(&Process<K>, u32, Option<u32>)>,
    ) -> Rows {
        let mut rows = Rows::seen_from(cpu);
        for counter in registry.counters.iter() {
            let relation = match caller {
                Some((.., tid)) if counter.is_apart_from(tid) => Relation::Stranger,
                Some((caller, turn, _)) if counter.owner.is(caller) => Relation::Owned(turn),
                Some((caller, ..)) if cpu.is_none() && caller.is_target_of(cx, counter) => {
                    Relation::Target
                }
                _ => Relation::Stranger,
            };
            rows.add_counter(counter.id, relation);
        }
        for (cpu, &disabled) in (0..).zip(registry.disabled.iter()) {
            rows.add_disabled(cpu, disabled | self.reserved_rows(cpu));
        }
        rows
    }

    /// Allocates a counter. A log calls its event by `name`, unless that is empty. On a hybrid CPU the
    /// `efficient` cores may have fields of their own.
    #[inline(never)]
    pub(super) fn allocate(
        &self,
        cx: &mut Sleepable,
        request: &Allocate,
        name: &[u8],
        efficient: Option<&MdFields>,
        thread: Option<ThreadScope<K>>,
    ) -> Result<Shared<K, Counter<K>>> {
        let (mode, mut flags) = check_allocate(request, &machine_cpus::<K>())?;
        self.check_extras(cx, request)?;
        if !K::caller_has(cx, Privilege::SystemMode) {
            if mode.is_system() {
                return Err(Refusal::SystemModeDenied);
            }
            flags |= HIDE_KERNEL;
        }
        let class = self.classes.find(Class(request.class)).ok_or(Refusal::NoSuchEvent)?;
        check_caps(request.caps, mode, class.info.caps)?;

        let sampling = Sampling::new(cx, mode, flags)?;
        self.registry.with(cx, |cx, registry| {
            let charge = self.quotas.charge(cx, registry, 1, size_of::<Counter<K>>())?;
            let caller = Held::<K>::find(cx, 0)?;
            let owner = self.processes.get_or_add(cx, registry, &caller)?;
            let cpu = mode.is_system().then_some(request.cpu);
            let tid = thread.as_ref().map(|thread| thread.tid);
            let (place, (gate, gate_bit)) = match tid {
                Some(_) => {
                    (registry.free_serial(&owner)?, (Shared::new(cx, AtomicU64::new(0))?, 1))
                }
                None => (request.cpu, registry.gate(cx, &owner, cpu)?),
            };
            let rows = self.rows(cx, registry, cpu, Some((&owner, request.turn(), tid)));
            let available = class.own_rows(rows.available(class.info.shareable));
            let extras = self.make_extras(cx, registry, &owner, request)?;
            let (row, encodings) = self.encode(cx, class, request, efficient, available)?;
            let [config, efficient] = encodings.configs;

            let (value, period) = if mode.is_sampling() {
                (0, period::<K>(request.count, config.is_clock))
            } else {
                (request.count, 0)
            };
            let id = CounterId::new(place, mode, class.info.class, class.first_row + row)
                .in_turn(request.turn());
            let exposure = class.ops.exposure(row);
            let counter = Counter {
                id,
                event: request.event,
                name: event_name(cx, class, &config, name),
                sampling,
                flags,
                owner,
                // SAFETY: only the driver uses a counter, and the table is the driver's.
                class: unsafe { ClassRef::of(class) },
                own_row: row,
                is_plain: config == efficient
                    && !mode.is_sampling()
                    && !flags.contains(Flags::SAMPLE_COUNTS),
                extras,
                mask: u64::MAX.wrapping_shr(64u32.wrapping_sub(config.width)),
                exposure,
                needs: Needs::of(id, flags, &encodings, exposure),
                encodings,
                thread,
                is_private: AtomicBool::new(false),
                is_raw: mode.is_system() && class.info.shareable,
                total: AtomicU64::new(value),
                period: AtomicU64::new(period),
                time_waiting: AtomicU64::new(0),
                time_running: AtomicU64::new(0),
                gate,
                gate_bit,
                incomplete: AtomicBool::new(false),
                control: SpinLock::new(Control {
                    progress: Progress::default(),
                    targets: List::new(),
                }),
                charge,
            };
            let counter =
                Shared::new(cx, counter).inspect_err(|_| class.ops.release(cx, &config))?;
            self.register(cx, registry, &counter, &caller)
                .inspect_err(|_| self.destroy(cx, registry, &counter, false))?;
            Ok(counter)
        })
    }

    fn register(
        &self,
        cx: &mut Sleepable,
        registry: &mut Registry<K>,
        counter: &Shared<K, Counter<K>>,
        caller: &K::Process,
    ) -> Result<()> {
        counter.pay_for(registry, 0)?;
        registry.counters.push(cx, counter.clone())?;
        if let Some(cpu) = counter.id.cpu() {
            on_cpus::<K>(cx, &CpuSet::only(cpu), &|irq| self.bind_system(irq, counter));
        }
        // An owner is watched so that its exec is seen.
        K::watch(cx, caller);
        if counter.thread.is_some() {
            self.start_for_thread(cx, registry, counter, caller)?;
        }
        counter.owner.owned.push(cx, |owned| owned, counter.clone())
    }

    /// One of the caller's counters.
    pub(super) fn callers_counter(
        &self,
        cx: &mut Sleepable,
        id: CounterId,
    ) -> Result<Shared<K, Counter<K>>> {
        K::irq_off(cx, |irq| {
            self.processes.current(irq).ok_or(Refusal::NotAnOwner)?.counter(irq, id)
        })
    }

    pub(super) fn release(&self, cx: &mut Sleepable, id: CounterId) -> Result<()> {
        self.registry.with(cx, |cx, registry| {
            let counter = self.callers_counter(cx, id)?;
            self.destroy(cx, registry, &counter, true);
            Ok(())
        })
    }

    /// Undoes an allocation, unless another of the owner's threads has guessed the id and released it.
    pub(super) fn take_back(&self, cx: &mut Sleepable, counter: &Counter<K>) {
        self.registry.with(cx, |cx, registry| {
            if registry.counters.iter().any(|registered| registered.is(counter)) {
                self.destroy(cx, registry, counter, false);
            }
        });
    }

    /// Releases all that `owner` has, and returns its log for the caller to finish.
    pub(super) fn disown(
        &self,
        cx: &mut Sleepable,
        registry: &mut Registry<K>,
        owner: &Process<K>,
    ) -> Option<OpenLog<K>> {
        while let Some(counter) = owner.owned.with(cx, |owned| owned.last().cloned()) {
            self.destroy(cx, registry, &counter, true);
        }
        self.take_log(cx, registry, owner)
    }

    /// Takes `counter` out of everything that holds it. This allocates nothing, so it cannot fail.
    /// Unless it `was_granted`, a log that has not heard of it never does.
    fn destroy(
        &self,
        cx: &mut Sleepable,
        registry: &mut Registry<K>,
        counter: &Counter<K>,
        was_granted: bool,
    ) {
        drop(counter.owner.owned.with(cx, |owned| owned.take(|owned| owned.is(counter))));
        counter.control.with(cx, |control| control.progress.release());
        counter.thread.iter().for_each(|thread| thread.page.withdraw());
        // A CPU that finds the gate closed publishes no more, so its thread must see the withdrawal.
        counter.gate.fetch_and(!counter.gate_bit, Ordering::Release);
        while let Some(target) = counter.control.with(cx, |control| control.targets.last().cloned())
        {
            self.unlink(cx, registry, counter, &target);
        }
        if let Some(cpu) = counter.id.cpu() {
            on_cpus::<K>(cx, &CpuSet::only(cpu), &|irq| self.unbind_system(irq, counter));
        }
        if was_granted || counter.sampling.is_announced() {
            K::irq_off(cx, |irq| counter.owner.with_log(irq, |log| counter.sign_off(irq, log)));
        }
        counter.class.release(cx, counter.config());
        counter.owner.unwatch_if_idle(cx, registry);
        drop(registry.counters.take(|registered| registered.is(counter)));
    }

    pub(super) fn admin(&self, cx: &mut Sleepable, request: &Admin) -> Result<()> {
        if !K::caller_has(cx, Privilege::Admin) {
            return Err(Refusal::AdminDenied);
        }
        machine_cpus::<K>().check(request.cpu)?;
        if request.row >= self.classes.rows() {
            return Err(Refusal::NoSuchRow);
        }
        self.registry.with(cx, |cx, registry| {
            let rows = self.rows(cx, registry, Some(request.cpu), None);
            let disabled =
                registry.disabled.get_mut(request.cpu as usize).ok_or(Refusal::NoSuchCpu)?;
            match request.state {
                STATE_FREE if self.reserved_rows(request.cpu) & row_bit(request.row) != 0 => {
                    return Err(Refusal::RowReserved);
                }
                STATE_FREE => *disabled &= !row_bit(request.row),
                STATE_DISABLED => {
                    rows.check_disable(request.row)?;
                    *disabled |= row_bit(request.row);
                }
                _ => return Err(Refusal::BadArgument),
            }
            Ok(())
        })
    }
}
