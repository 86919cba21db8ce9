//! Stacks of names, each with what it weighs, and when and where it was sampled.

mod parts;
mod pool;
mod rows;
mod simplify;
#[cfg(test)]
mod tests;
mod weight;

pub use parts::{Event, Frame, Kind, Origin, Span, Stack, Text, Unit};
pub use pool::{Id, Pool};
pub use rows::{Ranks, Rows};
pub(crate) use simplify::{Simplification, Threads};
pub use weight::Weight;

use indexmap::IndexMap;
use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use std::collections::BTreeSet;

/// Deeper than any stack that a recording can hold.
pub const DEEPEST_STACK: usize = u16::MAX as usize;

/// What tells one row from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowKey {
    /// What was sampled.
    pub event: Id<Event>,
    /// When and where.
    pub origin: Id<Origin>,
    /// It is never empty.
    pub stack: Id<Stack>,
}

/// What a row counts for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// The sum of its samples' periods.
    pub weight: Weight,
    /// Their number, unless the table [lacks that](Table::lacks_samples).
    pub samples: u64,
}

impl std::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.weight += other.weight;
        self.samples = self.samples.saturating_add(other.samples);
    }
}

/// Rows that are summed as they are added.
#[derive(Debug, Default)]
pub struct Table {
    /// What its rows refer to.
    pub events: Pool<Event>,
    /// The same.
    pub origins: Pool<Origin>,
    /// The same.
    pub stacks: Pool<Stack>,
    /// What its stacks refer to.
    pub frames: Pool<Frame>,
    /// Whether some rows came without a number of samples, which makes all of those numbers worthless.
    pub lacks_samples: bool,
    /// The samples and other records that were lost while it was made.
    pub lost: u64,
    texts: Pool<Box<str>>,
    rows: IndexMap<RowKey, Amount, foldhash::fast::RandomState>,
}

impl Table {
    /// The id of a text, which is made safe to print.
    pub fn intern(&mut self, text: &str) -> Text {
        self.texts.add_copy(&*printable(text))
    }

    /// What an id stands for.
    pub fn text(&self, id: Text) -> &str {
        &self.texts[id]
    }

