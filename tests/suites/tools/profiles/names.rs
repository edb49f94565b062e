//! Names for code that has no symbol of its own, or whose symbols are elsewhere.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::chown;

use pmc_tests::harness::eventually;
use pmc_tests::os::{NOBODY, mount_privately};
use pmc_tests::split::{self, WITH_FRAMES, samples_in, samples_through};
use pmc_tests::tool::{Ran, command, run};
use pmc_tests::world::{Outcome, skip};

use super::{assert_split, rows, sample};

pmc_tests::tests![
    the_vdso_and_stubs_have_names,
    a_stripped_function_is_one_row_and_counts_as_unresolved,
    a_javascript_function_has_its_name_from_a_map_or_a_dump,
    a_python_function_has_its_name,
    another_users_map_is_not_trusted,
    every_name_in_the_cpp_library_is_decoded,
    split_dwarf_gives_inlined_functions,
    symbols_that_are_packed_into_a_stripped_file_are_used,
    a_debuginfod_server_is_asked_only_if_it_is_named,
    a_process_in_another_tree_is_named_from_its_own,
];

fn need(program: &str) -> Outcome {
    let found = command(&format!("{program} --version")).output();
    found.map_or_else(|_| skip(&format!("it needs {program}")), |_| Ok(()))
}

fn the_vdso_and_stubs_have_names() {
    split::fetch_frameless();
    run("pmcstat --frequency 10000 -O log ./scenes clock 20000000").ok();
    let rows = rows("function,object");
    let own = |row: &serde_json::Value| row["self"].as_u64().unwrap();
    let in_vdso = Vec::from_iter(rows.iter().filter(|row| row["object"] == "[vdso]"));
    let named = in_vdso
        .iter()
        .find(|row| row["function"] == "clock_gettime")
        .unwrap_or_else(|| panic!("{rows:?}"));
    assert!(
        in_vdso.len() <= 3
            && named["inclusive"].as_u64() > Some(rows.iter().map(own).sum::<u64>() / 2),
        "{rows:?}"
    );
    // Some CPUs never take the clock's interrupt in the stub.
    let in_program = rows.iter().filter(|row| row["object"] == "scenes" && own(row) > 0);
    let is_named = |row: &serde_json::Value| !row["function"].as_str().unwrap().contains("+0x");
    assert!(in_program.clone().count() > 0 && in_program.clone().all(is_named), "{rows:?}");
    let folded = run("pmcstat -R log --folded -").ok().out;
    assert!(samples_through(&folded, &[";main"]) * 100 >= samples_in(&folded, "") * 98, "{folded}");
}

fn a_stripped_function_is_one_row_and_counts_as_unresolved() {
    split::fetch();
    run("strip split").ok();
    let table = run("pmcstat -T -f threshold=2 ./split spin 500").ok().out;
    assert_eq!(
        table.lines().filter(|line| line.split_whitespace().nth(1) == Some("split")).count(),
        2,
        "{table}"
    );
    let unresolved: u64 =
        table.split(" unresolved").next().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    assert!(unresolved > 200, "{table}");
}

/// Checks that `program` spends its time in a function whose name has `name`, also once its runtime's
/// files are gone.
fn check_generated(program: &str, name: &str) {
    let ran = run(&format!("pmcstat -O log --folded folded {program}")).ok();
    let (pid, folded) = (ran.out.trim(), super::read("folded"));
    assert!(samples_through(&folded, &[name]) > samples_in(&folded, "") / 3, "{folded}");
    let removed = [format!("/tmp/perf-{pid}.map"), format!("jit-{pid}.dump")]
        .map(|it| fs::remove_file(it).is_ok());
    assert!(removed.contains(&true));
    assert_eq!(run("pmcstat -R log --folded -").ok().out, folded);
}

fn a_javascript_function_has_its_name_from_a_map_or_a_dump() -> Outcome {
    need("node")?;
    let script = "function churn(n) { let x = 1; while (n--) x = (x * 31 + n) % 1009; return x; }
        for (const end = Date.now() + 700; Date.now() < end;) globalThis.kept = churn(1e6);
        console.log(process.pid);";
    fs::write("busy.js", script).unwrap();
    ["--perf-basic-prof", "--perf-prof"]
        .iter()
        .for_each(|option| check_generated(&format!("node {option} busy.js"), "churn"));
    Ok(())
}

fn a_python_function_has_its_name() -> Outcome {
    let has_trampoline = |python: &String| {
        let ask = "import sys, sysconfig; sys.exit(not sysconfig.get_config_var('PY_HAVE_PERF_TRAMPOLINE'))";
        command(python).args(["-c", ask]).output().is_ok_and(|it| it.status.success())
    };
    let Some(python) =
        std::env::var("PMC_TEST_PYTHON").into_iter().chain(["python3".into()]).find(has_trampoline)
    else {
        return skip("it needs Python 3.12 or later, as python3 or in PMC_TEST_PYTHON");
    };
    let script = "import os\ndef churn():\n    return sum(i * i for i in range(8000000))\ndef outer():\n    churn()\nouter()\nprint(os.getpid())\n";
    fs::write("busy.py", script).unwrap();
    check_generated(&format!("{python} -X perf busy.py"), "py::churn");
    assert!(samples_through(&super::read("folded"), &["py::outer", "py::churn"]) > 100);
    Ok(())
}

