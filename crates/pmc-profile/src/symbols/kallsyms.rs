//! The functions of Linux's kernel and modules.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use pmclog::linux::{modules, notes_path};

use super::search::Root;
use super::table::SymbolTable;

fn number(text: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(text).ok()?, 16).ok()
}

/// The functions of `[kernel]` or `[MODULE]`, by their distance from its start. That distance stays
/// the same when a reboot moves the kernel.
pub(crate) fn read(root: &Root, name: &[u8], build_id: &[u8]) -> Result<SymbolTable, String> {
    let module = name.get(1..name.len() - 1).filter(|&module| module != b"kernel");
    if let (Ok(notes), [_, ..]) =
        (fs::read(root.join(Path::new("/").join(notes_path(module)))), build_id)
        && !notes.windows(build_id.len()).any(|bytes| bytes == build_id)
    {
        return Err(
            "the log is of another build; give -r a directory with that machine's proc/kallsyms"
                .into(),
        );
    }
    let path = root.join("/proc/kallsyms");
    let file = File::open(&path).map_err(|error| {
        format!(
            "cannot read \"{}\": {error}; give -r a directory with that machine's proc/kallsyms",
            path.display()
        )
    })?;
    let mut extent = module.and_then(|module| {
        let list = fs::read(root.join("/proc/modules")).ok()?;
        modules(&list).into_iter().find_map(|(name, extent)| (name == module).then_some(extent))
    });
    let mut functions = Vec::new();
    for line in BufReader::new(file).split(b'\n').map_while(Result::ok) {
        let mut fields = line.split(u8::is_ascii_whitespace);
        let (Some(address), Some(&[kind]), Some(symbol)) =
            (fields.next().and_then(number), fields.next(), fields.next())
        else {
            continue;
        };
        let is_its_own = fields.next() == module.and(Some(name));
        match (symbol, &mut extent) {
            // A module's size can reach past its code, to a BPF program for one.
            (_, Some(extent)) if module.is_some() && !is_its_own && address > extent.start => {
                extent.end = extent.end.min(address);
            }
            _ if !is_its_own || !b"tTwW".contains(&kind) => {}
            (b"_stext", None) => extent = Some(address..u64::MAX),
            // The kernel's own symbols come first, and reading the modules' after them is slow.
            (b"_etext", Some(extent)) => {
                extent.end = address;
                break;
            }
            _ => functions.push((address, symbol.to_owned(), kind == b'T')),
        }
    }
    let extent = extent.ok_or(format!("\"{}\" does not list it", path.display()))?;
    if extent.start == 0 {
        return Err("its addresses are hidden from this user; run as root, or set kernel.kptr_restrict=0 and kernel.perf_event_paranoid=1".into());
    }
    let mut table = SymbolTable::default();
    for (address, symbol, is_global) in functions.iter().filter(|(at, ..)| extent.contains(at)) {
        table.add(symbol, address - extent.start..extent.end - extent.start, false, *is_global);
    }
    Ok(table.sorted())
}
