use super::*;
use crate::testing::{assert_lines, printed};
use serde_json::json;

fn entry(class: Class, name: &str, unit: &str) -> Entry {
    Entry {
        class,
        name: name.to_owned(),
        aliases: Vec::new(),
        unit: unit.to_owned(),
        description: String::new(),
        encoding: String::new(),
        threshold: String::new(),
        scale_unit: String::new(),
    }
}

fn described() -> [Entry; 2] {
    [
        Entry {
            aliases: vec!["package".to_owned(), "socket".to_owned()],
            description: "Energy of the package".to_owned(),
            encoding: "power/event=0x2/".to_owned(),
            scale_unit: "0.5Joules".to_owned(),
            ..entry(Class::Pmu, "energy", "power")
        },
        Entry { encoding: "instructions / cycles".to_owned(), ..entry(Class::Metric, "ipc", "Summary") },
    ]
}

#[test]
fn entries_stand_under_their_unit_with_their_class() {
    let entries = [
        entry(Class::Hardware, "cycles", "cpu"),
        entry(Class::Cache, "LLC-loads", "cpu"),
        entry(Class::Pfm, "UOPS", "cpu"),
        entry(Class::Software, "faults", "software"),
        entry(Class::Tool, "user_time", "tool"),
        entry(Class::Tracepoint, "sched:sched_switch", "tracepoint"),
        entry(Class::Metric, "ipc", ""),
    ];
    assert_lines(
        &printed(|out| print_text(&entries, true, true, out)),
        &[
            "",
            "cpu:",
            "  cycles                                             [Hardware event]",
            "  LLC-loads                                          [Hardware cache event]",
            "  UOPS                                               [libpfm4 event]",
            "",
            "software:",
            "  faults                                             [Software event]",
            "",
            "tool:",
            "  user_time                                          [Tool event]",
            "",
            "tracepoint:",
            "  sched:sched_switch                                 [Tracepoint event]",
            "",
            "other metrics:",
            "  ipc                                                [Metric]",
        ],
    );
}

#[test]
fn descriptions_and_encodings_are_each_shown_only_if_wanted() {
    let text = |descriptions, details| printed(|out| print_text(&described()[..1], descriptions, details, out));
    let name = "  energy OR package OR socket                        [Kernel PMU event]";
    let description = "       [Energy of the package]";
    let encoding = "       [power/event=0x2/]";
    assert_lines(&text(false, false), &["", "power:", name]);
    assert_lines(&text(true, false), &["", "power:", name, description]);
    assert_lines(&text(false, true), &["", "power:", name, encoding]);
    assert_lines(&text(true, true), &["", "power:", name, description, encoding]);
}

#[test]
fn in_json_events_and_metrics_have_their_own_keys_and_none_is_empty() {
    assert_eq!(
        serde_json::from_str::<Value>(&printed(|out| print_json(&described(), out))).unwrap(),
        json!([
            {
                "Unit": "power",
                "EventName": "energy",
                "EventAlias": "package",
                "EventType": "Kernel PMU event",
                "Encoding": "power/event=0x2/",
                "ScaleUnit": "0.5Joules",
                "BriefDescription": "Energy of the package",
            },
            {"MetricGroup": "Summary", "MetricName": "ipc", "MetricExpr": "instructions / cycles"},
        ])
    );
}
