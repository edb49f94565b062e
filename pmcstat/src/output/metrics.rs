//! Metrics and the top-down tree, as text and as data.

use pmc_cli::as_text;
use pmc_measure::metrics::{Worked, culprits};
use serde_json::{Value, json};

use super::data;
use super::marks::marks;
use super::style::{Look, Style};
use crate::plan::{Count, command_line};

/// At least four significant digits.
pub fn number(value: f64) -> String {
    let decimals =
        if value == 0.0 { 2.0 } else { (3.0 - value.abs().log10().floor()).clamp(2.0, 12.0) };
    format!("{value:.*}", decimals as usize)
}

pub fn object(it: &Worked, all: &[Worked]) -> Value {
    let more = json!({
        "name": it.metric.name,
        "value": it.value.as_ref().ok(),
        "unit": it.metric.unit,
        "domain": it.domain.map(|domain| domain.to_string()),
        "reason": it.value.as_ref().err(),
    });
    let mut object = data::with(data::counter(&it.quality), more);
    object.as_object_mut().map(|object| ["event", "cpu"].map(|field| object.remove(field)));
    if it.value.is_err() {
        object["source"] = json!("not-measured");
    }
    match it.metric.node.as_ref().filter(|_| it.is_in_tree) {
        Some(node) => {
            let matters = culprits(all).iter().any(|other| other.metric.name == it.metric.name);
            data::with(
                object,
                json!({ "level": node.level, "parent": node.parent, "matters": matters }),
            )
        }
        None => object,
    }
}

/// The line that says why a metric has no value.
pub fn absence(it: &Worked) -> Option<String> {
    it.value
        .as_ref()
        .err()
        .map(|why| format!("# {}: no value: {}\n", as_text(&it.quality.heading), as_text(why)))
}

/// A line for each metric, which begins with `start`, and then their marks.
pub fn text(all: &[Worked], start: &str, style: Style) -> (String, Vec<String>) {
    let branch = culprits(all);
    let row = |it: &Worked| {
        let level =
            it.metric.node.as_ref().filter(|_| it.is_in_tree).map(|node| node.level as usize);
        let matters =
            it.is_in_tree && branch.iter().any(|other| other.metric.name == it.metric.name);
        let value = it.value.as_ref().map_or("-".into(), |&value| {
            if it.is_in_tree { format!("{value:.1}") } else { number(value) }
        });
        let name =
            "  ".repeat(level.unwrap_or(1).saturating_sub(1)) + &as_text(&it.quality.heading);
        let remark = match it.quality.source() {
            _ if it.value.is_err() => "",
            "counter" | "resource-usage" => "",
            source => source,
        };
        vec![
            (format!("{value:>12}"), Look::Bold),
            (as_text(&it.metric.unit), Look::Plain),
            (name, if matters { Look::Red } else { Look::Plain }),
            (if matters { "<==" } else { "" }.into(), Look::Red),
            (remark.into(), Look::Dim),
        ]
    };
    let lines = style.align(&Vec::from_iter(all.iter().map(row)), "><<<<");
    let valued =
        Vec::from_iter(all.iter().filter(|it| it.value.is_ok()).map(|it| it.quality.clone()));
    let notes = marks(&valued).into_iter().chain(all.iter().filter_map(absence));
    (lines.iter().map(|line| format!("{start}{line}")).collect(), notes.collect())
}

/// What the branch that matters means, and the command that samples it.
pub fn advice(all: &[Worked], plan: &Count) -> Option<(String, String)> {
    let branch = culprits(all);
    let last = branch.last()?;
    let sentence = last.metric.description.split_inclusive(". ").next().unwrap_or_default().trim();
    let event = branch.iter().rev().find_map(|it| it.metric.node.as_ref()?.locators.first());
    let is_system = plan.counting.is_system;
    let mut words = vec!["pmcstat".to_owned()];
    words.extend(
        event
            .into_iter()
            .flat_map(|event| [if is_system { "-S" } else { "-P" }, event])
            .map(String::from),
    );
    words.extend(
        ["--by", "line"]
            .into_iter()
            .chain((is_system && event.is_none()).then_some("--system"))
            .map(String::from),
    );
    words.extend(plan.targets.iter().flat_map(|target| ["-t".to_owned(), target.clone()]));
    words.extend(
        plan.service.iter().flat_map(|(kind, name)| [format!("--{}", kind.word()), name.clone()]),
    );
    let words =
        Vec::from_iter(words.into_iter().map(Into::into).chain(plan.command.iter().cloned()));
    Some((format!("{}: {sentence}", last.metric.name), command_line(&words)?))
}
