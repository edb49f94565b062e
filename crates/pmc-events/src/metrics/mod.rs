//! Metrics: formulas over events, from a vendor's table, from the user, or built in for top-down.

mod formula;
mod parse;
mod table;
mod topdown;

use std::path::PathBuf;

pub use formula::{Formula, Op, Step};
pub use parse::{LENGTH_MAX, NESTING_MAX, split_metrics};
pub use table::read_table;
pub use topdown::{first_level, stand_in};

use crate::Cpu;
use crate::spec::key;
use crate::tables::files::Search;

/// In a formula, the seconds that the counts are of.
pub const DURATION: &str = "duration_time";

/// A figure that is worked out from counts.
#[derive(Clone, Debug)]
pub struct Metric {
    /// Its name.
    pub name: String,
    /// What it means.
    pub description: String,
    /// The groups that it is in.
    pub groups: Vec<String>,
    /// Its formula, or why that cannot be read.
    pub formula: Result<Formula, String>,
    /// What the formula's value is multiplied by.
    pub scale: f64,
    /// The unit of the product, which may be empty.
    pub unit: String,
    /// Its place in the top-down tree, if it has one.
    pub node: Option<Node>,
    /// Whether the formula itself is an approximation.
    pub is_approximate: bool,
}

/// A place in the top-down tree.
#[derive(Clone, Debug)]
pub struct Node {
    /// From 1.
    pub level: u32,
    /// The name of the metric that it is a part of.
    pub parent: Option<String>,
    /// The events whose samples show where it arises, the best first.
    pub locators: Vec<String>,
}

impl Metric {
    /// One that is nothing but a name and a formula.
    #[must_use]
    pub fn new(name: &str, formula: &str) -> Self {
        Self {
            name: name.to_owned(),
            description: String::new(),
            groups: Vec::new(),
            formula: Formula::parse(formula),
            scale: 1.0,
            unit: String::new(),
            node: None,
            is_approximate: false,
        }
    }

    /// Whether it has this name, as the names of events are compared.
    #[must_use]
    pub fn is_called(&self, name: &str) -> bool {
        crate::spec::has_key(&self.name, &key(name))
    }

    /// Whether it is in this group.
    #[must_use]
    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|its| key(its) == key(group))
    }
}

/// The metrics in the tables of `cpu`, or of its performance cores, which are looked for in
/// `directories` or else in the usual ones. An error is the message for a damaged file.
pub fn of_cpu(cpu: Cpu, directories: Option<Vec<PathBuf>>) -> Result<Vec<Metric>, String> {
    table::load(cpu, &Search(directories))
}
