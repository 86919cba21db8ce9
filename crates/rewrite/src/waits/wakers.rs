//! Says who has ended a wait: by waking its thread, or by having had the CPU.

use super::clock::WallClockSettings;
use super::events::Helper;
use super::holders::{Holders, Turn};
use super::output::Stack;
use super::thread::Books;
use super::threads::Threads;
use super::wakings::{Context, WakingFields};
use crate::stacks::ChainBuilder;
use foldhash::HashMap;
use oxperf_analysis::feed::Observation;
use oxperf_analysis::profile::Waiting;
use oxperf_base::{Cpu, Nanos, Tid};
use oxperf_format::metadata::Metadata;
use oxperf_format::sample::Origin;
use oxperf_format::waits::Waking;

/// The clock says too little about who had the CPU during a shorter wait.
const SHORTEST_WITH_HOLDER: Nanos = Nanos::from_millis(2);

pub(super) struct Wakers {
    settings: WallClockSettings,
    fields: WakingFields,
    is_in_namespace: bool,
    /// There, our ids by those that tracepoints give.
    pub global_ids: HashMap<u32, Tid>,
    holders: Holders,
}

impl Wakers {
    /// `None` if wakings are not sampled.
    pub fn new(metadata: &Metadata, settings: &WallClockSettings) -> Option<Self> {
        Some(Self {
            settings: settings.clone(),
            fields: WakingFields::new(metadata)?,
            is_in_namespace: metadata.events().iter().any(|event| Helper::of(event) == Some(Helper::GlobalIds)),
            global_ids: HashMap::default(),
            holders: Holders::default(),
        })
    }

    /// Takes the sample of any tracepoint.
    pub fn learn_id(&mut self, Observation { sample, .. }: &Observation) {
        if self.is_in_namespace {
            self.global_ids.insert(self.fields.current(sample.raw), sample.origin.tid);
        }
    }

    fn woken_by(&self, raw: &[u8]) -> Option<Tid> {
        let global = self.fields.woken(raw);
        if self.is_in_namespace { self.global_ids.get(&global).copied() } else { Some(Tid(global)) }
    }

    /// Only the first waking of a wait counts. Older kernels tell of each twice: to the waker's events, and to those of
    /// the thread that it wakes, whoever the waker is.
    pub fn take_waking(
        &mut self,
        observation: &Observation,
        threads: &mut Threads,
        chains: &mut ChainBuilder,
        books: &mut Books,
    ) -> Option<()> {
        let origin = observation.sample.origin;
        let woken = self.woken_by(observation.sample.raw)?;
        let is_waker_kept = self.settings.keeps_all_wakers || threads.is_recorded(origin.tid);
        let thread = threads.list(woken)?;
        let of_woken = Origin { time: origin.time, ..thread.origin };
        let wait = thread.wait().filter(|wait| wait.awaits_waking())?;
        if !books.is_paused && origin.time - wait.began >= books.thresholds.summed {
            match self.fields.context(observation.sample.raw) {
                Context::Interrupt if self.settings.keeps_all_wakers => {
                    books.output.waker(of_woken, Waking::ByInterrupt(woken), Some(&Stack::in_kernel(observation)));
                }
                context @ (Context::Thread | Context::SoftInterrupt) if is_waker_kept => {
                    let is_direct = context == Context::Thread;
                    let waking = if is_direct { Waking::ByThread(woken) } else { Waking::BySoftInterrupt(woken) };
                    let stack = Stack::of(observation, chains, &mut books.output.records);
                    books.output.waker(origin, waking, Some(&stack));
                }
                _ => {}
            }
        }
        thread.wake(origin.time, books);
        Some(())
    }

    fn cpu_of(&self, origin: Origin) -> Option<Cpu> {
        origin.cpu.known().or_else(|| self.settings.cpus.get(&origin.id).copied())
    }

    /// Takes a sample of a clock.
    pub fn note_turn(&mut self, turn: Turn) {
        if let Some(cpu) = self.cpu_of(turn.origin).filter(|_| turn.origin.tid != Tid::IDLE) {
            self.holders.add(cpu, turn);
        }
    }

    /// The same for the clock that samples what is not recorded.
    pub fn note_neighbour(&mut self, observation: &Observation, chains: &mut ChainBuilder, books: &mut Books) {
        // Hardly any of these stacks is stored, so how they end is of no concern.
        let ledger = std::mem::take(&mut chains.ledger);
        let stack = Stack::of(observation, chains, &mut books.output.records);
        chains.ledger = ledger;
        self.note_turn(Turn { origin: observation.sample.origin, period: Nanos(observation.sample.period), stack });
    }

    /// For a thread that is about to get a CPU, which may be another than the one that it has waited for.
    pub fn name_holder(&self, origin: Origin, threads: &mut Threads, books: &mut Books) -> Option<()> {
        let thread = threads.get(origin.tid)?;
        let last_seen = thread.origin;
        let wait = thread.wait()?;
        let time = wait.woken.or((wait.kind == Waiting::Preempted).then_some(wait.began))?..origin.time;
        if books.is_paused || time.end - time.start < SHORTEST_WITH_HOLDER.max(books.thresholds.summed) {
            return None;
        }
        let holder_at = |place| self.holders.of(self.cpu_of(place)?, &time, origin.tid);
        let turn = holder_at(origin).or_else(|| holder_at(last_seen))?;
        let of_holder = Origin { time: origin.time, ..turn.origin };
        books.output.waker(of_holder, Waking::ByHolderOfCpu(origin.tid), Some(&turn.stack));
        Some(())
    }
}
