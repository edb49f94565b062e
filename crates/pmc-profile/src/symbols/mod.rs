//! Gives each distinct address its file, function and lines.

pub(crate) mod binary;
pub(crate) mod debuginfod;
pub(crate) mod demangle;
pub(crate) mod elf;
mod frame_pointers;
pub(crate) mod generated;
mod kallsyms;
mod lines;
mod pack;
pub(crate) mod search;
mod split;
mod stubs;
mod table;

use std::path::PathBuf;
use std::rc::Rc;

use self::binary::{Binary, Wanted};
use self::debuginfod::Download;
use self::demangle::readable;
use self::search::{Root, path_of};
use crate::files::Files;
use crate::filter::{Filter, Key};
use crate::profile::{Function, Leaf, NO_ADDRESS, Place, Profile, UNKNOWN, View};
use crate::samples::{Base, FrameKind, GENERATED, Image, Samples, Site};
use crate::{Map, text};

/// The lookup address of a site outside its file's code. `addr2line` overflows if asked about it.
const NO_CODE: u64 = u64::MAX;

/// Reads each file's symbols when a sample first needs them, and keeps them.
#[derive(Debug)]
pub struct Symbols {
    root: Root,
    files: Files,
    reach: Reach,
    /// By path and build ID.
    binaries: Map<(Vec<u8>, Vec<u8>), Rc<Binary>>,
}

/// How much is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reach {
    All,
    /// Neither the kernel, nor the lines in separate debug files.
    Quick,
}

/// The functions so far, by binary, address, and whether they stand for that one address.
type Functions = Map<(usize, u64, bool), Function>;

impl Symbols {
    /// Looks for the log's files under `root`, or else where the log says.
    #[must_use]
    pub fn new(root: Option<PathBuf>) -> Self {
        Self {
            root: Root::new(root),
            files: Files::default(),
            reach: Reach::All,
            binaries: Map::default(),
        }
    }

    /// Also uses the files that were taken from the processes themselves.
    #[must_use]
    pub fn with_files(self, files: Files) -> Self {
        Self { files, ..self }
    }

    /// Also asks the servers of `DEBUGINFOD_URLS`, if that is set.
    #[must_use]
    pub fn with_download(mut self, download: Download) -> Self {
        self.root.download = Some(download);
        self
    }

    /// A warning for each file so far that is missing, or is not the build that was sampled.
    pub(crate) fn problems(&self) -> impl Iterator<Item = String> {
        self.binaries.values().filter_map(|binary| binary.problem.clone())
    }

    /// Drops the samples whose stacks lack the functions, lines or objects of `filter`.
    pub fn select(&mut self, samples: &mut Samples, filter: &Filter) {
        if filter.needs_names() {
            let view = View {
                lines: filter.has(Key::Line) || filter.has(Key::Function),
                ..View::default()
            };
            let kept = filter.stacks_of(&self.profile(samples, view));
            samples.retain(&kept);
        }
    }

