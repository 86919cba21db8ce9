//! Answers questions about locks at each sample: from a lock's own fields where they are proof, else by hooks.

use std::collections::BTreeMap;

use oxperf_format::{Error, Result};

use super::family::{Effect, Family, Hold, WAITS, flag};
use super::held::{Holder, KIND_SHIFT, Kind, Lists, MOST_HELD};
use super::naming::{Lock, Mode, Place};
use super::state;
use crate::Kernel;
use crate::btf::{Btf, Member};
use crate::builder::{Builder, Helper, Label, Operation, Value};
use crate::object::{Hook, Map, Program};

/// Up to this many addresses are compared one by one, rather than looked up.
const FEW_ADDRESSES: usize = 8;
/// Stands for RCU, which has no address. No lock is at an odd one.
pub(super) const RCU_ADDRESS: u64 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub name: String,
    pub mode: Mode,
    pub is_about_waiting: bool,
}

/// How one question is answered.
#[derive(Debug)]
pub(super) struct Plan {
    question: Question,
    pub lock: Lock,
    /// The exclusive hold that the owner field proves.
    pub by_owner: Option<Hold>,
    /// The task's count of nested read sections.
    by_nesting: Option<Member>,
    pub by_hooks: Vec<Hold>,
    /// The flags of the waits that count.
    waits: Vec<u64>,
}

impl Plan {
    pub fn new(question: Question, kernel: &Kernel) -> Result<Self> {
        let (lock, btf) = (Lock::named(&question.name, kernel)?, &kernel.btf);
        let only_reads = lock.place == Place::RcuTrace || question.name == "rcu_read_lock";
        let is_asked = |is_shared| match question.mode {
            Mode::Either => is_shared || !only_reads,
            Mode::Shared => is_shared,
            Mode::Exclusive => !is_shared && !only_reads,
        };
        let (mut by_owner, mut by_nesting, mut by_hooks, mut waits, mut missing) =
            (None, None, Vec::new(), Vec::new(), None);
        let holds =
            lock.families.iter().flat_map(|family| [false, true].map(|is_shared| Hold { family: *family, is_shared }));
        for hold in holds.filter(|hold| is_asked(hold.is_shared)) {
            let is_grace_period = matches!(hold.family, Family::Rcu | Family::Srcu) && !hold.is_shared;
            let is_one_lock = lock.families.len() == 1 && matches!(lock.place, Place::Among(_) | Place::OfTask { .. });
            if question.is_about_waiting && !is_grace_period {
                waits.extend(
                    WAITS
                        .iter()
                        .filter(|(.., family, is_shared)| Hold { family: *family, is_shared: *is_shared } == hold)
                        .map(|(flags, ..)| *flags),
                );
            } else if hold.is_shared && !hold.family.has_readers() {
            } else if hold.family == Family::Rcu && hold.is_shared {
                let (path, option) = if lock.place == Place::RcuTrace {
                    ("trc_reader_nesting", "TASKS_TRACE_RCU")
                } else {
                    ("rcu_read_lock_nesting", "PREEMPT_RCU")
                };
                let uncounted = || {
                    Error::new("this kernel does not count its tasks' read sections")
                        .help(format!("it needs CONFIG_{option}"))
                };
                by_nesting = Some(btf.member(&format!("task_struct.{path}")).ok_or_else(uncounted)?);
            } else if is_one_lock && !hold.is_shared && state::owner_field(hold.family, btf).is_some() {
                by_owner = Some(hold);
            } else {
                match hold.functions(btf) {
                    Ok(_) => by_hooks.push(hold),
                    Err(function) => missing = missing.or(Some((hold.family.name(), function))),
                }
            }
        }
        if let Some((family, function)) = missing.filter(|_| lock.families.len() == 1 || by_hooks.is_empty()) {
            return Err(Error::new(format!("a {family} cannot be followed in this kernel, which has inlined `{function}`"))
                .help("use a kernel that keeps it, as those with CONFIG_PREEMPTION or CONFIG_DEBUG_SPINLOCK do; `lock_waiting()` works without"));
        }
        if by_owner.is_none() && by_nesting.is_none() && by_hooks.is_empty() && waits.is_empty() {
            return Err(match (lock.families[0], only_reads) {
                (_, true) if question.is_about_waiting => {
                    Error::new("a read section of RCU never waits").help("`rcu:W` is the wait for a grace period")
                }
                (_, true) => Error::new("this is only ever held for reading")
                    .help("leave out the mode; `rcu:W` is the wait for a grace period"),
                (Family::PercpuRwsem, _) => {
                    Error::new("the readers of a percpu-rwsem are inlined, and cannot be seen").help("ask for `:W`")
                }
                (family, _) => Error::new(format!("a {} has no shared mode", family.name())).help("leave out the mode"),
            });
        }
        Ok(Self { question, lock, by_owner, by_nesting, by_hooks, waits })
    }

