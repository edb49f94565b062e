//! The way in: the machine, its events and its rows.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pmc_abi::op::RowInfo;
use pmc_abi::{Class, CounterId, Disposition, Mode};
use pmc_events::{Catalog, Event};

use crate::backend::{Backend, text_of};
use crate::error::IntoError;
use crate::freebsd::{FreeBsd, Syscall};
use crate::{Counter, Domain, EventInfo, Machine, Result, Row, RowUser, Statistics};

/// This machine's counters.
///
/// ```
/// let pmc = libpmc::Pmc::open()?;
/// for info in &pmc.machine().classes {
///     println!("{}: {} rows, {} events", info.class, info.rows, pmc.events(info.class)?.len());
/// }
/// assert_eq!(pmc.event("page-faults")?.name, "PAGE_FAULT.ALL");
/// # Ok::<(), libpmc::Error>(())
/// ```
pub struct Pmc {
    pub(crate) backend: Arc<dyn Backend>,
    catalog: Mutex<Catalog>,
}

impl Pmc {
    /// Finds the driver on FreeBSD, ours or stock's. On Linux it needs nothing.
    pub fn open() -> Result<Self> {
        #[cfg(target_os = "linux")]
        return crate::linux::Linux::open().map(Self::new);
        #[cfg(target_os = "freebsd")]
        return Self::with_syscall(crate::freebsd::Module::find()?);
    }

    /// Speaks FreeBSD's interface through `syscall`. For the project's tests: not a stable API.
    #[doc(hidden)]
    pub fn with_syscall(syscall: impl Syscall + 'static) -> Result<Self> {
        FreeBsd::open(syscall).map(Self::new)
    }

    fn new(backend: impl Backend + 'static) -> Self {
        let catalog = backend.machine().cpu.map(Catalog::for_cpu).unwrap_or_default();
        Self { backend: Arc::new(backend), catalog: Mutex::new(catalog) }
    }

