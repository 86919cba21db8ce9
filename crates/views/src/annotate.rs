//! An annotated function as lines of text, for printing and for the browser.

use crate::amounts;
use oxperf_analysis::profile::{FrameId, Measure, Profile};
use oxperf_analysis::query::annotate::Annotation;
use oxperf_analysis::sums::Weight;
use oxperf_base::text::printable;
use oxperf_base::{Address, Result};
use oxperf_format::heap::HeapEvent;
use oxperf_symbols::SourceLine;
use std::io::{self, Write};

/// Lines without code are shown where at most this many lie between two that have some.
const LONGEST_GAP: u32 = 6;

/// What is shown of a function.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    /// Its instructions, with the source lines between them.
    Mixed,
    /// Only its instructions.
    Assembly,
    /// Only its source lines.
    Source,
}

/// What the first column shows of each line.
#[derive(Clone, Copy, PartialEq)]
pub enum Heat {
    /// Its share of the function's period.
    Percent,
    /// Its number of samples.
    Samples,
    /// The sum of their periods.
    Period,
}

pub(crate) struct CodeLine {
    /// `None` where there is no code.
    pub weight: Option<Weight>,
    pub text: String,
    /// For an instruction.
    pub address: Option<Address>,
    /// For an instruction that jumps within the function.
    pub jump: Option<Address>,
}

impl CodeLine {
    fn plain(text: String, weight: Option<Weight>) -> Self {
        Self { weight, text, address: None, jump: None }
    }

    /// What it has of a heap, as the start of its line.
    pub fn amount_cell(&self, heap: Option<HeapEvent>) -> String {
        amounts::cell(heap, self.weight.map(|weight| weight.period).filter(|period| *period > 0))
    }

    pub fn percent(&self, annotation: &Annotation) -> Option<f64> {
        self.weight.map(|weight| 100.0 * weight.period as f64 / annotation.total.period.max(1) as f64)
    }
}

fn source_lines(annotation: &Annotation) -> Vec<CodeLine> {
    let mut lines = Vec::new();
    for (path, heat) in annotation.heat_by_line() {
        lines.push(CodeLine::plain(format!("{}:", printable(path)), None));
        let mut last = None;
        for number in heat.keys().copied() {
            let is_near = last.is_some_and(|last| number - last <= LONGEST_GAP + 1);
            if last.is_some() && !is_near {
                lines.push(CodeLine::plain("   ...".to_owned(), None));
            }
            for line in last.filter(|_| is_near).map_or(number, |last| last + 1)..=number {
                let text = annotation.source_text(&SourceLine { path: path.clone(), line }).unwrap_or_default();
                lines.push(CodeLine::plain(format!("{line:>6}  {text}"), heat.get(&line).copied()));
            }
            last = Some(number);
        }
    }
    lines
}

pub(crate) fn lines(annotation: &Annotation, content: Content) -> Vec<CodeLine> {
    if content == Content::Source || annotation.instructions.is_empty() {
        return source_lines(annotation);
    }
    let mut lines = Vec::new();
    let mut last_line = None;
    for instruction in &annotation.instructions {
        if let Some(line) =
            instruction.line.as_ref().filter(|line| content == Content::Mixed && last_line != Some(*line))
        {
            let place = format!("{}:{}", printable(line.file_name()), line.line);
            lines.push(CodeLine::plain(
                format!("{place}  {}", annotation.source_text(line).unwrap_or_default().trim_start()),
                None,
            ));
            last_line = Some(line);
        }
        let text = format!("  {:>6x}:   {}", instruction.address, instruction.text);
        let address = Some(instruction.address);
        lines.push(CodeLine { weight: Some(instruction.weight), text, address, jump: instruction.jump });
    }
    lines
}

/// One function, under a title that names the event.
fn print_function(
    annotation: &Annotation,
    measure: &Measure,
    content: Content,
    heat: Heat,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Annotation { name, module, total, .. } = annotation;
    let (heading, width) = match heat {
        Heat::Percent => ("Percent", 8),
        Heat::Samples => ("Samples", 12),
        Heat::Period => ("Period", 12),
    };
    let (unit, total) = match measure.heap {
        Some(heap) => (format!("{:>1$} ", amounts::heading(heap), amounts::WIDTH), amounts::amount(heap, total.period)),
        None => (String::new(), format!("{} samples", total.samples)),
    };
    let title = format!(
        "{unit}{heading:>width$} |\tSource code & Disassembly of {} for {} ({total}, percent: local period)",
        module.name, measure.name
    );
    let start = annotation.instructions.first().map_or(Address(0), |first| first.address);
    let margin = " ".repeat(unit.len() + width);
    writeln!(out, "{title}\n{}\n{margin} : {start:016x} <{name}>:", "-".repeat(title.len() + 4))?;
    for line in lines(annotation, content) {
        let figure = match heat {
            Heat::Percent => line.percent(annotation).map(|percent| format!("{percent:.2}")),
            Heat::Samples => line.weight.map(|weight| weight.samples.to_string()),
            Heat::Period => line.weight.map(|weight| weight.period.to_string()),
        };
        writeln!(out, "{}{:>width$} : {}", line.amount_cell(measure.heap), figure.unwrap_or_default(), line.text)?;
    }
    writeln!(out)
}

/// How `annotate` shows functions.
#[derive(Clone, Copy)]
pub struct Annotate {
    /// What is shown of each.
    pub content: Content,
    /// What the first column shows.
    pub heat: Heat,
    /// For x86.
    pub is_intel_syntax: bool,
    /// Whether nothing is said of functions whose code is missing.
    pub skips_missing: bool,
}

impl Annotate {
    /// Prints the function of each frame, and gives the notes to add. Fails if none of them can be shown.
    pub fn print(
        &self,
        profile: &Profile,
        measure: &Measure,
        frames: &[FrameId],
        out: &mut dyn Write,
    ) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        let mut failures = Vec::new();
        if let Some(estimate) = profile.estimate_total(&measure.events) {
            writeln!(out, "{}\n", amounts::total_line(&estimate))?;
        }
        for frame in frames {
            let annotation = match Annotation::new(profile, *frame, &measure.events, self.is_intel_syntax) {
                Ok(annotation) => annotation,
                Err(error) => {
                    failures.push(error);
                    continue;
                }
            };
            print_function(&annotation, measure, self.content, self.heat, out)?;
            for note in annotation.notes {
                if self.content != Content::Assembly && !notes.contains(&note) {
                    notes.push(note);
                }
            }
        }
        match failures.first() {
            Some(first) if failures.len() == frames.len() => return Err(first.clone()),
            Some(first) if !self.skips_missing => {
                notes.push(format!("{} functions are left out; {first}", failures.len()))
            }
            _ => {}
        }
        Ok(notes)
    }
}
