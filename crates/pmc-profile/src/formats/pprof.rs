//! A profile for `pprof`: a gzipped protocol buffer. The tags are those of its `profile.proto`.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use crate::messages::messages;
use crate::{Map, Profile, Set};

// A field that names something is an index into the strings.

messages! {
    Whole {
        1 types: Vec<ValueType> = [message, repeated],
        2 samples: Vec<Sample> = [message, repeated],
        3 mappings: Vec<Mapping> = [message, repeated],
        4 locations: Vec<Location> = [message, repeated],
        5 functions: Vec<Function> = [message, repeated],
        6 strings: Vec<String> = [string, repeated],
        13 comments: Vec<u64> = [uint64, repeated],
        14 default_type: u64 = [uint64]
    }
    ValueType { 1 name: u64 = [uint64], 2 unit: u64 = [uint64] }
    Sample { 1 locations: Vec<u64> = [uint64, repeated], 2 values: Vec<u64> = [uint64, repeated] }
    Mapping {
        1 id: u64 = [uint64],
        2 start: u64 = [uint64],
        3 limit: u64 = [uint64],
        4 offset: u64 = [uint64],
        5 path: u64 = [uint64],
        6 build_id: u64 = [uint64],
        7 has_functions: bool = [bool]
    }
    Location {
        1 id: u64 = [uint64],
        2 mapping: u64 = [uint64],
        3 address: u64 = [uint64],
        4 lines: Vec<Line> = [message, repeated]
    }
    Line { 1 function: u64 = [uint64], 2 number: u32 = [uint32] }
    Function { 1 id: u64 = [uint64], 2 name: u64 = [uint64], 3 symbol: u64 = [uint64], 4 source: u64 = [uint64] }
}

impl Profile<'_> {
    /// Writes a pprof profile. Its values are samples, and for each event, samples times period.
    pub fn write_pprof(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut strings = Set::from_iter([String::new()]);
        let mut string = |text: &str| strings.insert_full(text.to_owned()).0 as u64;
        let (mut whole, events) = (Whole::default(), self.samples.events());
        for name in ["samples"].iter().chain(&events) {
            whole.types.push(ValueType { name: string(name), unit: string("count") });
        }
        whole.comments = self.notes().iter().map(|note| string(note)).collect();
        // Samples of different events do not add up.
        whole.default_type = whole.types[usize::from(events.len() > 1)].name;

        let mut sites = Set::default();
        for stack in self.samples.stacks() {
            let counter = &self.samples.counters[stack.counter];
            let estimate = stack.count.saturating_mul(counter.period.max(1)).min(i64::MAX as u64);
            let of_events =
                events.iter().map(|&event| if event == counter.name { estimate } else { 0 });
            whole.samples.push(Sample {
                locations: self
                    .chain(&stack)
                    .iter()
                    .map(|&site| sites.insert_full(site).0 as u64 + 1)
                    .collect(),
                values: [stack.count].into_iter().chain(of_events).collect(),
            });
        }

        let mut functions = Map::default();
        for (&site, id) in sites.iter().zip(1..) {
            let (place, outer) = (self.place(site), self.function(site));
            let lines = place.frames().map(|line| {
                let name = string(line.inlined.as_deref().unwrap_or(&outer.name));
                let symbol = outer
                    .symbol
                    .as_deref()
                    .filter(|_| line.inlined.is_none())
                    .map_or(0, &mut string);
                let (source, id) =
                    (line.source.as_deref().map_or(0, &mut string), functions.len() as u64 + 1);
                let function = functions.entry((name, symbol, source)).or_insert(Function {
                    id,
                    name,
                    symbol,
                    source,
                });
                Line { function: function.id, number: line.number }
            });
            let mapping = outer.binary.map_or(0, |index| index as u64 + 1);
            whole.locations.push(Location {
                id,
                mapping,
                address: place.address,
                lines: lines.collect(),
            });
        }
        for (binary, id) in self.binaries.iter().zip(1..) {
            let layout = binary.layout.as_ref();
            let code = layout.map_or(0..u64::MAX, |layout| layout.start..layout.end);
            whole.mappings.push(Mapping {
                id,
                start: code.start,
                limit: code.end,
                offset: layout.and_then(|layout| layout.offset(code.start)).unwrap_or(0),
                path: string(&binary.path),
                build_id: string(&binary.build_id),
                has_functions: true,
            });
        }
        // The first mapping is taken for the program.
        whole.mappings.sort_by_key(|mapping| !self.is_program[mapping.id as usize - 1]);
        whole.functions = functions.into_values().collect();
        whole.strings = strings.into_iter().collect();
        let mut zipped = GzEncoder::new(out, Compression::fast());
        zipped.write_all(&whole.encode_to_vec())?;
        zipped.try_finish()
    }
}
