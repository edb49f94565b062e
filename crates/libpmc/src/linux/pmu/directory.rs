//! A PMU as Linux describes it: a directory with a type, a format, events, units and a set of CPUs.

use std::sync::Arc;

use crate::linux::sys::perf::Config;
use crate::linux::sys::sysfs::{self, PMUS, numbers_in};
use crate::{Error, ErrorKind, Result};

/// The files that list the CPUs with which a CPU shares a counter, from the widest domain down.
const DOMAINS: [&str; 5] = [
    "topology/package_cpus_list",
    "topology/die_cpus_list",
    "cache/index3/shared_cpu_list",
    "topology/cluster_cpus_list",
    "topology/core_cpus_list",
];
/// The fields of `perf_event_attr` that a format can fill.
const FIELDS: [&str; 3] = ["config", "config1", "config2"];

pub(crate) struct Pmu {
    pub name: String,
    /// The `type` of its events.
    pub number: u32,
}

impl Pmu {
    pub fn open(name: &str) -> Option<Self> {
        let number = sysfs::number(&format!("{PMUS}/{name}/type")).ok()?;
        Some(Self { name: name.to_owned(), number })
    }

    /// The PMU called `name`, or else the numbered units of that kind, as `imc` or `uncore_imc`
    /// stands for `uncore_imc_0` and `uncore_imc_1`.
    pub fn matching(name: &str) -> Vec<Self> {
        Self::open(name).map(|exact| vec![exact]).unwrap_or_else(|| {
            let is_it = |its: &str| its == name || its.strip_prefix("uncore_") == Some(name);
            let names = sysfs::names(PMUS);
            let units = names.iter().filter(|unit| is_it(without_number(unit)));
            units.filter_map(|unit| Self::open(unit)).collect()
        })
    }

    pub fn text(&self, file: &str) -> Option<String> {
        Some(sysfs::text(&format!("{PMUS}/{}/{file}", self.name)).ok()?.trim().to_owned())
    }

    /// For the PMU of one kind of core, the CPUs that have it.
    pub fn cpus(&self) -> Option<Arc<[u32]>> {
        Some(numbers_in(&self.text("cpus")?).into())
    }

    /// For a PMU that several CPUs share, the one CPU of each domain on which it is read.
    pub fn readers(&self) -> Option<Vec<u32>> {
        Some(numbers_in(&self.text("cpumask")?))
    }

    /// The names of its events. A name with a dot is that of an event's scale or unit.
    pub fn events(&self) -> Vec<String> {
        let mut names = sysfs::names(&format!("{PMUS}/{}/events", self.name));
        names.retain(|name| !name.contains('.'));
        names
    }

    /// Its own spelling of the event `name`.
    pub fn event(&self, name: &str) -> Option<String> {
        self.events().into_iter().find(|event| event.eq_ignore_ascii_case(name))
    }

    /// What turns a count of `event` into microjoules or bytes, with the name of that unit.
    pub fn scale(&self, event: &str) -> Option<(f64, &'static str)> {
        let (factor, unit) = match &*self.text(&format!("events/{event}.unit"))? {
            "Joules" => (1e6, "microjoules"),
            "MiB" => (f64::from(1 << 20), "bytes"),
            _ => return None,
        };
        Some((factor * self.text(&format!("events/{event}.scale"))?.parse::<f64>().ok()?, unit))
    }

    /// The index in [`FIELDS`] and the bits of a term, lowest first.
    fn format(&self, term: &str) -> Option<(usize, Vec<u32>)> {
        let format = match FIELDS.contains(&term) {
            true => format!("{term}:0-63"),
            false => self.text(&format!("format/{term}"))?,
        };
        let (field, bits) = format.split_once(':')?;
        Some((FIELDS.iter().position(|&it| it == field)?, numbers_in(bits)))
    }

    fn terms(&self) -> Vec<String> {
        sysfs::names(&format!("{PMUS}/{}/format", self.name))
    }

    /// Whether it has an event or a term called `word`.
    pub fn knows(&self, word: &str) -> bool {
        self.event(word).is_some() || self.format(word).is_some()
    }

