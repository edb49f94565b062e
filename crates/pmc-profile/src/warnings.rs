//! What a profile's reader should know: files without symbols, and incomplete stacks.

use std::cmp::Reverse;

use pmc_abi::Flags;

use crate::profile::{Function, Profile, ROOTS, UNKNOWN};
use crate::samples::{Counter, GENERATED, Stack, TRUNCATED};
use crate::{Map, Set, percent};

/// The percentage of samples from which a stripped file, or samples in no file, get a warning.
const UNNAMED_NOTICED: f64 = 5.0;
/// The same for stacks that are marked as cut.
const CUT_NOTICED: f64 = 1.0;
/// The same for stacks that frame pointers leave short. Any function lacks its frame for a few instructions.
const BROKEN_NOTICED: f64 = 10.0;
/// The libraries that start programs and threads. A stack that gets to them is whole.
const STARTERS: &[&str] = &["libc.so", "libc-", "libpthread", "libthr.so", "ld-"];

/// How a stack falls short, and in which function.
enum Break {
    /// The function keeps no frame pointer, so the callers after it are missing or wrong.
    Cut(usize),
    /// The innermost function has no frame, so its caller was passed over.
    Skipped(usize),
}

/// The warning for an event that could be sampled for `percent` of the time.
#[must_use]
pub fn one_kind_only(event: &str, percent: f64) -> String {
    format!(
        "{event} was sampled for {percent:.1}% of the time, as one kind of core lacks it; nothing is scaled"
    )
}

