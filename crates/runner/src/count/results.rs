//! What `stat` hands to its caller, during its runs and after them.

use oxperf_analysis::counts::CountTable;
use oxperf_base::{Error, Result};
use oxperf_capture::Notice;
use oxperf_capture::count::CounterLayout;
use oxperf_capture::tasks::CpuTime;
use oxperf_events::ShownEvents;
use std::time::Duration;

/// What has been counted since the last interval.
pub struct Interval<'a> {
    /// How many came before it.
    pub number: u32,
    /// From the start of the run to its end.
    pub elapsed: Duration,
    /// The counts.
    pub counts: &'a CountTable,
    /// What their places, cgroups and events stand for.
    pub layout: &'a CounterLayout,
}

/// Whoever shows the results that cannot wait for the end.
pub trait StatObserver {
    /// Something that the user should know now.
    fn notify(&mut self, notice: Notice);

    /// A run's counters are open, and make up these lines.
    fn begin_run(&mut self, shown: ShownEvents);

    /// An interval is over. A controller whose request has ended it is answered after this.
    fn show_interval(&mut self, interval: &Interval) -> Result<()>;

    /// The body of the answer to a scrape, given the counts since the start.
    fn render_scrape(&mut self, totals: &CountTable, layout: &CounterLayout) -> Result<Vec<u8>>;
}

/// How long one run took.
#[derive(Clone, Copy, Debug)]
pub struct RunTimes {
    /// Without the first delay.
    pub elapsed: Duration,
    /// That of the command, if it is what was counted.
    pub cpu: Option<CpuTime>,
}

/// The results of all runs.
pub struct StatOutcome {
    /// One for each run, all with the same aggregates. Empty if only intervals were wanted.
    pub totals: Vec<CountTable>,
    /// One for each run.
    pub times: Vec<RunTimes>,
    /// That of the last run.
    pub layout: CounterLayout,
    /// To be said after the results, where it does not come between them and their title.
    pub remarks: Vec<Notice>,
    /// Why the command after a run failed, which has ended the runs.
    pub failure_after: Option<Error>,
    /// That of the last command that failed, or 0.
    pub exit_code: u8,
}
