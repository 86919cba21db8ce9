//! A function's source and instructions, with the samples in each line and below it.

use super::labels::LabelId;
use super::slice::Slice;
use crate::code::FULL_DETAIL;
use crate::profile::{Frame, FrameId, Profile};
use crate::query::annotate::{Annotation, SourceText};
use foldhash::HashMap;
use oxperf_base::{Address, Error, Result};
use oxperf_symbols::SourceLine;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Lines that are shown around those with code.
const CONTEXT: u32 = 4;
/// In the function's own file, a gap of up to so many lines is shown too.
const LONGEST_GAP: u32 = 60;

/// The periods of a line or an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Heat {
    /// The samples in its own code.
    pub own: u64,
    /// With all that it calls.
    pub total: u64,
}

/// The parts of a source file that a function has code from.
pub struct ListedFile {
    /// As the program has it.
    pub path: Arc<str>,
    /// By number, each with its text if the file could be read.
    pub lines: BTreeMap<u32, (Option<String>, Heat)>,
}

/// A machine instruction.
pub struct ListedInstruction {
    /// The one that the linker gave it.
    pub address: Address,
    /// With the name of what it refers to.
    pub text: String,
    /// Its own line, and then that of each inlined call that it is in.
    pub lines: Vec<SourceLine>,
    /// Its samples.
    pub heat: Heat,
}

/// What there is to read of a function.
#[derive(Default)]
pub struct CodeListing {
    /// The function's own comes first.
    pub files: Vec<ListedFile>,
    /// For an inlined function, those of the function that has most of its samples.
    pub instructions: Vec<ListedInstruction>,
    /// Why something is missing, or may not fit.
    pub notes: Vec<String>,
}

type LineHeat = BTreeMap<Arc<str>, BTreeMap<u32, Heat>>;

fn heat_of<'a>(files: &'a mut LineHeat, line: &SourceLine) -> &'a mut Heat {
    files.entry(line.path.clone()).or_default().entry(line.line).or_default()
}

/// A frame, and those that are inlined into it at its place.
fn with_inlined(profile: &Profile, frame: FrameId) -> impl Iterator<Item = &Frame> {
    let site = profile.frame(frame).site.id;
    profile.frames[..=frame.index()].iter().rev().take_while(move |inner| inner.site.id == site)
}

/// The totals of a function's places.
#[derive(Default)]
struct Totals {
    by_frame: BTreeMap<FrameId, Heat>,
    by_line: LineHeat,
}

impl Slice<'_> {
    fn totals_of(&self, function: LabelId) -> Totals {
        let (profile, steps) = (self.current().profile(), &self.labels.sides[0]);
        // Most members have one of a few sets of the function's frames, so lines are looked at once for each set.
        let mut by_frames = HashMap::<Vec<FrameId>, u64>::default();
        let mut own_by_frame = HashMap::<FrameId, u64>::default();
        let mut totals = Totals::default();
        let mut frames = Vec::new();
        for member in self.current_members() {
            let stack = self.stack(*member);
            let of_function = stack.steps.iter().filter(|step| self.labels.of(**step) == function);
            frames.clear();
            frames.extend(of_function.filter_map(|step| steps.frame(*step)));
            let Some(&innermost) = frames.last() else { continue };
            let weight = self.weight(*member);
            let is_at_its_place = |own: &FrameId| profile.frame(*own).site.id == profile.frame(innermost).site.id;
            if steps.frame(stack.steps[stack.own_index]).as_ref().is_some_and(is_at_its_place) {
                let period = own_by_frame.entry(innermost).or_default();
                *period = period.saturating_add(weight.period);
            }
            frames.sort_unstable();
            frames.dedup();
            match by_frames.get_mut(&frames) {
                Some(period) => *period = period.saturating_add(weight.period),
                None => _ = by_frames.insert(frames.clone(), weight.period),
            }
        }
        for (frame, period) in own_by_frame {
            totals.by_frame.entry(frame).or_default().own = period;
            let innermost_line = profile.frame(frame).site.naming(profile.detail).line.as_ref();
            if let Some(line) = innermost_line.filter(|line| line.line > 0) {
                let own = &mut heat_of(&mut totals.by_line, line).own;
                *own = own.saturating_add(period);
            }
        }
        for (frames, period) in by_frames {
            let places = frames.iter().flat_map(|frame| with_inlined(profile, *frame));
            let lines: BTreeSet<&SourceLine> = places.filter_map(|frame| frame.line.as_ref()).collect();
            for line in lines.into_iter().filter(|line| line.line > 0) {
                let total = &mut heat_of(&mut totals.by_line, line).total;
                *total = total.saturating_add(period);
            }
            for frame in frames {
                let total = &mut totals.by_frame.entry(frame).or_default().total;
                *total = total.saturating_add(period);
            }
        }
        totals
    }

    /// Of the current recording.
    pub fn listing(&self, function: LabelId, is_intel_syntax: bool) -> Result<CodeListing> {
        let profile = self.current().profile();
        let label = self.labels.get(function);
        let Totals { by_frame, mut by_line } = self.totals_of(function);
        let Some((&frame, _)) = by_frame.iter().max_by_key(|(_, heat)| heat.total) else {
            return Err(Error::new(format!(
                "no chosen sample of {} has code of `{}`",
                self.current().name,
                label.name
            ))
            .help("choose another function, or more time and threads"));
        };
        let mut listing = CodeListing::default();
        let mut sources = BTreeMap::new();
        // Of no events: its weights would be those of the whole recording.
        match Annotation::new(profile, frame, &[], is_intel_syntax) {
            Ok(mut annotation) => {
                sources = std::mem::take(&mut annotation.sources);
                if label.is_inlined {
                    listing
                        .notes
                        .push(format!("the instructions are those of `{}`, which it is inlined into", annotation.name));
                } else {
                    // Lines with code are listed even if they have no samples.
                    for (path, lines) in annotation.heat_by_line() {
                        let listed = by_line.entry(path.clone()).or_default();
                        for line in lines.into_keys() {
                            listed.entry(line).or_default();
                        }
                    }
                }
                listing.add_instructions(annotation, profile, frame, &by_frame);
            }
            Err(error) => listing.notes.push(error.to_string()),
        }
        listing.add_files(by_line, sources, profile.frame(frame));
        Ok(listing)
    }
}