    /// The catalogue, with the software events of any module that has been loaded since.
    pub(crate) fn catalog(&self) -> Result<MutexGuard<'_, Catalog>> {
        let mut catalog = self.catalog.lock().unwrap_or_else(PoisonError::into_inner);
        catalog.set_soft_events(self.backend.soft_events()?);
        Ok(catalog)
    }

    /// The machine's CPUs and classes.
    #[must_use]
    pub fn machine(&self) -> &Machine {
        self.backend.machine()
    }

    /// The events of `class` that this user can count here.
    pub fn events(&self, class: Class) -> Result<Vec<EventInfo>> {
        let catalog = self.catalog()?;
        if self.machine().class(class).is_none() {
            return Ok(Vec::new());
        }
        // A generic name that the catalog has too is an alias of an event that is listed already.
        let is_new =
            |it: &Event| it.name.contains(['/', ':']) || catalog.resolve(&it.name).is_err();
        let of_kernel = self.backend.kernel_events(class).into_iter().filter(is_new);
        let events = listed(&catalog, class).chain(of_kernel);
        let mut events =
            Vec::from_iter(events.filter(|event| self.backend.can_count(event)).map(describe));
        for listed in if class == Class::PMU { catalog.outside() } else { Vec::new() } {
            let event = self.backend.kernel_event(
                &listed.name,
                &catalog,
                catalog.resolve(&listed.name).as_ref(),
            );
            let event = event.and_then(Result::ok).filter(|event| self.backend.can_count(event));
            events.extend(event.map(|event| EventInfo {
                name: listed.name,
                description: listed.description,
                ..describe(event)
            }));
        }
        Ok(events)
    }

    /// The event that a specifier names. The machine may not be able to count it.
    pub fn event(&self, specifier: &str) -> Result<EventInfo> {
        self.resolve(specifier).map(describe)
    }

    /// The CPUs that share the counter of an event with `cpu`. It is `None` where each CPU has its own.
    #[must_use]
    pub fn domain(&self, specifier: &str, cpu: u32) -> Option<Domain> {
        self.backend.domain(&self.resolve(specifier).ok()?, cpu)
    }

    /// One message for each event table that has turned out to be damaged, with its file and place.
    #[must_use]
    pub fn table_problems(&self) -> Vec<String> {
        self.catalog.lock().unwrap_or_else(PoisonError::into_inner).table_problems()
    }

    pub(crate) fn resolve(&self, specifier: &str) -> Result<Event> {
        let catalog = self.catalog()?;
        let known = catalog.resolve(specifier);
        if let Some(event) = self.backend.kernel_event(specifier, &catalog, known.as_ref()) {
            return event;
        }
        known.map_err(|error| match error {
            _ if self.machine().has_pmu() => error.into_error(),
            // No table would help here.
            pmc_events::Error::NoTable { nearest, .. } => {
                pmc_events::Error::Unknown { nearest }.into_error()
            }
            pmc_events::Error::NotOnThisCpu | pmc_events::Error::AliasNeedsTable => {
                self.machine().no_class()
            }
            _ => error.into_error(),
        })
    }

    /// The counter with this id, from [`Counter::into_id`]. If there is none, each use fails.
    #[must_use]
    pub fn counter(&self, id: CounterId) -> Counter {
        Counter::new(Arc::clone(&self.backend), id)
    }

    /// Each row as `cpu` has it, by number.
    ///
    /// ```
    /// let pmc = libpmc::Pmc::open()?;
    /// let faults = pmc.allocate(&libpmc::Request::process("page-faults"))?;
    /// let rows = pmc.rows(pmc.machine().active_cpus[0])?;
    /// assert_eq!(rows[faults.id().row() as usize].disposition, libpmc::Disposition::Thread);
    /// # Ok::<(), libpmc::Error>(())
    /// ```
    pub fn rows(&self, cpu: u32) -> Result<Vec<Row>> {
        let catalog = self.catalog()?;
        let name_of = |class, code| {
            let of_kernel =
                || self.backend.kernel_events(class).into_iter().find(|it| it.code == code);
            catalog.name_of(class, code).or_else(|| Some(of_kernel()?.name))
        };
        Ok(self.backend.rows(cpu)?.iter().map(|info| row(info, name_of)).collect())
    }

    /// Lets `row` be allocated on `cpu`, or keeps it from that. On FreeBSD this needs privilege.
    pub fn set_row_enabled(&self, cpu: u32, row: u32, enabled: bool) -> Result<()> {
        self.backend.set_row_enabled(cpu, row, enabled)
    }

    /// The driver's statistics.
    ///
    /// ```
    /// let pmc = libpmc::Pmc::open()?;
    /// let before = pmc.statistics()?.syscalls;
    /// assert_ne!(pmc.statistics()?.syscalls, before);
    /// # Ok::<(), libpmc::Error>(())
    /// ```
    pub fn statistics(&self) -> Result<Statistics> {
        self.backend.statistics()
    }
}

fn row(info: &RowInfo, name_of: impl Fn(Class, u32) -> Option<String>) -> Row {
    let class = Class(info.class);
    let user = Mode::from_raw(info.mode).filter(|_| info.owner != -1).map(|mode| RowUser {
        pid: info.owner,
        mode,
        event: name_of(class, info.event).unwrap_or_else(|| format!("{class}-{:#x}", info.event)),
        period: info.period,
    });
    Row {
        name: text_of(&info.name),
        class,
        enabled: info.enabled != 0,
        disposition: Disposition::from_raw(info.disposition).unwrap_or(Disposition::Free),
        user,
    }
}

pub(crate) fn listed(catalog: &Catalog, class: Class) -> impl Iterator<Item = Event> {
    let names = catalog.list(class).into_iter().map(move |it| format!("{class}-{}", it.name));
    names.filter_map(|name| catalog.resolve(&name).ok())
}

pub(crate) fn describe(event: Event) -> EventInfo {
    let (selector, Event { name, class, description, .. }) = (event.selector(), event);
    EventInfo { name, class, description, selector }
}
