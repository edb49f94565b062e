//! Which thread is on which CPU, and the hooks that a change brings.

use hwpmc::IrqOff;

use crate::Thread;
use crate::state::{State, driver, with};

/// Runs `work` on `cpu` with interrupts off.
pub(crate) fn on_cpu<R>(cpu: u32, work: impl FnOnce(&IrqOff) -> R) -> R {
    let before = with(|state| {
        (
            std::mem::replace(&mut state.here, cpu),
            std::mem::replace(&mut state.interrupts_off, true),
        )
    });
    // SAFETY: nothing else runs on the simulated machine meanwhile.
    let result = work(&unsafe { IrqOff::new(cpu) });
    with(|state| (state.here, state.interrupts_off) = before);
    result
}

impl State {
    pub(crate) fn cpu_of(&self, thread: Thread) -> Option<u32> {
        (0..).zip(&self.cpus).find(|(_, cpu)| cpu.thread == Some(thread)).map(|(number, _)| number)
    }

    /// Takes `cpu`'s thread off it, once the driver has been told.
    pub(crate) fn vacate(&mut self, cpu: u32) {
        let cpu = &mut self.cpus[cpu as usize];
        assert!(!cpu.allows_rdpmc, "the next thread could execute RDPMC");
        cpu.thread = None;
    }

    fn is_watched(&mut self, thread: Option<Thread>) -> bool {
        thread.is_some_and(|thread| {
            let pid = self.thread(thread).pid;
            self.processes[&pid].watched
        })
    }

    /// A CPU that `thread` could take, preferably an idle one when nothing is left to chance.
    fn pick_cpu(&mut self, thread: Thread) -> Option<u32> {
        let pinned = self.thread(thread).pinned;
        let mut open: Vec<u32> = (0..self.cpus.len() as u32)
            .filter(|&number| {
                let cpu = &self.cpus[number as usize];
                cpu.active
                    && pinned.is_none_or(|pinned| pinned == number)
                    && !cpu.thread.is_some_and(|on| self.threads[&on].hogs)
            })
            .collect();
        open.sort_by_key(|&number| self.cpus[number as usize].thread.is_some());
        match &mut self.random {
            Some(random) => random.choice(open),
            None => open.first().copied(),
        }
    }
}

/// Switches `cpu` to a thread, or to idle. As in ULE, a thread's first run brings no hook.
pub(crate) fn switch(cpu: u32, to: Option<Thread>) {
    if let Some(from) = to.and_then(|thread| with(|state| state.cpu_of(thread))) {
        if from == cpu {
            return;
        }
        switch(from, None);
    }
    on_cpu(cpu, |irq| {
        if with(|state| state.is_watched(state.current())) {
            driver().switch_out(irq);
        }
        let resumes = with(|state| {
            state.vacate(cpu);
            state.cpus[cpu as usize].thread = to;
            to.is_some_and(|thread| std::mem::replace(&mut state.thread(thread).has_run, true))
        });
        if resumes && with(|state| state.is_watched(to)) {
            driver().switch_in(irq);
        }
    });
}

/// Gives `thread` a CPU if it has none, and makes that the one whose code is executing.
pub(crate) fn resume(thread: Thread) -> u32 {
    let cpu = with(|state| state.cpu_of(thread).or_else(|| state.pick_cpu(thread)))
        .expect("a CPU is free");
    switch(cpu, Some(thread));
    with(|state| state.here = cpu);
    cpu
}

/// A point at which the executing thread could be preempted, and any other could move.
pub(crate) fn preempt() {
    let (caller, moves) = with(|state| {
        assert!(!state.interrupts_off, "this needs interrupts on");
        (
            state.current(),
            state.random.as_mut().map_or(0, |random| random.u32(..8).saturating_sub(4)),
        )
    });
    for _ in 0..moves {
        let choice = with(|state| {
            let movable =
                state.threads.iter().filter(|(_, thread)| thread.runnable && !thread.hogs);
            let threads: Vec<Thread> = movable.map(|(&thread, _)| thread).collect();
            let thread = state.random.as_mut()?.choice(threads)?;
            Some((state.pick_cpu(thread)?, state.random.as_mut()?.bool().then_some(thread)))
        });
        if let Some((cpu, to)) = choice {
            switch(cpu, to);
        }
    }
    caller.map(resume);
}
