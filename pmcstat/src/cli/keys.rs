//! The keys of `--by`, and the terms of `--filter`.

use std::ops::Range;

use pmc_cli::Result;
use pmc_profile::{Filter, Key};

use super::line::bad;

const KEYS: &str = "function, line, object, program, process, thread or cpu";

/// The names that perf's `--sort` has for them.
const PERFS: [(Key, &str); 7] = [
    (Key::Function, "symbol"),
    (Key::Function, "sym"),
    (Key::Line, "srcline"),
    (Key::Object, "dso"),
    (Key::Program, "comm"),
    (Key::Process, "pid"),
    (Key::Thread, "tid"),
];

fn key(text: &str) -> Option<Key> {
    Key::ALL
        .iter()
        .chain(&PERFS)
        .find(|(_, name)| text.trim().eq_ignore_ascii_case(name))
        .map(|&(key, _)| key)
}

pub fn by(lists: &[String]) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    for list in lists {
        for name in list
            .split([',', ' '])
            .filter(|name| !name.is_empty() || list.trim_matches([',', ' ']).is_empty())
        {
            let key = key(name).ok_or_else(|| bad("key", name, "by", format!("give {KEYS}")))?;
            keys.extend((!keys.contains(&key)).then_some(key));
        }
    }
    Ok(keys)
}

pub fn filter(terms: &[String]) -> Result<Filter> {
    let mut filter = Filter::default();
    for term in terms {
        let bad = |why: &str| bad("term", term, "filter", why);
        let parts = term
            .split_once('=')
            .map(|(name, value)| (name.trim(), value.trim()))
            .filter(|it| !it.1.is_empty());
        let (name, value) = parts.ok_or_else(|| bad("give KEY=VALUE, as in program=cc1"))?;
        match key(name) {
            Some(key @ (Key::Cpu | Key::Process | Key::Thread))
                if value.split(',').all(|it| it.trim().parse::<u32>().is_ok()) =>
            {
                filter.terms.extend(value.split(',').map(|it| (key, it.trim().to_owned())));
            }
            Some(Key::Cpu) => return Err(bad("give a CPU's number")),
            Some(key) => filter.terms.push((key, value.to_owned())),
            None if !name.eq_ignore_ascii_case("time") => {
                return Err(bad(&format!("its key must be time, {KEYS}")));
            }
            None if filter.time.is_some() => {
                return Err(bad("there can be only one stretch of time"));
            }
            None => {
                filter.time = Some(time(value).ok_or_else(|| {
                    bad("give seconds since the log began, as in 1.5-3, 2- or -0.5")
                })?)
            }
        }
    }
    Ok(filter)
}

fn time(text: &str) -> Option<Range<u64>> {
    let (from, to) = text.split_once("..").or_else(|| text.split_once(['-', ',']))?;
    let nanoseconds = |text: &str, open| match text.trim() {
        "" => Some(open),
        text => text
            .trim_end_matches('s')
            .parse()
            .ok()
            .filter(|&it: &f64| it >= 0.0)
            .map(|it| (it * 1e9) as u64),
    };
    Some(nanoseconds(from, 0)?..nanoseconds(to, u64::MAX)?).filter(|range| !range.is_empty())
}

#[test]
fn keys_and_times_are_read_as_people_type_them() {
    assert_eq!(
        by(&["Program, dso,".into(), "program".into()]).unwrap(),
        [Key::Program, Key::Object]
    );
    assert!(by(&[",".into()]).is_err() && by(&["colour".into()]).is_err());
    assert_eq!(
        ["1.5-3", "1.5s .. 3s", "1.5,3"].map(time),
        [(); 3].map(|()| Some(1_500_000_000..3_000_000_000))
    );
    assert_eq!(
        ["2-", "-2", "3-2", "2", "nan-"].map(time),
        [Some(2_000_000_000..u64::MAX), Some(0..2_000_000_000), None, None, None]
    );
}
