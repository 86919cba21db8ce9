//! The interactive browser of `report`, `top` and `annotate`. It is told of keys and new profiles, and never waits.

mod code;
mod flame;
mod list;
mod rows;
mod terminal;

use crate::annotate::{Annotate, Content};
use crate::report::{Column, Figure, Report, Section, abbreviate};
use code::Code;
use flame::Flame;
use list::{List, draw_line};
use oxperf_analysis::profile::{FrameId, Measure, Profile};
use oxperf_analysis::query::annotate::Annotation;
use oxperf_analysis::query::callgraph::Order;
use oxperf_analysis::query::histogram::{self, CodeKey, Grouping};
use oxperf_analysis::selection::Selection;
use oxperf_base::Tid;
use oxperf_format::metadata::EventIndex;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style};
use rows::{Rows, Subject};
pub use terminal::{Key, Terminal};

const HELP: &str = include_str!("help.txt");

/// A screen on top of the rows.
enum Screen {
    Flame(Flame),
    Code(Code),
    Help(List),
}

#[derive(Clone, Copy, PartialEq)]
enum Prompt {
    Search,
    PercentLimit,
}

pub struct Browser {
    profile: Profile,
    report: Report,
    threads: usize,
    sections: Vec<Section>,
    section: usize,
    rows: Rows,
    screens: Vec<Screen>,
    /// Each with its description, and the selection before it.
    zooms: Vec<(Key, String, Selection)>,
    sort_orders: Vec<Vec<histogram::Key>>,
    search: String,
    prompt: Option<(Prompt, String)>,
    /// Shown until the next key.
    pub message: String,
    pub is_frozen: bool,
    is_intel_syntax: bool,
}

/// A macro, so that the other fields can be changed meanwhile.
macro_rules! subject {
    ($browser:ident) => {
        Subject {
            profile: &$browser.profile,
            report: &$browser.report,
            section: &$browser.sections[$browser.section],
            threads: $browser.threads,
        }
    };
}

impl Browser {
    pub fn new(profile: Profile, report: Report, threads: usize) -> Self {
        use histogram::Key::{Code, Comm, Thread};
        let (symbol, file) = (Code(CodeKey::Symbol), Code(CodeKey::Dso));
        let usual = [vec![symbol.clone()], vec![file.clone()], vec![Comm], vec![Thread], vec![Thread, symbol]];
        let sort_orders = [report.grouping.keys.clone()]
            .into_iter()
            .chain(usual.into_iter().filter(|keys| *keys != report.grouping.keys))
            .collect();
        let (sections, rows, screens, zooms, search, prompt, message) = Default::default();
        let mut browser = Self {
            profile,
            report,
            threads,
            sections,
            section: 0,
            rows,
            screens,
            zooms,
            sort_orders,
            search,
            prompt,
            message,
            is_frozen: false,
            is_intel_syntax: false,
        };
        browser.rebuild();
        browser
    }

    /// Opens on the code of the function that `frame` is in, with a list of all functions behind it.
    pub fn annotating(profile: Profile, measure: &Measure, frame: FrameId, view: Annotate, threads: usize) -> Self {
        let keys = vec![histogram::Key::Code(CodeKey::Dso), histogram::Key::Code(CodeKey::Symbol)];
        let report = Report { merges_events: true, ..Report::of(Grouping { keys, ..Grouping::default() }) };
        let mut browser = Self::new(profile, report, threads);
        browser.show_events(&measure.events);
        browser.is_intel_syntax = view.is_intel_syntax;
        browser.annotate(frame, view.content);
        browser
    }

    /// Shows a newer profile, unless the user is looking at something that was made from this one.
    pub fn replace_profile(&mut self, profile: Profile) {
        if self.screens.is_empty() && !self.is_frozen {
            self.profile = profile;
            self.rebuild();
        }
    }

    fn rebuild(&mut self) {
        self.sections = self.report.sections(&self.profile);
        self.sections.extend(
            self.sections
                .is_empty()
                .then(|| Section { title: "any event, so far".to_owned(), sides: vec![Vec::new()] }),
        );
        self.section %= self.sections.len();
        self.rows.rebuild(subject!(self), &self.search);
    }

    fn show_events(&mut self, events: &[EventIndex]) {
        self.section = self
            .sections
            .iter()
            .position(|section| section.sides[0].iter().any(|event| events.contains(event)))
            .unwrap_or(0);
        self.rebuild();
    }

    fn selected_frame(&self) -> Option<FrameId> {
        if let Some(Screen::Flame(flame)) = self.screens.last() {
            return flame.selected_frame();
        }
        let (line, function) = self.rows.selected()?;
        let has_symbol = self.report.grouping.keys.contains(&histogram::Key::Code(CodeKey::Symbol));
        let in_graph =
            function.and_then(|function| self.profile.frames.iter().position(|frame| frame.function == function));
        in_graph.map(FrameId::at).or(has_symbol.then_some(line.row.frame))
    }

