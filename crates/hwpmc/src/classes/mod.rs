//! The class ops table. A new class is a module here and a line in [`Classes::probe`].

mod ops;
mod soft;
mod table;
mod tsc;

pub use ops::{ClassInfo, ClassOps, Config, RowName};
pub use table::Classes;
pub(crate) use table::Entry;

use crate::{Machine, Result, Sleepable};

impl<M: Machine> Classes<M> {
    /// Registers each class whose hardware is there. Rows are numbered in this order, and stock's
    /// library expects SOFT to come first.
    pub fn probe(cx: &mut Sleepable) -> Result<Self> {
        let mut classes = Self::empty();
        classes.register(cx, soft::Soft::<M>::probe)?;
        classes.register(cx, tsc::Tsc::<M>::probe)?;
        Ok(classes)
    }
}
