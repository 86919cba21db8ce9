//! Intel's own tables, from its `perfmon` repository. Their formulas are rewritten in perf's syntax.

use super::encoding;
use super::entry::{Entry, Flaw, each_entry};
use super::table::{Origin, Table};
use crate::definitions::{Metric, as_operand};
use crate::owner::Owner;
use serde_json::Value;
use std::collections::HashMap;

/// The top-down method. Its metrics expect counts of a whole interval.
const TOPDOWN_CATEGORY: &str = "TMA";

/// What the formulas call events, and the kernel has under another name.
#[rustfmt::skip]
const KERNEL_EVENTS: [(&str, &str); 14] = [
    ("PERF_METRICS.RETIRING", r"topdown\-retiring"), ("PERF_METRICS.BAD_SPECULATION", r"topdown\-bad\-spec"),
    ("PERF_METRICS.FRONTEND_BOUND", r"topdown\-fe\-bound"), ("PERF_METRICS.BACKEND_BOUND", r"topdown\-be\-bound"),
    ("PERF_METRICS.HEAVY_OPERATIONS", r"topdown\-heavy\-ops"),
    ("PERF_METRICS.BRANCH_MISPREDICTS", r"topdown\-br\-mispredict"),
    ("PERF_METRICS.FETCH_LATENCY", r"topdown\-fetch\-lat"), ("PERF_METRICS.MEMORY_BOUND", r"topdown\-mem\-bound"),
    ("TOPDOWN.SLOTS:perf_metrics", "slots"), ("TSC", "msr@tsc@"),
    // The formulas multiply by the microjoules of a step, which the kernel has done.
    ("UNC_PKG_ENERGY_STATUS", r"(power@energy\-pkg@ * 1e6 / 61)"),
    ("FREERUN_PKG_ENERGY_STATUS", r"(power@energy\-pkg@ * 1e6 / 61)"),
    ("UNC_DRAM_ENERGY_STATUS", r"(power@energy\-ram@ * 1e6 / 15.6)"),
    ("FREERUN_DRAM_ENERGY_STATUS", r"(power@energy\-ram@ * 1e6 / 15.6)"),
];

/// `None` if it is not in this format.
pub fn read(document: &Value) -> Option<Result<Table, Flaw>> {
    let list = document.get("Events").or_else(|| document.get("Metrics"))?.as_array()?;
    let title = Entry::of(document)?.object("Header").and_then(|header| header.text("Info"));
    // Without a header it is somebody's own, for whichever core.
    let owner = if title.is_some() { Owner::SomeCore } else { Owner::Cores };
    let mut table = Table { origin: title.map_or(Origin::Unstated, Origin::Intel), ..Table::default() };
    let entries = || list.iter().filter_map(Entry::of);
    let context = Context {
        names: entries().filter_map(|entry| Some((entry.text("LegacyName")?, entry.text("MetricName")?))).collect(),
        wholes: entries().filter_map(|entry| entry.text("ParentCategory")).collect(),
    };
    let outcome = each_entry(list, |entry| {
        match entry.text("MetricName") {
            Some(name) => table.metrics.push(Metric { owner: owner.clone(), ..context.metric(entry, &name)? }),
            None => table.events.push(encoding::event(entry, &entry.required("EventName")?, &owner)?),
        }
        Ok(())
    });
    Some(outcome.map(|()| table))
}

/// What a metric needs to know of the others in its file.
struct Context {
    /// By the older name that thresholds use.
    names: HashMap<String, String>,
    /// Those that are divided into others.
    wholes: Vec<String>,
}

impl Context {
    fn metric(&self, entry: Entry, name: &str) -> Result<Metric, Flaw> {
        let unit = entry.text("UnitOfMeasure").unwrap_or_default();
        let mut sample_events = entry.words("LocateWith");
        sample_events.retain(|event| event != "#NA");
        Ok(Metric {
            groups: self.groups(entry, name)?,
            unit: if unit == "percent" { "%".to_owned() } else { unit },
            description: entry.text("BriefDescription").unwrap_or_default(),
            threshold: entry.object("Threshold").and_then(|threshold| self.threshold(threshold)),
            sample_events,
            ..Metric::new(name, &expression(entry)?)
        })
    }

    /// With the names that perf has for it and for its groups.
    fn groups(&self, entry: Entry, name: &str) -> Result<Vec<String>, Flaw> {
        let as_in_perf = |name: &str| format!("tma_{}", name.to_lowercase());
        let mut groups = entry.words("MetricGroup");
        let whole = entry.text("ParentCategory");
        if whole.is_some() || self.wholes.iter().any(|known| known == name) {
            groups.push(format!("TopdownL{}", entry.number("Level")?.unwrap_or(1)));
        }
        if let Some(whole) = whole {
            groups.extend([format!("{whole}_group"), format!("{}_group", as_in_perf(&whole))]);
        }
        if is_topdown(entry) {
            groups.push(as_in_perf(name));
        }
        Ok(groups)
    }

    fn threshold(&self, threshold: Entry) -> Option<String> {
        let mut operands = HashMap::new();
        for operand in threshold.list("ThresholdMetrics") {
            let name = operand.text("Value")?;
            operands.insert(operand.text("Alias")?, as_operand(self.names.get(&name).unwrap_or(&name)));
        }
        Some(substitute(&threshold.text("Formula")?, &operands))
    }
}

fn is_topdown(entry: Entry) -> bool {
    entry.text("Category").is_some_and(|category| category == TOPDOWN_CATEGORY)
}

