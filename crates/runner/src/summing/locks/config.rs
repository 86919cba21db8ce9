//! What a user asks about locks, and the answer.

use oxperf_analysis::tracing::locks::{By, ChosenLock, LockRow, Query, Ranking};
use oxperf_base::Ledger;
use oxperf_bpf::locks::kinds::Types;
use oxperf_bpf::locks::sums::Keys;
use oxperf_bpf::locks::{Mode, OneLock};

/// Which waits or holds to sum, and into which rows. Every list that is empty selects all.
pub struct LockConfig {
    /// What a row is of.
    pub by: By,
    /// Whether a row's thread is the one that held the lock, rather than the one that waited.
    pub is_by_owner: bool,
    /// The types and modes of locks.
    pub types: Types,
    /// Single locks.
    pub locks: Vec<OneLock>,
    /// Parts of the names of functions on the stack.
    pub callers: Vec<String>,
    /// The caller is none of a stack's first so many frames.
    pub skipped_frames: usize,
    /// How many frames are wanted from the caller outwards.
    pub frames: usize,
    /// Whether each row has a histogram.
    pub has_histograms: bool,
    /// How many different sums the kernel makes room for.
    pub most_sums: usize,
    /// The order of the rows, and how many are kept.
    pub ranking: Ranking,
}

/// The answer.
pub struct LockReport {
    /// In their order.
    pub rows: Vec<LockRow>,
    /// What is missing from them.
    pub ledger: Ledger,
}

impl LockConfig {
    /// Whether it names a task's own lock or RCU, which cannot be found in a recording.
    pub fn needs_live_run(&self) -> bool {
        self.locks.iter().any(|lock| matches!(&*lock.name, "mmap_lock" | "siglock" | "rcu"))
    }

    pub(super) fn query(&self) -> Query {
        let chosen = |lock: &OneLock| ChosenLock {
            name: lock.name.clone(),
            is_shared: (lock.mode != Mode::Either).then_some(lock.mode == Mode::Shared),
        };
        Query {
            by: self.by,
            flags: self.types.flags(),
            locks: self.locks.iter().map(chosen).collect(),
            callers: self.callers.clone(),
            skipped_frames: self.skipped_frames,
            lock_functions: Vec::new(),
            distinct_frames: 0,
        }
    }

    /// What the kernel must keep apart, so that `query` can be answered from its sums.
    pub(super) fn keys(&self, query: &Query) -> Keys {
        /// Enough for the tracing, the lock's own functions, and what `-S` looks for.
        const LEAST_FRAMES: usize = 32;
        /// The kernel's usual limit.
        const MOST_FRAMES: usize = 127;
        const BEFORE_THE_CALLER: usize = 12;
        let frames = (query.skipped_frames + BEFORE_THE_CALLER).saturating_add(self.frames);
        let needs_stacks = query.by == By::Caller || !query.callers.is_empty();
        Keys {
            lock: needs_locks(query),
            stack: if needs_stacks { frames.clamp(LEAST_FRAMES, MOST_FRAMES) } else { 0 },
            thread: query.by == By::Thread,
            is_owner: self.is_by_owner,
            cgroup: query.by == By::Cgroup,
            bucket: self.has_histograms,
            most_sums: self.most_sums,
        }
    }
}

/// Whether it matters which lock a wait was for.
pub(super) fn needs_locks(query: &Query) -> bool {
    query.by == By::Lock || !query.locks.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_analysis::tracing::locks::LockFigure;

    fn config(by: By) -> LockConfig {
        LockConfig {
            by,
            is_by_owner: false,
            types: Types::default(),
            locks: Vec::new(),
            callers: Vec::new(),
            skipped_frames: 0,
            frames: 8,
            has_histograms: false,
            most_sums: 1,
            ranking: Ranking { key: LockFigure::Total, most_rows: None },
        }
    }

    fn keys(config: &LockConfig) -> Keys {
        config.keys(&config.query())
    }

    #[test]
    fn the_kernel_keeps_apart_only_what_rows_and_filters_need() {
        let plain = keys(&config(By::Thread));
        assert!(plain.thread && !plain.lock && !plain.cgroup && plain.stack == 0);
        let locks = vec![OneLock::parse("mmap_lock:R").unwrap()];
        let filtered = keys(&LockConfig { locks, callers: vec!["vfs".to_owned()], ..config(By::Cgroup) });
        assert!(!filtered.thread && filtered.lock && filtered.cgroup && filtered.stack > 0);
    }

    #[test]
    fn stacks_reach_past_the_caller_up_to_the_kernels_limit() {
        let depth = |frames| keys(&LockConfig { frames, skipped_frames: 4, ..config(By::Caller) }).stack;
        assert_eq!([1, 50, usize::MAX].map(depth), [32, 66, 127]);
    }
}
