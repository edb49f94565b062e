//! Booting a guest to a single-user shell. It has no network, and its disks keep no change.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::{Arg, ArgMatches, value_parser};

use super::console::Console;
use crate::arch::Arch;
use crate::toolchain::run;

pub enum System {
    Image(PathBuf),
    Direct {
        kernel: PathBuf,
        root: PathBuf,
    },
    /// The root becomes its initramfs.
    Linux {
        kernel: PathBuf,
        root: PathBuf,
    },
}

#[derive(Clone, Copy)]
pub enum Cpus {
    Two,
    /// Two that say they are Intel's, for which the kernel keeps user mode's page tables apart.
    TwoIsolated,
    /// One CPU, whose clock counts instructions and so repeats from run to run.
    OneCountingInstructions,
    /// The same, as a Cortex-A57, whose counters have 32 bits.
    OneWithNarrowCounters,
    /// The same with virtualisation, for which an arm64 kernel runs at EL2.
    OneAtEl2,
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
    pub fn arguments() -> [Arg; 4] {
        let path = |name: &'static str, help| {
            Arg::new(name)
                .long(name)
                .value_name("PATH")
                .value_parser(value_parser!(PathBuf))
                .help(help)
        };
        [
            Arch::argument("The guest's architecture"),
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
        ensure!(
            path("image")?.is_none() || Arch::from_matches(matches) == Arch::Amd64,
            "an arm64 guest boots without firmware: give --kernel and --root"
        );
        Ok(path("image")?.map(Self::Image).or(direct))
    }

    /// The disk to boot from, made from the root directory if need be.
    pub fn disk(&self, work: &Path, payload: &Path) -> Result<PathBuf> {
        match self {
            Self::Image(image) => Ok(image.clone()),
            Self::Linux { root, .. } => {
                let (disk, mut bsdtar) = (work.join("initramfs"), Command::new("bsdtar"));
                bsdtar.args(["--format", "newc", "-cf"]).arg(&disk).arg("-C").arg(root).arg(".");
                bsdtar.arg("-C").arg(work).arg(payload.file_name().unwrap_or_default());
                run(&mut bsdtar, "it needs Debian's libarchive-tools").map(|_| disk)
            }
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
        arch: Arch,
        disk: &Path,
        payload: &Path,
        cpus: Cpus,
        la57: bool,
        echo: bool,
    ) -> Result<Console> {
        let mut qemu = Command::new(format!("qemu-system-{}", arch.cpu()));
        qemu.args("-accel tcg -m 2G -nic none -no-reboot -nographic -monitor none".split(' '));
        qemu.args(match cpus {
            Cpus::Two | Cpus::TwoIsolated => ["-smp", "2"],
            _ => ["-icount", "shift=0,sleep=off"],
        });
        let vendor = if matches!(cpus, Cpus::TwoIsolated) { ",vendor=GenuineIntel" } else { "" };
        // QEMU's own algorithm for pointer authentication is far quicker than the standard one.
        let machine = match (arch, cpus) {
            (Arch::Amd64, _) => {
                &format!("-cpu qemu64{vendor}{}", if la57 { ",la57=on" } else { "" })
            }
            (_, Cpus::OneWithNarrowCounters) => "-M virt,gic-version=3 -cpu cortex-a57",
            (_, Cpus::OneAtEl2) => {
                "-M virt,gic-version=3,virtualization=on -cpu max,pauth-impdef=on"
            }
            _ => "-M virt,gic-version=3 -cpu max,pauth-impdef=on",
        };
        qemu.args(machine.split(' '));
        if let Self::Linux { kernel, .. } = self {
            qemu.arg("-kernel").arg(kernel).arg("-initrd").arg(disk);
            qemu.args(["-append", "console=ttyAMA0 quiet norandmaps rdinit=/bin/sh"]);
            let mut console = Console::start(&mut qemu, echo)?;
            return console.expect("# ").map(|_| console);
        }
        qemu.args(["-drive", &drive(disk)?, "-drive", &drive(payload)?]);
        if let Self::Direct { kernel, .. } = self {
            let prefix = if arch == Arch::Arm64 { "FreeBSD: " } else { "" };
            let options = format!("{prefix}-s vfs.root.mountfrom=cd9660:/dev/vtbd0");
            qemu.arg("-kernel").arg(kernel).args(["-append", &options]);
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
