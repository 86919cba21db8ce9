//! Divides the counts of one set of events on each CPU among cgroups.
//!
//! Each CPU remembers which cgroup it is working for. When that changes, what the events have counted since goes to the
//! innermost monitored cgroup around the old one. The reader adds it to the monitored cgroups further out, so a switch
//! costs the same at any depth.

use std::os::fd::BorrowedFd;

use oxperf_format::stat::Count;
use oxperf_format::{Error, Result};

use crate::Kernel;
use crate::builder::{Builder, Helper, Operation, Value};
use crate::object::{Hook, Map, Program};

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
    _hooks: Vec<Program>,
}

pub struct Divider {
    kernel: Kernel,
    event_count: usize,
    events: Map,
    state: Map,
    running: Option<Running>,
    ids: Vec<u64>,
    /// What each sum was when it was last read: by cgroup, CPU and event.
    last_sums: Vec<Count>,
    buffer: Vec<u64>,
}

/// Is given a CPU, a cgroup's number, an event, and what was counted in that cgroup but in no monitored one inside it.
pub type Deliver<'a> = &'a mut dyn FnMut(u32, usize, usize, Count);

impl Divider {
    pub fn new(kernel: Kernel, event_count: usize) -> Result<Self> {
        if event_count > MOST_EVENTS {
            return Err(
                Error::new(format!("`--bpf-counters` takes up to {MOST_EVENTS} events")).help("count fewer at once")
            );
        }

        Ok(Self {
            events: Map::of_events(kernel.cpu_slots() * event_count.max(1))?,
            state: Map::per_cpu(state::LAST_READINGS + READING * event_count, 1)?,
            kernel,
            event_count,
            running: None,
            ids: Vec::new(),
            last_sums: Vec::new(),
            buffer: Vec::new(),
        })
    }

    pub fn add_event(&self, cpu: u32, event: usize, descriptor: BorrowedFd) -> Result<()> {
        self.events.set_event(cpu as usize * self.event_count + event, descriptor)
    }

    /// Monitors more cgroups, given by id and level, which get the next numbers. Making room may deliver counts.
    pub fn monitor(&mut self, cgroups: &[(u64, u32)], deliver: Deliver) -> Result<()> {
        let (count, known) = (self.ids.len() + cgroups.len(), self.running.as_ref().map(|running| &running.accounts));
        let levels = cgroups
            .iter()
            .map(|(_, level)| *level as usize + 1)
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
        for (id, _) in cgroups {
            self.ids.push(*id);
            running.accounts.numbers.set(&[*id], &[self.ids.len() as u64])?;
        }
        let length = count * self.kernel.cpus.len() * self.event_count;
        self.last_sums.reserve_exact(length - self.last_sums.len());
        self.last_sums.resize(length, Count::default());
        self.flush();
        Ok(())
    }

    /// The old and the new programs share each CPU's state, so while both run each count goes to just one of them.
    fn grow(&mut self, capacity: usize, levels: usize, deliver: Deliver) -> Result<()> {
        let sums = Map::per_cpu(READING * self.event_count.max(1), capacity)?;
        let accounts = Accounts { numbers: Map::hash(1, 1, capacity)?, sums, capacity, levels };
        (1..).zip(&self.ids).try_for_each(|(number, id)| accounts.numbers.set(&[*id], &[number]))?;
        let (btf, way_to_cgroup) = (&self.kernel.btf, self.kernel.way_to_cgroup()?);
        let layout = Layout {
            way_to_id: self.kernel.way_to_cgroup_id()?,
            level: btf.require(&["cgroup.level"])?.offset,
            ancestors: btf.require(&["cgroup.ancestors"])?.offset,
        };
        let load = |hook: Hook| {
            Program::load(hook, |code| {
                let is_switch = matches!(hook, Hook::Tracepoint(name) if name == c"sched_switch");
                let task = if is_switch { code.load(code.context, 2) } else { code.call(Helper::Task, &[]) };
                let cgroup = code.follow(task, &way_to_cgroup);
                self.write_switch(code, cgroup, matches!(hook, Hook::Request), &layout, &accounts);
            })
        };
        // A task that is moved while it runs changes cgroup without a switch. This function tells its CPU; without it,
        // only a task that moves itself is noticed at once.
        let on_move =
            load(Hook::Entry(btf, "__perf_cgroup_move")).or_else(|_| load(Hook::Tracepoint(c"cgroup_attach_task")))?;
        let (flush, hooks) = (load(Hook::Request)?, vec![on_move, load(Hook::Tracepoint(c"sched_switch"))?]);
        if let Some(old) = self.running.replace(Running { accounts, flush, _hooks: hooks }).map(|old| old.accounts) {
            Self::collect(
                &old.sums,
                &self.kernel.cpus,
                self.event_count,
                &mut self.last_sums,
                &mut self.buffer,
                deliver,
            );
        }
        self.last_sums.fill(Count::default());
        Ok(())
    }

