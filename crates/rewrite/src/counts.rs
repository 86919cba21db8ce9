//! Counts in a recording, as `stat record` writes them.

use crate::store::Store;
use oxperf_analysis::counts::{Setup, Unit};
use oxperf_base::{Result, Tid};
use oxperf_format::sample::UNKNOWN;
use oxperf_format::stat::{Count, Place, Slot, StatRecord};
use std::time::Duration;

/// Each event has one id: its index plus one.
pub fn id_of(event: usize) -> u64 {
    event as u64 + 1
}

pub struct StatWriter {
    store: Store,
    /// Empty where threads are counted.
    cpus: Vec<u32>,
    events: usize,
    /// Since the start, by place and event.
    totals: Vec<Count>,
}

impl StatWriter {
    pub fn new(mut store: Store, setup: &Setup, events: usize) -> Result<Self> {
        let (mut cpus, mut threads) = (Vec::new(), Vec::new());
        for place in &setup.places {
            match place {
                Place::Cpu(cpu) => cpus.push(cpu.0),
                Place::Thread { tid: Tid(tid), name } => threads.push((*tid, name.clone())),
            }
        }
        let is_by_cpu = threads.is_empty();
        let units = (0..events).filter_map(|event| Some((id_of(event), setup.units.get(&event)?.clone())));
        let units = units.flat_map(|(id, Unit { name: unit, scale })| {
            [StatRecord::Unit { id, unit }, StatRecord::Scale { id, scale }]
        });
        let config = StatRecord::Config {
            aggregation: setup.aggregation,
            interval_ms: setup.interval.as_millis() as u64,
            scales: setup.scales,
        };
        let threads = StatRecord::Threads(if is_by_cpu { vec![(UNKNOWN, String::new())] } else { threads });
        let mut records = Vec::new();
        units.chain([threads, StatRecord::Cpus(cpus.clone()), config]).for_each(|record| record.append(&mut records));
        store.write_plain(&records)?;
        Ok(Self { store, cpus, events, totals: vec![Count::default(); setup.places.len() * events] })
    }

    pub fn add(&mut self, slot: Slot, count: Count) {
        if let Some(total) = self.totals.get_mut(slot.place * self.events + slot.event) {
            *total = total.plus(count);
        }
    }

    pub fn finish_round(&mut self, elapsed: Duration, is_final: bool) -> Result<()> {
        let mut records = Vec::new();
        for (index, count) in self.totals.iter().enumerate() {
            let place = index / self.events;
            let (cpu, thread) = self.cpus.get(place).map_or((UNKNOWN, place as u32), |cpu| (*cpu, 0));
            StatRecord::Count { id: id_of(index % self.events), cpu, thread, count: *count }.append(&mut records);
        }
        StatRecord::Round { is_final, elapsed_ns: elapsed.as_nanos() as u64 }.append(&mut records);
        self.store.write_plain(&records)
    }

    pub fn finish(self) -> Result<()> {
        self.store.finish(None).map(drop)
    }
}
