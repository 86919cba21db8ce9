//! Looks for a way through a filter on which its tests do not contradict each other.

use super::model::{Filter, Next, Test};
use super::terms::Term;
use crate::value::Relation;

/// The search can take exponential time. Past this many steps it gives up, and the filter is accepted.
const MOST_VISITS: usize = 20_000;

/// Whether some sample could pass. In doubt, yes.
pub fn can_keep(filter: &Filter) -> bool {
    can_keep_without(filter, &|_| false)
}

/// Likewise, if the steps that `never_holds` chooses are always false.
pub fn can_keep_without(filter: &Filter, never_holds: &dyn Fn(usize) -> bool) -> bool {
    Search { filter, never_holds, assumed: Vec::new(), visits_left: MOST_VISITS }.reaches_keep(Next::Step(0))
}

#[derive(PartialEq)]
struct Assumption<'a> {
    test: &'a Test,
    holds: bool,
}

struct Search<'a> {
    filter: &'a Filter,
    never_holds: &'a dyn Fn(usize) -> bool,
    /// The outcomes that have led to the present step.
    assumed: Vec<Assumption<'a>>,
    visits_left: usize,
}

impl Search<'_> {
    fn reaches_keep(&mut self, next: Next) -> bool {
        let Next::Step(index) = next else { return next == Next::Keep };
        self.visits_left = self.visits_left.saturating_sub(1);
        if self.visits_left == 0 {
            return true;
        }
        let step = &self.filter.steps[index];
        for (holds, next) in [(true, step.if_true), (false, step.if_false)] {
            let is_contradicted = self.assumed.contains(&Assumption { test: &step.test, holds: !holds });
            if is_contradicted || (holds && (self.never_holds)(index)) {
                continue;
            }
            self.assumed.push(Assumption { test: &step.test, holds });
            let is_possible = match &step.test {
                Test::Compare(comparison) => self.has_value(comparison.term),
                Test::Lock(_) => true,
            };
            if is_possible && self.reaches_keep(next) {
                return true;
            }
            self.assumed.pop();
        }
        false
    }

    /// Whether some value of a term gives all the outcomes that are assumed for it.
    fn has_value(&self, term: &Term) -> bool {
        use Relation::{AtLeast, AtMost, Equal, Greater, Less, SharesBits, Unequal};
        // Wider than a term, so that a bound can lie just outside its range.
        let mut least = 0;
        let mut most = i128::from(term.largest());
        let mut excluded = Vec::new();
        for assumption in &self.assumed {
            let Test::Compare(comparison) = assumption.test else { continue };
            if !std::ptr::eq(comparison.term, term) {
                continue;
            }
            let bound = i128::from(comparison.constant);
            match (comparison.relation, assumption.holds) {
                (Equal, true) | (Unequal, false) => {
                    least = least.max(bound);
                    most = most.min(bound);
                }
                (Equal, false) | (Unequal, true) => excluded.push(bound),
                (Greater, true) | (AtMost, false) => least = least.max(bound + 1),
                (AtLeast, true) | (Less, false) => least = least.max(bound),
                (Less, true) | (AtLeast, false) => most = most.min(bound - 1),
                (AtMost, true) | (Greater, false) => most = most.min(bound),
                (SharesBits, true) if comparison.constant & term.largest() == 0 => return false,
                (SharesBits, _) => {}
            }
        }
        (least..=most).any(|value| !excluded.contains(&value))
    }
}
