//! Making a hardware counter overflow once per period, while its count goes on rising.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicI64, AtomicU64, compiler_fence};

use super::ops::{Pace, Unfinished};

/// The most that a register is set short of overflow. A 32-bit write can do that, even rounded up.
/// A longer period takes several overflows.
const STRIDE_MAX: i64 = i32::MAX as i64;

/// One register of `width` bits.
pub struct Register<R, W> {
    pub width: u32,
    pub read: R,
    pub write: W,
}

impl<R: Fn() -> u64, W: Fn(u64)> Register<R, W> {
    fn signed(&self, value: u64) -> i64 {
        let unused = 64u32.wrapping_sub(self.width);
        value.wrapping_shl(unused).cast_signed().wrapping_shr(unused)
    }
}

/// One counter's state, which its own CPU and that CPU's NMI handler share.
#[derive(Default)]
pub struct Sampler {
    /// The count minus the register. Reloading the register changes this, so the count never jumps.
    bias: AtomicU64,
    /// The count at which the next sample is due.
    next: AtomicU64,
    /// 0 unless it is armed. The handler leaves the other fields alone while this is 0.
    period: AtomicU64,
    /// How many events after the overflow a sample is taken.
    lag: AtomicI64,
    /// These are from [`Strides`].
    least: AtomicI64,
    low_bits: AtomicI64,
}

/// How far from its overflow a register may be set. Some CPUs miscount if it is too near. That can
/// make one sample late, but the next is still on time.
#[derive(Clone, Copy, Default)]
pub struct Strides {
    pub least: i64,
    /// The bits that must be clear.
    pub low_bits: i64,
}

impl Sampler {
    /// The count, whatever an NMI does to the register meanwhile.
    #[inline]
    pub fn count(&self, read: impl Fn() -> u64) -> u64 {
        loop {
            let bias = self.bias.load(Relaxed);
            compiler_fence(SeqCst);
            let value = read();
            compiler_fence(SeqCst);
            if self.bias.load(Relaxed) == bias {
                return value.wrapping_add(bias);
            }
        }
    }

    pub fn is_armed(&self) -> bool {
        self.period.load(SeqCst) != 0
    }

    /// Sets how many events after the overflow a sample is taken, and what strides the hardware can
    /// take. It must not be armed.
    pub fn prepare(&self, lag: i64, strides: Strides) {
        self.lag.store(lag, Relaxed);
        self.least.store(strides.least, Relaxed);
        self.low_bits.store(strides.low_bits, Relaxed);
    }

    /// Takes note that the register now holds `value` and the count is `count`.
    pub fn rebase(&self, count: u64, value: u64) {
        self.bias.store(count.wrapping_sub(value), Relaxed);
    }

    /// Sets the register to overflow when the next sample is due, or at once if that has passed.
    pub fn reload(&self, register: &Register<impl Fn() -> u64, impl Fn(u64)>, count: u64) {
        let left = register.signed(self.next.load(Relaxed).wrapping_sub(count));
        self.load(register, count, left.wrapping_sub(self.lag.load(Relaxed)).clamp(1, STRIDE_MAX));
    }

    /// Sets the register to overflow after `stride` events.
    #[inline(always)]
    fn load(&self, register: &Register<impl Fn() -> u64, impl Fn(u64)>, count: u64, stride: i64) {
        let low_bits = self.low_bits.load(Relaxed);
        let stride = stride.max(self.least.load(Relaxed)).wrapping_add(low_bits) & !low_bits;
        let value = stride.wrapping_neg().cast_unsigned()
            & u64::MAX.wrapping_shr(64u32.wrapping_sub(register.width));
        (register.write)(value);
        self.rebase(count, value);
    }

    pub fn arm(
        &self,
        register: &Register<impl Fn() -> u64, impl Fn(u64)>,
        first: u64,
        period: u64,
    ) {
        let count = self.count(&register.read);
        self.next.store(count.wrapping_add(first), Relaxed);
        self.reload(register, count);
        self.period.store(period, SeqCst);
    }

    /// How many periods have ended by `count`. It moves `next` past all of them.
    fn ended_periods(
        &self,
        register: &Register<impl Fn() -> u64, impl Fn(u64)>,
        count: u64,
        period: u64,
    ) -> u64 {
        let behind = u64::try_from(register.signed(count.wrapping_sub(self.next.load(Relaxed))));
        let due =
            behind.ok().and_then(|behind| behind.checked_div(period)).map_or(0, |more| more + 1);
        self.next.store(self.next.load(Relaxed).wrapping_add(due.wrapping_mul(period)), Relaxed);
        due
    }

    /// Whether it needs [`serve`](Self::serve). This goes by the register, which is small and
    /// positive after an overflow even where no status bit says so.
    pub fn has_overflowed(&self, register: &Register<impl Fn() -> u64, impl Fn(u64)>) -> bool {
        self.is_armed() && {
            let value = (register.read)();
            let count = value.wrapping_add(self.bias.load(Relaxed));
            let lag = self.lag.load(Relaxed);
            register.signed(value) >= lag
                || (lag == 0 && register.signed(count.wrapping_sub(self.next.load(Relaxed))) >= 0)
        }
    }

    /// Reloads it, and returns how many samples are due. The events since the overflow count
    /// towards the next.
    pub fn serve(&self, register: &Register<impl Fn() -> u64, impl Fn(u64)>, pace: Pace) -> u64 {
        let count = self.count(&register.read);
        let due = self.ended_periods(register, count, self.period.load(Relaxed));
        match pace {
            Pace::EachPeriod => self.reload(register, count),
            Pace::Throttled => self.load(register, count, STRIDE_MAX),
        }
        due
    }

    /// Ends the sampling of a counter that has stopped.
    pub fn disarm(&self, register: &Register<impl Fn() -> u64, impl Fn(u64)>) -> Unfinished {
        let period = self.period.swap(0, SeqCst);
        let count = self.count(&register.read);
        let due = self.ended_periods(register, count, period);
        let left = register.signed(self.next.load(Relaxed).wrapping_sub(count)).cast_unsigned();
        let owes_interrupt =
            due > 0 || register.signed((register.read)()) >= self.lag.load(Relaxed);
        Unfinished { due, left, owes_interrupt }
    }
}
