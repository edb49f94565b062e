//! `-F`: a call tree in Callgrind's format.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::rc::Rc;

use crate::{Map, Profile};

/// A function, or one that is inlined in it.
type Key = (usize, Option<Rc<str>>);
/// An address and its line.
type Position = (u64, u32);
/// Samples by counter.
type Cost = BTreeMap<usize, u64>;

#[derive(Default)]
struct Node {
    source: Option<Rc<str>>,
    /// The cost at each position: its own, or that of a call of another node.
    costs: BTreeMap<(Option<usize>, Position), Cost>,
}

/// Node 0 is above every stack.
const ROOT: usize = 0;

/// Keeps a name from being read as the number that abbreviates another.
fn plain(name: &str) -> String {
    match name.as_bytes() {
        [b'(', b'0'..=b'9', ..] => format!("\\x28{}", &name[1..]),
        _ => name.to_owned(),
    }
}

impl Profile<'_> {
    /// Writes stock's call tree. A function that is inlined in another is `inner@outer`.
    pub fn write_calltree(&self, out: &mut dyn Write) -> io::Result<()> {
        let counters = &self.samples.counters;
        let columns = |cost: &Cost| -> String {
            (0..counters.len()).map(|at| format!(" {}", cost.get(&at).unwrap_or(&0))).collect()
        };
        writeln!(out, "version: 1\ncreator: pmcstat")?;
        self.notes().iter().try_for_each(|note| writeln!(out, "desc: Note: {note}"))?;
        write!(out, "positions: instr line\nevents:")?;
        for (index, counter) in counters.iter().enumerate() {
            write!(
                out,
                " {}_{index}",
                counter.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            )?;
        }
        let mut totals = Cost::new();
        self.samples
            .stacks()
            .for_each(|stack| *totals.entry(stack.counter).or_default() += stack.count);
        writeln!(out, "\nsummary:{}", columns(&totals))?;

        let nodes = self.calltree();
        let names: Vec<_> = nodes.iter().map(|(key, node)| self.names(key, node)).collect();
        for (node, [object, source, name]) in nodes.values().zip(&names) {
            writeln!(out, "ob={object}\nfl={source}\nfn={name}")?;
            for (&(callee, (address, line)), cost) in &node.costs {
                if let Some(callee) = callee {
                    let [object, source, name] = &names[callee];
                    let start = nodes
                        .get_index(callee)
                        .map_or(0, |(key, _)| self.functions[key.0].range.start);
                    writeln!(out, "cob={object}\ncfi={source}\ncfn={name}")?;
                    writeln!(out, "calls={} {start:#x} 0", cost.values().sum::<u64>())?;
                }
                writeln!(out, "{address:#x} {line}{}", columns(cost))?;
            }
        }
        Ok(())
    }

    fn names(&self, (function, inlined): &Key, node: &Node) -> [String; 3] {
        let Some(function) = self.functions.get(*function) else {
            return ["???", "???", "root"].map(str::to_owned);
        };
        let name = inlined
            .as_ref()
            .map_or_else(|| function.name.clone(), |inner| format!("{inner}@{}", function.name));
        [self.path(function), node.source.as_deref().unwrap_or("???"), &name].map(plain)
    }

    fn calltree(&self) -> Map<Key, Node> {
        let mut nodes = Map::from_iter([((usize::MAX, None), Node::default())]);
        let mut calls = foldhash::HashSet::default();
        for stack in self.samples.stacks() {
            let add = |node: &mut Node, at| {
                *node.costs.entry(at).or_default().entry(stack.counter).or_default() += stack.count
            };
            let chain: Vec<_> = self.stock_chain(&stack).map(|site| self.place(site)).collect();
            let (mut caller, mut position) = (ROOT, (0, 0));
            calls.clear();
            for place in chain.iter().rev() {
                for line in place.frames().rev() {
                    let entry = nodes.entry((place.function, line.inlined));
                    let callee = entry.index();
                    let node = entry.or_default();
                    node.source = node.source.take().or(line.source);
                    // A recursion's samples count once.
                    if calls.insert((caller, callee)) {
                        add(&mut nodes[caller], (Some(callee), position));
                    }
                    (caller, position) = (callee, (place.address, line.number));
                }
            }
            add(&mut nodes[caller], (None, position));
        }
        nodes
    }
}