    fn describe(&self) -> String {
        let holds = self
            .by_hooks
            .iter()
            .map(|hold| format!("hooks on {}:{}", hold.family.name(), if hold.is_shared { 'R' } else { 'W' }));
        let fixed = [
            (self.by_owner.is_some(), "the owner field"),
            (self.by_nesting.is_some(), "the task's count of read sections"),
            (!self.waits.is_empty(), "the contention tracepoints"),
        ];
        let methods: Vec<String> =
            fixed.iter().filter(|(is_used, _)| *is_used).map(|(_, text)| (*text).to_owned()).chain(holds).collect();
        let places = if let Place::Among(addresses) = &self.lock.place {
            format!(" ({} addresses)", addresses.len())
        } else {
            String::new()
        };
        format!("{}{places}: answered from {}", self.question.name, methods.join(", "))
    }
}

/// One for all events of a run.
#[derive(Default)]
pub struct Tracker {
    plans: Vec<Plan>,
    lists: Option<Lists>,
    /// By address: the questions that have many addresses, and this among them.
    many_addresses: Option<Map>,
    /// Each with its twin, if it has one.
    hooks: Vec<(&'static str, Vec<Program>)>,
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
        self.plans.push(Plan::new(question, kernel)?);
        Ok(self.plans.len() - 1)
    }

    fn holds(&self) -> Vec<Hold> {
        let holds: std::collections::BTreeSet<Hold> =
            self.plans.iter().flat_map(|plan| plan.by_hooks.clone()).collect();
        holds.into_iter().collect()
    }

    fn has_waits(&self) -> bool {
        self.plans.iter().any(|plan| !plan.waits.is_empty())
    }

    /// To be called once all questions have been asked.
    pub fn attach(&mut self, btf: &Btf) -> Result<()> {
        let holds = self.holds();
        if holds.is_empty() && !self.has_waits() {
            return Ok(());
        }
        let mut many = BTreeMap::<u64, u64>::new();
        for (number, plan) in self.plans.iter().enumerate() {
            if let Place::Among(addresses) = &plan.lock.place
                && addresses.len() > FEW_ADDRESSES
            {
                addresses.iter().for_each(|address| *many.entry(*address).or_default() |= 1 << number);
            }
        }
        let map = Map::hash(1, 1, many.len().max(1))?;
        many.iter().try_for_each(|(address, questions)| map.set(&[*address], &[*questions]))?;
        self.many_addresses = Some(map);
        let lists = Lists::new(self.has_waits() || holds.iter().any(|hold| !hold.family.spins()))?;
        for hold in holds {
            for (effect, function) in hold.functions(btf).unwrap_or_default() {
                self.hook(&lists, btf, hold, effect, function)?;
            }
        }
        if self.has_waits() {
            self.hook_waits(&lists, btf)?;
        }
        self.lists = Some(lists);
        Ok(())
    }

