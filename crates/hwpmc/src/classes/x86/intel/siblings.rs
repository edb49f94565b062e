//! Keeping a core's two hyperthreads from spoiling each other's counts.
//!
//! Several counters can have one row, and count on different CPUs at the same time. On some parts
//! that is not safe for every pair of events. Any thread can run next to any other, so there each
//! event has a key, and a row only takes counters that have the same key.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::rules::row_bit;

use super::constraints::Generation;
use super::features::Features;
use crate::class::Config;

/// An event's key, unless it can share a row with any other.
pub fn key(features: &Features, config: &Config) -> Option<u64> {
    match features.kinds[0].generation {
        // The hyperthreads have one set of extra MSRs between them.
        Generation::Nehalem => Some(config.extra).filter(|&value| value != 0),
        // An event that leaks must not be next to one that is exact.
        Generation::SandyBridge => Some(config.is_disturbed.into()),
        _ => None,
    }
}

/// For each of the four rows that this concerns, a key and how many counters have it. They change
/// under the driver's lock.
#[derive(Default)]
pub struct Claims([(AtomicU64, AtomicU64); 4]);

impl Claims {
    /// The rows that have another key.
    pub fn closed_to(&self, key: u64) -> u64 {
        let others = (0..)
            .zip(&self.0)
            .filter(|(_, (its, users))| users.load(Relaxed) != 0 && its.load(Relaxed) != key);
        others.fold(0, |rows, (row, _)| rows | row_bit(row))
    }

    pub fn add(&self, row: u32, key: u64) {
        if let Some((its, users)) = self.0.get(row as usize) {
            its.store(key, Relaxed);
            users.fetch_add(1, Relaxed);
        }
    }

    pub fn remove(&self, row: u32) {
        self.0.get(row as usize).map(|(_, users)| users.fetch_sub(1, Relaxed));
    }
}
