//! All that events and metrics can be named after on one machine.

use crate::definitions::{Metric, generic, topdown};
use crate::owner::Owner;
use crate::pfm::Pfm;
use crate::pmu::{Alias, Pmu};
use crate::processor::Processor;
use crate::spec::EventSpec;
use crate::tables::{Definitions, VendorEvent};
use crate::tracefs::Tracefs;
use oxperf_base::{Diagnostic, Error, Machine, Result};
use oxperf_format::attr::pmu_type;
use std::cell::OnceCell;
use std::path::PathBuf;

/// Where tables come from, in the order in which a name is looked for. The later ones take time to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    /// The user's files.
    Given,
    /// The cache.
    Fetched,
    /// The perf that is installed.
    Perf,
}

impl Source {
    pub const ALL: [Self; 3] = [Self::Given, Self::Fetched, Self::Perf];
}

/// Where to look for a name that neither the machine nor the user's files have.
#[derive(Clone, Default)]
pub struct FurtherTables {
    /// The folder that has a folder of fetched tables for each processor.
    pub cache: Option<PathBuf>,
    /// Gives what `perf list` prints, if perf is installed.
    pub ask_perf: Option<fn() -> Option<String>>,
}

/// The PMUs, tracepoints, vendors' events and metrics of a machine. Each source is read when it is first needed.
pub struct Catalog {
    /// Where `/sys` and `/proc` are.
    pub machine: Machine,
    /// None, unless the caller sets them.
    pub further: FurtherTables,
    given: Definitions,
    fetched: OnceCell<Definitions>,
    of_perf: OnceCell<Definitions>,
    generic_metrics: Vec<Metric>,
    topdown_metrics: OnceCell<Vec<Metric>>,
    pmus: OnceCell<Vec<Pmu>>,
    processor: OnceCell<Processor>,
    tracefs: OnceCell<Result<Tracefs>>,
    pfm: OnceCell<Option<Pfm>>,
}

impl Catalog {
    /// Reads nothing yet.
    pub fn new(machine: Machine) -> Self {
        Self {
            machine,
            further: FurtherTables::default(),
            given: Definitions::default(),
            fetched: OnceCell::new(),
            of_perf: OnceCell::new(),
            generic_metrics: generic::built_in(),
            topdown_metrics: OnceCell::new(),
            pmus: OnceCell::new(),
            processor: OnceCell::new(),
            tracefs: OnceCell::new(),
            pfm: OnceCell::new(),
        }
    }

    /// With the events and metrics of some tables, or folders of them. Their metrics replace ours of the same name.
    pub fn with_files(machine: Machine, paths: &[PathBuf]) -> Result<Self> {
        let mut catalog = Self::new(machine);
        let mut given = Definitions::default();
        for path in paths {
            given.read(path, catalog.processor())?;
        }
        let is_replaced =
            |ours: &Metric| given.metrics.iter().any(|metric| metric.name.eq_ignore_ascii_case(&ours.name));
        catalog.generic_metrics.retain(|ours| !is_replaced(ours));
        Ok(Self { given, ..catalog })
    }

    /// About the user's tables that are not for this processor, or may not be.
    pub fn doubts(&self) -> &[Diagnostic] {
        &self.given.doubts
    }

    /// How many events and how many metrics the user's tables have.
    pub fn given_counts(&self) -> (usize, usize) {
        (self.given.events.len(), self.given.metrics.len())
    }

