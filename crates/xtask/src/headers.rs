//! Has a C compiler check every declaration in the C library's headers against FreeBSD's.
//!
//! Each number, size, offset and type becomes an expression, which must have one value under our
//! headers on Linux, under ours on FreeBSD, and under FreeBSD's own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::release::Release;
use crate::toolchain::{CLANG_REMEDY, Toolchain, llvm, run};

const INCLUDES: &str = "#include <sys/param.h>\n#include <pmc.h>\n#include <pmclog.h>\n";

pub fn check(tools: &Toolchain) -> Result<()> {
    let (ours, file) = (tools.root.join("crates/libpmc-c/include"), tools.work.join("headers.c"));
    let compile = |mut clang: Command, headers: &Path, how: &str| {
        run(clang.arg("-isystem").arg(headers).args(how.split(' ')).arg(&file), CLANG_REMEDY)
    };
    let on_linux = |how| compile(llvm("CLANG", "clang"), &ours, how);

    fs::write(&file, INCLUDES)?;
    let mut facts = macros(&on_linux("-E -dM")?);
    let tree: Value = serde_json::from_str(&on_linux("-fsyntax-only -Xclang -ast-dump=json")?)?;
    children(&tree)
        .filter(|node| is_shared(name(node)))
        .for_each(|node| declaration(node, &mut facts));
    let definitions = facts.iter().zip(0..).map(|(fact, n)| format!("long long f{n} = {fact};\n"));
    fs::write(&file, INCLUDES.to_owned() + &definitions.collect::<String>())?;
    let expected = values(&on_linux("-S -o -")?);
    ensure!(expected.len() == facts.len(), "clang did not give a value for each declaration");

    let compare = |headers: &Path, whose| {
        let found = values(&compile(tools.clang(Release::OLDEST), headers, "-S -o -")?);
        let differing = facts.iter().enumerate().filter(|&(n, _)| found.get(n) != expected.get(n));
        let differing: Vec<_> = differing.map(|(_, fact)| fact).collect();
        ensure!(differing.is_empty(), "our headers differ from {whose} in {differing:#?}");
        println!("libpmc-c: {} numbers, sizes, offsets and types agree with {whose}", facts.len());
        Ok(())
    };
    compare(&ours, "ours over FreeBSD's <sys/pmc.h> and <sys/pmclog.h>")?;
    let source = env::var_os("FREEBSD_SRC").map_or("/usr/src".into(), PathBuf::from);
    if !source.join("lib/libpmc/pmc.h").exists() {
        println!("SKIPPED: the check against FreeBSD's <pmc.h> and <pmclog.h> needs FREEBSD_SRC");
        return Ok(());
    }
    compare(&source.join("lib/libpmc"), "FreeBSD's <pmc.h> and <pmclog.h>")
}

/// Whether FreeBSD should have this name too.
fn is_shared(name: &str) -> bool {
    (name.starts_with("pmc") || name.starts_with("PMC"))
        && !(name == "pmc_quality" || name.starts_with("PMC_Q_"))
}

fn name(node: &Value) -> &str {
    node["name"].as_str().unwrap_or_default()
}

fn children(node: &Value) -> impl Iterator<Item = &Value> {
    node["inner"].as_array().into_iter().flatten()
}

fn values(assembly: &str) -> Vec<String> {
    let value =
        |line: &str| Some(line.trim().strip_prefix(".quad")?.split_whitespace().next()?.into());
    assembly.lines().filter_map(value).collect()
}

/// Each macro. One that takes arguments is given every mode, and a word with many bits.
fn macros(definitions: &str) -> Vec<String> {
    let heads = definitions.lines().filter_map(|line| line.split(' ').nth(1));
    let uses = |head: &str| match head.split_once('(') {
        None => vec![head.to_owned()],
        Some((name, parameters)) => ["0u", "1u", "2u", "3u", "0xFEDCBA97u"]
            .map(|word| format!("{name}({})", vec![word; parameters.split(',').count()].join(",")))
            .into(),
    };
    heads.filter(|head| is_shared(head)).flat_map(uses).collect()
}

fn has_its_type(expression: &str, node: &Value) -> String {
    let its = node["type"]["qualType"].as_str().unwrap_or_default();
    format!("__builtin_types_compatible_p(__typeof__({expression}), {its})")
}

fn declaration(node: &Value, facts: &mut Vec<String>) {
    match node["tagUsed"].as_str() {
        Some(tag) => {
            let whole = format!("{tag} {}", name(node));
            facts.push(format!("sizeof({whole})"));
            members(&whole, "", node, facts);
        }
        None if node["kind"] == "EnumDecl" => facts.extend(children(node).map(|n| name(n).into())),
        None => facts.push(has_its_type(name(node), node)),
    }
}

fn members(whole: &str, path: &str, record: &Value, facts: &mut Vec<String>) {
    // A union that has no tag comes just before the member whose type it is.
    let mut unnamed = None;
    for node in children(record) {
        if node["kind"] != "FieldDecl" {
            unnamed = Some(node);
            continue;
        }
        let member = format!("{path}{}", name(node));
        facts.push(format!("__builtin_offsetof({whole}, {member})"));
        match unnamed.take() {
            Some(inner) => members(whole, &format!("{member}."), inner, facts),
            None => facts.push(has_its_type(&format!("(({whole} *)0)->{member}"), node)),
        }
    }
}
