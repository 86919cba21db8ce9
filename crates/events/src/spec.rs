//! An event as the user asked for it, before a command decides how to open it.

use oxperf_base::{Cpu, Error, Result};
use oxperf_format::attr::{Attr, pmu_type};
use std::sync::Arc;

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// So many times a second.
    Frequency(u64),
    /// Once in so many events.
    Period(u64),
}

/// How a sample's callers are recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CallGraph {
    /// They are not.
    #[default]
    None,
    /// With the most frames, or 0 for the kernel's default.
    FramePointer(u16),
    /// With the size of the stack snapshot.
    Dwarf(u32),
    /// Snapshots, unwound while recording.
    Auto(u32),
    /// From the processor's stack of branches.
    Lbr,
}

impl CallGraph {
    /// The most that fits into a record beside the other fields.
    pub const LARGEST_SNAPSHOT: u32 = 65_528;
    /// What `auto` means without a size.
    pub const AUTO: Self = Self::Auto(60 << 10);

    /// Whether samples carry a copy of the stack, to be unwound.
    pub fn takes_snapshots(self) -> bool {
        matches!(self, Self::Dwarf(_) | Self::Auto(_))
    }

    /// Reads the value of `--call-graph`.
    pub fn parse(text: &str) -> Result<Self> {
        let (method, size) = text.split_once(',').map_or((text, None), |(method, size)| (method, Some(size.trim())));
        let number = |default: u32, largest: u32| match size.map(str::parse::<u32>) {
            None => Ok(default),
            Some(Ok(size @ 1..)) if size <= largest => Ok(size),
            Some(_) => Err(Error::at("invalid size", text, method.len() + 1..text.len())
                .help(format!("give a number from 1 to {largest}"))),
        };
        Ok(match method {
            "fp" => Self::FramePointer(number(0, u16::MAX.into())? as u16),
            "dwarf" => Self::Dwarf(number(8192, Self::LARGEST_SNAPSHOT)?.next_multiple_of(8)),
            "auto" if size.is_none() => Self::AUTO,
            "auto" => Self::Auto(number(0, Self::LARGEST_SNAPSHOT)?.next_multiple_of(8)),
            "lbr" if size.is_none() => Self::Lbr,
            "no" | "none" if size.is_none() => Self::None,
            _ => {
                return Err(Error::at("unknown way to record call graphs", text, 0..text.len())
                    .help("use `auto`, `fp`, `dwarf[,SIZE]` or `lbr`"));
            }
        })
    }
}

/// What we measure ourselves, without the kernel's help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// The time that has passed.
    Duration = 1,
    /// The CPU time in user space.
    UserTime,
    /// The CPU time in the kernel.
    SystemTime,
}

impl Tool {
    /// Each with its name.
    pub const ALL: [(&str, Self); 3] =
        [("duration_time", Self::Duration), ("user_time", Self::UserTime), ("system_time", Self::SystemTime)];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|(known, _)| *known == name).map(|(_, tool)| tool)
    }
}

/// The name of a tracepoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tracepoint {
    /// The part before the colon.
    pub system: String,
    /// The part after it.
    pub name: String,
}

/// As `-e` names it.
impl std::fmt::Display for Tracepoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.system, self.name)
    }
}

impl Tracepoint {
    /// Most count one for each record. These count the nanoseconds in a field.
    pub fn weight_field(&self) -> Option<&'static str> {
        match (&*self.system, &*self.name) {
            ("sched", "sched_stat_runtime") => Some("runtime"),
            ("sched", "sched_stat_wait" | "sched_stat_sleep" | "sched_stat_iowait" | "sched_stat_blocked") => {
                Some("delay")
            }
            _ => None,
        }
    }
}

/// A probe that exists only while its event is open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The program or library; `None` for the kernel.
    pub path: Option<String>,
    /// As the user wrote it.
    pub function: String,
    /// Into the file, once the function has been looked up; or into the kernel's function.
    pub offset: u64,
}

