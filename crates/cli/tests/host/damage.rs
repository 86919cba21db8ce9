//! Recordings that were cut short, damaged, or never finished.

use crate::support::{Random, number, weight};
use crate::{lab, lab_with};

/// The workload takes its last faults, waits for the recorder's next turns, and kills it.
#[test]
fn a_killed_recorder_leaves_all_but_its_last_moment() {
    let lab = lab();
    // To unwind, samples are put in order, which holds them back for one turn more.
    for (options, turns) in [("", 1), ("-z", 1), ("--call-graph auto", 2)] {
        let events = "-F 999 -e cpu-clock,page-faults/period=1/";
        let ran = lab.run(&format!("oxperf record {options} {events} workload kill-parent 10 {turns} || exit"));
        assert_eq!(ran.code, 128 + 9, "{}", ran.err);
        let faults = lab.out("oxperf export -e page-faults/period=1/");
        assert_eq!(weight(&faults, ";touch"), 10.0, "{options}: {faults}");
        assert!(lab.share("hot_leaf") > 0.6, "{options}");
    }
}

/// Counts the whole samples from the start of the data to the end of the file, whatever size the header gives.
fn whole_samples(file: &[u8]) -> u64 {
    const DATA_OFFSET: usize = 40;
    const SAMPLE: u32 = 9;
    let start = u64::from_ne_bytes(file[DATA_OFFSET..][..8].try_into().unwrap());
    let mut rest = &file[start as usize..];
    let mut samples = 0;
    while let Some(header) = rest.first_chunk::<8>() {
        let size = u16::from_ne_bytes([header[6], header[7]]);
        let Some(after) = rest.get(usize::from(size).max(header.len())..) else { break };
        samples += u64::from(header.starts_with(&SAMPLE.to_ne_bytes()));
        rest = after;
    }
    samples
}

#[test]
fn all_that_a_killed_perf_wrote_is_read() {
    let Some(lab) = lab_with("perf") else { return };
    lab.run("perf record -o perf.data -e cpu-clock -m 1 --no-bpf-event -F 999 -- sh -c 'workload spin 1000; kill -KILL $PPID'");
    assert_eq!(lab.samples("perf.data"), whole_samples(&std::fs::read(lab.path("perf.data")).unwrap()));
    assert!(lab.out("oxperf evlist").starts_with("cpu-clock") && lab.share("hot_leaf") > 0.6);
}

#[test]
fn a_file_is_read_while_it_is_written_and_signals_finish_it() {
    let Some(lab) = lab_with("perf") else { return };
    for signal in ["INT", "TERM", "HUP"] {
        lab.succeed(&format!(
            "rm -f perf.data; env --default-signal oxperf record workload spin 60000 & await 'oxperf report 2>/dev/null | grep -q hot_leaf'
             kill -{signal} $!; wait $! || true; oxperf report --strict; perf report --stdio | grep hot_leaf"
        ));
    }
}

#[test]
fn a_size_limit_is_reported_and_what_fits_is_read() {
    let lab = lab();
    lab.refuse("ulimit -f 64; oxperf record -N workload spin 60000", "File too large");
    assert!(lab.samples("perf.data") > 500);
}

#[test]
fn a_cut_file_gives_every_whole_sample() {
    let lab = lab();
    lab.succeed("oxperf record -F 999 workload spin 200");
    // Each record's line in the dump has its offset and its size.
    let hex =
        |word: &str| usize::from_str_radix(word.trim_matches(['[', ']', ':']).trim_start_matches("0x"), 16).unwrap();
    let end = |line: &str| line.split(": PERF_RECORD").next().unwrap().rsplit(' ').take(2).map(hex).sum::<usize>();
    let ends: Vec<usize> =
        lab.out("oxperf report -D").lines().filter(|line| line.contains("PERF_RECORD_SAMPLE")).map(end).collect();
    let whole = std::fs::read(lab.path("perf.data")).unwrap();
    let mut random = Random(2);
    for _ in 0..40 {
        let cut = ends[3] + random.below(whole.len() - ends[3]);
        lab.write("cut", &whole[..cut]);
        assert_eq!(lab.samples("cut"), ends.iter().filter(|end| **end <= cut).count() as u64, "at {cut}");
    }
    let mut damaged = whole.clone();
    damaged[ends[50]..ends[60]].fill(0xff);
    lab.write("damaged", damaged);
    assert!(lab.samples("damaged") + 12 >= ends.len() as u64);
    assert!(lab.err("oxperf report -i damaged").contains(&format!("{:#x}", ends[50])));
    lab.refuse("oxperf report --strict -i damaged", "skipped");
    lab.refuse("head -c 60 perf.data >cut; oxperf report -i cut", "cut");
}

/// OXPERF_DAMAGED_FILES asks for more than the 300 that take a few seconds.
#[test]
fn no_damage_crashes_or_hangs_a_reader() {
    let lab = lab();
    let kinds = [
        "-g",
        "-z -g",
        "--call-graph dwarf,512",
        "-d -e '{cpu-clock,page-faults}:S'",
        "--call-graph auto --switch-events",
    ];
    let record = |options| {
        lab.succeed(&format!("oxperf record -F 499 {options} workload-fp spin 60"));
        std::fs::read(lab.path("perf.data")).unwrap()
    };
    let mut originals = kinds.map(record).to_vec();
    lab.succeed(
        "oxperf archive -o packed; oxperf inject -i perf.data >piped; oxperf stat record -o counts -I 10 sleep 0.03
         oxperf record --heap=1 -o heap ls /usr; head -c $(($(wc -c <heap) / 2)) heap >half-heap",
    );
    originals
        .extend(["packed", "piped", "counts", "heap", "half-heap"].map(|name| std::fs::read(lab.path(name)).unwrap()));
    let mut random = Random(3);
    for turn in 0..number(&std::env::var("OXPERF_DAMAGED_FILES").unwrap_or("300".to_owned()), "") as usize {
        let mut bytes = originals[turn % originals.len()].clone();
        for _ in 0..=random.below(12) {
            let place =
                [random.below(400), bytes.len() - 1 - random.below(bytes.len().min(2500)), random.below(bytes.len())]
                    [random.below(3)];
            let length = [1, 1, 2, 8][random.below(4)];
            let value = [0, 0xff, random.below(256) as u8][random.below(3)];
            for byte in bytes.iter_mut().skip(place).take(length) {
                *byte = value;
            }
        }
        lab.write("damaged", bytes);
        let view = [
            "report",
            "script",
            "report -D --header",
            "flame",
            "export --format firefox",
            "export --format firefox-processed",
            "export --format speedscope",
            "export --format perfetto -o -",
            "stat report",
            "annotate",
            "inject -o copy",
        ][random.below(11)];
        // The deadline only tells a hang from an end.
        let ran = lab.run(&format!("ulimit -v 4194304; timeout 5 oxperf {view} -i damaged >/dev/null"));
        assert!(
            ran.code == 0 || (ran.code == 1 && ran.err.contains("error: ")),
            "turn {turn}, {view}: {} {}",
            ran.code,
            ran.err
        );
    }
}
