//! The lists of what each CPU and each task holds or waits for.
//!
//! An entry is a lock's address and a tag: what kind of entry it is in the top byte, and below that a bit for each
//! question that it answers with yes. An interrupt may come at any point, but it leaves a list as it found it, so it is
//! enough to claim an entry by its address first and to give it up by its address last.

use super::family::{Family, Hold};
use crate::builder::{Builder, Label};
use crate::map::Map;
use crate::program::{Hook, Program};
use crate::value::{Helper, Operation, Value};
use oxperf_base::Result;

/// Only the locks that were asked about take room.
pub const MOST_HELD: usize = 16;
const MOST_TASKS: usize = 16384;
/// The bits of a tag below this are for answers.
pub const KIND_SHIFT: u64 = 56;

/// What an entry says of its lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EntryKind {
    Holding(Hold),
    Waiting,
}

impl EntryKind {
    fn number(self) -> u64 {
        match self {
            Self::Waiting => 1,
            Self::Holding(Hold { family, is_shared }) => 2 + 2 * family as u64 + u64::from(is_shared),
        }
    }

    /// Whether taking the lock again is a second hold.
    fn nests(self) -> bool {
        matches!(self, Self::Holding(hold) if hold.is_shared || matches!(hold.family, Family::Rcu | Family::Srcu))
    }
}

/// Whose list an entry is in.
#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    Cpu,
    Task,
}

impl Holder {
    /// Who has such a hold.
    pub fn of(hold: Hold) -> Self {
        if hold.family.spins() { Self::Cpu } else { Self::Task }
    }
}

/// Where to go for an entry that the state of its lock contradicts.
#[derive(Clone, Copy)]
pub struct Rejections {
    /// The entry is dropped.
    pub stale: Label,
    /// It is kept, but answers nothing this time.
    pub not_now: Label,
}

/// A list for each task that has needed one.
struct TaskLists {
    map: Map,
    /// Removes the list of a task that is freed.
    _cleaner: Program,
}

impl TaskLists {
    fn new() -> Result<Self> {
        let map = Map::hash(1, 2 * MOST_HELD, MOST_TASKS)?;
        let cleaner = Program::load(Hook::Tracepoint(c"sched_process_free"), |code| {
            let task = code.load(code.context, 0);
            code.delete(&map, &[task]);
        })?;
        Ok(Self { map, _cleaner: cleaner })
    }
}

/// The lists of all holders.
pub struct HolderLists {
    of_cpus: Map,
    /// By the task's address, which unlike its id tells the idle tasks apart.
    of_tasks: Option<TaskLists>,
    zeros: Map,
    overflows: Map,
}

impl HolderLists {
    /// Without `has_tasks`, only CPUs have lists.
    pub fn new(has_tasks: bool) -> Result<Self> {
        Ok(Self {
            of_cpus: Map::per_cpu(2 * MOST_HELD, 1)?,
            zeros: Map::array(2 * MOST_HELD, 1)?,
            of_tasks: if has_tasks { Some(TaskLists::new()?) } else { None },
            overflows: Map::per_cpu(1, 1)?,
        })
    }

    /// How many entries found no room.
    pub fn overflows(&self) -> u64 {
        self.overflows.total(0)
    }

    /// The running holder's list, or 0.
    fn find(&self, code: &mut Builder, holder: Holder, adds: bool) -> Value {
        let (Holder::Task, Some(TaskLists { map, .. })) = (holder, &self.of_tasks) else {
            return code.lookup(&self.of_cpus, &[0.into()]);
        };
        let task = code.call(Helper::Task, &[]);
        if adds { code.lookup_or_add(map, &[task], &self.zeros) } else { code.lookup(map, &[task]) }
    }

    fn with_entry_of(
        code: &mut Builder,
        list: Value,
        kind: EntryKind,
        lock: Value,
        body: impl Fn(&mut Builder, usize),
    ) {
        for word in (0..2 * MOST_HELD).step_by(2) {
            code.block(|code, next| {
                let address = code.load(list, word);
                code.jump_if(address.is_not(lock), next);
                let tag = code.load(list, word + 1);
                code.change(tag, Operation::ShiftRight, KIND_SHIFT);
                code.when(tag.is(kind.number()), |code| body(code, word));
            });
        }
    }

    /// Adds an entry to the running holder's list.
    pub fn add(&self, code: &mut Builder, holder: Holder, kind: EntryKind, lock: Value, answers: Value) {
        code.block(|code, done| {
            let list = self.find(code, holder, true);
            let tag = code.compute(answers, Operation::Or, kind.number() << KIND_SHIFT);
            code.when(list.is_not(0), |code| {
                if !kind.nests() {
                    Self::with_entry_of(code, list, kind, lock, |code, _| code.jump(done));
                }
                for word in (0..2 * MOST_HELD).step_by(2) {
                    code.block(|code, next| {
                        let address = code.load(list, word);
                        code.jump_if(address.is_not(0), next);
                        code.store(list, word, lock);
                        code.store(list, word + 1, tag);
                        code.jump(done);
                    });
                }
            });
            code.count(&self.overflows, 0);
        });
    }

    /// Removes the first such entry from it.
    pub fn remove(&self, code: &mut Builder, holder: Holder, kind: EntryKind, lock: Value) {
        code.block(|code, done| {
            let list = self.find(code, holder, false);
            code.jump_if(list.is(0), done);
            Self::with_entry_of(code, list, kind, lock, |code, word| {
                code.store(list, word + 1, 0);
                code.store(list, word, 0);
                code.jump(done);
            });
        });
    }

    /// Adds to `answers` those of each entry that the state of its lock confirms. The others are left over from a
    /// release that the kernel did not tell us of, and are dropped. `confirm` leaves by one of the [`Rejections`]
    /// unless all is well.
    pub fn gather(
        &self,
        code: &mut Builder,
        holder: Holder,
        kinds: &[EntryKind],
        answers: Value,
        confirm: impl Fn(&mut Builder, EntryKind, Value, Rejections),
    ) {
        code.block(|code, done| {
            let list = self.find(code, holder, false);
            code.jump_if(list.is(0), done);
            for word in (0..2 * MOST_HELD).step_by(2) {
                code.block(|code, next| {
                    let lock = code.load(list, word);
                    let tag = code.load(list, word + 1);
                    code.jump_if(tag.is(0), next);
                    code.block(|code, stale| {
                        let kind = code.compute(tag, Operation::ShiftRight, KIND_SHIFT);
                        for candidate in kinds {
                            code.when(kind.is(candidate.number()), |code| {
                                confirm(code, *candidate, lock, Rejections { stale, not_now: next })
                            });
                        }
                        code.change(answers, Operation::Or, tag);
                        code.jump(next);
                    });
                    code.store(list, word + 1, 0);
                    code.store(list, word, 0);
                });
            }
        });
    }
}
