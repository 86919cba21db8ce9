//! Sums the waits for locks in the kernel, for `lock contention -b`.

use oxperf_format::bytes::until_nul;
use oxperf_format::text::printable_bytes;
use oxperf_format::{Error, Result};

use super::family::WAITS;
use super::family::{Family, Hold, flag};
use super::naming::{Lock, Place};
use super::state;
use super::tracker::{RCU_ADDRESS, lock_of_task};
use crate::Kernel;
use crate::builder::{Builder, Helper, Operation, Value};
use crate::filter::Audience;
use crate::object::{Hook, Map, Program};

/// The locks that each task has of its own, which only the waiting task can recognise.
const OWN_LOCKS: [&str; 2] = ["mmap_lock", "siglock"];

/// The words of a wait that is going on. Those before `START` are also the key of its sum.
mod wait {
    pub const LOCK: usize = 0;
    pub const FLAGS: usize = 1;
    pub const STACK: usize = 2;
    pub const THREAD: usize = 3;
    /// Counts from 1 into `OWN_LOCKS`.
    pub const OWN_LOCK: usize = 4;
    pub const START: usize = 5;
    /// The lock that is waited for, or 0 while there is no wait.
    pub const AWAITED: usize = 6;
    pub const NAME: usize = 7;
    pub const WORDS: usize = 9;
}

mod sum {
    pub const COUNT: usize = 0;
    pub const TOTAL: usize = 1;
    pub const LONGEST: usize = 2;
    pub const SHORTEST: usize = 3;
    pub const NAME: usize = 4;
    pub const WORDS: usize = 6;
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
    pub most_sums: usize,
}

pub struct Sum {
    pub lock: u64,
    pub own_lock: Option<&'static str>,
    pub flags: u64,
    /// The innermost first.
    pub stack: Vec<u64>,
    /// `None` for an owner that is not known.
    pub thread: Option<(u32, String)>,
    pub count: u64,
    /// In nanoseconds.
    pub total: u64,
    pub longest: u64,
    pub shortest: u64,
}

struct Maps {
    keys: Keys,
    /// The waits that are going on: spinning ones by CPU, and by task the sleeping ones and those for a grace period,
    /// inside which mutexes are waited for.
    spinning: Map,
    sleeping: Map,
    grace: Map,
    stacks: Map,
    sums: Map,
    zeros: Map,
    overflows: Map,
}

pub struct Contention {
    hooks: Vec<Program>,
    maps: Maps,
}

pub(super) fn needs_tracepoints(error: Error) -> Error {
    if error.errno() == Some(libc::ENOENT) {
        Error::new("this kernel has no `lock:contention_begin`").help("it came with Linux 5.19")
    } else {
        error
    }
}

/// perf's name for a kind of wait.
pub fn type_name(flags: u64) -> &'static str {
    WAITS.iter().find(|(own, ..)| *own == flags).map_or("unknown", |(_, name, ..)| name)
}

/// The flags of the waits that a name means, which may leave out the mode.
pub fn flags_of_type(name: &str) -> Result<Vec<u64>> {
    let name = name.replace("percpu-rwsem", "pcpu-sem").replace("mutex-spin", "mutex").replace("mutex:spin", "mutex");
    let flags: Vec<u64> = WAITS
        .iter()
        .filter(|(_, own, ..)| *own == name || own.split(':').next() == Some(&name))
        .map(|(flags, ..)| *flags)
        .collect();
    let mut names = WAITS.map(|(_, name, ..)| name).to_vec();
    names.dedup();
    let unknown = || {
        Error::new(format!("unknown type of lock `{name}`")).suggest(
            &name,
            names.iter().copied(),
            &format!("the types are {}", names.join(", ")),
        )
    };
    if flags.is_empty() { Err(unknown()) } else { Ok(flags) }
}

/// Refuses a name that no sum could have.
pub fn check_lock_name(name: &str, kernel: &Kernel) -> Result<()> {
    let is_single = Lock::named(name, kernel)
        .map(|lock| matches!(lock.place, Place::Among(_) | Place::OfTask { .. }) || name == "rcu");
    let checked = is_single.and_then(|is_single| {
        is_single.then_some(()).ok_or_else(|| Error::new("this is not one lock").help("types are chosen with `-Y`"))
    });
    checked.map_err(|error| error.located(name, 0..name.len()))
}

