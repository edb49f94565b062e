//! The syntax of formulas, their limits, and what they give in place of a false value.

use pmc_events::metrics::{Formula, LENGTH_MAX, NESTING_MAX, split_metrics};

fn value(text: &str) -> Result<f64, String> {
    Formula::parse(text)?.value(|name| match name {
        "page-faults" => Ok(12.0),
        "cs:u" | "cpu/a,cmask=6/k" | "iffy" => Ok(3.0),
        "idle" => Ok(0.0),
        _ => Err(format!("no {name}")),
    })
}

#[test]
fn arithmetic_is_as_in_perf_and_a_dash_is_part_of_a_name() {
    for (text, expected) in [
        ("page-faults/(cs:u/1e6)", 4e6),
        ("page-faults - cs:u - 1", 8.0),
        ("2 + 3*-4 % 5", 0.0),
        ("(page-faults)-2.5e-1*0x10", 8.0),
        (r"cpu@a\,cmask\=6@k + cpu@a,cmask=6@k", 6.0),
        ("1/idle if idle else iffy if iffy > = 3 else 2", 3.0),
        ("MAX(d_ratio(1, 4), min(.1, 9)) + (1 < 2 & 2 <= 1)", 0.25),
    ] {
        assert_eq!(value(text), Ok(expected), "{text}");
    }
    assert_eq!(
        Vec::from_iter(split_metrics("a=max(1,2),, b=cpu@x,y@\r\nc")),
        ["a=max(1,2)", "b=cpu@x,y@", "c"]
    );
}

#[test]
fn what_has_no_value_says_why() {
    for (text, why) in [
        ("page-faults / (idle / 1e6)", "as idle counted nothing"),
        ("d_ratio(0, idle)", "as idle counted nothing"),
        ("1e308 * 10", "too large"),
        ("0 * absent", "no absent"),
        ("", "it ends where"),
        ("(1", "\")\" should come"),
        ("1 2", "an operator should come at \"2\""),
        ("sqrt(2)", "is no function"),
        ("1e999", "a number"),
        (&("(".repeat(NESTING_MAX) + "1" + &")".repeat(NESTING_MAX)), "limit of 64 levels"),
        (&"1+".repeat(LENGTH_MAX), "limit of 64 KiB"),
    ] {
        assert!(value(text).is_err_and(|it| it.contains(why)), "{text:.40}: {:?}", value(text));
    }
    assert_eq!(value(&("iffy+".repeat(13_000) + "0")), Ok(39_000.0));
}

#[test]
fn no_text_panics_or_gives_what_is_not_a_number() {
    let mut random = fastrand::Rng::with_seed(19);
    let pieces = Vec::from_iter(
        "( ) , + - * / % < = | if else max( idle iffy 0 1e308 @ \\ # . é"
            .split(' ')
            .chain([" "; 3]),
    );
    let texts = (0..30_000).map(|_| {
        String::from_iter((0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]))
    });
    let values = Vec::from_iter(texts.flat_map(|text| value(&text)));
    assert!(values.len() > 100 && values.iter().all(|it| it.is_finite()));
}
