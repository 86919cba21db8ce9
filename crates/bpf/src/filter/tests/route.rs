//! Which language a filter is in.

use super::tracepoint;
use crate::filter::{is_about_task, is_for_bpf};

#[test]
fn a_tracepoint_keeps_its_fields() {
    let format = tracepoint("sched");
    for (text, is_ours) in [
        ("pid == 1", false),
        ("cpu == 0", false),
        ("comm == \"uid\"", false),
        ("comm == time", false),
        ("uid==0", true),
        ("!lock_held(x)", true),
    ] {
        assert_eq!(is_for_bpf(text, &format).unwrap(), is_ours, "{text}");
    }
    assert!(is_for_bpf("pid == 1, uid == 0", &format).unwrap_err().to_string().contains("of its own"));
}

#[test]
fn a_filter_on_the_task_is_told_from_one_on_the_sample() {
    let texts = ["uid == 0 || lock_held(mutex)", "cgroup == /ip", "period > 1", "pid == 1, ip < 5"];
    assert_eq!(texts.map(is_about_task), [true, true, false, false]);
}

#[test]
fn a_mix_of_languages_is_refused_at_the_field_that_could_be_either() {
    let message = is_for_bpf("uid == 0, comm == x, pid == 1", &tracepoint("sched")).unwrap_err().to_string();
    let lines: Vec<&str> = message.lines().collect();
    assert!(lines[0].contains("`pid` is a field of sched:wakeup, but `uid` is about the running task"), "{message}");
    assert_eq!((lines[2].find('^'), lines[2].trim()), (lines[1].find("pid"), "^^^"), "{message}");
}
