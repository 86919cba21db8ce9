//! The text of frames, made once for each site and then only copied.

use super::digits;
use super::fields::{DSO, DSOFF, SRCLINE, SYM, SYMOFF};
use oxperf_analysis::module::{Detail, Kind};
use oxperf_analysis::site::{Site, Sites};
use oxperf_analysis::stack::Frame;
use oxperf_symbols::SourceLine;
use std::io::Write;

/// Where a site's text is. It has one piece for each inlined function and one for its own, each with the address in it.
#[derive(Clone, Copy, Default)]
struct Entry {
    /// The one that is in the text now. Another process may have the site elsewhere.
    address: u64,
    start: u32,
    length: u32,
    /// Counts from 1 into the places of addresses.
    first_place: u32,
    is_unnamed: bool,
}

pub struct FrameTexts {
    pub fields: u32,
    /// Whether the frames are those of stacks, which show inlined functions, rather than lone addresses.
    pub is_stack: bool,
    detail: Detail,
    full_paths: bool,
    entries: Vec<Entry>,
    text: Vec<u8>,
    address_places: Vec<u32>,
    pub frames: u64,
    pub unnamed_frames: u64,
}

impl FrameTexts {
    pub fn new(fields: u32, is_stack: bool, detail: Detail, full_paths: bool) -> Self {
        Self {
            fields,
            is_stack,
            detail,
            full_paths,
            entries: Vec::new(),
            text: Vec::new(),
            address_places: Vec::new(),
            frames: 0,
            unnamed_frames: 0,
        }
    }

    #[inline]
    pub fn append(&mut self, frame: Frame, sites: &Sites, out: &mut Vec<u8>) {
        let entry = match self.entries.get(frame.site as usize) {
            Some(entry) if entry.first_place != 0 => *entry,
            _ => self.make(&sites.get(frame.site)),
        };
        self.frames += 1;
        self.unnamed_frames += u64::from(entry.is_unnamed);
        if entry.address != frame.address {
            let (digits, places) =
                (digits::address_digits(frame.address), &self.address_places[entry.first_place as usize - 1..]);
            for place in places.iter().take_while(|place| **place < entry.start + entry.length) {
                self.text[*place as usize..][..digits.len()].copy_from_slice(&digits);
            }
            self.entries[frame.site as usize].address = frame.address;
        }
        out.extend_from_slice(&self.text[entry.start as usize..][..entry.length as usize]);
    }

    fn start_piece(&mut self) {
        self.text.extend(self.is_stack.then_some(b'\t'));
        self.address_places.push(self.text.len() as u32);
        self.text.extend(digits::address_digits(0));
    }

    #[cold]
    fn make(&mut self, site: &Site) -> Entry {
        let (fields, full_paths, start, first_place) =
            (self.fields, self.full_paths, self.text.len(), self.address_places.len() as u32 + 1);
        let nothing = Default::default();
        let naming = if fields & (SYM | SRCLINE) != 0 { site.naming(self.detail) } else { &nothing };
        let symbol = |name: &str| match &naming.symbol {
            _ if fields & SYM == 0 => String::new(),
            Some(symbol) if fields & SYMOFF != 0 => format!(" {name}+{:#x}", site.offset.wrapping_sub(symbol.start.0)),
            _ => format!(" {name}"),
        };
        let source = |line: Option<&SourceLine>| match line {
            _ if fields & SRCLINE == 0 || site.module.is_unmapped() => String::new(),
            Some(SourceLine { path, line }) => {
                format!("\n  {}:{line}", if full_paths { path } else { path.rsplit('/').next().unwrap_or_default() })
            }
            None => format!("\n  {}[{:x}]", site.module.name, site.offset),
        };
        let (inlines, mut line) = (if self.is_stack { &naming.inlines[..] } else { &[] }, naming.line.as_ref());
        for inline in inlines {
            self.start_piece();
            _ = writeln!(
                self.text,
                "{}{} (inlined)",
                symbol(&inline.name),
                source(std::mem::replace(&mut line, inline.site.as_ref()))
            );
        }
        self.start_piece();
        self.text.extend(symbol(naming.symbol.as_ref().map_or("[unknown]", |symbol| &symbol.name)).as_bytes());
        match site.module.kind {
            _ if fields & DSO == 0 => {}
            Kind::File | Kind::Vdso if fields & DSOFF != 0 => {
                _ = write!(self.text, " ({}+{:#x})", site.module.path, site.offset)
            }
            _ => _ = write!(self.text, " ({})", site.module.path),
        }
        self.text.extend((source(line) + if self.is_stack { "\n" } else { "" }).as_bytes());
        let (length, is_unnamed) = ((self.text.len() - start) as u32, fields & SYM != 0 && naming.symbol.is_none());
        let entry = Entry { address: 0, start: start as u32, length, first_place, is_unnamed };
        self.entries.resize(self.entries.len().max(site.id as usize + 1), Entry::default());
        self.entries[site.id as usize] = entry;
        entry
    }
}
