//! An owner on CPU 0, a target on CPU 1, and the owner's requests.

use pmc_abi::{CPU_ANY, Class, CounterId, Flags, MdFields, Mode, op};
use pmc_model::Model;
use pmc_races::{Cpu, Thread};
use pmclog::{Reader, Record};

pub const OWNER: Thread = Thread { pid: 1, tid: 10 };
pub const TARGET: Thread = Thread { pid: 2, tid: 20 };
pub const PERIOD: u64 = 1000;
/// One that masks and freezes at an overflow, one that only masks, and one that does neither.
pub const MODELS: [Model; 3] = [Model::Skylake, Model::Core2, Model::Zen];

/// A request for instructions. In system mode it is for CPU 1.
pub fn request(model: Model, mode: Mode) -> op::Allocate {
    op::Allocate {
        class: if model == Model::Zen { Class::K8 } else { Class::IAP }.0,
        mode: mode as u32,
        cpu: if mode.is_system() { 1 } else { CPU_ANY },
        flags: Flags::EV_PMU.bits(),
        count: if mode.is_sampling() { PERIOD } else { 0 },
        md: MdFields::of(0x3_00C0),
        ..Default::default()
    }
}

/// A counter of the target or its CPU, which has not been started.
pub fn attached(model: Model, mode: Mode) -> CounterId {
    attached_as(mode, request(model, mode))
}

pub fn attached_as(mode: Mode, request: op::Allocate) -> CounterId {
    Cpu(0).switch(Some(OWNER));
    Cpu(1).switch(Some(TARGET));
    if mode.is_sampling() {
        Cpu(0).call(op::CONFIGURELOG, op::ConfigureLog { flags: 0, fd: 3 }).unwrap();
    }
    let named = op::AllocateNamed { request, name: [0; _] };
    let id = Cpu(0).call(op::ALLOCATENAMED, named).unwrap().request.id;
    if !mode.is_system() {
        Cpu(0).call(op::PMCATTACH, op::Attach { id, pid: TARGET.pid }).unwrap();
    }
    id
}

pub fn started(model: Model, mode: Mode) -> CounterId {
    let id = attached(model, mode);
    ask(op::PMCSTART, id);
    id
}

pub fn ask(operation: u32, id: CounterId) {
    Cpu(0).call(operation, id).unwrap();
}

pub fn reading(id: CounterId) -> op::Reading {
    Cpu(0).call(op::READ, op::Reading { id, ..Default::default() }).unwrap()
}

pub fn read(id: CounterId) -> u64 {
    reading(id).value
}

/// Ends a period on `cpu`, and takes its NMI at `pc`.
pub fn overflow(cpu: Cpu, pc: u64) {
    cpu.retire(PERIOD);
    cpu.take_nmi(pc);
}

/// What the log has of a counter that has been released.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Logged {
    pub events: u64,
    pub samples: Vec<u64>,
    pub lost: u64,
}

/// Closes the log. Its totals must agree with its other records.
pub fn logged() -> Logged {
    Cpu(0).call(op::CLOSELOG, 0u64).unwrap();
    let (bytes, mut logged, mut totals) = (pmc_races::log(), Logged::default(), None);
    let mut reader = Reader::new(&bytes[..]);
    while let Some((_, _, record)) = reader.next_record().unwrap() {
        match record {
            Record::CallChain { addresses, .. } => logged.samples.extend(addresses),
            Record::Lost { samples, .. } => logged.lost += samples,
            Record::Totals { events, samples_taken, samples_lost, .. } => {
                (logged.events, totals) = (events, Some((samples_taken, samples_lost)));
            }
            _ => {}
        }
    }
    assert_eq!(totals, Some((logged.samples.len() as u64 + logged.lost, logged.lost)));
    logged
}

/// Shows how much a check has covered, which must be more than a run with no choices.
pub fn covered(cases: impl TryInto<u64>) {
    let cases = cases.try_into().unwrap_or(0);
    println!("{}: {cases} cases", std::thread::current().name().unwrap());
    assert!(cases > 1);
}
