//! The line table of one unit.

use super::ranges::RangeMap;
use super::{SourceLine, UnitRef, text};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Copy)]
struct Row {
    address: u64,
    file: u32,
    line: u32,
    is_statement: bool,
}

#[derive(Default)]
pub struct Lines {
    /// By the number that rows and calls use.
    files: Vec<Option<Arc<str>>>,
    sequences: RangeMap<Vec<Row>>,
}

impl Lines {
    pub fn read(unit: UnitRef) -> gimli::Result<Self> {
        let Some(program) = unit.line_program.clone() else { return Ok(Self::default()) };
        let mut program = program.rows();
        let (mut sequences, mut rows) = (Vec::new(), Vec::<Row>::new());
        while let Some((_, row)) = program.next_row()? {
            if !row.end_sequence() {
                let line = row.line().map_or(0, |line| line.get() as u32);
                rows.push(Row {
                    address: row.address(),
                    file: row.file_index() as u32,
                    line,
                    is_statement: row.is_stmt(),
                });
            } else if let Some(first) = rows.first() {
                sequences.push((gimli::Range { begin: first.address, end: row.address() }, std::mem::take(&mut rows)));
            }
        }
        let header = program.header();
        let path = |index| {
            let file = header.file(index)?;
            let mut path = PathBuf::from(unit.comp_dir.as_ref().map(text).unwrap_or_default());
            // Directory 0 is the unit's own.
            let directory = file.directory(header).filter(|_| file.directory_index() != 0);
            for part in directory.into_iter().chain([file.path_name()]) {
                path.push(text(&unit.attr_string(part).ok()?));
            }
            Some(Arc::from(path.to_string_lossy()))
        };
        Ok(Self {
            files: (0..=header.file_names().len() as u64).map(path).collect(),
            sequences: RangeMap::new(sequences),
        })
    }

    pub fn source_line(&self, file: u64, line: u32) -> Option<SourceLine> {
        Some(SourceLine { path: self.files.get(usize::try_from(file).ok()?)?.clone()?, line })
    }

    pub fn at(&self, address: u64) -> Option<SourceLine> {
        let rows = self.sequences.get(address)?;
        let row = rows[..rows.partition_point(|row| row.address <= address)].last()?;
        self.source_line(row.file.into(), row.line)
    }

    pub fn addresses_of(&self, file: &str, line: u32) -> Vec<u64> {
        let is_in_file =
            |row: &Row| self.source_line(row.file.into(), 0).is_some_and(|own| Path::new(&*own.path).ends_with(file));
        let rows = self.sequences.values().flatten();
        rows.filter(|row| row.line == line && row.is_statement && is_in_file(row)).map(|row| row.address).collect()
    }
}
