//! Inline frames and source lines from DWARF. Only the units that an address touches are read, by any thread.

mod functions;
mod lines;
mod names;
mod ranges;
mod scopes;
mod sections;
mod split;
mod types;
mod units;

pub use scopes::{Scope, Scopes};
pub(crate) use sections::NeededSections;

#[cfg(test)]
mod tests;

use crate::elf::Elf;
use crate::finder::Finder;
use crate::source::{Inline, SourceLine};
use functions::Functions;
use gimli::{Reader as _, Section as _};
use lines::Lines;
use names::Names;
use oxperf_base::Address;
use ranges::RangeMap;
use sections::{Dwarf, UnitRef, load_needed_section};
use split::SplitFiles;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use units::Units;

const DAMAGED: &str = "its debug information is damaged";
const NO_SUPPLEMENT: &str = "the dwz file that its debug information refers to is missing";
const NO_SPLIT_UNIT: &str = "its .dwo files are missing or from another build, so inline frames are left out";

/// The debug information of one binary.
pub struct DebugInfo {
    units: Units,
    /// The file into which dwz moved what several files share.
    supplement: Option<Units>,
    /// Units by address, from the index that most compilers write.
    indexed: RangeMap<usize>,
    /// The same for the units that the index leaves out, which takes reading each.
    unindexed: OnceLock<RangeMap<usize>>,
    split_files: SplitFiles,
    keeps_mangled: bool,
    /// The first thing that turned out to be wrong.
    problem: OnceLock<&'static str>,
}

impl DebugInfo {
    /// `elf` is the binary or its debug file. `None` if it has no debug information.
    pub(crate) fn load(elf: &Elf, sections: &NeededSections, binary_path: &Path, finder: &Arc<Finder>) -> Option<Self> {
        let load = |file: &Elf, name: Option<&str>| match name {
            Some(name) if std::ptr::eq(file, elf) => Ok(sections.get(elf, name)),
            _ => load_needed_section(file, name),
        };
        Self::load_with(elf, binary_path, finder, load)
    }

    /// The same with the sections that say where variables are.
    pub fn load_whole(elf: &Elf, binary_path: &Path, finder: &Arc<Finder>) -> Option<Self> {
        Self::load_with(elf, binary_path, finder, sections::load_section)
    }

    fn load_with(
        elf: &Elf,
        binary_path: &Path,
        finder: &Arc<Finder>,
        load: impl Fn(&Elf, Option<&str>) -> gimli::Result<sections::Reader>,
    ) -> Option<Self> {
        if !elf.has_debug_info() {
            return None;
        }
        let mut dwarf = Dwarf::load(|section| load(elf, Some(section.name()))).ok()?;
        let supplement_file = finder.supplement(elf);
        if let Ok(Some(file)) = &supplement_file {
            dwarf.load_sup(|section| load(file, Some(section.name()))).ok()?;
        }
        let supplement = dwarf.sup.clone().map(Units::new);
        let units = Units::new(Arc::new(dwarf));
        let info = Self {
            indexed: read_index(&units),
            units,
            supplement,
            unindexed: OnceLock::new(),
            split_files: SplitFiles::new(binary_path, finder.clone()),
            keeps_mangled: finder.preferences.keeps_mangled,
            problem: OnceLock::new(),
        };

        if info.units.dwarf.debug_info.reader().is_empty() {
            info.note(DAMAGED);
        }
        if supplement_file.is_err() {
            info.note(NO_SUPPLEMENT);
        }
        if info.units.is_cut || info.supplement.as_ref().is_some_and(|units| units.is_cut) {
            info.note(DAMAGED);
        }
        Some(info)
    }

