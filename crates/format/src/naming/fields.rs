//! The names and values of an attribute's fields.

use crate::attr::names::generic_event;
use crate::attr::{Attr, AttrFlags, pmu_type};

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
