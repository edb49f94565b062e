//! The kernel's tracepoints, whose numbers are in tracefs.

use perf_event_open_sys::bindings::PERF_TYPE_TRACEPOINT;

use crate::linux::sys::perf::{Config, is_denial};
use crate::linux::sys::sysfs;
use crate::{Error, ErrorKind, Result};

/// Its own mount point, and its place in debugfs.
const TRACEFS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

fn root() -> &'static str {
    TRACEFS.into_iter().find(|root| sysfs::exists(&format!("{root}/events"))).unwrap_or(TRACEFS[0])
}

/// Each tracepoint's `subsystem:name`, if this user may read them.
pub(super) fn all() -> Vec<String> {
    let list = sysfs::text(&format!("{}/available_events", root())).unwrap_or_default();
    let mut names = Vec::from_iter(list.lines().map(str::to_owned));
    names.sort_unstable();
    names
}

/// The event for the tracepoint `subsystem:name`. `if_absent` is the kind of error if there is none.
pub(super) fn config(name: &str, if_absent: ErrorKind) -> Result<Config> {
    let root = root();
    let refuse =
        |kind, why: &str| Error::new(kind, format!("it needs the tracepoint {name}, and {why}"));
    let id_of = |name: &str| sysfs::number(&format!("{root}/events/{}/id", name.replace(':', "/")));
    let id = id_of(name).or_else(|cause| {
        if is_denial(&cause) {
            let why = format!("this user may not read {root}");
            Err(refuse(ErrorKind::Denied, &why).with_remedy("run as root"))
        } else if !sysfs::exists(&format!("{root}/events")) {
            Err(refuse(ErrorKind::Unavailable, "tracefs is not mounted")
                .with_remedy(format!("as root, run `mount -t tracefs tracefs {root}`")))
        } else {
            let same = all().into_iter().find(|it| it.eq_ignore_ascii_case(name));
            same.and_then(|name| id_of(&name).ok()).ok_or_else(|| {
                refuse(if_absent, "this kernel does not have it")
                    .with_remedy("`pmccontrol -L` lists what it has")
            })
        }
    })?;
    Ok(Config::new(PERF_TYPE_TRACEPOINT, id))
}
