//! Reports on programs that are compiled for the test, with made-up samples in them.

mod arm64;
mod inlined;
mod program;
mod stubs;

use libtest_mimic::{Arguments, Completion, Trial};

/// A test fails by panicking. An error is the reason why it was skipped.
type Outcome<T = ()> = Result<T, String>;

macro_rules! trials {
    ($($test:path),* $(,)?) => {
        vec![$(Trial::ignorable_test(stringify!($test), || {
            Ok($test().err().map_or(Completion::Completed, Completion::ignored_with))
        })),*]
    };
}

fn main() {
    let trials = trials![
        arm64::signed_return_addresses_are_named,
        arm64::an_x86_log_has_no_signatures,
        arm64::a_leaf_without_a_frame_is_noticed,
        inlined::a_chain_has_the_real_function_under_those_inlined_in_it,
        inlined::a_missing_dwz_file_makes_no_recursion,
        stubs::each_stub_has_the_name_that_objdump_gives_it,
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
