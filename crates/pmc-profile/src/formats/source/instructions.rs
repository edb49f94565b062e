//! A function's instructions, from `objdump`. That keeps a disassembler out of every other command.

use std::collections::BTreeMap;
use std::fs::File;
use std::process::{Command, Stdio};

use super::{Shares, columns};
use crate::profile::Function;
use crate::{Profile, text};

/// Each instruction of the function in `file`, by its address.
fn disassemble(file: File, function: &Function) -> Option<BTreeMap<u64, String>> {
    let mut objdump = Command::new(std::env::var_os("OBJDUMP").unwrap_or("objdump".into()));
    let range = [("start", function.range.start), ("stop", function.range.end)]
        .map(|(end, at)| format!("--{end}-address={at:#x}"));
    // The file may have no path that another process can open.
    objdump
        .args(["-d", "-C", "--no-show-raw-insn", "/dev/stdin"])
        .args(range)
        .stdin(file)
        .stderr(Stdio::null());
    let listing = objdump.output().ok()?.stdout;
    let instruction = |line: &[u8]| {
        let (address, code) = line.split_at(line.iter().position(|&byte| byte == b':')?);
        let words = code[1..].split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        Some((
            u64::from_str_radix(str::from_utf8(address).ok()?.trim(), 16).ok()?,
            Vec::from_iter(words.map(text)).join(" "),
        ))
    };
    Some(BTreeMap::from_iter(listing.split(|&byte| byte == b'\n').filter_map(instruction)))
        .filter(|all| !all.is_empty())
}

impl Profile<'_> {
    pub(super) fn instructions(
        &self,
        function: &Function,
        addresses: &BTreeMap<u64, (Shares, bool)>,
        whole: u64,
    ) -> String {
        let file = self.binary(function).and_then(|binary| File::open(binary.file.as_ref()?).ok());
        let (code, remark) = match file.map(|file| disassemble(file, function)) {
            Some(Some(code)) => (code, ""),
            Some(None) => (
                BTreeMap::new(),
                " (for its instructions, install objdump, or name one for its architecture in OBJDUMP)",
            ),
            None => (BTreeMap::new(), " (its instructions are in no file that is at hand)"),
        };
        let mut rows = BTreeMap::from_iter(code.keys().map(|&address| (address, [0; 2])));
        for (&address, (shares, _)) in addresses {
            let start = code.range(..=address).next_back().map_or(address, |(&start, _)| start);
            let sum = rows.entry(start).or_default();
            *sum = [sum[0] + shares[0], sum[1] + shares[1]];
        }
        let row = |(address, shares): (u64, Shares)| {
            let line = format!(
                "{} {address:>8x}  {}",
                columns(shares, whole),
                code.get(&address).map_or("", String::as_str)
            );
            line.trim_end().to_owned() + "\n"
        };
        format!(
            "\n   SELF INCLUSIVE  ADDRESS  {}{remark}\n{}",
            function.name,
            String::from_iter(rows.into_iter().map(row))
        )
    }
}
