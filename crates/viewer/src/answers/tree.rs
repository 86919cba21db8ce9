//! Trees, for the flame graph and for the table of calls.

use super::dictionary::Dictionary;
use crate::state::State;
use oxperf_analysis::explore::{Extent, LabelKey, PathHash, Slice, Tally, Tree};
use oxperf_base::Result;
use serde_json::{Value, json};

/// A page takes in so many within a tenth of a second.
const MOST_NODES: usize = 50_000;
/// Of the width. On the widest screens that is about a pixel.
const NARROWEST_PART: u64 = 3000;

/// Numbers with commas. A node is how far back its parent is, its label, its number of tallies, and those.
/// One that only passes on its parent's totals has none.
pub fn encode(tree: &Tree, dictionary: &mut Dictionary) -> String {
    let mut text = String::new();
    let mut digits = itoa::Buffer::new();
    let mut put = |number: u64| {
        text.push_str(digits.format(number));
        text.push(',');
    };
    for (index, node) in tree.nodes.iter().enumerate() {
        put((index - node.parent) as u64);
        put(if index == 0 { 0 } else { dictionary.number(node.label) as u64 });
        let passed_on =
            tree.tallies_of(&tree.nodes[node.parent]).iter().map(|tally| Tally { own: 0, ending: 0, ..*tally });
        let tallies = tree.tallies_of(node);
        let tallies = if index > 0 && passed_on.eq(tallies.iter().copied()) { &[] } else { tallies };
        put(tallies.len() as u64);
        for tally in tallies {
            for number in [tally.part.into(), tally.total, tally.own, tally.ending] {
                put(number);
            }
        }
    }
    text.pop();
    text
}

fn by_side(slice: &Slice, state: &State, extent: Extent, dictionary: &mut Dictionary) -> Value {
    let tree = slice.tree(state.direction(slice.labels), extent, MOST_NODES, |member| slice.side(member) as u32);
    json!({ "nodes": encode(&tree, dictionary) })
}

pub fn flame(slice: &Slice, state: &State, dictionary: &mut Dictionary) -> Result<Value> {
    let zoom: Vec<LabelKey> = state.hashes("zoom")?.into_iter().map(LabelKey).collect();
    Ok(by_side(slice, state, Extent::Flame { zoom: &zoom, least_part: Some(NARROWEST_PART) }, dictionary))
}

pub fn outline(slice: &Slice, state: &State, dictionary: &mut Dictionary) -> Result<Value> {
    let opened: Vec<PathHash> = state.hashes("open")?.into_iter().map(PathHash).collect();
    Ok(by_side(slice, state, Extent::Outline { opened: &opened }, dictionary))
}