    fn annotate(&mut self, frame: FrameId, content: Content) {
        match Annotation::new(&self.profile, frame, &self.sections[self.section].sides[0], self.is_intel_syntax) {
            Ok(annotation) => {
                self.message = annotation.notes.join("; ");
                self.screens.push(Screen::Code(Code::new(annotation, content)));
            }
            Err(error) => self.message = error.to_string().replace("\nhelp:", ";"),
        }
    }

    /// Zooms into what is under the cursor, or out again if this key has zoomed in.
    fn zoom(&mut self, key: Key) -> Option<()> {
        if let Some(index) = self.zooms.iter().position(|(own, ..)| *own == key) {
            return self.zoom_out_to(index);
        }
        let (line, mut selection) = (self.rows.selected()?.0, self.report.grouping.selection.clone());
        let cell = |wanted: histogram::Key| {
            self.report.grouping.keys.iter().position(|key| *key == wanted).map(|index| &line.row.cells[index])
        };
        let description = match (key, cell(histogram::Key::Thread)) {
            (Key::Char('t'), Some(thread)) => {
                selection.tids = vec![Tid(thread.number as u32)];
                thread.text.trim().to_owned()
            }
            (Key::Char('t'), None) => {
                selection.comms = vec![cell(histogram::Key::Comm)?.text.to_string()];
                selection.comms[0].clone()
            }
            _ => {
                let of_frame = || self.selected_frame().map(|frame| self.profile.frame(frame).site.module.name.clone());
                let file = of_frame().or_else(|| Some(cell(histogram::Key::Code(CodeKey::Dso))?.text.to_string()));
                selection.dsos =
                    vec![if key == Key::Char('k') { oxperf_format::sideband::KERNEL_NAME.to_owned() } else { file? }];
                selection.dsos[0].clone()
            }
        };
        self.zooms.push((key, description, std::mem::replace(&mut self.report.grouping.selection, selection)));
        self.rebuild();
        Some(())
    }

    fn zoom_out_to(&mut self, index: usize) -> Option<()> {
        self.report.grouping.selection = self.zooms.drain(index..).next()?.2;
        self.rebuild();
        Some(())
    }

    /// Changes how the rows are made. Says whether the key is for that.
    fn regroup(&mut self, key: Key) -> bool {
        let report = &mut self.report;
        match key {
            Key::Tab => self.section += 1,
            Key::BackTab => self.section += self.sections.len() - 1,
            Key::Char('F') => report.is_relative ^= true,
            Key::Char('o') => {
                report.graph.order =
                    Some(if report.call_order() == Order::Caller { Order::Callee } else { Order::Caller })
            }
            Key::Char('x') if self.profile.has_stacks() => {
                report.grouping.children ^= true;
                report.columns.retain(|column| *column != Column::Figure(Figure::Children));
                report.columns.splice(..0, report.grouping.children.then_some(Column::Figure(Figure::Children)));
            }
            Key::Char('s') => {
                self.sort_orders.rotate_left(1);
                report.grouping.keys = self.sort_orders[0].clone();
                report.columns.retain(|column| matches!(column, Column::Figure(_)));
                report.columns.extend(report.grouping.keys.iter().cloned().map(Column::Key));
            }
            _ => return false,
        }
        self.rebuild();
        true
    }

    fn press_in_rows(&mut self, key: Key) {
        match key {
            Key::Enter | Key::Right if !self.profile.has_stacks() => _ = self.press(Key::Char('a')),
            Key::Enter | Key::Char('+') => _ = self.rows.set_unfolded(subject!(self), |is_open| !is_open),
            Key::Right => _ = self.rows.set_unfolded(subject!(self), |_| true),
            Key::Char('c') => _ = self.rows.set_unfolded(subject!(self), |_| false),
            Key::Left if self.rows.set_unfolded(subject!(self), |_| false) => {}
            Key::Left | Key::Escape => _ = self.zoom_out_to(self.zooms.len().saturating_sub(1)),
            Key::Char(letter @ ('e' | 'E')) => self.rows.unfold_wholly(subject!(self), letter == 'E'),
            Key::Char('C') => self.rows.fold_all(subject!(self)),
            Key::Char('d' | 't' | 'k') if self.zoom(key).is_none() => {
                self.message = "the rows do not tell that; `s` sorts in other ways".to_owned()
            }
            Key::Char('g') if self.profile.has_stacks() => self.screens.push(Screen::Flame(Flame::new(subject!(self)))),
            Key::Char('g') => {
                self.message = "there are no call graphs; record with `--call-graph auto` or `-g`".to_owned()
            }
            Key::Char('L') => self.prompt = Some((Prompt::PercentLimit, String::new())),
            Key::Char('f') => self.is_frozen ^= true,
            _ if self.regroup(key) => {}
            _ => self.rows.list.navigate(key, self.rows.len()),
        }
    }

