//! Each allocation and each copy fails in turn. A call then succeeds or leaves no trace: whatever
//! happens afterwards is as on a machine where it was never made.

mod common;

use std::fs::File;
use std::io::Seek;
use std::os::fd::AsRawFd;

use common::{Calls, Outcome, on_cpu, with_descendants};
use pmc_abi::op::{self, Allocate};
use pmc_abi::{Caps, Class, CounterId, Errno, Flags, MdFields, Mode, NAME_MAX, VERSION};
use pmc_model::ControlState;
use pmc_sim::requests::{self, INSTRUCTIONS, PAGE_FAULTS};
use pmc_sim::{Credentials, Fault, Model, Segment, Shape, Sim, Thread};
use zerocopy::{FromBytes, Immutable, IntoBytes};

struct World {
    owner: Thread,
    /// A child of the owner's, and then its children.
    family: Vec<Thread>,
    stranger: Thread,
    ids: Vec<CounterId>,
    file: File,
    sim: Sim,
}

/// An operation, and the caller's memory.
type Call = (u32, Vec<u8>);

fn call(operation: u32, argument: &(impl IntoBytes + Immutable + ?Sized)) -> Call {
    (operation, [argument.as_bytes(), &[0; 6000]].concat())
}

impl World {
    fn new(model: Model) -> Self {
        let mut shape = Shape { model, ..Shape::quiet(2) };
        shape.sizes.log = 32 << 10;
        let sim = Sim::boot(&shape);
        let (owner, stranger) = (sim.spawn(Credentials::ROOT), sim.spawn(Credentials::ROOT));
        let child = owner.fork();
        let family = vec![child, child.fork(), child.fork()];
        let family = [family.clone(), vec![family[1].fork(), family[2].fork()]].concat();
        owner.pin(0);
        child.pin(1);
        Self { owner, family, stranger, ids: vec![], file: tempfile::tempfile().unwrap(), sim }
    }

    fn configure_log(&self) -> Call {
        call(op::CONFIGURELOG, &op::ConfigureLog { flags: 0, fd: self.file.as_raw_fd() })
    }

    fn with_log(&mut self) -> &mut Self {
        self.make(self.configure_log()).unwrap();
        self
    }

    fn allocate(&mut self, request: Allocate) -> CounterId {
        self.ids.push(self.owner.allocate(request).unwrap());
        *self.ids.last().unwrap()
    }

    /// A counter that has counted the child, and is running.
    fn count(&mut self, request: Allocate) -> CounterId {
        self.ids.push(self.owner.count(request, self.family[0]));
        self.family[0].work(1100);
        *self.ids.last().unwrap()
    }

    fn stopped(&mut self, request: Allocate) -> CounterId {
        let id = self.count(request);
        self.owner.simple(op::PMCSTOP, id).unwrap();
        id
    }

    fn make(&mut self, (operation, mut memory): Call) -> Outcome {
        self.owner.syscall(operation, &mut memory)?;
        if [op::PMCALLOCATE, op::ALLOCATENAMED, op::ALLOCATEHYBRID, op::ALLOCATETHREAD]
            .contains(&operation)
        {
            self.ids.push(Allocate::read_from_prefix(&memory).unwrap().0.id);
        }
        Ok(())
    }

    fn answers(&self, story: &mut Vec<String>) {
        for cpu in 0..2 {
            let state = self.sim.pmu(cpu, |pmu| pmu.control_state());
            let debug_store = (state.debug_store != 0).into();
            // A selector that is switched off may keep its event.
            let selectors = state.selectors.map(|it| if it >> 22 & 1 == 0 { 0 } else { it });
            story.push(format!("{:x?}", ControlState { debug_store, selectors, ..state }));
        }
        story.push(format!("{:?}", self.sim.footprint()));
        for cpu in 0..2 {
            story.extend(self.owner.rows(cpu).iter().map(|row| {
                format!("{:?}", (row.enabled, row.disposition, row.owner, row.flags, row.period))
            }));
        }
        for &id in &self.ids {
            let reading = self.owner.reading(id);
            let msr = self.owner.call(op::PMCGETMSR, op::GetMsr { msr: 0, id });
            story.push(format!("{reading:?} {msr:?}"));
        }
    }

