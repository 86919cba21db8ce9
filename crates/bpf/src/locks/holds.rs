//! Times how long locks are held, and sums that in the kernel, for `lock hold`.
//!
//! A hold lasts from the return of the function that takes the lock to the entry of the one that releases it. Each CPU
//! and each task has a short list of its holds, so that neither of the two takes a lock itself.

use super::family::{Effect, Family, Hold, LockFunction};
use super::held::{Holder, MOST_HELD};
use super::hooks::{Hooks, inlined, write_lock, write_success_check};
use super::kinds::{Types, all_holds};
use super::naming::{OneLock, Place, Unfollowed};
use super::selector::Selector;
use super::sums::{Keys, Summed, Sums, span};
use crate::builder::{Builder, Label};
use crate::coordination::Copies;
use crate::kernel::Kernel;
use crate::map::Map;
use crate::observed::ObservedTasks;
use crate::program::Hook;
use crate::value::{Helper, Operation, Value};
use oxperf_base::{Error, Ledger, Loss, Result};

const LIST_WORDS: usize = MOST_HELD * span::WORDS;

/// The holds that a run times.
pub struct Plan {
    /// Each way to hold a lock, with the locks for which it counts.
    holds: Vec<(Hold, Vec<Place>)>,
    /// What the sums will miss.
    pub caveats: Vec<String>,
}

/// Refuses a way to hold a lock whose beginning or end this kernel does not show.
fn check(hold: Hold, kernel: &Kernel) -> Result<()> {
    hold.functions(&kernel.btf).map_err(|function| inlined(hold, function))?;
    kernel.check_function_hooks()
}

/// Whether any kernel has functions at both ends of such a hold.
fn has_functions(hold: Hold) -> bool {
    !hold.is_grace_period() && hold.family != Family::Rcu && hold != Hold::shared(Family::PercpuRwsem)
}

impl Plan {
    /// For the holds of `locks`, or without any, for those of all locks of the types.
    pub fn new(kernel: &Kernel, types: &Types, locks: &[OneLock]) -> Result<Self> {
        let mut plan = Self { holds: Vec::new(), caveats: Vec::new() };
        if locks.is_empty() {
            plan.add_types(kernel, types)?;
        }
        for chosen in locks {
            let lock = chosen.find(kernel)?;
            let mut failures = Vec::new();
            let mut follows_others = false;
            for hold in lock.holds(chosen.mode).into_iter().filter(|hold| has_functions(*hold) && types.includes(*hold))
            {
                match check(hold, kernel) {
                    Ok(()) => {
                        plan.add(hold, lock.place.clone());
                        follows_others = true;
                    }
                    Err(error) => failures.push(Unfollowed { hold, error }),
                }
            }
            plan.caveats.extend(lock.warn_or_refuse(&chosen.name, failures, follows_others, kernel)?);
        }
        if plan.holds.is_empty() {
            return Err(Error::new("no hold that can be timed is of that type, and of those locks").help(
                "the readers of RCU and of a percpu-rwsem are inlined; `lock contention -b` times waits for a grace \
                 period",
            ));
        }
        Ok(plan)
    }

    fn add_types(&mut self, kernel: &Kernel, types: &Types) -> Result<()> {
        let mut left_out = Vec::new();
        let mut refusal = None;
        for hold in all_holds() {
            // An SRCU section keeps nobody out.
            let is_wanted = if types.is_all() { hold.family != Family::Srcu } else { types.includes(hold) };
            if !is_wanted || !has_functions(hold) || !hold.family.in_kernel(kernel).contains(&hold.family) {
                continue;
            }
            match check(hold, kernel) {
                Ok(()) => self.add(hold, Place::Anywhere),
                Err(error) if !types.is_all() => return Err(error),
                Err(error) => {
                    left_out.push(hold.family.name());
                    refusal = Some(error);
                }
            }
        }
        left_out.dedup();
        match refusal {
            Some(error) if self.holds.is_empty() => return Err(error),
            Some(_) => self.caveats.push(format!(
                "the holds of these types are left out, since this kernel has inlined their functions: {}",
                left_out.join(", ")
            )),
            None => {}
        }
        Ok(())
    }

