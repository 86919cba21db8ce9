//! The kinds of wait and of hold, by the flags of `lock:contention_begin` and by perf's names.

use super::family::{Family, Hold};
use oxperf_base::{Error, Result};

/// The kernel's flags, with two of ours.
pub mod flag {
    /// The waiter spins.
    pub const SPIN: u64 = 1;
    /// It wants to share the lock.
    pub const READ: u64 = 2;
    /// It wants a lock that has readers to itself.
    pub const WRITE: u64 = 4;
    /// The lock is an rt-mutex, or is built on one.
    pub const RT: u64 = 8;
    /// It is a percpu-rwsem.
    pub const PERCPU: u64 = 16;
    /// It is a mutex.
    pub const MUTEX: u64 = 32;
    /// Ours, for RCU.
    pub const RCU: u64 = 1 << 16;
    /// Ours, for SRCU.
    pub const SRCU: u64 = 1 << 17;
}

/// One row of the `type` column, and the way to hold a lock that it stands for.
pub(super) struct LockType {
    pub flags: u64,
    pub name: &'static str,
    pub hold: Hold,
}

const fn exclusive(flags: u64, name: &'static str, family: Family) -> LockType {
    LockType { flags, name, hold: Hold::exclusive(family) }
}

const fn shared(flags: u64, name: &'static str, family: Family) -> LockType {
    LockType { flags, name, hold: Hold::shared(family) }
}

/// Where flags or a hold stand twice, the first is their name. See [`super::real_time`] for the flags with `RT`.
pub(super) const KINDS: [LockType; 19] = [
    exclusive(0, "semaphore", Family::Semaphore),
    exclusive(flag::SPIN, "spinlock", Family::Spinlock),
    exclusive(flag::SPIN | flag::RT, "spinlock", Family::RtSpinlock),
    shared(flag::SPIN | flag::READ, "rwlock:R", Family::Rwlock),
    exclusive(flag::SPIN | flag::WRITE, "rwlock:W", Family::Rwlock),
    shared(flag::READ, "rwsem:R", Family::Rwsem),
    exclusive(flag::WRITE, "rwsem:W", Family::Rwsem),
    shared(flag::RT | flag::READ, "rwlock-rt:R", Family::RtRwlock),
    exclusive(flag::RT | flag::WRITE, "rwlock-rt:W", Family::RtRwlock),
    shared(flag::PERCPU | flag::READ, "pcpu-sem:R", Family::PercpuRwsem),
    exclusive(flag::PERCPU | flag::WRITE, "pcpu-sem:W", Family::PercpuRwsem),
    exclusive(flag::MUTEX, "mutex", Family::Mutex),
    exclusive(flag::MUTEX | flag::SPIN, "mutex", Family::Mutex),
    exclusive(flag::MUTEX | flag::RT, "mutex", Family::Mutex),
    exclusive(flag::RT, "rt-mutex", Family::RtMutex),
    exclusive(flag::MUTEX | flag::RT, "rt-mutex", Family::RtMutex),
    exclusive(flag::RCU | flag::WRITE, "rcu:W", Family::Rcu),
    exclusive(flag::SRCU | flag::WRITE, "srcu:W", Family::Srcu),
    shared(flag::SRCU | flag::READ, "srcu:R", Family::Srcu),
];

impl Hold {
    /// What the kernel would tell of a wait for it.
    pub(super) fn flags(self) -> u64 {
        KINDS.iter().find(|kind| kind.hold == self).map_or(0, |kind| kind.flags)
    }
}

/// perf's name for a kind of wait.
pub fn type_name(flags: u64) -> &'static str {
    KINDS.iter().find(|kind| kind.flags == flags).map_or("unknown", |kind| kind.name)
}

/// The types that `-Y` has chosen. None stands for all.
#[derive(Clone, Default)]
pub struct Types(Vec<&'static LockType>);

impl Types {
    /// A name may leave out the mode.
    pub fn parse(names: &[String]) -> Result<Self> {
        const SPELLINGS: [(&str, &str); 4] =
            [("percpu-rwsem", "pcpu-sem"), ("mutex-spin", "mutex"), ("mutex:spin", "mutex"), ("rtmutex", "rt-mutex")];
        let mut kinds = Vec::new();
        for given in names {
            let mut name = given.clone();
            for (other, usual) in SPELLINGS {
                name = name.replace(other, usual);
            }
            let is_meant = |kind: &&LockType| {
                let spellings = [kind.name.to_owned(), kind.name.replace("rwlock-rt", "rwlock")];
                spellings.iter().any(|spelling| *spelling == name || spelling.split(':').next() == Some(&name))
            };
            if !KINDS.iter().any(|kind| is_meant(&kind)) {
                let mut known: Vec<&str> = KINDS.iter().map(|kind| kind.name).collect();
                known.dedup();
                let help = format!("the types are {}", known.join(", "));
                return Err(Error::new(format!("unknown type of lock `{given}`")).suggest(given, known, &help));
            }
            kinds.extend(KINDS.iter().filter(is_meant));
        }
        Ok(Self(kinds))
    }

    /// Whether none was chosen.
    pub fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    /// Empty for all.
    pub fn flags(&self) -> Vec<u64> {
        self.0.iter().map(|kind| kind.flags).collect()
    }

    /// Whether this way to hold a lock is chosen.
    pub(super) fn includes(&self, hold: Hold) -> bool {
        self.is_all() || self.0.iter().any(|kind| kind.hold == hold)
    }
}

/// Every way to hold a lock that has a name.
pub(super) fn all_holds() -> Vec<Hold> {
    let mut holds: Vec<Hold> = KINDS.iter().map(|kind| kind.hold).collect();
    holds.dedup();
    holds
}
