//! Reads the metrics of a table, in Intel's form or in perf's.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use super::{DURATION, Formula, Metric, Node, Op};
use crate::Cpu;
use crate::tables::fields::{self, Fields};
use crate::tables::files::{Search, TABLES_MAX, parse_file};
use crate::tables::map::{Content, PERFORMANCE};

pub(super) fn load(cpu: Cpu, search: &Search) -> Result<Vec<Metric>, String> {
    let (arch, kinds) = cpu.spellings();
    let Some(spellings) = kinds.into_iter().next() else { return Ok(Vec::new()) };
    let found = [Content::Metrics, Content::Core]
        .into_iter()
        .flat_map(|content| search.tables(arch, spellings.clone(), content));
    for found in found {
        let found = found?;
        let (mut entries, mut shared) = (Vec::new(), Vec::new());
        for file in found.files() {
            entries.extend(parse_file(&file, TABLES_MAX, fields::entries)?);
        }
        // As with its events, an Arm core's table can name a metric that the architecture defines.
        for file in if arch == "arm64" { found.shared_files()? } else { Vec::new() } {
            shared.extend(parse_file(&file, TABLES_MAX, fields::entries)?);
        }
        for entry in entries.iter_mut().filter_map(Value::as_object_mut) {
            let standard = entry
                .get("ArchStdEvent")
                .and_then(|name| shared.iter().find(|it| it["MetricName"] == *name)?.as_object());
            standard
                .into_iter()
                .flatten()
                .for_each(|(field, value)| _ = entry.entry(field).or_insert(value.clone()));
        }
        let metrics = metrics(&entries);
        if !metrics.is_empty() {
            return Ok(metrics);
        }
    }
    Ok(Vec::new())
}

/// The metrics in one file.
pub fn read_table(file: &Path) -> Result<Vec<Metric>, String> {
    parse_file(file, TABLES_MAX, fields::entries).map(|entries| metrics(&entries))
}

fn metrics(entries: &[Value]) -> Vec<Metric> {
    let mut all =
        Vec::from_iter(entries.iter().filter_map(|entry| metric(&Fields(entry.as_object()?))));
    // Intel gives every metric a level. Those of the tree have a parent or a child.
    let parents = Vec::from_iter(all.iter().filter_map(|it| it.node.as_ref()?.parent.clone()));
    for metric in &mut all {
        let is_root = parents.contains(&metric.name)
            || metric.is_in("PipelineL1")
            || metric.is_in("TopdownL1");
        metric.node.take_if(|node| node.parent.is_none() && !is_root);
    }
    all
}

fn list(text: &str) -> Vec<String> {
    text.split(';')
        .map(str::trim)
        .filter(|it| !it.is_empty() && *it != "#NA")
        .map(str::to_owned)
        .collect()
}

fn metric(fields: &Fields) -> Option<Metric> {
    let text = |field| fields.text(field).unwrap_or_default();
    if text("Unit").starts_with("cpu_") && text("Unit") != PERFORMANCE {
        return None;
    }
    let metric = Metric {
        description: fields.description().unwrap_or_default().trim_matches('"').to_owned(),
        groups: list(&text("MetricGroup")),
        ..Metric::new(
            &fields.name("MetricName")?,
            &fields.text("Formula").or(fields.text("MetricExpr"))?,
        )
    };
    Some(if fields.text("Formula").is_some() {
        intels(metric, fields)
    } else {
        perfs(metric, fields)
    })
}

fn perfs(metric: Metric, fields: &Fields) -> Metric {
    let text = fields.text("ScaleUnit").unwrap_or_default();
    let split = |at| {
        text.split_at_checked(at).and_then(|(scale, unit)| {
            Some((scale.parse::<f64>().ok().filter(|it| it.is_finite())?, unit))
        })
    };
    let (scale, unit) = (0..=text.len().min(32)).rev().find_map(split).unwrap_or((1.0, &text));
    let level = metric
        .groups
        .iter()
        .find_map(|it| it.strip_prefix("TopdownL").or(it.strip_prefix("PipelineL"))?.parse().ok());
    let node = level.map(|level| {
        let mut parents = metric.groups.iter().filter_map(|it| it.strip_suffix("_group"));
        let parent = parents.find(|it| level > 1 && !it.starts_with("tma_L")).map(str::to_owned);
        let about = fields.text("PublicDescription").unwrap_or_default();
        let sampled =
            about.split_once("Sample with:").and_then(|(_, rest)| rest.split(". ").next());
        Node { level, parent, locators: list(sampled.unwrap_or_default()) }
    });
    let scale = if node.is_some() && unit.is_empty() { 100.0 } else { scale };
    Metric {
        scale,
        unit: if node.is_some() { "%" } else { unit.trim() }.to_owned(),
        node,
        ..metric
    }
}

