//! Compiles the driver for MIPS64, and looks for each BERI counter's instruction in the object code.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use object::{File, Object, ObjectSection, ObjectSymbol};
use pmc_model::{Model, Pmu};

use crate::toolchain::{Toolchain, run};

pub fn check(tools: &Toolchain) -> Result<()> {
    let path = tools.work.join("mips64.o");
    let mut cargo = tools.cargo("cargo");
    cargo.args("rustc --package hwpmc --target mips64-unknown-linux-gnuabi64 -Zbuild-std=core --profile guest".split(' '));
    run(
        cargo.args([
            "--",
            "-Dwarnings",
            "-Ccodegen-units=1",
            &format!("--emit=obj={}", path.display()),
        ]),
        "it needs `rustup component add rust-src`",
    )?;

    let bytes = fs::read(path)?;
    let file = File::parse(&*bytes)?;
    let reader = file.symbols().find(|symbol| {
        symbol.size() > 0 && symbol.name().is_ok_and(|name| name.contains("read_statcounter"))
    });
    let section = file.section_by_index(
        reader.and_then(|symbol| symbol.section_index()).context("the reader is missing")?,
    )?;
    let words = section.data()?.as_chunks().0.iter().map(|&word| u32::from_be_bytes(word));
    // The register that RDHWR writes to is the compiler's choice.
    let found: BTreeSet<u32> = words
        .filter(|word| word & 0xFFE0_003F == 0x1F << 26 | 0x3B)
        .map(|word| word & !(0x1F << 16))
        .collect();

    let mut model = Pmu::new(Model::Beri, 0);
    let pairs = (0..32).flat_map(|register| (0..32).map(move |selector| (register, selector)));
    let counters = pairs.filter(|&(register, selector)| model.rdhwr(register, selector).is_ok());
    let expected: BTreeSet<u32> = counters
        .map(|(register, selector)| 0x1F << 26 | register << 11 | selector << 6 | 0x3B)
        .collect();
    let differing: Vec<_> = found.symmetric_difference(&expected).collect();
    ensure!(
        expected.len() == 56 && differing.is_empty(),
        "these instructions are missing or extra: {differing:#010x?}"
    );
    println!(
        "BERI: the MIPS64 object code has the RDHWR instruction of each of the {} events, and no other",
        found.len()
    );
    Ok(())
}
