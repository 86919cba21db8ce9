//! Writes records to a recording, and keeps the account of its samples and its losses.

use oxperf_analysis::heap::HeapFacts;
use oxperf_base::{Error, Ledger, Nanos, Result};
use oxperf_format::bytes::Put;
use oxperf_format::features::{BuildIdEntry, Features, feature};
use oxperf_format::heap::HeapNote;
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{Record, kind};
use oxperf_format::sideband::Sideband;
use oxperf_format::write::{Destination, Writer};
use std::io;

/// The size of a recording's records, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompressedSizes {
    /// Before compression.
    pub original: u64,
    /// After it.
    pub compressed: u64,
}

/// What a finished recording holds.
#[derive(Clone, Debug, Default)]
pub struct Written {
    /// The size of its records, as they are stored.
    pub bytes: u64,
    /// The number of its samples.
    pub samples: u64,
    /// `None` if it is not compressed.
    pub compression: Option<CompressedSizes>,
    /// What it lacks, as its header has it.
    pub ledger: Ledger,
    /// What its notes say, if it is of a heap.
    pub heap: HeapFacts,
}

/// One recording that is being written.
pub struct RecordingWriter {
    /// What the records so far tell of. Losses that no record tells of are entered by whoever knows them.
    pub ledger: Ledger,
    writer: Writer,
    metadata: Metadata,
    name: String,
    /// Whether a failure leaves a file that can be read.
    pub(crate) is_part_kept: bool,
    samples: u64,
    heap: HeapFacts,
    first_sample: Nanos,
    last_sample: Nanos,
}

fn cannot_write(name: &str, is_part_kept: bool, error: io::Error) -> Error {
    let kept = if is_part_kept { "what was written before this can be read; " } else { "" };
    Error::io(format_args!("cannot write to {name}"), error)
        .help(format!("{kept}make room, or name another file with `-o FILE`"))
}

impl RecordingWriter {
    /// Writes the header. `name` is for messages, and `compression` is a zstd level.
    pub fn create(destination: Destination, metadata: &Metadata, name: &str, compression: Option<i32>) -> Result<Self> {
        Ok(Self {
            ledger: Ledger::default(),
            is_part_kept: matches!(destination, Destination::File(_)),
            writer: Writer::create(destination, metadata, compression)
                .map_err(|error| cannot_write(name, false, error))?,
            metadata: metadata.clone(),
            name: name.to_owned(),
            samples: 0,
            heap: HeapFacts::default(),
            first_sample: Nanos::MAX,
            last_sample: Nanos::ZERO,
        })
    }

    /// The features that will be written at the end.
    pub fn features(&mut self) -> &mut Features {
        &mut self.writer.features
    }

    /// The error for something that could not be stored in this recording.
    pub fn failure(&self, error: io::Error) -> Error {
        cannot_write(&self.name, self.is_part_kept, error)
    }

    /// `records` are whole, and all from the kernel or made to look so.
    pub fn write(&mut self, records: &[u8]) -> Result<()> {
        for record in Record::split(records) {
            match record.kind {
                kind::SAMPLE => self.count_sample(record),
                kind::LOST | kind::LOST_SAMPLES => self.count_loss(record),
                kind::KSYMBOL => self.follow_heap(record),
                _ => {}
            }
        }
        self.writer.write(records).map_err(|error| self.failure(error))
    }

    #[inline]
    fn count_sample(&mut self, record: Record) {
        let time = self.metadata.identify(record).map_or(self.last_sample, |(_, origin)| origin.time);
        self.samples += 1;
        self.first_sample = self.first_sample.min(time);
        self.last_sample = self.last_sample.max(time);
    }

    fn count_loss(&mut self, record: Record) {
        if let Some(sideband) = Sideband::parse(record)
            && let Some((cause, count)) = self.metadata.features.loss_in(&sideband)
        {
            self.ledger.enter(cause, count);
        }
    }

    fn follow_heap(&mut self, record: Record) {
        if let Some(Sideband::Heap { contents }) = Sideband::parse(record)
            && let Some(note) = HeapNote::parse(contents)
        {
            self.heap.follow(&note);
        }
    }

    /// For the recorder's own kinds of record, which are never compressed.
    pub fn write_plain(&mut self, records: &[u8]) -> Result<()> {
        self.writer.write_plain(records).map_err(|error| self.failure(error))
    }

    /// Notes a file's build id, in a way that also works in a pipe.
    pub fn add_build_id(&mut self, entry: &BuildIdEntry) -> Result<()> {
        self.writer.add_build_id(entry).map_err(|error| self.failure(error))
    }

    /// Marks that every ring has been drained once. The file can be read this far, whatever happens to us.
    pub fn finish_round(&mut self) -> Result<()> {
        self.writer.finish_round().map_err(|error| self.failure(error))
    }

    /// The bytes of records that have been stored so far.
    pub fn size(&self) -> u64 {
        self.writer.data_size()
    }

    /// Writes the features, with the ledger among them.
    pub fn finish(mut self) -> Result<Written> {
        let failed = |error| cannot_write(&self.name, self.is_part_kept, error);
        if self.samples > 0 {
            self.writer.features.replace(feature::SAMPLE_TIME).put_words(&[self.first_sample.0, self.last_sample.0]);
        }
        self.writer.features.set_losses(&self.ledger).map_err(failed)?;
        let bytes = self.writer.data_size();
        let compression =
            self.writer.compression().map(|(original, compressed)| CompressedSizes { original, compressed });
        self.writer.finish().map_err(failed)?;
        Ok(Written { bytes, samples: self.samples, compression, ledger: self.ledger, heap: self.heap })
    }
}
