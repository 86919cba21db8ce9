//! The labels of one answer, each sent once.

use foldhash::HashMap;
use oxperf_analysis::explore::{Label, LabelId, LabelKind, Labels};
use oxperf_analysis::profile::FrameKind;
use serde_json::{Value, json};

/// What a page colours by.
pub fn kind_name(kind: LabelKind) -> &'static str {
    match kind {
        LabelKind::Frame(FrameKind::Native) => "native",
        LabelKind::Frame(FrameKind::Inlined) => "inlined",
        LabelKind::Frame(FrameKind::Kernel) => "kernel",
        LabelKind::Frame(FrameKind::Jit) => "jit",
        LabelKind::Frame(FrameKind::Interpreted) => "interpreted",
        LabelKind::Frame(FrameKind::Marker(waiting)) => waiting.state(),
        LabelKind::Frame(FrameKind::NoStack) | LabelKind::Hidden => "other",
        LabelKind::Thread => "thread",
    }
}

pub struct Dictionary<'a> {
    labels: &'a Labels,
    numbers: HashMap<LabelId, usize>,
    used: Vec<&'a Label>,
}

impl<'a> Dictionary<'a> {
    pub fn new(labels: &'a Labels) -> Self {
        Self { labels, numbers: HashMap::default(), used: Vec::new() }
    }

    /// Its place in the answer's `labels`.
    pub fn number(&mut self, id: LabelId) -> usize {
        *self.numbers.entry(id).or_insert_with(|| {
            self.used.push(self.labels.get(id));
            self.used.len() - 1
        })
    }

    pub fn finish(self) -> Value {
        let describe =
            |label: &Label| json!([label.key.0, label.name, label.library, kind_name(label.kind), label.is_inlined]);
        self.used.into_iter().map(describe).collect()
    }
}
