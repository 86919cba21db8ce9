//! Finds the places in a program or a kernel image where a probe can go.

use oxperf_base::text::printable_bytes;
use oxperf_base::{Address, Error, FileOffset, Result};
use oxperf_format::bytes::Cursor;
use oxperf_symbols::elf::Elf;
use oxperf_symbols::{Binary, Finder};
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Point {
    /// In the file.
    pub offset: u64,
    /// The function around it, and how far into that it is.
    pub function: String,
    pub function_offset: u64,
}

/// A statically defined tracing point.
#[derive(Clone, Debug)]
pub struct Marker {
    pub provider: String,
    pub name: String,
    pub offset: u64,
    /// The file offset of the counter that tells the program that someone is listening.
    pub semaphore: Option<u64>,
}

pub struct Program(Binary);

impl Program {
    pub fn open(path: &Path) -> Result<Self> {
        let elf = Elf::open(path).map_err(|error| {
            Error::io(format_args!("cannot read {}", path.display()), error)
                .help("name a program or a library by its path")
        })?;
        Ok(Self(Binary::new(elf, Arc::new(Finder::from_environment()))))
    }

    fn point(&self, address: u64) -> Option<Point> {
        let symbol = self.0.symbol(Address(address))?;
        Some(Point {
            offset: self.0.elf.offset_of(Address(address))?.0,
            function_offset: address - symbol.start.0,
            function: symbol.name,
        })
    }

    /// What is at an offset in the file.
    pub fn point_at(&self, offset: u64) -> Option<Point> {
        self.point(self.0.elf.address_of(FileOffset(offset))?.0)
    }

    pub fn function_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self
            .0
            .symbols()
            .iter()
            .filter(|symbol| self.0.elf.is_code(symbol.start))
            .map(|symbol| symbol.name)
            .collect();
        names.retain(|name| !name.ends_with("@plt") && !name.starts_with('.'));
        names.sort();
        names.dedup();
        names
    }

    /// Each function of this name. Never empty.
    pub fn function(&self, name: &str) -> Result<Vec<Point>> {
        let mut points: Vec<Point> =
            self.0.symbols().named(name).filter_map(|symbol| self.point(symbol.start.0)).collect();
        points.dedup();
        if !points.is_empty() {
            return Ok(points);
        }
        let (path, names) = (self.0.elf.path.display(), self.function_names());
        let cure = format!("`oxperf probe -x {path} -F` lists those that it has; one that is always inlined has none");
        Err(Error::new(format!("{path} has no function `{name}`")).suggest(
            name,
            names.iter().map(String::as_str),
            &cure,
        ))
    }

    /// The first statement of a line in each function that has code of it. Never empty.
    pub fn line(&self, file: &str, line: u32) -> Result<Vec<Point>> {
        let mut points: Vec<Point> =
            self.0.addresses_of_line(file, line).into_iter().filter_map(|address| self.point(address.0)).collect();
        points.sort_by_key(|point| point.offset);
        points.dedup_by_key(|point| point.offset - point.function_offset);
        if points.is_empty() {
            let cause = format!("{} has no code for {file}:{line}", self.0.elf.path.display());
            return Err(Error::new(cause).help("choose a line with a statement, in a program that was built with `-g`"));
        }
        Ok(points)
    }

    pub fn markers(&self) -> Vec<Marker> {
        let notes = self.0.elf.section_bytes(".note.stapsdt").unwrap_or_default();
        let mut input = Cursor::new(&notes);
        let mut next = || {
            let (name_size, size, _kind) = (u64::from(input.u32()?), u64::from(input.u32()?), input.u32()?);
            let mut note = input.take(name_size.next_multiple_of(4)).and(input.section(size.next_multiple_of(4)))?;
            let (address, _base, semaphore) = (note.u64()?, note.u64()?, note.u64()?);
            let [provider, name] = [note.c_string()?, note.c_string()?].map(printable_bytes);
            let semaphore = Some(semaphore)
                .filter(|address| *address != 0)
                .and_then(|address| self.0.elf.offset_of(Address(address)));
            Some(Marker {
                provider,
                name,
                offset: self.0.elf.offset_of(Address(address))?.0,
                semaphore: semaphore.map(|offset| offset.0),
            })
        };
        std::iter::from_fn(&mut next).collect()
    }
}
