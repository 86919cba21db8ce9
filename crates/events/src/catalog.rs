//! All that events and metrics can be named after on one machine.

use crate::metric_definitions::{self, Metric};
use crate::pfm::Pfm;
use crate::pmu::Pmu;
use crate::tracefs::Tracefs;
use crate::vendor::{Definitions, VendorEvent};
use oxperf_base::{Error, Machine, Result};
use std::cell::OnceCell;
use std::path::PathBuf;

/// The PMUs, tracepoints, vendors' events and metrics of a machine. Each source is read when it is first needed.
pub struct Catalog {
    /// Where `/sys` and `/proc` are.
    pub machine: Machine,
    /// Ours, and those of the user's files.
    pub metrics: Vec<Metric>,
    vendor_events: Vec<VendorEvent>,
    pmus: OnceCell<Vec<Pmu>>,
    tracefs: OnceCell<Result<Tracefs>>,
    pfm: OnceCell<Option<Pfm>>,
}

impl Catalog {
    /// Reads nothing yet.
    pub fn new(machine: Machine) -> Self {
        Self {
            machine,
            metrics: metric_definitions::built_in(),
            vendor_events: Vec::new(),
            pmus: OnceCell::new(),
            tracefs: OnceCell::new(),
            pfm: OnceCell::new(),
        }
    }

    /// With the events and metrics of JSON files, or folders of them. Their metrics replace those of the same name.
    pub fn with_files(machine: Machine, paths: &[PathBuf]) -> Result<Self> {
        let mut definitions = Definitions::default();
        for path in paths {
            definitions.read(path)?;
        }
        let mut catalog = Self { vendor_events: definitions.events, ..Self::new(machine) };
        for metric in definitions.metrics {
            catalog.metrics.retain(|known| !known.name.eq_ignore_ascii_case(&metric.name));
            catalog.metrics.push(metric);
        }
        Ok(catalog)
    }

    /// Each with the events that the user's files give it.
    pub(crate) fn pmus(&self) -> &[Pmu] {
        self.pmus.get_or_init(|| {
            let mut pmus = Pmu::all(&self.machine);
            for pmu in &mut pmus {
                let events = self.vendor_events.iter().filter(|event| event.is_counted_by(pmu));
                pmu.vendor_aliases = events.map(|event| event.alias.clone()).collect();
            }
            pmus
        })
    }

    /// By the number in an event's attribute.
    pub(crate) fn pmu_of_type(&self, pmu_type: u32) -> Option<&Pmu> {
        self.pmus().iter().find(|pmu| pmu.pmu_type == pmu_type)
    }

    /// Each PMU's type and name.
    pub fn pmu_types(&self) -> Vec<(u32, &str)> {
        self.pmus().iter().map(|pmu| (pmu.pmu_type, &*pmu.name)).collect()
    }

    /// One for each kind of core.
    pub(crate) fn core_pmus(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus().iter().filter(|pmu| pmu.is_core)
    }

    /// Whether the cores have a PMU, which those of most virtual machines do not.
    pub fn has_hardware_counters(&self) -> bool {
        self.core_pmus().next().is_some()
    }

    /// Whether there are several kinds of core.
    pub(crate) fn is_hybrid(&self) -> bool {
        self.core_pmus().nth(1).is_some()
    }

    /// Whether the user's files have this event, for whichever PMU.
    pub(crate) fn has_vendor_event(&self, name: &str) -> bool {
        self.vendor_events.iter().any(|event| event.alias.name.eq_ignore_ascii_case(name))
    }

    /// Or why this user cannot have tracepoints.
    pub fn tracefs(&self) -> Result<&Tracefs> {
        self.tracefs.get_or_init(|| Tracefs::open(&self.machine)).as_ref().map_err(Error::clone)
    }

    /// `None` where libpfm4 is not installed.
    pub(crate) fn pfm(&self) -> Option<&Pfm> {
        self.pfm.get_or_init(Pfm::load).as_ref()
    }
}
