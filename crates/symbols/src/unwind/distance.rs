//! How far above the stack pointer a function keeps the register that its frame is found by, from its instructions.
//!
//! Tables do not say, since the register is all that they need. We follow every way from the function's first
//! instruction, so that an `alloca` on only one of them is not missed.

use super::arch::Register;
use super::instructions::{Effect, Flow, MOST_INSTRUCTIONS, Target, decode, sweep};
use super::rules::Evidence;
use oxperf_base::Address;
use std::collections::BTreeMap;
use std::ops::Range;

/// From the stack pointer up to a register, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Distance {
    /// It is no less.
    pub least: u64,
    /// It is no more. `None` after an `alloca`.
    pub most: Option<u64>,
}

impl Distance {
    /// What holds where nothing is known.
    pub const ANY: Self = Self { least: 0, most: None };

    /// The distance, if it is the same each time.
    pub fn exact(self) -> Option<u64> {
        self.most.filter(|most| *most == self.least)
    }

    /// Whether it can be so many bytes.
    pub fn allows(self, bytes: u64) -> bool {
        self.least <= bytes && self.most.is_none_or(|most| bytes <= most)
    }

    fn of(bytes: i64) -> Option<Self> {
        let bytes = u64::try_from(bytes).ok()?;
        Some(Self { least: bytes, most: Some(bytes) })
    }

    /// Ways that disagree may be turns of a loop, so they leave no upper bound. `None` is a way on which the register
    /// is no base, and which therefore cannot be the one that was taken to where it is.
    fn join(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        match (one, other) {
            (Some(one), Some(other)) if one != other => Some(Self { least: one.least.min(other.least), most: None }),
            _ => one.or(other),
        }
    }

    fn after(before: Option<Self>, effect: Effect) -> Option<Self> {
        if let Effect::SetBase(offset) = effect {
            return Self::of(offset);
        }
        let Self { least, most } = before?;
        match effect {
            Effect::None | Effect::SetBase(_) => before,
            Effect::Grow(bytes) => Some(Self {
                least: least.saturating_add_signed(bytes),
                most: most.and_then(|most| most.checked_add_signed(bytes)),
            }),
            Effect::Align(bytes) => Some(Self { least, most: most.and_then(|most| most.checked_add(bytes)) }),
            Effect::Allocate => Some(Self { least, most: None }),
            Effect::Replace => Some(Self::ANY),
            Effect::FromBase(offset) => Self::of(-offset),
            Effect::LoseBase => None,
        }
    }
}

/// The distance to a register, by DWARF's number for it, before the instruction around an address has run.
pub(crate) fn distance_to_base(file: &impl Evidence, address: Address, base: u8) -> Option<Distance> {
    /// The seldom used part of a function jumps back to the rest, and to little else.
    const MOST_OWNERS: usize = 4;
    let function = file.code_around(address)?;
    let from_start_of = |function| Ways::new(file, Register(base), function).distance_at(address);
    let owners = sweep(file.elf(), function.clone()).filter_map(|instruction| match instruction.flow {
        Flow::Jump(Target::Direct(target)) | Flow::Branch(target) if !function.contains(&target) => {
            file.code_around(target)
        }
        _ => None,
    });
    from_start_of(function.clone()).or_else(|| owners.take(MOST_OWNERS).find_map(from_start_of))
}

/// The ways through one function.
struct Ways<'a, F> {
    file: &'a F,
    base: Register,
    function: Range<Address>,
    /// What holds before each instruction that has been reached.
    reached: BTreeMap<Address, Option<Distance>>,
    /// Instructions at which that has changed, each with the end of its part of the function.
    pending: Vec<(Address, Address)>,
    /// What holds at the jumps through tables.
    at_switches: Option<Distance>,
    steps_left: usize,
}

impl<'a, F: Evidence> Ways<'a, F> {
    fn new(file: &'a F, base: Register, function: Range<Address>) -> Self {
        let steps_left = 4 * MOST_INSTRUCTIONS;
        Self { file, base, function, reached: BTreeMap::new(), pending: Vec::new(), at_switches: None, steps_left }
    }

    fn distance_at(mut self, address: Address) -> Option<Distance> {
        self.reach(self.function.start, self.function.end, None);
        self.follow()?;
        if let Some(at_switches) = self.at_switches {
            self.follow_cases()?;
            // A case can also be code that has been reached in another way, and then we have not seen all that lead
            // there.
            if self.at_switches != Some(at_switches) || at_switches.most.is_none() {
                return Some(Distance::ANY);
            }
        }
        let (start, distance) = self.reached.range(..=address).next_back()?;
        distance.filter(|_| decode(self.file.elf(), *start, None).is_some_and(|found| address < found.next))
    }

    /// Takes the code that nothing else leads to for the cases of switches.
    fn follow_cases(&mut self) -> Option<()> {
        let mut can_run_on = true;
        for instruction in sweep(self.file.elf(), self.function.clone()) {
            if instruction.flow == Flow::Padding {
                continue;
            }
            if !can_run_on && !self.reached.contains_key(&instruction.address) {
                self.reach(instruction.address, self.function.end, self.at_switches);
                self.follow()?;
            }
            can_run_on = !matches!(instruction.flow, Flow::Jump(_) | Flow::Stop);
        }
        Some(())
    }

    fn reach(&mut self, address: Address, end: Address, distance: Option<Distance>) {
        let known = self.reached.get(&address).copied();
        let joined = Distance::join(known.flatten(), distance);
        if address < end && known != Some(joined) {
            self.reached.insert(address, joined);
            self.pending.push((address, end));
        }
    }

    fn jump(&mut self, target: Address, distance: Option<Distance>) {
        if self.function.contains(&target) {
            return self.reach(target, self.function.end, distance);
        }
        // A jump that takes the frame along leads to another part of the function, and any other is a tail call.
        if distance.is_some()
            && let Some(part) = self.file.code_around(target)
        {
            self.reach(target, part.end, distance);
        }
    }

    /// Goes on until nothing changes. `None` if that takes too long, or some instruction cannot be read.
    fn follow(&mut self) -> Option<()> {
        while let Some((address, end)) = self.pending.pop() {
            self.steps_left = self.steps_left.checked_sub(1)?;
            let instruction = decode(self.file.elf(), address, Some(self.base))?;
            let distance = Distance::after(*self.reached.get(&address)?, instruction.effect);
            match instruction.flow {
                Flow::Next | Flow::Padding | Flow::Call(_) => self.reach(instruction.next, end, distance),
                Flow::Branch(target) => {
                    self.jump(target, distance);
                    self.reach(instruction.next, end, distance);
                }
                Flow::Jump(Target::Direct(target)) => self.jump(target, distance),
                Flow::Jump(_) => self.at_switches = Distance::join(self.at_switches, distance),
                Flow::Stop => {}
            }
        }
        Some(())
    }
}
