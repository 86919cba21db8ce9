//! Sums waits by who waited, for what, and who ended them.

use super::causes::{Wait, Waker, WakerKind};
use super::timelines::Timelines;
use crate::profile::{FunctionId, SumId};
use foldhash::HashMap;
use oxperf_base::{Nanos, Tid};
use oxperf_format::waits::Reason;
use std::borrow::Borrow;
use std::cmp::Reverse;

/// The waits of one thread in one function for one reason, which one thread has ended in one function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pairing {
    /// One of them: the longest that has a sample of its own, if any has.
    pub example: Wait,
    /// How many they are.
    pub count: u64,
    /// Their time.
    pub total: Nanos,
}

impl Pairing {
    /// `None` if all were stored as sums.
    pub fn longest(&self) -> Option<Nanos> {
        (self.example.details.summed == 0).then_some(self.example.length)
    }
}

type Party = (Tid, Option<FunctionId>);

/// The longest sum is the first.
pub fn summarize(timelines: &Timelines, waits: impl IntoIterator<Item = impl Borrow<Wait>>) -> Vec<Pairing> {
    let mut parties = HashMap::<SumId, Party>::default();
    let mut party = |sum| {
        let tid = timelines.profile.context(timelines.sum(sum)).tid;
        *parties.entry(sum).or_insert_with(|| (tid, timelines.own_function(sum)))
    };
    let mut places = HashMap::<(Party, Reason, Option<(WakerKind, Party)>), usize>::default();
    let mut pairings: Vec<Pairing> = Vec::new();
    let fitness = |wait: &Wait| (wait.details.summed > 0, wait.rank());
    for wait in waits {
        let wait = wait.borrow();
        let waker = wait.waker.map(|Waker { kind, sum, .. }| match kind {
            WakerKind::Thread | WakerKind::HolderOfCpu => (kind, party(sum)),
            WakerKind::Exit => (kind, (party(sum).0, None)),
            WakerKind::Interrupt => (kind, (Tid::IDLE, None)),
        });
        let place = *places.entry((party(wait.sum), wait.reason, waker)).or_insert_with(|| {
            pairings.push(Pairing { example: wait.clone(), count: 0, total: Nanos::ZERO });
            pairings.len() - 1
        });
        let pairing = &mut pairings[place];
        pairing.count += u64::from(wait.details.summed.max(1));
        pairing.total += wait.length;
        if fitness(wait) < fitness(&pairing.example) {
            pairing.example = wait.clone();
        }
    }
    pairings.sort_by_key(|pairing| (Reverse(pairing.total), pairing.example.rank()));
    pairings
}
