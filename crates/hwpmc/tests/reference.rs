//! Random calls, forks, exits and switches on several CPUs, against a model that only adds up events.

mod common;

use std::collections::{BTreeMap, BTreeSet};

use common::{Calls, on_cpu, request, with_descendants};
use hwpmc::Ring;
use pmc_abi::{Caps, CounterId, EVENT_TSC, Errno, op};
use pmc_sim::{Credentials, Shape, Sim, Thread};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const CPUS: u32 = 4;

#[derive(Clone, Copy, Debug)]
enum Action {
    Allocate,
    Attach,
    AttachOnExec,
    Detach,
    Start,
    Stop,
    Write,
    Read,
    Release,
    Event,
    Spin,
    Move,
    Sleep,
    Fork,
    NewThread,
    ExitThread,
    Exec,
    Exit,
}

/// An action, and three numbers from which it picks its actor and its arguments.
type Step = (Action, usize, usize, usize);

fn step() -> impl Strategy<Value = Step> {
    use Action::*;
    let action = prop_oneof![
        6 => Just(Allocate), 5 => Just(Attach), 2 => Just(AttachOnExec), 2 => Just(Detach),
        9 => Just(Start), 3 => Just(Stop), 1 => Just(Write), 8 => Just(Read), 1 => Just(Release),
        24 => Just(Event), 8 => Just(Spin), 8 => Just(Move), 2 => Just(Sleep), 4 => Just(Fork),
        3 => Just(NewThread), 1 => Just(ExitThread), 1 => Just(Exec), 1 => Just(Exit),
    ];
    (action, 0..1000usize, 0..1000usize, 0..1000usize)
}

struct Expected {
    owner: i32,
    id: CounterId,
    event: u32,
    user_only: bool,
    descendants: bool,
    running: bool,
    had_target: bool,
    /// Each target, and whether it still waits for an exec.
    targets: BTreeMap<i32, bool>,
    value: u64,
}

struct Model {
    threads: Vec<Thread>,
    parents: BTreeMap<i32, i32>,
    counters: Vec<Expected>,
    events: [u32; 3],
}

impl Model {
    fn family(&self, root: i32, descendants: bool) -> BTreeSet<i32> {
        let children = self.parents.iter().filter(|&(_, &parent)| descendants && parent == root);
        children.flat_map(|(&child, _)| self.family(child, true)).chain([root]).collect()
    }

    fn happen(&mut self, pid: i32, cpu: u32, event: u32, ring: Ring, times: u64) {
        for counter in &mut self.counters {
            let covers = counter
                .id
                .cpu()
                .map_or(counter.targets.get(&pid) == Some(&false), |its| its == cpu);
            if covers
                && counter.running
                && counter.event == event
                && !(counter.user_only && ring == Ring::Kernel)
            {
                counter.value = counter.value.wrapping_add(times);
            }
        }
    }

    /// What attaching should give, and does it in the model.
    fn attach(&mut self, index: usize, pid: i32, awaits_exec: bool) -> Result<(), Errno> {
        let counter = &self.counters[index];
        let family = self.family(pid, counter.descendants);
        let clashes = |other: &Expected| {
            !std::ptr::eq(other, counter)
                && other.id.row() == counter.id.row()
                && family.iter().any(|member| other.targets.contains_key(member))
        };
        if counter.id.cpu().is_some() {
            return Err(Errno::EINVAL);
        } else if counter.running {
            return Err(Errno::EBUSY);
        } else if counter.targets.contains_key(&pid) {
            return Err(Errno::EEXIST);
        } else if self.counters.iter().any(clashes) {
            return Err(Errno::EBUSY);
        }
        let counter = &mut self.counters[index];
        counter.had_target = true;
        for member in family {
            counter.targets.entry(member).or_insert(awaits_exec);
        }
        Ok(())
    }

    fn start(&mut self, index: usize) -> Result<(), Errno> {
        let counter = &self.counters[index];
        if !counter.running && counter.id.cpu().is_none() && counter.targets.is_empty() {
            if counter.had_target {
                return Err(Errno::ESRCH);
            }
            self.attach(index, counter.owner, false)?;
        }
        self.counters[index].running = true;
        Ok(())
    }

    fn owner_thread(&self, index: usize, choice: usize) -> Thread {
        let owner = self.counters[index].owner;
        let threads: Vec<_> = self.threads.iter().filter(|thread| thread.pid() == owner).collect();
        *threads[choice % threads.len()]
    }

