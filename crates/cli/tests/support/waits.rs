//! Reads what `waits -j` and the `stalls` program print.

use super::{Lab, numbers};
use serde_json::Value;

/// A thread of `stalls`, as it has measured itself.
pub struct Thread {
    pub name: String,
    pub tid: u64,
    pub elapsed: f64,
}

pub fn threads(printed: &str) -> Vec<Thread> {
    let thread = |line: &str| {
        let [tid, elapsed] = numbers(line)[..] else { panic!("{printed}") };
        Thread { name: line.split(' ').next().unwrap().to_owned(), tid: tid as u64, elapsed }
    };
    printed.lines().map(thread).collect()
}

#[track_caller]
pub fn waits(lab: &Lab, flags: &str) -> Vec<Value> {
    lab.out(&format!("oxperf waits -f -j {flags}")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The longest wait of each `victim` among the threads, in their order.
pub fn longest_of_victims(lab: &Lab, threads: &[Thread]) -> Vec<Value> {
    let all = waits(lab, "--comms victim");
    let longest = |victim: &Thread| all.iter().find(|wait| wait["tid"] == victim.tid).unwrap().clone();
    threads.iter().filter(|thread| thread.name == "victim").map(longest).collect()
}

/// Checks a wait, or a waker.
#[track_caller]
pub fn assert_is(party: &Value, comm: &str, function: &str) {
    let has_function = party["stack"].as_array().is_some_and(|stack| stack.iter().any(|name| name == function));
    assert!(party["comm"] == comm && has_function, "not {comm} in {function}: {party:#}");
}

#[track_caller]
pub fn assert_waited(wait: &Value, reason: &str, function: &str, milliseconds: f64) {
    assert_is(wait, "victim", function);
    assert!(wait["reason"] == reason && wait["duration"].as_f64().unwrap() >= 1e6 * milliseconds, "{wait:#}");
}

/// Checks that each thread's samples add up to the time from its fork to its exit, which holds the part that it has
/// measured itself.
#[track_caller]
pub fn assert_whole_lives(lab: &Lab, threads: &[Thread]) {
    let samples = lab.out("oxperf script -f -G -F tid,period,event | grep -v waker");
    let tasks = lab.out("oxperf script -f -G --ns --show-task-events -F time | grep -E 'RECORD_(FORK|EXIT)'");
    for Thread { name, tid, elapsed } in threads {
        let rows = samples.lines().map(numbers).filter(|row| row[0] == *tid as f64);
        let total: f64 = rows.map(|row| row[1]).sum();
        let time_of = |kind: &str| {
            let is_it = |line: &&str| line.contains(kind) && numbers(line)[2] == *tid as f64;
            1e9 * numbers(tasks.lines().find(is_it).unwrap_or_else(|| panic!("{tid}\n{tasks}")))[0]
        };
        let life = time_of("EXIT") - time_of("FORK");
        assert!(total >= *elapsed && (total - life).abs() <= 0.001 * life, "{name}: {total}, {elapsed}, {life}");
    }
}
