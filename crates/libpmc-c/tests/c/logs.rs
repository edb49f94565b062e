//! pmclog(3), on a log with every type of record.

use std::fs::{self, File};

use pmc_abi::{CounterId, CpuType, EVENT_TSC, Flags, VERSION};
use pmclog::{Record, Writer};

use crate::programs::{Program, output};

/// Each record, and what `dump.c` prints of it.
#[rustfmt::skip]
fn records() -> Vec<(Record<'static>, &'static str)> {
    use Record::*;
    let (id, pid, tid, path, name, flags) = (CounterId(1), 2, 3, b"/p", b"n", Flags::CALLCHAIN);
    let (cpu_type, cpuid) = (CpuType::AMD_K8, b"cpu");
    vec![
        (Initialize { version: VERSION, cpu_type, tsc_frequency: 4, seconds: 5, nanoseconds: 6, cpuid },
            "INITIALIZE a000000 AMD_K8 4 5 6 cpu ends 112"),
        (Format { version: 1 }, ""),
        (Allocate { id, event: EVENT_TSC, flags, period: 4 }, "PMCALLOCATE 1 1000 128 4 TSC"),
        (AllocateDyn { id, event: 4, flags, period: 5, name }, "PMCALLOCATEDYN 1 4 128 n"),
        (EventName { id, name }, ""),
        (CallChain { pid, tid, id, cpu: 4, user: true, addresses: &[7; 512] }, "CALLCHAIN 2 3 1 4 1 512 7 7 7"),
        (CallChain { pid, tid, id, cpu: 0, user: false, addresses: &[5, 6] }, "CALLCHAIN 2 3 1 0 0 2 5 6 0"),
        (MapIn { pid, start: 4, path }, "MAP_IN 2 4 /p"),
        (MapOut { pid, start: 4, end: 5 }, "MAP_OUT 2 4 5"),
        (Attach { id, pid, path }, "PMCATTACH 1 2 /p"),
        (Detach { id, pid }, "PMCDETACH 1 2"),
        (ProcCsw { id, pid, tid, value: 1 << 32 }, "PROCCSW 1 2 3 4294967296"),
        (ProcExec { id, pid, interpreter_base: 4, load_bias: 5, path }, "PROCEXEC 1 2 4 5 /p"),
        (ProcExit { id, pid, value: 4 }, "PROCEXIT 1 2 4"),
        (ProcFork { parent: 4, child: 5 }, "PROCFORK 4 5"),
        (SysExit { pid }, "SYSEXIT 2"),
        (UserData { value: 4 }, "USERDATA 4"),
        (ThreadCreate { tid, pid, flags: 4, name }, "THR_CREATE 3 2 4 n"),
        (ThreadExit { tid }, "THR_EXIT 3"),
        (ProcCreate { pid, flags: 4, name }, "PROC_CREATE 2 4 n"),
        (DropNotify, "DROPNOTIFY -"),
        (Lost { id, cpu: 0, samples: 4 }, "DROPNOTIFY -"),
        (End, ""),
    ]
}

/// A record of any type and length, with zeros for its fields.
fn blank(kind: u8, len: u16) -> Vec<u8> {
    let mut bytes = [len.to_le_bytes(), [kind, 0xEE]].concat();
    bytes.resize(usize::from(len).max(4), 0);
    bytes
}

pub fn every_field_arrives_in_pieces_of_any_size_and_damage_is_an_error() {
    let mut writer = Writer::new(Vec::new());
    records().iter().for_each(|(record, _)| writer.write(99, record).unwrap());
    let log = writer.into_inner();
    let lines = records().into_iter().map(|(_, line)| line).filter(|line| !line.is_empty());
    let text: String =
        (1..).zip(lines).map(|(count, line)| format!("{count}@99 {line}\n")).collect();

    let program = Program::new("dump", "libpmc.so");
    let path = program.0.path().join("log");
    for (tail, from_file, when_fed) in [
        (blank(1, 16), "EOF", "EOF"),
        (vec![], "EOF", "REQUIRE_DATA"),
        (blank(13, 24)[..9].to_vec(), "EOF", "REQUIRE_DATA"),
        ([blank(200, 40), blank(1, 16)].concat(), "EOF", "EOF"),
        (b"not a record".to_vec(), "ERROR", "ERROR"),
        (blank(13, 0), "ERROR", "ERROR"),
        (blank(9, 16), "ERROR", "ERROR"),
        (blank(16, 32 + 8 * 513), "ERROR", "ERROR"),
    ] {
        fs::write(&path, [&log[..], &tail].concat()).unwrap();
        for (piece, state) in
            [("0", from_file), ("1", when_fed), ("7", when_fed), ("4096", when_fed)]
        {
            let printed = output(program.command().arg(piece).stdin(File::open(&path).unwrap()));
            assert_eq!(printed, format!("{text}{state}\n"), "in pieces of {piece}");
        }
    }
}
