//! What counting would cost the kernel.

use oxperf_base::Result;

/// What one way to count needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    /// The events that are opened.
    pub kernel_events: usize,
    /// Theirs, and those of BPF's maps and programs.
    pub descriptors: usize,
    /// The size of those maps.
    pub map_bytes: usize,
}

/// What the kernel keeps for each event, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct KernelSizes {
    /// For the event itself.
    pub event: usize,
    /// For its descriptor.
    pub descriptor: usize,
}

/// What a run would need, each way that it could be done.
#[derive(Clone, Debug)]
pub struct CostEstimate {
    /// The CPUs or threads that it counts on.
    pub places: usize,
    /// Its events, other than the times that we measure ourselves.
    pub events: usize,
    /// The cgroups for each of which they are counted, or 0.
    pub cgroups: usize,
    /// With a counter for each place, event and cgroup.
    pub plain: Cost,
    /// With counters that the cgroups share, if there are any.
    pub shared: Option<Cost>,
    /// Or why the kernel does not tell them.
    pub sizes: Result<KernelSizes>,
    /// How many descriptors the run could have open.
    pub descriptor_limit: u64,
}

impl CostEstimate {
    /// The kernel's memory in bytes, if its sizes are known.
    pub fn memory(&self, cost: &Cost) -> Option<usize> {
        let sizes = self.sizes.as_ref().ok()?;
        Some(cost.kernel_events * (sizes.event + sizes.descriptor) + cost.map_bytes)
    }
}
