//! The header of a perf.data file, and the sections that it points to.

use super::damage::{Damage, cannot_read, damaged};
use crate::attr::{Attr, FIRST_ATTR_SIZE};
use crate::bytes::{Cursor, Put};
use crate::features::Features;
use crate::file::{Extent, FEATURE_BITS_OFFSET, HEADER_SIZE, MAGIC, PIPE_HEADER_SIZE, PREAMBLE_MAGIC};
use crate::metadata::{MAX_EVENTS, Metadata};
use oxperf_base::{Error, Result};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::FileExt;

/// Bounds the memory that the header's sections take together.
const MOST_HEADER_BYTES: u64 = 1 << 30;
/// So does the file's size, times this. Sound sections do not overlap, but a damaged one may cover all the others.
const MOST_OVERLAP: u64 = 4;
/// Before version 2. It was text, so it is the same in both byte orders.
const FIRST_MAGIC: [u8; 8] = *b"PERFFILE";
/// No machine has as many descriptors for one event.
const MOST_ID_BYTES: u64 = 1 << 27;
/// A config and a name, in the table that perf kept before it had event descriptions.
const EVENT_TYPE_SIZE: usize = 72;

/// Where the parts of a file are.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Where the first record is.
    pub data_offset: u64,
    /// The bytes of all records. `None` when the recorder never finished: the data runs to the end of the file.
    pub data_size: Option<u64>,
    /// As it was when the file was opened.
    pub file_size: u64,
    /// When the file was last written, if its file system says.
    pub modified: Option<std::time::SystemTime>,
}

/// Whether a file that starts with these bytes is a recording, of any age and byte order.
pub fn starts_recording(bytes: [u8; 8]) -> bool {
    [MAGIC.to_le_bytes(), MAGIC.to_be_bytes(), FIRST_MAGIC].contains(&bytes)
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
            _ if magic.to_ne_bytes() == FIRST_MAGIC => size.swap_bytes() < size,
            _ => return Err(foreign("it does not start with `PERFILE2`")),
        };
        let header_size = if swapped { size.swap_bytes() } else { size };
        Ok(Self { swapped, is_pipe: header_size == PIPE_HEADER_SIZE, header_size })
    }
}

/// Reads sections at offsets that the file itself gave, and so checks them all.
struct Sections<'a> {
    file: &'a File,
    file_size: u64,
    swapped: bool,
    budget: u64,
}

impl Sections<'_> {
    fn read(&mut self, extent: Extent) -> Option<Vec<u8>> {
        if extent.end() > self.file_size {
            return None;
        }
        self.budget = self.budget.checked_sub(extent.size)?;
        let mut bytes = vec![0; extent.size as usize];
        self.file.read_exact_at(&mut bytes, extent.offset).ok()?;
        Some(bytes)
    }

    /// Reads the section whose extent is stored at `offset`.
    fn read_indirectly(&mut self, offset: u64) -> Option<Vec<u8>> {
        let stored = self.read(Extent { offset, size: Extent::STORED_SIZE })?;
        self.read(Extent::parse(&mut self.cursor(&stored))?)
    }

    fn cursor<'a>(&self, bytes: &'a [u8]) -> Cursor<'a> {
        Cursor::with_order(bytes, self.swapped)
    }
}

struct FileHeader {
    /// Of an attribute together with the extent of its ids.
    attr_size: u64,
    attrs: Extent,
    data: Extent,
    event_types: Extent,
    /// The numbers of those that are present, in the order of their table.
    features: Vec<u8>,
}

impl FileHeader {
    fn read(sections: &mut Sections, start: Start) -> Option<Self> {
        let size = if start.header_size == FEATURE_BITS_OFFSET { FEATURE_BITS_OFFSET } else { HEADER_SIZE };
        let bytes = sections.read(Extent { offset: PIPE_HEADER_SIZE, size: size - PIPE_HEADER_SIZE })?;
        let input = &mut sections.cursor(&bytes);
        Some(Self {
            attr_size: input.u64()?,
            attrs: Extent::parse(input)?,
            data: Extent::parse(input)?,
            event_types: Extent::parse(input)?,
            features: set_bits(input),
        })
    }
}

fn set_bits(input: &mut Cursor) -> Vec<u8> {
    let bitmap: Vec<u64> = std::iter::from_fn(|| input.u64()).collect();
    let is_set = |bit: &u8| bitmap.get(usize::from(bit / 64)).is_some_and(|word| word & (1 << (bit % 64)) != 0);
    (0..=u8::MAX).filter(is_set).collect()
}

