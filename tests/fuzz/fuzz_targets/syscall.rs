//! System calls from several users on a simulated machine, mixed with all else that happens there.

#![no_main]

#[path = "../../../crates/hwpmc/tests/fuzz/harness/mod.rs"]
mod harness;

use harness::{Reach, run};

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(input, &mut Reach::default()));
