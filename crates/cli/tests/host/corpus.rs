//! Public recordings from many versions and machines, read where they are.

use std::path::PathBuf;

use crate::support::{number, squeezed};
use crate::{ROOT, lab, lab_with};

/// `None` where there is no corpus, which is not ours to ship.
fn folder() -> Option<String> {
    let folder = std::env::var("OXPERF_CORPUS").unwrap_or_else(|_| format!("{ROOT}/../shared/corpus"));
    PathBuf::from(&folder).join("MANIFEST.tsv").exists().then_some(folder)
}

/// Each file, with its number of samples.
fn recordings() -> Vec<(String, f64)> {
    let Some(folder) = folder() else { return Vec::new() };
    let entry = |line: &str| {
        let columns: Vec<&str> = line.split('\t').collect();
        let count = columns[7].parse().unwrap_or_else(|_| number(columns[6].split("counts ").nth(1).unwrap(), ""));
        (format!("{folder}/{}", columns[0]), count)
    };
    std::fs::read_to_string(format!("{folder}/MANIFEST.tsv")).unwrap().lines().skip(1).map(entry).collect()
}

#[test]
fn every_sample_is_read_in_every_view() {
    let lab = lab();
    for (path, count) in recordings() {
        let statistics = lab.out(&format!("oxperf report -f --stats -i - <'{path}'; echo SAMPLE events: 0"));
        assert_eq!(number(&statistics, "SAMPLE events"), count, "{path}");
        if count > 0.0 {
            lab.succeed(&format!("for view in 'report --header' 'report --group' 'report -D' script 'export --format pprof'; do oxperf $view -f -i '{path}'; done >/dev/null"));
        }
    }
}

#[test]
fn samples_are_perfs_wherever_perf_reads_them() {
    let Some(lab) = lab_with("perf recent-perf") else { return };
    for (path, _) in recordings() {
        let script = |tool| {
            let ran = lab.run(&format!("{tool} script -f -G --no-itrace -F comm,pid,time,ip,dso -i '{path}'"));
            (ran.code == 0).then(|| squeezed(&ran.out))
        };
        // perf forgets simpleperf's map of the kernel once it has failed to load it.
        let is_same = |(ours, theirs): (&String, &String)| {
            ours == theirs || (path.contains("simpleperf") && ours.replace("kernel.kallsyms", "unknown") == *theirs)
        };
        let ours = script("oxperf").unwrap();
        // Where the versions differ, the newest has forgotten a thread's name at its exit.
        let versions: Vec<Vec<String>> = ["recent-perf", "perf"].into_iter().filter_map(script).collect();
        assert!(
            versions.is_empty()
                || versions.iter().any(|theirs| theirs.len() == ours.len() && ours.iter().zip(theirs).all(is_same)),
            "{path}"
        );
    }
}

#[test]
fn branches_and_memory_accesses_are_perfs() {
    let Some(lab) = lab_with("recent-perf") else { return };
    let mut compared = 0;
    for (path, _) in recordings().into_iter().filter(|(path, count)| *count > 0.0 && !path.contains("simpleperf")) {
        let attributes = lab.out(&format!("oxperf evlist -f -v -i '{path}'"));
        for (field, fields, mode) in
            [("BRANCH_STACK", "brstack", "-b"), ("DATA_SRC", "addr,data_src,weight", "--mem-mode")]
        {
            let theirs = attributes
                .contains(field)
                .then(|| lab.run(&format!("recent-perf script -f --no-itrace -F {fields} -i '{path}'")));
            let Some(theirs) = theirs.filter(|ran| ran.code == 0) else { continue };
            let ours = squeezed(&lab.out(&format!(
                "oxperf script -f -F {fields} -i '{path}'; oxperf report -f {mode} -i '{path}' >/dev/null 2>&1 || true"
            )));
            assert_eq!(ours.iter().zip(squeezed(&theirs.out)).find(|(ours, theirs)| *ours != theirs), None, "{path}");
            compared += 1;
        }
    }
    assert!(compared > 0 || folder().is_none());
}
