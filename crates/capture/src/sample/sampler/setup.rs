//! Opens the events of a sampler, and maps their rings.

use super::{CpuEvent, Sampler, specs_of};
use crate::host::EventScope;
use crate::hotplug::CpuWatcher;
use crate::open::diagnosis;
use crate::sample::allowance::Allowance;
use crate::sample::config::SampleConfig;
use crate::sample::draining::Seen;
use crate::sample::filters::Filters;
use crate::sample::losses::LossesByFile;
use crate::sample::opening::{Descriptor, EventOpener, Scopes};
use crate::sample::processes::ObservedProcesses;
use crate::sample::rings::Rings;
use crate::sample::{attributes, settling};
use crate::target::Target;
use crate::{Host, Notify};
use foldhash::HashMap;
use oxperf_base::{Cpu, Machine, Nanos, Pid, Result};
use oxperf_events::{EventGroup, EventSpec};
use oxperf_format::attr::{ReadFormat, SampleType};
use oxperf_format::metadata::{Event, EventIndex, Metadata};
use oxperf_format::naming;

fn log_attributes(groups: &[EventGroup]) {
    if log::log_enabled!(log::Level::Debug) {
        for spec in specs_of(groups) {
            let fields =
                naming::describe(&spec.attr).into_iter().map(|(name, value)| format!("\n  {name:<32} {value}"));
            log::debug!("perf_event_attr of {}:{}", spec.name, fields.collect::<String>());
        }
    }
}

/// Gives each of `events` an identity on every CPU. The ids for those that are `offline` are made up.
fn cpu_events(
    descriptors: &[Descriptor],
    events: &[EventIndex],
    offline: &[Cpu],
) -> HashMap<(EventIndex, Cpu), CpuEvent> {
    /// Far above the kernel's.
    const FIRST_SPARE_ID: u64 = 1 << 52;
    let mut cpu_events = HashMap::default();
    for descriptor in descriptors.iter().filter(|descriptor| descriptor.is_of_cpu) {
        cpu_events.insert((descriptor.event, descriptor.cpu), CpuEvent { id: descriptor.id, ..CpuEvent::default() });
    }
    for cpu in offline {
        for event in events {
            let id = FIRST_SPARE_ID + cpu_events.len() as u64;
            cpu_events.insert((*event, *cpu), CpuEvent { id, ..CpuEvent::default() });
        }
    }
    cpu_events
}

/// `spare_ids` are those of the events that are not open yet.
fn describe_events(
    groups: &[EventGroup],
    descriptors: &[Descriptor],
    spare_ids: impl Iterator<Item = (EventIndex, u64)>,
) -> Metadata {
    let mut events: Vec<Event> =
        specs_of(groups).map(|spec| Event { name: spec.name.clone(), attr: spec.attr, ids: Vec::new() }).collect();
    for (event, id) in descriptors.iter().map(|descriptor| (descriptor.event, descriptor.id)).chain(spare_ids) {
        events[event.index()].ids.push(id);
    }
    let mut metadata = Metadata::default();
    for event in events {
        metadata.add_event(event);
    }
    metadata
}

/// Also moves the descriptors of offline CPUs to the end.
fn map_rings(
    descriptors: &mut Vec<Descriptor>,
    metadata: &Metadata,
    config: &SampleConfig,
    host: &Host,
    online: &[Cpu],
) -> Result<Rings> {
    let is_offline = |descriptor: &mut Descriptor| online.binary_search(&descriptor.cpu).is_err();
    let mut for_later: Vec<Descriptor> = descriptors.extract_if(.., is_offline).collect();
    let pages = config.ring_pages.unwrap_or_else(|| {
        let wanted = config.default_ring_pages(online.len());
        Allowance::of_this_process(host.machine(), online.len()).map_or(wanted, |limits| limits.leave_room(wanted))
    });
    let mut rings = Rings::map(&host.kernel, descriptors, metadata, pages, config.ring_pages.is_some())?;
    log::debug!("{}", rings.describe());
    // They get what memory is left. If that is none and their CPU does come, the end of the run says so.
    _ = rings.add(&for_later, metadata);
    descriptors.append(&mut for_later);
    Ok(rings)
}

/// What a sampler knows before its first record.
fn nothing_seen(config: &SampleConfig, machine: &Machine, reads_groups: bool) -> Seen {
    let processes = match &config.target {
        _ if config.services.observe_all_cpus() => None,
        Target::Cpus(_) => None,
        Target::CallingThread => Some(vec![Pid::current()]),
        target => Some(target.named_processes(machine)),
    };
    Seen {
        processes: processes.map(|pids| ObservedProcesses::new(machine, pids)),
        losses: LossesByFile::default(),
        last_readings: reads_groups.then(HashMap::default),
        doubtful_samples: 0,
        last_time: Nanos::ZERO,
    }
}

impl Sampler {
    /// The events start out disabled. `workload` is a command that is still held.
    pub fn open(config: &SampleConfig, host: &Host, workload: Option<Pid>, notify: Notify) -> Result<Self> {
        let machine = host.machine();
        config.target.check(machine)?;
        let wanted = attributes::complete(config, machine, notify)?;
        log_attributes(&wanted);

        // From before the events are opened, so that no change falls between.
        let all_cpus = machine.all_cpus();
        let mut cpus = match &config.target {
            Target::Cpus(chosen) => Some(CpuWatcher::new(machine, &all_cpus, chosen)),
            _ => None,
        };
        let online = machine.online_cpus();
        let offline: Vec<Cpu> = all_cpus.iter().copied().filter(|cpu| online.binary_search(cpu).is_err()).collect();
        let scopes = Scopes::new(config, machine)?;
        let (mut groups, _held) = settling::settle(&wanted, config, &scopes, host, notify)?;
        let filters = Filters::install(&mut groups, config, host, workload, notify)?;
        let events = (0..).map(EventIndex::at).zip(specs_of(&groups));
        let of_cpus: Vec<EventIndex> =
            events.filter(|(event, spec)| scopes.is_of_cpus(*event, spec, &filters)).map(|(event, _)| event).collect();
        if cpus.is_none() && !of_cpus.is_empty() {
            cpus = Some(CpuWatcher::new(machine, &all_cpus, &all_cpus));
        }

        let explain =
            |spec: &EventSpec, scope: EventScope, error| diagnosis::refusal(host, "sample", spec, scope, error);
        let opener = EventOpener {
            kernel: &host.kernel,
            groups: &groups,
            scopes: &scopes,
            filters: &filters,
            explain: &explain,
        };
        let mut descriptors = opener.open_all(config, host, &online, workload)?;
        let cpu_events = cpu_events(&descriptors, &of_cpus, &offline);
        let unopened = offline.iter().flat_map(|cpu| of_cpus.iter().map(move |event| (*event, *cpu)));
        let metadata =
            describe_events(&groups, &descriptors, unopened.map(|(event, cpu)| (event, cpu_events[&(event, cpu)].id)));

        let rings = map_rings(&mut descriptors, &metadata, config, host, &online)?;

        let reads_groups =
            of_cpus.iter().any(|event| metadata.event(*event).attr.read_format.contains(ReadFormat::GROUP));
        let seen = nothing_seen(config, machine, reads_groups);
        Ok(Self {
            kernel: host.kernel.clone(),
            machine: machine.clone(),
            switches: vec![None; metadata.events().len()],
            has_snapshots: metadata.events().iter().any(|event| event.attr.samples(SampleType::STACK_USER)),
            groups,
            metadata,
            descriptors,
            rings,
            filters,
            scopes,
            cpu_events,
            cpus,
            seen,
        })
    }
}