/// Reads all of a file but its records.
pub fn read(file: &File, name: &str, start: Start, damage: &mut Damage) -> Result<(Metadata, Layout)> {
    let status = file.metadata().map_err(|error| cannot_read(name, error))?;
    if !status.is_file() {
        return Err(Error::new(format!("{name} is a pipe, but holds a recording that was written to a file"))
            .help("name the file with `-i FILE`, or record with `-o -`"));
    }
    let file_size = status.len();
    let budget = file_size.saturating_mul(MOST_OVERLAP).min(MOST_HEADER_BYTES);
    let sections = &mut Sections { file, file_size, swapped: start.swapped, budget };
    let header = FileHeader::read(sections, start).ok_or_else(|| damaged(name, "it ends inside its header"))?;
    let mut metadata = read_events(sections, &header, damage)
        .ok_or_else(|| damaged(name, &format!("its table of events is cut, empty or longer than {MAX_EVENTS}")))?;
    let Extent { offset: data_offset, size: data_size } = header.data;
    if data_offset > file_size {
        return Err(damaged(name, "it ends before its first record"));
    }

    let has_preamble = read_preamble(sections, &header, &mut metadata.features).is_some();
    // perf leaves the size at zero until it finishes. We keep it current, but set the feature bits last.
    let is_finished = if has_preamble { !header.features.is_empty() } else { data_size != 0 };
    if !is_finished {
        damage
            .note("the recorder was killed or is still running, so the end of the recording may be missing".to_owned());
    } else if header.data.end() <= file_size {
        read_features(sections, &header, &mut metadata.features, damage);
    }
    for entry in sections.read(header.event_types).unwrap_or_default().chunks_exact(EVENT_TYPE_SIZE).take(MAX_EVENTS) {
        metadata.apply_event_type(sections.cursor(entry));
    }
    metadata.name_tracepoints();
    metadata.apply_event_descriptions();
    let modified = status.modified().ok();
    Ok((metadata, Layout { data_offset, data_size: is_finished.then_some(data_size), file_size, modified }))
}

fn read_events(sections: &mut Sections, header: &FileHeader, damage: &mut Damage) -> Option<Metadata> {
    let attr_size = header.attr_size.checked_sub(Extent::STORED_SIZE).filter(|size| *size >= FIRST_ATTR_SIZE as u64)?;
    let count = header.attrs.size / header.attr_size;
    if !(1..=MAX_EVENTS as u64).contains(&count) {
        return None;
    }
    let table = sections.read(header.attrs)?;
    let input = &mut sections.cursor(&table);
    let mut metadata = Metadata::default();
    metadata.features.swapped = sections.swapped;
    for index in 0..count {
        let attr = Attr::parse(input.section(attr_size)?)?;
        let extent = Extent::parse(input)?;
        let ids = if extent.size <= MOST_ID_BYTES { sections.read(extent) } else { None };
        if ids.is_none() {
            damage.note(format!("the ids of event {index} lie outside the file"));
        }
        metadata.add_unnamed_event(attr, sections.cursor(&ids.unwrap_or_default()));
    }
    Some(metadata)
}

/// Reads the copy of the features that we write before the data.
fn read_preamble(sections: &mut Sections, header: &FileHeader, features: &mut Features) -> Option<()> {
    let magic = Extent { offset: header.attrs.end(), size: PREAMBLE_MAGIC.len() as u64 };
    if sections.read(magic)? != PREAMBLE_MAGIC {
        return None;
    }
    let bytes = sections.read(Extent { offset: magic.end(), size: header.data.offset.checked_sub(magic.end())? })?;
    let input = &mut sections.cursor(&bytes);
    while let Some(number) = input.u64()
        && let Some(size) = input.u64()
    {
        let section = input.take(size.checked_next_multiple_of(8)?)?;
        features.replace(u8::try_from(number).ok()?).put(&section[..size as usize]);
    }
    Some(())
}

fn read_features(sections: &mut Sections, header: &FileHeader, features: &mut Features, damage: &mut Damage) {
    let table_offset = header.data.end();
    let mut missing = 0;
    for (index, number) in (0..).zip(&header.features) {
        if let Some(section) = sections.read_indirectly(table_offset + Extent::STORED_SIZE * index) {
            features.sections.insert(*number, section);
        } else {
            missing += 1;
        }
    }
    if missing > 0 {
        damage.note(format!("{missing} of the header sections after offset {table_offset:#x} are cut or damaged"));
    }
}
