//! The grammar of a specifier: `[class-]name[,qualifier]...`, where `event=N` may be the name.

use pmc_abi::{Caps, Class};

use crate::{Error, Spelling};

/// The most bytes in a specifier.
pub(crate) const LENGTH_MAX: usize = 512;

/// Each qualifier, and the largest value of one that takes a value.
const QUALIFIERS: &[(&str, Option<u64>)] = &[
    ("event", Some(0xFFFF)),
    ("usr", None),
    ("os", None),
    ("edge", None),
    ("inv", None),
    ("cmask", Some(0xFF)),
    ("umask", Some(0xFFFF)),
    ("anythread", None),
    ("pc", None),
    ("precise", None),
];

/// The classes whose name may come before a hardware event's.
const HARDWARE: [Class; 7] =
    [Class::IAP, Class::IAF, Class::UCP, Class::UCF, Class::K8, Class::ARMV8, Class::BERI];

/// A specifier, split up.
#[derive(Clone, Debug)]
pub(crate) struct Spec {
    /// The name with its class prefix, if it has one, as [`key`] makes it. A raw event has
    /// the prefix alone.
    pub name: String,
    /// Each qualifier with its value, which is 1 for one that takes none.
    qualifiers: Vec<(&'static str, u64)>,
}

/// The form in which names are compared: lower case, with one `-` for each run of separators.
pub(crate) fn key(name: &str) -> String {
    words(name).collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    let words = name.split(|c: char| matches!(c, '-' | '_' | '.') || c.is_whitespace());
    words.filter(|word| !word.is_empty())
}

/// Whether `name` has this key. Every start of a tool asks dozens of times, so it allocates nothing.
pub(crate) fn has_key(name: &str, key: &str) -> bool {
    let (mut ours, mut theirs) = (words(name), key.split('-'));
    ours.all(|word| theirs.next().is_some_and(|other| word.eq_ignore_ascii_case(other)))
        && theirs.next().is_none()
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
        let text = Spelling::of(text)?.in_stocks_form()?;
        let mut parts = text.split(',').map(str::trim);
        let first = parts.next().unwrap_or_default();
        let raw = raw_start(first);
        let name = raw.as_ref().map_or_else(|| key(first), |(prefix, _)| prefix.clone());
        let mut spec = Self { name, qualifiers: Vec::new() };
        let first = raw.as_ref().map(|(_, qualifier)| qualifier.as_str());
        for part in first.into_iter().chain(parts).filter(|part| !part.is_empty()) {
            let (name, value) = qualifier(part)?;
            match spec.get(name) {
                None => spec.qualifiers.push((name, value)),
                Some(earlier) if earlier == value => {}
                Some(_) => return Err(Error::Syntax(format!("\"{name}\" is given two values"))),
            }
        }
        let named = raw.is_none() && !spec.name.is_empty();
        match (named, spec.get("event")) {
            (false, None) => Err(Error::Syntax("the event's name is missing".into())),
            (true, Some(_)) => Err(Error::Syntax("give a name or \"event=\", not both".into())),
            _ => Ok(spec),
        }
    }

    /// The hardware class that the name starts with, if any, and the rest of the name.
    pub fn hardware_name(&self) -> (Option<Class>, &str) {
        let (prefix, rest) = self.name.split_once('-').unwrap_or((&self.name, ""));
        match hardware_class(prefix) {
            Some(class) => (Some(class), rest),
            None => (None, &self.name),
        }
    }

    /// The value of a qualifier that was given.
    pub fn get(&self, qualifier: &str) -> Option<u64> {
        self.qualifiers.iter().find(|(name, _)| *name == qualifier).map(|&(_, value)| value)
    }

    /// The same specifier without these qualifiers.
    pub fn without(&self, qualifiers: &[&str]) -> Self {
        let mut spec = self.clone();
        spec.qualifiers.retain(|(name, _)| !qualifiers.contains(name));
        spec
    }

    /// Whether it names `event` of `class`, with or without the class's prefix.
    pub fn names(&self, class: Class, event: &str) -> bool {
        let is_prefixed = |(prefix, bare): (&str, &str)| {
            has_key(event, bare) && class.to_string().eq_ignore_ascii_case(prefix)
        };
        has_key(event, &self.name) || self.name.split_once('-').is_some_and(is_prefixed)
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

fn hardware_class(prefix: &str) -> Option<Class> {
    HARDWARE.into_iter().find(|class| class.to_string().eq_ignore_ascii_case(prefix))
}

/// Splits the start of a raw specifier, such as `iap-event=0xD1`, into prefix and qualifier.
/// Some of Intel's names have an `=` too, but never after a qualifier's name.
fn raw_start(first: &str) -> Option<(String, String)> {
    let (left, value) = first.split_once('=')?;
    let left = key(left);
    let (prefix, name) = left.split_once('-').unwrap_or(("", &left));
    (is_qualifier(name) && (prefix.is_empty() || hardware_class(prefix).is_some()))
        .then(|| (prefix.to_owned(), format!("{name}={value}")))
}

/// Whether `text` is a qualifier's name, with or without a value.
pub(crate) fn is_qualifier(text: &str) -> bool {
    let name = key(text.split('=').next().unwrap_or_default());
    QUALIFIERS.iter().any(|(known, _)| *known == name)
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
