//! Answers questions about locks at each sample: from a lock's own fields where they are proof, else by hooks.

use super::family::{Effect, Family, Hold, LockFunction};
use super::held::{EntryKind, Holder, HolderLists, KIND_SHIFT, MOST_HELD, Rejections};
use super::hooks::{Hooks, write_lock, write_success_check};
use super::kinds::KINDS;
use super::naming::Place;
use super::plan::{AnswerPlan, Question};
use super::selector::{Selector, lock_of_task};
use super::takers::Takers;
use super::{state, waits};
use crate::btf::Btf;
use crate::builder::{Builder, Label};
use crate::coordination::Copies;
use crate::kernel::Kernel;
use crate::program::Hook;
use crate::value::{Helper, Operation, Value};
use oxperf_base::{Diagnostic, Error, Ledger, Loss, Result};
use std::collections::BTreeSet;

/// These are called so often, also by interrupts and by tasks that preempt their hooks, that the hooks have twins.
const BUSIEST_FUNCTIONS: [&str; 4] = ["_raw_spin_lock", "_raw_spin_unlock", "rt_spin_lock", "rt_spin_unlock"];

/// How many read sections of RCU are open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RcuDepth {
    pub plain: u64,
    /// Those of `rcu_read_lock_trace`.
    pub tracing: u64,
}

/// Answers the questions of all events of a run.
#[derive(Default)]
pub struct Tracker {
    hooks: Hooks,
    plans: Vec<AnswerPlan>,
    /// `None` while no question needs hooks.
    maps: Option<HookMaps>,
}

/// What the hooks keep, for the samples to read.
struct HookMaps {
    lists: HolderLists,
    /// One for each question.
    selectors: Vec<Selector>,
    /// The holds whose release is seen, and those for which the takers are noted instead.
    released: Vec<Hold>,
    unreleased: Vec<Hold>,
    takers: Option<Takers>,
    has_waits: bool,
}

impl Tracker {
    /// Gives the question's number.
    pub fn ask(&mut self, question: Question, kernel: &Kernel) -> Result<usize> {
        if let Some(known) = self.plans.iter().position(|plan| plan.question == question) {
            return Ok(known);
        }
        if self.plans.len() as u64 == KIND_SHIFT {
            return Err(Error::new(format!("the filters ask about more than {KIND_SHIFT} locks"))
                .help("ask about their type instead"));
        }
        self.plans.push(AnswerPlan::new(question, kernel)?);
        Ok(self.plans.len() - 1)
    }

    /// To be called once all questions have been asked.
    pub fn attach(&mut self, kernel: &Kernel) -> Result<()> {
        let distinct = |holds: fn(&AnswerPlan) -> &[Hold]| {
            Vec::from_iter(self.plans.iter().flat_map(holds).copied().collect::<BTreeSet<Hold>>())
        };
        let released = distinct(|plan| &plan.by_hooks);
        let unreleased = distinct(|plan| &plan.by_takers);
        let mut waits: Vec<_> = self.plans.iter().flat_map(|plan| plan.waits.clone()).collect();
        waits.sort_by_key(|wait| wait.hold);
        waits.dedup();
        if released.is_empty() && unreleased.is_empty() && waits.is_empty() {
            return Ok(());
        }
        let maps = self.maps.insert(HookMaps {
            lists: HolderLists::new(!waits.is_empty() || released.iter().any(|hold| !hold.family.spins()))?,
            selectors: self.plans.iter().map(|plan| Selector::new(&plan.lock.place)).collect::<Result<_>>()?,
            takers: if unreleased.is_empty() { None } else { Some(Takers::new(kernel.cpus.possible.len())?) },
            released,
            unreleased,
            has_waits: !waits.is_empty(),
        });
        let writer = HookWriter { plans: &self.plans, maps, btf: &kernel.btf };
        for hold in &maps.released {
            writer.hook_takes_and_releases(&mut self.hooks, *hold)?;
        }
        for hold in &maps.unreleased {
            writer.hook_takes(&mut self.hooks, *hold)?;
        }
        let end = |code: &mut Builder, address| {
            for holder in [Holder::Cpu, Holder::Task] {
                maps.lists.remove(code, holder, EntryKind::Waiting, address);
            }
        };
        waits::attach(&mut self.hooks, kernel, &waits, |code, wait| writer.write_wait(code, wait), end)
    }

    /// A bit for each question that the hooks answer with yes.
    pub(crate) fn write_gathering(&self, code: &mut Builder, btf: &Btf) -> Value {
        let answers = code.variable(0);
        if let Some(maps) = &self.maps {
            maps.write_gathering(code, btf, Holder::Cpu, answers);
            maps.write_gathering(code, btf, Holder::Task, answers);
        }
        // The verifier would follow each way in which the bits can come about apart from the others.
        code.plain(answers)
    }

