//! Puts the filters that are not ftrace's into the kernel, and accounts for what they drop.

use super::Config;
use crate::cgroup::Hierarchy;
use crate::sys::{self, Request, Subject};
use crate::{Notice, Notify, bpf};
use oxperf_base::{Error, Result};
use oxperf_bpf::filter::{self, Audience, Compiler, Filter, Installed, pinned};
use oxperf_bpf::paths::PathCopier;
use oxperf_events::{Catalog, EventGroup, EventSpec};
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type, software};
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{HEADER_SIZE, Record};
use oxperf_format::sample::Sample;
use oxperf_format::tracepoint::predicate::Predicate;
use oxperf_format::tracepoint::{Field, Format};
use std::os::fd::{AsFd, OwnedFd};

enum Gate {
    Own(Installed),
    Pinned(pinned::Table),
}

/// A tracepoint whose records come to us through a program, and so miss the kernel's own filter and period.
struct Relayed {
    predicates: Vec<Predicate>,
    /// The field that is a record's weight, where that is not 1.
    weight: Option<Field>,
    matches: u64,
    /// The events that the programs hang on. They are never enabled.
    _anchors: Vec<OwnedFd>,
}

struct Filtered {
    event: usize,
    gate: Gate,
    relayed: Option<Relayed>,
}

#[derive(Default)]
pub struct Filters {
    events: Vec<Filtered>,
    compiler: Option<Compiler>,
    /// With the event that gets them.
    paths: Option<(usize, PathCopier)>,
    audience: Audience,
}

/// The filters of one event that are for BPF.
struct Wanted {
    event: usize,
    spec: EventSpec,
    format: Option<Format>,
    texts: Vec<String>,
}

impl Wanted {
    /// Leaves `spec` with the filters that the kernel takes as text.
    fn split_off(event: usize, spec: &mut EventSpec, is_grouped: bool, catalog: &Catalog) -> Result<Option<Self>> {
        let text = spec
            .tracepoint
            .as_ref()
            .filter(|_| !spec.filters.is_empty())
            .map(|own| catalog.tracefs()?.format(own))
            .transpose()?;
        let format =
            text.zip(spec.tracepoint.as_ref()).and_then(|(text, own)| Format::parse(&own.system, &text, false));
        let (mut texts, mut for_ftrace) = (Vec::new(), Vec::new());
        for text in std::mem::take(&mut spec.filters) {
            let is_for_bpf = format.as_ref().map_or(Ok(true), |format| filter::is_for_bpf(&text, format))?;
            (if is_for_bpf { &mut texts } else { &mut for_ftrace }).push(text);
        }
        spec.filters = for_ftrace;
        if texts.is_empty() {
            return Ok(None);
        }
        if spec.probe.is_some() || (format.is_some() && (is_grouped || spec.attr.has(AttrFlags::FREQ))) {
            let cure =
                "that works for an event that is no probe, and for a tracepoint that is in no group and has no `-F`";
            return Err(
                Error::new(format!("`{}` cannot take a filter on the running task or its locks", spec.name)).help(cure)
            );
        }
        let wanted = Self { event, spec: spec.clone(), format, texts };
        if wanted.format.is_some() {
            spec.attr.set(AttrFlags::ENABLE_ON_EXEC, false);
            spec.filters.clear();
        }
        Ok(Some(wanted))
    }

    fn relay(&self, format: &Format, installed: &Installed) -> Result<Relayed> {
        let predicate = |text: &String| {
            let cure = "beside a filter on the running task or its locks, a filter can compare the tracepoint's own fields and `cpu`";
            Predicate::parse(text, format).ok_or_else(|| {
                Error::at(format_args!("invalid filter on `{}`", self.spec.name), text, 0..text.len()).help(cure)
            })
        };
        let attr = Attr { flags: AttrFlags::DISABLED, ..Attr::new(pmu_type::TRACEPOINT, self.spec.attr.config) };
        let refusal = |error| {
            Error::io(format_args!("cannot filter `{}`", self.spec.name), error)
                .help("a probe takes only filters on its own fields")
        };
        let mut anchors = Vec::new();
        for program in installed.prefetcher().into_iter().chain([installed.program()]) {
            let anchor = sys::perf_event_open(&attr, Subject::Thread(0), None, None, None).map_err(refusal)?;
            sys::event_ioctl(anchor.as_fd(), Request::SetBpf(program)).map_err(refusal)?;
            anchors.push(anchor);
        }
        let predicates = self.spec.filters.iter().map(predicate).collect::<Result<_>>()?;
        let weight = self.spec.tracepoint.as_ref().and_then(|own| format.field(own.weight_field()?)).cloned();
        Ok(Relayed { predicates, weight, matches: 0, _anchors: anchors })
    }
}

