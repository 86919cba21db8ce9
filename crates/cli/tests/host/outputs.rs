//! What the commands' files, pipes, signals and limits do to others.

use crate::support::{Lab, line};
use crate::{is_there, lab};

/// Its samples are exact, and it takes no time.
const RECORD: &str = "oxperf record -q -N -g -e page-faults:u -c 1";

fn lab_as_root() -> Option<Lab> {
    is_there("root's rights", rustix::process::geteuid().is_root()).then(lab)
}

/// The commands that write something other than a recording, to `out`.
const DOCUMENTS: [&str; 7] = [
    "stat -e task-clock -o out true",
    "stat -e task-clock --append -o out true",
    "export -o out",
    "flame -o out",
    "data convert -f --to-json out",
    "list sw -o out",
    "profile -N -e page-faults:u -c 1 -o other.data --flame out true",
];

const RECORDINGS: [&str; 4] =
    ["record -N -o out true", "stat record -e task-clock -o out true", "archive -o out", "inject -i perf.data -o out"];

#[test]
fn no_command_writes_through_another_users_link_or_into_their_fifo() {
    let Some(lab) = lab_as_root() else { return };
    lab.succeed(&format!("{RECORD} true; echo precious >victim"));
    for plant in ["ln -s victim out", "mkfifo out"] {
        lab.succeed(&format!("rm -f out; {plant}; chown -h 65534 out"));
        for command in DOCUMENTS.iter().chain(&RECORDINGS) {
            lab.refuse(&format!("oxperf {command}"), "of another user (65534) in a shared folder");
        }
    }
    lab.refuse("ln -s victim oxperf-stat.1; chown -h 65534 oxperf-stat.1; oxperf help --man-pages .", "another user");
    assert_eq!(lab.out("cat victim*"), "precious\n");
}

#[test]
fn the_user_behind_sudo_is_trusted() {
    let Some(lab) = lab_as_root() else { return };
    lab.succeed("mkfifo fifo; ln -s fifo out; chown -h 65534 fifo out");
    lab.refuse("SUDO_UID=1000 oxperf stat -e task-clock -o out true", "of another user (65534)");
    lab.succeed("SUDO_UID=65534 oxperf stat -e task-clock -o out true & timeout 20 cat fifo >got; grep task-clock got");
}

#[test]
fn no_command_destroys_a_recording_or_its_input() {
    let lab = lab();
    lab.succeed(&format!("{RECORD} true; cp perf.data out; echo true >job; chmod +x job; cp job kept"));
    for command in DOCUMENTS {
        lab.refuse(&format!("oxperf {command}"), "out is a recording");
    }
    for command in
        ["stat -o job ./job", "stat -o job sh -e job", "export --kallsyms job -o ./job", "flame -S file://job -o job"]
    {
        lab.refuse(&format!("oxperf {command}"), "an input of this command");
    }
    lab.succeed("cmp perf.data out; cmp job kept");
}

#[test]
fn standard_output_and_our_own_fifos_are_written_in_place() {
    lab().succeed(&format!(
        "{RECORD} true; oxperf export >plain; oxperf export -o /dev/stdout | cmp - plain; oxperf export -o /dev/null
         mkfifo fifo; oxperf export -o fifo & cmp fifo plain; wait $!
         {RECORD} -o fifo true & oxperf script -i fifo >/dev/null; wait $!
         {RECORD} -o /dev/stdout echo noise >redirected; oxperf script --strict -i redirected >/dev/null"
    ));
}

#[test]
fn a_write_that_fails_or_is_interrupted_leaves_the_earlier_file_and_no_draft() {
    let lab = lab();
    lab.succeed(&format!("{RECORD} workload touch 2000; mkdir to; echo earlier >to/out"));
    for command in ["export --format jsonl -o", "flame -o", "data convert -f --to-json", "archive -o"] {
        let said = lab.run(&format!("trap '' XFSZ; ulimit -f 6; oxperf {command} to/out")).err;
        assert!(said.contains("to/out: File too large") && !said.contains("can be read"), "{command}: {said}");
    }
    // It has its draft open, and waits for more input.
    lab.succeed(
        "mkfifo feed; exec 3<>feed; oxperf archive feed -o to/out & archiver=$!; oxperf inject -i perf.data >&3
         await \"ls -l /proc/$archiver/fd | grep /to/ >/dev/null\"; kill $archiver; ! wait $archiver",
    );
    assert_eq!(lab.out("ls -A to; cat to/out"), "out\nearlier\n");
}

#[test]
fn profile_finds_a_bad_name_at_once_and_prints_its_table_even_if_the_disk_is_full() {
    let lab = lab();
    lab.refuse("oxperf profile --flame absent/flame.html touch ran", "cannot create absent/flame.html");
    assert!(!lab.path("ran").exists());
    let ran = lab.run("oxperf profile -N --flame /dev/full workload spin 100");
    assert!(ran.code == 1 && ran.out.contains("hot_leaf") && ran.err.contains("No space"), "{}{}", ran.out, ran.err);
}

#[test]
fn a_closed_pipe_neither_ends_the_command_nor_hides_its_status() {
    let lab = lab();
    for command in ["stat", "stat -I 10", "stat record -o -", "record -N -o -", "profile -N", "top --stdio -d 0.02"] {
        // The FIFO's only reader is gone before oxperf starts.
        let ran = lab.run(&format!(
            "rm -f pipe; mkfifo pipe; exec 3<>pipe 4>pipe 3<&-
             oxperf {command} -- sh -c 'workload spin 100 >/dev/null; exit 3' >&4 2>&4"
        ));
        assert_eq!(ran.code, 3, "{command}");
    }
}

