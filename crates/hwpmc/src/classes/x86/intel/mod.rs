//! Intel's architectural performance monitoring, versions 2 to 5: the programmable counters (IAP)
//! and the fixed ones (IAF), which share each core's global registers.

mod branches;
mod constraints;
mod cores;
mod erratum;
mod features;
mod fixed;
mod lbr;
mod overflow;
mod pebs;
mod placement;
mod precise;
mod probe;
mod programmable;
mod shares;
mod siblings;
mod store;

pub(super) use fixed::Fixed;
pub(super) use probe::probe;
pub(super) use programmable::Programmable;
