//! The self and the total of functions, libraries, files and threads, as `report` counts them.

use super::labels::{LabelId, Step};
use super::paths::Member;
use super::recording::Side;
use super::slice::Slice;
use crate::parallel;
use crate::sums::Weight;
use foldhash::HashMap;
use oxperf_base::Tid;
use std::collections::BTreeMap;

/// Fewer are not worth a thread.
const FEWEST_MEMBERS_PER_THREAD: usize = 16_384;

/// What a table has rows for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// Labels.
    Function,
    /// Programs and libraries.
    Library,
    /// Source files.
    File,
    /// Threads, or in a comparison their names.
    Thread,
}

/// What a row is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GroupKey<'a> {
    /// A function, a marker, or the threads of one name.
    Label(LabelId),
    /// A library, or a file. That of code without lines is empty.
    Name(&'a str),
    /// A thread, with its last name.
    Thread(Tid, &'a str),
}

impl GroupKey<'_> {
    /// If it is one.
    pub fn label(self) -> Option<LabelId> {
        if let Self::Label(id) = self { Some(id) } else { None }
    }
}

/// The figures of a row on one side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amounts {
    /// The samples in its own code.
    pub own: Weight,
    /// The period of those that have it anywhere on their stack.
    pub total: u64,
}

impl Amounts {
    fn add(&mut self, other: Self) {
        self.own += other.own;
        self.total = self.total.saturating_add(other.total);
    }
}

/// A row of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    /// What it is for.
    pub key: GroupKey<'a>,
    /// By side.
    pub amounts: [Amounts; 2],
}

/// The functions next to one in stacks. The total of each is that of the samples in which it is next to that one.
pub struct Neighbours<'a> {
    /// By side: those of the function itself.
    pub amounts: [Amounts; 2],
    /// Those that call it.
    pub callers: Vec<Row<'a>>,
    /// Those that it calls.
    pub callees: Vec<Row<'a>>,
}

/// Sums by the number of a row, in which no member counts twice.
struct Counter {
    amounts: Vec<[Amounts; 2]>,
    last_members: Vec<Option<Member>>,
}

impl Counter {
    fn new(rows: usize) -> Self {
        Self { amounts: vec![Default::default(); rows], last_members: vec![None; rows] }
    }

    #[inline]
    fn count(&mut self, row: usize, member: Member, side: Side, period: u64) {
        if self.last_members[row].replace(member) != Some(member) {
            let total = &mut self.amounts[row][side as usize].total;
            *total = total.saturating_add(period);
        }
    }
}

fn rows_of<'a>(keys: impl Iterator<Item = GroupKey<'a>>, amounts: &[[Amounts; 2]]) -> Vec<Row<'a>> {
    let rows = keys.zip(amounts).map(|(key, amounts)| Row { key, amounts: *amounts });
    rows.filter(|row| row.amounts != <[Amounts; 2]>::default()).collect()
}

impl<'a> Slice<'a> {
    fn label_keys(&self) -> impl Iterator<Item = GroupKey<'a>> + use<'a> {
        (0..self.labels.all.len()).map(|index| GroupKey::Label(LabelId::at(index)))
    }

    /// Has `count` count each member, on several threads.
    fn count(&self, members: &[Member], rows: usize, count: impl Fn(&mut Counter, Member) + Sync) -> Vec<[Amounts; 2]> {
        let share = members.len().div_ceil(self.threads.max(1)).max(FEWEST_MEMBERS_PER_THREAD);
        let parts = parallel::map(self.threads, members.chunks(share), |members| {
            let mut counter = Counter::new(rows);
            for member in members {
                count(&mut counter, *member);
            }
            counter.amounts
        });
        let mut amounts = vec![<[Amounts; 2]>::default(); rows];
        for part in parts {
            for (sum, more) in amounts.as_flattened_mut().iter_mut().zip(part.as_flattened()) {
                sum.add(*more);
            }
        }
        amounts
    }

    fn count_steps(
        &self,
        members: &[Member],
        rows: usize,
        row_of: impl Fn(Step) -> Option<usize> + Sync,
    ) -> Vec<[Amounts; 2]> {
        self.count(members, rows, |counter, member| {
            let (stack, side, weight) = (self.stack(member), self.side(member), self.weight(member));
            for row in stack.steps[1..].iter().filter_map(|step| row_of(*step)) {
                counter.count(row, member, side, weight.period);
            }
            if let Some(row) = row_of(stack.steps[stack.own_index]) {
                counter.amounts[row][side as usize].own += weight;
            }
        })
    }

