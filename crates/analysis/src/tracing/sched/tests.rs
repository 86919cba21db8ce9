mod callers;

use super::*;
use crate::selection::Times;
use crate::testing::tracepoints::{TracepointSpec, by_thread};
use crate::testing::{APP, Recording, SampleSpec};
use oxperf_base::Pid;
use oxperf_format::bytes::Put;
use oxperf_format::sideband::{Lineage, Sideband};

const COMM: (&str, usize) = ("char comm[16]", 16);
const PID: (&str, usize) = ("pid_t pid", 4);
const SWITCH: TracepointSpec = TracepointSpec::new(
    "sched:sched_switch",
    &[
        ("char prev_comm[16]", 16),
        ("pid_t prev_pid", 4),
        ("long prev_state", 8),
        ("char next_comm[16]", 16),
        ("pid_t next_pid", 4),
    ],
);
const WAKING: TracepointSpec = TracepointSpec::new("sched:sched_waking", &[COMM, PID]);
const WAKEUP: TracepointSpec = TracepointSpec::new("sched:sched_wakeup", &[COMM, PID]);
const WAKEUP_NEW: TracepointSpec = TracepointSpec::new("sched:sched_wakeup_new", &[COMM, PID]);
const RUNTIME: TracepointSpec = TracepointSpec::new("sched:sched_stat_runtime", &[COMM, PID, ("u64 runtime", 8)]);
const MIGRATION: TracepointSpec =
    TracepointSpec::new("sched:sched_migrate_task", &[COMM, PID, ("int orig_cpu", 4), ("int dest_cpu", 4)]);
const FORK: TracepointSpec =
    TracepointSpec::new("sched:sched_process_fork", &[("char child_comm[16]", 16), ("pid_t child_pid", 4)]);

const RUNNABLE: u64 = 0;
const ASLEEP: u64 = 1;
const PREEMPTED: u64 = 0x100;

