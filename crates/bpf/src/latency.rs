//! Times what lies between two events, or between a function's entry and its return, and sums that in the kernel.

use crate::builder::Builder;
use crate::cgroups::CgroupLayout;
use crate::coordination::{Busy, Switch};
use crate::kernel::Kernel;
use crate::map::Map;
use crate::observed::ObservedTasks;
use crate::program::{Hook, Program};
use crate::totals::{Lengths, Totals, name_in};
use crate::value::{Helper, Operation, Value};
use oxperf_base::{Error, Ledger, Loss, Result};
use oxperf_format::histogram::Buckets;
use oxperf_format::tracepoint::Field;
use std::os::fd::{AsFd, BorrowedFd};

/// Beginnings whose end has not come. Past this many, the oldest are forgotten, and count as unpaired.
const MOST_OPEN: usize = 1 << 16;
/// Buckets that are not empty, over all groups.
const MOST_SUMS: usize = 1 << 16;
/// How many fields an end and its beginning can be paired by.
pub const MOST_KEY_FIELDS: usize = 4;
/// A program on an event decides for all its users, and this lets the event through.
const PASS: u64 = 1;

/// The words of a beginning. Those before `START` are the key of its group.
mod open {
    pub const GROUP: usize = 0;
    pub const START: usize = 2;
    pub const NAME: usize = 3;
}

mod tally {
    pub const BEGINNINGS: u64 = 0;
    pub const LONE_ENDS: u64 = 1;
    pub const SKIPPED: u64 = 2;
}

/// What histograms are kept apart by. It is read from the task that is running at the beginning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// The task's cgroup.
    Cgroup,
    /// The task's name.
    Comm,
    /// The task's process.
    Process,
}

/// Whose lengths a histogram has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    /// Everyone, where there is no [`Split`].
    Whole,
    /// By id.
    Cgroup(u64),
    /// By name.
    Comm(String),
    /// By id.
    Process(u32),
}

/// One of the two events around a length of time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    /// The earlier.
    Begin,
    /// The later.
    End,
}

/// What a program is run by, and so what an end and its beginning can have in common.
#[derive(Clone, Copy)]
pub enum Trigger<'a> {
    /// The two share these fields, or without any, their thread.
    Tracepoint(&'a [Field]),
    /// The two share their thread.
    Probe,
}

/// One bucket of one histogram.
pub struct Sum {
    /// Whose it is.
    pub group: Group,
    /// For a process: its name.
    pub name: String,
    /// What fell into it.
    pub lengths: Lengths,
}

/// The outcome of a run.
pub struct Measured {
    /// The buckets that are not empty.
    pub sums: Vec<Sum>,
    /// Beginnings whose end did not come, or that were forgotten.
    pub unpaired_beginnings: u64,
    /// Ends whose beginning was not seen.
    pub unpaired_ends: u64,
    /// The pairs for whose group and bucket there was no room, and the events for which no program ran.
    pub ledger: Ledger,
}

/// The programs and maps of one run.
pub struct Latency<'a> {
    kernel: &'a Kernel,
    observed: &'a ObservedTasks,
    split: Option<Split>,
    cgroups: Option<CgroupLayout>,
    /// From a task to its process's first thread, and to the name there.
    leader: u32,
    name: u32,
    programs: Vec<Program>,
    open: Map,
    totals: Totals,
    tallies: Map,
    switch: Switch,
    busy: Busy,
}

impl<'a> Latency<'a> {
    /// Makes the maps. Programs come from [`Self::hook_function`] or [`Self::program_for`].
    pub fn new(
        kernel: &'a Kernel,
        observed: &'a ObservedTasks,
        buckets: Buckets,
        split: Option<Split>,
    ) -> Result<Self> {
        let most_sums = if split.is_some() { MOST_SUMS } else { buckets.count };
        Ok(Self {
            kernel,
            observed,
            split,
            cgroups: if split == Some(Split::Cgroup) { Some(CgroupLayout::new(kernel)?) } else { None },
            leader: kernel.btf.require(&["task_struct.group_leader"])?.offset,
            name: kernel.btf.require(&["task_struct.comm"])?.offset,
            programs: Vec::new(),
            open: Map::lru_hash(MOST_KEY_FIELDS, open::NAME + 2, MOST_OPEN)?,
            totals: Totals::new(open::START, Some(buckets), most_sums)?,
            tallies: Map::per_cpu(1, 3)?,
            switch: Switch::new()?,
            busy: Busy::new()?,
        })
    }

    /// Refuses a kernel in which not just any function can be hooked.
    pub(crate) fn check_hooks(kernel: &Kernel) -> Result<()> {
        if kernel.btf.member("bpf_prog.active").is_none() {
            return Err(Error::new(
                "this kernel would run a hook again and again on a function that the hook itself calls",
            )
            .help("kprobes (CONFIG_KPROBE_EVENTS) are safe from that"));
        }
        kernel.check_function_hooks()
    }