    /// The functions of some of the members.
    pub fn functions_of(&self, members: &[Member]) -> Vec<Row<'a>> {
        let amounts = self.count_steps(members, self.labels.all.len(), |step| Some(self.labels.of(step).index()));
        rows_of(self.label_keys(), &amounts)
    }

    /// `None` for a step that is no code.
    fn name_of(&self, step: Step, group: Group) -> Option<&'a str> {
        let mut sides = self.recordings.iter().zip(&self.labels.sides);
        let Some((recording, frame)) = sides.find_map(|(recording, steps)| Some((recording, steps.frame(step)?)))
        else {
            return (step == Step::HIDDEN).then(|| &*self.labels.get(self.labels.of(step)).name);
        };
        Some(match group {
            Group::File => recording.profile().reported_line(frame).map_or("", |line| &line.path),
            _ => &self.labels.get(self.labels.of(step)).library,
        })
    }

    fn by_name(&self, group: Group) -> Vec<Row<'a>> {
        let mut names = Vec::new();
        let mut numbers = HashMap::default();
        let mut number = |name| {
            *numbers.entry(name).or_insert_with(|| {
                names.push(GroupKey::Name(name));
                names.len() as u32 - 1
            })
        };
        let row_of = |index| self.name_of(Step::at(index), group).map(&mut number);
        let rows: Vec<Option<u32>> = (0..self.labels.of_step.len()).map(row_of).collect();
        let amounts = self.count_steps(self.members, names.len(), |step| Some(rows[step.index()]? as usize));
        rows_of(names.into_iter(), &amounts)
    }

    fn by_thread(&self) -> Vec<Row<'a>> {
        let profile = self.recordings[0].profile();
        let last_contexts = profile.last_contexts();
        let mut rows = BTreeMap::<GroupKey, [Amounts; 2]>::new();
        let context_of = |member: &Member| (self.side(*member), self.sum(*member).context);
        for alike in self.members.chunk_by(|a, b| context_of(a) == context_of(b)) {
            let key = if self.is_comparison() || profile.metadata.table.is_some() {
                GroupKey::Label(self.thread_name(alike[0]))
            } else {
                let tid = profile.context(&self.sum(alike[0])).tid;
                GroupKey::Thread(tid, &last_contexts[&tid].comm)
            };
            let own: Weight = alike.iter().map(|member| self.weight(*member)).sum();
            rows.entry(key).or_default()[self.side(alike[0]) as usize].add(Amounts { own, total: own.period });
        }
        rows.into_iter().map(|(key, amounts)| Row { key, amounts }).collect()
    }

    /// The rows that have samples, in no order.
    pub fn table(&self, group: Group) -> Vec<Row<'a>> {
        match group {
            Group::Function => self.functions_of(self.members),
            Group::Library | Group::File => self.by_name(group),
            Group::Thread => self.by_thread(),
        }
    }

    /// By side: the figures of some labels together, in which no sample counts twice. `is_among` is by label.
    pub fn together(&self, is_among: &[bool]) -> [Amounts; 2] {
        self.count_steps(self.members, 1, |step| is_among[self.labels.of(step).index()].then_some(0))[0]
    }

    /// The callers and the callees of a function.
    pub fn neighbours(&self, function: LabelId) -> Neighbours<'a> {
        let labels = self.labels.all.len();
        let (first_callee, itself) = (labels, 2 * labels);
        let amounts = self.count(self.members, itself + 1, |counter, member| {
            let (stack, side, weight) = (self.stack(member), self.side(member), self.weight(member));
            let label = |index: usize| self.labels.of(stack.steps[index]);
            for index in (1..stack.steps.len()).filter(|index| label(*index) == function) {
                counter.count(itself, member, side, weight.period);
                if index == stack.own_index {
                    counter.amounts[itself][side as usize].own += weight;
                }
                if index > 1 {
                    counter.count(label(index - 1).index(), member, side, weight.period);
                }
                if index + 1 < stack.steps.len() {
                    counter.count(first_callee + label(index + 1).index(), member, side, weight.period);
                }
            }
        });
        Neighbours {
            amounts: amounts[itself],
            callers: rows_of(self.label_keys(), &amounts[..first_callee]),
            callees: rows_of(self.label_keys(), &amounts[first_callee..itself]),
        }
    }
}
