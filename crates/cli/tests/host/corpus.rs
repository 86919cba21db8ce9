//! Public recordings from many versions and machines, read where they are.

use crate::support::{Lab, number, numbers, squeezed};
use crate::{ROOT, is_there, lab, lab_with};

struct Recording {
    path: String,
    samples: f64,
    is_read_by_old_perf: bool,
}

/// `None` where there is no corpus, which is not ours to ship.
fn corpus() -> Option<Vec<Recording>> {
    let folder = std::env::var("OXPERF_CORPUS").unwrap_or_else(|_| format!("{ROOT}/../shared/corpus"));
    let manifest = std::fs::read_to_string(format!("{folder}/MANIFEST.tsv"));
    if !is_there("the corpus of public recordings (OXPERF_CORPUS)", manifest.is_ok()) {
        return None;
    }
    let mut recordings = Vec::new();
    for row in manifest.unwrap().lines().skip(1) {
        let [file, .., notes, samples_by_old_perf] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("a row of the manifest has too few columns: {row}")
        };
        // Where perf 6.1 cannot count the samples, the notes do.
        let counted = samples_by_old_perf.parse().ok();
        let samples = counted.unwrap_or_else(|| number(notes.split("counts ").nth(1).unwrap(), ""));
        recordings.push(Recording {
            path: format!("{folder}/{file}"),
            samples,
            is_read_by_old_perf: counted.is_some(),
        });
    }
    assert!(!recordings.is_empty(), "the manifest in {folder} lists nothing");
    Some(recordings)
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn every_sample_is_read_in_every_view() {
    let Some(corpus) = corpus() else { return };
    let lab = lab();
    for Recording { path, samples, .. } in corpus {
        let statistics = lab.out(&format!("oxperf report -f --stats -i - <'{path}'"));
        if samples == 0.0 {
            assert!(number(&statistics, "TOTAL events") > 0.0 && !statistics.contains("SAMPLE events"), "{path}");
            continue;
        }
        assert_eq!(number(&statistics, "SAMPLE events"), samples, "{path}");
        for view in ["report --header", "report --group", "report -D", "script", "export --format pprof -o -"] {
            let bytes = number(&lab.out(&format!("oxperf {view} -f -i '{path}' | wc -c")), "");
            assert!(bytes > 0.0, "{view} printed nothing for {path}");
        }
    }
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn the_viewer_answers_for_every_recording_with_samples() {
    let Some(corpus) = corpus() else { return };
    let Some(lab) = lab_with("curl") else { return };
    for Recording { path, .. } in corpus.into_iter().filter(|recording| recording.samples > 0.0) {
        let questions = "for question in table flame tree calls code order timeline heat; do ask $question ''; done";
        let printed = lab.out(&crate::viewer::serving(&format!("oxperf view --no-open -f -i '{path}'"), questions));
        let answers: Vec<serde_json::Value> = printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let report = lab.out(&format!("oxperf report -f --no-branch-stack --no-group -g none -s comm -i '{path}'"));
        let total = &answers[0]["scope"]["totals"][0];
        assert!(report.contains(&format!("(approx.): {total}\n")), "{path} has {total}, and not:\n{report}");
        for error in answers.iter().filter_map(|answer| answer["error"].as_str()) {
            assert!(error.contains("no times"), "{path}: {error}");
        }
    }
}

#[test]
fn samples_are_perfs_wherever_perf_reads_them() {
    let Some(corpus) = corpus() else { return };
    let Some(lab) = lab_with("perf recent-perf") else { return };
    for Recording { path, samples, is_read_by_old_perf } in corpus {
        let script = |tool: &str| format!("{tool} script -f -G --no-itrace -F comm,pid,time,ip,dso -i '{path}'");
        // perf forgets simpleperf's map of the kernel once it has failed to load it.
        let is_same = |(ours, theirs): (&String, &String)| {
            ours == theirs || (path.contains("simpleperf") && ours.replace("kernel.kallsyms", "unknown") == *theirs)
        };
        let ours = squeezed(&lab.out(&script("oxperf")));
        let mut versions = Vec::new();
        for tool in ["recent-perf", "perf"] {
            let ran = lab.run(&script(tool));
            if ran.code == 0 {
                versions.push(squeezed(&ran.out));
            }
        }
        if versions.is_empty() {
            assert!(
                samples == 0.0 || !is_read_by_old_perf,
                "neither perf read {path}, though the manifest says one does"
            );
            continue;
        }
        // Where the versions differ, the newest has forgotten a thread's name at its exit.
        assert!(
            versions.iter().any(|theirs| theirs.len() == ours.len() && ours.iter().zip(theirs).all(is_same)),
            "{path}"
        );
    }
}

/// The recordings whose samples have a field, and that the newest perf can print. Each is checked against it, and
/// given with the lines of `script -F FIELDS`.
fn scripts_like_perfs(lab: &Lab, corpus: &[Recording], sample_type: &str, fields: &str) -> Vec<(String, Vec<String>)> {
    let mut scripts = Vec::new();
    for Recording { path, samples, .. } in corpus {
        if *samples == 0.0 || path.contains("simpleperf") {
            continue;
        }
        if !lab.out(&format!("oxperf evlist -f -v -i '{path}'")).contains(sample_type) {
            continue;
        }
        let theirs = lab.run(&format!("recent-perf script -f --no-itrace -F {fields} -i '{path}'"));
        if theirs.code != 0 {
            continue;
        }
        let theirs = squeezed(&theirs.out);
        let ours = squeezed(&lab.out(&format!("oxperf script -f -F {fields} -i '{path}'")));
        assert_eq!(ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs), None, "{path}");
        assert_eq!(ours.len(), theirs.len(), "{path}");
        scripts.push((path.clone(), ours));
    }
    assert!(scripts.iter().any(|(_, lines)| !lines.is_empty()), "nothing with {sample_type} was compared");
    scripts
}

/// The sum of the column of samples, over all rows of a report.
fn reported_samples(lab: &Lab, options: &str, path: &str) -> f64 {
    let report = lab.out(&format!("oxperf report -f {options} -n --no-children -g none -i '{path}'"));
    squeezed(&report).iter().filter(|row| !row.starts_with('#')).map(|row| numbers(row)[1]).sum()
}

#[test]
fn branches_are_perfs_and_each_is_reported() {
    let Some(corpus) = corpus() else { return };
    let Some(lab) = lab_with("recent-perf") else { return };
    for (path, lines) in scripts_like_perfs(&lab, &corpus, "BRANCH_STACK", "brstack") {
        let branches = lines.iter().flat_map(|line| line.split(' ')).filter(|word| word.starts_with("0x"));
        assert_eq!(reported_samples(&lab, "-b", &path), branches.count() as f64, "{path}");
    }
}

#[test]
fn memory_accesses_are_perfs_and_each_is_reported() {
    let Some(corpus) = corpus() else { return };
    let Some(lab) = lab_with("recent-perf") else { return };
    for (path, lines) in scripts_like_perfs(&lab, &corpus, "DATA_SRC", "addr,data_src,weight") {
        assert_eq!(reported_samples(&lab, "--mem-mode", &path), lines.len() as f64, "{path}");
    }
}
