use super::*;
use crate::testing::sample;

/// For each switch: who left, and in which functions.
fn stacks(depth: usize, selection: &Selection) -> Vec<String> {
    let mut recording = recording();
    for (time, from, stack) in [(1, ANN, "main;work;leaf"), (2, IDLE, "main"), (3, BOB, "main;work")] {
        let sample = SampleSpec { tid: from.0, time, ..sample(stack, 1) };
        recording.fire(&SWITCH, sample, named(from).put_u64(ASLEEP).put(&named(IDLE))).end_chunk();
    }
    let mut lines = Vec::new();
    let mut listener = |step: &SchedulerStep| {
        if let Action::Left { callers, .. } = step.action {
            let names: Vec<&str> = callers.iter().filter_map(|caller| caller.name.as_deref()).collect();
            lines.push(format!("{}: {}", step.task.name, names.join(" ")));
        }
        Ok(())
    };
    Schedule::read_with_callers(&recording.analysis(2), selection, depth, &mut listener).unwrap();
    lines
}

#[test]
fn a_switch_has_its_innermost_functions_unless_its_task_is_idle() {
    assert_eq!(stacks(5, &Selection::default()), ["ann: leaf work main", "swapper: ", "bob: work main"]);
    assert_eq!(stacks(1, &Selection::default()), ["ann: leaf", "swapper: ", "bob: work"]);
}

#[test]
fn only_the_stacks_of_selected_tasks_are_named() {
    let of_bob = Selection { tids: vec![Tid(BOB.0)], ..Selection::default() };
    assert_eq!(stacks(5, &of_bob), ["ann: ", "swapper: ", "bob: work main"]);
}
