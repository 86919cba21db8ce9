//! The lists of what each CPU and each task holds or waits for.
//!
//! An entry is a lock's address and a tag: what kind of entry it is in the top byte, and below that a bit for each
//! question that it answers with yes. An interrupt may come at any point, but it leaves a list as it found it, so it is
//! enough to claim an entry by its address first and to give it up by its address last.

use super::family::{Family, Hold};
use crate::builder::{Builder, Helper, Label, Operation, Value};
use crate::object::{Hook, Map, Program};
use oxperf_base::Result;

/// Only the locks that were asked about take room.
pub const MOST_HELD: usize = 16;
const MOST_TASKS: usize = 16384;
pub const KIND_SHIFT: u64 = 56;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Holding(Hold),
    Waiting,
}

impl Kind {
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

#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    Cpu,
    Task,
}

impl Holder {
    pub fn of(hold: Hold) -> Self {
        if hold.family.spins() { Self::Cpu } else { Self::Task }
    }
}

/// Where to go for an entry that its lock does not bear out.
#[derive(Clone, Copy)]
pub struct Doubts {
    /// The entry is dropped.
    pub stale: Label,
    /// It is kept, but answers nothing this time.
    pub not_now: Label,
}

pub struct Lists {
    of_cpus: Map,
    /// By the task's address, which unlike its id tells the idle tasks apart.
    of_tasks: Option<(Map, Program)>,
    zeros: Map,
    overflows: Map,
}

impl Lists {
    pub fn new(has_tasks: bool) -> Result<Self> {
        let of_tasks = || {
            let map = Map::hash(1, 2 * MOST_HELD, MOST_TASKS)?;
            let cleaner = Program::load(Hook::Tracepoint(c"sched_process_free"), |code| {
                let task = code.load(code.context, 0);
                code.delete(&map, &[task]);
            });
            cleaner.map(|cleaner| (map, cleaner))
        };
        let (of_cpus, zeros) = (Map::per_cpu(2 * MOST_HELD, 1)?, Map::array(2 * MOST_HELD, 1)?);
        Ok(Self { of_cpus, of_tasks: has_tasks.then(of_tasks).transpose()?, zeros, overflows: Map::per_cpu(1, 1)? })
    }

    pub fn overflows(&self) -> u64 {
        self.overflows.total(0)
    }

    /// The running holder's list, or 0.
    fn find(&self, code: &mut Builder, holder: Holder, adds: bool) -> Value {
        let (Holder::Task, Some((map, _))) = (holder, &self.of_tasks) else {
            return code.lookup(&self.of_cpus, &[0.into()]);
        };
        let task = code.call(Helper::Task, &[]);
        if adds { code.lookup_or_add(map, &[task], &self.zeros) } else { code.lookup(map, &[task]) }
    }

    fn with_entry_of(code: &mut Builder, list: Value, kind: Kind, lock: Value, body: impl Fn(&mut Builder, usize)) {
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

    pub fn add(&self, code: &mut Builder, holder: Holder, kind: Kind, lock: Value, answers: Value) {
        code.block(|code, done| {
            let (list, tag) =
                (self.find(code, holder, true), code.compute(answers, Operation::Or, kind.number() << KIND_SHIFT));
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

    pub fn remove(&self, code: &mut Builder, holder: Holder, kind: Kind, lock: Value) {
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

    /// Adds to `answers` those of each entry that its lock bears out. The others are left over from a release that the
    /// kernel did not tell us of, and are dropped. `confirm` leaves by one of the [`Doubts`] unless all is well.
    pub fn gather(
        &self,
        code: &mut Builder,
        holder: Holder,
        kinds: &[Kind],
        answers: Value,
        confirm: impl Fn(&mut Builder, Kind, Value, Doubts),
    ) {
        code.block(|code, done| {
            let list = self.find(code, holder, false);
            code.jump_if(list.is(0), done);
            for word in (0..2 * MOST_HELD).step_by(2) {
                code.block(|code, next| {
                    let (lock, tag) = (code.load(list, word), code.load(list, word + 1));
                    code.jump_if(tag.is(0), next);
                    code.block(|code, stale| {
                        let kind = code.compute(tag, Operation::ShiftRight, KIND_SHIFT);
                        for own in kinds {
                            code.when(kind.is(own.number()), |code| {
                                confirm(code, *own, lock, Doubts { stale, not_now: next })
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
