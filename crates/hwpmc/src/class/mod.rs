//! What a class of counters is to the engine: its operations, and the table that holds them.

mod ops;
mod payload;
mod sampler;
mod table;

pub(crate) use ops::first_row;
pub use ops::{
    ClassInfo, ClassOps, Config, Exposure, Hit, KindEncoding, Pace, RowName, Unfinished,
};
pub use payload::{BranchRecords, EnergyMeter, PreciseRecord};
pub(crate) use sampler::{Register, Sampler, Strides};
pub(crate) use table::{ClassRef, Entry};
pub use table::{Classes, Probe};
