//! Stores a running recording, together with what will be needed to name its addresses later.

mod jit_files;
mod keeper;

use jit_files::JitFiles;
use keeper::Keeper;
use oxperf_base::{Error, Result};
use oxperf_format::bytes::Put;
use oxperf_format::features::{BuildIdEntry, Features, feature};
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{Record, kind, misc};
use oxperf_format::sideband::{PROT_EXEC, Sideband};
use oxperf_format::write::{Destination, Sink, Stored, Writer};
use oxperf_symbols::cache::Cache;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The output's name, for messages.
    pub name: String,
    /// A zstd level.
    pub compression: Option<i32>,
    /// Where copies of the sampled files go.
    pub cache: Option<Cache>,
    /// Whether to note and copy files that no sampled process had mapped.
    pub keeps_all_files: bool,
    /// Whether to leave out the table of build ids.
    pub omits_build_ids: bool,
}

/// Looks at records as they come from the kernel, while their processes are alive.
pub struct Witness {
    metadata: Metadata,
    settings: Settings,
    keeper: Keeper,
    jit_files: JitFiles,
}

impl Witness {
    pub fn new(metadata: &Metadata, settings: &Settings) -> Self {
        Self {
            metadata: metadata.clone(),
            settings: settings.clone(),
            keeper: Keeper::default(),
            jit_files: JitFiles::default(),
        }
    }

    pub fn observe(&mut self, records: &[u8]) {
        for record in Record::split(records) {
            match Sideband::parse(record) {
                Some(Sideband::Mmap(mmap)) if mmap.protection & PROT_EXEC != 0 && record.mode() != misc::KERNEL => {
                    self.keeper.add(&mmap);
                    self.jit_files.add(&mmap);
                }
                Some(Sideband::Fork(child)) if child.pid.0 == child.tid.0 => {
                    self.keeper.fork(child.parent_pid.0, child.pid.0)
                }
                Some(Sideband::Exit(task)) if task.pid.0 == task.tid.0 => self.keeper.exit(task.pid.0),
                None if record.kind == kind::SAMPLE => {
                    _ = self.metadata.identify(record).map(|(_, origin)| self.keeper.sample(origin.pid.0))
                }
                _ => {}
            }
        }
    }

    /// Adds what it has learned to a header, fills the cache, and gives warnings.
    pub fn testify(self, features: &mut Features) -> std::io::Result<Vec<String>> {
        self.jit_files.store(features)?;
        self.keeper.store(features, &self.settings)
    }
}

/// Writes records to a recording, and counts them.
pub struct Store {
    writer: Writer,
    metadata: Metadata,
    name: String,
    samples: u64,
    /// Of the first and the last sample.
    times: (u64, u64),
}

fn failed_write(name: &str, error: std::io::Error) -> Error {
    Error::io(format_args!("cannot write to {name}"), error)
        .help("what was written before this can be read; make room, or name another file with `-o FILE`")
}

impl Store {
    pub fn create(destination: Destination, metadata: &Metadata, settings: &Settings) -> Result<Self> {
        let writer = Writer::create(destination, metadata, settings.compression)
            .map_err(|error| failed_write(&settings.name, error))?;
        Ok(Self { writer, metadata: metadata.clone(), name: settings.name.clone(), samples: 0, times: (u64::MAX, 0) })
    }

    pub fn features(&mut self) -> &mut Features {
        &mut self.writer.features
    }

    pub fn write(&mut self, records: &[u8]) -> Result<()> {
        for record in Record::split(records).filter(|record| record.kind == kind::SAMPLE) {
            let time = self.metadata.identify(record).map_or(self.times.1, |(_, origin)| origin.time.0);
            (self.samples, self.times) = (self.samples + 1, (self.times.0.min(time), self.times.1.max(time)));
        }
        self.writer.write(records).map_err(|error| failed_write(&self.name, error))
    }

    /// For the recorder's own kinds of record, which are never compressed.
    pub fn write_plain(&mut self, records: &[u8]) -> Result<()> {
        self.writer.write_plain(records).map_err(|error| failed_write(&self.name, error))
    }

    pub fn add_build_id(&mut self, entry: &BuildIdEntry) -> Result<()> {
        self.writer.add_build_id(entry).map_err(|error| failed_write(&self.name, error))
    }

    pub fn finish_round(&mut self) -> Result<()> {
        self.writer.finish_round().map_err(|error| failed_write(&self.name, error))
    }

    pub fn size(&self) -> u64 {
        self.writer.data_size()
    }

    pub fn finish(mut self, witness: Option<Witness>) -> Result<Stored> {
        let failed = |error| failed_write(&self.name, error);
        if self.samples > 0 {
            self.writer.features.replace(feature::SAMPLE_TIME).put_words(&[self.times.0, self.times.1]);
        }
        let warnings = witness
            .map(|witness| witness.testify(&mut self.writer.features))
            .transpose()
            .map_err(failed)?
            .unwrap_or_default();
        let stored = Stored {
            bytes: self.writer.data_size(),
            samples: self.samples,
            compression: self.writer.compression(),
            warnings,
        };
        self.writer.finish().map(|()| stored).map_err(failed)
    }
}

/// Stores records as they come.
pub struct PlainSink {
    store: Store,
    witness: Witness,
}

impl PlainSink {
    pub fn create(destination: Destination, metadata: &Metadata, settings: &Settings) -> Result<Self> {
        Ok(Self { store: Store::create(destination, metadata, settings)?, witness: Witness::new(metadata, settings) })
    }
}

impl Sink for PlainSink {
    fn write(&mut self, records: &[u8]) -> Result<()> {
        self.witness.observe(records);
        self.store.write(records)
    }

    fn write_round(&mut self, records: &mut Vec<u8>) -> Result<()> {
        self.write(records)?;
        self.store.finish_round()
    }

    fn size(&self) -> u64 {
        self.store.size()
    }

    fn finish(self: Box<Self>) -> Result<Stored> {
        self.store.finish(Some(self.witness))
    }
}