    /// Where the tables that are fetched for this processor are kept, if there is a cache.
    pub fn fetched_folder(&self) -> Option<PathBuf> {
        let name = self.processor().to_string().replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "_");
        Some(self.further.cache.as_ref()?.join(name))
    }

    pub(crate) fn definitions(&self, source: Source) -> &Definitions {
        match source {
            Source::Given => &self.given,
            Source::Fetched => self.fetched.get_or_init(|| self.read_fetched().unwrap_or_default()),
            Source::Perf => self.of_perf.get_or_init(|| self.read_from_perf().unwrap_or_default()),
        }
    }

    fn read_fetched(&self) -> Option<Definitions> {
        let folder = self.fetched_folder().filter(|folder| folder.is_dir())?;
        let mut definitions = Definitions::default();
        let outcome = definitions.read(&folder, self.processor());
        let cure = format!("remove {}, and run `oxperf list --fetch` again", folder.display());
        outcome.inspect_err(|error| log::warn!("{}", error.clone().help(cure))).ok()?;
        Some(definitions)
    }

    fn read_from_perf(&self) -> Option<Definitions> {
        let ask = self.further.ask_perf.filter(|_| self.has_hardware_counters())?;
        Definitions::of_listing(&ask()?).inspect_err(|flaw| log::debug!("perf's list is not used: {flaw}")).ok()
    }

    /// The metrics that every machine has, but for those that the user's files replace.
    pub(crate) fn generic_metrics(&self) -> &[Metric] {
        &self.generic_metrics
    }

    /// Those that need no tables.
    pub(crate) fn topdown_metrics(&self) -> &[Metric] {
        self.topdown_metrics.get_or_init(|| topdown::built_in(self.core_pmus(), self.processor()))
    }

    /// Which it is, as tables tell processors apart.
    pub fn processor(&self) -> &Processor {
        self.processor.get_or_init(|| Processor::of(&self.machine, self.pmus()))
    }

    pub(crate) fn pmus(&self) -> &[Pmu] {
        self.pmus.get_or_init(|| Pmu::all(&self.machine))
    }

    /// Those of this machine.
    pub(crate) fn pmus_of<'a>(&'a self, owner: &Owner) -> impl Iterator<Item = &'a Pmu> {
        self.pmus().iter().filter(move |pmu| owner.includes(pmu, self.processor()))
    }

    /// The events of this name in the tables up to `last`, for whichever PMU.
    pub(crate) fn vendor_events(&self, name: &str, last: Source) -> impl Iterator<Item = &VendorEvent> {
        let sources = Source::ALL.into_iter().filter(move |source| *source <= last);
        sources.flat_map(move |source| self.definitions(source).events_named(name))
    }

    /// The names of a PMU's events in the tables up to `last`.
    pub(crate) fn vendor_names_of(&self, pmu: &Pmu, last: Source) -> Vec<&str> {
        let sources = Source::ALL.into_iter().filter(|source| *source <= last);
        let events = sources.flat_map(|source| &self.definitions(source).events);
        events.filter(|event| event.owner.includes(pmu, self.processor())).map(|event| &*event.alias.name).collect()
    }

    /// One of a PMU's events. The user's files come before sysfs, and that before the other tables.
    pub(crate) fn alias(&self, pmu: &Pmu, name: &str, last: Source) -> Option<Alias> {
        let in_tables = |last| {
            let event = self.vendor_events(name, last).find(|event| event.owner.includes(pmu, self.processor()))?;
            Some(event.alias.clone())
        };
        in_tables(Source::Given)
            .filter(|alias| alias.obstacle.is_none())
            .or_else(|| pmu.alias(name))
            .or_else(|| in_tables(last))
    }

    /// By the number in an event's attribute.
    pub(crate) fn pmu_of_type(&self, pmu_type: u32) -> Option<&Pmu> {
        self.pmus().iter().find(|pmu| pmu.pmu_type == pmu_type)
    }

    /// The type of the PMU whose counters an event takes. `None` for one that the kernel counts by itself.
    pub fn counting_pmu(&self, spec: &EventSpec) -> Option<u32> {
        match spec.attr.pmu_type {
            _ if spec.core_kind.is_some() => spec.core_kind,
            pmu_type::HARDWARE | pmu_type::HW_CACHE | pmu_type::RAW => {
                Some(self.core_pmus().next().map_or(pmu_type::RAW, |pmu| pmu.pmu_type))
            }
            other => self.pmu_of_type(other).filter(|pmu| pmu.is_core || pmu.is_uncore).map(|pmu| pmu.pmu_type),
        }
    }

    /// Each PMU's type and name.
    pub fn pmu_types(&self) -> Vec<(u32, &str)> {
        self.pmus().iter().map(|pmu| (pmu.pmu_type, &*pmu.name)).collect()
    }

    /// One for each kind of core.
    pub fn core_pmus(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus().iter().filter(|pmu| pmu.is_core)
    }

    /// Whether the cores have a PMU, which those of most virtual machines do not.
    pub fn has_hardware_counters(&self) -> bool {
        self.core_pmus().next().is_some()
    }

    /// Whether there are several kinds of core.
    pub fn is_hybrid(&self) -> bool {
        self.core_pmus().nth(1).is_some()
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
