//! A vendor's table of events or metrics, from its text to planned metrics, and Intel's map of its tables.
#![no_main]

use oxperf_base::Machine;
use oxperf_events::metric::{Plan, Surroundings};
use oxperf_events::tables::published::first_files;
use oxperf_events::{Catalog, list};
use std::sync::LazyLock;
use tempfile::TempDir;

const FILES: [(&str, &str); 10] = [
    ("cpuinfo", "vendor_id : GenuineIntel\ncpu family : 6\nmodel : 94\nstepping : 3\n"),
    ("devices/system/cpu/online", "0"),
    ("bus/event_source/devices/cpu/type", "4"),
    ("bus/event_source/devices/cpu/format/event", "config:0-7,32-35"),
    ("bus/event_source/devices/cpu/format/umask", "config:8-15"),
    ("bus/event_source/devices/cpu/format/edge", "config:18"),
    ("bus/event_source/devices/cpu/format/any", "config:21"),
    ("bus/event_source/devices/cpu/format/inv", "config:23"),
    ("bus/event_source/devices/cpu/format/cmask", "config:24-31"),
    ("bus/event_source/devices/cpu/format/offcore_rsp", "config1:0-63"),
];

/// Both the `/proc` and the `/sys` of a Skylake.
static ROOT: LazyLock<TempDir> = LazyLock::new(|| {
    let root = tempfile::tempdir().unwrap();
    for (name, text) in FILES {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(&path, text)).unwrap();
    }
    root
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let machine = Machine { sys: ROOT.path().into(), proc: ROOT.path().into() };
    let bare = Catalog::new(machine.clone());
    for file in first_files(bare.processor()) {
        file.named_in(&String::from_utf8_lossy(data), bare.processor());
    }
    let path = ROOT.path().join("table.json");
    std::fs::write(&path, data).unwrap();
    let Ok(catalog) = Catalog::with_files(machine, &[path]) else { return };
    for event in list::named_events(&catalog).iter().rev().take(16) {
        _ = catalog.parse(&event.name);
    }
    let surroundings = Surroundings { is_cpu_target: true, is_core_wide: false, can_count: &|_| Ok(true) };
    let mut plan = Plan::new(&catalog, surroundings);
    plan.has_thresholds = true;
    for metric in list::metrics(&catalog) {
        _ = plan.add(&metric.name);
    }
    _ = plan.add_topdown(Some(3));
    plan.metrics.iter().for_each(|metric| _ = metric.expression.evaluate(&|_| 1.0));
});
