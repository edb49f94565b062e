//! Keeping a process from exiting while the driver looks at it.

use core::ops::Deref;
use core::ptr::NonNull;

use pmc_abi::rules::Refusal;

use crate::support::List;
use crate::{Kernel, Pid, Result, Sleepable};

/// A process that cannot reach its exit hook.
///
/// Invariant: this has one of the kernel's holds on it.
pub(crate) struct Held<K: Kernel>(NonNull<K::Process>);

impl<K: Kernel> Held<K> {
    /// Holds process `pid`, or the caller for 0.
    pub fn find(cx: &mut Sleepable, pid: Pid) -> Result<Self> {
        let pid = if pid == 0 { K::current_pid() } else { pid };
        K::hold(cx, pid).map(Self).ok_or(Refusal::NoSuchProcess)
    }

    /// Visits this process and, if asked to, its descendants. The second argument of
    /// `visit` says whether it has the first.
    ///
    /// A process is visited before its children are listed. So a child that is forked meanwhile is
    /// either on that list, or goes through the fork hook after the visit.
    pub fn walk(
        self,
        cx: &mut Sleepable,
        descendants: bool,
        mut visit: impl FnMut(&mut Sleepable, &K::Process, bool) -> Result<()>,
    ) -> Result<()> {
        visit(cx, &self, true)?;
        let mut waiting = List::<K, Self>::new();
        let mut next = descendants.then_some(self);
        while let Some(parent) = next {
            let mut result = Ok(());
            K::hold_children(cx, &parent, &mut |cx, child| {
                result = result.and(waiting.push(cx, Self(child)));
            });
            result?;
            next = waiting.take(|_| true);
            if let Some(child) = &next {
                visit(cx, child, false)?;
            }
        }
        Ok(())
    }
}

impl<K: Kernel> Deref for Held<K> {
    type Target = K::Process;

    fn deref(&self) -> &K::Process {
        // SAFETY: by the invariant, the process is held, so its record stays put.
        unsafe { self.0.as_ref() }
    }
}

impl<K: Kernel> Drop for Held<K> {
    fn drop(&mut self) {
        // SAFETY: by the invariant, this has a hold.
        unsafe { K::unhold(self.0) };
    }
}
