//! Numbers the distinct frames of languages, and writes the record of each before its first use.

use foldhash::HashMap;
use oxperf_base::LanguageFrame;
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

    /// Appends the records for the marks that are new. They must come before the sample that `origin` is of.
    pub fn describe_new(&mut self, attr: &Attr, origin: Origin, out: &mut Vec<u8>) {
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
