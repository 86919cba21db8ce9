//! What is particular to the module of a JIT compiler: its code depends on the time, grows, and outlives a fork.

use super::{Module, ModuleKind};
use crate::code::contents::Contents;
use crate::code::jit::{self, LoadedCode};
use crate::code::offset::ModuleOffset;
use oxperf_base::{Address, Nanos, Pid};
use oxperf_symbols::Missing;
use oxperf_symbols::unwind::Rule;
use std::sync::{Arc, RwLock};

/// Code that has come through more forks than this has no name.
const MOST_FORKS: usize = 32;

impl Module {
    pub(crate) fn note_jit_parent(&self, parent: &Arc<Self>) {
        let forks = parent.jit_parent.get().map_or(0, |(_, forks)| *forks);
        if forks < MOST_FORKS {
            _ = self.jit_parent.set((parent.clone(), forks + 1));
        }
    }

    /// With the time of the fork.
    fn forked_from(&self) -> Option<(&Arc<Self>, Nanos)> {
        Some((&self.jit_parent.get()?.0, self.jit_history.started()))
    }

    fn read_jit(&self, pid: Pid) -> Result<LoadedCode, Missing> {
        jit::load(pid, &self.jit_history, &self.wanted.path, &self.sources)
    }

    pub(super) fn load_jit(&self, pid: Pid) -> Result<Contents, Missing> {
        let loaded = match self.read_jit(pid) {
            // A process that is running may yet write one.
            Err(Missing::Absent) if self.sources.is_live => LoadedCode::default(),
            loaded => loaded?,
        };
        Ok(Contents::Jit(RwLock::new(loaded)))
    }

    fn own_jit_offset(&self, address: Address, is_return: bool, time: Nanos) -> Option<ModuleOffset> {
        let find = || self.contents().jit()?.offset_at(address, is_return, time);
        let found = find();
        match (self.contents(), &self.kind) {
            (Contents::Jit(loaded), ModuleKind::Jit { pid }) if found.is_none() && self.sources.is_live => {
                loaded.write().ok()?.renew(|| self.read_jit(*pid).ok());
                find()
            }
            _ => found,
        }
    }

    /// Whatever was at an address at some time. Code that a process has not named itself is what it was forked with.
    pub(crate) fn jit_place(
        self: &Arc<Self>,
        address: Address,
        is_return: bool,
        time: Nanos,
    ) -> (&Arc<Self>, ModuleOffset) {
        let mut lineage = std::iter::successors(Some((self, time)), |(module, _)| module.forked_from());
        let found = lineage.find_map(|(module, time)| Some((module, module.own_jit_offset(address, is_return, time)?)));
        found.unwrap_or((self, ModuleOffset::at_address(address)))
    }

    /// Whether a jitdump file may say how to unwind its code. A map never does.
    pub(crate) fn has_dump(&self) -> bool {
        self.jit_history.has_dump() || self.forked_from().is_some_and(|(parent, _)| parent.has_dump())
    }

    /// Whether the code at an address runs in the frame of an earlier form of its function.
    pub(crate) fn replaces_on_stack(self: &Arc<Self>, address: Address, time: Nanos) -> bool {
        let (module, offset) = self.jit_place(address, false, time);
        let place = offset.jit_function().zip(module.contents().jit());
        place.is_some_and(|((function, _), loaded)| loaded.code.replaces_on_stack(function))
    }

    pub(super) fn jit_rule(&self, offset: ModuleOffset) -> Option<Rule> {
        let (function, bytes) = offset.jit_function()?;
        self.contents().jit()?.code.unwind_rule(function, bytes)
    }
}
