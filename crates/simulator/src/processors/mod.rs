//! The processors that can be simulated. Their facts are those of the drivers in `arch/x86/events` and `drivers/perf`.

mod amd;
mod arm;
mod intel;

use crate::model::{Driver, Identity, Linux, Machine, Pmu, Setup, Topology};

/// Reads the value of `SIMULATED_MACHINE`.
pub fn described_by(description: &str) -> Option<Machine> {
    let words: Vec<&str> = description.split(',').collect();
    let (major, minor) = words.get(1)?.split_once('.')?;
    let setup = Setup {
        linux: Linux(major.parse().ok()?, minor.parse().ok()?),
        is_privileged: !words.contains(&"user"),
        allows_smt: !words.contains(&"no-smt"),
        allows_watchdog: !words.contains(&"no-watchdog"),
    };
    let mut machine = match words[0] {
        "skylake" => intel::skylake(setup),
        "sapphire-rapids" => intel::sapphire_rapids(setup),
        "alder-lake" => intel::alder_lake(setup),
        "small-guest" => intel::small_guest(setup),
        "bare-guest" => bare_guest(setup),
        "zen2" => amd::zen2(setup),
        "zen4" => amd::zen4(setup),
        "neoverse-n1" => arm::neoverse_n1(setup),
        "neoverse-v2" => arm::neoverse_v2(setup),
        "big-little" => arm::big_little(setup),
        "apple-m1" => arm::apple_m1(setup),
        _ => return None,
    };
    if machine.topology == Topology::Threads && !setup.allows_smt {
        machine.topology = Topology::Cores;
    }
    Some(machine)
}

/// A virtual machine whose hypervisor passes on no PMU.
fn bare_guest(setup: Setup) -> Machine {
    let identity = Identity::X86 { vendor: "GenuineIntel", family: 6, model: 0x55 };
    Machine { setup: Setup { allows_watchdog: false, ..setup }, identity, topology: Topology::Cores, pmus: vec![msr()] }
}

fn msr() -> Pmu {
    let files = "format/event=config:0-63 events/tsc=event=0x00";
    Pmu { counters: |_, _| u64::MAX, counts: &[(0, 2_000_000_000)], ..Pmu::new("msr", 9, Driver::Msr, files) }
}

/// A package draws 100 W, and its memory 10.
fn power(cpus: &str) -> Pmu {
    let mut files = format!("cpumask={cpus} format/event=config:0-7");
    for (name, code) in [("energy-pkg", 2), ("energy-ram", 3)] {
        files += &format!(" events/{name}=event={code} events/{name}.unit=Joules");
        files += &format!(" events/{name}.scale=2.3283064365386962890625e-10");
    }
    let counts = &[(2, 100 << 32), (3, 10 << 32)];
    Pmu { counters: |_, _| u64::MAX, counts, ..Pmu::new("power", 12, Driver::Uncore, &files) }
}
