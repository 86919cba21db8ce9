//! The rows of a report: a profile's sums, grouped by sort keys.

mod keys;

pub use keys::{Cell, Cells, CodeKey, Key};

use crate::parallel;
use crate::profile::{Dimension, Profile, Sum, Weight};
use crate::selection::Selection;
use foldhash::HashMap;
use std::cmp::Reverse;

#[derive(Clone, Default)]
pub struct Grouping {
    pub keys: Vec<Key>,
    /// Whether callers get rows too, with the weight of all that they call.
    pub children: bool,
    pub selection: Selection,
    pub full_paths: bool,
    pub hide_unresolved: bool,
    pub hide_kernel: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Measures {
    /// Samples in this row's own code.
    pub own: Weight,
    /// Samples with this row anywhere on their stack. The same as `own` without children.
    pub total: Weight,
    /// The part of `own.period` that was in the kernel.
    pub kernel_period: u64,
    /// `own.period` and `total.period`, with each sample divided by the number of threads that were running.
    pub own_latency: f64,
    pub total_latency: f64,
    /// The most frames below this row.
    depth: u16,
}

impl Measures {
    pub fn add(&mut self, other: &Self) {
        self.own += other.own;
        self.total += other.total;
        self.kernel_period = self.kernel_period.saturating_add(other.kernel_period);
        self.own_latency += other.own_latency;
        self.total_latency += other.total_latency;
        self.depth = self.depth.max(other.depth);
    }
}

/// A class of contexts and a class of frames, each of which agrees in its keys.
pub type RowKey = (u32, u32);

#[derive(Clone, Debug)]
pub struct Row {
    pub key: RowKey,
    pub cells: Vec<Cell>,
    pub measures: Measures,
    /// One of the frames that it stands for.
    pub frame: u32,
}

/// A place where a row appears in a sum.
#[derive(Clone, Copy, Debug)]
pub struct Occurrence {
    pub sum: u32,
    /// The index in the stack, or [`Occurrence::OWN`].
    pub depth: u16,
}

impl Occurrence {
    /// The row is the sampled function itself.
    pub const OWN: u16 = u16::MAX;
}

const HIDDEN: u32 = u32::MAX;

/// Items numbered by their cells.
#[derive(Default)]
struct Classes {
    of_item: Vec<u32>,
    /// Each class's cells, and its first item.
    cells: Vec<(Vec<Cell>, u32)>,
}

impl Classes {
    /// `is_repeat` says that an item surely has the cells of the one before it.
    fn new(count: usize, is_repeat: impl Fn(usize) -> bool, cells: impl Fn(u32) -> Option<Vec<Cell>>) -> Self {
        let (mut classes, mut numbers) = (Self::default(), HashMap::default());
        for item in 0..count as u32 {
            let number = |cells| {
                *numbers.entry(cells).or_insert_with_key(|cells: &Vec<Cell>| {
                    classes.cells.push((cells.clone(), item));
                    classes.cells.len() as u32 - 1
                })
            };
            let repeated = classes.of_item.last().copied().filter(|_| is_repeat(item as usize));
            classes.of_item.push(repeated.unwrap_or_else(|| cells(item).map_or(HIDDEN, number)));
        }
        classes
    }
}

/// A value for each row, found without hashing while consecutive sums have the same context.
struct RowTable<T> {
    values: Vec<(RowKey, T)>,
    indices: HashMap<RowKey, u32>,
    /// By frame class: the context class and the index of the row that was used last, and the last sum seen.
    recent: Vec<(u32, u32, u32)>,
}

impl<T> RowTable<T> {
    fn new(frame_classes: usize) -> Self {
        Self { values: Vec::new(), indices: HashMap::default(), recent: vec![(HIDDEN, 0, u32::MAX); frame_classes] }
    }

    /// `None` if this sum has been in this row already, as a recursive function is.
    #[inline]
    fn visit(&mut self, key: RowKey, sum: u32, start: impl FnOnce() -> T) -> Option<&mut T> {
        let (context, index, last_sum) = &mut self.recent[key.1 as usize];
        if std::mem::replace(last_sum, sum) == sum {
            return None;
        }
        if std::mem::replace(context, key.0) != key.0 {
            *index = *self.indices.entry(key).or_insert_with(|| {
                self.values.push((key, start()));
                self.values.len() as u32 - 1
            });
        }
        Some(&mut self.values[*index as usize].1)
    }
}

/// A profile that is ready to be grouped in one way.
pub struct Grouper<'a> {
    pub profile: &'a Profile,
    grouping: &'a Grouping,
    threads: usize,
    contexts: Classes,
    frames: Classes,
    /// Whether the selection shows samples in each frame.
    shows_frame: Vec<bool>,
}

impl<'a> Grouper<'a> {
    pub fn new(profile: &'a Profile, grouping: &'a Grouping, threads: usize) -> Self {
        let cells = Cells::new(profile, grouping.full_paths);
        let contexts = Classes::new(
            profile.contexts.len(),
            |_| false,
            |index| {
                let context = &profile.contexts[index as usize];
                let keys = grouping.keys.iter().filter(|key| !matches!(key, Key::Code(_)));
                grouping
                    .selection
                    .shows_thread(context.pid, context.tid, &context.comm)
                    .then(|| keys.map(|key| cells.of_context(key, index)).collect())
            },
        );
        let tells_lines = grouping.keys.iter().any(Key::needs_lines);
        let is_repeat =
            |index: usize| !tells_lines && profile.frames[index].function == profile.frames[index - 1].function;
        let frames = Classes::new(profile.frames.len(), is_repeat, |index| {
            let keys = grouping.keys.iter().filter_map(|key| if let Key::Code(key) = key { Some(key) } else { None });
            let function = profile.function(index);
            let is_hidden = (grouping.hide_unresolved && function.name.is_none())
                || (grouping.hide_kernel && function.site.module.is_kernel());
            (!is_hidden).then(|| keys.map(|key| cells.of_frame(key, index)).collect())
        });
        let shows = |index| {
            grouping
                .selection
                .shows_code(&profile.frames[index as usize].site.module, profile.function(index).name.as_deref())
        };
        Self {
            profile,
            grouping,
            threads,
            contexts,
            frames,
            shows_frame: (0..profile.frames.len() as u32).map(shows).collect(),
        }
    }

