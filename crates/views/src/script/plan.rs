//! Works out once for each event which fields its samples show.

use super::fields::FieldSet;
use super::frames::FrameTexts;
use super::options::Script;
use oxperf_format::attr::{BranchType, SampleType};
use oxperf_format::metadata::Metadata;
use oxperf_format::tracepoint::Format;

/// How one event's samples are printed.
pub struct EventPlan {
    pub fields: FieldSet,
    pub shows_stack: bool,
    /// Its name, padded to the longest.
    pub label: String,
    pub format: Option<Format>,
    /// Which texts are for its stacks.
    pub stack_texts: usize,
    /// Which are for its lone addresses.
    pub address_texts: usize,
}

/// Gives the place among `texts` of those for some fields, which are added if they are new.
fn texts_for(script: &Script, fields: FieldSet, is_stack: bool, texts: &mut Vec<FrameTexts>) -> usize {
    let fields = fields & FieldSet::OF_FRAMES;
    if let Some(known) = texts.iter().position(|texts| texts.fields == fields && texts.is_stack == is_stack) {
        return known;
    }
    texts.push(FrameTexts::new(fields, is_stack, script));
    texts.len() - 1
}

/// By event.
pub fn plan_events(script: &Script, metadata: &Metadata, texts: &mut Vec<FrameTexts>) -> Vec<EventPlan> {
    let width = metadata.events().iter().map(|event| event.name.len()).max().unwrap_or(0).min(1024);
    let mut plans = Vec::new();
    for (event, format) in metadata.events().iter().zip(metadata.tracepoint_formats()) {
        let has_stack =
            event.attr.samples(SampleType::CALLCHAIN) || event.attr.branch_sample_type.contains(BranchType::CALL_STACK);
        let may_show_stack = has_stack && !script.hides_stacks;
        let fields = script.fields.of(&event.attr, may_show_stack);
        plans.push(EventPlan {
            fields,
            shows_stack: may_show_stack && fields.contains(FieldSet::IP),
            label: format!("{:>width$}: ", event.name),
            format,
            stack_texts: texts_for(script, fields, true, texts),
            address_texts: texts_for(script, fields, false, texts),
        });
    }
    plans
}
