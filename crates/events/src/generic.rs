//! The events that have the same name on every machine.

use crate::grammar::Word;
use crate::spec::Tool;
use oxperf_base::Result;
use oxperf_base::text::parse_number;
use oxperf_format::attr::{Attr, pmu_type};
use oxperf_format::naming::{CACHE_OPERATIONS, CACHES, HARDWARE_EVENTS, SOFTWARE_EVENTS};

const ACCESS: [&str; 4] = ["refs", "Reference", "ops", "access"];
const MISS: [&str; 2] = ["misses", "miss"];

pub fn named(name: &str) -> Option<Attr> {
    let position = |table: &[(&str, &[&str])]| {
        table.iter().position(|(_, names)| names.iter().any(|own| own.eq_ignore_ascii_case(name)))
    };
    let tool =
        || Tool::ALL.iter().find(|(own, _)| *own == name).map(|(_, tool)| Attr::new(pmu_type::TOOL, *tool as u64));
    (position(HARDWARE_EVENTS).map(|config| Attr::new(pmu_type::HARDWARE, config as u64)))
        .or_else(|| position(SOFTWARE_EVENTS).map(|config| Attr::new(pmu_type::SOFTWARE, config as u64)))
        .or_else(tool)
        .or_else(|| cache(name).map(|config| Attr::new(pmu_type::HW_CACHE, config)))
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
    (name.is_empty() && is_cache_operation(cache, operation)).then_some(cache | operation << 8 | result << 16)
}

/// Instructions are never written, and their addresses and branches are never prefetched.
fn is_cache_operation(cache: u64, operation: u64) -> bool {
    !matches!((cache, operation), (1, 1) | (4 | 5, 1 | 2))
}

pub fn cache_configs() -> impl Iterator<Item = u64> {
    let pairs = (0..CACHES.len() as u64).flat_map(|cache| (0..3).map(move |operation| (cache, operation)));
    pairs
        .filter(|(cache, operation)| is_cache_operation(*cache, *operation))
        .flat_map(|(cache, operation)| [0, 1].map(|result| cache | operation << 8 | result << 16))
}

/// Parses `ADDRESS[/LENGTH][:ACCESS]`, and gives the modifiers that follow.
pub fn breakpoint(text: Word) -> Result<(Attr, Word)> {
    const EXECUTE: u32 = 4;
    let cure = "write `mem:ADDRESS[/LENGTH][:rwx]`, such as `mem:0x404028/8:w`";
    let (place, rest) = text.split(':');
    let (address, length) = place.split('/');
    let number = |word: Word, what| {
        parse_number(word.text()).ok_or_else(|| word.error(format_args!("invalid {what}")).help(cure))
    };
    let (access, modifiers) =
        if rest.text().starts_with(['r', 'w', 'x']) { rest.split(':') } else { (rest.until(0), rest) };
    let bits = access.text().chars().try_fold(0, |bits, letter| Some(bits | 1 << "rwx".find(letter)?));
    let bp_type = match bits {
        Some(0) => 3,
        Some(bits @ 1..=EXECUTE) => bits,
        _ => return Err(access.error("a breakpoint is for `r`, `w`, `rw` or `x`").help(cure)),
    };
    let usual_length = if bp_type == EXECUTE && cfg!(target_arch = "x86_64") { 8 } else { 4 };
    let config2 = if length.is_empty() { usual_length } else { number(length, "length")? };
    Ok((
        Attr { bp_type, config1: number(address, "address")?, config2, ..Attr::new(pmu_type::BREAKPOINT, 0) },
        modifiers,
    ))
}
