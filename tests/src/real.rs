//! The world of a real kernel. Actors take their orders from shared memory, so that waiting for one
//! causes no page fault and needs no system call.

use std::hint::black_box;
use std::num::NonZeroUsize;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};
use std::time::Duration;

use libpmc::Pmc;
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
use nix::sys::signal::{SIGKILL, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, geteuid};

use crate::os;
use crate::pages::touch;
use crate::world::{Actor, Outcome, Who, World, skip};

const ACTORS_MAX: usize = 32;

const STARTING: u64 = 0;
const IDLE: u64 = 1;
const FAILED: u64 = 2;
const CAUSE: u64 = 3;
const FORK: u64 = 4;
const THREAD: u64 = 5;
const HOG: u64 = 6;
const END: u64 = 7;
const EXEC: u64 = 8;

#[repr(C)]
struct Mailbox {
    order: AtomicU64,
    argument: AtomicU64,
    pid: AtomicI32,
}

#[repr(C)]
struct Board {
    used: AtomicUsize,
    mailboxes: [Mailbox; ACTORS_MAX],
}

/// The machine that the test runs on.
#[derive(Clone, Copy)]
pub struct Real {
    board: &'static Board,
    /// The name and encoding of the event to cause in the module's PMU model, if it has one.
    modelled: Option<(&'static str, u64)>,
}

fn nap() {
    std::thread::sleep(Duration::from_micros(500));
}

impl Default for Real {
    fn default() -> Self {
        let (length, access) = (
            NonZeroUsize::new(size_of::<Board>()).unwrap(),
            ProtFlags::PROT_READ | ProtFlags::PROT_WRITE,
        );
        // SAFETY: the mapping is never removed, and all zeros is a valid board.
        let board = unsafe {
            mmap_anonymous(None, length, access, MapFlags::MAP_SHARED).unwrap().cast().as_ref()
        };
        let wanted = std::env::var("PMC_TEST_MODEL").ok();
        #[cfg(all(target_os = "freebsd", target_arch = "x86_64"))]
        wanted.iter().for_each(|_| crate::model::emulate_rdpmc());
        Self {
            board,
            modelled: crate::model::EVENTS
                .into_iter()
                .find(|(name, _)| wanted.as_deref() == Some(name)),
        }
    }
}

impl Real {
    fn new_mailbox(self) -> usize {
        self.board.used.fetch_add(1, SeqCst)
    }

    fn post(self, actor: Actor, order: u64, argument: u64) {
        let mailbox = &self.board.mailboxes[actor.index];
        mailbox.argument.store(argument, SeqCst);
        mailbox.order.store(order, SeqCst);
    }

    fn wait(self, index: usize) -> Actor {
        let mailbox = &self.board.mailboxes[index];
        loop {
            match mailbox.order.load(SeqCst) {
                IDLE => return Actor { pid: mailbox.pid.load(SeqCst), index },
                FAILED => panic!("the child failed"),
                _ => nap(),
            }
        }
    }

    fn order(self, actor: Actor, order: u64, argument: u64) {
        self.post(actor, order, argument);
        self.wait(actor.index);
    }

    fn order_new(self, actor: Actor, order: u64) -> Actor {
        let index = self.new_mailbox();
        self.order(actor, order, index as u64);
        self.wait(index)
    }

    fn start_process(self, index: usize, first: &dyn Fn()) {
        // SAFETY: any other thread is an idle actor, which holds no lock.
        if let ForkResult::Child = unsafe { fork() }.unwrap() {
            let _ = catch_unwind(AssertUnwindSafe(|| {
                first();
                self.serve(index);
            }));
            self.board.mailboxes[index].order.store(FAILED, SeqCst);
            os::exit_now(1);
        }
        self.wait(index);
    }

    fn start_thread(self, index: usize) {
        std::thread::Builder::new().stack_size(256 << 10).spawn(move || self.serve(index)).unwrap();
        self.wait(index);
    }

