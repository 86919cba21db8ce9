//! A run without end, whose samples become a table of named stacks for each interval.
//!
//! ```text
//! drain -> sink -> [unwind, name, sum] -> table -> [file], [server], [server]
//! ```
//!
//! Each pair of brackets is a thread, and none of them can hold up the one before it.

mod cgroups;
mod delivery;
mod generation;
mod health;
mod rounds;
mod settings;
mod sink;
mod summing;

pub use delivery::{Destinations, Endpoint, Limits, Protocol};
pub use settings::{AgentSettings, HealthView};

use super::drain::SamplingRun;
use super::plan::SamplingPlan;
use crate::scrape::ScrapeListener;
use crate::{Launch, threads};
use cgroups::CgroupPaths;
use delivery::Deliverer;
use generation::Recipe;
use health::{HealthServer, Vitals};
use oxperf_base::{Ledger, Machine, Result};
use oxperf_capture::open::diagnosis;
use oxperf_capture::sample::SampleConfig;
use oxperf_capture::{Host, Notice, Notify};
use oxperf_fleet::labels::HOST;
use oxperf_format::attr::{AttrFlags, SampleType};
use sink::AgentSink;
use std::sync::Arc;
use std::time::Duration;
use summing::Summing;

/// Between drains while no sample comes. The files of a new process are opened within this time.
const LAZY_TICK: Duration = Duration::from_millis(250);
/// For rates at which waking for each sample would cost more.
const STEADY_TICK: Duration = Duration::from_millis(25);
const HIGHEST_WAKING_FREQUENCY: u64 = 250;
/// Rings count towards the agent's memory. This holds more than a dozen snapshots, or the records of some hundred
/// processes.
const RING_SIZE: usize = 512 << 10;

fn configure(config: &mut SampleConfig, machine: &Machine) {
    if cgroups::are_in_samples(machine) {
        config.fields |= SampleType::CGROUP;
        // A short process is gone before `/proc` can be asked.
        config.tracking_flags |= AttrFlags::CGROUP;
    }
    if let Some(frequency) = config.highest_frequency().filter(|frequency| *frequency <= HIGHEST_WAKING_FREQUENCY) {
        config.wakes_at_each_sample = true;
        let size = RING_SIZE * (frequency as usize / 64 + 1).next_power_of_two();
        config.default_ring_size = Some(size);
    }
}

/// Samples until a signal comes or the target ends, and delivers the last interval. Gives the exit status.
pub fn run(
    mut plan: SamplingPlan,
    mut settings: AgentSettings,
    host: &Host,
    launch: Launch,
    notify: Notify,
) -> Result<u8> {
    let machine = host.machine();
    configure(&mut plan.config, machine);
    let is_attached = plan.config.target.is_running_tasks();
    let tick = if plan.config.wakes_at_each_sample { LAZY_TICK } else { STEADY_TICK };
    settings.labels.push((HOST.to_owned(), rustix::system::uname().nodename().to_string_lossy().into_owned()));
    let listener = settings.prometheus.as_ref().map(|(address, _)| ScrapeListener::bind(address)).transpose()?;
    let mut run = SamplingRun::open(plan, host, launch, notify)?;
    if run.events.lacks_kernel() {
        notify(Notice::Note(diagnosis::kernel_left_out(machine, None)));
    }

    let deliverer = Deliverer::start(&settings.destinations, &settings.labels)?;
    let vitals = Arc::new(Vitals::new(deliverer.accounts(), machine, is_attached));
    let mut server = None;
    if let Some((listener, (_, view))) = listener.zip(settings.prometheus.as_ref()) {
        notify(Notice::Status(format!("Serving the agent's health at http://{}/metrics", listener.address)));
        server = Some(HealthServer::start(listener, vitals.clone(), *view)?);
    }
    let recipe = Recipe::new(&settings, &run.events, machine);
    let (mut sink, assignments) = AgentSink::new(recipe);
    let summing = Summing::new(&settings, assignments, deliverer, CgroupPaths::new(machine), vitals.clone());
    let builder = threads::with_large_stack("oxperf-analyse");
    let thread = builder.spawn(move || summing.run()).map_err(threads::cannot_start)?;

    let sampled = sample(&mut run, &mut sink, settings.interval, tick, notify);
    // Whatever has gone wrong, what was sampled before is still delivered.
    sink.end_interval(sampled.as_ref().cloned().unwrap_or_default());
    drop(sink);
    let delivered = threads::join(thread).and_then(Deliverer::finish);
    drop(server);
    let exit = run.driver.finish();
    sampled.and(delivered)?;
    notify(Notice::Status(vitals.summary()));
    Ok(exit.map_or(0, |exit| exit.code))
}

/// Gives the losses of the last interval that no record tells of.
fn sample(
    run: &mut SamplingRun,
    sink: &mut AgentSink,
    interval: Duration,
    tick: Duration,
    notify: Notify,
) -> Result<Ledger> {
    sink.hold_files_of(run.events.survey());
    run.start(sink, notify)?;
    sink.begin(run.driver.every(interval)?);
    run.drain_until_over(tick, sink, notify)?;
    run.stop(sink, notify)
}
