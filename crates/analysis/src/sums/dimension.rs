//! What samples can be told apart by, besides their event, thread and stack.

use crate::code::Detail;
use crate::feed::{Batch, Observation};
use crate::stacks::{Resolver, SiteId};
use oxperf_format::branch::Branch;
use oxperf_format::memory::Aspect;
use oxperf_format::tracepoint::Format;
use std::sync::Arc;

/// A property of samples that a profile can keep.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dimension {
    /// The CPU that it was taken on.
    Cpu,
    /// Its time in nanoseconds, which keeps nearly all samples apart.
    Time,
    /// The path of its thread's cgroup.
    Cgroup,
    /// How many threads were running.
    Parallelism,
    /// A tracepoint's data, as it prints.
    Trace,
    /// One field of a tracepoint.
    Field(String),
    /// The code that a branch left.
    BranchSource,
    /// The code that a branch went to.
    BranchTarget,
    /// The cycles since the branch before.
    BranchCycles,
    /// Whether a branch was mispredicted.
    Mispredicted,
    /// The cost of a memory access.
    Weight,
    /// The cycles that its instruction took.
    InstructionLatency,
    /// The data that was accessed.
    DataAddress,
    /// Something about how that data was found.
    Memory(Aspect),
}

/// What a sample has for one dimension.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Value<Code> {
    /// Ordered by size.
    Number(u64),
    /// As it is shown.
    Text(Arc<str>),
    /// A place in a module, which has names of its own.
    Code(Code),
}

/// What values are taken from.
pub(super) struct SampleParts<'a> {
    pub observation: &'a Observation<'a>,
    pub batch: &'a Batch,
    /// Where each branch counts apart: the one at hand.
    pub branch: Option<Branch>,
    /// For a tracepoint.
    pub format: Option<&'a Format>,
}

impl Dimension {
    pub(super) fn value(&self, parts: &SampleParts, resolver: &mut Resolver, detail: Detail) -> Value<SiteId> {
        self.value_if_any(parts, resolver, detail).unwrap_or_else(|| Value::Text("N/A".into()))
    }

    fn value_if_any(&self, parts: &SampleParts, resolver: &mut Resolver, detail: Detail) -> Option<Value<SiteId>> {
        let SampleParts { observation, batch, branch, format } = *parts;
        let sample = &observation.sample;
        let mut code = |address| Value::Code(resolver.locate(observation, address).site);
        let text = |text: &str| Value::Text(text.into());
        Some(match self {
            Self::Cpu => Value::Number(sample.origin.cpu.0.into()),
            Self::Time => Value::Number(sample.origin.time.0),
            Self::Cgroup if sample.cgroup == 0 => return None,
            Self::Cgroup => batch.cgroups.get(&sample.cgroup).cloned().map_or_else(|| text("unknown"), Value::Text),
            Self::Parallelism => Value::Number(observation.item.parallelism.into()),
            Self::Trace => {
                let mut printed = Vec::new();
                resolver.print_trace(observation, format?, detail, &mut printed);
                text(&String::from_utf8_lossy(&printed))
            }
            Self::Field(name) => text(&format?.field(name)?.display(sample.raw)),
            Self::BranchSource => code(branch?.from),
            Self::BranchTarget => code(branch?.to),
            Self::BranchCycles => match branch?.cycles() {
                0 => text("-"),
                cycles => Value::Number(cycles.into()),
            },
            Self::Mispredicted => text(if branch?.is_mispredicted()? { "Y" } else { "N" }),
            Self::Weight => Value::Number(observation.weight()),
            Self::InstructionLatency => Value::Number(observation.instruction_latency()),
            Self::DataAddress => code(sample.addr),
            Self::Memory(aspect) => text(&aspect.describe(sample.data_src)),
        })
    }
}
