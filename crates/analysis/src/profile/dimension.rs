//! What samples can be told apart by, besides their event, thread and stack.

use crate::feed::{Batch, Observation};
use crate::stack::Resolver;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dimension {
    Cpu,
    Time,
    Cgroup,
    Parallelism,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Value {
    Number(u64),
    Text(Arc<str>),
    /// A site while samples are collected, and its frame in a finished profile.
    Code(u32),
}

impl Dimension {
    pub(super) fn value(&self, observation: &Observation, batch: &Batch, _resolver: &mut Resolver) -> Value {
        let sample = &observation.sample;
        match self {
            Self::Cpu => Value::Number(sample.origin.cpu.into()),
            Self::Time => Value::Number(sample.origin.time),
            Self::Cgroup => Value::Text(batch.cgroups.get(&sample.cgroup).cloned().unwrap_or_else(|| if sample.cgroup == 0 { "N/A" } else { "unknown" }.into())),
            Self::Parallelism => Value::Number(observation.item.parallelism.into()),
        }
    }
}