    /// Whether its terms cover every bit of `config`. Linux drops the others without a word.
    pub fn covers(&self, config: u64) -> bool {
        let formats = self.terms().into_iter().filter_map(|term| self.format(&term));
        let bits = formats.filter(|(field, _)| *field == 0).flat_map(|(_, bits)| bits);
        bits.fold(config, |left, bit| left & !1u64.unbounded_shl(bit)) == 0
    }

    /// Encodes a list such as `event=0x3c,umask=0,inv`, in which an event's name stands for its
    /// terms. A later term replaces an earlier one.
    pub fn encode(&self, list: &str) -> Result<Config> {
        let mut terms = Vec::new();
        for term in terms_in(list) {
            let Some(event) = self.event(term) else {
                terms.push(term.to_owned());
                continue;
            };
            if self.text(&format!("events/{event}.snapshot")).is_some() {
                return Err(Error::new(ErrorKind::Unsupported, "it is a level, and not a count"));
            }
            let its = self.text(&format!("events/{event}")).unwrap_or_default();
            // A value of `?` is for the user to give.
            let is_given = |name| terms_in(list).any(|term| split(term).0 == name);
            let its = terms_in(&its).filter(|it| !(it.ends_with('?') && is_given(split(it).0)));
            terms.extend(its.map(str::to_owned));
        }
        let mut fields = [0; 3];
        for term in &terms {
            match (pmc_events::raw_number(term), split(term)) {
                (Some(config), _) => fields[0] = config,
                (_, ("name", _)) => {}
                (_, (name, value)) => self.set(&mut fields, name, value)?,
            }
        }
        let [config, config1, config2] = fields;
        Ok(Config { config1, config2, ..Config::new(self.number, config) })
    }

    fn set(&self, fields: &mut [u64; 3], term: &str, value: &str) -> Result<()> {
        let (field, bits) = self.format(term).ok_or_else(|| {
            let why = format!("the PMU {} has no event or term {term:?}", self.name);
            let terms = self.terms().join(", ");
            Error::new(ErrorKind::UnknownEvent, why)
                .with_remedy(format!("its terms are {terms}, and `pmccontrol -L` lists its events"))
        })?;
        let most = !u64::MAX.unbounded_shl(bits.len() as u32);
        let (digits, radix) = value.strip_prefix("0x").map_or((value, 10), |digits| (digits, 16));
        let value = u64::from_str_radix(digits, radix).ok().filter(|&it| it <= most);
        let why = || format!("{term:?} needs a number from 0 to {most:#x}, as in {term}=1");
        let value = value.ok_or_else(|| Error::new(ErrorKind::UnknownEvent, why()))?;
        for (from, to) in (0..64).zip(bits) {
            fields[field] &= !1u64.unbounded_shl(to);
            fields[field] |= (value >> from & 1).unbounded_shl(to);
        }
        Ok(())
    }
}

pub(super) fn terms_in(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|term| !term.is_empty())
}

/// A term's name and value. One without a value is set to 1.
fn split(term: &str) -> (&str, &str) {
    term.split_once('=').map_or((term, "1"), |(name, value)| (name.trim(), value.trim()))
}

/// A unit's name without the number that tells it from others of its kind.
pub(super) fn without_number(name: &str) -> &str {
    let numbered = name.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok());
    numbered.map_or(name, |(kind, _)| kind)
}

/// The one of `readers` that shares its counters with `cpu`. Linux does not say what a PMU's domain
/// is, so this takes the widest one around `cpu` that has just one reader.
pub(super) fn reader_for(cpu: u32, readers: &[u32]) -> Option<u32> {
    let only = |cpus: Vec<u32>| if let [only] = cpus[..] { Some(only) } else { None };
    let in_domain = |file| {
        let list = sysfs::text(&format!("/sys/devices/system/cpu/cpu{cpu}/{file}")).ok()?;
        only(numbers_in(&list).into_iter().filter(|it| readers.contains(it)).collect())
    };
    let itself = readers.contains(&cpu).then_some(cpu);
    itself.or_else(|| only(readers.to_vec())).or_else(|| DOMAINS.into_iter().find_map(in_domain))
}
