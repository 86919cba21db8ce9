//! Puts the filters that are not ftrace's into the kernel, and accounts for what they drop.

mod relay;
mod wanted;

use super::config::SampleConfig;
use crate::cgroup::Hierarchy;
use crate::host::{EventCommand, Kernel};
use crate::{Host, Notice, Notify, bpf};
use oxperf_base::{Cpu, Diagnostic, Error, Ledger, Loss, Machine, Pid, Result};
use oxperf_bpf::ObservedTasks;
use oxperf_bpf::filter::{self, Compiler, Filter, Installed, pinned};
use oxperf_bpf::paths::PathCopier;
use oxperf_events::{EventGroup, EventSpec};
use oxperf_format::attr::{Attr, AttrFlags, pmu_type, software};
use oxperf_format::metadata::{EventIndex, Metadata};
use oxperf_format::record::Record;
use relay::RelayedTracepoint;
use std::os::fd::BorrowedFd;
use wanted::WantedFilter;

enum FilterProgram {
    /// Made for this run.
    Compiled(Installed),
    /// The one that root has pinned for other users, with our terms in its table.
    Pinned(pinned::Table),
}

struct FilteredEvent {
    event: EventIndex,
    program: FilterProgram,
    relayed: Option<RelayedTracepoint>,
}

struct PathOutput {
    event: EventIndex,
    copier: PathCopier,
}

#[derive(Default)]
pub(super) struct Filters {
    events: Vec<FilteredEvent>,
    compiler: Option<Compiler>,
    paths: Option<PathOutput>,
    observed: ObservedTasks,
}

impl Filters {
    pub fn install(
        groups: &mut [EventGroup],
        config: &SampleConfig,
        host: &Host,
        workload: Option<Pid>,
        notify: Notify,
    ) -> Result<Self> {
        let machine = host.machine();
        let wanted = wanted::split_off(groups, &host.catalog)?;
        if wanted.is_empty() {
            return Self::for_paths(groups, config, machine, workload);
        }
        let cgroup_id = |path: &str| Ok(Hierarchy::find(machine)?.named(path)?.id);
        let mut subjects = Vec::new();
        let mut filters = Vec::new();
        for WantedFilter { spec, format, texts, .. } in &wanted {
            let subject = filter::Subject { attr: &spec.attr, format: format.as_ref(), cgroup_id: &cgroup_id };
            filters.push(Filter::parse(texts, subject)?);
            subjects.push(subject);
        }
        let has_tracepoints = wanted.iter().any(|filter| filter.format.is_some());
        if let Err(refusal) = oxperf_bpf::check_privilege() {
            if has_tracepoints || config.target.is_cpus() || filters.iter().any(Filter::asks_about_locks) {
                return Err(refusal);
            }
            return Self::from_pinned(&wanted, &filters, machine, refusal);
        }

        let mut compiler = Compiler::new(bpf::kernel(machine)?);
        let mut resolved = Vec::new();
        for (filter, subject) in filters.iter().zip(subjects) {
            resolved.push(compiler.resolve(filter, subject)?);
        }
        compiler.attach_hooks()?;
        for method in compiler.tracker.describe() {
            log::debug!("{method}");
        }
        for caveat in compiler.tracker.caveats() {
            notify(Notice::warning(caveat));
        }
        let observed = if has_tracepoints {
            bpf::observed_tasks(machine, &compiler.kernel, &config.target, workload, config.inherits)?
        } else {
            ObservedTasks::default()
        };
        let mut events = Vec::new();
        for (WantedFilter { event, spec, format, .. }, resolved) in wanted.iter().zip(&resolved) {
            if compiler.is_blind(resolved) {
                notify(Notice::Warning(Diagnostic::new(
                    format!("`{}` can never fire under this lock, which is held with interrupts off", spec.name),
                    "`cycles`, a tracepoint, a breakpoint (`mem:ADDRESS:x`) or `context-switches` can",
                )));
            }
            let installed = compiler.install(resolved, &observed)?;
            let relayed = match format {
                Some(format) => Some(RelayedTracepoint::attach(&host.kernel, spec, format, &installed)?),
                None => None,
            };
            events.push(FilteredEvent { event: *event, program: FilterProgram::Compiled(installed), relayed });
        }
        Ok(Self { events, compiler: Some(compiler), paths: None, observed })
    }

    fn for_paths(
        groups: &mut [EventGroup],
        config: &SampleConfig,
        machine: &Machine,
        workload: Option<Pid>,
    ) -> Result<Self> {
        let mut specs = groups.iter_mut().flat_map(|group| &mut group.members).enumerate();
        let output = specs.find(|(_, spec)| spec.attr.is_software(software::BPF_OUTPUT));
        let Some((event, spec)) = output.filter(|_| !config.copied_paths.is_empty()) else {
            return Ok(Self::default());
        };
        spec.attr.set(AttrFlags::ENABLE_ON_EXEC, false);
        let kernel = bpf::kernel(machine)?;
        let observed = bpf::observed_tasks(machine, &kernel, &config.target, workload, config.inherits)?;
        let calls: Vec<(u64, u64)> = config.copied_paths.iter().map(|paths| (paths.syscall, paths.arguments)).collect();
        let copier = PathCopier::attach(&kernel, &calls, &observed)?;
        Ok(Self { paths: Some(PathOutput { event: EventIndex::at(event), copier }), observed, ..Self::default() })
    }

