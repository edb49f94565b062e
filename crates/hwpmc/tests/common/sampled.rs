//! A machine whose first process has a log, and that log as it reads back.

use hwpmc::Sizes;
use libpmc::{Counter, Log, Mode, Pmc, Request};
use pmc_sim::{Credentials, Event, Model, Shape, Sim, Thread};
use pmclog::{Ending, Reader, Record, Summary};
use tempfile::NamedTempFile;

pub const PERIOD: u64 = 1000;
pub const INSTRUCTIONS: Event = Event::plain(0xC0);
/// The least that the driver takes for a log, and a ring of four samples.
pub const TINY: Sizes = Sizes { log: 16 << 10, samples: 4, depth: 4 };

/// Its fields are dropped in this order, so the driver is unloaded last.
pub struct Sampled {
    pub log: Log,
    pub pmc: Pmc,
    pub owner: Thread,
    /// A child of the owner's.
    pub target: Thread,
    pub file: NamedTempFile,
    pub sim: Sim,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    pub tid: u32,
    pub cpu: u32,
    pub user: bool,
    pub chain: Vec<u64>,
}

pub fn shape(model: Model) -> Shape {
    Shape { model, ..Shape::quiet(3) }
}

pub fn every_period(event: &str) -> Request {
    Request::new(event, Mode::ProcessSampling).count(PERIOD)
}

pub fn every_period_on(event: &str, cpu: u32) -> Request {
    Request::new(event, Mode::SystemSampling).cpu(cpu).count(PERIOD)
}

/// Hands over each record of a log, and returns how it ends.
pub fn read_log(file: &NamedTempFile, mut take: impl FnMut(&Record<'_>)) -> Option<Ending> {
    let mut reader = Reader::new(file.reopen().unwrap());
    while let Some((_, _, record)) = reader.next_record().unwrap() {
        take(&record);
    }
    reader.ending()
}

impl Sampled {
    /// The owner is on CPU 0 and the target on CPU 1.
    pub fn boot(shape: &Shape) -> Self {
        Self::boot_as(shape, Credentials::ROOT)
    }

    pub fn boot_as(shape: &Shape, credentials: Credentials) -> Self {
        let (sim, file) = (Sim::boot(shape), NamedTempFile::new().unwrap());
        let owner = sim.spawn(credentials);
        owner.pin(0);
        let (pmc, target) = (Pmc::with_syscall(owner).unwrap(), owner.fork());
        target.pin(1);
        Self { log: pmc.open_log(&file).unwrap(), pmc, owner, target, file, sim }
    }

    /// Starts a counter, on the target if it is in process mode.
    pub fn start(&self, request: &Request) -> Counter {
        let counter = self.pmc.allocate(request).unwrap();
        if !counter.id().mode().is_system() {
            counter.attach(self.target.pid()).unwrap();
        }
        counter.start().unwrap();
        counter
    }

    /// Closes the log, and hands over each record.
    pub fn read(&self, take: impl FnMut(&Record<'_>)) {
        self.log.close().unwrap();
        assert_eq!(read_log(&self.file, take), Some(Ending::Clean));
    }

    /// Closes the log, and returns what `pick` takes from its records.
    pub fn collect<T>(&self, pick: impl Fn(&Record<'_>) -> Option<T>) -> Vec<T> {
        let mut picked = Vec::new();
        self.read(|record| picked.extend(pick(record)));
        picked
    }

    pub fn samples(&self) -> Vec<Sample> {
        self.collect(|record| {
            let Record::CallChain { tid, cpu, user, addresses, .. } = *record else { return None };
            Some(Sample { tid, cpu, user, chain: addresses.to_vec() })
        })
    }

    /// A counter's events, logged samples and lost samples. The log's records of losses and its
    /// totals must agree.
    pub fn figures(&self, counter: &Counter) -> [u64; 3] {
        let (mut summary, mut lost) = (Summary::default(), 0);
        self.read(|record| {
            summary.add(record);
            match *record {
                Record::Lost { id, samples, .. } if id == counter.id() => lost += samples,
                _ => {}
            }
        });
        let figures = summary.counter(counter.id()).unwrap();
        let totals = figures.totals.unwrap();
        assert_eq!(
            (totals.samples_taken, totals.samples_lost),
            (figures.samples_logged + lost, lost)
        );
        [totals.events, figures.samples_logged, lost]
    }
}
