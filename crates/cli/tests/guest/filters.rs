//! The filter language in the kernel.

use crate::support::{Random, assert_near, number};
use crate::{lab, supports};

type Test = Box<dyn Fn([u64; 3]) -> bool>;

/// A filter's text, and its meaning for a sample's address, thread and CPU.
fn random_filter(random: &mut Random, depth: usize) -> (String, Test) {
    if depth > 0 {
        let (left_text, left) = random_filter(random, depth - 1);
        let (right_text, right) = random_filter(random, depth - 1);
        return match random.below(4) {
            0 => (format!("({left_text} && {right_text})"), Box::new(move |sample| left(sample) && right(sample))),
            1 => (format!("!({left_text}, {right_text})"), Box::new(move |sample| !(left(sample) && right(sample)))),
            _ => (format!("({left_text}||{right_text})"), Box::new(move |sample| left(sample) || right(sample))),
        };
    }
    type Relation = fn(u64, u64) -> bool;
    let relations: [(&str, Relation); 7] = [
        ("==", |a, b| a == b),
        ("!=", |a, b| a != b),
        ("<", |a, b| a < b),
        ("<=", |a, b| a <= b),
        (">", |a, b| a > b),
        (">=", |a, b| a >= b),
        ("&", |a, b| a & b != 0),
    ];
    let term = random.below(3);
    let (symbol, holds) = relations[random.below(7)];
    let constant = [[0x1000, 0x6000, 0x7000_0000_0000][random.below(3)], 1 + random.below(3) as u64, 1][term];
    (
        format!("{} {symbol} {constant:#x}", ["addr", "tid", "cpu"][term]),
        Box::new(move |sample| holds(sample[term], constant)),
    )
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn random_filters_agree_with_a_plain_evaluator() {
    let lab = lab();
    let mut random = Random(4);
    let users = if supports("pinned filters") { &["root", "user"][..] } else { &["root"] };
    if supports("pinned filters") {
        lab.refuse("su user -c 'oxperf record --filter \"period > 1\" true'", "--setup-filter pin");
    }
    lab.succeed("oxperf record --setup-filter pin");
    for user in users {
        let filters: Vec<(String, Test)> = (0..12).map(|_| random_filter(&mut random, 3)).collect();
        let options: String = (0..)
            .zip(&filters)
            .map(|(index, (text, _))| format!(" -e page-faults/name=f{index}/u --filter '{text} || addr == 1'"))
            .collect();
        lab.write("job", format!("oxperf record -N -c 1 -d --sample-cpu -m 8 -o {user} -e page-faults/name=all/u {options} workload forks 2 60"));
        let said = lab.err(&format!("su {user} -c 'sh job'"));
        let printed = lab.out(&format!("oxperf script -f -i {user} -F tid,cpu,event,addr"));
        let samples = |event: &str| {
            let rows = printed
                .lines()
                .map(|line| line.split_whitespace().collect::<Vec<_>>())
                .filter(|words| words[2] == format!("{event}:"));
            let mut samples: Vec<[u64; 3]> = rows
                .map(|words| {
                    [
                        u64::from_str_radix(words[3], 16).unwrap(),
                        words[0].parse().unwrap(),
                        words[1][1..4].parse().unwrap(),
                    ]
                })
                .collect();
            samples.sort();
            samples
        };
        let all = samples("all");
        let mut dropped = 0;
        assert!(all.len() > 120, "{said}");
        for (index, (text, passes)) in filters.iter().enumerate() {
            let expected: Vec<[u64; 3]> = all.iter().copied().filter(|sample| passes(*sample)).collect();
            assert_eq!(samples(&format!("f{index}")), expected, "{text} as {user}");
            dropped += all.len() - expected.len();
        }
        assert!(dropped > 0 && said.contains(&format!(" {dropped} dropped")), "{said}");
        assert_eq!(number(&lab.out(&format!("oxperf report -f -i {user}")), "Total Dropped"), dropped as f64);
    }
    lab.refuse("su user -c 'oxperf record --filter \"lock_held(mutex)\" true'", "privilege");
    lab.succeed("oxperf record --setup-filter unpin; test ! -e /sys/fs/bpf/oxperf_filter");
}

#[test]
fn a_filtered_tracepoint_is_not_hidden_from_others() {
    let lab = lab();
    let counted = lab.err(
        "oxperf record -N -e syscalls:sys_enter_kill --filter 'uid == 1000' --filter 'sig == 10' -e sched:sched_process_exec --filter 'uid > 0' -- \
             oxperf stat -x, -e syscalls:sys_enter_kill -- sh -c 'workload kill 150; su user -c \"workload kill 50; kill -0 1 2>/dev/null; true\"'",
    );
    assert_eq!(number(&counted, "sys_enter_kill"), 201.0);
    let printed = lab.out("perf script -F event,trace");
    assert_eq!(printed.matches("sig: 0x0000000a").count(), 50);
    assert!(
        printed.matches("sys_enter_kill").count() == 50
            && printed.contains("filename=/")
            && printed.contains("/workload pid="),
        "{printed}"
    );
}

#[test]
fn users_and_cgroups_select_their_samples() {
    let lab = lab();
    lab.succeed("oxperf record -N -u user -e page-faults -c 1 -- sh -c 'workload touch 3000; su user -c \"workload touch 2000\"'");
    assert_near(lab.samples("perf.data") as f64, 2100.0, 0.08);
    lab.succeed("mkdir -p /sys/fs/cgroup/in /sys/fs/cgroup/out; oxperf record -N --all-cgroups -e page-faults -c 1 --filter 'cgroup == /in' workload tour 1000 /sys/fs/cgroup/in /sys/fs/cgroup/out");
    assert_near(lab.samples("perf.data") as f64, 1000.0, 0.02);
    assert_eq!(number(&lab.out("oxperf report -s cgroup"), "/in"), 100.0);
    lab.refuse("oxperf record --all-cgroups --filter 'cgroup == /absent' touch started", "no cgroup");
    lab.refuse("oxperf record --filter 'lock_held(mutex:R)' touch started", "no shared mode");
    assert!(!lab.path("started").exists());
}

/// A timer's interrupt that comes while the program for an allocation runs gets no program, and so no record.
#[cfg(target_arch = "x86_64")]
#[test]
fn records_that_the_kernel_skips_are_reported() {
    if ["5.10", "6.1"].contains(&&*std::env::var("oxperf_guest").unwrap()) {
        // These do not count them.
        return;
    }
    let said = lab().err(
        "oxperf record -N -a -e kmem:mm_page_alloc --filter 'lock_held(mmap_lock:W)' -e irq_vectors:local_timer_entry --filter 'uid == 0' \
             -e cpu-clock/freq=2000/ workload touch 30000",
    );
    assert!(number(&said, "records of `irq_vectors:local_timer_entry`") >= 1.0, "{said}");
}
