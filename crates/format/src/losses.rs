//! The ledger of losses in a recording: the records that tell of them, and the header feature that sums them up.

use crate::bytes::{Cursor, Put};
use crate::features::{Features, feature};
use crate::sideband::Sideband;
use oxperf_base::text::printable_bytes;
use oxperf_base::{LanguageGap, LanguageGaps, Ledger, Loss, StackFlaw, StackFlaws};

/// The id in a record of samples that our recorder dropped itself. The kernel gives no event this one.
pub const BACKLOG_ID: u64 = 0;

impl Features {
    /// The loss that a record of this recording tells of, if it tells of one. Writers and readers both ask here.
    pub fn loss_in(&self, record: &Sideband) -> Option<(Loss, u64)> {
        match *record {
            Sideband::Lost { id: BACKLOG_ID, count } if self.is_by_oxperf() => Some((Loss::Backlog, count)),
            Sideband::Lost { count, .. } => Some((Loss::ReportedInRing, count)),
            Sideband::LostSamples { count, filtered: true } => Some((Loss::Filtered, count)),
            Sideband::LostSamples { count, filtered: false } => Some((Loss::CountedByEvent, count)),
            _ => None,
        }
    }

    fn is_by_oxperf(&self) -> bool {
        self.string(feature::VERSION).is_some_and(|version| version.starts_with("oxperf"))
    }

    /// The losses that the writer stored, without the counts of stacks. Causes that a later oxperf added are left out.
    pub fn losses(&self) -> Option<Ledger> {
        let contents = self.extension(feature::LOSSES)?.ok()?;
        let mut input = Cursor::with_order(&contents, self.swapped);
        let mut ledger = Ledger::default();
        for (number, count) in input.list(|input| Some((input.u32()?, input.u64()?)))? {
            if let Some(cause) = Loss::ALL.get(number as usize) {
                ledger.enter(*cause, count);
            }
        }
        Some(ledger)
    }

    /// Why the stacks that the writer unwound are not whole. Flaws that a later oxperf added are left out.
    pub fn stack_flaws(&self) -> Option<StackFlaws> {
        let mut flaws = StackFlaws::default();
        for (number, file, count) in self.counted_reasons(feature::STACK_FLAWS)? {
            if let Some(flaw) = StackFlaw::ALL.get(number as usize) {
                flaws.enter(*flaw, &file, count);
            }
        }
        Some(flaws)
    }

    /// Which of the samples that the writer unwound lack their language's frames.
    pub fn language_gaps(&self) -> Option<LanguageGaps> {
        let mut gaps = LanguageGaps::default();
        for (number, runtime, count) in self.counted_reasons(feature::LANGUAGE_GAPS)? {
            if let Some(gap) = LanguageGap::ALL.get(number as usize) {
                gaps.enter(*gap, &runtime, count);
            }
        }
        Some(gaps)
    }

    /// An extension that lists reasons by their numbers, each with what it is about and a count.
    fn counted_reasons(&self, feature: u8) -> Option<Vec<(u32, String, u64)>> {
        let contents = self.extension(feature)?.ok()?;
        let mut input = Cursor::with_order(&contents, self.swapped);
        input.list(|input| Some((input.u32()?, printable_bytes(input.blob()?), input.u64()?)))
    }

    fn set_counted_reasons(&mut self, feature: u8, reasons: &[(u32, &str, u64)]) -> std::io::Result<()> {
        if reasons.is_empty() {
            return Ok(());
        }
        let mut contents = Vec::new();
        contents.put_u32(reasons.len() as u32);
        for (number, subject, count) in reasons {
            contents.put_u32(*number).put_blob(subject.as_bytes()).put_u64(*count);
        }
        self.set_extension(feature, &contents)
    }

    /// Stores a ledger. One that has nothing to tell takes no room.
    pub fn set_losses(&mut self, ledger: &Ledger) -> std::io::Result<()> {
        if ledger.unwound.total() > 0 {
            self.set_unwinding(ledger.unwound)?;
            let flaws = ledger.flaws.entries().map(|(flaw, file, count)| (flaw as u32, file, count));
            self.set_counted_reasons(feature::STACK_FLAWS, &Vec::from_iter(flaws))?;
            let gaps = ledger.languages.entries().map(|(gap, runtime, count)| (gap as u32, runtime, count));
            self.set_counted_reasons(feature::LANGUAGE_GAPS, &Vec::from_iter(gaps))?;
        }
        let causes: Vec<Loss> = Loss::ALL.into_iter().filter(|cause| ledger.count(*cause) > 0).collect();
        if causes.is_empty() {
            return Ok(());
        }
        let mut contents = Vec::new();
        contents.put_u32(causes.len() as u32);
        for cause in causes {
            contents.put_u32(cause as u32).put_u64(ledger.count(cause));
        }
        self.set_extension(feature::LOSSES, &contents)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ledger_reads_back_as_it_was_stored() {
        let mut ledger = Ledger::default();
        for (count, cause) in (1..).zip(Loss::ALL) {
            ledger.enter(cause, count);
        }
        let mut features = Features::default();
        features.set_losses(&ledger).unwrap();
        assert_eq!(features.losses(), Some(ledger));
    }

    #[test]
    fn the_flaws_of_stacks_read_back_with_their_files() {
        let mut ledger = Ledger::default();
        ledger.unwound.broken = 3;
        ledger.flaws.enter(StackFlaw::NoRule, "/lib/a.so", 2);
        ledger.flaws.enter(StackFlaw::InJitCode, "", 1);
        let mut features = Features::default();
        features.set_losses(&ledger).unwrap();
        assert_eq!(features.stack_flaws(), Some(ledger.flaws));
    }

    #[test]
    fn a_cause_from_a_later_version_is_passed_over() {
        let mut features = Features::default();
        let mut contents = Vec::new();
        contents.put_u32(2).put_u32(999).put_u64(5).put_u32(Loss::Backlog as u32).put_u64(7);
        features.set_extension(feature::LOSSES, &contents).unwrap();
        assert_eq!(features.losses().unwrap().lost(), 7);
    }

    #[test]
    fn only_our_own_recorder_means_its_backlog_by_a_loss_without_an_id() {
        let record = Sideband::Lost { id: BACKLOG_ID, count: 3 };
        let mut features = Features::default();
        assert_eq!(features.loss_in(&record), Some((Loss::ReportedInRing, 3)));
        features.replace(feature::VERSION).put_string("oxperf-0.1.0");
        assert_eq!(features.loss_in(&record), Some((Loss::Backlog, 3)));
        assert_eq!(features.loss_in(&Sideband::Lost { id: 8, count: 3 }), Some((Loss::ReportedInRing, 3)));
    }
}
