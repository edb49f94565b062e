//! Any bytes as a machine's life: system calls from several users, mixed with all else that happens.
//!
//! Most choices lead to a well-formed call on a counter that exists, so that deep states are common,
//! and some of those calls are then damaged. [`run`] panics if the driver does wrong.

mod calls;
mod checks;

use std::collections::BTreeMap;
use std::fs::File;

use arbitrary::{Result, Unstructured};
use hwpmc::{Allowance, Pid, Ring, Sizes};
use pmc_abi::op::{self, Allocate};
use pmc_abi::{CounterId, EVENT_SOFT_FIRST};

use pmc_sim::requests::{INSTRUCTIONS, PAGE_FAULTS};
use pmc_sim::{Branch, Credentials, Event, Model, Segment, Shape, Sim, Thread};

const STEPS_MAX: usize = 500;
const THREADS_MAX: usize = 10;
/// Limits that a user soon meets, and that the bystander does not.
const TIGHT: Allowance = Allowance { counters: 4, bytes: 96 << 10 };

/// How far some inputs have got.
#[derive(Debug, Default)]
pub struct Reach {
    /// How often each operation has succeeded.
    pub granted: BTreeMap<u32, u64>,
    /// The calls in which a fault was injected.
    pub faults: u64,
    /// The samples in the logs.
    pub samples: u64,
    /// Those that the logs say are lost.
    pub lost: u64,
}

#[derive(Clone, Copy)]
struct Actor {
    thread: Thread,
    pid: Pid,
    credentials: Credentials,
}

impl Actor {
    fn new(thread: Thread, credentials: Credentials) -> Self {
        Self { thread, pid: thread.pid(), credentials }
    }

    fn is_privileged(&self) -> bool {
        self.credentials.uid == 0 && !self.credentials.jailed
    }
}

struct World<'a> {
    /// Those that run threads. The machine has one more.
    cpus: u32,
    actors: Vec<Actor>,
    /// Each counter, with its owner.
    counters: Vec<(Pid, CounterId)>,
    /// Each log so far, and whether its owner was privileged. The last is yet to be used.
    logs: Vec<(File, bool)>,
    /// Another user's process that counts itself, its counters, and what they must read.
    bystander: (Thread, Vec<CounterId>, u64),
    reach: &'a mut Reach,
    sim: Sim,
}

/// Boots a machine, lives through `input` and unloads the driver.
pub fn run(input: &[u8], reach: &mut Reach) {
    let input = &mut Unstructured::new(input);
    let Ok(mut world) = World::new(input, reach) else { return };
    let ends_tidily = input.arbitrary() == Ok(true);
    for _ in 0..STEPS_MAX {
        if input.is_empty() || world.step(input).is_err() {
            break;
        }
    }
    world.finish(ends_tidily);
}

/// False for a byte of 0, which the fuzzer is fond of.
fn one_in(input: &mut Unstructured<'_>, times: u8) -> Result<bool> {
    Ok(input.int_in_range(1..=times)? == times)
}

fn new_log() -> (File, bool) {
    (tempfile::tempfile().expect("there is a temporary directory"), false)
}

impl<'a> World<'a> {
    fn new(input: &mut Unstructured<'_>, reach: &'a mut Reach) -> Result<Self> {
        let (model, cpus) = (*input.choose(&Model::ALL[..14])?, input.int_in_range(1..=3)?);
        let firmware: fn(&mut pmc_sim::Pmu, u32) = |pmu, cpu| pmu.hold_for_firmware(cpu % 2);
        let firmware = one_in(input, 8)?.then_some(firmware);
        let sim = Sim::boot(&Shape {
            model,
            cpus_per_package: 2,
            halted: vec![cpus],
            seed: input.arbitrary::<Option<u8>>()?.map(u64::from),
            // Firmware's counter would leave its overflow in the status.
            headroom: (firmware.is_none() && input.arbitrary()?).then_some(1500),
            firmware,
            sizes: Sizes { log: 0, samples: 2, depth: 4 },
            allowance: *input.choose(&[Shape::quiet(1).allowance, TIGHT])?,
            ..Shape::quiet(cpus + 1)
        });
        let bystander = sim.spawn(Credentials::user(99));
        let count = |request: Allocate| {
            let id = bystander.call(op::PMCALLOCATE, request).ok()?.id;
            Some(bystander.call(op::PMCSTART, id).expect("it starts"))
        };
        let ids = [count(PAGE_FAULTS), INSTRUCTIONS.into_iter().find_map(count)];
        let jailed = Credentials { jailed: true, ..Credentials::ROOT };
        let users = [Credentials::ROOT, Credentials::user(7), Credentials::ROOT, jailed];
        Ok(Self {
            cpus,
            actors: users.map(|user| Actor::new(sim.spawn(user), user)).into(),
            counters: Vec::new(),
            logs: vec![new_log()],
            bystander: (bystander, ids.into_iter().flatten().collect(), 0),
            reach,
            sim,
        })
    }

