//! Keeps one unwinding rule for each distinct address.

use crate::code::{Module, ModuleId, ModuleOffset};
use crate::index::index_type;
use crate::timeline::Mapping;
use foldhash::HashMap;
use oxperf_base::{Address, Nanos};
use oxperf_symbols::unwind::{Position, Rule};

index_type! {
    /// A place in a module, as one cache knows it. They are dense.
    RulePlace
}

#[derive(Default)]
pub(super) struct RuleCache {
    places: HashMap<(ModuleId, ModuleOffset, Position), RulePlace>,
    /// By place.
    rules: Vec<Option<Rule>>,
    /// That of the last sample, on which it depends what JIT code is at an address.
    pub time: Nanos,
}

impl RuleCache {
    #[inline]
    pub fn get(&mut self, mapping: &Mapping, address: Address, position: Position) -> Option<&Rule> {
        self.find(mapping, address, position).map(|(_, rule)| rule)
    }

    #[inline(always)]
    pub fn find(&mut self, mapping: &Mapping, address: Address, position: Position) -> Option<(RulePlace, &Rule)> {
        let (module, offset) = match &mapping.module {
            module if !module.is_jit() => (module, mapping.offset_of(address)),
            module if module.has_dump() => module.jit_place(address, false, self.time),
            _ => return None,
        };
        let known = self.places.get(&(module.id, offset, position)).copied();
        let place = known.unwrap_or_else(|| self.add(module, offset, position));
        Some((place, self.rules[place.index()].as_ref()?))
    }

    #[inline(never)]
    fn add(&mut self, module: &Module, offset: ModuleOffset, position: Position) -> RulePlace {
        let place = RulePlace::at(self.rules.len());
        self.rules.push(module.unwind_rule(offset, position));
        self.places.insert((module.id, offset, position), place);
        place
    }
}
