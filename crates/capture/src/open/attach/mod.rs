//! Opens inherited events on every thread of running processes, so that each thread has them exactly once.
//!
//! A thread that is born meanwhile has them already if its parent had, and must not get them again; but `/proc` does
//! not say who its parent was. So when threads are seen to appear, we start over and wrap the opening on each thread
//! between two marker events that report context switches. Whoever reports through the second has inherited all,
//! whoever reports through neither has nothing, and one that reports only through the first makes us start over.
//!
//! Where descendants are meant too, a process that is born meanwhile is one more such thread.

mod roster;

use super::diagnosis;
use crate::host::{Host, Kernel};
use crate::ring::Ring;
use crate::sys::{EventScope, OpenRequest};
use crate::target::Processes;
use crate::tasks;
use foldhash::{HashMap, HashSet};
use oxperf_base::{Cpu, Error, Result, Tid};
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type, software};
use oxperf_format::record::kind;
use oxperf_format::sample::Origin;
use roster::Roster;
use rustix::io::Errno;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

const MOST_ATTEMPTS: usize = 50;
const MOST_ROUNDS: usize = 1000;
/// For how many rounds a thread that has only a part of the events is given time to exit.
const PATIENT_ROUNDS: usize = 20;

/// Gives what `open` has given for each thread. That gives `None` for a thread that has exited.
pub(crate) fn to_processes<T>(
    host: &Host,
    processes: &Processes,
    open: impl FnMut(Tid) -> Result<Option<T>>,
) -> Result<Vec<T>> {
    let mut roster = Roster::new(host.machine(), processes);
    let opened = to_each_once(host, &mut roster, open)?;
    if let Some(warning) = roster.warning() {
        log::warn!("{warning}");
    }
    Ok(opened)
}

fn to_each_once<T>(host: &Host, roster: &mut Roster, mut open: impl FnMut(Tid) -> Result<Option<T>>) -> Result<Vec<T>> {
    let listed = roster.threads();
    let opened: Result<Vec<T>> = listed.iter().filter_map(|tid| roster.excuse(*tid, open(*tid)).transpose()).collect();
    let listed: HashSet<Tid> = listed.into_iter().collect();
    let is_quiet = roster.threads().iter().all(|tid| listed.contains(tid));
    if is_quiet && !opened.as_ref().is_err_and(is_race) {
        return opened;
    }
    drop(opened);
    let mut failure = Error::new("threads start too fast to attach to each exactly once")
        .help("try again, or start the program under oxperf");
    for attempt in 1..=MOST_ATTEMPTS {
        log::debug!("threads started while their events were being opened; attaching again, attempt {attempt}");
        match with_markers(host, roster, &mut open) {
            Ok(Some(opened)) => return Ok(opened),
            Ok(None) => {}
            Err(error) if is_race(&error) => failure = error,
            Err(error) => return Err(error),
        }
    }
    Err(failure)
}

/// A fork between opening a leader and a member can make the kernel refuse the member.
fn is_race(error: &Error) -> bool {
    error.errno() == Some(Errno::INVAL.raw_os_error())
}

