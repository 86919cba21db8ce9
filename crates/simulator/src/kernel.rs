//! The events that are open, and what they have counted.

use crate::drivers::{self, Accepted, Member, Request};
use crate::model::Machine;
use crate::schedule::{self, Demand};
use oxperf_format::attr::{Attr, AttrFlags, ReadFormat, SampleType, pmu_type, software};
use oxperf_format::bytes::Put;
use std::collections::BTreeMap;
use std::os::fd::RawFd;
use syscalls::Errno;

const SECOND: u64 = 1_000_000_000;
/// Of a task's time, by CPU.
const QUARTERS: [u64; 2] = [3, 1];
const PAGE_FAULTS: u64 = 2;

struct Event {
    request: Request,
    accepted: Option<Accepted>,
    /// Its own, if it leads.
    leader: RawFd,
    /// They rise in the order of opening.
    id: u64,
    /// How often it has been read.
    seconds: u64,
}

pub struct Kernel {
    machine: Machine,
    events: BTreeMap<RawFd, Event>,
    last_id: u64,
}

/// What gives an event its descriptor.
pub enum Backing {
    /// Any file: it is only counted.
    Nothing,
    /// This event of the real kernel, which writes records.
    Real(Attr),
}

/// The software event that takes the samples of a hardware event.
fn stand_in(attr: &Attr) -> Attr {
    let (config, sample_period) = match attr.sample_period {
        0 => (software::DUMMY, 0),
        // These have the address of their data.
        _ if attr.samples(SampleType::DATA_SRC) => (PAGE_FAULTS, 1),
        period => (software::CPU_CLOCK, period),
    };
    let mut real = Attr { pmu_type: pmu_type::SOFTWARE, config, config1: 0, config2: 0, sample_period, ..*attr };
    real.set_precise_ip(0);
    real.set(AttrFlags::FREQ, config == software::CPU_CLOCK && attr.has(AttrFlags::FREQ));
    real
}

impl Kernel {
    pub fn new(machine: Machine) -> Self {
        Self { machine, events: BTreeMap::new(), last_id: 0 }
    }

    fn group(&self, leader: RawFd) -> Vec<&Event> {
        let mut members: Vec<&Event> = self.events.values().filter(|event| event.leader == leader).collect();
        members.sort_by_key(|event| event.id);
        members
    }

    /// `create` makes the descriptor of an event that has been accepted.
    pub fn open(
        &mut self,
        request: Request,
        leader: Option<RawFd>,
        create: impl FnOnce(Backing) -> Result<RawFd, Errno>,
    ) -> Result<RawFd, Errno> {
        let group = leader.map(|leader| self.group(leader)).unwrap_or_default();
        let members: Vec<Member> = group.iter().map(|event| (event.request.attr, event.accepted)).collect();
        let accepted = drivers::accept(&self.machine, &request, &members)?;
        let descriptor = create(match accepted {
            _ if !writes_records(&request.attr) => Backing::Nothing,
            _ if request.task.is_none() => return Err(Errno::EACCES),
            Some(_) => Backing::Real(stand_in(&request.attr)),
            None => Backing::Real(request.attr),
        })?;
        self.last_id += 1;
        let leader = leader.unwrap_or(descriptor);
        self.events.insert(descriptor, Event { request, accepted, leader, id: self.last_id, seconds: 0 });
        Ok(descriptor)
    }

    pub fn close(&mut self, descriptor: RawFd) {
        self.events.remove(&descriptor);
    }

    /// `None` unless it is an event that is only counted.
    pub fn id_of(&self, descriptor: RawFd) -> Option<u64> {
        self.events.get(&descriptor).filter(|event| !writes_records(&event.request.attr)).map(|event| event.id)
    }

    /// The nanoseconds of each second for which a group is on its PMU.
    fn running_time(&self, leader: RawFd) -> u64 {
        let Request { task, cpu, .. } = self.events[&leader].request;
        let hardware = self.group(leader).iter().find_map(|event| event.accepted);
        let pmu = hardware.and_then(|accepted| self.machine.pmu_of_type(accepted.pmu_type));
        let present = match (task, cpu.or(pmu.and_then(|pmu| pmu.only_cpu))) {
            (Some(_), Some(cpu)) => SECOND / 4 * QUARTERS[cpu as usize],
            _ => SECOND,
        };
        let Some(pmu) = pmu else { return present };
        let mut rivals: BTreeMap<u64, Vec<Demand>> = BTreeMap::new();
        for event in self.events.values().filter(|event| (event.request.task, event.request.cpu) == (task, cpu)) {
            if let Some(accepted) = event.accepted.filter(|accepted| accepted.pmu_type == pmu.pmu_type)
                && let Some(leader) = self.events.get(&event.leader)
            {
                rivals.entry(leader.id).or_default().push(accepted.demand);
            }
        }
        let position = rivals.range(..self.events[&leader].id).count();
        let groups: Vec<Vec<Demand>> = rivals.into_values().collect();
        let pinned = Demand::of_watchdog(pmu).filter(|_| self.machine.has_watchdog());
        present * schedule::turns_of(position, &groups, pinned) as u64 / groups.len() as u64
    }

    /// What `read` gives, a second after the last.
    pub fn read(&mut self, descriptor: RawFd) -> Vec<u8> {
        let event = self.events.get_mut(&descriptor).expect("it has an id");
        event.seconds += 1;
        let event = &self.events[&descriptor];
        let running = event.seconds * self.running_time(event.leader);
        let format = event.request.attr.read_format;
        let put_if = |bytes: &mut Vec<u8>, field, value| {
            if format.contains(field) {
                bytes.put_u64(value);
            }
        };
        let is_group = format.contains(ReadFormat::GROUP);
        let members = if is_group { self.group(event.leader) } else { vec![event] };
        let mut bytes = Vec::new();
        bytes.put_u64(if is_group { members.len() as u64 } else { value_of(event, running) });
        put_if(&mut bytes, ReadFormat::TOTAL_TIME_ENABLED, event.seconds * SECOND);
        put_if(&mut bytes, ReadFormat::TOTAL_TIME_RUNNING, running);
        for member in members {
            put_if(&mut bytes, ReadFormat::GROUP, value_of(member, running));
            put_if(&mut bytes, ReadFormat::ID, member.id);
            put_if(&mut bytes, ReadFormat::LOST, 0);
        }
        bytes
    }
}

fn writes_records(attr: &Attr) -> bool {
    attr.sample_period != 0 || attr.has(AttrFlags::SAMPLE_ID_ALL)
}

fn value_of(event: &Event, running: u64) -> u64 {
    let attr = &event.request.attr;
    let each_second = match event.accepted {
        Some(accepted) => accepted.count,
        None if attr.is_clock() => SECOND,
        None if attr.is_software(software::DUMMY) => 0,
        None => 100,
    };
    (u128::from(each_second) * u128::from(running) / u128::from(SECOND)) as u64
}
