//! An annotated function as lines of text, for printing and for the browser.

use oxperf_analysis::annotate::Annotation;
use oxperf_analysis::profile::Weight;
use oxperf_base::text::printable;
use oxperf_symbols::SourceLine;
use std::io::{self, Write};

/// Lines without code are shown where at most this many lie between two that have some.
const LONGEST_GAP: u32 = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Mixed,
    Assembly,
    Source,
}

/// A column's heading, and what it shows.
pub type Figure = (&'static str, fn(Weight) -> u64);

pub struct Line {
    /// `None` where there is no code.
    pub weight: Option<Weight>,
    pub text: String,
    /// An instruction's address, and where it jumps to.
    pub address: Option<u64>,
    pub jump: Option<u64>,
}

impl Line {
    fn plain(text: String, weight: Option<Weight>) -> Self {
        Self { weight, text, address: None, jump: None }
    }

    pub fn percent(&self, annotation: &Annotation) -> Option<f64> {
        self.weight.map(|weight| 100.0 * weight.period as f64 / annotation.total.period.max(1) as f64)
    }
}

fn source_lines(annotation: &Annotation) -> Vec<Line> {
    let mut lines = Vec::new();
    for (path, heat) in annotation.heat_by_line() {
        lines.push(Line::plain(format!("{}:", printable(path)), None));
        let mut last = None;
        for number in heat.keys().copied() {
            let is_near = last.is_some_and(|last| number - last <= LONGEST_GAP + 1);
            lines.extend((last.is_some() && !is_near).then(|| Line::plain("   ...".to_owned(), None)));
            for line in last.filter(|_| is_near).map_or(number, |last| last + 1)..=number {
                let text = annotation.source_text(&SourceLine { path: path.clone(), line }).unwrap_or_default();
                lines.push(Line::plain(format!("{line:>6}  {text}"), heat.get(&line).copied()));
            }
            last = Some(number);
        }
    }
    lines
}

pub fn lines(annotation: &Annotation, content: Content) -> Vec<Line> {
    if content == Content::Source {
        return source_lines(annotation);
    }
    let (mut lines, mut last_line) = (Vec::new(), None);
    for instruction in &annotation.instructions {
        if let Some(line) =
            instruction.line.as_ref().filter(|line| content == Content::Mixed && last_line != Some(*line))
        {
            let place = format!("{}:{}", printable(line.path.rsplit('/').next().unwrap_or_default()), line.line);
            lines.push(Line::plain(
                format!("{place}  {}", annotation.source_text(line).unwrap_or_default().trim_start()),
                None,
            ));
            last_line = Some(line);
        }
        let (text, address) =
            (format!("  {:>6x}:   {}", instruction.address, instruction.text), Some(instruction.address));
        lines.push(Line { weight: Some(instruction.weight), text, address, jump: instruction.jump });
    }
    lines
}

/// `count` gives what to show in the place of percentages.
pub fn print(
    annotation: &Annotation,
    event: &str,
    content: Content,
    count: Option<Figure>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (Annotation { name, module, total, .. }, width) = (annotation, if count.is_some() { 12 } else { 8 });
    let heading = count.map_or("Percent", |(heading, _)| heading);
    let title = format!(
        "{heading:>width$} |\tSource code & Disassembly of {} for {event} ({} samples, percent: local period)",
        module.name, total.samples
    );
    let start = annotation.instructions.first().map_or(0, |first| first.address);
    writeln!(out, "{title}\n{}\n{:width$} : {start:016x} <{name}>:", "-".repeat(title.len() + 4), "")?;
    for line in lines(annotation, content) {
        let figure = match count {
            Some((_, count)) => line.weight.map(|weight| count(weight).to_string()),
            None => line.percent(annotation).map(|percent| format!("{percent:.2}")),
        };
        writeln!(out, "{:>width$} : {}", figure.unwrap_or_default(), line.text)?;
    }
    writeln!(out)
}
