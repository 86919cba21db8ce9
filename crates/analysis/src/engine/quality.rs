//! The evidence of how far a result can be trusted. What it says of losses, it reads from the ledger.

use super::diagnosis::{MOST_LISTED, NameEvidence, Yield, describe_flaw, describe_gap, percent, why_no_allocations};
use crate::feed::Feed;
use crate::heap::HeapFacts;
use oxperf_base::{Diagnostic, Error, Ledger, Loss, Result, StackCounts};
use oxperf_fleet::input::Input;
use oxperf_format::activity::Activity;
use oxperf_format::features::feature;
use oxperf_format::metadata::Metadata;
use oxperf_format::record::kind;
use std::sync::Arc;

/// Of those in a folder, only so many are named.
const MOST_DAMAGED_FILES: usize = 10;

/// The evidence about one analysis, and the sentences that follow from it.
pub struct Quality {
    /// All that was lost or shortened.
    pub ledger: Ledger,
    /// The samples that belong to an event, damaged or not.
    pub samples: u64,
    /// What is wrong with the recording itself.
    pub damage: Vec<String>,
    /// What the notes of a heap say.
    pub heap: HeapFacts,
    recording: String,
    metadata: Arc<Metadata>,
    activity: Option<Activity>,
    holds_counts: bool,
    holds_processor_trace: bool,
    has_sound_samples: bool,
    pub(super) is_unwound_by_recorder: bool,
    pub(super) names: NameEvidence,
    /// The note about time without a stack, if there is much.
    missed_stacks: Option<String>,
    /// What was skipped because we do not know or do not decode it.
    skipped: Vec<String>,
    pub(super) table_warnings: Vec<Diagnostic>,
}

fn describe_damage(feed: &Feed, ledger: &Ledger) -> Vec<String> {
    let damage = &feed.reader().damage;
    let mut findings = damage.findings.clone();
    if let more @ 1.. = damage.count - damage.findings.len() as u64 {
        findings.push(format!("it is damaged in {more} more places"));
    }
    if let count @ 1.. = ledger.count(Loss::DamagedSample) {
        findings.push(format!("skipped {count} damaged samples"));
    }
    findings.iter().map(|finding| format!("{}: {finding}", feed.reader().name())).collect()
}

fn describe_skipped(feed: &Feed) -> Vec<String> {
    let mut skipped = Vec::new();
    for (number, count) in &feed.tally.records {
        if kind::name(*number).is_none() {
            skipped.push(format!("{count} records of unknown type {number}"));
        } else if *number == kind::AUXTRACE {
            skipped.push(format!("{count} blocks of processor trace (AUX data), which oxperf does not decode"));
        }
    }
    for number in feed.reader().metadata().features.sections.keys() {
        let is_ours = (feature::FINGERPRINTS..=feature::HEAP_CLOSING).contains(number);
        if usize::from(*number) >= feature::NAMES.len() && !is_ours {
            skipped.push(format!("unknown header feature {number}"));
        }
    }
    skipped
}

impl Quality {
    pub(super) fn new(
        feed: &Feed,
        ledger: Ledger,
        is_unwound_by_recorder: bool,
        names: NameEvidence,
        missed_stacks: Option<String>,
    ) -> Self {
        let samples = feed.tally.samples.iter().sum();
        Self {
            samples,
            damage: describe_damage(feed, &ledger),
            ledger,
            heap: feed.heaps.facts.clone(),
            recording: feed.reader().name().to_owned(),
            metadata: feed.reader().metadata().clone(),
            activity: feed.reader().metadata().features.activity(),
            holds_processor_trace: feed.tally.records.contains_key(&kind::AUXTRACE),
            holds_counts: feed.reader().metadata().features.has(feature::STAT),
            has_sound_samples: samples > feed.damaged_samples(),
            is_unwound_by_recorder,
            names,
            missed_stacks,
            skipped: describe_skipped(feed),
            table_warnings: Vec::new(),
        }
    }

    /// For a table in the place of records.
    pub(super) fn add_table(&mut self, input: &Input) {
        let rows = input.contents.table.rows();
        self.samples = rows.map(|(_, amount)| amount.samples.max(1)).fold(0, u64::saturating_add);
        self.has_sound_samples = self.samples > 0;
        self.damage.extend(input.damage.iter().take(MOST_DAMAGED_FILES).cloned());
        if let more @ 1.. = input.damage.len().saturating_sub(MOST_DAMAGED_FILES) {
            self.damage.push(format!("{}: skipped {more} more files, which `-v` names", self.recording));
        }
        self.table_warnings.clone_from(&input.warnings);
    }

    /// Fails if the recording is damaged at all, for `--strict`.
    pub fn check_strictly(&self) -> Result<()> {
        match self.damage.first() {
            Some(damage) => Err(Error::new(damage).help("without `--strict`, oxperf reads what is sound")),
            None => Ok(()),
        }
    }

    /// Whether damage has left nothing to show.
    pub fn is_unreadable(&self) -> bool {
        !self.damage.is_empty() && self.samples == 0 && !self.holds_counts
    }

