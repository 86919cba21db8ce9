//! Runs the tools, and measures them.

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::process::{Run, command, folder};
use crate::{apt, cargo};

/// A run that takes longer is taken to hang.
const PATIENCE_SECONDS: f64 = 3600.0;

pub struct Rig {
    pub binary: PathBuf,
    pub folder: PathBuf,
    pub peers: Vec<Peer>,
    /// What measuring an empty script gives, which is taken off every time.
    overhead_seconds: f64,
}

pub struct Peer {
    pub version: String,
    /// Its path, quoted for the shell.
    pub command: String,
}

impl Peer {
    fn at(path: &PathBuf) -> Result<Self> {
        let version =
            Command::new(path).arg("--version").read()?.split_whitespace().last().unwrap_or_default().to_owned();
        Ok(Self { version, command: format!("'{}'", std::path::absolute(path)?.display()) })
    }
}

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    /// Children included.
    pub cpu_seconds: f64,
    pub megabytes: f64,
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.3} s, {:.2} s CPU, {:.0} MB", self.seconds, self.cpu_seconds, self.megabytes)
    }
}

impl Rig {
    pub fn new(peers: &[PathBuf]) -> Result<Self> {
        apt::install("libc6-dbg linux-perf python3-dbg time")?;
        let binary = cargo::release_binary()?;
        let programs = folder("bench/bin")?;
        let paths = if peers.is_empty() { vec!["/usr/bin/perf".into(), apt::recent_perf()?] } else { peers.to_vec() };
        std::fs::copy(&binary, programs.join("oxperf"))?;
        command("gcc -O2 -g -pthread -fno-omit-frame-pointer crates/cli/tests/programs/workload.c -o")
            .arg(programs.join("workload"))
            .run()?;
        let peers = paths.iter().map(Peer::at).collect::<Result<_>>()?;
        let rig = Self { binary, folder: folder("bench")?, peers, overhead_seconds: 0.0 };
        Ok(Self { overhead_seconds: rig.measure(":")?.seconds, ..rig })
    }

    fn prepare(&self, mut command: Command) -> Command {
        let home = self.folder.display();
        let path = std::env::var("PATH").unwrap_or_default();
        command.current_dir(&self.folder).env("PATH", format!("{home}/bin:{path}")).env_remove("DEBUGINFOD_URLS");
        command.env("XDG_CACHE_HOME", format!("{home}/cache")).env("PERF_BUILDID_DIR", format!("{home}/perf-cache"));
        command
    }

    /// Gives what a script prints, on both its outputs.
    pub fn shell(&self, script: &str) -> Result<String> {
        self.prepare(command("sh -ec")).arg(format!("exec 2>&1\n{script}")).read()
    }

    pub fn number(&self, script: &str) -> Result<f64> {
        let printed = self.shell(script)?;
        printed.trim().parse().with_context(|| format!("`{script}` printed no number, but: {printed}"))
    }

    /// `None` if it was stopped.
    fn measure_once(&self, script: &str, patience: f64) -> Result<Option<Cost>> {
        let mut timed = self.prepare(command(&format!("time -q -o cost -f %U,%S,%M timeout {patience} sh -c")));
        let started = Instant::now();
        let status = timed.arg(format!("exec >/dev/null 2>&1; {script}")).status()?;
        let seconds = started.elapsed().as_secs_f64();
        if seconds >= patience {
            return Ok(None);
        }
        ensure!(status.success(), "`{script}` failed: {status}");
        let figures = std::fs::read_to_string(self.folder.join("cost"))?
            .trim()
            .split(',')
            .map(str::parse)
            .collect::<Result<Vec<f64>, _>>()?;
        let seconds = seconds - self.overhead_seconds;
        Ok(Some(Cost { seconds, cpu_seconds: figures[0] + figures[1], megabytes: figures[2] / 1024.0 }))
    }

    /// The median of eleven runs, or of as many as fit into ten seconds. No cache of ours lasts from one to the next.
    pub fn measure(&self, script: &str) -> Result<Cost> {
        self.median(script, 10.0, PATIENCE_SECONDS)?.with_context(|| format!("`{script}` did not end"))
    }

    /// The same within a second, for tables of hundreds.
    pub fn measure_briefly(&self, script: &str) -> Result<Cost> {
        self.median(script, 1.0, PATIENCE_SECONDS)?.with_context(|| format!("`{script}` did not end"))
    }

    /// `None` if a run takes longer than `patience`.
    fn median(&self, script: &str, budget: f64, patience: f64) -> Result<Option<Cost>> {
        let mut costs = Vec::new();
        while costs.len() < 11 && costs.iter().map(|cost: &Cost| cost.seconds).sum::<f64>() < budget {
            self.shell("rm -rf cache")?;
            let Some(cost) = self.measure_once(script, patience)? else { return Ok(None) };
            costs.push(cost);
        }
        costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Ok(Some(costs[(costs.len() - 1) / 2]))
    }

    /// The fastest of some peers, at a script that has `perf` in their place.
    pub fn best_peer<'a>(&self, peers: impl IntoIterator<Item = &'a Peer>, script: &str) -> Result<(&'a str, Cost)> {
        let mut best: Option<(&str, Cost)> = None;
        for peer in peers {
            // One that has clearly lost the race need not finish.
            let patience = best.map_or(PATIENCE_SECONDS, |(_, cost)| 1.2 * cost.seconds);
            if let Ok(Some(cost)) = self.median(&script.replacen("perf", &peer.command, 1), 10.0, patience)
                && best.is_none_or(|(_, best)| cost.seconds < best.seconds)
            {
                best = Some((&peer.version, cost));
            }
        }
        best.with_context(|| format!("no peer could run `{script}`"))
    }
}

pub fn print_headings(headings: &[&str]) {
    println!("| {} |\n|{}", headings.join(" | "), "---|".repeat(headings.len()));
}
