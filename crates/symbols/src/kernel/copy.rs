//! A copy of the running kernel's list of symbols, as perf keeps one. It is searched as it is, without being parsed.

use crate::mapped::{Bytes, open_regular};
use oxperf_base::Address;
use oxperf_base::proc::KernelSymbol;
use std::ops::Range;
use std::path::Path;

/// The symbols of the kernel's image, which come first and in address order. Modules may have changed since.
pub(super) struct ImageCopy {
    text: Bytes,
}

impl ImageCopy {
    pub fn open(path: &Path) -> Option<Self> {
        Some(Self { text: Bytes::map(&open_regular(path).ok()?).ok()? })
    }

    pub fn address_of(&self, name: &str) -> Option<Address> {
        let found = memchr::memmem::find(&self.text, format!(" {name}\n").as_bytes())?;
        Some(self.symbol_in(self.line_around(found))?.address)
    }

    /// With its end of line.
    fn line_around(&self, position: usize) -> Range<usize> {
        let (before, rest) = self.text.split_at(position);
        let start = memchr::memrchr(b'\n', before).map_or(0, |end| end + 1);
        start..memchr::memchr(b'\n', rest).map_or(self.text.len(), |end| position + end + 1)
    }

    fn symbol_in(&self, line: Range<usize>) -> Option<KernelSymbol<'_>> {
        KernelSymbol::parse(self.text[line].strip_suffix(b"\n")?).filter(|symbol| symbol.module.is_none())
    }

    /// The last wanted symbol that is not after an address, and where the next starts. `None` unless it has both.
    pub fn around(
        &self,
        address: Address,
        is_wanted: fn(&KernelSymbol) -> bool,
    ) -> Option<(KernelSymbol<'_>, Address)> {
        // Addresses have one width, so they can be compared as text.
        let digits = format!("{:01$x}", address.0, memchr::memchr(b' ', &self.text)?.min(16));
        let is_not_after = |line: &[u8]| {
            line.ends_with(b"\n") && !line.ends_with(b"]\n") && line.get(..digits.len()) <= Some(digits.as_bytes())
        };
        let mut unsearched = 0..self.text.len();
        while !unsearched.is_empty() {
            let line = self.line_around(unsearched.start.midpoint(unsearched.end));
            if is_not_after(&self.text[line.clone()]) {
                unsearched.start = line.end;
            } else {
                unsearched.end = line.start;
            }
        }
        let previous = |position: usize| Some(self.line_around(position.checked_sub(1)?));
        let next = |position: usize| (position < self.text.len()).then(|| self.line_around(position));
        let before = std::iter::successors(previous(unsearched.start), |line| previous(line.start));
        let after = std::iter::successors(next(unsearched.start), |line| next(line.end));
        let end = after.map_while(|line| self.symbol_in(line)).find(is_wanted)?.address;
        let symbol = before.map_while(|line| self.symbol_in(line)).find(is_wanted)?;
        (symbol.address..end).contains(&address).then_some((symbol, end))
    }
}
