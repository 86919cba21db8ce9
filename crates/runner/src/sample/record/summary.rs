//! How a recording went. All that it says of losses, it reads from the ledgers that its files store.

use crate::sample::losses;
use oxperf_analysis::engine::{heap_warnings, why_no_allocations};
use oxperf_base::text::printable;
use oxperf_base::{Diagnostic, Ledger, Loss};
use oxperf_capture::Notice;
use oxperf_capture::wait::workload::Exit;
use oxperf_format::heap::SamplingInterval;
use oxperf_rewrite::{CompressedSizes, Written};
use std::path::PathBuf;

/// How a recording went.
#[derive(Clone, Debug, Default)]
pub struct RecordOutcome {
    /// How the command ended, if there was one.
    pub exit: Option<Exit>,
    /// The samples in all its files.
    pub samples: u64,
    /// The losses of all its files.
    pub ledger: Ledger,
    pub(super) last_path: PathBuf,
    pub(super) last_file: Written,
    /// The rounds that had records.
    pub(super) wakeups: u64,
    /// About the copies of the files that the last file sampled.
    pub(super) copy_warning: Option<Diagnostic>,
    pub(super) kernel_left_out: Option<Diagnostic>,
    /// About work that is not in the samples.
    pub(super) scarcity: Option<Diagnostic>,
    /// About allocations that are not.
    pub(super) heap_warnings: Vec<Diagnostic>,
    /// In bytes.
    pub(super) ring_size: u64,
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

impl RecordOutcome {
    pub(super) fn add_file(&mut self, path: PathBuf, written: Written) {
        self.samples += written.samples;
        self.ledger.add(&written.ledger);
        self.last_path = path;
        self.last_file = written;
    }

    /// What a recording of a heap lacks, or why it has nothing.
    pub(super) fn explain_heap(&self, interval: SamplingInterval) -> Vec<Diagnostic> {
        let facts = &self.last_file.heap;
        let mut warnings = heap_warnings(facts);
        if self.samples == 0 {
            warnings.push(why_no_allocations("the recording", facts, interval));
        }
        warnings
    }

    /// For a recording of a heap that has ended with its command.
    pub(super) fn warn_of_daemons(&self) -> Option<Diagnostic> {
        let count = Some(self.last_file.heap.outliving).filter(|count| *count > 0)?;
        Some(Diagnostic::new(
            format!(
                "the command ended while {count} of its processes ran on, so their heaps are recorded only until then"
            ),
            "keep a server in the foreground, or have the command wait for its children",
        ))
    }

    /// What a shell should see: the status of the command, or success.
    pub fn exit_code(&self) -> u8 {
        self.exit.map_or(0, |exit| exit.code)
    }

    /// What the user should know, and then perf's closing lines.
    pub(super) fn summary(&self) -> Vec<Notice> {
        let mut notices = Vec::new();
        notices.extend(self.copy_warning.clone().map(Notice::Warning));
        notices.extend(self.kernel_left_out.clone().map(Notice::Note));
        notices.extend(losses::warnings(&self.ledger, self.samples, self.ring_size).into_iter().map(Notice::Warning));
        notices.extend(self.heap_warnings.iter().cloned().map(Notice::Warning));
        notices.extend(self.scarcity.clone().map(Notice::Warning));
        if let Some(Exit { signal: Some(signal), .. }) = self.exit {
            notices.push(Notice::warning(format!("the command was ended by signal {signal}")));
        }
        notices.push(Notice::Status(format!("[ perf record: Woken up {} times to write data ]", self.wakeups.max(1))));
        notices.push(Notice::Status(self.describe_last_file()));
        notices
    }

    fn describe_last_file(&self) -> String {
        let Written { bytes, samples, compression, ledger, .. } = &self.last_file;
        let name = self.last_path.to_string_lossy();
        let mut line = format!("[ perf record: Captured and wrote {:.3} MB {}", megabytes(*bytes), printable(&name));
        line += &match ledger.count(Loss::Filtered) {
            0 => format!(" ({samples} samples)"),
            dropped => format!(" ({samples} samples, {dropped} dropped by filters)"),
        };
        if let Some(CompressedSizes { original, compressed }) = *compression {
            let ratio = original as f64 / compressed.max(1) as f64;
            line += &format!(", compressed (original {:.3} MB, ratio is {ratio:.3})", megabytes(original));
        }
        line + " ]"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(samples: u64, losses: &[(Loss, u64)]) -> Written {
        let mut written = Written { samples, bytes: 1 << 19, ..Written::default() };
        for (cause, count) in losses {
            written.ledger.enter(*cause, *count);
        }
        written
    }

    fn summary_of(files: Vec<Written>) -> Vec<String> {
        let mut outcome = RecordOutcome::default();
        for written in files {
            outcome.add_file("a\x1b.data".into(), written);
        }
        let text = |notice| match notice {
            Notice::Status(line) => line,
            Notice::Warning(warning) => warning.cause,
            other => panic!("{other:?}"),
        };
        outcome.summary().into_iter().map(text).collect()
    }

    #[test]
    fn a_sound_recording_has_only_perfs_two_lines() {
        let expected = [
            "[ perf record: Woken up 1 times to write data ]",
            "[ perf record: Captured and wrote 0.500 MB a\\x1b.data (7 samples, 3 dropped by filters) ]",
        ];
        assert_eq!(summary_of(vec![file(7, &[(Loss::Filtered, 3)])]), expected);
    }

    #[test]
    fn the_losses_of_a_run_are_a_share_of_the_samples_of_all_its_files() {
        let first = file(890, &[(Loss::ReportedInRing, 100), (Loss::CountedByEvent, 100)]);
        let summary = summary_of(vec![first, file(10, &[])]);
        assert_eq!(summary[0], "100 samples (10.0%) were lost because a ring was full");
        assert!(summary[2].ends_with("(10 samples) ]"), "{summary:?}");
    }

    #[test]
    fn each_cause_of_loss_has_its_own_warning() {
        let losses =
            [(Loss::CountedByEvent, 10), (Loss::Backlog, 40), (Loss::SnapshotDropped, 5), (Loss::FileNotKept, 2)];
        let summary = summary_of(vec![file(50, &losses)]);
        assert_eq!(summary[0], "10 samples (10.0%) were lost because the kernel was too late to take them");
        assert!(summary[1].starts_with("40 samples (40.0%) were lost because they came faster"), "{summary:?}");
        assert!(summary[2].starts_with("5 stacks were not unwound"), "{summary:?}");
        assert!(summary[3].contains(" 2 mappings "), "{summary:?}");
    }
}
