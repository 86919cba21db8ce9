//! The warnings about samples that lack the frames of their language.

use super::percent;
use oxperf_base::{Diagnostic, LanguageGap, LanguageGaps};

/// Every recording has a few that were read too late.
const NOTABLE_PERCENT: f64 = 5.0;
const NOTABLE_SAMPLES: u64 = 10;

/// What follows the number of the samples that have it.
pub(in crate::engine) fn describe_gap(gap: LanguageGap) -> &'static str {
    match gap {
        LanguageGap::None => "have its frames",
        LanguageGap::Disagreed => {
            "have native frames in the place of some of its own, since it had moved on when those were read"
        }
        LanguageGap::NotRead => "have only native frames, since the recorder was too late to read its own",
        LanguageGap::UnknownVersion => "have only native frames, since oxperf does not know the layout of this version",
        LanguageGap::ForbiddenByYama => {
            "have only native frames, since kernel.yama.ptrace_scope forbids reading the process"
        }
        LanguageGap::Forbidden => "have only native frames, since the kernel refused to read the process",
    }
}

fn cure(gap: LanguageGap) -> &'static str {
    match gap {
        LanguageGap::None | LanguageGap::Disagreed | LanguageGap::NotRead => {
            "if the machine was busy, record when it is less so, or at a lower rate (`-F`)"
        }
        LanguageGap::UnknownVersion => "docs/languages.md lists the versions that it knows",
        LanguageGap::ForbiddenByYama => {
            "run oxperf with sudo; where that setting is 1, it is enough to have oxperf start the program"
        }
        LanguageGap::Forbidden => {
            "run oxperf as the process's user or as root; a container needs `--cap-add SYS_PTRACE` to read another's"
        }
    }
}

/// One for each cause that has cost a runtime many samples.
pub fn language_warnings(gaps: &LanguageGaps) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for (gap, runtime, count) in gaps.entries() {
        let share = percent(count, gaps.total_of(runtime));
        let is_notable = match gap {
            LanguageGap::None => false,
            LanguageGap::Disagreed | LanguageGap::NotRead => share >= NOTABLE_PERCENT && count >= NOTABLE_SAMPLES,
            LanguageGap::UnknownVersion | LanguageGap::ForbiddenByYama | LanguageGap::Forbidden => true,
        };
        if is_notable {
            let cause = format!("{count} samples in {runtime} ({share:.1}%) {}", describe_gap(gap));
            warnings.push(Diagnostic::new(cause, cure(gap)));
        }
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn causes(entries: &[(LanguageGap, &str, u64)]) -> Vec<String> {
        let mut gaps = LanguageGaps::default();
        for (gap, runtime, count) in entries {
            gaps.enter(*gap, runtime, *count);
        }
        language_warnings(&gaps).into_iter().map(|warning| warning.cause).collect()
    }

    #[test]
    fn late_readings_are_a_share_of_their_own_runtime_and_an_unknown_version_is_always_named() {
        let (sound, late) = (LanguageGap::None, LanguageGap::Disagreed);
        assert!(causes(&[(sound, "Python 3.12", 960), (late, "Python 3.12", 40)]).is_empty());
        assert!(causes(&[(late, "Python 3.12", 9)]).is_empty());
        let found = causes(&[(sound, "Ruby 3.3", 9000), (sound, "Python 3.12", 160), (late, "Python 3.12", 40)]);
        assert!(found.len() == 1 && found[0].starts_with("40 samples in Python 3.12 (20.0%) have native"), "{found:?}");
        assert!(causes(&[(LanguageGap::UnknownVersion, "Python 3.99", 1)])[0].contains("in Python 3.99 (100.0%)"));
    }
}
