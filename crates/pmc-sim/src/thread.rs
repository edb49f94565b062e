//! What a simulated thread can do.

use hwpmc::{Exec, Pid, Ring, Signal, Sleepable};
use pmc_abi::Errno;
use zerocopy::{FromBytes, IntoBytes};

use crate::recording::write_logs;
use crate::scheduler::{on_cpu, preempt, resume, switch};
use crate::state::{INIT_PID, driver, with};
use crate::{Credentials, Segment};

/// A thread of the machine that this host thread has booted. Each action first gives it a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thread(pub(crate) u32);

impl Thread {
    /// Its process.
    #[must_use]
    pub fn pid(self) -> Pid {
        with(|state| state.thread(self).pid)
    }

    /// Its id in a log.
    #[must_use]
    pub fn tid(self) -> u32 {
        100_000 + self.0
    }

    /// Brings it to user mode, and returns its CPU.
    pub fn run(self) -> u32 {
        let cpu = resume(self);
        if with(|state| std::mem::take(&mut state.thread(self).wants_return_hook)) {
            on_cpu(cpu, |irq| {
                driver().switch_in(irq);
                driver().after_interrupt(irq);
            });
        }
        cpu
    }

    pub(crate) fn in_kernel<R>(self, work: impl FnOnce(&mut Sleepable) -> R) -> R {
        self.run();
        // SAFETY: interrupts are on, and each service that could sleep checks that again.
        let result = work(&mut unsafe { Sleepable::new() });
        with(|state| {
            assert!(!state.locked && !state.interrupts_off, "the driver returned with a lock")
        });
        result
    }

    /// Puts it on `cpu`, in the kernel, in place of whatever runs there.
    pub fn move_to(self, cpu: u32) {
        switch(cpu, Some(self));
    }

    /// Takes it off its CPU.
    pub fn sleep(self) {
        if let Some(cpu) = with(|state| state.cpu_of(self)) {
            switch(cpu, None);
        }
    }

    /// Does the same as a thread that waits for something does.
    pub fn block(self) {
        with(|state| state.thread(self).is_blocking = true);
        self.sleep();
        with(|state| state.thread(self).is_blocking = false);
    }

    /// Renames it.
    pub fn set_name(self, name: &'static str) {
        with(|state| state.thread(self).name = name);
    }

    /// Moves its process into the jail with that number.
    pub fn enter_jail(self, jail: u32) {
        let pid = self.pid();
        let handle: *const Pid = with(|state| {
            let process = state.process(pid);
            (process.jail, process.credentials.jailed) = (jail, true);
            &raw const *process.handle
        });
        // SAFETY: a handle lives as long as the machine.
        self.in_kernel(|cx| driver().entered_jail(cx, unsafe { &*handle }));
    }

    /// Binds it to `cpu`.
    pub fn pin(self, cpu: u32) {
        with(|state| state.thread(self).pinned = Some(cpu));
        self.move_to(cpu);
    }

    /// Binds it to `cpu`, which it then never gives up.
    pub fn hog(self, cpu: u32) {
        self.pin(cpu);
        self.run();
        with(|state| state.thread(self).hogs = true);
    }

    /// Lets the scheduler move any thread.
    pub fn allow_preemption(self) {
        self.run();
        preempt();
    }

    /// Causes a software event this many times, and returns the CPU on which it did.
    pub fn cause(self, code: u32, ring: Ring, times: u64) -> u32 {
        let cpu = self.run();
        if with(|state| state.event(code).is_some_and(|event| event.users > 0)) {
            let (driver, frame) = (driver(), with(|state| state.thread(self).stacks.frame(ring)));
            on_cpu(cpu, |irq| (0..times).for_each(|_| driver.software_event(irq, code, &frame)));
        }
        cpu
    }

    /// Causes a hardware event this many times in user mode, and returns the CPU on which it did.
    pub fn execute(self, event: pmc_model::Event, times: u64) -> u32 {
        self.execute_at(event, times, self.user_pc())
    }

    fn user_pc(self) -> u64 {
        with(|state| state.thread(self).stacks.frame(Ring::User).pc)
    }

