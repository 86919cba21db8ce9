//! Chooses how a question about a lock is answered in this kernel.

use super::family::{Family, Hold};
use super::hooks::inlined;
use super::naming::{Lock, Mode, Place};
use super::state;
use super::waits::{Onset, Route};
use crate::Kernel;
use crate::btf::Member;
use oxperf_base::{Error, Result};

/// Past this many locks, hooks cost a sample less than reading each owner field.
const MOST_OWNER_FIELDS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub name: String,
    pub mode: Mode,
    pub is_about_waiting: bool,
}

#[derive(Debug)]
pub(super) struct Plan {
    pub question: Question,
    pub lock: Lock,
    /// The exclusive hold that the owner field proves.
    pub by_owner: Option<Hold>,
    /// The task's count of nested read sections.
    pub by_nesting: Option<Member>,
    pub by_hooks: Vec<Hold>,
    /// Those whose release is inlined: see [`super::takers`].
    pub by_takers: Vec<Hold>,
    pub waits: Vec<(Hold, Route)>,
    /// What the answers will miss.
    pub caveats: Vec<String>,
}

impl Plan {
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
                failures.push((hold, error));
            }
        }
        let has_method = plan.by_owner.is_some()
            || plan.by_nesting.is_some()
            || !(plan.by_hooks.is_empty() && plan.by_takers.is_empty() && plan.waits.is_empty());
        match plan.lock.tolerate(&plan.question.name, failures, has_method, kernel)? {
            _ if !has_method => return Err(plan.impossibility(only_reads)),
            caveat => plan.caveats.extend(caveat),
        }
        Ok(plan)
    }

    fn follow(&mut self, hold: Hold, kernel: &Kernel) -> Result<()> {
        let btf = &kernel.btf;
        let is_read_section = matches!(hold.family, Family::Rcu | Family::Srcu) && hold.is_shared;
        if self.question.is_about_waiting && !hold.is_grace_period() {
            if !is_read_section {
                let route = Route::choose(kernel, hold, Onset::FirstAttempt)?;
                self.waits.push((hold, route));
                self.caveats.extend((route == Route::LateTracepoints).then(|| {
                    format!(
                        "the first part of a wait for {} is not seen, since this kernel's slow path cannot be hooked",
                        hold.name()
                    )
                }));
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
            family => Error::new(format!("{} has no shared mode", family.one())).help("leave out the mode"),
        }
    }

    /// For `-v`.
    pub fn describe(&self) -> String {
        let mut methods = Vec::new();
        methods.extend(self.by_owner.map(|_| "the owner field".to_owned()));
        methods.extend(self.by_nesting.map(|_| "the task's count of read sections".to_owned()));
        if self.waits.iter().any(|(_, route)| *route != Route::SlowPaths) {
            methods.push("the contention tracepoints".to_owned());
        }
        for (hold, _) in self.waits.iter().filter(|(_, route)| *route == Route::SlowPaths) {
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
