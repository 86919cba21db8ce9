//! Finds the caller of a function whose return address is only in arm64's link register.
//!
//! The caller has saved its own return address, and the call before that names it. So each word of the stack suggests a
//! function. It is the one if it calls the leaf, its rule at that call leads to a call of itself and on to the root,
//! and no other function that calls the leaf fits the stack too.

use super::base::can_be_on_stack;
use super::code::{Leads, Place};
use super::trial::{Reach, Trail, Trials};
use foldhash::HashSet;
use oxperf_base::Address;
use oxperf_symbols::unwind::{Position, Rule, Walker};

/// How far up the caller's own return address is looked for, in words. Compilers put it at either end of the frame.
const MOST_SEARCHED: usize = 1024;

/// What the link register can have held.
pub struct Link {
    /// After a call of the leaf.
    pub return_address: Address,
    /// Where the caller starts, if it has several such calls, and nothing tells which it has made.
    pub vague_caller: Option<Address>,
}

/// A call of the leaf that nothing contradicts.
struct Candidate<'a> {
    call: Place<'a>,
    trail: Trail,
}

/// `None` unless the stack leaves one function.
pub fn find_link<'a>(trials: &mut Trials<'a>, walker: &Walker, leaf: Place<'a>, rule: &Rule) -> Option<Link> {
    let register = rule.return_register()?;
    let mut pending = suggested_calls(trials, walker, leaf);
    let mut tried = HashSet::default();
    let mut candidates = Vec::new();
    while let Some(call) = pending.pop() {
        if !tried.insert(call.address) {
            continue;
        }
        let mut supposed = walker.clone();
        supposed.supply(register, call.address.plus(1));
        let Some(trail) = trials.run(supposed.clone(), leaf, Position::Interrupted, usize::MAX) else { continue };
        if trail.callers.len() < 2 {
            // Its frame varies in size, so any other candidate may be remains inside that.
            if supposed.step(rule).is_err() || can_be_on_stack(trials, &supposed, call) {
                return None;
            }
            continue;
        }
        if candidates.is_empty() {
            // No word suggests a function that was called through a pointer.
            pending.extend(trials.code.calls_like(call));
        }
        candidates.push(Candidate { call, trail });
    }

    let (first, others) = candidates.split_first()?;
    let (function, its_caller) = (first.call.function()?, first.trail.callers[1]);
    let agrees = |other: &Candidate| other.call.function() == Some(function) && other.trail.callers[1] == its_caller;
    // After a call through a pointer, a function of any file that keeps its return address in that place would fit.
    let is_named = its_caller.leads == Leads::Yes;
    let is_sure = is_named && first.trail.reach != Reach::EndOfSnapshot && others.iter().all(agrees);
    let link = Link { return_address: first.call.address.plus(1), vague_caller: others.first().map(|_| function) };
    (is_sure && trials.steps_left > 0).then_some(link)
}

/// The calls of the leaf in those functions whose own calls have left a return address on the stack.
fn suggested_calls<'a>(trials: &mut Trials<'a>, walker: &Walker, leaf: Place<'a>) -> Vec<Place<'a>> {
    let mut seen = HashSet::default();
    let mut calls = Vec::new();
    for (_, word) in walker.words_above(0).take(MOST_SEARCHED) {
        let Some(outer_call) = Place::find(trials.space, trials.arch, word.minus(1)) else { continue };
        for function in trials.code.functions_below(outer_call, leaf) {
            if seen.insert(function.address) {
                calls.extend(trials.code.calls_in(function));
            }
        }
    }
    calls.retain(|call| trials.code.leads(*call, leaf, trials.space) == Leads::Yes);
    calls
}