    fn add(&mut self, hold: Hold, place: Place) {
        match self.holds.iter_mut().find(|(known, _)| *known == hold) {
            Some((_, places)) => places.push(place),
            None => self.holds.push((hold, vec![place])),
        }
    }

    /// The functions that are on a hold's stack before the one that wanted the lock.
    pub fn functions(&self, kernel: &Kernel) -> Vec<&'static str> {
        let functions = self.holds.iter().flat_map(|(hold, _)| hold.functions(&kernel.btf).unwrap_or_default());
        functions.map(|function| function.name).collect()
    }
}

/// A run whose programs are attached.
pub struct Holds<'a> {
    hooks: Hooks,
    open: OpenHolds<'a>,
}

/// The holds that are going on.
struct OpenHolds<'a> {
    sums: Sums<'a>,
    of_cpus: Map,
    of_tasks: Map,
    zeros: Map,
    tallies: Map,
}

/// Every hold that is chosen, whether or not it is then timed.
const BEGUN: u64 = 0;
const SKIPPED: u64 = 1;

impl<'a> Holds<'a> {
    /// The programs do nothing before [`Self::start`].
    pub fn attach(kernel: &'a Kernel, plan: &Plan, keys: Keys, observed: &'a ObservedTasks) -> Result<Self> {
        let has_tasks = plan.holds.iter().any(|(hold, _)| Holder::of(*hold) == Holder::Task);
        let open = OpenHolds {
            sums: Sums::new(kernel, keys, observed)?,
            of_cpus: Map::per_cpu(LIST_WORDS, 1)?,
            of_tasks: Map::hash(1, LIST_WORDS, if has_tasks { keys.most_sums } else { 1 })?,
            zeros: Map::array(LIST_WORDS, 1)?,
            tallies: Map::per_cpu(1, 2)?,
        };
        let mut hooks = Hooks::default();
        let btf = &kernel.btf;
        let on_free = Copies::one(Hook::Tracepoint(c"sched_process_free"), |code| {
            let task = code.load(code.context, 0);
            open.sums.busy.around(code, |code| code.delete(&open.of_tasks, &[task]));
        });
        hooks.add("sched:sched_process_free", on_free)?;
        for (hold, places) in &plan.holds {
            let selectors = places.iter().map(Selector::new).collect::<Result<Vec<_>>>()?;
            for LockFunction { name: function, effect } in hold.functions(btf).unwrap_or_default() {
                if effect == Effect::Releases {
                    hooks.add(
                        function,
                        Copies::twins(Hook::Entry(btf, function), |code| open.write_release(code, *hold)),
                    )?;
                    continue;
                }
                let on_return = Copies::one(Hook::Return(btf, function), |code| {
                    write_success_check(code, btf, effect, function);
                    let lock = write_lock(code, *hold);
                    code.block(|code, chosen| {
                        for selector in &selectors {
                            code.block(|code, other| {
                                selector.write_check(code, btf, lock, other);
                                code.jump(chosen);
                            });
                        }
                        code.exit(0);
                    });
                    open.write_take(code, *hold, lock);
                });
                hooks.add(function, on_return)?;
            }
        }
        Ok(Self { hooks, open })
    }

    /// Lets the programs work.
    pub fn start(&self) {
        self.open.sums.switch.set(true);
    }

