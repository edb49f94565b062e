//! `-g`: a 4.4BSD `gmon.out` for each event and file.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::ops::Range;

use crate::{Map, Profile, Set};

const VERSION: u32 = 0x0005_1879;
const HEADER_LEN: u64 = 40;
/// The bytes of code that share a bucket.
const BUCKET: u64 = 4;
/// Leaves room for a suffix within a file name's 255 bytes.
const NAME_MAX: usize = 240;

/// One event's samples in one file, for `gprof`.
#[derive(Debug, Default)]
pub struct Gmon {
    /// The sampled file's path, as text.
    pub binary: String,
    /// The directory that it belongs in: the event's name.
    pub directory: String,
    /// Its name there.
    pub name: String,
    code: Range<u64>,
    buckets: BTreeMap<u64, u64>,
    /// By call site and callee.
    arcs: BTreeMap<(u64, u64), u64>,
}

/// Makes `name` a single part of a path, which is not among those `taken`.
fn file_name(name: &str, taken: &mut Set<String>) -> String {
    let name = name.replace('/', "_");
    let name = &name[..name.floor_char_boundary(NAME_MAX)];
    let mut candidates =
        (0..).map(|n| if n == 0 { name.to_owned() } else { format!("{name}~{n:03}") });
    let is_free = |name: &String| !["", ".", ".."].contains(&&**name) && taken.insert(name.clone());
    candidates.find(is_free).unwrap_or_default()
}

impl Profile<'_> {
    /// The profiles of the files that are at hand and have samples.
    #[must_use]
    pub fn gmons(&self) -> Vec<Gmon> {
        let (events, mut taken) = (self.samples.events(), Set::default());
        let bare = events.iter().map(|event| event.split(',').next().unwrap_or_default());
        let directories: Vec<_> = bare.map(|event| file_name(event, &mut taken)).collect();
        taken.clear();
        let names: Vec<_> =
            self.binaries.iter().map(|binary| file_name(&binary.name, &mut taken)).collect();

        let mut gmons = Map::<(usize, usize), Gmon>::default();
        for stack in self.samples.stacks() {
            let event =
                events.get_index_of(&*self.samples.counters[stack.counter].name).unwrap_or(0);
            let chain: Vec<_> = self.stock_chain(&stack).collect();
            for (depth, &site) in chain.iter().enumerate() {
                let function = self.function(site);
                let Some(binary) = function.binary else { continue };
                let Some(layout) = &self.binaries[binary].layout else { continue };
                let gmon = gmons.entry((event, binary)).or_insert_with(|| Gmon {
                    binary: self.path(function).to_owned(),
                    directory: directories[event].clone(),
                    name: format!("{}.gmon", names[binary]),
                    code: layout.start / BUCKET * BUCKET..layout.end,
                    ..Gmon::default()
                });
                let address = self.place(site).lookup_address;
                if depth == 0 && gmon.code.contains(&address) {
                    *gmon.buckets.entry((address - gmon.code.start) / BUCKET).or_default() +=
                        stack.count;
                }
                if let Some(&caller) =
                    chain.get(depth + 1).filter(|&&at| self.function(at).binary == Some(binary))
                {
                    *gmon
                        .arcs
                        .entry((self.place(caller).lookup_address, function.range.start))
                        .or_default() += stack.count;
                }
            }
        }
        gmons
            .into_values()
            .filter(|gmon| !gmon.buckets.is_empty() || !gmon.arcs.is_empty())
            .collect()
    }
}

impl Gmon {
    /// The samples in its histogram.
    #[must_use]
    pub fn samples(&self) -> u64 {
        self.buckets.values().sum()
    }

    /// Whether a bucket has more samples than 16 bits hold.
    #[must_use]
    pub fn overflows(&self) -> bool {
        self.buckets.values().any(|&count| count > u16::MAX.into())
    }

    /// Writes it, with buckets of 64 bits if `wide` and else of 16.
    pub fn write(&self, wide: bool, out: &mut dyn Write) -> io::Result<()> {
        let (size, kind, most) = if wide { (8, 64, u64::MAX) } else { (2, 0, u16::MAX.into()) };
        let buckets = (self.code.end - self.code.start).div_ceil(BUCKET);
        let length = i32::try_from(buckets.saturating_mul(size).saturating_add(HEADER_LEN))
            .map_err(|_| {
                io::Error::other("the file has more code than this format can describe")
            })?;
        let ends = [self.code.start, self.code.start.saturating_add(buckets * BUCKET)];
        out.write_all(ends.map(u64::to_le_bytes).as_flattened())?;
        // With a rate of 1, each of gprof's seconds is a sample.
        out.write_all(
            [length as u32, VERSION, 1, kind, 0, 0].map(u32::to_le_bytes).as_flattened(),
        )?;
        let mut next = 0;
        for (&bucket, &count) in &self.buckets {
            io::copy(&mut io::repeat(0).take((bucket - next) * size), out)?;
            out.write_all(&count.min(most).to_le_bytes()[..size as usize])?;
            next = bucket + 1;
        }
        io::copy(&mut io::repeat(0).take((buckets - next) * size), out)?;
        self.arcs.iter().try_for_each(|(&(from, to), &count)| {
            out.write_all([from, to, count].map(u64::to_le_bytes).as_flattened())
        })
    }
}
