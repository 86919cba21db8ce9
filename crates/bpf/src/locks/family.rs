//! The families of locks, and the functions that take and release them.

use crate::btf::Btf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Spinlock,
    Rwlock,
    Mutex,
    RtMutex,
    Rwsem,
    PercpuRwsem,
    Semaphore,
    Rcu,
    Srcu,
}

/// A way to hold a lock. For RCU and SRCU, the exclusive way is to wait for a grace period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hold {
    pub family: Family,
    pub is_shared: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Acquires,
    AcquiresIfZero,
    AcquiresUnlessZero,
    Releases,
    /// Holds from its entry to its return.
    Waits,
}

/// The flags of `lock:contention_begin`, with two of our own.
pub mod flag {
    pub const SPIN: u64 = 1;
    pub const READ: u64 = 2;
    pub const WRITE: u64 = 4;
    pub const RT: u64 = 8;
    pub const PERCPU: u64 = 16;
    pub const MUTEX: u64 = 32;
    pub const RCU: u64 = 1 << 16;
    pub const SRCU: u64 = 1 << 17;
}

impl Family {
    pub const NAMED: [(&str, Self); 10] = [
        ("spinlock", Self::Spinlock),
        ("rwlock", Self::Rwlock),
        ("mutex", Self::Mutex),
        ("rt-mutex", Self::RtMutex),
        ("rwsem", Self::Rwsem),
        ("percpu-rwsem", Self::PercpuRwsem),
        ("pcpu-sem", Self::PercpuRwsem),
        ("semaphore", Self::Semaphore),
        ("rcu", Self::Rcu),
        ("srcu", Self::Srcu),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED.iter().find(|(_, family)| *family == self).map_or("", |(name, _)| name)
    }

    /// Its holder is a CPU, since the holder cannot sleep, and the next task may be the one to release it.
    pub fn spins(self) -> bool {
        matches!(self, Self::Spinlock | Self::Rwlock)
    }

    pub fn has_readers(self) -> bool {
        matches!(self, Self::Rwlock | Self::Rwsem | Self::Rcu | Self::Srcu)
    }
}

/// Each kind of wait: its flags, perf's name for it, and what is waited for.
#[rustfmt::skip]
pub const WAITS: [(u64, &str, Family, bool); 15] = [
    (0, "semaphore", Family::Semaphore, false),
    (flag::SPIN, "spinlock", Family::Spinlock, false),
    (flag::SPIN | flag::READ, "rwlock:R", Family::Rwlock, true),
    (flag::SPIN | flag::WRITE, "rwlock:W", Family::Rwlock, false),
    (flag::READ, "rwsem:R", Family::Rwsem, true),
    (flag::WRITE, "rwsem:W", Family::Rwsem, false),
    (flag::RT, "rt-mutex", Family::RtMutex, false),
    (flag::RT | flag::READ, "rwlock-rt:R", Family::Rwlock, true),
    (flag::RT | flag::WRITE, "rwlock-rt:W", Family::Rwlock, false),
    (flag::PERCPU | flag::READ, "pcpu-sem:R", Family::PercpuRwsem, true),
    (flag::PERCPU | flag::WRITE, "pcpu-sem:W", Family::PercpuRwsem, false),
    (flag::MUTEX, "mutex", Family::Mutex, false),
    (flag::MUTEX | flag::SPIN, "mutex", Family::Mutex, false),
    (flag::RCU | flag::WRITE, "rcu:W", Family::Rcu, false),
    (flag::SRCU | flag::WRITE, "srcu:W", Family::Srcu, false),
];

