//! The exits of virtual machines: from leaving the guest to entering it again, by reason.

use super::Durations;
use super::tracepoints::{Tracepoint, Tracepoints};
use crate::Analysis;
use crate::feed::Batch;
use foldhash::HashMap;
use oxperf_base::{Error, Nanos, Pid, Result, Tid};
use oxperf_format::sample::Sample;
use oxperf_format::tracepoint::{Field, Format};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A thread that has left its guest.
struct Exit {
    time: Nanos,
    reason: Arc<str>,
}

/// How long the host took to handle each kind of exit.
pub struct Exits {
    exit: Tracepoint<0>,
    /// Those of the exit's fields that make up its reason.
    reason_fields: Vec<Field>,
    entry: Tracepoint<0>,
    /// By the values of those fields.
    reasons: HashMap<Vec<u64>, Arc<str>>,
    outside: HashMap<Tid, Exit>,
    /// The machines to count; empty for all.
    pub pids: Vec<Pid>,
    /// The one virtual CPU to count.
    pub vcpu: Option<u64>,
    /// The exits that have ended so far.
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
    /// Fails if the recording does not have the events.
    pub fn new(analysis: &Analysis) -> Result<Self> {
        let tracepoints = Tracepoints::of(analysis);
        let exit = tracepoints.require("kvm:kvm_exit", [], "kvm stat record")?;
        let entry = tracepoints.require("kvm:kvm_entry", [], "kvm stat record")?;
        let names = ["exit_reason", "isa", "ret", "esr_ec"];
        Ok(Self {
            reason_fields: names.iter().filter_map(|name| exit.format.field(name).cloned()).collect(),
            exit,
            entry,
            reasons: HashMap::default(),
            outside: HashMap::default(),
            pids: Vec::new(),
            vcpu: None,
            by_reason: BTreeMap::new(),
        })
    }

    /// Counts only some machines, or one virtual CPU of each.
    pub fn select(&mut self, pids: Vec<Pid>, vcpu: Option<u64>) -> Result<()> {
        if vcpu.is_some() && self.entry.format.field("vcpu_id").is_none() {
            return Err(Error::new("this kernel's `kvm_entry` does not say which virtual CPU it is for")
                .help("leave out `--vcpu`"));
        }
        self.pids = pids;
        self.vcpu = vcpu;
        Ok(())
    }

    /// Takes in a whole recording.
    pub fn add_recording(&mut self, analysis: &Analysis) -> Result<()> {
        analysis.run_sequentially(|_, batch| {
            self.add_batch(batch);
            Ok(())
        })
    }

    /// Batches must come in their order.
    pub fn add_batch(&mut self, batch: &Batch) {
        let vcpu_field = self.entry.format.field("vcpu_id");
        for observation in batch.observations() {
            let event = observation.item.event;
            let Sample { raw, origin, .. } = observation.sample;
            if event == self.exit.event && (self.pids.is_empty() || self.pids.contains(&origin.pid)) {
                let numbers = self.reason_fields.iter().map(|field| field.number(raw)).collect();
                let reason =
                    self.reasons.entry(numbers).or_insert_with_key(|numbers| reason(&self.exit.format, raw, numbers));
                self.outside.insert(origin.tid, Exit { time: origin.time, reason: reason.clone() });
            } else if event == self.entry.event
                && let Some(exit) = self.outside.remove(&origin.tid)
                && (self.vcpu.is_none() || self.vcpu == vcpu_field.map(|field| field.number(raw)))
            {
                self.by_reason.entry(exit.reason).or_default().add(origin.time - exit.time);
            }
        }
    }
}

#[cfg(test)]
mod tests;
