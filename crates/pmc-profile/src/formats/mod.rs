//! The reports. Each adds its methods to [`Profile`](crate::Profile).

mod annotation;
mod branches;
mod callgraph;
mod calltree;
mod counts;
pub(crate) mod energy;
mod folded;
pub(crate) mod gmon;
mod overflows;
mod pprof;
mod table;
pub(crate) mod top;
