//! Which table each CPU has, who publishes it, and what its bytes must be.

use pmc_events::Cpu;

/// Names each CPU's tables. It is also stored beside them, for the tools to read.
pub const MAP: &str = include_str!("mapfile.csv");
const PINS: &str = include_str!("pins.txt");

const HOST: &str = "https://raw.githubusercontent.com";
/// FreeBSD 14.2's copy of Linux's `pmu-events`. It has no table for Zen 5.
const FREEBSD: &str =
    "freebsd/freebsd-src/c8918d6c7412fce87922e9bd7e4f5c7d7ca96eb7/lib/libpmc/pmu-events/arch";

/// One table, which is a file or a directory of them.
pub struct Pin {
    publisher: &'static str,
    pub table: &'static str,
    pub sha256: &'static str,
    /// The paths of its files, below the publisher's directory.
    pub files: Vec<String>,
}

impl Pin {
    /// The address of the publisher's directory, at a version that does not change.
    pub fn home(&self) -> String {
        match self.publisher {
            "intel" => format!("{HOST}/intel/perfmon/6dadedf3aa483393943e044ba5ec88a4507cd040"),
            "zen5" => format!("{HOST}/gregkh/linux/v6.12.122/tools/perf/pmu-events/arch/x86"),
            "amd" => format!("{HOST}/{FREEBSD}/x86"),
            _ => format!("{HOST}/{FREEBSD}/arm64"),
        }
    }
}

fn all() -> impl Iterator<Item = Pin> {
    PINS.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let [publisher, table, sha256, ref names @ ..] = Vec::from_iter(line.split(' '))[..] else {
            return None;
        };
        let file = |name| format!("{table}/{name}.json").trim_start_matches("./").to_owned();
        let files =
            if names.is_empty() { vec![table.into()] } else { names.iter().map(file).collect() };
        Some(Pin { publisher, table, sha256, files })
    })
}

/// The tables of `cpu`'s metrics and of its units outside the cores, where they are files of their own.
pub fn extras(cpu: Cpu) -> Vec<Pin> {
    let tables = cpu.extra_tables_in(MAP).expect("a test reads every row of the map");
    all().filter(|pin| tables.iter().any(|table| table == pin.table)).collect()
}

/// All that `cpu` needs, or nothing if no table is known for it.
pub fn of(cpu: Cpu) -> Vec<Pin> {
    let tables = cpu.tables_in(MAP).expect("a test reads every row of the map");
    let is_own = |pin: &Pin| tables.iter().any(|table| table == pin.table);
    let publisher = all().find(is_own).map(|pin| pin.publisher);
    all()
        .filter(|pin| is_own(pin) || pin.table == "." && Some(pin.publisher) == publisher)
        .collect()
}

#[test]
fn every_table_of_the_map_has_a_pin() {
    let rows = MAP.lines().skip(2).map(|row| row.split(',').nth(2).unwrap());
    let mapped: std::collections::BTreeSet<_> = rows.chain(["."]).collect();
    assert_eq!(mapped, all().map(|pin| pin.table).collect());
    assert!(all().all(|pin| pin.sha256.len() == 64));
    assert!(of("0x1".parse().unwrap()).is_empty());
}
