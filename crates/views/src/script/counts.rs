//! A recording of counts: one line for each counter and round.

use oxperf_analysis::counts::{Round, Setup};
use oxperf_base::{Cpu, Tid};
use oxperf_format::metadata::Metadata;
use oxperf_format::stat::{Count, Place};
use std::io::{self, Write};

/// The line above the first round.
pub fn print_headings(out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "CPU   THREAD             VAL             ENA             RUN            TIME EVENT")
}

/// What each counter has counted since the round before.
pub fn print_round(metadata: &Metadata, setup: &Setup, round: &Round, out: &mut dyn Write) -> io::Result<()> {
    let time = round.elapsed.as_nanos();
    for reading in &round.counts {
        let (cpu, tid) = match setup.places[reading.slot.place] {
            Place::Cpu(cpu) => (cpu, Tid::UNKNOWN),
            Place::Thread { tid, .. } => (Cpu::UNKNOWN, tid),
        };
        let Count { value, enabled, running } = reading.increase;
        let name = metadata.events().get(reading.slot.event).map_or("", |event| &event.name);
        writeln!(out, "{:3} {:8} {value:15} {enabled:15} {running:15} {time:15} {name}", cpu.signed(), tid.signed())?;
    }
    Ok(())
}
