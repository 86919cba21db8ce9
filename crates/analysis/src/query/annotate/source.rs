//! The samples of a function that a runtime ran, which has lines and may have no instructions to show.

use super::{Annotation, CodeWeights, SourceFiles};
use crate::code::FULL_DETAIL;
use crate::profile::{FrameId, FrameKind};
use crate::sums::Weight;
use oxperf_symbols::SourceLine;
use std::collections::BTreeMap;

impl Annotation {
    /// For a function that a runtime ran. A line has the samples of the native code that it called, too. `None` for
    /// any other function, and for one whose runtime gave no lines.
    pub(super) fn of_source(weights: &CodeWeights, frame: FrameId, files: &mut SourceFiles) -> Option<Self> {
        let profile = weights.profile;
        let function = profile.function(frame);
        if !matches!(function.kind(), FrameKind::Interpreted | FrameKind::Jit) {
            return None;
        }
        let line_of = |frame| {
            let site = &profile.frame(frame).site;
            site.module.name_offset(site.lookup_offset(), FULL_DETAIL).line
        };
        let mut annotation = Self {
            name: function.label().into_owned(),
            module: function.site.module.clone(),
            total: Weight::default(),
            instructions: Vec::new(),
            sampled_lines: Vec::new(),
            sources: BTreeMap::new(),
            notes: Vec::new(),
        };
        let place = line_of(frame)?;
        if let Some(known) = function.site.module.language_frame(function.site.offset) {
            annotation.sampled_lines.push((SourceLine { line: known.function.first_line, ..place }, Weight::default()));
        }
        for (frame, weight) in weights.frames_of(profile.frame(frame).function) {
            annotation.total += weight;
            annotation.sampled_lines.extend(line_of(frame).map(|line| (line, weight)));
        }
        annotation.sampled_lines.retain(|(line, _)| line.line > 0);
        annotation.read_sources(None, files);
        Some(annotation)
    }
}