    /// Stops, detaches, and reads the sums.
    pub fn finish(self) -> Summed {
        let Self { hooks, open } = self;
        open.sums.switch.set(false);
        let mut ledger = Ledger::default();
        ledger.enter(Loss::ProgramSkipped, hooks.skipped_runs() + open.tallies.total(SKIPPED));
        // Meanwhile the holds that are going on can end.
        drop(hooks);
        let sums = open.sums.read();
        let overflows = open.sums.overflows();
        let timed: u64 = sums.iter().map(|sum| sum.lengths.count).sum();
        ledger.enter(Loss::SumsFull, overflows);
        ledger.enter(Loss::SpanNotFollowed, open.tallies.total(BEGUN).saturating_sub(timed + overflows));
        Summed { sums, ledger }
    }
}

/// Sets `span` to the entry of `list` that has this address, and these flags if any, and jumps to `found`.
fn write_search(code: &mut Builder, list: Value, address: Value, flags: Option<u64>, span: Value, found: Label) {
    for start in (0..LIST_WORDS).step_by(span::WORDS) {
        code.block(|code, next| {
            let its_address = code.load(list, start + span::ADDRESS);
            code.jump_if(its_address.is_not(address), next);
            if let Some(flags) = flags {
                let its_flags = code.load(list, start + span::FLAGS);
                code.jump_if(its_flags.is_not(flags), next);
            }
            let entry = code.offset(list, 8 * start as u32);
            code.set(span, entry);
            code.jump(found);
        });
    }
}

impl OpenHolds<'_> {
    /// The running holder's list, or 0.
    fn write_list(&self, code: &mut Builder, hold: Hold) -> Value {
        match Holder::of(hold) {
            Holder::Cpu => code.lookup(&self.of_cpus, &[0.into()]),
            Holder::Task => {
                let task = code.call(Helper::Task, &[]);
                code.lookup(&self.of_tasks, &[task])
            }
        }
    }

    fn write_take(&self, code: &mut Builder, hold: Hold, lock: Value) {
        // An earlier hold of this lock has ended unseen, or lies around this one. It stays untimed either way, and must
        // not take this one's release, even if this one is not timed.
        code.block(|code, done| {
            let list = self.write_list(code, hold);
            let earlier = code.variable(0);
            code.jump_if(list.is(0), done);
            code.block(|code, found| {
                write_search(code, list, lock, Some(hold.flags()), earlier, found);
                code.jump(done);
            });
            code.store(earlier, span::ADDRESS, 0);
        });
        self.sums.write_check(code);
        match Holder::of(hold) {
            // Most such holds are ours, of the lock of a map.
            Holder::Cpu => self.sums.busy.when_busy(code, |code| {
                code.count(&self.tallies, SKIPPED);
                code.exit(0);
            }),
            Holder::Task => code.scope(|code| {
                let task = code.call(Helper::Task, &[]);
                let list = code.lookup(&self.of_tasks, &[task]);
                code.when(list.is(0), |code| {
                    self.sums.busy.around(code, |code| _ = code.lookup_or_add(&self.of_tasks, &[task], &self.zeros));
                });
            }),
        }
        code.count(&self.tallies, BEGUN);
        let list = self.write_list(code, hold);
        let span = code.variable(0);
        code.exit_if(list.is(0), 0);
        code.block(|code, found| {
            write_search(code, list, 0.into(), None, span, found);
            // The list is most likely full of holds that others have released, so any one makes room.
            let victim = code.call(Helper::MonotonicTime, &[]);
            code.change(victim, Operation::ShiftRight, 8);
            code.change(victim, Operation::And, MOST_HELD as u64 - 1);
            let entry = code.element(list, victim, span::WORDS);
            code.set(span, entry);
        });
        // First, so that an interrupt takes another entry.
        code.store(span, span::ADDRESS, lock);
        self.sums.write_begin(code, span, lock, hold.flags().into());
    }

    fn write_release(&self, code: &mut Builder, hold: Hold) {
        let list = self.write_list(code, hold);
        code.exit_if(list.is(0), 0);
        let lock = write_lock(code, hold);
        let span = code.variable(0);
        code.block(|code, found| {
            write_search(code, list, lock, Some(hold.flags()), span, found);
            code.exit(0);
        });
        self.sums.write_end(code, span);
    }
}
