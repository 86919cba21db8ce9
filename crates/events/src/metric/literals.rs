//! The facts about a machine that expressions name after a `#`.

use crate::catalog::Catalog;
use crate::pmu::Pmu;
use oxperf_base::machine::{CpuPlace, read_text};
use oxperf_base::{Error, Machine, Result};
use std::collections::BTreeSet;

const KNOWN: &str = "#target_cpu, #core_wide, #num_cpus, #num_cpus_online, #num_cores, #num_dies, #num_packages, \
    #smt_on, #has_pmem, #slots and #system_tsc_freq";

fn distinct(machine: &Machine, key: fn(CpuPlace) -> [u32; 3]) -> f64 {
    machine.online_cpus().into_iter().map(|cpu| key(machine.place_of(cpu))).collect::<BTreeSet<_>>().len() as f64
}

/// In Hz. On x86 the kernel takes its BogoMIPS from this, as twice the megahertz.
fn tsc_frequency(machine: &Machine) -> Option<f64> {
    let kilohertz = read_text(machine.sys.join("devices/system/cpu/cpu0/tsc_freq_khz"));
    let stated = kilohertz.and_then(|text| Some(text.parse::<f64>().ok()? * 1e3));
    stated.or_else(|| Some(machine.proc_field("cpuinfo", "bogomips")?.parse::<f64>().ok()? * 5e5))
}

/// `cores` is the PMU that the metric is for, where there are several.
pub fn of_machine(name: &str, catalog: &Catalog, cores: Option<&Pmu>) -> Result<f64> {
    let machine = &catalog.machine;
    let missing =
        |what: &str| Error::new(format!("`#{name}` is {what}")).help("copy the metric, with a number in its place");
    Ok(match name {
        "num_cpus" => machine.possible_cpus().into(),
        "num_cpus_online" => machine.online_cpus().len() as f64,
        "num_cores" => distinct(machine, |place| [place.socket, place.die, place.core]),
        "num_dies" => distinct(machine, |place| [place.socket, place.die, 0]),
        "num_packages" => distinct(machine, |place| [place.socket, 0, 0]),
        "smt_on" => machine.has_smt().into(),
        "has_pmem" => machine.sys.join("firmware/acpi/tables/NFIT").exists().into(),
        "slots" => {
            let slots = cores.or_else(|| catalog.core_pmus().next()).and_then(Pmu::slots);
            slots.ok_or_else(|| missing("the width of the pipeline, which this machine's PMU does not state"))? as f64
        }
        "system_tsc_freq" => tsc_frequency(machine).ok_or_else(|| missing("the rate of a clock that only x86 has"))?,
        "transactions_per_second" => return Err(missing("a rate that only the program knows")),
        "na" => f64::NAN,
        _ => {
            let help = format!("oxperf knows {KNOWN}; write others as numbers");
            return Err(Error::new(format!("unknown literal `#{name}`")).help(help));
        }
    })
}
