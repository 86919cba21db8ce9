//! Finds the places in a program or a kernel image where a probe can go.

use oxperf_base::text::printable_bytes;
use oxperf_base::{Address, Error, FileOffset, Result};
use oxperf_format::bytes::Cursor;
use oxperf_symbols::elf::Elf;
use oxperf_symbols::{Binary, Finder, Scope, Scopes, SourceLine};
use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

/// An instruction of a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Point {
    /// The linker's.
    pub address: Address,
    /// Where it is in the file.
    pub offset: FileOffset,
    /// The function around it.
    pub function: String,
    /// How many bytes into that it is.
    pub function_offset: u64,
}

/// A statically defined tracing point.
#[derive(Clone, Debug)]
pub struct Marker {
    /// The library or program that defines it.
    pub provider: String,
    /// Its name within that.
    pub name: String,
    /// Where its instruction is.
    pub offset: FileOffset,
    /// Where the counter is that tells the program that someone is listening.
    pub semaphore: Option<FileOffset>,
}

impl Marker {
    /// `PROVIDER:NAME`
    pub fn full_name(&self) -> String {
        format!("{}:{}", self.provider, self.name)
    }
}

/// A program, a library or a kernel image, with its symbols and lines.
pub struct Program {
    pub(super) binary: Binary,
    scopes: OnceCell<Option<Scopes>>,
}