impl Contention {
    pub fn attach(kernel: &Kernel, keys: Keys, audience: &Audience) -> Result<Self> {
        let waits = || Map::hash(1, wait::WORDS, keys.most_sums);
        let maps = Maps {
            keys,
            spinning: Map::per_cpu(wait::WORDS, 1)?,
            sleeping: waits()?,
            grace: waits()?,
            stacks: Map::of_stacks(keys.stack.max(1), keys.most_sums)?,
            sums: Map::hash(wait::START, sum::WORDS, keys.most_sums)?,
            zeros: Map::array(wait::WORDS, 1)?,
            overflows: Map::per_cpu(1, 1)?,
        };
        let task_fields = kernel.offsets(&["task_struct.pid", "task_struct.comm"])?;
        let begin =
            |code: &mut Builder, wait, lock, flags| maps.write_begin(code, kernel, &task_fields, wait, lock, flags);
        let mut hooks = Vec::new();
        let end = Program::load(Hook::Tracepoint(c"contention_end"), |code| {
            let lock = code.load(code.context, 0);
            code.with_entry(&maps.spinning, 0.into(), |code, wait| maps.write_end(code, wait, lock, None));
            maps.write_end_of_sleep(code, &maps.sleeping, lock);
        });
        hooks.push(end.map_err(needs_tracepoints)?);
        hooks.push(Program::load(Hook::Tracepoint(c"contention_begin"), |code| {
            audience.write_check(code, 0);
            let (lock, flags, wait) =
                (code.load(code.context, 0), code.load(code.context, 1), code.lookup(&maps.spinning, &[0.into()]));
            let spinning = code.compute(flags, Operation::And, flag::SPIN | flag::MUTEX);
            code.when(spinning.is_not(flag::SPIN), |code| {
                let task = code.call(Helper::Task, &[]);
                let own = code.lookup_or_add(&maps.sleeping, &[task], &maps.zeros);
                code.set(wait, own);
            });
            begin(code, wait, lock, flags);
        })?);
        for (family, flags) in [(Family::Rcu, flag::RCU | flag::WRITE), (Family::Srcu, flag::SRCU | flag::WRITE)] {
            let lock = |code: &mut Builder| {
                if family == Family::Rcu { code.variable(RCU_ADDRESS) } else { code.load(code.context, 0) }
            };
            for (_, function) in (Hold { family, is_shared: false }).functions(&kernel.btf).unwrap_or_default() {
                let end = Program::load(Hook::Return(&kernel.btf, function), |code| {
                    let lock = lock(code);
                    maps.write_end_of_sleep(code, &maps.grace, lock);
                });
                // A kernel that cannot hook its functions still has the other waits.
                let Ok(end) = end else { break };
                hooks.push(end);
                hooks.push(Program::load(Hook::Entry(&kernel.btf, function), |code| {
                    audience.write_check(code, 0);
                    let (lock, task) = (lock(code), code.call(Helper::Task, &[]));
                    let (lock, flags, wait) =
                        (code.plain(lock), code.variable(flags), code.lookup_or_add(&maps.grace, &[task], &maps.zeros));
                    begin(code, wait, lock, flags);
                })?);
            }
        }
        Ok(Self { hooks, maps })
    }

    /// Gives the sums, and how many waits are missing from them.
    pub fn finish(self) -> (Vec<Sum>, u64) {
        let (Self { hooks, maps }, mut sums) = (self, Vec::new());
        let missing = maps.overflows.total(0) + hooks.iter().map(Program::skipped_runs).sum::<u64>();
        for key in maps.sums.keys() {
            let Some(sum) = Some(maps.sums.get(&key)).filter(|sum| sum.first().is_some_and(|count| *count > 0)) else {
                continue;
            };
            let name: Vec<u8> = sum[sum::NAME..].iter().flat_map(|word| word.to_ne_bytes()).collect();
            let stack = if maps.keys.stack > 0 { maps.stacks.get(&[key[wait::STACK]]) } else { Vec::new() };
            sums.push(Sum {
                lock: key[wait::LOCK],
                own_lock: key[wait::OWN_LOCK].checked_sub(1).map(|index| OWN_LOCKS[index as usize]),
                flags: key[wait::FLAGS],
                stack: stack.into_iter().take_while(|address| *address != 0).collect(),
                thread: (name[0] != 0).then(|| (key[wait::THREAD] as u32, printable_bytes(until_nul(&name)))),
                count: sum[sum::COUNT],
                total: sum[sum::TOTAL],
                longest: sum[sum::LONGEST],
                shortest: sum[sum::SHORTEST],
            });
        }
        (sums, missing)
    }
}

