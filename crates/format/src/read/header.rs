//! The header of a perf.data file, and the sections that it points to.

use super::{Damage, cannot_read};
use crate::attr::{Attr, FIRST_ATTR_SIZE};
use crate::bytes::{Cursor, Put};
use crate::features::Features;
use crate::metadata::{MAX_EVENTS, Metadata};
use crate::write::{HEADER_SIZE, MAGIC, PREAMBLE_MAGIC};
use oxperf_base::{Error, Result};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::FileExt;

pub const PIPE_HEADER_SIZE: u64 = 16;
/// Bounds the memory that the header's sections take together.
const MOST_HEADER_BYTES: u64 = 1 << 30;

/// Where the parts of a file are.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub data_offset: u64,
    /// `None` when the recorder never finished: the data runs to the end of the file.
    pub data_size: Option<u64>,
    pub file_size: u64,
    pub modified: Option<std::time::SystemTime>,
}

/// What the first sixteen bytes say.
#[derive(Clone, Copy)]
pub struct Start {
    pub swapped: bool,
    pub is_pipe: bool,
    header_size: u64,
}

impl Start {
    pub fn read(input: &mut dyn Read, name: &str) -> Result<Self> {
        let foreign = |why: &str| {
            Error::new(format!("{name} is not a perf.data recording: {why}"))
                .help("make one with `oxperf record`, or name another with `-i FILE`")
        };
        let mut words = [[0; 8]; 2];
        input.read_exact(words.as_flattened_mut()).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => foreign("it is empty, or too short"),
            _ => cannot_read(name, error),
        })?;
        let [magic, size] = words.map(u64::from_ne_bytes);
        let swapped = match magic {
            MAGIC => false,
            _ if magic.swap_bytes() == MAGIC => true,
            // The first magic was text, so only the header's size shows the byte order.
            _ if words[0] == *b"PERFFILE" => size.swap_bytes() < size,
            _ => return Err(foreign("it does not start with `PERFILE2`")),
        };
        let header_size = if swapped { size.swap_bytes() } else { size };
        Ok(Self { swapped, is_pipe: header_size == PIPE_HEADER_SIZE, header_size })
    }
}

pub fn damaged(name: &str, why: &str) -> Error {
    Error::new(format!("{name} is damaged beyond reading: {why}")).help("record it again, or fetch a whole copy")
}

/// Reads sections at offsets that the file itself gave, and so checks them all.
struct Sections<'a> {
    file: &'a File,
    file_size: u64,
    swapped: bool,
    budget: u64,
}

impl Sections<'_> {
    fn read(&mut self, (offset, size): (u64, u64)) -> Option<Vec<u8>> {
        offset.checked_add(size).filter(|end| *end <= self.file_size)?;
        self.budget = self.budget.checked_sub(size)?;
        let mut bytes = vec![0; size as usize];
        self.file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    }

    fn cursor<'a>(&self, bytes: &'a [u8]) -> Cursor<'a> {
        Cursor::with_order(bytes, self.swapped)
    }
}

fn extent(input: &mut Cursor) -> Option<(u64, u64)> {
    Some((input.u64()?, input.u64()?))
}

struct FileHeader {
    attr_size: u64,
    attrs: (u64, u64),
    data: (u64, u64),
    event_types: (u64, u64),
    features: Vec<u8>,
}

impl FileHeader {
    fn read(sections: &mut Sections, start: Start) -> Option<Self> {
        // The oldest headers end before the feature bits.
        let size = if start.header_size == 72 { 72 } else { HEADER_SIZE as u64 };
        let bytes = sections.read((16, size - 16))?;
        let input = &mut sections.cursor(&bytes);
        let (attr_size, attrs, data, event_types) = (input.u64()?, extent(input)?, extent(input)?, extent(input)?);
        let bitmap: Vec<u64> = std::iter::from_fn(|| input.u64()).collect();
        let is_set = |bit: &u8| bitmap.get(usize::from(bit / 64)).is_some_and(|word| word >> (bit % 64) & 1 == 1);
        Some(Self { attr_size, attrs, data, event_types, features: (0..=u8::MAX).filter(is_set).collect() })
    }
}

