use super::callgraph::{Builder, Node, Order, Threshold};
use super::diff::{Comparison, common_measures};
use super::gate::Gate;
use super::histogram::{CodeKey, Grouper, Grouping, Key, Occurrence};
use crate::profile::Profile;
use crate::selection::Selection;
use crate::sums::{Dimension, ProfileRequest};
use crate::testing::{Recording, SampleSpec, sample, seeded, with_stacks};
use oxperf_format::metadata::EventIndex;
use proptest::collection::vec;
use proptest::prelude::*;

const CLOCK: [EventIndex; 1] = [EventIndex::FIRST];
const STACKS: [(&str, u64); 4] = [("main;work;leaf", 50), ("main;work;work", 30), ("main;parse;leaf", 15), ("main", 5)];

fn by_symbol(children: bool) -> Grouping {
    Grouping { keys: vec![Key::Code(CodeKey::Symbol)], children, ..Grouping::default() }
}

/// Each row as its function, its own period and its total.
fn rows(profile: &Profile, grouping: &Grouping, threads: usize) -> Vec<String> {
    let rows = Grouper::new(profile, grouping, threads).rows(&CLOCK);
    rows.iter()
        .map(|row| format!("{} {}/{}", row.cells[0].text, row.weights.own.period, row.weights.total.period))
        .collect()
}

#[test]
fn a_caller_has_the_weight_of_each_stack_once_even_if_it_is_recursive() {
    let profile = Recording::of_stacks(&STACKS).add(SampleSpec { event: 1, ..sample("bare", 999) }).profile();
    assert_eq!(rows(&profile, &by_symbol(false), 1), ["leaf 65/65", "work 30/30", "main 5/5"]);
    assert_eq!(rows(&profile, &by_symbol(true), 1), ["main 5/100", "work 30/80", "leaf 65/65", "parse 0/15"]);
}

#[test]
fn a_selection_of_code_is_of_the_sampled_function() {
    let selection = Selection { symbols: vec!["leaf".to_owned()], ..Selection::default() };
    let rows = rows(&Recording::of_stacks(&STACKS).profile(), &Grouping { selection, ..by_symbol(true) }, 1);
    assert_eq!(rows, ["leaf 65/65", "main 0/65", "work 0/50", "parse 0/15"]);
}

#[test]
fn rows_are_the_same_when_several_threads_share_the_sums() {
    let mut recording = Recording::of_program("app");
    for (time, (stack, period)) in (1..=10_000).zip(STACKS.iter().cycle()) {
        recording.add(SampleSpec { time, ..sample(stack, *period) });
    }
    // Each time is a sum of its own.
    let request = ProfileRequest { dimensions: vec![Dimension::Time], ..with_stacks() };
    let profile = Profile::collect(&recording.analysis(2), &request).unwrap();
    let grouping = by_symbol(true);
    for threads in [1, 3] {
        let expected = ["main 12500/250000", "work 75000/200000", "leaf 162500/162500", "parse 0/37500"];
        assert_eq!(rows(&profile, &grouping, threads), expected);
        let grouper = Grouper::new(&profile, &grouping, threads);
        let of_main = grouper.occurrences(&CLOCK, &[grouper.rows(&CLOCK)[0].key], true).remove(0);
        assert!(of_main.iter().map(|occurrence| occurrence.sum.index()).eq(0..10_000));
    }
}

fn build_graph(profile: &Profile, occurrences: &[Occurrence], order: Order, threshold: Threshold) -> Node {
    let classes: Vec<u32> = profile.frames.iter().map(|frame| frame.function.index() as u32).collect();
    Builder { profile, classes: &classes, order, threshold }.build(occurrences)
}

/// Such as `main 100 (work 80, parse>leaf 15)`.
fn describe(profile: &Profile, nodes: &[Node]) -> String {
    let describe_node = |node: &Node| {
        let steps: Vec<_> = node.steps.iter().map(|step| profile.functions[*step as usize].label()).collect();
        let below =
            if node.children.is_empty() { String::new() } else { format!(" ({})", describe(profile, &node.children)) };
        format!("{} {}{below}", steps.join(">"), node.total.period)
    };
    nodes.iter().map(describe_node).collect::<Vec<_>>().join(", ")
}

