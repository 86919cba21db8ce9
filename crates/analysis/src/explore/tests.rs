use super::*;
use crate::profile::Profile;
use crate::query::histogram::{CodeKey, Grouper, Grouping, Key};
use crate::selection::{Selection, Times};
use crate::sums::ProfileRequest;
use crate::testing::{self, APP, PREEMPTED, SampleSpec, sample, seeded, wait, with_stacks};
use oxperf_base::{Nanos, Tid};
use proptest::prelude::*;
use std::collections::BTreeMap;

const WHOLE: Extent = Extent::Flame { zoom: &[], least_part: None };

fn explore(current: &testing::Recording, base: Option<&testing::Recording>) -> Explorer {
    let read = |recording: &testing::Recording| Recording::read(&recording.analysis(2)).unwrap();
    Explorer::new(read(current), base.map(read), 2).unwrap()
}

fn of_stacks(stacks: &[(&str, u64)]) -> Explorer {
    explore(&testing::Recording::of_stacks(stacks), None)
}

fn label(explorer: &Explorer, name: &str) -> LabelId {
    LabelId::at(explorer.labels.all.iter().position(|label| label.name == name).unwrap())
}

/// Each node but the root, as its path with its total and its self on each side that has any.
fn nodes(slice: &Slice, direction: Direction, extent: Extent, most_nodes: usize) -> Vec<String> {
    let tree = slice.tree(direction, extent, most_nodes, |member| slice.side(member) as u32);
    let mut known = vec![(String::new(), &[][..])];
    for node in &tree.nodes[1..] {
        known.push((format!("{};{}", known[node.parent].0, slice.labels.get(node.label).name), tree.tallies_of(node)));
    }
    let describe = |(path, tallies): &(String, &[Tally])| {
        let figures =
            tallies.iter().map(|tally| format!(" {}{}/{}", ["", "was "][tally.part as usize], tally.total, tally.own));
        path[1..].to_owned() + &figures.collect::<String>()
    };
    let mut described: Vec<String> = known[1..].iter().map(describe).collect();
    described.sort();
    described
}

fn shaped(explorer: &mut Explorer, shape: Shape) -> Vec<String> {
    nodes(&explorer.slice(&Query { shape, ..Query::default() }).unwrap(), Direction::TopDown, WHOLE, usize::MAX)
}

/// By name: the samples, the self and the total.
fn by_name(slice: &Slice, rows: &[Row]) -> BTreeMap<String, (u64, u64, u64)> {
    let describe = |Row { key, amounts: [current, _] }: &Row| {
        let name = match *key {
            GroupKey::Label(id) => &slice.labels.get(id).name,
            GroupKey::Name(name) | GroupKey::Thread(_, name) => name,
        };
        (name.to_owned(), (current.own.samples, current.own.period, current.total))
    };
    rows.iter().map(describe).collect()
}

fn any_stack() -> impl Strategy<Value = String> {
    let functions = prop::collection::vec(prop::sample::select(vec!["main", "work", "parse", "leaf"]), 1..7);
    functions.prop_map(|functions| functions.join(";"))
}

