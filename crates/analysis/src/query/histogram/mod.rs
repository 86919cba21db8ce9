//! The rows of a report: a profile's sums, grouped by sort keys.

mod classes;
mod keys;
mod order;
mod row;
mod shown;

pub use classes::RowKey;
pub use keys::{Cell, CodeKey, Key};
pub use row::{Occurrence, Row, RowWeights};

use crate::names::NO_PARENT;
use crate::parallel::{self, lock};
use crate::profile::{FrameId, Profile, Sum};
use crate::selection::Selection;
use crate::sums::{ContextId, Dimension, Value, Weight};
use classes::{Classes, Visits};
use foldhash::HashMap;
use keys::CellMaker;
use order::CellOrder;
use oxperf_format::metadata::EventIndex;
use std::cmp::Reverse;
use std::sync::{Mutex, OnceLock};

/// Fewer sums than this are not worth a thread.
const FEWEST_SUMS_PER_THREAD: usize = 4096;

/// How to make rows of a profile.
#[derive(Clone, Default)]
pub struct Grouping {
    /// What tells rows apart.
    pub keys: Vec<Key>,
    /// Whether callers get rows too, with the weight of all that they call.
    pub children: bool,
    /// The threads and the sampled code to show.
    pub selection: Selection,
    /// Whether source files are shown with their folders.
    pub full_paths: bool,
    /// Whether functions are shown without their parameters.
    pub plain_names: bool,
    /// Whether addresses without a name get no rows.
    pub hide_unresolved: bool,
    /// Whether the kernel's functions get no rows.
    pub hide_kernel: bool,
    /// Whether only the kernel's do.
    pub hide_user: bool,
    /// With this, only functions that have it in their name get rows.
    pub part_of_name: Option<String>,
    /// Whether samples without a [`Dimension::Parent`] are hidden.
    pub hide_orphans: bool,
    /// With this, only the samples of that [`Dimension::Socket`] are shown.
    pub socket: Option<u32>,
    /// Whether times have nine digits after the point.
    pub nanoseconds: bool,
}

/// A profile that is ready to be grouped in one way.
pub struct Grouper<'a> {
    /// What is grouped.
    pub profile: &'a Profile,
    grouping: &'a Grouping,
    threads: usize,
    contexts: Classes,
    frames: Classes,
    /// Whether the selection shows samples in each frame.
    shows_frame: Vec<bool>,
    is_kernel_frame: Vec<bool>,
    cell_order: OnceLock<CellOrder>,
    /// Kept from one scan to the next, since they are as large for an event with one sample as for any.
    idle_visits: Mutex<Vec<Visits>>,
}

fn classify_contexts(profile: &Profile, grouping: &Grouping, maker: &CellMaker) -> Classes {
    let mut classes = Classes::default();
    for (index, context) in profile.contexts.iter().enumerate() {
        let keys = grouping.keys.iter().filter(|key| !matches!(key, Key::Code(_)));
        let has = |dimension, value| profile.value(ContextId::at(index), &dimension) == Some(&value);
        let parallelism = &grouping.selection.parallelism;
        let is_shown = grouping.selection.shows_thread(context.pid, context.tid, &context.comm)
            && (parallelism.is_empty()
                || parallelism.iter().any(|level| has(Dimension::Parallelism, Value::Number((*level).into()))))
            && grouping.socket.is_none_or(|socket| has(Dimension::Socket, Value::Number(socket.into())))
            && !(grouping.hide_orphans && has(Dimension::Parent, Value::Text(NO_PARENT.into())));
        classes.push(is_shown.then(|| keys.map(|key| maker.of_context(key, ContextId::at(index))).collect()));
    }
    classes.finish()
}