fn graph_of(function: &str, order: Order, threshold: Threshold) -> String {
    let profile = Recording::of_stacks(&STACKS).profile();
    let grouping = by_symbol(true);
    let grouper = Grouper::new(&profile, &grouping, 1);
    let row = grouper.rows(&CLOCK).into_iter().find(|row| &*row.cells[0].text == function).unwrap();
    let occurrences = grouper.occurrences(&CLOCK, &[row.key], order == Order::Caller).remove(0);
    describe(&profile, &build_graph(&profile, &occurrences, order, threshold).children)
}

#[test]
fn a_graph_grows_from_its_row_towards_the_callees_or_the_callers() {
    let all = Threshold::Absolute(0.0);
    assert_eq!(graph_of("main", Order::Caller, all), "main 100 (work 80 (leaf 50, work 30), parse>leaf 15)");
    assert_eq!(graph_of("leaf", Order::Callee, all), "leaf 65 (work>main 50, parse>main 15)");
    // As in perf, a row's own samples show their whole stacks.
    assert_eq!(graph_of("work", Order::Caller, all), "work>leaf 50, main>work>work 30");
}

#[test]
fn light_branches_are_left_out() {
    assert_eq!(graph_of("main", Order::Caller, Threshold::Absolute(30.0)), "main 100 (work 80 (leaf 50, work 30))");
    assert_eq!(graph_of("main", Order::Caller, Threshold::Relative(0.4)), "main 100 (work 80 (leaf 50))");
}

fn adds_up(node: &Node) -> bool {
    let mut parts = node.own;
    parts += node.children.iter().map(|child| child.total).sum();
    parts == node.total && node.children.iter().all(adds_up)
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn rows_and_graphs_add_up_to_the_total(
        samples in vec((vec(prop::sample::select(&["main", "work", "parse", "leaf"][..]), 1..7), 0..99u64), 1..400),
    ) {
        let mut recording = Recording::of_program("app");
        for (names, period) in samples {
            recording.add(sample(&names.join(";"), period));
        }
        let profile = recording.profile();
        let total = profile.total(&CLOCK);
        let rows = Grouper::new(&profile, &by_symbol(true), 1).rows(&CLOCK);
        prop_assert_eq!(total, rows.iter().map(|row| row.weights.own).sum());
        prop_assert!(rows.iter().all(|row| row.weights.total.period <= total.period));
        let all: Vec<_> = profile.identified_sums_of(&CLOCK).map(|(id, _)| Occurrence::as_leaf(id)).collect();
        for order in [Order::Caller, Order::Callee] {
            let root = build_graph(&profile, &all, order, Threshold::Absolute(0.0));
            prop_assert!(root.total == total && adds_up(&root));
        }
    }
}

/// A run of a program, with so many samples in each function.
fn run_of(program: &str, counts: &[(&str, usize)]) -> Profile {
    let mut recording = Recording::of_program(program);
    for (function, count) in counts {
        for _ in 0..*count {
            recording.add(sample(function, 1000));
        }
    }
    recording.profile()
}

fn compare(profiles: &[Profile]) -> Comparison {
    let keys = vec![Key::Code(CodeKey::Dso), Key::Code(CodeKey::Symbol)];
    let measures = common_measures(profiles, &[]).unwrap().remove(0);
    Comparison::of_each(profiles, &[measures], &Grouping { keys, ..Grouping::default() }, 1).remove(0)
}