impl Filters {
    pub fn install(
        groups: &mut [EventGroup],
        config: &Config,
        catalog: &Catalog,
        workload: Option<u32>,
        notify: Notify,
    ) -> Result<Self> {
        let specs = groups.iter_mut().flat_map(|group| {
            let is_grouped = group.members.len() > 1;
            group.members.iter_mut().map(move |spec| (spec, is_grouped))
        });
        let wanted = specs
            .enumerate()
            .filter_map(|(event, (spec, is_grouped))| Wanted::split_off(event, spec, is_grouped, catalog).transpose());
        let wanted = wanted.collect::<Result<Vec<_>>>()?;
        if wanted.is_empty() {
            return Self::for_paths(groups, config, catalog, workload);
        }
        let cgroup_id = |path: &str| Ok(Hierarchy::find(&catalog.machine)?.named(path)?.id);
        let subjects: Vec<_> = wanted
            .iter()
            .map(|own| filter::Subject { attr: &own.spec.attr, format: own.format.as_ref(), cgroup_id: &cgroup_id })
            .collect();
        let filters = wanted
            .iter()
            .zip(&subjects)
            .map(|(own, subject)| Filter::parse(&own.texts, *subject))
            .collect::<Result<Vec<_>>>()?;
        let has_tracepoints = wanted.iter().any(|own| own.format.is_some());
        if let Err(refusal) = oxperf_bpf::check_privilege() {
            if has_tracepoints || config.target.is_cpus() || filters.iter().any(Filter::asks_about_locks) {
                return Err(refusal);
            }
            return Self::from_pinned(&wanted, &filters, catalog, refusal);
        }
        let mut compiler = Compiler::new(bpf::kernel(&catalog.machine)?);
        let resolved = filters
            .iter()
            .zip(subjects)
            .map(|(filter, subject)| compiler.resolve(filter, subject))
            .collect::<Result<Vec<_>>>()?;
        compiler.attach_hooks()?;
        compiler.tracker.describe().into_iter().for_each(|line| notify(Notice::Detail(line)));
        for caveat in compiler.tracker.caveats() {
            notify(Notice::Warning(caveat));
        }
        let audience = has_tracepoints
            .then(|| bpf::audience(&compiler.kernel, &config.target, workload, config.inherits))
            .transpose()?
            .unwrap_or_default();
        let mut events = Vec::new();
        for (own, resolved) in wanted.iter().zip(&resolved) {
            if compiler.is_blind(resolved) {
                notify(Notice::Warning(format!(
                    "`{}` can never fire under this lock, which is held with interrupts off\n\
                     help: `cycles`, a tracepoint, a breakpoint (`mem:ADDRESS:x`) or `context-switches` can",
                    own.spec.name
                )));
            }
            let installed = compiler.install(resolved, &audience)?;
            let relayed = own.format.as_ref().map(|format| own.relay(format, &installed)).transpose()?;
            events.push(Filtered { event: own.event, gate: Gate::Own(installed), relayed });
        }
        Ok(Self { events, compiler: Some(compiler), paths: None, audience })
    }

    fn for_paths(groups: &mut [EventGroup], config: &Config, catalog: &Catalog, workload: Option<u32>) -> Result<Self> {
        let mut specs = groups.iter_mut().flat_map(|group| &mut group.members).enumerate();
        let Some((event, spec)) =
            specs.find(|(_, spec)| spec.attr.is_software(software::BPF_OUTPUT) && !config.copied_paths.is_empty())
        else {
            return Ok(Self::default());
        };
        spec.attr.set(AttrFlags::ENABLE_ON_EXEC, false);
        let kernel = bpf::kernel(&catalog.machine)?;
        let audience = bpf::audience(&kernel, &config.target, workload, config.inherits)?;
        Ok(Self {
            paths: Some((event, PathCopier::attach(&kernel, &config.copied_paths, &audience)?)),
            audience,
            ..Self::default()
        })
    }

    fn from_pinned(wanted: &[Wanted], filters: &[Filter], catalog: &Catalog, refusal: Error) -> Result<Self> {
        bpf::check_pinned_filters(&catalog.machine)?;
        let refusal = refusal.help("run as root, or have root run `oxperf record --setup-filter pin` once");
        let take = |(own, filter): (&Wanted, &Filter)| {
            let table = pinned::Table::take(filter, own.event, &catalog.machine.sys)?.ok_or_else(|| refusal.clone())?;
            Ok(Filtered { event: own.event, gate: Gate::Pinned(table), relayed: None })
        };
        Ok(Self { events: wanted.iter().zip(filters).map(take).collect::<Result<_>>()?, ..Self::default() })
    }

