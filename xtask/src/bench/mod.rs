//! `cargo xtask bench`: real recordings, both tools in turn, and tables in Markdown.

mod agent;
mod analysis;
mod fleet;
mod growth;
mod heap;
mod languages;
mod recorder;
mod rig;
mod sequential;
mod synthetic;
mod viewer;
mod waits;
mod workloads;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use rig::Rig;

use crate::guest::{self, Arch, Guest, Series};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// `report`, `script` and `flame` on four recordings
    Analysis,
    /// `report` and `script` on a recording of rustc, for which perf takes minutes
    Rustc,
    /// Every view and export, on ten times as much of one thing
    Growth,
    /// The memory of each export of a million samples
    Exports,
    /// `script` and `sched timehist` on a million scheduler events
    Sched,
    /// `script -s`, with handlers that do nothing
    Python,
    /// Start-up, and the recorder's CPU
    Recorder,
    /// Whole stacks with `--call-graph auto`
    Stacks,
    /// How much a Python program is slowed at 999 Hz
    Languages,
    /// How much `--wall` slows two processes that hand one CPU back and forth
    Waits,
    /// How much `--heap` slows programs, and what it finds, beside heaptrack
    Heap,
    /// How soon the viewer shows its first picture, and each later one
    Viewer,
    /// The agent's CPU and memory at 19 Hz
    Agent,
    /// The agent's memory and descriptors among 100,000 short processes
    Churn,
    /// The size of a fleet's files, and the times of the manual's queries
    Fleet,
    /// Large recordings, many forks and many threads
    Scale,
    /// Counting by cgroup, in a guest with 254 CPUs
    Cgroups,
    /// Instructions for each lock operation, in a guest
    Locks,
}

#[derive(clap::Args)]
pub struct Flags {
    /// Compare with this perf [default: Debian's own and its newest]
    #[arg(long, value_name = "PATH")]
    peer: Vec<PathBuf>,
    /// For `fleet`: the minutes of 1,000 hosts to generate; a day has 1440
    #[arg(long, value_name = "N", default_value_t = 60)]
    minutes: u32,
    /// Run only these parts
    #[arg(value_enum)]
    parts: Vec<Part>,
}

fn in_guest(rig: &Rig, name: &str, guest: Guest, job: &str) -> Result<()> {
    let files = guest::furnished(name, Arch::Amd64)?;
    files.add_program(&rig.binary, "oxperf")?;
    guest.boot(&files.pack(job)?).map(|printed| println!("{printed}"))
}

pub fn run(flags: &Flags) -> Result<()> {
    let rig = Rig::new(&flags.peer)?;
    let usual = || Guest::new(Arch::Amd64, Series::Trixie);
    for part in if flags.parts.is_empty() { Part::value_variants() } else { &flags.parts } {
        println!("\n## {}\n", part.to_possible_value().and_then(|value| value.get_help().cloned()).unwrap_or_default());
        match part {
            Part::Analysis => analysis::profiles(&rig),
            Part::Rustc => analysis::rustc(&rig),
            Part::Growth => growth::tenfold(&rig),
            Part::Exports => growth::exports(&rig),
            Part::Sched => analysis::scheduling(&rig),
            Part::Python => analysis::python_scripts(&rig),
            Part::Recorder => recorder::costs(&rig),
            Part::Stacks => recorder::stacks(&rig),
            Part::Languages => languages::slowdown(&rig),
            Part::Waits => waits::slowdown(&rig),
            Part::Heap => heap::compare(&rig),
            Part::Viewer => viewer::actions(&rig),
            Part::Agent => agent::costs(&rig),
            Part::Churn => agent::churn(&rig),
            Part::Fleet => fleet::queries(&rig, flags.minutes),
            Part::Scale => recorder::scale(&rig),
            Part::Cgroups => in_guest(&rig, "cgroups", Guest { cpus: 254, ..usual() }, include_str!("cgroups.sh")),
            Part::Locks => in_guest(
                &rig,
                "locks",
                Guest { cpus: 1, counts_instructions: true, ..usual() },
                include_str!("locks.sh"),
            ),
        }?;
    }
    Ok(())
}
