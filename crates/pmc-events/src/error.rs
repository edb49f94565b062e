//! Why a specifier names nothing that can be counted.

use pmc_abi::Class;

/// Why a specifier was refused.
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
    /// The event's class cannot honour a qualifier.
    #[error("class {class} cannot honour the qualifier \"{qualifier}\"; leave it out")]
    Qualifier {
        /// The event's class.
        class: Class,
        /// The qualifier's name.
        qualifier: &'static str,
    },
}

fn did_you_mean(nearest: Option<&str>) -> String {
    nearest.map(|name| format!("did you mean \"{name}\"? ")).unwrap_or_default()
}
