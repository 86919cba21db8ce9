//! The sink that hands records to the current generation, and says where in them each interval ends.

use super::generation::{Generation, Recipe, Successor, Work};
use super::rounds::Rounds;
use crate::sample::drain::{OpenEvents, Sink};
use oxperf_base::{Ledger, Result};
use oxperf_capture::Notify;
use oxperf_capture::sample::Survey;
use oxperf_capture::wait::{TimerId, Wakeup};
use oxperf_fleet::table::Span;
use oxperf_format::sample::Sample;
use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Instant, SystemTime};

/// It is a place in the one stream of records, so that no sample can be in two intervals or in none.
pub struct IntervalEnd {
    /// The interval has all that comes before the end of this round, counting from 1 through all generations.
    pub last_round: u64,
    pub span: Span,
    /// Those that no record tells of.
    pub losses: Ledger,
}

/// What the thread that analyses is sent.
pub struct Assignments {
    pub generations: Receiver<Work>,
    /// Each comes before the round that it names.
    pub ends: Receiver<IntervalEnd>,
}

/// The time of day can be set, so lengths come from the other clock.
struct Moment {
    time_of_day: i64,
    instant: Instant,
}

impl Moment {
    fn now() -> Self {
        let time_of_day = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64;
        Self { time_of_day, instant: Instant::now() }
    }
}

pub struct AgentSink {
    recipe: Recipe,
    generation: Generation,
    successor: Option<Successor>,
    generations: Sender<Work>,
    ends: Sender<IntervalEnd>,
    timer: Option<TimerId>,
    interval_start: Moment,
    rounds: Rounds,
    /// Whether the analysis has ended, which ends the run.
    is_closed: bool,
}

impl AgentSink {
    pub fn new(recipe: Recipe) -> (Self, Assignments) {
        let ((send_work, generations), (send_end, ends)) = (channel(), channel());
        let (generation, work) = Generation::new(&recipe);
        _ = send_work.send(work);
        let sink = Self {
            recipe,
            generation,
            successor: None,
            generations: send_work,
            ends: send_end,
            timer: None,
            interval_start: Moment::now(),
            rounds: Rounds::new(Instant::now()),
            is_closed: false,
        };
        (sink, Assignments { generations, ends })
    }

    /// To be called before the run starts: a whole machine has so many files that the rings would overflow meanwhile.
    pub fn hold_files_of(&self, survey: Survey) {
        let mut records = Vec::new();
        survey.take(&mut records);
        self.generation.hold_files(&records);
    }

    /// To be called once the run has started. Each time that `timer` fires, an interval ends.
    pub fn begin(&mut self, timer: TimerId) {
        self.timer = Some(timer);
        self.interval_start = Moment::now();
        self.generation.begin();
    }

    /// To be called right after a drain of every ring.
    pub fn end_interval(&mut self, losses: Ledger) {
        let start = std::mem::replace(&mut self.interval_start, Moment::now());
        let duration = (self.interval_start.instant - start.instant).as_nanos() as i64;
        let span = Span { start: start.time_of_day, duration };
        let last_round = self.rounds.end_interval(self.interval_start.instant);
        _ = self.ends.send(IntervalEnd { last_round, span, losses });
        self.hand_over();
    }

    fn hand_over(&mut self) {
        let records = self.rounds.unsent();
        if !records.is_empty() {
            self.is_closed |= self.generation.handover.take(records).is_err();
        }
    }

    fn renew_if_due(&mut self, events: &mut OpenEvents) {
        if let Some(successor) = self.successor.take_if(|successor| successor.is_ready()) {
            self.hand_over();
            let (generation, work) = successor.take_over();
            _ = self.generations.send(work);
            self.generation = generation;
        } else if self.successor.is_none() && self.generation.is_due() {
            match Successor::start(self.recipe.clone(), events.survey()) {
                Ok(successor) => self.successor = Some(successor),
                Err(error) => {
                    log::warn!("the agent keeps what it knows of files for some more minutes: {error}");
                    self.generation.begin();
                }
            }
        }
    }
}

impl Sink for AgentSink {
    fn write(&mut self, records: &[u8]) -> Result<()> {
        self.generation.hold_files(records);
        if let Some(successor) = &mut self.successor {
            successor.follow(records);
        }
        self.rounds.add(records);
        Ok(())
    }

    fn write_round(&mut self, records: &mut Vec<u8>) -> Result<()> {
        self.write(records)?;
        if self.rounds.end_if_due(Instant::now()) {
            self.hand_over();
        }
        Ok(())
    }

    fn useful_snapshot(&self, sample: &Sample) -> usize {
        self.generation.stack_ends.useful_bytes(sample)
    }

    fn awaits_round(&self) -> bool {
        self.rounds.awaits_drain()
    }

    fn after_wakeup(&mut self, wakeup: &Wakeup, events: &mut OpenEvents, _: Notify) -> Result<ControlFlow<()>> {
        if matches!(wakeup, Wakeup::Timer(timer) if Some(*timer) == self.timer) || matches!(wakeup, Wakeup::UserSignal)
        {
            let losses = events.end_file(self)?;
            self.end_interval(losses);
        }
        self.rounds.is_hasty = events.wants_haste();
        self.renew_if_due(events);
        Ok(if self.is_closed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }
}