    fn serve(self, index: usize) {
        let (mailbox, mut hogs) = (&self.board.mailboxes[index], false);
        mailbox.pid.store(self.pid(), SeqCst);
        loop {
            let order = mailbox.order.load(SeqCst);
            let argument = mailbox.argument.load(SeqCst);
            match order {
                IDLE if hogs => continue,
                IDLE => {
                    nap();
                    continue;
                }
                CAUSE => self.cause(argument),
                FORK => self.start_process(argument as usize, &|| {}),
                THREAD => self.start_thread(argument as usize),
                HOG => {
                    self.pin(argument as u32);
                    hogs = true;
                }
                END => return mailbox.order.store(IDLE, SeqCst),
                EXEC => panic!("{}", std::process::Command::new("/bin/sleep").arg("60").exec()),
                _ => assert_eq!(order, STARTING),
            }
            if order != CAUSE {
                self.settle();
            }
            mailbox.order.store(IDLE, SeqCst);
        }
    }
}

impl World for Real {
    fn pmc(&self) -> Pmc {
        Pmc::open().unwrap()
    }

    fn pid(&self) -> i32 {
        Pid::this().as_raw()
    }

    fn is_linux(&self) -> bool {
        cfg!(target_os = "linux")
    }

    fn event(&self) -> &'static str {
        self.modelled.map_or("PAGE_FAULT.ALL", |(name, _)| name)
    }

    fn need_privilege(&self) -> Outcome {
        if geteuid().is_root() { Ok(()) } else { skip("it needs root") }
    }

    fn offline_cpu(&self) -> Outcome<u32> {
        self.need_privilege()?;
        os::offline_cpu()
    }

    fn settle(&self) {
        black_box(&mut [1u8; 32 << 10]);
        // The first call of a shared library's function writes to its table.
        self.cause(1);
        nap();
        os::populate_memory();
        self.board.used.fetch_add(0, SeqCst);
    }

    fn cause(&self, events: u64) {
        touch(events);
        self.modelled.inspect(|&(_, selector)| crate::model::cause(selector, events));
    }

    fn fail_locks(&self, times: u64) -> Outcome {
        os::fail_locks(times)
    }

    fn pin(&self, cpu: u32) {
        os::pin(cpu);
    }

    fn process_as(&self, who: Who, first: &dyn Fn(&dyn World)) -> Outcome<Actor> {
        if who == Who::Jailed && self.is_linux() {
            return skip("Linux has no jails");
        } else if who != Who::Same {
            self.need_privilege()?;
        }
        let index = self.new_mailbox();
        self.start_process(index, &|| {
            match who {
                Who::Same => {}
                Who::Nobody => os::become_nobody(),
                Who::Jailed => os::enter_jail(),
            }
            first(self);
        });
        Ok(self.wait(index))
    }

    fn thread(&self) -> Actor {
        let index = self.new_mailbox();
        self.start_thread(index);
        self.wait(index)
    }

    fn child_of(&self, actor: Actor) -> Actor {
        self.order_new(actor, FORK)
    }

    fn thread_of(&self, actor: Actor) -> Actor {
        self.order_new(actor, THREAD)
    }

    fn cause_in(&self, actors: &[Actor], events: u64) {
        actors.iter().for_each(|&actor| self.post(actor, CAUSE, events));
        for actor in actors {
            self.wait(actor.index);
        }
    }

    fn hog(&self, actor: Actor, cpu: u32) {
        self.order(actor, HOG, cpu.into());
    }

    fn end_thread(&self, actor: Actor) {
        self.order(actor, END, 0);
    }

    fn exec(&self, actor: Actor) {
        self.post(actor, EXEC, 0);
    }

    fn kill(&self, actor: Actor) {
        kill(Pid::from_raw(actor.pid), SIGKILL).unwrap();
        waitpid(Pid::from_raw(actor.pid), None).unwrap();
    }
}
