//! What the machine can count, and the perf events that count it.

pub(crate) mod energy;
pub(crate) mod features;
pub(crate) mod machine;
pub(crate) mod meter;
pub(crate) mod soft;
