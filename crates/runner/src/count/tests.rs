//! Plans and runs on simulated machines.

use super::lines::shown_events;
use super::*;
use crate::launch::{Launch, Owner};
use oxperf_analysis::counts::{self, CountTable};
use oxperf_analysis::{Analysis, Options};
use oxperf_base::{Cpu, Result};
use oxperf_capture::count::{CountConfig, CounterLayout};
use oxperf_capture::open::diagnosis;
use oxperf_capture::open::simulated::Simulation;
use oxperf_capture::target::Target;
use oxperf_capture::{Host, Notice};
use oxperf_events::ShownEvents;
use oxperf_format::attr::AttrFlags;
use oxperf_format::read::Reader;
use rustix::io::Errno;
use std::sync::Arc;
use std::time::Duration;

fn without_pmu() -> Arc<Simulation> {
    Simulation::new(|request| diagnosis::is_hardware(&request.attr).then_some(Errno::NOENT))
}

/// With one CPU of each kind.
fn hybrid() -> Arc<Simulation> {
    let simulation = Simulation::new(|_| None);
    for (file, text) in [("core/type", "4"), ("core/cpus", "0"), ("atom/type", "8"), ("atom/cpus", "1")] {
        simulation.describe(&format!("sys/bus/event_source/devices/cpu_{file}"), text);
    }
    simulation.describe("sys/devices/system/cpu/online", "0-1");
    simulation
}

fn config(events: &str, host: &Host) -> StatConfig {
    let groups = if events.is_empty() { Vec::new() } else { host.catalog.parse(events).unwrap() };
    StatConfig::new(CountConfig::new(groups, Target::CallingThread))
}

fn metrics(names: &[&str]) -> MetricChoice {
    MetricChoice { names: names.iter().copied().map(str::to_owned).collect(), ..MetricChoice::default() }
}

/// Each line that is shown, with how many events it sums and with its metrics.
fn lines(config: StatConfig, host: &Host) -> Vec<String> {
    let plan = StatPlan::new(config, host).unwrap();
    let shown = shown_events(&plan, &CounterLayout::plan(&plan.config.counters, host.machine(), None).unwrap());
    let mut lines = Vec::new();
    for entry in shown.entries.iter().filter(|entry| !entry.is_hidden) {
        let metrics: Vec<&str> = entry.metrics.iter().map(|metric| &*shown.metrics[*metric].planned.name).collect();
        lines.push(format!("{} x{} {}", entry.name, entry.events.len(), metrics.join(" ")).trim_end().to_owned());
    }
    lines
}

#[test]
fn of_the_usual_metrics_that_cannot_be_counted_one_stays() {
    let host = without_pmu().host();
    let metrics = MetricChoice { has_defaults: true, detail: 3, ..MetricChoice::default() };
    let expected = [
        "context-switches x1 cs_per_second",
        "cpu-migrations x1 migrations_per_second",
        "page-faults x1 page_faults_per_second",
        "task-clock x1 CPUs_utilized",
        "cpu-cycles x1 cycles_frequency",
    ];
    assert_eq!(lines(StatConfig { metrics, ..config("", &host) }, &host), expected);
}

#[test]
fn a_metrics_hardware_events_are_the_weak_groups_that_a_user_would_write() {
    for simulation in [Simulation::new(|_| None), hybrid()] {
        let host = simulation.host();
        let groups = |grouping| {
            let metrics = MetricChoice { grouping, ..metrics(&["insn_per_cycle"]) };
            StatPlan::new(StatConfig { metrics, ..config("", &host) }, &host).unwrap().config.counters.groups
        };
        assert_eq!(groups(Grouping::Packed), host.catalog.parse("{instructions,cpu-cycles}:W").unwrap());
        assert_eq!(groups(Grouping::Apart), host.catalog.parse("instructions,cpu-cycles").unwrap());
    }
}

#[test]
fn metrics_share_the_events_that_were_named_whatever_their_name_and_level() {
    let host = without_pmu().host();
    let metrics = metrics(&["cs_per_second", "CPUs_utilized"]);
    let config = StatConfig { metrics, level: Some(Level::User), ..config("faults:k,cs", &host) };
    let plan = StatPlan::new(config.clone(), &host).unwrap();
    let lacks_kernel = plan.config.counters.specs().map(|spec| spec.attr.has(AttrFlags::EXCLUDE_KERNEL));
    assert_eq!(lacks_kernel.collect::<Vec<_>>(), [false, true, true, true]);
    let expected = ["faults:k x1", "cs x1 cs_per_second", "task-clock x1 CPUs_utilized", "duration_time x1"];
    assert_eq!(lines(config, &host), expected);
}

#[test]
fn hybrid_halves_are_merged_on_request_but_never_an_event_with_its_repeat() {
    let host = hybrid().host();
    let config = config("cycles,cycles,cs,cs", &host);
    assert_eq!(lines(config.clone(), &host).len(), 6);
    let merged = lines(StatConfig { merges_hybrid_halves: true, ..config }, &host);
    assert_eq!(merged, ["cycles x2", "cycles x2", "cs x1", "cs x1"]);
}

