//! The kernel's registry of software events.

use core::ffi::c_void;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use hwpmc::Sleepable;
use pmc_abi::{EVENT_SOFT_COUNT, EVENT_SOFT_FIRST, NAME_MAX};

use crate::shim::{self, SoftEvent};

const CODES: Range<u32> = EVENT_SOFT_FIRST..EVENT_SOFT_FIRST + EVENT_SOFT_COUNT;

/// Runs `work` on an event, if it is defined and can happen, under the registry's spin lock.
fn with_event<R>(_: &mut Sleepable, code: u32, work: impl FnOnce(&SoftEvent) -> R) -> Option<R> {
    if !CODES.contains(&code) {
        return None;
    }
    // SAFETY: the code is in range, and the event stays defined until it is released.
    unsafe {
        let event = shim::pmc_soft_ev_acquire(code)?;
        let result = shim::hwpmc_can_raise(event.as_ref()).then(|| work(event.as_ref()));
        shim::pmc_soft_ev_release(event);
        result
    }
}

/// Closes every gate, whatever an earlier driver left in it.
pub fn reset(cx: &mut Sleepable) {
    for code in CODES {
        with_event(cx, code, |event| event.running.store(0, Relaxed));
    }
}

pub fn name(cx: &mut Sleepable, code: u32) -> Option<[u8; NAME_MAX]> {
    // The kernel shortens a name in place, and leaves its old end after the NUL.
    let kept = with_event(cx, code, |event| event.info.name)?;
    let mut name = [0; NAME_MAX];
    let text = kept.into_iter().take(NAME_MAX - 1).take_while(|&byte| byte != 0);
    name.iter_mut().zip(text).for_each(|(to, from)| *to = from);
    Some(name)
}

pub fn hold<R>(cx: &mut Sleepable, code: u32, work: impl FnOnce(&mut Sleepable) -> R) -> Option<R> {
    unsafe extern "C" fn call(context: *mut c_void) {
        // SAFETY: the context is `held` below, which outlives the hold.
        (unsafe { &mut *context.cast::<&mut dyn FnMut()>() })();
    }
    let find = |cx: &mut Sleepable| with_event(cx, code, |it| core::ptr::from_ref(it).addr());
    let (address, mut work, mut result) = (find(cx)?, Some(work), None);
    // Another module's event may have taken the code meanwhile.
    let mut held: &mut dyn FnMut() =
        &mut || result = work.take_if(|_| find(cx) == Some(address)).map(|work| work(cx));
    // SAFETY: the thread may sleep, also in the callback, where it holds at most an sx lock.
    unsafe { shim::hwpmc_hold_file(address, call, (&raw mut held).cast()) };
    result
}

pub fn open(cx: &mut Sleepable, code: u32) -> bool {
    let callback = with_event(cx, code, |event| {
        let users = event.running.fetch_add(1, Relaxed);
        event.on_first_use.filter(|_| users == 0)
    });
    if let Some(Some(on_first_use)) = callback {
        // SAFETY: the event is held, so its module is loaded.
        unsafe { on_first_use() };
    }
    callback.is_some()
}

pub fn close(cx: &mut Sleepable, code: u32) {
    let callback = with_event(cx, code, |event| {
        event.on_last_release.filter(|_| event.running.load(Relaxed) == 1)
    });
    if let Some(Some(on_last_release)) = callback {
        // SAFETY: the event is still in use, so `name_in_use_within` keeps its module loaded.
        unsafe { on_last_release() };
    }
    with_event(cx, code, |event| {
        event.running.store((event.running.load(Relaxed) - 1).max(0), Relaxed)
    });
}

/// The name of an event that is in use and is defined in `memory`. Its module must stay, or its
/// counters would go on with a code that means nothing, or something else.
pub fn name_in_use_within(cx: &mut Sleepable, memory: Range<usize>) -> Option<[u8; NAME_MAX]> {
    let is_it = |event: &SoftEvent| {
        event.running.load(Relaxed) > 0 && memory.contains(&core::ptr::from_ref(event).addr())
    };
    let code = CODES.into_iter().find(|&code| with_event(cx, code, is_it) == Some(true))?;
    name(cx, code)
}
