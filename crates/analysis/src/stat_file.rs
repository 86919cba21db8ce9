//! Counts in a recording, as `stat record` writes them and `stat report` and `script` read them.

use crate::Analysis;
use foldhash::HashMap;
use oxperf_base::{Cpu, Result, Tid};
use oxperf_format::stat::{Aggregation, Count, Place, Slot, StatRecord};
use std::time::Duration;

/// What a recording of counts says before its counts.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// All CPUs or all threads.
    pub places: Vec<Place>,
    pub aggregation: Aggregation,
    pub interval: Duration,
    pub scales: bool,
    /// By event: its unit, and the factor that leads to it.
    pub units: HashMap<usize, (String, f64)>,
}

pub struct Round {
    pub elapsed: Duration,
    /// Each counter's slot, its count since the start, and its count since the last round.
    pub counts: Vec<(Slot, Count, Count)>,
}

/// Calls `each` with every round of counts.
pub fn replay(analysis: &Analysis, mut each: impl FnMut(&Setup, &Round) -> Result<()>) -> Result<()> {
    let (mut setup, mut is_by_cpu) = (Setup { scales: true, ..Setup::default() }, false);
    let (mut counts, mut last) = (Vec::new(), HashMap::default());
    analysis.keep_all_records();
    analysis.run_sequentially(|_, batch| {
        for record in batch.items.iter().filter_map(|item| StatRecord::parse(batch.record(item))) {
            let mut unit_of = |id, change: &dyn Fn(&mut (String, f64))| {
                batch
                    .metadata
                    .event_by_id(id)
                    .inspect(|event| change(setup.units.entry(event.index()).or_insert((String::new(), 1.0))));
            };
            match record {
                StatRecord::Unit { id, unit } => unit_of(id, &|known| known.0 = unit.clone()),
                StatRecord::Scale { id, scale } => unit_of(id, &|known| known.1 = scale),
                StatRecord::Threads(threads) if !is_by_cpu => {
                    setup.places =
                        threads.into_iter().map(|(tid, name)| Place::Thread { tid: Tid(tid), name }).collect()
                }
                StatRecord::Cpus(cpus) if !cpus.is_empty() => {
                    (setup.places, is_by_cpu) = (cpus.into_iter().map(|cpu| Place::Cpu(Cpu(cpu))).collect(), true)
                }
                StatRecord::Threads(_) | StatRecord::Cpus(_) => {}
                StatRecord::Config { aggregation, interval_ms, scales } => {
                    (setup.aggregation, setup.interval, setup.scales) =
                        (aggregation, Duration::from_millis(interval_ms), scales);
                }
                StatRecord::Count { id, cpu, thread, count } => {
                    // Older versions of perf give a CPU's index instead of its number.
                    let by_number = setup.places.iter().position(|place| *place == Place::Cpu(Cpu(cpu)));
                    let place = by_number
                        .or(Some(if is_by_cpu { cpu } else { thread } as usize)
                            .filter(|place| *place < setup.places.len()));
                    if let Some((place, event)) = place.zip(batch.metadata.event_by_id(id).map(|event| event.index())) {
                        let earlier = last.insert((cpu, thread, event), count).unwrap_or_default();
                        counts.push((Slot { place, cgroup: 0, event }, count, count.since(earlier)));
                    }
                }
                StatRecord::Round { .. } if counts.is_empty() => {}
                StatRecord::Round { elapsed_ns, .. } => each(
                    &setup,
                    &Round { elapsed: Duration::from_nanos(elapsed_ns), counts: std::mem::take(&mut counts) },
                )?,
            }
        }
        Ok(())
    })
}
