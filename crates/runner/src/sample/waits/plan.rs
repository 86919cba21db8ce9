//! Chooses the events that waits are timed with, by what this user may see.

use crate::selection::specs_mut;
use oxperf_base::{Diagnostic, Error, Nanos, Result};
use oxperf_capture::Host;
use oxperf_capture::host::OpenRequest;
use oxperf_capture::open::diagnosis;
use oxperf_capture::sample::{SampleConfig, Service, SpareRing};
use oxperf_capture::target::Target;
use oxperf_events::{CallGraph, EventGroup, EventSpec, Rate};
use oxperf_format::attr::{Attr, AttrFlags, SampleType};
use oxperf_rewrite::waits::{Helper, Thresholds, WallClockSettings};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

/// For the stacks of all switches and wakings.
pub(super) const DENSE: SpareRing = SpareRing { number: 0, is_small: false };
pub(super) const RARE_WAKINGS: SpareRing = SpareRing { number: 1, is_small: true };
const ALWAYS_ON: SpareRing = SpareRing { number: 2, is_small: true };

const MONOTONIC_CLOCK: i32 = rustix::time::ClockId::Monotonic as i32;
const WAKING: &str = "sched:sched_waking";
/// A prime, so that it does not keep step with a program's cycle of waits.
const SPARSE_PERIOD: u64 = 97;
/// For each thread: sparse switches, wakings and rare wakings, or a tracker in the place of those two.
const MOST_FURTHER_EVENTS: u64 = 3;
const FREQUENCY_OF_NEIGHBOURS: u64 = 199;
/// A wait is long from here on, and then has a sample of its own even without a stack.
const LONG: Nanos = Nanos::from_millis(10);
/// A shorter wait is over before anybody can look at it.
const TOO_SHORT_TO_SEE: Nanos = Nanos(500_000);

/// What a user asks of the waits.
#[derive(Clone, Copy, Debug, Default)]
pub struct WaitOptions {
    /// Shorter ones are stored as sums. With zero, the stack of each is taken, whatever that costs.
    pub threshold: Option<Duration>,
    /// Whether interrupts and all processes are recorded as wakers.
    pub all_wakers: bool,
}

/// How a run's waits are timed.
pub(in crate::sample) struct WaitPlan {
    pub settings: WallClockSettings,
    /// Whether the kernel gives the stacks of switches.
    pub has_kernel_stacks: bool,
    /// Whether any stacks are left out while threads switch all the time.
    pub has_budget: bool,
    /// Says what has been given up for lack of descriptors.
    pub shortage: Option<Diagnostic>,
    /// Closing a tracepoint's last event takes the kernel long, so the one that was tried stays open.
    _trial: Option<OwnedFd>,
}

struct Planner<'a> {
    config: &'a mut SampleConfig,
    host: &'a Host,
}

