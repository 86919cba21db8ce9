//! What a page has within it, in place of a server.
//!
//! Its trees and its functions have figures for each thread, so that the page can add up any choice of them. Functions
//! are counted apart from the trees, which may lack their narrowest nodes.

use crate::answers::dictionary::Dictionary;
use crate::answers::overview::{MOST_OFFERED, overview};
use crate::answers::scope::{scope, usual_period};
use crate::answers::{answer, tree};
use crate::session::Session;
use crate::state::State;
use oxperf_analysis::explore::{Direction, Extent, GroupKey, LabelId, Member, Side, Slice, Tree};
use oxperf_analysis::profile::Estimate;
use oxperf_base::{Result, Tid};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// Of each of the two trees.
const MOST_NODES: usize = 300_000;
/// Up to so many distinct stacks, a page is worth its size with all of them.
const MOST_WHOLE_STACKS: usize = 100_000;
/// Beyond, it leaves out the nodes with less than this part of the whole: a thirtieth of a pixel.
const NARROWEST_PART: u64 = 50_000;

/// Threads whose figures are kept together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    side: Side,
    /// `None` where there are too many names to offer.
    name: Option<LabelId>,
    /// The same for threads.
    tid: Option<Tid>,
}

fn divide(slice: &Slice) -> BTreeMap<Part, Vec<Member>> {
    let thread_of = |member: Member| {
        let side = slice.side(member);
        let tid = slice.recordings[side as usize].profile().context(&slice.sum(member)).tid;
        Part { side, name: Some(slice.thread_name(member)), tid: Some(tid) }
    };
    let mut threads = BTreeMap::<Part, Vec<Member>>::new();
    for alike in slice.members.chunk_by(|a, b| thread_of(*a) == thread_of(*b)) {
        threads.entry(thread_of(alike[0])).or_default().extend(alike);
    }
    let tells_threads = threads.len() <= MOST_OFFERED && !slice.is_comparison();
    let tells_names = threads.keys().map(|thread| thread.name).collect::<BTreeSet<_>>().len() <= MOST_OFFERED;
    let mut parts = BTreeMap::<Part, Vec<Member>>::new();
    for (Part { side, name, tid }, members) in threads {
        let part = Part { side, name: name.filter(|_| tells_names), tid: tid.filter(|_| tells_threads) };
        parts.entry(part).or_default().extend(members);
    }
    parts
}

/// A function is its label, its self, its total and its samples.
fn describe_part(part: Part, members: &[Member], slice: &Slice, dictionary: &mut Dictionary) -> Value {
    let mut functions = Vec::new();
    for row in slice.functions_of(members) {
        if let GroupKey::Label(id) = row.key {
            let amounts = row.amounts[part.side as usize];
            functions.extend([dictionary.number(id) as u64, amounts.own.period, amounts.total, amounts.own.samples]);
        }
    }
    let mut described = json!({
        "side": part.side as u8,
        "name": part.name.map(|name| &slice.labels.get(name).name),
        "tid": part.tid.map(Tid::signed),
        "samples": members.iter().map(|member| slice.sum(*member).weight.samples).sum::<u64>(),
        "functions": functions,
    });
    if let Some(estimate) = slice.estimate(members) {
        described["margin"] = estimate.margin().into();
    }
    described
}

/// The questions that a state's view asks, and that a page cannot answer from its trees and functions.
fn fixed_questions(state: &State, has_times: bool) -> Vec<&'static str> {
    let of_view = match (state.text("view"), state.text("by")) {
        (Some("table"), Some("library" | "file" | "thread")) => Some("table"),
        (view, _) => ["order", "calls", "code", "waits"].into_iter().find(|question| view == Some(question)),
    };
    let of_timeline = [has_times.then_some("timeline"), (has_times && state.is_on("heat")).then_some("heat")];
    of_timeline.into_iter().chain([of_view]).flatten().collect()
}

pub struct Saved {
    pub data: Value,
    /// The tree from the roots.
    pub downwards: Tree,
    /// By the part of a tally.
    pub sides: Vec<Side>,
    /// By side: what shares are of.
    pub totals: [u64; 2],
    /// See [`usual_period`].
    pub usual_period: u64,
    /// For a heap: the name of the measure, and what is chosen of it.
    pub heap: Option<(String, Estimate)>,
}

impl Saved {
    pub fn new(session: &mut Session, state: &State) -> Result<Self> {
        let mut overview = overview(session);
        overview["firstState"] = state.without(&["columns", "first"]).encode().into();
        let mut answers = json!({});
        for question in fixed_questions(state, !session.explorer.recordings[0].table.span.is_empty()) {
            let answered = answer(session, question, &state.without(&["search"]));
            answers[question] = answered.unwrap_or_else(|error| json!({ "error": error.to_string() }));
        }

        let query = state.query(&session.explorer)?;
        let slice = session.explorer.slice(&query)?;
        let parts = divide(&slice);
        let mut part_of = vec![0; slice.members.last().map_or(0, |last| last.index() + 1)];
        for (members, number) in parts.values().zip(0..) {
            for member in members {
                part_of[member.index()] = number;
            }
        }
        let extent = Extent::Flame {
            zoom: &[],
            least_part: (slice.members.len() > MOST_WHOLE_STACKS).then_some(NARROWEST_PART),
        };
        let directions = [state.downwards(slice.labels), Direction::BottomUp];
        let [downwards, upwards] =
            directions.map(|direction| slice.tree(direction, extent, MOST_NODES, |member| part_of[member.index()]));

        let mut dictionary = Dictionary::new(slice.labels);
        let described = parts.iter().map(|(part, members)| describe_part(*part, members, &slice, &mut dictionary));
        let described = Value::from_iter(described);
        let data = json!({
            "overview": overview,
            "answers": answers,
            "parts": described,
            "downwards": tree::encode(&downwards, &mut dictionary),
            "upwards": tree::encode(&upwards, &mut dictionary),
            "isWhole": downwards.is_whole,
            "scope": scope(&slice, state, &session.flags, &mut dictionary),
            "labels": dictionary.finish(),
        });
        Ok(Self {
            data,
            downwards,
            totals: slice.totals.map(|total| total.period),
            usual_period: usual_period(&slice),
            heap: slice.estimate(slice.members).map(|estimate| (slice.measure.name.clone(), estimate)),
            sides: parts.keys().map(|part| part.side).collect(),
        })
    }
}
