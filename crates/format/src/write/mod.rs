//! Writing perf.data so that it can be read at every moment, and by perf 6.1.

mod deflate;

use crate::attr::FILE_ATTR_SIZE;
use crate::bytes::Put;
use crate::features::{BuildIdEntry, Features, feature};
use crate::metadata::{Metadata, update};
use crate::record::{self, kind};
use deflate::Deflater;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
pub(crate) const HEADER_SIZE: usize = 104;
const DATA_SIZE_OFFSET: u64 = 48;
const FEATURE_BITS_OFFSET: u64 = 72;
/// Starts the copy of the features that sits between the attributes and the data, where perf does not look.
pub(crate) const PREAMBLE_MAGIC: &[u8; 8] = b"OXPERFP1";

/// Where a recording goes.
pub enum Destination {
    File(File),
    Pipe(Box<dyn Write + Send>),
}

impl Destination {
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::File(file) => file.write_all(bytes),
            Self::Pipe(pipe) => pipe.write_all(bytes),
        }
    }
}

/// Takes the records of a running recording.
pub trait Sink {
    /// `records` are whole, and all from the kernel or made to look so.
    fn write(&mut self, records: &[u8]) -> oxperf_base::Result<()>;
    /// The same, when every ring has been drained once. It may leave another buffer in the place of `records`.
    fn write_round(&mut self, records: &mut Vec<u8>) -> oxperf_base::Result<()>;
    /// How many bytes of a sample's stack snapshot are worth passing on.
    fn useful_snapshot(&self, _sample: &crate::sample::Sample) -> usize {
        usize::MAX
    }
    /// The bytes stored so far.
    fn size(&self) -> u64;
    fn finish(self: Box<Self>) -> oxperf_base::Result<Stored>;
}

/// What a finished recording holds.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    pub bytes: u64,
    pub samples: u64,
    /// The size of the records before and after compression.
    pub compression: Option<(u64, u64)>,
    pub warnings: Vec<String>,
}

/// Holds nothing back: whatever it is given has reached the kernel when the call returns.
pub struct Writer {
    destination: Destination,
    deflater: Option<Deflater>,
    /// The features to write at the end, which the caller may add to.
    pub features: Features,
    data_offset: u64,
    data_size: u64,
}

impl Writer {
    /// Writes all that comes before the records. `compression` is a zstd level.
    pub fn create(destination: Destination, metadata: &Metadata, compression: Option<i32>) -> io::Result<Self> {
        let mut features = metadata.features.clone();
        features.sections.insert(feature::EVENT_DESC, metadata.event_descriptions());
        // These describe how another file was laid out.
        features
            .sections
            .retain(|number, _| ![feature::COMPRESSED, feature::DIR_FORMAT, feature::AUXTRACE].contains(number));
        let deflater = compression.map(Deflater::new).transpose()?;
        deflater.iter().for_each(|deflater| deflater.describe(&mut features));
        let mut writer = Self { destination, deflater, features, data_offset: 0, data_size: 0 };
        let start = match writer.destination {
            Destination::File(_) => writer.file_start(metadata),
            Destination::Pipe(_) => writer.pipe_start(metadata)?,
        };
        writer.destination.write_all(&start)?;
        Ok(writer)
    }

    fn file_start(&mut self, metadata: &Metadata) -> Vec<u8> {
        let mut out = vec![0; HEADER_SIZE];
        let mut attrs = Vec::new();
        for event in metadata.events() {
            attrs.put(&event.attr.to_bytes(FILE_ATTR_SIZE)).put_words(&[out.len() as u64, 8 * event.ids.len() as u64]);
            out.put_words(&event.ids);
        }
        let attrs_offset = out.len() as u64;
        out.put(&attrs).put(PREAMBLE_MAGIC);
        for (number, section) in &self.features.sections {
            out.put_words(&[(*number).into(), section.len() as u64])
                .put_padded(section, section.len().next_multiple_of(8));
        }
        self.data_offset = out.len() as u64;
        let header =
            [MAGIC, HEADER_SIZE as u64, FILE_ATTR_SIZE as u64 + 16, attrs_offset, attrs.len() as u64, self.data_offset];
        out[..DATA_SIZE_OFFSET as usize].copy_from_slice(Vec::new().put_words(&header));
        out
    }

