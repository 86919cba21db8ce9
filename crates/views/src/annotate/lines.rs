//! The lines of an annotated function, for printing and for the browser.

use super::options::{Annotate, Content};
use crate::amounts;
use foldhash::HashMap;
use oxperf_analysis::query::annotate::{Annotation, Instruction};
use oxperf_analysis::sums::Weight;
use oxperf_base::Address;
use oxperf_base::text::printable;
use oxperf_format::heap::HeapEvent;
use oxperf_symbols::SourceLine;
use std::collections::BTreeSet;

/// Lines without code are shown where at most this many lie between two that have some.
const LONGEST_GAP: u32 = 6;

/// The code that a line stands for. Its text does not tell, since many instructions read alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Instruction(Address),
    Source(SourceLine),
}

pub(crate) struct CodeLine {
    /// `None` for a heading.
    pub place: Option<Place>,
    /// `None` where there is no code.
    pub weight: Option<Weight>,
    pub text: String,
    /// For an instruction that jumps within the function.
    pub jump: Option<Address>,
    /// For an instruction.
    pub source: Option<SourceLine>,
}

impl CodeLine {
    fn heading(text: String) -> Self {
        Self { place: None, weight: None, text, jump: None, source: None }
    }

    /// For an instruction.
    pub fn address(&self) -> Option<Address> {
        if let Some(Place::Instruction(address)) = self.place { Some(address) } else { None }
    }

    /// What it has of a heap, as the start of its line.
    pub fn amount_cell(&self, heap: Option<HeapEvent>) -> String {
        amounts::cell(heap, self.weight.map(|weight| weight.period).filter(|period| *period > 0))
    }
}

fn source_lines(annotation: &Annotation) -> Vec<CodeLine> {
    let mut lines = Vec::new();
    for (path, heat) in annotation.heat_by_line() {
        lines.push(CodeLine::heading(format!("{}:", printable(path))));
        let mut last = None;
        for number in heat.keys().copied() {
            let is_near = last.is_some_and(|last| number - last <= LONGEST_GAP + 1);
            if last.is_some() && !is_near {
                lines.push(CodeLine::heading("   ...".to_owned()));
            }
            for line in last.filter(|_| is_near).map_or(number, |last| last + 1)..=number {
                let source = SourceLine { path: path.clone(), line };
                let text = format!("{line:>6}  {}", annotation.source_text(&source).unwrap_or_default());
                let (place, weight) = (Some(Place::Source(source)), heat.get(&line).copied());
                lines.push(CodeLine { place, weight, text, jump: None, source: None });
            }
            last = Some(number);
        }
    }
    lines
}

/// As perf's browser has it: only the target of a jump has its offset, and a jump has an arrow.
fn with_label(instruction: &Instruction, assembly: &str, start: Address, targets: &BTreeSet<Address>) -> String {
    let Instruction { address, jump, .. } = instruction;
    let label = if targets.contains(address) { format!("{:x}:", address.bytes_from(start)) } else { String::new() };
    match jump {
        Some(target) => {
            let arrow = if target > address { '↓' } else { '↑' };
            let operation = assembly.split_once(&format!("{target:#x}"));
            format!(
                "{label:>6} {arrow} {}{:x}",
                operation.map_or(assembly, |(before, _)| before),
                target.bytes_from(start)
            )
        }
        None => format!("{label:>6} {} {assembly}", if instruction.text.starts_with("ret") { '←' } else { ' ' }),
    }
}

pub(crate) fn lines(annotation: &Annotation, view: &Annotate) -> Vec<CodeLine> {
    let Some(first) = annotation.instructions.first().filter(|_| view.content != Content::Source) else {
        return source_lines(annotation);
    };
    let targets: BTreeSet<Address> =
        annotation.instructions.iter().filter_map(|instruction| instruction.jump).collect();
    let mut lines = Vec::new();
    let mut last_line = None;
    for instruction in &annotation.instructions {
        if let Some(line) =
            instruction.line.as_ref().filter(|line| view.content == Content::Mixed && last_line != Some(*line))
        {
            let source = annotation.source_text(line).unwrap_or_default().trim_start();
            lines.push(CodeLine::heading(format!("{}  {source}", view.place_of(line))));
            last_line = Some(line);
        }
        let mut assembly = instruction.text.clone();
        if view.shows_bytes {
            let digits: String = instruction.bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
            assembly = format!("{digits:<23} {assembly}");
        }
        lines.push(CodeLine {
            weight: Some(instruction.weight),
            text: if view.has_labels {
                with_label(instruction, &assembly, first.address, &targets)
            } else {
                format!("  {:>6x}:   {assembly}", instruction.address)
            },
            place: Some(Place::Instruction(instruction.address)),
            jump: instruction.jump,
            source: instruction.line.clone(),
        });
    }
    lines
}

/// The weights of one event's lines, to be shown beside those of another.
#[derive(Default)]
pub(super) struct LineWeights(HashMap<Place, Weight>);

impl LineWeights {
    pub fn new(lines: Vec<CodeLine>) -> Self {
        Self(lines.into_iter().filter_map(|line| line.place.zip(line.weight)).collect())
    }

    /// `None` for a line without code.
    pub fn beside(&self, line: &CodeLine) -> Option<Weight> {
        line.weight.and(self.0.get(line.place.as_ref()?).copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_read_alike_keep_their_own_weights() {
        let in_file = |path: &str| Place::Source(SourceLine { path: path.into(), line: 7 });
        let places = [Place::Instruction(Address(1)), Place::Instruction(Address(2)), in_file("a.c"), in_file("b.c")];
        let listing = |periods: [u64; 4]| {
            Vec::from_iter(places.iter().zip(periods).map(|(place, period)| CodeLine {
                place: Some(place.clone()),
                weight: Some(Weight { samples: 1, period }),
                ..CodeLine::heading("nop".to_owned())
            }))
        };
        let other = LineWeights::new(listing([1, 2, 3, 4]));
        assert_eq!(Vec::from_iter(listing([0; 4]).iter().map(|line| other.beside(line).unwrap().period)), [1, 2, 3, 4]);
    }
}
