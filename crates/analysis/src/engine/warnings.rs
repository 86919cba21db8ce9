//! The warnings that follow from the evidence, each with its cure.

use super::diagnosis::{heap_warnings, language_warnings, stack_warning};
use super::quality::Quality;
use oxperf_base::{Diagnostic, Loss};

/// The causes that are warned of by their count alone: what follows that count, and the cure.
const OTHER_LOSSES: [(Loss, &str, &str); 4] = [
    (
        Loss::LeftOutOfCopy,
        "damaged samples were left out when this recording was copied, so totals are incomplete",
        "copy it again from a sound original",
    ),
    (
        Loss::NotOrdered,
        "records came after later ones, which there was no room to hold back, so samples may have the wrong thread name or maps",
        "a file that is not compressed has no such limit: save a pipe before reading it, and record without `-z`",
    ),
    (
        Loss::StackOverLimit,
        "stacks were shortened by `--max-stack`, so they lack their outer callers",
        "raise it, or leave it out",
    ),
    (
        Loss::FileNotKept,
        "mappings were of files that the recorder could not hold on to, so their names depend on the files staying as they were",
        "run `oxperf archive` before they change",
    ),
];

impl Quality {
    /// What makes the result incomplete or wrong, the gravest first.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        let mut warnings: Vec<_> = self.damage.iter().map(Diagnostic::without_help).collect();
        if let lost @ 1.. = self.ledger.lost() {
            let share = self.ledger.percent_lost(lost, self.samples);
            warnings.push(Diagnostic::new(
                format!(
                    "{lost} samples or other records ({share:.1}%) were lost while recording, so totals are incomplete"
                ),
                "record at a lower rate (`-F`), or if a ring was full, with larger ones (`-m`)",
            ));
        }
        for (cause, what, cure) in OTHER_LOSSES {
            if let count @ 1.. = self.ledger.count(cause) {
                warnings.push(Diagnostic::new(format!("{count} {what}"), cure));
            }
        }
        warnings.extend_from_slice(&self.table_warnings);
        warnings.extend(heap_warnings(&self.heap));
        warnings.extend(self.sample_yield().and_then(|found| found.warning()));
        warnings.extend(language_warnings(&self.ledger.languages));
        warnings.extend(stack_warning(&self.ledger, self.is_unwound_by_recorder));
        warnings.extend(self.names.warning(self.ledger.lost_by_kernel() > 0));
        warnings
    }
}