    /// Jumps to `yes` if that is the answer. `of_call` is how deep in RCU the kernel is just because it runs our
    /// program.
    pub(crate) fn write_answer(
        &self,
        code: &mut Builder,
        btf: &Btf,
        number: usize,
        gathered: Value,
        of_call: RcuDepth,
        yes: Label,
    ) {
        let plan = &self.plans[number];
        code.jump_if(gathered.has(1 << number), yes);
        if let Some(member) = plan.by_nesting {
            let task = code.call(Helper::Task, &[]);
            let depth = code.member(task, member);
            let unrelated = if plan.lock.place == Place::RcuTrace { of_call.tracing } else { of_call.plain };
            code.jump_if(depth.exceeds(unrelated), yes);
        }
        let Some(hold) = plan.by_owner else { return };
        let check = |code: &mut Builder, lock| {
            code.block(|code, no| {
                state::confirm(code, btf, hold, lock, no);
                code.jump(yes);
            });
        };
        match &plan.lock.place {
            Place::OfTask { pointer, offset } => {
                let lock = lock_of_task(code, *pointer, *offset);
                check(code, lock);
            }
            Place::Among(addresses) => {
                for address in addresses {
                    check(code, (*address).into());
                }
            }
            _ => {}
        }
    }

    /// Whether the lock is only ever held, and waited for, with interrupts off.
    pub fn disables_interrupts(&self, number: usize) -> bool {
        let plan = &self.plans[number];
        matches!(&*plan.question.name, "rq_lock" | "siglock" | "zone_lock") && plan.lock.families == [Family::Spinlock]
    }

    /// For `-v`.
    pub fn describe(&self) -> Vec<String> {
        let mut lines: Vec<String> = self.plans.iter().map(AnswerPlan::describe).collect();
        if !lines.is_empty() {
            let hooked = self.hooks.names();
            lines.push(format!("hooked: {}", if hooked.is_empty() { "nothing".to_owned() } else { hooked.join(" ") }));
        }
        lines
    }

    /// What the answers will miss, as is known before the run.
    pub fn caveats(&self) -> Vec<String> {
        Vec::from_iter(self.plans.iter().flat_map(|plan| plan.caveats.clone()).collect::<BTreeSet<String>>())
    }

    /// The runs of hooks and the holds that it has missed so far.
    pub fn losses(&self) -> Ledger {
        let mut ledger = Ledger::default();
        ledger.enter(Loss::ProgramSkipped, self.hooks.skipped_runs());
        ledger.enter(Loss::SpanNotFollowed, self.maps.as_ref().map_or(0, |maps| maps.lists.overflows()));
        ledger
    }

    /// What those losses mean for its answers.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        let losses = self.losses();
        let consequence = "so some samples under those locks read as not holding them";
        let mut warnings = Vec::new();
        if let skipped @ 1.. = losses.count(Loss::ProgramSkipped) {
            warnings.push(Diagnostic::new(
                format!("the kernel skipped up to {skipped} runs of the lock hooks, {consequence}"),
                "a lock with an owner field needs no hooks; `-v` shows the method",
            ));
        }
        if let holds @ 1.. = losses.count(Loss::SpanNotFollowed) {
            warnings.push(Diagnostic::new(
                format!("{holds} holds did not fit into the list of {MOST_HELD} for each CPU and task, {consequence}"),
                "ask about fewer locks",
            ));
        }
        warnings
    }
}

impl HookMaps {
    /// Adds the answers of a holder's entries, and drops those that the state of their lock contradicts.
    fn write_gathering(&self, code: &mut Builder, btf: &Btf, holder: Holder, answers: Value) {
        let holds = self.released.iter().chain(&self.unreleased).filter(|hold| Holder::of(**hold) == holder);
        let mut kinds: Vec<EntryKind> = holds.copied().map(EntryKind::Holding).collect();
        if self.has_waits {
            kinds.push(EntryKind::Waiting);
        }
        if kinds.is_empty() {
            return;
        }
        self.lists.gather(
            code,
            holder,
            &kinds,
            answers,
            |code, kind, lock, Rejections { stale, not_now }| match kind {
                EntryKind::Holding(hold) => {
                    state::confirm(code, btf, hold, lock, stale);
                    if let Some(takers) = self.takers.as_ref().filter(|_| self.unreleased.contains(&hold)) {
                        takers.write_confirm(code, lock, stale);
                    }
                }
                // Nobody spins on a lock that is free, so a missed end does not last. But another CPU may take it
                // first.
                EntryKind::Waiting if holder == Holder::Cpu => {
                    let word = code.read(lock, 0, 4);
                    code.jump_if(word.is(0), not_now);
                }
                EntryKind::Waiting => {}
            },
        );
    }
}

