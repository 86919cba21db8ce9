//! What to observe.

use clap::Args;
use oxperf_base::{Error, Machine, Pid, Result, Tid};
use oxperf_capture::target::{Processes, Target};
use oxperf_capture::wait::Schedule;
use oxperf_capture::wait::control::Channel;
use oxperf_capture::wait::workload::Command;
use std::collections::BTreeSet;
use std::ffi::OsString;

#[derive(Args, Clone, Debug, Default)]
pub struct TargetFlags {
    /// Observe running processes
    #[arg(short, long, value_name = "PID,...", value_delimiter = ',', conflicts_with_all = ["tid", "all_cpus", "cpu"])]
    pub pid: Vec<u32>,
    /// With -p, observe also the children that those processes have already, and theirs
    #[arg(long)]
    pub descendants: bool,
    /// Observe running threads
    #[arg(short, long, value_name = "TID,...", value_delimiter = ',', conflicts_with_all = ["all_cpus", "cpu"])]
    pub tid: Vec<u32>,
    /// Observe every CPU
    #[arg(short, long)]
    pub all_cpus: bool,
    /// Observe these CPUs
    #[arg(short = 'C', long, value_name = "LIST")]
    pub cpu: Option<String>,
    /// The command to run; with another target, it only sets how long to observe
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

fn list(ids: &[u32]) -> String {
    ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}

impl TargetFlags {
    /// As in perf, no target at all means every CPU.
    pub fn target(&self, machine: &Machine) -> Result<Target> {
        let distinct = |ids: &[u32]| BTreeSet::from_iter(ids.iter().copied()).into_iter();
        if self.descendants && self.pid.is_empty() {
            let cure = "add `-p PID`; the children of a command that oxperf starts are followed anyway";
            return Err(crate::flags::usage(Error::new("`--descendants` needs a running process").help(cure)));
        }
        let pids = distinct(&self.pid).map(Pid).collect();
        Ok(match &self.cpu {
            Some(list) => Target::Cpus(machine.select_cpus(list)?),
            None if self.descendants => Target::Processes(Processes::with_descendants(pids)),
            None if !self.pid.is_empty() => Target::Processes(pids.into()),
            None if !self.tid.is_empty() => Target::Threads(distinct(&self.tid).map(Tid).collect()),
            None if self.all_cpus || self.command.is_empty() => Target::Cpus(machine.all_cpus()),
            None => Target::Workload,
        })
    }

    pub fn command(&self) -> Option<Command> {
        let mut command = Command::new(self.command.clone())?;
        command.signals = crate::sys::signals_at_start();
        Some(command)
    }

    pub fn has_command(&self) -> bool {
        !self.command.is_empty()
    }

    /// Whether the user has named anything to observe.
    pub fn is_given(&self) -> bool {
        let names_tasks = self.has_command() || !self.pid.is_empty() || !self.tid.is_empty();
        names_tasks || self.descendants || self.all_cpus || self.cpu.is_some()
    }

    /// For commands that should not watch the whole machine unasked.
    pub fn require(&self, example: &str) -> Result<()> {
        if self.is_given() {
            return Ok(());
        }
        let cure = format!("name a command, as in `oxperf {example} -- ./program`, or give `-p PID` or `-a`");
        Err(crate::flags::usage(Error::new("there is nothing to observe").help(cure)))
    }

    /// What gives another command the same target.
    pub fn words(&self) -> Vec<String> {
        let mut words = match &self.cpu {
            Some(cpus) => vec!["-C".to_owned(), cpus.clone()],
            None if !self.pid.is_empty() => vec!["-p".to_owned(), list(&self.pid)],
            None if !self.tid.is_empty() => vec!["-t".to_owned(), list(&self.tid)],
            None if self.all_cpus || !self.has_command() => vec!["-a".to_owned()],
            None => Vec::new(),
        };
        words.extend(self.descendants.then(|| "--descendants".to_owned()));
        words.extend(self.has_command().then(|| "--".to_owned()));
        words.extend(self.command.iter().map(|word| word.to_string_lossy().into_owned()));
        words
    }

    /// As `stat` names it in its title.
    pub fn describe(&self) -> String {
        match (&self.cpu, self.command()) {
            (Some(cpus), _) => format!("'CPU(s) {cpus}'"),
            _ if self.descendants => format!("process id '{}' and descendants", list(&self.pid)),
            _ if !self.pid.is_empty() => format!("process id '{}'", list(&self.pid)),
            _ if !self.tid.is_empty() => format!("thread id '{}'", list(&self.tid)),
            (None, Some(command)) if !self.all_cpus => format!("'{}'", command.display()),
            _ => "'system wide'".to_owned(),
        }
    }
}

#[derive(Args, Clone, Debug, Default)]
pub struct ControlFlags {
    /// Start after this many milliseconds; -1 waits for `enable`; ranges such as 10-20,30-40 count only inside them
    #[arg(short = 'D', long, value_name = "MS")]
    pub delay: Option<String>,
    /// Take commands such as `enable` from a channel, and answer on a second
    #[arg(long, value_name = "fifo:CTL[,ACK]|fd:CTL[,ACK]")]
    pub control: Option<String>,
}

impl ControlFlags {
    pub fn schedule(&self) -> Result<Schedule> {
        self.delay.as_deref().map_or(Ok(Schedule::default()), Schedule::parse)
    }

    pub fn channel(&self) -> Result<Option<Channel>> {
        self.control.as_deref().map(Channel::open).transpose()
    }
}