fn intels(metric: Metric, fields: &Fields) -> Metric {
    let text = |field| fields.text(field).unwrap_or_default();
    let aliases = |field| {
        let items = fields.0.get(field).and_then(Value::as_array).into_iter().flatten();
        items.filter_map(|it| Some((it["Alias"].as_str()?, it["Name"].as_str()?)))
    };
    let is_topdown = text("Category") == "TMA";
    let constants = aliases("Constants").map(|(alias, name)| (alias, constant(name, is_topdown)));
    let meanings = HashMap::<_, _>::from_iter(
        constants.chain(aliases("Events").map(|(alias, name)| (alias, event(name)))),
    );
    let meaning =
        |name: &str| Ok(meanings.get(name).cloned().unwrap_or_else(|| constant(name, is_topdown)));
    let level = fields.number("Level", 9).ok().filter(|_| is_topdown);
    let node = level.map(|level| Node {
        level: level as u32,
        parent: fields.name("ParentCategory"),
        locators: list(&text("LocateWith")),
    });
    let unit = text("UnitOfMeasure").replace("percent", "%");
    Metric {
        formula: metric.formula.clone().and_then(|it| it.replace(meaning)),
        unit,
        node,
        ..metric
    }
}

/// One of Intel's constants in perf's terms.
fn constant(name: &str, is_topdown: bool) -> Formula {
    let (named, times) = (Formula::name, |a: &str, b| Formula::name(a).with(Op::Multiply, b));
    match name {
        "DURATIONTIMEINSECONDS" => named(DURATION),
        "DURATIONTIMEINMILLISECONDS" => times(DURATION, Formula::number(1000.0)),
        "HYPERTHREADING_ON" => named("#smt_on"),
        "SOCKET_COUNT" => named("#num_packages"),
        "CHAS_PER_SOCKET" => named("#source_count uncore_cha/event=0/"),
        // The top-down formulas divide it by the duration, so there it stands for the ticks.
        "SYSTEM_TSC_FREQ" if is_topdown => times("#SYSTEM_TSC_FREQ", named(DURATION)),
        _ if name.starts_with("system.sockets[0].cpus.count") => named("#num_cpus"),
        _ => name
            .parse()
            .ok()
            .filter(|it: &f64| it.is_finite())
            .map_or_else(|| named(&format!("#{name}")), Formula::number),
    }
}

/// One of Intel's events, with its suffixes as qualifiers.
fn event(name: &str) -> Formula {
    if let Some(name) = name.strip_suffix(":one_unit") {
        return Formula::name(name)
            .with(Op::Divide, Formula::name(&format!("#source_count {name}")));
    } else if matches!(name, "TOPDOWN.SLOTS" | "TOPDOWN.SLOTS:perf_metrics") {
        return Formula::name("PERF_METRICS.SLOTS");
    }
    let qualifier = |suffix: &str| match (suffix, suffix.split_at_checked(1)) {
        ("SUP", _) => ",os".to_owned(),
        ("USER", _) => ",usr".to_owned(),
        ("e1", _) => ",edge".to_owned(),
        ("i1", _) => ",inv".to_owned(),
        (_, Some(("c", value))) if fields::number(value).is_some() => format!(",cmask={value}"),
        (_, Some(("u", value))) if fields::number(value).is_some() => format!(",umask={value}"),
        _ => format!(",{suffix}"),
    };
    let (event, suffixes) = name.split_once(':').unwrap_or((name, ""));
    Formula::name(
        &suffixes
            .split_terminator(':')
            .map(qualifier)
            .fold(event.to_owned(), |all, next| all + &next),
    )
}