#[test]
fn rows_are_paired_across_a_renamed_program_and_a_cloned_function() {
    let before = run_of("app", &[("work", 3), ("leaf", 1)]);
    let comparison = compare(&[before, run_of("other", &[("work.constprop.0", 2), ("main", 6)])]);
    let rows: Vec<_> = comparison
        .rows
        .iter()
        .map(|row| (row.cells.join(" "), row.weights[0].samples, row.weights[1].samples))
        .collect();
    assert_eq!(rows, [("app [.] leaf".into(), 1, 0), ("app [.] main".into(), 0, 6), ("app [.] work".into(), 3, 2)]);
    assert_eq!(comparison.share(&comparison.rows[2].weights, 1), 25.0);
}

#[test]
fn a_regression_is_beyond_both_the_noise_and_the_limit() {
    let run = |work| run_of("app", &[("work", work), ("leaf", 600)]);
    assert_eq!(compare(&[run(400), run(450)]).regressions(1.0), []);
    assert_eq!(compare(&[run(400), run(100)]).regressions(1.0), []);
    let grown = compare(&[run(400), run(700)]);
    let found: Vec<_> = grown.regressions(29.0).iter().map(|found| (found.cells.is_some(), found.growth)).collect();
    assert_eq!(found, [(false, 30.0), (true, 30.0)]);
    assert_eq!(grown.regressions(31.0), []);
}

fn is_judged(baseline: &[(&str, usize)], candidate: &[(&str, usize)]) -> bool {
    let profiles = [run_of("app", baseline), run_of("app", candidate)];
    let names = ["a".into(), "b".into()];
    let measures = common_measures(&profiles, &names).unwrap();
    Gate { profiles: &profiles, measures: &measures, modules: &[], threads: 1 }.check_candidates(5.0, &names).is_ok()
}

#[test]
fn a_candidate_that_has_hardly_run_is_not_judged_but_a_much_faster_one_or_a_rare_event_is() {
    let is_judged = |baseline, candidate| is_judged(&[("work", baseline)], &[("work", candidate)]);
    assert!(!is_judged(30, 9) && is_judged(30, 10));
    assert!(!is_judged(1000, 29) && is_judged(1000, 30));
    assert!(is_judged(8, 8) && is_judged(12, 7) && is_judged(1, 1));
}

#[test]
fn a_candidate_that_did_other_work_is_judged_only_if_its_total_has_grown() {
    let baseline = [("work", 995), ("leaf", 5)];
    assert!(!is_judged(&baseline, &[("leaf", 600)]) && !is_judged(&baseline, &[("parse", 1000)]));
    assert!(is_judged(&baseline, &[("parse", 2000)]));
    assert!(is_judged(&[("work", 800), ("leaf", 200)], &[("leaf", 200)]));
    assert!(is_judged(&[("work", 8)], &[("leaf", 8)]));
}

#[test]
fn an_idle_name_is_an_error_only_if_it_is_misspelt_or_nothing_else_is_selected() {
    let profiles = [run_of("app", &[("work", 200), ("main", 1)]), run_of("app", &[("leaf", 1)])];
    let measures = common_measures(&profiles, &[]).unwrap();
    let gate = Gate { profiles: &profiles, measures: &measures, modules: &[], threads: 1 };
    let warnings = |symbols: [&str; 2]| {
        let selection = Selection { symbols: symbols.map(str::to_owned).into(), ..Selection::default() };
        gate.check_selection(&selection).map(|idle| idle.len()).map_err(|error| error.to_string())
    };
    assert_eq!(warnings(["work", "leaf"]), Ok(0));
    for idle in ["absent", "gain", "fork"] {
        assert_eq!(warnings(["work", idle]), Ok(1), "{idle}");
    }
    assert!(warnings(["work", "leef"]).unwrap_err().contains("did you mean `leaf`?"));
    assert!(warnings(["absent", "missing"]).unwrap_err().contains("`absent`"));
}

#[test]
fn recordings_of_different_events_are_not_compared() {
    let faults = Recording::of_program("app").add(SampleSpec { event: 1, ..sample("leaf", 1) }).profile();
    let error = common_measures(&[run_of("app", &[("leaf", 1)]), faults], &["a".into(), "b".into()]).unwrap_err();
    assert!(error.diagnostic().cause.ends_with("a has cpu-clock; b has page-faults"));
}
