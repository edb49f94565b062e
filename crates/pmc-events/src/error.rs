//! Why a specifier names nothing that can be counted.

use std::path::{Path, PathBuf};

use pmc_abi::Class;

use crate::Cpu;

/// Why a specifier or a CPU id was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No event has the name.
    #[error("no event has that name; {}`pmccontrol -L` lists them", did_you_mean(.nearest.as_deref()))]
    Unknown {
        /// The closest name, if any is close.
        nearest: Option<String>,
    },
    /// The specifier is not well formed.
    #[error("{0}")]
    Syntax(String),
    /// The name is a software event of another kernel.
    #[error("this kernel has no such software event; `pmccontrol -L` lists what it has")]
    NotInThisKernel,
    /// The name is a hardware event, and the CPU has none that means the same.
    #[error(
        "it needs a hardware counter that this CPU does not offer; `pmccontrol -L` lists what can be counted"
    )]
    NotOnThisCpu,
    /// The name is an alias whose event differs between models, and the CPU's table was not found.
    #[error(
        "its encoding is in this CPU's event table, which is not installed; get it with `pmccontrol --fetch-events`"
    )]
    AliasNeedsTable,
    /// The event's class cannot honour a qualifier.
    #[error("class {class} cannot honour the qualifier \"{qualifier}\"; leave it out")]
    Qualifier {
        /// The event's class.
        class: Class,
        /// The qualifier's name.
        qualifier: &'static str,
    },
    /// No event has the name, and no table of the vendor's names was found for the CPU.
    #[error(
        "no event has that name; {}there is no event table for {cpu}{}: get it with `pmccontrol \
         --fetch-events`, or set PMC_EVENTS_DIR to a directory that has it, or give the encoding \
         as event=N",
        did_you_mean(.nearest.as_deref()),
        in_directories(.searched)
    )]
    NoTable {
        /// The CPU.
        cpu: Cpu,
        /// The directories that were searched.
        searched: Vec<PathBuf>,
        /// The closest name, if any is close.
        nearest: Option<String>,
    },
    /// No built-in event has the name, and the table that might have it is damaged.
    #[error(
        "no built-in event has that name; {}this CPU's event table is damaged, so repair or \
         replace it: {}",
        did_you_mean(.nearest.as_deref()),
        .problems.join("; ")
    )]
    DamagedTable {
        /// Each damaged file, with the place and the fault.
        problems: Vec<String>,
        /// The closest name, if any is close.
        nearest: Option<String>,
    },
    /// The CPU's table has the name, in an entry that cannot be read.
    #[error(
        "its entry in the table cannot be used: {0}; repair it, or give the encoding as event=N"
    )]
    UnusableEntry(String),
    /// The event belongs to a unit outside the cores: the uncore, the L3 cache or the data fabric.
    #[error(
        "its counter is outside the cores (uncore, L3 or data fabric), and cannot be counted here by \
         that name; `pmccontrol -L` lists what can be counted"
    )]
    Outside {
        /// The same event as `PMU/TERMS/`, if Linux can count it.
        on_linux: Option<String>,
    },
    /// The CPU has the event, but counting it as the others are counted would give a wrong number.
    #[error("{reason}; `pmccontrol -L` lists what can be counted")]
    Unsupported {
        /// What the event needs.
        reason: &'static str,
    },
    /// The text is not a CPU id.
    #[error(
        "{0:?} is not a CPU id; give the vendor (GenuineIntel, AuthenticAMD or HygonGenuine), the \
         family in decimal, the model in hex and, if you like, the stepping, as in \
         GenuineIntel-6-5E or AuthenticAMD-25-11-1, or give an Arm core's MIDR, as in 0x410fd0c0, \
         or \"beri\""
    )]
    CpuId(String),
}

impl Error {
    /// The error for event `name` of the table in `file`, whose entry has this fault.
    pub(crate) fn unusable(file: &Path, name: &str, fault: &str) -> Self {
        Self::UnusableEntry(format!("{}: event {name}, {fault}", file.display()))
    }
}

fn did_you_mean(nearest: Option<&str>) -> String {
    nearest.map(|name| format!("did you mean \"{name}\"? ")).unwrap_or_default()
}

fn in_directories(directories: &[PathBuf]) -> String {
    let names: Vec<_> = directories.iter().map(|path| path.display().to_string()).collect();
    if names.is_empty() { String::new() } else { format!(" in {}", names.join(" or ")) }
}
