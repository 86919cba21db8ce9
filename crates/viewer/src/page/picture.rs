//! The flame graph as plain shapes, for viewers that run no script.

use super::markup::escape_markup;
use super::saved::Saved;
use oxperf_analysis::explore::{Label, LabelKind, Labels, Side};
use oxperf_analysis::profile::{FrameKind, Waiting};
use std::fmt::Write;

pub const WIDTH: usize = 1200;
const MARGIN: f64 = 10.0;
const ROW: usize = 17;
const TITLE_HEIGHT: usize = 40;
const LETTER_WIDTH: f64 = 7.2;
const NARROWEST: f64 = 0.3;
/// In a comparison, a smaller share of change has no colour.
const LEAST_CHANGE: f64 = 0.05;

/// A node of the tree. It is as wide as its periods on both sides together, so that what has vanished is still seen.
#[derive(Clone, Copy, Default)]
struct Bar {
    periods: [f64; 2],
    left: f64,
    /// Where its next child goes.
    free: f64,
    depth: usize,
}

impl Bar {
    fn period(&self) -> f64 {
        self.periods[0] + self.periods[1]
    }
}

/// By node. Places are in periods.
fn lay_out(Saved { downwards: tree, sides, .. }: &Saved) -> Vec<Bar> {
    let mut bars: Vec<Bar> = Vec::new();
    for node in &tree.nodes {
        let mut bar = Bar::default();
        for tally in tree.tallies_of(node) {
            bar.periods[sides[tally.part as usize] as usize] += tally.total as f64;
        }
        if let Some(parent) = bars.get_mut(node.parent) {
            bar = Bar { left: parent.free, free: parent.free, depth: parent.depth + 1, ..bar };
            parent.free += bar.period();
        }
        bars.push(bar);
    }
    bars
}

/// `web/colours.js` has the same for a light page.
fn colour_of_kind(label: &Label) -> String {
    let shade = label.key.0 % 24;
    match label.kind {
        LabelKind::Thread | LabelKind::Hidden | LabelKind::Frame(FrameKind::NoStack) => "hsl(0,0%,82%)".to_owned(),
        LabelKind::Frame(FrameKind::Marker(Waiting::Blocked)) => "hsl(212,60%,74%)".to_owned(),
        LabelKind::Frame(FrameKind::Marker(Waiting::Preempted)) => "hsl(265,60%,78%)".to_owned(),
        LabelKind::Frame(FrameKind::Kernel) => format!("hsl({},42%,68%)", 95 + shade),
        LabelKind::Frame(FrameKind::Inlined) => format!("hsl({},90%,83%)", 14 + shade),
        LabelKind::Frame(FrameKind::Native) => format!("hsl({},90%,67%)", 14 + shade),
        LabelKind::Frame(FrameKind::Jit) => format!("hsl({},50%,66%)", 162 + shade),
        LabelKind::Frame(FrameKind::Interpreted) => format!("hsl({},75%,64%)", 44 + shade / 2),
    }
}

fn colour_of_change([after, before]: [f64; 2]) -> String {
    match (after - before) / after.max(before) {
        growth if growth.abs() < LEAST_CHANGE => "hsl(0,0%,86%)".to_owned(),
        growth => format!("hsl({},85%,{:.0}%)", if growth > 0.0 { 0 } else { 220 }, 88.0 - 22.0 * growth.abs()),
    }
}

/// The end of a name says more than its scopes do.
fn shortened(label: &Label, room: usize) -> String {
    if label.name.chars().count() <= room {
        return label.name.clone();
    }
    let without_parameters = label.name.split_once('(').map_or(&*label.name, |(name, _)| name.trim_end());
    let name = if without_parameters.is_empty() { &label.name } else { without_parameters };
    match name.chars().count().checked_sub(room) {
        None | Some(0) => name.to_owned(),
        Some(excess) if name.contains("::") => std::iter::once('…').chain(name.chars().skip(excess + 1)).collect(),
        Some(_) => name.chars().take(room - 1).chain(['…']).collect(),
    }
}

/// Gives the shapes and their height.
pub fn draw(title: &str, saved: &Saved, labels: &Labels) -> (String, usize) {
    let bars = lay_out(saved);
    let is_comparison = saved.sides.contains(&Side::Base);
    let scale = (WIDTH as f64 - 2.0 * MARGIN) / bars[0].period().max(1.0);
    let drawn = bars.iter().zip(&saved.downwards.nodes).skip(1).filter(|(bar, _)| bar.period() * scale >= NARROWEST);
    let height = TITLE_HEIGHT + ROW * (drawn.clone().map(|(bar, _)| bar.depth).max().unwrap_or(0) + 1);
    let mut shapes = format!(
        "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n<text x=\"{MARGIN}\" y=\"24\" font-size=\"16\">{}</text>\n",
        escape_markup(title)
    );
    for (bar, node) in drawn {
        let label = labels.get(node.label);
        let (left, width) = (MARGIN + bar.left * scale, bar.period() * scale);
        let top = height - ROW * bar.depth - MARGIN as usize;
        let fill = if is_comparison { colour_of_change(bar.periods) } else { colour_of_kind(label) };
        let share = |side: usize| format!("{:.2}%", 100.0 * bar.periods[side] / bars[0].periods[side].max(1.0));
        let shares = if is_comparison { format!("{}, was {}", share(0), share(1)) } else { share(0) };
        _ = writeln!(
            shapes,
            r#"<rect x="{left:.1}" y="{top}" width="{:.1}" height="{}" fill="{fill}"><title>{} ({shares})</title></rect>"#,
            (width - 0.5).max(NARROWEST),
            ROW - 1,
            escape_markup(&label.name),
        );
        if let room @ 3.. = ((width - 6.0) / LETTER_WIDTH) as usize {
            let text = escape_markup(&shortened(label, room));
            _ = writeln!(shapes, r#"<text x="{:.1}" y="{}">{text}</text>"#, left + 3.0, top + 12);
        }
    }
    (shapes, height)
}
