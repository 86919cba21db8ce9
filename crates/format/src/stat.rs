//! Counts, and the records in which `stat record` stores them.

use crate::bytes::{Cursor, Put, until_nul};
use crate::record::{self, Record, kind};
use oxperf_base::text::printable_bytes;
use oxperf_base::{Cpu, Tid};

/// A counter's reading, or the difference between two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    pub value: u64,
    /// The nanoseconds for which it was meant to count, and those for which it had a place on the PMU.
    pub enabled: u64,
    pub running: u64,
}

impl Count {
    pub fn since(self, earlier: Self) -> Self {
        let difference = u64::saturating_sub;
        Self {
            value: difference(self.value, earlier.value),
            enabled: difference(self.enabled, earlier.enabled),
            running: difference(self.running, earlier.running),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        let sum = u64::saturating_add;
        Self {
            value: sum(self.value, other.value),
            enabled: sum(self.enabled, other.enabled),
            running: sum(self.running, other.running),
        }
    }

    /// The estimate for the whole time that it was enabled.
    pub fn scaled(self) -> u64 {
        match self.running {
            0 => 0,
            running if running < self.enabled => (self.value as f64 * self.enabled as f64 / running as f64) as u64,
            _ => self.value,
        }
    }
}

/// Where a counter counts: on a CPU, or on a thread wherever it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Cpu(Cpu),
    Thread { tid: Tid, name: String },
}

/// Which counter a count is from, as indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub place: usize,
    pub cgroup: usize,
    pub event: usize,
}

/// Numbered as in perf's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Aggregation {
    Cpu = 0,
    #[default]
    Global = 1,
    Socket = 2,
    Die = 3,
    Core = 4,
    Thread = 5,
    Node = 7,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StatRecord {
    /// An id of `u32::MAX` stands for all threads.
    Threads(Vec<(u32, String)>),
    /// Empty for any CPU.
    Cpus(Vec<u32>),
    Config {
        aggregation: Aggregation,
        interval_ms: u64,
        scales: bool,
    },
    /// The count since the start, with indices into the CPUs and the threads.
    Count {
        id: u64,
        cpu: u32,
        thread: u32,
        count: Count,
    },
    Round {
        is_final: bool,
        elapsed_ns: u64,
    },
    Unit {
        id: u64,
        unit: String,
    },
    Scale {
        id: u64,
        scale: f64,
    },
}

const ANY_CPU: u16 = u16::MAX;

impl StatRecord {
    pub fn parse(record: Record) -> Option<Self> {
        let input = &mut Cursor::new(record.body());
        Some(match record.kind {
            kind::THREAD_MAP => {
                let count = input.u64()?;
                Self::Threads(
                    (0..count)
                        .map(|_| Some((input.u64()? as u32, printable_bytes(until_nul(input.take(16)?)))))
                        .collect::<Option<_>>()?,
                )
            }
            kind::CPU_MAP => Self::Cpus(parse_cpus(input)?),
            kind::STAT_CONFIG => {
                let terms: Vec<(u64, u64)> =
                    (0..input.u64()?).map(|_| Some((input.u64()?, input.u64()?))).collect::<Option<_>>()?;
                let term = |tag| terms.iter().find(|(own, _)| *own == tag).map(|(_, value)| *value);
                let modes = [
                    Aggregation::Cpu,
                    Aggregation::Socket,
                    Aggregation::Die,
                    Aggregation::Core,
                    Aggregation::Thread,
                    Aggregation::Node,
                ];
                let aggregation = modes.into_iter().find(|mode| Some(*mode as u64) == term(0)).unwrap_or_default();
                Self::Config { aggregation, interval_ms: term(1).unwrap_or(0), scales: term(2) != Some(0) }
            }
            kind::STAT => {
                let (id, cpu, thread) = (input.u64()?, input.u32()?, input.u32()?);
                Self::Count {
                    id,
                    cpu,
                    thread,
                    count: Count { value: input.u64()?, enabled: input.u64()?, running: input.u64()? },
                }
            }
            kind::STAT_ROUND => Self::Round { is_final: input.u64()? == 1, elapsed_ns: input.u64()? },
            kind::EVENT_UPDATE => match (input.u64()?, input.u64()?) {
                (crate::metadata::update::UNIT, id) => {
                    Self::Unit { id, unit: printable_bytes(until_nul(input.rest())) }
                }
                (crate::metadata::update::SCALE, id) => Self::Scale { id, scale: f64::from_bits(input.u64()?) },
                _ => return None,
            },
            _ => return None,
        })
    }

    pub fn append(&self, out: &mut Vec<u8>) {
        let mut add =
            |kind, fill: &dyn Fn(&mut Vec<u8>) -> &mut Vec<u8>| record::append(out, kind, 0, |out| _ = fill(out));
        match self {
            Self::Threads(threads) => add(kind::THREAD_MAP, &|out| {
                let name = |name: &str| name.bytes().take(15).collect::<Vec<u8>>();
                threads.iter().fold(out.put_u64(threads.len() as u64), |out, (tid, comm)| {
                    out.put_u64(i64::from(*tid as i32) as u64).put_padded(&name(comm), 16)
                })
            }),
            Self::Cpus(cpus) if cpus.is_empty() => {
                add(kind::CPU_MAP, &|out| out.put_u16(0).put_u16(1).put_u16(ANY_CPU))
            }
            Self::Cpus(cpus) => add(kind::CPU_MAP, &|out| {
                cpus.iter().fold(out.put_u16(0).put_u16(cpus.len() as u16), |out, cpu| out.put_u16(*cpu as u16))
            }),
            Self::Config { aggregation, interval_ms, scales } => {
                add(kind::STAT_CONFIG, &|out| {
                    out.put_words(&[3, 0, *aggregation as u64, 1, *interval_ms, 2, (*scales).into()])
                });
            }
            Self::Count { id, cpu, thread, count } => {
                add(kind::STAT, &|out| {
                    out.put_u64(*id).put_u32(*cpu).put_u32(*thread).put_words(&[
                        count.value,
                        count.enabled,
                        count.running,
                    ])
                });
            }
            Self::Round { is_final, elapsed_ns } => {
                add(kind::STAT_ROUND, &|out| out.put_words(&[(*is_final).into(), *elapsed_ns]))
            }
            Self::Unit { id, unit } => add(kind::EVENT_UPDATE, &|out| {
                out.put_words(&[crate::metadata::update::UNIT, *id]).put_c_string(unit.as_bytes())
            }),
            Self::Scale { id, scale } => {
                add(kind::EVENT_UPDATE, &|out| out.put_words(&[crate::metadata::update::SCALE, *id, scale.to_bits()]))
            }
        }
    }
}

/// A list, a mask or a range.
fn parse_cpus(input: &mut Cursor) -> Option<Vec<u32>> {
    let cpus: Vec<u16> = match input.u16()? {
        0 => (0..input.u16()?).map(|_| input.u16()).collect::<Option<_>>()?,
        1 => {
            let (count, word_size) = (input.u16()?, input.u16()?);
            let mask = input
                .take(if word_size == 8 { 4 } else { 0 })
                .and(input.take(u64::from(count) * u64::from(word_size)))?;
            (0..ANY_CPU)
                .filter(|cpu| mask.get(usize::from(cpu / 8)).is_some_and(|byte| byte >> (cpu % 8) & 1 == 1))
                .collect()
        }
        _ => (input.take(2).and(input.u16())?..=input.u16()?).collect(),
    };
    Some(cpus.into_iter().filter(|cpu| *cpu != ANY_CPU).map(u32::from).collect())
}
