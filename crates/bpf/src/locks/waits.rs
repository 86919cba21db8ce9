//! How the beginning and the end of a wait are seen: by the contention tracepoints, or by hooks on the slow paths.

use super::family::{Family, Hold};
use super::hooks::{Hooks, write_lock};
use super::kinds::flag;
use super::real_time::WaitClassifier;
use crate::builder::Builder;
use crate::coordination::Copies;
use crate::kernel::Kernel;
use crate::program::Hook;
use crate::value::{Operation, Value};
use oxperf_base::{Error, Result};

/// Where a wait begins.
#[derive(Clone, Copy, PartialEq)]
pub enum Onset {
    /// Where the kernel says so, as in a recording.
    Tracepoint,
    /// When the lock is found taken. Some waiters spin, or sleep for a grace period, before the kernel says so.
    FirstAttempt,
}

/// By what a wait is seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Tracepoints,
    /// The tracepoints, although they miss the first part of the wait.
    LateTracepoints,
    SlowPaths,
}

/// The waits for one way to hold a lock, and how they are seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WatchedWait {
    pub hold: Hold,
    pub route: Route,
}

impl Route {
    /// The cheapest that sees a wait from its onset, or else the best that this kernel has.
    pub fn choose(kernel: &Kernel, hold: Hold, onset: Onset) -> Result<Self> {
        let has_tracepoints = kernel.has_tracepoint("contention_begin") && !hold.is_grace_period();
        let is_late = onset == Onset::FirstAttempt
            && !hold.is_shared
            && match hold.family {
                Family::Spinlock | Family::PercpuRwsem => true,
                Family::Rwsem => !kernel.is_real_time(),
                _ => false,
            };
        if has_tracepoints && !is_late {
            return Ok(Self::Tracepoints);
        }
        let hooking = if hold.slow_paths(&kernel.btf).is_empty() {
            let cause = format!(
                "the waits for {} cannot be seen: this kernel has neither `lock:contention_begin` nor a slow path to \
                 hook",
                hold.family.with_article()
            );
            Err(Error::new(cause).help("that tracepoint came with Linux 5.19"))
        } else {
            kernel.check_function_hooks()
        };
        match hooking {
            Ok(()) => Ok(Self::SlowPaths),
            Err(_) if has_tracepoints => Ok(Self::LateTracepoints),
            Err(error) => Err(error),
        }
    }
}

/// A wait that is beginning.
#[derive(Clone, Copy)]
pub struct Wait {
    /// What its end will be told by.
    pub address: Value,
    /// The lock as its user knows it.
    pub lock: Value,
    pub flags: Value,
}

impl Wait {
    /// Runs `body` if the waiter keeps its CPU, and so cannot have any other wait that is older.
    pub fn when_spinning(self, code: &mut Builder, body: impl FnOnce(&mut Builder)) {
        code.scope(|code| {
            let nature = code.compute(self.flags, Operation::And, flag::SPIN | flag::MUTEX | flag::RT);
            code.when(nature.is(flag::SPIN), body);
        });
    }
}

/// Attaches programs for these waits. `end` is given the address, and must find nothing to do when it runs twice: an
/// end that is missed leaves a waiter waiting, so its programs are twins.
pub fn attach(
    hooks: &mut Hooks,
    kernel: &Kernel,
    waits: &[WatchedWait],
    begin: impl Fn(&mut Builder, Wait),
    end: impl Fn(&mut Builder, Value),
) -> Result<()> {
    if waits.iter().any(|wait| wait.route != Route::SlowPaths) {
        let classifier = if kernel.is_real_time() { Some(WaitClassifier::new(kernel)?) } else { None };
        let on_end = Copies::twins(Hook::Tracepoint(c"contention_end"), |code| {
            let address = code.load(code.context, 0);
            end(code, address);
        });
        hooks.add("lock:contention_end", on_end)?;
        let on_begin = Copies::one(Hook::Tracepoint(c"contention_begin"), |code| {
            let address = code.load(code.context, 0);
            let mut lock = code.variable(address);
            let mut flags = code.load(code.context, 1);
            if let Some(classifier) = &classifier {
                classifier.write(code, lock, flags);
                // The verifier would follow each outcome on its own.
                lock = code.plain(lock);
                flags = code.plain(flags);
            }
            begin(code, Wait { address, lock, flags });
        });
        hooks.add("lock:contention_begin", on_begin)?;
    }
    for WatchedWait { hold, .. } in waits.iter().filter(|wait| wait.route == Route::SlowPaths) {
        for function in hold.slow_paths(&kernel.btf) {
            let on_return = Copies::twins(Hook::Return(&kernel.btf, function), |code| {
                let address = write_lock(code, *hold);
                end(code, address);
            });
            hooks.add(function, on_return)?;
            let on_entry = Copies::one(Hook::Entry(&kernel.btf, function), |code| {
                if function == "__percpu_down_read" {
                    // Its second argument says that the reader only tries.
                    let only_tries = code.read(code.context, 8, 1);
                    code.exit_if(only_tries.is_not(0), 0);
                }
                let lock = write_lock(code, *hold);
                let flags = code.variable(hold.flags());
                begin(code, Wait { address: lock, lock, flags });
            });
            hooks.add(function, on_entry)?;
        }
    }
    Ok(())
}
