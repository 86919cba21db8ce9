//! What the steps of stacks are called. Steps with one label are one row of a table, and merge in a tree.

use super::recording::{Recording, Side};
use crate::index::index_type;
use crate::profile::{FrameId, FrameKind, Function, Profile, Waiting};
use crate::query::diff::renamed_files;
use foldhash::HashMap;
use oxperf_symbols::stable_name;
use std::collections::BTreeMap;

index_type! {
    /// A label. They are numbered in the order of their names.
    LabelId
}

index_type! {
    /// A place in a stack: a frame of either recording, a thread's name, or a marker.
    Step
}

/// Stands for a label in a page's address. It comes from the name, so it outlasts a new recording of the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelKey(pub u32);

/// What a label stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LabelKind {
    /// A function, or a marker.
    Frame(FrameKind),
    /// The threads of one name.
    Thread,
    /// What is left of a stack whose frames are all hidden.
    Hidden,
}

/// A function as `report` has it, or something else that a stack has.
#[derive(Clone, Debug)]
pub struct Label {
    /// As `report` prints it.
    pub name: String,
    /// Empty if it is no code.
    pub library: String,
    /// What it stands for.
    pub kind: LabelKind,
    /// If so, it has no samples of its own: they are those of the function around it.
    pub is_inlined: bool,
    /// No other label has it.
    pub key: LabelKey,
}

impl Label {
    fn without_code(name: &str, kind: LabelKind) -> Self {
        Self { name: name.to_owned(), library: String::new(), kind, is_inlined: false, key: LabelKey::default() }
    }

    fn of_function(function: &Function, name: &str, library: &str) -> Self {
        let Function { is_inlined, .. } = *function;
        let name = if is_inlined { format!("{name} (inlined)") } else { name.to_owned() };
        let kind = LabelKind::Frame(function.kind());
        Self { name, library: library.to_owned(), kind, is_inlined, key: LabelKey::default() }
    }
}

/// The labels of a profile's functions, each with a number that tells it from others that read the same.
fn reported_labels(profile: &Profile) -> Vec<(Label, usize)> {
    let label_of = |(index, function): (usize, &Function)| {
        let library = &function.site.module.name;
        match (&function.name, function.site.naming(profile.detail).function()) {
            (Some(_), _) => (Label::of_function(function, &function.label(), library), index),
            (None, Some(_)) => {
                let name = format!("{} {:#x}", function.label(), function.start.number());
                (Label::of_function(function, &name, library), index)
            }
            // A label for each address would say nothing, and keep apart all that they call.
            (None, None) => (Label::of_function(function, &function.label(), library), 0),
        }
    };
    profile.functions.iter().enumerate().map(label_of).collect()
}

/// The same without what changes between builds, as in `diff`.
fn compared_labels(profile: &Profile, renamed: &BTreeMap<&str, &str>) -> Vec<(Label, usize)> {
    let label_of = |function: &Function| {
        let module = &function.site.module;
        let library =
            if module.is_jit() { "[JIT]" } else { renamed.get(&*module.name).copied().unwrap_or(&module.name) };
        let name = match &function.name {
            Some(name) => stable_name(name).to_owned(),
            None => format!("[{}]", library.trim_matches(['[', ']'])),
        };
        (Label::of_function(function, &name, library), 0)
    };
    profile.functions.iter().map(label_of).collect()
}

/// The steps of one recording.
pub(super) struct StepsOfSide {
    first_frame: usize,
    frame_count: usize,
    /// By context.
    pub thread_names: Vec<Step>,
}

impl StepsOfSide {
    #[inline]
    pub fn of_frame(&self, frame: FrameId) -> Step {
        Step::at(self.first_frame + frame.index())
    }

    /// `None` for a step that is no frame of this recording.
    #[inline]
    pub fn frame(&self, step: Step) -> Option<FrameId> {
        step.index().checked_sub(self.first_frame).filter(|index| *index < self.frame_count).map(FrameId::at)
    }
}

