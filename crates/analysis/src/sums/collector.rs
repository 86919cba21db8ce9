//! One worker's sums.

use super::dimension::{Dimension, SampleParts, Value};
use super::quanta::MOST_DIVISIONS;
use super::request::{ProfileRequest, Weighting};
use super::sum::{ContextId, ContextOf, SumOf, SumsOf, Weight};
use super::sum_index::SumIndex;
use crate::feed::{Batch, Observation, TaskIndex};
use crate::stacks::{Mode, Resolver, SiteId};
use crate::timeline::Task;
use foldhash::HashMap;
use foldhash::fast::FixedState;
use oxperf_base::{Address, Nanos};
use oxperf_format::metadata::EventIndex;
use std::hash::BuildHasher;
use std::ops::Range;

type Sum = SumOf<SiteId>;

/// Takes in batches, and keeps one sum for each distinct context and stack.
#[derive(Clone, Default)]
pub struct Collector {
    collected: SumsOf<SiteId>,
    context_ids: HashMap<ContextOf<SiteId>, ContextId>,
    sum_index: SumIndex,
    /// By site: the last sum without a stack that had it, which the next such sample most likely belongs to.
    last_of_leaf: Vec<u32>,
    /// The samples of one batch, and their stacks.
    pending: Vec<Pending>,
    pending_stacks: Vec<SiteId>,
    /// How often its waits cross from one quantum into the next. Past the limit they are only counted.
    pub(crate) divisions: u64,
    /// Each sample of its batches, if it was made by [`Self::listing_samples`].
    pub(crate) listed: Option<Vec<ListedSample>>,
}

/// A sample, and the sum that it has joined.
#[derive(Clone, Copy)]
pub struct ListedSample {
    /// When it was taken, or when the selected part of its wait ended.
    pub time: Nanos,
    /// What it counts for.
    pub period: u64,
    /// The place among the sums of its collector, or later of its profile.
    pub sum: u32,
    /// What was sampled.
    pub event: EventIndex,
}

/// A sample that is not yet in a sum. Finding its site and its sum mostly misses the cache, and in short loops of their
/// own the processor waits for several misses at once.
#[derive(Clone, Copy)]
struct Pending {
    sum: Sum,
    task: TaskIndex,
    /// `None` where the stack was missed, and so there is no address to look up.
    mode: Option<Mode>,
    address: Address,
    time: Nanos,
    counted_at: Nanos,
    hash: u32,
}

fn hash_of(sum: &Sum, stack: &[SiteId]) -> u32 {
    // As bytes the whole stack is hashed at once, rather than site by site.
    let stack = zerocopy::IntoBytes::as_bytes(stack);
    FixedState::default().hash_one((sum.context, sum.leaf, sum.event, stack)) as u32
}

impl Collector {
    /// One that also keeps a list of the samples.
    pub(crate) fn listing_samples() -> Self {
        Self { listed: Some(Vec::new()), ..Self::default() }
    }

    /// How many sums it has.
    pub(crate) fn sum_count(&self) -> usize {
        self.collected.sums.len()
    }

    /// Adds the selected samples of a batch.
    pub fn add_batch(&mut self, request: &ProfileRequest, resolver: &mut Resolver, batch: &Batch) {
        self.decode(request, resolver, batch);
        let mut pending = std::mem::take(&mut self.pending);
        let mut stacks = std::mem::take(&mut self.pending_stacks);
        for Pending { sum, task, mode, address, time, .. } in &mut pending {
            sum.leaf = match *mode {
                Some(mode) => resolver.site(&batch.tasks[task.index()], mode, *address, false, *time),
                None => resolver.no_stack().site,
            };
        }
        if stacks.is_empty() && self.listed.is_none() {
            for sample in &pending {
                self.add_without_stack(sample.sum);
            }
        } else {
            for Pending { sum, hash, .. } in &mut pending {
                *hash = hash_of(sum, &stacks[sum.stack_range()]);
            }
            self.sum_index.fetch(pending.iter().map(|sample| sample.hash));
            for Pending { sum, hash, counted_at: time, .. } in &pending {
                let place = self.add(*sum, &stacks[sum.stack_range()], *hash);
                if let Some(listed) = &mut self.listed {
                    listed.push(ListedSample { time: *time, period: sum.weight.period, sum: place, event: sum.event });
                }
            }
        }
        pending.clear();
        stacks.clear();
        self.pending = pending;
        self.pending_stacks = stacks;
    }

