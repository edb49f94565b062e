//! Folded stacks, and the flame graph that is drawn from them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use inferno::flamegraph;

use crate::Profile;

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

impl Profile<'_> {
    /// The lines, in order. With several events, each stack begins with its event.
    fn folded(&self) -> impl Iterator<Item = String> {
        let has_several = self.samples.events().len() > 1;
        let frames: Vec<String> = (self.places.iter().chain([&self.nowhere]))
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
            let event = has_several.then(|| frame(&self.samples.counters[stack.counter].name));
            let chain = self.chain(&stack);
            let names =
                chain.iter().rev().map(|&site| &*frames[self.places.len().min(site as usize)]);
            let line = event.as_deref().into_iter().chain(names).collect::<Vec<_>>().join(";");
            *counts.entry(line).or_default() += stack.count;
        }
        counts.into_iter().map(|(stack, count)| format!("{stack} {count}"))
    }

    /// Writes each distinct stack, root first, with its count: `main;frame;parse 12`.
    pub fn write_folded(&self, out: &mut dyn Write) -> io::Result<()> {
        self.folded().try_for_each(|line| writeln!(out, "{line}"))
    }

    /// Writes a flame graph as SVG.
    pub fn write_flamegraph(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut lines: Vec<_> = self.folded().collect();
        if lines.is_empty() {
            return out.write_all(
                b"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"200\" height=\"40\"><text x=\"10\" y=\"25\">No samples</text></svg>\n",
            );
        }
        // Sorting whole lines would put `a2` between `a` and `a;b`, and so draw `a` twice.
        fn frames(line: &str) -> impl Iterator<Item = &str> {
            line.rsplit_once(' ').map_or(line, |(stack, _)| stack).split(';')
        }
        lines.sort_by(|a, b| frames(a).cmp(frames(b)));
        let mut options = flamegraph::Options::default();
        let events: Vec<_> = self.samples.events().into_iter().map(frame).collect();
        options.title = events.join(", ");
        let notes = self.notes().join(". ");
        options.subtitle = (!notes.is_empty()).then_some(notes);
        options.hash = true;
        options.text_truncate_direction = flamegraph::TextTruncateDirection::Right;
        // This keeps our order, and reads the lines from the last.
        options.flame_chart = true;
        flamegraph::from_lines(&mut options, lines.iter().rev().map(String::as_str), out)
    }
}