    /// Does so with no NMI meanwhile. One that is due comes once the driver has made this many
    /// `accesses` to that CPU's registers, or else before the next event there.
    pub fn execute_with_late_nmi(self, event: pmc_model::Event, times: u64, accesses: u32) -> u32 {
        let (cpu, address) = (self.execute(event, 0), self.user_pc());
        with(|state| {
            state.retire(cpu, event, times, address, true);
            state.cpus[cpu as usize].accesses_until_nmi = Some(accesses);
        });
        cpu
    }

    /// Sets where it is in `ring` and who called that, innermost first. Returns the innermost frame
    /// pointer.
    pub fn set_chain(self, ring: Ring, chain: &[u64]) -> u64 {
        with(|state| {
            let stacks = &mut state.thread(self).stacks;
            stacks.set_chain(ring, chain);
            stacks.frame(ring).fp
        })
    }

    /// Sets its link register.
    pub fn set_link(self, address: u64) {
        with(|state| state.thread(self).stacks.link = address);
    }

    /// Makes its program a 32-bit one.
    pub fn become_32_bit(self) {
        with(|state| state.thread(self).stacks.is_32_bit = true);
    }

    /// Writes a word of the memory that it sees.
    pub fn poke(self, address: u64, word: u64) {
        with(|state| state.thread(self).stacks.poke(address, word));
    }

    /// Maps a file for execution.
    pub fn map(self, segment: Segment) {
        let pid = self.pid();
        with(|state| state.process(pid).segments.push(segment));
        if on_cpu(self.run(), |irq| driver().is_traced(irq)) {
            self.in_kernel(|cx| driver().mapped(cx, &pid, segment.start));
        }
    }

    /// Unmaps such a file.
    pub fn unmap(self, segment: Segment) {
        on_cpu(self.run(), |irq| {
            with(|state| state.caller().segments.retain(|&mapped| mapped != segment));
            driver().unmapped(irq, segment.start..segment.start + segment.length);
        });
    }

    /// Takes a clock interrupt, after which the logs' writers have a turn.
    pub fn tick(self) {
        let cpu = self.run();
        if with(|state| state.cpus[cpu as usize].wants_ticks) {
            on_cpu(cpu, |irq| driver().tick(irq));
        }
        self.in_kernel(write_logs);
    }

    /// Writes to this many fresh pages.
    pub fn touch(self, pages: u64) {
        for name in ["PAGE_FAULT.ALL", "PAGE_FAULT.WRITE"] {
            self.cause(with(|state| state.event_code(name)), Ring::User, pages);
        }
    }

    /// Finds this many of the kernel's locks held.
    pub fn fail_locks(self, times: u64) {
        self.cause(with(|state| state.event_code("LOCK.FAILED")), Ring::Kernel, times);
    }

    /// Runs for this many ticks of the TSC, while the other CPUs stand still. Returns its CPU.
    pub fn spin(self, ticks: u64) -> u32 {
        let cpu = self.run();
        with(|state| state.cpus[cpu as usize].tsc += ticks);
        cpu
    }

    /// Makes the system call with one structure, and returns that as the call left it.
    pub fn call<T: FromBytes + IntoBytes>(
        self,
        operation: u32,
        mut argument: T,
    ) -> Result<T, Errno> {
        self.syscall(operation, argument.as_mut_bytes()).map(|()| argument)
    }

    /// Makes the system call. `memory` is all that the program has, and the argument is its start.
    pub fn syscall(self, operation: u32, memory: &mut [u8]) -> Result<(), Errno> {
        let driver = with(|state| state.driver.clone()).ok_or(Errno::ENOSYS)?;
        let address = memory.as_mut_ptr().expose_provenance();
        with(|state| state.user_memory = (address, memory.len()));
        let result = self.in_kernel(|cx| driver.syscall(cx, operation, address));
        with(|state| state.user_memory = (0, 0));
        result.map_err(|refusal| refusal.errno())
    }

    /// Creates a thread in its process. The new one has not run yet.
    #[must_use]
    pub fn create_thread(self) -> Self {
        let pid = self.pid();
        with(|state| state.add_thread(pid))
    }

    /// Does so with the id of one that has `ended`.
    #[must_use]
    pub fn create_thread_as(self, ended: Self) -> Self {
        let new = self.create_thread();
        with(|state| {
            let thread = state.threads.remove(&new).expect("it has just been made");
            assert!(state.threads.insert(ended, thread).is_none(), "the id is in use");
        });
        ended
    }

