//! The longest waits as text, each with the chain of those who made it wait.

use super::LONGEST_CHAIN;
use super::parties::{Party, length, name_of};
use crate::digits::seconds;
use oxperf_analysis::profile::{FrameId, FrameKind, Waiting};
use oxperf_analysis::waits::{Meanwhile, Pairing, Timelines, Wait, Waker, WakerKind};
use oxperf_format::waits::Reason;
use std::io::{self, Write};

const MOST_FRAMES: usize = 12;
const MOST_PASTIMES: usize = 4;
/// One that took a smaller part of the wait is not listed.
const PART_OF_SMALLEST_PASTIME: u64 = 50;

fn object_of(reason: Reason) -> &'static str {
    match reason {
        Reason::Unknown => "",
        Reason::Lock => " for a lock",
        Reason::Pipe => " for a pipe",
        Reason::Socket => " for a socket",
        Reason::File => " for a file's pages",
        Reason::Timer => " for a timer",
        Reason::Child => " for a child",
        Reason::Cpu => " for a CPU",
        Reason::Quota => " for its cgroup's quota",
        Reason::Poll => " in a poll",
        Reason::Terminal => " for a terminal",
        Reason::Signal => " for a signal",
    }
}

/// Prints waits.
pub struct WaitList<'a> {
    /// What they are from.
    pub timelines: &'a Timelines,
    /// Whether stacks are shown whole, with the frames of the kernel and the libraries.
    pub has_all_frames: bool,
}

impl WaitList<'_> {
    /// Each is shown by its example.
    pub fn print(&self, entries: &[Pairing], out: &mut dyn Write) -> io::Result<()> {
        for (index, entry) in entries.iter().enumerate() {
            if index > 0 {
                writeln!(out)?;
            }
            self.print_wait(&entry.example, out)?;
            self.print_chain(entry.example.clone(), out)?;
            if let others @ 1.. = entry.count - 1 {
                let waits = if others == 1 { "wait" } else { "waits" };
                writeln!(out, "  {others} more such {waits} took {}", length(entry.total - entry.example.length))?;
            }
        }
        Ok(())
    }

    fn print_wait(&self, wait: &Wait, out: &mut dyn Write) -> io::Result<()> {
        let cut = match (wait.details.began_earlier, wait.details.is_unfinished) {
            (true, true) => ", and before and after",
            (true, false) => ", and before",
            (false, true) => ", and after",
            (false, false) => "",
        };
        writeln!(
            out,
            "{}: {} waited{} from {} (+{:.3} s){cut}",
            length(wait.length),
            Party::of(self.timelines, wait.sum).label(),
            object_of(wait.reason),
            seconds(wait.time.start),
            (wait.time.start - self.timelines.span.start).0 as f64 / 1e9,
        )?;
        if wait.details.is_uncertain {
            writeln!(out, "  records were lost meanwhile, so it may have run in between")?;
        }
        self.print_stack(self.timelines.stack(wait.sum), wait.reason == Reason::Unknown, out)
    }

    fn print_chain(&self, mut wait: Wait, out: &mut dyn Write) -> io::Result<()> {
        for _ in 0..=LONGEST_CHAIN {
            let Some(waker) = wait.waker else { break };
            self.print_waker(&waker, out)?;
            let Some(meanwhile) = self.timelines.meanwhile(&wait) else { break };
            let name = Party::of_waker(self.timelines, &waker).comm;
            self.print_meanwhile(name, &wait, &meanwhile, out)?;
            let Some(waited) = meanwhile.waited else { break };
            writeln!(out, "  {name} had itself waited {}{}", length(waited.length), object_of(waited.reason))?;
            self.print_stack(self.timelines.stack(waited.sum), waited.reason == Reason::Unknown, out)?;
            wait = waited;
        }
        Ok(())
    }

    fn print_waker(&self, waker: &Waker, out: &mut dyn Write) -> io::Result<()> {
        let label = Party::of_waker(self.timelines, waker).label();
        match waker.kind {
            WakerKind::Thread => writeln!(out, "  woken by {label}")?,
            WakerKind::Exit => return writeln!(out, "  ended by the exit of {label}"),
            WakerKind::Interrupt => writeln!(out, "  woken by an interrupt")?,
            WakerKind::HolderOfCpu => writeln!(out, "  the CPU was held by {label}")?,
        }
        self.print_stack(self.timelines.stack_of_waker(waker), false, out)
    }

    fn print_meanwhile(&self, name: &str, wait: &Wait, meanwhile: &Meanwhile, out: &mut dyn Write) -> io::Result<()> {
        let large =
            meanwhile.pastimes.iter().filter(|pastime| pastime.length.0 >= wait.length.0 / PART_OF_SMALLEST_PASTIME);
        for (index, pastime) in large.take(MOST_PASTIMES).enumerate() {
            if index == 0 {
                writeln!(out, "  meanwhile {name} was")?;
            }
            let state = pastime.state.map_or("running", Waiting::state);
            let function = name_of(self.timelines, pastime.function);
            writeln!(out, "      {:>9} {state} in {function}", length(pastime.length))?;
        }
        Ok(())
    }

    /// The reason of a wait says what the kernel's frames would, so they are shown only where nothing else tells.
    fn print_stack(&self, stack: &[FrameId], wants_kernel: bool, out: &mut dyn Write) -> io::Result<()> {
        let profile = &self.timelines.profile;
        let in_kernel = stack.iter().take_while(|frame| profile.function(**frame).kind() == FrameKind::Kernel).count();
        let (frames, most) = if self.has_all_frames {
            (stack, usize::MAX)
        } else if wants_kernel || in_kernel == stack.len() {
            (stack, in_kernel + MOST_FRAMES)
        } else {
            (self.timelines.own_part(stack).unwrap_or(&stack[in_kernel..]), MOST_FRAMES)
        };
        // One line does for a run of frames without names.
        let is_same = |one: &FrameId, other: &FrameId| {
            let [one, other] = [one, other].map(|frame| profile.function(*frame));
            one.name.is_none() && one.label() == other.label()
        };
        let frames = Vec::from_iter(frames.chunk_by(is_same).map(|run| run[0]));
        for frame in frames.iter().take(most) {
            write!(out, "      {}", profile.function(*frame).label())?;
            match &profile.frame(*frame).line {
                Some(line) => writeln!(out, "  {}:{}", line.file_name(), line.line)?,
                None => writeln!(out)?,
            }
        }
        match frames.len() {
            0 => writeln!(out, "      {}", name_of(self.timelines, None)),
            count if count > most => writeln!(out, "      ... {} more", count - most),
            _ => Ok(()),
        }
    }
}
