//! A cursor in a list that may be far longer than the screen, and how heat looks.

use super::terminal::Key;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};

/// Which line is selected, and which part of the list is on the screen.
#[derive(Default)]
pub struct List {
    pub cursor: usize,
    top: usize,
    height: usize,
    /// The columns that are scrolled off to the left.
    pub shift: usize,
}

/// perf's colours: red from 5%, and green from 0.5%.
pub fn heat(percent: f64) -> Style {
    match percent {
        5.0.. => Style::new().fg(Color::Red),
        0.5.. => Style::new().fg(Color::Green),
        _ => Style::new(),
    }
}

impl List {
    pub fn navigate(&mut self, key: Key, length: usize) {
        const SIDEWAYS: usize = 16;
        match key {
            Key::Up => self.cursor = self.cursor.saturating_sub(1),
            Key::Down => self.cursor += 1,
            Key::PageUp => self.cursor = self.cursor.saturating_sub(self.height),
            Key::PageDown | Key::Char(' ') => self.cursor += self.height,
            Key::Home => self.cursor = 0,
            Key::End => self.cursor = length,
            Key::Char('>') => self.shift += SIDEWAYS,
            Key::Char('<') => self.shift = self.shift.saturating_sub(SIDEWAYS),
            _ => {}
        }
        self.cursor = self.cursor.min(length.saturating_sub(1));
    }

    /// Puts the cursor there, with some of what comes before it in sight.
    pub fn go_to(&mut self, index: usize) {
        const LINES_ABOVE: usize = 8;
        self.cursor = index;
        self.top = index.saturating_sub(LINES_ABOVE);
    }

    pub fn shifted(&self, text: &str) -> String {
        text.chars().skip(self.shift).collect()
    }

    /// `line` is asked only for the lines that are in sight.
    pub fn draw(&mut self, length: usize, line: impl Fn(usize) -> (String, Style), area: Rect, buffer: &mut Buffer) {
        self.height = usize::from(area.height).max(1);
        self.cursor = self.cursor.min(length.saturating_sub(1));
        self.top = self
            .top
            .min(length.saturating_sub(self.height))
            .clamp((self.cursor + 1).saturating_sub(self.height), self.cursor);
        for (index, row) in (self.top..length).zip(area.rows()) {
            let (text, style) = line(index);
            draw_line(&self.shifted(&text), if index == self.cursor { style.reversed() } else { style }, row, buffer);
        }
    }
}

pub fn draw_line(text: &str, style: Style, area: Rect, buffer: &mut Buffer) {
    if !area.is_empty() {
        buffer.set_style(area, style);
        buffer.set_stringn(area.x, area.y, text, area.width.into(), style);
    }
}
