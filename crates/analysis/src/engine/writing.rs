//! Writes the text of a view that prints records.

use super::turns::Turns;
use super::{Analysis, BatchPrinter, TextView};
use crate::parallel::{self, lock};
use oxperf_base::Result;
use std::collections::VecDeque;
use std::io::Write;

/// The batches that meet most files for the first time.
const EARLY_BATCHES: u64 = 4;
/// For one worker. Past this, the memory that they take costs more time than waiting would.
const MOST_DRAFTS: usize = 96;

impl Analysis {
    /// Reads the whole recording into a view. Workers print batches side by side, and write them in order.
    pub fn write_text<V: TextView>(&self, view: &V, out: &mut (dyn Write + Send)) -> Result<()> {
        let walk = view.walk();
        {
            let mut feed = lock(&self.feed);
            feed.keeps_all_records = walk.has_all_records;
            feed.is_verbatim = walk.is_verbatim;
            feed.orderer.source.ignores_times = walk.is_in_file_order;
        }
        view.begin(&self.metadata(), out)?;
        let mut separator: &[u8] = b"";
        let mut write = |text: &mut Vec<u8>| {
            if !text.is_empty() {
                out.write_all(separator)?;
                out.write_all(text)?;
                text.clear();
                separator = V::SEPARATOR;
            }
            Ok(())
        };
        let printers = if walk.is_sequential {
            let mut printer = view.printer();
            self.run_sequentially(|resolver, batch| {
                printer.print(resolver, batch);
                write(printer.text())
            })?;
            vec![printer]
        } else {
            // What is drafted from a pipe would be held back until more comes.
            let may_draft = walk.has_drafts && self.options.threads > 1 && self.layout().is_some();
            let turns = Turns::new(write);
            let print = || self.print_in_turns(view.printer(), may_draft, &turns);
            parallel::on_each(self.options.threads, || turns.abandon_on_failure(print))
                .into_iter()
                .collect::<Result<_>>()?
        };
        for printer in printers {
            self.count_frames(&printer.frame_counts());
        }
        Ok(view.end(out)?)
    }

    /// One worker. Rather than wait for another to read a file's names, or to catch up, it drafts the next batches.
    fn print_in_turns<P: BatchPrinter>(
        &self,
        mut printer: P,
        may_draft: bool,
        turns: &Turns<impl FnMut(&mut Vec<u8>) -> Result<()>>,
    ) -> Result<P> {
        let mut resolver = self.resolver();
        let mut drafts = VecDeque::new();
        let would_wait =
            |sequence: u64| self.sites.is_opening() || turns.until(sequence) > 2 * self.options.threads as u64;
        let mut has_ended = false;
        while !has_ended && !turns.is_abandoned() {
            match self.next_batch()? {
                Some(batch)
                    if may_draft
                        && (batch.sequence < EARLY_BATCHES || !drafts.is_empty() || would_wait(batch.sequence)) =>
                {
                    printer.draft(&mut resolver, &batch);
                    drafts.push_back(batch.sequence);
                }
                Some(batch) => {
                    printer.print(&mut resolver, &batch);
                    turns.take(batch.sequence, |write| write(printer.text()))?;
                }
                None => has_ended = true,
            }
            while let Some(&sequence) = drafts.front()
                && (has_ended || drafts.len() > MOST_DRAFTS || !would_wait(sequence))
            {
                printer.finish_draft(&self.sites);
                turns.take(sequence, |write| write(printer.text()))?;
                drafts.pop_front();
            }
        }
        self.retire(&mut resolver);
        Ok(printer)
    }
}
