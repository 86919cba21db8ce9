//! The control channel, through which another program enables, disables and stops a run.

use crate::sys;
use oxperf_base::text::printable_bytes;
use oxperf_base::{Error, Result};
use oxperf_format::naming::Listing;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use std::os::fd::{OwnedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

/// A request that has no newline is taken after this much silence.
pub(super) const SILENCE: Duration = Duration::from_millis(100);
/// Room for the longest event name.
const LONGEST_REQUEST: usize = 4096;

/// What a controller asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ControlRequest {
    /// `enable` or `disable`
    Switch {
        /// Which of the two.
        on: bool,
        /// The name of one event; `None` for all.
        event: Option<String>,
    },
    /// `evlist`
    List(Listing),
    /// `ping`, which only wants an answer.
    Ping,
    /// `stop`
    Stop,
    /// `snapshot`, which dumps overwriting rings.
    Snapshot,
    /// The start of anything else.
    Unknown(String),
}

impl ControlRequest {
    /// `None` for an empty line.
    fn parse(line: &[u8]) -> Option<Self> {
        let line = printable_bytes(line.trim_ascii());
        let (verb, argument) = line.split_once(' ').unwrap_or((&line, ""));
        Some(match (verb, argument.trim()) {
            ("", _) => return None,
            ("enable" | "disable", "") => Self::Switch { on: verb == "enable", event: None },
            ("enable" | "disable", event) => Self::Switch { on: verb == "enable", event: Some(event.to_owned()) },
            ("evlist", "") => Self::List(Listing::Names),
            ("evlist", "-v") => Self::List(Listing::Attributes),
            ("evlist", "-g") => Self::List(Listing::Groups),
            ("evlist", "-F") => Self::List(Listing::Frequencies),
            ("ping", "") => Self::Ping,
            ("stop", "") => Self::Stop,
            ("snapshot", "") => Self::Snapshot,
            _ => Self::Unknown(line.chars().take(64).collect()),
        })
    }
}

/// Where requests come from, and where their answers go.
pub struct Channel {
    pub(super) requests: Arc<OwnedFd>,
    answers: Option<OwnedFd>,
    unfinished: Vec<u8>,
}

fn open_descriptor(number: RawFd) -> Result<OwnedFd> {
    sys::inherited_descriptor(number).map_err(|error| {
        Error::io(format_args!("cannot use descriptor {number} for control"), error)
            .help("open it in the shell first, as in `exec {fd}<>ctl.fifo`")
    })
}

fn open_fifo(path: &str) -> Result<OwnedFd> {
    let cure = format!("make it with `mkfifo {path}`");
    // Being a writer ourselves, we see no hang-up when a controller closes its end.
    let fifo = rustix::fs::open(path, OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
        .map_err(|error| Error::io(format_args!("cannot open the control FIFO {path}"), error).help(&cure))?;
    match rustix::fs::fstat(&fifo) {
        Ok(status) if FileType::from_raw_mode(status.st_mode) == FileType::Fifo => Ok(fifo),
        _ => Err(Error::new(format!("{path} is not a FIFO")).help(cure)),
    }
}

impl Channel {
    /// Opens `fd:CTL[,ACK]` or `fifo:CTL[,ACK]`.
    pub fn open(text: &str) -> Result<Self> {
        let invalid = || {
            Error::at("invalid control channel", text, 0..text.len()).help("write `fifo:CTL[,ACK]` or `fd:CTL[,ACK]`")
        };
        let (kind, names) = text.split_once(':').ok_or_else(invalid)?;
        let open = |name: &str| match kind {
            "fd" => open_descriptor(name.parse().map_err(|_| invalid())?),
            "fifo" => open_fifo(name),
            _ => Err(invalid()),
        };
        match names.split_once(',') {
            Some((requests, answers)) => Ok(Self::new(open(requests)?, Some(open(answers)?))),
            None => Ok(Self::new(open(names)?, None)),
        }
    }

    fn new(requests: OwnedFd, answers: Option<OwnedFd>) -> Self {
        Self { requests: Arc::new(requests), answers, unfinished: Vec::new() }
    }

    /// Reads once. `None` at the end of the input.
    pub(super) fn receive(&mut self) -> Option<Vec<ControlRequest>> {
        let mut buffer = [0; 512];
        let length = match rustix::io::read(&self.requests, &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) => 0,
            Ok(0) | Err(_) => return None,
            Ok(length) => length,
        };
        let mut requests = Vec::new();
        for byte in &buffer[..length] {
            match byte {
                b'\n' | 0 => requests.extend(self.take_unfinished()),
                _ if self.unfinished.len() < LONGEST_REQUEST => self.unfinished.push(*byte),
                _ => {}
            }
        }
        Some(requests)
    }

    pub(super) fn has_unfinished(&self) -> bool {
        !self.unfinished.is_empty()
    }

    pub(super) fn take_unfinished(&mut self) -> Option<ControlRequest> {
        ControlRequest::parse(&std::mem::take(&mut self.unfinished))
    }

    /// A controller that does not read its answers loses them, rather than stopping the measurement.
    pub(super) fn answer(&self, is_handled: bool) {
        let Some(answers) = &self.answers else { return };
        if poll(&mut [PollFd::new(answers, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1) {
            _ = rustix::io::write(answers, if is_handled { b"ack\n\0" } else { b"nak\n\0" });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::pipe::{PipeFlags, pipe_with};

    #[test]
    fn requests_may_come_in_pieces_and_several_at_once() {
        let (reader, controller) = pipe_with(PipeFlags::CLOEXEC).unwrap();
        let mut channel = Channel::new(reader, None);
        let mut send = |bytes: &[u8]| {
            rustix::io::write(&controller, bytes).unwrap();
            channel.receive().unwrap()
        };
        assert_eq!(send(b"dis"), []);
        let disable = ControlRequest::Switch { on: false, event: Some("cs".to_owned()) };
        assert_eq!(send(b"able  cs\r\n\nping\0stop"), [disable, ControlRequest::Ping]);
        assert_eq!(send(b" \x1b[2J\n"), [ControlRequest::Unknown("stop \\x1b[2J".to_owned())]);
        drop(controller);
        assert_eq!(channel.receive(), None);
    }

    #[test]
    fn answers_that_nobody_reads_never_block() {
        let (unread, answers) = pipe_with(PipeFlags::CLOEXEC).unwrap();
        let channel = Channel::new(unread.try_clone().unwrap(), Some(answers));
        channel.answer(false);
        for _ in 0..100_000 {
            channel.answer(true);
        }
        let mut first = [0; 10];
        rustix::io::read(&unread, &mut first).unwrap();
        assert_eq!(&first, b"nak\n\0ack\n\0");
    }
}
