//! The keys that a terminal sends.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Letter(char),
    /// It moves the selection down by this many rows, or up.
    Move(isize),
    Open,
    Back,
    Erase,
}

/// The rows that Page Up and Page Down move by.
const PAGE: isize = 20;

/// The keys in one read. A terminal sends all of a key's sequence at once.
pub fn parse(mut text: &str) -> Vec<Key> {
    let mut keys = Vec::new();
    while let Some(first) = text.chars().next() {
        let sequence = text.strip_prefix("\x1b[").or(text.strip_prefix("\x1bO"));
        if let Some(rest) = sequence {
            let name;
            (name, text) = rest
                .split_at(rest.find(|c| ('@'..='~').contains(&c)).map_or(rest.len(), |at| at + 1));
            keys.extend(match name {
                "A" => Some(Key::Move(-1)),
                "B" => Some(Key::Move(1)),
                "C" => Some(Key::Open),
                "D" => Some(Key::Back),
                "5~" => Some(Key::Move(-PAGE)),
                "6~" => Some(Key::Move(PAGE)),
                "H" | "1~" => Some(Key::Move(isize::MIN)),
                "F" | "4~" => Some(Key::Move(isize::MAX)),
                _ => None,
            });
            continue;
        }
        text = &text[first.len_utf8()..];
        keys.push(match first {
            '\n' | '\r' => Key::Open,
            '\x1b' => Key::Back,
            '\x7f' | '\x08' => Key::Erase,
            letter => Key::Letter(letter),
        });
    }
    keys
}
