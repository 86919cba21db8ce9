//! Intel's cores. Their big ones spend 20% of their slots in the front end, 10% on bad speculation, 40% in the back
//! end and 30% retiring.

use super::{msr, power};
use crate::model::generic::*;
use crate::model::{Driver, Generic, Identity, Linux, Machine, Pmu, Setup, Topology};

const FORMATS: &str = "format/event=config:0-7 format/umask=config:8-15 format/edge=config:18 format/pc=config:19 \
    format/inv=config:23 format/cmask=config:24-31 format/offcore_rsp=config1:0-63 format/ldlat=config1:0-15 \
    events/cpu-cycles=event=0x3c events/instructions=event=0xc0 events/branch-instructions=event=0xc4 \
    events/branch-misses=event=0xc5 events/ref-cycles=event=0x00,umask=0x03";
const FRONTEND: &str = "format/frontend=config1:0-23";

/// The event and the mask of a config.
const CODE: u64 = 0xffff;
const ANY_THREAD: u64 = 1 << 21;
const INSTRUCTION_COUNTER: u64 = 1 << 32;
const CYCLE_COUNTER: u64 = 1 << 33;
const REFERENCE_COUNTER: u64 = 1 << 34;
const SLOT_COUNTER: u64 = 1 << 35;
/// Each share of the slots has a place of its own, from this bit on.
const FIRST_SHARE: u32 = 48;

const OFFCORE_REGISTERS: Option<(u32, usize)> = Some((0x1a6, 2));
const LATENCY_REGISTER: Option<(u32, usize)> = Some((0x3f6, 1));
const FRONTEND_REGISTER: Option<(u32, usize)> = Some((0x3f7, 1));

fn identity(model: u32) -> Identity {
    Identity::X86 { vendor: "GenuineIntel", family: 6, model }
}

/// `general` are the counters that take any event.
fn with_fixed_counters(config: u64, general: u64) -> u64 {
    match config & !ANY_THREAD {
        0xc0 => general | INSTRUCTION_COUNTER,
        0x3c => general | CYCLE_COUNTER,
        0x300 => REFERENCE_COUNTER,
        _ => general,
    }
}

#[rustfmt::skip]
const SKYLAKE_EVENTS: &[(Generic, u64)] = &[
    (CYCLES, 0x3c), (INSTRUCTIONS, 0xc0), (BRANCHES, 0xc4), (BRANCH_MISSES, 0xc5), (REFERENCE_CYCLES, 0x300),
    (L1D_LOADS, 0x81d0), (L1D_MISSES, 0x151), (L1I_MISSES, 0x283), (LLC_LOADS, 0x1b7), (LLC_MISSES, 0x1b7),
    (DTLB_LOADS, 0x81d0), (DTLB_MISSES, 0xe08),
];

/// With four slots a cycle. Where SMT is on, the other thread is always busy, and each has half of them.
const SKYLAKE_COUNTS: &[(u64, u64)] = &[
    (0x19c, 2_400_000_000),
    (0x10e, 4_400_000_000),
    (0x2c2, 3_600_000_000),
    (0x100_030d, 100_000_000),
    (0x10d, 100_000_000),
];
const SKYLAKE_SMT_COUNTS: &[(u64, u64)] = &[
    (ANY_THREAD | 0x3c, 3_000_000_000),
    (0x19c, 1_200_000_000),
    (0x10e, 2_200_000_000),
    (0x2c2, 1_800_000_000),
    (ANY_THREAD | 0x100_030d, 100_000_000),
    (ANY_THREAD | 0x10d, 100_000_000),
    (0x100_030d, 50_000_000),
    (0x10d, 50_000_000),
    (0x13c, 24_000_000),
    (0x23c, 0),
];

pub fn skylake(setup: Setup) -> Machine {
    let (any, width) = if setup.allows_smt { (",any=1", 2) } else { ("", 4) };
    let files = format!(
        "{FORMATS} {FRONTEND} format/any=config:21 caps/pmu_name=skylake caps/max_precise=3 \
         events/mem-loads=event=0xcd,umask=0x1,ldlat=3 events/mem-stores=event=0xd0,umask=0x82 \
         events/topdown-total-slots=event=0x3c,umask=0x0{any} events/topdown-total-slots.scale={width} \
         events/topdown-slots-issued=event=0xe,umask=0x1 events/topdown-slots-retired=event=0xc2,umask=0x2 \
         events/topdown-fetch-bubbles=event=0x9c,umask=0x1 \
         events/topdown-recovery-bubbles=event=0xd,umask=0x3,cmask=1{any} events/topdown-recovery-bubbles.scale={width}"
    );
    let cores = Pmu {
        generic: SKYLAKE_EVENTS,
        counters: if setup.allows_smt { skylake_counters::<0xf> } else { skylake_counters::<0xff> },
        extra_register: |config| match config & CODE {
            0x1b7 | 0x1bb => OFFCORE_REGISTERS,
            0x1cd => LATENCY_REGISTER,
            0x1c6 => FRONTEND_REGISTER,
            _ => None,
        },
        counts: if setup.allows_smt { SKYLAKE_SMT_COUNTS } else { SKYLAKE_COUNTS },
        ..Pmu::new("cpu", 4, Driver::Intel { precision: 3 }, &files)
    };
    let trace = Pmu::new("intel_pt", 8, Driver::Trace, "format/tsc=config:10");
    Machine {
        setup,
        identity: identity(0x5e),
        topology: Topology::Threads,
        pmus: vec![cores, msr(), trace, power("0")],
    }
}

