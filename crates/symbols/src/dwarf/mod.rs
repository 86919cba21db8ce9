//! Inline frames and source lines from DWARF. Only the units that an address touches are read, by any thread.

mod functions;
mod lines;
mod ranges;
mod split;

use crate::demangle::demangle;
use crate::elf::Elf;
use crate::finder::Finder;
use crate::mapped::Bytes;
use functions::Functions;
use gimli::{AttributeValue, Reader as _, Section as _, UnitOffset};
use lines::Lines;
use ranges::RangeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

type Reader = gimli::EndianReader<gimli::RunTimeEndian, Bytes>;
type Dwarf = gimli::Dwarf<Reader>;
type Unit = gimli::Unit<Reader>;
type UnitRef<'a> = gimli::UnitRef<'a, Reader>;

const DAMAGED: &str = "its debug information is damaged";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub path: Arc<str>,
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inline {
    pub name: Arc<str>,
    /// Where it was called from, in the function around it.
    pub site: Option<SourceLine>,
}

struct LazyUnit {
    header: gimli::UnitHeader<Reader>,
    unit: OnceLock<Option<Unit>>,
    /// With split DWARF, the file and unit that hold what this one leaves out.
    split: OnceLock<Option<Box<(Dwarf, Unit)>>>,
    functions: OnceLock<Functions>,
    lines: OnceLock<Lines>,
}

/// The units of one file.
struct Units {
    dwarf: Arc<Dwarf>,
    list: Vec<LazyUnit>,
}

impl Units {
    fn new(dwarf: Arc<Dwarf>, problem: &OnceLock<&str>) -> Self {
        let headers = dwarf.units().map_while(|header| header.inspect_err(|_| _ = problem.set(DAMAGED)).ok());
        let lazy = |header| LazyUnit {
            header,
            unit: OnceLock::new(),
            split: OnceLock::new(),
            functions: OnceLock::new(),
            lines: OnceLock::new(),
        };
        Self { list: headers.map(lazy).collect(), dwarf }
    }

    fn unit(&self, index: usize) -> Option<UnitRef<'_>> {
        let lazy = &self.list[index];
        Some(lazy.unit.get_or_init(|| self.dwarf.unit(lazy.header.clone()).ok()).as_ref()?.unit_ref(&self.dwarf))
    }

    fn index_at(&self, offset: usize) -> Option<usize> {
        self.list.partition_point(|unit| unit.header.offset().0 <= offset).checked_sub(1)
    }

    fn entry_at(&self, offset: gimli::DebugInfoOffset) -> Option<(UnitRef<'_>, UnitOffset)> {
        let unit = self.unit(self.index_at(offset.0)?)?;
        Some((unit, offset.to_unit_offset(&unit.header)?))
    }
}

pub struct DebugInfo {
    units: Units,
    /// The file into which dwz moved what several files share.
    supplement: Option<Units>,
    /// Units by address, from the index that most compilers write.
    indexed: RangeMap<usize>,
    /// The same for the units that the index leaves out, which takes reading each.
    unindexed: OnceLock<RangeMap<usize>>,
    binary_path: PathBuf,
    finder: Arc<Finder>,
    package: OnceLock<Option<gimli::DwarfPackage<Reader>>>,
    problem: OnceLock<&'static str>,
}

fn load_section(elf: &Elf, name: Option<&str>) -> gimli::Result<Reader> {
    const NEEDED: [&str; 10] =
        ["abbrev", "addr", "aranges", "info", "line", "line_str", "ranges", "rnglists", "str", "str_offsets"];
    let is_needed = |name: &&str| NEEDED.contains(&name.trim_start_matches(".debug_").trim_end_matches(".dwo"));
    Ok(Reader::new(
        name.filter(is_needed).and_then(|name| elf.section_bytes(name)).unwrap_or_default(),
        elf.gimli_endian(),
    ))
}

fn text(reader: &Reader) -> String {
    String::from_utf8_lossy(reader.bytes()).into_owned()
}

impl DebugInfo {
    pub fn load(elf: &Elf, binary_path: &Path, finder: &Arc<Finder>) -> Option<Self> {
        if !elf.has_debug_info() {
            return None;
        }
        let problem = OnceLock::new();
        let mut dwarf = Dwarf::load(|id| load_section(elf, Some(id.name()))).ok()?;
        if dwarf.debug_info.reader().is_empty() {
            _ = problem.set(DAMAGED);
        }
        match finder.supplement(elf) {
            Some(Some(supplement)) => dwarf.load_sup(|id| load_section(&supplement, Some(id.name()))).ok()?,
            Some(None) => _ = problem.set("the dwz file that its debug information refers to is missing"),
            None => {}
        }
        let supplement = dwarf.sup.clone().map(|dwarf| Units::new(dwarf, &problem));
        let units = Units::new(Arc::new(dwarf), &problem);
        let mut indexed = Vec::new();
        for header in units.dwarf.debug_aranges.headers().map_while(Result::ok) {
            let Some(index) = units.index_at(header.debug_info_offset().0) else { continue };
            indexed.extend(header.entries().map_while(Result::ok).map(|entry| (entry.range(), index)));
        }
        Some(Self {
            units,
            supplement,
            indexed: RangeMap::new(indexed),
            unindexed: OnceLock::new(),
            binary_path: binary_path.to_owned(),
            finder: finder.clone(),
            package: OnceLock::new(),
            problem,
        })
    }

