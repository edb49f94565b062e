//! The grammar of a specifier: `[class-]name[,qualifier]...`.

use pmc_abi::{Caps, Class};

use crate::Error;

/// The most bytes in a specifier.
const LENGTH_MAX: usize = 512;

/// Each qualifier, and the largest value of one that takes a value.
const QUALIFIERS: &[(&str, Option<u64>)] = &[
    ("usr", None),
    ("os", None),
    ("edge", None),
    ("inv", None),
    ("cmask", Some(0xFF)),
    ("umask", Some(0xFF)),
    ("anythread", None),
    ("pc", None),
    ("precise", None),
];

/// A specifier, split up.
#[derive(Clone, Debug)]
pub(crate) struct Spec {
    /// The name with its class prefix, if it has one, as [`key`] makes it.
    pub name: String,
    /// Each qualifier with its value, which is 1 for one that takes none.
    qualifiers: Vec<(&'static str, u64)>,
}

/// The form in which names are compared: lower case, with one `-` for each run of separators.
pub(crate) fn key(name: &str) -> String {
    let words = name.split(|c: char| matches!(c, '-' | '_' | '.') || c.is_whitespace());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

/// Reads a number as C does: decimal, hex after `0x`, or octal after `0`.
#[must_use]
pub fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (digits, radix) = match text.strip_prefix("0x") {
        Some(digits) => (digits, 16),
        None => (text.as_str(), if text.starts_with('0') { 8 } else { 10 }),
    };
    u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text.len() > LENGTH_MAX {
            return Err(Error::Syntax(format!("a specifier has at most {LENGTH_MAX} bytes")));
        }
        let mut parts = text.split(',').map(str::trim);
        let mut spec = Self { name: key(parts.next().unwrap_or_default()), qualifiers: Vec::new() };
        if spec.name.is_empty() {
            return Err(Error::Syntax("the event's name is missing".into()));
        }
        for part in parts.filter(|part| !part.is_empty()) {
            let (name, value) = qualifier(part)?;
            match spec.get(name) {
                None => spec.qualifiers.push((name, value)),
                Some(earlier) if earlier == value => {}
                Some(_) => return Err(Error::Syntax(format!("\"{name}\" is given two values"))),
            }
        }
        Ok(spec)
    }

    /// The value of a qualifier that was given.
    pub fn get(&self, qualifier: &str) -> Option<u64> {
        self.qualifiers.iter().find(|(name, _)| *name == qualifier).map(|&(_, value)| value)
    }

    /// Whether it names `event` of `class`, with or without the class's prefix.
    pub fn names(&self, class: Class, event: &str) -> bool {
        let prefixed = key(&format!("{class}-{event}"));
        self.name == prefixed || prefixed.split_once('-').is_some_and(|(_, bare)| self.name == bare)
    }

    /// The rings that were asked for by name.
    pub fn rings(&self) -> Caps {
        let ring = |name, ring| self.get(name).map_or(Caps::empty(), |_| ring);
        ring("usr", Caps::USER) | ring("os", Caps::SYSTEM)
    }

    /// Refuses any qualifier but the `honoured` ones.
    pub fn allow_only(&self, class: Class, honoured: &[&str]) -> Result<(), Error> {
        match self.qualifiers.iter().find(|(name, _)| !honoured.contains(name)) {
            Some(&(qualifier, _)) => Err(Error::Qualifier { class, qualifier }),
            None => Ok(()),
        }
    }
}

fn qualifier(text: &str) -> Result<(&'static str, u64), Error> {
    let (name, value) =
        text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    let Some(&(name, max)) = QUALIFIERS.iter().find(|(known, _)| *known == key(name)) else {
        let known: Vec<_> = QUALIFIERS.iter().map(|(name, _)| *name).collect();
        return Err(Error::Syntax(format!(
            "{text:?} is not a qualifier ({}); a specifier names one event",
            known.join(", ")
        )));
    };
    match (max, value) {
        (None, None) => Ok((name, 1)),
        (None, Some(_)) => Err(Error::Syntax(format!("\"{name}\" takes no value"))),
        (Some(max), value) => value
            .and_then(parse_number)
            .filter(|&value| value <= max)
            .map(|value| (name, value))
            .ok_or_else(|| {
                Error::Syntax(format!("\"{name}\" needs a number from 0 to {max}, as in {name}=1"))
            }),
    }
}
