//! One thread's stacks in the order of time.

use super::labels::{LabelId, Step};
use super::slice::Slice;
use crate::samples::{Sample, ThreadSamples};
use oxperf_base::Nanos;
use std::cmp::Reverse;
use std::ops::Range;

/// With more, the narrowest that is drawn is made wider.
const MOST_CALLS: usize = 40_000;

/// A call goes on across a pause of up to so many times the usual one between samples.
const LONGEST_GAP: u64 = 3;
/// It also does while other threads have had a few turns on its CPU.
const LONGEST_PREEMPTION: Nanos = Nanos::from_millis(50);

/// Samples in a row that have one function at one depth, with the same callers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// `None` for a stretch of calls that are too short to draw.
    pub label: Option<LabelId>,
    /// 0 for the outermost.
    pub depth: usize,
    /// Counted from the start of the recording.
    pub time: Range<Nanos>,
    /// Of its samples.
    pub total: u64,
    /// Of those that are its function's own.
    pub own: u64,
}

/// The calls of one thread.
#[derive(Debug, Default)]
pub struct Chart {
    /// Each comes after those that it has called.
    pub calls: Vec<Call>,
    open: Vec<OpenCall>,
    /// By depth: the place of the last stretch of short calls.
    last_blurs: Vec<Option<usize>>,
    shortest: Nanos,
    end: Nanos,
    /// The period of all samples so far.
    total: u64,
}

#[derive(Debug)]
struct OpenCall {
    label: LabelId,
    start: Nanos,
    total_before: u64,
    own: u64,
}

impl Chart {
    /// Ends the open calls from one depth on.
    fn close(&mut self, depth: usize) {
        while self.open.len() > depth
            && let Some(OpenCall { label, start, total_before, own }) = self.open.pop()
        {
            let depth = self.open.len();
            let call = Call { label: Some(label), depth, time: start..self.end, total: self.total - total_before, own };
            self.last_blurs.resize(self.last_blurs.len().max(depth + 1), None);
            if self.end - start >= self.shortest {
                self.calls.push(call);
                self.last_blurs[depth] = None;
                continue;
            }
            match self.last_blurs[depth].map(|place| &mut self.calls[place]) {
                Some(blur) if start - blur.time.end < self.shortest => {
                    blur.time.end = self.end;
                    blur.total += call.total;
                }
                _ => {
                    self.last_blurs[depth] = Some(self.calls.len());
                    self.calls.push(Call { label: None, own: 0, ..call });
                }
            }
        }
    }
}

/// The median time between two samples, among the first thousand.
fn usual_gap(samples: impl Iterator<Item = Sample>) -> Nanos {
    let times: Vec<Nanos> = samples.take(1000).map(|sample| sample.time).collect();
    let mut gaps: Vec<Nanos> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    gaps.sort_unstable();
    gaps.get(gaps.len() / 2).copied().unwrap_or(Nanos(1))
}

impl Slice<'_> {
    /// `None` if there are too many calls that are no shorter than `shortest`.
    fn try_chart(
        &self,
        samples: impl Iterator<Item = Sample> + Clone,
        shown: &Range<Nanos>,
        shortest: Nanos,
    ) -> Option<Chart> {
        let origin = self.current().table.span.start;
        let gap = usual_gap(samples.clone());
        let mut chart = Chart { shortest, ..Chart::default() };
        let longest_pause = Nanos(gap.0.saturating_mul(LONGEST_GAP)).max(LONGEST_PREEMPTION);
        let mut last_sum = None;
        for sample in samples {
            let stack = self.stacks.get(sample.sum.index());
            let Some(period) = sample.period_in(Some(shown)).filter(|_| !stack.steps.is_empty()) else { continue };
            // A sample stands for the time before it.
            let length = if self.measure.is_time { Nanos(sample.period) } else { gap };
            let start = ((sample.time - length).max(shown.start) - origin).max(chart.end);
            // The wall clock has no gaps, though running time is noted only now and then.
            let is_next = self.measure.is_wall_clock || start - chart.end <= longest_pause;
            let frames = &stack.steps[1..];
            let is_kept = |(open, step): &(&OpenCall, &Step)| open.label == self.labels.of(**step);
            let kept = match last_sum.replace(sample.sum) {
                _ if !is_next => 0,
                Some(last) if last == sample.sum => frames.len(),
                _ => chart.open.iter().zip(frames).take_while(is_kept).count(),
            };
            chart.close(kept);
            for step in &frames[kept..] {
                chart.open.push(OpenCall { label: self.labels.of(*step), start, total_before: chart.total, own: 0 });
            }
            let own = &mut chart.open[stack.own_index - 1].own;
            *own = own.saturating_add(period);
            chart.total = chart.total.saturating_add(period);
            chart.end = (sample.time.min(shown.end) - origin).max(start);
            if chart.calls.len() > MOST_CALLS && shortest < shown.end - shown.start {
                return None;
            }
        }
        chart.close(0);
        Some(chart)
    }

    /// The chosen threads of the current recording that have samples in the range, the busiest there first.
    pub fn charted_threads(&self) -> Vec<&ThreadSamples> {
        let recording = self.current();
        let range = self.query.range.as_ref().map(|range| recording.on_clock(range));
        let is_measured = recording.events_of(&self.measure);
        let mut threads = Vec::new();
        for thread in &recording.table.threads {
            let (mut running, mut all) = (0u64, None::<u64>);
            for sample in self.chosen_samples(thread).filter(|sample| is_measured[sample.event.index()]) {
                let Some(period) = sample.period_in(range.as_ref()) else { continue };
                all = Some(all.unwrap_or(0).saturating_add(period));
                running = running.saturating_add(if sample.waiting.is_none() { period } else { 0 });
            }
            threads.extend(all.map(|all| (Reverse((running, all)), thread)));
        }
        threads.sort_by_key(|(rank, _)| *rank);
        threads.into_iter().map(|(_, thread)| thread).collect()
    }

    /// Of a thread of the current recording, for a picture with so many columns.
    pub fn chart(&self, thread: &ThreadSamples, columns: u64) -> Chart {
        let recording = self.current();
        let shown = self.query.range.as_ref().map_or(recording.table.span.clone(), |range| recording.on_clock(range));
        let is_measured = recording.events_of(&self.measure);
        let is_shown = |sample: &Sample| is_measured[sample.event.index()] && sample.period_in(Some(&shown)).is_some();
        let samples = self.chosen_samples(thread).filter(is_shown);
        let mut shortest = Nanos(((shown.end - shown.start).0 / columns.max(1)).max(1));
        loop {
            if let Some(chart) = self.try_chart(samples.clone(), &shown, shortest) {
                return chart;
            }
            shortest = Nanos(shortest.0.saturating_mul(4));
        }
    }
}
