//! Divides the counts of one set of events on each CPU among cgroups.
//!
//! Each CPU remembers which cgroup it is working for. When that changes, what the events have counted since goes to the
//! innermost monitored cgroup around the old one. The reader adds it to the monitored cgroups further out, so a switch
//! costs the same at any depth.

mod collector;
mod switch;

pub use collector::Deliver;

use crate::builder::Builder;
use crate::cgroups::{CgroupLayout, CgroupPlace};
use crate::kernel::Kernel;
use crate::map::Map;
use crate::program::{Hook, Program};
use crate::value::{Helper, Value};
use collector::Collector;
use oxperf_base::{Cpu, Error, Result};
use std::os::fd::BorrowedFd;

const MOST_EVENTS: usize = 256;
const MOST_CGROUPS: usize = 1 << 16;
/// A path has no room for more.
const MOST_LEVELS: usize = 2048;
/// The maps, the programs and their links.
pub const DESCRIPTORS: usize = 13;
/// A count, and its enabled and running times.
const READING: usize = 3;

/// The words of a CPU's state.
mod state {
    /// The id of the cgroup that it is working for.
    pub const CGROUP: usize = 0;
    /// One more than the number of the monitored cgroup that gets the counts; 0 for none.
    pub const ACCOUNT: usize = 1;
    pub const LAST_READINGS: usize = 2;
}

/// What the kernel lets a program read of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// The count, and for how long the event was enabled and running.
    WithTimes,
    /// The count alone. Both times are then the time that has passed.
    Bare,
}

impl Reading {
    fn of_this_kernel(events: &Map) -> Self {
        let with_times = Program::load(Hook::Request, |code| {
            let reading = code.buffer(&[0.into(); READING]);
            Self::WithTimes.write(code, events, 0.into(), reading);
        });
        if with_times.is_ok() { Self::WithTimes } else { Self::Bare }
    }

    /// Fills in `reading`, and gives 0 or a negated errno. For [`Self::Bare`] its times must be there already.
    fn write(self, code: &mut Builder, events: &Map, index: Value, reading: Value) -> Value {
        const LARGEST_COUNT: u64 = -4096i64 as u64;
        if self == Self::WithTimes {
            return code.call(Helper::ReadCounter, &[events.into(), index, reading, (8 * READING as u64).into()]);
        }
        let outcome = code.call(Helper::ReadBareCount, &[events.into(), index]);
        code.store(reading, 0, outcome);
        code.when(Value::from(LARGEST_COUNT).exceeds(outcome), |code| code.set(outcome, 0));
        outcome
    }
}

/// The parts that depend on how many cgroups there are, and on how deep.
struct Accounts {
    /// By cgroup id.
    numbers: Map,
    sums: Map,
    capacity: usize,
    levels: usize,
}

struct Running {
    accounts: Accounts,
    flush: Program,
    hooks: Vec<Program>,
}

/// Has the kernel divide the counts of each CPU among the cgroups that are monitored.
pub struct Divider {
    kernel: Kernel,
    layout: CgroupLayout,
    reading: Reading,
    event_count: usize,
    events: Map,
    state: Map,
    running: Option<Running>,
    ids: Vec<u64>,
    collector: Collector,
}

impl Divider {
    /// For so many events on each CPU. Nothing is attached before [`Self::monitor`].
    pub fn new(kernel: Kernel, event_count: usize) -> Result<Self> {
        if event_count > MOST_EVENTS {
            return Err(
                Error::new(format!("`--bpf-counters` takes up to {MOST_EVENTS} events")).help("count fewer at once")
            );
        }
        let events = Map::of_events(kernel.cpu_slots() * event_count.max(1))?;
        Ok(Self {
            layout: CgroupLayout::new(&kernel)?,
            reading: Reading::of_this_kernel(&events),
            events,
            state: Map::per_cpu(state::LAST_READINGS + READING * event_count, 1)?,
            collector: Collector::new(kernel.cpus.possible.clone(), event_count),
            kernel,
            event_count,
            running: None,
            ids: Vec::new(),
        })
    }

    /// Has the kernel check the programs that a run would use, and attaches none.
    pub fn probe(kernel: Kernel) -> Result<Reading> {
        let divider = Self::new(kernel, 1)?;
        divider.load(Hook::Request, &divider.new_accounts(1, 1)?)?;
        Ok(divider.reading)
    }

    /// What this kernel lets the programs read.
    pub fn reading(&self) -> Reading {
        self.reading
    }

    fn index(&self, cpu: Cpu, event: usize) -> usize {
        cpu.index() * self.event_count + event
    }