fn another_users_map_is_not_trusted() -> Outcome {
    crate::need_root()?;
    let source = r#"#include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        __attribute__((noinline)) void spin(void) { for (volatile long i = 0; i < 200000000; i++); }
        int main(void) {
            char path[64], *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANON, -1, 0);
            FILE *map = fopen("map", "w");
            fprintf(map, "%lX 100 made up\r\n\n", (long)memcpy(code, spin, 256)), fclose(map);
            sprintf(path, "/tmp/perf-%d.map", getpid()), link("map", path), puts(path);
            __builtin___clear_cache(code, code + 256), ((void (*)(void))code)();
        }"#;
    fs::write("jit.c", source).and(fs::write("map", "")).unwrap();
    run("cc -O1 jit.c -o jit").ok();
    for (owner, is_trusted) in [(0, true), (NOBODY, false)] {
        chown("map", Some(owner), None).unwrap();
        let ran = run("pmcstat --folded folded ./jit").ok();
        if fs::remove_file(ran.out.trim()).is_err() {
            return skip("TMPDIR is not on the file system of /tmp");
        }
        assert_eq!(
            [
                super::read("folded").contains("made up "),
                !ran.err.contains("is not used for names")
            ],
            [is_trusted; 2],
            "{ran:?}"
        );
    }
    Ok(())
}

fn every_name_in_the_cpp_library_is_decoded() -> Outcome {
    need("c++")?;
    let library = run("c++ -print-file-name=libstdc++.so").ok().out;
    fs::write("swap.cc", "#include <utility>\ntemplate void std::swap<int>(int&, int&);\n")
        .unwrap();
    run("c++ -c swap.cc").ok();
    let symbols =
        run(&format!("nm -D --defined-only --without-symbol-versions {library}")).ok().out
            + &run("nm swap.o").ok().out;
    let names = symbols
        .lines()
        .filter_map(|line| line.split_once(" T _Z").or(line.split_once(" W _Z")))
        .map(|it| format!("_Z{}", it.1));
    // One fault in a function of each name.
    let (mut source, mut calls) = (String::from("#include <sys/mman.h>\n"), String::new());
    for (nth, name) in std::collections::BTreeSet::from_iter(names).iter().enumerate() {
        source += &format!(
            "void f{nth}(char *p) __asm__(\"{name}\"); void f{nth}(char *p) {{ *p = 1; }}\n"
        );
        calls += &format!("f{nth}(mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANON, -1, 0));");
    }
    fs::write("all.c", source + &format!("int main(void) {{ {calls} }}")).unwrap();
    run("cc all.c -o all").ok();
    run("pmcstat -n 1 -P page-faults -O log ./all").ok();
    let names = Vec::from_iter(
        rows("function --filter object=all")
            .into_iter()
            .map(|row| row["function"].as_str().unwrap().to_owned()),
    );
    assert_eq!(Vec::from_iter(names.iter().filter(|it| it.starts_with("_Z"))), [""; 0]);
    assert!(
        names.len() > 2000 && names.iter().any(|it| it == "std::swap<int>(int&, int&)"),
        "{names:?}"
    );
    Ok(())
}

fn split_dwarf_gives_inlined_functions() {
    split::build(&format!("{WITH_FRAMES} -gsplit-dwarf"), "-fPIE -pie");
    assert!(fs::exists("split-main.dwo").unwrap());
    assert_split(&sample("--folded -", "faults 1000").out);
}

fn symbols_that_are_packed_into_a_stripped_file_are_used() -> Outcome {
    need("xz")?;
    split::fetch();
    for line in [
        "objcopy --only-keep-debug split mini",
        "strip -g mini",
        "xz mini",
        "strip split",
        "objcopy --add-section .gnu_debugdata=mini.xz split",
    ] {
        run(line).ok();
    }
    assert_eq!(
        samples_in(&sample("--folded -", "faults 1000").out, "main;split;step;three") / 10,
        300
    );
    Ok(())
}

fn a_debuginfod_server_is_asked_only_if_it_is_named() -> Outcome {
    need("debuginfod")?;
    split::fetch();
    for line in
        ["mkdir served", "objcopy --only-keep-debug split served/split.debug", "strip split"]
    {
        run(line).ok();
    }
    sample("-O log", "faults 1000");
    // It would listen on every address, so it gets a network that has only the loopback one.
    pmc_tests::os::isolate_network()?;
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut server = command(&format!("debuginfod -d index -p {} -F served", address.port()));
    let mut server =
        server.env_remove("DEBUGINFOD_URLS").stderr(std::process::Stdio::null()).spawn().unwrap();
    let report = |urls: &str| {
        Ran::of(
            command("pmcstat -R log --folded -")
                .env("DEBUGINFOD_URLS", urls)
                .env("DEBUGINFOD_CACHE_PATH", "cache")
                .env("no_proxy", "*"),
        )
        .ok()
    };
    eventually("the server listens", || TcpStream::connect(address).is_ok());
    report("").says("is stripped");
    assert!(!fs::exists("cache").unwrap());
    eventually("the server has the file", || {
        report(&format!("http://{address}/")).out.contains(";three;")
    });
    server.kill().and(server.wait()).unwrap();
    assert_split(&report(&format!("http://{address}")).out);
    Ok(())
}

fn a_process_in_another_tree_is_named_from_its_own() -> Outcome {
    split::fetch_frameless();
    fs::create_dir("hidden").unwrap();
    mount_privately("hidden", "hidden", None)?;
    let script =
        "mount -t tmpfs none hidden && cp split libsplit.so hidden && exec hidden/split spin 60000";
    let mut target = command("unshare -m sh -c").arg(script).spawn().unwrap();
    eventually("it runs", || {
        super::read(&format!("/proc/{}/maps", target.id())).contains("hidden/libsplit")
    });
    let live = run(&format!("pmcstat -O log --folded - -l 0.5 -t {}", target.id())).ok().out;
    target.kill().and(target.wait()).unwrap();
    assert!(split::shares(&live).iter().all(|&it| it > 5), "{live}");
    assert_eq!(run("pmcstat -R log --folded -").ok().out, live);
    Ok(())
}
