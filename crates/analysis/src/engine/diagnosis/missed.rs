//! How much of the time has no stack.

use super::percent;
use crate::engine::frame_counts::FrameCounts;
use std::time::Duration;

/// Less is within what sampling gets wrong anyway.
const LEAST_PERCENT: f64 = 5.0;

/// A recording does not tell why a stack was missed, so this gives no cause.
pub(in crate::engine) fn missed_stacks_note(counts: &FrameCounts) -> Option<String> {
    let share = percent(counts.time_without_stack.0, counts.time.0);
    let seconds = Duration::from(counts.time_without_stack).as_secs_f64();
    (share >= LEAST_PERCENT).then(|| {
        format!("{share:.1}% of the time ({seconds:.3} s) was recorded without a stack, and is shown as [no stack]")
    })
}

#[cfg(test)]
mod tests {
    use crate::profile::{FrameKind, Profile};
    use crate::sums::ProfileRequest;
    use crate::testing::{Recording, SampleSpec, owned, periods_by_stack, sample, wait, with_stacks};

    const MS: u64 = 1_000_000;

    fn missed(sample: SampleSpec) -> SampleSpec {
        SampleSpec { ip: 0, callchain: Vec::new(), ..sample }
    }

    #[test]
    fn time_without_a_stack_is_one_marked_frame_and_no_unnamed_code() {
        let recording = Recording::of_wall_clock([
            missed(wait("main", MS, 201 * MS)),
            missed(sample("main", 50 * MS)),
            sample("start;main", 750 * MS),
        ]);
        for (request, running) in [(with_stacks(), "start;main"), (ProfileRequest::default(), "main")] {
            let analysis = recording.analysis(1);
            let profile = Profile::collect(&analysis, &request).unwrap();
            assert_eq!(periods_by_stack(&profile), owned(&[("[no stack]", 250 * MS), (running, 750 * MS)]));
            assert_eq!(profile.function(profile.sums[0].leaf).kind(), FrameKind::NoStack);
            let note = "25.0% of the time (0.250 s) was recorded without a stack, and is shown as [no stack]";
            assert_eq!(analysis.quality().notes(), [note]);
            let warnings: Vec<_> = analysis.quality().warnings().iter().map(ToString::to_string).collect();
            assert_eq!(warnings, [""; 0]);
        }
    }

    #[test]
    fn a_small_share_is_not_noted() {
        let analysis = Recording::of_wall_clock([missed(wait("main", 1, 5)), sample("main", 96)]).analysis(1);
        Profile::collect(&analysis, &with_stacks()).unwrap();
        assert_eq!(analysis.quality().notes(), [""; 0]);
    }

    #[test]
    fn address_zero_is_a_place_in_other_samples() {
        let fault = SampleSpec { event: 1, ..missed(sample("main", 1)) };
        let with_callers = SampleSpec { ip: 0, ..sample("main", 2) };
        let profile = Recording::of_wall_clock([fault, with_callers]).profile();
        assert!(profile.functions.iter().all(|function| function.kind() != FrameKind::NoStack));
    }
}
