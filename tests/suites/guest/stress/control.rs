//! A process whose work is known, with counters that must stay exact for as long as it lives.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use libpmc::{Counter, Pmc, Request};
use nix::sys::signal::{SIGKILL, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use pmc_tests::pages::touch;
use pmc_tests::{model, os};
use zerocopy::IntoBytes;

/// Its page faults in one round, and its instructions if the module is the model.
const EVENTS: u64 = 500;

pub struct Control {
    pid: Pid,
    socket: UnixStream,
    /// These are the test's. The process also has a thread-scope counter of its own.
    counters: Vec<Counter>,
    /// What that one said when the others started.
    own_base: u64,
    total: u64,
}

/// Answers each byte with a round of work and its own count. It allocates nothing.
fn serve(mut socket: UnixStream, has_model: bool) {
    let own = Pmc::open().unwrap().thread_counter("page-faults").unwrap();
    os::populate_memory();
    while socket.read_exact(&mut [0]).is_ok() {
        touch(EVENTS);
        if has_model {
            model::cause(model::EVENTS[0].1, EVENTS);
        }
        socket.write_all(own.read().unwrap().value.as_bytes()).unwrap();
    }
}

impl Control {
    pub fn start(pmc: &Pmc, has_model: bool) -> Self {
        let (socket, far_end) = UnixStream::pair().unwrap();
        let pid = os::fork(|| serve(far_end, has_model));
        let mut control = Self { pid, socket, counters: Vec::new(), own_base: 0, total: 0 };
        // The first rounds fault the loop's own code in.
        control.own_base = [(); 3].map(|()| control.work())[2];
        // Its own counter has the first row.
        let _first_row = pmc.allocate(&Request::process("page-faults")).unwrap();
        for event in ["page-faults"].into_iter().chain(has_model.then_some(model::EVENTS[0].0)) {
            let counter = pmc.allocate(&Request::process(event)).unwrap();
            counter.attach(pid.as_raw()).and_then(|()| counter.start()).unwrap();
            control.counters.push(counter);
        }
        control
    }

    pub fn pid(&self) -> i32 {
        self.pid.as_raw()
    }

    fn work(&mut self) -> u64 {
        let mut own = 0u64;
        self.socket.write_all(&[0]).unwrap();
        self.socket.read_exact(own.as_mut_bytes()).unwrap();
        own
    }

    /// Has it work once more, checks every counter, and returns their value.
    pub fn check(&mut self) -> u64 {
        self.total += EVENTS;
        assert_eq!(self.work() - self.own_base, self.total);
        for reading in self.counters.iter().map(|counter| counter.read().unwrap()) {
            assert_eq!((reading.value, reading.incomplete), (self.total, false));
        }
        self.total
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        self.counters.clear();
        let _ = kill(self.pid, SIGKILL).and_then(|()| waitpid(self.pid, None));
    }
}
