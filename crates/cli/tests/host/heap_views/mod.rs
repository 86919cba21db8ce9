//! How each view shows a heap, mostly of a recording that is built and so has known figures.

pub mod server;

use crate::screens::drive;
use crate::support::{Lab, squeezed};
use crate::viewer::serving;
use crate::{lab, lab_with};
use serde_json::{Value, json};

/// `perf.data` has every block and leaks 6.25 MiB, `tidy.data` nothing, and `sampled.data` is the first as if sampled.
fn with_recordings(lab: Lab) -> Lab {
    server::write(&lab, "perf.data", 1, 64 << 10);
    server::write(&lab, "tidy.data", 1, 0);
    server::write(&lab, "sampled.data", 64 << 10, 64 << 10);
    server::write(&lab, "worse.data", 64 << 10, 128 << 10);
    lab
}

#[track_caller]
fn assert_has(text: &str, wanted: &[&str]) {
    let lines = squeezed(text);
    for line in wanted {
        assert!(lines.iter().any(|found| found == line), "no `{line}` in:\n{text}");
    }
}

#[test]
fn a_report_has_sizes_for_people_and_plain_numbers_for_programs() {
    let lab = with_recordings(lab());
    let report = |flags: &str| lab.out(&format!("oxperf report --stdio -s sym -g none {flags}"));
    let peak = report("-e peak-bytes");
    assert_has(&peak, &["# Total: 22.9 MiB (exact)", "# Children Bytes Self Bytes Symbol"]);
    assert_has(&peak, &["100.00% 22.9 MiB 0.00% 0 B [.] main", "69.95% 16.0 MiB 69.95% 16.0 MiB [.] compact"]);
    assert_eq!(peak.matches("# Samples").count(), 1);
    assert_has(&report("--no-children"), &["# Overhead Count Symbol", "79.21% 102400 [.] serve"]);
    assert_has(&report("-e leaked-bytes --no-children -t ,"), &["100.00%, 6553600 ,[.] remember"]);
    assert_has(&report("-e peak-bytes -g graph,period"), &["|--16.0 MiB--compact"]);
    assert_has(&report("-e peak-bytes -g folded,period"), &["16777216 main;compact"]);
    assert_has(&report("-i tidy.data"), &["# Nothing was sampled of event 'leaked-bytes'"]);
    // A block of 1 KiB has a chance of 1 in 64.4, so the variance is 63.4 KiB times the total.
    let margin = "# Total: 6.25 MiB ± 1.23 MiB (95% confidence, sampled every 64.0 KiB)";
    assert_has(&report("-i sampled.data -e leaked-bytes"), &[margin]);
    assert_has(&report("-i sampled.data -e allocated-bytes -S remember --percentage relative"), &[margin]);
}

#[test]
fn every_view_says_that_nothing_has_leaked_unless_flags_have_hidden_it() {
    let lab = with_recordings(lab());
    for command in ["report", "script", "annotate", "flame", "export", "view --no-open"] {
        lab.refuse(&format!("oxperf {command} -i tidy.data -e leaked-bytes"), "no leak was sampled");
    }
    lab.refuse("oxperf report -e leaked-bytes --time +1,+2", "the flags select no samples of `leaked-bytes`");
    lab.refuse("oxperf script -e leaks", "no event `leaks`");
    assert_eq!(squeezed(&lab.out("oxperf script -e leaked-bytes -F event,period")), ["6553600 leaked-bytes:"]);
}

#[test]
fn heaps_are_compared_by_their_bytes() {
    let lab = with_recordings(lab());
    let diff = |flags: &str| lab.run(&format!("oxperf diff -s sym {flags}"));
    let new_leak = diff("-e leaked-bytes --fail-above 5 tidy.data perf.data");
    assert_has(&new_leak.out, &["0 B +6.25 MiB [.] remember", "# Every block was recorded, so the figures are exact."]);
    assert!(new_leak.err.contains("remember grew by 6.25 MiB, and the baseline has no leaked-bytes"));
    assert_eq!((new_leak.code, new_leak.out.matches("# Event").count()), (1, 1));
    assert_eq!(diff("--fail-above 5 perf.data tidy.data").code, 0);
    assert_has(&diff("-e leaked-bytes -t , perf.data tidy.data").out, &["6553600,-6553600,[.] remember"]);
    assert_has(&diff("-e leaked-bytes tidy.data tidy.data").out, &["# Nothing of it was sampled in any recording."]);
    let sampled = diff("sampled.data worse.data").out;
    assert_has(&sampled, &["6.25 MiB +6.25 MiB [.] remember", "1.88 MiB +1.88 MiB~ [.] remember"]);
}

