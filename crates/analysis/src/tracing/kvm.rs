//! The exits of virtual machines: from leaving the guest to entering it again, by reason.

use super::{Durations, Tracepoints};
use crate::Analysis;
use crate::feed::Batch;
use foldhash::HashMap;
use oxperf_base::Result;
use oxperf_format::tracepoint::{Field, Format};
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Exits {
    exit: (u16, Format),
    /// Those of the exit's fields that make up its reason.
    reason_fields: Vec<Field>,
    entry: (u16, Option<Field>),
    reasons: HashMap<Vec<u64>, Arc<str>>,
    /// By thread: since when it is out of its guest, and why.
    outside: HashMap<u32, (u64, Arc<str>)>,
    /// Empty for all.
    pub pids: Vec<u32>,
    pub vcpu: Option<u64>,
    pub by_reason: BTreeMap<Arc<str>, Durations>,
}

/// x86 prints `reason NAME rip`, and arm64 `TRAP: HSR_EC: 0x0016 (NAME),`.
fn reason(format: &Format, raw: &[u8], numbers: &[u64]) -> Arc<str> {
    let mut printed = Vec::new();
    format.print(raw, &mut |_| None, &mut printed);
    let printed = String::from_utf8_lossy(&printed);
    let on_x86 = printed.split_once("reason ").and_then(|(_, rest)| rest.split(' ').next());
    let on_arm = printed
        .split_once(": HSR_EC")
        .map(|(kind, rest)| rest.split(['(', ')']).nth(1).filter(|_| kind == "TRAP").unwrap_or(kind));
    on_x86.or(on_arm).map_or_else(|| format!("{:#x}", numbers.first().unwrap_or(&0)).into(), Arc::from)
}

impl Exits {
    pub fn new(analysis: &Analysis) -> Result<Self> {
        let tracepoints = Tracepoints::of(analysis);
        let [exit, entry] = ["kvm:kvm_exit", "kvm:kvm_entry"]
            .map(|name| tracepoints.require(name, [], "kvm stat record").map(|(event, [])| event));
        let (exit, entry) = (exit?, entry?);
        let format = tracepoints.formats[usize::from(exit)].clone().expect("the event was found by its format");
        Ok(Self {
            reason_fields: ["exit_reason", "isa", "ret", "esr_ec"]
                .iter()
                .filter_map(|name| format.field(name).cloned())
                .collect(),
            exit: (exit, format),
            entry: (entry, tracepoints.find("kvm:kvm_entry", ["vcpu_id"]).map(|(_, [vcpu])| vcpu)),
            reasons: HashMap::default(),
            outside: HashMap::default(),
            pids: Vec::new(),
            vcpu: None,
            by_reason: BTreeMap::new(),
        })
    }

    pub fn select(&mut self, pids: Vec<u32>, vcpu: Option<u64>) -> Result<()> {
        if vcpu.is_some() && self.entry.1.is_none() {
            return Err(oxperf_base::Error::new("this kernel's `kvm_entry` does not say which virtual CPU it is for")
                .help("leave out `--vcpu`"));
        }
        (self.pids, self.vcpu) = (pids, vcpu);
        Ok(())
    }

    pub fn add_batch(&mut self, batch: &Batch) {
        for observation in batch.items.iter().filter_map(|item| batch.observe(item)) {
            let (event, raw, origin) = (observation.item.event, observation.sample.raw, observation.sample.origin);
            if event == self.exit.0 && (self.pids.is_empty() || self.pids.contains(&origin.pid.0)) {
                let numbers = self.reason_fields.iter().map(|field| field.number(raw)).collect();
                let reason =
                    self.reasons.entry(numbers).or_insert_with_key(|numbers| reason(&self.exit.1, raw, numbers));
                self.outside.insert(origin.tid.0, (origin.time.0, reason.clone()));
            } else if event == self.entry.0
                && let Some((start, reason)) = self.outside.remove(&origin.tid.0)
                && (self.vcpu.is_none() || self.vcpu == self.entry.1.as_ref().map(|field| field.number(raw)))
            {
                self.by_reason.entry(reason).or_default().add(origin.time.0.saturating_sub(start));
            }
        }
    }
}
