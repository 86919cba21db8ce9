//! The names of the kernel's generic events.

use super::{Attr, AttrFlags, pmu_type};

/// By config: the kernel's constant, then the spellings, of which the first is the usual one.
pub const HARDWARE_EVENTS: &[(&str, &[&str])] = &[
    ("CPU_CYCLES", &["cycles", "cpu-cycles"]),
    ("INSTRUCTIONS", &["instructions"]),
    ("CACHE_REFERENCES", &["cache-references"]),
    ("CACHE_MISSES", &["cache-misses"]),
    ("BRANCH_INSTRUCTIONS", &["branches", "branch-instructions"]),
    ("BRANCH_MISSES", &["branch-misses"]),
    ("BUS_CYCLES", &["bus-cycles"]),
    ("STALLED_CYCLES_FRONTEND", &["stalled-cycles-frontend", "idle-cycles-frontend"]),
    ("STALLED_CYCLES_BACKEND", &["stalled-cycles-backend", "idle-cycles-backend"]),
    ("REF_CPU_CYCLES", &["ref-cycles"]),
];

/// Laid out like [`HARDWARE_EVENTS`].
pub const SOFTWARE_EVENTS: &[(&str, &[&str])] = &[
    ("CPU_CLOCK", &["cpu-clock"]),
    ("TASK_CLOCK", &["task-clock"]),
    ("PAGE_FAULTS", &["page-faults", "faults"]),
    ("CONTEXT_SWITCHES", &["context-switches", "cs"]),
    ("CPU_MIGRATIONS", &["cpu-migrations", "migrations"]),
    ("PAGE_FAULTS_MIN", &["minor-faults"]),
    ("PAGE_FAULTS_MAJ", &["major-faults"]),
    ("ALIGNMENT_FAULTS", &["alignment-faults"]),
    ("EMULATION_FAULTS", &["emulation-faults"]),
    ("DUMMY", &["dummy"]),
    ("BPF_OUTPUT", &["bpf-output"]),
    ("CGROUP_SWITCHES", &["cgroup-switches"]),
];

/// The spellings of each cache, by the low byte of a cache event's config.
pub const CACHES: &[&[&str]] = &[
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC", "L2"],
    &["dTLB", "d-tlb", "Data-TLB"],
    &["iTLB", "i-tlb", "Instruction-TLB"],
    &["branch", "bpu", "btb", "bpc"],
    &["node"],
];

/// The spellings of each operation, by the second byte: singular first, then plural.
pub const CACHE_OPERATIONS: &[&[&str]] = &[
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];

/// Such as `LLC-load-misses`. `None` for a cache or an operation that we do not know.
pub fn cache_event_name(config: u64) -> Option<String> {
    let [cache, operation, result, ..] = config.to_le_bytes().map(usize::from);
    let cache = CACHES.get(cache)?.first()?;
    let [singular, plural] = CACHE_OPERATIONS.get(operation)?.first_chunk()?;
    Some(if result == 0 { format!("{cache}-{plural}") } else { format!("{cache}-{singular}-misses") })
}

/// Its row in [`HARDWARE_EVENTS`] or [`SOFTWARE_EVENTS`].
pub(crate) fn generic_event(attr: &Attr) -> Option<&'static (&'static str, &'static [&'static str])> {
    match attr.pmu_type {
        // On hybrid machines the upper half of the config selects the PMU.
        pmu_type::HARDWARE => HARDWARE_EVENTS.get(attr.config as u32 as usize),
        pmu_type::SOFTWARE => SOFTWARE_EVENTS.get(attr.config as usize),
        _ => None,
    }
}

/// A name for an event that a recording does not name.
pub fn name_from_attr(attr: &Attr) -> String {
    let base = match attr.pmu_type {
        pmu_type::HW_CACHE => cache_event_name(attr.config),
        pmu_type::RAW => Some(format!("raw {:#x}", attr.config)),
        pmu_type::TRACEPOINT => Some(format!("tracepoint {}", attr.config)),
        pmu_type::BREAKPOINT => Some(format!("mem:{:#x}", attr.config1)),
        _ => generic_event(attr).map(|(_, names)| names[0].to_owned()),
    };
    let base = base.unwrap_or_else(|| format!("type {} config {:#x}", attr.pmu_type, attr.config));
    let mut modifiers = String::new();
    if attr.has(AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_HV) {
        let levels = [(AttrFlags::EXCLUDE_KERNEL, 'k'), (AttrFlags::EXCLUDE_USER, 'u'), (AttrFlags::EXCLUDE_HV, 'h')];
        for (excluded, letter) in levels {
            if !attr.has(excluded) {
                modifiers.push(letter);
            }
        }
    }
    modifiers.push_str(&"p".repeat(attr.precise_ip().into()));
    if modifiers.is_empty() { base } else { format!("{base}:{modifiers}") }
}

/// `cycles:u` for `cpu_core/cycles/u`: the name that the halves of an event on a hybrid CPU share.
pub fn without_core_pmu(name: &str) -> String {
    match name.split_once('/') {
        Some((pmu, rest)) if ["cpu_", "armv", "apple_"].iter().any(|start| pmu.starts_with(start)) => {
            rest.replacen('/', ":", 1).trim_end_matches(':').to_owned()
        }
        _ => name.to_owned(),
    }
}
