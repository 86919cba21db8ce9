//! Reading perf.data: files, pipes and directories, plain or compressed, in either byte order, whole or damaged.

mod blocks;
mod chunk;
mod damage;
mod framing;
mod header;
mod inflate;
mod stream;
mod swap;

pub use blocks::Blocks;
pub use chunk::{Chunk, Exchange};
pub use damage::Damage;
pub use header::{Layout, starts_recording};

use crate::features::feature;
use crate::file::PIPE_HEADER_SIZE;
use crate::metadata::Metadata;
use crate::record::kind;
use damage::{cannot_read, damaged};
use oxperf_base::text::printable_path;
use oxperf_base::{Error, Result};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use stream::Stream;

/// Readers keep what sideband records say, such as paths and names, so these may decompress only to this much, and
/// [`MOST_SIDEBAND_GROWTH`] times what has been read. Samples have no such limit: real ones pack 5,000 to one.
const ALWAYS_INFLATED_SIDEBAND: u64 = 16 << 20;
const MOST_SIDEBAND_GROWTH: u64 = 256;

/// Yields a recording's records in the order in which they were written.
pub struct Reader {
    name: String,
    metadata: Arc<Metadata>,
    layout: Option<Layout>,
    file_status: Option<std::fs::Metadata>,
    /// One, except in a directory recording.
    streams: Vec<Stream>,
    /// Another way to the records of the only stream.
    blocks: Option<Blocks>,
    /// In the place of streams, for a recording that this process is making.
    live: Option<LiveSource>,
    /// What was read while looking for the end of a pipe's header.
    read_ahead: VecDeque<Chunk>,
    /// What has been wrong so far.
    pub damage: Damage,
}

struct LiveSource {
    exchange: Exchange,
    pool: chunk::Pool,
}

