//! Shows a log's bytes as text that cannot command a terminal.

use std::fmt::{self, Write};

/// Displays UTF-8 as it is, apart from `\\`, `\"`, and `\xNN` for each byte of a control
/// character or of invalid UTF-8.
#[derive(Clone, Copy, Debug)]
pub struct Escaped<'a>(pub &'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for c in chunk.valid().chars() {
                match c {
                    '\\' | '"' => write!(f, "\\{c}")?,
                    c if is_control(c) => escape(c.encode_utf8(&mut [0; 4]).as_bytes(), f)?,
                    c => f.write_char(c)?,
                }
            }
            escape(chunk.invalid(), f)?;
        }
        Ok(())
    }
}

/// C0 and C1, and Unicode's characters that break a line or reorder it.
pub fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61C}' | '\u{200E}' | '\u{200F}')
        || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// A build ID as text.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn escape(bytes: &[u8], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    bytes.iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))
}
