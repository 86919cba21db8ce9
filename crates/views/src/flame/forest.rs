//! The stacks of a flame graph, as one tree for each thread and event.

use crate::labels::Labels;
use oxperf_analysis::parallel;
use oxperf_analysis::profile::{Context, FrameKind, Measure, Profile, Waiting};
use oxperf_analysis::query::callgraph::{Builder, Node, Order, Threshold};
use oxperf_analysis::query::histogram::Occurrence;
use oxperf_base::Tid;
use oxperf_format::metadata::EventIndex;
use std::collections::{BTreeMap, BTreeSet};

/// Up to this many frames in distinct stacks the page holds them all.
const MOST_FRAMES: usize = 4_000_000;
/// Beyond, it leaves out the frames that are less than this share of the whole: a thirtieth of a pixel.
pub const LEAST_SHARE: f64 = 2e-5;
/// Beyond this many threads, those of one name are offered only together.
const MOST_THREADS: usize = 64;

/// What a bar is coloured by. Where frames of several kinds have one name, the last of these counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum BarKind {
    Inlined,
    Kernel,
    User,
    Thread,
    Blocked,
    Preempted,
    NoStack,
}

impl BarKind {
    fn of(kind: FrameKind) -> Self {
        match kind {
            FrameKind::Native | FrameKind::Jit | FrameKind::Interpreted => Self::User,
            FrameKind::NoStack => Self::NoStack,
            FrameKind::Inlined => Self::Inlined,
            FrameKind::Kernel => Self::Kernel,
            FrameKind::Marker(Waiting::Blocked) => Self::Blocked,
            FrameKind::Marker(Waiting::Preempted) => Self::Preempted,
        }
    }

    /// What the page's script knows it by.
    pub fn letter(self) -> char {
        match self {
            Self::Inlined => 'i',
            Self::Kernel => 'k',
            Self::User => 'u',
            Self::Thread => 't',
            Self::NoStack => 'n',
            Self::Blocked => 'b',
            Self::Preempted => 'p',
        }
    }
}

/// The stacks of one thread, or of all with one name, for one event. Its steps are labels.
pub struct Tree {
    /// The label of its thread's name.
    pub name: u32,
    pub tid: Option<Tid>,
    pub from_root: Node,
    pub from_leaves: Node,
}

/// All that a flame graph draws.
#[derive(Default)]
pub struct Forest {
    pub labels: Labels,
    /// By label.
    pub kinds: BTreeMap<u32, BarKind>,
    pub trees: Vec<Tree>,
    /// Those of the recording that it is compared with.
    pub base: Vec<Tree>,
    /// Whether the narrowest frames are left out.
    pub is_pruned: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ThreadKey<'a> {
    name: &'a str,
    tid: Option<Tid>,
}

/// The sums of each tree, in the order of the threads' names.
fn group_sums<'a>(profile: &'a Profile, events: &[EventIndex]) -> Vec<(ThreadKey<'a>, EventIndex, Vec<Occurrence>)> {
    let tells_threads =
        profile.contexts.iter().map(|context| context.tid).collect::<BTreeSet<_>>().len() <= MOST_THREADS;
    let key_of = |context: &'a Context| ThreadKey { name: &context.comm, tid: tells_threads.then_some(context.tid) };
    let threads: Vec<ThreadKey> = profile.contexts.iter().map(key_of).collect::<BTreeSet<_>>().into_iter().collect();
    let position_of = |context| threads.partition_point(|thread| *thread < key_of(context));
    let by_context: Vec<usize> = profile.contexts.iter().map(position_of).collect();
    let mut groups = BTreeMap::<(usize, EventIndex), Vec<Occurrence>>::new();
    for (id, sum) in profile.identified_sums_of(events) {
        groups.entry((by_context[sum.context.index()], sum.event)).or_default().push(Occurrence::as_leaf(id));
    }
    groups.into_iter().map(|((thread, event), sums)| (threads[thread], event, sums)).collect()
}

/// Ends every stack of a tree with one more frame.
fn add_leaves(node: &mut Node, label: u32) {
    for child in &mut node.children {
        add_leaves(child, label);
    }
    if node.own.samples > 0 {
        let weight = std::mem::take(&mut node.own);
        node.children.push(Node { steps: vec![label], total: weight, own: weight, children: Vec::new() });
    }
}

impl Forest {
    fn label(&mut self, text: &str, kind: BarKind) -> u32 {
        let label = self.labels.number(text);
        self.kinds.entry(label).or_insert(kind);
        label
    }

    /// The trees of a profile, with this forest's labels.
    pub fn build_trees(&mut self, profile: &Profile, measure: &Measure, threads: usize) -> Vec<Tree> {
        let classes = self.labels.of_functions(profile);
        for (frame, label) in profile.frame_ids().zip(&classes) {
            let kind = BarKind::of(profile.function(frame).kind());
            let known = self.kinds.entry(*label).or_insert(kind);
            *known = kind.max(*known);
        }
        let mut least_period = 0.0;
        if profile.has_more_frames(&measure.events, MOST_FRAMES) {
            least_period = profile.total(&measure.events).period as f64 * LEAST_SHARE;
            self.is_pruned = true;
        }
        let groups = group_sums(profile, &measure.events);
        let jobs: Vec<_> =
            groups.iter().flat_map(|(.., sums)| [(Order::Caller, sums), (Order::Callee, sums)]).collect();
        let nodes = parallel::map(threads, jobs, |(order, sums)| {
            Builder { profile, classes: &classes, order, threshold: Threshold::Absolute(least_period) }.build(sums)
        });
        let mut nodes = nodes.into_iter();
        let mut trees = Vec::new();
        for (thread, event, _) in groups {
            let mut from_root = nodes.next().unwrap_or_default();
            let mut from_leaves = nodes.next().unwrap_or_default();
            if let Some(waiting) = profile.waiting(event) {
                let marker = self.label(waiting.label(), BarKind::of(FrameKind::Marker(waiting)));
                add_leaves(&mut from_root, marker);
                from_leaves.steps.push(marker);
            }
            // The mark keeps a thread apart from a function of the same name.
            let name = self.label(&format!("{}\u{200b}", thread.name), BarKind::Thread);
            trees.push(Tree { name, tid: thread.tid, from_root, from_leaves });
        }
        trees
    }
}
