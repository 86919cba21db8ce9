//! Unwinds a sample's snapshot of the user stack, with one cached rule for each distinct address.

use crate::code::{ModuleId, ModuleOffset};
use crate::timeline::{Mapping, Space};
use foldhash::HashMap;
use oxperf_base::Address;
use oxperf_format::sample::Sample;
use oxperf_symbols::unwind::{self, Arch, End, Rule, Walker};

/// The largest snapshot holds 8,191 words, and so no more frames.
pub const DEEPEST_STACK: usize = 8192;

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

/// Finds the callers of sampled instructions.
pub struct Unwinder {
    arch_64_bit: Option<&'static Arch>,
    arch_32_bit: Option<&'static Arch>,
    rules: HashMap<(ModuleId, ModuleOffset), Option<Rule>>,
    /// Those of the last sample, the innermost first.
    pub frames: Vec<UnwoundFrame>,
    /// The frame pointer in the last frame.
    last_frame_pointer: Option<Address>,
}

impl Unwinder {
    /// `arch` is the recorded machine's name for its architecture.
    pub fn new(arch: &str) -> Self {
        let (arch_64_bit, arch_32_bit) = match arch {
            "x86_64" | "i386" | "i686" => (Some(&unwind::X86_64), Some(&unwind::X86)),
            "aarch64" | "arm64" => (Some(&unwind::ARM64), None),
            _ => (None, None),
        };
        Self { arch_64_bit, arch_32_bit, rules: HashMap::default(), frames: Vec::new(), last_frame_pointer: None }
    }

    #[inline]
    fn rule(&mut self, mapping: &Mapping, address: Address) -> Option<&Rule> {
        if mapping.module.is_jit() {
            return None;
        }
        let offset = mapping.offset_of(address);
        self.rules.entry((mapping.module.id, offset)).or_insert_with(|| mapping.module.unwind_rule(offset)).as_ref()
    }

    fn start<'a>(&self, sample: &Sample<'a>) -> Option<(&'static Arch, Walker<'a>)> {
        const ABI_NONE: u64 = 0;
        const ABI_32: u64 = 1;
        let registers = sample.user_registers;
        let arch = match registers.abi {
            ABI_NONE => return None,
            ABI_32 => self.arch_32_bit?,
            _ => self.arch_64_bit?,
        };
        Some((arch, Walker::new(arch, |number| registers.get(number), sample.user_stack)?))
    }

    /// Goes on where [`Self::unwind`] ran out of snapshot, along the kernel's own walk of frame pointers, for as long
    /// as the functions keep one. `chain` is the user part of the sample's callchain. Gives the further callers.
    pub fn follow_frame_pointers(&mut self, sample: &Sample, chain: &[u64], space: &Space) -> Option<Vec<Address>> {
        let (arch, mut walker) = self.start(sample)?;
        // The kernel's walk must be the one that leads to the last frame.
        let mut position = 1;
        while walker.frame_pointer() != self.last_frame_pointer {
            walker.step_by_frame_pointer().ok()?;
            if Address(*chain.get(position)?) != walker.ip {
                return None;
            }
            position += 1;
        }
        let mut callers = Vec::new();
        let mut address = self.frames.last()?.address;
        for return_address in chain.get(position..)? {
            let caller = Address(*return_address).minus(1);
            let keeps_one = self.rule(space.find(address)?, address).is_none_or(|rule| rule.has_frame_pointer(arch));
            if !keeps_one || code_at(space, caller).is_none() {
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
        let mut address = walker.ip;
        let Some(mut mapping) = code_at(space, address) else {
            self.last_frame_pointer = walker.frame_pointer();
            self.frames.push(UnwoundFrame { address, stack_pointer: walker.stack_pointer(), function: address });
            return Some(End::Broken);
        };
        loop {
            self.last_frame_pointer = walker.frame_pointer();
            let mut frame = UnwoundFrame { address, stack_pointer: walker.stack_pointer(), function: address };
            let mut was_interrupted = false;
            let outcome = if let Some(rule) = self.rule(mapping, address) {
                frame.function = address.minus(rule.function_offset.into());
                was_interrupted = rule.is_signal_frame;
                walker.step(rule)
            } else {
                let may_lack_frame = self.frames.is_empty() && mapping.module.missing().is_none();
                step_without_rule(&mut walker, may_lack_frame, space)
            };
            self.frames.push(frame);
            if let Err(end) = outcome {
                return Some(end);
            }
            // A signal returns to the instruction that it interrupted, and a call to the one after it.
            address = walker.ip.minus((!was_interrupted).into());
            if !(mapping.start..mapping.end).contains(&address) {
                let Some(other) = code_at(space, address) else { return Some(End::Broken) };
                mapping = other;
            }
            if self.frames.len() == DEEPEST_STACK {
                return Some(End::Cut);
            }
        }
    }
}

#[inline]
fn code_at(space: &Space, address: Address) -> Option<&Mapping> {
    space.find(address).filter(|mapping| mapping.is_code)
}

/// Steps by frame pointer. Where that leads to no code, the function may not have made its frame yet.
fn step_without_rule(walker: &mut Walker, may_lack_frame: bool, space: &Space) -> Result<(), End> {
    let is_code = |address| code_at(space, address).is_some();
    let mut frameless = walker.clone();
    let outcome = walker.step_by_frame_pointer();
    let has_failed = outcome == Err(End::Broken) || (outcome.is_ok() && !is_code(walker.ip));
    if has_failed && may_lack_frame && frameless.step_from_entry().is_ok() && is_code(frameless.ip) {
        *walker = frameless;
        return Ok(());
    }
    outcome
}