    /// Creates a process, and returns its thread, which has not run yet.
    #[must_use]
    pub fn fork(self) -> Self {
        let pid = self.pid();
        let child = with(|state| {
            let credentials = state.process(pid).credentials;
            let child = state.add_process(pid, credentials);
            state.thread(child).runnable = false;
            let (jail, its_pid) = (state.process(pid).jail, state.thread(child).pid);
            state.process(its_pid).jail = jail;
            child
        });
        let child_pid = child.pid();
        let handle: *const Pid = with(|state| &raw const *state.process(child_pid).handle);
        // SAFETY: a handle lives as long as the machine.
        self.in_kernel(|cx| driver().fork(cx, unsafe { &*handle }));
        with(|state| state.thread(child).runnable = true);
        child
    }

    /// Changes its process's credentials, as setuid(2) or jail(2) would.
    pub fn set_credentials(self, credentials: Credentials) {
        let pid = self.pid();
        with(|state| state.process(pid).credentials = credentials);
    }

    /// Replaces its process's program, with a set-ID one if `gains_privilege`.
    pub fn exec(self, gains_privilege: bool) {
        self.end_other_threads();
        self.in_kernel(|cx| {
            let (is_watched, watches_all) = with(|state| {
                state.caller().credentials.set_id = gains_privilege;
                state.caller().segments = vec![Segment::NEXT_PROGRAM];
                (state.caller().watched, state.watches_all_execs)
            });
            if is_watched || watches_all {
                let exec =
                    Exec { is_watched, gained_privilege: gains_privilege, ..Exec::default() };
                driver().exec(cx, &self.pid(), &exec);
            }
        });
    }

    /// Ends its process.
    pub fn exit(self) {
        self.end_other_threads();
        self.in_kernel(|cx| driver().exit(cx));
        let pid = self.pid();
        self.exit_thread();
        with(|state| {
            let process = state.process(pid);
            assert!(!process.watched && process.holds == 0, "an exited process is watched or held");
            process.alive = false;
            let orphans = state.processes.values_mut().filter(|child| child.parent == Some(pid));
            orphans.for_each(|orphan| orphan.parent = Some(INIT_PID));
        });
    }

    /// Ends this thread alone.
    pub fn exit_thread(self) {
        let cpu = resume(self);
        if self.is_watched() {
            on_cpu(cpu, |irq| {
                driver().switch_out(irq);
                driver().thread_exit(irq);
            });
        }
        with(|state| state.vacate(cpu));
        with(|state| state.threads.remove(&self));
    }

    fn end_other_threads(self) {
        let pid = self.pid();
        let others = with(|state| -> Vec<Self> {
            state
                .threads
                .iter()
                .filter(|&(&other, it)| other != self && it.pid == pid)
                .map(|(&other, _)| other)
                .collect()
        });
        others.into_iter().for_each(Self::exit_thread);
    }

    /// The signals that its process has had since the last call.
    #[must_use]
    pub fn take_signals(self) -> Vec<Signal> {
        let pid = self.pid();
        with(|state| std::mem::take(&mut state.process(pid).signals))
    }

    /// Whether the kernel calls the driver for its process.
    #[must_use]
    pub fn is_watched(self) -> bool {
        let pid = self.pid();
        with(|state| state.process(pid).watched)
    }
}

// SAFETY: the simulated kernel frees a page only when `unmap` is called for it.
unsafe impl libpmc::Syscall for Thread {
    unsafe fn call(&self, operation: u32, argument: &mut [u8]) -> Result<(), Errno> {
        self.syscall(operation, argument)
    }

    /// The thread can lose its CPU on either side of the instruction.
    unsafe fn register(&self, number: Option<u32>) -> u64 {
        self.allow_preemption();
        let value = Self::register(*self, number).expect("the instruction does not fault");
        self.allow_preemption();
        value
    }

    unsafe fn unmap(&self, page: u64) {
        with(|state| state.mapped_pages.remove(&page)).expect("the page is mapped");
    }

    fn clock_rates(&self) -> Option<[u32; 3]> {
        Some([1000, 127, 8128])
    }

    fn cpu_id(&self) -> Option<String> {
        let name = String::from_utf8_lossy(driver().identity.name.text()).into_owned();
        Some(if name.is_empty() { "beri".to_owned() } else { name })
    }
}
