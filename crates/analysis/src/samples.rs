//! The samples of a profile one by one: for each thread a table in columns, in the order of time.

use crate::Analysis;
use crate::feed::{Batch, is_made_up, time_of_wait};
use crate::profile::{Context, Profile, SumId, Waiting};
use crate::selection::Selection;
use crate::sums::{Collector, ListedSample, ProfileRequest};
use oxperf_base::{Nanos, Pid, Result, Tid};
use oxperf_format::metadata::EventIndex;
use std::ops::Range;
use std::sync::Arc;

/// One row of a table.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// When it was taken, or when its wait ended.
    pub time: Nanos,
    /// What it counts for.
    pub period: u64,
    /// Has its stack.
    pub sum: SumId,
    /// What was sampled.
    pub event: EventIndex,
    /// `None` unless it is a wait.
    pub waiting: Option<Waiting>,
}

impl Sample {
    /// When its wait began and ended, if it is one and that is known.
    #[inline]
    pub fn wait(&self) -> Option<Range<Nanos>> {
        self.waiting.and_then(|_| time_of_wait(self.time, Nanos(self.period)))
    }

    /// Whether its time says when it happened.
    #[inline]
    pub fn has_place(&self) -> bool {
        self.waiting.is_none() || !is_made_up(self.time)
    }

    /// What it counts for in a range, or in all time, as in [`crate::selection::Selection::counted`].
    #[inline]
    pub fn period_in(&self, range: Option<&Range<Nanos>>) -> Option<u64> {
        let Some(range) = range else { return Some(self.period) };
        match self.wait() {
            Some(wait) => Some((wait.end.min(range.end) - wait.start.max(range.start)).0).filter(|length| *length > 0),
            None => (range.contains(&self.time) && self.has_place()).then_some(self.period),
        }
    }
}

/// A thread's samples.
pub struct ThreadSamples {
    /// Its process.
    pub pid: Pid,
    /// Its id.
    pub tid: Tid,
    /// The last that it had.
    pub name: Arc<str>,
    times: Vec<Nanos>,
    periods: Vec<u64>,
    sums: Vec<SumId>,
    events: Vec<EventIndex>,
}

impl ThreadSamples {
    fn new(last: &Context, mut listed: Vec<ListedSample>) -> Self {
        // Each worker's are in order already, which this sort makes use of.
        listed.sort_by_key(|sample| (sample.time, sample.event));
        Self {
            pid: last.pid,
            tid: last.tid,
            name: last.comm.clone(),
            times: listed.iter().map(|sample| sample.time).collect(),
            periods: listed.iter().map(|sample| sample.period).collect(),
            sums: listed.iter().map(|sample| SumId(sample.sum)).collect(),
            events: listed.iter().map(|sample| sample.event).collect(),
        }
    }
}

/// All samples of a profile, whose sums have their stacks.
#[derive(Default)]
pub struct SampleTable {
    /// In the order of their ids.
    pub threads: Vec<ThreadSamples>,
    /// From the first sample, or the beginning of the earliest wait, to just after the last. Empty without times.
    pub span: Range<Nanos>,
    /// By event.
    waiting: Vec<Option<Waiting>>,
}

/// Reads the whole recording, and gives its samples in one list for each worker. `watch` sees each batch.
fn collect_lists(
    analysis: &Analysis,
    request: &ProfileRequest,
    watch: impl Fn(&Batch) + Sync,
) -> Result<(Profile, Vec<Vec<ListedSample>>)> {
    let mut collectors = analysis.run(Collector::listing_samples, |collector, resolver, batch| {
        watch(batch);
        collector.add_batch(request, resolver, batch);
        analysis.sites.open_modules(request.detail);
    })?;
    let mut lists = Vec::new();
    let mut earlier_sums = 0;
    for collector in &mut collectors {
        let mut listed = collector.listed.take().unwrap_or_default();
        for sample in &mut listed {
            sample.sum += earlier_sums;
        }
        earlier_sums += collector.sum_count() as u32;
        lists.push(listed);
    }
    Ok((Profile::from_collectors(analysis, request, collectors)?, lists))
}

/// The samples of a profile in no order, for an export that has an order of its own.
#[derive(Default)]
pub struct SampleList(Vec<Vec<ListedSample>>);

impl SampleList {
    /// Reads the whole recording.
    pub fn collect(analysis: &Analysis, request: &ProfileRequest) -> Result<(Profile, Self)> {
        let (profile, lists) = collect_lists(analysis, request, |_| {})?;
        Ok((profile, Self(lists)))
    }

