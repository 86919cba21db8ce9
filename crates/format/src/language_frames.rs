//! The frames of languages in a recording: marks in callchains, and the records that say what those stand for.
//!
//! perf knows of neither. It shows a mark as an address without a name, and passes over the records, which to it remove
//! kernel symbols that are not there.

use oxperf_base::text::printable;
use oxperf_base::{Address, Language, LanguageFrame, LanguageFunction, Tier};
use std::sync::Arc;

/// The top byte of a mark. No address of a process or a kernel has it, and no marker of a context.
const TAG: u64 = 0x7e;
const TAG_SHIFT: u32 = 56;
const INNER_SHIFT: u32 = 44;
const OUTER_SHIFT: u32 = 32;
/// In bytes. A longer name or path is cut.
const LONGEST_TEXT: usize = 2000;

/// An entry of a callchain that stands for a frame of a language.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameMark {
    /// That of the record which describes the frame.
    pub number: u32,
    /// How many entries just before it are the runtime's own plumbing.
    pub inner_plumbing: usize,
    /// How many just after it.
    pub outer_plumbing: usize,
}

impl FrameMark {
    /// The most that can be counted on each side.
    pub const MOST_PLUMBING: usize = 0xfff;

    /// One with no plumbing around it.
    pub fn bare(number: u32) -> Self {
        Self { number, inner_plumbing: 0, outer_plumbing: 0 }
    }

    /// `None` for the address of code.
    #[inline]
    pub fn at(Address(word): Address) -> Option<Self> {
        (word >> TAG_SHIFT == TAG).then_some(Self {
            number: word as u32,
            inner_plumbing: (word >> INNER_SHIFT) as usize & Self::MOST_PLUMBING,
            outer_plumbing: (word >> OUTER_SHIFT) as usize & Self::MOST_PLUMBING,
        })
    }

    /// What a callchain has for it.
    pub fn address(self) -> Address {
        let count = |frames: usize| frames.min(Self::MOST_PLUMBING) as u64;
        let plumbing = count(self.inner_plumbing) << INNER_SHIFT | count(self.outer_plumbing) << OUTER_SHIFT;
        Address(TAG << TAG_SHIFT | plumbing | u64::from(self.number))
    }
}

/// The text of a frame's record.
pub fn describe(LanguageFrame { function, line, tier }: &LanguageFrame) -> String {
    let LanguageFunction { language, name, signature, file, first_line } = &**function;
    let [name, signature, file] = [name, signature.as_deref().unwrap_or_default(), file].map(|text| {
        // That leaves no tab and no zero byte in it.
        let text = printable(text);
        text[..text.floor_char_boundary(LONGEST_TEXT)].to_owned()
    });
    format!("{name}\t{signature}\t{file}\t{first_line}\t{line}\t{}\t{}", language.name(), tier.name())
}

/// The counterpart of [`describe`]. Fields that a later oxperf has added are left out.
pub fn parse(description: &[u8]) -> Option<LanguageFrame> {
    let description = String::from_utf8_lossy(description);
    let fields: Vec<&str> = description.split('\t').collect();
    let [name, signature, file, first_line, line, language, tier, ..] = fields[..] else { return None };
    let function = LanguageFunction {
        language: Language::ALL.into_iter().find(|known| known.name() == language)?,
        name: name.to_owned(),
        signature: (!signature.is_empty()).then(|| signature.to_owned()),
        file: file.to_owned(),
        first_line: first_line.parse().ok()?,
    };
    let tier = Tier::ALL.into_iter().find(|known| known.name() == tier)?;
    Some(LanguageFrame { function: Arc::new(function), line: line.parse().ok()?, tier })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::context;

    fn frame(name: &str) -> LanguageFrame {
        let (name, file) = (name.to_owned(), "/srv/é.py".to_owned());
        let function = LanguageFunction { language: Language::Python, name, signature: None, file, first_line: 3 };
        LanguageFrame { function: Arc::new(function), line: 7, tier: Tier::Interpreted }
    }

    #[test]
    fn a_mark_has_the_stored_layout_and_is_no_address() {
        let mark = FrameMark { number: 5, inner_plumbing: 0x123, outer_plumbing: 0x456 };
        assert_eq!(mark.address(), Address(0x7e12_3456_0000_0005));
        assert_eq!(FrameMark::at(mark.address()), Some(mark));
        for address in [0x7e00_1234_5678, 0x00ff_ffff_ffff_f000, 0xffff_ffff_8100_0000, context::USER] {
            assert_eq!(FrameMark::at(Address(address)), None);
        }
    }

    #[test]
    fn a_description_has_the_stored_layout_whatever_its_names_hold() {
        assert_eq!(describe(&frame("A.run")), "A.run\t\t/srv/é.py\t3\t7\tpython\tinterpreted");
        assert_eq!(parse(describe(&frame("A.run")).as_bytes()), Some(frame("A.run")));
        let odd = parse(describe(&frame("a\tb\0c")).as_bytes()).unwrap();
        assert_eq!((&*odd.function.name, odd.line), (&*printable("a\tb\0c"), 7));
        assert_eq!(parse(describe(&frame(&"€".repeat(9000))).as_bytes()).unwrap().function.name.len(), 1998);
        assert_eq!(parse(b"A.run\t\t/srv"), None);
    }
}
