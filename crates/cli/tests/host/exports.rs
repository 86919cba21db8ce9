//! The exports, read by their formats' rules. `consumers` has the programs that they are for read them.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::exploring::hot_line;
use crate::first_release::{NAMES, lab_with_recordings};
use crate::support::{Lab, assert_near, line, number, weight};
use crate::{lab, lab_with};

/// By stack, as `root;...;leaf`.
type Weights = BTreeMap<String, u64>;

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn index(value: &Value) -> Option<usize> {
    value.as_u64().map(|index| index as usize)
}

/// A weight of the Firefox Profiler as a period.
fn period(weight: &Value, samples: &Value) -> u64 {
    (weight.as_f64().unwrap() * if samples["weightType"] == "tracing-ms" { 1e6 } else { 1.0 }).round() as u64
}

fn export(lab: &Lab, format: &str, flags: &str) -> Value {
    serde_json::from_str(&lab.out(&format!("oxperf export --format {format} {flags}"))).unwrap()
}

fn folded(lab: &Lab, flags: &str) -> Weights {
    let mut weights = Weights::new();
    for folded in lab.out(&format!("oxperf export {flags}")).lines() {
        let (stack, weight) = folded.rsplit_once(' ').unwrap();
        let (_thread, functions) = stack.split_once(';').unwrap();
        *weights.entry(functions.to_owned()).or_default() += weight.parse::<u64>().unwrap();
    }
    weights
}

/// Counts samples, as the profiler does. The tables are rows with a schema.
fn gecko_counts(profile: &Value) -> Weights {
    let mut counts = Weights::new();
    for thread in items(&profile["threads"]) {
        let cell = |table: &str, row: usize, column: &str| {
            index(&thread[table]["data"][row][index(&thread[table]["schema"][column]).unwrap()])
        };
        for sample in 0..items(&thread["samples"]["data"]).len() {
            let mut functions = Vec::new();
            let mut next = cell("samples", sample, "stack");
            while let Some(stack) = next {
                let text = cell("frameTable", cell("stackTable", stack, "frame").unwrap(), "location").unwrap();
                functions.insert(0, thread["stringTable"][text].as_str().unwrap().split(" (").next().unwrap());
                next = cell("stackTable", stack, "prefix");
                assert!(next.is_none_or(|prefix| prefix < stack));
            }
            *counts.entry(functions.join(";")).or_default() += 1;
        }
    }
    counts
}

fn processed_weights(profile: &Value) -> Weights {
    let shared = &profile["shared"];
    let cell = |table: &str, row: usize, column: &str| index(&shared[table][column][row]);
    let mut weights = Weights::new();
    for samples in items(&profile["threads"]).iter().map(|thread| &thread["samples"]) {
        assert!(items(&samples["time"]).is_sorted_by_key(Value::as_f64));
        for (stack, weight) in items(&samples["stack"]).iter().zip(items(&samples["weight"])) {
            let mut functions = Vec::new();
            let mut next = index(stack);
            while let Some(stack) = next {
                let function = cell("frameTable", cell("stackTable", stack, "frame").unwrap(), "func").unwrap();
                functions
                    .insert(0, shared["stringArray"][cell("funcTable", function, "name").unwrap()].as_str().unwrap());
                next = cell("stackTable", stack, "prefix");
            }
            if *weight != 0 {
                *weights.entry(functions.join(";")).or_default() += period(weight, samples);
            }
        }
    }
    weights
}

fn speedscope_weights(file: &Value) -> Weights {
    let name = |frame| file["shared"]["frames"][index(frame).unwrap()]["name"].as_str().unwrap();
    let mut weights = Weights::new();
    for profile in items(&file["profiles"]) {
        for (stack, weight) in items(&profile["samples"]).iter().zip(items(&profile["weights"])) {
            let functions: Vec<&str> = items(stack).iter().map(name).collect();
            *weights.entry(functions.join(";")).or_default() += weight.as_u64().unwrap();
        }
    }
    weights
}