    /// Calls `found` for each row that each shown sum of these events appears in, once, and gives the tables that it
    /// filled. Of a function's recursive calls, `outermost_first` chooses which one counts.
    fn scan<T: Send>(
        &self,
        events: &[usize],
        outermost_first: bool,
        start: impl Fn(RowKey) -> T + Sync,
        found: impl Fn(&mut T, &Sum, Occurrence) + Sync,
    ) -> impl Iterator<Item = (RowKey, T)> {
        let sums = &self.profile.sums;
        let share = sums.len().div_ceil(self.threads.max(1)).max(4096);
        let parts: Vec<_> = (0..sums.len()).step_by(share).map(|first| first..sums.len().min(first + share)).collect();
        let tables = parallel::map(self.threads, &parts, |part| {
            let mut table = RowTable::new(self.frames.cells.len());
            for (index, sum) in (part.start as u32..).zip(&sums[part.clone()]) {
                let context = self.contexts.of_item[sum.context as usize];
                if context == HIDDEN
                    || !self.shows_frame[sum.leaf as usize]
                    || !events.contains(&usize::from(sum.event))
                {
                    continue;
                }
                let mut visit = |depth: u16, frame: u32| {
                    let key = (context, self.frames.of_item[frame as usize]);
                    if key.1 != HIDDEN
                        && let Some(value) = table.visit(key, index, || start(key))
                    {
                        found(value, sum, Occurrence { sum: index, depth });
                    }
                };
                visit(Occurrence::OWN, sum.leaf);
                let stack = if self.grouping.children { self.profile.stack(sum) } else { &[] };
                if outermost_first {
                    stack.iter().enumerate().rev().for_each(|(depth, frame)| visit(depth as u16, *frame));
                } else {
                    stack.iter().enumerate().for_each(|(depth, frame)| visit(depth as u16, *frame));
                }
            }
            table.values
        });
        tables.into_iter().flatten()
    }

    /// The rows of some events taken together, the heaviest first.
    pub fn rows(&self, events: &[usize]) -> Vec<Row> {
        let profile = self.profile;
        let has_latency = profile.dimensions.contains(&Dimension::Parallelism);
        let add = |measures: &mut Measures, sum: &Sum, occurrence: Occurrence| {
            let latency = if has_latency { latency(profile, sum) } else { 0.0 };
            measures.total += sum.weight;
            measures.total_latency += latency;
            if occurrence.depth == Occurrence::OWN {
                measures.own += sum.weight;
                measures.own_latency += latency;
                let is_kernel = profile.frames[sum.leaf as usize].site.module.is_kernel();
                measures.kernel_period =
                    measures.kernel_period.saturating_add(if is_kernel { sum.weight.period } else { 0 });
            } else {
                measures.depth = measures.depth.max(occurrence.depth);
            }
        };
        let mut merged: HashMap<RowKey, Measures> = HashMap::default();
        self.scan(events, true, |_| Measures::default(), add)
            .for_each(|(key, measures)| merged.entry(key).or_default().add(&measures));
        let mut rows: Vec<Row> = merged.into_iter().map(|(key, measures)| self.row(key, measures)).collect();
        rows.sort_unstable_by(|a, b| {
            let weights = |row: &Row| Reverse((row.measures.total.period, row.measures.own.period, row.measures.depth));
            weights(a).cmp(&weights(b)).then_with(|| a.cells.cmp(&b.cells))
        });
        rows
    }

    fn row(&self, key: RowKey, measures: Measures) -> Row {
        let (frame_cells, frame) = &self.frames.cells[key.1 as usize];
        let (mut of_context, mut of_frame) = (self.contexts.cells[key.0 as usize].0.iter(), frame_cells.iter());
        let cells = self
            .grouping
            .keys
            .iter()
            .filter_map(|key| if matches!(key, Key::Code(_)) { of_frame.next() } else { of_context.next() });
        Row { key, cells: cells.cloned().collect(), measures, frame: *frame }
    }

    /// Where each of the given rows appears.
    pub fn occurrences(&self, events: &[usize], rows: &[RowKey], outermost_first: bool) -> Vec<Vec<Occurrence>> {
        let positions: HashMap<RowKey, usize> = rows.iter().copied().zip(0..).collect();
        let start = |key| positions.contains_key(&key).then(Vec::new);
        let add = |list: &mut Option<Vec<Occurrence>>, _: &Sum, occurrence| {
            _ = list.as_mut().map(|list| list.push(occurrence))
        };
        let mut all = vec![Vec::new(); rows.len()];
        for (key, list) in self.scan(events, outermost_first, start, add).filter_map(|(key, list)| Some((key, list?))) {
            let all: &mut Vec<Occurrence> = &mut all[positions[&key]];
            if all.is_empty() { *all = list } else { all.extend(list) }
        }
        all
    }
}

/// A sum's share of the elapsed time.
pub fn latency(profile: &Profile, sum: &Sum) -> f64 {
    sum.weight.period as f64 / profile.number(sum, &Dimension::Parallelism).unwrap_or(1).max(1) as f64
}
