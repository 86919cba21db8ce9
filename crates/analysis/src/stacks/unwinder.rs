//! Unwinds a sample's snapshot of the user stack, with one cached rule for each distinct address.

use super::foreign::ForeignFrames;
use super::guesses::{
    code_at, links_twice, step_by_search, step_if_plausible, step_past_trampoline, step_without_rule,
};
use super::recovery::{Place, Recovery};
use super::rule_cache::{RuleCache, RulePlace};
use crate::timeline::{Mapping, Space};
use oxperf_base::Address;
use oxperf_format::language_frames::FrameMark;
use oxperf_format::sample::Sample;
use oxperf_symbols::unwind::{self, Arch, End, Position, Walker};

/// The largest snapshot holds 8,191 words, and so no more frames.
pub const DEEPEST_STACK: usize = 8192;
/// No snapshot is larger, so an interrupted frame that is further off is not just beyond this one's end.
const LARGEST_SNAPSHOT: u64 = 64 << 10;

/// A function that was active when a sample was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UnwoundFrame {
    /// Inside the call instruction, for every frame that made a call.
    pub address: Address,
    /// What the stack pointer was there.
    pub stack_pointer: Address,
    /// Where its function starts, if a rule says so, and else `address`.
    pub function: Address,
}

impl UnwoundFrame {
    /// Whether its address is no code's, but stands for a frame of a language.
    pub fn is_mark(&self) -> bool {
        FrameMark::at(self.address).is_some()
    }
}

/// What the last walk met, besides its frames.
#[derive(Clone, Copy, Default)]
pub(super) struct Findings {
    /// The index of the outermost frame for which no rule held.
    pub last_guess: Option<usize>,
    /// Whether it ended at a frame that a signal had interrupted on another stack.
    pub has_left_stack: bool,
    /// Whether it ended where Go's runtime had changed stacks.
    pub is_at_switch: bool,
    /// Whether the sample lacked the frame pointer, and so the other registers too.
    pub lacks_registers: bool,
    /// The frame pointer in the last frame.
    frame_pointer: Option<Address>,
}

/// Finds the callers of sampled instructions.
pub struct Unwinder {
    arch_64_bit: Option<&'static Arch>,
    arch_32_bit: Option<&'static Arch>,
    rules: RuleCache,
    recovery: Recovery,
    /// Those of the last sample, the innermost first.
    pub frames: Vec<UnwoundFrame>,
    /// By frame: the address at which a rule of a file was found, and its place.
    places: Vec<Option<(Address, RulePlace)>>,
    pub(super) findings: Findings,
    marks: Vec<Address>,
}

impl Unwinder {
    /// `arch` is the recorded machine's name for its architecture.
    pub fn new(arch: &str) -> Self {
        let (arch_64_bit, arch_32_bit) = match arch {
            "x86_64" | "i386" | "i686" => (Some(&unwind::X86_64), Some(&unwind::X86)),
            "aarch64" | "arm64" => (Some(&unwind::ARM64), None),
            _ => (None, None),
        };
        Self {
            arch_64_bit,
            arch_32_bit,
            rules: RuleCache::default(),
            recovery: Recovery::default(),
            frames: Vec::new(),
            places: Vec::new(),
            findings: Findings::default(),
            marks: Vec::new(),
        }
    }

