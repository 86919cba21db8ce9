//! The manual's table of features by kernel: `doctor` says the same, and what it denies is refused at once.
//! The other tests ask it what must work.

use crate::lab;
use crate::support::line;

const PAGE: &str = include_str!("../../../../docs/kernels.md");

/// Each feature, and whether this guest has it.
fn features() -> Vec<(&'static str, bool)> {
    let cells = |row: &'static str| {
        row.trim_matches('|').split('|').map(|cell| cell.trim().trim_matches('`')).collect::<Vec<_>>()
    };
    let mut rows =
        PAGE.lines().skip_while(|row| !row.starts_with("| Feature")).take_while(|row| row.starts_with('|')).map(cells);
    let guest = if cfg!(target_arch = "aarch64") { "arm64".to_owned() } else { std::env::var("oxperf_guest").unwrap() };
    let column = rows.next().unwrap().iter().position(|heading| *heading == guest).unwrap();
    rows.skip(1).map(|row| (row[0], row[column].starts_with("yes"))).collect()
}

#[track_caller]
pub fn supports(feature: &str) -> bool {
    features().into_iter().find(|(name, _)| *name == feature).unwrap().1
}

#[test]
fn doctor_says_what_the_table_says() {
    let lab = lab();
    let as_root = lab.out("oxperf doctor");
    let as_user = lab.out("su user -c 'oxperf doctor'");
    let verdict = |feature: &'static str| {
        let findings = if feature == "pinned filters" { &as_user } else { &as_root };
        (feature, line(findings, &format!("   {feature:22} ")).starts_with("ok"))
    };
    assert_eq!(features().into_iter().map(|(feature, _)| verdict(feature)).collect::<Vec<_>>(), features());
    let listed =
        as_root.lines().skip_while(|row| !row.contains("descriptors")).skip(1).filter(|row| !row.starts_with(' '));
    assert_eq!(listed.count(), features().len() - 1, "{as_root}");
}

#[test]
fn what_is_missing_is_refused_by_name() {
    let lab = lab();
    for (feature, _) in features().into_iter().filter(|(_, is_there)| !is_there) {
        let (command, facility) = match feature {
            // These two give less, and say so: their own tests are about that.
            ":S in children" | "scaling by cgroup" => continue,
            "pinned filters" => (
                "su user -c 'oxperf record --filter \"period > 1\" touch started' #".to_owned(),
                "unprivileged_bpf_disabled",
            ),
            "lock record" => ("oxperf lock record".to_owned(), "lock:contention_begin"),
            "lock hold -Y spinlock" => (format!("oxperf {feature}"), "has inlined `_raw_spin_"),
            "filters on page sizes" => {
                ("oxperf record --code-page-size --filter 'code_pgsz > 1'".to_owned(), "this kernel")
            }
            "lock_held(&CACHE)" => ("oxperf record --filter 'lock_held(&dentry)'".to_owned(), "slab cache"),
            "lock_held(rcu:R)" => (format!("oxperf record --filter '{feature}'"), "CONFIG_PREEMPT_RCU"),
            _ => (format!("oxperf record --filter '{feature}'"), "has inlined `_raw_"),
        };
        lab.refuse(&format!("{command} touch started"), facility);
        assert!(!lab.path("started").exists(), "{feature}");
    }
}

#[test]
fn locked_memory_is_raised_for_us_alone() {
    let limits = lab().out(
        "mkdir -p /sys/fs/cgroup/own; ulimit -l 64
         oxperf stat -a -e cs --for-each-cgroup own --bpf-counters -r 2 --pre 'ulimit -l' sh -c 'ulimit -l'
         oxperf ftrace latency -T do_nanosleep sh -c 'ulimit -l; ulimit -Hl' | sed -n 1,2p",
    );
    assert_eq!(limits, "64\n".repeat(6));
}
