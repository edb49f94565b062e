//! Text for people: units, colour and aligned columns.

use std::fs::File;
use std::io::IsTerminal;

use pmc_measure::Unit;

/// A terminal's code for a look.
#[derive(Clone, Copy)]
pub enum Look {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

pub type Cell = (String, Look);

#[derive(Clone, Copy)]
pub struct Style {
    has_colour: bool,
    /// Digits are grouped for a terminal only, so that a script finds whole numbers.
    groups_digits: bool,
}

/// `value` in the largest of `units`, each `step` times the last, that leaves it at 1 or more.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs() >= step && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = if value.abs() >= 100.0 { 1 } else { 2 };
    format!("{value:.decimals$} {}", units[unit])
}

pub fn rate(per_second: f64) -> String {
    scaled(per_second, 1000.0, &["/s", "k/s", "M/s", "G/s"])
}

impl Style {
    pub fn of(out: &File) -> Self {
        let is_terminal = out.is_terminal();
        let has_colour = is_terminal
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { has_colour, groups_digits: is_terminal }
    }

    pub fn paint(self, text: &str, look: Look) -> String {
        match look as u8 {
            code @ 1.. if self.has_colour && !text.is_empty() => {
                format!("\x1b[{code}m{text}\x1b[0m")
            }
            _ => text.to_owned(),
        }
    }

    /// Lines that start with `#`.
    pub fn notes(self, lines: &[String]) -> String {
        lines.iter().map(|line| self.paint(line.trim_end(), Look::Yellow) + "\n").collect()
    }

    /// A count with all its digits, or a time or a size in a fitting unit.
    pub fn whole(self, value: u64, unit: Unit) -> String {
        match unit {
            Unit::Events if self.groups_digits => indicatif::HumanCount(value).to_string(),
            Unit::Events => value.to_string(),
            _ => self.real(value as f64, unit),
        }
    }

    /// The same for a mean or a spread.
    pub fn real(self, value: f64, unit: Unit) -> String {
        match unit {
            Unit::Events if value < 1000.0 => format!("{value:.1}"),
            Unit::Events => self.whole(value.round() as u64, unit),
            Unit::Nanoseconds if value < 1e3 => format!("{value:.0} ns"),
            Unit::Nanoseconds => scaled(value / 1e3, 1000.0, &["us", "ms", "s"]),
            Unit::Microjoules => scaled(value, 1000.0, &["uJ", "mJ", "J"]),
            Unit::Bytes => scaled(value / 1024.0, 1024.0, &["KiB", "MiB", "GiB"]),
        }
    }

    /// Each row as a line. `sides` has `<` or `>` for the alignment of each column.
    pub fn align(self, rows: &[Vec<Cell>], sides: &str) -> Vec<String> {
        let length = |cell: &Cell| cell.0.chars().count();
        let width = |column| rows.iter().filter_map(|row| row.get(column)).map(length).max();
        let widths: Vec<_> = (0..sides.len()).map(|column| width(column).unwrap_or(0)).collect();
        let line = |row: &Vec<Cell>| {
            let cells = row.iter().zip(&widths).zip(sides.chars()).map(|((cell, width), side)| {
                let (text, gap) = (self.paint(&cell.0, cell.1), " ".repeat(width - length(cell)));
                if side == '<' { format!("  {text}{gap}") } else { format!("  {gap}{text}") }
            });
            cells.collect::<String>().trim_end().to_owned() + "\n"
        };
        rows.iter().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_get_fitting_units() {
        let style = Style { has_colour: false, groups_digits: true };
        assert_eq!(style.whole(1_234_567, Unit::Events), "1,234,567");
        assert_eq!(style.whole(1_234_567, Unit::Nanoseconds), "1.23 ms");
        assert_eq!(style.whole(7_200_000_000_000, Unit::Nanoseconds), "7200.0 s");
        assert_eq!(style.whole(3 << 20, Unit::Bytes), "3.00 MiB");
        assert_eq!(style.real(2.26, Unit::Events), "2.3");
        assert_eq!(rate(125_300.0), "125.3 k/s");
    }
}
