//! `annotate`, `diff` and the exports.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{assert_near, line, number, numbers, weight};
use crate::{WORKLOAD_SOURCE, lab, lab_with};

pub fn hot_line() -> usize {
    1 + std::fs::read_to_string(WORKLOAD_SOURCE)
        .unwrap()
        .lines()
        .position(|line| line.ends_with("// the hot line"))
        .unwrap()
}

#[test]
fn the_heat_is_on_the_loop() {
    let lab = lab();
    lab.succeed("oxperf record workload spin 400");
    assert!(number(&lab.out("oxperf annotate --source-only hot_leaf"), "the hot line") > 97.0);
    let listing = lab.out("oxperf annotate --no-source hot_leaf");
    assert!(listing.contains("<clock_gettime@plt>"), "{listing}");
    let address = |word: &str| u64::from_str_radix(word.trim_start_matches("0x").trim_end_matches(':'), 16).ok();
    let rows: Vec<Vec<&str>> = listing
        .lines()
        .skip(3)
        .map(|line| line.split_whitespace().collect())
        .filter(|words: &Vec<_>| words.len() > 3)
        .collect();
    let loops = rows
        .iter()
        .filter(|words| words[3].starts_with('j'))
        .filter_map(|words| Some(address(words[4])?..=address(words[2])?));
    let innermost = loops.filter(|range| !range.is_empty()).min_by_key(|range| range.end() - range.start()).unwrap();
    assert!(
        rows.iter()
            .filter(|words| innermost.contains(&address(words[2]).unwrap()))
            .map(|words| number(words[0], ""))
            .sum::<f64>()
            > 97.0
    );
    lab.refuse("oxperf annotate hot_laef", "did you mean `hot_leaf`");
    lab.succeed(&format!(
        "cp '{WORKLOAD_SOURCE}' gone.c; gcc -O2 -g -pthread gone.c -o spin; rm gone.c; oxperf record -N ./spin spin 100"
    ));
    assert!(lab.err("oxperf annotate hot_leaf").contains("cannot read the source"));
    lab.refuse("oxperf archive -o packed; rm spin; oxperf annotate -i packed hot_leaf", "not at hand");
}

#[test]
fn doubled_work_is_doubled_across_a_rename() {
    let lab = lab();
    lab.succeed(
        "cp $(command -v workload) renamed; oxperf record -g workload spin 400; oxperf record -g ./renamed spin 800",
    );
    assert_near(numbers(line(&lab.out("oxperf diff -c ratio"), "hot_leaf"))[1], 2.0, 0.1);
    let change = lab.out("oxperf diff --absolute");
    assert_near(numbers(line(&change, "hot_leaf"))[1], 300.0, 0.15);
    assert!(!line(&change, "hot_leaf").contains('~') && line(&lab.out("oxperf diff"), "hot_leaf").contains('~'));
    assert_eq!(["20", "150"].map(|limit| lab.run(&format!("oxperf diff --fail-above {limit}")).code), [1, 0]);
    lab.succeed("oxperf flame --diff perf.data.old");
    lab.refuse("oxperf record -e page-faults true; oxperf diff", "no event in common");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn two_samplings_of_steady_work_do_not_differ() {
    let lab = lab();
    let script = "oxperf record -q -F 999 workload spin 160; oxperf diff --absolute --fail-above 0
                  oxperf diff >changes; grep -q hot_leaf changes; ! grep -v -e '^#' -e '~' changes";
    lab.run(script);
    assert!((0..20).filter(|_| lab.run(script).code == 0).count() >= 19);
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

/// The Firefox Profiler ignores the weights of this format, so what it shows rests on the counts of samples alone.
#[test]
fn the_firefox_export_has_each_stack_as_often_as_the_recording() {
    let lab = lab();
    lab.succeed("oxperf record -e page-faults:u -c 1 --call-graph auto workload threads 2 50");
    // With a period of 1, the weight of a folded stack is its number of samples.
    let mut expected = BTreeMap::<String, u64>::new();
    for folded in lab.out("oxperf export").lines() {
        let (stack, count) = folded.rsplit_once(' ').unwrap();
        let (_thread, functions) = stack.split_once(';').unwrap();
        *expected.entry(functions.to_owned()).or_default() += count.parse::<u64>().unwrap();
    }
    assert!(expected.keys().any(|stack| stack.contains(";main")), "{expected:?}");

    // A Gecko profile has tables of rows, each with a schema, that point into each other.
    let firefox: Value = serde_json::from_str(&lab.out("oxperf export --format firefox")).unwrap();
    let mut exported = BTreeMap::<String, u64>::new();
    for thread in firefox["threads"].as_array().unwrap() {
        let cell = |table: &str, row: usize, column: &str| {
            let column = thread[table]["schema"][column].as_u64().unwrap() as usize;
            thread[table]["data"][row][column].as_u64().map(|index| index as usize)
        };
        for sample in 0..thread["samples"]["data"].as_array().unwrap().len() {
            assert_eq!(cell("samples", sample, "weight"), Some(1));
            let mut functions = Vec::new();
            let mut next = cell("samples", sample, "stack");
            while let Some(stack) = next {
                let name = cell("frameTable", cell("stackTable", stack, "frame").unwrap(), "location").unwrap();
                let (function, _place) = thread["stringTable"][name].as_str().unwrap().split_once(" (in ").unwrap();
                functions.insert(0, function);
                next = cell("stackTable", stack, "prefix");
                assert!(next.is_none_or(|prefix| prefix < stack));
            }
            *exported.entry(functions.join(";")).or_default() += 1;
        }
    }
    assert_eq!(exported, expected);
}