impl Reader {
    /// Opens a file, a directory recording or, for `-`, standard input.
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            let name = "standard input";
            let input = io::stdin().as_fd().try_clone_to_owned().map_err(|error| cannot_read(name, error))?;
            return Self::from_file(File::from(input), name);
        }
        let is_directory = path.is_dir();
        let main = if is_directory { path.join("data") } else { path.to_owned() };
        let mut reader = Self::from_file(open_file(&main)?, &printable_path(path))?;
        if is_directory && reader.metadata.features.has(feature::DIR_FORMAT) {
            reader.blocks = None;
            for part in (0..).map(|number| path.join(format!("data.{number}"))).take_while(|part| part.is_file()) {
                reader.streams.push(Stream::new(Box::new(open_file(&part)?), 0, None));
            }
        }
        Ok(reader)
    }

    /// Reads the header from an open file or pipe. Messages call it `name`.
    pub fn from_file(file: File, name: &str) -> Result<Self> {
        Self::from_file_after(&[], file, name)
    }

    /// The same, where some of its first sixteen bytes have been taken from it already.
    pub fn from_file_after(taken: &[u8], mut file: File, name: &str) -> Result<Self> {
        let start = header::Start::read(&mut taken.chain(&mut file), name)?;
        let file_status = file.metadata().ok().filter(|status| status.is_file());
        if start.is_pipe {
            // Standard input may have been handed over in the middle of a file.
            let is_from_start = file.stream_position().is_ok_and(|position| position == PIPE_HEADER_SIZE);
            let copy = file.try_clone().ok().filter(|_| is_from_start);
            let mut reader = Self { file_status, ..Self::from_pipe(Box::new(file), name, start)? };
            reader.allow_blocks(copy, PIPE_HEADER_SIZE..u64::MAX);
            return Ok(reader);
        }
        let mut damage = Damage::default();
        let (metadata, layout) = header::read(&file, name, start, &mut damage)?;
        file.seek(SeekFrom::Start(layout.data_offset)).map_err(|error| cannot_read(name, error))?;
        let copy = file.try_clone().ok();
        let mut reader = Self {
            name: name.to_owned(),
            metadata: Arc::new(metadata),
            layout: Some(layout),
            file_status,
            streams: vec![Stream::new(Box::new(file), layout.data_offset, layout.data_size)],
            blocks: None,
            live: None,
            read_ahead: VecDeque::new(),
            damage,
        };
        reader.allow_blocks(
            copy,
            layout.data_offset..layout.data_offset.saturating_add(layout.data_size.unwrap_or(u64::MAX)),
        );
        Ok(reader)
    }

    /// If its file is a regular one, whose records are stored as they are, at those offsets that it has of `data`.
    fn allow_blocks(&mut self, file: Option<File>, data: Range<u64>) {
        let features = &self.metadata.features;
        if let (Some(file), Some(status), [stream]) = (file, &self.file_status, &self.streams[..])
            && !features.swapped
            && !features.has(feature::COMPRESSED)
        {
            self.blocks = Some(Blocks::new(file, data.start..data.end.min(status.len()), stream.pool.clone()));
        }
    }

    /// Reads records as a recorder hands them over, without copying them.
    pub fn live(metadata: Metadata, exchange: Exchange) -> Self {
        Self {
            name: "the recording".to_owned(),
            metadata: Arc::new(metadata),
            layout: None,
            file_status: None,
            streams: Vec::new(),
            blocks: None,
            live: Some(LiveSource { exchange, pool: chunk::Pool::default() }),
            read_ahead: VecDeque::new(),
            damage: Damage::default(),
        }
    }

    /// For what has a header, but no records.
    pub fn without_records(metadata: Metadata, name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::live(metadata, Box::new(|_| None)) }
    }

    fn from_pipe(input: Box<dyn Read + Send>, name: &str, start: header::Start) -> Result<Self> {
        const MOST_READ_AHEAD: usize = 256;
        let mut metadata = Metadata::default();
        metadata.features.swapped = start.swapped;
        let mut reader = Self {
            name: name.to_owned(),
            metadata: Arc::new(metadata),
            layout: None,
            file_status: None,
            streams: vec![Stream::new(input, PIPE_HEADER_SIZE, None)],
            blocks: None,
            live: None,
            read_ahead: VecDeque::new(),
            damage: Damage::default(),
        };
        while let Some(chunk) = reader.read_stream(0)? {
            let is_past_header = chunk
                .records()
                .any(|(_, record)| matches!(record.kind, kind::SAMPLE | kind::STAT | kind::FINISHED_INIT));
            reader.read_ahead.push_back(chunk);
            if is_past_header || reader.read_ahead.len() == MOST_READ_AHEAD {
                break;
            }
        }
        if reader.metadata.events().is_empty() {
            return Err(damaged(name, "it describes no events"));
        }
        Ok(reader)
    }

    /// What messages call the recording.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The events and features. In a pipe this can grow with each chunk.
    pub fn metadata(&self) -> &Arc<Metadata> {
        &self.metadata
    }

    /// That of the regular file that holds the recording, even in a pipe's format, as it was when it was opened.
    pub fn file_status(&self) -> Option<&std::fs::Metadata> {
        self.file_status.as_ref()
    }

    /// Where the parts of a file are; `None` for a pipe.
    pub fn layout(&self) -> Option<Layout> {
        self.layout
    }

    /// How many streams [`Self::next_chunk`] can be asked for: one, except in a directory recording.
    pub fn stream_count(&self) -> usize {
        self.streams.len().max(1)
    }

    /// The share of the recording that has been read, where its size is known.
    pub fn progress(&self) -> Option<f64> {
        Some(self.streams.first()?.position() as f64 / self.layout?.file_size as f64)
    }

    /// How many bytes have been read, as they are stored. `None` for a recording that this process is making.
    pub fn stored_bytes_read(&self) -> Option<u64> {
        self.live.is_none().then(|| self.streams.iter().map(Stream::position).sum())
    }

    /// The next records of one stream, or `None` at its end.
    pub fn next_chunk(&mut self, stream: usize) -> Result<Option<Chunk>> {
        match self.read_ahead.pop_front() {
            Some(chunk) => Ok(Some(chunk)),
            None => self.read_stream(stream),
        }
    }

    /// For a file whose records are stored as they are.
    pub fn blocks(&self) -> Option<&Blocks> {
        self.blocks.as_ref()
    }

    /// The offset of the next record, where that can be taken from [`Self::blocks`].
    pub fn next_offset(&self) -> Option<u64> {
        let stream = self.streams.first().filter(|stream| stream.is_between_records())?;
        (self.blocks.is_some() && self.read_ahead.is_empty()).then(|| stream.position())
    }

    /// Goes on after a block that [begins at](Blocks::begin_at) the [`Self::next_offset`].
    pub fn pass_over(&mut self, block: &Chunk) {
        if let (Some(blocks), [stream]) = (&self.blocks, &mut self.streams[..]) {
            let end = block.file_offset(block.size() as u32);
            stream.skip_to(end, blocks.bytes_from(end));
        }
    }

    fn read_stream(&mut self, stream: usize) -> Result<Option<Chunk>> {
        if let Some(LiveSource { exchange, pool }) = &mut self.live {
            return Ok(pool.take(0).exchanged(exchange));
        }
        let chunk = self.streams[stream].next_chunk(&mut self.metadata, &mut self.damage);
        self.check_growth()?;
        chunk.map_err(|error| cannot_read(&self.name, error))
    }

    fn check_growth(&self) -> Result<()> {
        let inflated: u64 = self.streams.iter().map(|stream| stream.inflated_sideband).sum();
        let read = self.stored_bytes_read().unwrap_or_default();
        if inflated <= read.saturating_mul(MOST_SIDEBAND_GROWTH).saturating_add(ALWAYS_INFLATED_SIDEBAND) {
            return Ok(());
        }
        Err(Error::new(format!(
            "{} decompresses to too much: {read} bytes of it hold {} MB of maps, names and the like, \
             and the limit is {} MB plus {MOST_SIDEBAND_GROWTH} times what was read",
            self.name,
            inflated >> 20,
            ALWAYS_INFLATED_SIDEBAND >> 20
        ))
        .help("record it again without `-z`"))
    }
}

fn open_file(path: &Path) -> Result<File> {
    File::open(path).map_err(|error| {
        let name = printable_path(path);
        let help = match (error.kind(), path.metadata()) {
            (io::ErrorKind::PermissionDenied, Ok(file)) => format!(
                "it belongs to user {} and has mode {:04o}; take it over with `sudo chown $USER {name}`",
                file.uid(),
                file.mode() & 0o7777
            ),
            (io::ErrorKind::NotFound, _) => {
                "make a recording with `oxperf record`, or name one with `-i FILE`".to_owned()
            }
            _ => "name a recording that you can read with `-i FILE`".to_owned(),
        };
        Error::io(format_args!("cannot open {name}"), error).help(help)
    })
}
