//! Recordings of any size in any one dimension, which no program at hand would give.

use std::path::Path;

use anyhow::{Context, Result};

use super::rig::Rig;

const BASE: u64 = 0x5500_0000_0000;
const JIT_BASE: u64 = 0x7000_0000_0000;
const FIRST_PID: u64 = 5_000_000;
const PERIOD: u64 = 1_000_000;
const SAMPLES_OF_RING_IN_ROUND: u64 = 50;
const HEADER_SIZE: u64 = 104;
const ATTR_SIZE: u64 = 128;
/// Identifier, address, thread, time, callchain, CPU, period and cgroup.
const SAMPLE_TYPE: u64 = 1 << 16 | 1 | 1 << 1 | 1 << 2 | 1 << 5 | 1 << 7 | 1 << 8 | 1 << 21;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const USER_MODE: u16 = 2;
const EXEC: u16 = 1 << 13;
const USER_CONTEXT: u64 = -512i64 as u64;

mod kind {
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const CGROUP: u32 = 19;
    pub const FINISHED_ROUND: u32 = 68;
}

/// How many it has of each. Mappings, processes, threads and cgroups appear one after another, between the samples.
#[derive(Clone, Copy)]
pub struct Shape {
    pub samples: u64,
    /// Of generated code.
    pub mappings: u64,
    pub processes: u64,
    pub threads: u64,
    pub events: u64,
    pub stacks: u64,
    pub depth: u64,
    pub cpus: u64,
    pub cgroups: u64,
}

impl Shape {
    pub const PLAIN: Self = Self {
        samples: 0,
        mappings: 0,
        processes: 1,
        threads: 1,
        events: 1,
        stacks: 1000,
        depth: 8,
        cpus: 1,
        cgroups: 1,
    };
}

/// The program whose functions the stacks have.
pub struct Program {
    path: String,
    functions: Vec<u64>,
}

impl Program {
    pub fn layers(rig: &Rig) -> Result<Self> {
        let addresses = rig.shell("nm layers | awk '$3 ~ /^f[0-9]+_/ { print $1 }'")?;
        let functions = addresses.lines().map(|line| u64::from_str_radix(line, 16)).collect::<Result<_, _>>()?;
        Ok(Self { path: rig.folder.join("layers").display().to_string(), functions })
    }

    /// Its frames look random, and depend only on its number.
    fn stack(&self, number: u64, depth: u64) -> impl Iterator<Item = u64> {
        let next = |seed: &u64| Some(seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
        let seeds = std::iter::successors(Some(number), next).skip(2).take(depth as usize);
        seeds.map(|seed| BASE + self.functions[(seed >> 33) as usize % self.functions.len()] + 20)
    }
}

/// Terminated, and padded with zeros.
fn words_of(text: &str) -> Vec<u64> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((bytes.len() + 1).next_multiple_of(8), 0);
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

fn pair(first: u64, second: u64) -> u64 {
    first | second << 32
}

/// Whose record it is.
#[derive(Clone, Copy)]
struct Origin {
    pid: u64,
    tid: u64,
    time: u64,
    cpu: u64,
}

struct Records<'a> {
    shape: Shape,
    program: &'a Program,
    words: Vec<u64>,
}

