//! The events that have the same name on every machine.

use crate::grammar::Word;
use crate::spec::Tool;
use oxperf_base::Result;
use oxperf_base::text::parse_number;
use oxperf_format::attr::{Attr, pmu_type};
use oxperf_format::naming::{CACHE_OPERATIONS, CACHES, HARDWARE_EVENTS, SOFTWARE_EVENTS};

const ACCESS: [&str; 4] = ["refs", "Reference", "ops", "access"];
const MISS: [&str; 2] = ["misses", "miss"];

/// `bp_type` of a breakpoint.
const ON_READ: u32 = 1;
const ON_WRITE: u32 = 2;
const ON_EXECUTE: u32 = 4;

/// A hardware, software, tool or cache event, by any of its names.
pub fn named(name: &str) -> Option<Attr> {
    for (pmu_type, table) in [(pmu_type::HARDWARE, HARDWARE_EVENTS), (pmu_type::SOFTWARE, SOFTWARE_EVENTS)] {
        if let Some(config) =
            table.iter().position(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name)))
        {
            return Some(Attr::new(pmu_type, config as u64));
        }
    }
    if let Some(tool) = Tool::named(name) {
        return Some(Attr::new(pmu_type::TOOL, tool as u64));
    }
    cache(name).map(|config| Attr::new(pmu_type::HW_CACHE, config))
}

/// `r1a8` or `r0x1a8`.
pub fn raw(name: &str) -> Option<u64> {
    let digits = name.strip_prefix('r')?;
    u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()
}

/// Takes the longest of some spellings off the front, with the dash after it, and gives the number of its set.
fn take(text: &mut &str, sets: &[&[&str]]) -> Option<u64> {
    let spellings = (0..).zip(sets).flat_map(|(number, set)| set.iter().map(move |word| (word.len(), number, word)));
    let fits = |word: &str| {
        text.split_at_checked(word.len())
            .is_some_and(|(head, rest)| head.eq_ignore_ascii_case(word) && (rest.is_empty() || rest.starts_with('-')))
    };
    let (length, number, _) = spellings.filter(|(_, _, word)| fits(word)).max()?;
    *text = text.get(length + 1..).unwrap_or_default();
    Some(number)
}

fn cache(mut name: &str) -> Option<u64> {
    let cache = take(&mut name, CACHES)?;
    let early_result = take(&mut name, &[&ACCESS, &MISS]);
    let operation = take(&mut name, CACHE_OPERATIONS).unwrap_or(0);
    let result = early_result.or_else(|| take(&mut name, &[&ACCESS, &MISS])).unwrap_or(0);
    (name.is_empty() && is_cache_operation(cache, operation)).then_some(cache_config(cache, operation, result))
}

fn cache_config(cache: u64, operation: u64, result: u64) -> u64 {
    cache | operation << 8 | result << 16
}

/// Instructions are never written, and their addresses and branches are never prefetched.
fn is_cache_operation(cache: u64, operation: u64) -> bool {
    const INSTRUCTIONS: u64 = 1;
    const INSTRUCTION_TLB: u64 = 4;
    const BRANCHES: u64 = 5;
    const WRITE: u64 = 1;
    const PREFETCH: u64 = 2;
    !matches!((cache, operation), (INSTRUCTIONS, WRITE) | (INSTRUCTION_TLB | BRANCHES, WRITE | PREFETCH))
}

/// The accesses and the misses of every operation on every cache.
pub fn cache_configs() -> Vec<u64> {
    let mut configs = Vec::new();
    for cache in 0..CACHES.len() as u64 {
        for operation in 0..CACHE_OPERATIONS.len() as u64 {
            if is_cache_operation(cache, operation) {
                configs.extend([0, 1].map(|result| cache_config(cache, operation, result)));
            }
        }
    }
    configs
}

/// The `bp_type` for some of the letters `rwx`. `None` for a mix that no processor has.
fn breakpoint_type(letters: &str) -> Option<u32> {
    let mut bits = 0;
    for letter in letters.chars() {
        bits |= match letter {
            'r' => ON_READ,
            'w' => ON_WRITE,
            'x' => ON_EXECUTE,
            _ => return None,
        };
    }
    match bits {
        0 => Some(ON_READ | ON_WRITE),
        1..=ON_EXECUTE => Some(bits),
        _ => None,
    }
}

/// Parses `ADDRESS[/LENGTH][:ACCESS]`, and gives the modifiers that follow.
pub fn breakpoint(text: Word) -> Result<(Attr, Word)> {
    let help = "write `mem:ADDRESS[/LENGTH][:rwx]`, such as `mem:0x404028/8:w`";
    let (place, rest) = text.split(':');
    let (address, length) = place.split('/');
    let number = |word: Word, what| {
        parse_number(word.text()).ok_or_else(|| word.error(format_args!("invalid {what}")).help(help))
    };
    let (access, modifiers) =
        if rest.text().starts_with(['r', 'w', 'x']) { rest.split(':') } else { (rest.nothing(), rest) };
    let bp_type = breakpoint_type(access.text())
        .ok_or_else(|| access.error("a breakpoint is for `r`, `w`, `rw` or `x`").help(help))?;
    let usual_length = if bp_type == ON_EXECUTE && cfg!(target_arch = "x86_64") { 8 } else { 4 };
    let config2 = if length.is_empty() { usual_length } else { number(length, "length")? };
    Ok((
        Attr { bp_type, config1: number(address, "address")?, config2, ..Attr::new(pmu_type::BREAKPOINT, 0) },
        modifiers,
    ))
}

/// The names that Arm's and Apple's drivers have in sysfs for what they make of a generic event.
pub fn native_names(attr: &Attr) -> &'static [&'static str] {
    match (attr.pmu_type, attr.config) {
        (pmu_type::HARDWARE, 0) => &["cpu_cycles", "cycles"],
        (pmu_type::HARDWARE, 1) => &["inst_retired", "instructions"],
        (pmu_type::HARDWARE, 2) | (pmu_type::HW_CACHE, 0) => &["l1d_cache"],
        (pmu_type::HARDWARE, 3) | (pmu_type::HW_CACHE, 0x1_0000) => &["l1d_cache_refill"],
        (pmu_type::HARDWARE, 4) => &["br_retired", "pc_write_retired"],
        (pmu_type::HARDWARE, 5) | (pmu_type::HW_CACHE, 0x1_0005) => &["br_mis_pred"],
        (pmu_type::HARDWARE, 6) => &["bus_cycles"],
        (pmu_type::HARDWARE, 7) => &["stall_frontend"],
        (pmu_type::HARDWARE, 8) => &["stall_backend"],
        (pmu_type::HW_CACHE, 1) => &["l1i_cache"],
        (pmu_type::HW_CACHE, 0x1_0001) => &["l1i_cache_refill"],
        (pmu_type::HW_CACHE, 2) => &["ll_cache_rd"],
        (pmu_type::HW_CACHE, 0x1_0002) => &["ll_cache_miss_rd"],
        (pmu_type::HW_CACHE, 3) => &["l1d_tlb"],
        (pmu_type::HW_CACHE, 0x1_0003) => &["l1d_tlb_refill"],
        (pmu_type::HW_CACHE, 4) => &["l1i_tlb"],
        (pmu_type::HW_CACHE, 0x1_0004) => &["l1i_tlb_refill"],
        (pmu_type::HW_CACHE, 5) => &["br_pred"],
        _ => &[],
    }
}
