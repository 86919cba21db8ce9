//! Top-down analysis: the shares that the simulated counts were made for, by our formulas and by the vendors' own.

use super::{on, stat, vendors};
use crate::lab;
use crate::support::{line, number};

/// Front end, bad speculation, back end and retiring.
const BIG_CORE: [f64; 4] = [20.0, 10.0, 40.0, 30.0];
const NAMES: [&str; 4] = ["frontend_bound", "bad_speculation", "backend_bound", "retiring"];

#[test]
fn the_first_level_needs_no_tables() {
    let lab = lab();
    let cases = [
        ("skylake,5.10", "", "tma_{}", BIG_CORE),
        ("skylake,6.12,user", "", "tma_{}", BIG_CORE),
        ("skylake,6.12", "-a", "tma_{}", BIG_CORE),
        ("skylake,6.12,no-smt", "", "tma_{}", BIG_CORE),
        ("sapphire-rapids,5.15,user", "", "tma_{}", BIG_CORE),
        ("sapphire-rapids,6.12", "--metric-no-group", "tma_{}", BIG_CORE),
        ("alder-lake,6.12", "", "tma_{} [cpu_core]", BIG_CORE),
        ("alder-lake,5.15", "", "tma_{} [cpu_atom]", [50.0, 5.0, 30.0, 15.0]),
        ("zen4,6.1", "", "{}", [20.0, 10.0, 35.0, 30.0]),
        ("neoverse-v2,6.1", "", "{}", BIG_CORE),
    ];
    for (machine, flags, pattern, shares) in cases {
        let figures = stat(&lab, machine, &format!("-M TopdownL1 {flags}"));
        for (name, share) in NAMES.iter().zip(shares) {
            figures.assert_metric(&pattern.replace("{}", name), share);
        }
    }
    lab.refuse(&on("zen2,6.12", "oxperf stat --topdown true"), "no top-down events");
    lab.refuse(&on("skylake,6.12", "oxperf stat --td-level 2 true"), "go down to level 1");
    lab.refuse(&on("bare-guest,6.12", "oxperf stat -M TopdownL1 true"), "needs hardware counters");
}

#[test]
fn the_vendors_own_formulas_give_the_same() {
    let Some(vendors) = vendors() else { return };
    let lab = lab();
    let cases = [
        ("skylake,6.12,no-smt", "-M TopdownL1", 4),
        ("skylake,6.12", "-a -M TopdownL1", 4),
        ("skylake,6.12,user", "-M TopdownL1", 4),
        ("sapphire-rapids,6.12", "-M TopdownL1,TopdownL2", 12),
        ("alder-lake,6.12", "-M TopdownL1,TopdownL2", 16),
        ("neoverse-v2,6.12", "-M TopdownL1", 4),
        ("neoverse-n1,6.12", "-M TopdownL1", 2),
    ];
    for (machine, flags, count) in cases {
        let ours = stat(&lab, machine, flags);
        let theirs = stat(&lab, machine, &format!("{flags} --events-file {vendors}"));
        assert_eq!((ours.metrics.len(), theirs.metrics.len()), (count, count), "{machine}: {theirs:?}");
        for (name, share) in &theirs.metrics {
            let name = name.to_lowercase();
            ours.assert_metric(&if ours.metrics.contains_key(&name) { name } else { format!("tma_{name}") }, *share);
        }
    }
}

#[test]
fn amds_formulas_give_the_same() {
    let Some(vendors) = vendors() else { return };
    let lab = lab();
    let ours = stat(&lab, "zen4,6.12", "-M PipelineL1,PipelineL2");
    let theirs = stat(&lab, "zen4,6.12", &format!("-M pipeline_utilization --events-file {vendors}/amd"));
    let sorted = |figures: &super::Figures| {
        let mut shares: Vec<i64> = figures.metrics.values().map(|share| (share * 100.0).round() as i64).collect();
        shares.sort_unstable();
        shares
    };
    assert_eq!((sorted(&ours), theirs.metrics.len()), (sorted(&theirs), 13));
    assert!(theirs.metrics.keys().all(|name| !ours.metrics.contains_key(name)), "{theirs:?}");
}

#[test]
fn the_tree_marks_the_bottleneck_and_its_command_samples_it() {
    let lab = lab();
    let cases = [
        ("sapphire-rapids,6.12", "--td-level 2", "  tma_memory_bound", 30.0),
        ("zen4,6.12,user", "--td-level 0", "  memory_bound", 28.0),
        ("alder-lake,6.12", "--topdown", "tma_frontend_bound", 50.0),
        ("neoverse-n1,6.12", "-M TopdownL1", "backend_stalled_cycles", 40.0),
    ];
    for (machine, flags, name, share) in cases {
        let tree = lab.err(&on(machine, &format!("oxperf stat {flags} sh -c 'workload spin 20 # $it is \"quoted\"'")));
        let marked = line(&tree, "<== bottleneck");
        assert!(marked.contains(&format!("%    {name} ")) && number(marked, "") == share, "{tree}");
        // The little cores' tree comes first.
        let command = format!("taskset -c 1 {}", line(&tree, "oxperf record"));
        assert!(lab.out(&on(machine, &command)).contains("hot_leaf"), "{tree}");
    }
}

#[test]
fn doubtful_shares_come_with_a_warning() {
    let lab = lab();
    let warnings = |machine, flags| {
        let text = lab.err(&on(machine, &format!("oxperf stat {flags} true")));
        [text.contains("took turns"), text.contains("SMT is on")]
    };
    assert_eq!(warnings("skylake,6.12", "--topdown"), [true, true]);
    assert!(!warnings("skylake,6.12", "--topdown -a --per-core")[1]);
    assert_eq!(warnings("zen4,6.12", "--td-level 2"), [true, false]);
    assert_eq!(warnings("neoverse-v2,6.12", "--topdown"), [false, false]);
}

#[test]
fn programs_get_rows_and_thresholds() {
    let lab = lab();
    let rows = lab.err(&on("neoverse-v2,6.12", "oxperf stat --topdown -x, true"));
    assert_eq!(rows, "%  frontend_bound,%  bad_speculation,%  backend_bound,%  retiring,\n20.0,10.0,40.0,30.0,\n");
    assert!(lab.err(&on("neoverse-v2,6.12", "oxperf stat --topdown -e branches -x, true")).contains(",branches,"));
    let objects = lab.err(&on("neoverse-v2,6.12", "oxperf stat -j -M TopdownL1 true"));
    assert!(line(&objects, "backend_bound").contains(r#""metric-threshold" : "bad""#));
    assert!(line(&objects, "bad_speculation").contains(r#""metric-threshold" : "good""#));
    assert!(
        !lab.err(&on("neoverse-v2,6.12", "oxperf stat -j -M TopdownL1 --metric-no-threshold true"))
            .contains("threshold")
    );
}
