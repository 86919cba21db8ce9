//! Running the same work on several threads.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Call graphs are built and printed by recursion, as deep as the deepest stack.
pub const STACK_SIZE: usize = 256 << 20;

/// Runs `work` once on each of `threads` threads, one of them this one. If no more can be started, fewer do.
pub fn on_each<R: Send>(threads: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let work = &work;
        let spawn =
            |index| std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, move || work(index)).ok();
        let others: Vec<_> = (1..threads).map_while(spawn).collect();
        let join = |other: std::thread::ScopedJoinHandle<R>| {
            other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        [work(0)].into_iter().chain(others.into_iter().map(join)).collect()
    })
}

/// Maps items in parallel, keeping their order.
pub fn map<T: Sync, R: Send>(threads: usize, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let parts = on_each(threads.min(items.len()), |_| {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|index| Some((index, work(items.get(index)?)))).collect::<Vec<_>>()
    });
    let mut results: Vec<_> = parts.into_iter().flatten().collect();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Locks a mutex. A panic on another thread is passed on when that thread is joined.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
