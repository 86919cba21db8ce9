//! The functions that a task was in when it left its CPU.

use crate::code::Detail;
use crate::engine::FrameCounts;
use crate::feed::Observation;
use crate::stacks::{Resolver, Site};
use std::ops::Range;
use std::sync::Arc;

/// Nearly every switch is made in these, so they say nothing. perf leaves out the same.
const SCHEDULER: [&str; 3] = ["__schedule", "schedule", "preempt_schedule"];

/// A function on the stack of a task that leaves its CPU.
#[derive(Clone)]
pub struct Caller {
    /// Safe to print.
    pub name: Option<Arc<str>>,
    /// Whether it was inlined into the next.
    pub is_inlined: bool,
}

/// Those that are shown for a site, the innermost first.
fn callers_at(site: &Site) -> Vec<Caller> {
    let naming = site.naming(Detail { inlines: true, lines: false });
    let inlined = naming.inlines.iter().map(|inline| Caller { name: Some(inline.name.clone()), is_inlined: true });
    let name = naming.symbol.as_ref().map(|symbol| symbol.name.as_str());
    if site.module.is_kernel() && name.is_some_and(|name| SCHEDULER.contains(&name)) {
        return Vec::new();
    }
    inlined.chain([Caller { name: name.map(Arc::from), is_inlined: false }]).collect()
}

/// One worker's stacks for one batch.
#[derive(Default)]
pub(super) struct Callers {
    /// One stack after another.
    pub all: Vec<Caller>,
    pub counts: FrameCounts,
    by_site: Vec<Option<Vec<Caller>>>,
}

impl Callers {
    /// Adds the innermost `depth` functions of a sample, and says where they are in `all`.
    pub fn add(&mut self, resolver: &mut Resolver, observation: &Observation, depth: usize) -> Range<usize> {
        let earlier_flaws = std::mem::take(&mut resolver.ledger);
        resolver.resolve_stack(observation);
        let flaws = std::mem::replace(&mut resolver.ledger, earlier_flaws);

        let start = self.all.len();
        for frame in &resolver.frames {
            let index = frame.site.index();
            self.by_site.resize(self.by_site.len().max(index + 1), None);
            for caller in self.by_site[index].get_or_insert_with(|| callers_at(&resolver.sites().get(frame.site))) {
                let shown = self.all.len() - start;
                if shown < depth {
                    if caller.name.is_none() {
                        self.counts.add_unnamed(frame.site, shown, 1);
                    }
                    self.all.push(caller.clone());
                }
            }
            if self.all.len() - start == depth {
                break;
            }
        }
        let shown = start..self.all.len();
        self.counts.add_stack(shown.len(), 1);
        if shown.len() < depth {
            resolver.ledger.add(&flaws);
        } else {
            // It does not matter how a stack ends if its end is not shown.
            resolver.ledger.chained.whole += flaws.chained.total();
            resolver.ledger.unwound.whole += flaws.unwound.total();
        }
        shown
    }
}
