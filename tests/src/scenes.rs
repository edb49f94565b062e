//! Programs for the PMU model whose profiles are known. Their events are in two functions, which do
//! nothing but have names and addresses.

use crate::model::{branch, cause, retire, use_energy};

const INSTRUCTIONS: u64 = 0xC0;
const CYCLES: u64 = 0x3C;
/// Near calls, as Alder Lake's performance cores and its efficiency cores encode them.
pub const CALLS: [u64; 2] = [0x02C4, 0xF9C4];
/// The microjoules of a whole number of every energy counter's ticks.
pub const QUANTUM: u64 = 15_625;

#[inline(never)]
#[unsafe(no_mangle)]
extern "C" fn scene_brisk() -> u64 {
    std::hint::black_box(1)
}

#[inline(never)]
#[unsafe(no_mangle)]
extern "C" fn scene_sluggish() -> u64 {
    std::hint::black_box(2)
}

/// An address in `scene_brisk`, and one in `scene_sluggish`.
pub fn places() -> [u64; 2] {
    [scene_brisk, scene_sluggish].map(|function| function as usize as u64 + 2)
}

/// Causes instructions in `scene_brisk`, whose NMIs come in `scene_sluggish`.
pub fn skid(instructions: u64) {
    let [brisk, sluggish] = places();
    retire(INSTRUCTIONS, instructions, brisk, sluggish);
}

/// In each round, each function takes 1,000 cycles and then has its sample:
///
/// | Function | Instructions | Branches | Quanta of the package, cores, memory |
/// | --- | --- | --- | --- |
/// | `scene_brisk` | 3,000 | 24 to itself | 6, 4, 1 |
/// | `scene_sluggish` | 500 | 8 to `scene_brisk`, all mispredicted | 2, 1, 1 |
pub fn phases(rounds: u64) {
    let [brisk, sluggish] = places();
    for _ in 0..rounds {
        for (place, instructions, branches, quanta) in
            [(brisk, 3000, 24, [6, 4, 1]), (sluggish, 500, 8, [2, 1, 1])]
        {
            retire(INSTRUCTIONS, instructions, place, place);
            use_energy(quanta.map(|n| n * QUANTUM));
            (0..branches).for_each(|_| branch(place, brisk - 2, place == sluggish));
            retire(CYCLES, 1000, place, place);
        }
    }
}

/// Causes near calls: as many as asked on a performance core, and twice as many on an efficiency core.
pub fn calls(times: u64) {
    cause(CALLS[0], times);
    cause(CALLS[1], 2 * times);
}
