//! Unwinds a sample's snapshot of the user stack, with one cached rule for each distinct address.

use crate::module::Kind;
use crate::timeline::{Mapping, Space};
use foldhash::HashMap;
use oxperf_base::Address;
use oxperf_format::sample::Sample;
use oxperf_symbols::unwind::{self, Arch, End, Rule, Walker};

/// The largest snapshot holds 8,191 words, and so no more frames.
pub const DEEPEST_STACK: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UnwoundFrame {
    /// Inside the call instruction, for every frame that made a call.
    pub address: u64,
    pub stack_pointer: u64,
    /// Where its function starts, if a rule says so, and else `address`.
    pub function: u64,
}

pub struct Unwinder {
    /// For 64-bit and for 32-bit tasks.
    arches: [Option<&'static Arch>; 2],
    rules: HashMap<(u32, u64), Option<Rule>>,
    pub frames: Vec<UnwoundFrame>,
    /// The frame pointer in the last frame.
    last_frame_pointer: Option<Address>,
}

impl Unwinder {
    /// `arch` is the recorded machine's name for its architecture.
    pub fn new(arch: &str) -> Self {
        let arches = match arch {
            "x86_64" | "i386" | "i686" => [Some(&unwind::X86_64), Some(&unwind::X86)],
            "aarch64" | "arm64" => [Some(&unwind::ARM64), None],
            _ => [None, None],
        };
        Self { arches, rules: HashMap::default(), frames: Vec::new(), last_frame_pointer: None }
    }

    #[inline]
    fn rule(&mut self, mapping: &Mapping, address: u64) -> Option<&Rule> {
        if matches!(mapping.module.kind, Kind::Jit { .. }) {
            return None;
        }
        let offset = mapping.offset_of(address);
        self.rules.entry((mapping.module.id, offset)).or_insert_with(|| mapping.module.unwind_rule(offset)).as_ref()
    }

    fn start<'a>(&self, sample: &Sample<'a>) -> Option<(&'static Arch, Walker<'a>)> {
        const ABI_32: u64 = 1;
        let registers = Some(sample.user_registers).filter(|registers| registers.abi != 0)?;
        let arch = self.arches[usize::from(registers.abi == ABI_32)]?;
        Some((arch, Walker::new(arch, |number| registers.get(number), sample.user_stack)?))
    }

    /// Goes on where [`Self::unwind`] ran out of snapshot, along the kernel's own walk of frame pointers, for as long
    /// as the functions keep one. `chain` is the user part of the sample's callchain. Gives the further callers.
    pub fn follow_frame_pointers(&mut self, sample: &Sample, chain: &[u64], space: &Space) -> Option<Vec<u64>> {
        let (arch, mut walker) = self.start(sample)?;
        let mut position = 1;
        while walker.frame_pointer() != self.last_frame_pointer {
            walker.step_by_frame_pointer().ok().filter(|()| chain.get(position) == Some(&walker.ip.0))?;
            position += 1;
        }
        let (mut callers, mut address) = (Vec::new(), self.frames.last()?.address);
        for caller in chain.get(position..)?.iter().map(|return_address| return_address.wrapping_sub(1)) {
            let keeps_one = self.rule(space.find(address)?, address).is_none_or(|rule| rule.has_frame_pointer(arch));
            if !keeps_one || !space.find(caller).is_some_and(|mapping| mapping.is_code) {
                break;
            }
            callers.push(caller);
            address = caller;
        }
        Some(callers)
    }

    /// Fills `frames`, the innermost first. `None` if the sample has no user registers, as a kernel thread's has not.
    pub fn unwind(&mut self, sample: &Sample, space: &Space) -> Option<End> {
        self.frames.clear();
        let (_, mut walker) = self.start(sample)?;
        let code_at = |address| space.find(address).filter(|mapping| mapping.is_code);
        let mut address = walker.ip;
        let mut mapping = code_at(address.0);
        loop {
            self.frames.push(UnwoundFrame {
                address: address.0,
                stack_pointer: walker.stack_pointer().0,
                function: address.0,
            });
            self.last_frame_pointer = walker.frame_pointer();
            let is_leaf = self.frames.len() == 1;
            let Some(current) = mapping else { return Some(End::Broken) };
            let (mut is_exact, mut function_offset) = (false, 0);
            let outcome = match self.rule(current, address.0) {
                Some(rule) => {
                    (is_exact, function_offset) = (rule.is_signal_frame, rule.function_offset);
                    walker.step(rule)
                }
                None => step_without_rule(&mut walker, is_leaf && current.module.missing().is_none(), |address| {
                    code_at(address).is_some()
                }),
            };
            self.frames
                .last_mut()
                .into_iter()
                .for_each(|frame| frame.function = address.minus(function_offset.into()).0);
            if let Err(end) = outcome {
                return Some(end);
            }
            address = walker.ip.minus((!is_exact).into());
            mapping = mapping.filter(|same| (same.start..same.end).contains(&address.0)).or_else(|| code_at(address.0));
            if mapping.is_none() {
                return Some(End::Broken);
            }
            if self.frames.len() == DEEPEST_STACK {
                return Some(End::Cut);
            }
        }
    }
}

fn step_without_rule(walker: &mut Walker, may_lack_frame: bool, is_code: impl Fn(u64) -> bool) -> Result<(), End> {
    let mut frameless = walker.clone();
    let outcome = walker.step_by_frame_pointer();
    let has_failed = outcome == Err(End::Broken) || (outcome.is_ok() && !is_code(walker.ip.0));
    if has_failed && may_lack_frame && frameless.step_from_entry().is_ok() && is_code(frameless.ip.0) {
        *walker = frameless;
        return Ok(());
    }
    outcome
}
