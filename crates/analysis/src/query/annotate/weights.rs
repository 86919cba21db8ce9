//! The samples of some events, sorted by their code once for any number of functions.

use crate::code::{ModuleId, ModuleKind, ModuleOffset};
use crate::profile::{FrameId, FunctionId, Profile, Sum};
use crate::sums::Weight;
use foldhash::HashMap;
use oxperf_format::metadata::EventIndex;
use std::collections::BTreeMap;
use std::ops::Range;

/// The innermost frame of a sum that was read from a runtime, or else its sampled instruction.
pub(super) fn running_frame(profile: &Profile, sum: &Sum) -> FrameId {
    let is_of_source = |frame: &FrameId| matches!(profile.frame(*frame).site.module.kind, ModuleKind::Source(_));
    profile.stack(sum).iter().copied().find(is_of_source).unwrap_or(sum.leaf)
}

/// One compilation of a JIT compiler's function.
#[derive(Clone, Copy)]
struct Compilation {
    /// One of its frames.
    frame: FrameId,
    period: u128,
}

/// What each place in the code weighs of some events.
pub struct CodeWeights<'a> {
    pub(super) profile: &'a Profile,
    by_instruction: BTreeMap<(ModuleId, ModuleOffset), Weight>,
    /// By the [running frame](running_frame) of each sum.
    by_function: HashMap<FunctionId, BTreeMap<FrameId, Weight>>,
    /// Each by its start.
    compilations: HashMap<FunctionId, BTreeMap<ModuleOffset, Compilation>>,
}

impl<'a> CodeWeights<'a> {
    /// Goes through the sums of those events.
    pub fn new(profile: &'a Profile, events: &[EventIndex]) -> Self {
        let (by_instruction, by_function, compilations) = Default::default();
        let mut weights = Self { profile, by_instruction, by_function, compilations };
        for sum in profile.sums_of(events) {
            weights.add(sum);
        }
        weights
    }

    fn add(&mut self, sum: &Sum) {
        let leaf = self.profile.frame(sum.leaf);
        *self.by_instruction.entry((leaf.site.module.id, leaf.site.offset)).or_default() += sum.weight;
        let running = running_frame(self.profile, sum);
        let of_function = self.by_function.entry(self.profile.frame(running).function).or_default();
        *of_function.entry(running).or_default() += sum.weight;
        if leaf.site.module.is_jit()
            && let Some(code) = leaf.site.naming(self.profile.detail).function()
        {
            let by_start = self.compilations.entry(leaf.function).or_default();
            let compilation = by_start.entry(code.start).or_insert(Compilation { frame: sum.leaf, period: 0 });
            compilation.period += u128::from(sum.weight.period);
        }
    }

    /// The sampled instructions in a stretch of a module.
    pub(super) fn instructions_in(
        &self,
        module: ModuleId,
        Range { start, end }: Range<ModuleOffset>,
    ) -> impl Iterator<Item = (ModuleOffset, Weight)> {
        let inside = self.by_instruction.range((module, start)..(module, end.max(start)));
        inside.map(|((_, offset), weight)| (*offset, *weight))
    }

    /// The frames of a function that were running, each with the native code that it called.
    pub(super) fn frames_of(&self, function: FunctionId) -> impl Iterator<Item = (FrameId, Weight)> {
        self.by_function.get(&function).into_iter().flatten().map(|(frame, weight)| (*frame, *weight))
    }

    /// For a function of a JIT compiler: a frame in each of its compilations that has samples and whose instructions
    /// are at hand, the heaviest first.
    pub fn compiled_forms(&self, frame: FrameId) -> Vec<FrameId> {
        let wanted = self.profile.frame(frame);
        let Some(by_start) = self.compilations.get(&wanted.function) else { return Vec::new() };
        let at_hand = by_start.iter().filter(|(start, _)| wanted.site.module.machine_code(**start, 0).is_some());
        let mut forms: Vec<Compilation> = at_hand.map(|(_, form)| *form).collect();
        forms.sort_by_key(|form| std::cmp::Reverse(form.period));
        forms.into_iter().map(|form| form.frame).collect()
    }
}
