//! Recording, and agreeing with perf about what a recording holds.

use crate::support::{Lab, assert_near, line, number, numbers, squeezed, weight};
use crate::{is_there, lab, lab_with};

#[test]
fn profile_finds_the_hot_functions() {
    let lab = lab();
    let printed = lab.out("oxperf profile -- workload spin 600; test -s flamegraph.html");
    assert_near(number(&printed, "hot_leaf"), 75.0, 0.1);
    assert_near(number(&printed, "cool_leaf"), 25.0, 0.25);
    assert_near(lab.share(";main;spin;middle;hot_leaf;inlined_loop"), 0.75, 0.1);
    assert_near(weight(&lab.out("oxperf export --format folded"), ""), 600e6, 0.15);
}

#[test]
fn both_tools_read_the_same_from_each_other() {
    let Some(lab) = lab_with("perf recent-perf") else { return };
    for (writer, options, readers) in [
        ("oxperf", "-g", "perf recent-perf"),
        ("oxperf", "-z -g -e page-faults/period=3/", "perf recent-perf"),
        ("oxperf", "--call-graph auto", "perf recent-perf"),
        ("oxperf", "--call-graph dwarf", "perf"),
        ("perf", "-z -g -e page-faults/period=3/ --no-bpf-event", "perf"),
        ("recent-perf", "-z -g --no-bpf-event", "recent-perf"),
    ] {
        // perf 6.1 cuts DWARF stacks at a vdso that it has not saved, and at random in a process that has run another
        // program.
        let (program, compared) = match options.contains("dwarf") {
            true => ("workload-fp deep 3 60", "/_leaf/ && !/vdso/"),
            // `exit` ends with a call, which perf names after whatever follows it.
            false => ("sh -c 'workload-fp threads 2 60; workload-fp deep 3 30'", "!/exit/"),
        };
        lab.succeed(&format!("{writer} record -o perf.data -F 499 -e cpu-clock {options} -- {program}"));
        // Unnamed addresses differ between versions of perf, perf names nothing in a vdso that it has not saved, and
        // 6.1 misnames PLT entries.
        let script = |tool: &str| {
            squeezed(&lab.out(&format!("{tool} script --no-inline -F comm,pid,tid,time,period,event,ip,sym,dso | awk -v RS= '{compared}' | sed -E 's/^\\t *[0-9a-f]+ //; s/.*(vdso|@plt).*/stub/'")))
        };
        let report = |tool: &str| {
            let mut rows = squeezed(&lab.out(&format!(
                "{tool} report --stdio -n --no-children -g none | grep -v -e '^#' -e vdso -e @plt -e ' 0x0'"
            )));
            rows.sort();
            rows
        };
        let samples = script("oxperf");
        let rows = report("oxperf");
        assert!(samples.iter().any(|line| line.starts_with("hot_leaf")));
        for reader in readers.split(' ') {
            let theirs = script(reader);
            let first = samples
                .iter()
                .zip(&theirs)
                .position(|(a, b)| a != b)
                .map(|index| (&samples[index.saturating_sub(3)..=index], &theirs[index]));
            assert_eq!((first, samples.len()), (None, theirs.len()), "{reader} on {writer} {options}");
            assert_eq!(rows, report(reader), "{reader} on {writer} {options}");
        }
    }
}

#[test]
fn pipes_work_both_ways() {
    let Some(lab) = lab_with("perf recent-perf") else { return };
    for (writer, reader) in [
        ("oxperf", "perf"),
        ("oxperf", "recent-perf"),
        ("oxperf", "oxperf"),
        ("perf", "oxperf"),
        ("recent-perf", "oxperf"),
    ] {
        let report =
            lab.out(&format!("{writer} record -e cpu-clock -o - -- workload spin 200 | {reader} report -i - --stdio"));
        assert_near(number(&report, "hot_leaf"), 75.0, 0.15);
    }
}

