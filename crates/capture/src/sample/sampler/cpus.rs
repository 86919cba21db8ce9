//! Gives a CPU that has come online its events, under the ids that the header already has for it.

use super::{CpuEvent, Sampler};
use crate::Notify;
use crate::host::EventScope;
use crate::open::diagnosis;
use crate::sample::opening::{Descriptor, EventOpener};
use crate::sample::renaming::Alias;
use crate::tasks::{self, Statistics};
use crate::wait::Driver;
use foldhash::HashMap;
use oxperf_base::{Cpu, Error, Nanos, Result};
use oxperf_events::EventSpec;

impl Sampler {
    /// Opens the events of each CPU that has come online, and appends the records that this takes.
    pub fn follow_cpus(&mut self, driver: &mut Driver, out: &mut Vec<u8>, notify: Notify) -> Result<()> {
        let Some(mut cpus) = self.cpus.take() else { return Ok(()) };
        let mut start_times = HashMap::default();
        let mut open = |cpu| {
            // The last samples of its old events say what they had counted.
            self.drain(false, &|_| usize::MAX, out);
            self.open_on_cpu(cpu)?;
            // After every fork that another CPU has told of, and before the first sample of this one.
            self.drain(false, &|_| usize::MAX, out);
            start_times.insert(cpu, self.seen.last_time + Nanos(1));
            self.start_on_cpu(cpu);
            Ok(())
        };
        cpus.follow("sampled", &mut open, notify);
        self.cpus = Some(cpus);
        if self.scopes.target.is_cpus() && !start_times.is_empty() {
            self.describe_processes_on(&start_times, out);
        }
        self.rings.watch(driver)
    }

    /// The scheduler starts programs on an idle CPU at once, and nothing was there to tell of those.
    fn describe_processes_on(&self, start_times: &HashMap<Cpu, Nanos>, out: &mut Vec<u8>) {
        let mut synthesizer = self.synthesizer(out);
        for pid in tasks::all_processes(&self.machine) {
            let last_cpu = Statistics::read(&self.machine, &pid.to_string()).and_then(|statistics| statistics.last_cpu);
            if let Some(time) = last_cpu.and_then(|cpu| start_times.get(&cpu)) {
                synthesizer.time = *time;
                synthesizer.process(pid);
            }
        }
    }

    fn open_on_cpu(&mut self, cpu: Cpu) -> Result<()> {
        let explain = |spec: &EventSpec, _: EventScope, error| {
            Error::io(format_args!("cannot open `{}`", spec.name), error).help(diagnosis::cure_for(error))
        };
        let Self { kernel, groups, scopes, filters, .. } = &*self;
        let opener = EventOpener { kernel, groups, scopes, filters, explain: &explain };
        let mut new = opener.open(None, &[cpu])?.unwrap_or_default();
        let replaced: Vec<Descriptor> =
            self.descriptors.extract_if(.., |old| old.is_of_cpu && old.cpu == cpu).collect();
        for old in replaced {
            self.retire(&old);
        }
        for Descriptor { event, id: kernel_id, .. } in &new {
            if let Some(&CpuEvent { id, counted, .. }) = self.cpu_events.get(&(*event, cpu)) {
                self.rings.aliases.add(*kernel_id, Alias { event: *event, id, counted });
            }
        }
        self.rings.add(&new, &self.metadata)?;
        self.descriptors.append(&mut new);
        Ok(())
    }

    /// Keeps what a descriptor has counted and lost, before it is closed.
    fn retire(&mut self, old: &Descriptor) {
        // Its ring may keep it open, and it is still alive if the CPU came back before it was opened.
        self.kernel.switch(&old.handle, false);
        let last = self.read(old);
        let Some(cpu_event) = self.cpu_events.get_mut(&(old.event, old.cpu)) else { return };
        if let Some(last) = last {
            cpu_event.counted += last.value;
            cpu_event.lost += last.lost;
        } else if let Some(sampled) = self.seen.last_readings.as_ref().and_then(|readings| readings.get(&cpu_event.id))
        {
            // Some kernels answer for a member of a dissolved group with its former leader's values.
            cpu_event.counted = *sampled;
        }
    }

    fn start_on_cpu(&self, cpu: Cpu) {
        for new in self.descriptors.iter().filter(|descriptor| descriptor.is_of_cpu && descriptor.cpu == cpu) {
            if new.is_leader && self.switches[new.event.index()] == Some(true) {
                self.kernel.switch(&new.handle, true);
            }
        }
    }
}
