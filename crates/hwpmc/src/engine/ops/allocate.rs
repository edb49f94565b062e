//! Allocating a counter.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use pmc_abi::op::Allocate;
use pmc_abi::rules::{
    Progress, Refusal, check_allocate, check_caps, check_thread_scope, is_shared, row_bit,
};
use pmc_abi::{COUNTERS_MAX, Class, CounterId, Flags, MdFields, Mode, Scope};

use super::control::period;
use super::driver::{Driver, machine_cpus};
use crate::class::{ClassRef, Config, Entry, Exposure, RowName};
use crate::engine::state::{
    Confinement, Control, Counter, Encodings, HIDE_KERNEL, Held, Jail, Needs, Process, Registry,
    Sampling, ThreadScope,
};
use crate::support::{List, Name, Shared, SpinLock, on_cpus};
use crate::{CpuSet, Kernel, Privilege, Result, Sleepable};

/// What a new counter is confined to.
pub(crate) enum Within<K: Kernel> {
    Anything,
    Thread(ThreadScope<K>),
    Jail(Jail),
}

/// The name that was given, else the class's own, else the rows' prefix and the encoding.
fn event_name<K: Kernel>(
    cx: &mut Sleepable,
    class: &Entry<K>,
    event: u32,
    config: &Config,
    given: &[u8],
) -> Name {
    let mut name = Name::new();
    if name.add(given).text().is_empty() {
        match (class.ops.event_name(cx, event), class.ops.describe()) {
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
    /// The [gate](Counter::gate) that `owner`'s counters on `cpu` or in `jail` share, and a free bit in it.
    fn gate(
        &self,
        cx: &mut Sleepable,
        owner: &Process<K>,
        cpu: Option<u32>,
        jail: Option<Jail>,
    ) -> Result<(Shared<K, AtomicU64>, u64)> {
        let here = || self.counters.iter().filter(|it| it.id.cpu() == cpu && it.thread.is_none());
        let siblings = || here().filter(|counter| counter.owner.is(owner) && counter.jail == jail);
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
    /// Allocates a counter. A log calls its event by `name`, unless that is empty. On a hybrid CPU
    /// the `efficient` cores may have fields of their own.
    #[inline(never)]
    pub(crate) fn allocate(
        &self,
        cx: &mut Sleepable,
        request: &Allocate,
        name: &[u8],
        efficient: Option<&MdFields>,
        within: Within<K>,
    ) -> Result<Shared<K, Counter<K>>> {
        let (mode, mut flags) = check_allocate(request, &machine_cpus::<K>())?;
        let (confinement, thread, jail) = match within {
            Within::Anything => (Confinement::None, None, None),
            Within::Thread(thread) => (Confinement::Thread(thread.tid), Some(thread), None),
            Within::Jail(_) if mode.is_system() => return Err(Refusal::NoTargetsInSystemMode),
            Within::Jail(jail) => (Confinement::Jail(jail.outermost), None, Some(jail)),
        };
        self.check_options(cx, request)?;
        let sees_others = mode.is_system() || jail.is_some();
        if sees_others && flags.contains(Flags::USER_STACK) && !K::caller_has(cx, Privilege::Admin)
        {
            return Err(Refusal::StacksDenied);
        }
        if !K::caller_has(cx, Privilege::SystemMode) {
            if sees_others {
                return Err(Refusal::SystemModeDenied);
            }
            flags |= HIDE_KERNEL;
        }
        let class = self.runtime.classes.find(Class(request.class)).ok_or(Refusal::NoSuchEvent)?;
        let is_shared = is_shared(class.info.class, &request.md);
        if (is_shared || class.info.class.scope() == Scope::Package) && mode != Mode::SystemCounting
        {
            return Err(Refusal::CountedPerPackage);
        }
        check_caps(request.caps, mode, class.info.caps)?;

        let sampling = Sampling::new(cx, mode, flags)?;
        let make = |cx: &mut Sleepable, registry: &mut Registry<K>| {
            let charge = registry.quotas.charge(cx, 1, size_of::<Counter<K>>())?;
            let caller = Held::<K>::find(cx, 0)?;
            let owner = self.runtime.processes.get_or_add(cx, registry, &caller)?;
            let cpu = mode.is_system().then_some(request.cpu);
            let place = match confinement {
                Confinement::None => request.cpu,
                _ => registry.free_serial(&owner)?,
            };
            let (gate, gate_bit) = match thread {
                Some(_) => (Shared::new(cx, AtomicU64::new(0))?, 1),
                None => registry.gate(cx, &owner, cpu, jail)?,
            };
            let rows =
                self.rows(cx, registry, class, cpu, Some((&owner, request.turn(), confinement)));
            let available =
                rows.available(class.info.shareable) & row_bit(class.info.rows).wrapping_sub(1);
            let options = self.make_options(cx, registry, &owner, request)?;
            let (taken, is_counted) =
                if is_shared { registry.neighbours(class, &owner, request) } else { (0, false) };
            // Stock's tools ask on every CPU, and give up at a refusal.
            if is_counted && name.first().is_some_and(|&byte| byte != 0) {
                return Err(Refusal::PackageCounted);
            }
            let available = if is_counted { available } else { available & !taken };
            let (own_row, mut encodings) =
                Encodings::new(cx, &self.runtime.classes, class, request, efficient, available)?;
            if is_counted {
                encodings.common = Config::SILENT;
            }
            let (row, config) = (class.first_row + own_row, encodings.common);

            let (value, period) = if mode.is_sampling() {
                (0, period::<K>(request.count, config.is_clock))
            } else {
                (request.count, 0)
            };
            let id = CounterId::new(place, mode, class.info.class, row).in_turn(request.turn());
            // A page cannot say that its thread is on a core that lacks the event.
            let exposure =
                if encodings.is_partial { Exposure::Hidden } else { class.ops.exposure(own_row) };
            let control = Control { progress: Progress::default(), targets: List::new() };
            let counter = Counter {
                id,
                event: request.event,
                name: event_name(cx, class, request.event, &config, name),
                sampling,
                flags,
                owner,
                // SAFETY: only the driver uses a counter, and the table is the driver's.
                class: unsafe { ClassRef::of(class) },
                row,
                row_bit: row_bit(row),
                own_row,
                is_plain: encodings.is_uniform()
                    && row_bit(row) != 0
                    && !mode.is_sampling()
                    && !flags.contains(Flags::SAMPLE_COUNTS),
                options,
                mask: u64::MAX.wrapping_shr(64u32.wrapping_sub(config.width)),
                exposure,
                needs: Needs::of(
                    id,
                    flags,
                    &encodings,
                    exposure,
                    (thread.is_some(), self.runtime.has_nmi),
                ),
                encodings,
                thread,
                jail,
                is_private: AtomicBool::new(false),
                is_raw: mode.is_system() && class.info.shareable,
                rewound: AtomicU64::new(0),
                total: AtomicU64::new(value),
                accounted: AtomicU64::new(value),
                period: AtomicU64::new(period),
                time_waiting: AtomicU64::new(0),
                time_running: AtomicU64::new(0),
                gate,
                gate_bit,
                incomplete: AtomicBool::new(false),
                control: SpinLock::new(control),
                charge,
            };
            let counter = Shared::new(cx, counter)
                .inspect_err(|_| class.ops.release(cx, own_row, &config))?;
            self.register(cx, registry, &counter, &caller)
                .inspect_err(|_| self.destroy(cx, registry, &counter, false))?;
            Ok(counter)
        };
        let make = |cx: &mut Sleepable| self.registry.with(cx, make);
        if class.ops.dynamic_events().is_none() {
            return make(cx);
        }
        K::soft_event_hold(cx, request.event, make).ok_or(Refusal::NoSuchEvent)?
    }

    /// Starts a counter of the calling thread.
    #[inline(never)]
    pub(crate) fn allocate_for_thread(
        &self,
        cx: &mut Sleepable,
        request: &Allocate,
    ) -> Result<Shared<K, Counter<K>>> {
        check_thread_scope(request)?;
        let page = K::new_page(cx).ok_or(Refusal::NoMemory)?;
        let scope = ThreadScope { tid: K::irq_off(cx, |irq| K::current_tid(irq)), page };
        self.allocate(cx, request, &[], None, Within::Thread(scope))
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
            on_cpus::<K>(cx, &CpuSet::only(cpu), &|irq| self.runtime.bind_system(irq, counter));
        }
        // An owner is watched so that its exec is seen.
        K::watch(cx, caller);
        if counter.thread.is_some() {
            // It starts before it is attached, so that it is never in a slot and idle.
            counter.open_page();
            counter.control.with(cx, |control| control.progress.start());
            counter.gate.fetch_or(counter.gate_bit, Relaxed);
            self.link(cx, registry, counter, caller, false)?;
            K::irq_off(cx, |irq| self.runtime.switch_in(irq));
        }
        counter.owner.owned.push(cx, |owned| owned, counter.clone())
    }

    /// One of the caller's counters.
    pub(crate) fn callers_counter(
        &self,
        cx: &mut Sleepable,
        id: CounterId,
    ) -> Result<Shared<K, Counter<K>>> {
        K::irq_off(cx, |irq| {
            self.runtime.processes.current(irq).ok_or(Refusal::NotAnOwner)?.counter(irq, id)
        })
    }
}
