//! The core library, with atomics and cells that loom watches. A crate that depends on this one by the
//! name `core` can be model-checked with no change to its sources.
//!
//! Each use of those is also a step: a place where a test may interrupt the code.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

#[doc(no_inline)]
pub use core::*;

std::thread_local! {
    // Loom runs all its threads on one of the host's.
    static STEP: Cell<fn(usize)> = const { Cell::new(|_| {}) };
    static RAW_SLICES: RefCell<HashMap<usize, loom::cell::UnsafeCell<()>>> = RefCell::default();
}

/// Begins an execution, in which `step` is called before each access, with its address.
pub fn begin(step: fn(usize)) {
    STEP.set(step);
    RAW_SLICES.take();
}

fn step<T>(at: *const T) {
    STEP.get()(at.addr());
}

/// Cells.
pub mod cell {
    #[doc(no_inline)]
    pub use core::cell::*;

    /// A cell of which each use must be ordered after the last.
    pub struct UnsafeCell<T>(loom::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        /// Makes one.
        pub fn new(value: T) -> Self {
            Self(loom::cell::UnsafeCell::new(value))
        }

        /// Counts as a write.
        pub fn get(&self) -> *mut T {
            crate::step(self);
            self.0.with_mut(|value| value)
        }
    }
}

/// Pointers.
pub mod ptr {
    #[doc(no_inline)]
    pub use core::ptr::*;

    /// Counts as a write of the first item. The driver reaches its rings through this.
    pub fn slice_from_raw_parts_mut<T>(first: *mut T, len: usize) -> *mut [T] {
        crate::step(first);
        crate::RAW_SLICES
            .with_borrow_mut(|slices| slices.entry(first.addr()).or_default().with_mut(|_| {}));
        core::ptr::slice_from_raw_parts_mut(first, len)
    }
}

/// Synchronisation.
pub mod sync {
    /// Atomics. Every use of a number must be ordered before its drop.
    pub mod atomic {
        #[doc(no_inline)]
        pub use core::sync::atomic::{Ordering, compiler_fence};

        #[doc(no_inline)]
        pub use loom::sync::atomic::fence;

        /// One of loom's atomics, each use of which is a step.
        #[derive(Debug)]
        pub struct Stepped<A> {
            atomic: A,
            at_drop: fn(&mut A),
            /// Loom remembers only an atomic's last access, so it would never move a store ahead of
            /// another thread's load if a load of its own came between. A relaxed change of this makes
            /// each use conflict with each other, and orders nothing.
            uses: loom::sync::atomic::AtomicU8,
        }

        impl<A> Stepped<A> {
            fn of(atomic: A, at_drop: fn(&mut A)) -> Self {
                Self { atomic, at_drop, uses: 0.into() }
            }
        }

        impl<A> core::ops::Deref for Stepped<A> {
            type Target = A;

            fn deref(&self) -> &A {
                crate::step(self);
                self.uses.fetch_add(1, Ordering::Relaxed);
                &self.atomic
            }
        }

        impl<A> Drop for Stepped<A> {
            fn drop(&mut self) {
                if !std::thread::panicking() {
                    (self.at_drop)(&mut self.atomic);
                }
            }
        }

        macro_rules! atomics {
            ($($name:ident($value:ty, $at_drop:expr);)*) => {$(
                /// As in the core library.
                pub type $name = Stepped<loom::sync::atomic::$name>;

                impl $name {
                    /// Makes one.
                    pub fn new(value: $value) -> Self {
                        Self::of(loom::sync::atomic::$name::new(value), $at_drop)
                    }
                }

                impl Default for $name {
                    fn default() -> Self {
                        Self::new(Default::default())
                    }
                }
            )*};
        }

        atomics! {
            AtomicBool(bool, |_| {});
            AtomicI64(i64, |it| it.with_mut(|_| {}));
            AtomicU32(u32, |it| it.with_mut(|_| {}));
            AtomicU64(u64, |it| it.with_mut(|_| {}));
            AtomicUsize(usize, |it| it.with_mut(|_| {}));
        }

        impl AtomicBool {
            /// Loom leaves a plain store unordered with another thread's swap, so that a spin lock's
            /// waiter could read its own `true` for ever.
            pub fn store(&self, value: bool, order: Ordering) {
                self.swap(value, order);
            }
        }

        /// As in the core library.
        pub type AtomicPtr<T> = Stepped<loom::sync::atomic::AtomicPtr<T>>;

        impl<T> AtomicPtr<T> {
            /// Makes one.
            pub fn new(value: *mut T) -> Self {
                Self::of(loom::sync::atomic::AtomicPtr::new(value), |_| {})
            }

            /// Its value, for its one owner to read.
            pub fn get_mut(&mut self) -> Box<*mut T> {
                Box::new(self.atomic.with_mut(|value| *value))
            }
        }
    }
}