    /// All that can be seen now, and once every counter has run on every process.
    fn story(mut self) -> Vec<String> {
        let mut story = vec![];
        self.answers(&mut story);
        for &id in &self.ids {
            let attached = self.owner.target(op::PMCATTACH, id, self.stranger.pid());
            story.push(format!("{attached:?} {:?}", self.owner.simple(op::PMCSTART, id)));
        }
        let all = [self.owner, self.stranger, self.family[0].fork()];
        for (index, thread) in all.iter().chain(&self.family).enumerate() {
            thread.work(3 << index);
        }
        self.answers(&mut story);
        story.push(format!("{:?}", self.owner.syscall(op::CLOSELOG, &mut [])));
        self.file.rewind().unwrap();
        let mut reader = pmclog::Reader::new(&self.file);
        while let Ok(Some((.., record))) = reader.next_record() {
            story.push(format!("{record:?}"));
        }
        story
    }
}

#[track_caller]
fn assert_same(story: &[String], expected: &[String], case: &str) {
    let difference = story.iter().zip(expected).find(|(line, expected)| line != expected);
    assert_eq!((difference, story.len()), (None, expected.len()), "{case}");
}

/// Tries every fault in the call that `prepare` returns, and returns how many allocations and copies
/// it has failed.
fn fail_in_turn(model: Model, prepare: impl Fn(&mut World) -> Call) -> [u32; 2] {
    let prepared = || {
        let mut world = World::new(model);
        (prepare(&mut world), world)
    };
    let without = prepared().1.story();
    let (call, mut world) = prepared();
    let name = format!("operation {} {:x?} on {model:?}", call.0, &call.1[..24]);
    world.make(call).expect(&name);
    let (heap, with) = (world.sim.heap_bytes(), world.story());

    [(Fault::Allocation, Errno::ENOMEM), (Fault::Copy, Errno::EFAULT)].map(|(fault, errno)| {
        let struck = |successes| {
            let (call, mut world) = prepared();
            let (result, came) = Sim::with_fault(fault, successes, || world.make(call.clone()));
            came.then_some((result, call, world))
        };
        let check = |&successes: &u32| {
            let case = format!("{name}, {fault:?} {successes}");
            let Some((result, call, mut world)) = struck(successes) else { return false };
            if result.is_ok() {
                let story = world.story();
                if !story.iter().any(|line| line.starts_with("LostRecords")) {
                    assert_same(&story, &with, &case);
                }
                return true;
            }
            assert_eq!(result, Err(errno), "{case}");
            // Memory that became read-only within the call: the caller keeps a mapping of a dead page.
            if world.sim.footprint().mapped_pages == 1 {
                assert_eq!((call.0, fault), (op::ALLOCATETHREAD, Fault::Copy), "{case}");
                drop(world);
                assert!(struck(successes + 1).is_none(), "{case} is not the last copy");
                return true;
            }
            world.make(call).expect(&case);
            assert_eq!(world.sim.heap_bytes(), heap, "{case}");
            assert_same(&world.story(), &with, &case);
            assert_same(&struck(successes).unwrap().2.story(), &without, &case);
            true
        };
        (0..).take_while(check).count() as u32
    })
}

fn sampling(request: Allocate, flags: Flags) -> Allocate {
    let mode = if request.cpu == 1 { Mode::SystemSampling } else { Mode::ProcessSampling };
    Allocate { mode: mode as u32, count: 1000, flags: request.flags | flags.bits(), ..request }
}

fn group(action: u32, ids: &[CounterId]) -> Call {
    let entries: Vec<_> = ids.iter().map(|&id| op::Reading { id, ..Default::default() }).collect();
    let header = op::GroupHeader { action, count: ids.len() as u32 };
    call(op::GROUP, &[header.as_bytes(), entries.as_bytes()].concat()[..])
}

/// The faults in an allocation, and in the attach or the start that follows it.
fn allocate_and_start(model: Model, request: Allocate) {
    let [allocations, copies] = fail_in_turn(model, |world| {
        world.with_log();
        call(op::ALLOCATENAMED, &request)
    });
    assert!(allocations >= 4 && copies == 3);
    let [allocations, copies] =
        fail_in_turn(model, |world| call(op::PMCSTART, &world.with_log().allocate(request)));
    assert!((allocations >= 3 || request.cpu == 1) && copies == 1);
}

