//! Waits with their stacks and wakers, on programs that stall in known ways.

use crate::support::waits::{assert_is, assert_waited, assert_whole_lives, longest_of_victims, threads, waits};
use crate::support::{Lab, line, numbers, say_skipped, weight};
use crate::{is_there, lab, lab_with};

fn lab_of_root() -> Option<Lab> {
    Some(lab()).filter(|lab| is_there("root", lab.out("id -u") == "0\n"))
}

/// With what runs a command as a user who may not see the kernel, and copies of the programs that such a user may run.
fn lab_of_user() -> Option<(Lab, &'static str)> {
    let lab = lab();
    if lab.out("cat /proc/sys/kernel/perf_event_paranoid") != "2\n" {
        say_skipped("kernel.perf_event_paranoid is not 2");
        return None;
    }
    lab.succeed("cp $(command -v oxperf stalls) .");
    let as_user = if lab.out("id -u") == "0\n" { "setpriv --reuid 65534 --regid 65534 --clear-groups" } else { "" };
    Some((lab, as_user))
}

#[test]
fn a_chain_of_wakers_leads_to_the_hog() {
    let Some(lab) = lab_of_root() else { return };
    let threads = threads(&lab.out("oxperf record -N --wall stalls chain"));
    let [wait] = &longest_of_victims(&lab, &threads)[..] else { panic!() };
    assert_waited(wait, "lock", "want_the_door", 220.0);
    assert_is(&wait["waker"], "middle", "hold_the_door");
    assert_is(&wait["waker"]["waited"], "middle", "want_the_gate");
    assert_is(&wait["waker"]["waited"]["waker"], "hog", "hog_the_gate");
    assert_whole_lives(&lab, &threads);

    let text = lab.out("oxperf waits --comms victim --top 1");
    let story = ["victim", "for a lock", "woken by middle", "middle had itself waited", "woken by hog", "running in"];
    let places = story.map(|part| text.find(part).unwrap_or_else(|| panic!("no `{part}` in:\n{text}")));
    assert!(places.is_sorted(), "{text}");
    let summary = lab.out("oxperf waits --summary --reason lock");
    assert!(line(&summary, "hog_the_gate").contains("middle"), "{summary}");
    assert!(!lab.out("oxperf report --stdio").contains("waker"));
}

#[test]
fn threads_that_switch_all_the_time_lose_nothing_and_hide_no_stall() {
    let Some(lab) = lab_of_root() else { return };
    let ran = lab.succeed("oxperf record -N --wall stalls storm");
    assert!(!ran.err.contains("warning"), "{}", ran.err);
    let threads = threads(&ran.out);
    assert_whole_lives(&lab, &threads);
    let [wait] = &longest_of_victims(&lab, &threads)[..] else { panic!() };
    assert_waited(wait, "lock", "want_the_gate", 220.0);
    assert_is(&wait["waker"], "hog", "hog_the_gate");
    let folded = lab.out("oxperf export --format folded --comms ping,pong | grep -F '[blocked]'");
    let in_own_function = weight(&folded, "ping_on_one_cpu;ping;") + weight(&folded, "pong_on_one_cpu;pong;");
    // The sampled waits alone would be a few percent. Where other programs take their CPU, half of the time may be in
    // waits of a length that no sample had.
    assert!(in_own_function > 0.2 * weight(&folded, ""), "{folded}");
    assert_eq!(folded.lines().find(|stack| stack.contains("ping") && stack.contains("pong")), None);
}

#[test]
fn an_ordinary_user_gets_stacks_and_a_missed_one_is_marked() {
    let Some((lab, as_user)) = lab_of_user() else { return };
    let threads = threads(&lab.out(&format!("{as_user} ./oxperf record -N --wall ./stalls naps")));
    assert_whole_lives(&lab, &threads);
    let [wait] = &longest_of_victims(&lab, &threads)[..] else { panic!() };
    assert_waited(wait, "timer", "long_nap", 300.0);
    assert!(wait["waker"].is_null() && lab.err("oxperf waits -f").contains("as root"));
    let folded = lab.out("oxperf export -f --format folded --comms victim | grep -F '[blocked]'");
    assert_eq!(weight(&folded, "long_nap"), wait["duration"].as_f64().unwrap());
    assert!(weight(&folded, "victim;[no stack];") > 0.0, "{folded}");
}

