//! JSON that is written as it is made, for lists with an item for each sample.

use std::fmt::{self, Display};
use std::io::{self, Write};

/// Writes a list, whose items write themselves.
pub fn list_with<T>(
    out: &mut dyn Write,
    items: impl IntoIterator<Item = T>,
    mut write_item: impl FnMut(&mut dyn Write, T) -> io::Result<()>,
) -> io::Result<()> {
    out.write_all(b"[")?;
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        write_item(out, item)?;
    }
    out.write_all(b"]")
}

/// Writes some text, such as a key, and then a list of items that display as JSON.
pub fn list(out: &mut dyn Write, before: &str, items: impl IntoIterator<Item = impl Display>) -> io::Result<()> {
    out.write_all(before.as_bytes())?;
    list_with(out, items, |out, item| write!(out, "{item}"))
}

/// An index, or `null`.
pub struct OrNull(pub Option<u32>);

impl Display for OrNull {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Some(index) => index.fmt(out),
            None => out.write_str("null"),
        }
    }
}

/// Nanoseconds, which display as milliseconds without rounding.
pub struct Milliseconds(pub u64);

impl Display for Milliseconds {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.0 / 1_000_000, self.0 % 1_000_000) {
            (whole, 0) => whole.fmt(out),
            (whole, fraction) => write!(out, "{whole}.{fraction:06}"),
        }
    }
}
