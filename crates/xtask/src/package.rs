//! `cargo xtask package`: a package for pkg(8), for each release of FreeBSD. It has the same files
//! and texts as the port, though its manual pages are not compressed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::c_library::SONAME;
use crate::install::{self, Products, Tree};
use crate::release::Release;
use crate::toolchain::Toolchain;

const PREFIX: &str = "/usr/local";
/// Stock's module is in `/boot/kernel`.
const MODULE: &str = "/boot/modules/hwpmc.ko";

/// Packs what `cargo xtask freebsd` has built.
pub fn build(tools: &Toolchain) -> Result<()> {
    let (port, staging) = (tools.root.join("kmod/port"), tempfile::tempdir()?);
    let products = Products {
        programs: tools.out.clone(),
        shared_library: tools.out.join(SONAME),
        programs_for_this_machine: install::build(&tools.root, true)?,
        is_for_freebsd: true,
    };
    Tree(staging.path().to_owned()).fill(&tools.root, Path::new(PREFIX), &products)?;
    let mut files = BTreeMap::new();
    list(staging.path(), PREFIX, &mut files)?;

    for release in Release::ALL {
        let directory = tools.out.join(release.major().to_string());
        files.insert(MODULE.into(), directory.join("hwpmc.ko"));
        check_plist(&port, &files)?;
        let manifest = manifest(&port, release, &files)?;
        let (name, version) = (&manifest["name"], env!("CARGO_PKG_VERSION"));
        let package =
            directory.join(format!("{}-{version}.pkg", name.as_str().unwrap_or_default()));
        pack(&package, manifest, &files)?;
        println!("built {}", package.display());
    }
    Ok(())
}

/// Each file's path once it is installed, and where it is now.
type Files = BTreeMap<String, PathBuf>;

fn list(directory: &Path, installed: &str, files: &mut Files) -> Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let installed = format!("{installed}/{}", entry.file_name().display());
        if entry.file_type()?.is_dir() {
            list(&entry.path(), &installed, files)?;
        } else {
            files.insert(installed, entry.path());
        }
    }
    Ok(())
}

fn check_plist(port: &Path, files: &Files) -> Result<()> {
    let plist = fs::read_to_string(port.join("pkg-plist"))?.replace("%%KMODDIR%%", "boot/modules");
    let listed = plist.lines().map(|line| Path::new(PREFIX).join(line.trim_end_matches(".gz")));
    ensure!(
        listed.eq(files.keys().map(PathBuf::from)),
        "kmod/port/pkg-plist must list, in this order: {:#?}",
        files.keys()
    );
    Ok(())
}

fn manifest(port: &Path, release: Release, files: &Files) -> Result<Value> {
    let read = |name| fs::read_to_string(port.join(name));
    let makefile = read("Makefile")?;
    let variable = |name: &str| {
        let value = makefile.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix("=\t"));
        value.map(str::trim).with_context(|| format!("the port's Makefile has no {name}"))
    };
    ensure!(variable("DISTVERSION")? == env!("CARGO_PKG_VERSION"), "the port's version is stale");

    let (mut sums, mut size) = (BTreeMap::new(), 0);
    for (name, path) in files {
        // A link's sum is that of its target's name.
        let bytes = match path.read_link() {
            Ok(target) => target.as_os_str().as_bytes().to_vec(),
            Err(_) => fs::read(path)?,
        };
        size += bytes.len();
        sums.insert(name, format!("1${:x}", Sha256::digest(bytes)));
    }
    Ok(json!({
        "name": variable("PORTNAME")?,
        "origin": format!("{}/{}", variable("CATEGORIES")?, variable("PORTNAME")?),
        "version": variable("DISTVERSION")?,
        "comment": variable("COMMENT")?,
        "maintainer": variable("MAINTAINER")?,
        "www": "UNKNOWN",
        "licenses": [variable("LICENSE")?],
        "desc": read("pkg-descr")?,
        "messages": [{ "message": read("pkg-message")?, "type": "install" }],
        "abi": format!("FreeBSD:{}:amd64", release.major()),
        "arch": format!("freebsd:{}:x86:64", release.major()),
        "annotations": { "FreeBSD_version": release.version.to_string() },
        "prefix": PREFIX,
        "flatsize": size,
        "files": sums,
    }))
}

fn pack(package: &Path, manifest: Value, files: &Files) -> Result<()> {
    let compressed = GzEncoder::new(File::create(package)?, Compression::fast());
    let mut archive = tar::Builder::new(compressed);
    let mut compact = manifest.clone();
    compact.as_object_mut().map(|fields| fields.remove("files"));
    for (name, manifest) in [("+COMPACT_MANIFEST", compact), ("+MANIFEST", manifest)] {
        let (text, mut header) = (manifest.to_string(), tar::Header::new_ustar());
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, text.as_bytes())?;
    }
    for (name, path) in files {
        let mut header = tar::Header::new_ustar();
        header.set_metadata_in_mode(&path.symlink_metadata()?, tar::HeaderMode::Deterministic);
        header.set_username("root")?;
        header.set_groupname("wheel")?;
        // pkg(8) has absolute names, which `set_path` refuses.
        let field = header.as_old_mut().name.get_mut(..name.len());
        field.context("a file's name is too long")?.copy_from_slice(name.as_bytes());
        let mut bytes = Vec::new();
        match path.read_link() {
            Ok(target) => header.set_link_name(target)?,
            Err(_) => bytes = fs::read(path)?,
        }
        header.set_cksum();
        archive.append(&header, &*bytes)?;
    }
    archive.into_inner()?.finish()?;
    Ok(())
}
