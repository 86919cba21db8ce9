//! Reads each thread's samples into one list in the order of time, and puts each waker with the wait that it ended.

use super::exits::Exits;
use super::runs::Runs;
use crate::Analysis;
use crate::code::FULL_DETAIL;
use crate::feed::{Batch, Observation, measures_time, records_waits};
use crate::profile::{Profile, Sum, SumId, Waiting, is_of_wakers, waiting_of};
use crate::query::own_code::OwnCode;
use crate::query::purpose::Purpose;
use crate::sums::{Collector, ListedSample, ProfileRequest};
use foldhash::HashMap;
use oxperf_base::{Cpu, Error, Nanos, Pid, Result, Tid};
use oxperf_format::attr::software;
use oxperf_format::metadata::Metadata;
use oxperf_format::record::kind;
use oxperf_format::sideband::Sideband;
use oxperf_format::waits::{Reason, WaitDetails, Waking};
use std::ops::Range;
use std::sync::OnceLock;

/// Whose wakings a recording has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// Nobody's.
    None,
    /// Those by the recorded threads.
    Recorded,
    /// Those by other processes and by interrupts too.
    All,
}

impl Coverage {
    fn of(metadata: &Metadata) -> Self {
        let Some(wakers) = metadata.events().iter().find(|event| is_of_wakers(event)) else { return Self::None };
        match wakers.attr.sample_period {
            0 => Self::None,
            1 => Self::Recorded,
            _ => Self::All,
        }
    }
}

/// The sample of a waker.
#[derive(Clone, Copy)]
pub(super) struct WakerSample {
    pub time: Nanos,
    pub sum: SumId,
    pub waking: Waking,
}

/// A sample of a thread's time.
pub(super) struct Stretch {
    pub end: Nanos,
    pub length: Nanos,
    pub sum: SumId,
    pub cpu: Cpu,
    /// `None` for running.
    pub state: Option<Waiting>,
    pub details: WaitDetails,
    pub waker: Option<Box<WakerSample>>,
}

impl Stretch {
    pub fn time(&self) -> Range<Nanos> {
        self.end - self.length..self.end
    }

    /// A very long wait is stored in parts.
    fn is_rest_of(&self, earlier: &Self) -> bool {
        self.details.began_earlier && earlier.details.is_unfinished && earlier.end == self.time().start
    }
}

/// A cgroup's quota has been renewed some time in here.
pub(super) struct Renewal {
    pub time: Range<Nanos>,
    pub throttled: Nanos,
}

#[derive(Default)]
pub(super) struct Lists {
    pub threads: HashMap<Tid, Vec<Stretch>>,
    pub renewals: HashMap<Pid, Vec<Renewal>>,
    pub exits: Exits,
    /// By the thread that they have woken, whose next wait they belong to.
    wakers: HashMap<Tid, WakerSample>,
}

impl Lists {
    fn add_exits(&mut self, batch: &Batch) {
        let records = batch.items.iter().map(|item| batch.record(item));
        for record in records.filter(|record| record.kind == kind::EXIT) {
            if let (Some(Sideband::Exit(task)), Some((_, origin))) =
                (Sideband::parse(record), batch.metadata.identify(record))
            {
                self.exits.add(task, origin.time);
            }
        }
    }

    fn add_waker(&mut self, Observation { sample, .. }: &Observation, sum: SumId) {
        let time = sample.origin.time;
        match Waking::parse(sample.raw) {
            Some(Waking::ByQuota { within, throttled }) => {
                let renewal = Renewal { time: time - within..time, throttled };
                self.renewals.entry(sample.origin.pid).or_default().push(renewal);
            }
            Some(
                waking @ (Waking::ByThread(woken)
                | Waking::BySoftInterrupt(woken)
                | Waking::ByInterrupt(woken)
                | Waking::ByHolderOfCpu(woken)),
            ) => _ = self.wakers.insert(woken, WakerSample { time, sum, waking }),
            None => {}
        }
    }

