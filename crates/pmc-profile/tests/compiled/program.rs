//! Builds a program, and reports on samples in it.

use std::fs;
use std::process::Command;

use object::{Object, ObjectSymbol};
use pmc_abi::log::KERNEL_PID;
use pmc_abi::{CounterId, CpuType, Flags, VERSION, is_kernel_address};
use pmc_profile::{Collector, Filter, Symbols, Timeline, View};
use pmclog::Record;
use tempfile::TempDir;

use crate::Outcome;

const ID: CounterId = CounterId(1);
const PID: i32 = 7;
/// Where the program is loaded, and where the same file is loaded as a kernel module.
pub const USER: u64 = 0x0000_3000_0000_0000;
pub const KERNEL: u64 = 0xFFFF_0000_4000_0000;

/// A directory with the program `prog` in it.
pub struct Program(pub TempDir);

pub struct Reports {
    pub folded: String,
    /// That of `-a`.
    pub chains: String,
    pub warnings: Vec<String>,
}

impl Program {
    /// Runs each of the `commands` in a directory that has `source` as `prog.c`.
    pub fn build(source: &str, commands: &[&str]) -> Outcome<Self> {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("prog.c"), source).unwrap();
        for command in commands {
            let mut words = command.split(' ');
            let tool = words.next().unwrap();
            let output = Command::new(tool).args(words).current_dir(&directory).output();
            let output = output.map_err(|error| format!("it needs {tool}: {error}"))?;
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        Ok(Self(directory))
    }

    /// The address at which a symbol was linked.
    pub fn symbol(&self, name: &str) -> u64 {
        let bytes = fs::read(self.0.path().join("prog")).unwrap();
        object::File::parse(&*bytes).unwrap().symbol_by_name(name).expect(name).address()
    }

    /// The reports on a log from this CPU, with one sample for each of `chains`.
    pub fn report(&self, (cpu_type, cpuid): (CpuType, &str), chains: &[&[u64]]) -> Reports {
        let (mut collector, path, cpuid) = (
            Collector::new(
                Filter::default(),
                &[],
                Some(Timeline::new(tempfile::tempfile().unwrap())),
            ),
            b"/prog",
            cpuid.as_bytes(),
        );
        let (version, tsc_frequency, seconds, nanoseconds) = (VERSION, 0, 0, 0);
        for record in [
            Record::Initialize { version, cpu_type, tsc_frequency, seconds, nanoseconds, cpuid },
            Record::allocation(ID, 0, Flags::CALLCHAIN, 1000, b"event"),
            Record::MapIn { pid: KERNEL_PID, start: KERNEL, path },
            Record::ProcExec { id: ID, pid: PID, interpreter_base: 0, load_bias: USER, path },
        ] {
            collector.add(0, &record);
        }
        for &addresses in chains {
            let user = !is_kernel_address(addresses[0]);
            collector
                .add(0, &Record::CallChain { pid: PID, tid: 7, id: ID, cpu: 0, user, addresses });
        }
        let (samples, timeline) = collector.finish();

        let view = View { lines: true, frames: true, ..View::default() };
        let mut symbols = Symbols::new(Some(self.0.path().to_owned()));
        let profile = symbols.profile(&samples, view);
        let (mut folded, mut chains) = (Vec::new(), Vec::new());
        profile.write_folded(&mut folded).unwrap();
        timeline
            .unwrap()
            .replay(&samples, |sample| profile.write_chain(sample, &mut chains))
            .unwrap();
        let [folded, chains] = [folded, chains].map(|text| String::from_utf8(text).unwrap());
        Reports { folded, chains, warnings: profile.warnings() }
    }
}
