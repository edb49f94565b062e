//! What must hold after each call, and at the end.

use std::io::Seek;

use arbitrary::{Result, Unstructured};
use pmc_abi::op::{self, Allocate, Attach, Reading};
use pmc_abi::rules::Refusal;
use pmc_abi::{Class, CounterId, Errno, Flags};
use pmclog::{Reader, Record, Summary};
use zerocopy::FromBytes;

use super::calls::{ALLOCATIONS, Call};
use super::{Actor, TIGHT, World, new_log};
use pmc_sim::requests::PAGE_FAULTS;
use pmc_sim::{Credentials, Fault, Footprint, Sim, Thread};

fn read(thread: Thread, id: CounterId) -> Reading {
    thread.call(op::READ, Reading { id, ..Reading::default() }).expect("its owner can read it")
}

fn argument<T: FromBytes>(memory: &[u8]) -> T {
    T::read_from_prefix(memory).expect("a call that succeeds has its argument").0
}

/// What programs and the kernel can see of the driver.
#[derive(Debug, PartialEq)]
struct View {
    footprint: Footprint,
    rows: Vec<(u32, u32, i32, u64)>,
    counters: Vec<(CounterId, u32, [u64; 3], Option<Errno>)>,
}

impl World<'_> {
    fn view(&self) -> View {
        let rows = (0..self.cpus).flat_map(|cpu| self.bystander.0.rows(cpu));
        let answers = self.counters.iter().map(|&(pid, id)| {
            let owner = self.actors.iter().find(|actor| actor.pid == pid).expect("it lives").thread;
            let Reading { status, value, enabled_ns, running_ns, .. } = read(owner, id);
            let register = owner.call(op::PMCGETMSR, op::GetMsr { msr: 0, id });
            (id, status, [value, enabled_ns, running_ns], register.err())
        });
        View {
            footprint: self.sim.footprint(),
            rows: rows.map(|it| (it.enabled, it.disposition, it.owner, it.period)).collect(),
            counters: answers.collect(),
        }
    }

    /// Makes a call. One that is refused must change nothing.
    pub(super) fn call(
        &mut self,
        input: &mut Unstructured<'_>,
        actor: Actor,
        call: Call,
    ) -> Result<()> {
        let (operation, mut memory) = self.damage(input, call)?;
        // Looking moves threads and folds counts in, so most calls go without.
        let (before, fault, successes) = match input.int_in_range(0..=15)? {
            13 => (Some(self.view()), Fault::Probe, 0),
            14 => (Some(self.view()), Fault::Allocation, input.int_in_range(0..=12)?),
            15 => (Some(self.view()), Fault::Copy, input.int_in_range(0..=2)?),
            _ => (None, Fault::Probe, 0),
        };
        let (result, came) =
            Sim::with_fault(fault, successes, || actor.thread.syscall(operation, &mut memory));
        self.reach.faults += u64::from(came);
        match result {
            Ok(()) => self.granted(actor, operation, &memory),
            Err(errno) => {
                // A log can be full.
                assert!(came || errno != Errno::ENOMEM || operation == op::WRITELOG);
                if let Some(before) = before {
                    assert_eq!(before, self.view(), "operation {operation}, {errno:?}");
                }
            }
        }
        Ok(())
    }

    /// Checks that the caller was entitled, and keeps track of what it has.
    fn granted(&mut self, actor: Actor, operation: u32, memory: &[u8]) {
        *self.reach.granted.entry(operation).or_default() += 1;
        let place = |id| self.counters.iter().position(|&counter| counter == (actor.pid, id));
        match operation {
            _ if ALLOCATIONS.contains(&operation) => {
                let Allocate { id, flags, .. } = argument(memory);
                let has_energy = id.class() == Class::ENERGY || flags & Flags::ENERGY.bits() != 0;
                assert!(actor.is_privileged() || !(id.mode().is_system() || has_energy));
                assert_eq!(place(id), None, "two counters have one id");
                self.counters.push((actor.pid, id));
            }
            op::PMCATTACH | op::ATTACHONEXEC => {
                let Attach { id, pid } = argument(memory);
                let target = self.actors.iter().find(|it| it.pid == pid).map(|it| it.credentials);
                let own = Credentials { set_id: false, ..actor.credentials };
                let is_entitled = actor.is_privileged()
                    || [0, actor.pid].contains(&pid)
                    || target.is_some_and(|it| it == own || (it.jailed && own.uid == 0));
                assert!(is_entitled && place(id).is_some());
            }
            op::PMCSTART | op::PMCSTOP | op::PMCDETACH => {
                assert!(place(argument(memory)).is_some())
            }
            op::PMCRELEASE => {
                _ = self.counters.remove(place(argument(memory)).expect("it owns it"))
            }
            op::PMCADMIN => assert!(actor.is_privileged()),
            op::CONFIGURELOG if argument::<op::ConfigureLog>(memory).fd >= 0 => {
                self.logs.last_mut().expect("there is a spare").1 = actor.is_privileged();
                self.logs.push(new_log());
            }
            _ => {}
        }
    }

    /// Unloads the driver, which checks for leaks. If `tidily`, every process has exited by then.
    pub(super) fn finish(mut self, tidily: bool) {
        self.sim.stall_writer(false);
        let (bystander, ids, events) = self.bystander.clone();
        for reading in ids.iter().map(|&id| read(bystander, id)) {
            assert_eq!((reading.value, reading.status), (events, 0), "{:x?}", reading.id);
        }
        if tidily {
            while let Some(&Actor { thread, pid, .. }) = self.actors.first() {
                thread.exit();
                self.forget(pid);
            }
            ids.iter().for_each(|&id| _ = bystander.call(op::PMCRELEASE, id).expect("it owns it"));
            let (footprint, mut rows) =
                (self.sim.footprint(), (0..self.cpus).flat_map(|cpu| bystander.rows(cpu)));
            assert!(rows.all(|row| row.owner == -1), "a row is still in use");
            assert!(footprint.processes.iter().all(|&(_, is_watched, ..)| !is_watched));
            assert_eq!((footprint.logs, footprint.wired_pages), (0, 0));
            // No user is still charged for anything.
            for uid in [0, 7] {
                let user = self.sim.spawn(Credentials { jailed: true, ..Credentials::user(uid) });
                let is_charged = |_| {
                    user.call(op::PMCALLOCATE, PAGE_FAULTS).err()
                        == Some(Refusal::UserLimit.errno())
                };
                assert!(!(0..TIGHT.counters).any(is_charged));
            }
        }
        self.sim.unload();
        for (file, is_privileged) in &mut self.logs {
            file.rewind().expect("it is a file");
            if file.metadata().expect("it is a file").len() > 0 {
                check_log(Reader::new(file), *is_privileged, self.reach);
            }
        }
    }
}

/// A log must read back, account for each sample, and tell only the privileged of the kernel.
fn check_log(
    mut reader: Reader<impl std::io::Read>,
    is_privileged: bool,
    reach: &mut super::Reach,
) {
    let (mut summary, may_see) =
        (Summary::default(), |address: &u64| is_privileged || address.cast_signed() >= 0);
    while let Some((.., record)) = reader.next_record().expect("the log is sound") {
        summary.add(&record);
        let is_permitted = match record {
            Record::CallChain { addresses, .. } => addresses.iter().all(may_see),
            Record::Branches { branches, .. } => {
                branches.iter().all(|it| may_see(&(it.from | it.to)))
            }
            Record::MapIn { start, .. } => may_see(&start),
            _ => true,
        };
        assert!(is_permitted, "{record:x?}");
    }
    for counter in summary.counters() {
        let samples = counter.samples_logged + counter.samples_lost;
        assert!(counter.totals.is_none_or(|it| it.samples_taken == samples), "{counter:?}");
        reach.samples += counter.samples_logged;
        reach.lost += counter.samples_lost;
    }
}
