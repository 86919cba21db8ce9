//! `bench sched`

use super::common::CommonFlags;
use crate::command::{Invocation, Run};
use crate::flags::usage;
use clap::Parser;
use oxperf_base::{Error, Result};
use oxperf_bench::Worker;
use oxperf_bench::sched::{GROUP_SIZE, Messaging, PingPong};
use oxperf_views::bench as view;
use std::io::Write;

/// The kind of task, and its plural.
fn worker(is_threaded: bool) -> (Worker, &'static str) {
    if is_threaded { (Worker::Thread, "threads") } else { (Worker::Process, "processes") }
}

/// Time two tasks that pass a message to and fro through pipes
#[derive(Parser)]
pub struct PipeFlags {
    #[command(flatten)]
    common: CommonFlags,
    /// How many round trips
    #[arg(
        short,
        long = "loop",
        value_name = "N",
        default_value_t = 1_000_000,
        value_parser = clap::value_parser!(u64).range(1..)
    )]
    loops: u64,
    /// Threads rather than processes
    #[arg(short = 'T', long)]
    threaded: bool,
    /// Put the two into these cgroups
    #[arg(short = 'G', long, value_name = "SEND,RECV")]
    cgroups: Option<String>,
    /// Use pipes that do not block, and wait with poll
    #[arg(short, long)]
    nonblocking: bool,
    /// The bytes of a message
    #[arg(
        short = 's',
        long,
        value_name = "N",
        default_value_t = 4,
        value_parser = clap::value_parser!(u32).range(1..=1 << 30)
    )]
    write_size: u32,
}

impl PipeFlags {
    fn cgroups(&self) -> Result<Option<[String; 2]>> {
        let Some(text) = &self.cgroups else { return Ok(None) };
        match text.split(',').collect::<Vec<_>>()[..] {
            [sender, receiver] => Ok(Some([sender.to_owned(), receiver.to_owned()])),
            _ => Err(usage(Error::at("expected two cgroups", text, 0..text.len()).help("write `-G SENDER,RECEIVER`"))),
        }
    }
}

impl Run for PipeFlags {
    fn run(self, _: &Invocation) -> Result<u8> {
        let (worker, tasks) = worker(self.threaded);
        let benchmark = PingPong {
            round_trips: self.loops,
            worker,
            message_size: self.write_size as usize,
            is_nonblocking: self.nonblocking,
            cgroups: self.cgroups()?,
        };
        self.common.run("sched/pipe", |out| {
            let time = benchmark.run()?;
            if self.common.is_simple() {
                return Ok(writeln!(out, "{}", view::seconds(time))?);
            }
            writeln!(out, "# Executed {} pipe operations between two {tasks}\n", self.loops)?;
            Ok(view::print_operations(self.loops, time, out)?)
        })
    }
}

/// Time groups of tasks in which each sender writes to each receiver
#[derive(Parser)]
pub struct MessagingFlags {
    #[command(flatten)]
    common: CommonFlags,
    /// How many groups of 20 senders and 20 receivers
    #[arg(
        short,
        long,
        value_name = "N",
        default_value_t = 10,
        value_parser = clap::value_parser!(u32).range(1..=10_000)
    )]
    group: u32,
    /// How many messages from each sender to each receiver
    #[arg(short = 'l', long = "nr_loops", value_name = "N", default_value_t = 100)]
    loops: u32,
    /// Pipes rather than sockets
    #[arg(short, long)]
    pipe: bool,
    /// Threads rather than processes
    #[arg(short, long)]
    thread: bool,
}

impl Run for MessagingFlags {
    fn run(self, _: &Invocation) -> Result<u8> {
        let (worker, tasks) = worker(self.thread);
        let groups = self.group as usize;
        self.common.run("sched/messaging", |out| {
            let time = Messaging { groups, messages: self.loops.into(), worker, uses_pipes: self.pipe }.run()?;
            if self.common.is_simple() {
                return Ok(writeln!(out, "{}", view::seconds(time))?);
            }
            writeln!(out, "# {GROUP_SIZE} sender and receiver {tasks} per group")?;
            writeln!(out, "# {groups} groups == {} {tasks} run\n", groups * 2 * GROUP_SIZE)?;
            Ok(view::print_total(time, out)?)
        })
    }
}