#[test]
fn counters_of_each_class() {
    let [iap, iaf, k8, beri] = INSTRUCTIONS;
    let energy = on_cpu(*requests::OTHERS.last().unwrap(), 1);
    allocate_and_start(Model::IceLake, energy);
    for (model, request) in [
        (Model::HiddenPmu, PAGE_FAULTS),
        (Model::Nehalem, iap),
        (Model::Skylake, iaf),
        (Model::Zen4, k8),
        (Model::Beri, beri),
    ] {
        allocate_and_start(model, request);
        allocate_and_start(model, on_cpu(request, 1));
        let [allocations, copies] = fail_in_turn(model, |_| call(op::ALLOCATETHREAD, &request));
        assert!(allocations >= 8 && copies >= 3);
    }
}

#[test]
fn samplers_of_each_class() {
    let [iap, _, k8, _] = INSTRUCTIONS;
    let precise = Allocate { caps: Caps::PRECISE.bits(), ..iap };
    let everything = Flags::BRANCHES | Flags::ENERGY | Flags::SAMPLE_COUNTS | Flags::CALLCHAIN;
    allocate_and_start(Model::HiddenPmu, sampling(PAGE_FAULTS, Flags::ROTATES));
    allocate_and_start(Model::Zen, sampling(k8, Flags::DESCENDANTS));
    allocate_and_start(Model::Skylake, sampling(precise, everything));
    allocate_and_start(Model::AlderLake, sampling(on_cpu(precise, 1), everything));
}

#[test]
fn a_hybrid_event() {
    let named = op::AllocateNamed { request: INSTRUCTIONS[0], name: [b'x'; NAME_MAX] };
    let request = op::AllocateHybrid { named, efficient: MdFields::NONE };
    let [allocations, copies] =
        fail_in_turn(Model::AlderLake, |_| call(op::ALLOCATEHYBRID, &request));
    assert!(allocations >= 4 && copies == 4);
}

#[test]
fn attaching_and_detaching_a_family() {
    let request = sampling(with_descendants(INSTRUCTIONS[0]), Flags::LOG_PROCEXIT);
    for operation in [op::PMCATTACH, op::ATTACHONEXEC, op::PMCDETACH] {
        let [allocations, copies] = fail_in_turn(Model::Skylake, |world| {
            let prepare = if operation == op::PMCDETACH { World::count } else { World::allocate };
            let id = prepare(world.with_log(), request);
            call(operation, &op::Attach { id, pid: world.family[0].pid() })
        });
        assert!(allocations >= 1 && copies == 1);
    }
}

#[test]
fn groups() {
    let requests = [sampling(PAGE_FAULTS, Flags::empty()), INSTRUCTIONS[2], PAGE_FAULTS];
    let [allocations, copies] = fail_in_turn(Model::Zen, |world| {
        world.with_log();
        group(op::GROUP_START, &requests.map(|request| world.allocate(request)))
    });
    assert!(allocations >= 6 && copies == 4);
    for (action, copies) in [(op::GROUP_STOP, 4), (op::GROUP_READ, 5)] {
        let failed = fail_in_turn(Model::Zen, |world| {
            world.with_log();
            group(action, &requests.map(|request| world.count(request)))
        });
        assert_eq!(failed, [0, copies]);
    }
}

#[test]
fn operations_on_one_counter() {
    const COUNTER: Allocate = INSTRUCTIONS[0];
    fn exchange(flags: u32, id: CounterId) -> Call {
        call(op::PMCRW, &op::ReadWrite { flags, id, value: 0 })
    }
    fn own(world: &mut World, request: Allocate) -> CounterId {
        let id = world.allocate(request);
        world.owner.simple(op::PMCSTART, id).unwrap();
        id
    }
    let multiplexed = Allocate { flags: COUNTER.flags | 1 << op::TURN_SHIFT, ..COUNTER };
    type Prepare<'a> = &'a dyn Fn(&mut World) -> Call;
    let cases: [(u32, Prepare); 11] = [
        (2, &|it| exchange(op::OLD_VALUE, own(it, COUNTER))),
        (3, &|it| exchange(op::OLD_VALUE, it.count(COUNTER))),
        (2, &|it| exchange(op::NEW_VALUE, it.stopped(COUNTER))),
        (3, &|it| exchange(op::NEW_VALUE | op::OLD_VALUE, it.stopped(COUNTER))),
        (3, &|it| exchange(op::NEW_VALUE | op::OLD_VALUE, it.stopped(multiplexed))),
        (2, &|it| call(op::READ, &it.count(COUNTER))),
        (1, &|it| call(op::PMCSTOP, &it.count(COUNTER))),
        (1, &|it| call(op::PMCRELEASE, &it.count(with_descendants(COUNTER)))),
        (1, &|it| {
            call(op::PMCSETCOUNT, &op::SetCount { count: 5, id: it.stopped(COUNTER), padding: 0 })
        }),
        (2, &|it| call(op::READOVERFLOWS, &it.count(sampling(COUNTER, Flags::OVERFLOWS_ONLY)))),
        (2, &|it| {
            call(
                op::PMCGETMSR,
                &op::GetMsr { msr: 0, id: own(it, common::request(pmc_abi::EVENT_TSC)) },
            )
        }),
    ];
    for (index, (copies, prepare)) in cases.into_iter().enumerate() {
        assert_eq!(fail_in_turn(Model::Skylake, prepare), [0, copies], "case {index}");
    }
}

