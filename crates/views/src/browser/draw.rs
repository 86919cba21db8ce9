//! The title and the footer, and the screen between them.

use super::list::draw_line;
use super::state::{Browser, HELP, Prompt, Question, Screen};
use super::terminal::Terminal;
use crate::amounts;
use crate::report::count_of_samples;
use oxperf_analysis::query::callgraph::Order;
use oxperf_base::text::printable;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::Span;

/// Breaks text into lines of at most `width` cells: between words, and inside one that is longer than a line.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let cells = |text: &str| Span::raw(text).width();
    let mut lines = Vec::new();
    let mut line = String::new();
    for word in text.split_inclusive(' ') {
        if !line.is_empty() && cells(&line) + cells(word.trim_end()) > width {
            lines.push(std::mem::take(&mut line));
        }
        for character in word.chars() {
            if character != ' ' && cells(&line) + cells(character.encode_utf8(&mut [0; 4])) > width {
                lines.push(std::mem::take(&mut line));
            }
            line.push(character);
        }
    }
    lines.push(line);
    lines
}

impl Browser {
    /// Brings the terminal up to date.
    pub fn draw(&mut self, terminal: &mut Terminal) -> std::io::Result<()> {
        terminal.screen.draw(|frame| self.render(frame.area(), frame.buffer_mut()))?;
        Ok(())
    }

    fn render(&mut self, area: Rect, buffer: &mut Buffer) {
        let edge = Constraint::Length((area.height > 2).into());
        let footer_lines = self.footer_lines(area);
        let footer_height = if area.height > 2 { footer_lines.len() as u16 } else { 0 };
        let [title, body, footer] =
            Layout::vertical([edge, Constraint::Fill(1), Constraint::Length(footer_height)]).areas(area);
        draw_line(&self.title(), Style::new().reversed(), title, buffer);
        for (line, row) in footer_lines.iter().zip(footer.rows()) {
            draw_line(line, Style::new().reversed(), row, buffer);
        }
        match self.screens.last_mut() {
            None => self.rows.draw(&self.shown, body, buffer),
            Some(Screen::Flame(flame)) => flame.draw(&self.search, body, buffer),
            Some(Screen::Code(code)) => code.draw(body, buffer),
            Some(Screen::Help(list)) => {
                let lines: Vec<&str> = HELP.lines().collect();
                list.draw(lines.len(), |index| (lines[index].to_owned(), Style::new()), body, buffer);
            }
        }
        if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
            buffer.set_style(area, Style::new().fg(Color::Reset).bg(Color::Reset));
        }
    }

    fn title(&self) -> String {
        let section = self.shown.section();
        let mut title = if let Some(Screen::Code(code)) = self.screens.last() {
            let function = &code.annotation;
            let total = match self.shown.heap() {
                Some(heap) => amounts::amount(heap, function.total.period),
                None => format!("{} samples", function.total.samples),
            };
            format!("{} in {}: {total} of {}", function.name, function.module.name, section.title)
        } else if let Some(estimate) = self.rows.estimate.filter(|_| section.sides.len() == 1) {
            format!("Total: {} of {}", amounts::with_margin(&estimate), section.title)
        } else {
            let total = self.shown.profile.total(&section.events());
            let samples = count_of_samples(&self.shown.profile, total.samples);
            format!("Samples: {} of {}, Event count (approx.): {}", samples.trim(), section.title, total.period)
        };
        title += &format!(", lost: {}", self.shown.profile.ledger.lost());
        for zoom in &self.zooms {
            title += &format!(", zoom: {}", zoom.description);
        }
        if !self.search.is_empty() {
            title += &format!(", search: {}", self.search);
        }
        if self.is_frozen {
            title += ", frozen";
        }
        title
    }

    /// A message takes as many lines as it needs, if they leave the title and one row.
    fn footer_lines(&self, area: Rect) -> Vec<String> {
        let line = match &self.prompt {
            Some(Prompt { question: Question::Search, answer }) => format!("Search: {answer}_"),
            Some(Prompt { question: Question::PercentLimit, answer }) => {
                format!("Hide rows under this percentage: {answer}_")
            }
            None if self.message.is_empty() => self.hints(),
            None => {
                let mut lines = wrap(&printable(&self.message), area.width.into());
                lines.truncate(area.height.saturating_sub(2).into());
                return lines;
            }
        };
        vec![line]
    }

    fn hints(&self) -> String {
        match self.screens.last() {
            Some(Screen::Flame(flame)) => {
                format!("{}   Enter zoom  Home reset  a annotate  q back", flame.describe_selection(self.shown.heap()))
            }
            Some(Screen::Code(_)) => {
                "Tab next hottest  Enter follow jump  s assembly only  S source only  q back".to_owned()
            }
            Some(Screen::Help(_)) => "q back".to_owned(),
            None => {
                let other = if self.shown.report.call_order() == Order::Caller { "callers" } else { "callees" };
                format!("? help  Enter unfold  o {other}  a annotate  g flame  / search  s sort  q quit")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_break_between_words_and_inside_those_that_are_too_long() {
        assert_eq!(wrap("no such file here", 7), ["no such ", "file ", "here"]);
        assert_eq!(wrap("in /a/long/path", 7), ["in ", "/a/long", "/path"]);
        assert_eq!(wrap("日本語です", 7), ["日本語", "です"]);
    }
}
