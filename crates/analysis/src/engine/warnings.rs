//! The warnings that follow from the evidence, each with its cure.

use super::quality::{MOST_LISTED, Quality, percent};
use crate::code::Module;
use oxperf_base::{Diagnostic, Loss, StackCounts};

/// Below this share of stacks or frames a flaw is not worth a warning: every recording has a few.
const NOTABLE_PERCENT: f64 = 2.0;
/// Nor are fewer stacks than this, in a short recording.
const NOTABLE_STACKS: u64 = 3;
/// Most programs use some stripped library.
const NOTABLE_STRIPPED_PERCENT: f64 = 10.0;
/// Frame pointers are always missing in a few leaf functions.
const NOTABLE_CHAIN_PERCENT: f64 = 20.0;

/// The causes that are warned of by their count alone: what follows that count, and the cure.
const OTHER_LOSSES: [(Loss, &str, &str); 4] = [
    (
        Loss::LeftOutOfCopy,
        "damaged samples were left out when this recording was copied, so totals are incomplete",
        "copy it again from a sound original",
    ),
    (
        Loss::NotOrdered,
        "records were read before their order was certain, since too much had to be held; some may have the wrong thread name or maps",
        "record for a shorter time, or with `--switch-output`",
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
                "record at a lower rate (`-F`), or if a ring was full, with larger ones (`-m 8M`)",
            ));
        }
        for (cause, what, cure) in OTHER_LOSSES {
            if let count @ 1.. = self.ledger.count(cause) {
                warnings.push(Diagnostic::new(format!("{count} {what}"), cure));
            }
        }
        warnings.extend(self.chain_warning().or_else(|| self.unwinding_warning()));
        warnings.extend(self.name_warning());
        warnings
    }

    fn chain_warning(&self) -> Option<Diagnostic> {
        let share = percent(self.ledger.chained.broken, self.ledger.chained.total());
        let cause = format!(
            "{share:.0}% of stacks have no callers or false ones, because their code was built without frame pointers"
        );
        (share >= NOTABLE_CHAIN_PERCENT).then(|| Diagnostic::new(cause, "record with `--call-graph auto`"))
    }

    fn unwinding_warning(&self) -> Option<Diagnostic> {
        let StackCounts { cut, broken, skipped, .. } = self.ledger.unwound;
        let share = |count| percent(count, self.ledger.unwound.total());
        let flawed = cut.saturating_add(broken).saturating_add(skipped);
        if share(flawed) < NOTABLE_PERCENT || flawed < NOTABLE_STACKS {
            return None;
        }
        let mut flaws = Vec::new();
        for (count, flaw) in
            [(cut, "cut short"), (broken, "broken"), (skipped, "not unwound, because the recorder fell behind")]
        {
            if count > 0 {
                flaws.push(format!("{:.1}% of stacks are {flaw}", share(count)));
            }
        }
        let cure = if skipped > cut.max(broken) {
            "record at a lower rate (`-F`)"
        } else if broken > cut {
            "unwinding needs every file of the recording, built with unwind tables or frame pointers"
        } else if self.is_unwound_by_recorder {
            "they are deeper than the largest snapshot; build with frame pointers, which carry unwinding on"
        } else {
            "they are deeper than the stack snapshot; record with `--call-graph auto`"
        };
        Some(Diagnostic::new(flaws.join(", and "), cure))
    }

    fn name_warning(&self) -> Option<Diagnostic> {
        let share = percent(self.frames.unnamed, self.frames.total);
        let any = |test: fn(&Module) -> bool| self.flawed_modules.iter().any(|module| test(module));
        // Any executable anonymous memory looks like a JIT compiler without a map, so that alone is no flaw.
        let has_flawed_file = any(|module| !module.is_jit() || module.damage().is_some());
        let notable = if self.flawed_modules.is_empty() { NOTABLE_STRIPPED_PERCENT } else { NOTABLE_PERCENT };
        if share < notable && !has_flawed_file {
            return None;
        }
        let mut cause = format!("{share:.1}% of frames have no name");
        for module in self.flawed_modules.iter().take(MOST_LISTED) {
            let why = module.missing().map(ToString::to_string).or(module.damage().map(str::to_owned));
            cause += &format!("\n  {}: {}", module.path, why.unwrap_or_default());
        }
        if let more @ 1.. = self.flawed_modules.len().saturating_sub(MOST_LISTED) {
            cause += &format!("\n  and {more} more files");
        }
        let mut cures = Vec::new();
        if any(|module| !module.is_kernel() && !module.is_jit()) {
            cures.push("run `oxperf archive` where the recording was made, or point `--symfs DIR` or DEBUGINFOD_URLS at the right files");
        }
        if any(Module::is_kernel) {
            cures.push("kernel names need root on the same kernel, `--kallsyms FILE` or `--vmlinux FILE`");
        }
        if any(Module::is_jit) {
            cures.push(
                "JIT code is named only if its runtime is asked to: `node --perf-prof`, \
                 `java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer`, `python -X perf`",
            );
        }
        if self.flawed_modules.is_empty() {
            cures.push(
                "the files are stripped; install their debug symbols, set DEBUGINFOD_URLS, or build without stripping",
            );
        }
        Some(Diagnostic { cause, cures: cures.into_iter().map(str::to_owned).collect() })
    }
}