#[test]
fn logs() {
    let system = sampling(on_cpu(PAGE_FAULTS, 1), Flags::empty());
    let [allocations, copies] = fail_in_turn(Model::HiddenPmu, |world| {
        world.allocate(system);
        world.configure_log()
    });
    assert!(allocations >= 6 && copies == 1);
    for (copies, call) in [
        (1, call(op::CONFIGURELOG, &op::ConfigureLog { flags: 0, fd: -1 })),
        (1, call(op::WRITELOG, &7u32)),
        (0, call(op::FLUSHLOG, &())),
        (0, call(op::CLOSELOG, &())),
    ] {
        let failed = fail_in_turn(Model::HiddenPmu, |world| {
            world.with_log().count(system);
            call.clone()
        });
        assert_eq!(failed, [0, copies]);
    }
}

#[test]
fn questions_and_administration() {
    for (failed, call) in [
        ([0, 2], call(op::GETMODULEVERSION, &VERSION)),
        ([0, 1], call(op::GETEXTENSIONS, &())),
        ([0, 1], call(op::GETCPUINFO, &())),
        ([0, 1], call(op::GETDRIVERSTATS, &())),
        ([1, 2], call(op::GETPMCINFO, &1u32)),
        ([0, 2], call(op::GETFEATURES, &1u32)),
        ([0, 7], call(op::GETDYNEVENTINFO, &Class::SOFT.0)),
        ([0, 1], call(op::PMCADMIN, &[1, 0, 3, op::STATE_DISABLED])),
    ] {
        assert_eq!(fail_in_turn(Model::Skylake, |_| call.clone()), failed);
    }
    assert!(fail_in_turn(Model::Skylake, |_| call(op::PMCALLOCATE, &PAGE_FAULTS))[0] >= 6);
}

#[test]
fn a_fork_is_counted_or_marks_each_counter_that_misses_it() {
    let check = |&successes: &u32| {
        let mut world = World::new(Model::Skylake);
        let requests = [PAGE_FAULTS, INSTRUCTIONS[0], INSTRUCTIONS[1], PAGE_FAULTS, PAGE_FAULTS];
        let ids = requests.map(|request| world.count(with_descendants(request)));
        let before = ids.map(|id| world.owner.read(id).unwrap());
        let (child, came) =
            Sim::with_fault(Fault::Allocation, successes, || world.family[0].fork());
        child.work(7);
        child.exit();
        let mut missed = 0;
        for (id, before) in ids.into_iter().zip(before) {
            let found = world.owner.reading(id).map(|it| (it.value - before, it.status)).unwrap();
            assert!([(7, 0), (0, op::INCOMPLETE)].contains(&found), "{successes}: {found:?}");
            missed += found.1;
        }
        assert_eq!(missed, u32::from(came));
        came
    };
    assert!((0..).take_while(check).count() >= 4);
}

#[test]
fn no_other_hook_allocates() {
    let mut world = World::new(Model::Skylake);
    let logs = Flags::DESCENDANTS | Flags::LOG_PROCCSW | Flags::LOG_PROCEXIT;
    world.with_log().count(sampling(INSTRUCTIONS[0], logs));
    world.count(sampling(on_cpu(PAGE_FAULTS, 1), Flags::empty()));
    let ((), came) = Sim::with_fault(Fault::Allocation, 0, || {
        for thread in world.family.iter().copied().chain([world.owner]) {
            let second = thread.create_thread();
            second.work(2000);
            second.tick();
            second.exit_thread();
            thread.map(Segment::NEXT_PROGRAM);
            thread.unmap(Segment::NEXT_PROGRAM);
            thread.exec(true);
            thread.exit();
        }
    });
    assert!(!came);
}
