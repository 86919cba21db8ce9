//! Counts in a recording, as `stat record` writes them and `stat report` and `script` read them.

use crate::engine::Analysis;
use foldhash::HashMap;
use oxperf_base::{Cpu, Result, Tid};
use oxperf_format::metadata::Metadata;
use oxperf_format::stat::{Aggregation, Count, Place, Slot, StatRecord};
use std::time::Duration;

/// What an event's counts are shown in.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// Such as `msec`; empty for a plain number.
    pub name: String,
    /// The factor that leads to it.
    pub scale: f64,
}

impl Default for Unit {
    fn default() -> Self {
        Self { name: String::new(), scale: 1.0 }
    }
}

/// What a recording of counts says before its counts.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// All CPUs or all threads.
    pub places: Vec<Place>,
    /// Which of them were summed.
    pub aggregation: Aggregation,
    /// Between rounds; zero for a single one.
    pub interval: Duration,
    /// Whether counts are scaled up for the time that they had no counter.
    pub scales: bool,
    /// By event.
    pub units: HashMap<usize, Unit>,
}

/// One counter in one round.
pub struct CounterReading {
    /// Its event and its place.
    pub slot: Slot,
    /// Its count since the start.
    pub total: Count,
    /// Its count since the last round.
    pub increase: Count,
}

/// All counters, read at one time.
pub struct Round {
    /// Since the start.
    pub elapsed: Duration,
    /// In the order of the recording.
    pub counts: Vec<CounterReading>,
}

/// A counter as records name it.
#[derive(PartialEq, Eq, Hash)]
struct CounterKey {
    cpu: u32,
    thread: u32,
    event: usize,
}

#[derive(Default)]
struct Replay {
    setup: Setup,
    is_by_cpu: bool,
    /// The first of the setup's places with each CPU's number.
    places_of_cpus: HashMap<u32, usize>,
    last_counts: HashMap<CounterKey, Count>,
    round: Vec<CounterReading>,
}

impl Replay {
    /// Gives the round that a record ends, if it ends one.
    fn take(&mut self, record: StatRecord, metadata: &Metadata) -> Option<Round> {
        let event_of = |id| metadata.event_by_id(id).map(|event| event.index());
        match record {
            StatRecord::Unit { id, unit } => self.setup.units.entry(event_of(id)?).or_default().name = unit,
            StatRecord::Scale { id, scale } => self.setup.units.entry(event_of(id)?).or_default().scale = scale,
            StatRecord::Threads(threads) if !self.is_by_cpu => {
                self.setup.places =
                    threads.into_iter().map(|(tid, name)| Place::Thread { tid: Tid(tid), name }).collect();
            }
            StatRecord::Cpus(cpus) if !cpus.is_empty() => {
                self.places_of_cpus = cpus.iter().enumerate().rev().map(|(place, cpu)| (*cpu, place)).collect();
                self.setup.places = cpus.into_iter().map(|cpu| Place::Cpu(Cpu(cpu))).collect();
                self.is_by_cpu = true;
            }
            StatRecord::Config { aggregation, interval_ms, scales } => {
                self.setup.aggregation = aggregation;
                self.setup.interval = Duration::from_millis(interval_ms);
                self.setup.scales = scales;
            }
            StatRecord::Count { id, cpu, thread, count } => {
                self.add(CounterKey { cpu, thread, event: event_of(id)? }, count)
            }
            StatRecord::Round { elapsed_ns, .. } if !self.round.is_empty() => {
                return Some(Round {
                    elapsed: Duration::from_nanos(elapsed_ns),
                    counts: std::mem::take(&mut self.round),
                });
            }
            StatRecord::Threads(_) | StatRecord::Cpus(_) | StatRecord::Round { .. } => {}
        }
        None
    }

    fn add(&mut self, key: CounterKey, total: Count) {
        // Older versions of perf give a CPU's index instead of its number.
        let by_number = self.places_of_cpus.get(&key.cpu).copied();
        let place = by_number.unwrap_or(if self.is_by_cpu { key.cpu } else { key.thread } as usize);
        if place < self.setup.places.len() {
            let slot = Slot { place, cgroup: 0, event: key.event };
            let earlier = self.last_counts.insert(key, total).unwrap_or_default();
            self.round.push(CounterReading { slot, total, increase: total.since(earlier) });
        }
    }
}

/// Calls `each` with every round of counts.
pub fn replay(analysis: &Analysis, mut each: impl FnMut(&Setup, &Round) -> Result<()>) -> Result<()> {
    let mut replay = Replay { setup: Setup { scales: true, ..Setup::default() }, ..Replay::default() };
    analysis.keep_all_records();
    analysis.run_sequentially(|_, batch| {
        for record in batch.items.iter().filter_map(|item| StatRecord::parse(batch.record(item))) {
            if let Some(round) = replay.take(record, &batch.metadata) {
                each(&replay.setup, &round)?;
            }
        }
        Ok(())
    })
}
