//! What to record, and the attributes that follow from it.

use crate::control::Schedule;
use crate::target::Target;
use crate::{Notice, Notify};
use oxperf_base::{Error, Machine, Result};
use oxperf_events::{CallGraph, EventGroup, EventSpec, Rate};
use oxperf_format::attr::{Attr, AttrFlags, BranchType, ReadFormat, SampleType, pmu_type, software};

/// The general registers, by the kernel's numbering, without the segment registers that it refuses to sample.
const USER_REGISTERS: u64 = if cfg!(target_arch = "aarch64") { (1 << 33) - 1 } else { 0xff_0fff };

#[derive(Clone, Debug)]
pub struct Config {
    pub groups: Vec<EventGroup>,
    pub target: Target,
    /// For events that have no rate of their own.
    pub rate: Option<Rate>,
    pub default_frequency: u64,
    /// Whether a frequency above the kernel's limit is an error, rather than lowered.
    pub is_rate_strict: bool,
    pub call_graph: CallGraph,
    /// Sample fields and attribute flags to add.
    pub fields: SampleType,
    pub flags: AttrFlags,
    /// Flags to add to the event that tracks processes.
    pub tracking_flags: AttrFlags,
    pub branch_filter: BranchType,
    pub clock: Option<i32>,
    pub inherits: bool,
    /// `None` lets the rings be as large as is useful and allowed.
    pub ring_pages: Option<usize>,
    pub overwrites: bool,
    pub schedule: Schedule,
    /// Whether a controller may disable the events.
    pub is_controlled: bool,
    /// The system calls whose paths go to the `bpf-output` event, each with a bit for every such argument.
    pub copied_paths: Vec<(u64, u64)>,
}

impl Config {
    pub fn new(groups: Vec<EventGroup>, target: Target) -> Self {
        Self {
            groups,
            target,
            rate: None,
            default_frequency: 4000,
            is_rate_strict: false,
            call_graph: CallGraph::None,
            fields: SampleType::empty(),
            flags: AttrFlags::empty(),
            tracking_flags: AttrFlags::empty(),
            branch_filter: BranchType::empty(),
            clock: None,
            inherits: true,
            ring_pages: None,
            overwrites: false,
            schedule: Schedule::default(),
            is_controlled: false,
            copied_paths: Vec::new(),
        }
    }

    fn specs(&self) -> impl Iterator<Item = &EventSpec> {
        self.groups.iter().flat_map(|group| &group.members)
    }

    pub fn unwinds_while_recording(&self) -> bool {
        self.specs().any(|spec| matches!(spec.call_graph.unwrap_or(self.call_graph), CallGraph::Auto(_)))
    }

    pub(super) fn default_ring_pages(&self, cpus: usize) -> usize {
        let bytes = match self.call_graph {
            // Snapshots fill a ring a hundred times as fast.
            CallGraph::Auto(_) | CallGraph::Dwarf(_) => ((128 << 20) / cpus.max(1)).clamp(2 << 20, 8 << 20),
            _ if self.specs().any(|spec| spec.tracepoint.is_some()) => {
                ((32 << 20) / cpus.max(1)).clamp(1 << 20, 4 << 20)
            }
            _ => 512 << 10,
        };
        1 << (bytes / rustix::param::page_size()).max(1).ilog2()
    }

    /// The events with their attributes complete, and after them one that only tracks processes, where one is needed.
    pub(super) fn complete(&self, machine: &Machine, notify: Notify) -> Result<Vec<EventGroup>> {
        if let Some(tool) = self.specs().find(|spec| spec.tool().is_some()) {
            return Err(Error::new(format!("`{}` cannot be sampled", tool.name)).help("count it with `oxperf stat`"));
        }
        let mut groups = self.groups.clone();
        for group in &mut groups {
            let is_read_as_group = group.members.len() > 1 && group.members.iter().any(|member| member.samples_group);
            for (index, spec) in group.members.iter_mut().enumerate() {
                self.set_common(spec, index == 0);
                self.set_sampling(spec, machine, notify)?;
                if spec.samples_group || is_read_as_group {
                    spec.attr.sample_type |= SampleType::READ;
                }
                if is_read_as_group {
                    spec.attr.read_format |= ReadFormat::GROUP;
                    // The leader samples for all.
                    spec.attr.sample_period *= u64::from(index == 0);
                    spec.attr.set(AttrFlags::FREQ, index == 0 && spec.attr.has(AttrFlags::FREQ));
                }
            }
        }
        // The first event can track only if it is always on, on every CPU, and is never overwritten.
        let first = groups[0].leader();
        let is_always_on = !self.schedule.starts_disabled && !self.is_controlled && !self.overwrites;
        let first_tracks = is_always_on
            && !self.target.is_cpus()
            && first.cpus.is_none()
            && (first.filters.is_empty() || first.tracepoint.is_none());
        if !first_tracks {
            let mut tracker = EventSpec {
                has_levels: true,
                ..EventSpec::new("dummy:u", Attr::new(pmu_type::SOFTWARE, software::DUMMY))
            };
            self.set_common(&mut tracker, true);
            tracker.attr.sample_period = 1;
            tracker.attr.set(AttrFlags::USER_ONLY, true);
            tracker.attr.set(AttrFlags::ENABLE_ON_EXEC, self.target == Target::Workload);
            groups.push(EventGroup::alone(tracker));
        }
        let tracker = if first_tracks { 0 } else { groups.len() - 1 };
        // perf reads unwind tables through the mappings that hold them, which are not code.
        let stores_stacks =
            self.specs().any(|spec| matches!(spec.call_graph.unwrap_or(self.call_graph), CallGraph::Dwarf(_)));
        let maps_data = if self.fields.contains(SampleType::ADDR) || stores_stacks {
            AttrFlags::MMAP_DATA
        } else {
            AttrFlags::empty()
        };
        groups[tracker].members[0].attr.flags |= AttrFlags::MMAP
            | AttrFlags::MMAP2
            | AttrFlags::BUILD_ID
            | AttrFlags::COMM
            | AttrFlags::COMM_EXEC
            | AttrFlags::TASK
            | AttrFlags::KSYMBOL
            | maps_data
            | self.tracking_flags;
        // Only its id tells that a sample has strayed.
        if groups.len() > 1 || groups[0].members.len() > 1 || super::strays::can_stray(&groups[0].leader().attr) {
            groups
                .iter_mut()
                .flat_map(|group| &mut group.members)
                .for_each(|spec| spec.attr.sample_type |= SampleType::IDENTIFIER);
        }
        Ok(groups)
    }

