//! The flame graph as plain shapes, for viewers that run no script.

use super::forest::{BarKind, Forest};
use super::markup::escape_markup;
use oxperf_analysis::query::callgraph::Node;
use std::collections::BTreeMap;
use std::fmt::Write;

pub const WIDTH: usize = 1200;
const MARGIN: f64 = 10.0;
const ROW: usize = 17;
const TITLE_HEIGHT: usize = 40;
const LETTER_WIDTH: f64 = 7.2;
const NARROWEST: f64 = 0.3;

/// How far a bar has got in one tree.
#[derive(Clone, Copy)]
struct Place<'a> {
    node: &'a Node,
    /// How many of the node's steps have been taken.
    taken: usize,
    is_base: bool,
}

struct Bar {
    label: u32,
    left: f64,
    depth: usize,
    weight: f64,
    base_weight: f64,
}

fn weight_of(places: &[Place], is_base: bool) -> f64 {
    places.iter().filter(|place| place.is_base == is_base).map(|place| place.node.total.period as f64).sum()
}

/// The places one step further on, by the label of that step.
fn next_steps<'a>(places: &[Place<'a>]) -> BTreeMap<u32, Vec<Place<'a>>> {
    let mut next = BTreeMap::<u32, Vec<Place>>::new();
    for place in places {
        if let Some(step) = place.node.steps.get(place.taken) {
            next.entry(*step).or_default().push(Place { taken: place.taken + 1, ..*place });
            continue;
        }
        for node in &place.node.children {
            next.entry(node.steps[0]).or_default().push(Place { node, taken: 1, ..*place });
        }
    }
    next
}

fn lay_out(
    forest: &Forest,
    branches: BTreeMap<u32, Vec<Place>>,
    mut left: f64,
    depth: usize,
    scale: f64,
    bars: &mut Vec<Bar>,
) {
    let mut branches: Vec<_> = branches.into_iter().collect();
    branches.sort_by_key(|(label, _)| &forest.labels.texts[*label as usize]);
    for (label, places) in branches {
        let weight = weight_of(&places, false);
        if weight * scale >= NARROWEST {
            bars.push(Bar { label, left, depth, weight, base_weight: weight_of(&places, true) });
            lay_out(forest, next_steps(&places), left, depth + 1, scale, bars);
        }
        left += weight * scale;
    }
}

/// The page's script chooses the same colours.
fn colour(name: &str, kind: BarKind, growth: Option<f64>) -> String {
    let shade = name.encode_utf16().fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into())) % 32;
    match (growth, kind) {
        (Some(growth), _) => {
            format!("hsl({},85%,{:.0}%)", if growth > 0.0 { 0 } else { 220 }, 94.0 - 34.0 * growth.abs().min(1.0))
        }
        (_, BarKind::Thread | BarKind::NoStack) => "hsl(0,0%,82%)".to_owned(),
        (_, BarKind::Blocked) => "hsl(212,60%,74%)".to_owned(),
        (_, BarKind::Preempted) => "hsl(275,60%,74%)".to_owned(),
        (_, BarKind::Kernel) => format!("hsl({},42%,66%)", 95 + shade),
        (_, BarKind::Inlined) => format!("hsl({},90%,77%)", 12 + shade),
        (_, BarKind::User) => format!("hsl({},90%,64%)", 12 + shade),
    }
}

/// Gives the shapes and their height.
pub(super) fn draw(title: &str, forest: &Forest) -> (String, usize) {
    let mut roots = BTreeMap::<u32, Vec<Place>>::new();
    for (trees, is_base) in [(&forest.trees, false), (&forest.base, true)] {
        for tree in trees {
            roots.entry(tree.name).or_default().push(Place { node: &tree.from_root, taken: 0, is_base });
        }
    }
    let total: f64 = roots.values().map(|places| weight_of(places, false)).sum();
    let scale = (WIDTH as f64 - 2.0 * MARGIN) / total.max(1.0);
    let mut bars = Vec::new();
    lay_out(forest, roots, MARGIN, 1, scale, &mut bars);
    let height = TITLE_HEIGHT + ROW * (bars.iter().map(|bar| bar.depth).max().unwrap_or(0) + 1);
    let mut shapes = format!(
        "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n<text x=\"{MARGIN}\" y=\"24\" font-size=\"16\">{}</text>\n",
        escape_markup(title)
    );
    for Bar { label, left, depth, weight, base_weight } in bars {
        let name = &forest.labels.texts[label as usize];
        let width = weight * scale;
        let top = height - ROW * depth - MARGIN as usize;
        let growth = (!forest.base.is_empty()).then(|| (weight - base_weight) / weight.max(base_weight));
        let fill = colour(name, forest.kinds[&label], growth);
        let tip = format!("{} ({:.2}%)", escape_markup(name), 100.0 * weight / total);
        _ = writeln!(
            shapes,
            r#"<rect x="{left:.1}" y="{top}" width="{:.1}" height="{}" fill="{fill}"><title>{tip}</title></rect>"#,
            (width - 0.5).max(NARROWEST),
            ROW - 1
        );
        let room = ((width - 6.0) / LETTER_WIDTH) as usize;
        if room >= 3 {
            let text = if name.chars().count() <= room {
                name.clone()
            } else {
                name.chars().take(room - 1).chain(['…']).collect()
            };
            _ = writeln!(shapes, r#"<text x="{:.1}" y="{}">{}</text>"#, left + 3.0, top + 12, escape_markup(&text));
        }
    }
    (shapes, height)
}
