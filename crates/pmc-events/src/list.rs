//! Specifiers as perf's users type them: `page-faults:u`, `r003c`, `cpu/event=0x3c/k`, and lists.

use pmc_abi::{Caps, Class};

use crate::Error;
use crate::spec::{LENGTH_MAX, Spec, is_qualifier, key};

/// Splits `text` at each of the `separators` that is not between two slashes.
fn split<'a>(text: &'a str, separators: &'a [char]) -> impl Iterator<Item = &'a str> {
    let mut is_inside = false;
    text.split(move |c| {
        is_inside ^= c == '/';
        !is_inside && separators.contains(&c)
    })
}

/// A specifier up to its first qualifier that follows a comma: its name, as it was typed.
#[must_use]
pub fn typed_name(specifier: &str) -> &str {
    split(specifier, &[',']).next().unwrap_or_default().trim()
}

/// Whether a specifier has the qualifier `usr`.
#[must_use]
pub fn names_user_mode(specifier: &str) -> bool {
    Spelling::of(specifier).is_ok_and(|it| it.qualifiers.split(',').any(|it| key(it) == "usr"))
}

/// Each item of a list such as `page-faults:u,r00c0`, with the specifier that it stands for.
pub fn split_list(list: &str) -> Result<Vec<(&str, String)>, Error> {
    let specifier = |item| match Spelling::of(item)? {
        Spelling { name, .. } if is_qualifier(name) && !key(name).starts_with("event") => {
            Err(Error::Syntax(format!("a qualifier goes after a colon here, as in EVENT:{name}")))
        }
        Spelling { name, qualifiers } => Ok((item, format!("{name}{qualifiers}"))),
    };
    let items = split(list, &[',', '\n']).map(str::trim).filter(|item| !item.is_empty());
    let items: Vec<_> = items.map(specifier).collect::<Result<_, _>>()?;
    match items.is_empty() {
        true => Err(Error::Syntax("it is empty; name events, as in page-faults,cs".into())),
        false => Ok(items),
    }
}

/// A specifier, split into its event and its qualifiers.
#[derive(Debug, PartialEq, Eq)]
pub struct Spelling<'a> {
    /// The event, in any of stock's or perf's forms.
    pub name: &'a str,
    /// The qualifiers in stock's form, each after a comma.
    pub qualifiers: String,
}

impl<'a> Spelling<'a> {
    /// Splits `specifier`. Qualifiers may follow commas, colons, or the slash that ends a PMU's terms.
    pub fn of(specifier: &'a str) -> Result<Self, Error> {
        if specifier.len() > LENGTH_MAX {
            return Err(Error::Syntax(format!("a specifier has at most {LENGTH_MAX} bytes")));
        }
        let first = split(specifier, &[',']).next().unwrap_or_default();
        let end = match (first.matches('/').count(), first.rfind('/')) {
            (2, Some(last)) => last + 1,
            // A tracepoint has a colon in its name, and so do some of Intel's events.
            (0, _) => {
                let is_suffix = |part: &str| is_qualifier(part) || modifiers(part).is_some();
                let mut colons = first.match_indices(':').map(|(at, _)| at);
                let part = |at: usize| first[at + 1..].split(':').next().unwrap_or_default();
                colons.find(|&at| is_suffix(part(at))).unwrap_or(first.len())
            }
            _ => {
                let why = "a PMU's terms go between two slashes, as in cpu/event=0x3c/";
                return Err(Error::Syntax(why.into()));
            }
        };
        let qualifier = |part| modifiers(part).unwrap_or_else(|| format!(",{}", part.trim()));
        let qualifiers = String::from_iter(first[end..].split(':').map(qualifier));
        Ok(Self { name: first[..end].trim(), qualifiers: qualifiers + &specifier[first.len()..] })
    }

    /// The parts of `PMU/TERMS/`, in lower case.
    #[must_use]
    pub fn pmu_and_terms(&self) -> Option<(String, String)> {
        let (pmu, terms) = self.name.strip_suffix('/')?.split_once('/')?;
        Some((pmu.trim().to_ascii_lowercase(), terms.trim().to_ascii_lowercase()))
    }

    /// What the qualifiers ask of `class`, for an event that the kernel encodes.
    pub fn caps(&self, class: Class) -> Result<Caps, Error> {
        let spec = Spec::parse(&format!("it{}", self.qualifiers))?;
        spec.allow_only(class, &["usr", "os", "precise"])?;
        Ok(spec.rings() | spec.get("precise").map_or(Caps::empty(), |_| Caps::PRECISE))
    }

