//! Unwinds a run's records for a view that shows them as they come.

use crate::languages::Runtimes;
use crate::stacks::ChainBuilder;
use crate::{Rewrite, StackEnds};
use oxperf_analysis::Analysis;
use oxperf_analysis::feed::Observation;
use oxperf_base::{Ledger, Nanos, Result, Tid};
use oxperf_format::attr::SampleType;
use oxperf_format::bytes::Words;
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{self, kind};
use oxperf_format::sample::{Origin, Registers};
use oxperf_format::sideband::Sideband;
use std::ops::ControlFlow;
use std::sync::Arc;

/// The header of the records that [`unwind_live`] gives.
pub fn describe_unwound(original: &Metadata) -> Metadata {
    Rewrite { unwinds: true, ..Rewrite::default() }.describe(original)
}

/// Gives each batch to `pass_on`, in order and with the frames of languages, until that has had enough. A batch may
/// be empty. Gives the account of the stacks.
pub fn unwind_live(
    analysis: &Analysis,
    runtimes: Arc<dyn Runtimes>,
    mut pass_on: impl FnMut(&mut Vec<u8>) -> ControlFlow<()>,
) -> Result<Ledger> {
    analysis.keep_all_records();
    analysis.keep_samples_verbatim();
    let mut chains =
        ChainBuilder::new(analysis, StackEnds::default()).with_joins(analysis, None).with_runtimes(Some(runtimes));
    let mut out = Vec::new();
    while let Some(batch) = analysis.next_batch()? {
        for item in &batch.items {
            let record = batch.record(item);
            match batch.observe(item) {
                Some(observation) if observation.event.attr.samples(SampleType::STACK_USER) => {
                    let chain = chains.build(&observation, &mut out);
                    record::append(&mut out, kind::SAMPLE, record.misc, |out| {
                        observation.sample.append_unwound(record.body(), chain, out);
                    });
                }
                _ if record.kind < kind::ATTR => {
                    if let Some(sideband) = Sideband::parse(record) {
                        chains.follow(&sideband);
                    }
                    out.extend_from_slice(record.bytes);
                }
                _ => {}
            }
        }
        if pass_on(&mut out).is_break() {
            break;
        }
        out.clear();
    }
    Ok(chains.ledger)
}

/// Unwinds samples for a caller that sums them itself, in the same analysis. So each file is read only once.
pub struct SampleUnwinder<'a> {
    analysis: &'a Analysis,
    chains: ChainBuilder,
    unwound: Metadata,
    /// The callchain of the last sample, which all members of its group have.
    chain: Vec<u64>,
    last_sample: Option<(Nanos, Tid)>,
    new_marks: Vec<u8>,
}

impl<'a> SampleUnwinder<'a> {
    /// It takes from `rewrite` all that concerns stacks.
    pub fn new(analysis: &'a Analysis, rewrite: &Rewrite) -> Self {
        Self {
            analysis,
            chains: rewrite.chain_builder(analysis),
            unwound: describe_unwound(&analysis.metadata()),
            chain: Vec::new(),
            last_sample: None,
            new_marks: Vec::new(),
        }
    }

    /// To be told of every record that is no sample, in order.
    pub fn follow(&mut self, sideband: &Sideband) {
        self.chains.follow(sideband);
    }

    /// The sample as a recording would have it: with a callchain in the place of any snapshot.
    pub fn unwind<'s>(&'s mut self, mut observation: Observation<'s>) -> Observation<'s> {
        if !observation.event.attr.samples(SampleType::STACK_USER) {
            return observation;
        }
        let Origin { time, tid, .. } = observation.sample.origin;
        if self.last_sample.replace((time, tid)) != Some((time, tid)) {
            self.chain.clear();
            self.chain.extend_from_slice(self.chains.build(&observation, &mut self.new_marks));
            if !self.new_marks.is_empty() {
                self.analysis.describe_marks(&std::mem::take(&mut self.new_marks));
            }
        }
        observation.event = self.unwound.event(observation.item.event);
        observation.sample.callchain = Words::of(&self.chain);
        observation.sample.user_stack = &[];
        observation.sample.user_registers = Registers::default();
        observation
    }

    /// The account of the stacks since the last call.
    pub fn take_ledger(&mut self) -> Ledger {
        std::mem::take(&mut self.chains.ledger)
    }
}
