//! Tasks that wake each other.

use crate::crew::{Crew, Worker};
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
    pub round_trips: u64,
    pub worker: Worker,
    pub message_size: usize,
    pub is_nonblocking: bool,
    /// The sender's and the receiver's.
    pub cgroups: Option<[String; 2]>,
}

impl PingPong {
    /// The file through which a task joins a cgroup.
    fn entrance(&self, name: &str) -> Result<File> {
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

    pub fn run(&self) -> Result<Duration> {
        let flags = if self.is_nonblocking { PipeFlags::NONBLOCK } else { PipeFlags::empty() };
        let (there, back) = (Channel::pipe(flags)?, Channel::pipe(flags)?);
        let mut entrances = [None, None];
        for (entrance, name) in entrances.iter_mut().zip(self.cgroups.iter().flatten()) {
            *entrance = Some(self.entrance(name)?);
        }
        let ends = [(back.reader, there.writer), (there.reader, back.writer)];
        let (mut crew, start) = (Crew::new(self.worker), Instant::now());
        for (index, ((reader, writer), entrance)) in ends.into_iter().zip(entrances).enumerate() {
            let (mut message, round_trips, is_sender) = (vec![0; self.message_size], self.round_trips, index == 0);
            crew.add(move || {
                if let Some(mut entrance) = entrance {
                    entrance.write_all(b"0")?;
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
        crew.wait().map_err(|error| match self.cgroups {
            Some(_) => error.help("each must be able to join its cgroup; threads need threaded cgroups"),
            None => error,
        })?;
        Ok(start.elapsed())
    }
}

/// Groups in which every sender writes to every receiver.
pub struct Messaging {
    pub groups: usize,
    /// From each sender to each receiver.
    pub messages: u64,
    pub worker: Worker,
    pub uses_pipes: bool,
}

/// Holds all tasks back until the last has been started.
#[derive(Clone)]
struct Gate(Arc<File>);

impl Gate {
    /// Nobody reads the byte that opens it, so all see it.
    fn pass(&self) -> io::Result<()> {
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&*self.0, PollFlags::IN)], None))?;
        Ok(())
    }
}

impl Messaging {
    fn add_group(&self, crew: &mut Crew, gate: &Gate, arrivals: &Arc<File>) -> Result<()> {
        let (messages, mut writers) = (self.messages, Vec::new());
        let (gate, arrivals) = (gate.clone(), arrivals.clone());
        let get_ready = move || send(&arrivals, &[0]).and_then(|()| gate.pass());
        for _ in 0..GROUP_SIZE {
            let channel = if self.uses_pipes {
                Channel::pipe(PipeFlags::empty())
            } else {
                Channel::from_ends(UnixStream::pair())
            };
            let (Channel { reader, writer }, get_ready) = (channel?, get_ready.clone());
            writers.push(writer);
            crew.add(move || {
                get_ready()?;
                for _ in 0..messages * GROUP_SIZE as u64 {
                    receive(&reader, &mut [0; MESSAGE_SIZE])?;
                }
                Ok(())
            })?;
        }
        for _ in 0..GROUP_SIZE {
            let (writers, get_ready) = (writers.clone(), get_ready.clone());
            crew.add(move || {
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

    pub fn run(&self) -> Result<Duration> {
        oxperf_capture::workload::raise_descriptor_limit();
        let (start, arrivals) = (Channel::pipe(PipeFlags::empty())?, Channel::pipe(PipeFlags::empty())?);
        let (mut crew, gate) = (Crew::new(self.worker), Gate(start.reader.clone()));
        for _ in 0..self.groups {
            self.add_group(&mut crew, &gate, &arrivals.writer)?;
        }
        let failed = |error| Error::io("cannot start the benchmark's tasks", error);
        receive(&arrivals.reader, &mut vec![0; self.groups * 2 * GROUP_SIZE]).map_err(failed)?;
        let began = Instant::now();
        send(&start.writer, &[0]).map_err(failed)?;
        crew.wait()?;
        Ok(began.elapsed())
    }
}
