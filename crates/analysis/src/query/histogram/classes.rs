//! Finds a sample's row without making its cells: contexts and frames are put into classes once, and a row is a pair of
//! them.

use super::keys::Cell;
use crate::profile::SumId;
use foldhash::HashMap;
use std::num::NonZeroU32;

/// Contexts, or frames, that have the same cells. It counts from 1, so that a hidden item takes no more room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ClassId(NonZeroU32);

impl ClassId {
    #[inline]
    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

pub(super) struct Class {
    pub cells: Vec<Cell>,
    /// The index of the first context or frame in it.
    pub first_item: usize,
}

/// The classes of all contexts, or of all frames.
#[derive(Default)]
pub(super) struct Classes {
    /// `None` for an item that is hidden.
    pub of_item: Vec<Option<ClassId>>,
    classes: Vec<Class>,
    ids: HashMap<Vec<Cell>, ClassId>,
}

impl Classes {
    /// Adds the next item, which has no cells if it is hidden.
    pub fn push(&mut self, cells: Option<Vec<Cell>>) {
        let id = cells.map(|cells| self.intern(cells));
        self.of_item.push(id);
    }

    /// Adds an item that is known to have the cells of the one before it.
    pub fn push_like_last(&mut self) {
        self.of_item.push(self.of_item.last().copied().flatten());
    }

    fn intern(&mut self, cells: Vec<Cell>) -> ClassId {
        *self.ids.entry(cells).or_insert_with_key(|cells| {
            let id = ClassId(NonZeroU32::MIN.saturating_add(self.classes.len() as u32));
            self.classes.push(Class { cells: cells.clone(), first_item: self.of_item.len() });
            id
        })
    }

    /// Frees what only adding items needs.
    pub fn finish(self) -> Self {
        Self { ids: HashMap::default(), ..self }
    }

    /// By class: its place in the order of its first cells, which those that agree in them share.
    pub fn ranks(&self, cell_count: usize) -> Ranks {
        let cells = |index: &usize| &self.classes[*index].cells[..cell_count];
        let mut order: Vec<usize> = (0..self.classes.len()).collect();
        order.sort_by_key(cells);
        let mut ranks = vec![0; order.len()];
        for (rank, same) in (0..).zip(order.chunk_by(|a, b| cells(a) == cells(b))) {
            for index in same {
                ranks[*index] = rank;
            }
        }
        Ranks(ranks)
    }

    pub fn get(&self, id: ClassId) -> &Class {
        &self.classes[id.index()]
    }
}

/// Orders classes without a look at their cells, which lie all over memory.
pub(super) struct Ranks(Vec<u32>);

impl Ranks {
    pub fn of(&self, id: ClassId) -> u32 {
        self.0[id.index()]
    }
}

/// Identifies a row among those of one [`super::Grouper`], whatever their events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowKey {
    pub(super) contexts: ClassId,
    pub(super) frames: ClassId,
}

/// What was last done for one class of frames.
#[derive(Clone, Copy)]
struct LastVisit {
    /// The class of contexts of its row.
    contexts: Option<ClassId>,
    /// The index of that row's value.
    value: u32,
    sum: u32,
}

impl LastVisit {
    /// A profile has fewer sums than that.
    const NEVER: Self = Self { contexts: None, value: 0, sum: u32::MAX };
}

/// By class of frames, of which none has been visited.
pub(super) struct Visits(Vec<LastVisit>);

impl Visits {
    pub fn new(frames: &Classes) -> Self {
        Self(vec![LastVisit::NEVER; frames.classes.len()])
    }

    pub fn begin<T>(self) -> RowValues<T> {
        RowValues { values: Vec::new(), indices: HashMap::default(), last_visits: self.0 }
    }
}

/// A value for each row, found without hashing while consecutive sums have the same context.
pub(super) struct RowValues<T> {
    values: Vec<(RowKey, T)>,
    indices: HashMap<RowKey, u32>,
    /// By class of frames.
    last_visits: Vec<LastVisit>,
}

impl<T> RowValues<T> {
    /// `None` if this sum has been in this row already, as a recursive function is.
    #[inline(always)]
    pub fn visit(&mut self, key: RowKey, SumId(sum): SumId, start: impl FnOnce() -> T) -> Option<&mut T> {
        let last = &mut self.last_visits[key.frames.index()];
        if last.sum == sum {
            return None;
        }
        last.sum = sum;
        let index = if last.contexts == Some(key.contexts) { last.value } else { self.look_up(key, start) };
        let (_, value) = &mut self.values[index as usize];
        Some(value)
    }

    /// Gives the index of a row's value.
    #[inline(never)]
    fn look_up(&mut self, key: RowKey, start: impl FnOnce() -> T) -> u32 {
        let last = &mut self.last_visits[key.frames.index()];
        last.contexts = Some(key.contexts);
        last.value = *self.indices.entry(key).or_insert_with(|| {
            self.values.push((key, start()));
            self.values.len() as u32 - 1
        });
        last.value
    }

    pub fn finish(mut self) -> (Vec<(RowKey, T)>, Visits) {
        for (key, _) in &self.values {
            self.last_visits[key.frames.index()] = LastVisit::NEVER;
        }
        (self.values, Visits(self.last_visits))
    }
}
