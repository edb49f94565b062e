//! This process's counters, which on FreeBSD the kernel would keep.

mod cgroup;
pub(crate) mod current;
mod group;
mod logging;
mod peers;

use std::fs::File;
use std::path::PathBuf;

use nix::unistd::{Pid, gettid};
use pmc_abi::op::Allocate;
use pmc_abi::rules::{Refusal, check_allocate, check_caps, check_target, writes_to_log};
use pmc_abi::{COUNTERS_MAX, Caps, Class, CounterId, Flags};
use pmc_events::Event;

use crate::Result;
use crate::arch::x86_pmu;
use crate::error::{IntoError, OrRefuse};
use crate::linux::counter::{Part, PerfCounter};
use crate::linux::log::{LogFile, check_flags, check_sampler};
use crate::linux::pmu::features;
use crate::linux::pmu::machine::Platform;
use crate::linux::pmu::meter::{Choice, Meter};
use crate::linux::rows::numbering::rows_of;
use crate::linux::rows::{Entry, RowTable};
use crate::linux::target::Process;

#[derive(Default)]
pub(crate) struct Owner {
    pid: i32,
    pub counters: Vec<PerfCounter>,
    /// Where the last search of those ended. A caller that has many reads them in turn.
    last_found: usize,
    /// The number in the id of the last counter of a cgroup.
    last_serial: u32,
    /// The rows of the counters that threads keep for themselves, each with its thread.
    threads: Vec<(Pid, Entry)>,
    pub log: Option<LogFile>,
    /// Our file in the runtime directory, whose lock shows that we are alive.
    file: Option<File>,
    /// How many changes have been added to the file since it was last rewritten.
    appended: usize,
    /// That directory, as of the last change to our counters.
    directory: PathBuf,
    /// Calls, and failed calls, that the runtime directory does not have yet.
    pub calls: (u32, u32),
}

impl Owner {
    pub fn new() -> Self {
        Self { pid: std::process::id().cast_signed(), ..Self::default() }
    }

    pub fn counter(&mut self, id: CounterId) -> Result<&mut PerfCounter> {
        let missing = if self.counters.is_empty() && self.log.is_none() {
            Refusal::NotAnOwner
        } else {
            Refusal::NoSuchCounter
        };
        let places = (self.last_found..self.counters.len()).chain(0..self.last_found);
        let found =
            { places }.find(|&place| self.counters.get(place).is_some_and(|it| it.id == id));
        self.last_found = found.ok_or(missing).or_refuse()?;
        Ok(&mut self.counters[self.last_found])
    }

    /// Locks the runtime directory, and reads every owner's counters.
    pub fn row_table(&self) -> RowTable {
        RowTable::lock(self.pid, self.entries(|_| true, None))
    }

    /// Locks the directory that has our counters, and reads neither it nor the environment.
    fn own_table(&self) -> RowTable {
        RowTable::lock_unread(
            self.directory.clone(),
            self.pid,
            self.entries(|cpu| cpu.is_none(), None),
        )
    }

    /// Our counters whose CPU, or lack of one, `is_wanted`, and that cover `thread` or any thread.
    /// Different threads can have the same row.
    fn entries(&self, is_wanted: impl Fn(Option<u32>) -> bool, thread: Option<Pid>) -> Vec<Entry> {
        let counters =
            self.counters.iter().filter(|it| it.id.serial().is_none() && is_wanted(it.id.cpu()));
        let own = self.threads.iter().filter(|(tid, _)| thread.is_none_or(|wanted| wanted == *tid));
        counters.map(|it| it.entry(self.pid)).chain(own.map(|(_, entry)| entry.clone())).collect()
    }

    fn publish(&mut self, table: &RowTable) {
        let entries = self.entries(|_| true, None);
        self.directory.clone_from(&table.path);
        self.appended = 0;
        table.publish(&mut self.file, &entries);
    }

    /// Publishes the allocation or the release of `id`. A large machine has thousands of counters in
    /// system mode, so for those the file is rewritten only when it has as many changes as counters.
    fn publish_change(&mut self, table: &RowTable, id: CounterId) {
        match &self.file {
            Some(file) if id.mode().is_system() && self.appended + 1 < self.counters.len() => {
                let entry =
                    self.counters.last().filter(|it| it.id == id).map(|it| it.entry(self.pid));
                table.append(file, id, entry);
                self.appended += 1;
            }
            _ => self.publish(table),
        }
    }

    /// Adds our calls to the user's totals, and returns those.
    pub fn flush_calls(&mut self, table: &RowTable) -> (u32, u32) {
        table.add_calls(&mut self.calls)
    }

