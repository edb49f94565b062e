//! The stubs through which a program calls its libraries.

use std::process::Command;

use pmc_abi::CpuType;

use crate::Outcome;
use crate::program::{Program, USER};

const SOURCE: &str = "#include <stdio.h>\n#include <unistd.h>\n\
    int main(int count, char **words) { return puts(*words) + getpid() + sleep(count); }";

pub fn each_stub_has_the_name_that_objdump_gives_it() -> Outcome {
    for binding in ["lazy", "now"] {
        let build = format!("cc -fPIE -pie -Wl,-z,{binding} -o prog prog.c");
        let program = Program::build(SOURCE, &[&build])?;
        let listing = Command::new("objdump").args(["-d", "prog"]).current_dir(&program.0).output();
        let listing = listing.map_err(|error| format!("it needs objdump: {error}"))?.stdout;
        let listing = String::from_utf8(listing).unwrap();
        for name in ["puts@plt", "getpid@plt", "sleep@plt"] {
            let label = format!(" <{name}>:");
            let address = listing.lines().find_map(|line| line.strip_suffix(&label)).expect(name);
            let chain = [USER + u64::from_str_radix(address, 16).unwrap()];
            let folded = program.report((CpuType::GENERIC, ""), &[&chain]).folded;
            assert_eq!(folded, format!("{name} 1\n"));
        }
    }
    Ok(())
}
