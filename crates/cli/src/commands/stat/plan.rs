//! Works out from the flags which events to count, and how they make up the lines and metrics that are shown.

use super::Flags;
use crate::invocation::Invocation;
use crate::shared::events::require_cpus;
use oxperf_base::{Error, Result};
use oxperf_capture::cgroup::Selector;
use oxperf_capture::count::{Config, Layout};
use oxperf_capture::diagnosis;
use oxperf_events::metric::{Plan, PlannedMetric};
use oxperf_events::{Catalog, EventGroup, EventSpec};
use oxperf_format::attr::{Attr, AttrFlags, pmu_type};
use oxperf_format::stat::Aggregation;
use oxperf_views::stat::{Entry, Stat};

pub struct Planned {
    pub config: Config,
    metrics: Vec<PlannedMetric>,
    /// The events behind each name that metrics use, counting through all groups.
    inputs: Vec<Vec<usize>>,
    /// The events before this one were named by the user.
    own_events: usize,
    is_default: bool,
}

fn is_same(a: &EventSpec, b: &EventSpec) -> bool {
    (a.attr, &a.cgroup, &a.filters) == (b.attr, &b.cgroup, &b.filters)
}

fn metric_plan<'a>(flags: &Flags, catalog: &'a Catalog, is_cpu_target: bool, is_default: bool) -> Result<Plan<'a>> {
    let (mut plan, mut usual) = (Plan::new(catalog, is_cpu_target), Plan::new(catalog, is_cpu_target));
    flags.metrics.iter().try_for_each(|name| plan.add(name))?;
    let groups = ["Default", "Default2", "Default3", "Default4"];
    groups[usize::from(!is_default)..=usize::from(flags.detailed.min(3))]
        .iter()
        .try_for_each(|group| usual.add(group))?;
    let opens = |spec: &EventSpec| {
        spec.attr.pmu_type == pmu_type::SOFTWARE
            || spec.tool().is_some()
            || diagnosis::try_event(Attr { flags: AttrFlags::USER_ONLY, ..spec.attr }).is_ok()
    };
    let is_countable: Vec<bool> = usual
        .events
        .iter()
        .map(|name| catalog.parse(name).is_ok_and(|groups| groups.iter().any(|group| opens(group.leader()))))
        .collect();
    // Of what this machine cannot count, one line stays to show that it was tried.
    let is_shown = |metric: &&PlannedMetric| {
        metric.name == "cycles_frequency" || metric.events.iter().all(|event| is_countable[*event])
    };
    usual.metrics.iter().filter(is_shown).try_for_each(|metric| plan.add(&metric.name))?;
    Ok(plan)
}

