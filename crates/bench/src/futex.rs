//! The kernel's futexes.

use crate::sys;
use crate::tasks::{Tasks, Worker, cannot_start, join_all, small_thread};
use oxperf_base::{Error, Result};
use rustix::io::Errno;
use rustix::mm::{MlockAllFlags, mlockall};
use rustix::thread::futex::{self, Flags};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// What the futex benchmarks have in common.
pub struct Settings {
    /// How many take part.
    pub threads: usize,
    /// Whether the kernel treats the futexes as if other processes could have them too.
    pub is_shared: bool,
    /// Whether all memory is locked first.
    pub locks_memory: bool,
    /// The size of the process's private table, or 0 for the kernel's global one. `None` leaves it to the kernel.
    pub buckets: Option<u32>,
}

/// The CPUs that we may run on.
pub fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).collect()
}

/// How many buckets this process's private table has; 0 if it uses the kernel's global one.
pub fn buckets() -> u32 {
    sys::futex_buckets().unwrap_or(0)
}

/// Deals threads out over the CPUs. One that cannot be pinned still measures the same thing.
fn pin(thread: usize, cpus: &[usize]) {
    if let Some(index) = thread.checked_rem(cpus.len()) {
        let mut only = CpuSet::new();
        only.set(cpus[index]);
        _ = sched_setaffinity(None, &only);
    }
}

/// What one thread of the hash benchmark has done.
pub struct Hashed {
    /// From its first futex to its last.
    pub addresses: RangeInclusive<usize>,
    /// Its look-ups.
    pub per_second: f64,
}

impl Settings {
    fn flags(&self) -> Flags {
        if self.is_shared { Flags::empty() } else { Flags::PRIVATE }
    }

    /// To be called once, before a benchmark.
    pub fn prepare(&self) -> Result<()> {
        if self.locks_memory {
            mlockall(MlockAllFlags::CURRENT | MlockAllFlags::FUTURE).map_err(|error| {
                Error::io("cannot lock our memory", error).help("raise `ulimit -l`, or leave out `-m`")
            })?;
        }
        if let Some(buckets) = self.buckets {
            sys::set_futex_buckets(buckets).map_err(|error| {
                Error::io(format_args!("cannot have a table of {buckets} buckets"), error)
                    .help("that takes Linux 6.17, and 0 or a power of two from 2")
            })?;
        }
        Ok(())
    }

    /// Has each thread wait on its futexes for a value that they do not have, which takes the kernel only a look into
    /// its table.
    pub fn hash(&self, futexes: usize, length: Duration) -> Result<Vec<Hashed>> {
        let is_over = AtomicBool::new(false);
        let cpus = allowed_cpus();
        let work = |thread| {
            pin(thread, &cpus);
            let words: Vec<AtomicU32> = (0..futexes).map(|_| AtomicU32::new(0)).collect();
            let start = Instant::now();
            let mut calls = 0;
            while calls == 0 || !is_over.load(Ordering::Relaxed) {
                for word in &words {
                    match futex::wait(word, self.flags(), 1, None) {
                        Err(Errno::AGAIN) | Ok(()) => calls += 1u64,
                        Err(error) => return Err(Error::io("cannot wait on a futex", error)),
                    }
                }
            }
            let addresses = words[0].as_ptr() as usize..=words[futexes - 1].as_ptr() as usize;
            Ok(Hashed { addresses, per_second: calls as f64 / start.elapsed().as_secs_f64() })
        };
        std::thread::scope(|scope| {
            let start = |thread| small_thread().spawn_scoped(scope, move || work(thread)).map_err(cannot_start);
            let threads = (0..self.threads).map(start).collect::<Result<Vec<_>>>();
            if threads.is_ok() {
                std::thread::sleep(length);
            }
            is_over.store(true, Ordering::Relaxed);
            join_all(threads?)
        })
    }

    /// Has all threads wait on `word`, and gives how long it takes to wake them, some at a time.
    pub fn wake(&self, word: &Arc<AtomicU32>, at_once: u32) -> Result<Duration> {
        /// For the last thread to get from its announcement into the kernel.
        const SETTLING: Duration = Duration::from_millis(100);
        let mut tasks = Tasks::new(Worker::Thread);
        let arrived = Arc::new(AtomicUsize::new(0));
        let cpus = Arc::new(allowed_cpus());
        for thread in 0..self.threads {
            let word = word.clone();
            let arrived = arrived.clone();
            let cpus = cpus.clone();
            let flags = self.flags();
            tasks.add(move || {
                pin(thread, &cpus);
                arrived.fetch_add(1, Ordering::Relaxed);
                Ok(rustix::io::retry_on_intr(|| futex::wait(&word, flags, 0, None))?)
            })?;
        }
        while arrived.load(Ordering::Relaxed) < self.threads {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(SETTLING);
        let start = Instant::now();
        let mut woken = 0;
        while woken < self.threads {
            woken +=
                futex::wake(word, self.flags(), at_once).map_err(|error| Error::io("cannot wake a futex", error))?;
        }
        let length = start.elapsed();
        tasks.wait()?;
        Ok(length)
    }
}
