//! The check itself, on the simulator's models: honest ones, and ones that are made to miscount.

use std::cell::Cell;
use std::io;
use std::time::Duration;

use libpmc::Pmc;
use pmc_cli::Status;
use pmc_sim::{Credentials, Event, Model, Pmu, Shape, Sim, Thread};

use super::probes::Work;
use super::{Subject, check};

#[derive(Clone, Copy)]
enum Flaw {
    None,
    /// CPU 1 sees this many thousandths of the events of this work.
    Scale(Work, u64),
    /// This happens to the registers before each loop.
    Registers(fn(&mut Pmu)),
    /// Another process takes the CPU and runs a loop, in every attempt.
    Company,
    /// The package, its cores and its memory use this many microjoules in a tenth of a second.
    Energy([u64; 3]),
}

struct Simulated<'a> {
    sim: &'a Sim,
    model: Model,
    flaw: Flaw,
    threads: [Thread; 2],
    switches: Cell<u64>,
}

impl Subject for Simulated<'_> {
    fn pin(&self, cpu: u32) -> bool {
        self.threads[0].pin(cpu);
        true
    }

    fn run(&self, work: Work, rounds: u64) -> io::Result<u64> {
        let [thread, other] = self.threads;
        let cpu = thread.run();
        let seen = match self.flaw {
            Flaw::Scale(flawed, scale) if flawed == work && cpu == 1 => rounds * scale / 1000,
            _ => rounds,
        };
        // Instructions, branches and cycles.
        let events: &[(u64, u64)] = match self.model {
            Model::Beri => &[(0x400, 4), (0x200, 5)],
            Model::Zen | Model::Zen4 | Model::AmdLegacy | Model::Bulldozer => {
                &[(0xC0, 4), (0xC2, 1), (0x76, 1)]
            }
            _ => &[(0xC0, 4), (0xC4, 1), (0x3C, 1)],
        };
        let perform = |thread: Thread| match work {
            Work::Faults => thread.touch(seen),
            Work::Ticks => _ = thread.spin(seen),
            Work::Loop => events
                .iter()
                .for_each(|&(code, each)| _ = thread.execute(Event::plain(code), seen * each)),
        };
        match self.flaw {
            Flaw::Registers(spoil) if work == Work::Loop && rounds > 0 => self.sim.pmu(cpu, spoil),
            Flaw::Company if rounds > 0 => {
                other.pin(cpu);
                perform(other);
                other.sleep();
                self.switches.update(|switches| switches + 1);
            }
            _ => {}
        }
        perform(thread);
        thread.tick();
        Ok(rounds)
    }

    fn burn(&self) -> Duration {
        let used =
            if let Flaw::Energy(used) = self.flaw { used } else { [4_000_000, 3_000_000, 500_000] };
        self.sim.use_energy(0, used);
        Duration::from_millis(100)
    }

    fn switches(&self) -> u64 {
        self.switches.get()
    }

    fn nap(&self) {
        self.threads[0].sleep();
    }
}

/// The status of a check, and its report with single spaces.
fn check_on(model: Model, flaw: Flaw, credentials: Credentials) -> (Status, String) {
    let sim = Sim::boot(&Shape { model, headroom: Some(1000), ..Shape::quiet(2) });
    let threads = [sim.spawn(credentials), sim.spawn(credentials)];
    let subject = Simulated { sim: &sim, model, flaw, threads, switches: Cell::new(0) };
    let mut out = Vec::new();
    let result = check(&Pmc::with_syscall(threads[0]).unwrap(), &subject, false, &mut out);
    let words: Vec<_> =
        str::from_utf8(&out).unwrap().split(' ').filter(|word| !word.is_empty()).collect();
    (result.map_or_else(|failure| failure.status(), |()| Status::Ok), words.join(" "))
}