    /// The specifier in stock's form, as far as it has one.
    pub(crate) fn in_stocks_form(&self) -> Result<String, Error> {
        let name = match self.pmu_and_terms() {
            Some((pmu, terms)) if pmu == "cpu" => {
                Vec::from_iter(terms.split(',').filter_map(core_term)).join(",")
            }
            Some((pmu, terms)) if pmu == "power" || (&*pmu, &*terms) == ("msr", "tsc") => terms,
            Some(_) => {
                let why = "this PMU can be named only on a Linux machine that has it";
                return Err(Error::Syntax(why.into()));
            }
            // Only Intel's parts, such as `:request=ALL_READS`, belong to a name in a table.
            None if !self.name.contains('=') && self.name.contains(':') => {
                self.name.replace(':', ",")
            }
            None => raw(self.name).unwrap_or_else(|| self.name.to_owned()),
        };
        Ok(name + &self.qualifiers)
    }
}

/// The qualifiers for perf's modifiers, such as `uk`.
fn modifiers(letters: &str) -> Option<String> {
    let letter = |letter: char| match letter.to_ascii_lowercase() {
        'u' => Some(",usr"),
        'k' => Some(",os"),
        'p' => Some(",precise"),
        _ => None,
    };
    letters.trim().chars().map(letter).collect()
}

/// One of the terms of `cpu/TERMS/` in stock's form, unless it changes nothing.
fn core_term(term: &str) -> Option<String> {
    let (name, value) = term.split_once('=').unwrap_or((term, "1"));
    let is_set = crate::parse_number(value) != Some(0);
    match name.trim() {
        "name" => None,
        "cycles" => Some("cpu-cycles".into()),
        "any" => is_set.then(|| "anythread".into()),
        flag @ ("edge" | "inv" | "pc") => is_set.then(|| flag.into()),
        _ => Some(raw(term.trim()).unwrap_or_else(|| term.into())),
    }
}

/// The number in perf's form of a raw event: `r` and hex digits.
#[must_use]
pub fn raw_number(name: &str) -> Option<u64> {
    let name = name.to_ascii_lowercase();
    let digits = name.strip_prefix("r0x").or_else(|| name.strip_prefix('r'))?;
    u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

/// The specifier for such a number, which is the value of an event-select register.
fn raw(name: &str) -> Option<String> {
    let bits = raw_number(name).filter(|bits| bits & !0xFF0F_FF84_FFFF == 0)?;
    let byte = |shift: u32| bits >> shift & 0xFF;
    let (event, umask, cmask) = (byte(0) | byte(32) << 8, byte(8) | byte(40) << 8, byte(24));
    let flag = |bit: u32, name: &'static str| if bits >> bit & 1 == 1 { name } else { "" };
    let (edge, inv) = (flag(18, ",edge"), flag(23, ",inv"));
    let cmask = if cmask == 0 { String::new() } else { format!(",cmask={cmask}") };
    Some(format!("event={event:#x},umask={umask:#x}{cmask}{edge}{inv}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn perfs_forms_become_specifiers() {
        for (item, expected) in [
            ("page-faults:u", "page-faults,usr"),
            ("cs:UK", "cs,usr,os"),
            ("branches:usr:cmask=2", "branches,usr,cmask=2"),
            ("branches:pc", "branches,pc"),
            ("r01c2:k", "event=0xc2,umask=0x1,os"),
            ("r1028400a0", "event=0x1a0,umask=0x0,cmask=2,edge,inv"),
            ("r030000002024", "event=0x24,umask=0x320"),
            ("ref-cycles", "ref-cycles"),
            ("cpu/event=0x3c,umask=0,inv=1,edge=0,name=x/u", "event=0x3c,umask=0,inv,usr"),
            ("CPU/cycles/:k", "cpu-cycles,os"),
            ("msr/tsc/", "tsc"),
            ("OFFCORE:request=ALL:u", "OFFCORE:request=ALL,usr"),
        ] {
            let list = format!(" {item},\r\n,");
            let [(typed, specifier)] = &split_list(&list).unwrap()[..] else { panic!("{item}") };
            assert_eq!(*typed, item);
            for text in [item, specifier] {
                assert_eq!(Spelling::of(text).unwrap().in_stocks_form().unwrap(), expected);
            }
        }
        assert!(split_list("cs,usr").is_err() && split_list(" , ").is_err());
    }

    #[test]
    fn a_specifier_comes_apart() {
        assert_eq!(typed_name(" Page Faults , usr"), "Page Faults");
        assert_eq!(typed_name("cpu/event=1,umask=2/,usr"), "cpu/event=1,umask=2/");
        let tracepoint = Spelling::of("syscalls:sys_enter_read:k").unwrap();
        assert_eq!((tracepoint.name, &*tracepoint.qualifiers), ("syscalls:sys_enter_read", ",os"));
        assert!(Spelling::of("msr/tsc").is_err() && names_user_mode("msr/tsc/u"));
        assert!(names_user_mode("cs, USR") && !names_user_mode("cs,os"));
    }
}
