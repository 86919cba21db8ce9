//! Runs the tools, and measures them.

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::process::{Run, command, folder};
use crate::{apt, cargo};

/// A run that takes longer is stopped, and shown as having taken at least this.
const PATIENCE_SECONDS: f64 = 60.0;

pub struct Rig {
    pub binary: PathBuf,
    pub folder: PathBuf,
    pub peers: Vec<Peer>,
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

impl Cost {
    pub fn was_stopped(&self) -> bool {
        self.seconds >= PATIENCE_SECONDS
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.was_stopped() {
            return write!(f, "over {PATIENCE_SECONDS} s");
        }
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
        Ok(Self { binary, folder: folder("bench")?, peers: paths.iter().map(Peer::at).collect::<Result<_>>()? })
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

    fn measure_once(&self, script: &str, patience: f64) -> Result<Cost> {
        let mut timed = self.prepare(command(&format!("time -q -o cost -f %U,%S,%M timeout {patience} sh -c")));
        let started = Instant::now();
        let status = timed.arg(format!("exec >/dev/null 2>&1; {script}")).status()?;
        let seconds = started.elapsed().as_secs_f64();
        ensure!(status.success() || seconds >= patience, "`{script}` failed: {status}");
        let figures = std::fs::read_to_string(self.folder.join("cost"))?
            .trim()
            .split(',')
            .map(str::parse)
            .collect::<Result<Vec<f64>, _>>()?;
        Ok(Cost { seconds, cpu_seconds: figures[0] + figures[1], megabytes: figures[2] / 1024.0 })
    }

    /// The median of five runs, or of as many as fit into ten seconds. No cache of ours lasts from one to the next.
    pub fn measure(&self, script: &str) -> Result<Cost> {
        self.measure_within(script, PATIENCE_SECONDS)
    }

    fn measure_within(&self, script: &str, patience: f64) -> Result<Cost> {
        let mut costs = Vec::new();
        while costs.len() < 5 && costs.iter().map(|cost: &Cost| cost.seconds).sum::<f64>() < 10.0 {
            self.shell("rm -rf cache")?;
            let cost = self.measure_once(script, patience)?;
            costs.push(cost);
            if cost.seconds >= patience {
                return Ok(cost);
            }
        }
        costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Ok(costs[(costs.len() - 1) / 2])
    }

    /// The fastest of some peers, at a script that has `perf` in their place.
    pub fn best_peer<'a>(&self, peers: impl IntoIterator<Item = &'a Peer>, script: &str) -> Result<(&'a str, Cost)> {
        let mut best: Option<(&str, Cost)> = None;
        for peer in peers {
            // One that has lost the race need not finish.
            let patience = best.map_or(PATIENCE_SECONDS, |(_, cost)| cost.seconds.min(PATIENCE_SECONDS));
            let cost = self.measure_within(&script.replacen("perf", &peer.command, 1), patience).ok();
            best = cost
                .filter(|cost| best.is_none() || cost.seconds < patience)
                .map(|cost| (peer.version.as_str(), cost))
                .or(best);
        }
        best.with_context(|| format!("no peer could run `{script}`"))
    }
}

pub fn print_headings(headings: &[&str]) {
    println!("| {} |\n|{}", headings.join(" | "), "---|".repeat(headings.len()));
}
