//! Sums the waits for locks in the kernel, for `lock contention -b`.

use super::family::{Family, Hold};
use super::hooks::Hooks;
use super::kinds::{Types, all_holds, flag};
use super::sums::{Keys, Summed, Sums, span};
use super::waits::{self, Onset, Route, Wait, WatchedWait};
use crate::builder::Builder;
use crate::kernel::Kernel;
use crate::map::Map;
use crate::observed::ObservedTasks;
use crate::value::{Helper, Operation, Value};
use oxperf_base::{Ledger, Loss, Result};

/// The waits that a run sums, and how it sees them.
pub struct Plan {
    waits: Vec<WatchedWait>,
    /// The types that nobody asked for by name, and that this kernel does not show.
    left_out: Vec<String>,
}

impl Plan {
    /// Fails for a type that was asked for and that this kernel does not show.
    pub fn new(kernel: &Kernel, types: &Types) -> Result<Self> {
        let mut plan = Self { waits: Vec::new(), left_out: Vec::new() };
        let mut refusal = None;
        for hold in all_holds() {
            let can_wait = hold != Hold::shared(Family::Srcu) && hold.family.in_kernel(kernel).contains(&hold.family);
            if !can_wait || !types.includes(hold) {
                continue;
            }
            match Route::choose(kernel, hold, Onset::Tracepoint) {
                Ok(route) => plan.waits.push(WatchedWait { hold, route }),
                Err(error) if !types.is_all() => return Err(error),
                Err(error) => {
                    plan.left_out.push(hold.name());
                    refusal = refusal.or(Some(error));
                }
            }
        }
        match refusal {
            Some(error) if plan.waits.iter().all(|wait| wait.hold.is_grace_period()) => Err(error),
            _ => Ok(plan),
        }
    }

    /// What the sums will miss.
    pub fn caveat(&self) -> Option<String> {
        let types = self.left_out.join(", ");
        (!types.is_empty()).then(|| format!("this kernel does not show the waits of these types: {types}"))
    }

    /// Whether any wait is seen by `lock:contention_begin`, and not by a hook.
    pub fn uses_tracepoints(&self) -> bool {
        self.waits.iter().any(|wait| wait.route != Route::SlowPaths)
    }
}

/// A run whose programs are attached.
pub struct Contention<'a> {
    hooks: Hooks,
    waiting: OpenWaits<'a>,
}

/// The waits that are going on.
struct OpenWaits<'a> {
    sums: Sums<'a>,
    /// One for each CPU.
    spinning: Map,
    /// By task and address, since a task waits for mutexes inside its wait for a grace period.
    sleeping: Map,
    zeros: Map,
    tallies: Map,
}

const MISSED: u64 = 0;
const SKIPPED: u64 = 1;

impl<'a> Contention<'a> {
    /// The programs do nothing before [`Self::start`].
    pub fn attach(kernel: &'a Kernel, plan: &Plan, keys: Keys, observed: &'a ObservedTasks) -> Result<Self> {
        let waiting = OpenWaits {
            sums: Sums::new(kernel, keys, observed)?,
            spinning: Map::per_cpu(span::WORDS, 1)?,
            sleeping: Map::hash(2, span::WORDS, keys.most_sums)?,
            zeros: Map::array(span::WORDS, 1)?,
            tallies: Map::per_cpu(1, 2)?,
        };
        let mut hooks = Hooks::default();
        let begin = |code: &mut Builder, wait| waiting.write_begin(code, wait);
        waits::attach(&mut hooks, kernel, &plan.waits, begin, |code, address| waiting.write_end(code, address))?;
        Ok(Self { hooks, waiting })
    }

    /// Lets the programs work.
    pub fn start(&self) {
        self.waiting.sums.switch.set(true);
    }

    /// Stops, detaches, and reads the sums.
    pub fn finish(self) -> Summed {
        let Self { hooks, waiting } = self;
        waiting.sums.switch.set(false);
        let mut ledger = Ledger::default();
        ledger.enter(Loss::ProgramSkipped, hooks.skipped_runs() + waiting.tallies.total(SKIPPED));
        drop(hooks);
        let sums = waiting.sums.read();
        ledger.enter(Loss::SumsFull, waiting.sums.overflows());
        ledger.enter(Loss::SpanNotFollowed, waiting.tallies.total(MISSED));
        Summed { sums, ledger }
    }
}

impl OpenWaits<'_> {
    fn write_miss(&self, code: &mut Builder) {
        code.count(&self.tallies, MISSED);
    }

    /// A wait whose end was not seen is replaced by the next, and counted.
    fn write_begin(&self, code: &mut Builder, wait: Wait) {
        /// An rwlock's waiters queue on the spinlock that follows its word.
        const QUEUE: u64 = 4;
        self.sums.write_check(code);
        let span = code.variable(0);
        code.block(|code, found| {
            wait.when_spinning(code, |code| {
                // Most such waits are ours, for the lock of a map.
                self.sums.busy.when_busy(code, |code| {
                    code.count(&self.tallies, SKIPPED);
                    code.exit(0);
                });
                let entry = code.lookup(&self.spinning, &[0.into()]);
                code.exit_if(entry.is(0), 0);
                let outer = code.load(entry, span::ADDRESS);
                let flags = code.load(entry, span::FLAGS);
                code.change(outer, Operation::Add, QUEUE);
                code.when(flags.has(flag::READ | flag::WRITE), |code| code.exit_if(outer.is(wait.address), 0));
                code.set(span, entry);
                code.jump(found);
            });
            let key = [code.call(Helper::Task, &[]), wait.address];
            self.sums.busy.around(code, |code| _ = code.lookup_or_add(&self.sleeping, &key, &self.zeros));
            let entry = code.lookup(&self.sleeping, &key);
            code.when(entry.is(0), |code| {
                self.write_miss(code);
                code.exit(0);
            });
            code.set(span, entry);
        });
        let earlier = code.load(span, span::ADDRESS);
        code.when(earlier.is_not(0), |code| {
            // A mutex tells of its wait again when it stops spinning, and one wait for a grace period calls another.
            code.when(wait.flags.has(flag::MUTEX | flag::RCU | flag::SRCU), |code| {
                code.exit_if(wait.flags.is_not(flag::MUTEX | flag::RT), 0);
            });
            self.write_miss(code);
        });
        code.when(wait.flags.has(flag::MUTEX), |code| code.change(wait.flags, Operation::And, !flag::SPIN));
        self.sums.write_begin(code, span, wait.lock, wait.flags);
        code.store(span, span::ADDRESS, wait.address);
    }

    fn write_end(&self, code: &mut Builder, address: Value) {
        code.with_entry(&self.spinning, 0.into(), |code, span| {
            let awaited = code.load(span, span::ADDRESS);
            code.when(awaited.is(address), |code| {
                self.sums.write_end(code, span);
                code.exit(0);
            });
        });
        let key = [code.call(Helper::Task, &[]), address];
        let span = code.lookup(&self.sleeping, &key);
        code.when(span.is_not(0), |code| {
            self.sums.write_end(code, span);
            self.sums.busy.around(code, |code| code.delete(&self.sleeping, &key));
        });
    }
}
