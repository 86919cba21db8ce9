//! What the contention tracepoints mean with PREEMPT_RT.
//!
//! There a mutex and a spinlock are rt-mutexes, and an rwsem and an rwlock are the same structure around one. The flags
//! tell only of those two structures, so the type is read from the functions on the stack.

use super::kinds::flag;
use crate::builder::Builder;
use crate::kernel::Kernel;
use crate::value::{Helper, Operation, Value};
use oxperf_base::{Address, Error, Result};
use std::ops::Range;

/// A symbol that only these kernels have.
pub const TELLTALE: &str = "rt_spin_lock";
/// The rt-mutex follows the count of readers.
const INNER_MUTEX: u64 = 8;
/// Reaches from a tracepoint's program to the function that the lock's user has called.
const FRAMES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Taker {
    Spinlock,
    RwlockReader,
    RwlockWriter,
    RwsemReader,
    RwsemWriter,
    /// Its function has jumped to the slow path, as an rt-mutex's does, so the two cannot be told apart.
    Mutex,
}

/// How the functions' names begin. The first that is on a stack decides, since an rwlock and an rwsem share the last
/// two.
const TAKERS: [(&str, Taker); 7] = [
    ("rt_spin_lock", Taker::Spinlock),
    ("rt_read_lock", Taker::RwlockReader),
    ("rt_write_lock", Taker::RwlockWriter),
    ("down_read", Taker::RwsemReader),
    ("down_write", Taker::RwsemWriter),
    ("__rwbase_read_lock", Taker::RwsemReader),
    ("rwbase_write_lock", Taker::RwsemWriter),
];

/// What the kernel has told of.
#[derive(Clone, Copy)]
struct Meaning {
    flags: u64,
    /// How far the address is into the lock that the user knows.
    offset: u64,
}

impl Taker {
    /// `None` for a reader's wait for the inner rt-mutex, which lies within a wait that is told of as well.
    fn meaning(self, flags: u64) -> Option<Meaning> {
        let is_for_mutex = flags == flag::RT;
        let offset = if is_for_mutex { INNER_MUTEX } else { 0 };
        match self {
            Self::RwlockReader | Self::RwsemReader if is_for_mutex => None,
            Self::RwlockReader => Some(Meaning { flags: flag::RT | flag::READ, offset }),
            Self::RwlockWriter => Some(Meaning { flags: flag::RT | flag::WRITE, offset }),
            Self::RwsemReader => Some(Meaning { flags: flag::READ, offset }),
            Self::RwsemWriter => Some(Meaning { flags: flag::WRITE, offset }),
            Self::Spinlock => Some(Meaning { flags: flag::SPIN | flag::RT, offset: 0 }),
            Self::Mutex if is_for_mutex => Some(Meaning { flags: flag::MUTEX | flag::RT, offset: 0 }),
            Self::Mutex => Some(Meaning { flags: flags & !flag::RT, offset: 0 }),
        }
    }
}

/// For a recorded wait, with the functions on its stack: the lock and the flags that it stands for, if any.
pub fn interpret(lock: u64, flags: u64, functions: &[String]) -> Option<(u64, u64)> {
    if flags & flag::RT == 0 {
        return Some((lock, flags));
    }
    let is_on_stack = |start: &str| functions.iter().take(FRAMES).any(|name| name.starts_with(start));
    let taker = TAKERS.iter().find(|(start, _)| is_on_stack(start)).map_or(Taker::Mutex, |(_, taker)| *taker);
    taker.meaning(flags).map(|meaning| (lock.wrapping_sub(meaning.offset), meaning.flags))
}

/// Does the same in a program.
pub(super) struct WaitClassifier {
    /// In the order of [`TAKERS`].
    functions: Vec<(Range<Address>, Taker)>,
}

impl WaitClassifier {
    /// Needs the addresses of the kernel's functions.
    pub fn new(kernel: &Kernel) -> Result<Self> {
        let code: Vec<_> = kernel.functions().collect();
        let mut functions = Vec::new();
        for (start, taker) in TAKERS {
            for symbol in
                code.iter().filter(|symbol| symbol.address.0 != 0 && symbol.name.starts_with(start.as_bytes()))
            {
                let end = code.iter().map(|other| other.address).filter(|address| *address > symbol.address).min();
                functions.push((symbol.address..end.unwrap_or(symbol.address), taker));
            }
        }
        if functions.is_empty() {
            return Err(Error::new("with PREEMPT_RT a wait's type is told by addresses that /proc/kallsyms hides")
                .help("`sudo sysctl kernel.kptr_restrict=1`, and run as root"));
        }
        Ok(Self { functions })
    }

    /// Changes the two variables to what they stand for, or leaves the program.
    pub fn write(&self, code: &mut Builder, lock: Value, flags: Value) {
        code.block(|code, done| {
            code.jump_unless(flags.has(flag::RT), done);
            let frames = code.buffer(&[0.into(); FRAMES]);
            code.call(Helper::Stack, &[code.context, frames, (8 * FRAMES as u64).into(), 0.into()]);
            let conclude = |code: &mut Builder, taker: Taker| {
                for told in [flag::RT, flag::RT | flag::READ, flag::RT | flag::WRITE] {
                    code.when(flags.is(told), |code| match taker.meaning(told) {
                        Some(meaning) => {
                            code.set(flags, meaning.flags);
                            code.change(lock, Operation::Subtract, meaning.offset);
                            code.jump(done);
                        }
                        None => code.exit(0),
                    });
                }
                code.jump(done);
            };
            for (range, taker) in &self.functions {
                code.block(|code, absent| {
                    code.block(|code, present| {
                        for frame in 0..FRAMES {
                            code.scope(|code| {
                                let distance = code.load(frames, frame);
                                code.change(distance, Operation::Subtract, range.start);
                                code.jump_unless(distance.exceeds(range.end.bytes_from(range.start)), present);
                            });
                        }
                        code.jump(absent);
                    });
                    conclude(code, *taker);
                });
            }
            conclude(code, Taker::Mutex);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::super::kinds::type_name;
    use super::*;

    #[test]
    fn the_stack_tells_the_type_and_the_outer_lock() {
        let mutex = flag::RT;
        let read = flag::RT | flag::READ;
        let write = flag::RT | flag::WRITE;
        for (flags, stack, expected) in [
            (mutex, "rt_mutex_slowlock.constprop.0 cgroup_mkdir", Some((0x1008, "mutex"))),
            (mutex, "rtlock_slowlock_locked rt_spin_lock free_one_page", Some((0x1008, "spinlock"))),
            (mutex, "rt_mutex_slowlock rwbase_write_lock vm_mmap_pgoff", Some((0x1000, "rwsem:W"))),
            (mutex, "rtlock_slowlock_locked rwbase_write_lock rt_write_lock", Some((0x1000, "rwlock-rt:W"))),
            (write, "rwbase_write_lock vm_mmap_pgoff", Some((0x1008, "rwsem:W"))),
            (read, "__rwbase_read_lock lock_mm_and_find_vma", Some((0x1008, "rwsem:R"))),
            (read, "rt_read_lock do_wait", Some((0x1008, "rwlock-rt:R"))),
            (mutex, "__rt_mutex_slowlock_locked __rwbase_read_lock", None),
            (flag::SPIN, "_raw_spin_lock_irqsave rt_spin_lock", Some((0x1008, "spinlock"))),
        ] {
            let functions: Vec<String> = stack.split(' ').map(str::to_owned).collect();
            let found = interpret(0x1008, flags, &functions).map(|(lock, flags)| (lock, type_name(flags)));
            assert_eq!(found, expected, "{stack}");
        }
    }
}
