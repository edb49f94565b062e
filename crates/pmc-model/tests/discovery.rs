//! CPUID, and what the hypervisors put behind it.

use std::collections::HashSet;

use pmc_model::{Model, Pmu, Reason};

fn cpuid(model: Model, leaf: u32) -> [u32; 4] {
    Pmu::new(model, 0).cpuid(leaf, 0).unwrap()
}

#[test]
fn each_model_is_the_part_it_claims_to_be() {
    for (model, name, family, number, guest) in [
        (Model::Core2, "GenuineIntel", 6, 0x17, false),
        (Model::Nehalem, "GenuineIntel", 6, 0x1A, false),
        (Model::Skylake, "GenuineIntel", 6, 0x5E, false),
        (Model::SkylakeNoHt, "GenuineIntel", 6, 0x5E, false),
        (Model::IceLake, "GenuineIntel", 6, 0x6A, false),
        (Model::Haswell, "GenuineIntel", 6, 0x3C, false),
        (Model::AlderLake, "GenuineIntel", 6, 0x97, false),
        (Model::SkylakeServer, "GenuineIntel", 6, 0x55, false),
        (Model::ArrowLake, "GenuineIntel", 6, 0xC6, false),
        (Model::Zen, "AuthenticAMD", 0x19, 0x01, false),
        (Model::Zen4, "AuthenticAMD", 0x19, 0x11, false),
        (Model::AmdLegacy, "AuthenticAMD", 0x10, 0x04, false),
        (Model::Bulldozer, "AuthenticAMD", 0x15, 0x02, false),
        (Model::HiddenPmu, "GenuineIntel", 6, 0x5E, true),
        (Model::FaultingPmu, "GenuineIntel", 6, 0x5E, true),
        (Model::FakeIntelPmu, "GenuineIntel", 6, 0x5E, true),
        (Model::FakeAmdPmu, "AuthenticAMD", 0xF, 0x6B, true),
        (Model::FrozenAmdPmu, "AuthenticAMD", 0x19, 0x01, true),
    ] {
        let [_, ebx, ecx, edx] = cpuid(model, 0);
        assert_eq!([ebx, edx, ecx].map(u32::to_le_bytes).as_flattened(), name.as_bytes());
        let [eax, _, ecx, edx] = cpuid(model, 1);
        assert_eq!((eax >> 8 & 0xF) + (eax >> 20 & 0xFF), family, "{model:?}");
        assert_eq!(eax >> 4 & 0xF | eax >> 12 & 0xF0, number, "{model:?}");
        assert_eq!((ecx >> 31 == 1, edx >> 4 & 1), (guest, 1), "{model:?}");
    }
    assert_eq!(Pmu::new(Model::Beri, 0).cpuid(0, 0), None);
    assert_eq!(HashSet::from(Model::ALL.map(Model::name)).len(), Model::ALL.len());
}

#[test]
fn leaf_0xa_describes_the_registers_that_exist() {
    for (model, cpu, expected) in [
        (Model::Core2, 0, [2, 2, 40, 3]),
        (Model::Nehalem, 0, [3, 4, 48, 3]),
        (Model::Haswell, 0, [3, 4, 48, 3]),
        (Model::Skylake, 0, [4, 4, 48, 3]),
        (Model::SkylakeNoHt, 0, [4, 8, 48, 3]),
        (Model::IceLake, 0, [5, 8, 48, 4]),
        (Model::AlderLake, 0, [5, 8, 48, 4]),
        (Model::AlderLake, 1, [5, 6, 48, 3]),
    ] {
        let mut pmu = Pmu::new(model, cpu);
        let [eax, _, _, edx] = pmu.cpuid(0xA, 0).unwrap();
        assert_eq!([eax & 0xFF, eax >> 8 & 0xFF, eax >> 16 & 0xFF, edx & 0x1F], expected);
        let [_, programmable, width, fixed] = expected;
        assert_eq!(edx >> 5 & 0xFF, width);

        pmu.set_counters_near_wrap(1);
        for (msr, pmc, count) in [(0xC1, 0, programmable), (0x309, 1 << 30, fixed)] {
            for index in 0..=count {
                let value = (index < count).then_some((1 << width) - 1);
                assert_eq!(pmu.rdmsr(msr + index).ok(), value, "{model:?}");
                assert_eq!(pmu.rdpmc(pmc + index).ok(), value, "{model:?}");
            }
        }
    }
    assert_eq!(cpuid(Model::Nehalem, 0xA)[1], 0x44);
    assert_eq!(cpuid(Model::IceLake, 0xA)[2], 0xF);
}

#[test]
fn amd_advertises_its_counters() {
    let pairs = |model| cpuid(model, 0x8000_0001)[2] >> 23 & 1;
    assert_eq!([Model::AmdLegacy, Model::Zen, Model::Zen4].map(pairs), [0, 1, 1]);
    assert_eq!(cpuid(Model::Zen, 0x8000_0022), [0; 4]);
    let [eax, ebx, ..] = cpuid(Model::Zen4, 0x8000_0022);
    assert_eq!((eax & 1, ebx & 0xF), (1, 6));
}

#[test]
fn a_leaf_out_of_range_follows_the_vendor() {
    assert_eq!(cpuid(Model::Core2, 0x8000_0022), [0x0728_0202, 0, 0, 0x503]);
    assert_eq!(cpuid(Model::Skylake, 0x1A), [4000, 4200, 100, 0]);
    assert_eq!(cpuid(Model::AmdLegacy, 0xA), [0; 4]);
    assert_eq!(cpuid(Model::AmdLegacy, 0x8000_0022), [0; 4]);
}

#[test]
fn hidden_and_faulting_pmus_fault_and_each_attempt_is_an_access() {
    for (model, version) in [(Model::HiddenPmu, 0), (Model::FaultingPmu, 4)] {
        assert_eq!(cpuid(model, 0xA)[0] & 0xFF, version);
        let mut pmu = Pmu::new(model, 0);
        assert_eq!(pmu.rdmsr(0x38F).unwrap_err().to_string(), "MSR 0x38f does not exist");
        assert_eq!(pmu.wrmsr(0x186, 0).unwrap_err().reason, Reason::Unknown);
        assert_eq!(pmu.rdpmc(0).unwrap_err().reason, Reason::Unknown);
        assert_eq!(pmu.accesses(), 3);
    }
}

#[test]
fn fake_pmus_never_count() {
    for (model, selector, cycles, counter, kept) in [
        (Model::FakeIntelPmu, 0x186, 0x3C, 0xC1, 0),
        (Model::FakeAmdPmu, 0xC001_0000, 0x76, 0xC001_0004, 0),
        (Model::FrozenAmdPmu, 0xC001_0200, 0x76, 0xC001_0201, 77),
    ] {
        let mut pmu = Pmu::new(model, 0);
        pmu.wrmsr(counter, 77).unwrap();
        pmu.wrmsr(selector, 0x43_0000 | cycles).unwrap();
        pmu.run(1000);
        assert_eq!(pmu.rdmsr(counter), Ok(kept), "{model:?}");
    }
}

#[test]
fn no_two_counters_start_alike() {
    for (model, counters) in [(Model::IceLake, 12), (Model::Zen, 6), (Model::Beri, 56)] {
        let mut seen = HashSet::new();
        for cpu in 0..256 {
            let values = Pmu::new(model, cpu).counter_values();
            seen.extend([&values.programmable[..], &values.fixed, &values.beri].concat());
        }
        seen.remove(&0);
        assert_eq!(seen.len(), 256 * counters, "{model:?}");
    }
}
