//! What the kernel and its drivers refuse, in the order in which they check it.

use crate::model::{Driver, Linux, Machine, Pmu};
use crate::schedule::{self, Demand};
use oxperf_format::attr::{Attr, AttrFlags, ReadFormat, SampleType, pmu_type};
use syscalls::Errno;

/// The arguments of `perf_event_open`.
#[derive(Clone, Copy)]
pub struct Request {
    pub attr: Attr,
    /// `None` for whatever runs on the CPU.
    pub task: Option<i32>,
    pub cpu: Option<u32>,
}

/// An event that a PMU has accepted.
#[derive(Clone, Copy)]
pub struct Accepted {
    pub pmu_type: u32,
    /// As the hardware gets it.
    pub config: u64,
    pub demand: Demand,
    /// In each second that it has a counter.
    pub count: u64,
}

/// One that is in the group already, the leader first. A software event has no PMU here.
pub type Member = (Attr, Option<Accepted>);

const EXCLUSIONS: AttrFlags = AttrFlags::USER_ONLY
    .union(AttrFlags::EXCLUDE_USER)
    .union(AttrFlags::EXCLUDE_IDLE)
    .union(AttrFlags::EXCLUDE_GUEST)
    .union(AttrFlags::EXCLUDE_HOST);

fn refuse_if(is_refused: bool, error: Errno) -> Result<(), Errno> {
    if is_refused { Err(error) } else { Ok(()) }
}

/// Gives `None` for an event that needs no hardware.
pub fn accept(machine: &Machine, request: &Request, group: &[Member]) -> Result<Option<Accepted>, Errno> {
    check_in_core(machine, request)?;
    if matches!(request.attr.pmu_type, pmu_type::SOFTWARE | pmu_type::TRACEPOINT | pmu_type::BREAKPOINT) {
        return Ok(None);
    }
    let pmu = find_pmu(machine, request)?;
    let event = match pmu.driver {
        Driver::Amd if request.attr.precise_ip() > 0 => return forward_to_ibs(machine, request, group),
        _ => map(pmu, &request.attr)?,
    };
    let Request { attr, task, .. } = request;
    let is_sampling = attr.sample_period != 0;
    match pmu.driver {
        Driver::Intel { precision } => check_intel(machine, pmu, precision, attr, event, group)?,
        Driver::Amd => refuse_if(attr.samples(SampleType::BRANCH_STACK), Errno::EOPNOTSUPP)?,
        Driver::Ibs => check_ibs(machine, request)?,
        Driver::Arm => {
            refuse_if(attr.samples(SampleType::BRANCH_STACK) || attr.has(AttrFlags::EXCLUDE_IDLE), Errno::EOPNOTSUPP)?
        }
        Driver::Apple => {
            let error = if machine.setup.linux >= Linux(6, 8) { Errno::EOPNOTSUPP } else { Errno::EINVAL };
            refuse_if(!attr.has(AttrFlags::EXCLUDE_GUEST), error)?;
        }
        Driver::Uncore => refuse_if(task.is_some() || is_sampling || attr.has(EXCLUSIONS), Errno::EINVAL)?,
        Driver::Msr => refuse_if(is_sampling || attr.has(EXCLUSIONS), Errno::EINVAL)?,
        Driver::Trace => {}
    }
    // The driver of AMD's uncore accepts any group.
    if !pmu.name.starts_with("amd_") {
        check_group(pmu, event, group)?;
    }
    Ok(Some(event))
}

fn check_in_core(machine: &Machine, Request { attr, task, cpu }: &Request) -> Result<(), Errno> {
    let sizes = SampleType::CODE_PAGE_SIZE | SampleType::DATA_PAGE_SIZE;
    let additions = [
        (Linux(5, 11), attr.samples(sizes)),
        (Linux(5, 12), attr.has(AttrFlags::BUILD_ID) || attr.samples(SampleType::WEIGHT_STRUCT)),
        (Linux(6, 0), attr.read_format.contains(ReadFormat::LOST)),
    ];
    let setup = machine.setup;
    refuse_if(additions.iter().any(|(since, is_used)| *is_used && setup.linux < *since), Errno::EINVAL)?;
    let sees_kernel = !attr.has(AttrFlags::EXCLUDE_KERNEL) || attr.samples(SampleType::PHYS_ADDR);
    refuse_if(sees_kernel && !setup.is_privileged, Errno::EACCES)?;
    refuse_if(cpu.map_or(task.is_none(), |cpu| cpu > 1), Errno::EINVAL)?;
    let inherits_readings = attr.has(AttrFlags::INHERIT) && attr.samples(SampleType::READ);
    refuse_if(inherits_readings && setup.linux < Linux(6, 12), Errno::EINVAL)?;
    refuse_if(task.is_none() && !setup.is_privileged, Errno::EACCES)
}

fn is_generic(attr: &Attr) -> bool {
    matches!(attr.pmu_type, pmu_type::HARDWARE | pmu_type::HW_CACHE)
}

