//! Finding cgroups and jails by their names.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use libpmc::{ErrorKind, Service};

use crate::error::{Error, Result};

/// A sort of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names are the systems' own")]
pub enum Kind {
    Cgroup,
    Jail,
}

/// A cgroup or a jail that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// Which of the two it is.
    pub kind: Kind,
    /// A jail's name, or a cgroup's path from the root of its hierarchy.
    pub name: String,
    /// The same, as the library takes it.
    pub service: Service,
    /// Tells it from an earlier one of its name.
    pub instance: u64,
}

impl Kind {
    /// Its name, which is also that of its option.
    pub fn word(self) -> &'static str {
        if self == Self::Cgroup { "cgroup" } else { "jail" }
    }

    /// Those that are called `name` now. A last `*` stands for any rest of a name, which for a cgroup
    /// has no slash.
    pub fn matching(self, name: &str) -> Result<Vec<Found>> {
        let what = format!("cannot find the {} \"{name}\"", self.word());
        match (self, cfg!(target_os = "linux")) {
            (Self::Cgroup, true) => cgroups(name).ok_or_else(|| {
                Error::unavailable(
                    &what,
                    "no cgroups are mounted",
                    "mount cgroup2 on /sys/fs/cgroup",
                )
            }),
            (Self::Jail, false) => Ok(jails(name)),
            (Self::Cgroup, false) => {
                Err(Error::unavailable(&what, "FreeBSD has no cgroups", "name a jail with --jail"))
            }
            (Self::Jail, true) => {
                Err(Error::unavailable(&what, "Linux has no jails", "name a cgroup with --cgroup"))
            }
        }
    }

    /// The one that is called `name`.
    pub fn find(self, name: &str) -> Result<Found> {
        let mut found = self.matching(name)?;
        let cause = match (found.len(), self) {
            (1, _) => return Ok(found.remove(0)),
            (0, Self::Cgroup) => "there is none of that name; /proc/PID/cgroup has a process's",
            (0, Self::Jail) => "there is none of that name; `jls name` lists them",
            _ => "several have such a name; give one",
        };
        Err(Error::new(ErrorKind::NoProcess, format!("bad {} \"{name}\"", self.word()), cause))
    }
}

/// Where the hierarchy that has perf_event is mounted. It is version 2's unless version 1 has taken it.
fn hierarchy() -> Option<PathBuf> {
    let mounts = std::fs::read("/proc/mounts").ok()?;
    let mounts = String::from_utf8_lossy(&mounts);
    let place = |line: &str| match Vec::from_iter(line.split(' '))[..] {
        [_, place, "cgroup", options, ..] if options.split(',').any(|it| it == "perf_event") => {
            Some((1, place.into()))
        }
        [_, place, "cgroup2", ..] => Some((2, place.into())),
        _ => None,
    };
    mounts.lines().filter_map(place).min_by_key(|&(version, _)| version).map(|(_, place)| place)
}

fn cgroups(name: &str) -> Option<Vec<Found>> {
    let root = hierarchy()?;
    let path = Path::new(name);
    let inside = path.strip_prefix(&root).or_else(|_| path.strip_prefix("/")).unwrap_or(path);
    let path = PathBuf::from_iter(root.join(inside).components());
    let paths = match path.file_name().and_then(|last| last.to_str()?.strip_suffix('*')) {
        Some(start) => {
            let entries = path.parent()?.read_dir().into_iter().flatten().flatten();
            let is_wanted = |it: &std::fs::DirEntry| {
                it.file_name().as_encoded_bytes().starts_with(start.as_bytes())
            };
            entries.filter(is_wanted).map(|it| it.path()).collect()
        }
        None => Vec::from_iter((!name.is_empty()).then(|| path.clone())),
    };
    let found = |path: PathBuf| {
        let instance = path.metadata().ok().filter(|it| it.is_dir())?.ino();
        let name = format!("/{}", path.strip_prefix(&root).ok()?.display());
        Some(Found { kind: Kind::Cgroup, name, service: Service::Cgroup(path), instance })
    };
    Some(paths.into_iter().filter_map(found).collect())
}

/// As for jexec(8), a jail's id is as good as its name.
fn jails(name: &str) -> Vec<Found> {
    let all = std::iter::successors(jail_after(0), |(id, _)| jail_after(*id));
    let is_wanted = |(id, its): &(u32, String)| match name.strip_suffix('*') {
        Some(start) => its.starts_with(start),
        None => its == name || name.parse() == Ok(*id),
    };
    let found = |(id, name): (u32, String)| Found {
        kind: Kind::Jail,
        name,
        service: Service::Jail(id),
        instance: id.into(),
    };
    all.filter(is_wanted).map(found).collect()
}

/// The id and the name of the jail that comes after `last`.
#[cfg(target_os = "freebsd")]
fn jail_after(mut last: u32) -> Option<(u32, String)> {
    let (mut key, mut wanted, mut name) = (*b"lastjid\0", *b"name\0", [0u8; 256]);
    let piece = |bytes: &mut [u8]| libc::iovec {
        iov_base: bytes.as_mut_ptr().cast(),
        iov_len: bytes.len(),
    };
    let last = libc::iovec { iov_base: (&raw mut last).cast(), iov_len: size_of::<u32>() };
    let mut pieces = [piece(&mut key), last, piece(&mut wanted), piece(&mut name)];
    // SAFETY: each piece is a buffer of its length that outlives the call.
    let id = unsafe { libc::jail_get(pieces.as_mut_ptr(), 4, 0) }.try_into().ok()?;
    Some((id, std::ffi::CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned()))
}

#[cfg(not(target_os = "freebsd"))]
fn jail_after(_: u32) -> Option<(u32, String)> {
    None
}