#[test]
fn exports_have_the_unit_or_are_refused() {
    let lab = with_recordings(lab());
    let export = |script: &str| serde_json::from_str::<Value>(&lab.out(&format!("oxperf export {script}"))).unwrap();
    let leaks = &export("--format speedscope -e leaked-bytes")["profiles"][0];
    assert_eq!((&leaks["unit"], &leaks["weights"]), (&json!("bytes"), &json!([6_553_600])));
    let processed = export("-o out.json; cat out.json");
    let samples = |track: usize, member: &str| &processed["threads"][track]["samples"][member];
    assert_eq!([0, 1, 2, 3].map(|track| samples(track, "weightType")), ["bytes", "samples", "bytes", "bytes"]);
    assert_eq!((&samples(3, "weight")[0], &samples(3, "time")[0]), (&json!(6_553_600), &json!(9_999.999_999)));
    assert_eq!(lab.out("oxperf export -e leaked-bytes"), "server;main;remember 6553600\n");
    for format in ["firefox", "perfetto"] {
        lab.refuse(&format!("oxperf export --format {format}"), "cannot show the bytes of a heap");
    }
    let picture = lab.out("oxperf flame -e peak-bytes -o out.svg; cat out.svg");
    assert!(picture.contains("peak-bytes, 22.9 MiB (exact)<") && picture.contains("compact (16.0 MiB, 69.95%)"));
}

#[test]
fn pprof_knows_each_event_by_the_name_and_the_unit_that_go_gives_it() {
    let Some(lab) = lab_with("go").map(with_recordings) else { return };
    let raw = lab.out("oxperf export -i sampled.data -o out.pb.gz; go tool pprof -symbolize=none -raw out.pb.gz");
    let types = "alloc_space/bytes[dflt] alloc_objects/count peak_space/bytes inuse_space/bytes";
    assert_has(&raw, &["PeriodType: space bytes", "Period: 65536", types]);
    let stacks = squeezed(&raw);
    for values in ["104857600 102400 1048576 0:", "6553600 6400 1966080 6553600:"] {
        assert!(stacks.iter().any(|stack| stack.starts_with(values)), "{raw}");
    }
}

#[test]
fn a_real_leak_has_its_size_in_the_listing_and_is_still_held_at_the_end() {
    let Some(lab) = lab_with("curl") else { return };
    lab.write("leak.c", "#include <stdlib.h>\nint main(void) {\n  return !malloc(3 << 20);\n}\n");
    lab.succeed("gcc -g leak.c -o leak; oxperf record -q -N --heap=1 -- ./leak");
    let listing = lab.out("oxperf annotate -e leaked-bytes --source-only main");
    assert_has(&listing, &["# Total: 3.00 MiB (exact)", "3.00 MiB 100.00 : 3 return !malloc(3 << 20);"]);
    let answer = lab.out(&serving("oxperf view --no-open -e held-bytes", "ask timeline event=held-bytes"));
    assert_eq!(serde_json::from_str::<Value>(&answer).unwrap()["scope"]["chosen"][0], 3 << 20);
}

#[test]
fn the_terminals_browser_has_sizes() {
    let Some(lab) = lab_with("tmux").map(with_recordings) else { return };
    drive(
        &lab,
        "oxperf report -e peak-bytes",
        "see 'Total: 22.9 MiB (exact)'; press Enter; see '69.95% *16.0 MiB compact'
         press x; see '^ *Overhead *Bytes *Command'; press x; see 'Children *Bytes *Self *Bytes'
         press g; see '100.00% (22.9 MiB) all'; press q q; see 'ended 0'",
    );
}
