//! What `lock contention -b` and `lock hold` share: spans of time with a lock, summed in the kernel.

use super::kinds::KINDS;
use super::naming::{Lock, Place};
use super::selector::lock_of_task;
use super::state;
use crate::builder::Builder;
use crate::cgroups::CgroupLayout;
use crate::coordination::{Busy, Switch};
use crate::kernel::Kernel;
use crate::map::Map;
use crate::observed::ObservedTasks;
use crate::totals::{Lengths, Totals};
use crate::value::{Helper, Operation, Value};
use oxperf_base::{Ledger, Result};
use oxperf_format::histogram::{Buckets, Scale};

/// The locks that are found through a task, which only the task itself can recognise.
const TASK_LOCKS: [&str; 2] = ["mmap_lock", "siglock"];
/// From a nanosecond to some minutes.
pub const BUCKETS: Buckets = Buckets { unit: 1, scale: Scale::Doubling, count: 40 };

/// The words of a wait or a hold that is going on. Those before `START` are the key of its sum.
pub(super) mod span {
    pub const LOCK: usize = 0;
    pub const FLAGS: usize = 1;
    /// The stack's id, and in the high half how many of its first frames were left out.
    pub const STACK: usize = 2;
    pub const THREAD: usize = 3;
    /// Counts from 1 into `TASK_LOCKS`.
    pub const TASK_LOCK: usize = 4;
    pub const CGROUP: usize = 5;
    pub const START: usize = 6;
    /// What its end will be told by, or 0 while there is no span.
    pub const ADDRESS: usize = 7;
    pub const NAME: usize = 8;
    pub const WORDS: usize = 10;
}

/// What sums are kept apart by, besides the type of lock.
#[derive(Clone, Copy)]
pub struct Keys {
    /// The lock's address.
    pub lock: bool,
    /// The number of frames, or 0.
    pub stack: usize,
    /// The thread.
    pub thread: bool,
    /// Whether the thread is the lock's owner, rather than the one that waits.
    pub is_owner: bool,
    /// The thread's cgroup.
    pub cgroup: bool,
    /// The bucket among [`BUCKETS`].
    pub bucket: bool,
    /// How many different keys there is room for.
    pub most_sums: usize,
}

/// The waits or holds with one key. What is not among the [`Keys`] is 0 or empty.
pub struct Sum {
    /// The lock's address.
    pub lock: u64,
    /// Its name, if it is the task's `mmap_lock` or `siglock`.
    pub own_lock: Option<&'static str>,
    /// Its type, as [`super::kinds::flag`]s.
    pub flags: u64,
    /// The innermost first, from our own program on. A frame that was left out is 0.
    pub stack: Vec<u64>,
    /// `None` for an owner that is not known.
    pub thread: Option<(u32, String)>,
    /// The id of the thread's cgroup.
    pub cgroup: u64,
    /// How long they took.
    pub lengths: Lengths,
}

/// The outcome of a run.
pub struct Summed {
    /// In no particular order.
    pub sums: Vec<Sum>,
    /// The waits or holds that are known to be missing from the sums, and the runs of programs that were skipped,
    /// whatever the lock.
    pub ledger: Ledger,
}

/// The maps of a run, and how programs add to them.
pub(super) struct Sums<'a> {
    kernel: &'a Kernel,
    observed: &'a ObservedTasks,
    keys: Keys,
    /// In a task.
    thread_id: u32,
    thread_name: u32,
    task_locks: [Option<Lock>; 2],
    cgroups: Option<CgroupLayout>,
    stacks: Map,
    totals: Totals,
    pub switch: Switch,
    pub busy: Busy,
}

impl<'a> Sums<'a> {
    /// It starts switched off.
    pub fn new(kernel: &'a Kernel, keys: Keys, observed: &'a ObservedTasks) -> Result<Self> {
        /// About how many buckets one row fills.
        const SPREAD: usize = 8;
        let most_sums = keys.most_sums * if keys.bucket { SPREAD } else { 1 };
        Ok(Self {
            kernel,
            observed,
            keys,
            thread_id: kernel.btf.require(&["task_struct.pid"])?.offset,
            thread_name: kernel.btf.require(&["task_struct.comm"])?.offset,
            task_locks: TASK_LOCKS.map(|name| Lock::named(name, kernel).ok()),
            cgroups: if keys.cgroup { Some(CgroupLayout::new(kernel)?) } else { None },
            stacks: Map::of_stacks(keys.stack.max(1), if keys.stack > 0 { keys.most_sums } else { 1 })?,
            totals: Totals::new(span::START, keys.bucket.then_some(BUCKETS), most_sums)?,
            switch: Switch::new()?,
            busy: Busy::new()?,
        })
    }

