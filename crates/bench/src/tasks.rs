//! Threads or processes that do a benchmark's work.

use crate::sys;
use oxperf_base::{Error, Result};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait, waitpid};
use std::io;
use std::sync::mpsc;
use std::thread::ScopedJoinHandle;

/// What each task of a benchmark is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worker {
    /// A thread of this process.
    Thread,
    /// A child of it.
    Process,
}

/// The error for a thread or a process that the kernel has refused.
pub(crate) fn cannot_start(error: impl Into<io::Error>) -> Error {
    Error::io("cannot start another of the benchmark's tasks", error).help("ask for fewer, or raise `ulimit -u`")
}

/// A thread that needs little stack, of which there may be thousands.
pub(crate) fn small_thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(128 << 10)
}

/// Gives each thread's result, or the first error. A panic is passed on.
pub(crate) fn join_all<T>(threads: Vec<ScopedJoinHandle<Result<T>>>) -> Result<Vec<T>> {
    threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
}

/// The tasks of one benchmark. Processes that are still there when it is dropped are killed. Threads end with the
/// program.
pub(crate) struct Tasks {
    worker: Worker,
    processes: Vec<Pid>,
    threads: usize,
    /// Each thread sends how it has ended.
    sender: mpsc::Sender<io::Result<()>>,
    outcomes: mpsc::Receiver<io::Result<()>>,
}

impl Tasks {
    /// With none started yet.
    pub fn new(worker: Worker) -> Self {
        let (sender, outcomes) = mpsc::channel();
        Self { worker, processes: Vec::new(), threads: 0, sender, outcomes }
    }

    /// Starts one more.
    pub fn add(&mut self, work: impl FnOnce() -> io::Result<()> + Send + 'static) -> Result<()> {
        if self.worker == Worker::Process {
            let status = || work().map_or_else(|error| error.raw_os_error().unwrap_or(libc::EPIPE), |()| 0);
            self.processes.push(sys::fork(status).map_err(cannot_start)?);
        } else {
            let sender = self.sender.clone();
            small_thread().spawn(move || sender.send(work())).map_err(cannot_start)?;
            self.threads += 1;
        }
        Ok(())
    }

    /// Waits until all are done, or until one has failed, for whom the others might wait for ever.
    pub fn wait(&mut self) -> Result<()> {
        let failed = |error: io::Error| Error::io("one of the benchmark's tasks has failed", error);
        for outcome in self.outcomes.iter().take(std::mem::take(&mut self.threads)) {
            outcome.map_err(failed)?;
        }
        while !self.processes.is_empty() {
            let Some((pid, status)) = wait(WaitOptions::empty()).map_err(|error| failed(error.into()))? else {
                continue;
            };
            // A child that we have from before `exec` is none of ours.
            let Some(index) = self.processes.iter().position(|started| *started == pid) else { continue };
            self.processes.swap_remove(index);
            match (status.exit_status(), status.terminating_signal()) {
                (Some(0), _) => {}
                (Some(errno), _) => return Err(failed(io::Error::from_raw_os_error(errno))),
                (_, signal) => {
                    let signal = signal.unwrap_or(0);
                    return Err(Error::new(format!("one of the benchmark's processes was ended by signal {signal}")));
                }
            }
        }
        Ok(())
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        for process in &self.processes {
            _ = kill_process(*process, Signal::KILL);
            _ = waitpid(Some(*process), WaitOptions::empty());
        }
    }
}
