//! An owner field for the spinlocks of a kernel that has inlined their release.
//!
//! Whoever takes a lock writes down its CPU and a new turn. The lock is that CPU's while its word says that it is
//! taken, unless someone has since found it free in that turn. Each taker looks before it takes, so what is left in
//! doubt is the moment from a waiter's getting the lock until its function returns.

use crate::builder::{Builder, Label};
use crate::map::Map;
use crate::value::{Helper, Operation, Value};
use oxperf_base::Result;

/// The words of a lock's entry.
mod entry {
    pub const CPU: usize = 0;
    pub const TURN: usize = 1;
    /// The last turn that is known to be over.
    pub const ENDED_TURN: usize = 2;
    pub const WORDS: usize = 3;
}

/// The byte of a spinlock, and of an rwlock, that is set while it is held exclusively.
const TAKEN: u64 = 0xff;

/// The last taker of each lock that has been asked about.
pub struct Takers {
    locks: Map,
    zeros: Map,
}

impl Takers {
    /// For a machine with so many possible CPUs.
    pub fn new(cpus: usize) -> Result<Self> {
        // The kernel sets some free entries aside for each CPU.
        let room = 4096 + 256 * cpus;
        Ok(Self { locks: Map::lru_hash(1, entry::WORDS, room)?, zeros: Map::array(entry::WORDS, 1)? })
    }

    /// At the entry of a function that takes a lock.
    pub fn write_look(&self, code: &mut Builder, lock: Value) {
        code.with_entry(&self.locks, lock, |code, entry| {
            // In this order, so that a turn that begins meanwhile is not the one that is ended.
            let turn = code.load(entry, entry::TURN);
            let word = code.read(lock, 0, 4);
            code.change(word, Operation::And, TAKEN);
            code.when(word.is(0), |code| code.store(entry, entry::ENDED_TURN, turn));
        });
    }

    /// At its return. A lock gets an entry once it is asked about, and from then on everyone's turns are noted.
    pub fn write_take(&self, code: &mut Builder, lock: Value, is_asked_about: Value) {
        code.when(is_asked_about.is_not(0), |code| _ = code.lookup_or_add(&self.locks, &[lock], &self.zeros));
        code.with_entry(&self.locks, lock, |code, entry| {
            let cpu = code.call(Helper::Cpu, &[]);
            code.store(entry, entry::CPU, cpu);
            code.add_atomically(entry, entry::TURN, 1);
        });
    }

    /// Jumps to `otherwise` unless the latest turn is this CPU's, and is not known to be over.
    pub fn write_confirm(&self, code: &mut Builder, lock: Value, otherwise: Label) {
        let entry = code.lookup(&self.locks, &[lock]);
        code.jump_if(entry.is(0), otherwise);
        let taker = code.load(entry, entry::CPU);
        let cpu = code.call(Helper::Cpu, &[]);
        code.jump_if(taker.is_not(cpu), otherwise);
        let turn = code.load(entry, entry::TURN);
        let ended = code.load(entry, entry::ENDED_TURN);
        code.jump_if(turn.is(ended), otherwise);
    }
}
