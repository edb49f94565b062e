//! This process's counters, which on FreeBSD the kernel would keep.

use std::fs::File;
use std::path::PathBuf;

use nix::unistd::{Pid, gettid};
use pmc_abi::op::Allocate;
use pmc_abi::rules::{Refusal, check_allocate, check_caps, check_target, writes_to_log};
use pmc_abi::{COUNTERS_MAX, Caps, Class, CounterId, Flags};
use pmc_events::Event;

use super::counter::Counter;
use super::events::{Choice, Meter};
use super::extras::SYSFS;
use super::hardware;
use super::ledger::{Entry, Ledger};
use super::log::{Log, check_flags, check_sampler};
use super::machine::rows_of;
use super::target::Process;
use crate::error::{IntoError, OrRefuse};
use crate::{Machine, Result};

pub(super) struct Owner {
    pid: i32,
    pub counters: Vec<Counter>,
    /// The rows of the counters that threads keep for themselves, each with its thread.
    threads: Vec<(Pid, Entry)>,
    pub log: Option<Log>,
    /// Our file in the runtime directory, whose lock shows that we are alive.
    file: Option<File>,
    /// That directory, as of the last change to our counters.
    directory: PathBuf,
    /// Calls, and failed calls, that the runtime directory does not have yet.
    pub calls: (u32, u32),
}

impl Owner {
    pub fn new() -> Self {
        let pid = std::process::id().cast_signed();
        Self {
            pid,
            counters: Vec::new(),
            threads: Vec::new(),
            log: None,
            file: None,
            directory: PathBuf::new(),
            calls: (0, 0),
        }
    }

    pub fn counter(&mut self, id: CounterId) -> Result<&mut Counter> {
        let missing = if self.counters.is_empty() && self.log.is_none() {
            Refusal::NotAnOwner
        } else {
            Refusal::NoSuchCounter
        };
        self.counters.iter_mut().find(|counter| counter.id == id).ok_or(missing).or_refuse()
    }

    /// Locks the runtime directory, and reads every owner's counters.
    pub fn ledger(&self) -> Ledger {
        Ledger::lock(self.pid, self.entries())
    }

    /// Locks the directory that has our counters, and reads neither it nor the environment.
    fn own_ledger(&self) -> Ledger {
        Ledger::lock_unread(self.directory.clone(), self.pid, self.entries())
    }

    fn entries(&self) -> Vec<Entry> {
        self.entries_for(None)
    }

    /// Those that cover `thread`, or any thread. Different threads can have the same row.
    fn entries_for(&self, thread: Option<Pid>) -> Vec<Entry> {
        let counters = self.counters.iter().map(|counter| counter.entry(self.pid));
        let own = self.threads.iter().filter(|(tid, _)| thread.is_none_or(|wanted| wanted == *tid));
        counters.chain(own.map(|(_, entry)| entry.clone())).collect()
    }

    fn publish(&mut self, ledger: &Ledger) {
        let entries = self.entries();
        self.directory.clone_from(&ledger.path);
        ledger.publish(&mut self.file, &entries);
    }

    /// Adds our calls to the user's totals, and returns those.
    pub fn flush_calls(&mut self, ledger: &Ledger) -> (u32, u32) {
        ledger.add_calls(&mut self.calls)
    }

    /// Checks a request, and finds it a row, which stays free for as long as the ledger is held.
    fn find_row(
        &self,
        machine: &Machine,
        event: &Event,
        request: &Allocate,
        thread: Option<Pid>,
    ) -> Result<(CounterId, Flags, Choice, Ledger)> {
        let ours = pmc_abi::Flags::from_bits_retain(request.flags) & crate::request::LOG_THREADS;
        let request = &Allocate { flags: request.flags & !ours.bits(), ..*request };
        let (mode, flags) = check_allocate(request, &machine.cpus()).or_refuse()?;
        let flags = flags | ours;
        let caps = machine.class(event.class).map_or(Caps::empty(), |class| class.caps);
        SYSFS.check(event, request)?;
        check_caps(request.caps, mode, caps).or_refuse()?;
        let cpu = mode.is_system().then_some(request.cpu);
        self.check_peers(event, (mode, flags), cpu)?;
        let (mut meter, trial) = Meter::choose(event, cpu)?;
        if writes_to_log(mode, flags) || flags.contains(Flags::SAMPLE_COUNTS) {
            meter = meter.for_log(mode.is_sampling())?;
            let any_cpu = machine.active_cpus.first().copied().unwrap_or(0);
            check_flags(&meter, flags, any_cpu)?;
            check_sampler(&meter, (mode, flags), cpu.unwrap_or(any_cpu))?;
        }

        let ledger = Ledger::lock(self.pid, self.entries_for(thread));
        let available = ledger.rows(cpu, request.turn()).available(event.class == Class::TSC);
        let siblings = self.counters.iter().filter(|counter| counter.id.cpu() == cpu).count();
        let row = hardware::pick_row(event, rows_of(machine, event.class), available)
            .filter(|_| siblings < COUNTERS_MAX);
        let id = CounterId::new(
            request.cpu,
            mode,
            event.class,
            row.ok_or(Refusal::NoFreeRow).or_refuse()?,
        )
        .in_turn(request.turn());
        Ok((id, flags, (meter, trial), ledger))
    }