/// One event on one PMU, with all that its text has said.
#[derive(Clone, Debug, PartialEq)]
pub struct EventSpec {
    /// What it is shown as.
    pub name: String,
    /// What is counted, and where. How it is read is left to the command.
    pub attr: Attr,
    /// Of a count once it is scaled, or empty.
    pub unit: String,
    /// What a count is multiplied by.
    pub scale: f64,
    /// The CPUs that its PMU is confined to.
    pub cpus: Option<Vec<Cpu>>,
    /// The type of its PMU, if that is of one among several kinds of core.
    pub core_kind: Option<u32>,
    /// For a generic event on Arm: its PMU's type and own config for it, which older kernels need instead.
    pub native_code: Option<(u32, u64)>,
    /// Whether it is only counted, even in a group that samples.
    pub is_never_sampled: bool,
    /// Says that its table is for another processor.
    pub caveat: Option<Arc<str>>,
    /// Whether its PMU counts for a whole socket or machine, never for a task.
    pub is_uncore: bool,
    /// Whether the user chose among user, kernel and hypervisor.
    pub has_levels: bool,
    /// `P`: as precise as the PMU can be.
    pub wants_precision: bool,
    /// `S`: samples read the whole group.
    pub samples_group: bool,
    /// `W`: its group is broken up if it cannot be opened whole.
    pub is_weak: bool,
    /// The `period` and `freq` terms.
    pub rate: Option<Rate>,
    /// The `call-graph` and `stack-size` terms.
    pub call_graph: Option<CallGraph>,
    /// The `inherit` and `no-inherit` terms.
    pub inherits: Option<bool>,
    /// If it is one.
    pub tracepoint: Option<Tracepoint>,
    /// If it is one.
    pub probe: Option<Probe>,
    /// Each `--filter` that follows it.
    pub filters: Vec<String>,
    /// The cgroup that `-G` confines it to.
    pub cgroup: Option<String>,
}

impl EventSpec {
    /// With no modifiers or terms, and the unit that its kind has.
    pub fn new(name: &str, attr: Attr) -> Self {
        let (unit, scale) = match attr.pmu_type {
            pmu_type::TOOL => ("ns", 1.0),
            _ if attr.is_clock() => ("msec", 1e-6),
            _ => ("", 1.0),
        };
        Self {
            name: name.to_owned(),
            attr,
            unit: unit.to_owned(),
            scale,
            cpus: None,
            core_kind: None,
            native_code: None,
            is_never_sampled: false,
            caveat: None,
            is_uncore: false,
            has_levels: false,
            wants_precision: false,
            samples_group: false,
            is_weak: false,
            rate: None,
            call_graph: None,
            inherits: None,
            tracepoint: None,
            probe: None,
            filters: Vec::new(),
            cgroup: None,
        }
    }

    /// `None` for an event that the kernel counts.
    pub fn tool(&self) -> Option<Tool> {
        let mut tools = Tool::ALL.into_iter().map(|(_, tool)| tool);
        tools.find(|tool| self.attr.pmu_type == pmu_type::TOOL && self.attr.config == *tool as u64)
    }

    /// Whether its PMU is there on a CPU.
    pub fn counts_on(&self, cpu: Cpu) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu))
    }
}

/// Events that are scheduled together. Most groups have one member.
#[derive(Clone, Debug, PartialEq)]
pub struct EventGroup {
    /// `Some` for a group that the user wrote in braces, though it may be empty.
    pub name: Option<String>,
    /// The leader first. Never empty.
    pub members: Vec<EventSpec>,
}

impl EventGroup {
    /// An event that was written without braces.
    pub fn alone(event: EventSpec) -> Self {
        Self { name: None, members: vec![event] }
    }

    /// The member that the others are scheduled with.
    pub fn leader(&self) -> &EventSpec {
        &self.members[0]
    }
}
