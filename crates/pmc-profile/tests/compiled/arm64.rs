//! Logs from arm64, whatever the host is.

use pmc_abi::CpuType;

use crate::Outcome;
use crate::program::{KERNEL, Program, USER};

const ARM: (CpuType, &str) = (CpuType::ARMV8_CORTEX_A76, "0x00000000410fd0c0");

/// Each `in_` label is where a call returns to, or a sample is taken.
const SOURCE: &str = r#"
#define HERE(name) __asm__ volatile(#name ": nop")
__attribute__((noinline)) void leaf(void) { HERE(in_leaf); }
__attribute__((noinline)) void work(void) { leaf(); HERE(in_work); }
int main(void) { work(); HERE(in_main); return 0; }
"#;

fn program() -> Outcome<Program> {
    let compile = "clang-19 --target=aarch64-unknown-freebsd -O1 -g -fno-omit-frame-pointer \
                   -momit-leaf-frame-pointer -fasynchronous-unwind-tables \
                   -mbranch-protection=pac-ret -fPIC -c prog.c";
    Program::build(SOURCE, &[compile, "ld.lld-19 -shared --eh-frame-hdr prog.o -o prog"])
}

pub fn signed_return_addresses_are_named() -> Outcome {
    let program = program()?;
    let (work, main) = (program.symbol("in_work"), program.symbol("in_main"));
    // A code may set a user's bit 63 and clear the kernel's. It leaves bit 55 alone.
    let user = [USER + work, 0xC355 << 48 | (USER + main)];
    let kernel = [KERNEL + work, 0x4321 << 48 ^ (KERNEL + main) ^ 1 << 63, user[0], user[1]];
    for cpu in [ARM, (CpuType::GENERIC, ARM.1), (ARM.0, "")] {
        let reports = program.report(cpu, &[&user, &kernel]);
        assert_eq!(reports.folded, "main;work 1\nmain;work;main;work 1\n");
        assert!(
            reports.chains.contains(&format!("\n{:#x} main ", USER + main)),
            "{}",
            reports.chains
        );
        assert_eq!(reports.warnings, [""; 0]);
    }
    Ok(())
}

pub fn an_x86_log_has_no_signatures() -> Outcome {
    let program = program()?;
    let chain = [USER + program.symbol("in_work"), 0x55 << 48 | (USER + program.symbol("in_main"))];
    let reports = program.report((CpuType::AMD_K8, "AuthenticAMD-25-11-1"), &[&chain]);
    assert_eq!(reports.folded, "work 1\n");
    Ok(())
}

pub fn a_leaf_without_a_frame_is_noticed() -> Outcome {
    let program = program()?;
    let chain = ["in_leaf", "in_main"].map(|label| USER + program.symbol(label));
    let warnings = program.report(ARM, &[&chain]).warnings;
    let words = "skip the caller of a function that sets up no frame, most often leaf";
    assert!(warnings.len() == 1 && warnings[0].contains(words), "{warnings:?}");
    Ok(())
}
