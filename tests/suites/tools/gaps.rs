//! Programs that Linux makes hard to sample: the profile is right, or says what it lacks.

use std::fs;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use libpmc::{Counter, Mode, Pmc, Request};
use nix::sys::resource::{Resource, setrlimit};
use pmc_tests::harness::eventually;
use pmc_tests::split::{self, samples_in};
use pmc_tests::tool::{Ran, command, command_as_nobody, run, run_as_nobody, spawn};
use pmc_tests::world::Outcome;

use crate::need_root;
use crate::privilege::{install_copy, need_confined_user};
use crate::records::{closing_line, printed, records};

pmc_tests::tests![
    as_root_short_processes_get_the_share_of_a_long_one,
    short_processes_events_are_sampled_and_no_strangers,
    what_a_user_misses_is_in_every_report_and_in_the_log,
    many_threads_take_few_descriptors,
    a_target_whose_first_thread_has_exited_has_names,
    a_replaced_program_keeps_its_names,
    a_path_can_be_any_bytes,
    a_stack_that_is_cut_is_marked,
    #[cfg(target_arch = "x86_64")]
    a_32_bit_programs_stacks_are_marked,
    lost_mappings_give_no_wrong_name,
    generated_code_does_not_get_a_closed_librarys_name,
    exits_add_up_when_a_child_outlives_the_command,
    a_descendant_without_a_parent_is_logged,
    a_set_id_exec_is_marked_in_the_log,
    a_set_id_exec_is_noticed_in_any_thread_and_after_an_overflow,
    a_set_id_exec_is_noticed_in_the_callers_descendants,
    the_callers_descendant_without_a_parent_is_logged,
];

/// Builds `./odd` from `gaps.c`.
fn build() {
    let home = env!("CARGO_MANIFEST_DIR");
    let mut cc = command(&format!("cc {} -g -w -pthread -o odd", split::WITH_FRAMES));
    Ran::of(cc.args([format!("-I{home}/split"), format!("{home}/suites/tools/gaps.c")])).ok();
}