#[test]
fn the_layout_of_call_graphs_is_perfs() {
    let Some(lab) = lab_with("recent-perf") else { return };
    lab.succeed("oxperf record -g -e cpu-clock:u -F 997 workload-fp spin 300");
    for options in [
        "",
        "--no-children",
        "--no-children -g fractal,5,caller",
        "--no-children -g folded,5",
        "-g flat,5 --no-children",
        "-g none --no-children --hierarchy",
        "-g none --no-children -s sym -t ,",
        "-g none --no-children -s srcfile",
    ] {
        let report = |tool| {
            squeezed(&lab.out(&format!("{tool} report --stdio --no-inline --percent-limit 5 {options} | grep -v '^#'")))
        };
        let ours = report("oxperf");
        assert!(!ours.is_empty(), "{options}");
        assert_eq!(ours, report("recent-perf"), "{options}");
    }
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn the_output_does_not_depend_on_the_threads() {
    let lab = lab();
    lab.succeed(
        "oxperf record -o unwound --call-graph dwarf -F 5000 workload threads 3 200
         oxperf record -o varied -g -e page-faults -c 1 workload-fp branches 14",
    );
    // Rows are summed side by side only in parts of at least 4,096 stacks.
    assert!(lab.out("oxperf export -i varied").lines().count() > 2 * 4096);
    for recording in ["unwound", "varied"] {
        for view in [
            "report",
            "report --no-children -s sym,srcline -g fractal,0.5,callee",
            "report --hierarchy --no-children",
            "script",
            "flame -o -",
            "export --format folded",
            "export --format jsonl",
            "export --format firefox",
            "export --format firefox-processed",
            "export --format speedscope",
            "export --format perfetto -o -",
            "export --format pprof -o -",
        ] {
            let command = format!("oxperf {view} -i {recording}");
            lab.succeed(&format!("{command} --jobs 1 >one; {command} --jobs 5 >five; test -s one; cmp one five"));
        }
    }
}

#[test]
fn selections_and_sort_keys_divide_the_samples() {
    let lab = lab();
    lab.succeed("oxperf record --sample-cpu -- sh -c 'workload named 200 first; workload named 200 second'");
    assert_near(number(&lab.out("oxperf report -s comm"), "first"), 50.0, 0.1);
    assert_near(number(&lab.out("oxperf report -s comm --time 0%-20%"), "first"), 100.0, 0.2);
    let all = squeezed(&lab.out("oxperf script -F comm,ip,sym"));
    let wanted: Vec<_> =
        all.into_iter().filter(|row| row.starts_with("second") && row.ends_with("cool_leaf")).collect();
    assert!(!wanted.is_empty());
    assert_eq!(squeezed(&lab.out("oxperf script -F comm,ip,sym --comms second --symbols cool_leaf")), wanted);
    assert_near(
        number(&lab.out("oxperf report -s srcline"), &format!("workload.c:{}", crate::exploring::hot_line())),
        75.0,
        0.1,
    );
    assert_eq!(number(&lab.out("oxperf report --stats"), "SAMPLE"), lab.samples("perf.data") as f64);
    assert_eq!(lab.out("oxperf script --show-task-events | grep -c 'COMM exec: workload'"), "2\n");
    assert!(
        lab.out("oxperf buildid-list")
            .contains(lab.out("readelf -n $(command -v workload) | sed -n 's/.*Build ID: //p'").trim())
    );
}

#[test]
fn a_running_process_has_its_names_even_if_its_file_is_gone() {
    let lab = lab();
    lab.succeed("cp $(command -v workload) gone; ./gone threads 2 1500 & await \"grep -q worker /proc/$!/task/*/comm\"; rm gone; oxperf record -g --call-graph auto -p $!");
    assert!(lab.share("worker;") > 0.9 && lab.share("spinning_thread;spin;") + lab.share("start_thread;spin;") > 0.9);
}

#[test]
fn the_status_is_the_workloads_and_no_recording_is_lost() {
    let lab = lab();
    assert_eq!(lab.run("oxperf record -o first.data sh -c 'exit 3'").code, 3);
    assert_eq!(lab.run("oxperf profile workload crash").code, 139);
    lab.succeed("cp perf.data kept; oxperf record true; cmp kept perf.data.old; cp perf.data new");
    assert_eq!(lab.refuse("oxperf record ./absent", "cannot start"), 127);
    lab.succeed("cmp kept perf.data.old; cmp new perf.data; test $(stat -c %a perf.data) = 600");
    lab.refuse("oxperf record -o /dev/full true", "No space");
    lab.refuse("oxperf record -e cpu-clok true", "did you mean `cpu-clock`");
    lab.refuse("oxperf report -i absent", "absent");
    lab.refuse("oxperf report -i /etc/passwd", "perf.data");
    lab.refuse("oxperf report -s symbl", "did you mean `symbol`");
    lab.refuse("oxperf record -q workload spin 20; oxperf flame", "no call graphs");
    assert_eq!(lab.err("oxperf record -q -e page-faults -c 1 workload touch 4000; oxperf script | head -1"), "");
}

#[test]
fn lost_samples_are_counted() {
    let lab = lab();
    let said = lab.err(
        "oxperf record -m 1 -e page-faults -c 1 -- sh -c 'kill -STOP $PPID; workload touch 5000; kill -CONT $PPID'",
    );
    let lost = number(&said, "were lost because a ring was full");
    assert_near(lost + lab.samples("perf.data") as f64, 5150.0, 0.04);
    assert_eq!(number(&lab.out("oxperf report"), "Total Lost Samples"), lost);
    // Few kernels keep up with this rate, and only some count what they miss. It all fits into the rings.
    let said = lab.err("oxperf record -m 8M -e cpu-clock -c 10000 workload spin 100");
    assert!(!said.contains("a ring was full"), "{said}");
}

#[test]
fn an_ordinary_user_gets_stacks_and_is_told_what_is_missing() {
    let lab = lab();
    let as_user = if lab.out("id -u") == "0\n" { "setpriv --reuid 65534 --regid 65534 --clear-groups" } else { "" };
    let level = number(&lab.out("cat /proc/sys/kernel/perf_event_paranoid"), "");
    lab.succeed("cp $(command -v oxperf) $(command -v workload-fp) .");
    for method in ["fp", "dwarf", "auto"] {
        let said = lab.err(&format!("{as_user} ./oxperf record --call-graph {method} ./workload-fp spin 200"));
        assert_eq!(said.contains("kernel activity is left out"), level >= 2.0, "{said}");
        assert!(lab.share("main;spin") > 0.9);
    }
    if !as_user.is_empty() {
        lab.refuse("oxperf report", "add `-f`");
        lab.refuse(&format!("oxperf record -o root.data true; {as_user} ./oxperf report -i root.data"), "mode 0600");
    }
}

/// Whether this user may see the kernel's side of a context switch, and so the stack of a wait.
pub fn may_observe_the_kernel(lab: &Lab) -> bool {
    lab.out("id -u") == "0\n" || number(&lab.out("cat /proc/sys/kernel/perf_event_paranoid"), "") < 2.0
}

/// The workload measures each of its three functions itself.
#[test]
fn waiting_is_weighed_by_its_time() {
    let lab = lab();
    if !is_there("permission to observe the kernel", may_observe_the_kernel(&lab)) {
        return;
    }
    let measured = lab.out("oxperf record --wall -F 1000 workload wait");
    let folded = lab.out("oxperf export --format folded");
    for (function, asleep) in [("compute", 0.0), ("sleep_once", 600e6), ("sleep_often", 300e6)] {
        let [on_cpu, elapsed] = numbers(line(&measured, function))[..] else { panic!("{measured}") };
        let stacks: String = folded.split_inclusive('\n').filter(|stack| stack.contains(function)).collect();
        let waiting = weight(&stacks, "[blocked]") + weight(&stacks, "[preempted]");
        let running = weight(&stacks, "") - waiting;
        // Waits are timed, but running is sampled: each end of a function can gain or lose a period of 1 ms, and
        // the clocks are read at different moments of each context switch.
        let error = 2e6 + 0.01 * elapsed;
        // Time that a hypervisor withholds has elapsed, but may be in no sample.
        let is_right = running >= on_cpu - error && waiting >= asleep - error && running + waiting <= elapsed + error;
        assert!(is_right, "{function}\n{measured}{stacks}");
        if asleep > 0.0 {
            assert!(running + waiting >= elapsed - on_cpu - error, "{function}\n{measured}{stacks}");
        }
    }
}

#[test]
fn a_wait_that_began_before_the_recording_is_weighed_by_the_recordings_length() {
    let lab = lab();
    let clock = lab.out(
        "sleep 100 & trap \"kill $!\" EXIT; await grep -q '\"(sleep) S\"' /proc/$!/stat
         date +%s%N; oxperf record --off-cpu -p $! sleep 0.5; date +%s%N",
    );
    let [start, end] = numbers(&clock)[..] else { panic!("{clock}") };
    let blocked = weight(&lab.out("oxperf export --format folded"), "[blocked]");
    assert!((500e6..=end - start).contains(&blocked), "{blocked} of {}", end - start);
}

/// Two processes hand one CPU back and forth, so that their own events are enough.
#[test]
fn scheduling_totals_are_the_newest_perfs() {
    let Some(lab) = lab_with("recent-perf").filter(|lab| is_there("root", lab.out("id -u") == "0\n")) else {
        return;
    };
    // Under its usual name, another test's workload would join the row by taking the CPU.
    lab.succeed(
        "ln -s $(command -v workload) player
         oxperf record -e sched:sched_switch,sched:sched_waking,sched:sched_stat_runtime ./player ping-pong 2000",
    );
    let [ours, theirs] =
        ["oxperf", "recent-perf"].map(|tool| numbers(line(&lab.out(&format!("{tool} sched latency")), "player:(2)")));
    assert_eq!(ours, theirs);
    assert!(ours[2] > 1000.0);
}

#[test]
fn latency_counts_parallel_work_for_less() {
    let lab = lab();
    lab.succeed("oxperf record --latency workload spin 200");
    assert!(line(&lab.out("oxperf report --latency -s parallelism"), "100.00%").trim_end().ends_with('1'));
}

#[test]
fn a_flight_recorder_keeps_the_end() {
    let lab = lab();
    lab.succeed("oxperf record --overwrite -m 1 taskset 1 workload spin 800");
    assert!(lab.share("cool_leaf") > 0.9 && lab.samples("perf.data") < 300);
}

#[test]
fn branch_attributes_are_perfs() {
    let Some(lab) = lab_with("recent-perf") else { return };
    for options in ["-b", "-j any_call,u", "--call-graph lbr"] {
        let bits = |tool| {
            squeezed(line(&lab.run(&format!("{tool} record -vv -e cycles {options} true")).err, "branch_sample_type"))
                [0]
            .replace("|HW_INDEX", "")
        };
        assert_eq!(bits("oxperf"), bits("recent-perf"), "{options}");
    }
}

#[test]
fn injected_and_converted_recordings_keep_their_samples() {
    let Some(lab) = lab_with("perf") else { return };
    lab.succeed("oxperf record -g -z workload-fp spin 100; oxperf inject -b -i perf.data -o copy; oxperf data convert --to-json all.json");
    let json: serde_json::Value = serde_json::from_str(&lab.out("cat all.json")).unwrap();
    assert_eq!(json["samples"].as_array().unwrap().len() as u64, lab.samples("perf.data"));
    assert_eq!(lab.out("perf script -i copy -G -F tid").lines().count() as u64, lab.samples("perf.data"));
}
