//! A machine with more than stock's interface expects: ten classes, 184 rows, three kinds of core.

mod common;

use std::sync::Mutex;

use common::Calls;
use hwpmc::arch::Arch;
use hwpmc::class::{ClassInfo, ClassOps, Classes, Config, Probe, RowName};
use hwpmc::{IrqOff, Result, Sleepable};
use pmc_abi::op::{self, Allocate};
use pmc_abi::{Caps, Class, Errno};
use pmc_sim::{Credentials, Shape, Sim, SimKernel};
use zerocopy::FromZeros;

/// A class whose highest free row counts 1000 each time it runs.
struct Toy(Class, u32, Mutex<[u64; 64]>);

impl ClassOps for Toy {
    fn info(&self) -> ClassInfo {
        ClassInfo { class: self.0, caps: Caps::READ, width: 64, rows: self.1, shareable: false }
    }
    fn describe(&self) -> RowName {
        RowName::Numbered("TOY-")
    }
    fn allocate(&self, _: &mut Sleepable, _: &Allocate, rows: u64) -> Result<(u32, Config)> {
        Ok((rows.ilog2(), Config { width: 64, ..Config::default() }))
    }
    fn configure(&self, _: &IrqOff, _: u32, _: Option<&Config>) {}
    fn configuration(&self, _: &IrqOff, _: u32) -> Option<Config> {
        None
    }
    fn read(&self, _: &IrqOff, row: u32) -> u64 {
        self.2.lock().unwrap()[row as usize]
    }
    fn start(&self, _: &IrqOff, rows: u64) {
        self.2.lock().unwrap()[rows.ilog2() as usize] += 600;
    }
    fn stop(&self, _: &IrqOff, rows: u64) {
        self.2.lock().unwrap()[rows.ilog2() as usize] += 400;
    }
}

struct Large;

impl Arch<SimKernel> for Large {
    fn core_id(irq: &IrqOff) -> u32 {
        [70, 50, 60, 50][irq.cpu() as usize]
    }
}

impl Probe<SimKernel> for Large {
    fn register(cx: &mut Sleepable, classes: &mut Classes<SimKernel>) -> Result<()> {
        let small = (0x20..0x28).map(|number| (Class(number), 7));
        small.chain([(Class::UCF, 64), (Class::UCP, 64), (Class(0x30), 1)]).try_for_each(
            |(class, rows)| classes.register(cx, |_| Ok(Some(Toy(class, rows, [0; 64].into())))),
        )
    }
}

#[test]
fn every_class_counts_or_is_named_on_the_console() {
    let sim = Sim::without_driver(&Shape::quiet(4));
    sim.load_as::<Large>().unwrap();
    assert_eq!(
        sim.console(),
        [
            "UCF works, but pmc_cpuinfo(3) has no room to list it",
            "UCP works, but pmc_cpuinfo(3) has no room to list it",
            "0x30 is left out: a counter's id has no room for its rows"
        ]
    );
    let owner = sim.spawn(Credentials::ROOT);
    let info = owner.call(op::GETCPUINFO, op::CpuInfo::new_zeroed()).unwrap();
    assert_eq!((info.class_count, info.rows, owner.rows(0).len()), (8, 184, 184));
    assert_eq!([0, 1, 2, 3].map(|cpu| owner.features(cpu).unwrap().core), [3, 1, 2, 1]);

    let request = |class: Class| Allocate { class: class.0, ..common::request(0) };
    for (class, row) in [(Class(0x27), 55), (Class::UCF, 119), (Class::UCP, 183)] {
        let id = owner.count(common::on_cpu(request(class), 1), owner);
        owner.simple(op::PMCSTOP, id).unwrap();
        assert_eq!((id.row(), owner.read(id)), (row, Ok(1000)));
        assert_eq!(owner.rows(1)[row as usize].owner, owner.pid());
    }
    assert_eq!(owner.allocate(request(Class::UCP)), Err(Errno::EOPNOTSUPP));
}