    /// All of its texts, by id.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(|text| &**text)
    }

    /// Of several labels with one key the first counts. One with an empty value is as good as none.
    pub fn origin(&mut self, span: Option<Span>, labels: impl IntoIterator<Item = (Text, Text)>) -> Id<Origin> {
        let mut labels: Vec<_> = labels.into_iter().filter(|(_, value)| !self.text(*value).is_empty()).collect();
        labels.sort_by_key(|(key, _)| self.text(*key));
        labels.dedup_by_key(|(key, _)| *key);
        self.origins.add(Origin { span, labels: labels.into() })
    }

    /// The same, from texts.
    pub fn origin_of<'a>(
        &mut self,
        span: Option<Span>,
        labels: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Id<Origin> {
        let labels: Vec<_> = labels.into_iter().map(|(key, value)| (self.intern(key), self.intern(value))).collect();
        self.origin(span, labels)
    }

    /// For a table whose rows have no span yet: gives them all this one.
    pub fn set_span(&mut self, span: Span) {
        debug_assert!(self.origins.iter().all(|origin| origin.span.is_none()));
        for origin in std::mem::take(&mut self.origins).into_vec() {
            self.origins.add(Origin { span: Some(span), ..origin });
        }
    }

    /// Keys with their values, in the order of the keys.
    pub fn labels<'a>(&'a self, origin: &'a Origin) -> impl Iterator<Item = (&'a str, &'a str)> {
        origin.labels.iter().map(|(key, value)| (self.text(*key), self.text(*value)))
    }

    /// The value of one key.
    pub fn label(&self, origin: &Origin, key: &str) -> Option<Text> {
        origin.labels.iter().find(|(known, _)| self.text(*known) == key).map(|(_, value)| *value)
    }

    /// Those that any origin has.
    pub fn label_keys(&self) -> BTreeSet<&str> {
        self.origins.iter().flat_map(|origin| self.labels(origin)).map(|(key, _)| key).collect()
    }

    /// For frames from the root. Without any, it has one that says so.
    pub fn stack(&mut self, frames: &[Id<Frame>]) -> Id<Stack> {
        if !frames.is_empty() {
            return self.stacks.add_copy(frames);
        }
        let marker = Frame { kind: Some(Kind::Marker), ..Frame::of(self.intern(Frame::NO_STACK)) };
        let only = self.frames.add(marker);
        self.stacks.add([only].into())
    }

    /// A stack from the root, in pieces that each have a function and those that were inlined into it.
    pub fn calls<'a>(&'a self, stack: &'a [Id<Frame>]) -> impl DoubleEndedIterator<Item = &'a [Id<Frame>]> {
        stack.chunk_by(|_, next| self.frames[*next].kind == Some(Kind::Inlined))
    }

    /// Adds to the row with this key. An amount of nothing makes no row.
    pub fn add(&mut self, key: RowKey, amount: Amount) {
        if amount != Amount::default() {
            *self.rows.entry(key).or_default() += amount;
        }
    }

    /// In the order in which they came.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = (RowKey, Amount)> {
        self.rows.iter().map(|(key, amount)| (*key, *amount))
    }

    /// Adds the rows of another table.
    pub fn merge(&mut self, other: &Self) {
        let texts: Vec<Text> = other.texts().map(|text| self.texts.add_copy(text)).collect();
        let text = |id: Text| texts[id.index()];
        let own_frame = |frame: &Frame| Frame {
            function: text(frame.function),
            file: frame.file.map(text),
            library: frame.library.map(text),
            build_id: frame.build_id.map(text),
            ..*frame
        };
        let own_origin = |Origin { span, labels }: &Origin| Origin {
            span: *span,
            labels: labels.iter().map(|(key, value)| (text(*key), text(*value))).collect(),
        };
        let frames: Vec<_> = other.frames.iter().map(|frame| self.frames.add(own_frame(frame))).collect();
        let own_stack = |stack: &Stack| stack.iter().map(|frame| frames[frame.index()]).collect();
        let stacks: Vec<_> = other.stacks.iter().map(|stack| self.stacks.add(own_stack(stack))).collect();
        let origins: Vec<_> = other.origins.iter().map(|origin| self.origins.add(own_origin(origin))).collect();
        let events: Vec<_> = other.events.iter().map(|event| self.events.add(event.clone())).collect();
        for (RowKey { event, origin, stack }, amount) in other.rows() {
            let (event, origin, stack) = (events[event.index()], origins[origin.index()], stacks[stack.index()]);
            self.add(RowKey { event, origin, stack }, amount);
        }
        self.lacks_samples |= other.lacks_samples;
        self.lost = self.lost.saturating_add(other.lost);
    }

    /// The least factor with which rounding every weight changes no more than a thousandth of any event's total.
    pub(crate) fn factor_for_whole_weights(&self) -> u64 {
        let is_enough = |factor: &u64| {
            let mut by_event = vec![(Weight::ZERO, Weight::ZERO); self.events.iter().len()];
            for (key, amount) in self.rows() {
                let (total, error) = &mut by_event[key.event.index()];
                *total += amount.weight.times(*factor);
                *error += amount.weight.times(*factor).rounding_error();
            }
            by_event.iter().all(|(total, error)| error.times(1000) <= *total)
        };
        [1, 1000, 1_000_000].into_iter().find(is_enough).unwrap_or(1_000_000_000)
    }

    /// Multiplies the weights, which the names of the events then say. Fails unless whole numbers hold their totals.
    pub(crate) fn scale(&mut self, factor: u64) -> Result<()> {
        let mut totals = vec![Weight::ZERO; self.events.iter().len()];
        for (key, amount) in &mut self.rows {
            amount.weight = amount.weight.times(factor);
            totals[key.event.index()] += amount.weight;
        }
        if totals.iter().any(|total| total.checked_whole().is_none()) {
            return Err(Error::new("its weights add up to more than 64 bits hold, which is 584 years of nanoseconds")
                .help("select less, or have a query divide them, as in `sum(weight / 1000000) as weight`"));
        }
        if factor > 1 {
            let events = std::mem::take(&mut self.events).into_vec();
            let names_differ = BTreeSet::from_iter(events.iter().map(|event| &event.name)).len() == events.len();
            for Event { name, unit } in events {
                // No two events may become one.
                let unit = unit.filter(|_| !names_differ).map(|unit| format!(" {}", unit.name())).unwrap_or_default();
                self.events.add(Event { name: format!("{name} x{factor}{unit}"), unit: None });
            }
        }
        Ok(())
    }
}