fn skylake_counters<const GENERAL: u64>(config: u64, precision: u8) -> u64 {
    match (config & CODE, config & 0xff) {
        (0x1c0, _) => 0x2,
        (_, 0xd0..=0xd2 | 0xcd | 0xc6) => 0xf,
        _ if precision > 0 => 0xf,
        _ => with_fixed_counters(config, GENERAL),
    }
}

#[rustfmt::skip]
const GOLDEN_COVE_EVENTS: &[(Generic, u64)] = &[
    (CYCLES, 0x3c), (INSTRUCTIONS, 0xc0), (BRANCHES, 0xc4), (BRANCH_MISSES, 0xc5), (REFERENCE_CYCLES, 0x300),
    (L1D_LOADS, 0x81d0), (L1D_MISSES, 0xe124), (L1I_MISSES, 0xe424), (LLC_LOADS, 0x12a), (LLC_MISSES, 0x12a),
    (DTLB_LOADS, 0x81d0), (DTLB_MISSES, 0xe12),
];

/// With six slots a cycle. The hardware gives the front end 2% for dropped operations, which are bad speculation's.
#[rustfmt::skip]
const GOLDEN_COVE_COUNTS: &[(u64, u64)] = &[
    (0x400, 18_000_000_000), (0x10ad, 360_000_000),
    (0x8000, 5_400_000_000), (0x8100, 1_440_000_000), (0x8200, 3_960_000_000), (0x8300, 7_200_000_000),
    (0x8400, 900_000_000), (0x8500, 1_260_000_000), (0x8600, 2_520_000_000), (0x8700, 5_400_000_000),
];

fn golden_cove_counters(config: u64, precision: u8) -> u64 {
    let counters = match (config & CODE, config & 0xff) {
        (0x100, _) => return INSTRUCTION_COUNTER,
        (0x400, _) => SLOT_COUNTER,
        (code @ 0x8000..=0x8700, 0) => 1 << (FIRST_SHARE + (code >> 8 & 7) as u32),
        (0x1cd, _) if precision > 0 => 0xfe,
        (0x4a4 | 0x8a4 | 0x2cd, _) | (_, 0xce) => 0x1,
        (_, 0x2e | 0x3c) => with_fixed_counters(config, 0xff),
        (0x1a3 | 0x2a3 | 0x8a3, _) | (_, 0x01..=0x8f | 0xd0..=0xdf) => 0xf,
        _ => with_fixed_counters(config, 0xff),
    };
    // Only the first counter spreads its samples evenly.
    if precision == 3 && config != 0xc0 { counters & 1 } else { counters }
}

fn golden_cove(name: &str, kind: &str) -> Pmu {
    let mut files = format!(
        "{FORMATS} {FRONTEND} caps/pmu_name={kind} caps/max_precise=3 events/slots=event=0x00,umask=0x4 \
         events/mem-loads=event=0xcd,umask=0x1,ldlat=3 events/mem-stores=event=0xcd,umask=0x2 \
         events/mem-loads-aux=event=0x03,umask=0x82"
    );
    let shares =
        ["retiring", "bad-spec", "fe-bound", "be-bound", "heavy-ops", "br-mispredict", "fetch-lat", "mem-bound"];
    for (mask, share) in (0x80..).zip(shares) {
        files += &format!(" events/topdown-{share}=event=0x00,umask={mask:#x}");
    }
    Pmu {
        generic: GOLDEN_COVE_EVENTS,
        counters: golden_cove_counters,
        extra_register: |config| match config & CODE {
            0x12a | 0x12b => OFFCORE_REGISTERS,
            0x1cd => LATENCY_REGISTER,
            0x1c6 | 0x40ad | 0x4c2 => FRONTEND_REGISTER,
            _ => None,
        },
        counts: GOLDEN_COVE_COUNTS,
        ..Pmu::new(name, 4, Driver::Intel { precision: 3 }, &files)
    }
}