    /// Hands over the counter of one event on one CPU.
    pub fn add_event(&self, cpu: Cpu, event: usize, descriptor: BorrowedFd) -> Result<()> {
        self.events.set_event(self.index(cpu, event), descriptor)
    }

    /// Takes the last of what a CPU's events have counted, and prepares it for new ones, which start from 0.
    pub fn remove_events(&self, cpu: Cpu) {
        self.flush_on(cpu);
        for event in 0..self.event_count {
            self.events.remove(&[self.index(cpu, event) as u64]);
        }
        self.flush_on(cpu);
    }

    /// Monitors more cgroups, which get the next numbers. Making room may deliver counts.
    pub fn monitor(&mut self, cgroups: &[CgroupPlace], deliver: Deliver) -> Result<()> {
        let count = self.ids.len() + cgroups.len();
        let known = self.running.as_ref().map(|running| &running.accounts);
        let levels = cgroups
            .iter()
            .map(|cgroup| cgroup.level as usize + 1)
            .chain(known.map(|known| known.levels))
            .max()
            .unwrap_or(1);
        if count > MOST_CGROUPS || levels > MOST_LEVELS {
            let cause =
                format!("`--bpf-counters` takes up to {MOST_CGROUPS} cgroups in one run, {MOST_LEVELS} levels deep");
            return Err(Error::new(cause).help("choose fewer with `--for-each-cgroup`"));
        }
        if known.is_none_or(|known| count > known.capacity || levels > known.levels) {
            self.grow((count + count / 4).next_multiple_of(16), levels.next_power_of_two().max(8), deliver)?;
        }
        let Some(running) = &self.running else { return Ok(()) };
        for cgroup in cgroups {
            self.ids.push(cgroup.id);
            running.accounts.numbers.set(&[cgroup.id], &[self.ids.len() as u64])?;
        }
        self.collector.make_room(count);
        self.flush();
        Ok(())
    }

    fn new_accounts(&self, capacity: usize, levels: usize) -> Result<Accounts> {
        let sums = Map::per_cpu(READING * self.event_count.max(1), capacity)?;
        let numbers = Map::hash(1, 1, capacity)?;
        for (number, id) in (1..).zip(&self.ids) {
            numbers.set(&[*id], &[number])?;
        }
        Ok(Accounts { numbers, sums, capacity, levels })
    }

    fn load(&self, hook: Hook, accounts: &Accounts) -> Result<Program> {
        Program::load(hook, |code| {
            let is_switch = matches!(hook, Hook::Tracepoint(name) if name == c"sched_switch");
            let task = if is_switch { code.load(code.context, 2) } else { code.call(Helper::Task, &[]) };
            let cgroup = self.layout.write_cgroup(code, task);
            self.write_switch(code, cgroup, matches!(hook, Hook::Request), accounts);
        })
    }

    /// The old and the new programs share each CPU's state, so while both run each count goes to just one of them.
    fn grow(&mut self, capacity: usize, levels: usize, deliver: Deliver) -> Result<()> {
        let accounts = self.new_accounts(capacity, levels)?;
        let load = |hook| self.load(hook, &accounts);
        // A task that is moved while it runs changes cgroup without a switch. This function tells its CPU.
        let mut hooks = match load(Hook::Entry(&self.kernel.btf, "__perf_cgroup_move")) {
            Ok(on_move) => vec![on_move],
            // It is called by the task itself, or else by an interrupt, whose tracepoint each architecture names.
            Err(_) => {
                let on_interrupt = [c"call_function_single_exit", c"ipi_exit"]
                    .into_iter()
                    .find_map(|name| load(Hook::Tracepoint(name)).ok());
                [load(Hook::Tracepoint(c"cgroup_attach_task"))?].into_iter().chain(on_interrupt).collect()
            }
        };
        hooks.push(load(Hook::Tracepoint(c"sched_switch"))?);
        let flush = load(Hook::Request)?;
        if let Some(old) = self.running.replace(Running { accounts, flush, hooks }) {
            // Its sums are final only once its hooks are gone.
            drop(old.hooks);
            self.collector.collect(&old.accounts.sums, deliver);
        }
        self.collector.start_anew();
        Ok(())
    }

    fn flush_on(&self, cpu: Cpu) {
        if let Some(running) = &self.running {
            // This fails for a CPU that is offline, which has nothing to add.
            _ = running.flush.run(Some(cpu), &[]);
        }
    }

    fn flush(&self) {
        for cpu in &self.kernel.cpus.possible {
            self.flush_on(*cpu);
        }
    }

    /// Delivers what has been counted since the last call.
    pub fn read(&mut self, deliver: Deliver) {
        self.flush();
        if let Some(running) = &self.running {
            self.collector.collect(&running.accounts.sums, deliver);
        }
    }
}
