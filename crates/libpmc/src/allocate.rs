//! Finding rows for requests: on an event's own class or its alternative, and in turns if need be.

use pmc_abi::op::{Allocate, TURN_SHIFT};
use pmc_abi::rules::Refusal;
use pmc_abi::{CPU_ANY, Caps, Class, Mode, TURN_MAX};
use pmc_events::Event;

use crate::error::IntoError;
use crate::freebsd::stock_cannot;
use crate::{Abilities, Counter, Error, ErrorKind, Pmc, Request, Result};

impl Pmc {
    /// Allocates a counter, stopped, with this process as its owner.
    ///
    /// ```
    /// let faults = libpmc::Pmc::open()?.allocate(&libpmc::Request::process("page-faults"))?;
    /// std::hint::black_box(vec![1u8; 64 << 20]);
    /// assert_eq!(faults.read()?.value, 0);
    /// # Ok::<(), libpmc::Error>(())
    /// ```
    pub fn allocate(&self, request: &Request) -> Result<Counter> {
        Ok(self.allocate_together(std::slice::from_ref(request))?.remove(0))
    }

    /// Allocates all of `requests` or none. On FreeBSD, those of one class that are multiplexed have
    /// their rows in the same turn, so that a ratio between them holds.
    ///
    /// ```
    /// use libpmc::{Pmc, Request};
    ///
    /// let counters = Pmc::open()?.allocate_together(&["page-faults", "faults"].map(Request::process))?;
    /// assert_ne!(counters[0].id(), counters[1].id());
    /// # Ok::<(), libpmc::Error>(())
    /// ```
    pub fn allocate_together(&self, requests: &[Request]) -> Result<Vec<Counter>> {
        let resolve = |request: &Request| {
            // The driver takes a request with no name for one of stock's.
            let event = self.resolve(&request.event)?;
            Ok(if request.on_each_cpu && event.is_shared() {
                Event { name: String::new(), ..event }
            } else {
                event
            })
        };
        let events: Vec<Event> = requests.iter().map(resolve).collect::<Result<_>>()?;
        let last_turn = if requests.iter().any(|request| request.multiplex) { TURN_MAX } else { 1 };
        let given = requests.iter().find_map(|request| request.turn);
        let (mut turn, last_turn) = (given.unwrap_or(1), given.unwrap_or(last_turn));
        loop {
            let counters = requests.iter().zip(&events).map(|(request, event)| {
                self.on_any_class(request, event, turn, |event, raw| {
                    self.backend
                        .allocate(event, raw, request.service.as_ref())
                        .map(|id| self.counter(id))
                })
            });
            match counters.collect::<Result<_>>() {
                Err(error) if error.kind() == ErrorKind::NoFreeRow && turn < last_turn => turn += 1,
                result => return result,
            }
        }
    }

    /// Tries `make` on the event, then on its alternative.
    pub(crate) fn on_any_class<T>(
        &self,
        request: &Request,
        event: &Event,
        turn: u32,
        make: impl Fn(&Event, &Allocate) -> Result<T>,
    ) -> Result<T> {
        use ErrorKind::{NoFreeRow, Unavailable, Unsupported};
        let first = match self.on_class(request, event, turn, &make) {
            Err(error) if matches!(error.kind(), NoFreeRow | Unavailable | Unsupported) => error,
            result => return result,
        };
        match event.alternative.as_ref().map(|other| self.on_class(request, other, turn, &make)) {
            Some(result) if result.is_ok() || first.kind() != NoFreeRow => result,
            _ => Err(first),
        }
    }

    /// How many times a second the event happens on a busy CPU, if it is a clock.
    pub fn clock_rate(&self, specifier: &str) -> Option<u64> {
        self.backend.clock_rate(&self.resolve(specifier).ok()?)
    }

    fn default_period(&self, event: &Event) -> u64 {
        let for_1_khz = self.backend.clock_rate(event).map(|rate| ((rate + 500) / 1000).max(1));
        for_1_khz.or(event.period).unwrap_or(65536)
    }

    fn on_class<T>(
        &self,
        request: &Request,
        event: &Event,
        turn: u32,
        make: impl Fn(&Event, &Allocate) -> Result<T>,
    ) -> Result<T> {
        let class = self.machine().class(event.class).ok_or_else(|| match event.class {
            Class::ENERGY if !self.machine().can(Abilities::MEASURE_ENERGY) => {
                stock_cannot("measure energy")
            }
            Class::ENERGY => Refusal::NoEnergy.into_error(),
            _ => self.machine().no_class(),
        })?;
        let allocate = Allocate {
            caps: (event.caps | Caps::READ).bits(),
            cpu: request.cpu.unwrap_or(CPU_ANY),
            class: event.class.0,
            event: event.code,
            flags: (request.flags | event.flags).bits()
                | if request.multiplex { turn << TURN_SHIFT } else { 0 },
            mode: request.mode as u32,
            count: if request.mode.is_sampling() && request.count == 0 {
                self.default_period(event)
            } else {
                request.count
            },
            md: event.md,
            ..Allocate::default()
        };
        if event.is_shared() && request.mode != Mode::SystemCounting {
            return Err(Refusal::CountedPerPackage.into_error());
        }
        make(event, &allocate).map_err(|error| {
            let cannot_sample = request.mode.is_sampling() && !class.caps.contains(Caps::INTERRUPT);
            if error.kind() == ErrorKind::Unsupported && cannot_sample {
                let why = format!("class {} cannot sample", event.class);
                return Error::unsupported(why, "count the event instead");
            }
            error
        })
    }
}
