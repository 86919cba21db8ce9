//! Keeps one unwinding rule for each distinct address.

use crate::code::{ModuleId, ModuleOffset};
use crate::timeline::Mapping;
use foldhash::HashMap;
use oxperf_base::{Address, Nanos};
use oxperf_symbols::unwind::{Position, Rule};

#[derive(Default)]
pub(super) struct RuleCache {
    rules: HashMap<(ModuleId, ModuleOffset, Position), Option<Rule>>,
    /// That of the last sample, on which it depends what JIT code is at an address.
    pub time: Nanos,
}

impl RuleCache {
    #[inline]
    pub fn get(&mut self, mapping: &Mapping, address: Address, position: Position) -> Option<&Rule> {
        let (module, offset) = match &mapping.module {
            module if !module.is_jit() => (module, mapping.offset_of(address)),
            module if module.has_dump() => module.jit_place(address, false, self.time),
            _ => return None,
        };
        self.rules.entry((module.id, offset, position)).or_insert_with(|| module.unwind_rule(offset, position)).as_ref()
    }
}
