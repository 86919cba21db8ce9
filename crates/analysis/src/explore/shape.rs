//! The stacks of all sums from the root, with the frames that a user wants to see.

use super::labels::{Label, LabelId, LabelKind, Labels, Step, StepsOfSide};
use super::recording::Recording;
use crate::parallel;
use crate::profile::{FrameKind, Profile, Sum};
use oxperf_format::metadata::EventIndex;

/// A stack gains at most its thread's name, its sampled function, and a marker.
const MOST_ADDED: usize = 3;
const SUMS_PER_JOB: usize = 16_384;

/// How stacks are changed. The time of a frame that is hidden or folded away goes to its caller.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// Only stacks with each of these in turn, which begin at its outermost call.
    pub focused: Vec<LabelId>,
    /// No stacks with any of these.
    pub dropped: Vec<LabelId>,
    /// No frames of these.
    pub hidden: Vec<LabelId>,
    /// Of these libraries, only the function that was called from outside.
    pub folded_libraries: Vec<String>,
    /// Whether all between two calls of one function is left out, with the second.
    pub folds_recursion: bool,
    /// No inlined frames.
    pub hides_inlined: bool,
    /// No frames of compiled programs and libraries.
    pub hides_native: bool,
    /// No frames of the kernel.
    pub hides_kernel: bool,
}

/// What a shape does with one step.
#[derive(Clone, Copy, Default)]
struct Rule {
    label: LabelId,
    is_inlined: bool,
    is_dropped: bool,
    is_hidden: bool,
    /// Its place among the folded libraries.
    folded_library: Option<u16>,
}

impl Shape {
    fn removes_frames(&self) -> bool {
        let hides_kinds = self.hides_inlined || self.hides_native || self.hides_kernel;
        hides_kinds || self.folds_recursion || !self.hidden.is_empty() || !self.folded_libraries.is_empty()
    }

    fn rule(&self, id: LabelId, label: &Label) -> Rule {
        let is_kind_hidden = match label.kind {
            LabelKind::Frame(FrameKind::Native | FrameKind::Inlined) => self.hides_native,
            LabelKind::Frame(FrameKind::Kernel) => self.hides_kernel,
            _ => false,
        };
        let folded_library = self.folded_libraries.iter().position(|library| *library == label.library);
        Rule {
            label: id,
            is_inlined: label.is_inlined,
            is_dropped: self.dropped.contains(&id),
            is_hidden: is_kind_hidden || (self.hides_inlined && label.is_inlined) || self.hidden.contains(&id),
            folded_library: folded_library.map(|place| place as u16),
        }
    }
}

/// Where a sum's stack is among all steps.
#[derive(Clone, Copy, Default)]
struct Placement {
    start: usize,
    /// 0 if the shape leaves the sum out.
    length: u32,
    own_index: u32,
}

/// One shaped stack.
#[derive(Clone, Copy)]
pub(super) struct Stack<'a> {
    /// The thread's name, the frames from the root, and for a wait its marker.
    pub steps: &'a [Step],
    /// That of the function whose own samples these are: the innermost that is not inlined, or else the outermost.
    pub own_index: usize,
}

/// Shapes the stacks of one recording.
struct Shaper<'a> {
    shape: &'a Shape,
    /// By step.
    rules: &'a [Rule],
    profile: &'a Profile,
    steps: &'a StepsOfSide,
    /// By event.
    markers: &'a [Option<Step>],
    /// By label: where it was last put. It may have been cut off since.
    last_places: Vec<u32>,
}