impl Maps {
    fn write_begin(
        &self,
        code: &mut Builder,
        kernel: &Kernel,
        task_fields: &[u32],
        wait: Value,
        lock: Value,
        flags: Value,
    ) {
        code.when(wait.is(0), |code| {
            code.count(&self.overflows, 0);
            code.exit(0);
        });
        // A mutex tells of its wait again when it stops spinning.
        let awaited = code.load(wait, wait::AWAITED);
        code.exit_if(awaited.is_not(0), 0);
        code.store(wait, wait::AWAITED, lock);
        code.when(flags.has(flag::MUTEX), |code| code.set(flags, flag::MUTEX));
        code.store(wait, wait::FLAGS, flags);
        if self.keys.lock {
            code.store(wait, wait::LOCK, lock);
            code.store(wait, wait::OWN_LOCK, 0);
            for (number, name) in (1..).zip(OWN_LOCKS) {
                if let Ok(Lock { place: Place::OfTask { pointer, offset }, .. }) = Lock::named(name, kernel) {
                    let own = lock_of_task(code, pointer, offset);
                    code.when(own.is(lock), |code| code.store(wait, wait::OWN_LOCK, number));
                }
            }
        }
        if self.keys.stack > 0 {
            let id = code.call(Helper::StackId, &[code.context, (&self.stacks).into(), 0.into()]);
            // Another stack may have its place. Without our own frames it gets another.
            for skipped in 1..=2 {
                code.when(id.exceeds(u64::from(u32::MAX)), |code| {
                    let other = code.call(Helper::StackId, &[code.context, (&self.stacks).into(), skipped.into()]);
                    code.set(id, other);
                });
            }
            code.store(wait, wait::STACK, id);
        }
        if self.keys.thread {
            let task =
                if self.keys.is_owner { write_owner(code, kernel, lock, flags) } else { code.call(Helper::Task, &[]) };
            for (word, offset, size) in [
                (wait::THREAD, task_fields[0], 4),
                (wait::NAME, task_fields[1], 8),
                (wait::NAME + 1, task_fields[1] + 8, 8),
            ] {
                let value = code.read(task, offset, size);
                code.store(wait, word, value);
            }
        }
        let now = code.call(Helper::MonotonicTime, &[]);
        code.store(wait, wait::START, now);
    }

    fn write_end_of_sleep(&self, code: &mut Builder, waits: &Map, lock: Value) {
        let task = code.call(Helper::Task, &[]);
        code.with_entry(waits, task, |code, wait| self.write_end(code, wait, lock, Some((waits, task))));
    }

    /// Leaves the program if this is the end of `wait`. `entry` is where that is to be deleted.
    fn write_end(&self, code: &mut Builder, wait: Value, lock: Value, entry: Option<(&Map, Value)>) {
        let awaited = code.load(wait, wait::AWAITED);
        code.when(awaited.is(lock), |code| {
            let (length, start) = (code.call(Helper::MonotonicTime, &[]), code.load(wait, wait::START));
            code.change(length, Operation::Subtract, start);
            let key: Vec<Value> = (0..wait::START).map(|word| code.load(wait, word)).collect();
            let sum = code.lookup_or_add(&self.sums, &key, &self.zeros);
            code.when(sum.is(0), |code| code.count(&self.overflows, 0));
            code.when(sum.is_not(0), |code| {
                let (count, longest, shortest) =
                    (code.load(sum, sum::COUNT), code.load(sum, sum::LONGEST), code.load(sum, sum::SHORTEST));
                code.when(length.exceeds(longest), |code| code.store(sum, sum::LONGEST, length));
                [count.is(0), shortest.exceeds(length)]
                    .into_iter()
                    .for_each(|is_shortest| code.when(is_shortest, |code| code.store(sum, sum::SHORTEST, length)));
                code.add_atomically(sum, sum::COUNT, 1);
                code.add_atomically(sum, sum::TOTAL, length);
                for part in 0..2 {
                    let name = code.load(wait, wait::NAME + part);
                    code.store(sum, sum::NAME + part, name);
                }
            });
            code.store(wait, wait::AWAITED, 0);
            entry.inspect(|(map, key)| code.delete(map, *key));
            code.exit(0);
        });
    }
}

/// The task that holds a lock exclusively, or 0.
fn write_owner(code: &mut Builder, kernel: &Kernel, lock: Value, flags: Value) -> Value {
    let owner = code.variable(0);
    for (wait, _, family, _) in WAITS {
        let Some(field) = state::owner_field(family, &kernel.btf) else { continue };
        code.block(|code, end| {
            code.jump_if(flags.is_not(wait), end);
            let word = code.read(lock, field, 8);
            // What readers leave in the field proves nothing.
            if family == Family::Rwsem {
                code.jump_if(word.has(1), end);
            }
            code.change(word, Operation::And, state::OWNER_MASK);
            code.set(owner, word);
        });
    }
    owner
}