struct HookWriter<'a> {
    plans: &'a [AnswerPlan],
    maps: &'a HookMaps,
    btf: &'a Btf,
}

impl HookWriter<'_> {
    /// A bit for each question that is about `lock`, and that `guard` does not jump away from.
    fn write_match(&self, code: &mut Builder, lock: Value, guard: impl Fn(&mut Builder, &AnswerPlan, Label)) -> Value {
        let answers = code.variable(0);
        for (number, (plan, selector)) in self.plans.iter().zip(&self.maps.selectors).enumerate() {
            code.block(|code, no| {
                guard(code, plan, no);
                selector.write_check(code, self.btf, lock, no);
                code.change(answers, Operation::Or, 1 << number);
            });
        }
        answers
    }

    fn write_match_of_hold(&self, code: &mut Builder, lock: Value, hold: Hold) -> Value {
        self.write_match(code, lock, |code, plan, no| {
            if !plan.by_hooks.contains(&hold) && !plan.by_takers.contains(&hold) {
                code.jump(no);
            }
        })
    }

    fn hook_takes_and_releases(&self, hooks: &mut Hooks, hold: Hold) -> Result<()> {
        let holder = Holder::of(hold);
        let kind = EntryKind::Holding(hold);
        let lists = &self.maps.lists;
        // A task's own locks may have become other ones by the time that it releases them, as in `exec` and `exit`.
        let has_fixed_addresses =
            self.plans.iter().all(|plan| !plan.by_hooks.contains(&hold) || matches!(plan.lock.place, Place::Among(_)));
        let release = |code: &mut Builder| {
            let lock = write_lock(code, hold);
            if has_fixed_addresses {
                let answers = self.write_match_of_hold(code, lock, hold);
                code.exit_if(answers.is(0), 0);
            }
            lists.remove(code, holder, kind, lock);
        };
        for LockFunction { name: function, effect } in hold.functions(self.btf).unwrap_or_default() {
            let take = |code: &mut Builder| {
                let lock = write_lock(code, hold);
                let answers = self.write_match_of_hold(code, lock, hold);
                code.exit_if(answers.is(0), 0);
                write_success_check(code, self.btf, effect, function);
                lists.add(code, holder, kind, lock, answers);
            };
            let mut attach = |hook, write: &dyn Fn(&mut Builder)| {
                let has_twin = BUSIEST_FUNCTIONS.contains(&function);
                hooks.add(function, if has_twin { Copies::twins(hook, write) } else { Copies::one(hook, write) })
            };
            let entry = Hook::Entry(self.btf, function);
            let exit = Hook::Return(self.btf, function);
            match effect {
                Effect::Releases => attach(entry, &release)?,
                Effect::Waits => {
                    attach(exit, &release)?;
                    attach(entry, &take)?;
                }
                _ => attach(exit, &take)?,
            }
        }
        Ok(())
    }

    fn hook_takes(&self, hooks: &mut Hooks, hold: Hold) -> Result<()> {
        let Some(takers) = &self.maps.takers else { return Ok(()) };
        for LockFunction { name: function, effect } in hold.acquiring_functions(self.btf).unwrap_or_default() {
            let on_entry = Copies::one(Hook::Entry(self.btf, function), |code| {
                let lock = write_lock(code, hold);
                takers.write_look(code, lock);
            });
            hooks.add(function, on_entry)?;
            let on_return = Copies::one(Hook::Return(self.btf, function), |code| {
                write_success_check(code, self.btf, effect, function);
                let lock = write_lock(code, hold);
                let answers = self.write_match_of_hold(code, lock, hold);
                let answers = code.plain(answers);
                takers.write_take(code, lock, answers);
                code.exit_if(answers.is(0), 0);
                // No release makes room in the list, so those that are over have to go now.
                let unused = code.variable(answers);
                self.maps.write_gathering(code, self.btf, Holder::Cpu, unused);
                self.maps.lists.add(code, Holder::Cpu, EntryKind::Holding(hold), lock, answers);
            });
            hooks.add(function, on_return)?;
        }
        Ok(())
    }

    fn write_wait(&self, code: &mut Builder, wait: waits::Wait) {
        let answers = self.write_match(code, wait.lock, |code, plan, no| {
            code.block(|code, yes| {
                for kind in KINDS.iter().filter(|kind| plan.waits.iter().any(|wait| wait.hold == kind.hold)) {
                    code.jump_if(wait.flags.is(kind.flags), yes);
                }
                code.jump(no);
            });
        });
        code.exit_if(answers.is(0), 0);
        wait.when_spinning(code, |code| {
            self.maps.lists.add(code, Holder::Cpu, EntryKind::Waiting, wait.address, answers);
            code.exit(0);
        });
        self.maps.lists.add(code, Holder::Task, EntryKind::Waiting, wait.address, answers);
    }
}
