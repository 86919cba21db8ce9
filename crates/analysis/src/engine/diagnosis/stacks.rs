//! The warning about stacks that are not whole.

use super::{FIND_BUILD, GET_PERMISSION, KEEP_MAPPINGS, MOST_LISTED, add_cure, percent};
use oxperf_base::{Diagnostic, Ledger, Loss, StackCounts, StackFlaw};
use std::cmp::Reverse;

/// Below this share of stacks a flaw is not worth a warning: every recording has a few.
const NOTABLE_PERCENT: f64 = 2.0;
/// Nor are fewer stacks than this, in a short recording.
const NOTABLE_STACKS: u64 = 3;
/// Frame pointers are always missing in a few leaf functions.
const NOTABLE_CHAIN_PERCENT: f64 = 20.0;
/// Once there is a warning, it lists the causes with this share of the flawed stacks.
const LISTED_PERCENT: f64 = 5.0;
/// And for a cause, the files with this share of its stacks.
const LISTED_FILE_PERCENT: f64 = 2.0;
const MOST_FILES: usize = 3;

const UNWIND_LIVE: &str = "record with `--call-graph auto`";

/// One line of the warning.
struct Cause {
    stacks: u64,
    /// What follows their share.
    text: String,
    cure: Option<&'static str>,
}

/// `is_unwound_by_recorder` says whether the recording was made with `--call-graph auto`.
pub(in crate::engine) fn stack_warning(ledger: &Ledger, is_unwound_by_recorder: bool) -> Option<Diagnostic> {
    let mut counts = ledger.unwound;
    counts.add(ledger.chained);
    let total = counts.total();
    let flawed = total - counts.whole.saturating_add(counts.joined).min(total);
    let surely_flawed = flawed.saturating_sub(ledger.chained.broken);
    let lacks_frame_pointers = percent(ledger.chained.broken, total) >= NOTABLE_CHAIN_PERCENT;
    if !lacks_frame_pointers && (percent(surely_flawed, total) < NOTABLE_PERCENT || surely_flawed < NOTABLE_STACKS) {
        return None;
    }

    let mut warning = Diagnostic::without_help(headline(ledger, total));
    let mut causes = list_causes(ledger, is_unwound_by_recorder);
    causes.sort_by_key(|cause| Reverse(cause.stacks));
    causes.retain(|cause| percent(cause.stacks, flawed) >= LISTED_PERCENT);
    for Cause { stacks, text, cure } in causes.iter().take(MOST_LISTED) {
        warning.cause += &format!("\n  {:.1}% {text}", percent(*stacks, total));
        if let Some(cure) = cure {
            add_cure(&mut warning.cures, cure);
        }
    }
    if causes.is_empty() {
        warning.cures.push("the recording does not say why; a new one will".to_owned());
    }
    Some(warning)
}

fn headline(ledger: &Ledger, total: u64) -> String {
    let StackCounts { cut, broken, skipped, .. } = ledger.unwound;
    let kinds = [
        (ledger.chained.broken, "have no callers, too few or false ones"),
        (cut.saturating_add(ledger.chained.cut), "are cut short"),
        (broken, "are broken"),
        (skipped, "are not unwound"),
    ];
    let present = kinds.into_iter().filter(|(count, _)| percent(*count, total) >= 0.1);
    let parts: Vec<_> = present.map(|(count, how)| format!("{:.1}% of stacks {how}", percent(count, total))).collect();
    parts.join(", and ")
}

fn list_causes(ledger: &Ledger, is_unwound_by_recorder: bool) -> Vec<Cause> {
    // An empty snapshot does not show who emptied it, but the recorder has counted its own.
    let dropped = ledger.count(Loss::SnapshotDropped).min(ledger.unwound.skipped);
    let mut causes = vec![Cause {
        stacks: dropped,
        text: "lost their snapshots because the recorder fell behind".to_owned(),
        cure: Some("record at a lower rate (`-F`)"),
    }];
    let dropped_in_kernel = dropped.saturating_sub(ledger.flaws.count(StackFlaw::NoSnapshotInUserCode));
    for flaw in StackFlaw::ALL {
        let stacks = ledger.flaws.count(flaw).saturating_sub(match flaw {
            StackFlaw::NoSnapshotInUserCode => dropped,
            StackFlaw::NoSnapshot => dropped_in_kernel,
            _ => 0,
        });
        let text = format!("{}{}", describe_flaw(flaw), list_files(ledger, flaw));
        causes.push(Cause { stacks, text, cure: cure(flaw, ledger, is_unwound_by_recorder) });
    }
    causes
}

fn list_files(ledger: &Ledger, flaw: StackFlaw) -> String {
    let mut files: Vec<_> = ledger.flaws.files(flaw).filter(|(file, _)| !file.is_empty()).collect();
    files.retain(|(_, stacks)| percent(*stacks, ledger.flaws.count(flaw)) >= LISTED_FILE_PERCENT);
    files.sort_by_key(|(_, stacks)| Reverse(*stacks));
    let names: Vec<&str> = files.iter().take(MOST_FILES).map(|(file, _)| *file).collect();
    match files.len() {
        0 => String::new(),
        1..=MOST_FILES => format!(": {}", names.join(", ")),
        count => format!(": {} and {} more", names.join(", "), count - MOST_FILES),
    }
}