fn any_sample() -> impl Strategy<Value = SampleSpec> {
    (any_stack(), 0..3u32, 100..400u64, 1..90u64, any::<bool>()).prop_map(|(stack, thread, time, length, is_wait)| {
        let spec =
            if is_wait { wait(&stack, time - length, time) } else { SampleSpec { time, ..sample(&stack, length) } };
        SampleSpec { tid: APP + thread, ..spec }
    })
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn the_table_is_the_report_of_the_same_selection(
        samples in prop::collection::vec(any_sample(), 1..40),
        start in 0..200u64,
        length in 1..300u64,
        thread in prop::option::of(0..3u32),
    ) {
        let recording = testing::Recording::of_wall_clock(samples);
        let mut explorer = explore(&recording, None);
        let range = Nanos(start)..Nanos(start + length);
        let tids = Vec::from_iter(thread.map(|thread| Tid(APP + thread)));
        let times = Times::new([explorer.recordings[0].on_clock(&range)]);
        let selection = Selection { times, tids: tids.clone(), ..Selection::default() };
        let request = ProfileRequest { selection: selection.clone(), ..with_stacks() };
        let profile = Profile::collect(&recording.analysis(1), &request).unwrap();
        let events: Vec<_> = profile.sampled_events().collect();

        let threads = ThreadChoice { tids, ..ThreadChoice::default() };
        let query = Query { range: Some(range), threads, ..Query::default() };
        let slice = explorer.slice(&query).unwrap();
        prop_assert_eq!(slice.totals[0], profile.total(&events));
        for (group, key) in [(Group::Function, CodeKey::Symbol), (Group::Library, CodeKey::Dso)] {
            let grouping = Grouping { keys: vec![Key::Code(key)], children: true, selection: selection.clone(), ..Grouping::default() };
            let rows = Grouper::new(&profile, &grouping, 1).rows(&events);
            let reported = rows.iter().map(|row| {
                (row.cells[0].text.to_string(), (row.weights.own.samples, row.weights.own.period, row.weights.total.period))
            });
            let mut ours = by_name(&slice, &slice.table(group));
            ours.remove("[blocked]");
            prop_assert_eq!(ours, reported.collect::<BTreeMap<_, _>>());
        }
    }

    #[test]
    fn a_tree_has_each_prefix_of_each_stack(stacks in prop::collection::vec((any_stack(), 1..9u64), 1..60), most in 1..30usize) {
        let mut expected = BTreeMap::<&str, (u64, u64)>::new();
        for (stack, period) in &stacks {
            expected.entry(stack).or_default().1 += period;
            for end in stack.match_indices(';').map(|(end, _)| end).chain([stack.len()]) {
                expected.entry(&stack[..end]).or_default().0 += period;
            }
        }
        let mut periods = Vec::from_iter(expected.values().map(|(total, _)| *total));
        periods.sort_by(|a, b| b.cmp(a));
        let whole: u64 = stacks.iter().map(|(_, period)| period).sum();
        let least = periods.get(most).map_or(0, |first_too_many| whole.min(first_too_many + 1));
        expected.retain(|_, (total, _)| *total >= least);
        let mut expected = Vec::from_iter(expected.iter().map(|(path, (total, own))| format!("{path} {total}/{own}")));
        expected.sort();
        let mut explorer = of_stacks(&Vec::from_iter(stacks.iter().map(|(stack, period)| (&**stack, *period))));
        prop_assert_eq!(nodes(&explorer.slice(&Query::default()).unwrap(), Direction::TopDown, WHOLE, most), expected);
    }

    #[test]
    fn what_a_tree_leaves_out_changes_no_figure(samples in prop::collection::vec(any_sample(), 1..40), part in 1..20u64, most in 1..30usize) {
        let mut explorer = explore(&testing::Recording::of_wall_clock(samples), None);
        let query = Query::default();
        let slice = explorer.slice(&query).unwrap();
        for direction in [Direction::TopDown, Direction::FromThreads, Direction::BottomUp] {
            let whole = nodes(&slice, direction, WHOLE, usize::MAX);
            for extent in [Extent::Flame { zoom: &[], least_part: Some(part) }, Extent::Outline { opened: &[] }] {
                prop_assert!(nodes(&slice, direction, extent, most).iter().all(|node| whole.contains(node)));
            }
        }
    }
}

#[test]
fn a_tree_is_the_same_on_any_number_of_threads() {
    let mut recording = testing::Recording::of_program("app");
    let names = ["main", "work", "parse", "leaf"];
    for number in 0..1 << 16 {
        let stack = Vec::from_iter((0..8).map(|depth| names[number >> (2 * depth) & 3])).join(";");
        recording.add(sample(&stack, 1 + number as u64 % 7));
        if number % 1000 == 0 {
            recording.end_round();
        }
    }
    let tree_on = |threads| {
        let mut explorer =
            Explorer::new(Recording::read(&recording.analysis(threads)).unwrap(), None, threads).unwrap();
        let tree = explorer.slice(&Query::default()).unwrap().tree(Direction::BottomUp, WHOLE, 500, |_| 0);
        Vec::from_iter(tree.nodes.iter().map(|node| (node.parent, node.label, tree.tallies_of(node).to_vec())))
    };
    assert!(tree_on(1).len() > 340 && tree_on(1) == tree_on(3));
}

#[test]
fn a_tree_goes_either_way_and_a_wait_is_under_its_marker() {
    let recording = testing::Recording::of_wall_clock([
        sample("main;work;leaf", 5),
        sample("main;work", 2),
        wait("main;leaf", 10, 40),
    ]);
    let mut explorer = explore(&recording, None);
    let query = Query::default();
    let slice = explorer.slice(&query).unwrap();
    assert_eq!(
        nodes(&slice, Direction::TopDown, WHOLE, usize::MAX),
        ["main 37/0", "main;leaf 30/30", "main;leaf;[blocked] 30/0", "main;work 7/2", "main;work;leaf 5/5"]
    );
    assert_eq!(
        nodes(&slice, Direction::BottomUp, WHOLE, usize::MAX),
        [
            "[blocked] 30/0",
            "[blocked];leaf 30/30",
            "[blocked];leaf;main 30/0",
            "leaf 5/5",
            "leaf;work 5/0",
            "leaf;work;main 5/0",
            "work 2/2",
            "work;main 2/0"
        ]
    );
}

