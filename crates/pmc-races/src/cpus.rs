//! What a scenario can have a CPU or a thread do.

use std::cell::Cell;
use std::sync::Arc;

use hwpmc::{Frame, IrqOff, Pid, Pmi, Result, Ring, Sleepable};
use pmc_abi::ThreadPage;
use pmc_model::Event;
use zerocopy::{FromBytes, IntoBytes};

use crate::world::{CPUS, Interrupt, WAS_INTERRUPTED, driver, with};

/// A CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu(pub u32);

/// A thread of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    /// Its process.
    pub pid: Pid,
    /// Its id.
    pub tid: u32,
}

loom::thread_local! {
    /// The CPU whose code this thread of loom's is running.
    static HERE: Cell<Cpu> = Cell::new(Cpu(0));
    /// The program's thread that it is running in user mode, which then holds its CPU's lock.
    static IN_USER_MODE: Cell<Option<Thread>> = Cell::new(None);
}

pub(crate) fn here() -> Cpu {
    HERE.with(Cell::get)
}

/// Comes before each access to shared memory at `address`, or to a register.
pub(crate) fn step(address: usize) {
    let cpu = here();
    let (is_freed, interrupt) = with(|world| {
        let is_due = |interrupt: &mut Interrupt| {
            interrupt.cpu == cpu
                && interrupt.steps.checked_sub(1).map(|it| interrupt.steps = it).is_none()
        };
        (world.freed.iter().any(|freed| freed.contains(&address)), world.interrupt.take_if(is_due))
    });
    assert!(!is_freed, "memory is used after it has been freed");
    if let Some(interrupt) = interrupt {
        WAS_INTERRUPTED.set(true);
        (interrupt.work)();
    }
    // A program can be interrupted, and moved, between any two instructions.
    if let Some(thread) = IN_USER_MODE.with(Cell::get) {
        cpu.unlock();
        thread.lock_its_cpu();
    }
}

impl Cpu {
    fn lock(self) {
        with(|world| world.cpu(self.0).lock.clone()).take();
    }

    fn unlock(self) {
        with(|world| world.cpu(self.0).lock.clone()).give();
    }

    fn visit<R>(self, work: impl FnOnce() -> R) -> R {
        let before = HERE.with(|here| here.replace(self));
        let result = work();
        HERE.with(|here| here.set(before));
        result
    }

    /// Runs `work` on this CPU, whose lock the caller holds.
    fn locked<R>(self, work: impl FnOnce(&IrqOff) -> R) -> R {
        // SAFETY: the lock keeps all else off the CPU.
        self.visit(|| work(&unsafe { IrqOff::new(self.0) }))
    }

    pub(crate) fn irq_off<R>(self, work: impl FnOnce(&IrqOff) -> R) -> R {
        self.lock();
        let result = self.locked(work);
        self.unlock();
        result
    }

    pub(crate) fn in_kernel<R>(self, work: impl FnOnce(&mut Sleepable) -> R) -> R {
        // SAFETY: the caller holds no CPU's lock.
        self.visit(|| work(&mut unsafe { Sleepable::new() }))
    }

    fn switch_locked(self, to: Option<Thread>) {
        self.locked(|irq| {
            driver().switch_out(irq);
            with(|world| world.cpu(self.0).thread = to);
            driver().switch_in(irq);
        });
    }

    /// Switches to a thread, or to none.
    pub fn switch(self, to: Option<Thread>) {
        self.irq_off(|_| self.switch_locked(to));
    }

    /// Moves its thread to a CPU with a higher number, with no time in between.
    pub fn hand_over(self, to: Cpu) {
        self.irq_off(|_| {
            let thread = with(|world| world.cpu(self.0).thread);
            self.switch_locked(None);
            to.switch(thread);
        });
    }

    /// Takes a clock tick.
    pub fn tick(self) {
        self.irq_off(|irq| driver().tick(irq));
    }

    /// Has its thread make a system call.
    pub fn call<T: FromBytes + IntoBytes>(self, operation: u32, mut argument: T) -> Result<T> {
        let address = argument.as_mut_bytes().as_mut_ptr().expose_provenance();
        self.in_kernel(|cx| driver().syscall(cx, operation, address)).map(|()| argument)
    }

    /// Runs `work` while nothing else runs on it.
    pub fn alone<R>(self, work: impl FnOnce() -> R) -> R {
        self.irq_off(|_| work())
    }

    /// Retires instructions in user mode, whatever else it is doing. An overflow's NMI waits.
    pub fn retire(self, instructions: u64) {
        let (event, ring) = (Event::plain(0xC0), pmc_model::Ring::User);
        with(|world| world.cpu(self.0).pmu.cause(event, ring, instructions));
    }

    /// Retires them between two of the driver's turns on it.
    pub fn execute(self, instructions: u64) {
        self.alone(|| self.retire(instructions));
    }

    /// Takes the NMI that is waiting, if one is, at `pc`. The driver must claim it.
    pub fn take_nmi(self, pc: u64) {
        if with(|world| world.cpu(self.0).pmu.take_interrupt()) {
            // SAFETY: the handler runs as this CPU.
            let (nmi, frame) = (
                unsafe { Pmi::new(self.0) },
                Frame { pc, fp: 0, sp: 0, link: 0, ring: Ring::User },
            );
            assert!(self.visit(|| driver().interrupt(&nmi, &frame)), "an NMI is not claimed");
        }
    }

    /// Runs `during`, and `interrupt` before its step with this number on this CPU, or else after it.
    pub fn interrupt_at<R>(
        self,
        step: u32,
        interrupt: impl FnOnce() + 'static,
        during: impl FnOnce() -> R,
    ) -> R {
        let interrupt = Interrupt { cpu: self, steps: step, work: Box::new(interrupt) };
        with(|world| world.interrupt = Some(interrupt));
        let result = during();
        if let Some(interrupt) = with(|world| world.interrupt.take()) {
            (interrupt.work)();
        }
        result
    }

    /// The sum of its programmable counters.
    #[must_use]
    pub fn registers(self) -> u64 {
        with(|world| world.cpu(self.0).pmu.counter_values().programmable.iter().sum())
    }
}

impl Thread {
    fn lock_its_cpu(self) {
        let is_on = |cpu: &Cpu| with(|world| world.cpu(cpu.0).thread) == Some(self);
        // It moves only to a higher number.
        for cpu in (0..CPUS).map(Cpu).skip_while(|cpu| cpu.0 < here().0) {
            cpu.lock();
            if is_on(&cpu) {
                return HERE.with(|here| here.set(cpu));
            }
            cpu.unlock();
        }
        panic!("{self:?} has no CPU");
    }

    /// Reads the page at `address` in user mode, as the library does. It was last on `cpu`.
    #[must_use]
    pub fn read_page(self, cpu: Cpu, address: u64) -> Option<u64> {
        let page: Arc<ThreadPage> = with(|world| world.pages[address as usize].clone());
        cpu.visit(|| {
            self.lock_its_cpu();
            IN_USER_MODE.with(|thread| thread.set(Some(self)));
            let value = page.read(|number| {
                step(0);
                let (cpu, number) = (here(), number.expect("the counter is not the TSC"));
                with(|world| {
                    assert!(world.cpu(cpu.0).allows_rdpmc, "RDPMC faults");
                    world.cpu(cpu.0).pmu.rdpmc(number).expect("the counter is there")
                })
            });
            IN_USER_MODE.with(Cell::take);
            here().unlock();
            value
        })
    }
}
