//! Places an interpreter's frames among the native ones: each after the call of the loop that is running it.

use super::Marks;
use foldhash::HashMap;
use oxperf_analysis::code::{Detail, ModuleId, ModuleOffset};
use oxperf_analysis::timeline::{Mapping, Space};
use oxperf_base::Address;
use oxperf_format::language_frames::FrameMark;
use oxperf_runtimes::{LoopCall, Reading};

/// An entry of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// In the instruction that it stands at, or else a mark.
    pub address: Address,
    /// `None` beyond the snapshot.
    pub stack_pointer: Option<Address>,
}

/// What a native frame is to the interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Loop,
    Plumbing,
    Other,
}

/// Remembers the role of each address that it has met in an interpreter's file.
#[derive(Default)]
pub struct Weaver {
    roles: HashMap<(ModuleId, ModuleOffset), Role>,
}

fn role_in_interpreter(mapping: &Mapping, address: Address, interpreter: &Mapping, reading: &Reading) -> Role {
    let module = &mapping.module;
    let own = module.name_offset(mapping.offset_of(address), Detail::default());
    let of_loop = module.name_offset(interpreter.offset_of(reading.loop_address), Detail::default());
    // Compilers move what seldom runs into a function such as `NAME.cold`.
    let stem = |name: &str| name.split('.').next().map(str::to_owned);
    let [own_stem, loop_stem] = [&own, &of_loop].map(|naming| stem(&naming.symbol.as_ref()?.name));
    if own.function().is_some() && own.function() == of_loop.function() || own_stem.is_some() && own_stem == loop_stem {
        Role::Loop
    } else if reading.plumbing.includes(&module.name, own_stem.as_deref()) {
        Role::Plumbing
    } else {
        Role::Other
    }
}

pub fn is_generated(link: &Link, space: &Space) -> bool {
    space.find(link.address).is_some_and(|mapping| mapping.module.is_jit())
}

impl Weaver {
    fn role(&mut self, address: Address, space: &Space, interpreter: &Mapping, reading: &Reading) -> Role {
        match space.find(address) {
            Some(mapping) if mapping.module.id == interpreter.module.id => {
                let key = (mapping.module.id, mapping.offset_of(address));
                *self.roles.entry(key).or_insert_with(|| role_in_interpreter(mapping, address, interpreter, reading))
            }
            Some(mapping) if reading.plumbing.fills(&mapping.module.name) => Role::Plumbing,
            _ => Role::Other,
        }
    }

    /// Adds marks to a stack, the innermost first. `None` if the reading does not fit it, which then stays as it is.
    pub fn weave(
        &mut self,
        stack: &mut Vec<Link>,
        is_whole: bool,
        reading: &Reading,
        space: &Space,
        marks: &mut Marks,
    ) -> Option<()> {
        let interpreter = space.find(reading.loop_address)?;
        let mut roles: Vec<Role> =
            stack.iter().map(|link| self.role(link.address, space, interpreter, reading)).collect();
        // `python -X perf` has a trampoline call the loop, and no stack goes on past what Ruby has compiled.
        for index in 0..stack.len() {
            let is_own = index + 1 == stack.len() || index > 0 && roles[index - 1] == Role::Loop;
            if is_own && is_generated(&stack[index], space) {
                roles[index] = Role::Plumbing;
            }
        }
        // What has only started the interpreter, or its thread, tells as little.
        let is_start = |link: &Link| space.find(link.address).is_some_and(|mapping| mapping.module.is_c_runtime());
        let outer = stack.iter().zip(&mut roles).rev();
        for (_, role) in outer.take_while(|(link, role)| **role == Role::Plumbing || is_start(link)) {
            *role = Role::Plumbing;
        }
        let placed = place(stack, &roles, is_whole && !reading.is_cut, reading)?;
        *stack = interleave(stack, &roles, &placed, marks);
        Some(())
    }
}

/// A call of the loop, and how many native frames are further in than its frames.
pub(super) type Placed<'a> = (usize, &'a LoopCall);

/// `None` if the calls of the loop that were read are not those on the stack.
pub(super) fn place<'a>(
    stack: &[Link],
    roles: &[Role],
    is_whole: bool,
    reading: &'a Reading,
) -> Option<Vec<Placed<'a>>> {
    let loops: Vec<usize> = (0..stack.len()).filter(|index| roles[*index] == Role::Loop).collect();
    let mut calls = &reading.calls[..];
    let mut next_index = 0;
    if is_whole && calls.iter().all(|call| call.anchor.is_none()) {
        // They are matched from the root, since the innermost may be only half made.
        match loops.len().checked_signed_diff(calls.len())? {
            0 => {}
            1 if reading.is_still => next_index = loops[0] + 1,
            -1 if reading.is_still && calls[0].frames.len() == 1 => calls = &calls[1..],
            _ => return None,
        }
    }
    let mut placed = Vec::new();
    for call in calls {
        let is_around = |anchor, index: usize| stack[index + 1].stack_pointer.is_some_and(|end| anchor < end);
        let by_anchor =
            call.anchor.and_then(|anchor| (0..stack.len().saturating_sub(1)).find(|index| is_around(anchor, *index)));
        let index = match by_anchor {
            Some(index) if index < next_index || roles[index] == Role::Other => return None,
            Some(index) => Some(index),
            // It would have been found, had it been on this stack.
            None if is_whole && call.anchor.is_some() => return None,
            None => loops.iter().copied().find(|index| *index >= next_index),
        };
        next_index = index.map_or(stack.len(), |index| index + 1);
        placed.push((next_index, call));
    }
    let is_idle = |index: &usize| !placed.iter().any(|(depth, _)| *depth == index + 1);
    let may_be_idle = |index: &usize| {
        let is_half_made =
            reading.is_still && *index == loops[0] && placed.first().is_none_or(|(depth, _)| index < depth);
        is_half_made || stack[*index].stack_pointer.is_none() || reading.is_cut && *index >= next_index
    };
    loops.iter().filter(|index| is_idle(index)).all(may_be_idle).then_some(placed)
}

pub(super) fn interleave(stack: &[Link], roles: &[Role], placed: &[Placed], marks: &mut Marks) -> Vec<Link> {
    let is_plumbing = |role: &&Role| **role != Role::Other;
    let mut woven = Vec::new();
    let mut copied = 0;
    // What is before this has been folded into an earlier mark.
    let mut folded = 0;
    for (number, (depth, call)) in placed.iter().enumerate() {
        woven.extend(&stack[copied..*depth]);
        copied = *depth;
        let next_depth = placed.get(number + 1).map_or(stack.len(), |(depth, _)| *depth);
        let inner = roles[folded..*depth].iter().rev().take_while(is_plumbing).count();
        let outer = roles[*depth..next_depth].iter().take_while(is_plumbing).count();
        for (index, frame) in call.frames.iter().enumerate() {
            let inner_plumbing = if index == 0 { inner } else { 0 };
            let outer_plumbing = if index + 1 == call.frames.len() { outer } else { 0 };
            let mark = FrameMark { inner_plumbing, outer_plumbing, ..marks.mark(frame) };
            woven.push(Link { address: mark.address(), stack_pointer: None });
            folded = depth + outer;
        }
    }
    woven.extend(&stack[copied..]);
    woven
}
