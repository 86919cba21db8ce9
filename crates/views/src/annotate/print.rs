//! Annotated functions as text.

use super::lines::{CodeLine, LineWeights, lines};
use super::options::{Annotate, Content, Heat};
use crate::amounts;
use crate::report::{Section, abbreviate};
use foldhash::HashSet;
use oxperf_analysis::profile::{FrameId, Profile};
use oxperf_analysis::query::annotate::{Annotation, CodeWeights, SourceFiles};
use oxperf_analysis::sums::Weight;
use oxperf_base::{Address, Result};
use oxperf_format::attr::AttrFlags;
use oxperf_format::heap::HeapEvent;
use oxperf_symbols::SourceLine;
use std::io::{self, Write};

/// In percent. A cooler line is not listed.
const LEAST_HOT: f64 = 0.5;

/// One column of figures.
struct Side {
    annotation: Annotation,
    /// Empty for the first side, whose lines are the ones that are shown.
    weights: LineWeights,
    of_event: Weight,
}

/// One function, with a side for each of the events that stand side by side.
struct Listing<'a> {
    view: &'a Annotate,
    profile: &'a Profile,
    section: &'a Section,
    sides: Vec<Side>,
    heap: Option<HeapEvent>,
}

impl Listing<'_> {
    fn annotation(&self) -> &Annotation {
        &self.sides[0].annotation
    }

    fn percent(&self, side: &Side, weight: Weight) -> f64 {
        self.view.shares.percent(weight, side.annotation.total, side.of_event)
    }

    fn heading(&self) -> (&'static str, usize) {
        match self.view.heat {
            Heat::Percent if self.view.has_labels => ("Percent", 7),
            Heat::Percent => ("Percent", 8),
            Heat::Samples => ("Samples", 12),
            Heat::Period => ("Period", 12),
        }
    }

    fn figures(&self, line: &CodeLine) -> String {
        let (_, width) = self.heading();
        let figure = |(place, side): (usize, &Side)| {
            let weight = if place == 0 { line.weight } else { side.weights.beside(line) };
            let text = match (weight, self.view.heat) {
                (None, _) => String::new(),
                (Some(Weight { samples: 0, period: 0 }), _) if self.view.has_labels => String::new(),
                (Some(weight), Heat::Percent) => format!("{:.2}", self.percent(side, weight)),
                (Some(weight), Heat::Samples) => weight.samples.to_string(),
                (Some(weight), Heat::Period) => weight.period.to_string(),
            };
            format!("{text:>width$}")
        };
        self.sides.iter().enumerate().map(figure).collect()
    }

    fn print_hot_lines(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut hot = Vec::new();
        for (path, heat) in self.annotation().heat_by_line() {
            for (line, weight) in heat {
                let place = self.view.place_of(&SourceLine { path: path.clone(), line });
                hot.push((self.percent(&self.sides[0], weight), place));
            }
        }
        hot.retain(|(percent, _)| *percent > LEAST_HOT);
        hot.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        writeln!(out, "\nSorted summary for file {}\n{}\n", self.annotation().module.path, "-".repeat(46))?;
        for (percent, place) in hot {
            writeln!(out, " {percent:7.2} {place}")?;
        }
        Ok(())
    }

    /// What stands above the heap's amounts, if there are any.
    fn unit(&self) -> String {
        self.heap.map_or(String::new(), |heap| format!("{:>1$} ", amounts::heading(heap), amounts::WIDTH))
    }

    fn print_title(&self, out: &mut dyn Write) -> io::Result<()> {
        let Annotation { name, module, total, instructions, .. } = self.annotation();
        let (heading, width) = self.heading();
        let heading = format!("{}{heading:>width$}{}", self.unit(), " ".repeat(width * (self.sides.len() - 1)));
        let total =
            self.heap.map_or_else(|| format!("{} samples", total.samples), |heap| amounts::amount(heap, total.period));
        let title = format!(
            "{heading} |\tSource code & Disassembly of {} for {} ({total}, {})",
            if self.view.full_paths { &module.path } else { &module.name },
            self.section.name(),
            self.view.shares.describe()
        );
        let start = instructions.first().map_or(Address(0), |first| first.address);
        let margin = " ".repeat(heading.len());
        writeln!(out, "{title}\n{}\n{margin} : {start:016x} <{name}>:", "-".repeat(title.len() + 4))
    }

    fn print_title_of_browser(&self, out: &mut dyn Write) -> io::Result<()> {
        let Annotation { name, module, total, .. } = self.annotation();
        let attr = &self.profile.metadata.event(self.section.sides[0][0]).attr;
        let rate = if attr.has(AttrFlags::FREQ) { format!("{} Hz, ", attr.sample_period) } else { String::new() };
        let (samples, shares) = (abbreviate(total.samples), self.view.shares.describe());
        let (heading, width) = self.heading();
        writeln!(
            out,
            "Samples: {samples} of {}, {rate}Event count (approx.): {}, [{shares}]",
            self.section.title, total.period
        )?;
        writeln!(out, "{name}() {}\n{}{heading:>width$}", module.path, self.unit())
    }

    fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.view.lists_lines {
            self.print_hot_lines(out)?;
        }
        if self.view.has_labels { self.print_title_of_browser(out) } else { self.print_title(out) }?;
        let separator = if self.view.has_labels { "" } else { " : " };
        for line in lines(self.annotation(), self.view) {
            let gap = if self.view.has_labels && line.address().is_none() { "       " } else { separator };
            write!(out, "{}{}{gap}{}", line.amount_cell(self.heap), self.figures(&line), line.text)?;
            if let Some((source, weight)) = line.source.as_ref().zip(line.weight)
                && self.view.lists_lines
                && self.percent(&self.sides[0], weight) > LEAST_HOT
            {
                write!(out, " // {}", self.view.place_of(source))?;
            }
            writeln!(out)?;
        }
        writeln!(out)
    }
}