    /// Leaves the program unless some question is about `lock`, and gives a bit for each that is.
    fn write_match(
        &self,
        code: &mut Builder,
        btf: &Btf,
        lock: Value,
        guard: impl Fn(&mut Builder, &Plan, Label),
    ) -> Value {
        let answers = code.variable(0);
        for (number, plan) in self.plans.iter().enumerate() {
            code.block(|code, no| {
                guard(code, plan, no);
                match (&plan.lock.place, &self.many_addresses) {
                    (Place::Among(addresses), Some(map)) if addresses.len() > FEW_ADDRESSES => {
                        let entry = code.lookup(map, &[lock]);
                        code.jump_if(entry.is(0), no);
                        let questions = code.load(entry, 0);
                        code.jump_unless(questions.has(1 << number), no);
                    }
                    (Place::Among(addresses), _) => code.block(|code, yes| {
                        addresses.iter().for_each(|address| code.jump_if(lock.is(*address), yes));
                        code.jump(no);
                    }),
                    (Place::OfTask { pointer, offset }, _) => {
                        let own = lock_of_task(code, *pointer, *offset);
                        code.jump_if(own.is_not(lock), no);
                    }
                    (Place::InCache(cache), _) => {
                        let address = code.plain(lock);
                        let own =
                            code.call_kernel(btf.function("bpf_get_kmem_cache").map_or(0, |(id, ..)| id), &[address]);
                        let own = code.plain(own);
                        code.jump_if(own.is_not(*cache), no);
                    }
                    (Place::Anywhere | Place::RcuTrace, _) => {}
                }
                code.change(answers, Operation::Or, 1 << number);
            });
        }
        code.exit_if(answers.is(0), 0);
        answers
    }

    fn hook(&mut self, lists: &Lists, btf: &Btf, hold: Hold, effect: Effect, function: &'static str) -> Result<()> {
        let (holder, kind) = (if hold.family.spins() { Holder::Cpu } else { Holder::Task }, Kind::Holding(hold));
        let (_, parameters, result_size) = btf.function(function).unwrap_or_default();
        let lock = |code: &mut Builder| {
            if hold.family == Family::Rcu { code.variable(RCU_ADDRESS) } else { code.load(code.context, 0) }
        };
        let guard = |code: &mut Builder, plan: &Plan, no| {
            if !plan.by_hooks.contains(&hold) {
                code.jump(no);
            }
        };
        let acquire = |code: &mut Builder| {
            let lock = lock(code);
            let answers = self.write_match(code, btf, lock, guard);
            if matches!(effect, Effect::AcquiresIfZero | Effect::AcquiresUnlessZero) {
                let result = code.load(code.context, parameters);
                code.change(result, Operation::And, u64::MAX >> (64 - 8 * result_size.clamp(1, 8)));
                code.exit_if(if effect == Effect::AcquiresIfZero { result.is_not(0) } else { result.is(0) }, 0);
            }
            lists.add(code, holder, kind, lock, answers);
        };
        // A task's own locks may have become other ones by the time that it releases them, as in `exec` and `exit`.
        let has_fixed_addresses =
            self.plans.iter().all(|plan| !plan.by_hooks.contains(&hold) || matches!(plan.lock.place, Place::Among(_)));
        let release = |code: &mut Builder| {
            let lock = lock(code);
            if has_fixed_addresses {
                self.write_match(code, btf, lock, guard);
            }
            lists.remove(code, holder, kind, lock);
        };
        let (entry, exit) = (Hook::Entry(btf, function), Hook::Return(btf, function));
        // The kernel skips a program that is running already, as these are when an interrupt comes during one and takes
        // a lock. Its twin is not running then. When both run, the second finds nothing left to do.
        let copies = if matches!(function, "_raw_spin_lock" | "_raw_spin_unlock") { 2 } else { 1 };
        let load = |_| match effect {
            Effect::Releases => Program::load(entry, release),
            Effect::Waits => Program::load(exit, release),
            _ => Program::load(exit, acquire),
        };
        let programs = (0..copies).map(load).collect::<Result<_>>()?;
        let start_of_wait = (effect == Effect::Waits).then(|| Program::load(entry, acquire)).transpose()?;
        self.hooks.push((function, programs));
        self.hooks.extend(start_of_wait.map(|program| (function, vec![program])));
        Ok(())
    }

    fn hook_waits(&mut self, lists: &Lists, btf: &Btf) -> Result<()> {
        let end = Program::load(Hook::Tracepoint(c"contention_end"), |code| {
            let lock = code.load(code.context, 0);
            [Holder::Cpu, Holder::Task].into_iter().for_each(|holder| lists.remove(code, holder, Kind::Waiting, lock));
        });
        let end = end.map_err(super::contention::needs_tracepoints)?;
        let begin = Program::load(Hook::Tracepoint(c"contention_begin"), |code| {
            let (lock, flags) = (code.load(code.context, 0), code.load(code.context, 1));
            let answers = self.write_match(code, btf, lock, |code, plan, no| {
                code.block(|code, yes| {
                    plan.waits.iter().for_each(|wait| code.jump_if(flags.is(*wait), yes));
                    code.jump(no);
                });
            });
            let spinning = code.compute(flags, Operation::And, flag::SPIN | flag::MUTEX);
            code.when(spinning.is(flag::SPIN), |code| {
                lists.add(code, Holder::Cpu, Kind::Waiting, lock, answers);
                code.exit(0);
            });
            lists.add(code, Holder::Task, Kind::Waiting, lock, answers);
        })?;
        self.hooks.extend([("lock:contention_end", vec![end]), ("lock:contention_begin", vec![begin])]);
        Ok(())
    }

