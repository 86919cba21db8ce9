//! What a simulated machine consists of.

/// A version of Linux: major, then minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Linux(pub u32, pub u32);

/// How a machine was booted, and who uses it.
#[derive(Clone, Copy)]
pub struct Setup {
    pub linux: Linux,
    pub is_privileged: bool,
    /// Where the processor has it.
    pub allows_smt: bool,
    /// Where the architecture has it. It keeps a pinned `cycles` on every CPU.
    pub allows_watchdog: bool,
}

/// What tells a processor from others.
pub enum Identity {
    X86 {
        vendor: &'static str,
        family: u32,
        model: u32,
    },
    /// The `MIDR_EL1` of each CPU.
    Arm([u64; 2]),
}

/// How the two CPUs stand to each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topology {
    Threads,
    Cores,
    Sockets,
}

pub struct Machine {
    pub setup: Setup,
    pub identity: Identity,
    pub topology: Topology,
    pub pmus: Vec<Pmu>,
}

impl Machine {
    pub fn has_watchdog(&self) -> bool {
        self.setup.allows_watchdog && matches!(self.identity, Identity::X86 { .. })
    }

    pub fn pmu_of_type(&self, pmu_type: u32) -> Option<&Pmu> {
        self.pmus.iter().find(|pmu| pmu.pmu_type == pmu_type)
    }
}

/// The kernel's code that decides whether an event is valid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Driver {
    /// With the highest `precise_ip`, which is 0 without PEBS.
    Intel {
        precision: u8,
    },
    Amd,
    Ibs,
    Arm,
    Apple,
    /// Counts for a socket, and cannot sample.
    Uncore,
    /// Reads registers that run by themselves.
    Msr,
    /// Writes a trace to a second buffer.
    Trace,
}

impl Driver {
    pub fn is_of_cores(self) -> bool {
        matches!(self, Self::Intel { .. } | Self::Amd | Self::Arm | Self::Apple)
    }
}

/// An event that has the same name everywhere.
#[derive(Clone, Copy)]
pub struct Generic {
    pub pmu_type: u32,
    pub config: u64,
    /// In each second on a big core.
    pub count: u64,
}

/// The generic events, with what the simulated program does: 3 GHz, two instructions a cycle, and round miss rates.
pub mod generic {
    use super::Generic;
    use oxperf_format::attr::pmu_type::{HARDWARE, HW_CACHE};

    const fn event(pmu_type: u32, config: u64, count: u64) -> Generic {
        Generic { pmu_type, config, count }
    }

    pub const CYCLES: Generic = event(HARDWARE, 0, 3_000_000_000);
    pub const INSTRUCTIONS: Generic = event(HARDWARE, 1, 6_000_000_000);
    pub const BRANCHES: Generic = event(HARDWARE, 4, 1_000_000_000);
    pub const BRANCH_MISSES: Generic = event(HARDWARE, 5, 20_000_000);
    pub const FRONTEND_STALLS: Generic = event(HARDWARE, 7, 600_000_000);
    pub const BACKEND_STALLS: Generic = event(HARDWARE, 8, 1_200_000_000);
    pub const REFERENCE_CYCLES: Generic = event(HARDWARE, 9, 2_000_000_000);
    pub const L1D_LOADS: Generic = event(HW_CACHE, 0, 2_000_000_000);
    pub const L1D_MISSES: Generic = event(HW_CACHE, 0x1_0000, 100_000_000);
    pub const L1I_LOADS: Generic = event(HW_CACHE, 1, 1_500_000_000);
    pub const L1I_MISSES: Generic = event(HW_CACHE, 0x1_0001, 15_000_000);
    pub const LLC_LOADS: Generic = event(HW_CACHE, 2, 10_000_000);
    pub const LLC_MISSES: Generic = event(HW_CACHE, 0x1_0002, 2_500_000);
    pub const DTLB_LOADS: Generic = event(HW_CACHE, 3, 2_000_000_000);
    pub const DTLB_MISSES: Generic = event(HW_CACHE, 0x1_0003, 60_000_000);
}

/// One folder of `/sys/bus/event_source/devices`, and the hardware behind it.
#[derive(Clone)]
pub struct Pmu {
    pub name: String,
    pub pmu_type: u32,
    pub driver: Driver,
    /// The one CPU that has it, where there are several kinds of core.
    pub only_cpu: Option<u32>,
    /// Words like `format/event=config:0-7`.
    pub files: String,
    /// The generic events that the driver knows, each with the config that it gives the hardware.
    pub generic: &'static [(Generic, u64)],
    /// A bit for each counter that can count a config, at some precision.
    pub counters: fn(u64, u8) -> u64,
    /// The register that holds the `config1` of a config, and how many there are of it.
    pub extra_register: fn(u64) -> Option<(u32, usize)>,
    /// What some configs count in each second.
    pub counts: &'static [(u64, u64)],
    /// A little core runs at 2 GHz, and does a quarter of a big one's work.
    pub is_little: bool,
}

impl Pmu {
    /// With four counters that take any event.
    pub fn new(name: &str, pmu_type: u32, driver: Driver, files: &str) -> Self {
        Self {
            name: name.to_owned(),
            pmu_type,
            driver,
            only_cpu: None,
            files: files.to_owned(),
            generic: &[],
            counters: |_, _| 0xf,
            extra_register: |_| None,
            counts: &[],
            is_little: false,
        }
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.files.split_whitespace().any(|file| file.split_once('=').is_some_and(|(name, _)| name == path))
    }

    pub fn is_on(&self, cpu: Option<u32>) -> bool {
        self.only_cpu.is_none() || cpu.is_none() || self.only_cpu == cpu
    }

    pub fn generic_count(&self, event: Generic) -> u64 {
        match event.count {
            count if !self.is_little => count,
            count if count == generic::CYCLES.count => 2_000_000_000,
            count => count / 4,
        }
    }

    /// An event that is in neither table gets a count from its encoding, so that different events differ.
    pub fn count(&self, config: u64, config1: u64) -> u64 {
        if let Some((_, count)) = self.counts.iter().find(|(known, _)| *known == config) {
            return *count;
        }
        match self.generic.iter().find(|(_, native)| *native == config && config1 == 0) {
            Some((event, _)) => self.generic_count(*event),
            None => 1_000_000 + (config ^ config1.rotate_left(16)) % 999_983,
        }
    }
}
