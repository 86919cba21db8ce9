//! The compilation units of one file. Only their headers are read until more is asked for.

use super::functions::Functions;
use super::lines::Lines;
use super::sections::{Dwarf, Reader, Unit, UnitRef};
use super::split::SplitUnit;
use gimli::{DebugInfoOffset, UnitOffset};
use std::sync::{Arc, OnceLock};

/// A unit, with what has been read of it so far.
pub struct LazyUnit {
    header: gimli::UnitHeader<Reader>,
    /// `None` if it is damaged.
    unit: OnceLock<Option<Unit>>,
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
}

impl Units {
    pub fn new(dwarf: Arc<Dwarf>) -> Self {
        let mut list = Vec::new();
        for header in dwarf.units() {
            let Ok(header) = header else { return Self { dwarf, list, is_cut: true } };
            list.push(LazyUnit {
                header,
                unit: OnceLock::new(),
                split: OnceLock::new(),
                functions: OnceLock::new(),
                lines: OnceLock::new(),
            });
        }
        Self { dwarf, list, is_cut: false }
    }

    /// `None` if it is damaged.
    pub fn unit(&self, index: usize) -> Option<UnitRef<'_>> {
        let lazy = &self.list[index];
        let unit = lazy.unit.get_or_init(|| self.dwarf.unit(lazy.header.clone()).ok()).as_ref()?;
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
