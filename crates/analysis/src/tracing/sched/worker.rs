//! What is done with a batch before its turn comes to be followed.

use super::callers::Callers;
use super::decoder::{Change, Decoded, Decoder};
use crate::feed::Batch;
use crate::selection::Selection;
use crate::stacks::Resolver;
use oxperf_base::Tid;

pub(super) struct Worker<'a> {
    decoder: &'a Decoder,
    selection: &'a Selection,
    /// The most callers of a switch.
    depth: usize,
    /// Of its latest batch.
    pub events: Vec<Decoded>,
    pub callers: Callers,
}

impl<'a> Worker<'a> {
    pub fn new(decoder: &'a Decoder, selection: &'a Selection, depth: usize) -> Self {
        Self { decoder, selection, depth, events: Vec::new(), callers: Callers::default() }
    }

    pub fn decode(&mut self, resolver: &mut Resolver, batch: &Batch) {
        self.events.clear();
        self.callers.all.clear();
        for item in &batch.items {
            let Some(mut event) = self.decoder.decode(batch, item, self.selection) else { continue };
            if self.wants_stack(&event, batch)
                && let Change::Switch { callers, .. } = &mut event.change
                && let Some(observation) = batch.observe(item)
            {
                *callers = self.callers.add(resolver, &observation, self.depth);
            }
            self.events.push(event);
        }
    }

    /// The idle tasks always leave from the same place.
    fn wants_stack(&self, event: &Decoded, batch: &Batch) -> bool {
        if self.depth == 0 || !event.is_selected || event.subject.tid == Tid::IDLE {
            return false;
        }
        // The last sample of a task that has been reaped does not say whose it is.
        let running = &batch.tasks[event.running.index()];
        running.tid != event.subject.tid || self.selection.shows_thread(running.pid, running.tid, &running.comm)
    }
}
