//! `-T`, on a terminal and off one.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;

use nix::sys::termios::{LocalFlags, tcgetattr};
use pmc_tests::split;
use pmc_tests::tool::{Ran, command, run};
use pmc_tests::world::Outcome;

use super::sample;

pmc_tests::tests![off_a_terminal_it_is_a_plain_table, on_a_terminal_keys_work_and_it_is_given_back];

fn off_a_terminal_it_is_a_plain_table() {
    split::fetch();
    sample("-O log", "faults 1000");
    let table = run("pmcstat -R log -T -f threshold=10").ok().out;
    let rows: Vec<Vec<_>> = table
        .trim()
        .lines()
        .skip(2)
        .map(|line| line.split_whitespace().skip(1).collect())
        .collect();
    let expected = [
        ["IMAGE", "FUNCTION", "CALLERS"],
        ["split", "three", "step"],
        ["libsplit.so", "two", "step"],
        ["split", "one", "step"],
    ];
    assert!(table.starts_with("PMC: [page-faults") && rows == expected, "{table}");

    let live = run("pmcstat -T -w 0.1 ./split spin 1000").ok().out;
    assert!(live.starts_with("# the last 0.1 s\nPMC: [") && !live.contains('\x1b'), "{live}");
}

fn on_a_terminal_keys_work_and_it_is_given_back() -> Outcome {
    split::fetch();
    sample("-O log", "faults 1000");
    let (mut terminal, slave) = pmc_tests::os::open_terminal();
    let mut top = command("pmcstat -R log -T");
    top.env("TERM", "xterm").stdout(slave.try_clone().unwrap());
    // SAFETY: the closure only makes system calls.
    unsafe {
        top.pre_exec(|| {
            nix::unistd::setsid()?;
            Ok(nix::errno::Errno::result(libc::ioctl(1, libc::TIOCSCTTY as _, 0)).map(drop)?)
        });
    }
    let child = top.spawn().unwrap();
    let echoes =
        |terminal: &File| tcgetattr(terminal).unwrap().local_flags.contains(LocalFlags::ECHO);
    for (keys, awaited, is_given_back) in [
        ("", "libsplit.so", false),
        ("I", "three+0x", false),
        // Down, and Enter, open the second row.
        ("I\x1b[B\r", "two in libsplit.so", false),
        ("", "work.h:", false),
        // Its first row is its caller, whose callees include the first function.
        ("\r", "step in split", false),
        ("", "three", false),
        ("\x1b[D\x7f/ONE\r\r", "one in split", false),
        ("\x1b[D/main\x1b[6~\x1b", "PMC:", false),
        ("q", "\x1b[?1049l", true),
    ] {
        terminal.write_all(keys.as_bytes()).unwrap();
        let (mut seen, mut byte) = (Vec::new(), [0]);
        // After the view comes the plain table, which ends with an empty line.
        while !(String::from_utf8_lossy(&seen).contains(awaited)
            && (!is_given_back || seen.ends_with(b"\r\n\r\n")))
        {
            terminal.read_exact(&mut byte).unwrap();
            seen.extend(byte);
        }
        assert_eq!(echoes(&terminal), is_given_back);
    }
    // FreeBSD makes an exit wait until the terminal's output is read.
    std::thread::spawn(move || std::io::copy(&mut terminal, &mut std::io::sink()));
    Ran::wait(child).ok();
    Ok(())
}
