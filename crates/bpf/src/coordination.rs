//! How programs are kept from missing a run, from working too early, and from getting in each other's way.

use crate::builder::Builder;
use crate::map::Map;
use crate::program::{Hook, Program};
use oxperf_base::Result;

/// Copies of one program on one hook.
///
/// The kernel skips a program that is running already on the same CPU, as one is when it has been interrupted or
/// preempted. Its twin is not running then. Twins suit a program whose second run finds nothing left to do.
pub struct Copies(Vec<Program>);

impl Copies {
    /// For a program that must not run twice.
    pub fn one(hook: Hook, write: impl FnOnce(&mut Builder)) -> Result<Self> {
        Ok(Self(vec![Program::load(hook, write)?]))
    }

    /// For a program that must not be skipped.
    pub fn twins(hook: Hook, write: impl Fn(&mut Builder)) -> Result<Self> {
        Ok(Self(vec![Program::load(hook, &write)?, Program::load(hook, &write)?]))
    }

    /// At most this often, the kernel ran none of them.
    pub fn skipped_runs(&self) -> u64 {
        self.0.iter().map(Program::skipped_runs).min().unwrap_or(0)
    }
}

/// Tells programs that stay attached whether to do their work. It starts off.
pub struct Switch(Map);

impl Switch {
    /// One that is off.
    pub fn new() -> Result<Self> {
        Map::array(1, 1).map(Self)
    }

    /// Takes effect at once, on every CPU.
    pub fn set(&self, on: bool) {
        // An array's entry is always there to be written.
        _ = self.0.set(&[0], &[on.into()]);
    }

    /// Leaves the program with `result` while it is off.
    pub fn write_check(&self, code: &mut Builder, result: u64) {
        code.with_entry(&self.0, 0.into(), |code, switch| {
            let is_on = code.load(switch, 0);
            code.exit_if(is_on.is(0), result);
        });
    }
}

/// Marks the CPUs on which one of our programs is changing a map. That takes a spinlock, and a program that was set off
/// by this very lock must not take it again.
pub struct Busy(Map);

impl Busy {
    /// With no CPU marked.
    pub fn new() -> Result<Self> {
        Map::per_cpu(1, 1).map(Self)
    }

    /// `body` must not leave the program.
    pub fn around(&self, code: &mut Builder, body: impl FnOnce(&mut Builder)) {
        code.with_entry(&self.0, 0.into(), |code, depth| {
            code.add_atomically(depth, 0, 1);
            code.scope(body);
            code.add_atomically(depth, 0, u64::MAX);
        });
    }

    /// Runs `body` if this CPU is inside [`Self::around`].
    pub fn when_busy(&self, code: &mut Builder, body: impl FnOnce(&mut Builder)) {
        code.with_entry(&self.0, 0.into(), |code, depth| {
            let depth = code.load(depth, 0);
            code.when(depth.is_not(0), body);
        });
    }
}
