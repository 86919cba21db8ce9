//! How far a result can be trusted, and what would make it better.

use crate::feed::Tally;
use crate::module::{Kind, Module};
use crate::site::Site;
use oxperf_base::StackCounts;
use oxperf_format::features::feature;
use oxperf_format::read::Reader;
use oxperf_format::record::kind;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Below this share of stacks or frames a flaw is not worth a warning: every recording has a few.
const NOTABLE_PERCENT: f64 = 2.0;
/// Frame pointers are always missing in a few leaf functions.
const NOTABLE_CHAIN_PERCENT: f64 = 20.0;
const MOST_FILES_LISTED: usize = 8;

#[derive(Clone, Default)]
pub struct Quality {
    /// Stacks from snapshots.
    pub unwound: StackCounts,
    /// Whether the recorder unwound them.
    pub is_unwound_by_recorder: bool,
    /// Stacks by frame pointer.
    pub chained: StackCounts,
    pub frames: u64,
    pub unnamed_frames: u64,
    pub samples: u64,
    pub unreadable_samples: u64,
    pub lost: u64,
    pub dropped: u64,
    /// What is wrong with the recording itself.
    pub damage: Vec<String>,
    /// What was skipped because we do not know or do not decode it.
    pub skipped: Vec<String>,
    /// The sampled modules that are missing or damaged.
    pub flawed_modules: Vec<Arc<Module>>,
}

fn percent(part: u64, total: u64) -> f64 {
    100.0 * part as f64 / total.max(1) as f64
}

impl Quality {
    pub(crate) fn complete(&mut self, reader: &Reader, tally: &Tally, unattributed: u64, sites: &[Arc<Site>]) {
        let (name, features) = (reader.name(), &reader.metadata().features);
        if let Some(counts) = features.unwinding().filter(|_| self.chained.total() > 0) {
            (self.unwound, self.chained, self.is_unwound_by_recorder) = (counts, StackCounts::default(), true);
        }
        (self.samples, self.lost, self.dropped) =
            (tally.samples.iter().sum(), tally.lost(), tally.ledger.count(oxperf_base::Loss::Filtered));
        self.damage = reader.damage.findings.iter().map(|finding| format!("{name}: {finding}")).collect();
        let more = reader.damage.count - reader.damage.findings.len() as u64;
        self.damage.extend((more > 0).then(|| format!("{name}: it is damaged in {more} more places")));
        let unreadable = self.unreadable_samples + unattributed;
        self.damage.extend((unreadable > 0).then(|| format!("{name}: skipped {unreadable} damaged samples")));
        for (number, count) in &tally.records {
            match kind::name(*number) {
                None => self.skipped.push(format!("{count} records of unknown type {number}")),
                Some(_) if *number == kind::AUXTRACE => self
                    .skipped
                    .push(format!("{count} blocks of processor trace (AUX data), which oxperf does not decode")),
                Some(_) => {}
            }
        }
        let is_ours = |number: u8| (feature::FINGERPRINTS..=feature::LOSSES).contains(&number);
        let unknown = features
            .sections
            .keys()
            .filter(|number| usize::from(**number) >= feature::NAMES.len() && !is_ours(**number));
        self.skipped.extend(unknown.map(|number| format!("unknown header feature {number}")));
        let is_unnamed = |site: &Site| site.known_naming().is_some_and(|naming| naming.symbol.is_none());
        let flawed = sites
            .iter()
            .filter(|site| site.module.damage().is_some() || (site.module.missing().is_some() && is_unnamed(site)));
        self.flawed_modules = flawed
            .map(|site| (site.module.id, site.module.clone()))
            .collect::<BTreeMap<_, _>>()
            .into_values()
            .collect();
    }

