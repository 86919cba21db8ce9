use super::*;
use oxperf_base::Loss;

type Thread = (Tid, &'static str);
const IDLE: Thread = (Tid::IDLE, "swapper");
const ANN: Thread = (Tid(11), "ann");
const ANNA: Thread = (Tid(12), "anna");
const BOB: Thread = (Tid(13), "bob");

/// The switches are a second apart. Blanks at the ends of lines are left out.
fn draw(settings: MapSettings, switches: &[(u32, Thread, Thread)]) -> String {
    let mut map = CpuMap::new(settings);
    let mut out = Vec::new();
    for (second, (cpu, from, to)) in (1..).zip(switches) {
        map.switch(Nanos::from_millis(1000 * second), Cpu(*cpu), *from, *to, &mut out);
    }
    map.print_losses(&Ledger::default(), &mut out).unwrap();
    String::from_utf8(out).unwrap().lines().map(|line| format!("|{}\n", line.trim_end())).collect()
}

const SWITCHES: [(u32, Thread, Thread); 5] =
    [(2, IDLE, ANN), (0, IDLE, BOB), (2, ANN, ANNA), (0, BOB, ANN), (2, ANNA, IDLE)];

#[test]
fn a_compact_map_of_one_cpu_explains_what_was_first_seen_on_another() {
    let settings = MapSettings { is_compact: true, cpus: vec![Cpu(0)], ..MapSettings::default() };
    assert_eq!(
        draw(settings, &SWITCHES),
        "|   A0 *B0       2.000000 secs B0 => bob:13 (CPU 0)\n\
         |   C0 *A0       4.000000 secs A0 => ann:11\n"
    );
}

#[test]
fn chosen_tasks_have_a_line_as_they_come_and_as_they_leave() {
    let of = |name: &str, is_fuzzy| {
        draw(MapSettings { names: vec![name.to_owned()], is_fuzzy, ..MapSettings::default() }, &SWITCHES)
    };
    assert_eq!(
        of("ann", false),
        "|          *A0       1.000000 secs A0 => ann:11\n\
         |   -      *-        3.000000 secs\n\
         |  *A0      -        4.000000 secs\n"
    );
    assert_eq!(
        of("nn", true),
        "|          *A0       1.000000 secs A0 => ann:11\n\
         |   -      *-        3.000000 secs\n\
         |   -      *B0       3.000000 secs B0 => anna:12\n\
         |  *A0      B0       4.000000 secs\n\
         |   A0     *-        5.000000 secs\n"
    );
    assert_eq!(of("app", true), "", "the idle task is no match");
}

#[test]
fn a_label_is_explained_again_when_its_task_is_renamed_or_another_has_had_it() {
    let renamed = (ANN.0, "anne");
    let mut switches = vec![(0, IDLE, ANN), (0, IDLE, ANN), (0, IDLE, renamed)];
    switches.extend((0..LABELS as u32).map(|number| (0, IDLE, (Tid(100 + number), "many"))));
    switches.push((0, IDLE, renamed));
    let map = draw(MapSettings::default(), &switches);
    let legends: Vec<&str> = map.lines().map(|line| line.split_once("secs").unwrap().1.trim()).collect();
    assert_eq!(legends[..3], ["A0 => ann:11", "", "A0 => anne:11"]);
    assert_eq!(legends[legends.len() - 3..], ["Z9 => many:358", "A0 => many:359", "A0 => anne:11"]);
}

#[test]
fn colours_mark_the_chosen_cpus_and_threads() {
    let settings = MapSettings { coloured_cpus: vec![Cpu(1)], coloured_threads: vec![ANN.0], ..MapSettings::default() };
    assert_eq!(
        draw(settings, &[(0, IDLE, ANN), (1, IDLE, BOB)]),
        "|  *\x1b[34mA0 \x1b[m      1.000000 secs \x1b[34mA0 => ann:11\x1b[m\n\
         |   \x1b[34mA0 \x1b[m\x1b[41m*\x1b[mB0       2.000000 secs B0 => bob:13\n"
    );
}

#[test]
fn lost_events_and_switches_on_impossible_cpus_make_a_map_incomplete() {
    let mut map = CpuMap::default();
    let mut out = Vec::new();
    map.switch(Nanos::ZERO, Cpu(u32::MAX - 1), IDLE, ANN, &mut out);
    let mut ledger = Ledger::default();
    ledger.enter(Loss::DamagedSample, 2);
    map.print_losses(&ledger, &mut out).unwrap();
    assert_eq!(String::from_utf8(out).unwrap(), "# 3 events were lost, so this map is incomplete.\n");
}