    /// Why the answers so far may have been incomplete.
    pub fn problem(&self) -> Option<&'static str> {
        self.problem.get().copied()
    }

    pub fn line(&self, address: Address) -> Option<SourceLine> {
        self.lines(self.unit_index(address)?)?.at(address)
    }

    pub fn addresses_of_line(&self, file: &str, line: u32) -> Vec<Address> {
        let tables = (0..self.units.list.len()).filter_map(|index| self.lines(index));
        tables.flat_map(|lines| lines.addresses_of(file, line)).collect()
    }

    /// The innermost first.
    pub fn inlines(&self, address: Address, with_sites: bool) -> Option<Vec<Inline>> {
        let index = self.unit_index(address)?;
        let unit = self.unit_with_entries(index)?;
        let read_functions = || self.damaged_if_none(Functions::read(unit).ok()).unwrap_or_default();
        let functions = self.units.list[index].functions.get_or_init(read_functions);
        let lines = if with_sites { self.lines(index) } else { None };
        let names = self.names();

        let mut inlines = Vec::new();
        for call in self.damaged_if_none(functions.calls_at(unit, address))?.into_iter().rev() {
            let Some(name) = call.name.get_or_init(|| names.of(unit, call.entry)) else { continue };
            let site = lines.and_then(|lines| lines.source_line(call.site.file, call.site.line));
            inlines.push(Inline { name: name.plain.clone(), signature: name.signature.clone(), site });
        }
        Some(inlines)
    }

    fn names(&self) -> Names<'_> {
        Names { units: &self.units, supplement: self.supplement.as_ref(), keeps_mangled: self.keeps_mangled }
    }

    fn note(&self, problem: &'static str) {
        _ = self.problem.set(problem);
    }

    fn damaged_if_none<T>(&self, outcome: Option<T>) -> Option<T> {
        if outcome.is_none() {
            self.note(DAMAGED);
        }
        outcome
    }

    fn unit(&self, index: usize) -> Option<UnitRef<'_>> {
        self.damaged_if_none(self.units.unit(index))
    }

    /// The unit itself, or with split DWARF the one that it stands for.
    fn unit_with_entries(&self, index: usize) -> Option<UnitRef<'_>> {
        let unit = self.unit(index)?;
        let Some(id) = unit.dwo_id else { return Some(unit) };
        match self.units.list[index].split.get_or_init(|| self.split_files.load(id, unit).map(Box::new)) {
            Some(split) => Some(split.unit()),
            None => {
                // With `-fsplit-dwarf-inlining`, the skeleton has the inlined calls itself.
                if !has_children(unit) {
                    self.note(NO_SPLIT_UNIT);
                }
                Some(unit)
            }
        }
    }

    fn lines(&self, index: usize) -> Option<&Lines> {
        let unit = self.unit(index)?;
        let read = || self.damaged_if_none(Lines::read(unit).ok()).unwrap_or_default();
        Some(self.units.list[index].lines.get_or_init(read))
    }

    fn unit_index(&self, address: Address) -> Option<usize> {
        if let Some(index) = self.indexed.get(address) {
            return Some(*index);
        }
        self.unindexed.get_or_init(|| self.read_unindexed()).get(address).copied()
    }

    fn read_unindexed(&self) -> RangeMap<usize> {
        let mut is_indexed = vec![false; self.units.list.len()];
        for index in self.indexed.values() {
            is_indexed[*index] = true;
        }
        let mut ranges = Vec::new();
        for index in (0..is_indexed.len()).filter(|index| !is_indexed[*index] && !self.units.has_no_code(*index)) {
            let Some(unit) = self.unit(index) else { continue };
            let Ok(mut unit_ranges) = unit.unit_ranges() else { continue };
            while let Ok(Some(range)) = unit_ranges.next() {
                ranges.push((range, index));
            }
        }
        RangeMap::new(ranges)
    }
}

fn has_children(unit: UnitRef) -> bool {
    unit.entries_raw(None).is_ok_and(|mut entries| {
        entries.read_abbreviation().is_ok_and(|root| root.is_some_and(gimli::Abbreviation::has_children))
    })
}

/// Reads `.debug_aranges`.
fn read_index(units: &Units) -> RangeMap<usize> {
    let mut ranges = Vec::new();
    for header in units.dwarf.debug_aranges.headers().map_while(Result::ok) {
        let Some(index) = units.index_at(header.debug_info_offset()) else { continue };
        for entry in header.entries().map_while(Result::ok) {
            ranges.push((entry.range(), index));
        }
    }
    RangeMap::new(ranges)
}
