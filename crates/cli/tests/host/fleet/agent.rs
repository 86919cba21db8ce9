//! What an agent's files hold, and what becomes of them.

use super::{lab, query, total};
use crate::support::{Lab, assert_near, number, weight};

/// Starts a command that waits for its agent, and that agent, which is `$agent`.
fn watching(command: &str, flags: &str) -> String {
    format!(
        "rm -f go said; mkfifo go; sh -c 'read line <go; exec {command}' & target=$!
         oxperf agent -p $target --dir fleet --prometheus 0 {flags} 2>said & agent=$!
         trap 'kill $target $agent 2>/dev/null || true' EXIT
         await grep -q Serving said; metrics=$(grep -o 'http.*' said)
         counted() {{ [ \"$(curl -s $metrics | sed -n \"s/^oxperf_agent_$1 //p\")\" -ge $2 ]; }}
         await counted intervals_total 1; echo >go"
    )
}

fn files(lab: &Lab) -> usize {
    lab.out("find fleet -name 'oxperf-*.parquet'").lines().count()
}

#[test]
fn four_seconds_of_cpu_time_are_what_the_files_add_up_to() {
    let Some(lab) = lab() else { return };
    lab.succeed("workload spin 4000 & oxperf agent -p $! -F 199 --interval 1s --dir fleet --label zone=\"it's a\"");
    let summed: f64 = query(&lab, "select sum(weight) from fleet").parse().unwrap();
    assert_near(summed, 4e9, 0.05);
    assert_eq!(total(&lab, "-i fleet"), summed);
    assert!(files(&lab) >= 4);
    let heaviest = "select host, process, thread, zone, event, weight_unit, list_contains(stack, 'main'), len(stack) = len(kinds),
        lines[list_position(stack, 'spin')] > 0, date = strftime(time at time zone 'UTC', '%Y-%m-%d') from fleet order by weight desc limit 1";
    let host = lab.out("uname -n");
    let expected = format!("{},workload,workload,\"it's a\",cpu-clock,nanoseconds,true,true,true,true", host.trim());
    assert_eq!(query(&lab, heaviest), expected);
}

#[test]
fn no_event_is_lost_or_doubled_between_intervals_or_when_the_agent_starts_afresh() {
    let Some(lab) = lab() else { return };
    // So many distinct binaries end a generation.
    lab.write(
        "job",
        "for n in $(seq 400); do cp $(command -v workload) w$n; ./w$n touch 200; done; workload touch 50000",
    );
    let said =
        lab.err("oxperf agent -v -e page-faults:u -c 1 -g -m 8M --no-lines --interval 100ms --dir fleet -- sh job");
    assert!(said.contains("starting afresh") && said.contains(" 0 lost") && files(&lab) > 3, "{said}");
    let touched =
        query(&lab, "select sum(weight), sum(samples) from fleet where process = 'workload' and stack[-1] = 'touch'");
    assert_eq!(touched, "50000,50000");
    let of_copies = "select count(*), min(faults), max(faults) from
        (select sum(weight) as faults from fleet where process glob 'w[0-9]*' and stack[-1] = 'touch' group by process)";
    assert_eq!(query(&lab, of_copies), "400,200,200");
    assert_eq!(query(&lab, "select count(*) from fleet where stack[-1] = '[unknown]'"), "0");
}

#[test]
fn a_program_that_is_deleted_keeps_its_names_and_an_interpreter_has_its_own() {
    let Some(lab) = lab() else { return };
    lab.write(
        "busy.py",
        "import time\ndef crunch():\n    for _ in range(99999): pass\nwhile time.process_time() < 0.7: crunch()\n",
    );
    lab.write(
        "job",
        "cp $(command -v workload) gone; ./gone spin 700 & sleep 0.3; rm gone; /usr/bin/python3 busy.py; wait",
    );
    lab.succeed("oxperf agent -F 199 --dir fleet -- sh job");
    let folded = lab.out("oxperf export -i fleet");
    assert!(weight(&folded, ";main;spin") > 0.9 * weight(&folded, "gone;"), "{folded}");
    let of_python = "select kinds[-1], files[-1] like '%/busy.py', lines[-1] from fleet where stack[-1] = 'crunch' order by weight desc limit 1";
    assert_eq!(query(&lab, of_python), "interpreted,true,3");
}

#[test]
fn a_termination_loses_nothing_and_a_kill_leaves_only_whole_files() {
    let Some(lab) = lab() else { return };
    // The faults are still in the rings when the signal comes.
    lab.write("job", "workload touch 500; touch touched; exec sleep 600");
    let start = watching("sh job", "-e page-faults:u -c 1 -g --no-lines --interval 300ms");
    let start = start.replace("echo >go", "curl -s $metrics >health; kill -STOP $agent; echo >go");
    lab.succeed(&format!("{start}; await test -e touched; kill -TERM $agent; kill -CONT $agent; wait $agent"));
    assert_eq!(query(&lab, "select sum(samples) from fleet where stack[-1] = 'touch'"), "500");
    lab.succeed("promtool check metrics <health; rm -r fleet");

    let start = watching("workload spin 60000", "-F 199 --interval 300ms");
    lab.succeed(&format!("{start}; await counted files_total 3; kill -KILL $agent; wait $agent || true"));
    assert_eq!(lab.out("find fleet -type f").lines().count(), files(&lab));
    assert!(total(&lab, "--strict -i fleet") > 0.0);
}

#[test]
fn the_folder_stays_within_its_limit_and_keeps_what_is_not_the_agents() {
    let Some(lab) = lab() else { return };
    let others =
        ["date=2020-01-01/host=a/mine.parquet", "date=2020-01-01/host=b/oxperf-20200101T000000.000Z-00000001.parquet"];
    let old = "date=2020-01-01/host=a/oxperf-20200101T000000.000Z-00000001.parquet";
    for path in others.iter().chain([&old]) {
        lab.write(&format!("fleet/{path}"), "x");
    }
    let start = watching("workload spin 60000", "--interval 100ms --keep 12K --label host=a");
    lab.succeed(&format!("{start}; await counted files_deleted_total 4; kill $agent; wait $agent"));
    let kept = lab.out("cat fleet/*/host=a/oxperf-* | wc -c");
    assert!((1.0..=12288.0).contains(&number(&kept, "")), "{kept}");
    assert!(others.iter().all(|path| lab.path("fleet").join(path).exists()) && !lab.path("fleet").join(old).exists());
}

#[test]
fn a_folder_that_cannot_be_written_to_for_a_while_loses_no_interval() {
    let Some(lab) = lab() else { return };
    let start = watching("workload spin 60000", "-F 199 --interval 200ms");
    let block = "await counted files_total 1; kill -STOP $agent; mv fleet earlier; touch fleet; kill -CONT $agent; await counted files_waiting 2";
    lab.succeed(&format!(
        "{start}; {block}; rm fleet; mv earlier fleet; await grep -q arrive.again said; kill $agent; wait $agent"
    ));
    let said = lab.out("tr -d , <said");
    assert_eq!(said.matches("warning: a file for fleet will be tried again").count(), 1, "{said}");
    assert_eq!(query(&lab, "select sum(samples) from fleet"), number(&said, "samples in").to_string());

    lab.refuse(
        &format!("{start}; {block}; kill $agent; wait $agent || {{ cat said >&2; exit 1; }}"),
        "for fleet never arrived",
    );
}

#[test]
fn bad_flags_are_refused_before_anything_starts() {
    let lab = crate::lab();
    lab.write("file", "");
    for (flags, cause) in [
        ("--dir fleet", "nothing to observe"),
        ("touch ran", "nowhere to go"),
        ("--dir file/fleet touch ran", "cannot write into file/fleet"),
        ("--dir fleet --interval 60 touch ran", "invalid interval"),
        ("--dir fleet --keep 5 touch ran", "invalid limit"),
        ("--dir fleet --keep 500m touch ran", "invalid limit"),
        (&format!("--dir fleet --label host={} touch ran", "é".repeat(50)), "too long"),
        ("--dir fleet --label weight=1 touch ran", "a column of its own"),
        ("--otlp localhost:4318 touch ran", "not the address of a server"),
        ("--otlp http://127.0.0.1:1 --otlp-header @absent touch ran", "cannot read absent"),
        ("--dir fleet --wall touch ran", "--wall"),
    ] {
        lab.refuse(&format!("oxperf agent {flags}"), cause);
    }
    assert!(!lab.path("ran").exists() && !lab.path("fleet").exists());
}
