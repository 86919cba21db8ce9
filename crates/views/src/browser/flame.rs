//! The browser's flame view, which hangs from the root.

use super::list::draw_line;
use super::shown::Shown;
use super::terminal::Key;
use crate::amounts;
use crate::labels::Labels;
use oxperf_analysis::profile::FrameId;
use oxperf_analysis::query::callgraph::{Builder, Node, Order, Threshold};
use oxperf_analysis::query::histogram::Occurrence;
use oxperf_format::heap::HeapEvent;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};

/// Bars under this share of the whole are left out.
const LEAST_SHARE: f64 = 0.0002;

struct Bar {
    name: String,
    /// One of its frames.
    frame: Option<FrameId>,
    /// In periods, from the root's left edge.
    left: u64,
    period: u64,
    depth: usize,
    parent: usize,
}

/// The bars of a flame graph, with a cursor and a zoom.
pub struct Flame {
    /// Each is followed by all that it calls.
    bars: Vec<Bar>,
    cursor: usize,
    zoom: usize,
}

impl Flame {
    pub fn new(shown: &Shown) -> Self {
        let (profile, grouper) = (&shown.profile, shown.grouper());
        let mut labels = Labels::default();
        let classes = labels.of_functions(profile);
        let mut occurrences = Vec::new();
        let mut period = 0.0;
        for (id, sum) in profile.identified_sums_of(shown.events()).filter(|(_, sum)| grouper.shows(sum)) {
            occurrences.push(Occurrence::as_leaf(id));
            period += sum.weight.period as f64;
        }
        let threshold = Threshold::Absolute(period * LEAST_SHARE);
        let root = Builder { profile, classes: &classes, order: Order::Caller, threshold }.build(&occurrences);
        let frames: foldhash::HashMap<u32, FrameId> = classes.iter().copied().zip(profile.frame_ids()).collect();
        let all = Bar { name: "all".to_owned(), frame: None, left: 0, period: root.total.period, depth: 0, parent: 0 };
        let mut flame = Self { bars: vec![all], cursor: 0, zoom: 0 };
        flame.add_children(&root, &|class| (labels.texts[class as usize].clone(), frames[&class]));
        flame
    }

    /// For the node whose last bar has just been added. `describe` gives a step's name and one of its frames.
    fn add_children(&mut self, node: &Node, describe: &dyn Fn(u32) -> (String, FrameId)) {
        let fork = self.bars.len() - 1;
        let mut left = self.bars[fork].left;
        for child in &node.children {
            for (index, (name, frame)) in child.steps.iter().map(|step| describe(*step)).enumerate() {
                let parent = if index == 0 { fork } else { self.bars.len() - 1 };
                self.bars.push(Bar {
                    name,
                    frame: Some(frame),
                    left,
                    period: child.total.period,
                    depth: self.bars[parent].depth + 1,
                    parent,
                });
            }
            self.add_children(child, describe);
            left = left.saturating_add(child.total.period);
        }
    }

    pub fn selected_frame(&self) -> Option<FrameId> {
        self.bars[self.cursor].frame
    }

    fn is_in_zoom(&self, bar: &Bar) -> bool {
        let zoom = &self.bars[self.zoom];
        bar.left < zoom.left.saturating_add(zoom.period) && zoom.left < bar.left.saturating_add(bar.period)
    }

    pub fn press(&mut self, key: Key) {
        let is_beside = |index: &usize| {
            self.bars[*index].depth == self.bars[self.cursor].depth && self.is_in_zoom(&self.bars[*index])
        };
        let is_below = |index: &usize| self.bars[*index].parent == self.cursor && self.is_in_zoom(&self.bars[*index]);
        let next = match key {
            Key::Up => Some(self.bars[self.cursor].parent),
            Key::Down => (self.cursor + 1..self.bars.len()).find(is_below),
            Key::Left => (0..self.cursor).rfind(is_beside),
            Key::Right => (self.cursor + 1..self.bars.len()).find(is_beside),
            Key::Home => Some(0),
            _ => None,
        };
        self.cursor = next.unwrap_or(self.cursor);
        if matches!(key, Key::Enter | Key::Home) {
            self.zoom = self.cursor;
        }
    }

    pub fn describe_selection(&self, heap: Option<HeapEvent>) -> String {
        let bar = &self.bars[self.cursor];
        let amount = heap.map_or(String::new(), |heap| format!(" ({})", amounts::amount(heap, bar.period)));
        format!("{:.2}%{amount} {}", 100.0 * bar.period as f64 / self.bars[0].period.max(1) as f64, bar.name)
    }

    pub fn draw(&self, search: &str, area: Rect, buffer: &mut Buffer) {
        const WARM: [u8; 6] = [202, 208, 214, 220, 209, 215];
        const FOUND: u8 = 177;
        let zoom = &self.bars[self.zoom];
        let height = usize::from(area.height);
        let top = self.bars[self.cursor].depth.saturating_sub(height * 2 / 3);
        let column = |period: u64| {
            (period.saturating_sub(zoom.left).min(zoom.period) as f64 / zoom.period.max(1) as f64
                * f64::from(area.width))
            .round() as u16
        };
        for (index, bar) in self.bars.iter().enumerate().filter(|(_, bar)| (top..top + height).contains(&bar.depth)) {
            let (left, right) = (column(bar.left), column(bar.left.saturating_add(bar.period)));
            let is_found = !search.is_empty() && bar.name.to_lowercase().contains(&search.to_lowercase());
            let colour =
                if is_found { FOUND } else { WARM[bar.name.bytes().map(usize::from).sum::<usize>() % WARM.len()] };
            let style = Style::new().fg(Color::Black).bg(Color::Indexed(colour));
            let place = Rect::new(area.x + left, area.y + (bar.depth - top) as u16, right - left, 1);
            draw_line(
                &format!("|{}", bar.name),
                if index == self.cursor { Style::new().reversed().bold() } else { style },
                place,
                buffer,
            );
        }
    }
}