    /// Looks up every address of `samples`.
    pub fn profile<'a>(&mut self, samples: &'a Samples, view: View) -> Profile<'a> {
        // Generated code grows as its process runs, and a log's names come only at its end.
        self.binaries.retain(|key, binary| {
            key.0 != GENERATED
                && (binary.file.is_some()
                    || binary.packed.is_some()
                    || !samples.packed.files.contains_key(key))
        });
        let mut of_image = vec![None; samples.images.len()];
        let mut functions = Functions::default();
        functions.insert(
            (usize::MAX, 0, false),
            Function { name: NO_ADDRESS[2].into(), ..Function::default() },
        );
        let mut places = Vec::with_capacity(samples.sites.len());
        for site in &samples.sites {
            let image = site.image as usize;
            let (binary, base) = *of_image[image].get_or_insert_with(|| self.load(samples, image));
            places.push(
                self.place(site, binary, base, view.leaf, &mut functions).unwrap_or_default(),
            );
        }
        let mut functions: Vec<_> = functions.into_values().collect();
        for name in &NO_ADDRESS[..2] {
            places.push(Place { function: functions.len(), ..Place::default() });
            functions.push(Function { name: (*name).into(), ..Function::default() });
        }
        places.push(Place { function: UNKNOWN, ..Place::default() });

        let mut of_binary: Vec<Vec<&mut Place>> =
            self.binaries.iter().map(|_| Vec::new()).collect();
        for place in places.iter_mut().filter(|place| place.lookup_address != NO_CODE) {
            if let Some(binary) = functions[place.function].binary {
                of_binary[binary].push(place);
            }
        }
        for (binary, places) in self.binaries.values().zip(&mut of_binary) {
            if let Some(names) = &binary.packed {
                pack::add_details(names, view, places);
                continue;
            }
            if view.lines
                && !places.is_empty()
                && (self.reach == Reach::All || binary.debug_file.is_none())
            {
                lines::add(&self.root, binary, places);
            }
            if view.frames && !binary.in_kernel && !places.is_empty() {
                frame_pointers::add(binary, places);
            }
        }
        let is_program = self.binaries.keys().map(|(path, _)| samples.programs.contains(path));
        Profile {
            samples,
            depth: view.depth,
            depth_limit: samples.depth_limit(),
            is_program: is_program.collect(),
            binaries: self.binaries.values().cloned().collect(),
            functions,
            places,
            root: self.root.clone(),
        }
    }

    /// The path of an image's own file.
    fn path_of(&self, samples: &Samples, image: &Image) -> Vec<u8> {
        let linker = || {
            samples
                .packed
                .linker_of(&image.path)
                .or_else(|| self.root.interpreter(path_of(&image.path)))
        };
        match image.base {
            Base::Interpreter => linker().unwrap_or(b"[interpreter]".into()),
            _ => image.path.clone(),
        }
    }

    /// The index of an image's binary, and what the image's positions count from.
    fn load(&mut self, samples: &Samples, number: usize) -> (usize, Base) {
        let (image, &mapped) = samples.images.get_index(number).expect("a site's image exists");
        let key = (self.path_of(samples, image), image.build_id.clone());
        if let Some(index) = self.binaries.get_index_of(&key) {
            return (index, image.base);
        }
        let wanted = Wanted {
            path: &key.0,
            build_id: &key.1,
            in_kernel: matches!(image.base, Base::Kernel(_)),
            mapped,
            held: self.files.held(&key).filter(|_| self.root.top.is_none()),
            packed: samples.packed.files.get(&key),
        };
        let mut binary = match self.reach {
            Reach::Quick if wanted.in_kernel => Binary::unread(&self.root, &wanted).0,
            _ => Binary::load(&self.root, &wanted),
        };
        if let Some(generator) = self.files.generator(&key).filter(|_| binary.packed.is_none()) {
            let sites = samples.sites.iter().filter(|site| site.image as usize == number);
            let addresses = sites
                .map(|site| site.position.saturating_sub((site.kind == FrameKind::Return).into()));
            let mut functions = generated::Functions::at(addresses.collect());
            binary.problem = generator.read(&mut functions).err();
            binary.table = functions.into_table();
        }
        (self.binaries.insert_full(key, binary.into()).0, image.base)
    }

    /// Names a site, unless it is outside its file's code: stock's logs give a mapping no length.
    fn place(
        &self,
        site: &Site,
        index: usize,
        base: Base,
        leaf: Leaf,
        functions: &mut Functions,
    ) -> Option<Place> {
        let binary = &self.binaries[index];
        let layout = binary.layout.as_ref();
        let linked =
            layout.map_or(Some(site.position), |layout| layout.address(base, site.position));
        let address = linked.or((base == Base::File).then_some(site.position))?;
        let lookup_address =
            linked.map_or(NO_CODE, |at| at.saturating_sub((site.kind == FrameKind::Return).into()));
        let symbol = binary.table.find(lookup_address);
        if symbol.is_none() && binary.path.as_bytes() == GENERATED {
            return None;
        }
        let leaf = if site.kind == FrameKind::Sampled { leaf } else { Leaf::Function };
        let key = match &symbol {
            Some((_, range)) if leaf == Leaf::Function => (index, range.start, false),
            _ => (index, address, true),
        };
        let entry = functions.entry(key);
        let function = entry.index();
        entry.or_insert_with(|| {
            let named = symbol.as_ref().filter(|(name, _)| !name.is_empty());
            let name = match (named, leaf) {
                (_, Leaf::Address) => format!("{address:#x}"),
                (Some((name, _)), Leaf::Function) => readable(name),
                (Some((name, range)), Leaf::Offset) => {
                    format!("{}+{:#x}", readable(name), address - range.start)
                }
                (None, _) => {
                    let offset = layout.zip(linked).and_then(|(layout, _)| layout.offset(key.1));
                    format!("{}+{:#x}", binary.name, offset.unwrap_or(site.position))
                }
            };
            Function {
                name,
                symbol: named.map(|(name, _)| text(name)),
                binary: Some(index),
                range: symbol.map_or(address..address.saturating_add(1), |(_, range)| range),
            }
        });
        Some(Place { function, address, lookup_address, ..Place::default() })
    }
}
