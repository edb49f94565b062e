//! The way in: the machine, its events and its rows.

use std::ffi::CStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pmc_abi::op::{Allocate, RowInfo};
use pmc_abi::{CPU_ANY, Caps, Class, CounterId, Disposition, Mode};
use pmc_events::{Catalog, Event};

use crate::backend::Backend;
use crate::error::OrRefuse;
use crate::freebsd::{FreeBsd, Syscall};
use crate::{
    Counter, Error, ErrorKind, EventInfo, Machine, Request, Result, Row, RowUser, Statistics,
};

/// This machine's counters.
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
        Self { backend: Arc::new(backend), catalog: Mutex::default() }
    }

    /// The catalogue, with the software events of any module that has been loaded since.
    fn catalog(&self) -> Result<MutexGuard<'_, Catalog>> {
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
        let can_count =
            |name: &str| catalog.resolve(name).is_ok_and(|event| self.backend.can_count(&event));
        let listed = catalog.list(class).into_iter().filter(|listed| can_count(&listed.name));
        Ok(listed
            .map(|listed| EventInfo { name: listed.name, class, description: listed.description })
            .collect())
    }

    /// The event that a specifier names.
    pub fn event(&self, specifier: &str) -> Result<EventInfo> {
        let Event { name, class, description, .. } =
            self.catalog()?.resolve(specifier).or_refuse()?;
        Ok(EventInfo { name, class, description })
    }

    /// Allocates a counter, stopped, with this process as its owner.
    pub fn allocate(&self, request: &Request) -> Result<Counter> {
        let event = self.catalog()?.resolve(&request.event).or_refuse()?;
        let Some(class) = self.machine().class(event.class) else {
            let message = format!("this machine has no counters of class {}", event.class);
            return Err(Error::new(ErrorKind::Unavailable, message));
        };
        let allocate = Allocate {
            caps: (event.caps | Caps::READ).bits(),
            cpu: request.cpu.unwrap_or(CPU_ANY),
            class: event.class.0,
            event: event.code,
            flags: (request.flags | event.flags).bits(),
            mode: request.mode as u32,
            count: request.count,
            md: event.md,
            ..Allocate::default()
        };
        match self.backend.allocate(&event, &allocate) {
            Ok(id) => Ok(self.counter(id)),
            Err(error)
                if error.kind() == ErrorKind::Unsupported
                    && request.mode.is_sampling()
                    && !class.caps.contains(Caps::INTERRUPT) =>
            {
                let message = format!(
                    "class {} never interrupts, so it cannot sample; count it instead",
                    event.class
                );
                Err(Error::new(ErrorKind::Unsupported, message))
            }
            Err(error) => Err(error),
        }
    }

    /// The counter with this id, from [`Counter::into_id`]. If there is none, each use fails.
    #[must_use]
    pub fn counter(&self, id: CounterId) -> Counter {
        Counter::new(Arc::clone(&self.backend), id)
    }

    /// Each row as `cpu` has it, by number.
    pub fn rows(&self, cpu: u32) -> Result<Vec<Row>> {
        let catalog = self.catalog()?;
        Ok(self.backend.rows(cpu)?.iter().map(|info| row(info, &catalog)).collect())
    }

    /// Lets `row` be allocated on `cpu`, or keeps it from that. On FreeBSD this needs privilege.
    pub fn set_row_enabled(&self, cpu: u32, row: u32, enabled: bool) -> Result<()> {
        self.backend.set_row_enabled(cpu, row, enabled)
    }

    /// The driver's statistics.
    pub fn statistics(&self) -> Result<Statistics> {
        self.backend.statistics()
    }
}

/// The text of a name that the kernel has padded with NULs.
pub(crate) fn text_of(name: &[u8]) -> String {
    String::from_utf8_lossy(CStr::from_bytes_until_nul(name).map_or(name, CStr::to_bytes))
        .into_owned()
}

fn row(info: &RowInfo, catalog: &Catalog) -> Row {
    let class = Class(info.class);
    let user = Mode::from_raw(info.mode).filter(|_| info.owner != -1).map(|mode| RowUser {
        pid: info.owner,
        mode,
        event: catalog
            .name_of(class, info.event)
            .unwrap_or_else(|| format!("{class}-{:#x}", info.event)),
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
