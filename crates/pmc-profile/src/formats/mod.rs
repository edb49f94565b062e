//! The reports. Each adds its methods to [`Profile`](crate::Profile).

mod annotation;
mod callgraph;
mod calltree;
mod folded;
pub(crate) mod gmon;
mod pprof;
pub(crate) mod top;
