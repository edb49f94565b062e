//! A guest with our files in it.

use std::fs::File;
use std::path::PathBuf;

use anyhow::Result;

use super::console::Console;
use super::qemu::{Cpus, System};
use crate::arch::Arch;
use crate::toolchain::Toolchain;

pub struct Booter {
    pub arch: Arch,
    system: System,
    disk: PathBuf,
    payload: PathBuf,
    /// Whether the guest is to have five levels of paging.
    pub la57: bool,
}

impl Booter {
    /// Puts `files`, each with its name in the guest, into an archive that the guest reads as a disk.
    pub fn new(tools: &Toolchain, system: System, files: Vec<(String, PathBuf)>) -> Result<Self> {
        let payload = tools.work.join("payload.tar");
        let mut archive = tar::Builder::new(File::create(&payload)?);
        archive.mode(tar::HeaderMode::Deterministic);
        // The linker leaves holes in programs, and not every tar knows GNU's format for those.
        archive.sparse(false);
        for (name, path) in files {
            archive.append_path_with_name(path, name)?;
        }
        // The guest's tar reads whole blocks.
        let file = archive.into_inner()?;
        file.set_len(file.metadata()?.len().next_multiple_of(1 << 20))?;
        Ok(Self {
            arch: tools.arch,
            disk: system.disk(&tools.work, &payload)?,
            system,
            payload,
            la57: false,
        })
    }

    /// Boots to a shell beside the files, and the modules for its release. With `echo`, all that
    /// the guest prints is copied to our output.
    pub fn boot(&self, cpus: Cpus, echo: bool) -> Result<Console> {
        let mut console =
            self.system.boot(self.arch, &self.disk, &self.payload, cpus, self.la57, echo)?;
        console.shell(
            "export PATH=/sbin:/bin:/usr/sbin:/usr/bin PMC_TEST_BIN=/tmp/bin PMC_TEST_GUEST=1",
        )?;
        if let System::Linux { .. } = self.system {
            console.shell("busybox mount -t proc proc /proc && busybox --install -s")?;
            console.shell("mount -t sysfs sysfs /sys && mount -t devtmpfs dev /dev")?;
            console.shell("mkdir /tmp/bin && cd /tmp/bin && tar -xf /payload.tar")?;
            return Ok(console);
        }
        console.shell(
            "mount -t tmpfs tmpfs /tmp && mkdir /tmp/bin && cd /tmp/bin && tar -xf /dev/vtbd1",
        )?;
        console.shell("cp $(($(sysctl -n kern.osreldate) / 100000))/*.ko .")?;
        if self.la57 {
            console.shell("test $(sysctl -n vm.pmap.la57) = 1")?;
        }
        Ok(console)
    }
}