    /// A bit for each question that the hooks answer with yes.
    pub(crate) fn write_gathering(&self, code: &mut Builder, btf: &Btf) -> Value {
        let answers = code.variable(0);
        let (of_cpu, of_task): (Vec<Hold>, Vec<Hold>) = self.holds().into_iter().partition(|hold| hold.family.spins());
        for (holder, holds) in [(Holder::Cpu, of_cpu), (Holder::Task, of_task)] {
            if let Some(lists) = self.lists.as_ref().filter(|_| !holds.is_empty() || self.has_waits()) {
                lists.gather(code, btf, holder, &holds, answers);
            }
        }
        // The verifier would follow each way in which the bits can come about apart from the others.
        code.plain(answers)
    }

    /// Jumps to `yes` if that is the answer. `nesting` is how deep in RCU, and in its tracing flavour, the kernel is
    /// just because it runs our program.
    pub(crate) fn write_answer(
        &self,
        code: &mut Builder,
        btf: &Btf,
        number: usize,
        gathered: Value,
        nesting: [u64; 2],
        yes: Label,
    ) {
        let plan = &self.plans[number];
        code.jump_if(gathered.has(1 << number), yes);
        if let Some(member) = plan.by_nesting {
            let task = code.call(Helper::Task, &[]);
            let depth = code.member(task, member);
            code.jump_if(depth.exceeds(nesting[usize::from(plan.lock.place == Place::RcuTrace)]), yes);
        }
        let Some(hold) = plan.by_owner else { return };
        code.block(|code, no| {
            let lock = match &plan.lock.place {
                Place::OfTask { pointer, offset } => lock_of_task(code, *pointer, *offset),
                Place::Among(addresses) => code.variable(addresses[0]),
                _ => return,
            };
            state::confirm(code, btf, hold, lock, no);
            code.jump(yes);
        });
    }

    pub(crate) fn counts_nesting(&self, number: usize) -> bool {
        self.plans[number].by_nesting.is_some()
    }

    /// Whether the lock is only ever held with interrupts off.
    pub fn disables_interrupts(&self, number: usize) -> bool {
        matches!(&*self.plans[number].question.name, "rq_lock" | "siglock" | "zone_lock")
    }

    /// For `-v`.
    pub fn describe(&self) -> Vec<String> {
        let mut hooked: Vec<&str> = self.hooks.iter().map(|(name, _)| *name).collect();
        hooked.dedup();
        let hooked = format!("hooked: {}", if hooked.is_empty() { "nothing".to_owned() } else { hooked.join(" ") });
        self.plans.iter().map(Plan::describe).chain((!self.plans.is_empty()).then_some(hooked)).collect()
    }

    /// What may have made answers wrong so far.
    pub fn warnings(&self) -> Vec<String> {
        let skipped: u64 =
            self.hooks.iter().filter_map(|(_, twins)| twins.iter().map(Program::skipped_runs).min()).sum();
        let overflows = self.lists.as_ref().map_or(0, Lists::overflows);
        let consequence = "so some samples under those locks read as not holding them";
        let skipped = (skipped > 0).then(|| {
            format!("the kernel skipped up to {skipped} runs of the lock hooks, {consequence}\nhelp: a lock with an owner field needs no hooks; `-v` shows the method")
        });
        let overflows = (overflows > 0).then(|| {
            format!("{overflows} holds did not fit into the list of {MOST_HELD} for each CPU and task, {consequence}\nhelp: ask about fewer locks")
        });
        skipped.into_iter().chain(overflows).collect()
    }
}

pub(super) fn lock_of_task(code: &mut Builder, pointer: u32, offset: u32) -> Value {
    let task = code.call(Helper::Task, &[]);
    let structure = code.read(task, pointer, 8);
    code.offset(structure, offset)
}
