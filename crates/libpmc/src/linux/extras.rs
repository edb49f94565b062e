//! What the kernel offers beyond counts and plain samples, and the refusal of the rest.

use std::collections::BTreeSet;

use pmc_abi::op::Allocate;
use pmc_abi::rules::{Refusal, check_features};
use pmc_abi::{Caps, Class, EVENT_ENERGY_FIRST, Features, Flags};
use pmc_events::Event;

use super::machine::cpus_in;
use super::perf::Config;
use crate::error::OrRefuse;
use crate::{ClassInfo, Error, ErrorKind, Result};

/// The `power` PMU's events, in the order of our codes.
const DOMAINS: [&str; 3] = ["energy-pkg", "energy-cores", "energy-ram"];
/// It counts in units of 2^-32 J.
pub(super) const ENERGY_UNITS_PER_JOULE: u64 = 1 << 32;

/// Gives the text of a file under `/sys`.
#[derive(Clone, Copy)]
pub(super) struct Sysfs<'a>(pub &'a dyn Fn(&str) -> Option<String>);

pub(super) const SYSFS: Sysfs<'static> =
    Sysfs(&|path| std::fs::read_to_string(format!("/sys/{path}")).ok());

impl Sysfs<'_> {
    fn of_pmu(self, path: &str) -> Option<String> {
        self.0(&format!("bus/event_source/devices/{path}"))
    }

    fn number(self, path: &str) -> Option<u32> {
        self.of_pmu(path)?.trim().parse().ok()
    }

    /// The `precise_ip` to ask for: 2 for the event's own instruction, 1 for the next, or 0.
    pub fn precision(self) -> u32 {
        self.number("cpu/caps/max_precise").unwrap_or(0).min(Features::PRECISION_EXACT)
    }

    pub fn energy(self, code: u32) -> Option<Config> {
        let name = DOMAINS.get(code.wrapping_sub(EVENT_ENERGY_FIRST) as usize)?;
        let text = self.of_pmu(&format!("power/events/{name}"))?;
        let config = pmc_events::parse_number(text.trim().strip_prefix("event=")?)?;
        Some(Config::new(self.number("power/type")?, config))
    }

    fn energy_domains(self) -> u32 {
        let present = (0..3).filter(|domain| self.energy(EVENT_ENERGY_FIRST + domain).is_some());
        present.map(|domain| 1 << domain).sum()
    }

    pub fn energy_class(self) -> Option<ClassInfo> {
        let caps = Caps::READ | Caps::WRITE;
        let class = ClassInfo { class: Class::ENERGY, caps, width: 64, rows: 6 };
        (self.energy_domains() != 0).then_some(class)
    }

    /// Whether two CPUs have the same energy counters. Some packages have a set for each die, and
    /// the kernel then names more CPUs to read them on than there are packages.
    pub fn share_energy(self, one: u32, other: u32) -> bool {
        let place = |cpu, name| self.0(&format!("devices/system/cpu/cpu{cpu}/topology/{name}"));
        let package = |cpu| place(cpu, "physical_package_id");
        let readers = cpus_in(&self.of_pmu("power/cpumask").unwrap_or_default());
        let packages: BTreeSet<_> = readers.iter().map(|&cpu| package(cpu)).collect();
        package(one) == package(other)
            && (readers.len() == packages.len() || place(one, "die_id") == place(other, "die_id"))
    }

    /// Refuses what the machine or Linux lacks.
    pub fn check(self, event: &Event, request: &Allocate) -> Result<()> {
        let flags = Flags::from_bits_retain(request.flags);
        if event.efficient.is_some() && event.md.config == 0 {
            return Err(Refusal::CannotCount).or_refuse();
        }
        if flags.intersects(Flags::BRANCHES | Flags::ENERGY | Flags::SAMPLE_COUNTS)
            || event.caps.contains(Caps::PRECISE)
            || event.class == Class::ENERGY
        {
            let features = Features {
                precision: self.precision(),
                branches: self.number("cpu/caps/branches").unwrap_or(0),
                energy: self.energy_domains(),
                ..Features::default()
            };
            // Unlike our driver, Linux has AMD's branch records too.
            let class = if event.class == Class::K8 { Class::IAP.0 } else { request.class };
            check_features(&Allocate { class, ..*request }, &features).or_refuse()?;
        }
        let why = if flags.contains(Flags::ENERGY) {
            "Linux cannot read energy at a thread's or a hardware counter's samples; count \
             energy-pkg in system mode instead"
        } else if flags.contains(Flags::ROTATES) {
            "Linux ends turns only by its own timer, never on an event's overflows; multiplex \
             without a trigger"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Unsupported, why))
    }
}

