//! The architectures that the project is built for.

use clap::{Arg, ArgMatches};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arch {
    Amd64,
    Arm64,
}

impl Arch {
    pub const ALL: [Self; 2] = [Self::Amd64, Self::Arm64];

    pub fn argument(help: &'static str) -> Arg {
        let names = Self::ALL.map(Self::name);
        Arg::new("arch").long("arch").value_parser(names).default_value(names[0]).help(help)
    }

    pub fn from_matches(matches: &ArgMatches) -> Self {
        let name = matches.get_one::<String>("arch").map(String::as_str);
        Self::ALL.into_iter().find(|arch| Some(arch.name()) == name).unwrap_or(Self::Amd64)
    }

    /// What FreeBSD calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// What compilers and QEMU call it.
    pub fn cpu(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// Rust's target for the kernel, which `kmod/kernel.toml` has flags for.
    pub fn kernel_target(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64-unknown-none",
            Self::Arm64 => "aarch64-unknown-none-softfloat",
        }
    }

    /// What FreeBSD's makefiles add for a module's C.
    pub fn kernel_flags(self) -> &'static str {
        match self {
            Self::Amd64 => "-fno-pic -mcmodel=kernel -mno-red-zone",
            Self::Arm64 => {
                "-fPIC -ffixed-x18 -mbranch-protection=standard -mno-outline-atomics -mno-omit-leaf-frame-pointer"
            }
        }
    }
}
