//! The first stage: reads a recording chunk by chunk, and notes of each record only what ordering needs.

mod ahead;
mod scan;

pub(crate) use ahead::{Block, BlockRequest};
pub(crate) use scan::{Entry, Scanned};

use ahead::ReadAhead;
use oxperf_base::{Error, Ledger, Loss, Nanos, Result};
use oxperf_format::read::Reader;
use scan::Scanner;
use std::ops::Range;

/// How far time may step back within one ring.
const RING_DISORDER: Nanos = Nanos::from_millis(10);

/// A recording's streams, of which only a directory recording has several.
pub(crate) struct Source {
    pub reader: Reader,
    /// Gives every record the time zero, which leaves them in the order of the file.
    pub ignores_times: bool,
    /// The samples that no event could be found for.
    pub ledger: Ledger,
    /// Nothing earlier than this is still to be read.
    settled: Nanos,
    /// The latest time in each stream; `None` once it has ended.
    latest: Vec<Option<Nanos>>,
    /// `None` until a round has ended.
    latest_at_last_round: Option<Nanos>,
    ahead: ReadAhead,
}

impl Source {
    pub fn new(reader: Reader) -> Self {
        Self {
            latest: vec![Some(Nanos::ZERO); reader.stream_count()],
            reader,
            ignores_times: false,
            ledger: Ledger::default(),
            settled: Nanos::ZERO,
            latest_at_last_round: None,
            ahead: ReadAhead::default(),
        }
    }

    /// The time up to which everything has been read.
    pub fn settled(&self) -> Nanos {
        self.settled
    }

    pub fn has_met_rounds(&self) -> bool {
        self.latest_at_last_round.is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.latest.iter().all(Option::is_none)
    }

    /// Reads on in the stream that is furthest behind. `None` if that one has ended.
    pub fn read(&mut self) -> Result<Option<Scanned>> {
        let behind = self.latest.iter().enumerate().filter_map(|(stream, latest)| Some(((*latest)?, stream))).min();
        let Some((latest, stream)) = behind else { return Ok(None) };
        let mut scanned = self.next_scanned(stream)?;
        self.latest[stream] = scanned.as_ref().map(|scanned| scanned.latest.max(latest));
        if let Some(scanned) = &mut scanned {
            self.ledger.enter(Loss::DamagedSample, scanned.damaged_samples);
            if self.latest.len() == 1 {
                self.follow_rounds(scanned, latest);
            }
        }
        match self.latest.iter().flatten().min() {
            None => self.settled = Nanos::MAX,
            // Each of several streams is one ring, and has no rounds.
            Some(earliest) if self.latest.len() > 1 => self.settled = *earliest - RING_DISORDER,
            Some(_) => {}
        }
        Ok(scanned)
    }

    fn next_scanned(&mut self, stream: usize) -> Result<Option<Scanned>> {
        let scanner = self.scanner();
        if let Some((needed, offset)) = self.needed_block()
            && let Some(blocks) = self.reader.blocks()
            && let Some(scanned) = self.ahead.take(needed, offset, blocks, &scanner)
        {
            self.reader.pass_over(&scanned.chunk);
            return Ok(Some(scanned));
        }
        // The chunk may bring events.
        Ok(self.reader.next_chunk(stream)?.map(|chunk| self.scanner().scan(chunk)))
    }

    fn follow_rounds(&mut self, scanned: &mut Scanned, latest_before: Nanos) {
        for round_end in &scanned.round_ends {
            // Every ring has been drained since the last round, so nothing older than that round is left.
            self.settled = self.latest_at_last_round.unwrap_or_default();
            self.latest_at_last_round = Some(latest_before.max(round_end.latest));
            scanned.entries[round_end.entry].time = self.settled;
        }
    }

    fn scanner(&self) -> Scanner {
        Scanner { metadata: self.reader.metadata().clone(), ignores_times: self.ignores_times }
    }

    /// The number of the block that has the next record, and the offset of that.
    fn needed_block(&self) -> Option<(u64, u64)> {
        let offset = self.reader.next_offset()?;
        Some((self.reader.blocks()?.number_at(offset)?, offset))
    }

    /// A block to read and [deliver](Self::deliver) first, which spares [`Self::read`] most of its work.
    pub fn request(&mut self) -> Option<BlockRequest> {
        let (needed, _) = self.needed_block()?;
        let scanner = self.scanner();
        self.ahead.request(needed, self.reader.blocks()?, scanner)
    }

    pub fn deliver(&mut self, block: Block) {
        self.ahead.deliver(block);
    }

    /// A run of a block once more, by its offsets in the file.
    pub fn read_again(&self, offsets: Range<u64>) -> Result<Scanned> {
        let chunk = self.reader.blocks().and_then(|blocks| blocks.read_again(offsets));
        let scanned = chunk.map(|chunk| self.scanner().scan(chunk)).filter(|scanned| scanned.run_starts.len() == 1);
        scanned.ok_or_else(|| {
            Error::new(format!("a part of {} could not be read a second time", self.reader.name()))
                .help("see that nothing writes to it while it is read")
        })
    }
}
