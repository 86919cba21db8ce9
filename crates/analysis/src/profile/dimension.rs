//! What samples can be told apart by, besides their event, thread and stack.

use crate::feed::{Batch, Observation};
use crate::module::Detail;
use crate::stack::{Mode, Resolver};
use oxperf_format::attr::SampleType;
use oxperf_format::branch::Branch;
use oxperf_format::memory::Aspect;
use oxperf_format::tracepoint::Format;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dimension {
    Cpu,
    Time,
    Cgroup,
    Parallelism,
    /// A tracepoint's data, as it prints.
    Trace,
    /// One field of a tracepoint.
    Field(String),
    BranchSource,
    BranchTarget,
    BranchCycles,
    Mispredicted,
    Weight,
    InstructionLatency,
    DataAddress,
    Memory(Aspect),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Value {
    Number(u64),
    Text(Arc<str>),
    /// A site while samples are collected, and its frame in a finished profile.
    Code(u32),
}

/// What a value is taken from.
pub(super) struct Subject<'a> {
    pub observation: &'a Observation<'a>,
    pub batch: &'a Batch,
    pub branch: Option<Branch>,
    pub format: Option<&'a Format>,
}

impl Observation<'_> {
    /// The cost of a memory access. The upper half of a structured weight holds other latencies.
    pub fn weight(&self) -> u64 {
        if self.event.attr.samples(SampleType::WEIGHT_STRUCT) {
            self.sample.weight & 0xffff_ffff
        } else {
            self.sample.weight
        }
    }

    pub fn instruction_latency(&self) -> u64 {
        if self.event.attr.samples(SampleType::WEIGHT_STRUCT) { self.sample.weight >> 32 & 0xffff } else { 0 }
    }

    /// Appends a tracepoint's data as the kernel would print it.
    pub fn print_trace(&self, format: &Format, resolver: &mut Resolver, detail: Detail, out: &mut Vec<u8>) {
        let mut symbol = |address| {
            let site = resolver.site(self.task, Mode::Kernel, address, false, 0);
            let site = resolver.sites().get(site);
            site.naming(detail)
                .symbol
                .as_ref()
                .map(|symbol| (symbol.name.clone(), site.offset.wrapping_sub(symbol.start.0)))
        };
        // A tracepoint that is only read with its group has no record.
        if !self.sample.raw.is_empty() {
            format.print(self.sample.raw, &mut symbol, out);
        }
    }
}

impl Dimension {
    pub(super) fn value(&self, subject: &Subject, resolver: &mut Resolver, detail: Detail) -> Value {
        let Subject { observation, batch, branch, format } = *subject;
        let (sample, task) = (&observation.sample, observation.task);
        let mut code = |address| {
            Value::Code(resolver.site(task, Mode::of_address(address, task), address, false, sample.origin.time.0))
        };
        let text = |text: &str| Value::Text(text.into());
        match (self, branch, format) {
            (Self::Cpu, ..) => Value::Number(sample.origin.cpu.0.into()),
            (Self::Time, ..) => Value::Number(sample.origin.time.0),
            (Self::Cgroup, ..) if sample.cgroup != 0 => {
                batch.cgroups.get(&sample.cgroup).cloned().map_or_else(|| text("unknown"), Value::Text)
            }
            (Self::Parallelism, ..) => Value::Number(observation.item.parallelism.into()),
            (Self::Trace, _, Some(format)) => {
                let mut printed = Vec::new();
                observation.print_trace(format, resolver, detail, &mut printed);
                text(&String::from_utf8_lossy(&printed))
            }
            (Self::Field(name), _, Some(format)) => {
                format.field(name).map_or_else(|| text("N/A"), |field| text(&field.display(sample.raw)))
            }
            (Self::BranchSource, Some(branch), _) => code(branch.from.0),
            (Self::BranchTarget, Some(branch), _) => code(branch.to.0),
            (Self::BranchCycles, Some(branch), _) => {
                if branch.cycles() == 0 {
                    text("-")
                } else {
                    Value::Number(branch.cycles().into())
                }
            }
            (Self::Mispredicted, Some(branch), _) => {
                text(branch.is_mispredicted().map_or("N/A", |is_wrong| if is_wrong { "Y" } else { "N" }))
            }
            (Self::Weight, ..) => Value::Number(observation.weight()),
            (Self::InstructionLatency, ..) => Value::Number(observation.instruction_latency()),
            (Self::DataAddress, ..) => code(sample.addr.0),
            (Self::Memory(aspect), ..) => text(&aspect.describe(sample.data_src)),
            _ => text("N/A"),
        }
    }
}
