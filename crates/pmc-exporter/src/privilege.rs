//! Giving up root's privilege once the counters are open.

use std::io;

use nix::unistd::{User, geteuid, setgid, setgroups, setuid};

use crate::options::Options;

const NOBODY: u32 = 65534;

/// Keeps only what later work needs: on Linux `CAP_PERFMON` for the cgroups that are yet to come. Jails
/// and profiles need root.
pub fn give_up(options: &Options) -> io::Result<()> {
    let counts_later = !options.chosen.services.is_empty();
    if !geteuid().is_root() {
        return Ok(());
    } else if options.has_profiles || counts_later && cfg!(target_os = "freebsd") {
        pmc_cli::warn(crate::TOOL, "staying root, which --profiles and --jail need");
        return Ok(());
    }
    let named = User::from_name(&options.user).ok().flatten().map(|it| (it.uid, it.gid));
    // A jail or a container need not have a list of users.
    let number = options.user.parse().ok().or((options.user == "nobody").then_some(NOBODY));
    let (uid, gid) = named.or(number.map(|id| (id.into(), id.into()))).ok_or_else(|| {
        io::Error::other(format!("there is no user \"{}\"; name one with --user", options.user))
    })?;
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_no_new_privs().and(nix::sys::prctl::set_keepcaps(counts_later))?;
    setgroups(&[gid]).and_then(|()| setgid(gid)).and_then(|()| setuid(uid))?;
    #[cfg(target_os = "linux")]
    if counts_later {
        keep_only_perfmon()?;
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn keep_only_perfmon() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const CAP_PERFMON: u32 = 38;
    // The effective, permitted and inheritable sets, for the low 32 capabilities and then the rest.
    let (mut header, mut sets) = ([VERSION_3, 0], [[0u32; 3]; 2]);
    // SAFETY: the header and the two triples are what version 3 of both calls takes.
    let result = unsafe {
        libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets);
        let kept = sets[1][1] & 1 << (CAP_PERFMON - 32);
        libc::syscall(libc::SYS_capset, &raw mut header, [[0, 0, 0], [kept, kept, 0]].as_ptr())
    };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}