    /// Adds one sample with its stack, whatever is selected. Gives the place of its sum, which it keeps in the profile
    /// of this collector alone.
    pub(crate) fn add_sample(
        &mut self,
        request: &ProfileRequest,
        resolver: &mut Resolver,
        batch: &Batch,
        observation: &Observation,
    ) -> u32 {
        let parts = SampleParts {
            observation,
            batch,
            time: observation.sample.origin.time,
            quantum: request.quantum,
            branch: None,
            format: None,
        };
        let context = self.context(request, &parts, resolver);
        self.add_in_context(context, resolver, observation)
    }

    /// The same, for a caller that knows the values of the dimensions.
    pub(crate) fn add_with_values(
        &mut self,
        values: Box<[Value<SiteId>]>,
        resolver: &mut Resolver,
        observation: &Observation,
    ) {
        let context = self.context_of(observation.task, values);
        self.add_in_context(context, resolver, observation);
    }

    fn add_in_context(&mut self, context: ContextId, resolver: &mut Resolver, observation: &Observation) -> u32 {
        resolver.resolve_stack(observation);
        let stack: Vec<SiteId> = resolver.frames.iter().map(|entry| entry.site).collect();
        let sum = Sum {
            weight: Weight { samples: 1, period: observation.sample.period },
            context,
            leaf: resolver.leaf(observation).site,
            stack_start: 0,
            stack_length: stack.len() as u16,
            event: observation.item.event,
        };
        self.add(sum, &stack, hash_of(&sum, &stack))
    }

    /// Fills `pending`, all but the leaves and the hashes.
    fn decode(&mut self, request: &ProfileRequest, resolver: &mut Resolver, batch: &Batch) {
        // Without dimensions a context depends on the task alone.
        let mut task_contexts = vec![None; batch.tasks.len()];
        let divides_waits = request.weighting == Weighting::Period && request.dimensions.contains(&Dimension::Quantum);
        let mut room = None;
        for item in &batch.items {
            let Some(observation) = batch.observe_into(item, &mut room) else { continue };
            let Some(counted) = request.selection.counted(observation) else { continue };
            let sample = &observation.sample;
            let format = request.formats.get(item.event.index()).and_then(Option::as_ref);
            let mut parts =
                SampleParts { observation, batch, time: counted.time, quantum: request.quantum, branch: None, format };
            let period = match request.weighting {
                Weighting::Period => counted.period,
                Weighting::MemoryLatency => observation.weight().max(1),
                Weighting::Branches => 1,
            };
            let stack_start = self.pending_stacks.len();
            let address = resolver.leaf_address(observation);
            let pending = |context, stack_length| Pending {
                sum: Sum {
                    weight: Weight { samples: 1, period },
                    context,
                    leaf: SiteId::default(),
                    stack_start: stack_start as u32,
                    stack_length,
                    event: item.event,
                },
                task: item.task,
                mode: (!observation.lacks_stack()).then(|| Mode::of(observation.misc)),
                address,
                time: sample.origin.time,
                counted_at: counted.time,
                hash: 0,
            };
            if request.weighting == Weighting::Branches {
                for branch in sample.branch_stack() {
                    parts.branch = Some(branch);
                    let context = self.context(request, &parts, resolver);
                    self.pending.push(pending(context, 0));
                }
                continue;
            }
            if request.stacks {
                resolver.resolve_stack(observation);
                self.pending_stacks.extend(resolver.frames.iter().map(|entry| entry.site));
            }
            let stack_length = (self.pending_stacks.len() - stack_start) as u16;
            if divides_waits && let Some(wait) = observation.wait() {
                self.divide_wait(wait, pending(ContextId::default(), stack_length), request, parts, resolver);
                continue;
            }
            let context = match task_contexts[item.task.index()] {
                Some(known) if request.dimensions.is_empty() => known,
                _ => self.context(request, &parts, resolver),
            };
            task_contexts[item.task.index()] = Some(context);
            self.pending.push(pending(context, stack_length));
        }
    }

    /// Adds a piece like `whole` for each quantum. Only the last counts as a sample, so that their number stays true.
    fn divide_wait(
        &mut self,
        wait: Range<Nanos>,
        whole: Pending,
        request: &ProfileRequest,
        parts: SampleParts,
        resolver: &mut Resolver,
    ) {
        for selected in request.selection.times.parts_of(wait) {
            self.divisions = self.divisions.saturating_add(request.quantum.divisions(&selected));
            if self.divisions > MOST_DIVISIONS {
                continue;
            }
            for piece in request.quantum.divide(selected) {
                let context = self.context(request, &SampleParts { time: piece.start, ..parts }, resolver);
                let weight = Weight { samples: (piece.end == parts.time).into(), period: (piece.end - piece.start).0 };
                self.pending.push(Pending { sum: Sum { weight, context, ..whole.sum }, ..whole });
            }
        }
    }

