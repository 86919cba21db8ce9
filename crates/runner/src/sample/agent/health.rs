//! The account that an agent gives of itself: to Prometheus, in warnings, and at its end.

use super::delivery::Accounts;
use super::settings::HealthView;
use crate::scrape::{ScrapeListener, ScrapeServer};
use crate::threads;
use oxperf_analysis::engine::language_warnings;
use oxperf_analysis::parallel::lock;
use oxperf_base::machine::{list_folder, read_text};
use oxperf_base::{ByteSize, Ledger, Loss, Machine, Result};
use oxperf_capture::wait::{Driver, Signals};
use oxperf_fleet::health::Health;
use oxperf_fleet::table::Span;
use rustix::time::{ClockId, clock_gettime};
use std::io::PipeWriter;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// A log that is read once a month must not be filled by one trouble.
const PAUSE_BETWEEN_WARNINGS: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Sampling {
    health: Health,
    warned_of_losses: Option<Instant>,
    warned_of_languages: Option<Instant>,
}

fn may_warn(last_time: &mut Option<Instant>) -> bool {
    let may = last_time.is_none_or(|time| time.elapsed() >= PAUSE_BETWEEN_WARNINGS);
    if may {
        *last_time = Some(Instant::now());
    }
    may
}

/// What the threads of an agent count together.
pub struct Vitals {
    sampling: Mutex<Sampling>,
    accounts: Accounts,
    machine: Machine,
    /// Whether the target is some processes that were running already.
    is_attached: bool,
}

impl Vitals {
    pub fn new(accounts: Accounts, machine: &Machine, is_attached: bool) -> Self {
        Self { sampling: Mutex::default(), accounts, machine: machine.clone(), is_attached }
    }

    pub fn count_sample(&self) {
        lock(&self.sampling).health.samples += 1;
    }

    /// Also warns of what the interval lacks.
    pub fn count_interval(&self, ledger: &Ledger, span: Span) {
        let mut warnings = language_warnings(&ledger.languages);
        let mut sampling = lock(&self.sampling);
        let health = &mut sampling.health;
        health.intervals += 1;
        health.last_interval_end = Duration::from_nanos(span.end().cast_unsigned());
        health.lost_by_kernel += ledger.lost_by_kernel();
        health.lost_to_backlog += ledger.count(Loss::Backlog);
        for stacks in [ledger.unwound, ledger.chained] {
            health.incomplete_stacks += stacks.cut + stacks.broken + stacks.skipped;
        }
        let is_idle_at_first = self.is_attached && health.intervals == 1 && health.samples == 0;
        if !warnings.is_empty() && !may_warn(&mut sampling.warned_of_languages) {
            warnings.clear();
        }
        let tells_of_losses = ledger.lost() > 0 && may_warn(&mut sampling.warned_of_losses);
        drop(sampling);
        if is_idle_at_first {
            log::info!(
                "the first interval has no samples\nhelp: a process that mostly sleeps gets few; children that it had \
                 already are sampled only with `--descendants`"
            );
        }
        for warning in warnings {
            log::warn!("{warning}");
        }
        if tells_of_losses {
            let cure = if ledger.blames_rings() { "give it larger rings with `-m 4M`" } else { "lower `-F`" };
            log::warn!("{} samples or other records were lost in the last interval\nhelp: {cure}", ledger.lost());
        }
    }

    pub fn now(&self) -> Health {
        let own = self.machine.proc.join("self");
        let resident_pages =
            read_text(own.join("statm")).and_then(|sizes| sizes.split(' ').nth(1)?.parse::<u64>().ok());
        let mut health = lock(&self.sampling).health.clone();
        health.cpu_time = clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default();
        health.resident_memory = resident_pages.unwrap_or(0) * rustix::param::page_size() as u64;
        // One is that of the listing.
        health.descriptors = list_folder(own.join("fd")).len().saturating_sub(1) as u64;
        self.accounts.add_to(&mut health);
        health
    }

    pub fn summary(&self) -> String {
        let Health { samples, intervals, lost_by_kernel, lost_to_backlog, files, uploads, .. } = self.now();
        let mut parts = vec![
            format!("{samples} samples in {intervals} {}", if intervals == 1 { "interval" } else { "intervals" }),
            format!("{} lost", lost_by_kernel + lost_to_backlog),
        ];
        parts.extend(files.map(|files| format!("{} written", ByteSize(files.bytes))));
        parts.extend(
            uploads
                .iter()
                .map(|(name, sent)| format!("{} of {} requests taken by {name}", sent.done, sent.done + sent.dropped)),
        );
        format!("[ oxperf agent: {} ]", parts.join(", "))
    }
}

/// Answers scrapes on a thread of its own, until it is dropped.
pub struct HealthServer {
    /// Closing it ends the thread.
    alive: Option<PipeWriter>,
    thread: Option<JoinHandle<()>>,
}

impl HealthServer {
    pub fn start(listener: ScrapeListener, vitals: Arc<Vitals>, view: HealthView) -> Result<Self> {
        let (hung_up, alive) = std::io::pipe().map_err(threads::cannot_start)?;
        let mut driver = Driver::new(None, Signals::Left)?;
        driver.stop_on(hung_up.into())?;
        let mut server = ScrapeServer::new(listener, &mut driver)?;
        let mut serve = move || -> Result<()> {
            while let Some(wakeup) = driver.wait()? {
                if let Some(scrape) = server.handle(&wakeup, &mut driver) {
                    server.respond(scrape, view(&vitals.now()).as_bytes(), &mut driver);
                }
            }
            Ok(())
        };
        let thread = threads::spawn("oxperf-health", move || {
            if let Err(error) = serve() {
                log::warn!("the agent's health is no longer served: {error}");
            }
        })?;
        Ok(Self { alive: Some(alive), thread: Some(thread) })
    }
}

impl Drop for HealthServer {
    fn drop(&mut self) {
        self.alive = None;
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
    }
}
