//! What CPUID says of an x86's counters.

use raw_cpuid::{CpuId as Leaves, CpuIdResult};

use crate::{CpuId, MdFields};

/// The most programmable counters that are driven.
pub const PROGRAMMABLE_MAX: u32 = 8;
/// The most fixed counters that are driven.
pub const FIXED_MAX: u32 = 4;

/// Intel's architectural events, as unit mask and event, in the order of their bits in CPUID.
const ARCHITECTURAL: [u64; 7] = [0x003C, 0x00C0, 0x013C, 0x4F2E, 0x412E, 0x00C4, 0x00C5];

/// As a unit mask of Intel's event 0, the first share in `PERF_METRICS`. Linux numbers them so too.
pub const FIRST_SHARE: u64 = 0x80;
/// After the eight shares, the slots that they divide.
pub const SHARED_SLOTS: u64 = 0x88;

/// Whether the selector of a fixed counter's event names one of those nine.
#[must_use]
pub fn is_of_perf_metrics(selector: u64) -> bool {
    selector & 0xFF == 0 && (FIRST_SHARE..=SHARED_SLOTS).contains(&(selector >> 8 & 0xFF))
}

/// One of AMD's units outside the cores, with FreeBSD's number for its sub-class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outside {
    /// The L3 cache, of which each core complex has one.
    Cache = 1,
    /// The data fabric.
    Fabric = 2,
}

impl Outside {
    /// The one that a request of class K8 names.
    #[must_use]
    pub fn of(md: &MdFields) -> Option<Self> {
        [Self::Cache, Self::Fabric].into_iter().find(|&unit| unit as u32 == md.auxiliary as u32)
    }

    /// The bits of an L3 selector that make it count for all cores and slices.
    #[must_use]
    pub const fn whole_cache(family: u32) -> u64 {
        if family < 0x19 { 0xFF0F << 48 } else { 3 << 56 | 3 << 46 }
    }
}

/// One CPU's model and counters. A hypervisor may claim counters that do not work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct X86 {
    /// Its model.
    pub id: CpuId,
    /// Whether it says that it is virtual.
    pub has_hypervisor: bool,
    /// Its counters, if it has Intel's in version 2 or later.
    pub intel: Option<IntelPmu>,
    /// Its counters, if it has AMD's.
    pub amd: Option<AmdPmu>,
}

/// Intel's architectural performance monitoring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntelPmu {
    /// Its version.
    pub version: u32,
    /// How many programmable counters there are.
    pub programmable: u32,
    /// The bits in each.
    pub width: u32,
    /// The set of fixed counters.
    pub fixed: u64,
    /// The bits in each.
    pub fixed_width: u32,
    /// The set of architectural events that are absent.
    pub absent: u32,
    /// Whether the any-thread bit means something.
    pub has_any_thread: bool,
    /// Whether there is a capabilities register.
    pub has_capabilities: bool,
    /// Whether the cores are of more than one kind.
    pub is_hybrid: bool,
    /// Whether transactional memory overwrites programmable counter 3.
    pub tsx_takes_counter_3: bool,
    /// Whether a selector's bits 47:40 extend its unit mask. Kinds of core can differ in this.
    pub has_extended_unit_mask: bool,
}

impl IntelPmu {
    /// Whether `event`, a unit mask and an event, is an architectural one that is absent.
    #[must_use]
    pub fn lacks(&self, event: u64) -> bool {
        (0..).zip(ARCHITECTURAL).any(|(bit, known)| known == event && self.absent >> bit & 1 != 0)
    }
}

/// AMD's core counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AmdPmu {
    /// How many there are.
    pub counters: u32,
    /// Whether they are the interleaved pairs, and not the four legacy counters.
    pub is_extended: bool,
    /// Whether a global register enables them.
    pub has_global_control: bool,
}

impl X86 {
    /// Asks `cpuid`, which gives EAX, EBX, ECX and EDX for a leaf and a subleaf.
    pub fn discover(cpuid: &dyn Fn(u32, u32) -> [u32; 4]) -> Self {
        let leaves = Leaves::with_cpuid_reader(|leaf, subleaf| {
            let [eax, ebx, ecx, edx] = cpuid(leaf, subleaf);
            CpuIdResult { eax, ebx, ecx, edx }
        });
        let [last_leaf, ebx, ecx, edx] = cpuid(0, 0);
        let id = CpuId::decode([ebx, edx, ecx], cpuid(1, 0)[0]);
        let features = leaves.get_feature_info();

        let monitoring = id.is_intel().then(|| leaves.get_performance_monitoring_info()).flatten();
        let intel = monitoring
            .filter(|info| info.version_id() >= 2 && info.number_of_counters() > 0)
            .map(|info| {
                let (version, [_, absent, fixed_map, _]) =
                    (info.version_id().into(), cpuid(0xA, 0));
                let [_, structured_ebx, _, structured_edx] =
                    if last_leaf >= 7 { cpuid(7, 0) } else { [0; 4] };
                let contiguous = (1u64 << info.fixed_function_counters().min(32)) - 1;
                IntelPmu {
                    version,
                    programmable: u32::from(info.number_of_counters()).min(PROGRAMMABLE_MAX),
                    width: info.counter_bit_width().into(),
                    fixed: (contiguous | if version >= 5 { fixed_map.into() } else { 0 })
                        & ((1 << FIXED_MAX) - 1),
                    fixed_width: info.fixed_function_counters_bit_width().into(),
                    absent: absent | u32::MAX.checked_shl(info.ebx_length().into()).unwrap_or(0),
                    has_any_thread: version >= 3 && !info.has_any_thread_deprecation(),
                    has_capabilities: features.as_ref().is_some_and(|features| features.has_pdcm()),
                    is_hybrid: structured_edx >> 15 & 1 != 0,
                    // RTM is there, its microcode has the force-abort register, and it does not always abort.
                    tsx_takes_counter_3: structured_ebx >> 11 & 1 != 0
                        && structured_edx >> 11 & 0b101 == 0b100,
                    has_extended_unit_mask: last_leaf >= 0x23
                        && cpuid(7, 1)[0] >> 8 & cpuid(0x23, 0)[1] & 1 != 0,
                }
            });

        let amd = (id.is_amd() && id.family >= 0xF).then(|| {
            let extensions = leaves.get_extended_processor_and_feature_identifiers();
            let is_extended =
                extensions.is_some_and(|extensions| extensions.has_perf_cntr_extensions());
            let version_2 = leaves
                .get_extended_performance_monitoring_and_debug()
                .filter(|info| is_extended && info.has_perf_mon_v2());
            let counted = version_2.map(|info| u32::from(info.num_perf_ctr_core()).min(6));
            AmdPmu {
                counters: counted.unwrap_or(if is_extended { 6 } else { 4 }),
                is_extended,
                has_global_control: counted.is_some(),
            }
        });
        Self {
            id,
            has_hypervisor: features.is_some_and(|features| features.has_hypervisor()),
            intel,
            amd,
        }
    }
}
