//! The first level of top-down, which needs no table, and what a table's formulas need to be right for
//! one thread.

use super::{Formula, Metric, Node};
use crate::Cpu;
use crate::arch::Model;
use crate::arch::x86::Slots;

/// Each one's name and meaning.
const NODES: [(&str, &str); 5] = [
    ("Retiring", "The slots did useful work, so only fewer or wider instructions can help."),
    (
        "Bad_Speculation",
        "The slots went to work that was thrown away, mostly after mispredicted branches.",
    ),
    (
        "Frontend_Bound",
        "The slots stayed empty because instructions were not fetched and decoded in time.",
    ),
    (
        "Backend_Bound",
        "The slots stayed empty because the core waited for memory or for its execution units.",
    ),
    ("SMT_Contention", "The slots went to the other thread of the core."),
];

/// The cycles of the whole core, as one thread can tell them: it has the core to itself for a part of its own.
const CORE_CYCLES: &str = "(CPU_CLK_UNHALTED.THREAD * (1 + CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE / CPU_CLK_UNHALTED.REF_XCLK))";

/// The formulas in the order of [`NODES`], and an event to sample for each.
fn x86(slots: Slots) -> (Vec<String>, &'static [&'static str]) {
    const MISSES: &str = "branch-misses";
    let of = |all: &str, parts: &[&str]| {
        Vec::from_iter(parts.iter().map(|part| format!("{part} / ({all})")))
    };
    let rest = |a: &str, b: &str, c: &str| format!("max(1 - {a} - {b} - {c}, 0)");
    match slots {
        Slots::Skylake => {
            let lost = "max(UOPS_ISSUED.ANY - UOPS_RETIRED.RETIRE_SLOTS + 4 * INT_MISC.RECOVERY_CYCLES, 0)";
            let all = format!("4 * ({CORE_CYCLES} / 2 if #smt_on else CPU_CLK_UNHALTED.THREAD)");
            let mut parts =
                of(&all, &["UOPS_RETIRED.RETIRE_SLOTS", lost, "IDQ_UOPS_NOT_DELIVERED.CORE"]);
            parts.push(rest(&parts[0], &parts[1], &parts[2]));
            (parts, &["instructions", MISSES, "IDQ_UOPS_NOT_DELIVERED.CORE", "cpu-cycles"])
        }
        Slots::IceLake | Slots::GoldenCove => {
            let shares = ["RETIRING", "BAD_SPECULATION", "FRONTEND_BOUND", "BACKEND_BOUND"]
                .map(|it| format!("PERF_METRICS.{it}"));
            let mut parts = of(&shares.join(" + "), &shares.each_ref().map(String::as_str));
            parts[2] = format!("max({} - INT_MISC.UOP_DROPPING / PERF_METRICS.SLOTS, 0)", parts[2]);
            if slots == Slots::IceLake {
                parts[3] =
                    format!("({} + 5 * INT_MISC.CLEARS_COUNT / PERF_METRICS.SLOTS)", parts[3]);
            }
            parts[1] = rest(&parts[0], &parts[2], &parts[3]);
            (parts, &["instructions", MISSES, "event=0x9c,umask=1", "event=0xa4,umask=2"])
        }
        Slots::Hybrid(_) | Slots::Atom(_) => {
            const EVENTS: &[&str] =
                &["topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound"];
            (of(&EVENTS.join(" + "), EVENTS), EVENTS)
        }
        Slots::Zen(width) => {
            const FRONT: &str = "de_no_dispatch_per_slot.no_ops_from_frontend";
            const BACK: &str = "de_no_dispatch_per_slot.backend_stalls";
            let parts = [
                "ex_ret_ops",
                "max(de_src_op_disp.all - ex_ret_ops, 0)",
                FRONT,
                BACK,
                "de_no_dispatch_per_slot.smt_contention",
            ];
            (
                of(&format!("{width} * ls_not_halted_cyc"), &parts),
                &["instructions", MISSES, FRONT, BACK],
            )
        }
    }
}

/// A slot issues an operation, or stalls for one of two reasons. Early Neoverse N2s miscount the
/// front end's stalls, so there those are what is left of the five slots in each cycle.
fn arm(is_n2: bool) -> (Vec<String>, &'static [&'static str]) {
    let front = if is_n2 {
        "max(5 * CPU_CYCLES - OP_SPEC - STALL_SLOT_BACKEND, 0)"
    } else {
        "STALL_SLOT_FRONTEND"
    };
    let parts = ["OP_RETIRED", "max(OP_SPEC - OP_RETIRED, 0)", front, "STALL_SLOT_BACKEND"];
    let share = |part| format!("{part} / (OP_SPEC + {front} + STALL_SLOT_BACKEND)");
    (parts.map(share).into(), &["instructions", "branch-misses", "STALL_FRONTEND", "STALL_BACKEND"])
}

/// The metrics of the first level, or none if `cpu` does not tell where its slots went.
#[must_use]
pub fn first_level(cpu: Cpu, has_smt: bool) -> Vec<Metric> {
    let ((formulas, locators), is_approximate) = match cpu.0 {
        Model::X86(model) => match model.slots() {
            Some(slots) => (x86(slots), slots == Slots::Skylake && has_smt),
            None => return Vec::new(),
        },
        Model::Arm(model) => (arm(model.core.midr.0 >> 4 & 0xFFF == 0xD49), true),
        Model::Beri => return Vec::new(),
    };
    let metric =
        |(index, ((name, description), formula)): (usize, ((&str, &str), String))| Metric {
            description: description.to_owned(),
            groups: vec!["TopdownL1".into()],
            scale: 100.0,
            unit: "%".into(),
            node: Some(Node {
                level: 1,
                parent: None,
                locators: Vec::from_iter(locators.get(index).map(|it| it.to_string())),
            }),
            is_approximate,
            ..Metric::new(name, &formula)
        };
    NODES.into_iter().zip(formulas).enumerate().map(metric).collect()
}

/// What approximates an event that a table's formula names, where the event itself would be wrong or
/// cannot be had. An event of the whole core takes in whatever runs on its other thread.
#[must_use]
pub fn stand_in(cpu: Cpu, event: &str) -> Option<Formula> {
    let Model::X86(model) = cpu.0 else { return None };
    let text = match (model.slots(), event) {
        (Some(Slots::Skylake), "CPU_CLK_UNHALTED.THREAD_ANY") => CORE_CYCLES,
        (Some(Slots::Skylake), "INT_MISC.RECOVERY_CYCLES_ANY") => "2 * INT_MISC.RECOVERY_CYCLES",
        (Some(Slots::Hybrid(0x00C2 | 0x0072)), "PERF_METRICS.FETCH_LATENCY") => {
            "6 * IDQ_UOPS_NOT_DELIVERED.CYCLES_0_UOPS_DELIV.CORE"
        }
        _ => return None,
    };
    Formula::parse(text).ok()
}
