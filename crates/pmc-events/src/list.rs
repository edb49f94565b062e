//! Specifiers as people type them: taking one apart, and reading a list in the style of `perf`.

use crate::Error;
use crate::spec::{Spec, is_qualifier};

/// A specifier up to its first comma: its name, as it was typed.
#[must_use]
pub fn typed_name(specifier: &str) -> &str {
    specifier.split(',').next().unwrap_or_default().trim()
}

/// Whether a specifier has the qualifier `usr`.
#[must_use]
pub fn names_user_mode(specifier: &str) -> bool {
    Spec::parse(specifier).is_ok_and(|spec| spec.get("usr").is_some())
}

/// Each item of a list such as `page-faults:u,r00c0`, with the specifier that it stands for.
pub fn split_list(list: &str) -> Result<Vec<(&str, String)>, Error> {
    let items = list.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty());
    let items: Vec<_> = items.map(|item| Ok((item, specifier(item)?))).collect::<Result<_, _>>()?;
    match items.is_empty() {
        true => Err(Error::Syntax("it is empty; name events, as in page-faults,cs".into())),
        false => Ok(items),
    }
}

fn specifier(item: &str) -> Result<String, Error> {
    let mut parts = item.split(':').map(str::trim);
    let name = parts.next().unwrap_or_default();
    if is_qualifier(name) && !name.to_ascii_lowercase().starts_with("event") {
        return Err(Error::Syntax(format!(
            "a qualifier goes after a colon here, as in EVENT:{name}"
        )));
    }
    let mut specifier = raw(name).unwrap_or_else(|| name.to_owned());
    for part in parts {
        let letter = |letter: char| match letter.to_ascii_lowercase() {
            'u' => Some(",usr"),
            'k' => Some(",os"),
            'p' => Some(",precise"),
            _ => None,
        };
        specifier += &part.chars().map(letter).collect::<Option<String>>().unwrap_or_else(|| {
            // Some of Intel's names have parts such as `:request=ALL_READS`.
            let is_of_name = part.contains('=') && !is_qualifier(part) && !specifier.contains(',');
            format!("{}{part}", if is_of_name { ':' } else { ',' })
        });
    }
    Ok(specifier)
}

/// The specifier for `r` and the hex digits of an event-select register.
fn raw(name: &str) -> Option<String> {
    let bits = u64::from_str_radix(name.strip_prefix(['r', 'R'])?, 16).ok()?;
    if bits & !0xF_FF84_FFFF != 0 {
        return None;
    }
    let (event, umask, cmask) =
        (bits & 0xFF | bits >> 32 << 8, bits >> 8 & 0xFF, bits >> 24 & 0xFF);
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
            ("ref-cycles", "ref-cycles"),
            ("OFFCORE:request=ALL:u", "OFFCORE:request=ALL,usr"),
        ] {
            assert_eq!(
                split_list(&format!(" {item},\r\n,")).unwrap(),
                [(item, expected.to_owned())]
            );
        }
        assert!(split_list("cs,usr").is_err() && split_list(" , ").is_err());
    }

    #[test]
    fn a_specifier_comes_apart() {
        assert_eq!(typed_name(" Page Faults , usr"), "Page Faults");
        assert!(names_user_mode("cs, USR") && !names_user_mode("cs,os"));
    }
}