    fn pipe_start(&self, metadata: &Metadata) -> io::Result<Vec<u8>> {
        const MOST_IDS: usize = (record::MAX_SIZE - record::HEADER_SIZE - FILE_ATTR_SIZE) / 8;
        let mut out = Vec::new();
        out.put_words(&[MAGIC, 16]);
        for event in metadata.events() {
            if event.ids.len() > MOST_IDS && metadata.events().len() > 1 {
                return Err(io::Error::other(format!(
                    "a pipe can describe {MOST_IDS} descriptors an event; write to a file"
                )));
            }
            record::append(&mut out, kind::ATTR, 0, |out| {
                _ = out.put(&event.attr.to_bytes(FILE_ATTR_SIZE)).put_words(&event.ids)
            });
        }
        for (number, section) in &self.features.sections {
            match *number {
                feature::TRACING_DATA => {
                    let size = section.len().next_multiple_of(8);
                    record::append(&mut out, kind::TRACING_DATA, 0, |out| _ = out.put_u32(size as u32));
                    out.put_padded(section, size);
                }
                feature::BUILD_ID => {
                    self.features.build_ids().iter().for_each(|entry| entry.append(kind::BUILD_ID, &mut out))
                }
                _ if usize::from(*number) >= feature::NAMES.len() || section.len() + 16 > record::MAX_SIZE => {}
                _ => record::append(&mut out, kind::FEATURE, 0, |out| _ = out.put_u64((*number).into()).put(section)),
            }
        }
        for event in metadata.events() {
            if let Some(id) = event.ids.first() {
                let name = event.name.as_bytes();
                record::append(&mut out, kind::EVENT_UPDATE, 0, |out| {
                    _ = out.put_words(&[update::NAME, *id]).put_c_string(name)
                });
            }
        }
        Ok(out)
    }

    /// Writes records, compressed if that was asked for.
    pub fn write(&mut self, records: &[u8]) -> io::Result<()> {
        match &mut self.deflater {
            Some(deflater) => {
                let compressed = deflater.deflate(records)?;
                self.write_plain(&compressed)
            }
            None => self.write_plain(records),
        }
    }

    /// Writes records that must not be compressed: those from [`kind::ATTR`] up.
    pub fn write_plain(&mut self, records: &[u8]) -> io::Result<()> {
        self.destination.write_all(records)?;
        self.data_size += records.len() as u64;
        Ok(())
    }

    /// Marks that every ring has been drained once, and updates the header so that perf too can read this far.
    pub fn finish_round(&mut self) -> io::Result<()> {
        let mut marker = Vec::new();
        record::append(&mut marker, kind::FINISHED_ROUND, 0, |_| {});
        self.write_plain(&marker)?;
        match &self.destination {
            Destination::File(file) => file.write_all_at(&self.data_size.to_ne_bytes(), DATA_SIZE_OFFSET),
            Destination::Pipe(_) => Ok(()),
        }
    }

    /// A pipe has no trailer, so there the entry goes among the records.
    pub fn add_build_id(&mut self, entry: &BuildIdEntry) -> io::Result<()> {
        self.features.add_build_id(entry);
        let mut record = Vec::new();
        entry.append(kind::BUILD_ID, &mut record);
        if matches!(self.destination, Destination::Pipe(_)) { self.write_plain(&record) } else { Ok(()) }
    }

    pub fn data_size(&self) -> u64 {
        self.data_size
    }

    /// The size of the records before and after compression, if they are compressed.
    pub fn compression(&self) -> Option<(u64, u64)> {
        self.deflater.as_ref().map(Deflater::totals)
    }

    /// Writes the features after the data, and then the header that points to them.
    pub fn finish(mut self) -> io::Result<()> {
        self.deflater.iter().for_each(|deflater| deflater.describe(&mut self.features));
        let Destination::File(file) = &self.destination else { return Ok(()) };
        file.write_all_at(&self.data_size.to_ne_bytes(), DATA_SIZE_OFFSET)?;
        write_features(file, self.data_offset + self.data_size, &self.features)
    }
}

/// Puts features after the data, which ends at `end`, in the place of any that are there. The file is readable at
/// every step.
pub fn write_features(file: &File, end: u64, features: &Features) -> io::Result<()> {
    let (mut table, mut bodies, mut bits) = (Vec::new(), Vec::new(), [0; 4]);
    let table_size = 16 * features.sections.len();
    for (number, section) in &features.sections {
        bits[usize::from(number / 64)] |= 1 << (number % 64);
        table.put_words(&[end + (table_size + bodies.len()) as u64, section.len() as u64]);
        bodies.put(section);
    }
    file.write_all_at(&[0; 32], FEATURE_BITS_OFFSET)?;
    file.set_len(end)?;
    // Half a trailer would read as damaged records.
    file.write_all_at(table.put(&bodies), end).inspect_err(|_| _ = file.set_len(end))?;
    file.write_all_at(Vec::new().put_words(&bits), FEATURE_BITS_OFFSET)
}