    fn of(&self, event: usize) -> Option<&Filtered> {
        self.events.iter().find(|filtered| filtered.event == event)
    }

    /// Whether a program writes the event's samples, which it can do only to an event of the whole CPU.
    pub fn is_written_by_program(&self, event: usize) -> bool {
        self.is_relayed(event) || self.paths.as_ref().is_some_and(|(own, _)| *own == event)
    }

    pub fn is_relayed(&self, event: usize) -> bool {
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
            flags: tracepoint.attr.flags & !AttrFlags::INHERIT,
            ..tracepoint.attr
        };
        EventSpec { attr, ..tracepoint.clone() }
    }

    /// To be called with each descriptor as soon as it is open.
    pub fn apply(&self, event: usize, cpu: u32, handle: &OwnedFd) -> Result<()> {
        let failed = |error| {
            Error::io("the kernel refuses a filter on this event", error).help("filters work on events that sample")
        };
        let program = match self.of(event) {
            None => {
                return self
                    .paths
                    .as_ref()
                    .filter(|(own, _)| *own == event)
                    .map_or(Ok(()), |(_, paths)| paths.set_output(cpu, handle.as_fd()));
            }
            Some(Filtered { gate: Gate::Own(installed), relayed: Some(_), .. }) => {
                return installed.set_output(cpu, handle.as_fd());
            }
            Some(Filtered { gate: Gate::Own(installed), .. }) => installed.program(),
            Some(Filtered { gate: Gate::Pinned(table), .. }) => {
                table.add_event(sys::event_id(handle.as_fd()).map_err(failed)?).map(|()| table.program())?
            }
        };
        sys::event_ioctl(handle.as_fd(), Request::SetBpf(program)).map_err(failed)
    }

    pub fn switch(&self, event: usize, on: bool) {
        if let Some(Filtered { gate: Gate::Own(installed), .. }) = self.of(event) {
            installed.switch(on);
        }
    }

    /// For a relayed sample: gives it as the tracepoint would have, or nothing if it would not have.
    pub fn restore(&mut self, event: usize, attr: &Attr, record: Record) -> Option<Vec<u8>> {
        let relayed = self.events.iter_mut().find(|filtered| filtered.event == event)?.relayed.as_mut()?;
        let mut sample = Sample::parse(attr, record.body())?;
        let is_match = relayed.predicates.iter().all(|predicate| predicate.matches(sample.raw, sample.origin.cpu.0));
        relayed.matches += u64::from(is_match);
        sample.period = relayed.weight.as_ref().map_or(1, |field| field.number(sample.raw));
        // As in the kernel, samples that carry their weight are all kept.
        let is_due = attr.samples(SampleType::PERIOD) || relayed.matches.is_multiple_of(attr.sample_period);
        (is_match && is_due).then(|| {
            let mut bytes = record.bytes[..HEADER_SIZE].to_vec();
            sample.append_head(attr, &mut bytes);
            bytes.extend(&record.bytes[bytes.len()..]);
            bytes
        })
    }

    /// Each filtered event, and how many of its samples were dropped.
    pub fn dropped(&self) -> impl Iterator<Item = (usize, u64)> {
        self.events.iter().map(|filtered| match &filtered.gate {
            Gate::Own(installed) => (filtered.event, installed.dropped()),
            Gate::Pinned(table) => (filtered.event, table.dropped()),
        })
    }

    /// What may have gone missing other than by a full ring.
    pub fn warnings(&self, metadata: &Metadata) -> Vec<String> {
        let mut warnings = self.compiler.as_ref().map_or(Vec::new(), |compiler| compiler.tracker.warnings());
        warnings.extend(self.audience.warning());
        for filtered in &self.events {
            if let Gate::Own(installed) = &filtered.gate
                && let skipped @ 1.. = installed.skipped_runs()
            {
                warnings.push(format!(
                    "the kernel did not run the filter on {skipped} records of `{}`, since a BPF program was running \
                     already. They are missing here, and may be for other users of that tracepoint\n\
                     help: a filter on the tracepoint's own fields needs no program",
                    metadata.events()[filtered.event].name
                ));
            }
        }
        if let Some(skipped @ 1..) = self.paths.as_ref().map(|(_, paths)| paths.skipped_runs()) {
            warnings.push(format!(
                "the kernel skipped {skipped} runs of the programs that copy paths, so some may be missing"
            ));
        }
        warnings
    }
}
