//! Turning what is known of the sampled addresses into a log's names, and back.

use std::rc::Rc;

use prost::Message;

use super::binary::Binary;
use super::table::SymbolTable;
use super::{NO_CODE, Reach, Symbols};
use crate::packed::{self, Detail, Names, Symbol};
use crate::profile::{Line, Place, View};
use crate::samples::{Base, Samples};
use crate::{Map, Set, text};

/// The most lines that an address is given back, whatever a log claims.
const LINES_MAX: usize = 1024;

impl Symbols {
    /// The names of each file that `samples` have an address in. Unless they are to be `complete`,
    /// they leave out what takes long to read and is not rebuilt from day to day: the kernel, and the
    /// lines in separate debug files.
    pub(crate) fn pack(&mut self, samples: &Samples, is_complete: bool) -> Vec<Vec<u8>> {
        self.reach = if is_complete { Reach::All } else { Reach::Quick };
        let profile = self.profile(samples, View { lines: true, frames: true, ..View::default() });
        let mut places = vec![Map::<u64, &Place>::default(); profile.binaries.len()];
        for place in &profile.places {
            profile.functions[place.function]
                .binary
                .map(|binary| places[binary].insert(place.lookup_address, place));
        }
        let files = self
            .binaries
            .iter()
            .zip(places)
            .filter(|((_, binary), places)| !places.is_empty() && binary.is_known());
        type PathAndId = (Vec<u8>, Vec<u8>);
        let pack = |(((path, build_id), binary), places): (
            (&PathAndId, &Rc<Binary>),
            Map<u64, &Place>,
        )| {
            let linkers = samples
                .images
                .keys()
                .filter(|it| it.base == Base::Interpreter && self.path_of(samples, it) == *path);
            let linker_of = linkers.map(|image| image.path.clone()).collect();
            Names {
                path: path.clone(),
                build_id: build_id.clone(),
                is_complete,
                linker_of,
                ..names_of(binary, &places)
            }
        };
        files.map(pack).map(|names| names.encode_to_vec()).collect()
    }
}

fn names_of(binary: &Binary, places: &Map<u64, &Place>) -> Names {
    let mut strings = Set::<Rc<str>>::default();
    let mut number =
        |text: &Option<Rc<str>>| text.clone().map_or(0, |it| strings.insert_full(it).0 as u32 + 1);
    let (mut symbols, mut details) = (Map::default(), Vec::new());
    for (&address, place) in places.iter().filter(|&(&address, _)| address != NO_CODE) {
        if let Some((name, range)) = binary.table.find(address) {
            symbols.insert(
                range.start,
                Symbol { start: range.start, end: range.end, name: name.to_vec() },
            );
        }
        let line = |it: &Line| packed::Line {
            inlined: number(&it.inlined),
            source: number(&it.source),
            number: it.number,
        };
        let (lines, &&Place { lacks_inlined, has_frame, .. }) =
            (Vec::from_iter(place.lines.iter().map(line)), place);
        if !lines.is_empty() || has_frame.is_some() {
            details.push(Detail { address, lines, lacks_inlined, has_frame });
        }
    }
    Names {
        is_stripped: binary.is_stripped,
        layout: binary.layout.clone(),
        symbols: symbols.into_values().collect(),
        details,
        strings: strings.iter().map(|it| it.as_bytes().to_vec()).collect(),
        problem: binary.problem.clone().map(String::into_bytes),
        ..Names::default()
    }
}

/// Text that was safe to print when it was packed. A log can have been changed since.
pub(super) fn checked(bytes: &[u8]) -> String {
    str::from_utf8(bytes)
        .ok()
        .filter(|it| !it.contains(pmclog::is_control))
        .map_or_else(|| text(bytes), str::to_owned)
}

pub(super) fn table_of(names: &Names) -> SymbolTable {
    let mut table = SymbolTable::default();
    names.symbols.iter().for_each(|it| table.add(&it.name, it.start..it.end, true, true));
    table.sorted()
}

/// Gives each of a file's places what `names` have of it.
pub(super) fn add_details(names: &Names, view: View, places: &mut [&mut Place]) {
    let strings = Vec::from_iter(names.strings.iter().map(|it| Rc::<str>::from(checked(it))));
    let string = |number: u32| strings.get((number as usize).wrapping_sub(1)).cloned();
    for place in places {
        let Ok(at) = names.details.binary_search_by_key(&place.lookup_address, |it| it.address)
        else {
            continue;
        };
        let detail = &names.details[at];
        place.has_frame = detail.has_frame.filter(|_| view.frames);
        if view.lines {
            let line = |it: &packed::Line| Line {
                inlined: string(it.inlined),
                source: string(it.source),
                number: it.number,
            };
            (place.lines, place.lacks_inlined) =
                (detail.lines.iter().take(LINES_MAX).map(line).collect(), detail.lacks_inlined);
        }
    }
}
