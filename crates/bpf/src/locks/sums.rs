//! What `lock contention -b` and `lock hold` share: spans of time with a lock, summed in the kernel.

use super::kinds::KINDS;
use super::naming::{Lock, Place};
use super::selector::lock_of_task;
use super::state;
use crate::Kernel;
use crate::builder::{Builder, Helper, Operation, Value};
use crate::cgroups::CgroupLayout;
use crate::coordination::{Busy, Switch};
use crate::filter::Audience;
use crate::object::Map;
use crate::totals::{Lengths, Totals};
use oxperf_base::Result;
use oxperf_format::histogram::{Buckets, Scale};

/// The locks that each task has of its own, which only the task itself can recognise.
const OWN_LOCKS: [&str; 2] = ["mmap_lock", "siglock"];
/// From a nanosecond to some minutes.
pub const BUCKETS: Buckets = Buckets { unit: 1, scale: Scale::Doubling, count: 40 };

/// The words of a wait or a hold that is going on. Those before `START` are the key of its sum.
pub(super) mod span {
    pub const LOCK: usize = 0;
    pub const FLAGS: usize = 1;
    /// The stack's id, and in the high half how many of its first frames were left out.
    pub const STACK: usize = 2;
    pub const THREAD: usize = 3;
    /// Counts from 1 into `OWN_LOCKS`.
    pub const OWN_LOCK: usize = 4;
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
    pub lock: bool,
    /// The number of frames, or 0.
    pub stack: usize,
    pub thread: bool,
    /// Whether the thread is the lock's owner, rather than the one that waits.
    pub is_owner: bool,
    pub cgroup: bool,
    /// The bucket among [`BUCKETS`].
    pub bucket: bool,
    pub most_sums: usize,
}

pub struct Sum {
    pub lock: u64,
    pub own_lock: Option<&'static str>,
    pub flags: u64,
    /// The innermost first, from our own program on. A frame that was left out is 0.
    pub stack: Vec<u64>,
    /// `None` for an owner that is not known.
    pub thread: Option<(u32, String)>,
    pub cgroup: u64,
    pub lengths: Lengths,
}

/// The outcome of a run.
pub struct Summed {
    pub sums: Vec<Sum>,
    /// The waits or holds that are known to be missing from the sums.
    pub missing: u64,
    /// Of those, how many are missing because the table of sums was full.
    pub overflows: u64,
    /// How often a program did not do its work because one was running already, whatever the lock.
    pub skipped: u64,
}

pub(super) struct Sums<'a> {
    kernel: &'a Kernel,
    audience: &'a Audience,
    keys: Keys,
    /// In a task.
    thread_id: u32,
    thread_name: u32,
    own_locks: [Option<Lock>; 2],
    cgroups: Option<CgroupLayout>,
    stacks: Map,
    totals: Totals,
    pub switch: Switch,
    pub busy: Busy,
}

impl<'a> Sums<'a> {
    pub fn new(kernel: &'a Kernel, keys: Keys, audience: &'a Audience) -> Result<Self> {
        /// About how many buckets one row fills.
        const SPREAD: usize = 8;
        let most_sums = keys.most_sums * if keys.bucket { SPREAD } else { 1 };
        Ok(Self {
            kernel,
            audience,
            keys,
            thread_id: kernel.btf.require(&["task_struct.pid"])?.offset,
            thread_name: kernel.btf.require(&["task_struct.comm"])?.offset,
            own_locks: OWN_LOCKS.map(|name| Lock::named(name, kernel).ok()),
            cgroups: keys.cgroup.then(|| CgroupLayout::new(kernel)).transpose()?,
            stacks: Map::of_stacks(keys.stack.max(1), if keys.stack > 0 { keys.most_sums } else { 1 })?,
            totals: Totals::new(span::START, keys.bucket.then_some(BUCKETS), most_sums)?,
            switch: Switch::new()?,
            busy: Busy::new()?,
        })
    }

    /// Leaves the program unless the run is on, and the running task is observed.
    pub fn write_check(&self, code: &mut Builder) {
        self.switch.write_check(code, 0);
        self.audience.write_check(code, 0);
    }

    /// Fills in a span, all but its address.
    pub fn write_begin(&self, code: &mut Builder, span: Value, lock: Value, flags: Value) {
        code.store(span, span::FLAGS, flags);
        if self.keys.lock {
            code.store(span, span::LOCK, lock);
            code.store(span, span::OWN_LOCK, 0);
            for (number, own) in (1..).zip(&self.own_locks) {
                if let Some(Lock { place: Place::OfTask { pointer, offset }, .. }) = own {
                    code.scope(|code| {
                        let own = lock_of_task(code, *pointer, *offset);
                        code.when(own.is(lock), |code| code.store(span, span::OWN_LOCK, number));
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
            let id = cgroups.write_own_id(code);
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
        let (name, id) = (self.thread_name, self.thread_id);
        for (word, offset, size) in [(span::THREAD, id, 4), (span::NAME, name, 8), (span::NAME + 1, name + 8, 8)] {
            let value = code.read(task, offset, size);
            code.store(span, word, value);
        }
    }

    /// Adds a span to its sum, and frees it.
    pub fn write_end(&self, code: &mut Builder, span: Value) {
        code.scope(|code| {
            let (length, start) = (code.call(Helper::MonotonicTime, &[]), code.load(span, span::START));
            // The fast clock can step back by a few nanoseconds when it is adjusted.
            code.when(start.exceeds(length), |code| code.set(length, start));
            code.change(length, Operation::Subtract, start);
            self.busy.around(code, |code| self.totals.write_add(code, span, span::START, span::NAME, length));
        });
        code.store(span, span::ADDRESS, 0);
    }

    /// Gives the sums, and how many spans found no room in them.
    pub fn read(&self) -> (Vec<Sum>, u64) {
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
                own_lock: key[span::OWN_LOCK].checked_sub(1).map(|index| OWN_LOCKS[index as usize]),
                flags: key[span::FLAGS],
                stack,
                thread: (!total.name.is_empty()).then_some((key[span::THREAD] as u32, total.name)),
                cgroup: key[span::CGROUP],
                lengths: total.lengths,
            });
        }
        (sums, self.totals.overflows())
    }
}