    fn write_switch(&self, code: &mut Builder, cgroup: Value, is_flush: bool, layout: &Layout, accounts: &Accounts) {
        let (id, state) = (code.follow(cgroup, &layout.way_to_id), code.lookup(&self.state, &[0.into()]));
        code.exit_if(state.is(0), 0);
        let (old_id, old_account) = (code.load(state, state::CGROUP), code.load(state, state::ACCOUNT));
        if !is_flush {
            code.exit_if(id.is(old_id), 0);
        }
        code.store(state, state::CGROUP, id);
        write_account(code, cgroup, state, layout, accounts);
        if !is_flush {
            let account = code.load(state, state::ACCOUNT);
            code.exit_if(account.is(old_account), 0);
        }
        let number = code.compute(old_account, Operation::Subtract, 1);
        let (sums, cpu) = (code.lookup(&accounts.sums, &[number]), code.call(Helper::Cpu, &[]));
        let (first, reading) =
            (code.compute(cpu, Operation::Multiply, self.event_count as u64), code.buffer(&[0.into(); READING]));
        for event in 0..self.event_count {
            code.block(|code, end| {
                let index = code.offset(first, event as u32);
                let failure = code
                    .call(Helper::ReadCounter, &[(&self.events).into(), index, reading, (8 * READING as u64).into()]);
                code.jump_if(failure.is_not(0), end);
                for (part, word) in (READING * event..).take(READING).enumerate() {
                    let (now, last) = (code.load(reading, part), code.load(state, state::LAST_READINGS + word));
                    code.store(state, state::LAST_READINGS + word, now);
                    code.when(sums.is_not(0), |code| {
                        let sum = code.load(sums, word);
                        code.change(sum, Operation::Add, now);
                        code.change(sum, Operation::Subtract, last);
                        code.store(sums, word, sum);
                    });
                }
            });
        }
    }

    fn flush(&self) {
        // A CPU that has gone offline counts no more, and the caller says so.
        self.running
            .iter()
            .for_each(|running| self.kernel.cpus.iter().for_each(|cpu| _ = running.flush.run(Some(*cpu), &[])));
    }

    fn collect(
        sums: &Map,
        cpus: &[u32],
        events: usize,
        last_sums: &mut [Count],
        buffer: &mut Vec<u64>,
        deliver: Deliver,
    ) {
        for (number, lasts) in last_sums.chunks_mut((cpus.len() * events).max(1)).enumerate() {
            if sums.0.lookup(&[number as u64], buffer).is_err() {
                continue;
            }
            for (cpu, lasts) in cpus.iter().zip(lasts.chunks_mut(events)) {
                let readings = buffer.as_chunks::<READING>().0.iter().skip(*cpu as usize * events);
                for (event, (last, &[value, enabled, running])) in lasts.iter_mut().zip(readings).enumerate() {
                    let count = Count { value, enabled, running };
                    if count != *last {
                        deliver(*cpu, number, event, count.since(std::mem::replace(last, count)));
                    }
                }
            }
        }
    }

    /// Delivers what has been counted since the last call.
    pub fn read(&mut self, deliver: Deliver) {
        self.flush();
        if let Some(running) = &self.running {
            Self::collect(
                &running.accounts.sums,
                &self.kernel.cpus,
                self.event_count,
                &mut self.last_sums,
                &mut self.buffer,
                deliver,
            );
        }
    }
}

/// Offsets in a cgroup.
struct Layout {
    way_to_id: Vec<u32>,
    level: u32,
    ancestors: u32,
}

/// Finds the innermost monitored cgroup around `cgroup`. None is deeper than `levels`, however deep the task's own is.
fn write_account(code: &mut Builder, cgroup: Value, state: Value, layout: &Layout, accounts: &Accounts) {
    code.store(state, state::ACCOUNT, 0);
    code.block(|code, end| {
        let deepest = accounts.levels as u64 - 1;
        let (innermost, ancestors) = (code.read(cgroup, layout.level, 4), code.offset(cgroup, layout.ancestors));
        code.when(innermost.exceeds(deepest), |code| code.set(innermost, deepest));
        let innermost = code.plain(innermost);
        code.repeat(accounts.levels, |code, steps| {
            code.jump_if(steps.exceeds(innermost), end);
            let level = code.compute(innermost, Operation::Subtract, steps);
            let place = code.element(ancestors, level, 1);
            let id = code.follow(place, &[&[0], &layout.way_to_id[..]].concat());
            code.with_entry(&accounts.numbers, id, |code, number| {
                let number = code.load(number, 0);
                code.store(state, state::ACCOUNT, number);
                code.jump(end);
            });
        });
    });
}