    /// Does [`Profile::retain`] to its profile, and the same to itself.
    pub fn retain(&mut self, profile: &mut Profile, selection: &Selection) {
        let is_shown = profile.shown_by(selection);
        let mut places = 0..;
        let new_places: Vec<Option<u32>> =
            profile.sums.iter().map(|sum| if is_shown(sum) { places.next() } else { None }).collect();
        for list in &mut self.0 {
            let moved = |sample: ListedSample| Some(ListedSample { sum: new_places[sample.sum as usize]?, ..sample });
            *list = std::mem::take(list).into_iter().filter_map(moved).collect();
        }
        profile.retain(selection);
    }

    /// Frees its memory as it goes.
    pub fn into_samples(self) -> impl Iterator<Item = ListedSample> {
        self.0.into_iter().flatten()
    }
}

impl SampleTable {
    /// Reads the whole recording, into both shapes.
    pub fn collect(analysis: &Analysis, request: &ProfileRequest) -> Result<(Profile, Self)> {
        Self::collect_watching(analysis, request, |_| {})
    }

    /// The same, showing each batch to `watch` as well, in no order.
    pub(crate) fn collect_watching(
        analysis: &Analysis,
        request: &ProfileRequest,
        watch: impl Fn(&Batch) + Sync,
    ) -> Result<(Profile, Self)> {
        let (profile, lists) = collect_lists(analysis, request, watch)?;
        let table = Self::new(&profile, lists);
        Ok((profile, table))
    }

    /// The samples' sums are the profile's.
    pub(crate) fn new(profile: &Profile, lists: Vec<Vec<ListedSample>>) -> Self {
        let threads: Vec<&Context> = profile.last_contexts().into_values().collect();
        let place_of = |context: &Context| threads.partition_point(|thread| thread.tid < context.tid) as u32;
        let by_context: Vec<u32> = profile.contexts.iter().map(place_of).collect();
        let by_sum: Vec<u32> = profile.sums.iter().map(|sum| by_context[sum.context.index()]).collect();
        let mut by_thread = vec![Vec::new(); threads.len()];
        for sample in lists.into_iter().flatten() {
            by_thread[by_sum[sample.sum as usize] as usize].push(sample);
        }
        let sampled = threads.into_iter().zip(by_thread).filter(|(_, listed)| !listed.is_empty());
        let mut table = Self {
            threads: sampled.map(|(last, listed)| ThreadSamples::new(last, listed)).collect(),
            span: Range::default(),
            waiting: (0..profile.totals.len()).map(|event| profile.waiting(EventIndex::at(event))).collect(),
        };
        table.span = table.find_span();
        table
    }

    fn find_span(&self) -> Range<Nanos> {
        let (mut first, mut last) = (Nanos::MAX, Nanos::ZERO);
        for thread in &self.threads {
            for sample in self.samples(thread).filter(|sample| sample.has_place() && sample.time != Nanos::ZERO) {
                first = first.min(sample.wait().map_or(sample.time, |wait| wait.start));
                last = last.max(sample.time);
            }
        }
        if first > last { Range::default() } else { first..last + Nanos(1) }
    }

    /// The rows of one of its threads.
    #[inline]
    pub fn samples<'a>(&'a self, thread: &'a ThreadSamples) -> impl Iterator<Item = Sample> + Clone + 'a {
        let columns = thread.times.iter().zip(&thread.periods).zip(&thread.sums).zip(&thread.events);
        columns.map(|(((&time, &period), &sum), &event)| Sample {
            time,
            period,
            sum,
            event,
            waiting: self.waiting[event.index()],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Recording, fold, with_stacks};

    #[test]
    fn a_list_keeps_the_samples_of_the_sums_that_its_profile_keeps() {
        let recording = Recording::of_stacks(&[("main", 1), ("main;leaf", 2), ("main;work", 3), ("work;leaf", 4)]);
        let (mut profile, mut list) = SampleList::collect(&recording.analysis(1), &with_stacks()).unwrap();
        list.retain(&mut profile, &Selection { symbols: ["leaf".to_owned()].into(), ..Selection::default() });
        let stack_of = |sample: ListedSample| fold(&profile, profile.stack(&profile.sums[sample.sum as usize]));
        let kept: Vec<_> = list.into_samples().map(|sample| (stack_of(sample), sample.period)).collect();
        assert_eq!(kept, [("main;leaf".to_owned(), 2), ("work;leaf".to_owned(), 4)]);
    }
}
