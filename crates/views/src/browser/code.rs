//! The browser's screen for one annotated function.

use super::list::{List, heat};
use super::terminal::Key;
use crate::annotate::{self, Annotate, CodeLine, Content};
use oxperf_analysis::query::annotate::Annotation;
use oxperf_analysis::sums::Weight;
use oxperf_format::heap::HeapEvent;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};

/// A function's source or instructions, with a cursor.
pub struct Code {
    pub annotation: Annotation,
    view: Annotate,
    /// All samples of the event.
    of_event: Weight,
    heap: Option<HeapEvent>,
    lines: Vec<CodeLine>,
    list: List,
}

impl Code {
    pub fn new(annotation: Annotation, view: Annotate, of_event: Weight, heap: Option<HeapEvent>) -> Self {
        let mut code = Self { annotation, view, of_event, heap, lines: Vec::new(), list: List::default() };
        code.show(view.content);
        code
    }

    fn show(&mut self, content: Content) {
        self.view.content = content;
        self.lines = annotate::lines(&self.annotation, &self.view);
        self.list.go_to(self.by_heat().first().copied().unwrap_or(0));
    }

    /// The lines that have samples, the hottest first.
    fn by_heat(&self) -> Vec<usize> {
        let period = |index: &usize| self.lines[*index].weight.map_or(0, |weight| weight.period);
        let mut hot: Vec<usize> = (0..self.lines.len()).filter(|index| period(index) > 0).collect();
        hot.sort_by_key(|index| std::cmp::Reverse(period(index)));
        hot
    }

    fn jump_target(&self) -> Option<usize> {
        let target = self.lines.get(self.list.cursor)?.jump?;
        self.lines.iter().position(|line| line.address() == Some(target))
    }

    pub fn find_next(&mut self, search: &str) {
        let mut order = (self.list.cursor + 1..self.lines.len()).chain(0..self.list.cursor);
        if let Some(found) = order.find(|index| self.lines[*index].text.contains(search)) {
            self.list.go_to(found);
        }
    }

    pub fn press(&mut self, key: Key) {
        let toggled = |content| if self.view.content == content { Content::Mixed } else { content };
        let hot = self.by_heat();
        let rank = hot.iter().position(|index| *index == self.list.cursor);
        let next = match key {
            Key::Char('s') => return self.show(toggled(Content::Assembly)),
            Key::Char('S') => return self.show(toggled(Content::Source)),
            Key::Char('H') => hot.first().copied(),
            Key::Tab => hot.get(rank.map_or(0, |rank| (rank + 1) % hot.len())).copied(),
            Key::BackTab => hot.get(rank.map_or(0, |rank| (rank + hot.len() - 1) % hot.len())).copied(),
            Key::Enter | Key::Right => self.jump_target(),
            _ => return self.list.navigate(key, self.lines.len()),
        };
        if let Some(index) = next {
            self.list.go_to(index);
        }
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) {
        let cursor = self.list.cursor;
        let target = self.jump_target();
        let line = |index: usize| {
            let line = &self.lines[index];
            let percent =
                line.weight.map(|weight| self.view.shares.percent(weight, self.annotation.total, self.of_event));
            let arrow = match target {
                Some(target) if index == target => '→',
                Some(target) if (cursor.min(target)..=cursor.max(target)).contains(&index) => '│',
                _ => line.jump.zip(line.address()).map_or(' ', |(to, from)| if to > from { '↓' } else { '↑' }),
            };
            let figure =
                percent.filter(|percent| *percent > 0.0).map_or(String::new(), |percent| format!("{percent:.2}"));
            let amount = line.amount_cell(self.heap);
            (format!("{amount}{figure:>7} {arrow} {}", line.text), percent.map_or(Style::new().fg(Color::Cyan), heat))
        };
        self.list.draw(self.lines.len(), line, area, buffer);
    }
}
