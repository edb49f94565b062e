//! The files of `-g`, and `-M`'s list of them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::unistd::{AccessFlags, access};
use pmc_cli::{Context, Result};
use pmc_profile::Profile;

use crate::message::warn;
use crate::output::file::check_not_program;

pub fn check(directory: &Path) -> Result<()> {
    (access(directory, AccessFlags::W_OK).map_err(io::Error::from))
        .context(format_args!("cannot write the files of -g under \"{}\"", directory.display()))
}

pub fn write(profile: &Profile<'_>, directory: &Path, is_wide: bool, quiet: bool) -> Result<()> {
    for gmon in profile.gmons() {
        let home = directory.join(&gmon.directory);
        let path = home.join(&gmon.name);
        check_not_program(&path)?;
        let write = || {
            fs::create_dir_all(&home)?;
            // The log chose this name, and the user did not.
            let mut options = File::options();
            options.write(true).create(true).truncate(true).custom_flags(libc::O_NOFOLLOW);
            let mut out = BufWriter::new(options.open(&path)?);
            gmon.write(is_wide, &mut out).and_then(|()| out.flush())
        };
        write().context(format_args!("cannot write to \"{}\"", path.display()))?;
        if gmon.overflows() && !is_wide && !quiet {
            warn(format_args!(
                "\"{}\" has counts that stop at 65535; add -e, which only FreeBSD's gprof reads, or raise -n",
                path.display()
            ));
        }
    }
    Ok(())
}

pub fn write_map(profile: &Profile<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut lines = BTreeMap::<_, String>::new();
    for gmon in profile.gmons() {
        let samples = format!(" {}/{}", gmon.directory, gmon.samples());
        lines.entry((gmon.binary, gmon.name)).or_default().push_str(&samples);
    }
    writeln!(out, "MAP:")?;
    lines.iter().try_for_each(|((binary, name), samples)| {
        writeln!(out, " \"{binary}\" => \"{name}\"{samples}")
    })
}
