//! Names as text. A name from a user or a process must not command a terminal, or reorder its line.

use std::fmt::Display;
use std::io::{self, Write};

use serde_json::Value;

fn escaped(text: &str, escape: fn(char) -> String) -> String {
    text.chars().map(|c| if pmclog::is_control(c) { escape(c) } else { c.to_string() }).collect()
}

/// `text` with its control characters spelled out, so that a terminal shows them.
#[must_use]
pub fn as_text(text: &str) -> String {
    escaped(text, |c| c.escape_default().to_string())
}

/// `value` as a line of JSON. Every control character is escaped, where JSON demands it only of some.
#[must_use]
pub fn json_line(value: &Value) -> String {
    escaped(&value.to_string(), |c| format!("\\u{:04x}", u32::from(c))) + "\n"
}

/// The line `tool: message`.
pub fn message(tool: &str, message: impl Display) -> String {
    format!("{tool}: {}\n", as_text(&message.to_string()))
}

/// Prints that line on standard error.
pub fn warn(tool: &str, text: impl Display) {
    let _ = io::stderr().write_all(message(tool, text).as_bytes());
}
