//! The PMUs of the cores. A hybrid CPU has one for each kind of core, and an event is opened on all.

use std::sync::Arc;

use pmc_abi::arm::{Core, Midr};
use pmc_abi::pmu::X86;
use pmc_abi::{Class, MdFields};
use pmc_events::Event;

use super::directory::Pmu;
use crate::arch::{arm_pmu, x86_pmu};
use crate::linux::sys::perf::Config;
use crate::linux::sys::sysfs::{self, PMUS};
use crate::{Error, ErrorKind, Result};

/// Which of an event's encodings a kind of core takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Performance,
    Efficient,
    /// A third kind, for which no table is loaded. It takes only what means the same on any core.
    Other,
}

/// One kind of core.
pub(super) struct Kind {
    pub pmu: Pmu,
    pub role: Role,
    /// Its CPUs, unless it is the only PMU that the CPU could have.
    cpus: Option<Arc<[u32]>>,
    pub arm: Option<Core>,
}

pub(super) struct Cores {
    pub x86: Option<X86>,
    /// The fastest first.
    pub kinds: Vec<Kind>,
}

fn of_cpu(cpu: u32, file: &str) -> Option<String> {
    sysfs::text(&format!("/sys/devices/system/cpu/cpu{cpu}/{file}")).ok()
}

/// The model of an Arm core.
pub(super) fn midr(cpu: u32) -> Option<Midr> {
    let text = of_cpu(cpu, "regs/identification/midr_el1")?;
    Some(Midr(pmc_events::parse_number(&text)? as u32).model())
}

impl Kind {
    /// The PMU called `name`, if it is that of cores of which some are online.
    fn open(name: &str) -> Option<Self> {
        let pmu = Pmu::open(name)?;
        let cpus = pmu.cpus().filter(|cpus| !cpus.is_empty())?;
        let arm = midr(cpus[0]).filter(|_| arm_pmu::is_pmuv3(name)).map(|midr| {
            // Linux lists just the common events that PMCEID reports.
            let number = |event: String| {
                let terms = pmu.text(&format!("events/{event}"))?;
                pmc_events::parse_number(terms.strip_prefix("event=")?)?.try_into().ok()
            };
            Core { midr, pmceid: Some(pmu.events().into_iter().filter_map(number).collect()) }
        });
        let role = match name {
            "cpu_atom" => Role::Efficient,
            "cpu_lowpower" => Role::Other,
            _ => Role::Performance,
        };
        Some(Self { pmu, role, cpus: Some(cpus), arm })
    }

    /// Its rank among the kinds: the scheduler's measure of its speed, or else its role.
    fn rank(&self) -> impl Ord + use<> {
        let capacity = self.cpus.as_ref().and_then(|cpus| of_cpu(cpus[0], "cpu_capacity"));
        let capacity = capacity.as_deref().and_then(pmc_events::parse_number);
        (self.role as u8, std::cmp::Reverse(capacity))
    }
}

impl Cores {
    pub fn find(x86: Option<X86>) -> Self {
        if let Some(pmu) = Pmu::open("cpu") {
            let only = Kind { pmu, role: Role::Performance, cpus: None, arm: None };
            return Self { x86, kinds: vec![only] };
        }
        // These are no core's, and a look into each would slow every start.
        let mut names = sysfs::names(PMUS);
        names.retain(|name| {
            !["breakpoint", "kprobe", "msr", "software", "tracepoint", "uprobe"].contains(&&**name)
        });
        let mut kinds = Vec::from_iter(names.iter().filter_map(|it| Kind::open(it)));
        kinds.sort_by_cached_key(Kind::rank);
        let mut this = Self { x86, kinds };
        let models = this.arm_models();
        for (kind, core) in this.kinds.iter_mut().filter_map(|it| it.arm.map(|core| (it, core))) {
            kind.role = match models.iter().position(|model| model.midr == core.midr) {
                Some(0) => Role::Performance,
                Some(1) => Role::Efficient,
                _ => Role::Other,
            };
        }
        this
    }

