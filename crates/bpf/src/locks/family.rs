//! The families of locks, and the functions that take and release them.

use crate::btf::Btf;
use crate::kernel::Kernel;

/// Locks that are taken and released by the same functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    /// `raw_spinlock_t`, and without PREEMPT_RT also `spinlock_t`.
    Spinlock,
    /// `rwlock_t`
    Rwlock,
    /// `struct mutex`
    Mutex,
    /// `struct rt_mutex`
    RtMutex,
    /// `struct rw_semaphore`
    Rwsem,
    /// `struct percpu_rw_semaphore`
    PercpuRwsem,
    /// `struct semaphore`
    Semaphore,
    /// RCU, which has no structure.
    Rcu,
    /// `struct srcu_struct`
    Srcu,
    /// `spinlock_t` with PREEMPT_RT, where it sleeps.
    RtSpinlock,
    /// `rwlock_t` with PREEMPT_RT, where it sleeps.
    RtRwlock,
}

/// A way to hold a lock. For RCU and SRCU, the exclusive way is to wait for a grace period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hold {
    pub family: Family,
    pub is_shared: bool,
}

/// What a function does to its lock. Some say by their result whether they have got it.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Acquires,
    AcquiresIfZero,
    AcquiresUnlessZero,
    Releases,
    /// Holds from its entry to its return.
    Waits,
}

/// One of the kernel's functions, and what it does to its lock.
#[derive(Clone, Copy)]
pub struct LockFunction {
    pub name: &'static str,
    pub effect: Effect,
}

impl Family {
    /// The names that a filter can use.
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

    /// As messages call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::RtSpinlock => "sleeping spinlock",
            Self::RtRwlock => "sleeping rwlock",
            _ => Self::NAMED.iter().find(|(_, family)| *family == self).map_or("", |(name, _)| name),
        }
    }

    /// Its name with the indefinite article.
    pub fn with_article(self) -> String {
        let article = if self.name().starts_with('r') || self == Self::Srcu { "an" } else { "a" };
        format!("{article} {}", self.name())
    }

    /// What a lock that the source calls by this name may be in a kernel.
    pub fn in_kernel(self, kernel: &Kernel) -> Vec<Self> {
        match self {
            Self::Spinlock if kernel.is_real_time() => vec![Self::Spinlock, Self::RtSpinlock],
            Self::Rwlock if kernel.is_real_time() => vec![Self::RtRwlock],
            Self::RtSpinlock | Self::RtRwlock if !kernel.is_real_time() => Vec::new(),
            _ => vec![self],
        }
    }

    /// Its holder is a CPU, since the holder cannot sleep, and the next task may be the one to release it.
    pub fn spins(self) -> bool {
        matches!(self, Self::Spinlock | Self::Rwlock)
    }

    /// Whether it can be held by several at once, through functions that we can hook.
    pub fn has_readers(self) -> bool {
        matches!(self, Self::Rwlock | Self::RtRwlock | Self::Rwsem | Self::Rcu | Self::Srcu)
    }
}

impl Hold {
    /// By a writer, or by the only holder that there can be.
    pub const fn exclusive(family: Family) -> Self {
        Self { family, is_shared: false }
    }

    /// By a reader.
    pub const fn shared(family: Family) -> Self {
        Self { family, is_shared: true }
    }

    /// Whether this is the wait for the readers of RCU or SRCU.
    pub fn is_grace_period(self) -> bool {
        matches!(self.family, Family::Rcu | Family::Srcu) && !self.is_shared
    }

    /// Such as `rwsem:R`.
    pub fn name(self) -> String {
        format!("{}:{}", self.family.name(), if self.is_shared { 'R' } else { 'W' })
    }

