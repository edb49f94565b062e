//! What the tests of hardware events share.

#![allow(dead_code, reason = "each test program uses a part")]

use std::fs;
use std::path::Path;

use pmc_abi::MdFields;
use pmc_events::Catalog;
use tempfile::TempDir;

pub const CORE_2: &str = "GenuineIntel-6-17";
pub const NEHALEM: &str = "GenuineIntel-6-1A";
pub const SKYLAKE: &str = "GenuineIntel-6-5E";
pub const ICE_LAKE_SERVER: &str = "GenuineIntel-6-6A";
pub const SAPPHIRE_RAPIDS: &str = "GenuineIntel-6-8F";
pub const ALDER_LAKE: &str = "GenuineIntel-6-97";
pub const ARROW_LAKE: &str = "GenuineIntel-6-C6";
pub const GRANITE_RAPIDS: &str = "GenuineIntel-6-AD";
pub const ZEN_2: &str = "AuthenticAMD-23-31";
pub const ZEN_3: &str = "AuthenticAMD-25-01";
pub const ZEN_4: &str = "AuthenticAMD-25-11";
pub const ZEN_5: &str = "AuthenticAMD-26-02-0";
pub const NEOVERSE_N1: &str = "0x410fd0c0";

/// The catalog of `cpu` with no table on disk.
pub fn built_in(cpu: &str) -> Catalog {
    Catalog::for_cpu(cpu.parse().unwrap()).with_table_dirs(Vec::new())
}

/// The catalog of `cpu` with the tables in `directory`.
pub fn with_tables(cpu: &str, directory: impl AsRef<Path>) -> Catalog {
    built_in(cpu).with_table_dirs(vec![directory.as_ref().to_owned()])
}

/// A new directory with these files in it.
pub fn directory(files: &[(&str, &str)]) -> TempDir {
    let directory = TempDir::new().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    directory
}

/// The selector of `specifier` in both rings, less the ring and enable bits.
pub fn bits(catalog: &Catalog, specifier: &str) -> u64 {
    let event = catalog.resolve(specifier).unwrap_or_else(|error| panic!("{specifier}: {error}"));
    event.selector().unwrap() ^ 0x43_0000
}

/// The message with which `specifier` is refused.
pub fn refusal(catalog: &Catalog, specifier: &str) -> String {
    catalog.resolve(specifier).expect_err(specifier).to_string()
}

/// What `specifier` asks of the driver: the selector, the extra MSR's value, the counters, the MSR.
pub fn md(catalog: &Catalog, specifier: &str) -> [u64; 4] {
    words(catalog.resolve(specifier).unwrap().md)
}

pub fn words(md: MdFields) -> [u64; 4] {
    [md.config, md.auxiliary, md.counters, md.auxiliary_msr]
}
