//! Describes this machine and a run's events in a recording's header.

use oxperf_base::Result;
use oxperf_events::{Catalog, EventGroup};
use oxperf_format::bytes::Put;
use oxperf_format::features::feature;
use oxperf_format::metadata::{Event, Group, Metadata};
use oxperf_format::tracepoint::tracing_data;

/// `ids` gives the kernel's ids for each event, counting through all groups.
pub fn describe(catalog: &Catalog, groups: &[EventGroup], mut ids: impl FnMut(usize) -> Vec<u64>) -> Result<Metadata> {
    let (mut metadata, mut described_groups, mut formats) = (Metadata::default(), Vec::new(), Vec::new());
    for group in groups {
        let first = metadata.events().len();
        if let Some(name) = group.name.as_ref().filter(|_| group.members.len() > 1) {
            let name = if name.is_empty() { "{anon_group}" } else { name }.to_owned();
            described_groups.push(Group { name, members: first..first + group.members.len() });
        }
        for (index, spec) in (first..).zip(&group.members) {
            metadata.add_event(Event { name: spec.name.clone(), attr: spec.attr, ids: ids(index) });
            if let Some(tracepoint) = &spec.tracepoint {
                formats.push((tracepoint.system.clone(), catalog.tracefs()?.format(tracepoint)?));
            }
        }
    }
    metadata.set_groups(&described_groups);

    let (machine, system, features) = (&catalog.machine, rustix::system::uname(), &mut metadata.features);
    if !formats.is_empty() {
        // These files give nothing after the first read, however little that asked for.
        let read = |name| {
            let (mut file, mut text) =
                (std::fs::File::open(catalog.tracefs().ok()?.root.join("events").join(name)).ok()?, [0; 4096]);
            std::io::Read::read(&mut file, &mut text).ok().map(|length| text[..length].to_vec())
        };
        let (page, event) = (read("header_page").unwrap_or_default(), read("header_event").unwrap_or_default());
        features
            .sections
            .insert(feature::TRACING_DATA, tracing_data::encode(formats, &page, &event, rustix::param::page_size()));
    }
    features.replace(feature::HOSTNAME).put_string(&system.nodename().to_string_lossy());
    features.replace(feature::OSRELEASE).put_string(&system.release().to_string_lossy());
    features.replace(feature::VERSION).put_string(concat!("oxperf-", env!("CARGO_PKG_VERSION")));
    features.replace(feature::ARCH).put_string(&system.machine().to_string_lossy());
    features.replace(feature::NRCPUS).put_u32(machine.possible_cpus()).put_u32(machine.online_cpus().len() as u32);
    let cpu = |name| machine.proc_field("cpuinfo", name);
    if let Some(model) = cfg!(target_arch = "x86_64").then(|| cpu("model name")).flatten() {
        features.replace(feature::CPUDESC).put_string(&model);
        features.replace(feature::CPUID).put_string(
            &["vendor_id", "cpu family", "model", "stepping"].map(|name| cpu(name).unwrap_or_default()).join(","),
        );
    }
    let memory = machine.proc_field("meminfo", "MemTotal").and_then(|text| text.trim_end_matches(" kB").parse().ok());
    features.replace(feature::TOTAL_MEM).put_u64(memory.unwrap_or(0));
    features.set_command_line(&std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect::<Vec<_>>());
    features.set_topology(&(0..machine.possible_cpus()).map(|cpu| machine.place_of(cpu)).collect::<Vec<_>>());
    let pmus = catalog.pmu_types();
    let mappings = features.replace(feature::PMU_MAPPINGS).put_u32(pmus.len() as u32);
    pmus.iter().for_each(|(number, name)| _ = mappings.put_u32(*number).put_string(name));
    Ok(metadata)
}
