//! Events on a machine with two kinds of core and two memory controllers, as its sysfs would describe it.

use oxperf_base::Machine;
use oxperf_events::{Catalog, EventSpec};
use oxperf_format::attr::{AttrFlags, pmu_type};

const FILES: &str = "
    cpu_core/type=4 cpu_core/cpus=0-3 cpu_core/format/event=config:0-7,32-35 cpu_core/format/umask=config:8-15 cpu_core/format/ldlat=config1:0-15
    cpu_core/events/mem-loads=event=0xcd,umask=1,ldlat=3 cpu_atom/type=8 cpu_atom/cpus=4-7 cpu_atom/format/event=config:0-7
    uncore_imc_0/type=20 uncore_imc_0/cpumask=0 uncore_imc_0/format/event=config:0-7 uncore_imc_0/events/reads=event=4
    uncore_imc_0/events/reads.unit=MiB uncore_imc_0/events/reads.scale=6.25e-5
    uncore_imc_1/type=21 uncore_imc_1/cpumask=4 uncore_imc_1/format/event=config:0-7 uncore_imc_1/events/reads=event=4";

/// The groups, each as its members.
fn parse(text: &str) -> Result<Vec<Vec<EventSpec>>, String> {
    let root = tempfile::tempdir().unwrap();
    for (name, contents) in FILES.split_whitespace().filter_map(|file| file.split_once('=')) {
        let path = root.path().join("bus/event_source/devices").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, contents)).unwrap();
    }
    let vendor = root.path().join("events.json");
    std::fs::write(&vendor, r#"[{"EventName": "L2.MISS", "EventCode": "0x24", "UMask": "0x3f", "Unit": "cpu_core"}]"#)
        .unwrap();
    let catalog =
        Catalog::with_files(Machine { sys: root.path().into(), proc: root.path().into() }, &[vendor]).unwrap();
    catalog
        .parse(text)
        .map(|groups| groups.into_iter().map(|group| group.members).collect())
        .map_err(|error| error.to_string())
}

#[test]
fn a_generic_group_becomes_one_for_each_kind_of_core() {
    let groups = parse("{cycles,instructions}:u").unwrap();
    let mut described: Vec<_> = groups
        .iter()
        .map(|group| {
            (group[1].attr.config, group[1].cpus.iter().flatten().map(|cpu| cpu.0).collect::<Vec<_>>(), group.len())
        })
        .collect();
    described.sort();
    assert_eq!(described, [(4 << 32 | 1, vec![0, 1, 2, 3], 2), (8 << 32 | 1, vec![4, 5, 6, 7], 2)]);
    assert!(
        groups
            .iter()
            .flatten()
            .all(|spec| spec.attr.has(AttrFlags::EXCLUDE_KERNEL) && !spec.attr.has(AttrFlags::EXCLUDE_USER))
    );
}

#[test]
fn terms_land_in_their_bits() {
    for (text, config, config1) in [
        ("cpu_core/event=0x1c0,umask=2/", 1 << 32 | 0x2c0, 0),
        ("cpu_core/mem-loads,ldlat=30/pp", 0x1cd, 30),
        ("l2.miss", 0x3f24, 0),
    ] {
        let attr = parse(text).unwrap()[0][0].attr;
        assert_eq!((attr.pmu_type, attr.config, attr.config1), (4, config, config1), "{text}");
    }
    let breakpoint = parse("mem:0x1000/8:w").unwrap()[0][0].attr;
    assert_eq!(
        (breakpoint.pmu_type, breakpoint.config1, breakpoint.config2, breakpoint.bp_type),
        (pmu_type::BREAKPOINT, 0x1000, 8, 2)
    );
    assert_eq!(parse("cpu_atom/event=1,name=mine/").unwrap()[0][0].name, "mine");
}

#[test]
fn an_uncore_event_counts_on_each_unit_from_its_own_cpu() {
    let groups = parse("uncore_imc/reads/").unwrap();
    let places: Vec<_> = groups
        .iter()
        .map(|group| {
            (
                group[0].attr.pmu_type,
                group[0].cpus.iter().flatten().map(|cpu| cpu.0).collect::<Vec<_>>(),
                group[0].is_uncore,
            )
        })
        .collect();
    assert_eq!(places, [(20, vec![0], true), (21, vec![4], true)]);
    assert_eq!((&*groups[0][0].unit, groups[0][0].scale), ("MiB", 6.25e-5));
}

#[test]
fn mistakes_get_a_caret_and_the_nearest_name() {
    for (text, help) in [
        ("cycles,instructons", "`instructions`"),
        ("cpu_core/evnt=1/", "`event`"),
        ("cpu_atom/event=256/", "0xff"),
        ("{cycles", "}"),
        ("cycles:q", "help"),
    ] {
        let message = parse(text).unwrap_err();
        assert!(message.contains('^') && message.contains(help), "{message}");
    }
}