impl Profile<'_> {
    /// One line for each thing that makes the reports incomplete or misleading.
    #[must_use]
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.about_files().into_iter().collect();
        warnings.extend(self.about_inlining());
        warnings.extend((self.samples.packed.damaged > 0).then(|| format!(
            "the names of {} files in the log are damaged: their own files are used, if they are there", self.samples.packed.damaged
        )));
        let figures = self.statistics();
        let unclaimed = percent(figures.unclaimed, figures.total);
        if unclaimed >= UNNAMED_NOTICED {
            warnings.push(format!(
                "{unclaimed:.0}% of the samples are shown as [unknown]: the log has no file at their addresses; for generated code, have its runtime write a perf map"
            ));
        }
        warnings.extend((self.depth != Some(1)).then(|| self.about_stacks()).flatten());
        warnings.extend(self.about_depth());
        warnings.extend(self.about_counters());
        warnings
    }

    fn about_inlining(&self) -> Set<String> {
        let places = self.places.iter().filter(|place| place.lacks_inlined);
        let paths: Set<_> =
            places.map(|place| self.path(&self.functions[place.function])).collect();
        paths.iter().map(|path| format!(
            "the debug information of \"{path}\" lacks the names of inlined functions: their samples are shown in their callers; install the file that it shares with others, usually under /usr/lib/debug/.dwz"
        )).collect()
    }

    /// The percentage of the stacks that are cut short, if it is worth a word, and whether the kernel's
    /// limit has cut most of those.
    pub(crate) fn about_cuts(&self) -> Option<(f64, bool)> {
        let (mut cut, mut at_limit) = (0, 0);
        for stack in self.samples.stacks() {
            let mut sites =
                self.marked(stack.counter, stack.sites).take(self.depth.unwrap_or(usize::MAX));
            if sites.any(|site| site == TRUNCATED) {
                cut += stack.count;
                at_limit += stack.count * u64::from(self.is_at_limit(stack.counter, stack.sites));
            }
        }
        Some((percent(cut, self.samples.total()), 2 * at_limit > cut))
            .filter(|&(share, _)| share >= CUT_NOTICED)
    }

    fn about_depth(&self) -> Option<String> {
        Some(match (self.about_cuts()?, self.depth_limit) {
            ((share, true), Some(limit)) => format!(
                "{share:.0}% of the stacks reach the limit of {limit} frames, and have [truncated] for their outer callers; raise kernel.perf_event_max_stack on Linux, or kern.hwpmc.callchaindepth on FreeBSD"
            ),
            ((share, _), _) => format!(
                "{share:.0}% of the stacks are cut short, and have [truncated] for the callers that they lack: they are deeper than their copy, or go through code without unwind tables; a longer period, or on Linux a larger `ulimit -l`, gives a larger copy"
            ),
        })
    }

    fn about_counters(&self) -> Set<String> {
        let mut warnings = Set::default();
        for Counter { name, is_one_late, share, .. } in &self.samples.counters {
            warnings.extend(is_one_late.then(|| format!(
                "this CPU's precise samples of {name} have the address of the instruction that ran after the event's"
            )));
            warnings.extend(share.map(|(all, running)| one_kind_only(name, percent(running, all))));
        }
        warnings
    }

    fn about_files(&self) -> Set<String> {
        let (mut is_used, mut unnamed) =
            (vec![false; self.binaries.len()], vec![0; self.binaries.len()]);
        for stack in self.samples.stacks() {
            let mut counted = Vec::new();
            for (depth, &site) in stack.sites.iter().enumerate() {
                let Function { binary: Some(binary), ref symbol, .. } = *self.function(site) else {
                    continue;
                };
                is_used[binary] = true;
                // Every stack ends in a C library, which is usually stripped.
                if symbol.is_none()
                    && (depth == 0 || self.is_program[binary])
                    && !counted.contains(&binary)
                {
                    counted.push(binary);
                    unnamed[binary] += stack.count;
                }
            }
        }
        let total = self.samples.total();
        let used = self
            .binaries
            .iter()
            .enumerate()
            .filter(|&(index, binary)| is_used[index] || binary.path.as_bytes() == GENERATED);
        used.filter_map(|(index, binary)| {
            let is_noticed = binary.is_stripped && percent(unnamed[index], total) >= UNNAMED_NOTICED;
            binary.problem.clone().or_else(|| is_noticed.then(|| format!(
                "\"{}\" is stripped: functions without a symbol are shown as offsets; install its debug file, or build it unstripped",
                binary.path
            )))
        })
        .collect()
    }

    fn about_stacks(&self) -> Option<String> {
        let (mut cut, mut skipped, mut total) = (Map::default(), Map::default(), 0);
        let by_frames = |it: &Stack<'_>| {
            self.samples.counters[it.counter].flags & (Flags::CALLCHAIN | Flags::USER_STACK)
                == Flags::CALLCHAIN
        };
        for stack in self.samples.stacks().filter(by_frames) {
            total += stack.count;
            match self.break_in(&stack) {
                Some(Break::Cut(function)) => {
                    *cut.entry(self.path(&self.functions[function])).or_insert(0) += stack.count
                }
                Some(Break::Skipped(function)) => {
                    *skipped.entry(&*self.functions[function].name).or_insert(0) += stack.count
                }
                None => {}
            }
        }
        let sum_up = |counts: Map<&str, u64>| {
            let worst = counts
                .iter()
                .min_by_key(|&(_, &count)| Reverse(count))
                .map(|(name, _)| name.to_string());
            (percent(counts.values().sum(), total), worst.unwrap_or_default())
        };
        match (sum_up(cut), sum_up(skipped)) {
            ((share, file), _) if share >= BROKEN_NOTICED => Some(format!(
                "{share:.0}% of the stacks are cut short for want of frame pointers, most in \"{file}\"; record with --unwind dwarf, or build it with -fno-omit-frame-pointer (Rust: -C force-frame-pointers=yes)"
            )),
            (_, (share, function)) if share >= BROKEN_NOTICED && self.is_systems(&function) => {
                Some(format!(
                    "{share:.0}% of the stacks skip the caller of a function that sets up no frame, most often {function}; the C library's system calls and assembly never have one, so record with --unwind dwarf"
                ))
            }
            (_, (share, function)) if share >= BROKEN_NOTICED => Some(format!(
                "{share:.0}% of the stacks skip the caller of a function that sets up no frame, most often {function}; record with --unwind dwarf, or unless it is assembly, build it with -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer; GCC leaves a function that needs no stack without a frame even so, unless at -O0"
            )),
            _ => None,
        }
    }

    /// Whether `function` is in the system's own libraries, which its user does not build.
    fn is_systems(&self, function: &str) -> bool {
        let mut files =
            self.functions.iter().filter(|it| *it.name == *function).flat_map(|it| self.binary(it));
        files.any(|file| {
            STARTERS.iter().chain(&["libsys.so"]).any(|name| file.name.starts_with(name))
        })
    }

    /// Where the user-mode part of a stack first goes wrong.
    fn break_in(&self, stack: &Stack<'_>) -> Option<Break> {
        let in_kernel = |&site: &u32| self.binary(self.function(site)).is_some_and(|b| b.in_kernel);
        let sites = &stack.sites[stack.sites.iter().rposition(in_kernel).map_or(0, |at| at + 1)..];
        let places: Vec<_> = sites
            .iter()
            .filter(|&&site| site != crate::samples::WAITING)
            .map(|&site| self.place(site))
            .take_while(|p| p.function != UNKNOWN)
            .collect();
        let mut found = None;
        for (depth, place) in places.iter().enumerate() {
            let function = &self.functions[place.function];
            let binary = self.binary(function).filter(|binary| binary.layout.is_some())?;
            let is_last = depth + 1 == places.len();
            let is_root = function.symbol.as_deref().is_some_and(|name| ROOTS.contains(&name))
                || (is_last
                    && depth > 0
                    && STARTERS.iter().any(|name| binary.name.starts_with(name)));
            match (place.has_frame, depth) {
                _ if is_root => break,
                (Some(false), 0) if !is_last => found = Some(Break::Skipped(place.function)),
                (Some(false), _) => return Some(Break::Cut(place.function)),
                (None, 0) if is_last => return Some(Break::Cut(place.function)),
                _ => {}
            }
        }
        found
    }
}
