//! Tasks that wake each other.

use crate::tasks::{Tasks, Worker};
use oxperf_base::text::printable;
use oxperf_base::{Error, Machine, Result};
use oxperf_capture::cgroup::Hierarchy;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::pipe::{PipeFlags, pipe_with};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The senders in a group, and as many receivers.
pub const GROUP_SIZE: usize = 20;
const MESSAGE_SIZE: usize = 100;

/// What is written to one end is read from the other.
struct Channel {
    reader: Arc<File>,
    writer: Arc<File>,
}

impl Channel {
    fn from_ends(ends: io::Result<(impl Into<OwnedFd>, impl Into<OwnedFd>)>) -> Result<Self> {
        let (reader, writer) = ends.map_err(|error| {
            Error::io("cannot make the benchmark's pipes or sockets", error)
                .help("ask for fewer groups, or raise `ulimit -Hn`")
        })?;
        Ok(Self { reader: Arc::new(File::from(reader.into())), writer: Arc::new(File::from(writer.into())) })
    }

    fn pipe(flags: PipeFlags) -> Result<Self> {
        Self::from_ends(pipe_with(flags).map_err(io::Error::from))
    }
}

/// Moves all of a message, waiting whenever a pipe that does not block is not ready.
fn transfer(
    file: &File,
    ready: PollFlags,
    length: usize,
    mut step: impl FnMut(usize) -> io::Result<usize>,
) -> io::Result<()> {
    let mut done = 0;
    while done < length {
        match step(done) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => done += count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => _ = poll(&mut [PollFd::new(file, ready)], None),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn receive(mut file: &File, message: &mut [u8]) -> io::Result<()> {
    transfer(file, PollFlags::IN, message.len(), |done| file.read(&mut message[done..]))
}

fn send(mut file: &File, message: &[u8]) -> io::Result<()> {
    transfer(file, PollFlags::OUT, message.len(), |done| file.write(&message[done..]))
}

/// Two tasks that pass a message to and fro.
pub struct PingPong {
    /// How often the message comes back.
    pub round_trips: u64,
    /// What the two are.
    pub worker: Worker,
    /// In bytes.
    pub message_size: usize,
    /// Whether they wait in `poll`, and not in `read`.
    pub is_nonblocking: bool,
    /// The sender's and the receiver's.
    pub cgroups: Option<[String; 2]>,
}

impl PingPong {
    /// The file through which a task joins a cgroup.
    fn cgroup_file(&self, name: &str) -> Result<File> {
        let hierarchy = Hierarchy::find(&Machine::running())?;
        hierarchy.named(name)?;
        let file = match self.worker {
            Worker::Process => "cgroup.procs",
            Worker::Thread if hierarchy.is_version_1 => "tasks",
            Worker::Thread => "cgroup.threads",
        };
        let path = hierarchy.mount.join(name.trim_start_matches('/')).join(file);
        File::options().write(true).open(path).map_err(|error| {
            Error::io(format_args!("cannot join the cgroup `{}`", printable(name)), error)
                .help("run as root, or name cgroups that were delegated to this user")
        })
    }

    /// Gives the time from starting the tasks to the end of both.
    pub fn run(&self) -> Result<Duration> {
        let flags = if self.is_nonblocking { PipeFlags::NONBLOCK } else { PipeFlags::empty() };
        let there = Channel::pipe(flags)?;
        let back = Channel::pipe(flags)?;
        let mut cgroup_files = [None, None];
        for (cgroup_file, name) in cgroup_files.iter_mut().zip(self.cgroups.iter().flatten()) {
            *cgroup_file = Some(self.cgroup_file(name)?);
        }
        let ends = [(back.reader, there.writer), (there.reader, back.writer)];
        let mut tasks = Tasks::new(self.worker);
        let start = Instant::now();
        for (index, ((reader, writer), cgroup_file)) in ends.into_iter().zip(cgroup_files).enumerate() {
            let mut message = vec![0; self.message_size];
            let round_trips = self.round_trips;
            let is_sender = index == 0;
            tasks.add(move || {
                if let Some(mut cgroup_file) = cgroup_file {
                    cgroup_file.write_all(b"0")?;
                }
                for _ in 0..round_trips {
                    if is_sender {
                        send(&writer, &message)?;
                    }
                    receive(&reader, &mut message)?;
                    if !is_sender {
                        send(&writer, &message)?;
                    }
                }
                Ok(())
            })?;
        }
        tasks.wait().map_err(|error| match self.cgroups {
            Some(_) => error.help("each must be able to join its cgroup; threads need threaded cgroups"),
            None => error,
        })?;
        Ok(start.elapsed())
    }
}

/// Groups in which every sender writes to every receiver.
pub struct Messaging {
    /// How many, each of [`GROUP_SIZE`] senders and as many receivers.
    pub groups: usize,
    /// From each sender to each receiver.
    pub messages: u64,
    /// What each of them is.
    pub worker: Worker,
    /// Whether messages go through pipes, and not through sockets.
    pub uses_pipes: bool,
}

/// Holds all tasks back until the last has been started.
#[derive(Clone)]
struct StartSignal(Arc<File>);

impl StartSignal {
    /// Nobody reads the byte that is the signal, so all see it.
    fn wait(&self) -> io::Result<()> {
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&*self.0, PollFlags::IN)], None))?;
        Ok(())
    }
}

impl Messaging {
    fn add_group(&self, tasks: &mut Tasks, start_signal: &StartSignal, arrivals: &Arc<File>) -> Result<()> {
        let messages = self.messages;
        let mut writers = Vec::new();
        let start_signal = start_signal.clone();
        let arrivals = arrivals.clone();
        let get_ready = move || send(&arrivals, &[0]).and_then(|()| start_signal.wait());
        for _ in 0..GROUP_SIZE {
            let channel = if self.uses_pipes {
                Channel::pipe(PipeFlags::empty())
            } else {
                Channel::from_ends(UnixStream::pair())
            };
            let Channel { reader, writer } = channel?;
            let get_ready = get_ready.clone();
            writers.push(writer);
            tasks.add(move || {
                get_ready()?;
                for _ in 0..messages * GROUP_SIZE as u64 {
                    receive(&reader, &mut [0; MESSAGE_SIZE])?;
                }
                Ok(())
            })?;
        }
        for _ in 0..GROUP_SIZE {
            let writers = writers.clone();
            let get_ready = get_ready.clone();
            tasks.add(move || {
                get_ready()?;
                for _ in 0..messages {
                    for writer in &writers {
                        send(writer, &[0; MESSAGE_SIZE])?;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Gives the time from when all tasks are ready to the end of the last.
    pub fn run(&self) -> Result<Duration> {
        oxperf_capture::wait::workload::raise_descriptor_limit();
        let start = Channel::pipe(PipeFlags::empty())?;
        let arrivals = Channel::pipe(PipeFlags::empty())?;
        let mut tasks = Tasks::new(self.worker);
        let start_signal = StartSignal(start.reader.clone());
        for _ in 0..self.groups {
            self.add_group(&mut tasks, &start_signal, &arrivals.writer)?;
        }
        let failed = |error| Error::io("cannot start the benchmark's tasks", error);
        receive(&arrivals.reader, &mut vec![0; self.groups * 2 * GROUP_SIZE]).map_err(failed)?;
        let began = Instant::now();
        send(&start.writer, &[0]).map_err(failed)?;
        tasks.wait()?;
        Ok(began.elapsed())
    }
}
