//! The little that `pmcstat` needs of `libgcc_s` and `libm`, so that it loads neither. Each would add
//! 3% to the time that counting a short command takes. The linker adds `libm` again if more is needed.

use std::mem::MaybeUninit;

// SAFETY: it declares nothing.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

macro_rules! provide {
    ($($name:ident($($argument:ident),+)),+) => {$(
        // SAFETY: it does what C's function of this name does, apart from setting `errno`.
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: f64),+) -> f64 {
            libm::$name($($argument),+)
        }
    )+};
}

provide!(exp(x), log(x), log10(x), pow(x, y));

// SAFETY: as above.
#[unsafe(no_mangle)]
extern "C" fn sincos(x: f64, sine: &mut MaybeUninit<f64>, cosine: &mut MaybeUninit<f64>) {
    let both = libm::sincos(x);
    (*sine, *cosine) = (MaybeUninit::new(both.0), MaybeUninit::new(both.1));
}
