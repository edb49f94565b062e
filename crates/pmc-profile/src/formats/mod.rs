//! The reports. Each adds its methods to [`Profile`](crate::Profile).

mod annotation;
mod branches;
pub(crate) mod by;
mod callgraph;
mod calltree;
mod counts;
pub(crate) mod difference;
pub(crate) mod energy;
mod firefox;
mod folded;
pub(crate) mod gmon;
mod overflows;
mod pprof;
mod source;
mod table;
pub(crate) mod top;