/// Starts a program, and returns when it prints a line, as `./odd` does at `wait`.
pub fn waiting(mut program: Command) -> Child {
    let mut child = program.stdin(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child
}

/// Lets `target` go on once `pmcstat` samples it, and returns what that has printed.
fn sample_target(mut pmcstat: Command, mut target: Child) -> Ran {
    let _ = fs::remove_file("log");
    let pid = target.id().to_string();
    let mut pmcstat = pmcstat.args(["-O", "log", "--folded", "-", "-t", &pid]).spawn().unwrap();
    eventually("the log begins", || {
        fs::metadata("log").is_ok_and(|log| log.len() > 0) || pmcstat.try_wait().unwrap().is_some()
    });
    target.wait().unwrap();
    Ran::wait(pmcstat).ok()
}

fn as_root_short_processes_get_the_share_of_a_long_one() -> Outcome {
    need_root()?;
    build();
    let ran = run("pmcstat --folded - ./odd brief 3000").ok();
    let [brief, lasting] =
        ["brief;touch;work", "lasting;touch;work"].map(|it| samples_in(&ran.out, it) as f64);
    let (sum, error) = (brief + lasting, (brief + lasting).sqrt());
    assert!(sum > 200.0 && (brief - lasting).abs() < 4.0 * error, "{brief} and {lasting}");
    Ok(())
}

fn short_processes_events_are_sampled_and_no_strangers() -> Outcome {
    need_root()?;
    let line = format!(
        "./pmcstat -d -n 1000 -P page-faults -O log ./workload{}",
        " child 500".repeat(400)
    );
    for mut pmcstat in [command_as_nobody(&line), command(&line)] {
        let mut stranger = spawn("workload faults 30000 naps 50 faults 30000");
        let ran = Ran::of(&mut pmcstat).ok();
        stranger.wait().unwrap();
        let text = printed("log");
        let due = records(&text, "totals")[0][1].parse::<u64>().unwrap() / 1000;
        assert!(due >= 200 && closing_line(&ran)[1].abs_diff(due) < due / 4, "{due}: {ran:?}");
        let (forks, command) = (records(&text, "fork"), records(&text, "attach")[0][1]);
        let is_ours = |pid| pid == command || forks.iter().any(|fork| fork[1] == pid);
        assert!(records(&text, "callchain").iter().all(|sample| is_ours(sample[0])));
        assert_eq!((forks.len(), records(&text, "exit").len()), (400, 401));
    }
    Ok(())
}

fn what_a_user_misses_is_in_every_report_and_in_the_log() -> Outcome {
    need_confined_user()?;
    build();
    let ran = run_as_nobody("./pmcstat -O log -G graph ./odd brief 1000").ok();
    let note = ran.err.lines().find(|line| line.contains("has no samples")).expect(&ran.err);
    let note = note.strip_prefix("pmcstat: ").unwrap();
    assert!(note.contains("1001 threads each ended within a period"), "{note}");
    let again =
        run("pmcstat -R log --flamegraph svg -F tree --pprof pprof.gz -T --folded folded").ok();
    let read = |name| fs::read_to_string(name).unwrap();
    assert_eq!(samples_in(&read("folded"), ""), closing_line(&ran)[1]);
    let pprof = run("gzip -dc pprof.gz").ok().out;
    for report in [read("graph"), read("svg"), read("tree"), pprof, again.out, again.err] {
        assert!(report.contains(note), "{note}: {report}");
    }
    Ok(())
}

fn many_threads_take_few_descriptors() -> Outcome {
    need_root()?;
    build();
    let cpus = Pmc::open().unwrap().machine().active_cpus.len() as u64;
    let ways = [(command_as_nobody as fn(&str) -> Command, 301 * cpus), (command, 0)];
    for (command, samplers) in ways {
        let mut pmcstat = command("./pmcstat -n 100 -P page-faults");
        // Each thread has one for its count, and one that outlives its descendants.
        // A sixteenth of the limit goes to watching for set-ID programs.
        let limit = (samplers + 2 * 301 + 50 + 8 * cpus) * 16 / 15;
        // SAFETY: the closure makes one system call.
        unsafe { pmcstat.pre_exec(move || Ok(setrlimit(Resource::RLIMIT_NOFILE, limit, limit)?)) };
        let target = waiting(command("./odd idle 300 wait 0 faults 20000"));
        let ran = sample_target(pmcstat, target);
        assert!(samples_in(&ran.out, "touch;work").abs_diff(200) < 40, "{ran:?}");
    }
    Ok(())
}

fn a_target_whose_first_thread_has_exited_has_names() {
    build();
    let target = waiting(command("./odd leave 0 wait 0 faults 1000"));
    let maps = format!("/proc/{}/maps", target.id());
    eventually("the first thread exits", || fs::read(&maps).unwrap().is_empty());
    let ran = sample_target(command("pmcstat -n 1 -P page-faults"), target);
    assert!(samples_in(&ran.out, "steps;fault;touch;work") >= 1000, "{ran:?}");
}

fn a_replaced_program_keeps_its_names() {
    for command in [command_as_nobody, command] {
        build();
        let target = waiting(command("./odd wait 0 faults 1000 nap 500"));
        fs::remove_file("odd").and_then(|()| fs::copy("workload", "odd")).unwrap();
        let ran = sample_target(command("./pmcstat -n 1 -P page-faults"), target);
        assert!(samples_in(&ran.out, "steps;fault;touch;work") >= 1000, "{ran:?}");
    }
}

fn a_path_can_be_any_bytes() {
    build();
    let name: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(b"./\xff\n) o");
    fs::rename("odd", name).unwrap();
    let mut program = Command::new(name);
    program.args(["wait", "0", "faults", "1000"]).stdout(Stdio::piped());
    let ran = sample_target(command("pmcstat -n 1 -P page-faults"), waiting(program));
    assert!(samples_in(&ran.out, "steps;fault;touch;work") >= 1000, "{ran:?}");
}

fn a_stack_that_is_cut_is_marked() {
    build();
    run("pmcstat -n 1 -P page-faults -O log ./odd deep 600 deep 50").ok();
    let ran = run("pmcstat -R log --folded - -a chains").ok();
    let with_root = |is_cut: bool| {
        let lines = ran.out.lines().filter(|line| line.starts_with("[truncated];deep;") == is_cut);
        samples_in(&Vec::from_iter(lines).join("\n"), "deep;fault;touch;work")
    };
    assert_eq!([with_root(true) / 10, with_root(false) / 10], [10, 10], "{ran:?}");
    ran.says("kernel.perf_event_max_stack");
    assert!(fs::read_to_string("chains").unwrap().contains("[truncated] ??:0\n--"));
}

#[cfg(target_arch = "x86_64")]
fn a_32_bit_programs_stacks_are_marked() -> Outcome {
    let source = "volatile char pages[100][4096] __attribute__((aligned(4096)));\n\
        void inner(void) { for (int i = 0; i < 100; i++) pages[i][0] = 1; }\n\
        void outer(void) { inner(); }\n\
        void _start(void) { outer(); __asm__(\"mov $1, %eax; mov $0, %ebx; int $0x80\"); }";
    fs::write("small.c", source).unwrap();
    let with_frames = ("no-omit", "_start;outer;[truncated];inner");
    for (frames, stack) in [("omit", "[truncated];inner"), with_frames] {
        let flags = format!("-m32 -f{frames}-frame-pointer -fno-pie -static -nostdlib");
        run(&format!("cc {flags} small.c -o small")).ok();
        if !Command::new("./small").status().is_ok_and(|status| status.success()) {
            return pmc_tests::world::skip("this kernel runs no 32-bit program");
        }
        let ran = run("pmcstat -n 1 -P page-faults --folded - ./small").ok();
        assert!(ran.out.lines().any(|line| line == format!("{stack} 100")), "{ran:?}");
    }
    Ok(())
}

fn lost_mappings_give_no_wrong_name() {
    split::fetch();
    build();
    let naps = " faults 100 nap 100".repeat(20);
    let line =
        format!("pmcstat -N -n 1 -P page-faults --folded - ./odd stop 0 flip 1500 go 0{naps}");
    let ran = Ran::of(command(&line).env("PMC_LOG_BUFFER_KB", "1024")).ok();
    let [first, second] = ["first;work", "second;work"].map(|it| samples_in(&ran.out, it));
    assert!(first > 100 && first.abs_diff(second) <= 2, "{ran:?}");
    ran.says("whose mapping is in doubt");
    // The names come back.
    assert!(samples_in(&ran.out, "touch;work") > 0, "{ran:?}");
}

fn generated_code_does_not_get_a_closed_librarys_name() {
    split::fetch();
    build();
    let ran = run("pmcstat -n 1 -P page-faults --folded - ./odd generate 0").ok();
    assert!(samples_in(&ran.out, "load;fault;[unknown]") >= 100, "{ran:?}");
}

fn exits_add_up_when_a_child_outlives_the_command() {
    build();
    for (children, work) in [(1, "outlive 3000"), (2, "outlive 1000 forks 1 outlive 2000")] {
        let mut pmcstat = command(&format!("pmcstat -d -E -p page-faults -O log ./odd {work}"));
        let mut pmcstat = pmcstat.stdin(Stdio::piped()).spawn().unwrap();
        let input = pmcstat.stdin.take();
        let ran = Ran::wait(pmcstat).ok();
        drop(input);
        let again = run("pmcstat -R log").ok();
        let exits = records(&again.out, "exitval");
        let values = Vec::from_iter(exits.iter().map(|it| it[2].parse::<u64>().unwrap()));
        assert_eq!(values.iter().sum::<u64>(), ran.total(0), "{exits:?}");
        assert!(values.len() == children + 1 && values[children] >= 3000, "{exits:?}");
        assert!(again.err.contains(&format!("still running ({children})")), "{again:?}");
    }
}

/// Starts `counter`, lets the orphan with these pipes run to its end, and returns the folded stacks.
fn sample_orphan(
    pmc: &Pmc,
    counter: &Counter,
    input: ChildStdin,
    mut output: ChildStdout,
) -> String {
    let log = pmc.open_log(fs::File::create("log").unwrap()).unwrap();
    counter.start().unwrap();
    drop(input);
    output.read_to_end(&mut Vec::new()).unwrap();
    log.close().unwrap();
    run("pmcstat -R log --folded -").ok().out
}

fn a_descendant_without_a_parent_is_logged() {
    build();
    let pmc = Pmc::open().unwrap();
    for period in [1, 100] {
        let mut shell = command("sh -c");
        shell.arg("exec 3<&0; echo; read line; ./odd wait 0 faults 10000 <&3 &");
        let mut shell = waiting(shell);
        let request = Request::new("page-faults", Mode::ProcessSampling).count(period);
        let counter = pmc.allocate(&request.descendants(true)).unwrap();
        counter.attach(shell.id().cast_signed()).unwrap();
        let (mut input, mut output) = (shell.stdin.take().unwrap(), shell.stdout.take().unwrap());
        std::io::Write::write_all(&mut input, b"\n").unwrap();
        output.read_exact(&mut [0]).and_then(|()| shell.wait()).unwrap();
        let folded = sample_orphan(&pmc, &counter, input, output);
        assert!(samples_in(&folded, "touch;work") * period > 8000, "{folded}");
    }
}

fn a_set_id_exec_is_marked_in_the_log() -> Outcome {
    need_confined_user()?;
    build();
    for (mode, ends) in [(0o755, false), (0o4755, true)] {
        install_copy("odd", "program", mode);
        for options in ["-P page-faults", "-d -P CLOCK.PROF", "-E -p page-faults"] {
            let line = format!("./pmcstat {options} -O log ./odd exec 0 ./program faults 10");
            for mut pmcstat in [command_as_nobody(&line), command(&line)] {
                Ran::of(&mut pmcstat).ok();
                let ran = run("pmcstat -R log").ok();
                assert_eq!(ran.err.contains("are incomplete"), ends, "{options}: {ran:?}");
                fs::remove_file("log").unwrap();
            }
        }
    }
    Ok(())
}

fn a_set_id_exec_is_noticed_in_any_thread_and_after_an_overflow() -> Outcome {
    need_confined_user()?;
    build();
    for (mode, ends) in [(0o755, false), (0o4755, true)] {
        install_copy("odd", "program", mode);
        let line = "./pmcstat -p faults ./odd exec 1 ./program faults 3000";
        let ran = run_as_nobody(line).ok();
        assert_eq!([ran.total(0) < 3000, ran.err.contains("incomplete")], [ends; 2], "{ran:?}");
    }
    let mut pmcstat = command_as_nobody("./pmcstat -d -p faults sh -c");
    let script =
        "kill -STOP $PPID; taskset -c 0 sh -c './odd forks 3000; ./program'; kill -CONT $PPID";
    let ran = Ran::of(pmcstat.arg(script)).ok();
    ran.says("incomplete");

    // With so few descriptors, only the first thread has a ring.
    setrlimit(Resource::RLIMIT_NOFILE, 31, 31).unwrap();
    let mut target = waiting(command("./odd leave 0 wait 0 exec 0 ./program faults 3000"));
    let counter = Pmc::open().unwrap().allocate(&Request::process("faults")).unwrap();
    counter.attach(target.id().cast_signed()).and_then(|()| counter.start()).unwrap();
    assert!(!counter.read().unwrap().incomplete);
    target.wait().unwrap();
    assert!(counter.read().unwrap().incomplete);
    Ok(())
}

fn a_set_id_exec_is_noticed_in_the_callers_descendants() -> Outcome {
    need_confined_user()?;
    build();
    for (mode, ends) in [(0o755, false), (0o4755, true)] {
        install_copy("odd", "program", mode);
        let counter = Pmc::open().unwrap().allocate(&Request::process("faults").descendants(true));
        let counter = counter.unwrap();
        counter.start().unwrap();
        run_as_nobody("./program faults 3000").ok();
        let reading = counter.read().unwrap();
        assert_eq!([reading.value < 3000, reading.incomplete], [ends; 2], "{reading:?}");
    }
    Ok(())
}

fn the_callers_descendant_without_a_parent_is_logged() {
    build();
    let pmc = Pmc::open().unwrap();
    let request = Request::new("page-faults", Mode::ProcessSampling).count(100);
    let counter = pmc.allocate(&request.descendants(true)).unwrap();
    counter.attach(0).unwrap();
    let mut shell = command("sh -c");
    shell.arg("exec 3<&0; ./odd wait 0 faults 10000 <&3 &");
    let mut shell = waiting(shell);
    let (input, output) = (shell.stdin.take().unwrap(), shell.stdout.take().unwrap());
    shell.wait().unwrap();
    let folded = sample_orphan(&pmc, &counter, input, output);
    assert!(samples_in(&folded, "touch;work") > 80, "{folded}");
}
