//! Checks on a built module: that it will load, that it cannot panic, and that it spares the stack.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::elf::{
    R_AARCH64_ABS64, R_AARCH64_GLOB_DAT, R_AARCH64_JUMP_SLOT, R_AARCH64_RELATIVE, R_X86_64_32S,
    R_X86_64_64, R_X86_64_PC32, R_X86_64_PLT32,
};
use object::{
    File, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget,
    SymbolKind,
};

use crate::arch::Arch;
use crate::module::Registers;
use crate::release::Release;
use crate::toolchain::Toolchain;

const FRAME_MAX: u64 = 2048;

/// `whole` is the object file that `module` was made from, or on amd64 the module itself.
pub fn check(
    tools: &Toolchain,
    whole: &Path,
    module: &Path,
    release: Release,
    registers: Registers,
) -> Result<()> {
    let (bytes, linked) = (fs::read(whole)?, fs::read(module)?);
    let file = File::parse(&*bytes)?;
    let has_model =
        file.symbols().any(|symbol| symbol.name().is_ok_and(|name| name.contains("pmc_model")));
    ensure!(
        has_model == (registers == Registers::Model),
        "the test build, and only that, must have the PMU model"
    );
    let relocations = check_relocations(&File::parse(&*linked)?)?;
    let symbols =
        check_symbols(&file, &tools.root.join("kmod/kernel-symbols.txt"), tools.arch, release)?;
    let (frame, function) = largest_frame(&file)?;
    ensure!(
        frame < FRAME_MAX,
        "{function} has a stack frame of {frame} bytes; keep it under {FRAME_MAX}"
    );
    println!(
        "{} for FreeBSD {}/{}: {relocations} relocations that kldload takes, {symbols} kernel symbols, no panic, largest stack frame {frame} bytes",
        module.file_stem().unwrap_or_default().display(),
        release.major(),
        tools.arch.name()
    );
    Ok(())
}

fn check_relocations(file: &File<'_>) -> Result<usize> {
    let (all, allowed): (Vec<_>, _) = match file.kind() {
        ObjectKind::Dynamic => (
            file.dynamic_relocations().into_iter().flatten().collect(),
            [R_AARCH64_RELATIVE, R_AARCH64_ABS64, R_AARCH64_GLOB_DAT, R_AARCH64_JUMP_SLOT],
        ),
        _ => (
            file.sections().flat_map(|section| section.relocations().collect::<Vec<_>>()).collect(),
            [R_X86_64_64, R_X86_64_32S, R_X86_64_PC32, R_X86_64_PLT32],
        ),
    };
    for flags in all.iter().map(|(_, relocation)| relocation.flags()) {
        let loads = matches!(flags, RelocationFlags::Elf { r_type } if allowed.contains(&r_type));
        ensure!(loads, "kldload would reject a relocation: {flags:?}");
    }
    Ok(all.len())
}

fn check_symbols(file: &File<'_>, list: &Path, arch: Arch, release: Release) -> Result<usize> {
    let (text, major) = (fs::read_to_string(list)?, release.major().to_string());
    let lines = text.lines().filter(|line| !line.starts_with('#')).map(str::split_whitespace);
    // Each symbol that this kernel has, and whether another release's lacks it.
    let allowed: BTreeMap<&str, bool> = lines
        .filter_map(|mut words| Some((words.next()?, words.collect::<Vec<_>>())))
        .filter(|(_, only)| only.iter().all(|&only| only == major || only == arch.name()))
        .map(|(name, only)| (name, only.contains(&major.as_str())))
        .collect();
    let (mut unknown, mut count) = (Vec::new(), 0);
    for symbol in file.symbols().filter(ObjectSymbol::is_undefined) {
        let name = symbol.name()?;
        ensure!(
            name != "panic",
            "some path in the driver can panic; return an error there instead"
        );
        match allowed.get(name) {
            None => unknown.push(name),
            Some(is_partial) => ensure!(
                symbol.is_weak() || !is_partial,
                "another release lacks {name}: make it weak in kmod/shim/release.h"
            ),
        }
        count += 1;
    }
    ensure!(
        unknown.is_empty(),
        "the module needs {unknown:?}; if FreeBSD {major}'s GENERIC kernel has them, add them to {}",
        list.display()
    );
    Ok(count)
}

/// Reads `.stack_sizes`, whose entries are a function's address and a ULEB128 size.
fn largest_frame(file: &File<'_>) -> Result<(u64, String)> {
    let mut frames = BTreeMap::new();
    for section in file.sections().filter(|section| section.name() == Ok(".stack_sizes")) {
        for (offset, relocation) in section.relocations() {
            let RelocationTarget::Symbol(index) = relocation.target() else { continue };
            let base = file.symbol_by_index(index)?;
            let place = (
                base.section_index().map(|index| index.0),
                base.address().wrapping_add_signed(relocation.addend()),
            );
            let digits = section.data()?[offset as usize + 8..]
                .split_inclusive(|byte| byte & 0x80 == 0)
                .next();
            let size = digits
                .unwrap_or_default()
                .iter()
                .rev()
                .fold(0, |size, byte| size << 7 | u64::from(byte & 0x7F));
            frames.insert(place, size);
        }
    }
    let mut largest = (0, String::new());
    for function in
        file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition())
    {
        let name = function.name()?;
        let frame =
            frames.get(&(function.section_index().map(|index| index.0), function.address()));
        largest = largest.max((
            *frame.with_context(|| format!("{name} has a stack frame of no fixed size"))?,
            name.to_owned(),
        ));
    }
    Ok(largest)
}
