//! The operations by which a program makes the model's CPU do something. Each takes a few words.

use core::ptr::with_exposed_provenance_mut;
use core::sync::atomic::Ordering::Relaxed;

use hwpmc::arch::x86::Registers;
use hwpmc::{IrqOff, Kernel, Recording, Result, Sleepable};
use pmc_abi::is_kernel_address;
use pmc_model::{Branch, Event, Instruction, Memory, Outside, Ring};

use super::{ENERGY_USED, Modelled, interrupts, uncore, with_model};
use crate::FreeBsd;

/// An event's selector, 1 for the kernel's ring or 0, and how many to cause. NMIs come in the
/// kernel.
const CAUSE: u32 = 0x7F00;
/// A selector, how many to cause in user mode, their address, and where NMIs are to seem to come.
const RETIRE: u32 = 0x7F01;
/// A branch's source and target in user mode, and 1 if it is mispredicted.
const BRANCH: u32 = 0x7F02;
/// The microjoules to be used by the package, its cores and its memory.
const USE_ENERGY: u32 = 0x7F03;
/// A selector, and how many to cause in user mode. An NMI waits for `SEND_DEFERRED`.
const CAUSE_DEFERRED: u32 = 0x7F04;
/// Tries to deliver that from another CPU, and sets a word to whether there was one.
const SEND_DEFERRED: u32 = 0x7F05;
/// 1 for this CPU's L3 cache or 0 for its package, a selector, and how many to cause there.
const CAUSE_OUTSIDE: u32 = 0x7F06;
/// Replaces a word with what RDPMC of that number gives, since the emulator lacks the instruction.
const RDPMC: u32 = 0x7F80;

/// The kernel's memory, as far as the CPU could write a record there.
struct Mapped;

impl Mapped {
    fn word(address: u64, ring: Ring) -> Option<*mut u64> {
        unsafe extern "C" {
            safe fn hwpmc_store_is_reachable(address: u64) -> bool;
        }
        (is_kernel_address(address) && (ring == Ring::Kernel || hwpmc_store_is_reachable(address)))
            .then(|| with_exposed_provenance_mut(address as usize))
    }
}

impl Memory for Mapped {
    fn read(&mut self, address: u64, ring: Ring) -> Option<u64> {
        // SAFETY: the driver has given the CPU this address, and silicon would trust it too.
        Self::word(address, ring).map(|word| unsafe { word.read_volatile() })
    }

    fn write(&mut self, address: u64, value: u64, ring: Ring) -> Option<()> {
        // SAFETY: as for `read`.
        Self::word(address, ring).map(|word| unsafe { word.write_volatile(value) })
    }
}

fn words<const N: usize>(cx: &mut Sleepable, argument: usize) -> Result<[u64; N]> {
    let mut bytes = [[0u8; 8]; N];
    FreeBsd::copy_in(cx, argument, bytes.as_flattened_mut())?;
    Ok(bytes.map(u64::from_ne_bytes))
}

/// Causes events at `address`, and calls `interrupt` right after each that asks for one.
fn cause(
    cx: &mut Sleepable,
    (selector, ring, address): (u64, Ring, u64),
    mut times: u64,
    interrupt: &dyn Fn(&IrqOff),
) {
    let event = Event::plain(selector);
    while times > 0 {
        times -= FreeBsd::irq_off(cx, |irq| {
            let user = FreeBsd::user_frame(irq)?;
            let address = if address == 0 { user.pc } else { address };
            let at =
                Instruction { address, next: address.wrapping_add(1), fp: user.fp, sp: user.sp };
            let (caused, overflowed) = with_model(irq, |Modelled { pmu, .. }| {
                let step = pmu.until_interrupt(event, ring).unwrap_or(times).max(1).min(times);
                pmu.retire(event, ring, step, &at, &mut Mapped);
                Some((step, pmu.take_interrupt()))
            })?;
            overflowed.then(|| interrupt(irq));
            Some(caused)
        })
        .unwrap_or(times);
    }
}

/// Carries out `operation`, if it is one of these.
#[inline(never)]
pub fn call(cx: &mut Sleepable, operation: u32, argument: usize) -> Option<Result<()>> {
    Some(match operation {
        CAUSE => words(cx, argument).map(|[selector, in_kernel, times]| {
            let ring = if in_kernel != 0 { Ring::Kernel } else { Ring::User };
            cause(cx, (selector, ring, 0), times, &|irq| interrupts::raise(irq, 0));
        }),
        RETIRE => words(cx, argument).map(|[selector, times, address, later]| {
            cause(cx, (selector, Ring::User, address), times, &|irq| interrupts::raise(irq, later));
        }),
        BRANCH => words(cx, argument).map(|[from, to, mispredicted]| {
            let branch = Branch { from, to, mispredicted: mispredicted != 0, cycles: 1 };
            FreeBsd::irq_off(cx, |irq| {
                with_model(irq, |model| {
                    Some(&mut model.pmu).map(|pmu| pmu.branch(branch, Ring::User))
                })
            });
        }),
        USE_ENERGY => words::<3>(cx, argument).map(|more| {
            ENERGY_USED.iter().zip(more).for_each(|(used, more)| _ = used.fetch_add(more, Relaxed));
        }),
        CAUSE_DEFERRED => words(cx, argument).map(|[selector, times]| {
            cause(cx, (selector, Ring::User, 0), times, &interrupts::defer)
        }),
        CAUSE_OUTSIDE => words(cx, argument).map(|[in_cache, selector, times]| {
            FreeBsd::irq_off(cx, |irq| {
                let unit = if in_cache != 0 { Outside::Cache(irq.cpu()) } else { Outside::Package };
                uncore::cause(irq, unit, selector, times);
            });
        }),
        SEND_DEFERRED => {
            let was_deferred = u64::from(FreeBsd::irq_off(cx, interrupts::send_deferred));
            FreeBsd::copy_out(cx, &was_deferred.to_ne_bytes(), argument)
        }
        RDPMC => words(cx, argument).and_then(|[index]| {
            let value = FreeBsd::irq_off(cx, |irq| FreeBsd::rdpmc(irq, index as u32));
            FreeBsd::copy_out(cx, &value.to_ne_bytes(), argument)
        }),
        _ => return None,
    })
}
