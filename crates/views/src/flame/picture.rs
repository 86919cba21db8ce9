//! The flame graph as plain shapes, for viewers that run no script.

use super::{Forest, Tree, escape_markup};
use oxperf_analysis::callgraph::Node;
use std::collections::BTreeMap;
use std::fmt::Write;

pub const WIDTH: usize = 1200;
const MARGIN: f64 = 10.0;
const ROW: usize = 17;
const TITLE_HEIGHT: usize = 40;
const LETTER_WIDTH: f64 = 7.2;
const NARROWEST: f64 = 0.3;

/// A node, how many of its steps have been taken, and whether it belongs to the base.
type Place<'a> = (&'a Node, usize, bool);

struct Bar {
    label: u32,
    left: f64,
    depth: usize,
    /// In the profile, and in the base.
    weights: [f64; 2],
}

fn weights(places: &[Place]) -> [f64; 2] {
    [false, true].map(|side| {
        places.iter().filter(|(.., is_base)| *is_base == side).map(|(node, ..)| node.total.period as f64).sum()
    })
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
        let weights = weights(&places);
        if weights[0] * scale >= NARROWEST {
            bars.push(Bar { label, left, depth, weights });
            let mut further = BTreeMap::<u32, Vec<Place>>::new();
            for (node, taken, is_base) in places {
                match node.steps.get(taken) {
                    Some(step) => further.entry(*step).or_default().push((node, taken + 1, is_base)),
                    None => node
                        .children
                        .iter()
                        .for_each(|child| further.entry(child.steps[0]).or_default().push((child, 1, is_base))),
                }
            }
            lay_out(forest, further, left, depth + 1, scale, bars);
        }
        left += weights[0] * scale;
    }
}

/// The page's script chooses the same colours.
fn colour(name: &str, kind: char, growth: Option<f64>) -> String {
    let shade = name.encode_utf16().fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into())) % 32;
    match (growth, kind) {
        (Some(growth), _) => {
            format!("hsl({},85%,{:.0}%)", if growth > 0.0 { 0 } else { 220 }, 94.0 - 34.0 * growth.abs().min(1.0))
        }
        (_, 't') => "hsl(0,0%,82%)".to_owned(),
        (_, 'w') => format!("hsl({},60%,74%)", if name == "[blocked]" { 212 } else { 275 }),
        (_, 'k') => format!("hsl({},42%,66%)", 95 + shade),
        _ => format!("hsl({},90%,{}%)", 12 + shade, if kind == 'i' { 77 } else { 64 }),
    }
}

/// Gives the shapes and their height.
pub(super) fn draw(title: &str, forest: &Forest) -> (String, usize) {
    let mut roots = BTreeMap::<u32, Vec<Place>>::new();
    for (trees, is_base) in [(&forest.trees, false), (&forest.base, true)] {
        trees.iter().for_each(|Tree { name, nodes, .. }| roots.entry(*name).or_default().push((&nodes[0], 0, is_base)));
    }
    let total: f64 = roots.values().map(|places| weights(places)[0]).sum();
    let (scale, mut bars) = ((WIDTH as f64 - 2.0 * MARGIN) / total.max(1.0), Vec::new());
    lay_out(forest, roots, MARGIN, 1, scale, &mut bars);
    let height = TITLE_HEIGHT + ROW * (bars.iter().map(|bar| bar.depth).max().unwrap_or(0) + 1);
    let mut shapes = format!(
        "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n<text x=\"{MARGIN}\" y=\"24\" font-size=\"16\">{}</text>\n",
        escape_markup(title)
    );
    for Bar { label, left, depth, weights: [weight, base] } in bars {
        let (name, width, top) =
            (&forest.labels.texts[label as usize], weight * scale, height - ROW * depth - MARGIN as usize);
        let fill =
            colour(name, forest.kinds[&label], (!forest.base.is_empty()).then(|| (weight - base) / weight.max(base)));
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