impl Planner<'_> {
    fn parse(&self, event: &str) -> Result<EventSpec> {
        let mut groups = self.host.catalog.parse(event)?;
        Ok(groups.swap_remove(0).members.swap_remove(0))
    }

    /// A wait's stack is never stored as a snapshot.
    fn call_graph(&self) -> CallGraph {
        match self.config.call_graph {
            CallGraph::Dwarf(size) => CallGraph::Auto(size),
            CallGraph::Lbr => CallGraph::AUTO,
            method => method,
        }
    }

    fn add(&mut self, helper: Helper, event: &str, rate: Rate, service: Service) -> Result<()> {
        let has_stacks = !matches!(helper, Helper::GlobalIds | Helper::AllProcesses);
        let spec = EventSpec {
            name: helper.name().to_owned(),
            rate: Some(rate),
            call_graph: Some(if has_stacks { self.call_graph() } else { CallGraph::None }),
            ..self.parse(event)?
        };
        self.config.groups.push(EventGroup::alone(spec));
        self.config.services.add(helper.name(), service);
        Ok(())
    }

    fn switches(&mut self) -> impl Iterator<Item = &mut EventSpec> {
        specs_mut(&mut self.config.groups).filter(|spec| spec.name == Helper::Switches.name())
    }

    /// Whether a filter, a cgroup or a list of CPUs chooses among the waits.
    fn is_selective(&mut self) -> bool {
        let all_cpus = self.host.machine().all_cpus();
        matches!(&self.config.target, Target::Cpus(cpus) if *cpus != all_cpus)
            || self.switches().any(|spec| spec.cgroup.is_some() || !spec.filters.is_empty())
    }

    /// How many more events each thread can have on each CPU, with the descriptors that we may get.
    fn room_for_events(&self) -> u64 {
        /// For the rings' watchers, the files, and threads that start meanwhile.
        const RESERVE: u64 = 256;
        let machine = self.host.machine();
        let places = self.config.target.threads(machine, None).len() * machine.online_cpus().len();
        let limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
        let is_paused_at_times = self.config.is_controlled || self.config.schedule.starts_disabled;
        let taken =
            self.config.specs().count() as u64 + u64::from(is_paused_at_times) + u64::from(self.is_in_pid_namespace());
        (limit.saturating_sub(RESERVE) / places.max(1) as u64).saturating_sub(taken)
    }

    fn try_wakings(&self) -> Result<OwnedFd> {
        let attr = Attr { flags: AttrFlags::DISABLED, sample_type: SampleType::RAW, ..self.parse(WAKING)?.attr };
        self.host.kernel.open(&OpenRequest::on_calling_thread(attr)).map_err(|error| match error {
            Errno::ACCESS | Errno::PERM => diagnosis::too_paranoid(self.host.machine(), -1, "it").into(),
            error => Error::io(format_args!("cannot open `{WAKING}`"), error),
        })
    }

    fn thin_switches(&mut self) -> Result<()> {
        self.config.services.add(Helper::Switches.name(), Service { ring: Some(DENSE), ..Service::default() });
        for spec in self.switches() {
            // A sample is mended by the record of its switch, which must be beside it.
            spec.attr.flags |= AttrFlags::CONTEXT_SWITCH;
        }
        let service = Service { ring: Some(ALWAYS_ON), ..Service::default() };
        self.add(Helper::SparseSwitches, "context-switches", Rate::Period(SPARSE_PERIOD), service)
    }

    fn add_wakings(&mut self, has_budget: bool, is_of_all_cpus: bool) -> Result<()> {
        let dense = Service { ring: has_budget.then_some(DENSE), is_of_all_cpus, stands_by: false };
        self.add(Helper::Wakings, WAKING, Rate::Period(1), dense)?;
        if has_budget {
            let rare = Service { ring: Some(RARE_WAKINGS), is_of_all_cpus, stands_by: true };
            self.add(Helper::RareWakings, WAKING, Rate::Period(1), rare)?;
        }
        if self.is_in_pid_namespace() {
            let of_target = Service { is_of_all_cpus: false, ..dense };
            self.add(Helper::GlobalIds, "sched:sched_switch", Rate::Period(1), of_target)?;
        }
        if is_of_all_cpus && !self.config.target.is_cpus() {
            let everywhere = Service { is_of_all_cpus, ..Service::default() };
            let spare = Service { ring: Some(ALWAYS_ON), ..everywhere };
            self.add(Helper::Neighbours, "cpu-clock:I", Rate::Frequency(FREQUENCY_OF_NEIGHBOURS), spare)?;
            self.add(Helper::AllProcesses, "dummy:u", Rate::Period(1), everywhere)?;
        }
        Ok(())
    }

    fn is_in_pid_namespace(&self) -> bool {
        /// The kernel gives the outermost one this number.
        const OUTERMOST: u64 = 0xefff_fffc;
        self.host.machine().proc.join("self/ns/pid").metadata().is_ok_and(|namespace| namespace.ino() != OUTERMOST)
    }
}

