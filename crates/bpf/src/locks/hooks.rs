//! What the programs on lock functions have in common.

use super::family::{Effect, Family, Hold};
use crate::btf::{Btf, Function};
use crate::builder::Builder;
use crate::coordination::Copies;
use crate::value::{Operation, Value};
use oxperf_base::{Address, Error, Result};

/// Stands for RCU, which has no address. No lock is at an odd one.
pub const RCU_ADDRESS: Address = Address(1);

/// Programs, each with the name of what it hooks. Those that were attached last are detached first.
#[derive(Default)]
pub struct Hooks(Vec<(&'static str, Copies)>);

impl Hooks {
    /// Keeps programs attached, if they have been loaded.
    pub fn add(&mut self, name: &'static str, programs: Result<Copies>) -> Result<()> {
        self.0.push((name, programs?));
        Ok(())
    }

    /// What is hooked, in the order of attaching.
    pub fn names(&self) -> Vec<&'static str> {
        let mut names: Vec<&str> = self.0.iter().map(|(name, _)| *name).collect();
        names.dedup();
        names
    }

    /// At most this often, the kernel ran no program of a hook.
    pub fn skipped_runs(&self) -> u64 {
        self.0.iter().map(|(_, programs)| programs.skipped_runs()).sum()
    }
}

impl Drop for Hooks {
    fn drop(&mut self) {
        while self.0.pop().is_some() {}
    }
}

/// The address of the lock that a function of `hold` was called with.
pub fn write_lock(code: &mut Builder, hold: Hold) -> Value {
    if hold.family == Family::Rcu {
        return code.variable(RCU_ADDRESS);
    }
    code.load(code.context, 0)
}

/// At a function's return: leaves the program if the function has failed to take the lock.
pub fn write_success_check(code: &mut Builder, btf: &Btf, effect: Effect, function: &str) {
    if !matches!(effect, Effect::AcquiresIfZero | Effect::AcquiresUnlessZero) {
        return;
    }
    let Function { parameters, result_size, .. } = btf.function(function).unwrap_or_default();
    code.scope(|code| {
        let result = code.load(code.context, parameters);
        code.change(result, Operation::And, u64::MAX >> (64 - 8 * result_size.clamp(1, 8)));
        code.exit_if(if effect == Effect::AcquiresIfZero { result.is_not(0) } else { result.is(0) }, 0);
    });
}

/// The refusal for a family that lacks one of its functions.
pub fn inlined(hold: Hold, function: &str) -> Error {
    let cause =
        format!("{} cannot be followed in this kernel, which has inlined `{function}`", hold.family.with_article());
    Error::new(cause).help(
        "use a kernel that keeps it, as those with CONFIG_UNINLINE_SPIN_UNLOCK do, which CONFIG_PREEMPT_DYNAMIC brings",
    )
}
