//! Split DWARF: a unit's entries in a `.dwo` file, or in the binary's `.dwp` package.

use super::{DebugInfo, Dwarf, Reader, Unit, UnitRef, load_section, text};
use crate::elf::Elf;
use crate::mapped::Bytes;
use std::path::{Path, PathBuf};

impl DebugInfo {
    /// `None` also for a unit that is not split.
    pub(super) fn load_split(&self, skeleton: UnitRef) -> Option<(Dwarf, Unit)> {
        let id = skeleton.dwo_id?;
        let from_package = self.package.get_or_init(|| self.load_package()).as_ref();
        let from_package = from_package.and_then(|package| package.find_cu(id, skeleton.dwarf).ok()?);
        let from_files = self.dwo_paths(skeleton).into_iter().filter_map(|path| {
            let elf = Elf::open(&path).ok()?;
            let mut dwarf = Dwarf::load(|id| load_section(&elf, id.dwo_name())).ok()?;
            dwarf.make_dwo(skeleton.dwarf);
            Some(dwarf)
        });
        let found = from_package.into_iter().chain(from_files).find_map(|dwarf| {
            let units = dwarf.units().map_while(Result::ok);
            let mut unit = units.filter_map(|header| dwarf.unit(header).ok()).find(|unit| unit.dwo_id == Some(id))?;
            unit.copy_relocated_attributes(&skeleton);
            Some((dwarf, unit))
        });
        if found.is_none() {
            _ = self.problem.set("its .dwo files are missing or from another build, so inline frames are left out");
        }
        found
    }

    fn load_package(&self) -> Option<gimli::DwarfPackage<Reader>> {
        let elf = Elf::open(&self.binary_path.with_added_extension("dwp")).ok()?;
        let empty = Reader::new(Bytes::default(), elf.gimli_endian());
        // Its index is checked against every section, also those that we never read.
        let section = |name: Option<&str>| {
            Reader::new(name.and_then(|name| elf.section_bytes(name)).unwrap_or_default(), elf.gimli_endian())
        };
        gimli::DwarfPackage::load(|id| Ok::<_, gimli::Error>(section(id.dwo_name())), empty).ok()
    }

    /// Where the compiler wrote the file, and beside the binary.
    fn dwo_paths(&self, skeleton: UnitRef) -> Vec<PathBuf> {
        let name = skeleton.dwo_name().ok().flatten().and_then(|name| skeleton.attr_string(name).ok());
        let Some(name) = name.as_ref().map(text) else { return Vec::new() };
        let as_compiled = Path::new(&skeleton.comp_dir.as_ref().map(text).unwrap_or_default()).join(&name);
        let beside = self.binary_path.with_file_name(as_compiled.file_name().unwrap_or_default());
        vec![self.finder.rooted(&as_compiled), self.binary_path.with_file_name(&name), beside]
    }
}