impl Hold {
    /// Each list starts with those that a kernel must have; a `|` sets off the rest, which depend on its configuration.
    fn function_lists(self) -> &'static [(Effect, &'static str)] {
        use Effect::{Acquires, AcquiresIfZero, AcquiresUnlessZero, Releases, Waits};
        match (self.family, self.is_shared) {
            (Family::Spinlock, _) => &[
                (
                    Releases,
                    "_raw_spin_unlock _raw_spin_unlock_irq _raw_spin_unlock_irqrestore _raw_spin_unlock_bh | _raw_spin_unlock_irq_enable",
                ),
                (
                    Acquires,
                    "_raw_spin_lock | _raw_spin_lock_irq _raw_spin_lock_irqsave _raw_spin_lock_bh _raw_spin_lock_nested \
                    _raw_spin_lock_nest_lock _raw_spin_lock_irq_disable _raw_spin_lock_irqsave_nested",
                ),
                (AcquiresUnlessZero, "| _raw_spin_trylock _raw_spin_trylock_bh"),
            ],
            (Family::Rwlock, true) => &[
                (Releases, "_raw_read_unlock _raw_read_unlock_irq _raw_read_unlock_irqrestore _raw_read_unlock_bh"),
                (Acquires, "_raw_read_lock | _raw_read_lock_irq _raw_read_lock_irqsave _raw_read_lock_bh"),
                (AcquiresUnlessZero, "| _raw_read_trylock"),
            ],
            (Family::Rwlock, false) => &[
                (Releases, "_raw_write_unlock _raw_write_unlock_irq _raw_write_unlock_irqrestore _raw_write_unlock_bh"),
                (
                    Acquires,
                    "_raw_write_lock | _raw_write_lock_nested _raw_write_lock_irq _raw_write_lock_irqsave _raw_write_lock_bh",
                ),
                (AcquiresUnlessZero, "| _raw_write_trylock"),
            ],
            (Family::Mutex, _) => &[
                (Releases, "mutex_unlock"),
                (Acquires, "| mutex_lock mutex_lock_nested mutex_lock_io mutex_lock_io_nested _mutex_lock_nest_lock"),
                (
                    AcquiresIfZero,
                    "| mutex_lock_interruptible mutex_lock_interruptible_nested mutex_lock_killable _mutex_lock_killable",
                ),
                (AcquiresUnlessZero, "| mutex_trylock _mutex_trylock_nest_lock"),
            ],
            (Family::RtMutex, _) => &[
                (Releases, "rt_mutex_unlock"),
                (Acquires, "| rt_mutex_lock rt_mutex_lock_nested _rt_mutex_lock_nest_lock"),
                (AcquiresIfZero, "| rt_mutex_lock_interruptible rt_mutex_lock_killable"),
                (AcquiresUnlessZero, "| rt_mutex_trylock"),
            ],
            (Family::Rwsem, true) => &[
                (Releases, "up_read"),
                (Acquires, "down_read | down_read_nested"),
                (AcquiresIfZero, "| down_read_interruptible down_read_killable down_read_killable_nested"),
                (AcquiresUnlessZero, "| down_read_trylock"),
            ],
            (Family::Rwsem, false) => &[
                (Releases, "up_write | downgrade_write"),
                (Acquires, "down_write | down_write_nested _down_write_nest_lock"),
                (AcquiresIfZero, "| down_write_killable down_write_killable_nested"),
                (AcquiresUnlessZero, "| down_write_trylock"),
            ],
            (Family::PercpuRwsem, _) => &[(Releases, "percpu_up_write"), (Acquires, "percpu_down_write")],
            (Family::Semaphore, _) => &[
                (Releases, "up"),
                (Acquires, "down"),
                (AcquiresIfZero, "| down_interruptible down_killable down_timeout down_trylock"),
            ],
            (Family::Srcu, true) => &[
                (Releases, "__srcu_read_unlock | __srcu_read_unlock_nmisafe"),
                (Acquires, "__srcu_read_lock | __srcu_read_lock_nmisafe"),
            ],
            (Family::Srcu, false) => &[(Waits, "synchronize_srcu | synchronize_srcu_expedited srcu_barrier")],
            (Family::Rcu, _) => {
                &[(Waits, "synchronize_rcu | synchronize_rcu_expedited synchronize_rcu_tasks rcu_barrier")]
            }
        }
    }

    /// Those that this kernel has, releases first so that no hold is noted whose end would be missed. Or else the name
    /// of one that it would need.
    pub fn functions(self, btf: &Btf) -> Result<Vec<(Effect, &'static str)>, &'static str> {
        let mut functions = Vec::new();
        for (effect, list) in self.function_lists() {
            let (needed, optional) = list.split_once('|').unwrap_or((list, ""));
            let (start, exists) = (functions.len(), |name: &&str| btf.function(name).is_some());
            needed.split_whitespace().find(|name| !exists(name)).map_or(Ok(()), Err)?;
            functions.extend(
                needed.split_whitespace().chain(optional.split_whitespace()).filter(exists).map(|name| (*effect, name)),
            );
            if *effect == Effect::Acquires && functions.len() == start {
                return Err(optional.split_whitespace().next().unwrap_or_default());
            }
        }
        // A writer that steps down becomes a reader.
        let steps_down =
            self == Self { family: Family::Rwsem, is_shared: true } && btf.function("downgrade_write").is_some();
        functions.extend(steps_down.then_some((Effect::Acquires, "downgrade_write")));
        Ok(functions)
    }
}