#[test]
fn an_estimate_counts_each_half_only_on_its_own_cpus() {
    let simulation = hybrid();
    let host = simulation.host();
    let mut config = config("cycles,cs,duration_time", &host);
    config.counters.target = Target::Cpus(vec![Cpu(0), Cpu(1)]);
    let estimate = estimate_cost(&StatPlan::new(config, &host).unwrap(), host.machine(), 0).unwrap();
    assert_eq!((estimate.places, estimate.events, estimate.plain.descriptors), (2, 3, 4));
    assert_eq!(estimate.shared, None);
}

/// Has the last event that was opened count 10 in the first interval, 20 in the second, and so on.
struct Watcher {
    simulation: Arc<Simulation>,
    intervals: Vec<u64>,
}

impl Watcher {
    fn count(&self, value: u64) {
        self.simulation.events().last(|_| true).value += value;
    }
}

impl StatObserver for Watcher {
    fn notify(&mut self, notice: Notice) {
        panic!("{notice:?}");
    }

    fn begin_run(&mut self, _: ShownEvents) {
        self.count(10);
    }

    fn show_interval(&mut self, interval: &Interval) -> Result<()> {
        assert_eq!(interval.number as usize, self.intervals.len());
        self.intervals.push(interval.counts.of_whole_run(0).value);
        self.count(10 * (u64::from(interval.number) + 2));
        Ok(())
    }

    fn render_scrape(&mut self, _: &CountTable, _: &CounterLayout) -> Result<Vec<u8>> {
        unreachable!()
    }
}

/// The outcome, and the first event's count in each interval.
fn run_on_simulation(events: &str, change: impl FnOnce(&mut StatConfig)) -> (StatOutcome, Vec<u64>) {
    let simulation = without_pmu();
    let host = simulation.host();
    let mut config = config(events, &host);
    // The simulated times stand still.
    config.scales = false;
    change(&mut config);
    let (stop, _never_sent) = std::io::pipe().unwrap();
    let mut launch = || Ok(Launch { owner: Owner::Caller { stop: stop.try_clone()?.into() }, ..Launch::new(None) });
    let mut watcher = Watcher { simulation, intervals: Vec::new() };
    let outcome = run(&StatPlan::new(config, &host).unwrap(), &host, &mut launch, &mut watcher).unwrap();
    (outcome, watcher.intervals)
}

const MOMENT: Duration = Duration::from_millis(1);

fn totals(outcome: &StatOutcome) -> Vec<u64> {
    outcome.totals.iter().map(|table| table.of_whole_run(0).value).collect()
}

#[test]
fn intervals_add_up_to_the_summary_and_are_what_the_recording_holds() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("counts.data");
    let (outcome, intervals) = run_on_simulation("cs", |config| {
        config.intervals = Some(Intervals { length: MOMENT, limit: Some(3), has_summary: true });
        config.recording = Some(path.clone());
    });
    assert_eq!(intervals, [10, 20, 30]);
    assert_eq!(totals(&outcome), [60]);

    let analysis = Analysis::new(Reader::open(&path).unwrap(), Options::default());
    let metadata = analysis.metadata();
    let mut recorded = Vec::new();
    let replayed = counts::replay(&analysis, |setup, round| {
        recorded.push(counts::sum_round(round, setup, &metadata, None).of_whole_run(0).value);
        Ok(())
    });
    replayed.unwrap();
    assert_eq!(recorded, intervals);
}

#[test]
fn each_repeat_has_its_own_counts_and_the_remarks_come_once() {
    let (outcome, _) = run_on_simulation("cs,cycles,duration_time", |config| {
        config.repeat = Repeat::Times(3.try_into().unwrap());
        config.timeout = Some(MOMENT);
    });
    assert_eq!(totals(&outcome), [10, 10, 10]);
    for (table, times) in outcome.totals.iter().zip(&outcome.times) {
        assert_eq!(Duration::from_nanos(table.of_whole_run(2).value), times.elapsed);
    }
    assert!(matches!(outcome.remarks[..], [Notice::Unsupported(_)]), "{:?}", outcome.remarks);
    assert_eq!(outcome.exit_code, 0);
}

#[test]
fn a_failure_after_a_run_ends_the_repeats_and_keeps_the_results() {
    let (outcome, _) = run_on_simulation("cs", |config| {
        config.repeat = Repeat::UntilInterrupted;
        config.timeout = Some(MOMENT);
        config.after_each = Some("exit 7".to_owned());
    });
    assert_eq!(totals(&outcome), [10]);
    assert_eq!(outcome.exit_code, 1);
    assert!(outcome.failure_after.unwrap().to_string().contains("`--post` failed"));
}

#[test]
fn direct_counters_give_increases_and_refuse_what_they_cannot_count() {
    let simulation = without_pmu();
    let open = |events| DirectCounters::open(events, Target::CallingThread, &simulation.host());
    assert!(open("cs,cycles").is_err() && open("duration_time").is_err());
    let mut counters = open("cs,faults").unwrap();
    assert!(!simulation.events().last(|_| true).is_enabled);
    counters.switch(true).unwrap();
    assert!(simulation.events().last(|_| true).is_enabled);
    simulation.events().last(|_| true).value = 5;
    for expected in [[0, 5], [0, 0]] {
        assert_eq!(counters.read().unwrap().iter().map(|event| event.count.value).collect::<Vec<_>>(), expected);
    }
}