    /// Hooks a function, whose calls are then paired exactly, even where they nest. Says whether this kernel can.
    pub fn hook_function(&mut self, name: &str) -> bool {
        if Self::check_hooks(self.kernel).is_err() {
            return false;
        }
        let load = |hook, edge| {
            Program::load(hook, |code| {
                self.busy.when_busy(code, |code| {
                    code.count(&self.tallies, tally::SKIPPED);
                    code.exit(0);
                });
                // The context is on the stack, in the same place at the entry and at the return.
                let task = code.call(Helper::Task, &[]);
                let frame = code.plain(code.context);
                self.write_edge(code, edge, &[task, frame], 0);
            })
        };
        let btf = &self.kernel.btf;
        match (load(Hook::Return(btf, name), Edge::End), load(Hook::Entry(btf, name), Edge::Begin)) {
            (Ok(end), Ok(begin)) => self.programs.extend([end, begin]),
            _ => return false,
        }
        true
    }

    /// Gives a program for the caller to put on an event.
    pub fn program_for(&mut self, edge: Edge, trigger: Trigger) -> Result<BorrowedFd<'_>> {
        let (hook, fields) = match trigger {
            Trigger::Tracepoint(fields) => (Hook::Record, fields),
            Trigger::Probe => (Hook::Probe, &[][..]),
        };
        let program = Program::load(hook, |code| {
            let key = if fields.is_empty() {
                // The idle tasks share an id, and a task's address is used again after it.
                vec![code.call(Helper::Task, &[]), code.call(Helper::ProcessAndThread, &[])]
            } else {
                fields.iter().map(|field| write_field(code, field)).collect()
            };
            self.write_edge(code, edge, &key, PASS);
        })?;
        self.programs.push(program);
        Ok(self.programs[self.programs.len() - 1].as_fd())
    }

    fn write_edge(&self, code: &mut Builder, edge: Edge, key: &[Value], result: u64) {
        let mut key = key.to_vec();
        key.resize(MOST_KEY_FIELDS, 0.into());
        self.switch.write_check(code, result);
        match edge {
            Edge::Begin => {
                self.observed.write_check(code, result);
                self.write_begin(code, &key);
            }
            Edge::End => {
                let now = code.call(Helper::MonotonicTime, &[]);
                let beginning = code.lookup(&self.open, &key);
                code.when(beginning.is(0), |code| {
                    self.observed.write_check(code, result);
                    code.count(&self.tallies, tally::LONE_ENDS);
                    code.exit(result);
                });
                let start = code.load(beginning, open::START);
                // Another CPU has just begun anew with the same key.
                code.exit_if(start.exceeds(now), result);
                let length = code.compute(now, Operation::Subtract, start);
                self.busy.around(code, |code| {
                    self.totals.write_add(code, beginning, open::START, open::NAME, length);
                    code.delete(&self.open, &key);
                });
            }
        }
        code.exit(result);
    }

    fn write_begin(&self, code: &mut Builder, key: &[Value]) {
        code.count(&self.tallies, tally::BEGINNINGS);
        let name_of = |code: &mut Builder, task| [0, 8].map(|part| code.read(task, self.name + part, 8));
        let mut group = [0.into(); 2];
        let mut name = [0.into(); 2];
        match (self.split, &self.cgroups) {
            (Some(Split::Comm), _) => {
                let task = code.call(Helper::Task, &[]);
                group = name_of(code, task);
            }
            (Some(Split::Process), _) => {
                let ids = code.call(Helper::ProcessAndThread, &[]);
                let task = code.call(Helper::Task, &[]);
                group[0] = code.compute(ids, Operation::ShiftRight, 32);
                let leader = code.read(task, self.leader, 8);
                name = name_of(code, leader);
            }
            (_, Some(cgroups)) => group[0] = cgroups.write_current_id(code),
            _ => {}
        }
        self.busy.around(code, |code| {
            let now = code.call(Helper::MonotonicTime, &[]);
            code.update(&self.open, key, &[group[0], group[1], now, name[0], name[1]]);
        });
    }

    /// Lets the programs work.
    pub fn start(&self) {
        self.switch.set(true);
    }

    /// Stops, and reads the sums.
    pub fn finish(self) -> Measured {
        self.switch.set(false);
        let mut sums = Vec::new();
        for total in self.totals.read() {
            let group = match self.split {
                None => Group::Whole,
                Some(Split::Cgroup) => Group::Cgroup(total.key[open::GROUP]),
                Some(Split::Comm) => Group::Comm(name_in(&total.key)),
                Some(Split::Process) => Group::Process(total.key[open::GROUP] as u32),
            };
            sums.push(Sum { group, name: total.name, lengths: total.lengths });
        }
        let overflows = self.totals.overflows();
        let paired = overflows + sums.iter().map(|sum| sum.lengths.count).sum::<u64>();
        let mut ledger = Ledger::default();
        ledger.enter(Loss::SumsFull, overflows);
        ledger.enter(Loss::ProgramSkipped, self.tallies.total(tally::SKIPPED));
        ledger.enter(Loss::ProgramSkipped, self.programs.iter().map(Program::skipped_runs).sum());
        Measured {
            sums,
            unpaired_beginnings: self.tallies.total(tally::BEGINNINGS).saturating_sub(paired),
            unpaired_ends: self.tallies.total(tally::LONE_ENDS),
            ledger,
        }
    }
}

/// A field's value as a word, so that fields of different sizes compare equal.
fn write_field(code: &mut Builder, field: &Field) -> Value {
    let value = code.read(code.context, field.offset as u32, field.size as u32);
    if field.is_signed && field.size < 8 {
        let sign = 1u64 << (8 * field.size - 1);
        code.when(value.has(sign), |code| code.change(value, Operation::Or, !(sign - 1)));
    }
    value
}