fn classify_frames(profile: &Profile, grouping: &Grouping, maker: &CellMaker) -> Classes {
    let splits_functions = grouping.keys.iter().any(Key::splits_functions);
    let mut classes = Classes::default();
    let mut last_function = None;
    for frame in profile.frame_ids() {
        let function_id = Some(profile.frame(frame).function);
        if function_id == last_function && !splits_functions {
            classes.push_like_last();
            continue;
        }
        last_function = function_id;
        let function = profile.function(frame);
        let lacks = |part: &String| function.full_name().is_none_or(|name| !name.contains(part));
        let is_hidden = (grouping.hide_unresolved && function.name.is_none())
            || if function.site.module.is_kernel() { grouping.hide_kernel } else { grouping.hide_user }
            || grouping.part_of_name.as_ref().is_some_and(lacks);
        let keys = grouping.keys.iter().filter_map(|key| if let Key::Code(key) = key { Some(key) } else { None });
        classes.push((!is_hidden).then(|| keys.map(|key| maker.of_frame(key, frame)).collect()));
    }
    classes.finish()
}

impl<'a> Grouper<'a> {
    /// Works out the cells of every context and frame.
    pub fn new(profile: &'a Profile, grouping: &'a Grouping, threads: usize) -> Self {
        let maker = CellMaker::new(profile, grouping.full_paths, grouping.plain_names, grouping.nanoseconds);
        Self {
            profile,
            grouping,
            threads,
            contexts: classify_contexts(profile, grouping, &maker),
            frames: classify_frames(profile, grouping, &maker),
            shows_frame: profile.by_frame(|function| function.is_shown_by(&grouping.selection)),
            is_kernel_frame: profile.by_frame(|function| function.site.module.is_kernel()),
            cell_order: OnceLock::new(),
            idle_visits: Mutex::default(),
        }
    }

    /// Calls `found` for each row that each shown sum of these events appears in, once, and gives the values that it
    /// filled: one for each thread that met the row. Of a function's recursive calls, `outermost_first` chooses which
    /// counts.
    fn scan<T: Send>(
        &self,
        events: &[EventIndex],
        outermost_first: bool,
        start: impl Fn(RowKey) -> T + Sync,
        found: impl Fn(&mut T, &Sum, Occurrence) + Sync,
    ) -> impl Iterator<Item = (RowKey, T)> {
        let by_event = self.profile.by_event();
        let places = || events.iter().flat_map(|event| by_event.places(*event));
        let count: usize = events.iter().map(|event| by_event.places(*event).len()).sum();
        let share = count.div_ceil(self.threads.max(1)).max(FEWEST_SUMS_PER_THREAD);
        let parts = parallel::map(self.threads, (0..count).step_by(share), |first| {
            let mut rows = lock(&self.idle_visits).pop().unwrap_or_else(|| Visits::new(&self.frames)).begin();
            for id in places().skip(first).take(share).map(|place| by_event.id_at(place)) {
                let sum = &self.profile.sums[id.index()];
                let Some(contexts) = self.contexts.of_item[sum.context.index()] else { continue };
                if !self.shows_frame[sum.leaf.index()] {
                    continue;
                }
                let stack = if self.grouping.children { self.profile.stack(sum) } else { &[] };
                // One loop for all, so that `found` is inlined.
                for step in 0..stack.len() + 1 {
                    let (depth, frame) = match step {
                        0 => (Occurrence::LEAF, sum.leaf),
                        _ if outermost_first => ((stack.len() - step) as u16, stack[stack.len() - step]),
                        _ => (step as u16 - 1, stack[step - 1]),
                    };
                    let Some(frames) = self.frames.of_item[frame.index()] else { continue };
                    let key = RowKey { contexts, frames };
                    if let Some(value) = rows.visit(key, id, || start(key)) {
                        found(value, sum, Occurrence { sum: id, depth });
                    }
                }
            }
            let (values, visits) = rows.finish();
            lock(&self.idle_visits).push(visits);
            values
        });
        parts.into_iter().flatten()
    }

