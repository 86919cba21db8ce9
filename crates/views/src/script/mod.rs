//! `script`: every sample as text. Workers format batches side by side, and write them in order.

pub(crate) mod digits;
pub mod fields;
mod frames;
mod records;
mod sample;

use fields::Fields;
use oxperf_analysis::Analysis;
use oxperf_analysis::feed::Batch;
use oxperf_analysis::module::Detail;
use oxperf_analysis::selection::Selection;
use oxperf_analysis::stack::Resolver;
use oxperf_base::{Result, Tid};
use oxperf_format::stat::{Count, Place};
use sample::Printer;
use std::io::Write;

/// What printed times count from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeBase {
    #[default]
    Clock,
    FirstSample,
    PreviousSample,
}

#[derive(Clone, Default)]
pub struct Script {
    pub fields: Fields,
    pub selection: Selection,
    pub hides_stacks: bool,
    pub inlines: bool,
    pub full_paths: bool,
    pub nanoseconds: bool,
    pub time_base: TimeBase,
    /// The types of record to show besides samples.
    pub shown_records: Vec<u32>,
}

impl Script {
    fn detail(&self) -> Detail {
        Detail { inlines: self.inlines && !self.hides_stacks, lines: self.fields.mention(fields::SRCLINE) }
    }

    pub fn print(&self, analysis: &Analysis, out: &mut (dyn Write + Send)) -> Result<()> {
        self.fields.check(analysis.metadata().events())?;
        if !self.shown_records.is_empty() {
            analysis.keep_all_records();
        }
        let mut write =
            |printer: &mut Printer, _: &Batch| Ok(out.write_all(&printer.out).map(|()| printer.out.clear())?);
        let printers = if self.time_base == TimeBase::Clock {
            analysis.run_in_order(|| Printer::new(self), Printer::print_batch, write)?
        } else {
            // Relative times depend on the samples before.
            let mut printer = Printer::new(self);
            analysis.run_sequentially(|resolver, batch| {
                printer.print_batch(resolver, batch);
                write(&mut printer, batch)
            })?;
            vec![printer]
        };
        printers
            .iter()
            .flat_map(|printer| &printer.texts)
            .for_each(|texts| analysis.count_frames(texts.frames, texts.unnamed_frames));
        Ok(())
    }
}

/// `-D`: every record, byte by byte.
pub fn dump(analysis: &Analysis, out: &mut (dyn Write + Send)) -> Result<()> {
    analysis.keep_all_records();
    analysis.keep_samples_verbatim();
    let format = |text: &mut Vec<u8>, _: &mut Resolver, batch: &Batch| {
        batch.items.iter().for_each(|item| _ = records::dump(batch, item, text))
    };
    analysis.run_in_order(Vec::new, format, |text, _| Ok(out.write_all(text).map(|()| text.clear())?)).map(drop)
}

/// A recording of counts: one line for each counter and round.
pub fn print_counts(analysis: &Analysis, out: &mut dyn Write) -> Result<()> {
    let metadata = analysis.metadata();
    writeln!(out, "CPU   THREAD             VAL             ENA             RUN            TIME EVENT")?;
    oxperf_analysis::stat_file::replay(analysis, |setup, round| {
        for (slot, _, Count { value, enabled, running }) in &round.counts {
            let (cpu, thread) = match setup.places[slot.place] {
                Place::Cpu(cpu) => (cpu.signed(), -1),
                Place::Thread { tid: Tid(tid), .. } => (-1, tid as i32),
            };
            let name = metadata.events().get(slot.event).map_or("", |event| &event.name);
            writeln!(
                out,
                "{cpu:3} {thread:8} {value:15} {enabled:15} {running:15} {:15} {name}",
                round.elapsed.as_nanos()
            )?;
        }
        Ok(())
    })
}
