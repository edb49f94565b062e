//! Building a name without `core::fmt`, which has paths that can panic.

use pmc_abi::NAME_MAX;

/// A name, padded with NULs.
#[derive(Clone, Copy)]
pub struct Name(pub(crate) [u8; NAME_MAX]);

impl Name {
    pub(crate) fn new() -> Self {
        Self([0; NAME_MAX])
    }

    /// The name without its padding.
    #[must_use]
    pub fn text(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// Appends as much of `text` as fits, up to any NUL.
    pub(crate) fn add(&mut self, text: &[u8]) -> &mut Self {
        let len = self.text().len();
        let room = self.0.iter_mut().take(NAME_MAX - 1).skip(len);
        room.zip(text.iter().take_while(|&&byte| byte != 0)).for_each(|(to, &from)| *to = from);
        self
    }

    /// Appends `prefix`, then `value` in upper case with at least this many digits.
    pub(crate) fn number(
        &mut self,
        prefix: &str,
        value: u64,
        radix: u64,
        digits: u32,
    ) -> &mut Self {
        self.add(prefix.as_bytes());
        for place in (0..digits.max(value.checked_ilog(radix).unwrap_or(0) + 1)).rev() {
            let rest = value.checked_div(radix.wrapping_pow(place)).unwrap_or(0);
            let digit = rest.checked_rem(radix).unwrap_or(0) as u8;
            self.add(&[if digit < 10 { b'0' + digit } else { b'A' + digit - 10 }]);
        }
        self
    }
}
