//! Loads a compiled filter into the kernel, with the maps that it counts in and passes records on through.

use super::compile::{Compiler, Resolved};
use super::relay::Relay;
use crate::builder::Builder;
use crate::map::Map;
use crate::observed::ObservedTasks;
use crate::program::{Hook, Program};
use oxperf_base::{Cpu, Result};
use std::os::fd::{AsFd, BorrowedFd};

/// What a program gives back to the kernel. On a tracepoint it decides for every user, so it always passes.
const PASS: u64 = 1;
const DISCARD: u64 = 0;

/// A filter in the kernel, ready to be put on an event.
pub struct Installed {
    program: Program,
    dropped: Map,
    relay: Option<Relay>,
    prefetcher: Option<Program>,
}

impl Installed {
    /// What the event is given.
    pub fn program(&self) -> BorrowedFd<'_> {
        self.program.as_fd()
    }

    /// For a tracepoint: a further program, which has to be put on it first.
    pub fn prefetcher(&self) -> Option<BorrowedFd<'_>> {
        self.prefetcher.as_ref().map(Program::as_fd)
    }

    /// How often the kernel did not run the filter, because it was running a program already. Not all kernels count
    /// that.
    pub fn skipped_runs(&self) -> u64 {
        self.program.skipped_runs()
    }

    /// The samples that have not passed so far.
    pub fn dropped(&self) -> u64 {
        self.dropped.total(0)
    }

    /// For a tracepoint: the `bpf-output` event that gets the matches on a CPU.
    pub fn set_output(&self, cpu: Cpu, event: BorrowedFd) -> Result<()> {
        match &self.relay {
            Some(relay) => relay.outputs.set_event(cpu.index(), event),
            None => Ok(()),
        }
    }

    /// A tracepoint's program runs whether or not our events are on, and has to be told.
    pub fn switch(&self, on: bool) {
        if let Some(relay) = &self.relay {
            relay.switch.set(on);
        }
    }
}

impl Compiler {
    /// To be called after all filters have been resolved, and before any is installed.
    pub fn attach_hooks(&mut self) -> Result<()> {
        self.tracker.attach(&self.kernel)
    }

    /// `observed` matters only to a tracepoint, whose program runs for everyone.
    pub fn install(&self, resolved: &Resolved, observed: &ObservedTasks) -> Result<Installed> {
        let dropped = Map::per_cpu(1, 1)?;
        let Some(format) = resolved.subject.format else {
            let program = Program::load(Hook::Sample, |code| {
                self.write_filter(code, resolved, &dropped, DISCARD);
                code.exit(PASS);
            })?;
            return Ok(Installed { program, dropped, relay: None, prefetcher: None });
        };
        let relay = Relay::new(self.kernel.cpu_slots())?;
        let program = Program::load(Hook::Record, |code| {
            relay.switch.write_check(code, PASS);
            observed.write_check(code, PASS);
            self.write_filter(code, resolved, &dropped, PASS);
            relay.write_copy(code, format);
            code.exit(PASS);
        })?;
        let prefetcher = relay.prefetcher(format, observed);
        Ok(Installed { program, dropped, relay: Some(relay), prefetcher })
    }

    /// Counts a sample that does not pass, and leaves the program with `result`.
    fn write_filter(&self, code: &mut Builder, resolved: &Resolved, dropped: &Map, result: u64) {
        code.block(|code, keep| {
            code.block(|code, drop| self.write_tests(code, resolved, keep, drop));
            code.count(dropped, 0);
            code.exit(result);
        });
    }
}