impl Shaper<'_> {
    /// Gives how many steps it has written.
    fn copy(&self, sum: &Sum, out: &mut [Step]) -> usize {
        let stack = self.profile.stack(sum);
        out[0] = self.steps.thread_names[sum.context.index()];
        for (step, frame) in out[1..].iter_mut().zip(stack.iter().rev()) {
            *step = self.steps.of_frame(*frame);
        }
        let length = 1 + stack.len();
        let leaf = self.steps.of_frame(sum.leaf);
        // A callchain may lack the sampled function, such as one without the kernel's part.
        let own_index = self.own_index(&out[..length]);
        if own_index > 0 && self.rules[out[own_index].index()].label == self.rules[leaf.index()].label {
            return length;
        }
        out[length] = leaf;
        length + 1
    }

    /// 0 if all frames are inlined.
    fn own_index(&self, steps: &[Step]) -> usize {
        steps.iter().rposition(|step| !self.rules[step.index()].is_inlined).unwrap_or(0)
    }

    /// Gives the index of the first frame to keep, or `None` if the sum is left out.
    fn root(&self, steps: &[Step]) -> Option<usize> {
        if !self.shape.dropped.is_empty() && steps.iter().any(|step| self.rules[step.index()].is_dropped) {
            return None;
        }
        let mut root = 1;
        for focused in &self.shape.focused {
            root += steps[root..].iter().position(|step| self.rules[step.index()].label == *focused)?;
        }
        Some(root)
    }

    /// Moves the frames from `root` on that stay to the front, and gives how many steps there are then.
    fn thin_out(&mut self, steps: &mut [Step], root: usize) -> usize {
        let mut length = 1;
        for index in root..steps.len() {
            let rule = self.rules[steps[index].index()];
            let is_within_folded = rule.folded_library.is_some()
                && rule.folded_library == self.rules[steps[length - 1].index()].folded_library;
            if rule.is_hidden || is_within_folded {
                continue;
            }
            // An inlined helper is met again all over a stack, without any recursion.
            if self.shape.folds_recursion && !rule.is_inlined {
                let earlier = self.last_places[rule.label.index()] as usize;
                if earlier < length && self.rules[steps[earlier].index()].label == rule.label {
                    length = earlier;
                }
                self.last_places[rule.label.index()] = length as u32;
            }
            steps[length] = steps[index];
            length += 1;
        }
        length
    }

    /// Gives the length and the own index.
    fn shape(&mut self, sum: &Sum, out: &mut [Step]) -> (usize, usize) {
        let mut length = self.copy(sum, out);
        let marker = self.markers[sum.event.index()];
        if let Some(marker) = marker {
            out[length] = marker;
        }
        let Some(root) = self.root(&out[..length + usize::from(marker.is_some())]) else { return (0, 0) };
        // To focus on a marker is to keep its waits, and they are worth nothing without their stacks.
        let root = if root == length { 1 } else { root };
        if root > 1 || self.shape.removes_frames() {
            length = self.thin_out(&mut out[..length], root);
        }
        if length == 1 {
            out[1] = Step::HIDDEN;
            length = 2;
        }
        let own_index = self.own_index(&out[..length]).max(1);
        if let Some(marker) = marker.filter(|marker| !self.rules[marker.index()].is_hidden) {
            out[length] = marker;
            length += 1;
        }
        (length, own_index)
    }
}

/// The stacks of all sums of all sides, in one shape. Each has room for any shape, so a new one takes no new memory.
pub(super) struct Stacks {
    shape: Option<Shape>,
    steps: Vec<Step>,
    placements: Vec<Placement>,
}

impl Stacks {
    /// They have no shape yet.
    pub fn new(recordings: &[Recording]) -> Self {
        let mut placements = Vec::new();
        let mut start = 0;
        for profile in recordings.iter().map(Recording::profile) {
            for sum in &profile.sums {
                placements.push(Placement { start, ..Placement::default() });
                start += profile.stack(sum).len() + MOST_ADDED;
            }
        }
        Self { shape: None, steps: vec![Step::HIDDEN; start], placements }
    }

    pub fn reshape(&mut self, shape: &Shape, recordings: &[Recording], labels: &Labels, threads: usize) {
        if self.shape.as_ref() == Some(shape) {
            return;
        }
        let by_label: Vec<Rule> =
            labels.all.iter().enumerate().map(|(index, label)| shape.rule(LabelId::at(index), label)).collect();
        let rules: Vec<Rule> = labels.of_step.iter().map(|label| by_label[label.index()]).collect();
        let (mut free_steps, mut free_placements) = (&mut self.steps[..], &mut self.placements[..]);
        for (recording, steps) in recordings.iter().zip(&labels.sides) {
            let profile = recording.profile();
            let marker_of = |event| profile.waiting(EventIndex::at(event)).map(Step::of_marker);
            let markers: Vec<Option<Step>> = (0..profile.totals.len()).map(marker_of).collect();
            let mut jobs = Vec::new();
            for sums in profile.sums.chunks(SUMS_PER_JOB) {
                let placements = free_placements.split_off_mut(..sums.len()).unwrap_or_default();
                let room = free_placements.first().map_or(free_steps.len(), |next| next.start - placements[0].start);
                jobs.push((sums, placements, free_steps.split_off_mut(..room).unwrap_or_default()));
            }
            parallel::map(threads, jobs, |(sums, placements, out)| {
                let last_places = vec![0; if shape.folds_recursion { by_label.len() } else { 0 }];
                let mut shaper = Shaper { shape, rules: &rules, profile, steps, markers: &markers, last_places };
                let first = placements[0].start;
                for (sum, placement) in sums.iter().zip(placements) {
                    let (length, own_index) = shaper.shape(sum, &mut out[placement.start - first..]);
                    (placement.length, placement.own_index) = (length as u32, own_index as u32);
                }
            });
        }
        self.shape = Some(shape.clone());
    }

    /// By the sum's place among those of all sides. It has no steps if the shape leaves it out.
    #[inline]
    pub fn get(&self, sum: usize) -> Stack<'_> {
        let Placement { start, length, own_index } = self.placements[sum];
        Stack { steps: &self.steps[start..start + length as usize], own_index: own_index as usize }
    }
}