#[test]
fn weighted_exports_have_the_reports_totals() {
    let Some(lab) = lab_with("go") else { return };
    lab.succeed("oxperf record --call-graph auto workload threads 2 150");
    let period = number(&lab.out("oxperf report"), "Event count");
    assert_eq!(weight(&lab.out("oxperf export"), ""), period);
    let lines: Vec<Value> =
        lab.out("oxperf export --format jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.iter().map(|line| line["period"].as_f64().unwrap()).sum::<f64>(), period);
    let table = lab
        .out("oxperf export --format pprof -o out.pb.gz; go tool pprof -symbolize=none -top -lines -unit=ns out.pb.gz");
    assert!(line(&table, "total").contains(&format!("of {period}ns total")), "{table}");
    assert!(line(&table, "inlined_loop").ends_with(&format!("workload.c:{} (inline)", hot_line())), "{table}");
}

#[test]
fn pprof_has_the_period_the_program_and_what_is_known_of_it() {
    let Some(lab) = lab_with("go") else { return };
    let raw = |record: &str| {
        lab.out(&format!(
            "oxperf record {record}; oxperf export -o out.pb.gz; go tool pprof -symbolize=none -raw out.pb.gz"
        ))
    };
    let first_mapping = |raw: &str| raw.split("Mappings\n").nth(1).unwrap().lines().next().unwrap().to_owned();
    let clock = raw("-e cpu-clock -F 500 --call-graph auto sh -c 'exec workload spin 100'");
    assert_eq!(number(&clock, "Period:"), 2e6);
    let program = first_mapping(&clock);
    assert!(program.contains("/workload ") && program.ends_with("[FN][FL][LN][IN]"), "{program}");
    assert_eq!(number(&raw("-e page-faults:u -c 7 workload touch 1000"), "Period:"), 7.0);
}

#[test]
fn each_stack_keeps_its_weight() {
    let lab = lab_with_recordings();
    lab.succeed(
        "oxperf record -o stalls.data --wall stalls mutex
                 oxperf record -o faults.data -e page-faults workload touch 9000",
    );
    let stored = ["wall", "plain"].map(|name| format!("-i {name}.data {NAMES}"));
    for flags in stored.iter().map(String::as_str).chain(["-i stalls.data", "-i faults.data"]) {
        let expected = folded(&lab, flags);
        assert_eq!(processed_weights(&export(&lab, "firefox-processed", flags)), expected, "{flags}");
        assert_eq!(speedscope_weights(&export(&lab, "speedscope", flags)), expected, "{flags}");
    }
}

#[test]
fn samples_of_equal_weight_reach_the_gecko_format_one_for_one() {
    let lab = lab();
    lab.succeed("oxperf record -e page-faults:u -c 1 --call-graph auto workload threads 2 50");
    let expected = folded(&lab, "");
    assert!(expected.keys().any(|stack| stack.contains(";main")), "{expected:?}");
    assert_eq!(gecko_counts(&export(&lab, "firefox", "")), expected);
    assert!(!lab.err("oxperf export --format firefox").contains("firefox-processed"));
}

#[test]
fn a_wait_is_as_many_gecko_samples_as_it_is_intervals_long() {
    let lab = lab();
    lab.succeed("oxperf record --wall -F 500 stalls mutex");
    let profile = export(&lab, "firefox", "--comms victim");
    assert_eq!(profile["meta"]["interval"], 2.0);
    let blocked = |weights: Weights| -> u64 {
        weights.iter().filter(|(stack, _)| stack.ends_with("[blocked]")).map(|(_, weight)| weight).sum()
    };
    assert_near(blocked(gecko_counts(&profile)) as f64 * 2e6, blocked(folded(&lab, "--comms victim")) as f64, 0.03);
    assert!(
        lab.err("oxperf export --format firefox").contains("samples of 2.000 ms each; `--format firefox-processed`")
    );
}

#[test]
fn a_name_stays_text_and_each_event_has_a_track() {
    let lab = lab();
    lab.succeed(r#"oxperf record -e cpu-clock,page-faults workload named 50 'a"\b'"#);
    let name = r#"a"\b"#;
    let shown = lab.out("oxperf export --format jsonl -e cpu-clock | tail -1");
    assert_eq!(serde_json::from_str::<Value>(&shown).unwrap()["comm"], name);
    for (format, tracks) in [("firefox", "threads"), ("firefox-processed", "threads"), ("speedscope", "profiles")] {
        let file = export(&lab, format, "");
        let names: Vec<&str> = items(&file[tracks]).iter().map(|track| track["name"].as_str().unwrap()).collect();
        let is_right = matches!(names[..], [clock, faults]
            if clock.starts_with(&format!("{name} [cpu-clock")) && faults.contains(" [page-faults"));
        assert!(is_right, "{format}: {names:?}");
    }
}

#[test]
fn the_ending_chooses_the_format_and_the_workers_change_nothing() {
    let lab = lab_with_recordings();
    let export = format!("oxperf export -i wall.data {NAMES}");
    for (ending, format) in [("json", "firefox"), ("pftrace", "perfetto"), ("perfetto-trace", "perfetto")] {
        lab.succeed(&format!("{export} -o out.{ending}; {export} --format {format} --jobs 1 | cmp - out.{ending}"));
    }
    assert!(
        lab.err(&format!("{export} -o out.speedscope.json; cmp out.json out.speedscope.json"))
            .contains("--format speedscope")
    );
    let on_terminal = lab.run(&format!("script -qec '{export} --format perfetto' /dev/null"));
    assert!(on_terminal.code != 0 && on_terminal.out.contains("-o trace.pftrace"), "{}", on_terminal.out);
}
