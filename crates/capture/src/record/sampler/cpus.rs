//! Gives a CPU that has come online its events, under the ids that the header already has for it.

use super::{Sampler, read};
use crate::driver::Driver;
use crate::record::opening::Descriptor;
use crate::record::renaming::Alias;
use crate::sys::{self, Request, Subject};
use crate::target::{all_processes, last_cpu};
use crate::{Notify, diagnosis};
use foldhash::HashMap;
use oxperf_base::{Error, Result};
use oxperf_events::EventSpec;
use oxperf_format::attr::SampleType;
use oxperf_format::metadata::Metadata;
use oxperf_format::record::Record;
use oxperf_format::sample::Sample;
use std::os::fd::AsFd;

/// The ids for CPUs that are not online yet are made up, far above the kernel's.
const FIRST_SPARE_ID: u64 = 1 << 52;

/// An event of a whole CPU as the header knows it, through all the times that the CPU comes online.
#[derive(Default)]
pub(super) struct Lineage {
    pub id: u64,
    /// By the descriptors that have been closed.
    counted: u64,
    pub lost: u64,
}

/// A lineage, by event and CPU, for each of the `events` that are for whole CPUs. Those for the CPUs that are `offline`
/// are added to each event's `ids`.
pub(super) fn found_lineages(
    descriptors: &[Descriptor],
    events: &[usize],
    offline: &[u32],
    ids: &mut [Vec<u64>],
) -> HashMap<(usize, u32), Lineage> {
    let mut lineages = HashMap::default();
    for descriptor in descriptors.iter().filter(|descriptor| descriptor.is_of_cpu) {
        lineages.insert((descriptor.event, descriptor.cpu), Lineage { id: descriptor.id, ..Lineage::default() });
    }
    for cpu in offline {
        for event in events {
            let id = FIRST_SPARE_ID + lineages.len() as u64;
            ids[*event].push(id);
            lineages.insert((*event, *cpu), Lineage { id, ..Lineage::default() });
        }
    }
    lineages
}

/// Keeps the last value of each id that a sample has read.
pub(super) fn note_readings(record: Record, metadata: &Metadata, readings: &mut HashMap<u64, u64>) {
    let attr = metadata.identify(record).map(|(event, _)| &metadata.event(event).attr);
    if let Some(sample) =
        attr.filter(|attr| attr.samples(SampleType::READ)).and_then(|attr| Sample::parse(attr, record.body()))
    {
        readings.extend(sample.reading.values().map(|value| (value.id, value.value)));
    }
}

impl Sampler {
    /// Opens the events of each CPU that has come online, and appends the records that this takes.
    pub fn follow_cpus(&mut self, driver: &mut Driver, out: &mut Vec<u8>, notify: Notify) -> Result<()> {
        let Some(mut cpus) = self.cpus.take() else { return Ok(()) };
        let mut start_times = HashMap::default();
        let mut open = |cpu| {
            // The last samples of its old events say what they had counted.
            self.drain(false, out);
            self.open_on_cpu(cpu)?;
            // After every fork that another CPU has told of, and before the first sample of this one.
            self.drain(false, out);
            start_times.insert(cpu, self.last_time + 1);
            self.start_on_cpu(cpu);
            Ok(())
        };
        cpus.follow("sampled", &mut open, notify);
        self.cpus = Some(cpus);
        if self.target.is_cpus() && !start_times.is_empty() {
            // The scheduler starts programs on an idle CPU at once, and nothing was there to tell of those.
            let mut synthesizer = self.synthesizer(out);
            for pid in all_processes() {
                if let Some(time) = last_cpu(pid).and_then(|cpu| start_times.get(&cpu)) {
                    synthesizer.time = *time;
                    synthesizer.process(pid);
                }
            }
        }
        self.rings.watch(driver)
    }

    fn open_on_cpu(&mut self, cpu: u32) -> Result<()> {
        let explain = |spec: &EventSpec, error, _: Subject| {
            Error::io(format_args!("cannot open `{}`", spec.name), error).help(diagnosis::cure_for(error))
        };
        let mut new = self.sites.open(&self.groups, &self.filters, None, &[cpu], &explain)?.unwrap_or_default();
        for old in self.descriptors.extract_if(.., |old| old.is_of_cpu && old.cpu == cpu) {
            // Its ring may keep it open, and it is still alive if the CPU came back before it was opened.
            _ = sys::event_ioctl(old.handle.as_fd(), Request::Disable);
            let Some(lineage) = self.lineages.get_mut(&(old.event, cpu)) else { continue };
            match read(&old, &self.metadata) {
                Some(last) => {
                    (lineage.counted, lineage.lost) = (lineage.counted + last.value, lineage.lost + last.lost)
                }
                // Some kernels answer for a member of a dissolved group with its former leader's values.
                None => {
                    let last = self.last_readings.as_ref().and_then(|readings| readings.get(&lineage.id));
                    lineage.counted = last.copied().unwrap_or(lineage.counted);
                }
            }
        }
        for descriptor in &new {
            if let Some(Lineage { id, counted, .. }) = self.lineages.get(&(descriptor.event, cpu)) {
                self.rings.aliases.add(descriptor.id, Alias { event: descriptor.event, id: *id, counted: *counted });
            }
        }
        self.rings.add(&new, &self.metadata)?;
        self.descriptors.append(&mut new);
        Ok(())
    }

    fn start_on_cpu(&self, cpu: u32) {
        let on_cpu = self.descriptors.iter().filter(|descriptor| descriptor.is_of_cpu && descriptor.cpu == cpu);
        for leader in on_cpu.filter(|new| new.is_leader && self.switches[new.event] == Some(true)) {
            _ = sys::event_ioctl(leader.handle.as_fd(), Request::Enable);
        }
    }
}
