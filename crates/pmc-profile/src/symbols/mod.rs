//! Gives each distinct address its file, function and lines.

pub(crate) mod binary;
mod elf;
mod frame_pointers;
mod kallsyms;
mod lines;
mod search;
mod table;

use std::path::PathBuf;
use std::rc::Rc;

use self::binary::Binary;
use self::search::{Root, path_of};
use crate::profile::{Function, Leaf, Place, Profile, View};
use crate::samples::{Base, FrameKind, Samples, Site};
use crate::{Map, text};

/// The lookup address of a site outside its file's code. `addr2line` overflows if asked about it.
const NO_CODE: u64 = u64::MAX;

/// Reads each file's symbols when a sample first needs them, and keeps them.
#[derive(Debug)]
pub struct Symbols {
    root: Root,
    /// By path and build ID.
    binaries: Map<(Vec<u8>, Vec<u8>), Rc<Binary>>,
}

/// The functions so far, by binary, address, and whether they stand for that one address.
type Functions = Map<(usize, u64, bool), Function>;

impl Symbols {
    /// Looks for the log's files under `root`, or else where the log says.
    #[must_use]
    pub fn new(root: Option<PathBuf>) -> Self {
        Self { root: Root(root), binaries: Map::default() }
    }

    /// Looks up every address of `samples`.
    pub fn profile<'a>(&mut self, samples: &'a Samples, view: View) -> Profile<'a> {
        let mut of_image = vec![None; samples.images.len()];
        let mut functions = Functions::default();
        functions.insert(
            (usize::MAX, 0, false),
            Function { name: "[unknown]".into(), ..Function::default() },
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
        places.push(Place { function: functions.len(), ..Place::default() });
        functions.push(Function { name: "[truncated]".into(), ..Function::default() });

        let mut of_binary: Vec<Vec<&mut Place>> =
            self.binaries.iter().map(|_| Vec::new()).collect();
        for place in places.iter_mut().filter(|place| place.lookup_address != NO_CODE) {
            if let Some(binary) = functions[place.function].binary {
                of_binary[binary].push(place);
            }
        }
        for (binary, places) in self.binaries.values().zip(&mut of_binary) {
            if view.lines && !places.is_empty() {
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
            nowhere: Place::default(),
        }
    }

    /// The index of an image's binary, and what the image's positions count from.
    fn load(&mut self, samples: &Samples, image: usize) -> (usize, Base) {
        let replaced = samples.replaced.get(&(image as u32)).filter(|_| self.root.0.is_none());
        let (image, &mapped) = samples.images.get_index(image).expect("a site's image exists");
        let path = match image.base {
            Base::Interpreter => {
                self.root.interpreter(path_of(&image.path)).unwrap_or(b"[interpreter]".into())
            }
            _ => image.path.clone(),
        };
        let entry = self.binaries.entry((path, image.build_id.clone()));
        let (index, in_kernel) = (entry.index(), matches!(image.base, Base::Kernel(_)));
        entry.or_insert_with_key(|(path, id)| {
            Rc::new(Binary::load(&self.root, path, id, in_kernel, (mapped, replaced)))
        });
        (index, image.base)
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
        let layout = binary.found.as_ref().map(|(_, layout)| layout);
        let linked =
            layout.map_or(Some(site.position), |layout| layout.address(base, site.position));
        let address = linked.or((base == Base::File).then_some(site.position))?;
        let lookup_address =
            linked.map_or(NO_CODE, |at| at.saturating_sub((site.kind == FrameKind::Return).into()));
        let symbol = binary.table.find(lookup_address);
        let leaf = if site.kind == FrameKind::Sampled { leaf } else { Leaf::Function };
        let key = match &symbol {
            Some((_, range)) if leaf == Leaf::Function => (index, range.start, false),
            _ => (index, address, true),
        };
        let entry = functions.entry(key);
        let function = entry.index();
        entry.or_insert_with(|| {
            let name = match (&symbol, leaf) {
                (_, Leaf::Address) => format!("{address:#x}"),
                (Some((name, _)), Leaf::Function) => table::readable(name),
                (Some((name, range)), Leaf::Offset) => {
                    format!("{}+{:#x}", table::readable(name), address - range.start)
                }
                (None, _) => {
                    let offset = layout.zip(linked).and_then(|(layout, at)| layout.offset(at));
                    format!("{}+{:#x}", binary.name, offset.unwrap_or(site.position))
                }
            };
            Function {
                name,
                symbol: symbol.as_ref().map(|(name, _)| text(name)),
                binary: Some(index),
                range: symbol.map_or(address..address.saturating_add(1), |(_, range)| range),
            }
        });
        Some(Place { function, address, lookup_address, ..Place::default() })
    }
}
