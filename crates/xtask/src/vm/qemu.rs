//! Booting a guest to a single-user shell. It has no network, and its disks keep no change.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::{Arg, ArgMatches, value_parser};

use super::console::Console;
use crate::toolchain::run;

pub enum System {
    Image(PathBuf),
    Direct { kernel: PathBuf, root: PathBuf },
}

#[derive(Clone, Copy)]
pub enum Cpus {
    Two,
    /// Two that say they are Intel's, for which the kernel keeps user mode's page tables apart.
    TwoIsolated,
    /// One CPU, whose TSC counts instructions and so repeats from run to run.
    OneCountingInstructions,
}

fn drive(path: &Path) -> Result<String> {
    let mut magic = [0; 4];
    std::fs::File::open(path)?.read_exact(&mut magic)?;
    let format = if &magic == b"QFI\xFB" { "qcow2" } else { "raw" };
    Ok(format!(
        "if=virtio,snapshot=on,format={format},file={}",
        path.display().to_string().replace(',', ",,")
    ))
}

impl System {
    pub fn arguments() -> [Arg; 3] {
        let path = |name: &'static str, help| {
            Arg::new(name)
                .long(name)
                .value_name("PATH")
                .value_parser(value_parser!(PathBuf))
                .help(help)
        };
        [
            path("image", "A bootable disk image, raw or qcow2. It is not changed")
                .conflicts_with("kernel"),
            path("kernel", "A kernel that QEMU can boot directly").requires("root"),
            path("root", "The directory tree to give that kernel as its root").requires("kernel"),
        ]
    }

    pub fn from_matches(matches: &ArgMatches) -> Result<Option<Self>> {
        let path = |name| {
            let path: Option<&PathBuf> = matches.get_one(name);
            ensure!(path.is_none_or(|path| path.exists()), "--{name}: {path:?} does not exist");
            Ok(path.cloned())
        };
        let direct =
            path("kernel")?.zip(path("root")?).map(|(kernel, root)| Self::Direct { kernel, root });
        Ok(path("image")?.map(Self::Image).or(direct))
    }

    /// The disk to boot from, made from the root directory if need be.
    pub fn disk(&self, work: &Path) -> Result<PathBuf> {
        match self {
            Self::Image(image) => Ok(image.clone()),
            Self::Direct { root, .. } => {
                let disk = work.join("root.img");
                let mut makefs = Command::new("makefs");
                makefs.args(["-t", "cd9660", "-o", "rockridge"]).arg(&disk).arg(root);
                run(&mut makefs, "it needs Debian's makefs").map(|_| disk)
            }
        }
    }

    pub fn boot(
        &self,
        disk: &Path,
        payload: &Path,
        cpus: Cpus,
        la57: bool,
        echo: bool,
    ) -> Result<Console> {
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.args("-accel tcg -m 2G -nic none -no-reboot -nographic -monitor none".split(' '));
        qemu.args(match cpus {
            Cpus::Two | Cpus::TwoIsolated => ["-smp", "2"],
            Cpus::OneCountingInstructions => ["-icount", "shift=0,sleep=off"],
        });
        let vendor = if matches!(cpus, Cpus::TwoIsolated) { ",vendor=GenuineIntel" } else { "" };
        qemu.args(["-cpu", &format!("qemu64{vendor}{}", if la57 { ",la57=on" } else { "" })]);
        qemu.args(["-drive", &drive(disk)?, "-drive", &drive(payload)?]);
        if let Self::Direct { kernel, .. } = self {
            qemu.arg("-kernel")
                .arg(kernel)
                .args(["-append", "-s vfs.root.mountfrom=cd9660:/dev/vtbd0"]);
        }

        let mut console = Console::start(&mut qemu, echo)?;
        if let Self::Image(_) = self {
            // The firmware copies the loader's menu to the serial port. Escape leaves it.
            console.expect("Autoboot in")?;
            console.send("\x1b")?;
            for command in ["set console=comconsole\r", "boot -s\r"] {
                console.expect("OK ")?;
                console.send(command)?;
            }
        }
        console.expect("RETURN for /bin/sh:")?;
        console.send("\r")?;
        console.expect("# ")?;
        Ok(console)
    }
}