    /// Leaves the program unless the run is on, and the running task is observed.
    pub fn write_check(&self, code: &mut Builder) {
        self.switch.write_check(code, 0);
        self.observed.write_check(code, 0);
    }

    /// Fills in a span, all but its address.
    pub fn write_begin(&self, code: &mut Builder, span: Value, lock: Value, flags: Value) {
        code.store(span, span::FLAGS, flags);
        if self.keys.lock {
            code.store(span, span::LOCK, lock);
            code.store(span, span::TASK_LOCK, 0);
            for (number, task_lock) in (1..).zip(&self.task_locks) {
                if let Some(Lock { place: Place::OfTask { pointer, offset }, .. }) = task_lock {
                    code.scope(|code| {
                        let address = lock_of_task(code, *pointer, *offset);
                        code.when(address.is(lock), |code| code.store(span, span::TASK_LOCK, number));
                    });
                }
            }
        }
        if self.keys.stack > 0 {
            self.busy.around(code, |code| self.write_stack(code, span));
        }
        if self.keys.thread {
            code.scope(|code| self.write_thread(code, span, lock, flags));
        }
        if let Some(cgroups) = &self.cgroups {
            let id = cgroups.write_current_id(code);
            code.store(span, span::CGROUP, id);
        }
        // Last, so that our own work is no part of the span.
        let now = code.call(Helper::MonotonicTime, &[]);
        code.store(span, span::START, now);
    }

    fn write_stack(&self, code: &mut Builder, span: Value) {
        code.block(|code, done| {
            // Another stack may have its place. Without our own frames it gets another.
            for skipped in 0..=2u64 {
                let id = code.call(Helper::StackId, &[code.context, (&self.stacks).into(), skipped.into()]);
                code.when(Value::from(u64::from(u32::MAX)).exceeds(id), |code| {
                    code.change(id, Operation::Or, skipped << 32);
                    code.store(span, span::STACK, id);
                    code.jump(done);
                });
            }
            code.store(span, span::STACK, u64::from(u32::MAX));
        });
    }

    fn write_thread(&self, code: &mut Builder, span: Value, lock: Value, flags: Value) {
        let task = if self.keys.is_owner { code.variable(0) } else { code.call(Helper::Task, &[]) };
        let has_owner = |family| self.keys.is_owner && state::owner_field(family, &self.kernel.btf).is_some();
        for kind in KINDS.iter().filter(|kind| has_owner(kind.hold.family)) {
            code.when(flags.is(kind.flags), |code| {
                let owner = state::write_owner(code, &self.kernel.btf, kind.hold.family, lock);
                code.set(task, owner);
            });
        }
        let name = self.thread_name;
        let id = self.thread_id;
        for (word, offset, size) in [(span::THREAD, id, 4), (span::NAME, name, 8), (span::NAME + 1, name + 8, 8)] {
            let value = code.read(task, offset, size);
            code.store(span, word, value);
        }
    }

    /// Adds a span to its sum, and frees it.
    pub fn write_end(&self, code: &mut Builder, span: Value) {
        code.scope(|code| {
            let length = code.call(Helper::MonotonicTime, &[]);
            let start = code.load(span, span::START);
            // The fast clock can step back by a few nanoseconds when it is adjusted.
            code.when(start.exceeds(length), |code| code.set(length, start));
            code.change(length, Operation::Subtract, start);
            self.busy.around(code, |code| self.totals.write_add(code, span, span::START, span::NAME, length));
        });
        code.store(span, span::ADDRESS, 0);
    }

    /// How many spans found no room in the sums.
    pub fn overflows(&self) -> u64 {
        self.totals.overflows()
    }

    /// All that are not empty.
    pub fn read(&self) -> Vec<Sum> {
        let mut sums = Vec::new();
        for total in self.totals.read() {
            let key = &total.key;
            let mut stack = Vec::new();
            if self.keys.stack > 0 {
                stack.resize((key[span::STACK] >> 32) as usize, 0);
                stack.extend(self.stacks.get(&[key[span::STACK]]).into_iter().take_while(|address| *address != 0));
            }
            sums.push(Sum {
                lock: key[span::LOCK],
                own_lock: key[span::TASK_LOCK].checked_sub(1).map(|index| TASK_LOCKS[index as usize]),
                flags: key[span::FLAGS],
                stack,
                thread: (!total.name.is_empty()).then_some((key[span::THREAD] as u32, total.name)),
                cgroup: key[span::CGROUP],
                lengths: total.lengths,
            });
        }
        sums
    }
}