pub fn read(file: &File, name: &str, start: Start, damage: &mut Damage) -> Result<(Metadata, Layout)> {
    let status = file.metadata().map_err(|error| cannot_read(name, error))?;
    if !status.is_file() {
        return Err(Error::new(format!("{name} is a pipe, but holds a recording that was written to a file"))
            .help("name the file with `-i FILE`, or record with `-o -`"));
    }
    let file_size = status.len();
    let sections = &mut Sections { file, file_size, swapped: start.swapped, budget: MOST_HEADER_BYTES };
    let header = FileHeader::read(sections, start).ok_or_else(|| damaged(name, "it ends inside its header"))?;
    let mut metadata = read_events(sections, &header, damage)
        .ok_or_else(|| damaged(name, &format!("its table of events is cut, empty or longer than {MAX_EVENTS}")))?;
    let (data_offset, data_size) = header.data;
    if data_offset > file_size {
        return Err(damaged(name, "it ends before its first record"));
    }

    let has_preamble = read_preamble(sections, &header, &mut metadata.features).is_some();
    // perf leaves the size at zero until it finishes. We keep it current, but set the feature bits last.
    let is_finished = if has_preamble { !header.features.is_empty() } else { data_size != 0 };
    if !is_finished {
        damage
            .note("the recorder was killed or is still running, so the end of the recording may be missing".to_owned());
    } else if data_offset.saturating_add(data_size) <= file_size {
        read_features(sections, &header, &mut metadata.features, damage);
    }
    for entry in sections.read(header.event_types).unwrap_or_default().chunks_exact(72).take(MAX_EVENTS) {
        metadata.apply_event_type(sections.cursor(entry));
    }
    metadata.name_tracepoints();
    metadata.apply_event_descriptions();
    let modified = status.modified().ok();
    Ok((metadata, Layout { data_offset, data_size: is_finished.then_some(data_size), file_size, modified }))
}

fn read_events(sections: &mut Sections, header: &FileHeader, damage: &mut Damage) -> Option<Metadata> {
    let attr_size = header.attr_size.checked_sub(16).filter(|size| *size >= FIRST_ATTR_SIZE as u64)?;
    let count = Some(header.attrs.1 / header.attr_size).filter(|count| (1..=MAX_EVENTS as u64).contains(count))?;
    let table = sections.read(header.attrs)?;
    let input = &mut sections.cursor(&table);
    let mut metadata = Metadata::default();
    metadata.features.swapped = sections.swapped;
    for index in 0..count {
        let attr = Attr::parse(input.section(attr_size)?)?;
        // No machine has as many descriptors for one event.
        let ids = Some(extent(input)?).filter(|(_, size)| *size <= 1 << 27).and_then(|ids| sections.read(ids));
        let ids = ids.unwrap_or_else(|| {
            damage.note(format!("the ids of event {index} lie outside the file"));
            Vec::new()
        });
        metadata.add_unnamed_event(attr, sections.cursor(&ids));
    }
    Some(metadata)
}

/// Reads the copy of the features that we write before the data.
fn read_preamble(sections: &mut Sections, header: &FileHeader, features: &mut Features) -> Option<()> {
    let offset = header.attrs.0 + header.attrs.1;
    sections.read((offset, 8)).filter(|magic| magic == PREAMBLE_MAGIC)?;
    let bytes = sections.read((offset + 8, header.data.0.checked_sub(offset + 8)?))?;
    let input = &mut sections.cursor(&bytes);
    while let Some((number, size)) = extent(input) {
        let section = input.take(size.checked_next_multiple_of(8)?)?;
        features.replace(u8::try_from(number).ok()?).put(&section[..size as usize]);
    }
    Some(())
}

fn read_features(sections: &mut Sections, header: &FileHeader, features: &mut Features, damage: &mut Damage) {
    let table_offset = header.data.0 + header.data.1;
    let mut missing = 0;
    for (index, number) in (0..).zip(&header.features) {
        let entry = sections.read((table_offset + 16 * index, 16));
        match entry.and_then(|entry| sections.read(extent(&mut sections.cursor(&entry))?)) {
            Some(section) => _ = features.sections.insert(*number, section),
            None => missing += 1,
        }
    }
    if missing > 0 {
        damage.note(format!("{missing} of the header sections after offset {table_offset:#x} are cut or damaged"));
    }
}