type Thread = (u32, &'static str);
const IDLE: Thread = (0, "swapper/0");
const ANN: Thread = (11, "ann");
const BOB: Thread = (12, "bob");

fn recording() -> Recording {
    Recording::of_tracepoints(&[SWITCH, WAKING, WAKEUP, WAKEUP_NEW, RUNTIME, MIGRATION, FORK])
}

fn named((tid, name): Thread) -> Vec<u8> {
    Vec::new().put_padded(name.as_bytes(), 16).put_u32(tid).clone()
}

impl Recording {
    fn switch_on(&mut self, cpu: u32, time: u64, from: Thread, state: u64, to: Thread) -> &mut Self {
        self.fire(&SWITCH, SampleSpec { cpu, ..by_thread(from.0, time) }, named(from).put_u64(state).put(&named(to)))
    }

    fn switch(&mut self, time: u64, from: Thread, state: u64, to: Thread) -> &mut Self {
        self.switch_on(0, time, from, state, to)
    }

    /// The thread has an idle CPU to itself for a while, and then sleeps.
    fn run(&mut self, thread: Thread, start: u64, end: u64) -> &mut Self {
        self.switch(start, IDLE, RUNNABLE, thread).switch(end, thread, ASLEEP, IDLE)
    }

    fn wake(&mut self, time: u64, thread: Thread) -> &mut Self {
        self.fire(&WAKING, by_thread(APP, time), &named(thread))
    }
}

/// The totals, and a line for each step but those of the idle tasks.
fn follow(analysis: &Analysis, selection: &Selection) -> (Schedule, Vec<String>) {
    let mut lines = Vec::new();
    let mut listener = |step: &SchedulerStep| {
        let action = match &step.action {
            Action::Left { wait, delay, run, state, .. } => {
                format!("wait {} delay {} run {} {state}", wait.0, delay.0, run.0)
            }
            Action::Woke(task) => format!("woke {}", task.name),
            Action::Migrated { task, from, to } => format!("moved {} from {} to {}", task.name, from.0, to.0),
        };
        if step.task.tid != Tid::IDLE {
            lines.push(format!("{} {}: {action}", step.time.0, step.task.name));
        }
        Ok(())
    };
    (Schedule::read(analysis, selection, &mut listener).unwrap(), lines)
}

fn read(recording: &Recording) -> (Schedule, Vec<String>) {
    follow(&recording.analysis(1), &Selection::default())
}

/// The count, the sum and the longest of a thread's delays.
fn delays(schedule: &Schedule, (tid, _): Thread) -> (u64, u64, u64) {
    let delays = schedule.tasks[&Tid(tid)].delays;
    (delays.count, delays.total.0, delays.longest.0)
}

#[test]
fn a_wait_counts_from_leaving_and_a_delay_from_the_wakeup() {
    let (schedule, lines) = read(recording().wake(5, ANN).run(ANN, 12, 30).wake(100, ANN).run(ANN, 103, 150));
    assert_eq!(
        lines,
        [
            "5 app: woke ann",
            "30 ann: wait 0 delay 7 run 18 S",
            "100 app: woke ann",
            "150 ann: wait 73 delay 3 run 47 S"
        ]
    );
    assert_eq!(delays(&schedule, ANN), (2, 10, 7));
    let ann = &schedule.tasks[&Tid(ANN.0)];
    assert_eq!((ann.runs.count, ann.runs.total, ann.longest_delay_end), (2, Nanos(65), Nanos(12)));
    assert_eq!(ann.pid, Some(Pid(APP)));
    assert_eq!((schedule.switches, schedule.span()), (4, Nanos(138)));
}

#[test]
fn a_task_that_leaves_runnable_is_delayed_for_all_of_its_wait() {
    for state in [RUNNABLE, PREEMPTED] {
        let mut recording = recording();
        recording.switch(10, IDLE, RUNNABLE, ANN).switch(20, ANN, state, BOB).switch(50, BOB, ASLEEP, ANN);
        let (_, lines) = read(recording.switch(55, ANN, ASLEEP, IDLE));
        assert_eq!(
            lines,
            ["20 ann: wait 0 delay 0 run 10 R", "50 bob: wait 0 delay 0 run 30 S", "55 ann: wait 30 delay 30 run 5 S"]
        );
    }
}

#[test]
fn each_state_has_the_letter_of_ps() {
    let mut recording = recording();
    for bit in 0..9 {
        recording.switch(10 + bit, ANN, 1 << bit, IDLE);
    }
    assert_eq!(read(&recording).1.iter().flat_map(|line| line.chars().last()).collect::<String>(), "SDTtXZPIR");
}

#[test]
fn waking_a_task_that_is_runnable_or_running_changes_nothing() {
    let mut recording = recording();
    recording.wake(5, ANN).wake(8, ANN).switch(10, IDLE, RUNNABLE, ANN).wake(15, ANN);
    let (schedule, _) = read(recording.lose(30, 1).run(ANN, 90, 95));
    assert_eq!(delays(&schedule, ANN), (1, 5, 5));
}

#[test]
fn sched_wakeup_counts_only_where_sched_waking_was_not_recorded() {
    for (tracepoints, steps) in [(&[SWITCH, WAKEUP][..], 2), (&[SWITCH, WAKEUP, WAKING], 1)] {
        let mut recording = Recording::of_tracepoints(tracepoints);
        let (_, lines) = read(recording.fire(&WAKEUP, by_thread(APP, 5), &named(ANN)).run(ANN, 9, 20));
        assert_eq!(lines.len(), steps, "{lines:?}");
    }
}

#[test]
fn without_its_wakeup_a_sleep_is_no_delay() {
    let (schedule, lines) = read(recording().wake(5, ANN).run(ANN, 10, 30).run(ANN, 100, 150));
    assert_eq!(lines.last().unwrap(), "150 ann: wait 70 delay 0 run 50 S");
    assert_eq!(delays(&schedule, ANN), (1, 5, 5));
}

#[test]
fn the_first_switch_of_a_cpu_ends_a_run_of_no_known_length() {
    assert_eq!(read(recording().switch(500, ANN, ASLEEP, IDLE)).1, ["500 ann: wait 0 delay 0 run 0 S"]);
}

#[test]
fn without_its_switch_in_a_run_counts_from_the_cpus_last_switch_and_has_no_delay() {
    let (schedule, lines) = read(recording().run(BOB, 10, 20).wake(25, ANN).switch(60, ANN, ASLEEP, IDLE));
    assert_eq!(lines.last().unwrap(), "60 ann: wait 0 delay 0 run 40 S");
    assert_eq!(delays(&schedule, ANN), (0, 0, 0));
}

#[test]
fn after_a_lost_switch_out_the_next_run_does_not_get_the_delay_of_the_last() {
    let mut recording = recording();
    recording.wake(5, ANN).switch(12, IDLE, RUNNABLE, ANN).lose(40, 2).run(ANN, 50, 60);
    let analysis = recording.wake(70, ANN).run(ANN, 72, 80).analysis(1);
    let (schedule, lines) = follow(&analysis, &Selection::default());
    assert_eq!(lines[1..], ["60 ann: wait 0 delay 0 run 10 S", "70 app: woke ann", "80 ann: wait 12 delay 2 run 8 S"]);
    assert_eq!(delays(&schedule, ANN), (2, 9, 7));
    assert_eq!(analysis.ledger().lost(), 2);
}

fn two_cpus() -> Recording {
    let mut recording = recording();
    recording.switch_on(0, 10, ANN, ASLEEP, IDLE).switch_on(1, 20, BOB, ASLEEP, IDLE).wake(25, ANN);
    recording.switch_on(1, 27, IDLE, RUNNABLE, ANN).wake(35, BOB).switch_on(0, 40, IDLE, RUNNABLE, BOB);
    recording.switch_on(1, 50, ANN, ASLEEP, IDLE).switch_on(0, 80, BOB, ASLEEP, IDLE);
    recording
}

#[test]
fn each_cpu_has_its_own_runs_and_idle_time() {
    let (schedule, lines) = read(&two_cpus());
    assert_eq!(lines[4..], ["50 ann: wait 17 delay 2 run 23 S", "80 bob: wait 20 delay 5 run 40 S"]);
    assert_eq!([0, 1].map(|cpu| schedule.cpus[&Cpu(cpu)].idle_time), [Nanos(30), Nanos(7)]);
    assert_eq!(delays(&schedule, IDLE), (0, 0, 0));
    assert_eq!(&*schedule.tasks[&Tid::IDLE].name, "swapper");
}

#[test]
fn what_is_not_selected_is_followed_but_not_counted() {
    let (schedule, lines) = follow(&two_cpus().analysis(1), &Selection { cpus: vec![Cpu(1)], ..Selection::default() });
    assert_eq!(lines, ["20 bob: wait 0 delay 0 run 0 S", "50 ann: wait 17 delay 2 run 23 S"]);
    assert_eq!([delays(&schedule, ANN), delays(&schedule, BOB)], [(1, 2, 2), (0, 0, 0)]);
    assert_eq!(schedule.cpus.keys().collect::<Vec<_>>(), [&Cpu(1)]);

    let late = Selection { times: Times::new([Nanos(40)..=Nanos(50)]), ..Selection::default() };
    let (schedule, lines) = follow(&two_cpus().analysis(1), &late);
    assert_eq!(lines, ["50 ann: wait 17 delay 2 run 23 S"]);
    assert_eq!([0, 1].map(|cpu| schedule.cpus[&Cpu(cpu)].idle_time), [Nanos(30), Nanos(0)]);
    assert_eq!((schedule.switches, schedule.span()), (2, Nanos(10)));
}

#[test]
fn runtimes_and_migrations_belong_to_the_task_that_they_name() {
    let mut recording = recording();
    recording.fire(&RUNTIME, by_thread(APP, 10), named(ANN).put_u64(300));
    recording.fire(&RUNTIME, by_thread(APP, 20), named(ANN).put_u64(45));
    let (schedule, lines) = read(recording.fire(&MIGRATION, by_thread(APP, 30), named(ANN).put_u32(2).put_u32(3)));
    assert_eq!(lines, ["30 app: moved ann from 2 to 3"]);
    let ann = &schedule.tasks[&Tid(ANN.0)];
    assert_eq!((ann.runtime, ann.migrations, ann.pid), (Nanos(345), 1, None));
}

#[test]
fn a_new_thread_does_not_inherit_the_wait_of_one_that_had_its_id() {
    let child = (ANN.0, "child");
    let lineage = Lineage { pid: Pid(APP), parent_pid: Pid(APP), tid: Tid(child.0), parent_tid: Tid(APP) };
    let mut recording = recording();
    recording.switch(10, ANN, RUNNABLE, IDLE).note(99, Sideband::Fork(lineage));
    recording.fire(&FORK, by_thread(APP, 100), &named(child)).fire(&WAKEUP_NEW, by_thread(APP, 101), &named(child));
    let (schedule, lines) = read(recording.run(child, 105, 120));
    assert_eq!(lines[1..], ["101 app: woke child", "120 child: wait 0 delay 4 run 15 S"]);
    assert_eq!(schedule.parents[&Tid(child.0)], Tid(APP));
}

#[test]
fn merged_threads_keep_the_end_of_their_longest_delay() {
    let twin = (13, ANN.1);
    let mut recording = recording();
    recording.switch(1, BOB, ASLEEP, IDLE).wake(10, ANN).run(ANN, 19, 20).wake(30, twin).run(twin, 32, 40);
    let (schedule, _) = read(&recording);
    let rows = |merges| -> Vec<_> {
        let figures = |Delayed { task, threads }| (task.tid.0, threads, task.delays.total.0, task.longest_delay_end.0);
        schedule.delayed(merges).into_iter().map(figures).collect()
    };
    assert_eq!(rows(false), [(11, 1, 9, 19), (13, 1, 2, 32)]);
    assert_eq!(rows(true), [(13, 2, 11, 19)]);
}

#[test]
fn a_recording_without_switches_is_refused() {
    let analysis = Recording::of_tracepoints(&[WAKING]).analysis(1);
    let error = Schedule::read(&analysis, &Selection::default(), &mut |_| Ok(())).err().unwrap();
    assert!(error.to_string().contains("has no `sched:sched_switch` events"), "{error}");
}
