//! What the draining thread does for a heap: it lets programs in, and adds their messages to each round.

use crate::sample::runtimes::LiveRuntimes;
use crate::threads;
use foldhash::HashSet;
use oxperf_base::{Machine, Nanos, Pid, Result, Tid};
use oxperf_capture::heap::{Channel, Door, Drained};
use oxperf_capture::tasks;
use oxperf_capture::wait::{Driver, SourceKey, monotonic_time};
use oxperf_format::heap::{Message, MessageEvent, MessageKind};
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{Record, kind};
use oxperf_format::sample::{Origin, Sample};
use oxperf_format::sideband::Sideband;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread::JoinHandle;
use std::time::Duration;

/// After a drain of at least so many bytes, the next comes this soon. A program has to wait once 4 MB are unread.
const HASTE: [(usize, Duration); 2] = [(1 << 20, Duration::from_millis(1)), (128 << 10, Duration::from_millis(4))];
/// After the last message. It bounds what a killed recorder loses of a program that has fallen quiet.
const TIME_TO_END_SLICE: Nanos = Nanos::from_millis(50);

pub struct HeapWatch {
    /// With its place in the event loop, until the run stops.
    door: Option<(Door, SourceKey)>,
    channel: Arc<Channel>,
    event: MessageEvent,
    runtimes: Option<Arc<LiveRuntimes>>,
    /// It has interpreters read, and shows the programs that the recorder lives.
    reader: Option<JoinHandle<Result<()>>>,
    processes: HashSet<Pid>,
    /// The size of the last drain.
    drained: usize,
    /// When the last message was drained, while its slice may not have been written.
    open_since: Option<Nanos>,
    is_cut_off: bool,
}

impl HeapWatch {
    /// Adds the event of the messages to `metadata`.
    pub fn start(
        door: Door,
        metadata: &mut Metadata,
        runtimes: Option<Arc<LiveRuntimes>>,
        driver: &mut Driver,
    ) -> Result<Self> {
        let event = MessageEvent::add_to(metadata);
        let key = driver.watch(door.socket.clone())?;
        let (ready, is_ready) = channel();
        let (shared, readers_runtimes) = (door.channel.clone(), runtimes.clone());
        let read = move |sample: &Sample| readers_runtimes.as_ref().is_some_and(|runtimes| runtimes.read_still(sample));
        let reader =
            threads::spawn("oxperf-heap", move || shared.answer_questions(&event, || _ = ready.send(()), read))?;
        let mut reader = Some(reader);
        if is_ready.recv().is_err() {
            reader.take().map(threads::join).transpose()?;
        }
        let watch = Self {
            channel: door.channel.clone(),
            door: Some((door, key)),
            event,
            runtimes,
            reader,
            processes: HashSet::from_iter(driver.workload()),
            drained: 0,
            open_since: None,
            is_cut_off: false,
        };
        watch.tell_of_interpreters();
        Ok(watch)
    }

    fn tell_of_interpreters(&self) {
        if let Some(runtimes) = &self.runtimes {
            self.channel.set_interpreter_epoch(runtimes.interpreters_mapped().wrapping_add(1).max(1));
        }
    }

    /// For a descriptor of the event loop that is ready.
    pub fn admit(&self, ready: SourceKey) {
        let Some((door, _)) = self.door.as_ref().filter(|(_, key)| *key == ready) else { return };
        door.admit(|pid| {
            if let Some(runtimes) = &self.runtimes {
                runtimes.forget(pid);
            }
        });
    }

    /// `None` while the usual time between drains is enough.
    pub fn tick(&self) -> Option<Duration> {
        HASTE.iter().find(|(bytes, _)| self.drained >= *bytes).map(|(_, tick)| *tick)
    }

    /// Looks at the kernel's records of a round.
    pub fn follow(&mut self, records: &[u8]) {
        self.tell_of_interpreters();
        // A fork may come after its exit, from another ring. That leaves an id too many, which does no harm.
        for record in Record::split(records).filter(|record| matches!(record.kind, kind::FORK | kind::EXIT)) {
            match Sideband::parse(record) {
                Some(Sideband::Fork(child)) => _ = self.processes.insert(child.pid),
                Some(Sideband::Exit(task)) if task.tid == task.pid.main_thread() => {
                    _ = self.processes.remove(&task.pid)
                }
                _ => {}
            }
        }
    }

    fn say(&self, kind: MessageKind, time: Nanos, out: &mut Vec<u8>) {
        self.event.append(
            Message::bare(kind),
            Origin { pid: Pid::IDLE, tid: Tid::IDLE, time, ..Origin::default() },
            out,
        );
    }

    /// Appends the messages that have been sent.
    pub fn drain(&mut self, out: &mut Vec<u8>) {
        if self.is_cut_off {
            self.drained = 0;
            return;
        }
        let before = out.len();
        let outcome = self.channel.drain(&self.event, out);
        self.drained = out.len() - before;
        self.is_cut_off = outcome != Drained::Sound;
        let now = monotonic_time();
        // The heaps end with their last message, and not with exits that have come since.
        let cut = self.channel.last_time().min(now) + Nanos(1);
        match outcome {
            Drained::Stalled => self.say(MessageKind::Stalled, cut, out),
            Drained::Overwritten => self.say(MessageKind::Overwritten, cut, out),
            Drained::Sound if self.drained > 0 => self.open_since = Some(now),
            Drained::Sound => {
                if self.open_since.take_if(|since| now - *since >= TIME_TO_END_SLICE).is_some() {
                    self.say(MessageKind::TimePasses, now, out);
                }
            }
        }
    }

    /// Lets the programs run on by themselves. What they have sent can still be drained.
    pub fn stop(&mut self, driver: &mut Driver) {
        if let Some((_, key)) = self.door.take() {
            driver.unwatch(key);
        }
        self.channel.close();
    }

    /// The most bytes that any one of the processes that still run has had in memory.
    pub fn peak_resident(&self, machine: &Machine) -> u64 {
        let kilobytes =
            |pid: &Pid| tasks::status_field(machine, pid.main_thread(), "VmHWM")?.strip_suffix(" kB")?.parse().ok();
        self.processes.iter().filter_map(kilobytes).max().map_or(0, |most: u64| most << 10)
    }
}

impl Drop for HeapWatch {
    fn drop(&mut self) {
        self.channel.close();
        if let Some(reader) = self.reader.take() {
            _ = reader.join();
        }
    }
}