    fn add_stretch(&mut self, observation: &Observation, sum: SumId) {
        let Observation { sample, event, .. } = observation;
        let state = waiting_of(event);
        let mut stretch = Stretch {
            end: sample.origin.time,
            length: Nanos(sample.period),
            sum,
            cpu: sample.origin.cpu,
            state,
            details: WaitDetails::default(),
            waker: None,
        };
        // In perf's own recordings the raw data is something else.
        if state.is_some() && event.attr.is_software(software::CONTEXT_SWITCHES) {
            stretch.details = WaitDetails::parse(sample.raw);
        }
        if observation.has_made_up_time() {
            stretch.details.summed = 1;
        }
        if state.is_some() && stretch.details.summed == 0 {
            let has_ended_it = |waker: &WakerSample| {
                let is_holder = matches!(waker.waking, Waking::ByHolderOfCpu(_));
                waker.time >= stretch.time().start && is_holder == (state == Some(Waiting::Preempted))
            };
            stretch.waker = self.wakers.remove(&sample.origin.tid).filter(has_ended_it).map(Box::new);
        }
        let stretches = self.threads.entry(sample.origin.tid).or_default();
        if let Some(start) = stretches.pop_if(|last| stretch.is_rest_of(last)) {
            stretch.length += start.length;
            stretch.details.began_earlier = start.details.began_earlier;
        }
        stretches.push(stretch);
    }
}

/// What every thread of a recording did when.
pub struct Timelines {
    /// Has the thread and the stack of each sample, as a sum.
    pub profile: Profile,
    /// Whose wakings there are.
    pub coverage: Coverage,
    /// From the start of the first sample's time to the end of the last.
    pub span: Range<Nanos>,
    pub(super) lists: Lists,
    pub(super) runs: Runs,
    pub(super) own_code: OwnCode,
    /// By sum.
    pub(super) purposes: Vec<Purpose>,
    /// By sum, once one is asked for.
    pub(super) reasons: Vec<OnceLock<Reason>>,
}

impl Timelines {
    /// Reads the whole recording, since a wait's waker may be any thread at any time.
    pub fn read(analysis: &Analysis) -> Result<Self> {
        Self::read_and_list(analysis, None)
    }

    /// The same, with every sample of every event but the wakers' in `listed`, and in the profile.
    pub(crate) fn read_and_list(analysis: &Analysis, mut listed: Option<&mut Vec<ListedSample>>) -> Result<Self> {
        let request = ProfileRequest { stacks: true, detail: FULL_DETAIL, ..ProfileRequest::default() };
        let mut collector = Collector::default();
        let mut lists = Lists::default();
        check_for_waits(analysis)?;
        analysis.keep_all_records();
        analysis.run_sequentially(|resolver, batch| {
            lists.add_exits(batch);
            for observation in batch.observations() {
                let event = observation.event;
                if !is_of_wakers(event) && !measures_time(event) && listed.is_none() {
                    continue;
                }
                let sum = collector.add_sample(&request, resolver, batch, &observation);
                if is_of_wakers(event) {
                    lists.add_waker(&observation, SumId(sum));
                    continue;
                }
                if measures_time(event) {
                    lists.add_stretch(&observation, SumId(sum));
                }
                if let Some(listed) = &mut listed {
                    let Observation { sample, item, .. } = &observation;
                    listed.push(ListedSample {
                        time: sample.origin.time,
                        period: sample.period,
                        sum,
                        event: item.event,
                    });
                }
            }
            Ok(())
        })?;
        let mut span = Nanos::MAX..Nanos::ZERO;
        for stretches in lists.threads.values_mut() {
            // A damaged recording may have them in any order.
            stretches.sort_by_key(|stretch| stretch.end);
            for Range { start, end } in
                stretches.iter().filter(|stretch| stretch.details.summed == 0).map(Stretch::time)
            {
                span = span.start.min(start)..span.end.max(end);
            }
        }
        let profile = Profile::from_collectors(analysis, &request, vec![collector])?;
        let own_code = OwnCode::new(&profile);
        let purpose_of = |sum: &Sum| match profile.waiting(sum.event) {
            Some(Waiting::Blocked) => Purpose::of_frames(&profile, own_code.called(profile.stack(sum))),
            _ => Purpose::Other,
        };
        let purposes = profile.sums.iter().map(purpose_of).collect();
        let reasons = vec![OnceLock::new(); profile.sums.len()];
        let coverage = Coverage::of(&profile.metadata);
        Ok(Self { coverage, own_code, purposes, reasons, profile, span, lists, runs: Runs::default() })
    }

    /// The sum with this id.
    pub fn sum(&self, sum: SumId) -> &Sum {
        &self.profile.sums[sum.index()]
    }
}

fn check_for_waits(analysis: &Analysis) -> Result<()> {
    if records_waits(&analysis.metadata()) {
        return Ok(());
    }
    Err(Error::new(format!("{} has no waits", analysis.name())).help("record with `oxperf record --wall`"))
}
