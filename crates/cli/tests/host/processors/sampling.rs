//! The events that `record`, `profile` and `top` come to. A clock takes the samples in the place of the hardware.

use super::{MACHINES, on};
use crate::lab;
use crate::support::{Lab, line};

/// The attributes of what `record` opens.
fn recorded(lab: &Lab, machine: &str, flags: &str) -> String {
    lab.succeed(&on(machine, &format!("oxperf {flags} -q -N true")));
    lab.out("oxperf evlist -v")
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn every_machine_samples_with_no_flags() {
    let lab = lab();
    for machine in MACHINES {
        let event = if machine.starts_with("bare") { "cpu-clock" } else { "cycles" };
        for flags in ["record", "record -g"] {
            let notes = lab.err(&on(machine, &format!("oxperf {flags} -N workload-fp spin 20")));
            assert_eq!(notes.contains("instead of"), event == "cpu-clock", "{machine}: {notes}");
            assert!(lab.out("oxperf evlist").contains(event) && lab.share("hot_leaf") > 0.0, "{machine}");
        }
        let ran = lab.succeed(&on(machine, "oxperf profile -N workload spin 30"));
        assert!(ran.err.contains("hot_leaf") || ran.out.contains("hot_leaf"), "{machine}");
        assert!(!lab.out("oxperf evlist -v").contains("precise_ip"), "{machine}");
        assert!(lab.out(&on(machine, "oxperf top --stdio -d 0.02 workload spin 60")).contains("hot_leaf"), "{machine}");
    }
}

#[test]
fn precision_is_the_most_that_each_driver_has_whatever_else_it_refuses() {
    let lab = lab();
    let cases = [
        ("skylake,5.10", "", Some(3)),
        ("zen4,6.12", "", Some(2)),
        ("zen4,6.12", "-e instructions:P", None),
        ("zen4,6.12,user", "", None),
        ("zen2,5.10", "", None),
        ("small-guest,6.12", "", None),
        ("skylake,6.12", "--call-graph dwarf", None),
    ];
    for (machine, flags, precision) in cases {
        let attributes = recorded(&lab, machine, &format!("record {flags}"));
        let found = attributes.split_once("precise_ip: ").map(|(_, rest)| rest[..1].parse::<u8>().unwrap());
        assert_eq!(found, precision, "{machine}: {attributes}");
        assert_eq!(attributes.contains("build_id: 1"), !machine.ends_with("5.10"), "{machine}: {attributes}");
    }
    let steps = lab.err(&on("zen4,6.1", "oxperf record -v -N true"));
    assert!(steps.contains("trying without precision of level 3") && steps.contains("(build_id) after all"), "{steps}");
    let notes = lab.err(&on("skylake,6.12", "oxperf record -e cycles:P --call-graph dwarf -N true"));
    assert_eq!(notes.contains("from a later one"), cfg!(target_arch = "x86_64"));
}

#[test]
fn every_cluster_is_sampled_and_the_halves_make_one_profile() {
    let lab = lab();
    for machine in ["apple-m1,6.1", "apple-m1,6.12", "big-little,6.1", "alder-lake,5.15"] {
        let attributes = recorded(&lab, machine, "record");
        assert_eq!(attributes.matches("/cycles/").count(), 2, "{attributes}");
        assert_eq!(attributes.contains("exclude_guest"), machine.starts_with("apple"));
        let both = "sh -c 'taskset -c 0 workload spin 20; taskset -c 1 workload spin 20 || true'";
        lab.succeed(&on(machine, &format!("oxperf record -N {both}")));
        assert_eq!(
            crate::support::weight(&lab.out("oxperf export"), ""),
            crate::support::number(&lab.out("oxperf report --hybrid-merge"), "Event count")
        );
    }
}

#[test]
fn events_that_need_a_leader_get_it() {
    let lab = lab();
    let names = |flags| {
        recorded(&lab, "sapphire-rapids,6.12", flags);
        lab.out("oxperf evlist").lines().map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(names("record -e '{cycles,topdown-retiring}:S'"), ["slots", "cycles", "topdown-retiring"]);
    assert_eq!(names("record -d -e cpu/mem-loads/P"), ["mem-loads-aux", "cpu/mem-loads/P"]);
    assert_eq!(names("mem record -t load --ldlat 50"), ["mem-loads-aux", "cpu/mem-loads,ldlat=50/P"]);
    lab.refuse(&on("sapphire-rapids,6.12", "oxperf record -e topdown-retiring true"), "can only be counted");
    let counts = lab.err(&on("alder-lake,6.12", "oxperf stat -e topdown-retiring,topdown-be-bound true"));
    assert!(counts.contains("cpu_core/slots/") && !counts.contains("<not"), "{counts}");
}

#[test]
fn what_a_machine_cannot_do_is_refused_with_its_own_cause() {
    let lab = lab();
    let cases = [
        ("neoverse-n1,6.12", "record -e arm_spe//", "the traces of `arm_spe_0`"),
        ("skylake,6.12", "record -e intel_pt//u", "the traces of `intel_pt`"),
        ("zen4,6.12", "record -e instructions:p", "no precise samples of it"),
        ("zen4,6.12", "record -e cycles:ppp", "not that precise"),
        ("zen4,6.1", "mem record", "samples only whole CPUs"),
        ("zen4,6.12,user", "mem record", "cannot leave out the kernel"),
        ("zen4,6.12", "mem record -t load", "loads and stores together"),
        ("neoverse-v2,6.12", "c2c record", "only as a trace"),
        ("small-guest,6.12", "mem record", "no PMU of this machine samples accesses"),
    ];
    for (machine, command, cause) in cases {
        lab.refuse(&on(machine, &format!("oxperf {command} true")), cause);
    }
}

#[test]
fn accesses_are_recorded_with_each_processors_events() {
    let lab = lab();
    let cases = [
        ("skylake,5.10", "mem record", "cpu/mem-stores/P"),
        ("alder-lake,6.12,user", "c2c record -l 64", "cpu_atom/mem-loads,ldlat=64/Pu"),
        ("zen4,6.12", "c2c record", "ibs_op//"),
        ("zen4,6.14,user", "mem record", "ibs_op/swfilt=1/u"),
        ("skylake,6.12", "c2c record -e ldlat-stores -- -g", "cpu/mem-stores/P"),
    ];
    for (machine, command, event) in cases {
        let attributes = recorded(&lab, machine, command);
        let fields = line(&attributes, event);
        assert!(["ADDR", "CPU", "DATA_SRC", "WEIGHT"].iter().all(|field| fields.contains(field)), "{fields}");
        assert_eq!(fields.contains("CALLCHAIN"), command.ends_with("-g"));
        assert_eq!(fields.contains("PHYS_ADDR"), command.starts_with("c2c") && !machine.ends_with("user"));
    }
    assert!(lab.out(&on("zen2,6.12", "oxperf mem record -e list")).starts_with("mem-ldst"));
}
