use super::*;
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type};
use oxperf_format::metadata::Event;

fn recording_with(fields: SampleType) -> Metadata {
    let mut attr = Attr::new(pmu_type::SOFTWARE, 0);
    attr.sample_type = fields;
    attr.set(AttrFlags::CONTEXT_SWITCH, true);
    let mut metadata = Metadata::default();
    metadata.add_event(Event { name: "cpu-clock".to_owned(), attr, ids: Vec::new() });
    metadata
}

fn plan(options: ReportOptions) -> ReportPlan {
    options.plan(&recording_with(SampleType::CALLCHAIN)).unwrap()
}

fn listing(sort: Option<&str>, fields: Option<&str>) -> ReportOptions {
    ReportOptions { sort: sort.map(str::to_owned), fields: fields.map(str::to_owned), ..ReportOptions::default() }
}

fn columns(list: &str) -> Vec<Column> {
    Column::parse_list(list, &[]).unwrap()
}

#[test]
fn columns_and_order_follow_from_the_sort_keys_and_the_fields() {
    for (sort, fields, shown, order) in [
        (None, None, "overhead_children,overhead,comm,dso,sym", ""),
        (Some("+cpu"), Some("+period,pid"), "overhead_children,overhead,period,comm,dso,sym,cpu,pid", ""),
        (Some("sample,sym"), None, "overhead_children,overhead,sample,sym", "sample,sym"),
        (None, Some("sym,sample"), "sym,sample", "sym,sample"),
        (Some("dso,sym"), Some("sym,sample"), "sym,sample,dso", "dso,sym"),
    ] {
        let report = plan(listing(sort, fields)).report;
        assert_eq!((&report.columns, &report.order), (&columns(shown), &columns(order)), "{sort:?} {fields:?}");
        assert_eq!(report.grouping.children, shown.contains("children"));
    }
}

#[test]
fn latency_comes_first_and_needs_the_parallelism() {
    let planned = plan(ReportOptions { by_latency: true, children: Some(false), ..listing(Some("sym"), None) });
    assert_eq!((planned.report.columns, planned.report.order), (columns("latency,overhead,sym"), columns("latency")));
    assert_eq!(planned.request.dimensions, [Dimension::Parallelism]);
}

#[test]
fn a_column_that_the_selection_makes_constant_is_hidden_unless_it_is_the_only_one() {
    let selection = Selection { comms: vec!["app".to_owned()], ..Selection::default() };
    let shown = |keys| plan(ReportOptions { selection: selection.clone(), ..listing(None, Some(keys)) }).report.columns;
    assert_eq!([shown("comm,sym"), shown("comm")], [columns("sym"), columns("comm")]);
}

#[test]
fn a_style_overrides_the_percent_limit_and_the_inversion() {
    let graph = |style: &str| {
        let graph_styles = vec![style.to_owned()];
        let options =
            ReportOptions { graph_styles, percent_limit: Some(7.0), is_inverted: true, ..listing(None, None) };
        let graph = plan(options).report.graph;
        (graph.threshold, graph.order)
    };
    assert_eq!([graph("flat"), graph("2,callee")], [(7.0, Some(Order::Caller)), (2.0, Some(Order::Callee))]);
}

#[test]
fn stacks_and_lines_are_collected_only_where_they_are_shown() {
    let graph_styles = vec!["none".to_owned()];
    let options = ReportOptions { graph_styles, inlines: true, ..listing(Some("srcline"), None) };
    assert_eq!(plan(options.clone()).request.detail, Detail { inlines: true, lines: true });
    let request = plan(ReportOptions { children: Some(false), sort: None, ..options }).request;
    assert_eq!((request.stacks, request.detail), (false, Detail::default()));
}

#[test]
fn what_the_recording_lacks_is_refused() {
    let cause = |options: ReportOptions| options.plan(&recording_with(SampleType::IP)).err().unwrap().to_string();
    assert!(cause(listing(Some("cgroup"), None)).starts_with("this report needs cgroups"));
    let of_branches = ReportOptions { weighting: Some(Weighting::Branches), ..ReportOptions::default() };
    assert!(cause(of_branches).starts_with("the samples have no branches"));
}
