//! The metrics that every machine has.

use super::Metric;

/// The generic metrics, under perf's names. `stat` shows the group `Default`, and each `-d` adds the next.
pub(crate) fn built_in() -> Vec<Metric> {
    let per_second = |event: &str| format!("{event} * 1e9 / cpu_time");
    let miss_rate = |cache: &str| format!(r"{cache}\-load\-misses / {cache}\-loads");
    #[rustfmt::skip]
    let table = [
        ("cs_per_second", per_second(r"context\-switches"), "Default", 1.0, "cs/sec",
            "Context switches for each second of CPU time"),
        ("migrations_per_second", per_second(r"cpu\-migrations"), "Default", 1.0, "migrations/sec",
            "Moves to another CPU for each second of CPU time"),
        ("page_faults_per_second", per_second(r"page\-faults"), "Default", 1.0, "faults/sec",
            "Page faults for each second of CPU time"),
        ("CPUs_utilized", "cpu_time / (duration_time * 1e9)".into(), "Default", 1.0, "CPUs",
            "How many CPUs were busy, on average"),
        ("branch_miss_rate", r"branch\-misses / branches".into(), "Default", 100.0, "%",
            "The share of branches that were mispredicted"),
        ("branch_frequency", per_second("branches"), "Default", 1e-6, "M/sec", "Branches for each second of CPU time"),
        ("cycles_frequency", r"cpu\-cycles / cpu_time".into(), "Default", 1.0, "GHz", "The clock rate while running"),
        ("insn_per_cycle", r"instructions / cpu\-cycles".into(), "Default", 1.0, "instructions",
            "Instructions for each cycle"),
        ("frontend_cycles_idle", r"stalled\-cycles\-frontend / cpu\-cycles".into(), "Default", 1.0, "",
            "The share of cycles in which the front end stalled"),
        ("backend_cycles_idle", r"stalled\-cycles\-backend / cpu\-cycles".into(), "Default", 1.0, "",
            "The share of cycles in which the back end stalled"),
        ("stalled_cycles_per_instruction",
            r"max(stalled\-cycles\-frontend, stalled\-cycles\-backend) / instructions".into(),
            "Default", 1.0, "", "Stalled cycles for each instruction"),
        ("l1d_miss_rate", miss_rate(r"L1\-dcache"), "Default2", 100.0, "%",
            "The share of loads that missed the level 1 data cache"),
        ("llc_miss_rate", miss_rate("LLC"), "Default2", 100.0, "%",
            "The share of loads that missed the last-level cache"),
        ("l1i_miss_rate", miss_rate(r"L1\-icache"), "Default3", 100.0, "%",
            "The share of fetches that missed the level 1 instruction cache"),
        ("dtlb_miss_rate", miss_rate("dTLB"), "Default3", 100.0, "%", "The share of loads that missed the data TLB"),
        ("itlb_miss_rate", miss_rate("iTLB"), "Default3", 100.0, "%",
            "The share of fetches that missed the instruction TLB"),
        ("l1_prefetch_miss_rate", r"L1\-dcache\-prefetch\-misses / L1\-dcache\-prefetches".into(),
            "Default4", 100.0, "%", "The share of prefetches that missed the level 1 data cache"),
    ];
    let metric = |(name, expression, group, scale, unit, description): (&str, String, &str, f64, &str, &str)| Metric {
        groups: vec![group.to_owned()],
        scale,
        unit: unit.to_owned(),
        description: description.to_owned(),
        ..Metric::new(name, &expression.replace("cpu_time", r"(cpu\-clock if #target_cpu else task\-clock)"))
    };
    table.into_iter().map(metric).collect()
}