impl CodeListing {
    /// `heats` are by the function's frames.
    fn add_instructions(
        &mut self,
        annotation: Annotation,
        profile: &Profile,
        frame: FrameId,
        heats: &BTreeMap<FrameId, Heat>,
    ) {
        self.notes.extend(annotation.notes);
        let site = &profile.frame(frame).site;
        let (Some(bounds), Some(first)) = (site.naming(profile.detail).function(), annotation.instructions.first())
        else {
            return;
        };
        let first = first.address;
        for instruction in annotation.instructions {
            let naming = site.module.name_offset(bounds.start.plus(instruction.address.bytes_from(first)), FULL_DETAIL);
            let calls = naming.inlines.into_iter().filter_map(|inline| inline.site);
            self.instructions.push(ListedInstruction {
                address: instruction.address,
                text: instruction.text,
                lines: instruction.line.into_iter().chain(calls).collect(),
                heat: Heat::default(),
            });
        }
        for (frame, heat) in heats {
            let place = &profile.frame(*frame).site;
            if place.module.id == site.module.id && bounds.contains(&place.lookup_offset()) {
                let bytes = place.lookup_offset().bytes_from(bounds.start);
                let after =
                    self.instructions.partition_point(|instruction| instruction.address.bytes_from(first) <= bytes);
                let sum = &mut self.instructions[after - 1].heat;
                *sum = Heat { own: sum.own.saturating_add(heat.own), total: sum.total.saturating_add(heat.total) };
            }
        }
    }

    /// `sources` are those that have been read already, and `frame` is one of the function's.
    fn add_files(&mut self, by_line: LineHeat, mut sources: BTreeMap<Arc<str>, Arc<SourceText>>, frame: &Frame) {
        for (path, heats) in by_line {
            let read = || SourceText::read(&frame.site.module, &path).map(Arc::new);
            let source = sources.remove(&path).or_else(read);
            let text = source.as_ref().map_or(&[][..], |source| &source.lines);
            let is_own = frame.line.as_ref().is_some_and(|line| line.path == path);
            let mut numbers: BTreeSet<u32> = heats.keys().copied().collect();
            let mut last = None;
            for &number in heats.keys() {
                let is_near = |last: &u32| is_own && number - last <= LONGEST_GAP;
                let first = last.replace(number).filter(is_near).unwrap_or(number.saturating_sub(CONTEXT));
                numbers.extend(first.max(1)..=number.saturating_add(CONTEXT).min(text.len() as u32));
            }
            let line_of = |number: u32| {
                let Heat { own, total } = heats.get(&number).copied().unwrap_or_default();
                let text = text.get((number as usize).wrapping_sub(1)).cloned();
                (number, (text, Heat { own, total: total.max(own) }))
            };
            self.files.push(ListedFile { path, lines: numbers.into_iter().map(line_of).collect() });
        }
        self.files.sort_by_cached_key(|file| {
            let is_own = frame.line.as_ref().is_some_and(|line| line.path == file.path);
            Reverse((is_own, file.lines.values().map(|(_, heat)| heat.total).max()))
        });
    }
}