    fn from_pinned(wanted: &[WantedFilter], filters: &[Filter], machine: &Machine, refusal: Error) -> Result<Self> {
        bpf::check_pinned_filters(machine)?;
        let mut events = Vec::new();
        for (WantedFilter { event, .. }, filter) in wanted.iter().zip(filters) {
            let Some(table) = pinned::Table::take(filter, event.index(), &machine.sys)? else {
                return Err(refusal.help("run as root, or have root run `oxperf record --setup-filter pin` once"));
            };
            events.push(FilteredEvent { event: *event, program: FilterProgram::Pinned(table), relayed: None });
        }
        Ok(Self { events, ..Self::default() })
    }

    fn of(&self, event: EventIndex) -> Option<&FilteredEvent> {
        self.events.iter().find(|filtered| filtered.event == event)
    }

    fn path_copier_of(&self, event: EventIndex) -> Option<&PathCopier> {
        self.paths.as_ref().filter(|paths| paths.event == event).map(|paths| &paths.copier)
    }

    /// Whether a program writes the event's samples, which it can do only to an event of the whole CPU.
    pub fn is_written_by_program(&self, event: EventIndex) -> bool {
        self.is_relayed(event) || self.path_copier_of(event).is_some()
    }

    pub fn is_relayed(&self, event: EventIndex) -> bool {
        self.of(event).is_some_and(|filtered| filtered.relayed.is_some())
    }

    pub fn has_relays(&self) -> bool {
        self.events.iter().any(|filtered| filtered.relayed.is_some())
    }

    /// What to open on each CPU in the place of a relayed tracepoint.
    pub fn relay_output(tracepoint: &EventSpec) -> EventSpec {
        let attr = Attr {
            pmu_type: pmu_type::SOFTWARE,
            config: software::BPF_OUTPUT,
            flags: tracepoint.attr.flags.difference(AttrFlags::INHERIT),
            ..tracepoint.attr
        };
        EventSpec { attr, ..tracepoint.clone() }
    }

    /// To be called with each descriptor as soon as it is open.
    pub fn apply(&self, kernel: &Kernel, event: EventIndex, cpu: Cpu, descriptor: BorrowedFd) -> Result<()> {
        if let Some(copier) = self.path_copier_of(event) {
            return copier.set_output(cpu, descriptor);
        }
        let Some(filtered) = self.of(event) else { return Ok(()) };
        let failed = |error| {
            Error::io("the kernel refuses a filter on this event", error).help("filters work on events that sample")
        };
        let program = match &filtered.program {
            FilterProgram::Compiled(installed) if filtered.relayed.is_some() => {
                return installed.set_output(cpu, descriptor);
            }
            FilterProgram::Compiled(installed) => installed.program(),
            FilterProgram::Pinned(table) => {
                table.add_event(kernel.id_of(descriptor).map_err(failed)?)?;
                table.program()
            }
        };
        kernel.control(descriptor, EventCommand::SetBpf(program)).map_err(failed)
    }

    pub fn switch(&self, event: EventIndex, on: bool) {
        if let Some(FilteredEvent { program: FilterProgram::Compiled(installed), .. }) = self.of(event) {
            installed.switch(on);
        }
    }

    /// For a relayed sample: gives it as the tracepoint would have, or nothing if it would not have.
    pub fn restore(&mut self, event: EventIndex, attr: &Attr, record: Record) -> Option<Vec<u8>> {
        self.events.iter_mut().find(|filtered| filtered.event == event)?.relayed.as_mut()?.restore(attr, record)
    }

    /// Each filtered event, and how many of its samples have been dropped since the start.
    pub fn dropped(&self) -> impl Iterator<Item = (EventIndex, u64)> {
        self.events.iter().map(|filtered| match &filtered.program {
            FilterProgram::Compiled(installed) => (filtered.event, installed.dropped()),
            FilterProgram::Pinned(table) => (filtered.event, table.dropped()),
        })
    }

    /// For each compiled filter, how often the kernel has not run it since the start.
    fn skipped_by_event(&self) -> impl Iterator<Item = (EventIndex, u64)> {
        self.events.iter().filter_map(|filtered| match &filtered.program {
            FilterProgram::Compiled(installed) => Some((filtered.event, installed.skipped_runs())),
            FilterProgram::Pinned(_) => None,
        })
    }

    fn skipped_copies(&self) -> u64 {
        self.paths.as_ref().map_or(0, |paths| paths.copier.skipped_runs())
    }

    /// What the programs that write or pass samples, and those that follow locks, have missed since the start.
    pub fn losses(&self) -> Ledger {
        let mut ledger = self.compiler.as_ref().map(|compiler| compiler.tracker.losses()).unwrap_or_default();
        ledger.enter(Loss::ProgramSkipped, self.skipped_by_event().map(|(_, skipped)| skipped).sum());
        ledger.enter(Loss::ProgramSkipped, self.skipped_copies());
        ledger
    }

    /// What may have gone missing other than by a full ring.
    pub fn warnings(&self, metadata: &Metadata) -> Vec<Diagnostic> {
        let of_locks = self.compiler.iter().flat_map(|compiler| compiler.tracker.warnings());
        let mut warnings: Vec<Diagnostic> = of_locks.chain(self.observed.warning()).collect();
        for (event, skipped) in self.skipped_by_event().filter(|(_, skipped)| *skipped > 0) {
            let cause = format!(
                "the kernel did not run the filter on {skipped} records of `{}`, since a BPF program was running \
                 already. They are missing here, and may be for other users of that tracepoint",
                metadata.event(event).name
            );
            warnings.push(Diagnostic::new(cause, "a filter on the tracepoint's own fields needs no program"));
        }
        if let skipped @ 1.. = self.skipped_copies() {
            warnings.push(Diagnostic::without_help(format!(
                "the kernel skipped {skipped} runs of the programs that copy paths, so some may be missing"
            )));
        }
        warnings
    }
}
