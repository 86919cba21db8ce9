//! The events whose samples say which data was accessed, and where it was found.

use crate::catalog::Catalog;
use crate::pmu::Pmu;
use oxperf_base::{Error, Result};

/// Faster loads are left out, unless the user says otherwise.
const USUAL_LATENCY: u32 = 30;
/// What IBS can take as a least latency.
const IBS_LATENCIES: std::ops::RangeInclusive<u32> = 128..=2048;

/// The accesses to sample.
#[derive(Clone, Copy, Debug)]
pub struct Accesses {
    /// Whether loads are.
    pub loads: bool,
    /// Whether stores are.
    pub stores: bool,
    /// In cycles. Faster loads are left out.
    pub least_latency: Option<u32>,
}

/// One kind of access that a machine can sample.
pub struct MemoryEvent {
    /// perf's name for it.
    pub name: &'static str,
    /// As `-e` takes them: one for each kind of core.
    pub events: Vec<String>,
}

impl Catalog {
    fn ibs(&self) -> Option<&Pmu> {
        self.pmus().iter().find(|pmu| pmu.name == "ibs_op")
    }

    /// Fails on a machine that cannot sample them.
    pub fn memory_events(&self, accesses: Accesses) -> Result<Vec<MemoryEvent>> {
        if let Some(ibs) = self.ibs() {
            return Ok(vec![ibs_event(ibs, accesses)?]);
        }
        let latency = format!(",ldlat={}", accesses.least_latency.unwrap_or(USUAL_LATENCY));
        let kinds = [
            (accesses.loads, "ldlat-loads", "mem-loads", &*latency),
            (accesses.stores, "ldlat-stores", "mem-stores", ""),
        ];
        let mut found = Vec::new();
        for (is_wanted, name, alias, terms) in kinds {
            let cores = self.core_pmus().filter(|pmu| pmu.has_event(alias));
            let events: Vec<String> = cores.map(|pmu| format!("{}/{alias}{terms}/P", pmu.name)).collect();
            if is_wanted && !events.is_empty() {
                found.push(MemoryEvent { name, events });
            }
        }
        if found.is_empty() { Err(self.no_memory_events()) } else { Ok(found) }
    }

    fn no_memory_events(&self) -> Error {
        let faults = "`oxperf record -e page-faults -c 1 -d` samples the first access to each page on any machine";
        if self.pmus().iter().any(|pmu| pmu.name.starts_with("arm_spe")) {
            let cause = "this processor samples accesses to memory only as a trace, SPE, which oxperf does not decode";
            return Error::new(cause).help(format!("record and report with perf; {faults}"));
        }
        Error::new("no PMU of this machine samples accesses to memory")
            .help(format!("that takes Intel's PEBS or AMD's IBS, which few virtual machines have; {faults}"))
    }
}

fn ibs_event(ibs: &Pmu, accesses: Accesses) -> Result<MemoryEvent> {
    if !(accesses.loads && accesses.stores) {
        return Err(Error::new("AMD's IBS samples loads and stores together")
            .help("record both, and choose with `oxperf mem report -t load` or `-t store`"));
    }
    let mut terms = Vec::new();
    // It lets a user without privileges leave out the kernel.
    terms.extend(ibs.has_field("swfilt").then(|| "swfilt=1".to_owned()));
    match accesses.least_latency {
        Some(_) if !ibs.has_field("ldlat") => {
            return Err(
                Error::new("this processor's IBS cannot choose loads by their latency").help("leave out `--ldlat`")
            );
        }
        Some(latency) if !IBS_LATENCIES.contains(&latency) => {
            let (least, most) = IBS_LATENCIES.into_inner();
            return Err(
                Error::new(format!("IBS cannot take a latency of {latency}")).help(format!("give {least} to {most}"))
            );
        }
        latency => terms.extend(latency.map(|latency| format!("ldlat={latency}"))),
    }
    Ok(MemoryEvent { name: "mem-ldst", events: vec![format!("ibs_op/{}/", terms.join(","))] })
}
