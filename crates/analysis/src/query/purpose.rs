//! What a blocked thread waits for, as far as the library functions that it has called tell.

use crate::profile::{FrameId, FrameKind, Profile};

/// What a wait is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Time, data, or anything that is not known.
    Other,
    /// A lock that another thread holds.
    Lock,
    /// The end of a sleep that is built on a lock, as a JVM's is.
    Sleep,
    /// Something to do, as the threads of a pool and event loops wait.
    Work,
    /// The end of another thread or process, or of a task that was handed to one.
    Join,
}

#[rustfmt::skip]
const JOINS: &[&str] = &[
    "join", "waitpid", "waitid", "wait3", "wait4", "sigsuspend", "Popen.wait", "Future.result", "FutureTask.get", "Future.get",
    "CountDownLatch.await", "awaitTermination", "Process.waitFor", "ProcessImpl.waitFor", "std::future", "std::__future_base",
];

#[rustfmt::skip]
const WAITS_FOR_WORK: &[&str] = &[
    "cond_wait", "cond_timedwait", "cond_clockwait", "cnd_wait", "condition_variable", "Condvar", "sem_wait", "mpsc::", "mpmc::",
    "epoll_", "accept", "pause", "sigwait", "sigtimedwait", "Condition.wait", "ConditionObject.await", "Object.wait", "Queue.get",
    "Queue.take", "Queue.poll", "Queue#pop", "Selector.select", "SelectorImpl.select",
];

/// A JVM builds these on condition variables too.
const LOCKS: &[&str] = &["mutex_lock", "rwlock_", "ObjectMonitor::enter", "Lock.lock", "Atomics"];
const SLEEPS: &[&str] = &["Thread.sleep", "JVM_Sleep"];

impl Purpose {
    /// `called` are the frames below the user's code.
    pub fn of_frames(profile: &Profile, called: &[FrameId]) -> Self {
        let functions = called.iter().map(|frame| profile.function(*frame));
        let in_process = functions.filter(|function| function.kind() != FrameKind::Kernel);
        Self::of(&Vec::from_iter(in_process.filter_map(|function| function.name.as_deref())))
    }

    fn of(names: &[&str]) -> Self {
        let has_any = |parts: &[&str]| names.iter().any(|name| parts.iter().any(|part| name.contains(part)));
        if has_any(JOINS) {
            Self::Join
        } else if has_any(SLEEPS) {
            Self::Sleep
        } else if has_any(LOCKS) {
            Self::Lock
        } else if has_any(WAITS_FOR_WORK) {
            Self::Work
        } else {
            Self::Other
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outer_function_tells_what_a_condition_variable_is_waited_on_for() {
        let through = |outer| Purpose::of(&["pthread_cond_timedwait", outer]);
        assert_eq!(through("java.lang.Thread.join"), Purpose::Join);
        assert_eq!(through("java.lang.Object.wait"), Purpose::Work);
        assert_eq!(through("java.lang.Thread.sleep"), Purpose::Sleep);
        assert_eq!(through("ObjectMonitor::enter"), Purpose::Lock);
    }
}
