//! The cache lines that cores take from each other, and who accesses which of their bytes.

mod tally;

pub use tally::{ByDistance, Tally};

use super::histogram::Occurrence;
use crate::code::ModuleId;
use crate::data::Owner;
use crate::profile::{Context, FrameId, Profile, SumId};
use crate::sums::{Access, Dimension, Value};
use foldhash::HashMap;
use oxperf_base::{Address, Cpu, Pid, Tid};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Lines with less than one in so many of the contended loads are left out, unless all are asked for.
const LEAST_SHARE: u64 = 2000;

/// The loads that lines are ranked by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contention {
    /// Those of a line that another core had modified.
    AnyHitm,
    /// The same within a node.
    LocalHitm,
    /// The same between nodes.
    RemoteHitm,
    /// Those that another core served, which is all that Arm's cores tell.
    Peer,
}

impl Contention {
    /// How many of them some accesses have.
    pub fn of(self, tally: &Tally) -> u64 {
        match self {
            Self::AnyHitm => tally.hitm.total(),
            Self::LocalHitm => tally.hitm.local,
            Self::RemoteHitm => tally.hitm.remote,
            Self::Peer => tally.peer.total(),
        }
    }
}

/// What tells apart the accesses to one offset of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coalescing {
    /// Their process.
    Process,
    /// Their thread.
    Thread,
    /// Their instruction.
    Instruction,
    /// The module of that.
    Module,
}

/// What to find.
#[derive(Clone, Debug)]
pub struct SharingQuery {
    /// What lines are ranked by.
    pub contention: Contention,
    /// What tells rows apart, besides their offset.
    pub coalescing: Vec<Coalescing>,
    /// In bytes; a power of two.
    pub line_size: u64,
    /// Whether lines with little or no contention are kept.
    pub shows_all: bool,
}

/// Some accesses, and where they went.
#[derive(Clone, Default)]
pub struct Accesses {
    /// How they were served.
    pub tally: Tally,
    /// The distinct ones.
    pub physical_addresses: BTreeSet<u64>,
}

impl Accesses {
    fn add(&mut self, access: &Access, samples: u64) {
        self.tally.add(access, samples);
        self.physical_addresses.extend(Some(access.physical_address).filter(|address| *address != 0));
    }
}

/// The accesses to one offset of a line that agree in all that the query tells apart.
pub struct OffsetRow<'a> {
    /// Into the line.
    pub offset: u64,
    /// One of them, which is the same in every run.
    pub example: &'a Access,
    /// The thread of that.
    pub context: &'a Context,
    /// The instruction of that.
    pub frame: FrameId,
    /// All of them.
    pub accesses: Accesses,
    /// By the CPU that they ran on.
    pub by_cpu: BTreeMap<Cpu, Tally>,
    /// For a call graph.
    pub occurrences: Vec<Occurrence>,
}

/// A line that is contended.
pub struct SharedLine<'a> {
    /// Its lowest in any process.
    pub address: Address,
    /// All that went to it.
    pub accesses: Accesses,
    /// Those that contend or store, by offset.
    pub rows: Vec<OffsetRow<'a>>,
}

/// The answer to a query.
pub struct Sharing<'a> {
    /// Of the whole recording.
    pub all: Tally,
    /// Of the lines that had any load from another core.
    pub shared: Tally,
    /// How many those are.
    pub shared_lines: usize,
    /// The most contended first.
    pub lines: Vec<SharedLine<'a>>,
}

/// One sum of a profile.
#[derive(Clone, Copy)]
struct Sampled<'a> {
    access: &'a Access,
    context: &'a Context,
    frame: FrameId,
    sum: SumId,
    samples: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    offset: u64,
    pid: Option<Pid>,
    tid: Option<Tid>,
    frame: Option<FrameId>,
    module: Option<ModuleId>,
}

impl SharingQuery {
    /// `profile` has [`Dimension::Access`].
    pub fn answer<'a>(&self, profile: &'a Profile) -> Sharing<'a> {
        let mut sharing =
            Sharing { all: Tally::default(), shared: Tally::default(), shared_lines: 0, lines: Vec::new() };
        let mut by_line = HashMap::<(Owner, u64), Vec<Sampled>>::default();
        for (id, sum) in (0..).map(SumId).zip(&profile.sums) {
            let Some(Value::Access(access)) = profile.value(sum.context, &Dimension::Access) else { continue };
            let samples = sum.weight.samples;
            sharing.all.add(access, samples);
            if access.address != Address(0) {
                let (owner, position) = access.identity;
                let sampled = Sampled { access, context: profile.context(sum), frame: sum.leaf, sum: id, samples };
                by_line.entry((owner, position / self.line_size)).or_default().push(sampled);
            }
        }
        let least = if self.shows_all { 0 } else { self.contention.of(&sharing.all).div_ceil(LEAST_SHARE).max(1) };
        let mut lines = Vec::new();
        for (key, sampled) in by_line {
            let mut tally = Tally::default();
            for Sampled { access, samples, .. } in &sampled {
                tally.add(access, *samples);
            }
            if tally.hitm.total() + tally.peer.total() > 0 {
                sharing.shared_lines += 1;
                for Sampled { access, samples, .. } in &sampled {
                    sharing.shared.add(access, *samples);
                }
            }
            if self.contention.of(&tally) >= least {
                lines.push((key, self.line(sampled, profile)));
            }
        }
        lines.sort_by_key(|(key, line)| (Reverse(self.contention.of(&line.accesses.tally)), line.address, *key));
        sharing.lines = lines.into_iter().map(|(_, line)| line).collect();
        sharing
    }

    fn row_key(&self, sampled: &Sampled, profile: &Profile) -> RowKey {
        let tells = |coalescing| self.coalescing.contains(&coalescing);
        RowKey {
            offset: sampled.access.address.0 % self.line_size,
            pid: tells(Coalescing::Process).then_some(sampled.context.pid),
            tid: tells(Coalescing::Thread).then_some(sampled.context.tid),
            frame: tells(Coalescing::Instruction).then_some(sampled.frame),
            module: tells(Coalescing::Module).then(|| profile.frame(sampled.frame).site.module.id),
        }
    }

    /// `sampled` is not empty.
    fn line<'a>(&self, mut sampled: Vec<Sampled<'a>>, profile: &Profile) -> SharedLine<'a> {
        sampled.sort_by_key(|sampled| (sampled.access, sampled.context, sampled.frame));
        let address = Address(sampled[0].access.address.0 / self.line_size * self.line_size);
        let mut accesses = Accesses::default();
        let mut rows = BTreeMap::new();
        for one in &sampled {
            let Sampled { access, context, frame, sum, samples } = *one;
            let row = rows.entry(self.row_key(one, profile)).or_insert_with_key(|key| OffsetRow {
                offset: key.offset,
                example: access,
                context,
                frame,
                accesses: Accesses::default(),
                by_cpu: BTreeMap::new(),
                occurrences: Vec::new(),
            });
            accesses.add(access, samples);
            row.accesses.add(access, samples);
            row.by_cpu.entry(access.cpu).or_default().add(access, samples);
            row.occurrences.push(Occurrence::as_leaf(sum));
        }
        let is_shown = |row: &OffsetRow| self.contention.of(&row.accesses.tally) + row.accesses.tally.stores > 0;
        SharedLine { address, accesses, rows: rows.into_values().filter(is_shown).collect() }
    }
}