    /// Checks a request, and finds it a row, which stays free for as long as the table is held.
    fn find_row(
        &self,
        platform: &Platform,
        event: &Event,
        request: &Allocate,
        thread: Option<Pid>,
    ) -> Result<(CounterId, Flags, Choice, RowTable)> {
        let machine = &platform.machine;
        let ours = pmc_abi::Flags::from_bits_retain(request.flags) & crate::request::LOG_THREADS;
        let request = &Allocate { flags: request.flags & !ours.bits(), ..*request };
        let (mode, flags) = check_allocate(request, &machine.cpus()).or_refuse()?;
        let flags = flags | ours;
        let caps = machine.class(event.class).map_or(Caps::empty(), |class| class.caps);
        features::check(platform, event, request)?;
        check_caps(request.caps, mode, caps).or_refuse()?;
        let cpu = mode.is_system().then_some(request.cpu);
        let (mut meter, trial) = Meter::choose(platform, event, cpu)?;
        self.check_peers((event, &meter), (mode, flags), cpu)?;
        if writes_to_log(mode, flags) || flags.contains(Flags::SAMPLE_COUNTS) {
            meter = meter.for_log(mode.is_sampling())?;
            let any_cpu = machine.active_cpus.first().copied().unwrap_or(0);
            check_flags(&meter, flags, any_cpu)?;
            check_sampler(&meter, (mode, flags), cpu.unwrap_or(any_cpu))?;
        }

        let table = RowTable::lock(
            self.pid,
            self.entries(|its| cpu.is_none() || its.is_none() || its == cpu, thread),
        );
        let available = table.rows(cpu, request.turn()).available(event.class == Class::TSC);
        let siblings = self
            .counters
            .iter()
            .filter(|it| it.id.serial().is_none() && it.id.cpu() == cpu)
            .count();
        let row = x86_pmu::pick_row(event, rows_of(machine, event.class), available)
            .filter(|_| siblings < COUNTERS_MAX);
        let row = row.ok_or(Refusal::NoFreeRow).or_refuse()?;
        let id = CounterId::new(request.cpu, mode, event.class, row).in_turn(request.turn());
        Ok((id, flags, (meter, trial), table))
    }

    pub fn allocate(
        &mut self,
        platform: &Platform,
        event: &Event,
        request: &Allocate,
    ) -> Result<CounterId> {
        let (id, flags, meter, table) = self.find_row(platform, event, request, None)?;
        self.counters.push(PerfCounter::new(id, event, flags, meter, request.count)?);
        self.publish_change(&table, id);
        self.if_logging(id, PerfCounter::declare)?;
        Ok(id)
    }

    pub fn release(&mut self, id: CounterId) -> Result<()> {
        self.counter(id)?;
        // The counter goes even if it cannot be read.
        let _ = self.if_logging(id, |counter, recorder| counter.leave_log(recorder, true));
        self.counters.retain(|counter| counter.id != id);
        if id.serial().is_none() {
            self.publish_release(id);
        }
        Ok(())
    }

    /// Takes a row for a counter that a thread keeps for itself.
    pub fn reserve_for_thread(
        &mut self,
        platform: &Platform,
        event: &Event,
        request: &Allocate,
    ) -> Result<(CounterId, Choice)> {
        let (id, _, meter, table) = self.find_row(platform, event, request, Some(gettid()))?;
        let (owner, targets) = (self.pid, vec![self.pid]);
        self.threads.push((gettid(), Entry { owner, id, event: event.code, period: 0, targets }));
        self.publish(&table);
        Ok((id, meter))
    }

    pub fn release_for_thread(&mut self, id: CounterId) {
        let thread = gettid();
        self.threads.retain(|(tid, entry)| (*tid, entry.id) != (thread, id));
        self.publish_release(id);
    }

    fn publish_release(&mut self, id: CounterId) {
        let table = self.own_table();
        self.publish_change(&table, id);
        if self.counters.is_empty() && self.threads.is_empty() {
            self.flush_calls(&table);
        }
    }

    pub fn attach(&mut self, id: CounterId, pid: i32, part: Part<'_>) -> Result<()> {
        check_target(id.mode(), pid).or_refuse()?;
        // No other program has heard of a child that is only now being launched.
        let table = if part == Part::FromExec { self.own_table() } else { self.row_table() };
        let owner = self.pid;
        let clashes = |other: &&Entry| {
            other.id.row() == id.row()
                && !(other.owner == owner && other.id.takes_turns_with(id.turn()))
        };
        let is_taken =
            |pid| table.entries.iter().filter(clashes).any(|other| other.targets.contains(&pid));
        let watches = self.counters.iter().flat_map(PerfCounter::watches).collect();
        let pid = if pid == 0 { owner } else { pid };
        let added = self.counter(id)?.attach(pid, owner, part, &watches, is_taken)?;
        self.publish(&table);
        self.if_logging(id, |_, recorder| {
            added.into_iter().for_each(|pid| recorder.log_attach(id, pid));
            Ok(())
        })
    }

    pub fn detach(&mut self, id: CounterId, pid: i32) -> Result<()> {
        let pid = if pid == 0 { self.pid } else { pid };
        let table = self.row_table();
        let counter = self.counter(id)?;
        Process::open(pid)?;
        if !counter.detach(pid)? {
            let is_target = table.entries.iter().any(|entry| entry.targets.contains(&pid));
            let refusal = if is_target { Refusal::NotAttached } else { Refusal::NotATarget };
            return Err(refusal.into_error());
        }
        self.publish(&table);
        self.if_logging(id, |counter, recorder| counter.log_detach(recorder, pid))
    }

    pub fn set_period(&mut self, id: CounterId, period: u64) -> Result<()> {
        self.counter(id)?.set_period(period)?;
        self.publish(&self.row_table());
        self.if_logging(id, PerfCounter::declare)
    }
}
