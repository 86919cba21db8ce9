//! Arm's cores, and Apple's.

use crate::model::generic::*;
use crate::model::{Driver, Generic, Identity, Linux, Machine, Pmu, Setup, Topology};

const FILES: &str = "format/event=config:0-15 format/long=config1:0 events/cpu_cycles=event=0x0011 \
    events/inst_retired=event=0x0008 events/br_retired=event=0x0021 events/br_mis_pred=event=0x0010 \
    events/stall_frontend=event=0x0023 events/stall_backend=event=0x0024 events/l1d_cache=event=0x0004 \
    events/l1d_cache_refill=event=0x0003 events/l1i_cache=event=0x0014 events/l1i_cache_refill=event=0x0001 \
    events/ll_cache_rd=event=0x0036 events/ll_cache_miss_rd=event=0x0037 events/l1d_tlb=event=0x0025 \
    events/l1d_tlb_refill=event=0x0005";
const SLOT_FILES: &str = "events/op_retired=event=0x003a events/op_spec=event=0x003b events/stall_slot=event=0x003f \
    events/stall_slot_backend=event=0x003d events/stall_slot_frontend=event=0x003e";

#[rustfmt::skip]
const EVENTS: &[(Generic, u64)] = &[
    (BRANCHES, 0x21), (CYCLES, 0x11), (INSTRUCTIONS, 0x08), (BRANCH_MISSES, 0x10), (FRONTEND_STALLS, 0x23),
    (BACKEND_STALLS, 0x24), (L1D_LOADS, 0x04), (L1D_MISSES, 0x03), (L1I_LOADS, 0x14), (L1I_MISSES, 0x01),
    (LLC_LOADS, 0x36), (LLC_MISSES, 0x37), (DTLB_LOADS, 0x25), (DTLB_MISSES, 0x05),
];

/// With eight slots a cycle. By Arm's formulas that is 20% in the front end, 10% on bad speculation, 40% in the back
/// end and 30% retiring.
const V2_COUNTS: &[(u64, u64)] = &[
    (0x21, BRANCHES.count),
    (0x3e, 4_960_000_000),
    (0x3d, 10_080_000_000),
    (0x3f, 15_040_000_000),
    (0x3b, 8_960_000_000),
    (0x3a, 7_200_000_000),
];

/// With six counters, and one for cycles.
fn cores(name: &str, pmu_type: u32, linux: Linux, more_files: &str) -> Pmu {
    Pmu {
        // The driver used to take `branches` for an event that these cores do not have.
        generic: if linux >= Linux(6, 3) { EVENTS } else { &EVENTS[1..] },
        counts: &[(0x21, BRANCHES.count)],
        counters: |config, _| if config == 0x11 { 0x3f | 1 << 31 } else { 0x3f },
        ..Pmu::new(name, pmu_type, Driver::Arm, &format!("{FILES} {more_files}"))
    }
}

fn server(setup: Setup, midr: u64, cores: Pmu) -> Machine {
    let files = "cpumask=0-1 format/load_filter=config:33 format/store_filter=config:34 format/ts_enable=config:0";
    let pmus = vec![cores, Pmu::new("arm_spe_0", 9, Driver::Trace, files)];
    Machine { setup, identity: Identity::Arm([midr; 2]), topology: Topology::Cores, pmus }
}

pub fn neoverse_n1(setup: Setup) -> Machine {
    server(setup, 0x413f_d0c1, cores("armv8_pmuv3_0", 8, setup.linux, "cpus=0-1 caps/slots=0x00000000"))
}

pub fn neoverse_v2(setup: Setup) -> Machine {
    let files = format!("cpus=0-1 caps/slots=0x00000008 {SLOT_FILES}");
    server(setup, 0x410f_d4f1, Pmu { counts: V2_COUNTS, ..cores("armv8_pmuv3_0", 8, setup.linux, &files) })
}

pub fn big_little(setup: Setup) -> Machine {
    let little = Pmu {
        only_cpu: Some(1),
        is_little: true,
        counts: &[(0x21, BRANCHES.count / 4)],
        ..cores("armv8_cortex_a55", 8, setup.linux, "")
    };
    let big = Pmu { only_cpu: Some(0), ..cores("armv8_cortex_a76", 9, setup.linux, "") };
    let identity = Identity::Arm([0x414f_d0b0, 0x412f_d050]);
    Machine { setup, identity, topology: Topology::Cores, pmus: vec![little, big] }
}

fn apple_cores(name: &str, pmu_type: u32, cpu: u32) -> Pmu {
    let files = "format/event=config:0-7 events/cycles=event=0x02 events/instructions=event=0x8c";
    Pmu {
        only_cpu: Some(cpu),
        is_little: cpu == 1,
        generic: &[(CYCLES, 0x02), (INSTRUCTIONS, 0x8c)],
        counters: |config, _| match config {
            0x02 => 0x3fd,
            0x8c => 0x82,
            _ => 0x3fc,
        },
        ..Pmu::new(name, pmu_type, Driver::Apple, files)
    }
}

pub fn apple_m1(setup: Setup) -> Machine {
    assert!(setup.linux >= Linux(5, 18), "the M1's PMU has no driver before Linux 5.18");
    let pmus = vec![apple_cores("apple_icestorm_pmu", 8, 1), apple_cores("apple_firestorm_pmu", 9, 0)];
    Machine { setup, identity: Identity::Arm([0x611f_0231, 0x611f_0221]), topology: Topology::Cores, pmus }
}