#[test]
fn a_thread_that_hangs_already_has_its_stack_in_every_file() {
    let lab = lab();
    // It becomes the recorder's child, which Yama lets that read.
    lab.succeed(
        "sh -c 'stalls naps 100000 & echo $! >pid; until grep -qs nanosleep /proc/$!/task/*/wchan; do sleep 0.1; done
         sleep 0.3; exec oxperf record -N --wall -o part --switch-output=300ms -p $! sleep 0.5'; kill $(cat pid)",
    );
    let last = &waits(&lab, "--comms victim -i $(ls part.* | tail -1)")[0];
    assert_waited(last, "timer", "long_nap", 0.0);
    assert!(last["began_earlier"] == true && last["unfinished"] == true, "{last}");
}

#[test]
fn a_python_that_hangs_already_has_its_frames_in_every_file() {
    let Some(lab) = lab_with("/usr/bin/python3") else { return };
    lab.write("hang.py", "import time\ndef stuck(): time.sleep(100)\nstuck()\n");
    lab.succeed(
        "sh -c '/usr/bin/python3 hang.py & echo $! >pid; until grep -qs nanosleep /proc/$!/wchan; do sleep 0.1; done
         exec oxperf record -N --wall -o part --switch-output=600ms -p $! sleep 1'; kill $(cat pid)",
    );
    assert_is(&waits(&lab, "-i $(ls part.* | tail -1)")[0], "python3", "stuck");
}

#[test]
fn a_recorder_that_is_killed_leaves_the_wait_that_goes_on() {
    let lab = lab();
    lab.succeed(
        "oxperf record -N --wall sh -c 'echo $$ >pid; exec stalls naps 100000' &
         trap 'kill $(cat pid)' EXIT; await 'oxperf waits -j --comms victim 2>&1 | grep long_nap'; kill -9 $!",
    );
    assert_waited(&waits(&lab, "--comms victim")[0], "timer", "long_nap", 2000.0);
}

#[test]
fn few_descriptors_cost_the_wakers_and_not_the_recording() {
    let Some(lab) = lab_of_root() else { return };
    let said = lab.err(
        "workload idle-threads 299 & trap \"kill $!\" EXIT; await '[ $(ls /proc/$!/task | wc -l) -ge 300 ]'
         ulimit -n $((300 * $(getconf _NPROCESSORS_ONLN) * 2 + 280)); oxperf record -N --wall -p $! sleep 0.2",
    );
    assert!(said.contains("wakers are left out"), "{said}");
    assert!(waits(&lab, "").len() >= 300);
}

#[test]
fn a_pause_holds_no_time() {
    let lab = lab();
    let printed = lab.out(
        "mkfifo ctl ack; exec 3<>ctl 4<>ack
         oxperf record -N --wall -D -1 --control fifo:ctl,ack stalls naps 100000 &
         tell() { date +%s%N; echo $1 >&3; head -n 1 <&4 >/dev/null; date +%s%N; sleep 0.3; }
         tell ping >/dev/null; tell enable; tell disable; tell enable; tell disable; echo stop >&3; wait",
    );
    let times = numbers(&printed);
    let least = times[2] - times[1] + times[6] - times[5];
    let most = times[3] - times[0] + times[7] - times[4];
    let folded = lab.out("oxperf export --format folded");
    for thread in ["victim;", "stalls;"] {
        assert!((least..=most).contains(&weight(&folded, thread)), "{least} to {most}\n{folded}");
    }
    assert!(weight(&folded, "long_nap") > 0.0, "{folded}");
}

#[test]
fn waits_below_the_threshold_are_only_in_the_sums() {
    let Some(lab) = lab_of_root() else { return };
    lab.succeed("oxperf record -N --off-cpu --off-cpu-thresh 250 stalls naps");
    let [wait] = &waits(&lab, "--comms victim --reason timer")[..] else { panic!("{}", lab.out("oxperf waits")) };
    assert_waited(wait, "timer", "long_nap", 300.0);
    let sums = waits(&lab, "--summary --comms victim");
    let short = sums.iter().find(|sum| sum["function"] == "short_naps" && sum["reason"] == "timer").unwrap();
    assert!(short["count"].as_u64().unwrap() > 100 && short["longest"].is_null(), "{short}");
    lab.refuse("oxperf record --off-cpu-thresh 5 true", "none are recorded");
    lab.refuse("oxperf waits --comms nobody", "no waits that the flags select");
    lab.refuse("oxperf record -N -e cpu-clock true; oxperf waits", "has no waits");
}

#[test]
fn perf_reads_the_same_samples() {
    let Some(lab) = lab_with("perf recent-perf") else { return };
    lab.succeed("oxperf record -N --wall stalls pipe");
    let samples = |tool| crate::support::squeezed(&lab.out(&format!("{tool} script -G -F tid,period,event | sort")));
    let ours = samples("oxperf");
    assert_eq!([samples("perf"), samples("recent-perf")], [ours.clone(), ours]);
}
