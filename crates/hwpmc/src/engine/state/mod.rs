//! What the driver remembers: counters, the processes that own them, and their targets.

mod counter;
mod encodings;
mod energy;
mod held;
mod logging;
mod needs;
mod objects;
mod options;
mod process;
mod sampling;
mod table;
mod thread;

pub(crate) use encodings::Encodings;
pub(crate) use energy::EnergyAccounts;
pub(crate) use held::Held;
pub(crate) use logging::Logged;
pub(crate) use needs::Needs;
pub(crate) use objects::{
    Attachment, Control, Counter, HIDE_KERNEL, Jail, OpenLog, Process, Registry, Target,
    ThreadScope,
};
pub(crate) use options::{SampleOptions, TALLIED, Tally};
pub(crate) use process::find;
pub(crate) use sampling::Sampling;
pub(crate) use table::Processes;
pub(crate) use thread::{Confinement, has_room};
