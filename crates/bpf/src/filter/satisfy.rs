//! Looks for a way through a filter on which its tests do not contradict each other.

use super::{Filter, Next, Test};
use crate::builder::Relation;

/// Past this many steps the filter gets the benefit of the doubt.
const PATIENCE: usize = 20_000;

pub fn can_keep(filter: &Filter) -> bool {
    can_keep_without(filter, &|_| false)
}

/// Likewise, if the steps that `never_holds` chooses are always false.
pub fn can_keep_without(filter: &Filter, never_holds: &dyn Fn(usize) -> bool) -> bool {
    search(filter, never_holds, Next::Step(0), &mut Vec::new(), &mut { PATIENCE })
}

fn search<'a>(
    filter: &'a Filter,
    never_holds: &dyn Fn(usize) -> bool,
    next: Next,
    assumed: &mut Vec<(&'a Test, bool)>,
    patience: &mut usize,
) -> bool {
    let Next::Step(index) = next else { return next == Next::Keep };
    *patience = patience.saturating_sub(1);
    let step = &filter.steps[index];
    *patience == 0
        || [(true, step.if_true), (false, step.if_false)].into_iter().any(|(outcome, next)| {
            let is_possible = !(assumed.contains(&(&step.test, !outcome)) || outcome && never_holds(index));
            assumed.push((&step.test, outcome));
            let is_found =
                is_possible && has_value(&step.test, assumed) && search(filter, never_holds, next, assumed, patience);
            assumed.pop();
            is_found
        })
}

/// Whether some value of the test's term gives all the outcomes that are assumed for it.
fn has_value(test: &Test, assumed: &[(&Test, bool)]) -> bool {
    use Relation::{AtLeast, AtMost, Equal, Greater, Less, SharesBits, Unequal};
    let Test::Compare(term, ..) = test else { return true };
    let (mut least, mut most, mut excluded) = (0, i128::from(term.largest()), Vec::new());
    for (test, outcome) in assumed {
        let Test::Compare(own, relation, constant) = test else { continue };
        let bound = i128::from(*constant);
        match (relation, outcome) {
            _ if !std::ptr::eq(*own, *term) => {}
            (Equal, true) | (Unequal, false) => (least, most) = (least.max(bound), most.min(bound)),
            (Equal, false) | (Unequal, true) => excluded.push(bound),
            (Greater, true) | (AtMost, false) => least = least.max(bound + 1),
            (AtLeast, true) | (Less, false) => least = least.max(bound),
            (Less, true) | (AtLeast, false) => most = most.min(bound - 1),
            (AtMost, true) | (Greater, false) => most = most.min(bound),
            (SharesBits, true) if constant & term.largest() == 0 => return false,
            (SharesBits, _) => {}
        }
    }
    (least..=most).any(|value| !excluded.contains(&value))
}
