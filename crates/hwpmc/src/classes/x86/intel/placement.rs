//! Finding a programmable counter that suits an event on every kind of core.

use pmc_abi::op::Allocate;
use pmc_abi::rules::{Refusal, row_bit};
use pmc_abi::{Caps, MdFields};

use super::features::{Features, Kind};
use crate::Result;
use crate::arch::x86::{Msr, msr};
use crate::class::{Config, KindEncoding};
use crate::classes::x86::selector;

const OFFCORE: u32 = msr::OFFCORE.number();
/// The rows of the two offcore MSRs in `Generation::extra_msrs`.
const FIRST_OFFCORE_ROW: u32 = 0;
const SECOND_OFFCORE_ROW: u32 = 2;

/// How one kind of core can count an event.
struct Choice {
    rows: u64,
    selector: u64,
    /// The extra MSR that the event needs, and its value.
    extra: Option<(u32, u64)>,
}

impl Choice {
    fn of(features: &Features, kind: &Kind, request: &Allocate) -> Result<Self> {
        let MdFields { auxiliary: value, counters: listed, auxiliary_msr, .. } = request.md;
        let asked = selector::requested(request, kind.selector_bits)?;
        if features.pmu.lacks(asked & 0xFFFF) || asked & 0xFF == 0 {
            return Err(Refusal::CannotCount);
        }
        let is_precise = Caps::from_bits_retain(request.caps).contains(Caps::PRECISE);
        let (selector, recording) = match features.precision.filter(|_| is_precise) {
            Some(precision) => precision.encode(kind.generation, asked)?,
            None => (asked, u64::MAX),
        };
        // What a table lists does not hold for another event that stands in.
        let is_listed = listed != 0 && selector as u32 == asked as u32;
        let mut rows = if is_listed { listed } else { kind.generation.counters(selector) };

        let extra_msr = (u32::try_from(auxiliary_msr).ok().filter(|&named| named != 0))
            .or(kind.generation.extra_msr(selector).map(Msr::number));
        if let Some(wanted) = extra_msr {
            let serves = |row, its_msr| {
                its_msr == wanted || (wanted == OFFCORE && row == SECOND_OFFCORE_ROW)
            };
            let filters =
                (0..).zip(kind.generation.extra_msrs().map(Msr::number)).zip(kind.extra_bits);
            let able = filters.filter(|&((row, its_msr), bits)| {
                serves(row, its_msr) && value != 0 && value & !bits == 0
            });
            let able = able.fold(0, |able, ((row, _), _)| able | row_bit(row));
            // Some lists tie each offcore event to the counter on which PEBS wants it.
            rows = if wanted == OFFCORE { able } else { rows & able };
        }
        Ok(Self { rows: rows & recording, selector, extra: extra_msr.map(|msr| (msr, value)) })
    }

    fn on(&self, kind: &Kind, row: u32) -> (u64, u64) {
        match self.extra {
            Some((OFFCORE, value)) => {
                let event = kind.generation.offcore_event(self.selector, row != FIRST_OFFCORE_ROW);
                (self.selector & !0xFFFF | event, value)
            }
            extra => (self.selector, extra.map_or(0, |(_, value)| value)),
        }
    }
}

/// Picks one of `rows` for an event, and encodes it for each of the `kinds` that has it. One that
/// any counter can count goes to the highest, since the lowest can count the most.
pub fn place(
    features: &Features,
    request: &Allocate,
    kinds: &mut [KindEncoding],
    rows: u64,
) -> Result<u32> {
    let (mut choices, mut possible) = ([None, None], row_bit(features.pmu.programmable) - 1);
    for ((choice, kind), wanted) in choices.iter_mut().zip(&features.kinds).zip(&*kinds) {
        if let Some(md) = wanted.fields {
            let found = Choice::of(features, kind, &Allocate { md, ..*request })?;
            possible &= found.rows;
            *choice = Some((kind, found));
        }
    }
    if possible == 0 {
        return Err(Refusal::CannotCount);
    }
    // Using counter 3 makes transactions abort on some parts, so there it is the last resort.
    let harmless = if features.can_abort_transactions { !row_bit(3) } else { u64::MAX };
    let highest = |among: u64| (rows & possible & among).checked_ilog2();
    let row = highest(harmless).or(highest(u64::MAX)).ok_or(Refusal::NoFreeRow)?;
    let is_precise = Caps::from_bits_retain(request.caps).contains(Caps::PRECISE);
    let config = |(kind, choice): (_, Choice)| {
        let (selector, extra) = choice.on(kind, row);
        let (width, is_disturbed) = (features.pmu.width, features.leaks(selector));
        Config { selector, extra, width, is_precise, is_disturbed, ..Config::default() }
    };
    kinds.iter_mut().zip(choices).for_each(|(kind, choice)| kind.config = choice.map(config));
    Ok(row)
}