    pub fn problem(&self) -> Option<&'static str> {
        self.problem.get().copied()
    }

    fn note_damage<T>(&self, outcome: Option<T>) -> Option<T> {
        if outcome.is_none() {
            _ = self.problem.set(DAMAGED);
        }
        outcome
    }

    fn unit_index(&self, address: u64) -> Option<usize> {
        let read_unindexed = || {
            let mut is_indexed = vec![false; self.units.list.len()];
            self.indexed.values().for_each(|index| is_indexed[*index] = true);
            let mut ranges = Vec::new();
            for index in (0..is_indexed.len()).filter(|index| !is_indexed[*index]) {
                let Some(Ok(mut own)) = self.note_damage(self.units.unit(index)).map(|unit| unit.unit_ranges()) else {
                    continue;
                };
                ranges.extend(std::iter::from_fn(|| own.next().ok()?).map(|range| (range, index)));
            }
            RangeMap::new(ranges)
        };
        self.indexed.get(address).or_else(|| self.unindexed.get_or_init(read_unindexed).get(address)).copied()
    }

    fn lines(&self, index: usize) -> Option<&Lines> {
        let unit = self.note_damage(self.units.unit(index))?;
        Some(self.units.list[index].lines.get_or_init(|| self.note_damage(Lines::read(unit).ok()).unwrap_or_default()))
    }

    pub fn line(&self, address: u64) -> Option<SourceLine> {
        self.lines(self.unit_index(address)?)?.at(address)
    }

    pub fn addresses_of_line(&self, file: &str, line: u32) -> Vec<u64> {
        (0..self.units.list.len())
            .filter_map(|index| self.lines(index))
            .flat_map(|lines| lines.addresses_of(file, line))
            .collect()
    }

    pub fn inlines(&self, address: u64, with_sites: bool) -> Option<Vec<Inline>> {
        let index = self.unit_index(address)?;
        let (lazy, skeleton) = (&self.units.list[index], self.note_damage(self.units.unit(index))?);
        let unit = match lazy.split.get_or_init(|| self.load_split(skeleton).map(Box::new)) {
            Some(split) => split.1.unit_ref(&split.0),
            None => skeleton,
        };
        let functions = lazy.functions.get_or_init(|| self.note_damage(Functions::read(unit).ok()).unwrap_or_default());
        let lines = if with_sites { self.lines(index) } else { None };
        let calls = self.note_damage(functions.calls_at(unit, address))?;
        let inlines = calls.into_iter().rev().filter_map(|call| {
            let name = call.name.get_or_init(|| self.name(unit, call.entry, 0).map(Arc::from)).clone()?;
            Some(Inline { name, site: lines.and_then(|lines| lines.source_line(call.file, call.line)) })
        });
        Some(inlines.collect())
    }

    /// A function's name: the qualified one from its linkage name where there is one, here or in what it refers to.
    fn name(&self, unit: UnitRef, entry: UnitOffset, depth: u32) -> Option<String> {
        const DEEPEST: u32 = 16;
        let mut entries = unit.entries_raw(Some(entry)).ok()?;
        let (mut plain, mut origin) = (None, None);
        for spec in entries.read_abbreviation().ok()??.attributes() {
            let attribute = entries.read_attribute(*spec).ok()?;
            match attribute.name() {
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                    return Some(demangle(unit.attr_string(attribute.value()).ok()?.bytes()));
                }
                gimli::DW_AT_name => plain = unit.attr_string(attribute.value()).ok(),
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => origin = Some(attribute.value()),
                _ => {}
            }
        }
        let from_origin = origin.filter(|_| depth < DEEPEST).and_then(|origin| {
            let own_units = self.supplement.as_ref().filter(|units| std::ptr::eq(&*units.dwarf, unit.dwarf));
            let (unit, entry) = match origin {
                AttributeValue::UnitRef(entry) => (unit, entry),
                AttributeValue::DebugInfoRef(offset) => own_units.unwrap_or(&self.units).entry_at(offset)?,
                AttributeValue::DebugInfoRefSup(offset) => self.supplement.as_ref()?.entry_at(offset)?,
                _ => return None,
            };
            self.name(unit, entry, depth + 1)
        });
        from_origin.or_else(|| plain.as_ref().map(text))
    }
}
