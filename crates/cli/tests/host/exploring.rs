//! `annotate` and `diff`.

use crate::support::{assert_near, line, number, numbers};
use crate::{WORKLOAD_SOURCE, lab};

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
    let with_returns =
        lab.out(&format!("tr '\\n' '\\r' <'{WORKLOAD_SOURCE}' >gone.c; oxperf annotate --source-only hot_leaf"));
    assert!(number(&with_returns, "// the hot line") > 50.0, "{with_returns}");
    assert!(lab.err("echo >gone.c; oxperf annotate hot_leaf").contains("gone.c ends before line"));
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