    fn step(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        let actor = *input.choose(&self.actors)?;
        match input.int_in_range(0..=15)? {
            0..=7 => self.calls(input, actor),
            8..=13 => self.work(input, actor.thread),
            _ => self.change(input, actor),
        }
    }

    fn work(&mut self, input: &mut Unstructured<'_>, thread: Thread) -> Result<()> {
        let times = *input.choose(&[1, 999, 1000, 4100])?;
        let events = [(0xC0, 0), (0xC4, 0), (0x3C, 0), (0x76, 0), (0x1B7, 0x1001), (0x1CD, 4)]
            .map(|(selector, extra)| Event { selector, extra });
        let event = *input.choose(&events)?;
        let code = *input.choose(&[Segment::FIRST_PROGRAM.start, Segment::KERNEL.start])?;
        match input.int_in_range(0..=13)? {
            0 => thread.work(times.min(1000)),
            1 | 2 => {
                self.bystander.0.work(times % 990);
                self.bystander.2 += times % 990;
            }
            3 => _ = thread.execute_with_late_nmi(event, times, input.int_in_range(0..=20)?),
            4 => _ = thread.cause(EVENT_SOFT_FIRST + input.int_in_range(0..=1)?, Ring::Kernel, 90),
            5 => thread.tick(),
            6 => thread.move_to(input.int_in_range(0..=self.cpus - 1)?),
            7 => thread.branch(Branch { from: code, to: code + 8, mispredicted: true, cycles: 1 }),
            8 => self.sim.use_energy(0, [times << 20; 3]),
            9 => {
                // A program's frames can hold anything, even the kernel's addresses.
                let frame = thread.set_chain(Ring::User, &[Segment::FIRST_PROGRAM.start, 5, code]);
                thread.poke(frame + 8 * input.int_in_range(0..=5)?, input.arbitrary()?);
            }
            _ => events.into_iter().for_each(|it| _ = thread.execute_at(it, times, code)),
        }
        Ok(())
    }

    fn change(&mut self, input: &mut Unstructured<'_>, actor: Actor) -> Result<()> {
        let Actor { thread, pid, credentials } = actor;
        let has_room = self.actors.len() < THREADS_MAX;
        let threads = self.actors.iter().filter(|other| other.pid == pid).count();
        match input.int_in_range(0..=11)? {
            0..=2 if has_room => self.actors.push(Actor::new(thread.fork(), credentials)),
            3 if has_room => self.actors.push(Actor::new(thread.create_thread(), credentials)),
            4 if threads > 1 => {
                thread.exit_thread();
                self.actors.retain(|other| other.thread != thread);
            }
            5 if threads < self.actors.len() => {
                thread.exit();
                self.forget(pid);
            }
            6 => {
                let set_id = input.arbitrary()?;
                thread.exec(set_id);
                self.forget(pid);
                self.actors.push(Actor::new(thread, Credentials { set_id, ..credentials }));
            }
            7 => thread.map(Segment { start: 1 << 30, ..Segment::NEXT_PROGRAM }),
            8 => thread.unmap(Segment { start: 1 << 30, ..Segment::NEXT_PROGRAM }),
            9 => self.sim.stall_writer(input.arbitrary()?),
            // The driver's own NMI comes first. It cannot tell two apart, and claims just one.
            10 => _ = self.sim.nmi(thread.execute(Event::plain(0), 0)),
            _ => thread.sleep(),
        }
        Ok(())
    }

    /// Forgets a process's threads and counters.
    fn forget(&mut self, pid: Pid) {
        self.actors.retain(|actor| actor.pid != pid);
        self.counters.retain(|&(owner, _)| owner != pid);
    }
}
