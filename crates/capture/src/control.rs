//! The control channel, through which another program enables, disables and stops a run.

use crate::{Notice, sys};
use oxperf_base::text::printable_bytes;
use oxperf_base::{Error, Result};
use oxperf_format::naming::Listing;
use rustix::fs::{FileType, Mode, OFlags};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

/// A command that has no newline is taken after this much silence.
pub(crate) const SILENCE: Duration = Duration::from_millis(100);
/// Room for the longest event name.
const LONGEST_COMMAND: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Turns on or off one event by name, or all.
    Switch {
        on: bool,
        event: Option<String>,
    },
    List(Listing),
    Ping,
    Stop,
    Snapshot,
    Unknown(String),
}

impl Command {
    fn parse(line: &[u8]) -> Option<Self> {
        let line = printable_bytes(line.trim_ascii());
        let (verb, argument) = line.split_once(' ').map_or((&*line, ""), |(verb, argument)| (verb, argument.trim()));
        Some(match (verb, argument) {
            ("", _) => return None,
            ("enable" | "disable", event) => {
                Self::Switch { on: verb == "enable", event: (!event.is_empty()).then(|| event.to_owned()) }
            }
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

pub(crate) fn announce_switch(on: bool, event: Option<&str>) -> Notice {
    let state = if on { "enabled" } else { "disabled" };
    Notice::Status(event.map_or_else(|| format!("Events {state}"), |name| format!("Event {name} {state}")))
}

pub(crate) fn no_such_event(event: Option<&str>) -> Notice {
    Notice::Warning(format!("no event named `{}` stands alone or leads a group", event.unwrap_or_default()))
}

pub(crate) fn unknown_command(text: &str) -> Notice {
    Notice::Warning(format!(
        "unknown control command `{text}`\nhelp: the commands are enable, disable, evlist, ping, snapshot and stop"
    ))
}

pub struct Channel {
    pub(crate) commands: Arc<OwnedFd>,
    answers: Option<OwnedFd>,
    unfinished: Vec<u8>,
}

impl Channel {
    /// Opens `fd:CTL[,ACK]` or `fifo:CTL[,ACK]`.
    pub fn open(text: &str) -> Result<Self> {
        let invalid = || {
            Error::at("invalid control channel", text, 0..text.len()).help("write `fifo:CTL[,ACK]` or `fd:CTL[,ACK]`")
        };
        let (kind, names) = text.split_once(':').ok_or_else(invalid)?;
        let open = |name: &str| match kind {
            "fd" => sys::inherited_descriptor(name.parse().map_err(|_| invalid())?).map_err(|error| {
                Error::io(format_args!("cannot use descriptor {name} for control"), error)
                    .help("open it in the shell first, as in `exec {fd}<>ctl.fifo`")
            }),
            "fifo" => {
                // Being a writer ourselves, we see no hang-up when a controller closes its end.
                let cure = format!("make it with `mkfifo {name}`");
                let fifo = rustix::fs::open(name, OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
                let fifo = fifo.map_err(|error| {
                    Error::io(format_args!("cannot open the control FIFO {name}"), error).help(&cure)
                })?;
                let is_fifo = rustix::fs::fstat(&fifo)
                    .is_ok_and(|status| FileType::from_raw_mode(status.st_mode) == FileType::Fifo);
                if is_fifo { Ok(fifo) } else { Err(Error::new(format!("{name} is not a FIFO")).help(cure)) }
            }
            _ => Err(invalid()),
        };
        let (commands, answers) =
            names.split_once(',').map_or((names, None), |(commands, answers)| (commands, Some(answers)));
        Ok(Self {
            commands: Arc::new(open(commands)?),
            answers: answers.map(open).transpose()?,
            unfinished: Vec::new(),
        })
    }

    /// Reads once. `None` at the end of the input.
    pub(crate) fn receive(&mut self) -> Option<Vec<Command>> {
        let mut buffer = [0; 512];
        let length = match rustix::io::read(&self.commands, &mut buffer) {
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => 0,
            outcome => outcome.ok().filter(|length| *length > 0)?,
        };
        let mut commands = Vec::new();
        for byte in &buffer[..length] {
            match byte {
                b'\n' | 0 => commands.extend(self.take_unfinished()),
                _ if self.unfinished.len() < LONGEST_COMMAND => self.unfinished.push(*byte),
                _ => {}
            }
        }
        Some(commands)
    }

    pub(crate) fn has_unfinished(&self) -> bool {
        !self.unfinished.is_empty()
    }

    pub(crate) fn take_unfinished(&mut self) -> Option<Command> {
        Command::parse(&std::mem::take(&mut self.unfinished))
    }

    /// A controller that does not read its answers loses them, rather than stopping the measurement.
    pub(crate) fn answer(&self, is_handled: bool) {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        let Some(answers) = &self.answers else { return };
        if poll(&mut [PollFd::new(answers, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1) {
            _ = rustix::io::write(answers, if is_handled { b"ack\n\0" } else { b"nak\n\0" });
        }
    }
}

/// When events count, as `-D` gives it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    pub starts_disabled: bool,
    /// From the start of the run: the events go on at the first moment, off at the second, and so on.
    pub switches: Vec<Duration>,
}

impl Schedule {
    pub fn parse(text: &str) -> Result<Self> {
        let moments: Option<Vec<u32>> = match text {
            "0" => return Ok(Self::default()),
            "-1" => Some(Vec::new()),
            _ if !text.contains('-') => text.parse().ok().map(|delay| vec![delay]),
            _ => {
                let range = |range: &str| {
                    range.split_once('-').and_then(|(start, end)| Some([start.parse().ok()?, end.parse().ok()?]))
                };
                text.split(',').map(range).collect::<Option<Vec<_>>>().map(Vec::into_flattened)
            }
        };
        let moments = moments.filter(|moments| moments.is_sorted_by(|a, b| a < b)).ok_or_else(|| {
            Error::at("invalid delay", text, 0..text.len())
                .help("give milliseconds, `-1` to wait for `enable`, or rising ranges such as `10-20,30-40`")
        })?;
        Ok(Self {
            starts_disabled: true,
            switches: moments.into_iter().map(|moment| Duration::from_millis(moment.into())).collect(),
        })
    }
}
