//! What a view must be able to do, if it prints records rather than sums. The engine walks, and hands it batches.

use super::frame_counts::FrameCounts;
use crate::feed::Batch;
use crate::stacks::{Resolver, Sites};
use oxperf_base::Result;
use oxperf_format::metadata::Metadata;
use std::io::{self, Write};

/// How a view needs a recording to be walked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Walk {
    /// Batches hold every record, not only samples.
    pub has_all_records: bool,
    /// Groups are not split up, and deferred callchains are not merged.
    pub is_verbatim: bool,
    /// Records come in the order of the file, not that of their times.
    pub is_in_file_order: bool,
    /// One printer gets all batches, since its text depends on those before.
    pub is_sequential: bool,
    /// Its printers have [`BatchPrinter::draft`].
    pub has_drafts: bool,
}

/// A text with a part for each record. See [`super::Analysis::write_text`].
pub trait TextView: Sync {
    /// What goes between the texts of two batches, where neither is empty.
    const SEPARATOR: &'static [u8] = b"";

    /// What it needs in its batches.
    fn walk(&self) -> Walk;

    /// Writes what comes first, or refuses a recording that it cannot show.
    fn begin(&self, _metadata: &Metadata, _out: &mut dyn Write) -> Result<()> {
        Ok(())
    }

    /// A printer for one worker.
    fn printer(&self) -> impl BatchPrinter;

    /// Writes what comes last.
    fn end(&self, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

/// Turns batches into text on one worker.
pub trait BatchPrinter: Send {
    /// Adds a batch to its text.
    fn print(&mut self, resolver: &mut Resolver, batch: &Batch);

    /// Keeps all of a batch's text that needs no names, with gaps for the rest.
    fn draft(&mut self, _resolver: &mut Resolver, _batch: &Batch) {}

    /// Fills the gaps of its oldest draft, and adds that to its text.
    fn finish_draft(&mut self, _sites: &Sites) {}

    /// The text so far, which the engine empties as it writes it.
    fn text(&mut self) -> &mut Vec<u8>;

    /// The frames that it has printed, for the warning about missing names.
    fn frame_counts(&self) -> FrameCounts {
        FrameCounts::default()
    }
}
