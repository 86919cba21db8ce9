//! AMD's cores, whose precise events are those of IBS.

use super::{msr, power};
use crate::model::generic::*;
use crate::model::{Driver, Generic, Identity, Linux, Machine, Pmu, Setup, Topology};

const FILES: &str = "format/event=config:0-7,32-35 format/umask=config:8-15 format/edge=config:18 format/inv=config:23 \
    format/cmask=config:24-31 caps/max_precise=0 events/cpu-cycles=event=0x76 events/instructions=event=0xc0 \
    events/branch-instructions=event=0xc2 events/branch-misses=event=0xc3 events/stalled-cycles-frontend=event=0xa9";

#[rustfmt::skip]
const EVENTS: &[(Generic, u64)] = &[
    (CYCLES, 0x76), (INSTRUCTIONS, 0xc0), (BRANCHES, 0xc2), (BRANCH_MISSES, 0xc3), (FRONTEND_STALLS, 0xa9),
    (L1D_LOADS, 0x40), (L1D_MISSES, 0xc860), (L1I_LOADS, 0x80), (L1I_MISSES, 0x81), (DTLB_LOADS, 0xff45),
    (DTLB_MISSES, 0xf045),
];

/// With six slots a cycle: 20% in the front end, 10% on bad speculation, 35% in the back end, 5% to the other thread
/// and 30% retiring.
#[rustfmt::skip]
const ZEN4_COUNTS: &[(u64, u64)] = &[
    (0x1_0000_01a0, 3_600_000_000), (0x1_0600_01a0, 360_000_000), (0x1_0000_1ea0, 6_300_000_000),
    (0x1_0000_60a0, 900_000_000), (0x1_0000_30a2, 0), (0x7aa, 7_200_000_000), (0xc1, 5_400_000_000),
    (0x1_0000_00c2, 900_000_000), (0x96, 5_000_000), (0xa2d6, 800_000_000), (0x2d6, 1_000_000_000),
    (0x1_0000_0120, 2_000_000_000),
];

fn cores() -> Pmu {
    Pmu { generic: EVENTS, counters: |_, _| 0x3f, ..Pmu::new("cpu", 4, Driver::Amd, FILES) }
}

fn ibs(linux: Linux, extensions: &str) -> Pmu {
    let filter = if linux >= Linux(6, 14) { "format/swfilt=config2:0" } else { "" };
    let files = format!("format/cnt_ctl=config:19 {filter} {extensions}");
    Pmu { counters: |_, _| 1, ..Pmu::new("ibs_op", 11, Driver::Ibs, &files) }
}

pub fn zen2(setup: Setup) -> Machine {
    let cache = "cpumask=0 format/event=config:0-7 format/umask=config:8-15 format/slicemask=config:48-51 \
        format/threadmask=config:56-63";
    let pmus = vec![cores(), ibs(setup.linux, ""), Pmu::new("amd_l3", 13, Driver::Uncore, cache), msr(), power("0")];
    let identity = Identity::X86 { vendor: "AuthenticAMD", family: 23, model: 0x31 };
    Machine { setup, identity, topology: Topology::Threads, pmus }
}

pub fn zen4(setup: Setup) -> Machine {
    let cache = "cpumask=0 format/event=config:0-7 format/umask=config:8-15 format/coreid=config:42-44 \
        format/enallslices=config:46 format/enallcores=config:47 format/sliceid=config:48-50 \
        format/threadmask=config:56-57";
    let fabric = "cpumask=0 format/event=config:0-7,32-37 format/umask=config:8-15,24-27";
    let extensions =
        if setup.linux >= Linux(5, 19) { "caps/zen4_ibs_extensions=1 format/l3missonly=config:16" } else { "" };
    let pmus = vec![
        Pmu { counts: ZEN4_COUNTS, ..cores() },
        ibs(setup.linux, extensions),
        Pmu { counters: |_, _| 0x3f, ..Pmu::new("amd_l3", 13, Driver::Uncore, cache) },
        Pmu { counters: |_, _| 0xffff, ..Pmu::new("amd_df", 14, Driver::Uncore, fabric) },
        msr(),
        power("0"),
    ];
    let identity = Identity::X86 { vendor: "AuthenticAMD", family: 25, model: 0x11 };
    Machine { setup, identity, topology: Topology::Threads, pmus }
}
