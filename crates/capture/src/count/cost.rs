//! What a counting run would cost the kernel, worked out without opening anything.

use super::{Config, Layout};
use oxperf_base::Result;
use oxperf_bpf::btf::Btf;
use oxperf_events::Catalog;
use std::fmt;

pub struct Cost {
    places: usize,
    events: usize,
    cgroups: usize,
    /// Without cgroups.
    counters: usize,
    /// The sizes of `struct perf_event`, and of what else the kernel keeps for a descriptor.
    sizes: Result<(u32, u32)>,
    descriptor_limit: u64,
}

impl Cost {
    pub fn estimate(config: &Config, catalog: &Catalog) -> Result<Self> {
        let layout = Layout::plan(config, catalog, None)?;
        let sizes = |btf: Btf| {
            (
                btf.size_of("perf_event").unwrap_or(0),
                btf.size_of("file").unwrap_or(0) + btf.size_of("dentry").unwrap_or(0),
            )
        };
        Ok(Self {
            places: layout.places.len(),
            events: layout.groups.iter().map(Vec::len).sum(),
            cgroups: layout.cgroups.len(),
            counters: layout.events_for_each_cgroup(),
            sizes: Btf::of_kernel(&catalog.machine.sys).map(sizes),
            descriptor_limit: crate::workload::raise_descriptor_limit(),
        })
    }

    fn write_row(
        &self,
        f: &mut fmt::Formatter<'_>,
        name: &str,
        events: usize,
        other_descriptors: usize,
        map_bytes: usize,
    ) -> fmt::Result {
        let bytes = self.sizes.as_ref().ok().map(|(event, file)| events * (event + file) as usize + map_bytes);
        let memory =
            bytes.map_or_else(|| "unknown".to_owned(), |bytes| format!("{:.2} MiB", bytes as f64 / f64::from(1 << 20)));
        let descriptors = events + other_descriptors;
        let warning = if descriptors as u64 > self.descriptor_limit {
            format!("  over the limit of {} descriptors", self.descriptor_limit)
        } else {
            String::new()
        };
        writeln!(f, "{name:<16}{descriptors:>12}{events:>15}{memory:>15}{warning}")
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { places, events, cgroups, counters, .. } = *self;
        writeln!(
            f,
            "{places} CPUs or threads x {events} events{}\n",
            if cgroups > 0 { format!(" x {cgroups} cgroups") } else { String::new() }
        )?;
        writeln!(f, "{:<16}{:>12}{:>15}{:>15}", "", "descriptors", "kernel events", "kernel memory")?;
        self.write_row(f, "plain", counters * cgroups.max(1), 0, 0)?;
        if cgroups > 0 {
            // Each counter's sums are three words.
            self.write_row(
                f,
                "--bpf-counters",
                counters,
                oxperf_bpf::cgroup_counters::DESCRIPTORS,
                places * (cgroups + 1) * events * 24,
            )?;
        }
        match &self.sizes {
            Ok((event, file)) => {
                writeln!(f, "\nIn this kernel an event takes {event} bytes, and its descriptor {file}.")
            }
            Err(error) => writeln!(f, "\n{error}"),
        }
    }
}
