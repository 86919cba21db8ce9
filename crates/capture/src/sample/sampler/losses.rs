//! What a sampler has lost, and what else has made its recording less than it should be.

use super::{Sampler, specs_of};
use crate::Notice;
use crate::sample::losses::LossCounter;
use crate::sample::opening::Descriptor;
use crate::sample::synthesize::made_up_origin;
use oxperf_base::{Cpu, Diagnostic, Ledger, Loss};
use oxperf_format::attr::ReadFormat;
use oxperf_format::metadata::EventIndex;
use oxperf_format::record::misc;
use oxperf_format::sample::Origin;
use oxperf_format::sideband::Sideband;

/// What one event has lost on one CPU since the start.
struct EventLosses {
    event: EventIndex,
    /// As the header has it.
    id: u64,
    cpu: Cpu,
    total: u64,
}

impl Sampler {
    fn losses_of(&self, descriptor: &Descriptor) -> EventLosses {
        let Descriptor { event, cpu, id, is_of_cpu, .. } = *descriptor;
        let counts_losses = self.metadata.event(event).attr.read_format.contains(ReadFormat::LOST);
        let lost = if counts_losses { self.read(descriptor).map_or(0, |value| value.lost) } else { 0 };
        match self.cpu_events.get(&(event, cpu)) {
            Some(earlier) if is_of_cpu => EventLosses { event, id: earlier.id, cpu, total: earlier.lost + lost },
            _ => EventLosses { event, id, cpu, total: lost },
        }
    }

    /// To be called at the end of each file, after the rings are drained. Appends records of what the events and the
    /// filters have counted since the last call, and gives the losses that no record can tell of.
    pub fn account_for_losses(&mut self, out: &mut Vec<u8>) -> Ledger {
        let origin = made_up_origin(self.seen.last_time);
        let mut counted = 0;
        for descriptor in self.descriptors.iter().filter(|descriptor| descriptor.ring.is_none()) {
            let EventLosses { event, id, cpu, total } = self.losses_of(descriptor);
            if let count @ 1.. = self.seen.losses.take_count(LossCounter::Event(id), total) {
                let record = Sideband::LostSamples { count, filtered: false };
                record.append(misc::USER, &self.metadata.event(event).attr, Origin { id, cpu, ..origin }, out);
                counted += count;
            }
        }
        self.seen.losses.end_file(counted);
        for (event, total) in self.filters.dropped() {
            if let count @ 1.. = self.seen.losses.take_count(LossCounter::Filter(event), total) {
                let event = self.metadata.event(event);
                let id = event.ids.first().copied().unwrap_or(0);
                Sideband::LostSamples { count, filtered: true }.append(
                    misc::USER,
                    &event.attr,
                    Origin { id, ..origin },
                    out,
                );
            }
        }
        let mut ledger = Ledger::default();
        if counted > 0 {
            ledger.enter(Loss::RingLeftFull, self.rings.left_full() as u64);
        }
        let of_programs = self.filters.losses();
        for (cause, counter) in
            [(Loss::ProgramSkipped, LossCounter::SkippedRuns), (Loss::SpanNotFollowed, LossCounter::UnfollowedHolds)]
        {
            ledger.enter(cause, self.seen.losses.take_count(counter, of_programs.count(cause)));
        }
        ledger
    }

    /// What has made the recording less than it should be, other than lost samples.
    pub fn remarks(&self) -> Vec<Notice> {
        let mut remarks: Vec<Notice> = self.filters.warnings(&self.metadata).into_iter().map(Notice::Warning).collect();
        let is_missed = |cpu: &Cpu| {
            !self.scopes.target.is_cpus()
                && !self.rings.covers(*cpu)
                && specs_of(&self.groups).any(|spec| spec.counts_on(*cpu))
        };
        for cpu in self.machine.online_cpus().into_iter().filter(is_missed) {
            remarks.push(Notice::Warning(Diagnostic::new(
                format!("CPU {cpu} came online, but its events could not be opened beforehand, so it was not sampled"),
                "record again, or with `-a`",
            )));
        }
        if let doubtful @ 1.. = self.seen.doubtful_samples {
            remarks.push(Notice::note(format!(
                "the kernel filled in {doubtful} samples for another recording of the same software event. They have \
                 our event and our clock again, but that one's limits on stacks, \
                 and the thread ids of its pid namespace"
            )));
        }
        remarks
    }
}