    fn type_into(&mut self, prompt: Prompt, mut text: String, key: Key) {
        match key {
            Key::Char(c) => text.push(c),
            Key::Backspace => _ = text.pop(),
            Key::Escape => text.clear(),
            _ => {}
        }
        if !matches!(key, Key::Enter | Key::Escape) {
            return self.prompt = Some((prompt, text));
        }
        match (prompt, self.screens.last_mut()) {
            (Prompt::PercentLimit, _) => self.report.percent_limit = text.parse().unwrap_or(self.report.percent_limit),
            (Prompt::Search, Some(Screen::Code(code))) => return code.find_next(&text),
            (Prompt::Search, _) => self.search = text,
        }
        self.rebuild();
    }

    /// Says whether to go on.
    pub fn press(&mut self, key: Key) -> bool {
        self.message.clear();
        if let Some((prompt, text)) = self.prompt.take().filter(|_| key != Key::Interrupt) {
            self.type_into(prompt, text, key);
            return true;
        }
        match (key, self.screens.last_mut()) {
            (Key::Interrupt, _) | (Key::Char('q'), None) => return false,
            (Key::Escape, None) if !self.search.is_empty() => self.type_into(Prompt::Search, String::new(), key),
            (Key::Escape, None) if self.zooms.is_empty() => return false,
            (Key::Char('q') | Key::Escape, Some(_))
            | (Key::Left, Some(Screen::Code(_)))
            | (Key::Char('?' | 'h'), Some(Screen::Help(_))) => _ = self.screens.pop(),
            (Key::Char('?' | 'h'), _) => self.screens.push(Screen::Help(List::default())),
            (_, Some(Screen::Help(list))) => list.navigate(key, HELP.lines().count()),
            (Key::Char('/'), _) => self.prompt = Some((Prompt::Search, String::new())),
            (_, Some(Screen::Code(code))) => code.press(key),
            (Key::Char('a'), _) => match self.selected_frame() {
                Some(frame) => self.annotate(frame, Content::Mixed),
                None => self.message = "this is no function; `s` sorts in other ways".to_owned(),
            },
            (_, Some(Screen::Flame(flame))) => flame.press(key),
            (_, None) => self.press_in_rows(key),
        }
        true
    }

    fn title(&self) -> String {
        let section = &self.sections[self.section];
        let total = self.profile.total(&section.sides.concat());
        let mut parts = vec![
            format!("Samples: {} of {}", abbreviate(total.samples).trim(), section.title),
            format!("Event count (approx.): {}", total.period),
        ];
        if let Some(Screen::Code(Code { annotation, .. })) = self.screens.last() {
            parts = vec![format!(
                "{} in {}: {} samples of {}",
                annotation.name, annotation.module.name, annotation.total.samples, section.title
            )];
        }
        parts.push(format!("lost: {}", self.profile.ledger.lost()));
        parts.extend(self.zooms.iter().map(|(_, description, _)| format!("zoom: {description}")));
        parts.extend((!self.search.is_empty()).then(|| format!("search: {}", self.search)));
        parts.extend(self.is_frozen.then(|| "frozen".to_owned()));
        parts.join(", ")
    }

    fn footer(&self) -> String {
        match (&self.prompt, self.screens.last()) {
            (Some((Prompt::Search, text)), _) => format!("Search: {text}_"),
            (Some((Prompt::PercentLimit, text)), _) => format!("Hide rows under this percentage: {text}_"),
            _ if !self.message.is_empty() => oxperf_base::text::printable(&self.message).into_owned(),
            (_, Some(Screen::Flame(flame))) => {
                format!("{}   Enter zoom  Home reset  a annotate  q back", flame.describe_selection())
            }
            (_, Some(Screen::Code(_))) => {
                "Tab next hottest  Enter follow jump  s assembly only  S source only  q back".to_owned()
            }
            (_, Some(Screen::Help(_))) => "q back".to_owned(),
            (_, None) => {
                let other = if self.report.call_order() == Order::Caller { "callers" } else { "callees" };
                format!("? help  Enter unfold  o {other}  a annotate  g flame  / search  s sort  q quit")
            }
        }
    }

    fn render(&mut self, area: Rect, buffer: &mut Buffer) {
        let edge = Constraint::Length((area.height > 2).into());
        let [title, body, footer] = Layout::vertical([edge, Constraint::Fill(1), edge]).areas(area);
        draw_line(&self.title(), Style::new().reversed(), title, buffer);
        draw_line(&self.footer(), Style::new().reversed(), footer, buffer);
        match self.screens.last_mut() {
            None => self.rows.draw(subject!(self), body, buffer),
            Some(Screen::Flame(flame)) => flame.draw(&self.search, body, buffer),
            Some(Screen::Code(code)) => code.draw(body, buffer),
            Some(Screen::Help(list)) => list.draw(
                HELP.lines().count(),
                |index| (HELP.lines().nth(index).unwrap_or_default().to_owned(), Style::new()),
                body,
                buffer,
            ),
        }
        if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
            buffer.set_style(area, Style::new().fg(Color::Reset).bg(Color::Reset));
        }
    }

    pub fn draw(&mut self, terminal: &mut Terminal) -> std::io::Result<()> {
        terminal.screen.draw(|frame| self.render(frame.area(), frame.buffer_mut())).map(drop)
    }
}
