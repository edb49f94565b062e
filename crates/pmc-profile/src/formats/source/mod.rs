//! `--annotate`: a function's source with the share of each line, or else its instructions.

mod instructions;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;

use super::table::share;
use crate::filter::is_called;
use crate::{Map, Profile, Set};

/// The lines that are shown on either side of one that has samples.
const CONTEXT: u32 = 4;
const SOURCE_MAX: u64 = 64 << 20;

/// The samples that were taken at something, and those that were taken there or in what it calls.
type Shares = [u64; 2];

/// The inlined function if it is one, and the file.
type Origin = (Option<Rc<str>>, Rc<str>);

/// What one event's samples say of one function.
#[derive(Default)]
struct Annotation {
    /// The samples that have it in their stack.
    samples: u64,
    /// By where they are from, and the line.
    lines: Map<Origin, BTreeMap<u32, Shares>>,
    /// By the symbol that its code is in, and the address. With each is whether it has a line.
    addresses: Map<usize, BTreeMap<u64, (Shares, bool)>>,
}

fn columns([own, inclusive]: Shares, whole: u64) -> String {
    let cell = |part| if part == 0 { String::new() } else { share(part, whole) };
    format!("{:>7} {:>9}", cell(own), cell(inclusive))
}

fn add(shares: &mut Shares, is_own: bool, is_new: bool, count: u64) {
    *shares = [shares[0] + count * u64::from(is_own), shares[1] + count * u64::from(is_new)];
}

impl Profile<'_> {
    /// The text for each sampled function that is called `wanted`, or none if there is no such one.
    #[must_use]
    pub fn annotate(&self, wanted: &str) -> Option<String> {
        let mut found = Map::<(&str, &str, &str), Annotation>::default();
        for stack in self.samples.stacks() {
            // A recursion's samples count once.
            let (mut counted, mut lines_seen, mut sites_seen) =
                (Set::default(), Set::default(), Set::default());
            for (depth, site) in self.chain(&stack).into_iter().enumerate() {
                let (place, function) = (self.place(site), self.function(site));
                let inlined = place.lines.iter().enumerate().rev().find_map(|(at, line)| {
                    Some((at + 1, line.inlined.as_deref().filter(|it| is_called(it, wanted))?))
                });
                let outer =
                    function.is_called(wanted).then_some((place.lines.len(), &*function.name));
                let Some((within, name)) = outer.or(inlined).filter(|_| function.binary.is_some())
                else {
                    continue;
                };
                let key = (&*self.samples.counters[stack.counter].name, self.path(function), name);
                let annotation = found.entry(key).or_default();
                annotation.samples += stack.count * u64::from(counted.insert(key));
                let mut has_line = false;
                for (level, line) in
                    place.lines[..within].iter().enumerate().filter(|(_, line)| line.number != 0)
                {
                    let Some(source) = line.source.clone() else { continue };
                    let part = (line.inlined.clone().filter(|_| level + 1 < within), source);
                    let is_new = lines_seen.insert((key, part.clone(), line.number));
                    add(
                        annotation.lines.entry(part).or_default().entry(line.number).or_default(),
                        depth == 0 && level == 0,
                        is_new,
                        stack.count,
                    );
                    has_line = true;
                }
                let address = annotation
                    .addresses
                    .entry(place.function)
                    .or_default()
                    .entry(place.lookup_address)
                    .or_insert(([0; 2], has_line));
                add(&mut address.0, depth == 0, sites_seen.insert(site), stack.count);
            }
        }
        found.sort_by(|_, a, _, b| b.samples.cmp(&a.samples));
        let parts = found.iter_mut().map(|(&(event, path, name), annotation)| {
            let all = self
                .samples
                .stacks()
                .filter(|it| self.samples.counters[it.counter].name == event)
                .map(|it| it.count)
                .sum();
            let samples = annotation.samples;
            let title = format!(
                "{name} in {path}: {samples} samples of {event}, {} of all\n",
                share(samples, all)
            );
            title + &self.annotated(annotation)
        });
        Some(parts.collect::<Vec<_>>().join("\n")).filter(|text| !text.is_empty())
    }

    fn annotated(&self, annotation: &mut Annotation) -> String {
        let (mut text, mut has_source, whole) = (String::new(), false, annotation.samples);
        annotation.lines.sort_by(|a, _, b, _| a.cmp(b));
        for ((inlined, path), lines) in &annotation.lines {
            let (source, remark) = self.read_source(Path::new(&**path));
            has_source |= !source.is_empty();
            let title =
                inlined.as_ref().map_or(String::new(), |name| format!("{name}, inlined from "));
            text += &format!("\n   SELF INCLUSIVE   LINE  {title}{path}{remark}\n");
            let around = |&number: &u32| match source.is_empty() {
                true => number..=number,
                false => {
                    number.saturating_sub(CONTEXT).max(1)
                        ..=number.saturating_add(CONTEXT).min(source.len() as u32).max(number)
                }
            };
            let mut last = None;
            for number in Set::from_iter(lines.keys().flat_map(around)) {
                if last.replace(number).is_some_and(|last| last + 1 < number) && !source.is_empty()
                {
                    text += &format!("{:>24}\n", "...");
                }
                let code = source.get(number as usize - 1).map_or("", String::as_str);
                text += format!(
                    "{} {number:>6}  {code}",
                    columns(lines.get(&number).copied().unwrap_or_default(), whole)
                )
                .trim_end();
                text += "\n";
            }
        }
        for (&function, addresses) in &annotation.addresses {
            let without_line = addresses
                .values()
                .filter(|(_, has_line)| !has_line)
                .fold([0; 2], |sum, (it, _)| [sum[0] + it[0], sum[1] + it[1]]);
            if !has_source {
                text += &self.instructions(&self.functions[function], addresses, whole);
            } else if without_line != [0; 2] {
                text += &format!(
                    "{} {:>6}  (code that has no line)\n",
                    columns(without_line, whole),
                    ""
                );
            }
        }
        text
    }

    /// The lines of a source file as text, and what its reader should know.
    fn read_source(&self, path: &Path) -> (Vec<String>, &'static str) {
        let read = |path: &Path| {
            let facts = path.metadata().ok().filter(|it| it.is_file() && it.len() <= SOURCE_MAX)?;
            Some((std::fs::read(path).ok()?, facts.mtime()))
        };
        let Some((bytes, changed)) = read(&self.root.join(path)).or_else(|| read(path)) else {
            return (Vec::new(), " (cannot be read)");
        };
        let spelled = |c: char| match c {
            '\t' => "    ".to_owned(),
            c if pmclog::is_control(c) => c.escape_default().to_string(),
            c => c.to_string(),
        };
        let lines = String::from_utf8_lossy(&bytes)
            .lines()
            .map(|line| line.chars().map(spelled).collect())
            .collect();
        let is_newer = self.samples.began.is_some_and(|(seconds, _)| changed > seconds);
        (
            lines,
            if is_newer {
                " (changed since it was sampled, so its lines may have moved)"
            } else {
                ""
            },
        )
    }
}
