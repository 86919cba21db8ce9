//! The text of frames, made once for each site and then only copied.

use super::digits;
use super::fields::{DSO, DSOFF, SRCLINE, SYM, SYMOFF};
use oxperf_analysis::module::{Detail, Kind};
use oxperf_analysis::site::{Site, Sites};
use oxperf_analysis::stack::Frame;
use oxperf_symbols::SourceLine;
use std::fmt::Write;

/// Where a site's text is. It has one piece for each inlined function and one for its own, set apart by NULs.
#[derive(Clone, Copy, Default)]
struct Entry {
    start: u32,
    length: u32,
    is_made: bool,
    has_inlines: bool,
    is_unnamed: bool,
}

pub struct FrameTexts {
    pub fields: u32,
    /// Whether the frames are those of stacks, which show inlined functions, rather than lone addresses.
    pub is_stack: bool,
    detail: Detail,
    full_paths: bool,
    entries: Vec<Entry>,
    text: String,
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
            text: String::new(),
            frames: 0,
            unnamed_frames: 0,
        }
    }

    #[inline]
    pub fn append(&mut self, frame: Frame, sites: &Sites, out: &mut Vec<u8>) {
        let entry = match self.entries.get(frame.site as usize) {
            Some(entry) if entry.is_made => *entry,
            _ => self.make(&sites.get(frame.site)),
        };
        self.frames += 1;
        self.unnamed_frames += u64::from(entry.is_unnamed);
        let text = &self.text.as_bytes()[entry.start as usize..][..entry.length as usize];
        let mut append = |piece: &[u8]| {
            out.extend_from_slice(if self.is_stack { b"\t" } else { b"" });
            digits::address(out, frame.address);
            out.extend_from_slice(piece);
        };
        if entry.has_inlines { text.split(|byte| *byte == 0).for_each(append) } else { append(text) }
    }

    #[cold]
    fn make(&mut self, site: &Site) -> Entry {
        let (fields, start) = (self.fields, self.text.len());
        let nothing = Default::default();
        let naming = if fields & (SYM | SRCLINE) != 0 { site.naming(self.detail) } else { &nothing };
        let symbol = |name: &str| match &naming.symbol {
            _ if fields & SYM == 0 => String::new(),
            Some(symbol) if fields & SYMOFF != 0 => format!(" {name}+{:#x}", site.offset.wrapping_sub(symbol.start)),
            _ => format!(" {name}"),
        };
        let source = |line: Option<&SourceLine>| match line {
            _ if fields & SRCLINE == 0 || site.module.is_unmapped() => String::new(),
            Some(SourceLine { path, line }) => format!(
                "\n  {}:{line}",
                if self.full_paths { path } else { path.rsplit('/').next().unwrap_or_default() }
            ),
            None => format!("\n  {}[{:x}]", site.module.name, site.offset),
        };
        let (inlines, mut line) = (if self.is_stack { &naming.inlines[..] } else { &[] }, naming.line.as_ref());
        for inline in inlines {
            _ = write!(
                self.text,
                "{}{} (inlined)\n\0",
                symbol(&inline.name),
                source(std::mem::replace(&mut line, inline.site.as_ref()))
            );
        }
        self.text += &symbol(naming.symbol.as_ref().map_or("[unknown]", |symbol| &symbol.name));
        match site.module.kind {
            _ if fields & DSO == 0 => {}
            Kind::File | Kind::Vdso if fields & DSOFF != 0 => {
                _ = write!(self.text, " ({}+{:#x})", site.module.path, site.offset)
            }
            _ => _ = write!(self.text, " ({})", site.module.path),
        }
        self.text += &(source(line) + if self.is_stack { "\n" } else { "" });
        let (length, is_unnamed) = ((self.text.len() - start) as u32, fields & SYM != 0 && naming.symbol.is_none());
        let entry = Entry { start: start as u32, length, is_made: true, has_inlines: !inlines.is_empty(), is_unnamed };
        self.entries.resize(self.entries.len().max(site.id as usize + 1), Entry::default());
        self.entries[site.id as usize] = entry;
        entry
    }
}