    /// The rows of some events taken together, the heaviest first.
    pub fn rows(&self, events: &[EventIndex]) -> Vec<Row> {
        let profile = self.profile;
        let has_latency = profile.dimensions.contains(&Dimension::Parallelism);
        let add = |weights: &mut RowWeights, sum: &Sum, occurrence: Occurrence| {
            let latency = if has_latency { profile.latency(sum) } else { 0.0 };
            weights.total += sum.weight;
            weights.total_latency += latency;
            if let Some(depth) = occurrence.depth() {
                weights.depth = weights.depth.max(depth);
                return;
            }
            weights.own += sum.weight;
            weights.own_latency += latency;
            if self.is_kernel_frame[sum.leaf.index()] {
                weights.kernel_period = weights.kernel_period.saturating_add(sum.weight.period);
            }
        };
        let order = self.cell_order.get_or_init(|| CellOrder::new(&self.grouping.keys, &self.contexts, &self.frames));
        let mut found: Vec<_> = self.scan(events, true, |_| RowWeights::default(), add).collect();
        found.sort_by_cached_key(|(key, _)| *key);
        found.dedup_by(|(key, weights), (kept, sum)| {
            if key == kept {
                sum.add(weights);
            }
            key == kept
        });
        let rank = |key, weights: &RowWeights| {
            (Reverse((weights.total.period, weights.own.period, weights.depth)), order.rank(key))
        };
        found.sort_by_cached_key(|(key, weights)| rank(*key, weights));
        let mut rows: Vec<Row> = found.into_iter().map(|(key, weights)| self.row(key, weights)).collect();
        for tied in rows.chunk_by_mut(|a, b| rank(a.key, &a.weights) == rank(b.key, &b.weights)) {
            tied.sort_by(|a, b| a.cells.cmp(&b.cells));
        }
        rows
    }

    fn row(&self, key: RowKey, weights: RowWeights) -> Row {
        let frames = self.frames.get(key.frames);
        let mut of_frame = frames.cells.iter();
        let mut of_context = self.contexts.get(key.contexts).cells.iter();
        let next_cell = |key: &Key| if matches!(key, Key::Code(_)) { of_frame.next() } else { of_context.next() };
        let mut cells = Vec::with_capacity(self.grouping.keys.len());
        cells.extend(self.grouping.keys.iter().filter_map(next_cell).cloned());
        for (cell, _) in cells.iter_mut().zip(&self.grouping.keys).filter(|(_, key)| matches!(key, Key::Summed(_))) {
            cell.text = cell.number.saturating_mul(weights.own.samples).to_string().into();
        }
        Row { key, cells, weights, frame: FrameId::at(frames.first_item) }
    }

    /// By row: the weight of its own samples for each number that they have for a dimension. A number may come twice.
    pub fn weights_by(&self, dimension: &Dimension, events: &[EventIndex]) -> HashMap<RowKey, Vec<(u64, Weight)>> {
        let add = |weights: &mut HashMap<u64, Weight>, sum: &Sum, occurrence: Occurrence| {
            if let (None, Some(Value::Number(number))) =
                (occurrence.depth(), self.profile.value(sum.context, dimension))
            {
                *weights.entry(*number).or_default() += sum.weight;
            }
        };
        let mut by_row = HashMap::<RowKey, Vec<_>>::default();
        for (key, weights) in self.scan(events, true, |_| HashMap::default(), add) {
            by_row.entry(key).or_default().extend(weights);
        }
        by_row
    }

    /// Where each of the given rows appears.
    pub fn occurrences(&self, events: &[EventIndex], rows: &[RowKey], outermost_first: bool) -> Vec<Vec<Occurrence>> {
        let positions: HashMap<RowKey, usize> = rows.iter().copied().zip(0..).collect();
        let start = |key| positions.contains_key(&key).then(Vec::new);
        let add = |list: &mut Option<Vec<Occurrence>>, _: &Sum, occurrence| {
            if let Some(list) = list {
                list.push(occurrence);
            }
        };
        let mut by_row = vec![Vec::new(); rows.len()];
        for (key, list) in self.scan(events, outermost_first, start, add) {
            let Some(list) = list else { continue };
            let all = &mut by_row[positions[&key]];
            if all.is_empty() { *all = list } else { all.extend(list) }
        }
        by_row
    }
}