fn find_pmu<'a>(machine: &'a Machine, Request { attr, cpu, .. }: &Request) -> Result<&'a Pmu, Errno> {
    let mut named = if is_generic(attr) { (attr.config >> 32) as u32 } else { attr.pmu_type };
    // The high half meant nothing then: a hardware event is too large with it, and one of a cache ignores it.
    if is_generic(attr) && machine.setup.linux < Linux(5, 13) {
        refuse_if(named != 0 && attr.pmu_type == pmu_type::HARDWARE, Errno::EINVAL)?;
        named = 0;
    }
    let pmu = match named {
        // Without a PMU of that number, the first that takes the event has it.
        0 | pmu_type::RAW => machine
            .pmu_of_type(pmu_type::RAW)
            .or_else(|| machine.pmus.iter().find(|pmu| pmu.driver.is_of_cores() && pmu.is_on(*cpu))),
        _ => machine.pmu_of_type(named),
    };
    let pmu = pmu.filter(|pmu| pmu.is_on(*cpu)).ok_or(Errno::ENOENT)?;
    let takes_its_number = match pmu.driver {
        Driver::Arm | Driver::Apple => machine.setup.linux >= Linux(6, 6),
        _ => pmu.only_cpu.is_some() || pmu.pmu_type == pmu_type::RAW,
    };
    refuse_if(is_generic(attr) && named != 0 && !takes_its_number, Errno::ENOENT)?;
    Ok(pmu)
}

fn map(pmu: &Pmu, attr: &Attr) -> Result<Accepted, Errno> {
    let (config, config1, count) = if is_generic(attr) {
        let wanted = (attr.pmu_type, attr.config & u64::from(u32::MAX));
        let known = pmu.generic.iter().find(|(event, _)| (event.pmu_type, event.config) == wanted);
        let (event, native) = known.ok_or(Errno::ENOENT)?;
        (*native, event.config, pmu.generic_count(*event))
    } else {
        (attr.config, attr.config1, pmu.count(attr.config, attr.config1))
    };
    Ok(Accepted { pmu_type: pmu.pmu_type, config, demand: Demand::new(pmu, config, config1, attr.precise_ip()), count })
}

fn check_intel(
    machine: &Machine,
    pmu: &Pmu,
    precision: u8,
    attr: &Attr,
    event: Accepted,
    group: &[Member],
) -> Result<(), Errno> {
    const SLOTS: u64 = 0x400;
    const LOADS: u64 = 0x1cd;
    const LOADS_HELPER: u64 = 0x8203;
    const ANY_THREAD: u64 = 1 << 21;
    let is_sampling = attr.sample_period != 0;
    let has_config = |(_, accepted): &Member, config| accepted.is_some_and(|accepted| accepted.config == config);
    refuse_if(attr.precise_ip() > precision, Errno::EOPNOTSUPP)?;
    refuse_if(attr.precise_ip() > 0 && !is_sampling, Errno::EINVAL)?;
    if pmu.has_file("events/slots") && event.config & 0x80ff == 0x8000 {
        let is_led_by_slots =
            group.first().is_some_and(|leader| has_config(leader, SLOTS) && leader.0.sample_period == 0);
        refuse_if(is_sampling || !is_led_by_slots, Errno::EINVAL)?;
    }
    if pmu.has_file("events/mem-loads-aux") && event.config == LOADS && attr.samples(SampleType::DATA_SRC) {
        refuse_if(!group.iter().any(|member| has_config(member, LOADS_HELPER)), Errno::ENODATA)?;
    }
    refuse_if(event.config & ANY_THREAD != 0 && !machine.setup.is_privileged, Errno::EACCES)
}

/// IBS can stand in for cycles and for retired operations.
fn forward_to_ibs(machine: &Machine, request: &Request, group: &[Member]) -> Result<Option<Accepted>, Errno> {
    refuse_if(request.attr.precise_ip() > 2, Errno::EOPNOTSUPP)?;
    let config = match (request.attr.pmu_type, request.attr.config) {
        (pmu_type::HARDWARE, 0) | (pmu_type::RAW, 0x76) => 0,
        (pmu_type::RAW, 0xc1) => 1 << 19,
        _ => return Err(Errno::ENOENT),
    };
    let ibs = machine.pmus.iter().find(|pmu| pmu.driver == Driver::Ibs).ok_or(Errno::ENOENT)?;
    accept(machine, &Request { attr: Attr { pmu_type: ibs.pmu_type, config, ..request.attr }, ..*request }, group)
}

fn check_ibs(machine: &Machine, Request { attr, task, .. }: &Request) -> Result<(), Errno> {
    let linux = machine.setup.linux;
    let filtered = match attr.config2 & 1 {
        1 if linux >= Linux(6, 14) => AttrFlags::USER_ONLY | AttrFlags::EXCLUDE_USER,
        _ => AttrFlags::empty(),
    };
    let is_odd_period = !attr.has(AttrFlags::FREQ) && attr.sample_period % 16 != 0;
    refuse_if(attr.samples(SampleType::BRANCH_STACK), Errno::EOPNOTSUPP)?;
    refuse_if(attr.has(EXCLUSIONS - filtered) || attr.sample_period == 0 || is_odd_period, Errno::EINVAL)?;
    refuse_if(task.is_some() && linux < Linux(6, 2), Errno::EINVAL)
}

/// A group is checked against an empty PMU, whatever is pinned there.
fn check_group(pmu: &Pmu, event: Accepted, group: &[Member]) -> Result<(), Errno> {
    let mut demands = vec![event.demand];
    for (attr, accepted) in group {
        let Some(accepted) = accepted else { continue };
        refuse_if(accepted.pmu_type != pmu.pmu_type, Errno::EINVAL)?;
        let is_off = attr.has(AttrFlags::DISABLED) && !attr.has(AttrFlags::ENABLE_ON_EXEC);
        // Arm's driver leaves out a leader that is off, and so accepts a group that can never be on.
        if !(is_off && matches!(pmu.driver, Driver::Arm | Driver::Apple)) {
            demands.push(accepted.demand);
        }
    }
    refuse_if(!schedule::fit(&demands), Errno::EINVAL)
}
