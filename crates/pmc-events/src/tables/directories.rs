//! Where event tables are kept.

use std::env;
use std::path::PathBuf;

const FREEBSD_SOURCE: &str = "/usr/src/lib/libpmc/pmu-events";

/// Where root's `pmccontrol --fetch-events` stores tables for every user.
pub const SYSTEM: &str =
    if cfg!(target_os = "freebsd") { "/var/db/pmc/events" } else { "/var/lib/pmc/events" };

/// The directory that an environment variable names, unless that is unset or empty.
fn named_by(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Where this user has chosen to keep fetched tables, by setting `XDG_DATA_HOME`.
#[must_use]
pub fn chosen() -> Option<PathBuf> {
    Some(named_by("XDG_DATA_HOME")?.join("pmc/events"))
}

/// Where this user's fetched tables are.
#[must_use]
pub fn user() -> Option<PathBuf> {
    chosen().or_else(|| Some(named_by("HOME")?.join(".local/share/pmc/events")))
}

/// Where tables are looked for, in order.
pub(crate) fn searched() -> Vec<PathBuf> {
    // After `su`, HOME may be a directory that cannot be entered, and that is no damaged table.
    let fetched = [user(), Some(SYSTEM.into())].map(|path| path.filter(|path| path.is_dir()));
    let installed = env::current_exe()
        .ok()
        .and_then(|program| Some(program.parent()?.parent()?.join("share/pmc/events")));
    let all = [[named_by("PMC_EVENTS_DIR")].as_slice(), &fetched, &[installed]].concat();
    all.into_iter().flatten().chain([FREEBSD_SOURCE.into()]).collect()
}