    /// `None` unless the recorder found the samples to be few.
    pub(super) fn sample_yield(&self) -> Option<Yield<'_>> {
        let samples = self.samples.saturating_add(self.ledger.lost());
        Some(Yield { activity: self.activity.as_ref()?, metadata: &self.metadata, samples })
    }

    /// Why a view has no samples to show.
    pub fn no_samples(&self) -> Error {
        let (cause, cure) = if self.holds_counts {
            ("holds counts, not samples", "read it with `oxperf stat report`")
        } else if self.metadata.table.is_some() && (self.has_sound_samples || self.damage.is_empty()) {
            (
                "has no stacks with a weight, or none that the flags select",
                "widen `--where`, `--since` or `--until`, if you gave any",
            )
        } else if self.has_sound_samples {
            (
                "has no samples that the flags select",
                "widen `--time`, `--cpu` or `--type`; `-b` needs a recording that was made with `-b`",
            )
        } else if !self.damage.is_empty() {
            ("has no samples that can be read", "record it again, or fetch a whole copy")
        } else if let Some(interval) = self.metadata.heap_interval() {
            return why_no_allocations(&self.recording, &self.heap, interval).into();
        } else if self.ledger.count(Loss::Filtered) > 0 {
            ("has no samples: the filter dropped them all", "record with a wider filter")
        } else if self.holds_processor_trace {
            (
                "holds a processor trace, which oxperf does not decode, and no samples",
                "make samples of it with `perf inject --itrace=i100us -i FILE -o OTHER`, and read those",
            )
        } else if self.ledger.lost() > 0 {
            ("has no samples, and has lost records", "record with larger rings (`-m`), or at a lower rate (`-F`)")
        } else if let Some(Diagnostic { cause, cures }) = self.sample_yield().map(|found| found.why_none()) {
            return Diagnostic { cause: format!("{} has no samples{cause}", self.recording), cures }.into();
        } else {
            (
                "has no samples",
                "it does not say why; `oxperf stat` with the same events and target shows whether they happen at all",
            )
        };
        Error::new(format!("{} {cause}", self.recording)).help(cure)
    }

    /// What is worth knowing, but leaves the result sound.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.skipped.is_empty() {
            let listed = &self.skipped[..self.skipped.len().min(MOST_LISTED)];
            let more = if listed.len() < self.skipped.len() { ", and more" } else { "" };
            notes.push(format!("skipped {}{more}", listed.join(", ")));
        }
        let found = self.sample_yield().filter(|found| found.samples > 0 && found.warning().is_none());
        notes.extend(found.and_then(|found| found.note()).map(|note| note.to_string()));
        if self.heap.is_reconstructed {
            notes.push(
                "the recorder did not finish, so `peak-bytes` and `leaked-bytes` are as of its last record".to_owned(),
            );
        }
        notes.extend(self.missed_stacks.clone());
        notes.extend(self.names.twins.iter().map(Diagnostic::to_string));
        if let joined @ 1.. = self.ledger.unwound.joined {
            let share = percent(joined, self.ledger.unwound.total());
            notes.push(format!(
                "{joined} stacks ({share:.1}%) were too deep to capture, and were completed by joining them to an earlier stack of their thread"
            ));
        }
        notes
    }

    /// The whole ledger, however small its entries, for `-v`.
    pub fn details(&self) -> Vec<String> {
        let mut details = vec![format!("{} samples", self.samples)];
        for cause in Loss::ALL {
            if let count @ 1.. = self.ledger.count(cause) {
                details.push(format!("{count} {}", describe_loss(cause)));
            }
        }
        for (how, counts) in [("from snapshots", self.ledger.unwound), ("by frame pointer", self.ledger.chained)] {
            let StackCounts { whole, joined, cut, broken, skipped } = counts;
            if counts.total() > 0 {
                details.push(format!(
                    "stacks {how}: {whole} whole, {joined} joined, {cut} cut, {broken} broken, {skipped} not unwound"
                ));
            }
        }
        for (flaw, file, count) in self.ledger.flaws.entries() {
            details.push(format!("{count} stacks {} {file}", describe_flaw(flaw)).trim_end().to_owned());
        }
        for (gap, runtime, count) in self.ledger.languages.entries() {
            details.push(format!("{count} samples in {runtime} {}", describe_gap(gap)));
        }
        details.iter().map(|detail| format!("{}: {detail}", self.recording)).collect()
    }
}

fn describe_loss(cause: Loss) -> &'static str {
    match cause {
        Loss::ReportedInRing => "records found their ring full",
        Loss::CountedByEvent => "records were lost by the events' own count, which includes those of full rings",
        Loss::RingLeftFull => "rings were still full at the end",
        Loss::Backlog => "samples were dropped because the recorder fell behind",
        Loss::Filtered => "samples were rejected by a filter",
        Loss::ProgramSkipped => "runs of BPF programs were skipped",
        Loss::SpanNotFollowed => "spans could not be followed to their end",
        Loss::SumsFull => "spans found no room among the sums",
        Loss::FileNotKept => "mappings were of files that the recorder did not hold on to",
        Loss::DamagedSample => "samples are damaged",
        Loss::LeftOutOfCopy => "damaged samples were left out of this copy",
        Loss::StackOverLimit => "stacks were shortened by `--max-stack`",
        Loss::NotOrdered => "records came too late to be put in order",
        Loss::SnapshotDropped => "snapshots of stacks were dropped because the recorder fell behind",
    }
}