fn expression(entry: Entry) -> Result<String, Flaw> {
    let mut operands = HashMap::from([("DURATIONTIMEINSECONDS".to_owned(), "duration_time".to_owned())]);
    let mut uncore_event = None;
    for event in entry.list("Events") {
        let name = event.required("Name")?;
        if name.starts_with("UNC_") {
            uncore_event = Some(event_with_terms(&name));
        }
        operands.insert(event.required("Alias")?, event_operand(&name));
    }
    for constant in entry.list("Constants") {
        let operand = constant_operand(&constant.required("Name")?, is_topdown(entry), uncore_event.as_deref());
        operands.insert(constant.required("Alias")?, operand);
    }
    Ok(substitute(&entry.required("Formula")?, &operands))
}

/// Replaces whole words.
fn substitute(formula: &str, operands: &HashMap<String, String>) -> String {
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_' || letter == '.';
    let mut expression = String::new();
    for piece in formula.split_inclusive(|letter| !is_in_word(letter)) {
        let word = piece.trim_end_matches(|letter| !is_in_word(letter));
        expression += operands.get(word).map_or(word, String::as_str);
        expression += &piece[word.len()..];
    }
    expression
}

/// The formulas halve these events of a whole core. For one thread, each is twice that thread's part.
fn for_one_thread(name: &str) -> Option<&'static str> {
    match name {
        "CPU_CLK_UNHALTED.THREAD_ANY" => {
            Some("CPU_CLK_UNHALTED.THREAD * (1 + CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE / CPU_CLK_UNHALTED.REF_XCLK)")
        }
        "INT_MISC.RECOVERY_CYCLES_ANY" => Some("2 * INT_MISC.RECOVERY_CYCLES"),
        _ => None,
    }
}

fn event_operand(name: &str) -> String {
    if let Some(own) = for_one_thread(name) {
        return format!("({name} if #core_wide else {own})");
    }
    if let Some((_, operand)) = KERNEL_EVENTS.iter().find(|(known, _)| *known == name) {
        return (*operand).to_owned();
    }
    let event = event_with_terms(name);
    if name.ends_with(":one_unit") { format!("({event} / source_count({event}) / cpu_count({event}))") } else { event }
}

/// `NAME@cmask\=1@k` for `NAME:c1:SUP`. A suffix that we do not know becomes a term, which is refused when it is used.
fn event_with_terms(text: &str) -> String {
    let mut suffixes = text.split(':');
    let name = suffixes.next().unwrap_or(text);
    let mut terms = Vec::new();
    let mut modifiers = String::new();
    for suffix in suffixes {
        let numbered = |(letter, term): (&str, &str)| {
            let value = suffix.strip_prefix(letter).filter(|value| value.starts_with(|c: char| c.is_ascii_digit()))?;
            Some(format!("{term}={value}"))
        };
        let fields = [
            ("c", "cmask"),
            ("e", "edge"),
            ("i", "inv"),
            ("u", "umask"),
            ("eq", "eq"),
            ("ocr_msr_val=", "offcore_rsp"),
        ];
        match suffix {
            "one_unit" => {}
            "SUP" => modifiers.push('k'),
            "USER" => modifiers.push('u'),
            "retire_latency" => modifiers.push('R'),
            _ => terms.push(fields.into_iter().find_map(numbered).unwrap_or_else(|| suffix.to_owned())),
        }
    }
    as_operand(&match (terms.join(","), modifiers) {
        (terms, modifiers) if !terms.is_empty() => format!("{name}/{terms}/{modifiers}"),
        (_, modifiers) if !modifiers.is_empty() => format!("{name}:{modifiers}"),
        _ => name.to_owned(),
    })
}

fn constant_operand(name: &str, is_topdown: bool, uncore_event: Option<&str>) -> String {
    match (name, uncore_event) {
        ("HYPERTHREADING_ON", _) => "#smt_on",
        ("THREADS_PER_CORE", _) => "(2 if #smt_on else 1)",
        ("DURATIONTIMEINMILLISECONDS", _) => "(duration_time * 1000)",
        ("DURATIONTIMEINSECONDS", _) => "duration_time",
        // These formulas divide it by the duration, so they mean its ticks.
        ("SYSTEM_TSC_FREQ", _) if is_topdown => "(#system_tsc_freq * duration_time)",
        // Only the sockets that a line of counts sums.
        ("SOCKET_COUNT", Some(event)) => return format!("cpu_count({event})"),
        ("SOCKET_COUNT", None) => "#num_packages",
        ("CHAS_PER_SOCKET", _) => "source_count(UNC_CHA_CLOCKTICKS)",
        ("CORES_PER_SOCKET", _) => "(#num_cores / #num_packages)",
        ("system.sockets[0].cpus.count * system.socket_count", _) => "#num_cpus_online",
        _ if name.parse::<f64>().is_ok() => name,
        _ => return format!("#{}", as_operand(name)),
    }
    .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_become_terms_and_modifiers() {
        assert_eq!(event_operand("A.B:c1:e1:SUP"), r"A.B@cmask\=1\,edge\=1@k");
        assert_eq!(event_operand("A.B:USER"), "A.B:u");
        assert_eq!(event_operand("OCR.A:ocr_msr_val=0x10"), r"OCR.A@offcore_rsp\=0x10@");
        assert_eq!(event_operand("A:eq1:percore"), r"A@eq\=1\,percore@");
    }

    #[test]
    fn only_whole_words_are_replaced() {
        let operands =
            HashMap::from([("a", "X"), ("e9", "Y"), ("a_a", "Z")].map(|(a, b)| (a.to_owned(), b.to_owned())));
        assert_eq!(substitute("max(a,a_a) * 1e9 + e9", &operands), "max(X,Z) * 1e9 + Y");
    }
}