    fn context(&mut self, request: &ProfileRequest, parts: &SampleParts, resolver: &mut Resolver) -> ContextId {
        let values =
            request.dimensions.iter().map(|dimension| dimension.value(parts, resolver, request.detail)).collect();
        self.context_of(parts.observation.task, values)
    }

    fn context_of(&mut self, task: &Task, values: Box<[Value<SiteId>]>) -> ContextId {
        self.intern(ContextOf {
            pid: task.pid,
            tid: task.tid,
            comm: task.comm.clone(),
            comm_serial: task.comm_serial,
            values,
        })
    }

    fn intern(&mut self, context: ContextOf<SiteId>) -> ContextId {
        *self.context_ids.entry(context).or_insert_with_key(|context| {
            self.collected.contexts.push(context.clone());
            ContextId::at(self.collected.contexts.len() - 1)
        })
    }

    fn add_without_stack(&mut self, sum: Sum) {
        const NO_SUM: u32 = u32::MAX;
        let leaf = sum.leaf.index();
        match self.last_of_leaf.get(leaf).and_then(|index| self.collected.sums.get_mut(*index as usize)) {
            Some(last) if last.context == sum.context && last.event == sum.event => last.weight += sum.weight,
            _ => {
                self.last_of_leaf.resize(self.last_of_leaf.len().max(leaf + 1), NO_SUM);
                self.last_of_leaf[leaf] = self.add(sum, &[], hash_of(&sum, &[]));
            }
        }
    }

    /// Gives the index of the sum that it has joined.
    #[inline]
    fn add(&mut self, sum: Sum, stack: &[SiteId], hash: u32) -> u32 {
        let SumsOf { sums, stacks, .. } = &mut self.collected;
        let key = |sum: &Sum| (sum.context, sum.leaf, sum.event);
        let bytes = zerocopy::IntoBytes::as_bytes;
        let is_same = |index: u32| {
            let known = &sums[index as usize];
            key(known) == key(&sum) && bytes(&stacks[known.stack_range()]) == bytes(stack)
        };
        let next = sums.len() as u32;
        if let Some(known) = self.sum_index.find_or_insert(hash, next, is_same) {
            sums[known as usize].weight += sum.weight;
            return known;
        }
        sums.push(Sum { stack_start: stacks.len() as u32, ..sum });
        stacks.extend_from_slice(stack);
        next
    }

    /// Shrinks every sum by an eighth, and forgets those that come to nothing, so that old samples fade.
    pub fn decay(&mut self) {
        let old = std::mem::take(self).collected;
        let mut totals = HashMap::<EventIndex, Weight>::default();
        for sum in &old.sums {
            *totals.entry(sum.event).or_default() += sum.weight;
        }
        let shrunk = |amount: u64| amount - amount.div_ceil(8);
        for sum in &old.sums {
            let weight = Weight { samples: shrunk(sum.weight.samples).max(1), period: shrunk(sum.weight.period) };
            let typical_period = totals[&sum.event].period / totals[&sum.event].samples.max(1);
            if weight.period > typical_period / 8 {
                let context = self.intern(old.contexts[sum.context.index()].clone());
                let faded = Sum { weight, context, ..*sum };
                let stack = &old.stacks[sum.stack_range()];
                self.add(faded, stack, hash_of(&faded, stack));
            }
        }
    }

    /// Frees what only collecting needs.
    pub(crate) fn finish(self) -> SumsOf<SiteId> {
        self.collected
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUM: Sum = Sum {
        weight: Weight { samples: 1, period: 1 },
        context: ContextId(0),
        leaf: SiteId(0),
        event: EventIndex(0),
        stack_start: 0,
        stack_length: 1,
    };

    #[test]
    fn stacks_that_differ_in_one_frame_mostly_differ_in_their_hashes() {
        let hashes: foldhash::HashSet<u32> = (0..1000).map(|site| hash_of(&SUM, &[SiteId(1), SiteId(site)])).collect();
        assert!(hashes.len() > 990);
    }

    #[test]
    fn sums_whose_hashes_collide_stay_apart() {
        let mut collector = Collector::default();
        assert_eq!(collector.add(SUM, &[SiteId(1)], 7), 0);
        assert_eq!(collector.add(SUM, &[SiteId(2)], 7), 1);
        assert_eq!(collector.add(Sum { event: EventIndex(1), ..SUM }, &[SiteId(1)], 7), 2);
        assert_eq!(collector.add(SUM, &[SiteId(2)], 7), 1);
    }
}
