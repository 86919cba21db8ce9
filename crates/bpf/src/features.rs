//! What this kernel lets programs do. Each answer comes from the planning and the programs of the feature itself, of
//! which none is attached.

use crate::cgroup_counters::{Divider, Reading};
use crate::filter::{Compiler, Filter, Subject};
use crate::kernel::Kernel;
use crate::latency::{Edge, Latency, Trigger};
use crate::locks::kinds::Types;
use crate::locks::{contention, holds};
use crate::observed::ObservedTasks;
use oxperf_base::{Error, Result};
use oxperf_format::attr::{Attr, SampleType, pmu_type, software};
use oxperf_format::histogram::{Buckets, Scale};
use oxperf_format::tracepoint::Format;

/// A feature, and how it works here or why it does not.
pub type Finding = (&'static str, Result<String>);

/// Each with a filter that stands for it.
const LOCK_FILTERS: [(&str, &str); 12] = [
    ("lock_held(mmap_lock:W)", "lock_held(mmap_lock:W)"),
    ("lock_held(mmap_lock:R)", "lock_held(mmap_lock:R)"),
    ("lock_held(siglock)", "lock_held(siglock)"),
    ("lock_held(rq_lock)", "lock_held(rq_lock)"),
    ("lock_held(zone_lock)", "lock_held(zone_lock)"),
    ("lock_held(mutex)", "lock_held(mutex)"),
    ("lock_held(spinlock)", "lock_held(spinlock)"),
    ("lock_held(rwlock)", "lock_held(rwlock)"),
    ("lock_held(rcu:R)", "lock_held(rcu:R)"),
    ("lock_held(&CACHE)", "lock_held(&sighand_cache)"),
    ("lock_waiting(rwsem)", "lock_waiting(rwsem)"),
    ("lock_waiting(spinlock)", "lock_waiting(spinlock)"),
];

/// Loads a filter, and gives how its locks would be followed.
fn try_filter(compiler: &mut Compiler, text: &str, format: Option<&Format>) -> Result<String> {
    let attr = Attr { sample_type: SampleType::CODE_PAGE_SIZE, ..Attr::new(pmu_type::SOFTWARE, software::CPU_CLOCK) };
    let subject = Subject { attr: &attr, format, cgroup_id: &|_| Ok(1) };
    let filter = Filter::parse(&[text.to_owned()], subject)?;
    compiler.tracker = Default::default();
    let resolved = compiler.resolve(&filter, subject)?;
    compiler.install(&resolved, &ObservedTasks::default())?;
    let described = compiler.tracker.describe();
    let method = described.first().and_then(|line| line.split_once(": ")).map(|(_, method)| method);
    Ok(method.unwrap_or("can be loaded").to_owned())
}

fn try_latency(kernel: &Kernel, trigger: Trigger) -> Result<()> {
    let observed = ObservedTasks::default();
    let buckets = Buckets { unit: 1, scale: Scale::Doubling, count: 2 };
    Latency::new(kernel, &observed, buckets, None)?.program_for(Edge::End, trigger).map(drop)
}

fn try_holds(kernel: &Kernel, types: &[String]) -> Result<String> {
    let plan = holds::Plan::new(kernel, &Types::parse(types)?, &[])?;
    Ok(plan.caveats.into_iter().next().unwrap_or_else(|| "from hooks on the locks' functions".to_owned()))
}

/// What `stat --bpf-counters` can do.
pub fn of_cgroups(kernel: Kernel) -> [Finding; 2] {
    let reading = Divider::probe(kernel);
    let scaling = match &reading {
        Ok(Reading::WithTimes) => Ok("a multiplexed count is scaled by each cgroup's own times".to_owned()),
        Ok(Reading::Bare) => Err(Error::new(
            "this kernel lacks the helper bpf_perf_event_read_value, so a multiplexed count is scaled by its whole \
             CPU's times",
        )
        .help("count no more events than there are counters, or leave out `--bpf-counters`")),
        Err(error) => Err(error.clone()),
    };
    [("--bpf-counters", reading.map(|_| "can be loaded".to_owned())), ("scaling by cgroup", scaling)]
}

/// Which terms and locks a filter can ask about.
pub fn of_filters(kernel: Kernel) -> Vec<Finding> {
    let mut compiler = Compiler::new(kernel);
    let tracepoint = Format::parse("sched", b"name: any\nID: 1\nfield:int number; offset:8; size:4; signed:1;", false);
    let mut findings = vec![
        ("sample filters", try_filter(&mut compiler, "period > 1, uid == 0", None)),
        ("tracepoint filters", try_filter(&mut compiler, "uid == 0", tracepoint.as_ref())),
        ("filters on page sizes", try_filter(&mut compiler, "code_pgsz > 4096", None)),
    ];
    for (feature, text) in LOCK_FILTERS {
        findings.push((feature, try_filter(&mut compiler, text, None)));
    }
    findings
}

/// `has_kprobes` is whether the kernel has the PMU for them.
pub fn of_timing(kernel: &Kernel, has_kprobes: bool) -> [Finding; 5] {
    let waits = contention::Plan::new(kernel, &Types::default()).map(|plan| {
        let method =
            if plan.uses_tracepoints() { "from the contention tracepoints" } else { "from hooks on the slow paths" };
        plan.caveat().map_or(method.to_owned(), |caveat| format!("{method}; {caveat}"))
    });
    let functions = match Latency::check_hooks(kernel) {
        Ok(()) => Ok("from hooks on the function".to_owned()),
        Err(_) if has_kprobes => {
            try_latency(kernel, Trigger::Probe).map(|()| "from a kprobe and a kretprobe".to_owned())
        }
        Err(error) => Err(error),
    };
    [
        ("lock contention -b", waits),
        ("lock hold", try_holds(kernel, &[])),
        ("lock hold -Y spinlock", try_holds(kernel, &["spinlock".to_owned()])),
        ("ftrace latency -e", try_latency(kernel, Trigger::Tracepoint(&[])).map(|()| "can be loaded".to_owned())),
        ("ftrace latency -T", functions),
    ]
}