impl Planned {
    pub fn new(flags: &Flags, catalog: &Catalog, invocation: &Invocation) -> Result<Self> {
        let target = flags.target.target(&catalog.machine)?;
        match flags.form.aggregation() {
            Some(Aggregation::Thread) if flags.target.pid.is_empty() && flags.target.tid.is_empty() => {
                return Err(Error::new("`--per-thread` works on threads that are running already")
                    .help("give `-p PID` or `-t TID`"));
            }
            Some(Aggregation::Thread) | None => {}
            Some(_) => require_cpus(&target, "-A and --per-*")?,
        }
        flags.for_each_cgroup.iter().try_for_each(|_| require_cpus(&target, "--for-each-cgroup"))?;
        let mut groups = flags.events.groups(invocation, catalog, &target, None)?;
        let specs = |groups: &[EventGroup]| groups.iter().flat_map(|group| group.members.clone()).collect::<Vec<_>>();
        if let Some(spec) = specs(&groups).iter().find(|spec| !spec.filters.is_empty() && spec.tracepoint.is_none()) {
            return Err(Error::new(format!("a filter on `{}` acts on samples, and `stat` takes none", spec.name))
                .help("use `record`; in `stat` only tracepoints take filters"));
        }
        let (own_events, is_default) =
            (specs(&groups).len(), groups.is_empty() && flags.metrics.is_empty() && !flags.null);
        let plan = metric_plan(flags, catalog, target.is_cpus(), is_default)?;
        if flags.metric_only && plan.metrics.is_empty() {
            return Err(
                Error::new("`--metric-only` has no metrics to show").help("name some with `-M`, or leave out `-e`")
            );
        }
        // Each metric is shown beside its first event, so those come first.
        let is_hardware = |group: &EventGroup| {
            matches!(group.leader().attr.pmu_type, pmu_type::HARDWARE | pmu_type::HW_CACHE | pmu_type::RAW)
        };
        for is_first_pass in [true, false] {
            for metric in &plan.metrics {
                let mut together = Vec::new();
                for (position, name) in metric.events.iter().map(|event| &plan.events[*event]).enumerate() {
                    let parsed = catalog.parse(name)?;
                    let is_known = specs(&groups).iter().any(|spec| is_same(spec, parsed[0].leader()));
                    match (is_known, is_hardware(&parsed[0]) && !flags.metric_no_group) {
                        (false, true) => together.push(&**name),
                        (false, false) if position == 0 || !is_first_pass => groups.extend(parsed),
                        _ => {}
                    }
                }
                groups.extend(if together.is_empty() {
                    Vec::new()
                } else {
                    catalog.parse(&format!("{{{}}}:W", together.join(",")))?
                });
            }
        }
        let all = specs(&groups);
        let events_of = |name: &String| {
            Ok(specs(&catalog.parse(name)?)
                .iter()
                .filter_map(|wanted| all.iter().position(|spec| is_same(spec, wanted)))
                .collect())
        };
        let inputs = plan.events.iter().map(events_of).collect::<Result<_>>()?;
        for spec in groups
            .iter_mut()
            .flat_map(|group| &mut group.members)
            .filter(|spec| !spec.has_levels && (flags.all_user || flags.all_kernel))
        {
            spec.attr.set(if flags.all_user { AttrFlags::EXCLUDE_KERNEL } else { AttrFlags::EXCLUDE_USER }, true);
            spec.has_levels = true;
        }
        let config = Config {
            inherits: !flags.no_inherit,
            cgroups: flags.for_each_cgroup.as_deref().map(Selector::parse).transpose()?,
            shares_counters: flags.bpf_counters,
            schedule: flags.control.schedule()?,
            is_controlled: flags.control.control.is_some(),
            ..Config::new(groups, target)
        };
        Ok(Self { config, metrics: plan.metrics, inputs, own_events, is_default })
    }

    /// `layout` has the events as the kernel took them.
    pub fn view(&self, flags: &Flags, layout: &Layout) -> Stat {
        let (mut entries, mut entry_of_event) = (Vec::<Entry>::new(), Vec::new());
        for (event, spec) in layout.events.iter().enumerate() {
            let name = if flags.hybrid_merge {
                oxperf_format::naming::without_core_pmu(&spec.name)
            } else {
                spec.name.clone()
            };
            let is_other_half = |entry: &Entry| {
                let pmu = |spec: &EventSpec| (spec.attr.pmu_type, spec.attr.config >> 32);
                entry.name == name
                    && entry.cgroup == spec.cgroup
                    && entry.events.iter().all(|other| pmu(&layout.events[*other]) != pmu(spec))
            };
            let index = entries.iter().position(is_other_half).filter(|_| spec.cpus.is_some()).unwrap_or(entries.len());
            if index == entries.len() {
                let (is_tool, cgroup) = (spec.tool().is_some(), spec.cgroup.clone());
                let is_hidden = is_tool && self.is_default && event >= self.own_events;
                entries.push(Entry {
                    name,
                    unit: spec.unit.clone(),
                    scale: spec.scale,
                    is_tool,
                    is_hidden,
                    cgroup,
                    ..Entry::default()
                });
            }
            entries[index].events.push(event);
            entries[index].is_supported |= layout.is_supported[event];
            entry_of_event.push(index);
        }
        let entries_of = |events: &Vec<usize>| {
            events
                .iter()
                .map(|event| entry_of_event[*event])
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect()
        };
        let metric_inputs: Vec<Vec<usize>> = self.inputs.iter().map(entries_of).collect();
        for (index, metric) in self.metrics.iter().enumerate() {
            let candidates = metric.events.iter().filter_map(|input| metric_inputs[*input].first().copied());
            let host = candidates.chain(0..entries.len().min(1)).filter(|entry| !entries[*entry].is_hidden).enumerate();
            // The first of its events that has no metric yet, or else the first.
            let host = host.min_by_key(|(position, entry)| {
                (*position >= metric.events.len(), !entries[*entry].metrics.is_empty(), *position)
            });
            host.inspect(|(_, entry)| entries[*entry].metrics.push(index));
        }
        Stat {
            entries,
            metrics: self.metrics.clone(),
            metric_inputs,
            is_metric_only: flags.metric_only,
            marks_summary: !flags.no_csv_summary,
            ..flags.form.view()
        }
    }
}