    fn arch_of(&self, sample: &Sample) -> Option<&'static Arch> {
        const ABI_NONE: u64 = 0;
        const ABI_32: u64 = 1;
        match sample.user_registers.abi {
            ABI_NONE => None,
            ABI_32 => self.arch_32_bit,
            _ => self.arch_64_bit,
        }
    }

    fn start<'a>(&self, sample: &Sample<'a>) -> Option<(&'static Arch, Walker<'a>)> {
        let arch = self.arch_of(sample)?;
        Some((arch, Walker::new(arch, |number| sample.user_registers.get(number), sample.user_stack)?))
    }

    /// Where the sampled function will return to, if that is still in the link register, and so in no chain of frames.
    pub(super) fn caller_in_register(&mut self, sample: &Sample, leaf: Address, space: &Space) -> Option<Address> {
        let arch = self.arch_of(sample)?;
        let signed = Address(sample.user_registers.get(arch.link_register()?)?);
        if !self.rules.get(space.find(leaf)?, leaf, Position::Interrupted)?.returns_by_register() {
            return None;
        }
        arch.unsigned_forms(signed).find(|address| code_at(space, *address).is_some())
    }

    /// Stands for the module and the offset of a frame of the last stack, which spares looking those up again.
    #[inline]
    pub(super) fn place_of(&self, frame: usize) -> Option<RulePlace> {
        let (address, place) = (*self.places.get(frame)?)?;
        (address == self.frames[frame].address).then_some(place)
    }

    /// Where the last stack goes on, if a signal handler's own stack ended it.
    pub fn other_stack(&self) -> Option<Address> {
        Some(self.frames.last().filter(|_| self.findings.has_left_stack)?.stack_pointer)
    }

    /// Goes on where [`Self::unwind`] ran out of snapshot, along the kernel's own walk of frame pointers, for as long
    /// as the functions keep one. `chain` is the user part of the sample's callchain. Gives the further callers.
    pub fn follow_frame_pointers(&mut self, sample: &Sample, chain: &[u64], space: &Space) -> Option<Vec<Address>> {
        let (arch, mut walker) = self.start(sample)?;
        // The kernel's walk must be the one that leads to the last frame.
        let mut place = 1;
        while walker.frame_pointer() != self.findings.frame_pointer {
            walker.step_by_frame_pointer().ok()?;
            let by_kernel = Address(*chain.get(place)?);
            arch.unsigned_forms(walker.ip).find(|address| *address == by_kernel)?;
            place += 1;
        }
        let mut callers = Vec::new();
        let mut address = self.frames.last()?.address;
        let mut has_skipped = false;
        for return_address in chain.get(place..)? {
            let caller = Address(*return_address).minus(1);
            let mapping = space.find(address)?;
            let rule = self.rules.get(mapping, address, Position::Interrupted);
            let keeps_one = rule.is_none_or(|rule| rule.has_frame_pointer(arch))
                || mapping.module.is_in_go_code(mapping.offset_of(address));
            let is_code = code_at(space, caller).is_some();
            if !is_code && !has_skipped && links_twice(mapping, address) {
                has_skipped = true;
                continue;
            }
            if !keeps_one || !is_code {
                break;
            }
            has_skipped = false;
            callers.push(caller);
            address = caller;
        }
        Some(callers)
    }

    /// Fills `frames`, the innermost first. `None` if the sample has no user registers, as a kernel thread's has not.
    #[inline]
    pub fn unwind(&mut self, sample: &Sample, space: &Space) -> Option<End> {
        self.unwind_with(sample, space, &mut ())
    }

    /// The same, with help.
    #[inline]
    pub fn unwind_with(&mut self, sample: &Sample, space: &Space, foreign: &mut impl ForeignFrames) -> Option<End> {
        let end = self.walk(sample, Position::Interrupted, None, space, foreign)?;
        let has_failed_at_once = end == End::Broken && self.frames.len() == 1 && self.findings.last_guess.is_none();
        if has_failed_at_once && !self.findings.lacks_registers {
            self.doubt_leaf(sample, space, foreign)
        } else {
            Some(end)
        }
    }

    /// Assembly often pushes something for a few instructions, and leaves its table as it was.
    #[cold]
    fn doubt_leaf(&mut self, sample: &Sample, space: &Space, foreign: &mut impl ForeignFrames) -> Option<End> {
        let end = self.walk(sample, Position::Doubted, None, space, foreign)?;
        if end != End::Broken && self.findings.last_guess != Some(0) {
            return Some(end);
        }
        self.walk(sample, Position::Interrupted, None, space, foreign)
    }

    /// The same, with a copy of the memory from [`Self::other_stack`] up.
    pub fn unwind_across<'a>(&mut self, sample: &Sample<'a>, other: &'a [u8], space: &Space) -> Option<End> {
        self.walk(sample, Position::Interrupted, Some(other), space, &mut ())
    }

    fn walk<'a>(
        &mut self,
        sample: &Sample<'a>,
        mut position: Position,
        mut other: Option<&'a [u8]>,
        space: &Space,
        foreign: &mut impl ForeignFrames,
    ) -> Option<End> {
        self.frames.clear();
        self.places.clear();
        self.rules.time = sample.origin.time;
        self.findings = Findings::default();
        let (arch, mut walker) = self.start(sample)?;
        let lacks_registers = walker.frame_pointer().is_none();
        self.findings.lacks_registers = lacks_registers;
        let top = walker.stack_pointer();
        let mut address = walker.ip;
        let Some(mut mapping) = code_at(space, address) else {
            self.findings.frame_pointer = walker.frame_pointer();
            self.frames.push(UnwoundFrame { address, stack_pointer: top, function: address });
            return Some(End::Broken);
        };
        let mut vague_caller = None;
        loop {
            let outcome = if lacks_registers {
                let (frame, vague_frame) = (Place { mapping, address }, vague_caller);
                vague_caller = self.recovery.supply(&mut walker, frame, position, space, &mut self.rules);
                self.step_vaguely(&mut walker, frame, vague_frame, position, space, foreign)
            } else {
                self.step_with(&mut walker, mapping, address, position, space, foreign)
            };
            position = match outcome {
                Ok(position) => position,
                Err(end) => return Some(end),
            };
            // A signal returns to the instruction that it interrupted, and a call to the one after it.
            address = walker.ip.minus((position == Position::Calling).into());
            if !(mapping.start..mapping.end).contains(&address) {
                let mut forms = arch.unsigned_forms(address);
                let Some(found) = forms.find_map(|address| Some((address, code_at(space, address)?))) else {
                    return Some(End::Broken);
                };
                (address, mapping) = found;
            }
            if position == Position::Interrupted
                && !walker.is_in_copy()
                && walker.stack_pointer().bytes_from(top) > LARGEST_SNAPSHOT
            {
                match other.take() {
                    Some(bytes) => walker.switch_stack(bytes),
                    None => self.findings.has_left_stack = true,
                }
            }
            if self.frames.len() >= DEEPEST_STACK {
                return Some(End::Cut);
            }
        }
    }

    /// As [`Self::step_with`]. A frame of which only the `function` is known is put at the start of that.
    #[inline(never)]
    fn step_vaguely(
        &mut self,
        walker: &mut Walker,
        Place { mapping, address }: Place,
        function: Option<Address>,
        position: Position,
        space: &Space,
        foreign: &mut impl ForeignFrames,
    ) -> Result<Position, End> {
        let outcome = self.step_with(walker, mapping, address, position, space, foreign);
        if let Some(function) = function
            && let Some(frame) = self.frames.last_mut().filter(|frame| !frame.is_mark())
        {
            frame.address = function;
        }
        outcome
    }

    /// As [`Self::step`], unless `foreign` knows better.
    #[inline(always)]
    fn step_with(
        &mut self,
        walker: &mut Walker,
        mapping: &Mapping,
        address: Address,
        position: Position,
        space: &Space,
        foreign: &mut impl ForeignFrames,
    ) -> Result<Position, End> {
        let stack_pointer = walker.stack_pointer();
        let outcome = match foreign.step(walker, mapping, position, &mut self.marks) {
            None => self.step(walker, mapping, address, position, space),
            Some(outcome) => {
                self.findings.frame_pointer = None;
                self.frames.push(UnwoundFrame { address, stack_pointer, function: address });
                outcome.map(|()| Position::Calling)
            }
        };
        if !self.marks.is_empty() {
            self.frames.pop();
            let frame = |mark| UnwoundFrame { address: mark, stack_pointer, function: mark };
            self.frames.extend(self.marks.drain(..).map(frame));
            self.findings.last_guess = self.findings.last_guess.filter(|_| outcome.is_err());
        }
        outcome
    }

    /// Adds the walker's frame, and moves it to the caller. Gives where that stands.
    #[inline(always)]
    fn step(
        &mut self,
        walker: &mut Walker,
        mapping: &Mapping,
        address: Address,
        position: Position,
        space: &Space,
    ) -> Result<Position, End> {
        self.findings.frame_pointer = walker.frame_pointer();
        let Findings { has_left_stack, lacks_registers, .. } = self.findings;
        let follows_guess = self.findings.last_guess.is_some_and(|guess| guess + 1 == self.frames.len());
        let mut frame = UnwoundFrame { address, stack_pointer: walker.stack_pointer(), function: address };
        let mut next = Position::Calling;
        let mut outcome = None;
        if let Some((place, rule)) = self.rules.find(mapping, address, position) {
            self.places.resize(self.frames.len(), None);
            self.places.push(Some((address, place)).filter(|_| !mapping.module.is_jit()));
            frame.address = address.plus(rule.is_entered_by_return.into());
            frame.function = frame.address.minus(rule.function_offset.into());
            if rule.is_signal_frame {
                next = Position::Interrupted;
            }
            outcome = if has_left_stack {
                None
            } else if rule.is_inferred {
                step_if_plausible(walker, rule, space)
            } else if follows_guess && rule.is_entered_by_return && rule.is_root() {
                // Any pointer to code looks like a fiber's start, so after a guess the chain has to end there too.
                Some(Err(if walker.frame_pointer() == Some(Address(0)) { End::Root } else { End::Broken }))
            } else {
                Some(match walker.step(rule) {
                    Err(End::Broken) if lacks_registers && rule.base(walker.arch()).is_some() => Err(End::Broken),
                    Err(End::Broken) => step_by_search(walker, rule, mapping, address),
                    outcome => outcome,
                })
            };
        }
        let outcome = outcome.unwrap_or_else(|| self.guess(walker, mapping, address, space));
        self.frames.push(frame);
        outcome.map(|()| next)
    }

    /// Steps from a frame that no rule holds for.
    #[inline(never)]
    fn guess(&mut self, walker: &mut Walker, mapping: &Mapping, address: Address, space: &Space) -> Result<(), End> {
        if self.findings.has_left_stack {
            return Err(End::Cut);
        }
        let is_at_hand = mapping.module.missing().is_none();
        let has_called_out = |callee: &UnwoundFrame| !(mapping.start..mapping.end).contains(&callee.address);
        // The C library calls `main` and a thread's function from code that never returns, and musl's has no tables.
        if is_at_hand && mapping.module.is_c_runtime() && self.frames.last().is_some_and(has_called_out) {
            return Err(End::Root);
        }
        self.findings.last_guess = Some(self.frames.len());
        if mapping.module.has_dump() && mapping.module.replaces_on_stack(address, self.rules.time) {
            return walker.step_by_earlier_link(|address| code_at(space, address).is_some());
        }
        // The guesses below rest on a frame pointer that has led nowhere, which one that is not known has not.
        let may_guess = !self.findings.lacks_registers || walker.frame_pointer().is_some();
        if may_guess && mapping.module.is_jit() && !self.frames.is_empty() && step_past_trampoline(walker, space) {
            return Ok(());
        }
        let is_outermost = walker.frame_pointer() == Some(Address(0));
        match step_without_rule(walker, may_guess && self.frames.is_empty() && is_at_hand, space) {
            // Go keeps its frame pointers sound, so they have led onto another stack, or to their end.
            Err(_) if mapping.module.is_in_go_code(mapping.offset_of(address)) => {
                self.findings.is_at_switch = !is_outermost;
                Err(if is_outermost { End::Root } else { End::Cut })
            }
            outcome => outcome,
        }
    }
}