/// Makes the listings of one section's functions.
struct Lister<'a> {
    view: &'a Annotate,
    profile: &'a Profile,
    section: &'a Section,
    /// By side: its samples, and their total.
    sides: Vec<(CodeWeights<'a>, Weight)>,
    /// Of all sides together, if there are several.
    together: Option<CodeWeights<'a>>,
    heap: Option<HeapEvent>,
    files: SourceFiles,
}

type Annotator = fn(&CodeWeights, FrameId, &mut SourceFiles, bool) -> Result<Annotation>;

impl<'a> Lister<'a> {
    fn new(view: &'a Annotate, profile: &'a Profile, section: &'a Section) -> Self {
        let sides = section.sides.iter().map(|events| (CodeWeights::new(profile, events), profile.total(events)));
        Self {
            view,
            profile,
            section,
            sides: sides.collect(),
            together: (section.sides.len() > 1).then(|| CodeWeights::new(profile, &section.events())),
            heap: profile.heap_event(&section.sides[0]),
            files: SourceFiles::default(),
        }
    }

    fn listing(&mut self, frame: FrameId, annotate: Annotator) -> Result<Listing<'a>> {
        let mut sides = Vec::new();
        for (weights, of_event) in &self.sides {
            let annotation = annotate(weights, frame, &mut self.files, self.view.is_intel_syntax)?;
            let weights =
                if sides.is_empty() { LineWeights::default() } else { LineWeights::new(lines(&annotation, self.view)) };
            sides.push(Side { annotation, weights, of_event: *of_event });
        }
        Ok(Listing { view: self.view, profile: self.profile, section: self.section, sides, heap: self.heap })
    }

    /// One for a function, but one for each compilation of JIT code whose instructions are shown.
    fn listings(&mut self, frame: FrameId) -> Result<Vec<Listing<'a>>> {
        let forms = self.together.as_ref().unwrap_or(&self.sides[0].0).compiled_forms(frame);
        if forms.is_empty() || self.view.content == Content::Source {
            return Ok(vec![self.listing(frame, Annotation::of_function)?]);
        }
        forms.into_iter().map(|form| self.listing(form, Annotation::of_code)).collect()
    }
}

impl Annotate {
    /// Prints the function of each frame, and gives the notes to add. Fails if none of them can be shown.
    pub fn print(
        &self,
        profile: &Profile,
        section: &Section,
        frames: &[FrameId],
        out: &mut dyn Write,
    ) -> Result<Vec<String>> {
        let mut lister = Lister::new(self, profile, section);
        let mut notes = Vec::new();
        let mut noted = HashSet::default();
        let mut failures = Vec::new();
        if let Some(estimate) = profile.estimate_total(&section.sides[0]) {
            writeln!(out, "{}\n", amounts::total_line(&estimate))?;
        }
        for frame in frames {
            let listings = lister.listings(*frame).unwrap_or_else(|error| {
                failures.push(error);
                Vec::new()
            });
            for listing in listings {
                listing.print(out)?;
                for note in &listing.annotation().notes {
                    if self.content != Content::Assembly && noted.insert(note.clone()) {
                        notes.push(note.clone());
                    }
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