    /// Each is a cause, followed by a line with the cure.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.damage.clone();
        if self.lost > 0 {
            let share = percent(self.lost, self.lost.saturating_add(self.samples));
            warnings.push(format!(
                "{} samples or other records ({share:.1}%) were lost while recording, so totals are incomplete\n\
                 help: record at a lower rate (`-F`), or if a ring was full, with larger ones (`-m 8M`)",
                self.lost
            ));
        }
        warnings.extend(self.stack_warning());
        warnings.extend(self.name_warning());
        warnings
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.skipped.is_empty() {
            let more = if self.skipped.len() > MOST_FILES_LISTED { ", and more" } else { "" };
            notes.push(format!(
                "skipped {}{more}",
                self.skipped[..self.skipped.len().min(MOST_FILES_LISTED)].join(", ")
            ));
        }
        if self.unwound.joined > 0 {
            let share = percent(self.unwound.joined, self.unwound.total());
            notes.push(format!(
                "{} stacks ({share:.1}%) were too deep to capture, and were completed by joining them to an earlier stack of their thread",
                self.unwound.joined
            ));
        }
        notes
    }

    fn stack_warning(&self) -> Option<String> {
        let chained = percent(self.chained.broken, self.chained.total());
        if chained >= NOTABLE_CHAIN_PERCENT {
            return Some(format!(
                "{chained:.0}% of stacks have no callers or false ones, because their code was built without frame pointers\n\
                 help: record with `--call-graph auto`"
            ));
        }
        let StackCounts { cut, broken, skipped, .. } = self.unwound;
        let share = |count| percent(count, self.unwound.total());
        if share(cut.saturating_add(broken).saturating_add(skipped)) < NOTABLE_PERCENT
            || cut.saturating_add(broken).saturating_add(skipped) < 3
        {
            return None;
        }
        let flaws =
            [(cut, "cut short"), (broken, "broken"), (skipped, "not unwound, because the recorder fell behind")];
        let flaws: Vec<_> = flaws
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, flaw)| format!("{:.1}% of stacks are {flaw}", share(*count)))
            .collect();
        let cure = if skipped > cut.max(broken) {
            "record at a lower rate (`-F`)"
        } else if broken > cut {
            "unwinding needs every file of the recording, built with unwind tables or frame pointers"
        } else if self.is_unwound_by_recorder {
            "they are deeper than the largest snapshot; build with frame pointers, which carry unwinding on"
        } else {
            "they are deeper than the stack snapshot; record with `--call-graph auto`"
        };
        Some(format!("{}\nhelp: {cure}", flaws.join(", and ")))
    }

    fn name_warning(&self) -> Option<String> {
        let share = percent(self.unnamed_frames, self.frames);
        let is_jit = |module: &Module| matches!(module.kind, Kind::Jit { .. });
        let has_file_flaw = self.flawed_modules.iter().any(|module| !is_jit(module) || module.damage().is_some());
        if share < NOTABLE_PERCENT * 5.0
            && !has_file_flaw
            && (self.flawed_modules.is_empty() || share < NOTABLE_PERCENT)
        {
            return None;
        }
        let mut text = format!("{share:.1}% of frames have no name");
        for module in self.flawed_modules.iter().take(MOST_FILES_LISTED) {
            let why =
                module.missing().map(ToString::to_string).or(module.damage().map(str::to_owned)).unwrap_or_default();
            text += &format!("\n  {}: {why}", module.path);
        }
        if let Some(more @ 1..) = self.flawed_modules.len().checked_sub(MOST_FILES_LISTED) {
            text += &format!("\n  and {more} more files");
        }
        let any = |test: &dyn Fn(&Module) -> bool| self.flawed_modules.iter().any(|module| test(module));
        if any(&|module| !module.is_kernel() && !is_jit(module)) {
            text += "\nhelp: run `oxperf archive` where the recording was made, or point `--symfs DIR` or DEBUGINFOD_URLS at the right files";
        }
        if any(&Module::is_kernel) {
            text += "\nhelp: kernel names need root on the same kernel, `--kallsyms FILE` or `--vmlinux FILE`";
        }
        if any(&is_jit) {
            text += "\nhelp: JIT code is named only if its runtime is asked to: `node --perf-prof`, \
                     `java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer`, `python -X perf`";
        }
        if self.flawed_modules.is_empty() {
            text += "\nhelp: the files are stripped; install their debug symbols, set DEBUGINFOD_URLS, or build without stripping";
        }
        Some(text)
    }
}
