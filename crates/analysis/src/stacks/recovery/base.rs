//! Finds the value of the register that a frame is found by, which is nearly always the frame pointer.

use super::code::{Leads, Place};
use super::trial::{Caller, Reach, Trail, Trials};
use oxperf_base::Address;
use oxperf_symbols::unwind::{Distance, Position, Rule, Walker};

/// How many frames the C library has above `main`, which are more than above a thread's function.
const MOST_STARTING_FRAMES: usize = 3;

/// A value that nothing contradicts.
struct Candidate {
    value: Address,
    caller: Caller,
    /// Whether that caller is the code that starts a thread.
    is_from_start: bool,
    trail: Trail,
}

impl Candidate {
    fn is_called_by_name(&self) -> bool {
        self.caller.leads == Leads::Yes
    }
}

/// `None` unless the code or the stack leaves one answer.
pub fn find_base<'a>(
    trials: &mut Trials<'a>,
    walker: &Walker,
    frame: Place<'a>,
    position: Position,
    rule: &Rule,
) -> Option<Address> {
    let base = rule.base(trials.arch)?;
    let distance = trials.code.distance(frame, base);
    if let Some(bytes) = distance.exact() {
        let value = walker.stack_pointer().plus(bytes);
        let mut supposed = walker.clone();
        supposed.supply(base, value);
        return trials.run(supposed, frame, position, 1).map(|_| value);
    }
    let mut candidates = search(trials, walker, frame, position, rule)?;
    if trials.steps_left == 0 {
        return None;
    }
    // This comes last, since it reads the whole file.
    choose(&candidates, distance).or_else(|| {
        candidates.retain(Candidate::is_called_by_name);
        choose(&candidates, distance).filter(|_| trials.code.is_only_called_directly(frame))
    })
}

/// Whether any value of its base bears out that a frame, which is making a call, starts at the walker's stack pointer.
pub fn can_be_on_stack<'a>(trials: &mut Trials<'a>, walker: &Walker, frame: Place<'a>) -> bool {
    let rule = trials.rules.get(frame.mapping, frame.address, Position::Calling).cloned();
    rule.and_then(|rule| search(trials, walker, frame, Position::Calling, &rule)).is_none_or(|candidates| {
        candidates.iter().any(Candidate::is_called_by_name)
            || (!candidates.is_empty() && !trials.code.is_only_called_directly(frame))
    })
}

/// Tries each place that the base can point to, from the lowest up. `None` if the rule has no base.
fn search<'a>(
    trials: &mut Trials<'a>,
    walker: &Walker,
    frame: Place<'a>,
    position: Position,
    rule: &Rule,
) -> Option<Vec<Candidate>> {
    let base = rule.base(trials.arch)?;
    let distance = trials.code.distance(frame, base);
    let places = walker.words_above(distance.least).map(|(place, _)| place);
    let mut candidates = Vec::new();
    for value in places.take_while(|place| distance.allows(place.bytes_from(walker.stack_pointer()))) {
        let mut supposed = walker.clone();
        supposed.supply(base, value);
        if supposed.can_be_linked(rule)
            && let Some(trail) = trials.run(supposed, frame, position, usize::MAX)
            && let Some(&caller) = trail.callers.first()
        {
            let is_from_start = starts_thread(trials, &trail);
            candidates.push(Candidate { value, caller, is_from_start, trail });
        }
    }
    Some(candidates)
}

fn starts_thread(trials: &mut Trials, Trail { callers, reach }: &Trail) -> bool {
    let is_in_runtime = |caller: &Caller| {
        Place::find(trials.space, trials.arch, caller.address).is_some_and(|call| trials.code.can_start_thread(call))
    };
    *reach == Reach::Root && callers.len() <= MOST_STARTING_FRAMES && callers.iter().rev().skip(1).all(is_in_runtime)
}

/// Earlier calls have left their links in the frame's unused bytes, with whole chains of callers, and the links of the
/// true callers lie above. So the true link is among the candidates, and the lowest is taken only if no other can be
/// it.
fn choose(candidates: &[Candidate], distance: Distance) -> Option<Address> {
    let (lowest, rivals) = candidates.split_first()?;
    let Trail { callers, reach } = &lowest.trail;
    // Otherwise the true link may lie beyond the snapshot.
    let is_complete = match reach {
        Reach::Root => true,
        Reach::Undescribed => lowest.is_called_by_name() || distance.most.is_some(),
        Reach::EndOfSnapshot => distance.most.is_some(),
    };
    let last = callers.last()?;
    let is_ruled_out = |rival: &Candidate| match reach {
        // A recursive call cannot be told from the remains of one that has returned.
        _ if rival.is_called_by_name() => false,
        // A thread has one function, so no other has left remains there.
        Reach::Root if lowest.is_called_by_name() => rival.is_from_start,
        // The thread's first frame calls the C library, and not the program.
        Reach::Root => rival.is_from_start && callers.len() > 1 && rival.caller.stack_pointer == last.stack_pointer,
        // Every call in JIT code counts as one through a pointer.
        Reach::Undescribed => lowest.is_called_by_name() && rival.caller.stack_pointer > last.stack_pointer,
        Reach::EndOfSnapshot => false,
    };
    (is_complete && rivals.iter().all(is_ruled_out)).then_some(lowest.value)
}
