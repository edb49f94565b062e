//! What a conformance case can do, on a real kernel or on the simulator.

use libpmc::Pmc;

/// Why a case cannot run here.
#[derive(Debug)]
pub struct Skip(pub String);

/// A case passes by returning, and fails by panicking.
pub type Outcome<T = ()> = Result<T, Skip>;

/// What a test returns: an [`Outcome`] if it can skip, and otherwise nothing.
pub trait Returned {
    /// Whether it has passed or skipped.
    fn outcome(self) -> Outcome;
}

impl Returned for () {
    fn outcome(self) -> Outcome {
        Ok(())
    }
}

impl Returned for Outcome {
    fn outcome(self) -> Outcome {
        self
    }
}

/// Skips the case.
pub fn skip<T>(reason: &str) -> Outcome<T> {
    Err(Skip(reason.to_owned()))
}

/// Who a new process is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Who {
    /// The same as its parent.
    Same,
    /// A user with no privilege, who is not the parent's.
    Nobody,
    /// Root, in a jail.
    Jailed,
}

/// A thread that does as it is told, and causes no event otherwise.
#[derive(Clone, Copy, Debug)]
pub struct Actor {
    /// Its process.
    pub pid: i32,
    /// Which thread it is, to the world that made it.
    pub index: usize,
}

/// A machine, as one thread sees it.
pub trait World {
    /// Opens the library for this thread.
    fn pmc(&self) -> Pmc;
    /// This process.
    fn pid(&self) -> i32;
    /// Whether the library is on its Linux back end.
    fn is_linux(&self) -> bool;
    /// The event that [`cause`](Self::cause) causes. Each one comes with a page fault, if it is not one.
    fn event(&self) -> &'static str;
    /// Skips unless this process may count a whole CPU and disable rows.
    fn need_privilege(&self) -> Outcome;
    /// A CPU that exists but runs no thread. Call it before [`pmc`](Self::pmc).
    fn offline_cpu(&self) -> Outcome<u32>;

    /// Gets this process's own page faults out of the way. From here on it causes only the events
    /// that it is told to, until it creates an actor or allocates memory.
    fn settle(&self);
    /// Causes exactly this many events.
    fn cause(&self, events: u64);
    /// Causes at least this many `LOCK.FAILED` events, and no page fault.
    fn fail_locks(&self, times: u64) -> Outcome;
    /// Binds this thread to a CPU.
    fn pin(&self, cpu: u32);

    /// Starts a child that runs `first`, and then waits for orders.
    fn process_as(&self, who: Who, first: &dyn Fn(&dyn World)) -> Outcome<Actor>;
    /// Starts a thread in this process.
    fn thread(&self) -> Actor;
    /// Has an actor fork.
    fn child_of(&self, actor: Actor) -> Actor;
    /// Has an actor start a thread.
    fn thread_of(&self, actor: Actor) -> Actor;
    /// Has each of `actors` cause this many events, all at once, and waits for them.
    fn cause_in(&self, actors: &[Actor], events: u64);
    /// Has an actor take `cpu`, and never yield it again.
    fn hog(&self, actor: Actor, cpu: u32);
    /// Has an actor that is not its process's first thread end.
    fn end_thread(&self, actor: Actor);
    /// Has a child of this process run another program.
    fn exec(&self, actor: Actor);
    /// Kills a child of this process, and reaps it.
    fn kill(&self, actor: Actor);

    /// Starts a child that waits for orders.
    fn process(&self) -> Actor {
        self.process_as(Who::Same, &|_| {}).unwrap()
    }
}
