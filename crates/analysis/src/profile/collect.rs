//! Sums samples by context and stack. Nothing is named yet: stacks are lists of sites.

use super::dimension::Subject;
use super::sum_index::SumIndex;
use super::{Context, Dimension, Profile, Sum, Weight};
use crate::Analysis;
use crate::feed::Batch;
use crate::module::Detail;
use crate::selection::Selection;
use crate::stack::{Mode, Resolver};
use foldhash::HashMap;
use foldhash::fast::FixedState;
use oxperf_base::Result;
use oxperf_format::tracepoint::Format;
use std::hash::BuildHasher;

/// What a profile is to tell apart.
#[derive(Clone, Default)]
pub struct Request {
    pub stacks: bool,
    pub detail: Detail,
    pub dimensions: Vec<Dimension>,
    pub selection: Selection,
    pub weighting: Weighting,
    /// By event, for the dimensions that read tracepoints.
    pub formats: Vec<Option<Format>>,
}

/// What a sum's period counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Weighting {
    #[default]
    Period,
    MemoryLatency,
    /// Each branch of each sample counts once.
    Branches,
}

/// One worker's sums.
#[derive(Clone, Default)]
pub struct Collector {
    pub(super) contexts: Vec<Context>,
    pub(super) sums: Vec<Sum>,
    pub(super) stacks: Vec<u32>,
    context_indices: HashMap<Context, u32>,
    sum_indices: SumIndex,
    /// By site: the last sum without a stack that had it, which the next such sample most likely belongs to.
    last_of_leaf: Vec<u32>,
    /// The samples of one batch, and their stacks.
    pending: Vec<Pending>,
    pending_stacks: Vec<u32>,
}

/// A sample that is not yet in a sum. Finding its site and its sum mostly misses the cache, and in short loops of their own
/// the processor waits for several misses at once.
#[derive(Clone, Copy)]
struct Pending {
    sum: Sum,
    task: u32,
    mode: Mode,
    address: u64,
    time: u64,
    hash: u32,
}

fn hash_of(sum: &Sum, stack: &[u32]) -> u32 {
    FixedState::default().hash_one((sum.context, sum.leaf, sum.event, stack)) as u32
}

impl Collector {
    pub fn add_batch(&mut self, request: &Request, resolver: &mut Resolver, batch: &Batch) {
        self.decode(request, resolver, batch);
        let (mut pending, mut stacks) = (std::mem::take(&mut self.pending), std::mem::take(&mut self.pending_stacks));
        for Pending { sum, task, mode, address, time, .. } in &mut pending {
            sum.leaf = resolver.site(&batch.tasks[*task as usize], *mode, *address, false, *time);
        }
        if stacks.is_empty() {
            pending.drain(..).for_each(|sample| self.add_without_stack(sample.sum));
        }
        pending.iter_mut().for_each(|Pending { sum, hash, .. }| *hash = hash_of(sum, &stacks[sum.stack_range()]));
        self.sum_indices.fetch(pending.iter().map(|sample| sample.hash));
        pending.drain(..).for_each(|Pending { sum, hash, .. }| _ = self.add(sum, &stacks[sum.stack_range()], hash));
        stacks.clear();
        (self.pending, self.pending_stacks) = (pending, stacks);
    }

    fn decode(&mut self, request: &Request, resolver: &mut Resolver, batch: &Batch) {
        // Without dimensions a context depends on the task alone.
        let mut task_contexts = vec![None; batch.tasks.len()];
        for item in batch.items.iter().filter(|item| item.is_sample) {
            let Some(observation) = batch.observe(item) else {
                resolver.unreadable += 1;
                continue;
            };
            if !request.selection.counts(&observation) {
                continue;
            }
            let format = request.formats.get(usize::from(item.event)).and_then(Option::as_ref);
            let mut subject = Subject { observation: &observation, batch, branch: None, format };
            let period = match request.weighting {
                Weighting::Period => observation.sample.period,
                Weighting::MemoryLatency => observation.weight().max(1),
                Weighting::Branches => 1,
            };
            let sum = Sum {
                weight: Weight { samples: 1, period },
                context: 0,
                leaf: 0,
                stack_start: self.pending_stacks.len() as u32,
                stack_length: 0,
                event: item.event,
            };
            let (sample, mode) = (&observation.sample, Mode::of(observation.misc));
            let pending =
                |sum| Pending { sum, task: item.task, mode, address: sample.ip.0, time: sample.origin.time.0, hash: 0 };
            if request.weighting == Weighting::Branches {
                for branch in observation.sample.branch_stack() {
                    subject.branch = Some(branch);
                    let context = self.context(request, &subject, resolver);
                    self.pending.push(pending(Sum { context, ..sum }));
                }
                continue;
            }
            let known = task_contexts[item.task as usize].filter(|_| request.dimensions.is_empty());
            let context = known.unwrap_or_else(|| self.context(request, &subject, resolver));
            task_contexts[item.task as usize] = Some(context);
            if request.stacks {
                resolver.resolve_stack(&observation);
                self.pending_stacks.extend(resolver.frames.iter().map(|frame| frame.site));
            }
            let stack_length = (self.pending_stacks.len() - sum.stack_start as usize) as u16;
            self.pending.push(pending(Sum { context, stack_length, ..sum }));
        }
    }

