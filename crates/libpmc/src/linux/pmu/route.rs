//! From any event to the perf events that count it.

use pmc_abi::Class;
use pmc_abi::rules::Refusal;
use pmc_events::{Event, Spelling};

use super::directory::{Pmu, reader_for};
use super::energy;
use super::machine::Platform;
use super::named::{Named, on_units};
use super::soft::{check_both_rings, kind_of, soft_configs, tsc_config};
use crate::error::{IntoError, OrRefuse};
use crate::linux::sys::perf::Config;
use crate::linux::sys::sysfs;
use crate::{Domain, Error, Result};

/// The perf events whose sum is an event's count.
#[derive(Default)]
pub(super) struct Route {
    pub configs: Vec<Config>,
    pub traits: Traits,
}

/// What sort of counter those events are on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traits {
    /// Whether it is one of the cores' own.
    pub is_core: bool,
    /// Whether its targets can run on a kind of core that lacks the event.
    pub is_partial: bool,
    /// If several CPUs share it, the one on which it is read.
    pub reader: Option<u32>,
    /// What turns its count into microjoules or bytes.
    pub scale: Option<f64>,
}

impl Platform {
    pub fn domain(&self, event: &Event, cpu: u32) -> Option<Domain> {
        let route = |cpu| self.route(event, Some(cpu)).ok()?.traits.reader;
        let reader = [Class::PMU, Class::ENERGY].contains(&event.class).then(|| route(cpu))??;
        let of_reader = |file| {
            sysfs::text(&format!("/sys/devices/system/cpu/cpu{reader}/{file}"))
                .map_or(Vec::new(), |list| sysfs::numbers_in(&list))
        };
        let is_read_here = |file| {
            let cpus = of_reader(file);
            !cpus.is_empty() && cpus.iter().all(|&cpu| route(cpu).is_none_or(|its| its == reader))
        };
        let package = || of_reader("topology/physical_package_id").first().copied().unwrap_or(0);
        Some(match () {
            () if event.name.starts_with("amd_l3") => Domain::Cache(reader),
            () if is_read_here("topology/package_cpus_list") => Domain::Package(package()),
            () => Domain::Part(reader),
        })
    }

    pub fn units(&self, event: &Event) -> usize {
        self.route(event, self.machine.active_cpus.first().copied())
            .map_or(1, |route| route.configs.len())
    }
    /// The events that count `event` on `cpu`, or in processes.
    pub(super) fn route(&self, event: &Event, cpu: Option<u32>) -> Result<Route> {
        let plain = |configs| Ok(Route { configs, ..Route::default() });
        let named = match kind_of(event) {
            Some(kind) => return plain(soft_configs(kind, event.caps, cpu)?),
            None if event.is_of_kernel() => {
                let parsed = self.parse(&Spelling::of(&event.name).or_refuse()?);
                parsed.ok_or(Refusal::NoSuchEvent).or_refuse()??
            }
            None if event.is_shared() => return Err(Refusal::NoSuchEvent.into_error()),
            None if event.class == Class::TSC => return plain(vec![tsc_config()?]),
            None if event.class == Class::ENERGY => (energy::event(event.code))
                .and_then(|name| on_units(energy::PMU, name).ok())
                .ok_or_else(|| Refusal::NoEnergy.into_error())?,
            None => Named::Cores(self.cores.encode(event)?),
        };
        match named {
            Named::Kernel(config) => check_both_rings(event.caps).and(plain(vec![config])),
            Named::Units(units, scale) => {
                check_both_rings(event.caps)?;
                on_domain(units, cpu, scale.map(|(factor, _)| factor))
            }
            Named::Cores(encodings) => {
                let (config, some_lack_it) = self.cores.join(encodings)?;
                if cpu.is_some_and(|cpu| config.on(cpu).is_none()) {
                    return Err(Refusal::NotOnThisCore.into_error());
                }
                let is_partial = some_lack_it && cpu.is_none();
                Ok(Route {
                    configs: vec![Config { rings: event.caps.rings(), ..config }],
                    traits: Traits { is_core: true, is_partial, ..Traits::default() },
                })
            }
        }
    }
}

/// The events of those `units` that serve `cpu`, or of all if they can follow a thread.
fn on_domain(units: Vec<(Pmu, Config)>, cpu: Option<u32>, scale: Option<f64>) -> Result<Route> {
    let mut readers = Vec::from_iter(units.iter().filter_map(|(unit, _)| unit.readers()).flatten());
    readers.sort_unstable();
    readers.dedup();
    let reader = match cpu {
        _ if readers.is_empty() => None,
        Some(cpu) => Some(reader_for(cpu, &readers).ok_or(Refusal::NotOnThisCore).or_refuse()?),
        None => {
            let why = "several CPUs share its counter, so it cannot follow a process";
            return Err(Error::unsupported(why, "count it in system mode"));
        }
    };
    let serves = |unit: &Pmu| unit.readers().zip(reader).is_none_or(|(its, it)| its.contains(&it));
    let units = units.into_iter().filter(|(unit, _)| serves(unit));
    let configs = units.map(|(_, config)| Config { reader, ..config }).collect();
    Ok(Route { configs, traits: Traits { reader, scale, ..Traits::default() } })
}
