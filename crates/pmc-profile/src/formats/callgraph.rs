//! `-G`: each sampled function, with the tree of its callers.

use std::cmp::Reverse;
use std::io::{self, Write};

use crate::{Map, Profile, percent};

/// Counts by parent node and function. The first nodes are the counters.
type Nodes = Map<(u32, u32), u64>;

const NO_PARENT: u32 = u32::MAX;

impl Profile<'_> {
    /// Writes stock's call graph: a section for each counter, the last allocated first.
    pub fn write_callgraph(&self, out: &mut dyn Write) -> io::Result<()> {
        self.notes().iter().try_for_each(|note| writeln!(out, "# {note}"))?;
        let counters = &self.samples.counters;
        let mut nodes: Nodes = (0..counters.len() as u32).map(|at| ((NO_PARENT, at), 0)).collect();
        for stack in self.samples.stacks() {
            nodes[stack.counter] += stack.count;
            self.stock_chain(&stack).fold(stack.counter, |parent, site| {
                let entry = nodes.entry((parent as u32, self.place(site).function as u32));
                let node = entry.index();
                *entry.or_insert(0) += stack.count;
                node
            });
        }
        let nodes: Vec<_> = nodes.into_iter().collect();
        // Each node's children come together, the smallest first.
        let mut order: Vec<usize> = (counters.len()..nodes.len()).collect();
        order.sort_unstable_by_key(|&node| {
            let ((parent, function), count) = nodes[node];
            (parent, count, Reverse((&self.functions[function as usize].name, function)))
        });
        let children = |parent: usize| {
            let from = |parent| order.partition_point(|&node| (nodes[node].0.0 as usize) < parent);
            &order[from(parent)..from(parent + 1)]
        };

        for (index, counter) in counters.iter().enumerate().rev().filter(|&(at, _)| nodes[at].1 > 0)
        {
            writeln!(out, "@ {} [{} samples]\n", counter.name, nodes[index].1)?;
            for &root in children(index).iter().rev() {
                let (mut pending, mut last_path) = (vec![(root, 0)], None);
                while let Some((node, depth)) = pending.pop() {
                    let ((parent, function), count) = nodes[node];
                    let (function, whole) =
                        (&self.functions[function as usize], nodes[parent as usize].1);
                    let share = if count == whole {
                        "100.0".to_owned()
                    } else {
                        format!("{:05.2}", percent(count, whole))
                    };
                    let count = format!(" [{count}] ");
                    write!(out, "{0:depth$}{share}% {count:12}{0:depth$}{1}", "", function.name)?;
                    let path = self.path(function);
                    match last_path.replace(path) {
                        Some(last) if last == path => writeln!(out)?,
                        _ => writeln!(out, " @ {path}")?,
                    }
                    pending.extend(children(node).iter().map(|&child| (child, depth + 1)));
                }
                writeln!(out)?;
            }
        }
        Ok(())
    }
}