/// `None` if it has to start over.
fn with_markers<T>(
    host: &Host,
    roster: &mut Roster,
    open: &mut impl FnMut(Tid) -> Result<Option<T>>,
) -> Result<Option<Vec<T>>> {
    let mut markers = Markers::new(host);
    let mut opened = Vec::new();
    let mut tried = HashSet::default();
    for round in 0..MOST_ROUNDS {
        let mut new = roster.threads();
        new.retain(|tid| !tried.contains(tid));
        // Ask first: a thread that had run by now has left its record by the time we read them.
        let have_run: Vec<bool> = new.iter().map(|tid| round == 0 || tasks::has_run(host.machine(), *tid)).collect();
        if !markers.read() {
            return Ok(None);
        }
        if round > 0 && new.iter().all(|tid| markers.passed.get(tid) == Some(&Marker::After)) {
            return Ok(Some(opened));
        }
        for (tid, has_run) in new.into_iter().zip(have_run) {
            match markers.passed.get(&tid) {
                Some(Marker::After) => {}
                Some(Marker::Before) if round < PATIENT_ROUNDS => std::thread::sleep(Duration::from_millis(1)),
                Some(Marker::Before) => return Ok(None),
                None if !has_run => std::thread::yield_now(),
                None => {
                    tried.insert(tid);
                    opened.extend(roster.excuse(tid, markers.open_between(tid, &mut *open))?);
                }
            }
        }
    }
    Ok(None)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Marker {
    Before,
    After,
}

struct Markers {
    kernel: Kernel,
    cpus: Vec<Cpu>,
    by_id: HashMap<u64, Marker>,
    events: Vec<Arc<OwnedFd>>,
    rings: HashMap<Cpu, Ring>,
    /// The last marker that each thread is known to have.
    passed: HashMap<Tid, Marker>,
}

impl Markers {
    fn new(host: &Host) -> Self {
        Self {
            kernel: host.kernel.clone(),
            cpus: host.machine().online_cpus(),
            by_id: HashMap::default(),
            events: Vec::new(),
            rings: HashMap::default(),
            passed: HashMap::default(),
        }
    }

    fn attr() -> Attr {
        Attr {
            flags: AttrFlags::INHERIT | AttrFlags::CONTEXT_SWITCH | AttrFlags::SAMPLE_ID_ALL | AttrFlags::USER_ONLY,
            sample_type: SampleType::TID | SampleType::IDENTIFIER,
            ..Attr::new(pmu_type::SOFTWARE, software::DUMMY)
        }
    }

    fn open_between<T>(&mut self, tid: Tid, open: impl FnOnce(Tid) -> Result<T>) -> Result<T> {
        self.open(tid, Marker::Before)?;
        let opened = open(tid)?;
        self.open(tid, Marker::After)?;
        Ok(opened)
    }

    fn open(&mut self, tid: Tid, marker: Marker) -> Result<()> {
        for cpu in self.cpus.clone() {
            match self.open_on(tid, cpu, marker) {
                Ok(()) => {}
                // The kernel says ENODEV for an event whose thread has exited since it was opened.
                Err(Errno::SRCH | Errno::NODEV) => break,
                Err(error) => {
                    return Err(Error::io(format_args!("cannot follow the threads that {tid} starts"), error)
                        .help(diagnosis::cure_for(error)));
                }
            }
        }
        Ok(())
    }

    fn open_on(&mut self, tid: Tid, cpu: Cpu, marker: Marker) -> Result<(), Errno> {
        const RING_PAGES: usize = 64;
        let scope = EventScope::Thread(tid);
        let request = OpenRequest { attr: Self::attr(), scope, cpu: Some(cpu), leader: None, probe_target: None };
        let event = Arc::new(self.kernel.open(&request)?);
        match self.rings.get(&cpu) {
            Some(ring) => ring.share(&event)?,
            None => {
                self.rings.insert(cpu, Ring::map(&self.kernel, event.clone(), RING_PAGES, false)?);
            }
        }
        self.by_id.insert(self.kernel.id_of(&event)?, marker);
        self.events.push(event);
        Ok(())
    }

    /// `false` if records were lost.
    fn read(&mut self) -> bool {
        let mut is_complete = true;
        for ring in self.rings.values_mut() {
            ring.drain(|record| {
                is_complete &= record.kind != kind::LOST;
                if let Some(origin) = Origin::from_trailer(&Self::attr(), record.body())
                    && let Some(&marker) = self.by_id.get(&origin.id)
                {
                    let passed = self.passed.entry(origin.tid).or_insert(marker);
                    *passed = marker.max(*passed);
                }
            });
        }
        is_complete
    }
}

#[cfg(test)]
mod tests;
