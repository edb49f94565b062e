//! Which requests are refused, as pure functions that the driver and the Linux back end share.

mod features;
mod progress;
mod refusal;
mod request;
mod rows;
mod x86;

pub use features::{check_features, reveals_energy};
pub use progress::{Progress, Start};
pub use refusal::Refusal;
pub use request::{
    Cpus, check_allocate, check_caps, check_count, check_target, check_thread_scope, check_value,
    writes_to_log,
};
pub use rows::{Relation, Rows, members, row_bit};
pub use x86::{is_shared, reveals_others};
