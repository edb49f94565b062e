//! `--fetch-events`: downloads a CPU's event tables. Nothing else in the tools fetches anything.

mod pins;

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use libpmc::Raw;
use nix::sys::stat::{Mode, umask};
use nix::unistd::geteuid;
use pmc_cli::{Context, Failure, Result, Status, as_text};
use pmc_events::{Cpu, directories};
use sha2::{Digest, Sha256};

use self::pins::Pin;

/// Far more bytes than any published file has. What a server sends beyond that is not read.
const FILE_MAX: u64 = 16 << 20;

/// Stores the tables of the CPU with this id, or else of this machine's, from their publisher or
/// from `mirror`. Nothing is stored unless every table has its SHA-256.
pub fn fetch(cpu_id: Option<&String>, mirror: Option<&String>, out: &mut impl Write) -> Result<()> {
    if mirror.is_some_and(|url| !url.contains("://")) {
        return Err(Failure::usage(
            "bad --from: it takes a URL, such as https://HOST/perfmon or file:///DIR",
        ));
    }
    let cpu = cpu(cpu_id)?;
    let mut pins = pins::of(cpu);
    if pins.is_empty() {
        return Err(Failure::new(
            Status::Unavailable,
            format!(
                "cannot fetch the events of {cpu}: this release knows no table for it; if its vendor has published one, set PMC_EVENTS_DIR to a copy"
            ),
        ));
    }
    let is_for_all = geteuid().is_root() && directories::chosen().is_none();
    let home = if is_for_all { Some(directories::SYSTEM.into()) } else { directories::user() };
    let home: PathBuf = home.ok_or_else(|| {
        Failure::usage("cannot tell where to store the tables: set HOME or XDG_DATA_HOME")
    })?;

    let mut tables = pins.iter().map(|pin| verified(pin, mirror)).collect::<Result<Vec<_>>>()?;
    for pin in pins::extras(cpu) {
        match verified(&pin, mirror) {
            Err(failure) if failure.status() == Status::Unavailable => {
                _ = failure.say(|why| {
                    pmc_cli::warn(crate::TOOL, format_args!("going on without one table: {why}"))
                });
            }
            files => {
                tables.push(files?);
                pins.push(pin);
            }
        }
    }
    // Every user's tools read root's tables.
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    let names = pins.iter().flat_map(|pin| &pin.files).map(String::as_str);
    let files = names.zip(tables.iter().flatten().map(Vec::as_slice));
    for (name, bytes) in files.chain([("mapfile.csv", pins::MAP.as_bytes())]) {
        let path = home.join(name);
        store(&path, bytes).context(format_args!("cannot write \"{}\"", path.display()))?;
    }
    let readers = if is_for_all { "every user" } else { "this user" };
    let home = as_text(&home.to_string_lossy());
    Ok(writeln!(out, "stored the events of {cpu} in {home}, for {readers}")?)
}

fn cpu(id: Option<&String>) -> Result<Cpu> {
    match id {
        Some(id) => id.parse().map_err(|why| Failure::usage(format!("bad --cpuid: {why}"))),
        None => Raw(&pmc_cli::open()?).cpu().ok_or_else(|| {
            Failure::new(Status::Unavailable, "cannot tell this CPU's model: name one with --cpuid")
        }),
    }
}

/// The bytes of each of a table's files.
fn verified(pin: &Pin, mirror: Option<&String>) -> Result<Vec<Vec<u8>>> {
    let home = mirror.map_or_else(|| pin.home(), |url| url.trim().trim_end_matches('/').to_owned());
    let files = pin.files.iter().map(|file| download(&format!("{home}/{file}")));
    let files = files.collect::<Result<Vec<_>>>()?;
    let sha256 = pmclog::hex(&Sha256::digest(files.concat()));
    if sha256 != pin.sha256 {
        return Err(Failure::new(
            Status::Data,
            format!(
                "bad table {home}/{}: its SHA-256 is {sha256}, not {}; nothing was stored; a mirror must be a copy of {}",
                pin.table,
                pin.sha256,
                pin.home()
            ),
        ));
    }
    Ok(files)
}

fn download(url: &str) -> Result<Vec<u8>> {
    let failed =
        |why: String| Failure::new(Status::Unavailable, format!("cannot fetch {url}: {why}"));
    let mut command = pmc_cli::download(url);
    let program = command.get_program().display().to_string();
    let mut child = (command.stdout(Stdio::piped()).spawn())
        .map_err(|error| failed(format!("cannot run {program}: {error}; install it")))?;
    let mut bytes = Vec::new();
    // The pipe is closed after this, which ends a program that has more to send.
    let read = child.stdout.take().map(|pipe| pipe.take(FILE_MAX).read_to_end(&mut bytes));
    let status = read.transpose().and(child.wait()).context(format_args!("cannot fetch {url}"))?;
    match (bytes.len() as u64, status.success()) {
        (FILE_MAX, _) => {
            Err(failed(format!("it has {} MiB or more, so it is no table", FILE_MAX >> 20)))
        }
        (_, false) => {
            Err(failed(format!("{program} failed; --from names another server that has it")))
        }
        (_, true) => Ok(bytes),
    }
}

/// Replaces the file in one step, since another program may be reading it.
fn store(path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let partial = path.with_extension(format!("{}.part", std::process::id()));
    fs::write(&partial, bytes).and_then(|()| fs::rename(&partial, path)).inspect_err(|_| {
        _ = fs::remove_file(&partial);
    })
}
