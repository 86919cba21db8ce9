//! Unwinds a run's records for a view that shows them as they come.

use crate::languages::Runtimes;
use crate::stacks::ChainBuilder;
use crate::{Rewrite, StackEnds};
use oxperf_analysis::Analysis;
use oxperf_base::{Ledger, Result};
use oxperf_format::attr::SampleType;
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{self, kind};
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
