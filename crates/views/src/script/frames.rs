//! The text of frames, made once for each site and then only copied.

use super::fields::FieldSet;
use super::options::Script;
use crate::digits;
use oxperf_analysis::code::{Detail, ModuleKind, Naming};
use oxperf_analysis::engine::FrameCounts;
use oxperf_analysis::stacks::{Site, SiteId, Sites, StackEntry};
use oxperf_base::Address;
use oxperf_base::text::printable_path;
use oxperf_symbols::SourceLine;
use std::io::Write;

/// Where a site's text is. It has one piece for each inlined function and one for its own, each with the address in it.
#[derive(Clone, Copy, Default)]
struct Entry {
    /// The one that is in the text now. Another process may have the site elsewhere.
    address: Address,
    start: u32,
    length: u32,
    /// Counts from 1 into the places of addresses.
    first_place: u32,
    is_unnamed: bool,
}

/// Prints frames in one layout, and remembers the text of each site.
pub struct FrameTexts {
    pub fields: FieldSet,
    /// Whether the frames are those of stacks, which show inlined functions, rather than lone addresses.
    pub is_stack: bool,
    detail: Detail,
    full_paths: bool,
    shows_kernel_path: bool,
    entries: Vec<Entry>,
    text: Vec<u8>,
    address_places: Vec<u32>,
    pub counts: FrameCounts,
}

impl FrameTexts {
    pub fn new(fields: FieldSet, is_stack: bool, script: &Script) -> Self {
        Self {
            fields,
            is_stack,
            detail: script.detail(),
            full_paths: script.full_paths,
            shows_kernel_path: script.shows_kernel_path,
            entries: Vec::new(),
            text: Vec::new(),
            address_places: Vec::new(),
            counts: FrameCounts::default(),
        }
    }

    /// Appends frames of code, the innermost first, and counts them.
    #[inline]
    pub fn append_stack(&mut self, frames: &[StackEntry], sites: &Sites, out: &mut Vec<u8>) {
        self.counts.add_stack(frames.len(), 1);
        for (depth, frame) in frames.iter().enumerate() {
            if self.append(*frame, sites, out).is_unnamed {
                self.counts.add_unnamed(frame.site, depth, 1);
            }
        }
    }

    /// The sites of the frames whose text is not made yet, and takes names.
    pub fn in_need_of_names(&self, frames: &[StackEntry]) -> impl Iterator<Item = SiteId> {
        let is_new = |site: &SiteId| self.entries.get(site.index()).is_none_or(|entry| entry.first_place == 0);
        let frames = if self.fields.intersects(FieldSet::NAMES) { frames } else { &[] };
        frames.iter().map(|frame| frame.site).filter(is_new)
    }

    /// Appends an address of data, which seldom has a name.
    pub fn append_data(&mut self, place: StackEntry, sites: &Sites, out: &mut Vec<u8>) {
        self.append(place, sites, out);
    }

    #[inline(always)]
    fn append(&mut self, frame: StackEntry, sites: &Sites, out: &mut Vec<u8>) -> Entry {
        let entry = match self.entries.get(frame.site.index()) {
            Some(entry) if entry.first_place != 0 => *entry,
            _ => self.make(&sites.get(frame.site)),
        };
        if entry.address != frame.address {
            let digits = digits::address_digits(frame.address);
            let places = &self.address_places[entry.first_place as usize - 1..];
            for place in places.iter().take_while(|place| **place < entry.start + entry.length) {
                self.text[*place as usize..][..digits.len()].copy_from_slice(&digits);
            }
            self.entries[frame.site.index()].address = frame.address;
        }
        out.extend_from_slice(&self.text[entry.start as usize..][..entry.length as usize]);
        entry
    }

    fn start_piece(&mut self) {
        if self.is_stack {
            self.text.push(b'\t');
        }
        self.address_places.push(self.text.len() as u32);
        self.text.extend(digits::address_digits(Address(0)));
    }

    #[cold]
    fn make(&mut self, site: &Site) -> Entry {
        let Self { fields, full_paths, .. } = *self;
        let start = self.text.len();
        let first_place = self.address_places.len() as u32 + 1;
        let nothing = Naming::default();
        let naming = if fields.intersects(FieldSet::NAMES) { site.naming(self.detail) } else { &nothing };
        let symbol = |name: &str| match &naming.symbol {
            _ if !fields.contains(FieldSet::SYM) => String::new(),
            Some(symbol) if fields.contains(FieldSet::SYMOFF) => {
                format!(" {name}+{:#x}", site.offset.bytes_from(symbol.start))
            }
            _ => format!(" {name}"),
        };
        let source = |line: Option<&SourceLine>| match line {
            _ if !fields.contains(FieldSet::SRCLINE) || site.module.is_unmapped() => String::new(),
            Some(source) => {
                format!("\n  {}:{}", if full_paths { &source.path } else { source.file_name() }, source.line)
            }
            None => format!("\n  {}[{:x}]", site.module.name, site.offset),
        };
        let inlines = if self.is_stack { &naming.inlines[..] } else { &[] };
        let mut line = naming.line.as_ref();
        for inline in inlines {
            self.start_piece();
            _ = writeln!(self.text, "{}{} (inlined)", symbol(inline.full_name()), source(line));
            line = inline.site.as_ref();
        }
        self.start_piece();
        self.text.extend(symbol(naming.symbol.as_ref().map_or("[unknown]", |symbol| symbol.full_name())).as_bytes());
        match site.module.kind {
            _ if !fields.contains(FieldSet::DSO) => {}
            ModuleKind::File | ModuleKind::Vdso if fields.contains(FieldSet::DSOFF) => {
                _ = write!(self.text, " ({}+{:#x})", site.module.path, site.offset)
            }
            ModuleKind::Kernel { .. } if self.shows_kernel_path => {
                let image = site.module.elf().map(|elf| printable_path(&elf.path));
                _ = write!(self.text, " ({})", image.as_ref().unwrap_or(&site.module.path))
            }
            _ => _ = write!(self.text, " ({})", site.module.path),
        }
        self.text.extend((source(line) + if self.is_stack { "\n" } else { "" }).as_bytes());
        let length = (self.text.len() - start) as u32;
        let is_unnamed = fields.contains(FieldSet::SYM) && naming.symbol.is_none();
        let entry = Entry { address: Address(0), start: start as u32, length, first_place, is_unnamed };
        self.entries.resize(self.entries.len().max(site.id.index() + 1), Entry::default());
        self.entries[site.id.index()] = entry;
        entry
    }
}
