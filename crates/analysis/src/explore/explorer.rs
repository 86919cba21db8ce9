//! Chooses the samples that a query is about.

use super::base_measures::BaseMeasures;
use super::labels::{LabelId, Labels};
use super::paths::Member;
use super::query::{Query, ThreadChoice};
use super::recording::{Recording, Side};
use super::shape::Stacks;
use super::slice::Slice;
use crate::profile::Measure;
use crate::query::diff::no_event_in_common;
use crate::sums::Weight;
use foldhash::HashSet;
use oxperf_base::{Error, Pid, Result, Tid};

/// Holds a recording, or two to compare, and what the last query has chosen of them.
pub struct Explorer {
    /// By [`Side`].
    pub recordings: Vec<Recording>,
    /// What their steps are called.
    pub labels: Labels,
    threads: usize,
    stacks: Stacks,
    /// What `weights` and `members` are for.
    last_query: Option<Query>,
    weights: Vec<Weight>,
    members: Vec<Member>,
    totals: [Weight; 2],
    chosen: [Weight; 2],
}

impl Explorer {
    /// Fails if there is a base that measures nothing that the current recording does.
    pub fn new(current: Recording, base: Option<Recording>, threads: usize) -> Result<Self> {
        let recordings: Vec<Recording> = std::iter::once(current).chain(base).collect();
        let sum_count = recordings.iter().map(|recording| recording.profile().sums.len()).sum();
        let explorer = Self {
            labels: Labels::new(&recordings),
            stacks: Stacks::new(&recordings),
            recordings,
            threads,
            last_query: None,
            weights: vec![Weight::default(); sum_count],
            members: Vec::new(),
            totals: Default::default(),
            chosen: Default::default(),
        };
        if explorer.measures().is_empty() {
            return Err(no_event_in_common(
                explorer.recordings.iter().map(|recording| (&recording.name, recording.profile())),
            ));
        }
        Ok(explorer)
    }

    fn base_measures(&self) -> Option<BaseMeasures<'_>> {
        self.recordings.get(Side::Base as usize).map(BaseMeasures::new)
    }

    /// What can be chosen: each measure, and after it its events if it has several.
    pub fn measures(&self) -> Vec<Measure> {
        let profile = self.recordings[0].profile();
        let mut measures = Vec::new();
        for whole in self.recordings[0].measures() {
            let parts = whole.events.iter().filter(|_| whole.events.len() > 1).map(|event| Measure {
                name: profile.metadata.event(*event).name.clone(),
                events: vec![*event],
                is_wall_clock: false,
                ..whole
            });
            measures.push(whole.clone());
            measures.extend(parts.filter(|part| part.name != whole.name));
        }
        if let Some(base) = self.base_measures() {
            measures.retain(|measure| base.has(measure));
        }
        measures
    }

    /// By side.
    fn measures_for(&self, event: Option<&str>) -> Result<Vec<Measure>> {
        let current = &self.recordings[0];
        let measure = match event {
            Some(name) => current.heap_measure(name).map_or_else(|| current.profile().choose_measure(event), Ok)?,
            None => self.measures().swap_remove(0),
        };
        let Some(base) = self.base_measures() else { return Ok(vec![measure]) };
        let other = base.find(&measure).ok_or_else(|| {
            Error::new(format!("the base has no samples of `{}`", measure.name)).help("record each with the same `-e`")
        })?;
        Ok(vec![measure, other])
    }

    /// By side and context: whether its thread is chosen.
    fn chosen_contexts(&self, choice: &ThreadChoice) -> Vec<Vec<bool>> {
        let names_of = |side: usize| self.labels.sides[side].thread_names.iter().map(|step| self.labels.of(*step));
        let contexts = &self.recordings[0].profile().contexts;
        let current: Vec<bool> =
            contexts.iter().map(|context| choice.has(context.pid, context.tid, &context.comm)).collect();
        if self.recordings.len() == 1 {
            return vec![current];
        }
        let names: HashSet<LabelId> = names_of(0).zip(&current).filter(|(_, is)| **is).map(|(name, _)| name).collect();
        let is_chosen = |name: LabelId| match choice.pids.is_empty() && choice.tids.is_empty() {
            true => choice.has(Pid(0), Tid(0), &self.labels.get(name).name),
            false => names.contains(&name),
        };
        vec![current, names_of(1).map(is_chosen).collect()]
    }

    fn choose(&mut self, query: &Query, measures: &[Measure]) {
        let is_weighed =
            self.last_query.take().is_some_and(|last| last.event == query.event && last.range == query.range);
        self.stacks.reshape(&query.shape, &self.recordings, &self.labels, self.threads);
        let chosen_contexts = self.chosen_contexts(&query.threads);
        self.members.clear();
        let mut first = 0;
        for (side, recording) in self.recordings.iter().enumerate() {
            let sums = &recording.profile().sums;
            let weights = &mut self.weights[first..first + sums.len()];
            if !is_weighed {
                recording.weigh(&measures[side], query.range.as_ref(), weights);
            }
            let (mut total, mut chosen) = (recording.left_out(&measures[side]), Weight::default());
            for (index, (sum, weight)) in (first..).zip(sums.iter().zip(&*weights)) {
                total += *weight;
                if weight.samples > 0
                    && chosen_contexts[side][sum.context.index()]
                    && !self.stacks.get(index).steps.is_empty()
                {
                    chosen += *weight;
                    self.members.push(Member::at(index));
                }
            }
            (self.totals[side], self.chosen[side]) = (total, chosen);
            first += sums.len();
        }
        self.last_query = Some(query.clone());
    }

    /// Takes no time for the query before.
    pub fn slice<'a>(&'a mut self, query: &'a Query) -> Result<Slice<'a>> {
        let mut measures = self.measures_for(query.event.as_deref())?;
        if self.last_query.as_ref() != Some(query) {
            self.choose(query, &measures);
        }
        Ok(Slice {
            recordings: &self.recordings,
            labels: &self.labels,
            query,
            measure: measures.swap_remove(0),
            totals: self.totals,
            chosen: self.chosen,
            members: &self.members,
            threads: self.threads,
            stacks: &self.stacks,
            weights: &self.weights,
            first_of_base: self.recordings[0].profile().sums.len(),
        })
    }
}