impl Program {
    /// Its debug file is looked for when it is needed.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, Arc::new(Finder::from_environment()))
    }

    /// The same, where a finder says where.
    pub(super) fn open_with(path: &Path, finder: Arc<Finder>) -> Result<Self> {
        let elf = Elf::open(path).map_err(|error| {
            Error::io(format_args!("cannot read {}", path.display()), error)
                .help("name a program or a library by its path")
        })?;
        Ok(Self::of(elf, finder))
    }

    pub(super) fn of(elf: Elf, finder: Arc<Finder>) -> Self {
        Self { binary: Binary::new(elf, finder), scopes: OnceCell::new() }
    }

    /// Fails without debug information.
    pub(super) fn scopes(&self) -> Result<&Scopes> {
        self.scopes.get_or_init(|| self.binary.scopes()).as_ref().ok_or_else(|| {
            Error::new(format!(
                "{} has no debug information, which has its variables and lines",
                self.binary.elf.path.display()
            ))
            .help("build it with `-g` or install its debug symbols; or give a register, as in `size=%di:u64`")
        })
    }

    /// What a point sees of the function with this name, or else of the innermost there.
    pub(super) fn scope(&self, point: &Point, function: Option<&str>) -> Result<Scope<'_>> {
        self.scopes()?.at(point.address, function, self.binary.frame_address(point.address)).ok_or_else(|| {
            Error::new(format!("the debug information does not describe `{}`", point.function))
                .help("build its file with `-g`")
        })
    }

    /// Where the function with this name, which a point is in, is declared.
    pub(super) fn declaration(&self, point: &Point, function: &str) -> Result<SourceLine> {
        let unknown =
            || Error::new(format!("the debug information has no line for `{function}`")).help("write `FILE:LINE`");
        self.scope(point, Some(function))?.declaration.ok_or_else(unknown)
    }

    /// The rows of the line table for the function around a point.
    pub(super) fn rows_around(&self, point: &Point) -> Result<Vec<(Address, SourceLine, bool)>> {
        Ok(self.scopes()?.rows_in(self.binary.code_around(point.address).unwrap_or(point.address..point.address)))
    }

    /// The point itself, unless its function has yet to store its parameters there.
    pub(super) fn after_prologue(&self, point: Point) -> Result<Point> {
        if !self.scope(&point, Some(&point.function)).is_ok_and(|scope| scope.spills_parameters) {
            return Ok(point);
        }
        let start = point.address.minus(point.function_offset);
        let later = self
            .rows_around(&point)?
            .into_iter()
            .filter(|(address, _, is_statement)| *is_statement && *address > start);
        let body = later.map(|(address, ..)| address).min().filter(|body| *body > point.address);
        Ok(body.and_then(|address| self.point(address)).unwrap_or(point))
    }

    /// The start of each function of this name, and of each copy that is inlined. Never empty.
    pub(super) fn function_and_copies(&self, name: &str) -> Result<Vec<Point>> {
        let copies = self.scopes().map(|scopes| scopes.inlined_copies(name)).unwrap_or_default();
        let mut points: Vec<Point> = copies.into_iter().filter_map(|address| self.point(address)).collect();
        // A function may go on into a copy of its own rest, such as its `.part.0`, which is no second call.
        points.retain(|point| point.function.split('.').next() != Some(name));
        match self.function(name) {
            Ok(own) => points.extend(own),
            Err(error) if points.is_empty() => return Err(error),
            Err(_) => {}
        }
        points.sort_by_key(|point| point.offset);
        points.dedup();
        Ok(points)
    }

    pub(super) fn point(&self, address: Address) -> Option<Point> {
        let symbol = self.binary.symbol(address)?;
        Some(Point {
            address,
            offset: self.binary.elf.offset_of(address)?,
            function_offset: address.bytes_from(symbol.start),
            function: symbol.name,
        })
    }

    /// What is at an offset in the file.
    pub fn point_at(&self, offset: FileOffset) -> Option<Point> {
        self.point(self.binary.elf.address_of(offset)?)
    }

    /// Those that can be probed, sorted.
    pub fn function_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for symbol in self.binary.symbols().iter() {
            let is_stub_or_section = symbol.name.ends_with("@plt") || symbol.name.starts_with('.');
            if self.binary.elf.is_code(symbol.start) && !is_stub_or_section {
                names.push(symbol.name);
            }
        }
        names.sort();
        names.dedup();
        names
    }

    /// The start of each function of this name. Never empty.
    pub fn function(&self, name: &str) -> Result<Vec<Point>> {
        let mut points: Vec<Point> =
            self.binary.symbols().named(name).filter_map(|symbol| self.point(symbol.start)).collect();
        points.dedup();
        if points.is_empty() {
            let path = self.binary.elf.path.display();
            let error = Error::new(format!("{path} has no function `{name}`"));
            let cure = format!(
                "`oxperf probe -x {path} -F` lists those that it has; an inlined copy needs debug information, \
                 and never returns"
            );
            return Err(error.suggest(name, self.function_names().iter().map(String::as_str), &cure));
        }
        Ok(points)
    }

    /// The first statement of a line in each function that has code of it. Never empty.
    pub fn line(&self, file: &str, line: u32) -> Result<Vec<Point>> {
        let addresses = self.binary.addresses_of_line(file, line);
        let mut points: Vec<Point> = addresses.into_iter().filter_map(|address| self.point(address)).collect();
        points.sort_by_key(|point| point.offset);
        points.dedup_by_key(|point| point.offset.minus(point.function_offset));
        if points.is_empty() {
            let cause = format!("{} has no code for {file}:{line}", self.binary.elf.path.display());
            return Err(Error::new(cause).help("choose a line with a statement, in a program that was built with `-g`"));
        }
        Ok(points)
    }

    /// All that it defines, up to the first that is damaged.
    pub fn markers(&self) -> Vec<Marker> {
        let notes = self.binary.elf.section_bytes(".note.stapsdt").unwrap_or_default();
        let mut input = Cursor::new(&notes);
        let mut markers = Vec::new();
        while let Some(marker) = self.read_marker(&mut input) {
            markers.push(marker);
        }
        markers
    }

    fn read_marker(&self, input: &mut Cursor) -> Option<Marker> {
        let owner_size = u64::from(input.u32()?);
        let note_size = u64::from(input.u32()?);
        let _kind = input.u32()?;
        let _owner = input.take(owner_size.next_multiple_of(4))?;
        let mut note = input.section(note_size.next_multiple_of(4))?;
        let address = Address(note.u64()?);
        let _base = note.u64()?;
        let semaphore = match note.u64()? {
            0 => None,
            address => self.binary.elf.offset_of(Address(address)),
        };
        let provider = printable_bytes(note.c_string()?);
        let name = printable_bytes(note.c_string()?);
        Some(Marker { provider, name, offset: self.binary.elf.offset_of(address)?, semaphore })
    }
}