impl Records<'_> {
    fn add(&mut self, kind: u32, misc: u16, body: &[&[u64]]) {
        let size = 8 + 8 * body.iter().map(|part| part.len() as u64).sum::<u64>();
        self.words.push(u64::from(kind) | u64::from(misc) << 32 | size << 48);
        self.words.extend(body.concat());
    }

    fn note(&mut self, kind: u32, misc: u16, Origin { pid, tid, time, cpu }: Origin, fields: &[u64], text: &[u64]) {
        self.add(kind, misc, &[fields, text, &[pair(pid, tid), time, cpu, 1]]);
    }

    fn map(&mut self, origin: Origin, start: u64, length: u64, path: &str) {
        const READ_AND_EXECUTE: u64 = 5;
        const PRIVATE: u64 = 2;
        let fields = [pair(origin.pid, origin.tid), start, length, 0, 0, 0, 0, pair(READ_AND_EXECUTE, PRIVATE)];
        self.note(kind::MMAP2, USER_MODE, origin, &fields, &words_of(path));
    }

    fn start_thread(&mut self, origin: Origin) {
        let Origin { pid, tid, time, .. } = origin;
        let parent = if pid == tid { FIRST_PID - 1 } else { pid };
        self.note(kind::FORK, 0, origin, &[pair(pid, parent), pair(tid, parent), time], &[]);
        let name = words_of(&format!("task{}", tid - FIRST_PID));
        self.note(kind::COMM, if pid == tid { EXEC } else { 0 }, origin, &[pair(pid, tid)], &name);
        if pid == tid {
            self.map(origin, BASE, 16 << 20, &self.program.path.clone());
        }
    }

    /// The sample with some number, after the records that it needs.
    fn add_sample(&mut self, number: u64) {
        let shape = self.shape;
        let turn_among = |count: u64| number * count / shape.samples;
        let is_first_of_turn = |count: u64| number == 0 || (number - 1) * count / shape.samples != turn_among(count);
        let pid = FIRST_PID + turn_among(shape.processes);
        let tid = pid + turn_among(shape.threads);
        let origin = Origin { pid, tid, time: (1000 + number) * PERIOD, cpu: number % shape.cpus };
        if is_first_of_turn(shape.processes) && number > 0 {
            self.note(kind::EXIT, 0, origin, &[pair(pid - 1, 1), pair(pid - 1, 1), origin.time], &[]);
        }
        if is_first_of_turn(shape.processes) || is_first_of_turn(shape.threads) {
            self.start_thread(origin);
        }
        let cgroup = 1 + turn_among(shape.cgroups);
        if is_first_of_turn(shape.cgroups) {
            self.note(kind::CGROUP, 0, origin, &[cgroup], &words_of(&format!("/services/{cgroup}")));
        }
        let mut stack: Vec<u64> = self.program.stack(number % shape.stacks, shape.depth).collect();
        if shape.mappings > 0 && is_first_of_turn(shape.mappings) {
            // Each is below the last, as the kernel places them.
            stack[0] = JIT_BASE - turn_among(shape.mappings) * 8192;
            self.map(origin, stack[0], 4096, "//anon");
        }
        let head = [1 + number % shape.events, stack[0], pair(pid, tid), origin.time, origin.cpu, PERIOD];
        self.add(kind::SAMPLE, USER_MODE, &[&head, &[1 + shape.depth, USER_CONTEXT], &stack, &[cgroup]]);
    }

    /// A round has the samples of each CPU in turn.
    fn add_rounds(&mut self) {
        let Shape { samples, cpus, .. } = self.shape;
        let round = cpus * SAMPLES_OF_RING_IN_ROUND;
        for first in (0..samples).step_by(round as usize) {
            for cpu in 0..cpus {
                for number in (first + cpu..samples.min(first + round)).step_by(cpus as usize) {
                    self.add_sample(number);
                }
            }
            self.add(kind::FINISHED_ROUND, 0, &[]);
        }
    }
}

/// The first is a clock, and the others are raw events, which readers name by their numbers.
fn attr_of(event: u64, ids_offset: u64) -> Vec<u64> {
    const SOFTWARE: u64 = 1;
    const RAW: u64 = 4;
    let kind = if event == 0 { SOFTWARE } else { RAW };
    let mut words = vec![pair(kind, ATTR_SIZE), event, PERIOD, SAMPLE_TYPE, 0, SAMPLE_ID_ALL];
    words.resize(ATTR_SIZE as usize / 8, 0);
    words.extend([ids_offset + 8 * event, 8]);
    words
}

pub fn write(shape: Shape, program: &Program, path: &Path) -> Result<()> {
    let mut records = Records { shape, program, words: Vec::new() };
    records.add_rounds();
    let attrs_size = shape.events * (ATTR_SIZE + 16);
    let attrs_offset = HEADER_SIZE + 8 * shape.events;
    let mut words = vec![u64::from_le_bytes(*b"PERFILE2"), HEADER_SIZE, ATTR_SIZE + 16, attrs_offset, attrs_size];
    words.extend([attrs_offset + attrs_size, 8 * records.words.len() as u64]);
    words.resize(HEADER_SIZE as usize / 8, 0);
    words.extend(1..=shape.events);
    words.extend((0..shape.events).flat_map(|event| attr_of(event, HEADER_SIZE)));
    let bytes: Vec<u8> = words.iter().chain(&records.words).flat_map(|word| word.to_le_bytes()).collect();
    std::fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
}
