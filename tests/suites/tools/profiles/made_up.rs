//! Logs that are written here, of kernels that are not running.

use std::fs;

use libpmc::{CounterId, Flags};
use pmc_tests::tool::run;
use pmclog::{Record, Writer};

pmc_tests::tests![
    the_callgraph_is_in_stocks_format_and_its_modifiers_apply,
    linuxs_kernel_is_named_after_it_has_moved,
    a_modules_size_does_not_reach_over_other_code,
    a_freebsd_module_has_its_sections_one_after_another,
    a_module_that_has_changed_since_the_boot_gets_a_warning,
    a_member_that_ran_part_of_the_time_is_marked,
];

const KERNEL: u64 = 0xffff_ffff_8100_0000;
const MODULE: u64 = 0xffff_ffff_c000_0000;

/// Writes `log`. A sample is its counter, which is also its CPU and thread, and its addresses.
fn write_log(mappings: &[Record<'_>], samples: &[(u32, &[u64])]) {
    let real = run("pmcstat -P page-faults -O log true").ok();
    let bytes = fs::read("log").unwrap_or_else(|_| panic!("{real:?}"));
    let mut reader = pmclog::Reader::new(&bytes[..]);
    let first = reader.next_record().unwrap().unwrap().2;
    let allocations =
        [1, 2].map(|id| Record::allocation(CounterId(id), 1, Flags::CALLCHAIN, 1, b"EVENT"));
    let samples = samples.iter().map(|&(n, addresses)| Record::CallChain {
        pid: 9,
        tid: n,
        id: CounterId(n),
        cpu: n,
        user: false,
        addresses,
    });
    let mut writer = Writer::new(fs::File::create("log").unwrap());
    let records =
        [first].into_iter().chain(allocations).chain(mappings.iter().copied()).chain(samples);
    records.chain([Record::CloseLog]).for_each(|record| writer.write(0, &record).unwrap());
}

/// A Linux whose kernel and module are now elsewhere than in the log.
fn write_linux(samples: &[(u32, &[u64])]) {
    fs::create_dir_all("root/proc").and_then(|()| fs::create_dir_all("root/sys/kernel")).unwrap();
    let symbols = "ffffffff92000000 T _stext\nffffffff92000100 T read\nffffffff92000200 t copy\n\
        ffffffff92000300 T _etext\nffffffff92000400 D data\nffffffffc1000010 t probe\t[disk]\n";
    fs::write("root/proc/kallsyms", symbols).unwrap();
    fs::write("root/proc/modules", "disk 4096 0 - Live 0xffffffffc1000000\n").unwrap();
    fs::write("root/sys/kernel/notes", "..build..").unwrap();
    let mapping = |start, length, path, build_id| {
        [
            Record::MapIn { pid: -1, start, path },
            Record::MappingDetail { pid: -1, start, length, file_offset: 0, build_id },
        ]
    };
    let mappings = [
        mapping(KERNEL, 4096, &b"[kernel]"[..], &b"build"[..]),
        mapping(MODULE, 4096, b"[disk]", b""),
    ];
    write_log(mappings.as_flattened(), samples);
}

fn the_callgraph_is_in_stocks_format_and_its_modifiers_apply() {
    let (copy, read, probe) = (KERNEL + 0x204, KERNEL + 0x108, MODULE + 0x20);
    write_linux(&[(1, &[copy, read]), (1, &[copy, 5, probe, read]), (1, &[read]), (2, &[5])]);
    let report = |options| run(&format!("pmcstat -q -R log -r root {options}")).ok().out;
    let expected = "\
@ EVENT [1 samples]

100.0%  [1]        [unknown] @ [unknown]

@ EVENT [3 samples]

66.67%  [2]        copy @ [kernel]
 50.00%  [1]         probe @ [disk]
  100.0%  [1]          read @ [kernel]
 50.00%  [1]         read

33.33%  [1]        read @ [kernel]

";
    assert_eq!(report("-G -"), expected);
    assert_eq!(
        report("--folded -"),
        "[unknown] 1\nread 1\nread;copy 1\nread;probe;[unknown];copy 1\n"
    );
    assert_eq!(report("--folded - -i 1 -z 1"), "copy 2\nread 1\n");
    assert_eq!(report("--folded - -c 1 -z 1 -I"), "copy+0x4 2\nread+0x8 1\n");
    assert_eq!(report("--folded - -c 1 -z 1 -A"), "0x108 1\n0x204 2\n");
    assert!(run("pmcstat -R log -i 3 --flamegraph svg").ok().err.contains("the report is empty"));
}

fn linuxs_kernel_is_named_after_it_has_moved() {
    // A call can be a function's last instruction.
    write_linux(&[
        (1, &[MODULE + 0x10, KERNEL + 0x200]),
        (1, &[KERNEL + 0x300]),
        (1, &[MODULE + 1]),
    ]);
    let ran = run("pmcstat -R log -r root --folded -").ok();
    assert_eq!((&*ran.out, &*ran.err), ("[disk]+0x1 1\n[kernel]+0x300 1\nread;probe 1\n", ""));

    fs::write("root/sys/kernel/notes", "another").unwrap();
    let ran = run("pmcstat -R log -r root --folded -").ok();
    ran.prints("[kernel]+0x200;probe 1").says("another build");
}

/// From Linux 6.4 on, the size includes data that is elsewhere. Earlier releases logged it as it is.
fn a_modules_size_does_not_reach_over_other_code() {
    write_linux(&[]);
    let symbols = b"ffffffffc0002000 t send\t[n\xe9t]\nffffffffc0000000 t probe\t[disk]\n\
        ffffffffc0001000 t bpf_prog_1\t[bpf]\n";
    let list = b"n\xe9t 4096 0 - Live 0xffffffffc0002000\ndisk 65536 0 - Live 0xffffffffc0000000\n";
    fs::write("root/proc/kallsyms", symbols).and(fs::write("root/proc/modules", list)).unwrap();
    let (net, pid, file_offset, build_id) = (MODULE + 0x2000, -1, 0, &b""[..]);
    assert_eq!(pmclog::linux::modules(list)[0].1, MODULE..net);
    let mappings = [
        Record::MapIn { pid, start: net, path: b"[n\xe9t]" },
        Record::MappingDetail { pid, start: net, length: 4096, file_offset, build_id },
        Record::MapIn { pid, start: MODULE, path: b"[disk]" },
        Record::MappingDetail { pid, start: MODULE, length: 65536, file_offset, build_id },
    ];
    write_log(&mappings, &[(1, &[net + 8]), (1, &[MODULE + 8]), (1, &[MODULE + 0x1008])]);
    let ran = run("pmcstat -R log -r root --folded -").ok();
    assert_eq!(ran.out, "[disk]+0x1008 1\nprobe 1\nsend 1\n");
}

fn a_freebsd_module_has_its_sections_one_after_another() {
    let source = "__attribute__((section(\"early\"), aligned(256))) void first(void) {}\n\
        __attribute__((section(\"late\"), aligned(256))) void second(void) {}\n";
    fs::write("module.c", source).and_then(|()| fs::create_dir_all("root/boot/modules")).unwrap();
    run("cc -g -c module.c").ok();
    fs::rename("module.o", "root/boot/modules/disk.ko").unwrap();
    let mapping = Record::MapIn { pid: -1, start: MODULE, path: b"disk.ko" };
    write_log(&[mapping], &[(1, &[MODULE + 0x100, MODULE + 0x80, MODULE + 2])]);
    let chains = run("pmcstat -R log -r root -a -").ok().out;
    let home = std::env::current_dir().unwrap();
    let expected = "0xffffffffc0000100 second /module.c:2\n0xffffffffc0000080 disk.ko+0x80 ??:0\n\
        0xffffffffc0000002 first /module.c:1\n--\n";
    assert_eq!(chains.replace(home.to_str().unwrap(), ""), expected);

    // A module that was loaded from elsewhere does not get the installed one's names.
    let mapping = Record::MapIn { pid: -1, start: MODULE, path: b"./disk.ko" };
    write_log(&[mapping], &[(1, &[MODULE + 0x100])]);
    let ran = run("pmcstat -R log -r root --folded -").ok();
    assert_eq!(ran.says("cannot read").out, "disk.ko+0x100 1\n");
}

fn a_module_that_has_changed_since_the_boot_gets_a_warning() {
    fs::write("disk.c", "void probe(void) {}").unwrap();
    run("cc -c disk.c").ok();
    fs::rename("disk.o", "disk.ko").unwrap();
    write_log(&[Record::MapIn { pid: -1, start: MODULE, path: b"./disk.ko" }], &[(1, &[MODULE])]);
    // The log began an hour after the boot. Linux's time stamps are nanoseconds.
    let mut log = fs::read("log").unwrap();
    log[8..16].copy_from_slice(&3_600_000_000_000u64.to_le_bytes());
    fs::write("log", log).unwrap();
    for minutes in [30, 90] {
        let changed = std::time::SystemTime::now() - std::time::Duration::from_secs(60 * minutes);
        fs::File::open("disk.ko").and_then(|file| file.set_modified(changed)).unwrap();
        let ran = run("pmcstat -R log --folded -").ok();
        assert_eq!(ran.out, "probe 1\n");
        assert_eq!(ran.err.contains("is newer than the boot"), minutes < 60, "{ran:?}");
    }
}

fn a_member_that_ran_part_of_the_time_is_marked() {
    let (sampler, member) = (CounterId(1), CounterId(3));
    let counts = [pmc_abi::log::Count::new(member, 70)];
    for running_ns in [100, 400] {
        let records = [
            Record::allocation(member, 2, Flags::SAMPLE_COUNTS, 0, b"MEMBER"),
            Record::CallChain { pid: 9, tid: 9, id: sampler, cpu: 0, user: true, addresses: &[5] },
            Record::Counts { id: sampler, counts: &counts },
            Record::Share { id: member, enabled_ns: 400, running_ns },
        ];
        write_log(&records, &[]);
        let table = run("pmcstat -q -R log --sample-counts").ok().out;
        let is_marked = table.contains("\n# MEMBER: counted for as little as 25.0% of the time");
        assert!(table.contains(" 70 ") && is_marked == (running_ns == 100), "{table}");
    }
}
