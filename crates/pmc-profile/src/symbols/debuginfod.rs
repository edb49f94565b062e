//! Debug files from the servers of `DEBUGINFOD_URLS`, kept in the cache that their other clients use.

use std::fs::{self, File};
use std::path::PathBuf;

use pmclog::hex;

/// Writes what a URL has to a file, and returns whether it could.
pub type Download = fn(&str, &File) -> bool;

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The debug file of a build, if `is_right` accepts it. With no servers named there is none.
pub(super) fn fetch(
    build_id: &[u8],
    download: Download,
    is_right: impl Fn(&std::path::Path) -> bool,
) -> Option<PathBuf> {
    let servers = std::env::var("DEBUGINFOD_URLS").ok().filter(|urls| !urls.trim().is_empty())?;
    let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let home = variable("DEBUGINFOD_CACHE_PATH")
        .or_else(|| Some(caches()?.join("debuginfod_client")))?
        .join(hex(build_id));
    let path = home.join("debuginfo");
    let from = |server: &str| {
        fs::create_dir_all(&home).ok()?;
        let file = tempfile::NamedTempFile::new_in(&home).ok()?;
        let url = format!("{}/buildid/{}/debuginfo", server.trim_end_matches('/'), hex(build_id));
        (download(&url, file.as_file()) && is_right(file.path()))
            .then(|| file.persist(&path).ok())?
    };
    let is_there = is_right(&path)
        || servers.split_whitespace().filter(|url| url.contains("://")).find_map(from).is_some();
    is_there.then_some(path)
}
