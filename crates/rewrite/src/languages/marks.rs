//! Numbers the distinct frames of languages, and writes the record of each before its first use.

use foldhash::{HashMap, HashSet};
use oxperf_base::{Address, LanguageFrame};
use oxperf_format::attr::Attr;
use oxperf_format::language_frames::{FrameMark, describe};
use oxperf_format::record::misc;
use oxperf_format::sample::Origin;
use oxperf_format::sideband::Sideband;

/// Bounds the memory for a program that makes functions without end. Those that come again get another number.
const MOST_REMEMBERED: usize = 1 << 20;

/// The marks of one recording.
#[derive(Default)]
pub struct Marks {
    numbers: HashMap<LanguageFrame, u32>,
    next_number: u32,
    undescribed: Vec<(u32, String)>,
}

impl Marks {
    pub fn mark(&mut self, frame: &LanguageFrame) -> FrameMark {
        if let Some(number) = self.numbers.get(frame) {
            return FrameMark::bare(*number);
        }
        if self.numbers.len() == MOST_REMEMBERED {
            self.numbers.clear();
        }
        let number = self.next_number;
        self.next_number = number.wrapping_add(1);
        self.numbers.insert(frame.clone(), number);
        self.undescribed.push((number, describe(frame)));
        FrameMark::bare(number)
    }

    /// For the next file: only the marks among some entries of callchains, with their numbers, as if they were new.
    pub fn kept_among(mut self, entries: impl Iterator<Item = u64>) -> Self {
        let kept: HashSet<u32> = entries.filter_map(|entry| Some(FrameMark::at(Address(entry))?.number)).collect();
        self.numbers.retain(|_, number| kept.contains(number));
        self.undescribed = self.numbers.iter().map(|(frame, number)| (*number, describe(frame))).collect();
        self.undescribed.sort_unstable();
        self
    }

    /// Appends the records for the marks that are new. They must come before the sample that `origin` is of. `attr` is
    /// that of the first event, since the sample's own may not be in the new recording.
    pub fn describe_new(&mut self, attr: &Attr, origin: Origin, out: &mut Vec<u8>) {
        let origin = Origin { id: 0, ..origin };
        for (number, description) in self.undescribed.drain(..) {
            Sideband::LanguageFrame { number, description: description.as_bytes() }.append(
                misc::USER,
                attr,
                origin,
                out,
            );
        }
    }
}