    pub fn allocate(
        &mut self,
        machine: &Machine,
        event: &Event,
        request: &Allocate,
    ) -> Result<CounterId> {
        let (id, flags, meter, ledger) = self.find_row(machine, event, request, None)?;
        self.counters.push(Counter::new(id, event, flags, meter, request.count)?);
        self.publish(&ledger);
        self.if_logging(id, Counter::declare)?;
        Ok(id)
    }

    pub fn release(&mut self, id: CounterId) -> Result<()> {
        self.counter(id)?;
        // The counter goes even if it cannot be read.
        let _ = self.if_logging(id, |counter, hub| counter.leave_log(hub, true));
        self.counters.retain(|counter| counter.id != id);
        self.publish_release();
        Ok(())
    }

    /// Takes a row for a counter that a thread keeps for itself.
    pub fn reserve_for_thread(
        &mut self,
        machine: &Machine,
        event: &Event,
        request: &Allocate,
    ) -> Result<(CounterId, Choice)> {
        let (id, _, meter, ledger) = self.find_row(machine, event, request, Some(gettid()))?;
        let (owner, targets) = (self.pid, vec![self.pid]);
        self.threads.push((gettid(), Entry { owner, id, event: event.code, period: 0, targets }));
        self.publish(&ledger);
        Ok((id, meter))
    }

    pub fn release_for_thread(&mut self, id: CounterId) {
        let thread = gettid();
        self.threads.retain(|(tid, entry)| (*tid, entry.id) != (thread, id));
        self.publish_release();
    }

    fn publish_release(&mut self) {
        let ledger = self.own_ledger();
        self.publish(&ledger);
        if self.counters.is_empty() && self.threads.is_empty() {
            self.flush_calls(&ledger);
        }
    }

    /// With `from_exec`, `pid` is a child that is about to exec, and counts from then on.
    pub fn attach(&mut self, id: CounterId, pid: i32, from_exec: bool) -> Result<()> {
        check_target(id.mode(), pid).or_refuse()?;
        // No other program has heard of a child that is only now being launched.
        let ledger = if from_exec { self.own_ledger() } else { self.ledger() };
        let owner = self.pid;
        let clashes = |other: &&Entry| {
            other.id.row() == id.row()
                && !(other.owner == owner && other.id.takes_turns_with(id.turn()))
        };
        let is_taken =
            |pid| ledger.entries.iter().filter(clashes).any(|other| other.targets.contains(&pid));
        let watches = self.counters.iter().flat_map(Counter::watches).collect();
        let added = self.counter(id)?.attach(
            if pid == 0 { owner } else { pid },
            owner,
            from_exec,
            &watches,
            is_taken,
        )?;
        self.publish(&ledger);
        self.if_logging(id, |_, hub| {
            added.into_iter().for_each(|pid| hub.log_attach(id, pid));
            Ok(())
        })
    }

    pub fn detach(&mut self, id: CounterId, pid: i32) -> Result<()> {
        let pid = if pid == 0 { self.pid } else { pid };
        let ledger = self.ledger();
        let counter = self.counter(id)?;
        Process::open(pid)?;
        if !counter.detach(pid)? {
            let is_target = ledger.entries.iter().any(|entry| entry.targets.contains(&pid));
            return Err(
                if is_target { Refusal::NotAttached } else { Refusal::NotATarget }.into_error()
            );
        }
        self.publish(&ledger);
        self.if_logging(id, |counter, hub| counter.log_detach(hub, pid))
    }

    pub fn set_period(&mut self, id: CounterId, period: u64) -> Result<()> {
        self.counter(id)?.set_period(period)?;
        self.publish(&self.ledger());
        self.if_logging(id, Counter::declare)
    }
}