#[test]
fn the_command_gets_the_ignored_and_blocked_signals_that_we_got() {
    let lab = lab();
    for setup in ["--default-signal", "--ignore-signal=HUP,INT,PIPE,CHLD,BUS --block-signal=USR1,TERM"] {
        let signals = |tool: &str| lab.out(&format!("env {setup} {tool} grep -E '^Sig(Ign|Blk)' /proc/self/status"));
        for tool in ["oxperf stat --", "oxperf record -N --"] {
            assert_eq!(signals(tool), signals(""), "{setup} {tool}");
        }
    }
}

#[test]
fn an_ignored_signal_neither_ends_a_run_nor_spoils_its_status() {
    let lab = lab();
    for tool in ["stat --pre true", "record -N"] {
        let job = "for signal in HUP INT TERM; do kill -$signal $PPID; done; sleep 0.1; exit 3";
        // SIGTERM is how we would end it.
        let ran = lab
            .run(&format!("env --default-signal=QUIT --ignore-signal=HUP,INT,TERM,CHLD oxperf {tool} -- env --default-signal sh -c '{job}'"));
        assert_eq!(ran.code, 3, "{tool}: {}", ran.err);
    }
}

#[test]
fn a_script_can_still_interrupt_a_run_without_a_command() {
    lab().succeed(
        "sleep 200 & target=$!; trap 'kill $target' EXIT
         oxperf record -N -p $target & await test -s perf.data; kill -INT $!; wait $!; kill -0 $target",
    );
}

#[test]
fn a_script_can_interrupt_a_run_whose_command_ignores_that() {
    let lab = lab();
    for tool in ["record -N", "stat"] {
        let ran = lab.run(&format!(
            "rm -f ran; oxperf {tool} -- sh -c 'touch ran; exec sleep 20' & await test -e ran; kill -INT $!; wait $! || exit"
        ));
        assert_eq!(ran.code, 128 + 2, "{tool}: {}", ran.err);
    }
    lab.succeed("oxperf script --strict");
}

#[test]
fn four_recordings_share_a_users_allowance_and_a_chosen_size_is_not_shrunk() {
    let Some(lab) = lab_as_root() else { return };
    // A user whom no other test is, so that the allowance is whole.
    let user = format!(
        "cp $(command -v oxperf) .; ulimit -l 0; setpriv --reuid {} --regid 65534 --clear-groups",
        1_000_000 + std::process::id()
    );
    let record = |name: &str| format!("./oxperf record -q -N -e cpu-clock:u -o {name}");
    lab.succeed(&format!("{user} {} true", ["a", "b", "c", "d"].map(record).join(" ")));
    lab.refuse(&format!("{user} {} {} -m 512K true", record("a"), record("b")), "the largest that fits");
}

#[test]
fn a_verdict_of_diff_is_told_from_an_error() {
    let lab = lab();
    lab.succeed(&format!(
        "{RECORD} -o old workload touch 2000; {RECORD} -o new workload touch 4000; {RECORD} -o quit workload touch 0"
    ));
    lab.succeed("oxperf diff --fail-above 5 new old");
    let grown = lab.run("oxperf diff --fail-above 5 -s dso old new");
    assert!(grown.code == 1 && grown.err.contains("regression: workload grew"), "{}", grown.err);
    assert!(!line(&grown.out, "workload").contains('~'), "{}", grown.out);
    let watched = lab.run("oxperf diff --fail-above 5 -d workload,idle.so old new");
    assert!(watched.code == 1 && watched.err.contains("sample in the file `idle.so`"), "{}", watched.err);
    lab.succeed("head -c $(($(wc -c <new) / 2)) new >cut");
    for (command, cause) in [
        ("oxperf diff --fail-above 5 new cut", "a verdict needs whole recordings"),
        ("oxperf diff --fail-above 5 cut new", "a verdict needs whole recordings"),
        ("oxperf diff --fail-above 5 -d worklaod old new", "did you mean `workload`"),
        ("oxperf diff --fail-above 5 -S 'absent<a, b>' old new", "the function `absent<a, b>`"),
        ("oxperf diff --fail-above 5 new quit", "too little of the baseline's work"),
        ("oxperf diff --fail=5 old absent", "`oxperf diff OLD NEW`"),
        ("OXPERF_CACHE_LIMIT=much oxperf diff --fail-above 5 old new", "OXPERF_CACHE_LIMIT"),
    ] {
        assert_eq!(lab.refuse(command, cause), 2, "{command}");
    }
    assert_eq!(lab.refuse("oxperf diff old absent", "cannot open absent"), 1);
}

#[test]
fn what_is_missing_is_explained() {
    let lab = lab();
    lab.succeed(&format!("{RECORD} true; OXPERF_CACHE_LIMIT=much oxperf help; oxperf inject -i perf.data >piped"));
    assert!(lab.err("oxperf report --sort cpu").contains("help: record with `--sample-cpu`"));
    let times = lab.out("oxperf script --ns -G -F time | tr -d ' :'");
    let span = format!("from {} to {}", times.lines().next().unwrap(), times.lines().last().unwrap());
    for command in ["report", "export", "report -i piped"] {
        lab.refuse(&format!("oxperf {command} --time +100,+101"), &span);
    }
    assert!(lab.err("oxperf script --time +100,+101").contains(&span));
    for recording in ["perf.data", "piped"] {
        let ran =
            lab.succeed(&format!("oxperf script -i {recording} --ns -G -F time --time 0,0.000000001 | tr -d ' :'"));
        assert_eq!(ran.out.lines().next(), times.lines().next());
        assert!(ran.err.contains("counts from the recording's start"), "{}", ran.err);
    }
    assert!(!lab.err("oxperf stat -d true").contains("nan"));
}
