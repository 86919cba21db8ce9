//! What the browser's screens are made from.

use crate::report::{Report, Section};
use oxperf_analysis::profile::Profile;
use oxperf_analysis::query::histogram::Grouper;
use oxperf_format::heap::HeapEvent;
use oxperf_format::metadata::EventIndex;

/// A profile, the report of it, and the table of that report which is on the screen.
pub(super) struct Shown {
    pub profile: Profile,
    pub report: Report,
    threads: usize,
    /// Never empty.
    sections: Vec<Section>,
    current: usize,
}

impl Shown {
    pub fn new(profile: Profile, report: Report, threads: usize) -> Self {
        let mut shown = Self { profile, report, threads, sections: Vec::new(), current: 0 };
        shown.find_sections();
        shown
    }

    pub fn replace_profile(&mut self, profile: Profile) {
        self.profile = profile;
        self.find_sections();
    }

    fn find_sections(&mut self) {
        self.sections = self.report.sections(&self.profile);
        if self.sections.is_empty() {
            self.sections.push(Section { title: "any event, so far".to_owned(), sides: vec![Vec::new()] });
        }
        self.current %= self.sections.len();
    }

    pub fn section(&self) -> &Section {
        &self.sections[self.current]
    }

    /// Those that graphs and annotations are of: the section's first side.
    pub fn events(&self) -> &[EventIndex] {
        &self.section().sides[0]
    }

    /// What those weigh of a heap, if anything.
    pub fn heap(&self) -> Option<HeapEvent> {
        self.profile.heap_event(self.events())
    }

    pub fn go_to_next_section(&mut self) {
        self.current = (self.current + 1) % self.sections.len();
    }

    pub fn go_to_previous_section(&mut self) {
        self.current = self.current.checked_sub(1).unwrap_or(self.sections.len() - 1);
    }

    pub fn go_to_section_of(&mut self, events: &[EventIndex]) {
        let has_them = |section: &Section| section.sides[0].iter().any(|event| events.contains(event));
        self.current = self.sections.iter().position(has_them).unwrap_or(0);
    }

    pub fn grouper(&self) -> Grouper<'_> {
        Grouper::new(&self.profile, &self.report.grouping, self.threads)
    }
}