/// What follows the number of the stacks that have it.
pub(in crate::engine) fn describe_flaw(flaw: StackFlaw) -> &'static str {
    match flaw {
        StackFlaw::SnapshotTooShort => "are deeper than the stack snapshot",
        StackFlaw::ChainTooLong => "have more frames than the kernel follows",
        StackFlaw::TooManyFrames => "have more than 8,192 frames, the most that oxperf unwinds",
        StackFlaw::NoSnapshot => {
            "have no snapshot: the kernel could not read the top of the stack, as during a page fault of the stack"
        }
        StackFlaw::PageNotCopied => {
            "end at a page that the kernel could not read, such as one of a buffer that was never used"
        }
        StackFlaw::NoSnapshotInUserCode => {
            "have no snapshot: the kernel could not read the top of the stack, as in a new frame whose pages are not in use yet"
        }
        StackFlaw::OtherStack => {
            "end where the thread changed to another stack, as for a signal handler or in Go's runtime"
        }
        StackFlaw::NoRule => "end in code with neither unwind tables nor frame pointers",
        StackFlaw::RuleLeadsNowhere => "end in code whose unwind tables lead to no caller",
        StackFlaw::RegisterNotShown => {
            "end early, and were read from blocked threads, of which the kernel shows few registers"
        }
        StackFlaw::FileGone => "end in a file that was not found",
        StackFlaw::OtherBuild => "end in a file that is not the build that was recorded",
        StackFlaw::FileForbidden => "end in a file that this user may not read",
        StackFlaw::FileUnreadable => "end in a file that could not be read as ELF",
        StackFlaw::InJitCode => "end in JIT code whose frame pointer leads to no caller",
        StackFlaw::NotMapped => "begin at an address where the recording tells of no code",
        StackFlaw::NoFramePointer => "go through functions without frame pointers",
        StackFlaw::NoChain => "have no caller at all, as in code that was built without frame pointers",
    }
}

fn cure(flaw: StackFlaw, ledger: &Ledger, is_unwound_by_recorder: bool) -> Option<&'static str> {
    Some(match flaw {
        StackFlaw::SnapshotTooShort
        | StackFlaw::PageNotCopied
        | StackFlaw::NoSnapshotInUserCode
        | StackFlaw::OtherStack
            if is_unwound_by_recorder =>
        {
            "build with frame pointers (in C, `-fno-omit-frame-pointer`), which carry unwinding on past the snapshot"
        }
        StackFlaw::SnapshotTooShort => {
            "record with `--call-graph auto`, which takes larger snapshots and goes on past them"
        }
        StackFlaw::PageNotCopied | StackFlaw::NoSnapshotInUserCode | StackFlaw::OtherStack => {
            "record with `--call-graph auto`, and have frame pointers, as Go always does (in C, `-fno-omit-frame-pointer`)"
        }
        StackFlaw::ChainTooLong if is_unwound_by_recorder => "raise kernel.perf_event_max_stack, as root",
        StackFlaw::ChainTooLong | StackFlaw::NoFramePointer | StackFlaw::NoChain => UNWIND_LIVE,
        StackFlaw::NoSnapshot => "to leave out the time of those faults, sample only user code (`--all-user`)",
        StackFlaw::NoRule => {
            "build it with unwind tables (in C, `-fasynchronous-unwind-tables`; in assembly, `.cfi` directives), or with frame pointers"
        }
        StackFlaw::RuleLeadsNowhere | StackFlaw::NotMapped if ledger.lost_by_kernel() > 0 => KEEP_MAPPINGS,
        StackFlaw::RuleLeadsNowhere => "if that is assembly, check that its `.cfi` directives follow the stack pointer",
        StackFlaw::RegisterNotShown => "record as root, from before the waits begin",
        StackFlaw::FileGone | StackFlaw::OtherBuild if is_unwound_by_recorder => {
            "record again, and leave the files in place while the program runs"
        }
        StackFlaw::FileGone => {
            "point `--symfs DIR` or DEBUGINFOD_URLS at the files, or record with `--call-graph auto`"
        }
        StackFlaw::OtherBuild => FIND_BUILD,
        StackFlaw::FileForbidden => GET_PERMISSION,
        StackFlaw::InJitCode if !is_unwound_by_recorder => {
            "record with `--call-graph auto`, which reads the frames of Java and Node"
        }
        StackFlaw::InJitCode => "have the runtime keep frame pointers, as `java -XX:+PreserveFramePointer` does",
        StackFlaw::TooManyFrames | StackFlaw::NotMapped | StackFlaw::FileUnreadable => return None,
    })
}
