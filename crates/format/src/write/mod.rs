//! Writing perf.data so that it can be read at every moment, and by perf 6.1.

mod deflate;
mod start;

use crate::bytes::Put;
use crate::features::{BuildIdEntry, Features, feature};
use crate::file::{DATA_SIZE_OFFSET, Extent, FEATURE_BITS_OFFSET};
use crate::metadata::Metadata;
use crate::record::{self, kind};
use deflate::Deflater;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

/// Where a recording goes.
pub enum Destination {
    /// An empty file, whose header is kept up to date.
    File(File),
    /// Anything that cannot seek. It gets the header as records.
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
        for number in [feature::COMPRESSED, feature::DIR_FORMAT, feature::AUXTRACE] {
            features.sections.remove(&number);
        }
        let deflater = compression.map(Deflater::new).transpose()?;
        if let Some(deflater) = &deflater {
            deflater.describe(&mut features);
        }
        let start = match destination {
            Destination::File(_) => start::of_file(metadata.events(), &features),
            Destination::Pipe(_) => start::of_pipe(metadata.events(), &features)?,
        };
        let mut writer = Self { destination, deflater, features, data_offset: start.len() as u64, data_size: 0 };
        writer.destination.write_all(&start)?;
        Ok(writer)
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

    /// Notes a binary's build id. A pipe has no trailer, so there the entry goes among the records.
    pub fn add_build_id(&mut self, entry: &BuildIdEntry) -> io::Result<()> {
        self.features.add_build_id(entry);
        if let Destination::Pipe(_) = self.destination {
            let mut record = Vec::new();
            entry.append(kind::BUILD_ID, &mut record);
            self.write_plain(&record)?;
        }
        Ok(())
    }

    /// The bytes of records written so far, after compression.
    pub fn data_size(&self) -> u64 {
        self.data_size
    }

    /// The size of the records before and after compression, if they are compressed.
    pub fn compression(&self) -> Option<(u64, u64)> {
        self.deflater.as_ref().map(Deflater::totals)
    }

    /// Writes the features after the data, and then the header that points to them.
    pub fn finish(mut self) -> io::Result<()> {
        if let Some(deflater) = &self.deflater {
            deflater.describe(&mut self.features);
        }
        let Destination::File(file) = &self.destination else { return Ok(()) };
        file.write_all_at(&self.data_size.to_ne_bytes(), DATA_SIZE_OFFSET)?;
        write_features(file, self.data_offset + self.data_size, &self.features)
    }
}

/// Puts features after the data, which ends at `end`, in the place of any that are there. The file is readable at
/// every step.
pub fn write_features(file: &File, end: u64, features: &Features) -> io::Result<()> {
    let mut table = Vec::new();
    let mut bodies = Vec::new();
    let mut bits = [0; 4];
    let table_end = end + Extent::STORED_SIZE * features.sections.len() as u64;
    for (number, section) in &features.sections {
        bits[usize::from(number / 64)] |= 1 << (number % 64);
        Extent { offset: table_end + bodies.len() as u64, size: section.len() as u64 }.append(&mut table);
        bodies.put(section);
    }
    file.write_all_at(&[0; 32], FEATURE_BITS_OFFSET)?;
    file.set_len(end)?;
    if let Err(error) = file.write_all_at(table.put(&bodies), end) {
        // Half a trailer would read as damaged records.
        _ = file.set_len(end);
        return Err(error);
    }
    file.write_all_at(Vec::new().put_words(&bits), FEATURE_BITS_OFFSET)
}
