//! Folded stacks, and the flame graph that is drawn from them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use inferno::flamegraph;

use crate::{Map, Profile, Set};

/// Spells out the characters that a reader of folded stacks, or of XML, would not take as a name's.
fn frame(name: &str) -> String {
    let last_word = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let mut frame = String::with_capacity(name.len());
    for (at, c) in name.char_indices() {
        let end = at + c.len_utf8();
        let is_syntax = match c {
            ';' | '\u{FFFE}' | '\u{FFFF}' => true,
            '#' => at == 0,
            // `_[k]` and the like are annotations.
            '[' => name[..at].ends_with('_') && name.len() == at + 3,
            // Space before a last number would make that a count.
            _ => c.is_whitespace() && (at == 0 || end == last_word.len()),
        };
        if is_syntax {
            frame.extend(name[at..end].bytes().map(|byte| format!("\\x{byte:02x}")));
        } else {
            frame.push(c);
        }
    }
    frame
}

/// The frames that go under each stack.
pub(super) struct Roots<'a> {
    has_programs: bool,
    /// The programs whose threads have several names.
    threaded: Set<&'a str>,
}

impl Roots<'_> {
    pub fn union(mut self, other: Self) -> Self {
        self.threaded.extend(other.threaded);
        Self { has_programs: self.has_programs || other.has_programs, ..self }
    }
}

impl Profile<'_> {
    pub(super) fn roots(&self) -> Roots<'_> {
        let mut programs = Map::<&str, Set<u32>>::default();
        for origin in Set::from_iter(self.samples.stacks().map(|stack| stack.origin)) {
            let threads = programs.entry(self.program(origin)).or_default();
            threads
                .extend(self.samples.threaded.contains(&origin.program).then_some(origin.thread));
        }
        let threaded =
            programs.iter().filter(|(_, threads)| threads.len() > 1).map(|(&program, _)| program);
        Roots { has_programs: programs.len() > 1, threaded: threaded.collect() }
    }

    /// The samples of each stack. That begins with its event, its program and its thread, where there
    /// are several.
    pub(super) fn folded(&self, roots: &Roots<'_>) -> BTreeMap<String, u64> {
        let has_several = self.samples.events().len() > 1;
        let frames: Vec<String> = self
            .places
            .iter()
            .map(|place| {
                let outer = &self.functions[place.function].name;
                let names = place
                    .frames()
                    .rev()
                    .map(|line| frame(line.inlined.as_deref().unwrap_or(outer)));
                names.collect::<Vec<_>>().join(";")
            })
            .collect();
        let mut counts = BTreeMap::<String, u64>::new();
        for stack in self.samples.stacks() {
            let program = self.program(stack.origin);
            let under = [
                has_several.then_some(&*self.samples.counters[stack.counter].name),
                roots.has_programs.then_some(program),
                roots
                    .threaded
                    .contains(program)
                    .then_some(&*self.samples.names[stack.origin.thread as usize]),
            ];
            let under = Vec::from_iter(under.into_iter().flatten().map(frame));
            let names = self.chain(&stack).into_iter().rev().map(|site| &*frames[self.index(site)]);
            let line = under.iter().map(String::as_str).chain(names).collect::<Vec<_>>().join(";");
            *counts.entry(line).or_default() += stack.count;
        }
        counts
    }

    /// Writes each distinct stack, root first, with its count: `main;frame;parse 12`.
    pub fn write_folded(&self, out: &mut dyn Write) -> io::Result<()> {
        self.folded(&self.roots())
            .iter()
            .try_for_each(|(stack, count)| writeln!(out, "{stack} {count}"))
    }

    /// Writes a flame graph as SVG.
    pub fn write_flamegraph(&self, out: &mut dyn Write) -> io::Result<()> {
        draw(
            self,
            self.folded(&self.roots())
                .into_iter()
                .map(|(stack, count)| (stack, count.to_string()))
                .collect(),
            out,
        )
    }
}

/// Draws stacks, each with its count or with an old and a new one, under the title of `profile`.
pub(super) fn draw(
    profile: &Profile<'_>,
    mut lines: Vec<(String, String)>,
    out: &mut dyn Write,
) -> io::Result<()> {
    if lines.is_empty() {
        return out.write_all(
                b"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"200\" height=\"40\"><text x=\"10\" y=\"25\">No samples</text></svg>\n",
            );
    }
    // Sorting whole lines would put `a2` between `a` and `a;b`, and so draw `a` twice.
    lines.sort_by(|a, b| a.0.split(';').cmp(b.0.split(';')));
    let lines =
        Vec::from_iter(lines.into_iter().map(|(stack, counts)| format!("{stack} {counts}")));
    let mut options = flamegraph::Options::default();
    let events: Vec<_> = profile.samples.events().into_iter().map(frame).collect();
    options.title = events.join(", ");
    let notes = profile.notes().join(". ");
    options.subtitle = (!notes.is_empty()).then_some(notes);
    options.hash = true;
    options.text_truncate_direction = flamegraph::TextTruncateDirection::Right;
    // This keeps our order, and reads the lines from the last.
    options.flame_chart = true;
    flamegraph::from_lines(&mut options, lines.iter().rev().map(String::as_str), out)
}
