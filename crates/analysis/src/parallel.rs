//! Running the same work on several threads.

use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Call graphs are built and printed by recursion, as deep as the deepest stack.
pub const STACK_SIZE: usize = 256 << 20;

/// Runs `work` once on each of `threads` threads, one of them this one. If no more can be started, fewer do.
pub fn on_each<R: Send>(threads: usize, work: impl Fn() -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let spawn = |_| std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, &work).ok();
        let others: Vec<_> = (1..threads).map_while(spawn).collect();
        let mut results = vec![work()];
        for other in others {
            results.push(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    })
}

/// Maps items in parallel, keeping their order.
pub fn map<T, R: Send>(
    threads: usize,
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator + Send>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items = items.into_iter().enumerate();
    let threads = threads.min(items.len());
    let queue = Mutex::new(items);
    let parts = on_each(threads, || {
        std::iter::from_fn(|| lock(&queue).next()).map(|(index, item)| (index, work(item))).collect::<Vec<_>>()
    });
    let mut results: Vec<_> = parts.into_iter().flatten().collect();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Locks a mutex. A panic on another thread is passed on when that thread is joined.
pub fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Tries for about as long as a batch takes. Waking a thread that has gone to sleep takes as long, in a virtual
/// machine.
pub fn spin<T>(attempt: impl Fn() -> Option<T>) -> Option<T> {
    const LONGEST_SPIN: Duration = Duration::from_micros(500);
    let mut result = attempt();
    if result.is_none() {
        let start = Instant::now();
        while result.is_none() && start.elapsed() < LONGEST_SPIN {
            std::thread::yield_now();
            result = attempt();
        }
    }
    result
}
