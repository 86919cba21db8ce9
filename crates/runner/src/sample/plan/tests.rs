use super::*;
use crate::selection::{EventSelection, SelectionStep};
use oxperf_base::Machine;
use oxperf_capture::target::Target;

fn plan(request: SamplingRequest) -> SampleConfig {
    request.plan(&Catalog::new(Machine::running())).unwrap().config
}

fn names(config: &SampleConfig) -> Vec<&str> {
    config.specs().map(|spec| &*spec.name).collect()
}

fn of_workload(events: &str) -> SamplingRequest<'static> {
    let events = if events.is_empty() { EventSelection::default() } else { EventSelection::of(events) };
    SamplingRequest { events, ..SamplingRequest::new(Target::Workload) }
}

#[test]
fn named_events_replace_the_default_unless_it_is_kept() {
    let defaults = SamplingDefaults { event: Some("faults"), ..SamplingDefaults::default() };
    assert_eq!(names(&plan(SamplingRequest { defaults, ..of_workload("") })), ["faults"]);
    assert_eq!(names(&plan(SamplingRequest { defaults, ..of_workload("cs") })), ["cs"]);
    let defaults = SamplingDefaults { keeps_event: true, ..defaults };
    assert_eq!(names(&plan(SamplingRequest { defaults, ..of_workload("") })), ["faults"]);
    assert_eq!(names(&plan(SamplingRequest { defaults, ..of_workload("cs") })), ["faults", "cs"]);
}

#[test]
fn the_default_frequency_is_lower_where_samples_are_unwound() {
    assert_eq!(plan(of_workload("cs")).default_frequency, 4000);
    let unwound = SamplingRequest { call_graph: Some(CallGraph::AUTO), ..of_workload("cs") };
    assert_eq!(plan(unwound.clone()).default_frequency, 999);
    let defaults = SamplingDefaults { frequency: Some(19), ..SamplingDefaults::default() };
    assert_eq!(plan(SamplingRequest { defaults, ..unwound }).default_frequency, 19);
}

#[test]
fn waits_are_sampled_once_with_stacks_and_switch_records() {
    let with = |waits, events| plan(SamplingRequest { waits, ..of_workload(events) });
    assert_eq!(names(&with(Waits::BesideRunning, "")), ["cpu-clock", BLOCKED_EVENT]);
    assert_eq!(names(&with(Waits::Alone, "faults")), ["faults", BLOCKED_EVENT]);
    let alone = with(Waits::Alone, "");
    assert_eq!(names(&alone), [BLOCKED_EVENT]);
    assert!(alone.unwinds_while_recording() && alone.tracking_flags.contains(AttrFlags::CONTEXT_SWITCH));
}

#[test]
fn only_filters_about_the_task_choose_among_the_waits() {
    let steps = ["pid == 5", "period > 9"].map(|text| SelectionStep::Filter(text.to_owned()));
    let events = EventSelection { steps: steps.into() };
    let config = plan(SamplingRequest { events, user: Some(1000), waits: Waits::BesideRunning, ..of_workload("") });
    let filters: Vec<_> = config.specs().map(|spec| spec.filters.join("; ")).collect();
    assert_eq!(filters, ["pid == 5; period > 9; task_uid == 1000", "pid == 5; task_uid == 1000"]);
    assert!(config.target.is_cpus());
}
