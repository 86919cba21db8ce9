//! Sums samples by context and stack. Nothing is named yet: stacks are lists of sites.

use super::dimension::Subject;
use super::{Context, Dimension, Profile, Sum, Weight};
use crate::Analysis;
use crate::feed::Batch;
use crate::module::Detail;
use crate::selection::Selection;
use crate::stack::Resolver;
use foldhash::HashMap;
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use oxperf_format::Result;
use oxperf_format::tracepoint::Format;
use std::hash::{BuildHasher, Hasher};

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
    /// The index of each sum, with its hash so that growing the table need not read the stacks again.
    sum_indices: HashTable<(u32, u32)>,
    /// By site: the last sum without a stack that had it, which the next such sample most likely belongs to.
    last_of_leaf: Vec<u32>,
}

fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Collector {
    pub fn add_batch(&mut self, request: &Request, resolver: &mut Resolver, batch: &Batch) {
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
            let (leaf, stack_start) = (resolver.leaf(&observation).site, self.stacks.len() as u32);
            let period = match request.weighting {
                Weighting::Period => observation.sample.period,
                Weighting::MemoryLatency => observation.weight().max(1),
                Weighting::Branches => 1,
            };
            let sum = Sum {
                weight: Weight { samples: 1, period },
                context: 0,
                leaf,
                stack_start,
                stack_length: 0,
                event: item.event,
            };
            if request.weighting == Weighting::Branches {
                for branch in observation.sample.branch_stack() {
                    subject.branch = Some(branch);
                    let context = self.context(request, &subject, resolver);
                    self.add(Sum { context, ..sum });
                }
                continue;
            }
            let known = task_contexts[item.task as usize].filter(|_| request.dimensions.is_empty());
            let context = known.unwrap_or_else(|| self.context(request, &subject, resolver));
            task_contexts[item.task as usize] = Some(context);
            if !request.stacks {
                self.add_without_stack(Sum { context, ..sum });
                continue;
            }
            resolver.resolve_stack(&observation);
            self.stacks.extend(resolver.frames.iter().map(|frame| frame.site));
            self.add(Sum { context, stack_length: (self.stacks.len() - stack_start as usize) as u16, ..sum });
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
                self.last_of_leaf[leaf] = self.add(sum);
            }
        }
    }

    /// Adds a sum whose stack has just been appended, and takes the stack off again if it is known. Gives its index.
    #[inline]
    fn add(&mut self, sum: Sum) -> u32 {
        let stack_of = |sum: &Sum| &self.stacks[sum.stack_start as usize..][..usize::from(sum.stack_length)];
        let key = |sum: &Sum| (sum.context, sum.leaf, sum.event);
        let mut hasher = FixedState::default().build_hasher();
        std::hash::Hash::hash(&(key(&sum), stack_of(&sum)), &mut hasher);
        let hash = hasher.finish() as u32;
        let is_same = |(index, own_hash): &(u32, u32)| {
            *own_hash == hash
                && key(&self.sums[*index as usize]) == key(&sum)
                && stack_of(&self.sums[*index as usize]).iter().eq(stack_of(&sum))
        };
        match self.sum_indices.find(spread(hash), is_same) {
            Some((index, _)) => {
                self.sums[*index as usize].weight += sum.weight;
                self.stacks.truncate(sum.stack_start as usize);
                *index
            }
            None => {
                self.sum_indices.insert_unique(spread(hash), (self.sums.len() as u32, hash), |(_, hash)| spread(*hash));
                self.sums.push(sum);
                self.sums.len() as u32 - 1
            }
        }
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
                let (context, stack_start) =
                    (self.intern(old.contexts[sum.context as usize].clone()), self.stacks.len() as u32);
                self.stacks.extend(&old.stacks[sum.stack_start as usize..][..usize::from(sum.stack_length)]);
                self.add(Sum { weight: Weight { samples: samples.max(1), period }, context, stack_start, ..*sum });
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
        let collectors = analysis
            .run(Collector::default, |collector, resolver, batch| collector.add_batch(request, resolver, batch))?;
        Self::from_collectors(analysis, request, collectors)
    }
}
