//! Counts in a recording, as `stat record` writes them.

use crate::output::RecordingWriter;
use oxperf_analysis::counts::Setup;
use oxperf_base::{Cpu, Result, Tid};
use oxperf_format::metadata::Metadata;
use oxperf_format::stat::{Count, Place, Slot, StatRecord};
use oxperf_format::write::Destination;
use std::time::Duration;

/// Each event has one id: its index plus one.
pub fn id_of(event: usize) -> u64 {
    event as u64 + 1
}

/// Writes rounds of counts. Each round holds the totals since the start.
pub struct StatWriter {
    writer: RecordingWriter,
    places: Vec<Place>,
    events: usize,
    /// By place, then event.
    totals: Vec<Count>,
}

/// The records that come before the first round.
fn setup_records(setup: &Setup, events: usize) -> Vec<u8> {
    let mut records = Vec::new();
    for event in 0..events {
        if let Some(unit) = setup.units.get(&event) {
            StatRecord::Unit { id: id_of(event), unit: unit.name.clone() }.append(&mut records);
            StatRecord::Scale { id: id_of(event), scale: unit.scale }.append(&mut records);
        }
    }
    let mut cpus = Vec::new();
    let mut threads = Vec::new();
    for place in &setup.places {
        match place {
            Place::Cpu(cpu) => cpus.push(cpu.0),
            Place::Thread { tid, name } => threads.push((tid.0, name.clone())),
        }
    }
    if threads.is_empty() {
        // One entry stands for every thread.
        threads.push((Tid::UNKNOWN.0, String::new()));
    }
    StatRecord::Threads(threads).append(&mut records);
    StatRecord::Cpus(cpus).append(&mut records);
    let interval_ms = setup.interval.as_millis() as u64;
    StatRecord::Config { aggregation: setup.aggregation, interval_ms, scales: setup.scales }.append(&mut records);
    records
}

impl StatWriter {
    /// Writes the header and the setup, whose places are all CPUs or all threads. Events have the ids of [`id_of`].
    pub fn create(destination: Destination, name: &str, metadata: &Metadata, setup: &Setup) -> Result<Self> {
        let events = metadata.events().len();
        let mut writer = RecordingWriter::create(destination, metadata, name, None)?;
        writer.write_plain(&setup_records(setup, events))?;
        let totals = vec![Count::default(); setup.places.len() * events];
        Ok(Self { writer, places: setup.places.clone(), events, totals })
    }

    /// Adds to a counter's total. A place that the setup does not list is left out.
    pub fn add(&mut self, slot: Slot, count: Count) {
        if let Some(total) = self.totals.get_mut(slot.place * self.events + slot.event) {
            *total = total.plus(count);
        }
    }

    /// Writes every total. `is_final` marks the one round of a run without intervals.
    pub fn finish_round(&mut self, elapsed: Duration, is_final: bool) -> Result<()> {
        let mut records = Vec::new();
        for (index, place) in self.places.iter().enumerate() {
            // A record names a CPU by its number, but a thread by its index.
            let (cpu, thread) = match place {
                Place::Cpu(cpu) => (cpu.0, 0),
                Place::Thread { .. } => (Cpu::UNKNOWN.0, index as u32),
            };
            for event in 0..self.events {
                let count = self.totals[index * self.events + event];
                StatRecord::Count { id: id_of(event), cpu, thread, count }.append(&mut records);
            }
        }
        StatRecord::Round { is_final, elapsed_ns: elapsed.as_nanos() as u64 }.append(&mut records);
        self.writer.write_plain(&records)
    }

    /// Completes the header.
    pub fn finish(self) -> Result<()> {
        self.writer.finish()?;
        Ok(())
    }
}
