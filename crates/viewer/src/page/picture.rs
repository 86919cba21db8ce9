//! The flame graph as plain shapes, for viewers that run no script.

use super::markup::escape_markup;
use super::saved::Saved;
use crate::answers::dictionary::kind_name;
use crate::session::Session;
use oxperf_analysis::explore::{LabelKind, Side};
use oxperf_analysis::profile::{FrameKind, Waiting};
use oxperf_base::text::printable;
use oxperf_views::amounts;
use std::collections::BTreeMap;
use std::fmt::Write;

pub const WIDTH: usize = 1200;
const MARGIN: f64 = 10.0;
const ROW: usize = 17;
const TITLE_HEIGHT: usize = 56;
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
fn colour_of_kind(kind: LabelKind, key: u32) -> String {
    let shade = key % 24;
    match kind {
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

/// As `Units.growth` in `web/format.js`.
fn growth([after, before]: [f64; 2], usual_period: u64) -> f64 {
    let least = (after.max(before) * LEAST_CHANGE).max(2.0 * ((after + before) * usual_period as f64).sqrt());
    if (after - before).abs() <= least { 0.0 } else { (after - before) / after.max(before) }
}

fn colour_of_growth(growth: f64) -> String {
    match growth {
        0.0 => "hsl(0,0%,86%)".to_owned(),
        _ => format!("hsl({},85%,{:.0}%)", if growth > 0.0 { 0 } else { 220 }, 88.0 - 22.0 * growth.abs()),
    }
}

/// Without its return type, its scopes, and all that is in brackets.
fn own_name(name: &str) -> String {
    let mut depth = 0u32;
    let mut bare = String::new();
    for letter in name.chars() {
        match letter {
            '<' | '(' => depth += 1,
            '>' | ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => bare.push(letter),
            _ => {}
        }
    }
    let last = bare.rsplit("::").find(|part| !part.starts_with('{')).unwrap_or_default();
    let mut words = last.split(" [").next().unwrap_or_default().split_whitespace();
    words.rfind(|word| *word != "const").filter(|_| !name.starts_with('[')).unwrap_or(name).to_owned()
}

fn shortened(name: &str, room: usize) -> String {
    let own = own_name(name);
    let fitting = [name, &own].into_iter().find(|name| name.chars().count() <= room);
    fitting.map_or_else(|| own.chars().take(room - 1).chain(['…']).collect(), str::to_owned)
}

fn describe_share(period: f64, side: usize, saved: &Saved) -> String {
    let share = format!("{:.2}%", 100.0 * period / saved.totals[side].max(1) as f64);
    match &saved.heap {
        Some((_, estimate)) => format!("{}, {share}", amounts::amount(estimate.event, period as u64)),
        None => share,
    }
}

/// Of colours and their meanings, in a line below the title.
fn draw_legend(entries: Vec<(String, String)>, shapes: &mut String) {
    let mut left = MARGIN;
    for (fill, text) in entries {
        _ = writeln!(shapes, r#"<rect x="{left:.1}" y="35" width="10" height="10" fill="{fill}"/>"#);
        _ = writeln!(shapes, r#"<text x="{:.1}" y="44">{}</text>"#, left + 14.0, escape_markup(&text));
        left += 30.0 + LETTER_WIDTH * text.chars().count() as f64;
    }
}

/// Gives the shapes and their height.
pub fn draw(Session { title, explorer, flags, .. }: &Session, saved: &Saved) -> (String, usize) {
    let labels = &explorer.labels;
    let title = [title.clone(), printable(&flags.join(" ")).into_owned()].join(" ");
    let title = match &saved.heap {
        Some((name, estimate)) => format!("{}: {name}, {}", title.trim_end(), amounts::with_margin(estimate)),
        None => title,
    };
    let bars = lay_out(saved);
    let base = explorer.recordings.get(Side::Base as usize);
    let is_comparison = base.is_some();
    let scale = (WIDTH as f64 - 2.0 * MARGIN) / bars[0].period().max(1.0);
    let drawn = bars.iter().zip(&saved.downwards.nodes).skip(1).filter(|(bar, _)| bar.period() * scale >= NARROWEST);
    let height = TITLE_HEIGHT + ROW * (drawn.clone().map(|(bar, _)| bar.depth).max().unwrap_or(0) + 1);
    let mut shapes = format!(
        "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n<text x=\"{MARGIN}\" y=\"24\" \
         font-size=\"16\">{}</text>\n",
        escape_markup(title.trim_end())
    );
    let legend = match base {
        Some(base) => {
            let meanings =
                [format!("grew since {}", printable(&base.name)), "unchanged".to_owned(), "shrank".to_owned()];
            [1.0, 0.0, -1.0].map(colour_of_growth).into_iter().zip(meanings).collect()
        }
        None => {
            let kinds = drawn.clone().map(|(_, node)| labels.get(node.label).kind);
            let by_name: BTreeMap<&str, LabelKind> = kinds.map(|kind| (kind_name(kind), kind)).collect();
            by_name.into_iter().map(|(name, kind)| (colour_of_kind(kind, 12), name.to_owned())).collect()
        }
    };
    draw_legend(legend, &mut shapes);
    for (bar, node) in drawn {
        let label = labels.get(node.label);
        let (left, width) = (MARGIN + bar.left * scale, bar.period() * scale);
        let top = height - ROW * bar.depth - MARGIN as usize;
        let fill = if is_comparison {
            colour_of_growth(growth(bar.periods, saved.usual_period))
        } else {
            colour_of_kind(label.kind, label.key.0)
        };
        let share = |side: usize| describe_share(bar.periods[side], side, saved);
        let shares = if is_comparison { format!("{}, was {}", share(0), share(1)) } else { share(0) };
        _ = writeln!(
            shapes,
            "<rect x=\"{left:.1}\" y=\"{top}\" width=\"{:.1}\" height=\"{}\" fill=\"{fill}\">\
             <title>{} ({shares})</title></rect>",
            (width - 0.5).max(NARROWEST),
            ROW - 1,
            escape_markup(&label.name),
        );
        if let room @ 3.. = ((width - 6.0) / LETTER_WIDTH) as usize {
            let text = escape_markup(&shortened(&label.name, room));
            _ = writeln!(shapes, r#"<text x="{:.1}" y="{}">{text}</text>"#, left + 3.0, top + 12);
        }
    }
    (shapes, height)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_bar_keeps_the_name_of_its_function() {
        for (name, own) in [
            ("regex_automata::hybrid::search::find_fwd", "find_fwd"),
            ("std::vector<int>::iterator std::partition<a::b>(c::d, int) const [clone .isra.0]", "partition"),
            ("void sorted<int>(int) (inlined)", "sorted"),
            ("<a::B as c::D>::next::{{closure}}", "next"),
        ] {
            assert_eq!(shortened(name, 12), own);
        }
        assert_eq!(shortened("[libsomething.so] 0x1234", 8), "[libsom…");
    }

    #[test]
    fn what_sampling_explains_has_not_grown() {
        assert_eq!(
            [[13.0, 10.0], [1300.0, 1000.0], [0.0, 50.0]].map(|periods| growth(periods, 1)),
            [0.0, 3.0 / 13.0, -1.0]
        );
        assert_eq!(growth([103e4, 100e4], 1), 0.0);
    }
}