    fn set_common(&self, spec: &mut EventSpec, is_leader: bool) {
        let (attr, is_cpus) = (&mut spec.attr, self.target.is_cpus());
        attr.sample_type |= SampleType::IP
            | SampleType::TID
            | SampleType::TIME
            | (self.fields & SampleType::CPU)
            | if is_cpus { SampleType::CPU } else { SampleType::empty() };
        attr.read_format = ReadFormat::ID | ReadFormat::LOST;
        attr.set(AttrFlags::SAMPLE_ID_ALL, true);
        attr.set(AttrFlags::INHERIT, spec.inherits.unwrap_or(self.inherits) && !is_cpus);
        attr.set(AttrFlags::DISABLED, is_leader);
        attr.set(
            AttrFlags::ENABLE_ON_EXEC,
            is_leader && self.target == Target::Workload && !self.schedule.starts_disabled,
        );
        attr.set(AttrFlags::USE_CLOCKID, self.clock.is_some());
        attr.clockid = self.clock.unwrap_or(0);
    }

    fn set_sampling(&self, spec: &mut EventSpec, machine: &Machine, notify: Notify) -> Result<()> {
        let is_discrete =
            spec.tracepoint.is_some() || spec.probe.is_some() || spec.attr.pmu_type == pmu_type::BREAKPOINT;
        let attr = &mut spec.attr;
        attr.sample_type |= self.fields
            | if spec.tracepoint.is_some() {
                SampleType::RAW | SampleType::CPU | SampleType::PERIOD
            } else {
                SampleType::empty()
            };
        attr.flags |= if spec.has_levels {
            self.flags & !(AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_KERNEL)
        } else {
            self.flags
        };
        spec.has_levels |= self.flags.intersects(AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_KERNEL);
        attr.set(AttrFlags::WRITE_BACKWARD, self.overwrites);
        match spec.rate.or(self.rate) {
            Some(Rate::Period(0) | Rate::Frequency(0)) => {
                return Err(Error::new("the sampling rate is zero").help("give `-F` or `-c` a positive number"));
            }
            Some(Rate::Period(period)) => {
                attr.sample_period = period;
                // The kernel ignores a tracepoint's period if samples carry their own.
                match &spec.tracepoint {
                    Some(tracepoint) if period > 1 && tracepoint.weight_field().is_some() => notify(Notice::Note(
                        format!("every record of `{}` is kept, since each has a weight of its own", spec.name),
                    )),
                    Some(_) if period > 1 => attr.sample_type &= !SampleType::PERIOD | self.fields,
                    _ => {}
                }
            }
            None if is_discrete => attr.sample_period = 1,
            asked => {
                let wanted =
                    if let Some(Rate::Frequency(frequency)) = asked { frequency } else { self.default_frequency };
                let highest = machine.sysctl("perf_event_max_sample_rate").map_or(wanted, |highest| highest as u64);
                if wanted > highest && wanted != u64::MAX {
                    let cause =
                        format!("{wanted} samples a second are more than kernel.perf_event_max_sample_rate, {highest}");
                    if self.is_rate_strict {
                        return Err(Error::new(cause).help("lower `-F`, or raise that setting"));
                    }
                    notify(Notice::Note(format!("{cause}; sampling at that rate")));
                }
                attr.sample_period = wanted.min(highest);
                attr.set(AttrFlags::FREQ, true);
                attr.sample_type |= SampleType::PERIOD;
            }
        }
        attr.branch_sample_type = self.branch_filter;
        match spec.call_graph.unwrap_or(self.call_graph) {
            CallGraph::None => {}
            CallGraph::FramePointer(depth) => {
                attr.sample_type |= SampleType::CALLCHAIN;
                attr.sample_max_stack = attr.sample_max_stack.max(depth);
            }
            method @ (CallGraph::Dwarf(size) | CallGraph::Auto(size)) => {
                attr.sample_type |= SampleType::CALLCHAIN | SampleType::REGS_USER | SampleType::STACK_USER;
                (attr.sample_regs_user, attr.sample_stack_user) = (USER_REGISTERS, size);
                // `auto` keeps the kernel's walk of frame pointers, to go on with where the snapshot ends.
                if matches!(method, CallGraph::Dwarf(_)) {
                    attr.set(AttrFlags::EXCLUDE_CALLCHAIN_USER, true);
                }
            }
            CallGraph::Lbr => {
                attr.sample_type |= SampleType::CALLCHAIN;
                attr.branch_sample_type = BranchType::USER
                    | BranchType::CALL_STACK
                    | BranchType::NO_FLAGS
                    | BranchType::NO_CYCLES
                    | BranchType::HW_INDEX;
            }
        }
        if !attr.branch_sample_type.is_empty() {
            attr.sample_type |= SampleType::BRANCH_STACK;
        }
        Ok(())
    }
}
