//! Answers the threads that stand still to have their interpreter's frames read.
//!
//! One thread answers on any CPU. Once it has met an interpreter on one, a *neighbour* waits there.

use super::{Channel, wake_all};
use crate::count::Affinity;
use crate::heap::layout::{LANE_COUNT, MOST_CPUS, question};
use crate::sys::shared::while_alive;
use crate::tasks;
use oxperf_base::{Cpu, Error, Result};
use oxperf_format::heap::MessageEvent;
use oxperf_format::record::HEADER_SIZE;
use oxperf_format::sample::Sample;
use rustix::thread::futex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::thread::Builder;
use std::time::Duration;

/// A program that has overwritten a doorbell must not keep its reader from ending.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

struct Readers<'a> {
    channel: &'a Channel,
    event: &'a MessageEvent,
    read: &'a (dyn Fn(&Sample) -> bool + Sync),
}

impl Channel {
    /// Shows `read` the sample of each thread that stands still for it, until the channel is closed. That says whether
    /// its process has an interpreter. The processes send messages for just as long as this runs, from `on_ready` on.
    ///
    /// It needs a thread of its own.
    pub fn answer_questions(
        &self,
        event: &MessageEvent,
        on_ready: impl FnOnce(),
        read: impl Fn(&Sample) -> bool + Sync,
    ) -> Result<()> {
        let shared = self.memory.get();
        shared.event_id.store(event.id, SeqCst);
        let answer_until_closed = || {
            on_ready();
            Readers { channel: self, event, read: &read }.answer_anywhere();
        };
        while_alive(&shared.recorder, tasks::calling_thread(), answer_until_closed)
            .map_err(|error| Error::io("cannot have the kernel tell the program when the recorder ends", error))
    }
}

impl Readers<'_> {
    fn answer_anywhere(&self) {
        let mut has_neighbour = [false; MOST_CPUS];
        std::thread::scope(|scope| {
            let add_neighbour = |cpu: Cpu| {
                if has_neighbour.get_mut(cpu.index()).is_some_and(|has_one| !std::mem::replace(has_one, true)) {
                    // Without it, this thread goes on answering.
                    _ = Builder::new().name("oxperf-heap".to_owned()).spawn_scoped(scope, move || self.answer_on(cpu));
                }
            };
            self.keep_answering(&self.channel.memory.get().doorbell.0, None, add_neighbour);
        });
    }

    fn answer_on(&self, cpu: Cpu) {
        let affinity = Affinity::remembered();
        if affinity.move_to_cpu(cpu) {
            let doorbell = &self.channel.memory.get().neighbours_doorbells[cpu.index()];
            doorbell.store(1, SeqCst);
            self.keep_answering(doorbell, Some(cpu), |_| {});
        }
    }

    /// `on_interpreter` is told the CPU of each thread that had one.
    fn keep_answering(&self, doorbell: &AtomicU32, own_cpu: Option<Cpu>, mut on_interpreter: impl FnMut(Cpu)) {
        let asked = if own_cpu.is_some() { question::TO_NEIGHBOUR } else { question::TO_ANY };
        let patience = futex::Timespec::try_from(LONGEST_WAIT).ok();
        let mut message = Vec::new();
        loop {
            let rung = doorbell.load(SeqCst);
            if self.channel.is_closed.load(SeqCst) {
                return;
            }
            for index in 0..LANE_COUNT {
                let lane = &self.channel.memory.get().lanes[index];
                let (question, cpu) = (lane.question.load(SeqCst), Cpu(lane.cpu.load(SeqCst)));
                if question != asked || own_cpu.is_some_and(|own| own != cpu) {
                    continue;
                }
                message.clear();
                let copied = self.channel.copy_message(index, lane.written.load(Acquire), self.event, &mut message);
                let sample = copied.and_then(|_| Sample::parse(&self.event.attr, &message[HEADER_SIZE..]));
                let has_interpreter = sample.as_ref().is_some_and(self.read);
                let answer = if has_interpreter { question::ANSWERED } else { question::NO_INTERPRETER };
                _ = lane.question.compare_exchange(asked, answer, SeqCst, SeqCst);
                wake_all(&lane.question);
                if has_interpreter {
                    on_interpreter(cpu);
                }
            }
            _ = futex::wait(doorbell, futex::Flags::empty(), rung, patience.as_ref());
        }
    }
}