#[cfg(test)]
mod tests {
    use pmc_events::Catalog;

    use super::*;
    use crate::Mode;

    /// Two packages of two dies of two CPUs, without the memory's energy.
    fn server(readers: &'static str) -> impl Fn(&str) -> Option<String> {
        move |path| {
            if let Some((cpu, name)) =
                path.strip_prefix("devices/system/cpu/cpu").and_then(|it| it.split_once('/'))
            {
                let cpu: u32 = cpu.parse().unwrap();
                let id = if name == "topology/die_id" { cpu / 2 % 2 } else { cpu / 4 };
                return Some(format!("{id}\n"));
            }
            let text = match path.strip_prefix("bus/event_source/devices/")? {
                "cpu/caps/max_precise" => "3",
                "cpu/caps/branches" => "32",
                "power/type" => "23",
                "power/cpumask" => readers,
                "power/events/energy-cores" => "event=0x01",
                "power/events/energy-pkg" => "event=0x02",
                _ => return None,
            };
            Some(format!("{text}\n"))
        }
    }

    fn refusal(sysfs: Sysfs<'_>, specifier: &str, flags: Flags) -> String {
        let catalog = Catalog::for_cpu("GenuineIntel-6-5E".parse().unwrap());
        let event = catalog.with_table_dirs(Vec::new()).resolve(specifier).unwrap();
        let request = Allocate {
            caps: event.caps.bits(),
            class: event.class.0,
            event: event.code,
            flags: flags.bits(),
            mode: Mode::SystemSampling as u32,
            ..Allocate::default()
        };
        sysfs.check(&event, &request).err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn each_wish_is_granted_or_refused_with_its_reason() {
        for (specifier, flags, on_server, on_bare) in [
            ("branches,precise", Flags::empty(), "", "PEBS"),
            ("branches", Flags::BRANCHES, "", "LBR"),
            ("energy-pkg", Flags::empty(), "", "RAPL"),
            ("energy-ram", Flags::empty(), "RAPL", "RAPL"),
            ("branches", Flags::ENERGY, "count energy-pkg", "RAPL"),
            ("branches", Flags::ROTATES, "own timer", "own timer"),
            ("branches", Flags::SAMPLE_COUNTS | Flags::CALLCHAIN, "", ""),
        ] {
            for (sysfs, words) in [(Sysfs(&server("0,4")), on_server), (Sysfs(&|_| None), on_bare)]
            {
                let why = refusal(sysfs, specifier, flags);
                assert!(why.contains(words) && why.is_empty() == words.is_empty(), "{why}");
            }
        }
    }

    #[test]
    fn energy_is_the_power_pmus_and_belongs_to_a_package_or_a_die() {
        let (packages, dies) = (server("0,4"), server("0,2,4,6"));
        assert_eq!(
            [0, 1, 2].map(|domain| Sysfs(&packages).energy(EVENT_ENERGY_FIRST + domain)),
            [Some(Config::new(23, 2)), Some(Config::new(23, 1)), None]
        );
        let with_5 =
            |sysfs: Sysfs<'_>| Vec::from_iter((0..8).filter(|&n| sysfs.share_energy(5, n)));
        assert_eq!(with_5(Sysfs(&packages)), [4, 5, 6, 7]);
        assert_eq!(with_5(Sysfs(&dies)), [4, 5]);
    }
}