    fn operate(&mut self, action: Action, index: usize, choice: usize, other: Thread) {
        let (owner, id, pid) =
            (self.owner_thread(index, choice), self.counters[index].id, other.pid());
        match action {
            Action::Attach => {
                assert_eq!(owner.target(op::PMCATTACH, id, pid), self.attach(index, pid, false))
            }
            Action::AttachOnExec => {
                assert_eq!(owner.target(op::ATTACHONEXEC, id, pid), self.attach(index, pid, true))
            }
            Action::Detach => {
                let family = self.family(pid, self.counters[index].descendants);
                let counter = &mut self.counters[index];
                let succeeds = id.cpu().is_none()
                    && (counter.descendants || counter.targets.contains_key(&pid));
                assert_eq!(owner.target(op::PMCDETACH, id, pid).is_ok(), succeeds);
                counter.targets.retain(|target, _| !family.contains(target));
            }
            Action::Start => assert_eq!(owner.simple(op::PMCSTART, id), self.start(index)),
            Action::Stop => {
                let was_running = std::mem::take(&mut self.counters[index].running);
                assert!(owner.simple(op::PMCSTOP, id).is_ok() || !was_running);
            }
            Action::Write if self.counters[index].running => {
                assert_eq!(owner.write(id, 1), Err(Errno::EBUSY))
            }
            Action::Write => {
                self.counters[index].value = u64::MAX - choice as u64;
                owner.write(id, self.counters[index].value).unwrap();
            }
            Action::Release => {
                owner.simple(op::PMCRELEASE, id).unwrap();
                self.counters.remove(index);
            }
            _ => assert_eq!(owner.read(id), Ok(self.counters[index].value)),
        }
    }

    fn allocate(&mut self, owner: Thread, event: u32, choice: usize) {
        let (system, descendants) =
            (choice.is_multiple_of(5) && event != EVENT_TSC, choice.is_multiple_of(2));
        let user_only = choice.is_multiple_of(3) && event != EVENT_TSC;
        let mut request =
            op::Allocate { caps: if user_only { Caps::USER.bits() } else { 0 }, ..request(event) };
        if descendants {
            request = with_descendants(request);
        }
        if system {
            request = on_cpu(request, choice as u32 % CPUS);
        }
        match owner.allocate(request) {
            Ok(id) => self.counters.push(Expected {
                owner: owner.pid(),
                id,
                event,
                user_only,
                descendants,
                running: false,
                had_target: false,
                targets: BTreeMap::new(),
                value: 0,
            }),
            Err(errno) => {
                let rivals = self
                    .counters
                    .iter()
                    .filter(|other| (other.event == EVENT_TSC) == (event == EVENT_TSC));
                assert_eq!(errno, Errno::EINVAL);
                assert!(
                    rivals.count() >= if event == EVENT_TSC { 1 } else { 16 },
                    "a row was free"
                );
            }
        }
    }

    fn apply(&mut self, (action, a, b, c): Step) {
        let actor = self.threads[a % self.threads.len()];
        let pid = actor.pid();
        let is_alone = self.threads.iter().filter(|thread| thread.pid() == pid).count() == 1;
        let has_company = self.threads.iter().any(|thread| thread.pid() != pid);
        match action {
            Action::Allocate => self.allocate(actor, self.events[b % 3], c),
            Action::Event => {
                let (event, times) = (self.events[b % 2], c as u64 % 7 + 1);
                let ring = if c % 2 == 0 { Ring::User } else { Ring::Kernel };
                let cpu = actor.cause(event, ring, times);
                self.happen(pid, cpu, event, ring, times);
            }
            Action::Spin => {
                let cpu = actor.spin(c as u64);
                self.happen(pid, cpu, EVENT_TSC, Ring::User, c as u64);
            }
            Action::Move => actor.move_to(b as u32 % CPUS),
            Action::Sleep => actor.sleep(),
            Action::NewThread => self.threads.push(actor.create_thread()),
            Action::ExitThread if !is_alone => {
                self.threads.retain(|&thread| thread != actor);
                actor.exit_thread();
            }
            Action::Fork => {
                let child = actor.fork();
                self.threads.push(child);
                self.parents.insert(child.pid(), pid);
                for counter in self.counters.iter_mut().filter(|counter| counter.descendants) {
                    let inherited =
                        counter.targets.get(&pid).map(|&awaits_exec| (child.pid(), awaits_exec));
                    counter.targets.extend(inherited);
                }
            }
            Action::Exec => {
                self.threads.retain(|&thread| thread == actor || thread.pid() != pid);
                self.counters.retain(|counter| counter.owner != pid);
                self.counters
                    .iter_mut()
                    .filter_map(|counter| counter.targets.get_mut(&pid))
                    .for_each(|waits| *waits = false);
                actor.exec(false);
            }
            Action::Exit if has_company => {
                self.threads.retain(|thread| thread.pid() != pid);
                self.parents.retain(|&child, &mut parent| child != pid && parent != pid);
                self.counters.retain_mut(|counter| {
                    counter.targets.remove(&pid);
                    counter.owner != pid
                });
                actor.exit();
            }
            Action::Exit | Action::ExitThread => {}
            _ if self.counters.is_empty() => {}
            _ => self.operate(action, b % self.counters.len(), c, actor),
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(0x706d63), failure_persistence: None, ..Config::default() })]

    #[test]
    fn counts_equal_the_reference_models(seed in any::<u64>(), steps in prop::collection::vec(step(), 50..300)) {
        let sim = Sim::boot(&Shape { seed: Some(seed), ..Shape::quiet(CPUS) });
        let mut model = Model {
            threads: vec![sim.spawn(Credentials::ROOT), sim.spawn(Credentials::ROOT)],
            parents: BTreeMap::new(),
            counters: Vec::new(),
            events: [sim.event("PAGE_FAULT.ALL"), sim.event("LOCK.FAILED"), EVENT_TSC],
        };
        for step in steps {
            model.apply(step);
        }
        for index in 0..model.counters.len() {
            model.operate(Action::Read, index, 0, model.threads[0]);
        }
    }
}