#[test]
fn a_zoom_has_what_is_too_narrow_for_the_whole() {
    let mut explorer = of_stacks(&[("main;work", 1000), ("main;parse;leaf", 3), ("main;parse;work", 1)]);
    let zoom = ["main", "parse", "main"].map(|name| explorer.labels.get(label(&explorer, name)).key);
    let query = Query::default();
    let slice = explorer.slice(&query).unwrap();
    let flame = |zoom| nodes(&slice, Direction::TopDown, Extent::Flame { zoom, least_part: Some(2) }, usize::MAX);
    assert_eq!(flame(&[]), ["main 1004/0", "main;work 1000/1000"]);
    assert_eq!(flame(&zoom), ["main 1004/0", "main;parse 4/0", "main;parse;leaf 3/3"]);
}

#[test]
fn an_outline_has_the_children_of_heavy_nodes_and_of_opened_ones() {
    let mut explorer = of_stacks(&[("main;work", 1000), ("main;parse;leaf", 3)]);
    let key = |name| explorer.labels.get(label(&explorer, name)).key;
    let parse = [PathHash::default().then(key("main")).then(key("parse"))];
    let query = Query::default();
    let slice = explorer.slice(&query).unwrap();
    let outline = |opened| nodes(&slice, Direction::TopDown, Extent::Outline { opened }, usize::MAX);
    assert_eq!(outline(&[]), ["main 1003/0", "main;parse 3/0", "main;work 1000/1000"]);
    assert!(outline(&parse).contains(&"main;parse;leaf 3/3".to_owned()));
}

#[test]
fn shapes_move_time_to_callers_or_leave_stacks_out() {
    let mut explorer = of_stacks(&[("main;work;parse;work;leaf", 4), ("main;parse", 1)]);
    let [work, parse, leaf] = ["work", "parse", "leaf"].map(|name| label(&explorer, name));
    let mut with = |shape| shaped(&mut explorer, shape);
    assert_eq!(with(Shape { focused: vec![parse, work], ..Shape::default() }), ["work 4/0", "work;leaf 4/4"]);
    assert_eq!(with(Shape { dropped: vec![leaf], ..Shape::default() }), ["main 1/0", "main;parse 1/1"]);
    assert_eq!(with(Shape { hidden: vec![work, leaf], ..Shape::default() }), ["main 5/0", "main;parse 5/5"]);
    assert_eq!(
        with(Shape { folds_recursion: true, ..Shape::default() }),
        ["main 5/0", "main;parse 1/1", "main;work 4/0", "main;work;leaf 4/4"]
    );
    assert_eq!(with(Shape { folded_libraries: vec!["app".to_owned()], ..Shape::default() }), ["main 5/5"]);
    assert_eq!(with(Shape { hides_native: true, ..Shape::default() }), ["[hidden] 5/5"]);
    assert_eq!(with(Shape { hides_kernel: true, ..Shape::default() }), with(Shape::default()));
}

#[test]
fn a_sampled_function_that_its_callchain_lacks_is_added() {
    let mut recording = testing::Recording::of_program("app");
    recording.add(SampleSpec { ip: testing::program::at("leaf"), ..sample("main", 3) });
    assert_eq!(shaped(&mut explore(&recording, None), Shape::default()), ["main 3/0", "main;leaf 3/3"]);
}

#[test]
fn recursion_counts_a_sample_once_for_neighbours_and_for_matches() {
    let mut explorer = of_stacks(&[("main;work;work;work;leaf", 4), ("main;parse;work", 1), ("main;parse", 2)]);
    let (work, parse) = (label(&explorer, "work"), label(&explorer, "parse"));
    let query = Query::default();
    let slice = explorer.slice(&query).unwrap();
    let Neighbours { amounts, callers, callees } = slice.neighbours(work);
    let totals =
        |rows| Vec::from_iter(by_name(&slice, rows).into_iter().map(|(name, (.., total))| format!("{name} {total}")));
    assert_eq!((amounts[0].total, amounts[0].own.period), (5, 1));
    assert_eq!(totals(&callers), ["main 4", "parse 1", "work 4"]);
    assert_eq!(totals(&callees), ["leaf 4", "work 4"]);
    let is_among = Vec::from_iter((0..slice.labels.all.len()).map(|index| [work, parse].contains(&LabelId::at(index))));
    assert_eq!(slice.together(&is_among)[0].total, 7);
}

