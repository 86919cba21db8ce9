//! How fast recordings are read.

use anyhow::Result;

use super::rig::{Cost, Peer, Rig, print_headings};
use super::sequential;
use super::workloads::{self, MILLION, OF_RUSTC, RECORDINGS, Recording};

const HEADINGS: [&str; 5] = ["Job", "oxperf", "Faster perf", "Speed", "Memory"];
const MORE_HEADINGS: [&str; 4] = ["On one thread", "Without perf's kallsyms", "Times the reading", "Sequential"];

fn print_row(job: &str, ours: Cost, (peer, theirs): (&str, Cost), more: &str) {
    let (speed, memory) = (theirs.seconds / ours.seconds, ours.megabytes / theirs.megabytes);
    println!("| {job} | {ours} | {peer}: {theirs} | {speed:.1}x | {memory:.2} |{more}");
}

/// Prints a row with all headings. Gives the speed as it is, on one thread, and without perf's copy of kallsyms.
fn compare(rig: &Rig, peers: &[&Peer], Recording { title, file, .. }: &Recording, view: &str) -> Result<[f64; 3]> {
    let job = format!("{view} -i {file}");
    let peer = rig.best_peer(peers.iter().copied(), &format!("perf {job}"))?;
    let ours = rig.measure(&format!("oxperf {job}"))?;
    let alone = rig.measure(&format!("oxperf {job} --jobs 1"))?;
    let unaided = rig.measure(&format!("HOME=/nonexistent oxperf {job}"))?;
    let speeds = [ours, alone, unaided].map(|cost| peer.1.seconds / cost.seconds);
    let readings = ours.seconds / rig.measure(&format!("dd bs=128K if={file}"))?.seconds;
    let sequential = 100.0 * sequential::share(rig, &job)?;
    let more = format!(" {:.1}x | {:.1}x | {readings:.1} | {sequential:.0}% |", speeds[1], speeds[2]);
    print_row(&format!("{title}, `{view}`"), ours, peer, &more);
    Ok(speeds)
}

/// A peer that finds far fewer frames has not done the job.
fn peers_with_stacks<'a>(rig: &'a Rig, file: &str) -> Result<Vec<&'a Peer>> {
    let mean_depth = "awk '/^\\t/ { stacks += !inside; frames++ } { inside = /^\\t/ } END { print frames / stacks }'";
    let frames = |tool: &str| {
        rig.number(&format!(
            "timeout 20 {tool} script --no-inline -F ip -i {file} 2>/dev/null | head -30000 | {mean_depth}"
        ))
    };
    let ours = frames("oxperf")?;
    Ok(rig.peers.iter().filter(|peer| frames(&peer.command).is_ok_and(|theirs| theirs > 0.8 * ours)).collect())
}

/// Gives the speeds of each row.
fn compare_stacks(rig: &Rig, recordings: &[Recording]) -> Result<Vec<[f64; 3]>> {
    workloads::prepare(rig)?;
    for recording in recordings {
        println!("- {}", recording.make(rig)?);
    }
    println!();
    print_headings(&[&HEADINGS[..], &MORE_HEADINGS].concat());
    let mut speeds = Vec::new();
    for recording in recordings {
        let peers = peers_with_stacks(rig, recording.file)?;
        for view in ["report --stdio", "script"] {
            speeds.push(compare(rig, &peers, recording, view)?);
        }
    }
    Ok(speeds)
}

pub fn profiles(rig: &Rig) -> Result<()> {
    workloads::install("inferno", "0.12.3")?;
    let speeds = compare_stacks(rig, &RECORDINGS)?;
    let mean = |column: usize| (speeds.iter().map(|row| row[column].ln()).sum::<f64>() / speeds.len() as f64).exp();
    println!("| Geometric mean | | | {:.1}x | | {:.1}x | {:.1}x | | |", mean(0), mean(1), mean(2));
    compare(rig, &Vec::from_iter(&rig.peers), &MILLION, "report --stdio --no-children -g none")?;
    let pipeline = "perf script -i million.data | ../tools/inferno/bin/inferno-collapse-perf \
        | ../tools/inferno/bin/inferno-flamegraph";
    let ours = rig.measure("oxperf flame -i million.data")?;
    print_row("their flame graph, beside inferno", ours, rig.best_peer(&rig.peers, pipeline)?, "");
    Ok(())
}

pub fn rustc(rig: &Rig) -> Result<()> {
    compare_stacks(rig, &[OF_RUSTC]).map(drop)
}

/// Two processes that hand one CPU back and forth, so that their own events are the whole story of that CPU.
fn record_scheduling(rig: &Rig) -> Result<()> {
    let events = "sched:sched_switch,sched:sched_waking,sched:sched_stat_runtime";
    let record = format!("oxperf record -q -m 64M -o sched.data -e {events} workload ping-pong 200000");
    rig.shell(&format!("[ -e sched.data ] || {record}")).map(drop)
}

/// The handlers do next to nothing, so the time is that of calling them.
pub fn python_scripts(rig: &Rig) -> Result<()> {
    const SCRIPT: &str = "def process_event(sample): pass\ndef trace_unhandled(name, context, fields): pass\n";
    std::fs::write(rig.folder.join("idle.py"), SCRIPT)?;
    record_scheduling(rig)?;
    for (file, flags) in [("faults.data", ""), ("fault-stacks.data", "-g")] {
        let record = format!("oxperf record -q -m 64M -o {file} -e page-faults:u -c 1 {flags} workload map 200000");
        rig.shell(&format!("[ -e {file} ] || {record}"))?;
    }
    print_headings(&HEADINGS);
    for file in ["faults.data", "fault-stacks.data", "sched.data"] {
        let job = format!("script -s idle.py -i {file}");
        let title = format!("{} samples of {file}", workloads::samples(rig, file)?);
        print_row(
            &title,
            rig.measure(&format!("oxperf {job}"))?,
            rig.best_peer(&rig.peers, &format!("perf {job}"))?,
            "",
        );
    }
    Ok(())
}

pub fn scheduling(rig: &Rig) -> Result<()> {
    record_scheduling(rig)?;
    println!("- {} events\n", workloads::samples(rig, "sched.data")?);
    print_headings(&HEADINGS);
    for job in ["script", "sched timehist"] {
        print_row(
            &format!("`{job}`"),
            rig.measure(&format!("oxperf {job} -i sched.data"))?,
            rig.best_peer(&rig.peers, &format!("perf {job} -i sched.data"))?,
            "",
        );
    }
    Ok(())
}