    fn context(&mut self, request: &Request, subject: &Subject, resolver: &mut Resolver) -> u32 {
        let task = subject.observation.task;
        let values =
            request.dimensions.iter().map(|dimension| dimension.value(subject, resolver, request.detail)).collect();
        self.intern(Context {
            pid: task.pid,
            tid: task.tid,
            comm: task.comm.clone(),
            comm_serial: task.comm_serial,
            values,
        })
    }

    fn intern(&mut self, context: Context) -> u32 {
        *self.context_indices.entry(context).or_insert_with_key(|context| {
            self.contexts.push(context.clone());
            self.contexts.len() as u32 - 1
        })
    }

    fn add_without_stack(&mut self, sum: Sum) {
        let leaf = sum.leaf as usize;
        match self.last_of_leaf.get(leaf).and_then(|index| self.sums.get_mut(*index as usize)) {
            Some(last) if (last.context, last.event) == (sum.context, sum.event) => last.weight += sum.weight,
            _ => {
                self.last_of_leaf.resize(self.last_of_leaf.len().max(leaf + 1), u32::MAX);
                self.last_of_leaf[leaf] = self.add(sum, &[], hash_of(&sum, &[]));
            }
        }
    }

    /// Gives the index of the sum that it has joined.
    #[inline]
    fn add(&mut self, sum: Sum, stack: &[u32], hash: u32) -> u32 {
        let key = |sum: &Sum| (sum.context, sum.leaf, sum.event);
        let is_same = |index: u32| {
            let known = &self.sums[index as usize];
            key(known) == key(&sum) && self.stacks[known.stack_range()] == *stack
        };
        let next = self.sums.len() as u32;
        if let Some(known) = self.sum_indices.find_or_insert(hash, next, is_same) {
            self.sums[known as usize].weight += sum.weight;
            return known;
        }
        self.sums.push(Sum { stack_start: self.stacks.len() as u32, ..sum });
        self.stacks.extend_from_slice(stack);
        next
    }

    /// Shrinks every sum by an eighth, and forgets those that come to nothing, so that old samples fade.
    pub fn decay(&mut self) {
        let old = std::mem::take(self);
        let mut totals = HashMap::<u16, Weight>::default();
        old.sums.iter().for_each(|sum| *totals.entry(sum.event).or_default() += sum.weight);
        for sum in &old.sums {
            let [samples, period] = [sum.weight.samples, sum.weight.period].map(|amount| amount - amount.div_ceil(8));
            let typical = totals[&sum.event].period / totals[&sum.event].samples.max(1);
            if period > typical / 8 {
                let (context, stack) =
                    (self.intern(old.contexts[sum.context as usize].clone()), &old.stacks[sum.stack_range()]);
                let faded = Sum { weight: Weight { samples: samples.max(1), period }, context, ..*sum };
                self.add(faded, stack, hash_of(&faded, stack));
            }
        }
    }

    /// Frees what only collecting needs.
    pub(super) fn close(&mut self) {
        (self.context_indices, self.sum_indices) = Default::default();
    }
}

impl Profile {
    /// Reads the whole recording.
    pub fn collect(analysis: &Analysis, request: &Request) -> Result<Self> {
        let collectors = analysis.run(Collector::default, |collector, resolver, batch| {
            collector.add_batch(request, resolver, batch);
            analysis.sites.open_modules(request.detail);
        })?;
        Self::from_collectors(analysis, request, collectors)
    }
}
