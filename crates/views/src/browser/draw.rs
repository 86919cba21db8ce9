//! The title and the footer, and the screen between them.

use super::list::draw_line;
use super::state::{Browser, HELP, Prompt, Question, Screen};
use super::terminal::Terminal;
use crate::report::abbreviate;
use oxperf_analysis::query::callgraph::Order;
use oxperf_base::text::printable;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style};

impl Browser {
    /// Brings the terminal up to date.
    pub fn draw(&mut self, terminal: &mut Terminal) -> std::io::Result<()> {
        terminal.screen.draw(|frame| self.render(frame.area(), frame.buffer_mut()))?;
        Ok(())
    }

    fn render(&mut self, area: Rect, buffer: &mut Buffer) {
        let edge = Constraint::Length((area.height > 2).into());
        let [title, body, footer] = Layout::vertical([edge, Constraint::Fill(1), edge]).areas(area);
        draw_line(&self.title(), Style::new().reversed(), title, buffer);
        draw_line(&self.footer(), Style::new().reversed(), footer, buffer);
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
            format!(
                "{} in {}: {} samples of {}",
                function.name, function.module.name, function.total.samples, section.title
            )
        } else {
            let total = self.shown.profile.total(&section.events());
            let samples = abbreviate(total.samples);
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

    fn footer(&self) -> String {
        match &self.prompt {
            Some(Prompt { question: Question::Search, answer }) => format!("Search: {answer}_"),
            Some(Prompt { question: Question::PercentLimit, answer }) => {
                format!("Hide rows under this percentage: {answer}_")
            }
            None if !self.message.is_empty() => printable(&self.message).into_owned(),
            None => self.hints(),
        }
    }

    fn hints(&self) -> String {
        match self.screens.last() {
            Some(Screen::Flame(flame)) => {
                format!("{}   Enter zoom  Home reset  a annotate  q back", flame.describe_selection())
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
