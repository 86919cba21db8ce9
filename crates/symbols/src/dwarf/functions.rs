//! The functions of one unit, and the calls that were inlined into each.

use super::ranges::RangeMap;
use super::{Reader, UnitRef};
use gimli::{AttributeValue, UnitOffset};
use std::sync::{Arc, OnceLock};

pub struct Call {
    pub entry: UnitOffset,
    pub file: u64,
    pub line: u32,
    pub name: OnceLock<Option<Arc<str>>>,
    /// Which of the function's ranges are this call's.
    ranges: std::ops::Range<usize>,
    /// The index of the first call that is not inside this one.
    after: usize,
}

/// Calls in the order of their entries, so that those inside a call follow it.
#[derive(Default)]
struct Calls {
    calls: Vec<Call>,
    ranges: Vec<gimli::Range>,
}

#[derive(Default)]
pub struct Functions {
    by_address: RangeMap<usize>,
    functions: Vec<(UnitOffset, OnceLock<Option<Calls>>)>,
}

/// The attributes that place a function or a call.
#[derive(Default)]
struct Placement {
    file: u64,
    line: u32,
}

fn read_placement(
    unit: UnitRef,
    entries: &mut gimli::EntriesRaw<Reader>,
    specs: &[gimli::AttributeSpecification],
    mut add_range: impl FnMut(gimli::Range),
) -> gimli::Result<Placement> {
    let (mut placement, mut low, mut high, mut size) = (Placement::default(), None, None, None);
    for spec in specs {
        use gimli::{DW_AT_call_file, DW_AT_call_line, DW_AT_high_pc, DW_AT_low_pc, DW_AT_ranges};
        let name = spec.name();
        if ![DW_AT_low_pc, DW_AT_high_pc, DW_AT_ranges, DW_AT_call_file, DW_AT_call_line].contains(&name) {
            entries.skip_attributes(std::slice::from_ref(spec))?;
            continue;
        }
        let attribute = entries.read_attribute(*spec)?;
        match (name, attribute.value()) {
            (gimli::DW_AT_low_pc, value) => low = unit.attr_address(value)?,
            (gimli::DW_AT_high_pc, AttributeValue::Udata(value)) => size = Some(value),
            (gimli::DW_AT_high_pc, value) => high = unit.attr_address(value)?,
            (gimli::DW_AT_call_file, _) => placement.file = attribute.udata_value().unwrap_or(u64::MAX),
            (gimli::DW_AT_call_line, _) => placement.line = attribute.udata_value().unwrap_or(0) as u32,
            (_, value) => {
                let Some(mut ranges) = unit.attr_ranges(value)? else { continue };
                while let Some(range) = ranges.next()? {
                    add_range(range);
                }
            }
        }
    }
    if let Some(begin) = low
        && let Some(end) = high.or(size.map(|size| begin.saturating_add(size)))
    {
        add_range(gimli::Range { begin, end });
    }
    Ok(placement)
}

fn has_code(abbreviation: &gimli::Abbreviation) -> bool {
    abbreviation.attributes().iter().any(|spec| matches!(spec.name(), gimli::DW_AT_low_pc | gimli::DW_AT_ranges))
}

impl Functions {
    pub fn read(unit: UnitRef) -> gimli::Result<Self> {
        let (mut ranges, mut functions) = (Vec::new(), Vec::new());
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let entry = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            if abbreviation.tag() == gimli::DW_TAG_subprogram && has_code(abbreviation) {
                read_placement(unit, &mut entries, abbreviation.attributes(), |range| {
                    ranges.push((range, functions.len()))
                })?;
                functions.push((entry, OnceLock::new()));
            } else {
                entries.skip_attributes(abbreviation.attributes())?;
            }
        }
        Ok(Self { by_address: RangeMap::new(ranges), functions })
    }

    /// The calls around an address, the outermost first. `None` if the function's entries are damaged.
    pub fn calls_at(&self, unit: UnitRef, address: u64) -> Option<Vec<&Call>> {
        let mut around = Vec::new();
        let Some((entry, calls)) = self.by_address.get(address).map(|index| &self.functions[*index]) else {
            return Some(around);
        };
        let Calls { calls, ranges } = calls.get_or_init(|| Calls::read(unit, *entry).ok()).as_ref()?;
        let (mut index, mut end) = (0, calls.len());
        while index < end {
            let call = &calls[index];
            if ranges[call.ranges.clone()].iter().any(|range| (range.begin..range.end).contains(&address)) {
                around.push(call);
                (index, end) = (index + 1, call.after);
            } else {
                index = call.after;
            }
        }
        Some(around)
    }
}

impl Calls {
    fn read(unit: UnitRef, function: UnitOffset) -> gimli::Result<Self> {
        let Self { mut calls, mut ranges } = Self::default();
        let mut entries = unit.entries_raw(Some(function))?;
        // The calls whose children are being read, with their depths.
        let mut open: Vec<(isize, usize)> = Vec::new();
        loop {
            let (depth, entry) = (entries.next_depth(), entries.next_offset());
            while let Some((_, index)) = open.pop_if(|(call_depth, _)| *call_depth >= depth) {
                calls[index].after = calls.len();
            }
            if depth <= 0 && entry != function {
                return Ok(Self { calls, ranges });
            }
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            if abbreviation.tag() != gimli::DW_TAG_inlined_subroutine {
                entries.skip_attributes(abbreviation.attributes())?;
                continue;
            }
            let first_range = ranges.len();
            let Placement { file, line } =
                read_placement(unit, &mut entries, abbreviation.attributes(), |range| ranges.push(range))?;
            open.push((depth, calls.len()));
            calls.push(Call { entry, file, line, name: OnceLock::new(), ranges: first_range..ranges.len(), after: 0 });
        }
    }
}