#[test]
fn honest_models_pass_every_check() {
    for model in Model::ALL {
        let (status, report) = check_on(model, Flaw::None, Credentials::ROOT);
        assert!(
            status == Status::Ok && report.contains(" 0 failed, 0 skipped"),
            "{model:?}: {report}"
        );
        let has_pmu = !model.name().ends_with("-pmu");
        assert_eq!(
            report.contains("ok instructions system counting 8000000 for 8000000"),
            has_pmu,
            "{report}"
        );
    }
    let (_, report) = check_on(Model::SkylakeNoHt, Flaw::None, Credentials::ROOT);
    assert!(
        report.contains("ok branches process counting 2000000 for 2000000, the worst of 8 rows"),
        "{report}"
    );
    assert!(
        report.contains("ok ENERGY.CORES system counting 30.00 W with CPU 0 busy\n"),
        "{report}"
    );
    assert_eq!(report.matches("sampling 10 samples for 10 periods").count(), 6, "{report}");
}

#[test]
fn an_event_that_the_machine_lacks_is_absent_and_no_failure() {
    let (status, report) = check_on(Model::IceLake, Flaw::None, Credentials::ROOT);
    assert!(status == Status::Ok && report.contains(" absent ENERGY.CORES "), "{report}");
    assert!(report.ends_with(" 0 failed, 0 skipped, 1 absent\n"), "{report}");
}

#[test]
fn a_model_that_miscounts_fails() {
    let third_counter_stops = |pmu: &mut Pmu| {
        let selector = pmu.rdmsr(0x188).unwrap();
        pmu.wrmsr(0x188, selector & !(1 << 22)).unwrap();
    };
    for (model, flaw, line) in [
        (
            Model::Zen,
            Flaw::Scale(Work::Loop, 1001),
            "branches system counting CPU 1: 2002000 for 2000000",
        ),
        (
            Model::Core2,
            Flaw::Scale(Work::Loop, 999),
            "instructions across CPUs 2 CPUs: 15992000 for 16000000",
        ),
        (Model::Skylake, Flaw::Energy([0; 3]), "ENERGY.PKG system counting 0.00 W"),
        (Model::Skylake, Flaw::Energy([1 << 30; 3]), "ENERGY.PKG system counting 10737.4"),
        (
            Model::Skylake,
            Flaw::Energy([1_000_000, 2_000_000, 500_000]),
            "ENERGY.CORES system counting 20.00 W with CPU 0 busy, more than the package's 10.00 W",
        ),
        (Model::Beri, Flaw::Scale(Work::Loop, 0), "cycle system counting CPU 1: 0 for 400000 to"),
        (
            Model::HiddenPmu,
            Flaw::Scale(Work::Faults, 1002),
            "page-faults system counting CPU 1: 501 for 500",
        ),
        (
            Model::HiddenPmu,
            Flaw::Scale(Work::Ticks, 1030),
            "tsc system counting CPU 1: 4120000 for 4000000",
        ),
        (
            Model::Zen4,
            Flaw::Scale(Work::Loop, 2000),
            "instructions process sampling 21 samples for 10",
        ),
        (
            Model::Skylake,
            Flaw::Registers(third_counter_stops),
            "branches process counting row 19: 0 for 2000000\n",
        ),
        (
            Model::IceLake,
            Flaw::Registers(|pmu| pmu.set_interrupt_masked(true)),
            "instructions system sampling",
        ),
    ] {
        let (status, report) = check_on(model, flaw, Credentials::ROOT);
        assert!(
            status == Status::Miscount && report.contains(&format!("FAILED {line}")),
            "{line}: {report}"
        );
    }
}

#[test]
fn a_busy_cpu_or_a_lack_of_privilege_is_no_failure() {
    let (status, report) = check_on(Model::Skylake, Flaw::Company, Credentials::ROOT);
    assert!(
        status == Status::Ok && report.contains("skipped branches system counting other work"),
        "{report}"
    );
    let (status, report) = check_on(Model::Skylake, Flaw::None, Credentials::user(1000));
    assert!(
        status == Status::Ok && report.contains("ok instructions process sampling"),
        "{report}"
    );
    assert!(
        report
            .lines()
            .any(|line| line.contains("skipped branches system") && line.contains("root"))
    );
}
