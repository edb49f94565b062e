//! A sampling counter's release against its NMIs.

use pmc_abi::{Mode, op};
use pmc_model::Model;
use pmc_races::{Cpu, at_each_step, explore, race};

use crate::common::{MODELS, PERIOD, ask, covered, logged, overflow, started};

#[test]
fn an_nmi_at_any_step_of_a_release_or_a_switch_is_one_sample() {
    for model in MODELS {
        for (mode, switches) in [
            (Mode::SystemSampling, false),
            (Mode::ProcessSampling, false),
            (Mode::ProcessSampling, true),
        ] {
            covered(at_each_step(model, move |step| {
                let id = started(model, mode);
                overflow(Cpu(1), 7);
                Cpu(1).execute(PERIOD + 5);
                let release = || {
                    if switches {
                        Cpu(1).hand_over(Cpu(2));
                    }
                    ask(op::PMCRELEASE, id);
                };
                Cpu(1).interrupt_at(step, || Cpu(1).take_nmi(8), release);
                let logged = logged();
                assert_eq!(
                    (logged.events, logged.samples.len(), logged.lost),
                    (2 * PERIOD + 5, 2, 0)
                );
            }));
        }
    }
}

#[test]
fn a_release_on_another_cpu_logs_a_sample_for_each_period_that_it_counted() {
    covered(explore(Model::Zen, 3, || {
        let id = started(Model::Zen, Mode::ProcessSampling);
        Cpu(1).execute(PERIOD);
        let target = || {
            Cpu(1).alone(|| Cpu(1).take_nmi(7));
            Cpu(1).alone(|| overflow(Cpu(1), 8));
            Cpu(1).switch(None);
        };
        race(|| ask(op::PMCRELEASE, id), target);
        let logged = logged();
        assert!([PERIOD, 2 * PERIOD].contains(&logged.events), "{logged:?}");
        assert_eq!((logged.samples.len() as u64, logged.lost), (logged.events / PERIOD, 0));
    }));
}
