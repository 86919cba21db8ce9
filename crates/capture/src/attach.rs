//! Opens inherited events on every thread of running processes, so that each thread has them exactly once.
//!
//! A thread that is born meanwhile has them already if its parent had, and must not get them again; but `/proc` does
//! not say who its parent was. So when threads are seen to appear, we start over and wrap the opening on each thread
//! between two marker events that report context switches. Whoever reports through the second has inherited all,
//! whoever reports through neither has nothing, and one that reports only through the first makes us start over.

use crate::ring::Ring;
use crate::sys::{self, Subject};
use crate::target::{has_run, threads_of};
use foldhash::{HashMap, HashSet};
use oxperf_base::{Error, Result};
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type, software};
use oxperf_format::record::kind;
use oxperf_format::sample::Origin;
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

const MOST_ATTEMPTS: usize = 50;
const MOST_ROUNDS: usize = 1000;

/// `open` gives `None` for a thread that has exited.
pub fn to_processes<T>(
    pids: &[u32],
    cpus: &[u32],
    mut open: impl FnMut(u32) -> Result<Option<T>>,
) -> Result<Vec<(u32, T)>> {
    let list = || pids.iter().flat_map(|pid| threads_of(*pid)).collect::<Vec<u32>>();
    let listed = list();
    let opened = listed
        .iter()
        .filter_map(|tid| open(*tid).map(|events| Some((*tid, events?))).transpose())
        .collect::<Result<Vec<_>>>();
    let known: HashSet<u32> = listed.into_iter().collect();
    if list().iter().all(|tid| known.contains(tid)) && !opened.as_ref().is_err_and(is_race) {
        return opened;
    }
    drop(opened);
    let mut failure = Error::new("threads start too fast to attach to each exactly once")
        .help("try again, or start the program under oxperf");
    for _ in 0..MOST_ATTEMPTS {
        match with_markers(&list, cpus, &mut open) {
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

fn with_markers<T>(
    list: &impl Fn() -> Vec<u32>,
    cpus: &[u32],
    open: &mut impl FnMut(u32) -> Result<Option<T>>,
) -> Result<Option<Vec<(u32, T)>>> {
    let (mut markers, mut opened, mut tried) = (Markers::default(), Vec::new(), HashSet::default());
    for round in 0..MOST_ROUNDS {
        let mut new = list();
        new.retain(|tid| !tried.contains(tid));
        // Ask first: a thread that had run by now has left its record by the time we read them.
        let settled: Vec<bool> = new.iter().map(|tid| round == 0 || has_run(*tid)).collect();
        if !markers.read() {
            return Ok(None);
        }
        if round > 0 && new.iter().all(|tid| markers.passed.get(tid) == Some(&Marker::After)) {
            return Ok(Some(opened));
        }
        for (tid, is_settled) in new.into_iter().zip(settled) {
            match markers.passed.get(&tid) {
                Some(Marker::After) => {}
                // It matters only if it stays, so give it time to go.
                Some(Marker::Before) if round < 20 => std::thread::sleep(std::time::Duration::from_millis(1)),
                Some(Marker::Before) => return Ok(None),
                None if !is_settled => std::thread::yield_now(),
                None => {
                    tried.insert(tid);
                    markers.open(tid, cpus, Marker::Before)?;
                    opened.extend(open(tid)?.map(|events| (tid, events)));
                    markers.open(tid, cpus, Marker::After)?;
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

#[derive(Default)]
struct Markers {
    events: HashMap<u64, (Marker, Arc<OwnedFd>)>,
    rings: HashMap<u32, Ring>,
    /// The last marker that each thread is known to have.
    passed: HashMap<u32, Marker>,
}

impl Markers {
    fn attr() -> Attr {
        let flags = AttrFlags::INHERIT | AttrFlags::CONTEXT_SWITCH | AttrFlags::SAMPLE_ID_ALL | AttrFlags::USER_ONLY;
        Attr {
            flags,
            sample_type: SampleType::TID | SampleType::IDENTIFIER,
            ..Attr::new(pmu_type::SOFTWARE, software::DUMMY)
        }
    }

    fn open(&mut self, tid: u32, cpus: &[u32], marker: Marker) -> Result<()> {
        const RING_PAGES: usize = 64;
        let mut open_on = |cpu: u32| {
            let event = Arc::new(sys::perf_event_open(&Self::attr(), Subject::Thread(tid), Some(cpu), None, None)?);
            match self.rings.get(&cpu) {
                Some(ring) => ring.share(&event)?,
                None => _ = self.rings.insert(cpu, Ring::map(event.clone(), RING_PAGES, false)?),
            }
            self.events.insert(sys::event_id(event.as_fd())?, (marker, event));
            Ok(())
        };
        match cpus.iter().try_for_each(|cpu| open_on(*cpu)) {
            // The kernel says ENODEV for an event whose thread has exited since it was opened.
            Ok(()) | Err(Errno::SRCH | Errno::NODEV) => Ok(()),
            Err(error) => Err(Error::io(format_args!("cannot follow the threads that {tid} starts"), error)
                .help(crate::diagnosis::cure_for(error))),
        }
    }

    /// `false` if records were lost.
    fn read(&mut self) -> bool {
        let mut is_complete = true;
        for ring in self.rings.values_mut() {
            ring.drain(|record| {
                is_complete &= record.kind != kind::LOST;
                if let Some(origin) = Origin::from_trailer(&Self::attr(), record.body())
                    && let Some((marker, _)) = self.events.get(&origin.id)
                {
                    let passed = self.passed.entry(origin.tid.0).or_insert(*marker);
                    *passed = (*passed).max(*marker);
                }
            });
        }
        is_complete
    }
}