#[test]
fn a_comparison_keeps_what_has_vanished_and_pairs_renamed_code() {
    let base = testing::Recording::of_stacks(&[("main;work", 9), ("main;parse", 8)]);
    let mut current = testing::Recording::of_program("other");
    current.add(sample("main;work.constprop.0", 5));
    let mut explorer = explore(&current, Some(&base));
    let query = Query::default();
    assert_eq!(
        nodes(&explorer.slice(&query).unwrap(), Direction::FromThreads, WHOLE, usize::MAX),
        ["other 5/0 was 17/0", "other;main 5/0 was 17/0", "other;main;parse was 8/8", "other;main;work 5/5 was 9/9"]
    );
}

#[test]
fn recordings_without_a_common_event_are_not_compared() {
    let mut faults = testing::Recording::of_program("app");
    faults.add(SampleSpec { event: 1, ..sample("main", 1) });
    let read = |recording: &testing::Recording| Recording::read(&recording.analysis(1)).unwrap();
    let compared = Explorer::new(read(&faults), Some(read(&testing::Recording::of_stacks(&[("main", 1)]))), 1);
    assert!(compared.err().unwrap().to_string().contains("no event in common"));
}

/// From 100 on, a thread is blocked, preempted, and then runs. Another runs for a shorter time.
fn two_threads() -> Explorer {
    let samples = [
        wait("main;parse", 100, 200),
        SampleSpec { event: PREEMPTED, ..wait("main;work", 200, 250) },
        SampleSpec { time: 300, ..sample("main;work", 50) },
        SampleSpec { time: 400, ..sample("main;work;leaf", 100) },
        SampleSpec { time: 500, tid: APP - 1, ..sample("leaf", 100) },
    ];
    explore(&testing::Recording::of_wall_clock(samples), None)
}

#[test]
fn tracks_have_each_state_where_it_was_and_the_busiest_first() {
    let mut explorer = two_threads();
    let query = Query { range: Some(Nanos(50)..Nanos(250)), ..Query::default() };
    let slice = explorer.slice(&query).unwrap();
    let owners = slice.track_owners(false);
    assert_eq!(Vec::from_iter(owners.iter().map(|owner| owner.tid)), [Some(Tid(APP)), Some(Tid(APP - 1))]);
    let columns = vec![[0, 0, 100], [50, 50, 0], [100, 0, 0], [0, 0, 0]];
    assert_eq!(slice.track(&owners[0], &(Nanos(0)..Nanos(400)), 4), Track { periods: [50, 50, 50], columns });
    assert_eq!(slice.track_owners(true)[0].threads.len(), 2);
}

#[test]
fn a_chart_joins_samples_in_a_row_and_blurs_short_calls() {
    let mut explorer = two_threads();
    let query = Query { range: Some(Nanos(40)..Nanos(340)), ..Query::default() };
    let slice = explorer.slice(&query).unwrap();
    let calls = |columns| {
        let describe = |Call { label, depth, time, total, own }: Call| {
            let name = label.map_or("~", |label| &slice.labels.get(label).name);
            format!("{depth} {name} {}..{} {total}/{own}", time.start.0, time.end.0)
        };
        let mut calls =
            Vec::from_iter(slice.chart(slice.charted_threads()[0], columns).calls.into_iter().map(describe));
        calls.sort();
        calls
    };
    let fine = ["0 main 40..300 260/0", "1 parse 40..100 60/60", "1 work 100..300 200/100", "2 [blocked] 40..100 60/0"];
    assert_eq!(calls(300), [&fine[..], &["2 [preempted] 100..150 50/0", "2 leaf 200..300 100/100"]].concat());
    assert_eq!(calls(2), [fine[0], fine[2], "1 ~ 40..100 60/0", "2 ~ 40..300 210/0"]);
}

#[test]
fn the_thread_to_chart_is_the_busiest_in_the_range() {
    let mut explorer = two_threads();
    let mut charted = |range| {
        let query = Query { range, ..Query::default() };
        Vec::from_iter(explorer.slice(&query).unwrap().charted_threads().iter().map(|thread| thread.tid.0))
    };
    assert_eq!(charted(None), [APP, APP - 1]);
    assert_eq!(charted(Some(Nanos(350)..Nanos(450))), [APP - 1]);
}

#[test]
fn what_repeats_each_second_is_one_row_of_the_heat_map() {
    let mut recording = testing::Recording::of_program("app");
    for time in [0, 250, 1250, 2250] {
        recording.add(SampleSpec { time: 7 + time * 1_000_000, ..sample("main", 3) });
    }
    let mut explorer = explore(&recording, None);
    let map = explorer.slice(&Query::default()).unwrap().heat_map();
    assert_eq!(Vec::from_iter(map.columns.iter().map(|column| column[12])), [3, 3, 3]);
    assert_eq!(map.columns.as_flattened().iter().sum::<u64>(), 12);
}
