//! The recording of `stat record`.

use super::config::{Repeat, StatConfig};
use crate::header;
use oxperf_analysis::counts::{Setup, Unit};
use oxperf_base::{Error, Result};
use oxperf_capture::count::CounterLayout;
use oxperf_capture::{Notice, Notify};
use oxperf_events::{Catalog, EventGroup};
use oxperf_format::attr::SampleType;
use oxperf_format::features::feature;
use oxperf_format::metadata::Metadata;
use oxperf_format::stat::Place;
use oxperf_rewrite::counts::{StatWriter, id_of};
use oxperf_rewrite::{OutputFile, outliving_reader};
use std::path::Path;

pub(super) struct CountRecording {
    pub file: OutputFile,
    pub writer: StatWriter,
    /// How many it lists.
    places: usize,
}

impl CountRecording {
    /// An older recording of that name stays until the file is published.
    pub fn create(
        path: &Path,
        config: &StatConfig,
        layout: &CounterLayout,
        catalog: &Catalog,
        has_command: bool,
    ) -> Result<Self> {
        let has_cpus = layout.places.iter().any(|place| matches!(place, Place::Cpu(_)));
        let mixes_places = has_cpus && !config.counters.target.is_cpus();
        if config.repeat != Repeat::ONCE || !layout.cgroups.is_empty() || mixes_places {
            return Err(Error::new("a recording of counts holds one run, on either threads or CPUs")
                .help("leave out `-r` and `--for-each-cgroup`, and add `-a` for uncore events"));
        }
        let metadata = describe(layout, catalog)?;
        let (file, destination) = OutputFile::create(path)?;
        let destination = if has_command { outliving_reader(destination) } else { destination };
        let writer = StatWriter::create(destination, &path.display().to_string(), &metadata, &setup(config, layout))?;
        Ok(Self { file, writer, places: layout.places.len() })
    }

    pub fn finish(self, layout: &CounterLayout, notify: Notify) -> Result<()> {
        if layout.places.len() > self.places {
            notify(Notice::warning(
                "the recording lacks the counts of the CPUs that were offline when it began, \
                 since it lists its CPUs first",
            ));
        }
        self.writer.finish()
    }
}

fn describe(layout: &CounterLayout, catalog: &Catalog) -> Result<Metadata> {
    let mut groups = Vec::new();
    for mut spec in layout.events.iter().cloned() {
        spec.attr.sample_type = SampleType::IDENTIFIER;
        groups.push(EventGroup::alone(spec));
    }
    let mut metadata = header::describe(catalog, &groups, |event| vec![id_of(event)])?;
    metadata.features.replace(feature::STAT);
    Ok(metadata)
}

fn setup(config: &StatConfig, layout: &CounterLayout) -> Setup {
    let mut setup = Setup {
        places: layout.places.clone(),
        aggregation: config.aggregation,
        interval: config.intervals.map(|intervals| intervals.length).unwrap_or_default(),
        scales: config.scales,
        ..Setup::default()
    };
    for (event, spec) in layout.events.iter().enumerate() {
        if !spec.unit.is_empty() {
            setup.units.insert(event, Unit { name: spec.unit.clone(), scale: spec.scale });
        }
    }
    setup
}
