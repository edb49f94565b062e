//! The fields of one event in a JSON table, where numbers are usually written as strings.

use std::borrow::Cow;

use serde_json::{Map, Value};

use crate::spec::LENGTH_MAX;

/// The entries of a table, which is a list of them, alone or in an object.
pub(crate) fn entries(text: &str) -> Result<Vec<Value>, String> {
    let mut document: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let list =
        ["Events", "Metrics"].into_iter().find_map(|name| document.get_mut(name).map(Value::take));
    match list.unwrap_or(document) {
        Value::Array(entries) => Ok(entries),
        _ => Err("line 1: expected a list of events, alone or under \"Events\"".into()),
    }
}

/// One event's fields. Each error names the field and its value.
pub(crate) struct Fields<'a>(pub &'a Map<String, Value>);

impl Fields<'_> {
    /// The field as text, unless it is absent, null or blank. Its name may be in any case: to pass
    /// over `Umask` would count another event.
    pub fn text(&self, field: &str) -> Option<Cow<'_, str>> {
        let text = match self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(field))?.1 {
            Value::Null => return None,
            Value::String(text) => Cow::from(text.trim()),
            other => Cow::from(other.to_string()),
        };
        (!text.is_empty() && text != "null").then_some(text)
    }

    /// The field as an event's name, unless it is too long for a specifier.
    pub fn name(&self, field: &str) -> Option<String> {
        self.text(field).filter(|name| name.len() <= LENGTH_MAX).map(Cow::into_owned)
    }

    /// What the event counts, on one line.
    pub fn description(&self) -> Option<String> {
        let text = self.text("BriefDescription").or_else(|| self.text("PublicDescription"))?;
        Some(text.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    /// The numbers, each at most `max`, that the field lists with commas between them.
    pub fn numbers(&self, field: &str, max: u64) -> Result<Vec<u64>, String> {
        let Some(text) = self.text(field) else { return Ok(Vec::new()) };
        let numbers = text.split(',').map(|part| number(part).filter(|&value| value <= max));
        numbers.collect::<Option<_>>().ok_or_else(|| self.wrong(field, max))
    }

    /// The field's one number, which is at most `max`, or 0 if it is absent.
    pub fn number(&self, field: &str, max: u64) -> Result<u64, String> {
        match self.numbers(field, max)?[..] {
            [] => Ok(0),
            [value] => Ok(value),
            _ => Err(self.wrong(field, max)),
        }
    }

    fn wrong(&self, field: &str, max: u64) -> String {
        let text = self.text(field).unwrap_or_default();
        let range = if max == u64::MAX { String::new() } else { format!(" from 0 to {max}") };
        format!("field {field}: {text:?} is not a number{range}")
    }
}

/// Reads a decimal number, or a hex one after `0x`. Tables have no octal.
pub(crate) fn number(text: &str) -> Option<u64> {
    let text = text.trim();
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
