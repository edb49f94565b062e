//! Cutting long names so that different ones stay different.

use std::collections::{BTreeMap, BTreeSet};

/// How much of what two names share is shown before the place where they part.
const CONTEXT: usize = 4;

/// Each of `names` in at most `width` characters.
pub fn shorten<'a>(
    names: impl Iterator<Item = &'a str>,
    width: usize,
) -> BTreeMap<&'a str, String> {
    let sorted = Vec::from_iter(BTreeSet::from_iter(names));
    let (width, mut taken) = (width.max(8), BTreeSet::new());
    let mut cut = |(at, &name): (usize, &&'a str)| {
        let letters = Vec::from_iter(name.chars());
        let shared =
            |other: &&str| other.chars().zip(&letters).take_while(|(a, b)| a == *b).count();
        let neighbours = [at.wrapping_sub(1), at + 1].into_iter().filter_map(|at| sorted.get(at));
        let parting = neighbours.map(shared).max().unwrap_or(0);
        let mut shown = letters.clone();
        if letters.len() > width && parting + 1 >= width {
            let (head, rest) = (width / 3, width - width / 3 - 1);
            shown.splice(head..(parting - CONTEXT.min(rest / 2)).min(letters.len() - rest), ['…']);
        }
        if shown.len() > width {
            shown.splice(width - 1.., ['…']);
        }
        let numbered = (2..).map(|nth| {
            let mark = format!("#{nth}");
            String::from_iter(shown.iter().take(width.saturating_sub(mark.len()))) + &mark
        });
        let mut candidates = std::iter::once(String::from_iter(&shown)).chain(numbered);
        (name, candidates.find(|it| taken.insert(it.clone())).unwrap_or_default())
    };
    sorted.iter().enumerate().map(&mut cut).collect()
}

#[test]
fn cut_names_fit_and_differ_where_the_whole_ones_do() {
    let names =
        ["std::vector<long_name>::push_back(int)", "std::vector<long_name>::pop_back()", "main"];
    assert_eq!(
        Vec::from_iter(shorten(names.into_iter(), 20).into_values()),
        ["main", "std::v…>::pop_back()", "std::v…>::push_back…"]
    );
    let mut random = fastrand::Rng::with_seed(3);
    for width in 8..40 {
        let name = |_| {
            String::from_iter(
                (0..random.usize(..60)).map(|_| if random.u8(..20) == 0 { 'é' } else { 'a' }),
            )
        };
        let names = Vec::from_iter((0..100).map(name));
        let cut = shorten(names.iter().map(String::as_str), width);
        assert!(cut.values().all(|it| it.chars().count() <= width));
        assert_eq!(BTreeSet::from_iter(cut.values()).len(), cut.len());
    }
}