    /// Each list starts with those that a kernel must have; a `|` sets off the rest, which depend on its configuration.
    fn function_lists(self) -> &'static [(Effect, &'static str)] {
        use Effect::{Acquires, AcquiresIfZero, AcquiresUnlessZero, Releases, Waits};
        match (self.family, self.is_shared) {
            (Family::Spinlock, _) => &[
                (
                    Releases,
                    "_raw_spin_unlock _raw_spin_unlock_irq _raw_spin_unlock_irqrestore _raw_spin_unlock_bh | \
                     _raw_spin_unlock_irq_enable",
                ),
                (
                    Acquires,
                    "_raw_spin_lock | _raw_spin_lock_irq _raw_spin_lock_irqsave _raw_spin_lock_bh \
                    _raw_spin_lock_nested _raw_spin_lock_nest_lock _raw_spin_lock_irq_disable \
                    _raw_spin_lock_irqsave_nested",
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
                    "_raw_write_lock | _raw_write_lock_nested _raw_write_lock_irq _raw_write_lock_irqsave \
                     _raw_write_lock_bh",
                ),
                (AcquiresUnlessZero, "| _raw_write_trylock"),
            ],
            (Family::RtSpinlock, _) => &[
                (Releases, "rt_spin_unlock"),
                (Acquires, "rt_spin_lock | rt_spin_lock_nested rt_spin_lock_nest_lock"),
                (AcquiresUnlessZero, "| rt_spin_trylock rt_spin_trylock_bh"),
            ],
            (Family::RtRwlock, true) => {
                &[(Releases, "rt_read_unlock"), (Acquires, "rt_read_lock"), (AcquiresUnlessZero, "| rt_read_trylock")]
            }
            (Family::RtRwlock, false) => &[
                (Releases, "rt_write_unlock"),
                (Acquires, "rt_write_lock | rt_write_lock_nested"),
                (AcquiresUnlessZero, "| rt_write_trylock"),
            ],
            (Family::Mutex, _) => &[
                // Those that end the lists are of PREEMPT_RT before Linux 5.15.
                (Releases, "| mutex_unlock _mutex_unlock"),
                (
                    Acquires,
                    "| mutex_lock mutex_lock_nested mutex_lock_io mutex_lock_io_nested _mutex_lock_nest_lock \
                     _mutex_lock",
                ),
                (
                    AcquiresIfZero,
                    "| mutex_lock_interruptible mutex_lock_interruptible_nested mutex_lock_killable \
                    _mutex_lock_killable _mutex_lock_interruptible",
                ),
                (AcquiresUnlessZero, "| mutex_trylock _mutex_trylock_nest_lock _mutex_trylock"),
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
    pub fn functions(self, btf: &Btf) -> Result<Vec<LockFunction>, &'static str> {
        self.functions_where(btf, |_| true)
    }

    /// Likewise, without the releases.
    pub fn acquiring_functions(self, btf: &Btf) -> Result<Vec<LockFunction>, &'static str> {
        self.functions_where(btf, |effect| effect != Effect::Releases)
    }

    fn functions_where(self, btf: &Btf, is_wanted: impl Fn(Effect) -> bool) -> Result<Vec<LockFunction>, &'static str> {
        let mut functions = Vec::new();
        for (effect, list) in self.function_lists().iter().filter(|(effect, _)| is_wanted(*effect)) {
            let (needed, optional) = list.split_once('|').unwrap_or((list, ""));
            let exists = |name: &&str| btf.function(name).is_some();
            if let Some(missing) = needed.split_whitespace().find(|name| !exists(name)) {
                return Err(missing);
            }
            let names: Vec<&str> =
                needed.split_whitespace().chain(optional.split_whitespace()).filter(exists).collect();
            if names.is_empty() && matches!(effect, Effect::Acquires | Effect::Releases) {
                return Err(optional.split_whitespace().next().unwrap_or_default());
            }
            functions.extend(names.into_iter().map(|name| LockFunction { name, effect: *effect }));
        }
        // A writer that steps down becomes a reader.
        if self == Self::shared(Family::Rwsem) && btf.function("downgrade_write").is_some() {
            functions.push(LockFunction { name: "downgrade_write", effect: Effect::Acquires });
        }
        Ok(functions)
    }

    /// The functions that a task is in from when it finds the lock taken until it has it.
    pub fn slow_paths(self, btf: &Btf) -> Vec<&'static str> {
        let names = match (self.family, self.is_shared) {
            (Family::Spinlock, _) => {
                "native_queued_spin_lock_slowpath __pv_queued_spin_lock_slowpath queued_spin_lock_slowpath"
            }
            (Family::Rwlock, true) => "queued_read_lock_slowpath",
            (Family::Rwlock, false) => "queued_write_lock_slowpath",
            (Family::Mutex, _) => {
                "__mutex_lock_slowpath __mutex_lock_killable_slowpath __mutex_lock_interruptible_slowpath"
            }
            (Family::RtMutex, _) => "rt_mutex_slowlock",
            (Family::Rwsem, true) => "rwsem_down_read_slowpath",
            (Family::Rwsem, false) => "rwsem_down_write_slowpath",
            (Family::PercpuRwsem, true) => "__percpu_down_read",
            // A writer waits for a grace period and for the readers, also when no other writer is there.
            (Family::PercpuRwsem, false) => "percpu_down_write",
            (Family::Semaphore, _) => "__down __down_interruptible __down_killable __down_timeout",
            (Family::Rcu | Family::Srcu, false) => {
                return self.functions(btf).unwrap_or_default().into_iter().map(|function| function.name).collect();
            }
            _ => "",
        };
        names.split_whitespace().filter(|name| btf.function(name).is_some()).collect()
    }
}
