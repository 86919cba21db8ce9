//! The terms of an event, from the keys that Intel's tables and perf's share.

use super::entry::{Entry, Flaw};
use super::table::VendorEvent;
use crate::owner::Owner;
use crate::pmu::Alias;

/// The term for each key whose number goes into a field as it is.
#[rustfmt::skip]
const PLAIN_TERMS: [(&str, &str); 14] = [
    ("CounterMask", "cmask"), ("Invert", "inv"), ("EdgeDetect", "edge"), ("AnyThread", "any"), ("Equal", "eq"),
    ("PortMask", "ch_mask"), ("FCMask", "fc_mask"), ("RdWrMask", "rdwrmask"), ("EnAllCores", "enallcores"),
    ("EnAllSlices", "enallslices"), ("SliceId", "sliceid"), ("ThreadMask", "threadmask"), ("NodeType", "type"),
    ("EventidCode", "eventid"),
];

/// The kernel takes this code for a counter of the uncore that counts one thing only.
const FIXED_UNCORE_CODE: u64 = 0xff;

/// The tables give a fixed counter's number, where the kernel wants the code of the event that it counts.
fn fixed_counter_code(name: &str) -> Option<(u64, u64)> {
    match name {
        "inst_retired.any" => Some((0xc0, 0)),
        "cpu_clk_unhalted.thread" | "cpu_clk_unhalted.core" | "cpu_clk_unhalted.thread_any" => Some((0x3c, 0)),
        "cpu_clk_unhalted.ref" | "cpu_clk_unhalted.ref_tsc" => Some((0, 3)),
        _ => None,
    }
}

/// Counters that run by themselves have no code in Intel's tables. The kernel gives each a PMU and a mask.
fn free_running_counter(name: &str) -> Option<(String, u64)> {
    let name = name.strip_suffix("_freerun")?;
    let port = |prefix| name.strip_prefix(prefix)?.parse::<u64>().ok().filter(|port| *port < 8);
    let of_io = |mask| ("iio_free_running".to_owned(), mask);
    if let Some(mask) = port("unc_iio_bandwidth_in.part").map(|port| 0x20 + port) {
        return Some(of_io(mask));
    }
    if let Some(mask) = port("unc_iio_bandwidth_out.part").map(|port| 0x30 + port) {
        return Some(of_io(mask));
    }
    match name {
        "unc_iio_clockticks" => return Some(of_io(0x10)),
        "unc_m_clockticks" => return Some(("imc_free_running".to_owned(), 0x10)),
        _ => {}
    }
    let (controller, what) = name.strip_prefix("unc_mc")?.split_once('_')?;
    let masks = [("total_reqcount", 0x10), ("rdcas_count", 0x20), ("wrcas_count", 0x30)];
    let (_, mask) = masks.into_iter().find(|(known, _)| *known == what)?;
    Some((format!("imc_free_running_{controller}"), mask))
}

/// The event's code and its mask, each with its extension.
fn code_and_mask(entry: Entry, name: &str) -> Result<(Option<u64>, u64), Flaw> {
    let number = |key| Ok::<_, Flaw>(entry.number(key)?.unwrap_or(0));
    // For a port, the extension only repeats its two masks.
    let is_of_port = number("PortMask")? != 0 || number("FCMask")? != 0;
    let mask = match number("UMaskExt")? {
        _ if is_of_port => number("UMask")? & 0xff,
        extension => number("UMask")? | extension << 8,
    };
    let code = entry.number("EventCode")?;
    let is_fixed = ["CounterType", "Counter"].iter().any(|key| entry.text(key).is_some_and(|text| text == "FIXED"));
    Ok(match fixed_counter_code(name) {
        Some((code_of_kernel, mask)) if code.unwrap_or(0) == 0 => (Some(code_of_kernel), mask),
        _ if is_fixed => (Some(FIXED_UNCORE_CODE), 0),
        _ => (code.map(|code| code | number("ExtSel").unwrap_or(0) << 8), mask),
    })
}

/// The terms that go into registers of their own.
fn register_terms(entry: Entry) -> Result<Vec<String>, Flaw> {
    let mut terms = Vec::new();
    let register = match entry.number("MSRIndex")? {
        Some(0x1a6 | 0x1a7 | 0x3e0..=0x3e3) => Some("offcore_rsp"),
        Some(0x3f6) => Some("ldlat"),
        Some(0x3f7) => Some("frontend"),
        _ => None,
    };
    if let Some(value) = entry.number("MSRValue")?
        && let Some(term) = register
    {
        terms.push(format!("{term}={value:#x}"));
    }
    let filter = entry.text("Filter").unwrap_or_default();
    if filter.contains('=') {
        terms.push(filter);
    } else if let Some(value @ 1..) = entry.number("FILTER_VALUE")? {
        terms.push(format!("config1={:#x}", if filter == "Filter1" { value << 32 } else { value }));
    }
    Ok(terms)
}

fn terms(entry: Entry, name: &str) -> Result<Vec<String>, Flaw> {
    let (code, mask) = code_and_mask(entry, name)?;
    let mut terms = Vec::from_iter(code.map(|code| format!("event={code:#x}")));
    terms.extend(entry.number("ConfigCode")?.map(|config| format!("config={config:#x}")));
    terms.extend((mask != 0).then(|| format!("umask={mask:#x}")));
    for (key, term) in PLAIN_TERMS {
        if let Some(value @ 1..) = entry.number(key)? {
            terms.push(format!("{term}={value:#x}"));
        }
    }
    terms.extend(register_terms(entry)?);
    Ok(terms)
}

/// `cores` owns it unless it names a unit.
pub fn event(entry: Entry, name: &str, cores: &Owner) -> Result<VendorEvent, Flaw> {
    let name = name.to_lowercase();
    let (scale, unit) = entry.scale_and_unit()?;
    let is_set = |key| entry.text(key).is_some_and(|text| text != "0");
    let mut owner = entry.text("Unit").map_or_else(|| cores.clone(), |unit| Owner::of_unit(&unit));
    let mut alias = Alias {
        terms: terms(entry, &name)?.join(","),
        unit,
        scale,
        description: entry.text("BriefDescription").unwrap_or_default(),
        is_precise: is_set("PEBS") || is_set("Precise"),
        name,
        ..Alias::default()
    };
    if entry.text("CounterType").is_some_and(|kind| kind == "FREERUN") {
        match free_running_counter(&alias.name) {
            Some((unit, mask)) => {
                owner = Owner::Unit(unit);
                alias.terms = format!("event={FIXED_UNCORE_CODE:#x},umask={mask:#x}");
            }
            None => alias.obstacle = Some("it runs by itself, and its table gives it no code".to_owned()),
        }
    }
    if alias.terms.is_empty() {
        return Err("it has neither an EventCode nor a UMask".to_owned());
    }
    Ok(VendorEvent { owner, alias })
}
