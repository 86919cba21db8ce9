//! The compilation units of one file. Only their headers are read until more is asked for.

use super::functions::{Functions, has_code};
use super::lines::Lines;
use super::sections::{Dwarf, Reader, Unit, UnitRef};
use super::split::SplitUnit;
use foldhash::HashMap;
use gimli::{Abbreviations, DebugAbbrevOffset, DebugInfoOffset, UnitOffset};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// A unit, with what has been read of it so far.
pub struct LazyUnit {
    header: gimli::UnitHeader<Reader>,
    /// `None` if it is damaged.
    unit: OnceLock<Option<Box<Unit>>>,
    /// With split DWARF, what this unit leaves out.
    pub split: OnceLock<Option<Box<SplitUnit>>>,
    pub functions: OnceLock<Functions>,
    pub lines: OnceLock<Lines>,
}

/// The units of a file, each parsed when it is first needed.
pub struct Units {
    pub dwarf: Arc<Dwarf>,
    /// In the order of the file.
    pub list: Vec<LazyUnit>,
    /// Whether a damaged header hides the rest.
    pub is_cut: bool,
    /// After link-time optimisation, many units share one table.
    abbreviations: Mutex<HashMap<DebugAbbrevOffset, Arc<Abbreviations>>>,
}

impl Units {
    pub fn new(dwarf: Arc<Dwarf>) -> Self {
        let mut list = Vec::new();
        let mut is_cut = false;
        for header in dwarf.units() {
            let Ok(header) = header else {
                is_cut = true;
                break;
            };
            list.push(LazyUnit {
                header,
                unit: OnceLock::new(),
                split: OnceLock::new(),
                functions: OnceLock::new(),
                lines: OnceLock::new(),
            });
        }
        Self { dwarf, list, is_cut, abbreviations: Mutex::default() }
    }

    fn abbreviations(&self, header: &gimli::UnitHeader<Reader>) -> Option<Arc<Abbreviations>> {
        let known = || self.abbreviations.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(table) = known().get(&header.debug_abbrev_offset()) {
            return Some(table.clone());
        }
        let table = self.dwarf.abbreviations(header).ok()?;
        known().insert(header.debug_abbrev_offset(), table.clone());
        Some(table)
    }

    /// Whether a unit says that it has no code, which is far quicker to tell than to parse it.
    pub fn has_no_code(&self, index: usize) -> bool {
        let header = &self.list[index].header;
        let Some(abbreviations) = self.abbreviations(header) else { return false };
        let root = header.entries_raw(&abbreviations, None).and_then(|mut entries| entries.read_abbreviation());
        root.is_ok_and(|root| root.is_some_and(|root| !has_code(root)))
    }

    /// `None` if it is damaged.
    pub fn unit(&self, index: usize) -> Option<UnitRef<'_>> {
        let lazy = &self.list[index];
        let parse = || {
            Unit::new_with_abbreviations(&self.dwarf, lazy.header.clone(), self.abbreviations(&lazy.header)?)
                .ok()
                .map(Box::new)
        };
        let unit = lazy.unit.get_or_init(parse).as_ref()?;
        Some(unit.unit_ref(&self.dwarf))
    }

    /// The index of the unit that an offset is in.
    pub fn index_at(&self, offset: DebugInfoOffset) -> Option<usize> {
        self.list.partition_point(|unit| unit.header.offset().0 <= offset.0).checked_sub(1)
    }

    /// The unit that an entry is in, and where in it.
    pub fn entry_at(&self, offset: DebugInfoOffset) -> Option<(UnitRef<'_>, UnitOffset)> {
        let unit = self.unit(self.index_at(offset)?)?;
        Some((unit, offset.to_unit_offset(&unit.header)?))
    }

    /// Whether a unit is one of this file's.
    pub fn contains(&self, unit: UnitRef) -> bool {
        std::ptr::eq(&*self.dwarf, unit.dwarf)
    }
}