impl WaitPlan {
    /// Adds the further events to `config`, which has the one that samples switches. `has_clock` says that its first
    /// event samples the running time.
    pub fn make(config: &mut SampleConfig, options: WaitOptions, has_clock: bool, host: &Host) -> Result<Self> {
        if *config.clock.get_or_insert(MONOTONIC_CLOCK) != MONOTONIC_CLOCK {
            return Err(Error::new("waiting is measured on the monotonic clock").help("leave out `-k`"));
        }
        let mut planner = Planner { config, host };
        let is_selective = planner.is_selective();
        if is_selective {
            let reason = "a filter chooses waits by their samples, which are taken in the kernel";
            diagnosis::require_kernel_activity(host, reason)?;
        }
        let call_graph = planner.call_graph();
        for spec in planner.switches() {
            spec.call_graph = Some(call_graph);
        }
        let leaves_kernel_out = planner.config.flags.contains(AttrFlags::EXCLUDE_KERNEL);
        let has_kernel_stacks = !leaves_kernel_out && host.kernel.try_kernel_activity().is_ok();
        // Where waits are chosen, their wakers would be of threads that are not.
        let wants_wakers = options.all_wakers || (has_clock && !is_selective);
        let wants_budget =
            has_kernel_stacks && options.threshold != Some(Duration::ZERO) && (wants_wakers || !is_selective);
        let room = planner.room_for_events();
        let has_budget = wants_budget && room >= MOST_FURTHER_EVENTS;
        let shortage = (wants_budget && !has_budget).then(|| {
            let lack = if room == 0 { "wakers are left out, and " } else { "" };
            let cause = format!(
                "there are too few file descriptors for so many threads, so {lack}every switch has its stack taken"
            );
            Diagnostic::new(cause, "raise the hard limit as root with `ulimit -n`, or choose threads with `-t`")
        });
        let is_thinned = has_budget && !is_selective;
        if is_thinned {
            planner.thin_switches()?;
        }
        let trial = if options.all_wakers && leaves_kernel_out {
            let refusal =
                Diagnostic::new("threads are woken in the kernel", "leave out `--all-user` or `--all-wakers`");
            return Err(refusal.into());
        } else if options.all_wakers {
            Some(
                planner
                    .try_wakings()
                    .map_err(|error| error.prefixed("`--all-wakers` needs the scheduler's tracepoint:"))?,
            )
        } else if wants_wakers && has_kernel_stacks && room > 0 {
            planner.try_wakings().inspect_err(|error| log::debug!("wakers are not recorded: {error}")).ok()
        } else {
            None
        };
        if trial.is_some() {
            planner.add_wakings(has_budget, options.all_wakers)?;
        }

        let samples_running = has_clock && !is_selective && config.groups[0].leader().filters.is_empty();
        if samples_running {
            config.groups[0].members[0].attr.sample_type |= SampleType::PERIOD;
        }
        let threshold = options.threshold.map(Nanos::from);
        let thresholds = Thresholds {
            summed: threshold.unwrap_or(Nanos::ZERO),
            summed_without_stack: threshold.unwrap_or(TOO_SHORT_TO_SEE),
            estimated: if is_thinned { threshold.map_or(LONG, |threshold| threshold.min(LONG)) } else { Nanos::ZERO },
        };
        let keeps_all_wakers = options.all_wakers || config.target.is_cpus();
        let settings =
            WallClockSettings { is_selective, samples_running, keeps_all_wakers, thresholds, cpus: Default::default() };
        Ok(Self { settings, has_kernel_stacks, has_budget, shortage, _trial: trial })
    }

    /// How old a wait without a stack is when it is looked at.
    pub(super) fn age_for_look(&self) -> Nanos {
        /// Most of those that are younger still end before the look does.
        const WITHOUT_KERNEL: Nanos = Nanos(100_000);
        /// A busy program has enough shorter ones for the kernel's sample to tell.
        const BESIDE_KERNEL: Nanos = Nanos::from_millis(1);
        if self.has_kernel_stacks { BESIDE_KERNEL } else { WITHOUT_KERNEL }
    }
}
