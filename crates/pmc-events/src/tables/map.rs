//! Reads `mapfile.csv`, which says where each CPU's tables are.

use regex_lite::RegexBuilder;

use super::fields;

/// The kinds of core that the driver tells apart, as `pmu-events` calls them.
pub(crate) const PERFORMANCE: &str = "cpu_core";
const EFFICIENCY: &str = "cpu_atom";

/// The headings of the columns that every map has, in order.
const HEADINGS: [&str; 4] = ["Family-model", "Version", "Filename", "EventType"];
/// The most bytes that a CPU's pattern may compile to. A few nested repeats would take megabytes.
const PATTERN_MAX: usize = 16 << 10;

/// A table's path below the map file's directory, and its kind of core if the map gives that.
type TablePath = (String, Option<&'static str>);

/// What a table holds. Intel's repository has a file for each, and `pmu-events` has all as `Core`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    Core,
    Uncore,
    Metrics,
}

/// The tables of `content` for the CPU that has these `spellings`: one for each kind of core, or
/// none. An error gives the line.
pub(crate) fn tables(
    text: &str,
    spellings: &[String],
    content: Content,
) -> Result<Vec<TablePath>, String> {
    let delimiter = b",;\t".iter().find(|delimiter| text.as_bytes().contains(delimiter));
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter.copied().unwrap_or(b','))
        .has_headers(false)
        .flexible(true)
        .comment(Some(b'#'))
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let mut kinds = Vec::new();
    let mut has_core_rows = false;
    let mut record = csv::StringRecord::new();
    while reader.read_record(&mut record).map_err(|error| error.to_string())? {
        if record.iter().all(str::is_empty) {
            continue;
        }
        // The reader places a record at the end of the one before it, ahead of any blank lines.
        let line = || {
            let read = &text.as_bytes()[..reader.position().byte() as usize];
            read.trim_ascii_end().split(|&byte| byte == b'\n').count()
        };
        let (Some(pattern), Some(path), Some(kind)) = (record.get(0), record.get(2), record.get(3))
        else {
            return Err(format!(
                "line {}: expected CPU, version, file and event type, with commas between them",
                line()
            ));
        };
        let column = |heading: &str| record.iter().position(|it| it.eq_ignore_ascii_case(heading));
        if (0..).zip(HEADINGS).any(|(at, heading)| column(heading).is_some_and(|it| it != at)) {
            return Err(format!("line {}: the columns must begin {}", line(), HEADINGS.join(",")));
        }
        let hybrid = kind.eq_ignore_ascii_case("hybridcore");
        let its = match &*kind.to_ascii_lowercase() {
            "core" | "hybridcore" => Content::Core,
            "uncore" => Content::Uncore,
            // Of a hybrid CPU's metrics, those of the performance cores are taken.
            "metrics" if record.get(4).and_then(fields::number) != Some(0x20) => Content::Metrics,
            _ => continue,
        };
        has_core_rows |= its == Content::Core;
        if its != content {
            continue;
        }
        let pattern = RegexBuilder::new(&format!("^(?:{pattern})$"))
            .case_insensitive(true)
            .size_limit(PATTERN_MAX)
            .build()
            .map_err(|error| format!("line {}, column 1: {pattern:?}: {error}", line()))?;
        if !spellings.iter().any(|spelling| pattern.is_match(spelling)) {
            continue;
        }
        let path = path.trim_start_matches('/').to_owned();
        if path.is_empty() {
            return Err(format!("line {}, column 3: the file's name is missing", line()));
        }
        if hybrid {
            let kind = match record.get(4).and_then(fields::number) {
                Some(0x20) => Some(EFFICIENCY),
                Some(0x40) => Some(PERFORMANCE),
                _ => None,
            };
            kinds.push((path, kind));
        } else if kinds.is_empty() {
            // A later row that also matches is a catch-all for other models.
            return Ok(vec![(path, None)]);
        }
    }
    if !has_core_rows && content == Content::Core {
        return Err("column 4: no row has the event type \"core\" or \"hybridcore\"".into());
    }
    Ok(kinds)
}