fn sapphire_rapids_uncore() -> Vec<Pmu> {
    const COMMON: &str = "cpumask=0,1 format/event=config:0-7 format/edge=config:18 format/inv=config:23";
    const PLAIN: &str = "format/umask=config:8-15,32-55 format/thresh=config:24-31";
    const CHA: &str = "format/umask=config:8-15,32-63 format/thresh=config:24-31 format/tid_en=config:16";
    const IIO: &str = "format/umask=config:8-15 format/thresh=config:24-35 format/ch_mask=config:36-47 \
        format/fc_mask=config:48-50";
    const FREE_RUNNING: &str = "format/umask=config:8-15 events/ioclk=event=0xff,umask=0x10";
    let memory = format!(
        "{PLAIN} events/cas_count_read=event=0x05,umask=0xcf events/cas_count_read.scale=6.103515625e-5 \
         events/cas_count_read.unit=MiB"
    );
    #[rustfmt::skip]
    let units = [
        ("cha_0", CHA), ("cha_1", CHA), ("iio_0", IIO), ("iio_free_running_0", FREE_RUNNING), ("imc_0", &memory),
        ("imc_1", &memory), ("irp_0", PLAIN), ("m2m_0", PLAIN), ("m2pcie_0", PLAIN), ("m3upi_0", PLAIN),
        ("pcu", PLAIN), ("upi_0", PLAIN), ("cxlcm_0", PLAIN), ("cxldp_0", PLAIN),
    ];
    let pmu = |(pmu_type, (name, files))| {
        Pmu::new(&format!("uncore_{name}"), pmu_type, Driver::Uncore, &format!("{COMMON} {files}"))
    };
    (20..).zip(units).map(pmu).collect()
}

pub fn sapphire_rapids(setup: Setup) -> Machine {
    let mut pmus = vec![golden_cove("cpu", "sapphire_rapids"), msr(), power("0,1")];
    pmus.extend(sapphire_rapids_uncore());
    Machine { setup, identity: identity(0x8f), topology: Topology::Sockets, pmus }
}

#[rustfmt::skip]
const GRACEMONT_EVENTS: &[(Generic, u64)] = &[
    (CYCLES, 0x3c), (INSTRUCTIONS, 0xc0), (BRANCHES, 0xc4), (BRANCH_MISSES, 0xc5), (REFERENCE_CYCLES, 0x300),
    (L1D_LOADS, 0x81d0), (L1I_LOADS, 0x380), (L1I_MISSES, 0x280), (LLC_LOADS, 0x1b7), (LLC_MISSES, 0x1b7),
    (DTLB_LOADS, 0x81d0), (DTLB_MISSES, 0xe08),
];

/// With five slots a cycle: 50% in the front end, 5% on bad speculation, 30% in the back end and 15% retiring.
const GRACEMONT_COUNTS: &[(u64, u64)] =
    &[(0x71, 5_000_000_000), (0x73, 500_000_000), (0x74, 3_000_000_000), (0xc2, 1_500_000_000)];

pub fn alder_lake(setup: Setup) -> Machine {
    assert!(setup.linux >= Linux(5, 13), "Alder Lake has no driver before Linux 5.13");
    let files = format!(
        "{FORMATS} caps/pmu_name=alderlake_hybrid caps/max_precise=3 events/mem-loads=event=0xd0,umask=0x5,ldlat=3 \
         events/mem-stores=event=0xd0,umask=0x6 events/topdown-retiring=event=0xc2,umask=0x0 \
         events/topdown-bad-spec=event=0x73,umask=0x0 events/topdown-fe-bound=event=0x71,umask=0x0 \
         events/topdown-be-bound=event=0x74,umask=0x0"
    );
    let little = Pmu {
        only_cpu: Some(1),
        is_little: true,
        generic: GRACEMONT_EVENTS,
        counters: |config, precision| match config & CODE {
            _ if precision == 3 && config != 0xc0 => 0x1,
            0x5d0 if precision > 0 => 0x3,
            _ => with_fixed_counters(config, 0x3f),
        },
        extra_register: |config| match config & CODE {
            0x1b7 | 0x2b7 => OFFCORE_REGISTERS,
            0x5d0 => LATENCY_REGISTER,
            _ => None,
        },
        counts: GRACEMONT_COUNTS,
        ..Pmu::new("cpu_atom", 10, Driver::Intel { precision: 3 }, &files)
    };
    let big = Pmu { only_cpu: Some(0), ..golden_cove("cpu_core", "alderlake_hybrid") };
    Machine { setup, identity: identity(0x97), topology: Topology::Cores, pmus: vec![big, little, msr(), power("0")] }
}

/// A virtual machine with the architectural events, two counters for them, and no PEBS.
pub fn small_guest(setup: Setup) -> Machine {
    let cores = Pmu {
        generic: &SKYLAKE_EVENTS[..4],
        counters: |_, _| 0x3,
        ..Pmu::new("cpu", 4, Driver::Intel { precision: 0 }, &format!("{FORMATS} caps/max_precise=0"))
    };
    let setup = Setup { allows_watchdog: false, ..setup };
    Machine { setup, identity: identity(0x55), topology: Topology::Cores, pmus: vec![cores, msr()] }
}
