//! The fuzzer's harness, on seeded inputs.

mod harness;

use harness::{Reach, run};
use pmc_abi::op;

#[test]
fn arbitrary_calls_and_events_break_nothing() {
    let mut reach = Reach::default();
    for seed in 0..60 {
        println!("seed {seed}");
        let mut input = [0; 4000];
        fastrand::Rng::with_seed(seed).fill(&mut input);
        run(&input, &mut reach);
    }
    let extensions =
        (op::GETEXTENSIONS..=op::ALLOCATETHREAD).chain(op::GETFEATURES..=op::READOVERFLOWS);
    let operations = (op::CONFIGURELOG..=op::GETCAPS).chain(extensions);
    assert!(reach.granted.keys().copied().eq(operations), "{reach:?}");
    assert!(reach.faults > 100 && reach.samples > 200 && reach.lost > 20, "{reach:?}");
}
