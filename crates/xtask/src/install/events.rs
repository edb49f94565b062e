//! `--events DIR`: the vendors' event tables that are installed with the tools.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

const PLACE: &str = "share/pmc/events";
/// Where the tools look for a map file in a directory of tables.
const MAPS: [&str; 3] = ["mapfile.csv", "arch/x86/mapfile.csv", "arch/arm64/mapfile.csv"];

/// The tables, map files and licences of `directories`, by their paths under the prefix.
pub fn files<'a>(
    directories: impl Iterator<Item = &'a PathBuf>,
) -> Result<BTreeMap<String, PathBuf>> {
    let mut files = BTreeMap::new();
    for directory in directories {
        ensure!(
            MAPS.iter().any(|map| directory.join(map).is_file()),
            "{} has no mapfile.csv; --events takes a copy of Intel's perfmon repository, or of the \
             pmu-events directory of FreeBSD or Linux",
            directory.display()
        );
        add(directory, PLACE, &mut files)?;
    }
    Ok(files)
}

fn add(directory: &Path, place: &str, files: &mut BTreeMap<String, PathBuf>) -> Result<()> {
    for entry in fs::read_dir(directory).with_context(|| directory.display().to_string())? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name().display().to_string());
        let (place, lower) = (format!("{place}/{name}"), name.to_ascii_lowercase());
        let is_wanted = lower.ends_with(".json") || ["mapfile.csv", "license"].contains(&&*lower);
        if name.starts_with('.') {
            continue;
        } else if entry.file_type()?.is_dir() {
            add(&path, &place, files)?;
        } else if is_wanted && let Some(other) = files.insert(place.clone(), path.clone()) {
            bail!(
                "{} and {} would both be {place}; give pmu-events itself, not a directory in it",
                other.display(),
                path.display()
            );
        }
    }
    Ok(())
}

#[test]
fn both_layouts_go_into_one_directory_without_their_other_files() {
    let root = tempfile::TempDir::new().unwrap();
    let wanted = ["a/LICENSE", "a/SKL/core.json", "a/mapfile.csv", "b/arch/x86/mapfile.csv"];
    for name in wanted.iter().chain(&["a/.git/x.json", "a/README.md", "b/jevents.c"]) {
        fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
        fs::write(root.path().join(name), "").unwrap();
    }
    let of = |names: &[&str]| {
        files(names.iter().map(|name| root.path().join(name)).collect::<Vec<_>>().iter())
    };
    let expected = wanted.map(|name| (format!("{PLACE}{}", &name[1..]), root.path().join(name)));
    assert_eq!(of(&["a", "b"]).unwrap(), expected.into());
    assert!(of(&["a", "b/arch/x86"]).unwrap_err().to_string().contains("would both be"));
    assert!(of(&["a/SKL"]).unwrap_err().to_string().contains("has no mapfile.csv"));
}
