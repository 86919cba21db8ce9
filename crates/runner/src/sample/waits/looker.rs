//! Fetches the stacks of blocked threads from `/proc` and their memory, on a thread of its own since either may block.

use super::calls::reason_of;
use super::threads::Due;
use super::throttling::{BETWEEN_READINGS, Throttling};
use crate::sample::runtimes::LiveRuntimes;
use crate::threads;
use oxperf_analysis::parallel::lock;
use oxperf_base::{Machine, Nanos, Pid, Result, Tid};
use oxperf_capture::blocked::BlockedThread;
use oxperf_capture::wait::monotonic_time;
use oxperf_format::record::HEADER_SIZE;
use oxperf_format::sample::{Origin, Sample};
use oxperf_rewrite::waits::{Look, Note, NoteWriter};
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// As much as `--call-graph auto` takes.
const STACK_SIZE: usize = 60 << 10;

struct Shared {
    writer: NoteWriter,
    /// A note gets its time while this is locked, so none is older than the last that were taken.
    notes: Mutex<Vec<u8>>,
    is_busy: AtomicBool,
    /// It rests twice as long as it has worked, which bounds its share of a CPU.
    rests_until: AtomicU64,
    was_forbidden: AtomicBool,
}

impl Shared {
    fn add_note(&self, note: Note, pid: Pid, tid: Tid) {
        let mut notes = lock(&self.notes);
        self.writer.append(note, (pid, tid), monotonic_time(), None, &mut notes);
    }
}

/// The thread, as the one that drains sees it. It ends with this, and is not waited for: it may be stuck on a process
/// that is stuck itself.
pub(super) struct Looker {
    shared: Arc<Shared>,
    work: Sender<Due>,
}

impl Looker {
    pub fn start(machine: &Machine, writer: NoteWriter, runtimes: Option<Arc<LiveRuntimes>>) -> Result<Self> {
        let shared = Arc::new(Shared {
            writer,
            notes: Mutex::default(),
            is_busy: false.into(),
            rests_until: 0.into(),
            was_forbidden: false.into(),
        });
        let (work, unread) = channel();
        let looking =
            Looking { machine: machine.clone(), runtimes, shared: shared.clone(), stack: vec![0; STACK_SIZE] };
        threads::spawn("oxperf-looker", move || looking.run(&unread))?;
        Ok(Self { shared, work })
    }

    pub fn is_ready(&self, now: Nanos) -> bool {
        !self.shared.is_busy.load(Ordering::Acquire) && now.0 >= self.shared.rests_until.load(Ordering::Relaxed)
    }

    /// Only while it is ready.
    pub fn hand_over(&self, due: Due) {
        if !due.looks.is_empty() || !due.held_up.is_empty() {
            self.shared.is_busy.store(true, Ordering::Release);
            _ = self.work.send(due);
        }
    }

    /// Gives it a moment to finish what it has.
    pub fn wait_until_done(&self) {
        const PATIENCE: Duration = Duration::from_secs(1);
        let started = Instant::now();
        while self.shared.is_busy.load(Ordering::Acquire) && started.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Appends a note of our own, after those of the thread.
    pub fn add_note(&self, note: Note) {
        self.shared.add_note(note, Pid::IDLE, Tid::IDLE);
    }

    pub fn take_notes(&self, out: &mut Vec<u8>) {
        out.append(&mut lock(&self.shared.notes));
    }

    /// Whether the kernel has kept any thread from it.
    pub fn was_forbidden(&self) -> bool {
        self.shared.was_forbidden.load(Ordering::Relaxed)
    }
}

struct Looking {
    machine: Machine,
    runtimes: Option<Arc<LiveRuntimes>>,
    shared: Arc<Shared>,
    stack: Vec<u8>,
}

impl Looking {
    fn run(mut self, work: &Receiver<Due>) {
        let mut throttling = Throttling::new(&self.machine, monotonic_time());
        loop {
            let patience = if throttling.has_accounts() { BETWEEN_READINGS.into() } else { Duration::MAX };
            match work.recv_timeout(patience) {
                Ok(due) => self.work_off(due, &mut throttling),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            for (pid, note) in throttling.read(monotonic_time()) {
                self.shared.add_note(note, pid, pid.main_thread());
            }
        }
    }

    fn work_off(&mut self, due: Due, throttling: &mut Throttling) {
        for pid in due.held_up {
            throttling.follow(pid, monotonic_time());
        }
        if let Some(runtimes) = self.runtimes.as_ref().filter(|_| !due.looks.is_empty()) {
            runtimes.wait_for_scout();
        }
        let started = thread_time();
        for (pid, tid) in due.looks {
            // Any other failure is that of a thread that has gone, or is the kernel's.
            if self.look(pid, tid).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
                self.shared.was_forbidden.store(true, Ordering::Relaxed);
            }
        }
        let worked = thread_time() - started;
        self.shared.rests_until.store((monotonic_time() + worked + worked).0, Ordering::Relaxed);
        self.shared.is_busy.store(false, Ordering::Release);
    }

    fn look(&mut self, pid: Pid, tid: Tid) -> io::Result<()> {
        let since = monotonic_time();
        let thread = BlockedThread::new(&self.machine, pid, tid);
        let Some(standstill) = thread.standstill()? else {
            self.shared.add_note(Note::Runnable { since }, pid, tid);
            return Ok(());
        };
        let look = Look {
            ip: standstill.ip,
            stack_pointer: standstill.stack_pointer,
            is_32_bit: standstill.is_32_bit(),
            stack: thread.read_stack(&standstill, &mut self.stack)?,
        };
        let note = Note::Looked { since, reason: reason_of(&standstill, &thread) };
        let mut record = Vec::new();
        self.shared.writer.append(note, (pid, tid), since, Some(&look), &mut record);
        let sample = Sample::parse(&self.shared.writer.attr, &record[HEADER_SIZE..]);
        let reading = self.runtimes.as_ref().zip(sample).and_then(|(runtimes, sample)| runtimes.read(&sample));

        let mut notes = lock(&self.shared.notes);
        let time = monotonic_time();
        if let Some((runtimes, reading)) = self.runtimes.as_ref().zip(reading) {
            runtimes.keep(Origin { pid, tid, time, ..Origin::default() }, reading);
        }
        self.shared.writer.append(note, (pid, tid), time, Some(&look), &mut notes);
        Ok(())
    }
}

fn thread_time() -> Nanos {
    Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime)).unwrap_or_default().into()
}
