//! Where a process had anonymous code. Addresses are random, so a file that names code there is likely its own.

use super::JitCode;
use super::map::parse_line;
use oxperf_base::Address;
use std::collections::BTreeMap;
use std::ops::Range;

/// Some runtimes map code all the time, and the first stretches are evidence enough.
const MOST_STRETCHES: usize = 4096;

/// Stretches of executable memory that no file is behind.
#[derive(Debug, Default)]
pub struct AnonymousCode {
    /// By their starts. None is inside another.
    ends: BTreeMap<Address, Address>,
}

impl AnonymousCode {
    /// Adds a mapping, which may overlap earlier ones.
    pub fn add(&mut self, addresses: Range<Address>) {
        if self.ends.len() == MOST_STRETCHES || self.reach_from(addresses.start) >= addresses.end {
            return;
        }
        while let Some((&inside, _)) =
            self.ends.range(addresses.start..).next().filter(|(_, end)| **end <= addresses.end)
        {
            self.ends.remove(&inside);
        }
        self.ends.insert(addresses.start, addresses.end);
    }

    /// The furthest end among the stretches that start at an address or before it, or else that address.
    fn reach_from(&self, address: Address) -> Address {
        self.ends.range(..=address).next_back().map_or(address, |(_start, end)| *end)
    }

    fn contains(&self, address: Address) -> bool {
        self.reach_from(address) > address
    }

    /// Whether a function starts in it. To cover it is not enough, since one line can cover all memory.
    pub fn is_named_by(&self, code: &JitCode) -> bool {
        code.functions.iter().any(|function| self.contains(function.start))
    }

    /// The same for the text of a map, without the memory that its functions would take.
    pub fn is_named_by_map(&self, text: &str) -> bool {
        text.lines().filter_map(|line| parse_line(line.trim())).any(|function| self.contains(function.start))
    }
}
