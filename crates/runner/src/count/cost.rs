//! What a counting run would cost the kernel, worked out without opening anything.

use super::plan::StatPlan;
use oxperf_analysis::counts::{Cost, CostEstimate, KernelSizes};
use oxperf_base::{Machine, Result};
use oxperf_bpf::btf::Btf;
use oxperf_bpf::cgroup_counters;
use oxperf_capture::count::CounterLayout;
use oxperf_format::stat::Count;

/// `descriptor_limit` is how many the run could have open.
pub fn estimate_cost(plan: &StatPlan, machine: &Machine, descriptor_limit: u64) -> Result<CostEstimate> {
    let layout = CounterLayout::plan(&plan.config.counters, machine, None)?;
    let places = layout.places.len();
    let events = layout.kernel_event_count();
    let cgroups = layout.cgroups.len();
    let counters = layout.events_for_each_cgroup();
    let plain_counters = counters * layout.cgroup_count();
    let shared = Cost {
        kernel_events: counters,
        descriptors: counters + cgroup_counters::DESCRIPTORS,
        // One more account takes what is counted outside these cgroups.
        map_bytes: places * (cgroups + 1) * events * size_of::<Count>(),
    };
    Ok(CostEstimate {
        places,
        events,
        cgroups,
        plain: Cost { kernel_events: plain_counters, descriptors: plain_counters, map_bytes: 0 },
        shared: (cgroups > 0).then_some(shared),
        sizes: kernel_sizes(machine),
        descriptor_limit,
    })
}

fn kernel_sizes(machine: &Machine) -> Result<KernelSizes> {
    let btf = Btf::of_kernel(&machine.sys)?;
    let size = |name| btf.size_of(name).unwrap_or(0) as usize;
    Ok(KernelSizes { event: size("perf_event"), descriptor: size("file") + size("dentry") })
}