    /// Each model of Arm core that has a PMU, the fastest first.
    pub fn arm_models(&self) -> Vec<Core> {
        let mut models = Vec::from_iter(self.kinds.iter().filter_map(|kind| kind.arm));
        models.dedup_by_key(|core| core.midr);
        models
    }

    /// The least value that the kinds give for a capability.
    pub fn capability(&self, name: &str) -> u32 {
        let of = |kind: &Kind| kind.pmu.text(&format!("caps/{name}"))?.parse().ok();
        self.kinds.iter().map(|kind| of(kind).unwrap_or(0)).min().unwrap_or(0)
    }

    /// How each kind of core counts an event of the catalog's, if it does.
    pub fn encode(&self, event: &Event) -> Result<Vec<Option<Config>>> {
        let for_kind = |kind: &Kind| {
            let md = match (kind.role, event.efficient) {
                (Role::Other, _) if !is_portable(event) => return Ok(None),
                (Role::Efficient, Some(efficient)) => efficient,
                _ => event.md,
            };
            if event.efficient.is_some() && md.config == 0 {
                return Ok(None);
            }
            let (config, config1) = raw(event.class, md)?;
            Ok(Some(Config { config1, ..Config::new(kind.pmu.number, config) }))
        };
        self.kinds.iter().map(for_kind).collect()
    }

    /// Joins each kind's encoding of an event, and says whether some kind lacks it.
    pub fn join(&self, encodings: Vec<Option<Config>>) -> Result<(Config, bool)> {
        let all = self.kinds.iter().zip(encodings);
        let all = all.filter_map(|(kind, config)| Some((kind, config?)));
        let counted = Vec::from_iter(all.filter(|(kind, config)| !self.lacks(kind, config)));
        let Some((_, first)) = counted.first() else { return Err(self.absent()) };
        let by_cpu = counted.iter().filter_map(|(kind, it)| Some((kind.cpus.clone()?, it.clone())));
        let kinds = if self.kinds.len() > 1 { by_cpu.collect() } else { Vec::new() };
        let is_share = self.x86.is_some_and(|it| it.intel.is_some())
            && pmc_abi::pmu::is_of_perf_metrics(first.config);
        Ok((Config { kinds, is_share, ..first.clone() }, counted.len() < self.kinds.len()))
    }

    /// Whether Linux would accept the event, and then count 0 or another event.
    fn lacks(&self, kind: &Kind, &Config { pmu, config, .. }: &Config) -> bool {
        pmu == kind.pmu.number
            && (self.x86.is_some_and(|x86| x86_pmu::lacks(&x86, config))
                || kind.arm.is_some_and(|core| arm_pmu::lacks(core, config))
                || self.x86.is_some() && config >> 32 != 0 && !kind.pmu.covers(config))
    }

    /// The error for an event that no kind of core can count.
    pub fn absent(&self) -> Error {
        let why = match self.x86.is_some_and(|x86| x86.has_hypervisor) {
            true => "the PMU of this virtual machine lacks the event",
            false => "this CPU, or this kernel's driver for it, lacks the event",
        };
        Error::new(ErrorKind::Unavailable, why)
            .with_remedy("`pmccontrol -L` lists what can be counted")
    }
}

/// The `config` and `config1` for a class's own fields.
fn raw(class: Class, md: MdFields) -> Result<(u64, u64)> {
    if class == Class::ARMV8 { Ok((md.config, 0)) } else { x86_pmu::encode(class, md) }
}

/// Whether the architecture defines `event`, or the user gave it by its number.
fn is_portable(event: &Event) -> bool {
    let is_architectural = match event.class {
        Class::ARMV8 => arm_pmu::is_common(event.md.config),
        class => x86_pmu::is_architectural(class, event.md),
    };
    (is_architectural || event.name.starts_with("event=")) && event.md.config != 0
}
