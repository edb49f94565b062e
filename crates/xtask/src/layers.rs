//! Checks that imports point one way: no modules of one folder may import each other, directly or
//! through others. Only a plain file may use the `mod.rs` that uses it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use proc_macro2::{TokenStream, TokenTree};

const CRATES: [&str; 3] = ["crates/hwpmc", "crates/libpmc", "pmcstat"];

/// A path from a crate's root.
type Name = Vec<String>;

#[derive(Default)]
struct Imports {
    /// Each file's module, and whether it is a folder's.
    files: BTreeMap<Name, bool>,
    /// A module, and a path that it names.
    uses: Vec<(Name, Name)>,
    /// What each name made by a `pub use` stands for.
    exports: BTreeMap<Name, Name>,
}

impl Imports {
    fn read(&mut self, folder: &Path, module: &[String]) -> Result<()> {
        self.files.insert(module.to_vec(), true);
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let stem = path.file_stem().unwrap_or_default().display().to_string();
            let own = (!["mod", "lib", "main"].contains(&&*stem)).then_some(stem);
            let name: Name = module.iter().cloned().chain(own).collect();
            if path.is_dir() {
                self.read(&path, &name)?;
            } else if path.extension().is_some_and(|it| it == "rs") {
                let tokens = fs::read_to_string(&path)?.parse();
                self.scan(tokens.map_err(|why| anyhow!("{path:?}: {why}"))?, &name, &name, false);
                self.files.entry(name).or_default();
            }
        }
        Ok(())
    }

    /// Notes every path among `tokens`, which are in `module`, as one that goes on from `base`.
    fn scan(&mut self, tokens: TokenStream, module: &Name, base: &Name, mut is_export: bool) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let word = |at: usize| tokens.get(at).map(ToString::to_string).unwrap_or_default();
        let is_separator = |at: usize| word(at) == ":" && word(at + 1) == ":";
        let mut path = base.clone();
        for (at, token) in tokens.iter().enumerate() {
            let before = |distance: usize| word(at.wrapping_sub(distance));
            let continues = at >= 2 && is_separator(at - 2);
            match token {
                TokenTree::Group(group) if before(2) == "mod" => {
                    let inner = [&module[..], &[before(1)]].concat();
                    self.scan(group.stream(), &inner, &inner, false);
                }
                TokenTree::Group(group) if continues => {
                    self.scan(group.stream(), module, &path, is_export);
                }
                TokenTree::Group(_) if before(1) == "pub" => {}
                TokenTree::Group(group) => self.scan(group.stream(), module, module, false),
                TokenTree::Ident(name) => {
                    if !continues {
                        path.clone_from(base);
                    }
                    match &*name.to_string() {
                        "use" => is_export = before(1) == "pub" || before(2) == "pub",
                        "crate" => path.clear(),
                        "super" => drop(path.pop()),
                        "self" => {}
                        name => path.push(name.to_owned()),
                    }
                    if is_separator(at + 1) || !continues && base == module {
                        continue;
                    } else if is_export {
                        let alias = word(if word(at + 1) == "as" { at + 2 } else { at });
                        self.exports.insert([&module[..], &[alias]].concat(), path.clone());
                    } else {
                        self.uses.push((module.clone(), path.clone()));
                    }
                }
                _ if word(at) == ";" => is_export = false,
                _ if word(at) == "*" && continues && !is_export => {
                    self.uses.push((module.clone(), path.clone()));
                }
                _ => {}
            }
        }
    }

    /// The module whose file defines `name`.
    fn home(&self, name: &[String]) -> Name {
        let depth = (1..=name.len()).take_while(|&n| self.files.contains_key(&name[..n])).count();
        match name.get(..=depth).and_then(|item| self.exports.get(item)) {
            Some(source) if !name.starts_with(source) => {
                self.home(&[source, &name[depth + 1..]].concat())
            }
            _ => name[..depth].to_vec(),
        }
    }

    /// Each import that is part of a cycle.
    fn cycles(&self) -> Vec<String> {
        let mut edges = BTreeMap::new();
        for (module, name) in &self.uses {
            let (from, to) = (self.home(module), self.home(name));
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            let [a, b] = [&from, &to].map(|it| it[..it.len().min(shared + 1)].to_vec());
            if a != b && (b.len() > shared || self.files[&a]) {
                edges.insert(
                    (shared, a, b),
                    format!("{} uses {}", from.join("::"), name.join("::")),
                );
            }
        }
        let leads_back = |(level, from, to): &(usize, Name, Name)| {
            let (mut seen, mut open) = (BTreeSet::new(), vec![to]);
            while let Some(next) = open.pop() {
                let onward = edges.keys().filter(|it| it.0 == *level && it.1 == *next);
                open.extend(onward.map(|it| &it.2).filter(|it| seen.insert(*it)));
            }
            seen.contains(from)
        };
        edges.iter().filter(|(edge, _)| leads_back(edge)).map(|(_, text)| text.clone()).collect()
    }
}

fn cycles(sources: &Path) -> Result<Vec<String>> {
    let mut imports = Imports::default();
    imports.read(sources, &[]).map(|()| imports.cycles())
}

pub fn check() -> Result<()> {
    let mut found = String::new();
    for name in CRATES {
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(name).join("src");
        found.extend(cycles(&sources)?.iter().map(|import| format!("\n  {name}: {import}")));
    }
    ensure!(found.is_empty(), "these imports form cycles; move what is shared down:{found}");
    println!("{}: imports point one way", CRATES.join(", "));
    Ok(())
}

#[test]
fn a_cycle_is_found_however_its_imports_are_written() {
    let with = |low: &str| {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("lib.rs", "mod low; mod high; pub use high::{top::Top as Public};"),
            ("high/top.rs", "use crate::low::Low; pub struct Top;"),
            ("low/mod.rs", low),
        ] {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        }
        cycles(root.path()).unwrap().len()
    };
    assert_eq!(with("/// [`crate::Public`]\npub struct Low; mod tests { use super::*; }"), 0);
    for text in
        ["use crate::{Public};", "use super::high::*;", "fn f() { m!(crate::Public::new()) }"]
    {
        assert_eq!(with(text), 2, "{text}");
    }
}
