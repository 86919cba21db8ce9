//! The names of the kernel's generic events, and attributes as text.

use crate::attr::{Attr, AttrFlags, pmu_type};
use crate::metadata::{Event, Metadata};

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

pub fn cache_event_name(config: u64) -> Option<String> {
    let [cache, operation, result, ..] = config.to_le_bytes().map(usize::from);
    let (cache, operation) = (CACHES.get(cache)?[0], CACHE_OPERATIONS.get(operation)?);
    Some(if result == 0 { format!("{cache}-{}", operation[1]) } else { format!("{cache}-{}-misses", operation[0]) })
}

fn generic_event(attr: &Attr) -> Option<&'static (&'static str, &'static [&'static str])> {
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
        modifiers.extend(levels.iter().filter(|(excluded, _)| !attr.has(*excluded)).map(|(_, letter)| letter));
    }
    modifiers.push_str(&"p".repeat(attr.precise_ip().into()));
    if modifiers.is_empty() { base } else { format!("{base}:{modifiers}") }
}

/// `cycles:u` for `cpu_core/cycles/u`: the name that the halves of an event on a hybrid CPU share.
pub fn without_core_pmu(name: &str) -> String {
    match name.split_once('/') {
        Some((pmu, rest)) if pmu.starts_with("cpu_") || pmu.starts_with("armv") => {
            rest.replacen('/', ":", 1).trim_end_matches(':').to_owned()
        }
        _ => name.to_owned(),
    }
}

fn bit_names(bits: impl bitflags::Flags) -> String {
    bits.iter_names().map(|(name, _)| name).collect::<Vec<_>>().join("|")
}

/// The fields that are set, named and ordered as `perf evlist -v` shows them.
pub fn describe(attr: &Attr) -> Vec<(String, String)> {
    let hex = |value: u64| if value == 0 { "0".to_owned() } else { format!("{value:#x}") };
    let types = ["HARDWARE", "SOFTWARE", "TRACEPOINT", "HW_CACHE", "RAW", "BREAKPOINT"];
    let type_name = types.get(attr.pmu_type as usize).map(|name| format!(" (PERF_TYPE_{name})"));
    let family = if attr.pmu_type == pmu_type::HARDWARE { "HW" } else { "SW" };
    let config_name = generic_event(attr).map(|(name, _)| format!(" (PERF_COUNT_{family}_{name})"));

    let mut fields = Vec::new();
    let mut add = |name: &str, value: String| {
        if value != "0" && !value.is_empty() {
            fields.push((name.to_lowercase(), value));
        }
    };
    add("type", format!("{}{}", attr.pmu_type, type_name.unwrap_or_default()));
    add("size", attr.size.to_string());
    add("config", hex(attr.config) + &config_name.unwrap_or_default());
    add("{ sample_period, sample_freq }", attr.sample_period.to_string());
    add("sample_type", bit_names(attr.sample_type));
    add("read_format", bit_names(attr.read_format));
    for (name, bit) in AttrFlags::all().iter_names() {
        match bit {
            AttrFlags::PRECISE_IP => add(name, attr.precise_ip().to_string()),
            AttrFlags::PRECISE_IP_HIGH => {}
            _ => add(name, u8::from(attr.has(bit)).to_string()),
        }
    }
    add("{ wakeup_events, wakeup_watermark }", attr.wakeup.to_string());
    add("bp_type", attr.bp_type.to_string());
    add("{ bp_addr, config1 }", hex(attr.config1));
    add("{ bp_len, config2 }", hex(attr.config2));
    add("branch_sample_type", bit_names(attr.branch_sample_type));
    add("sample_regs_user", hex(attr.sample_regs_user));
    add("sample_stack_user", attr.sample_stack_user.to_string());
    add("clockid", attr.clockid.to_string());
    add("sample_regs_intr", hex(attr.sample_regs_intr));
    add("aux_watermark", attr.aux_watermark.to_string());
    add("sample_max_stack", attr.sample_max_stack.to_string());
    add("config3", hex(attr.config3));
    fields
}

/// The forms of `evlist`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Names,
    Attributes,
    Groups,
    Frequencies,
}

/// One line for each event, or for each group.
pub fn list_events(metadata: &Metadata, listing: Listing) -> String {
    let (events, groups) = (metadata.events(), metadata.groups());
    let line = |(index, Event { name, attr, .. }): (usize, &Event)| match listing {
        Listing::Names => Some(name.clone()),
        Listing::Attributes => {
            let fields: Vec<String> = describe(attr).iter().map(|(field, value)| format!("{field}: {value}")).collect();
            Some(format!("{name}: {}", fields.join(", ")))
        }
        Listing::Frequencies => Some(format!(
            "{name}: sample_{}={}",
            if attr.has(AttrFlags::FREQ) { "freq" } else { "period" },
            attr.sample_period
        )),
        Listing::Groups => match groups.iter().find(|group| group.members.contains(&index)) {
            None => Some(name.clone()),
            Some(group) => (group.members.start == index).then(|| {
                let names: Vec<&str> = events[group.members.clone()].iter().map(|event| &*event.name).collect();
                format!("{}{{{}}}", group.name.trim_start_matches("{anon_group}"), names.join(","))
            }),
        },
    };
    events.iter().enumerate().filter_map(line).collect::<Vec<_>>().join("\n")
}
