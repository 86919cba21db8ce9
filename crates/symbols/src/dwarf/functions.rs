//! The functions of one unit, and the calls that were inlined into each.

use super::ranges::{RangeMap, remove_dropped};
use super::sections::{Reader, UnitRef};
use crate::source::Name;
use gimli::{AttributeValue, UnitOffset};
use oxperf_base::Address;
use std::sync::OnceLock;

/// Where in the source a call is.
#[derive(Clone, Copy, Default)]
pub struct CallSite {
    /// Its number in the unit's line table.
    pub file: u64,
    pub line: u32,
}

/// A call that was inlined.
pub struct Call {
    pub entry: UnitOffset,
    pub site: CallSite,
    /// That of the function called, once it has been asked for.
    pub name: OnceLock<Option<Name>>,
    /// Which of the function's ranges are this call's.
    ranges: std::ops::Range<usize>,
    /// The index of the first call that is not inside this one.
    after: usize,
}

/// The calls in one function, in the order of their entries, so that those inside a call follow it.
struct Calls {
    calls: Vec<Call>,
    ranges: Vec<gimli::Range>,
}

struct FunctionEntry {
    entry: UnitOffset,
    /// Read when an address first falls into the function. `None` if they are damaged.
    calls: OnceLock<Option<Calls>>,
}

/// Finds the function of a unit that an address is in.
#[derive(Default)]
pub struct Functions {
    /// Indices of `functions`.
    by_address: RangeMap<usize>,
    functions: Vec<FunctionEntry>,
}

impl Functions {
    pub fn read(unit: UnitRef) -> gimli::Result<Self> {
        let mut ranges = Vec::new();
        let mut functions = Vec::new();
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let entry = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            if abbreviation.tag() == gimli::DW_TAG_subprogram && has_code(abbreviation) {
                let index = functions.len();
                read_attributes(unit, &mut entries, abbreviation, |range| ranges.push((range, index)))?;
                functions.push(FunctionEntry { entry, calls: OnceLock::new() });
            } else {
                entries.skip_attributes(abbreviation.attributes())?;
            }
        }
        remove_dropped(&mut ranges, unit.unit_ranges()?.collect::<Result<_, _>>()?);
        Ok(Self { by_address: RangeMap::new(ranges), functions })
    }

    /// The calls around an address, the outermost first. `None` if the function's entries are damaged.
    pub fn calls_at(&self, unit: UnitRef, address: Address) -> Option<Vec<&Call>> {
        let Some(index) = self.by_address.get(address) else { return Some(Vec::new()) };
        let function = &self.functions[*index];
        let calls = function.calls.get_or_init(|| Calls::read(unit, function.entry).ok()).as_ref()?;
        Some(calls.around(address))
    }
}

impl Calls {
    fn read(unit: UnitRef, function: UnitOffset) -> gimli::Result<Self> {
        /// A call whose children are being read.
        struct OpenCall {
            index: usize,
            depth: isize,
        }

        let mut calls: Vec<Call> = Vec::new();
        let mut ranges = Vec::new();
        let mut open: Vec<OpenCall> = Vec::new();
        let mut entries = unit.entries_raw(Some(function))?;
        loop {
            let depth = entries.next_depth();
            let entry = entries.next_offset();
            while let Some(ended) = open.pop_if(|call| call.depth >= depth) {
                calls[ended.index].after = calls.len();
            }
            let has_left_function = depth <= 0 && entry != function;
            if has_left_function {
                return Ok(Self { calls, ranges });
            }
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            if abbreviation.tag() != gimli::DW_TAG_inlined_subroutine {
                entries.skip_attributes(abbreviation.attributes())?;
                continue;
            }
            let first_range = ranges.len();
            let site = read_attributes(unit, &mut entries, abbreviation, |range| ranges.push(range))?;
            open.push(OpenCall { index: calls.len(), depth });
            calls.push(Call { entry, site, name: OnceLock::new(), ranges: first_range..ranges.len(), after: 0 });
        }
    }

    /// Goes into each call that covers the address, and past all that is inside the others.
    fn around(&self, Address(address): Address) -> Vec<&Call> {
        let mut around = Vec::new();
        let mut candidates = 0..self.calls.len();
        while !candidates.is_empty() {
            let call = &self.calls[candidates.start];
            if self.ranges[call.ranges.clone()].iter().any(|range| (range.begin..range.end).contains(&address)) {
                around.push(call);
                candidates = candidates.start + 1..call.after;
            } else {
                candidates.start = call.after;
            }
        }
        around
    }
}

/// A declaration has none, and nor has a function that was inlined everywhere.
pub fn has_code(abbreviation: &gimli::Abbreviation) -> bool {
    abbreviation.attributes().iter().any(|spec| matches!(spec.name(), gimli::DW_AT_low_pc | gimli::DW_AT_ranges))
}

/// Reads the attributes of a function or a call, and hands each range of its code to `add_range`.
fn read_attributes(
    unit: UnitRef,
    entries: &mut gimli::EntriesRaw<Reader>,
    abbreviation: &gimli::Abbreviation,
    mut add_range: impl FnMut(gimli::Range),
) -> gimli::Result<CallSite> {
    let mut site = CallSite::default();
    let mut start = None;
    let mut end = None;
    let mut size = None;
    for spec in abbreviation.attributes() {
        let mut read = || entries.read_attribute(*spec);
        match spec.name() {
            gimli::DW_AT_low_pc => start = unit.attr_address(read()?.value())?,
            gimli::DW_AT_high_pc => match read()?.value() {
                AttributeValue::Udata(bytes) => size = Some(bytes),
                address => end = unit.attr_address(address)?,
            },
            gimli::DW_AT_ranges => {
                let Some(mut ranges) = unit.attr_ranges(read()?.value())? else { continue };
                while let Some(range) = ranges.next()? {
                    add_range(range);
                }
            }
            // No file has the highest number.
            gimli::DW_AT_call_file => site.file = read()?.udata_value().unwrap_or(u64::MAX),
            gimli::DW_AT_call_line => site.line = read()?.udata_value().unwrap_or(0) as u32,
            _ => entries.skip_attributes(std::slice::from_ref(spec))?,
        }
    }
    if let Some(begin) = start
        && let Some(end) = end.or(size.map(|size| begin.saturating_add(size)))
    {
        add_range(gimli::Range { begin, end });
    }
    Ok(site)
}
