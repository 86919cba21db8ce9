//! Chooses how a question about a lock is answered in this kernel.

use super::family::{Family, Hold};
use super::hooks::inlined;
use super::naming::{Lock, Mode, Place, Unfollowed};
use super::state;
use super::waits::{Onset, Route, WatchedWait};
use crate::btf::Member;
use crate::kernel::Kernel;
use oxperf_base::{Error, Result};

/// Past this many locks, hooks cost a sample less than reading each owner field.
const MOST_OWNER_FIELDS: usize = 64;

/// What a filter asks, such as `lock_held(mmap_lock:W)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    /// The lock, as the user wrote it.
    pub name: String,
    /// In which way.
    pub mode: Mode,
    /// Whether the task waits for it, and not whether it holds it.
    pub is_about_waiting: bool,
}

/// The means by which one question is answered. It is yes if any of them says so.
#[derive(Debug)]
pub(super) struct AnswerPlan {
    pub question: Question,
    pub lock: Lock,
    /// The exclusive hold that the owner field proves.
    pub by_owner: Option<Hold>,
    /// The task's count of nested read sections.
    pub by_nesting: Option<Member>,
    /// Those whose taking and release are hooked.
    pub by_hooks: Vec<Hold>,
    /// Those whose release is inlined: see [`super::takers`].
    pub by_takers: Vec<Hold>,
    pub waits: Vec<WatchedWait>,
    /// What the answers will miss.
    pub caveats: Vec<String>,
}

impl AnswerPlan {
    /// Fails if the answer could not be trusted, or could never be yes.
    pub fn new(question: Question, kernel: &Kernel) -> Result<Self> {
        let lock = Lock::named(&question.name, kernel)?;
        let only_reads = lock.place == Place::RcuTrace || question.name == "rcu_read_lock";
        let mut holds = lock.holds(question.mode);
        holds.retain(|hold| hold.is_shared || !only_reads);
        let mut plan = Self {
            question,
            lock,
            by_owner: None,
            by_nesting: None,
            by_hooks: Vec::new(),
            by_takers: Vec::new(),
            waits: Vec::new(),
            caveats: Vec::new(),
        };
        let mut failures = Vec::new();
        for hold in holds {
            if let Err(error) = plan.follow(hold, kernel) {
                failures.push(Unfollowed { hold, error });
            }
        }
        let has_method = plan.by_owner.is_some()
            || plan.by_nesting.is_some()
            || !(plan.by_hooks.is_empty() && plan.by_takers.is_empty() && plan.waits.is_empty());
        let caveat = plan.lock.warn_or_refuse(&plan.question.name, failures, has_method, kernel)?;
        if !has_method {
            return Err(plan.impossibility(only_reads));
        }
        plan.caveats.extend(caveat);
        Ok(plan)
    }

    fn follow(&mut self, hold: Hold, kernel: &Kernel) -> Result<()> {
        let btf = &kernel.btf;
        let is_read_section = matches!(hold.family, Family::Rcu | Family::Srcu) && hold.is_shared;
        if self.question.is_about_waiting && !hold.is_grace_period() {
            if !is_read_section {
                let route = Route::choose(kernel, hold, Onset::FirstAttempt)?;
                self.waits.push(WatchedWait { hold, route });
                if route == Route::LateTracepoints {
                    self.caveats.push(format!(
                        "the first part of a wait for {} is not seen, since this kernel's slow path cannot be hooked",
                        hold.name()
                    ));
                }
            }
            return Ok(());
        }
        if hold == Hold::shared(Family::PercpuRwsem) {
            return Ok(());
        }
        if hold == Hold::shared(Family::Rcu) {
            let (member, option) = if self.lock.place == Place::RcuTrace {
                ("trc_reader_nesting", "TASKS_TRACE_RCU")
            } else {
                ("rcu_read_lock_nesting", "PREEMPT_RCU")
            };
            let uncounted = || {
                Error::new("this kernel does not count its tasks' read sections")
                    .help(format!("it needs CONFIG_{option}"))
            };
            self.by_nesting = Some(btf.member(&format!("task_struct.{member}")).ok_or_else(uncounted)?);
            return Ok(());
        }
        let (is_particular, are_few) = match &self.lock.place {
            Place::Among(addresses) => (true, addresses.len() <= MOST_OWNER_FIELDS),
            Place::OfTask { .. } => (true, true),
            _ => (false, false),
        };
        if are_few && self.lock.families.len() == 1 && !hold.is_shared && state::owner_field(hold.family, btf).is_some()
        {
            self.by_owner = Some(hold);
            return Ok(());
        }
        let has_taker = is_particular && hold.family.spins() && !hold.is_shared;
        let method = match hold.functions(btf) {
            Ok(_) => &mut self.by_hooks,
            Err(_) if has_taker && hold.acquiring_functions(btf).is_ok() => &mut self.by_takers,
            Err(function) => return Err(inlined(hold, function)),
        };
        kernel.check_function_hooks()?;
        method.push(hold);
        Ok(())
    }

    /// Why no kernel could say yes.
    fn impossibility(&self, only_reads: bool) -> Error {
        match self.lock.families[0] {
            Family::Rcu | Family::Srcu if self.question.is_about_waiting => {
                Error::new("a read section of RCU never waits").help("`rcu:W` is the wait for a grace period")
            }
            _ if only_reads => Error::new("this is only ever held for reading")
                .help("leave out the mode; `rcu:W` is the wait for a grace period"),
            Family::PercpuRwsem => {
                Error::new("the readers of a percpu-rwsem are inlined, and cannot be seen").help("ask for `:W`")
            }
            family => Error::new(format!("{} has no shared mode", family.with_article())).help("leave out the mode"),
        }
    }

    /// For `-v`.
    pub fn describe(&self) -> String {
        let mut methods = Vec::new();
        if self.by_owner.is_some() {
            methods.push("the owner field".to_owned());
        }
        if self.by_nesting.is_some() {
            methods.push("the task's count of read sections".to_owned());
        }
        if self.waits.iter().any(|wait| wait.route != Route::SlowPaths) {
            methods.push("the contention tracepoints".to_owned());
        }
        for WatchedWait { hold, .. } in self.waits.iter().filter(|wait| wait.route == Route::SlowPaths) {
            methods.push(format!("hooks on the slow path of {}", hold.name()));
        }
        methods.extend(self.by_hooks.iter().map(|hold| format!("hooks on {}", hold.name())));
        methods.extend(self.by_takers.iter().map(|hold| format!("the last taker of {}", hold.name())));
        let places = match &self.lock.place {
            Place::Among(addresses) => format!(" ({} addresses)", addresses.len()),
            _ => String::new(),
        };
        format!("{}{places}: answered from {}", self.question.name, methods.join(", "))
    }
}
