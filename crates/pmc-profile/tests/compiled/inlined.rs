//! Functions that are inlined in others.

use std::fs;

use pmc_abi::CpuType;

use crate::Outcome;
use crate::program::{Program, Reports, USER};

const SOURCE: &str = r#"#define INLINE static inline __attribute__((always_inline))
INLINE void innermost(volatile int *p) { __asm__ volatile("sampled: nop"); *p += 1; }
INLINE void between(volatile int *p) { innermost(p); *p += 2; }
void real_function(volatile int *p) { between(p); *p += 3; }
"#;
const COMPILE: &str = "cc -O1 -g -shared -fPIC -nostdlib prog.c -o prog";

fn report(program: &Program) -> Reports {
    program.report((CpuType::GENERIC, ""), &[&[USER + program.symbol("sampled")]])
}

/// Each line of `-a` as its function and its line's number.
fn frames(reports: &Reports) -> Vec<String> {
    let frame =
        |line: &str| Some(format!("{}:{}", line.split(' ').nth(1)?, line.rsplit_once(':')?.1));
    reports.chains.lines().filter_map(frame).collect()
}

pub fn a_chain_has_the_real_function_under_those_inlined_in_it() -> Outcome {
    let program = Program::build(SOURCE, &[COMPILE])?;
    let reports = report(&program);
    assert_eq!(frames(&reports), ["innermost:2", "between:3", "real_function:4"]);
    let address = format!("{:#x} ", USER + program.symbol("sampled"));
    assert_eq!(reports.chains.matches(&address).count(), 3);
    Ok(())
}

pub fn a_missing_dwz_file_makes_no_recursion() -> Outcome {
    let program = Program::build(SOURCE, &[COMPILE, "cp prog twin", "dwz -m shared prog twin"])?;
    let is_warned = |reports: &Reports| reports.warnings.iter().any(|it| it.contains("inlined"));
    let whole = report(&program);
    assert_eq!((&*whole.folded, is_warned(&whole)), ("real_function;between;innermost 1\n", false));

    fs::remove_file(program.0.path().join("shared")).unwrap();
    let half = report(&program);
    assert_eq!((&*half.folded, is_warned(&half)), ("real_function 1\n", true));
    assert_eq!(frames(&half), ["real_function:4"]);
    Ok(())
}
