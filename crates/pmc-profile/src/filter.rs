//! The keys by which samples are told apart, and selecting samples by them.

use std::ops::Range;

use crate::profile::{Line, Profile};
use crate::samples::{Origin, Samples};

/// Something that is known of a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the manual has them")]
pub enum Key {
    Function,
    Line,
    Object,
    Program,
    Process,
    Thread,
    Cpu,
}

impl Key {
    /// Each, with its name.
    pub const ALL: [(Self, &str); 7] = [
        (Self::Function, "function"),
        (Self::Line, "line"),
        (Self::Object, "object"),
        (Self::Program, "program"),
        (Self::Process, "process"),
        (Self::Thread, "thread"),
        (Self::Cpu, "cpu"),
    ];

    /// Its name.
    #[must_use]
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// Whether each frame of a stack has one of its own.
    pub(crate) fn is_of_frame(self) -> bool {
        matches!(self, Self::Function | Self::Line | Self::Object)
    }
}

/// Which samples count: those that match one of the values of each key that has any.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Keys with their values.
    pub terms: Vec<(Key, String)>,
    /// Nanoseconds since the log began.
    pub time: Option<Range<u64>>,
}

/// Whether a function's `name` is `wanted`, perhaps with a namespace, template arguments or parameters.
pub(crate) fn is_called(name: &str, wanted: &str) -> bool {
    let mut starts = std::iter::once(0).chain(name.match_indices("::").map(|(at, _)| at + 2));
    let depth = |at: usize| {
        name[..at]
            .bytes()
            .map(|byte| i32::from(b"<(".contains(&byte)) - i32::from(b">)".contains(&byte)))
            .sum::<i32>()
    };
    starts.any(|at| {
        let rest = name[at..].strip_prefix(wanted);
        rest.is_some_and(|rest| (rest.is_empty() || rest.starts_with(['(', '<'])) && depth(at) == 0)
    })
}

/// Whether `path` is `wanted`, or ends with it after a slash.
fn ends_with(path: &str, wanted: &str) -> bool {
    path.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
}

fn is_line(line: &Line, wanted: &str) -> bool {
    let numbered = wanted.rsplit_once(':').map(|(file, number)| (file, number.parse().ok()));
    let (file, number) = numbered.filter(|(_, number)| number.is_some()).unwrap_or((wanted, None));
    line.source.as_ref().is_some_and(|source| ends_with(source, file))
        && number.is_none_or(|it: u32| it == line.number)
}

impl Filter {
    /// Whether it selects every sample.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.terms.is_empty() && self.time.is_none()
    }

    pub(crate) fn has(&self, key: Key) -> bool {
        self.terms.iter().any(|(its, _)| *its == key)
    }

    pub(crate) fn needs_names(&self) -> bool {
        self.terms.iter().any(|(key, _)| key.is_of_frame())
    }

    /// Whether each key has a value that `matches`.
    fn holds(&self, matches: impl Fn(Key, &str) -> bool) -> bool {
        self.terms.iter().all(|&(key, _)| {
            self.terms.iter().any(|(its, value)| *its == key && matches(key, value))
        })
    }

    pub(crate) fn covers(&self, time_ns: u64) -> bool {
        self.time.as_ref().is_none_or(|time| time.contains(&time_ns))
    }

    /// The nanoseconds of `span` that it covers.
    pub(crate) fn overlap(&self, span: Range<u64>) -> u64 {
        let time = self.time.clone().unwrap_or(0..u64::MAX);
        span.end.min(time.end).saturating_sub(span.start.max(time.start))
    }

    /// Whether it selects a sample from `origin`, as far as that can be told without symbols.
    pub(crate) fn selects(&self, origin: &Origin, samples: &Samples) -> bool {
        let name = |index: u32| &samples.names[index as usize];
        self.holds(|key, value| match key {
            Key::Program => name(origin.program) == value,
            Key::Process => value.parse() == Ok(origin.pid) || name(origin.program) == value,
            Key::Thread => value.parse() == Ok(origin.tid) || name(origin.thread) == value,
            Key::Cpu => value.parse() == Ok(origin.cpu),
            Key::Function | Key::Line | Key::Object => true,
        })
    }

    /// For each stack that there is, whether it goes through the functions, lines and objects.
    pub(crate) fn stacks_of(&self, profile: &Profile<'_>) -> Vec<bool> {
        let matches = |site: u32, key, value: &str| {
            let (function, lines) = (profile.function(site), &profile.place(site).lines);
            match key {
                Key::Function => {
                    function.is_called(value)
                        || lines.iter().flat_map(|it| &it.inlined).any(|it| is_called(it, value))
                }
                Key::Line => lines.iter().any(|line| is_line(line, value)),
                _ => ends_with(profile.path(function), value),
            }
        };
        let selects = |sites: &[u32]| {
            self.holds(|key, value| {
                !key.is_of_frame() || sites.iter().any(|&site| matches(site, key, value))
            })
        };
        profile.samples.every_stack().map(|stack| selects(stack.sites)).collect()
    }
}

#[test]
fn a_function_is_named_with_or_without_its_namespace_and_parameters() {
    for wanted in ["space::foo<int>(a::bar)", "space::foo", "foo", "foo<int>"] {
        assert!(is_called("space::foo<int>(a::bar)", wanted), "{wanted}");
    }
    for wanted in ["fo", "oo", "space", "bar"] {
        assert!(!is_called("space::foo<a::bar<int>>(a::bar)", wanted), "{wanted}");
    }
}
