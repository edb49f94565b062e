//! Bit arithmetic that cannot overflow.

/// Bit `n` alone, or nothing if there is no such bit.
pub(crate) const fn bit(n: u32) -> u64 {
    1u64.unbounded_shl(n)
}

/// The lowest `n` bits.
pub(crate) const fn low(n: u32) -> u64 {
    !u64::MAX.unbounded_shl(n)
}

/// What counter `index` of `cpu` holds when a test begins.
///
/// It is odd, so never zero, and it differs between the counters of one CPU and between CPUs. It
/// is below 2^31, so that a sign-extending write can put it back.
pub(crate) fn initial_value(cpu: u32, index: u32) -> u64 {
    // Multiplying by an odd number permutes the residues of a power of two.
    let scattered = (cpu << 6 | index).wrapping_add(1).wrapping_mul(0x2F6B_4A95);
    u64::from(scattered << 1 | 1) & low(31)
}