/// All labels of the recordings that are explored together.
pub struct Labels {
    /// By [`LabelId`].
    pub all: Vec<Label>,
    pub(super) of_step: Vec<LabelId>,
    pub(super) sides: Vec<StepsOfSide>,
    by_key: HashMap<LabelKey, LabelId>,
}

impl Step {
    pub(super) const HIDDEN: Self = Self(0);

    pub(super) fn of_marker(waiting: Waiting) -> Self {
        match waiting {
            Waiting::Blocked => Self(1),
            Waiting::Preempted => Self(2),
        }
    }

    #[inline]
    pub(super) fn is_marker(self) -> bool {
        matches!(self.0, 1 | 2)
    }
}

impl Labels {
    /// `recordings` are by side.
    pub(super) fn new(recordings: &[Recording]) -> Self {
        let marker =
            |waiting: Waiting| Label::without_code(waiting.label(), LabelKind::Frame(FrameKind::Marker(waiting)));
        let fixed =
            [Label::without_code("[hidden]", LabelKind::Hidden), marker(Waiting::Blocked), marker(Waiting::Preempted)];
        let mut candidates = Vec::from(fixed.map(|label| (label, 0)));
        let mut candidate_of_step: Vec<usize> = (0..candidates.len()).collect();
        let mut sides = Vec::new();
        for (side, recording) in recordings.iter().enumerate() {
            let profile = recording.profile();
            let is_base = side == Side::Base as usize;
            let renamed = if is_base { renamed_files(recordings[0].profile(), profile) } else { BTreeMap::new() };
            let first_frame = candidate_of_step.len();
            candidate_of_step.extend(profile.frames.iter().map(|frame| candidates.len() + frame.function.index()));
            candidates.extend(if recordings.len() > 1 {
                compared_labels(profile, &renamed)
            } else {
                reported_labels(profile)
            });
            let mut thread_names = Vec::new();
            for context in &profile.contexts {
                thread_names.push(Step::at(candidate_of_step.len()));
                candidate_of_step.push(candidates.len());
                let name = renamed.get(&*context.comm).copied().unwrap_or(&context.comm);
                candidates.push((Label::without_code(name, LabelKind::Thread), 0));
            }
            sides.push(StepsOfSide { first_frame, frame_count: profile.frames.len(), thread_names });
        }
        let mut labels = Self { all: Vec::new(), of_step: Vec::new(), sides, by_key: HashMap::default() };
        let ids = labels.add_distinct(&candidates);
        labels.of_step = candidate_of_step.into_iter().map(|candidate| ids[candidate]).collect();
        labels
    }

    /// Gives each candidate's id.
    fn add_distinct(&mut self, candidates: &[(Label, usize)]) -> Vec<LabelId> {
        let identity = |index: usize| {
            let (label, distinction) = &candidates[index];
            (&label.name, &label.library, label.kind == LabelKind::Thread, *distinction)
        };
        let mut order: Vec<usize> = (0..candidates.len()).collect();
        order.sort_by_key(|index| identity(*index));
        let mut ids = vec![LabelId::default(); candidates.len()];
        for alike in order.chunk_by(|a, b| identity(*a) == identity(*b)) {
            let id = LabelId::at(self.all.len());
            let (name, library, ..) = identity(alike[0]);
            let mut key = LabelKey(crc32fast::hash(format!("{name} {library}").as_bytes()));
            while *self.by_key.entry(key).or_insert(id) != id {
                key.0 = key.0.wrapping_add(1);
            }
            self.all.push(Label { key, ..candidates[alike[0]].0.clone() });
            for index in alike {
                ids[*index] = id;
            }
        }
        ids
    }

    /// The label with this id.
    #[inline]
    pub fn get(&self, id: LabelId) -> &Label {
        &self.all[id.index()]
    }

    /// `None` for a key of another recording.
    pub fn find(&self, key: LabelKey) -> Option<LabelId> {
        self.by_key.get(&key).copied()
    }

    #[inline]
    pub(super) fn of(&self, step: Step) -> LabelId {
        self.of_step[step.index()]
    }
}
