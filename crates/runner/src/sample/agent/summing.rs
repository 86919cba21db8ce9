//! The thread that unwinds, names and sums samples, and makes a table of each interval.

use super::cgroups::CgroupPaths;
use super::delivery::Deliverer;
use super::generation::Work;
use super::health::Vitals;
use super::settings::AgentSettings;
use super::sink::{Assignments, IntervalEnd};
use oxperf_analysis::Analysis;
use oxperf_analysis::code::Detail;
use oxperf_analysis::table::{Common, RunningSums};
use oxperf_base::{Ledger, Loss, Result};
use oxperf_fleet::Table;
use oxperf_format::attr::SampleType;
use oxperf_format::record::kind;
use oxperf_format::sideband::Sideband;
use oxperf_rewrite::SampleUnwinder;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// A generation that knows more of them asks to be renewed. Each takes about a kilobyte.
const MOST_ADDRESSES: usize = 30_000;
/// Naming that takes longer has read through debug information, little of which is needed again.
const LONG_NAMING: Duration = Duration::from_millis(5);

/// What lasts through all generations.
pub struct Summing {
    assignments: Assignments,
    next_end: Option<IntervalEnd>,
    rounds: u64,
    detail: Detail,
    common: Common,
    cgroups: CgroupPaths,
    /// What earlier generations have summed of the open interval.
    table: Table,
    /// That of the open interval.
    ledger: Ledger,
    deliverer: Deliverer,
    vitals: Arc<Vitals>,
}

impl Summing {
    pub fn new(
        settings: &AgentSettings,
        assignments: Assignments,
        deliverer: Deliverer,
        cgroups: CgroupPaths,
        vitals: Arc<Vitals>,
    ) -> Self {
        Self {
            assignments,
            next_end: None,
            rounds: 0,
            detail: settings.detail,
            common: Common { span: None, labels: settings.labels.clone() },
            cgroups,
            table: Table::default(),
            ledger: Ledger::default(),
            deliverer,
            vitals,
        }
    }

    /// Returns when the sink has gone, and the last table is on its way.
    pub fn run(mut self) -> Result<Deliverer> {
        let mut earlier: Option<Analysis> = None;
        while let Ok(work) = self.assignments.generations.recv() {
            if let Some(earlier) = earlier.take() {
                log::debug!("starting afresh from a new look at the processes");
                work.analysis.go_on_from(&earlier);
                drop(earlier);
                oxperf_capture::return_freed_memory();
            }
            self.sum(&work)?;
            earlier = Some(work.analysis);
        }
        // No further round follows the last.
        self.rounds = u64::MAX;
        while let Some(end) = self.take_end_if_due() {
            self.close_interval(end)?;
        }
        Ok(self.deliverer)
    }

    fn take_end_if_due(&mut self) -> Option<IntervalEnd> {
        self.next_end = self.next_end.take().or_else(|| self.assignments.ends.try_recv().ok());
        self.next_end.take_if(|end| end.last_round <= self.rounds)
    }

    fn sum(&mut self, Work { analysis, unwinding, held, is_worn }: &Work) -> Result<()> {
        let has_snapshots = analysis.metadata().events().iter().any(|event| event.attr.samples(SampleType::STACK_USER));
        let mut unwinder = SampleUnwinder::new(analysis, unwinding);
        let mut sums = RunningSums::new(analysis, self.detail, has_snapshots);
        while let Some(batch) = analysis.next_batch()? {
            for item in &batch.items {
                let record = batch.record(item);
                if let Some(observation) = batch.observe(item) {
                    let cgroup = self.cgroups.of(&observation, &batch);
                    sums.add(&unwinder.unwind(observation), cgroup);
                    self.vitals.count_sample();
                } else if let Some(sideband) = Sideband::parse(record) {
                    unwinder.follow(&sideband);
                    if let Some((cause, count)) = batch.metadata.features.loss_in(&sideband) {
                        self.ledger.enter(cause, count);
                        is_worn.fetch_or(cause == Loss::ReportedInRing, Ordering::Relaxed);
                    }
                } else if record.kind == kind::FINISHED_ROUND {
                    self.rounds += 1;
                    while let Some(end) = self.take_end_if_due() {
                        self.take_sums(&mut sums, &mut unwinder)?;
                        self.close_interval(end)?;
                    }
                }
            }
            let started = Instant::now();
            is_worn.fetch_or(sums.name_new_addresses() > MOST_ADDRESSES, Ordering::Relaxed);
            if started.elapsed() > LONG_NAMING {
                held.release_pages();
            }
        }
        self.take_sums(&mut sums, &mut unwinder)
    }

    fn take_sums(&mut self, sums: &mut RunningSums, unwinder: &mut SampleUnwinder) -> Result<()> {
        self.ledger.add(&sums.move_into(&mut self.table, &self.common)?);
        self.ledger.add(&unwinder.take_ledger());
        Ok(())
    }

    fn close_interval(&mut self, IntervalEnd { span, losses, .. }: IntervalEnd) -> Result<()> {
        let (mut table, mut ledger) = (std::mem::take(&mut self.table), std::mem::take(&mut self.ledger));
        ledger.add(&losses);
        table.set_span(span);
        table.lost = ledger.lost();
        self.deliverer.deliver(&table, span)?;
        self.vitals.count_interval(&ledger, span);
        self.cgroups.forget();
        Ok(())
    }
}
