//! `stat report`

use super::FormFlags;
use crate::commands::Run;
use crate::invocation::Invocation;
use crate::shared::input::InputFlags;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::counts::{self, CountTable, Round, Setup, Unit};
use oxperf_base::{Error, Result};
use oxperf_events::EventSpec;
use oxperf_format::features::feature;
use oxperf_format::metadata::Metadata;
use oxperf_views::stat::{Counts, Entry, Moment, Stat, Times};
use std::io::Write;
use std::os::fd::AsFd;

/// Print the counts that `stat record` kept
#[derive(Parser, Debug)]
pub struct ReportFlags {
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    form: FormFlags,
}

impl ReportFlags {
    fn print(
        &self,
        metadata: &Metadata,
        setup: &Setup,
        round: &Round,
        is_first: bool,
        out: &mut dyn Write,
    ) -> std::io::Result<()> {
        let entries = metadata.events().iter().enumerate().map(|(index, event)| {
            let spec = EventSpec::new(&event.name, event.attr);
            let Unit { name: unit, scale } =
                setup.units.get(&index).cloned().unwrap_or(Unit { name: spec.unit.clone(), scale: spec.scale });
            Entry {
                is_tool: spec.tool().is_some(),
                name: spec.name,
                unit,
                scale,
                events: vec![index],
                is_supported: true,
                ..Entry::default()
            }
        });
        let (view, topology) =
            (Stat { entries: entries.collect(), ..self.form.view() }, metadata.features.topology().unwrap_or_default());
        let aggregation = self.form.aggregation().unwrap_or(setup.aggregation);
        let mut table = CountTable::new(&setup.places, view.entries.len(), aggregation, setup.scales, |cpu| {
            topology.get(cpu.index()).copied().unwrap_or_default()
        });
        round
            .counts
            .iter()
            .filter(|reading| reading.slot.event < view.entries.len())
            .for_each(|reading| table.add(reading.slot, reading.increase));
        let moment = if setup.interval.is_zero() { Moment::Whole } else { Moment::Interval(round.elapsed) };
        if moment == Moment::Whole {
            view.print_title(&format!("'{}'", metadata.features.command_line().unwrap_or_default().join(" ")), 1, out)?;
        }
        view.print_counts(&Counts { runs: &[table], cgroups: &[], applies: &|_, _| true, moment }, is_first, out)?;
        if moment == Moment::Whole {
            view.print_times(&[Times { elapsed: round.elapsed, cpu: None }], out)
        } else {
            Ok(())
        }
    }
}

impl Run for ReportFlags {
    const REFUSED: &'static str = "per-cache per-cluster";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let opened = self.input.open(invocation)?;
        let (metadata, mut is_first) = (opened.analysis.metadata(), true);
        if !metadata.features.has(feature::STAT) {
            return Err(Error::new(format!("{} holds no counts", opened.analysis.name()))
                .help("read samples with `oxperf report`, or count with `oxperf stat record`"));
        }
        // As from `stat` itself, the results go to standard error.
        let mut out = terminal::buffered(std::io::stderr().as_fd().try_clone_to_owned()?);
        counts::replay(&opened.analysis, |setup, round| {
            Ok(self.print(&metadata, setup, round, std::mem::take(&mut is_first), &mut out)?)
        })?;
        out.flush()?;
        if is_first {
            return Err(Error::new(format!("{} has no counts that can be read", opened.analysis.name()))
                .help("record it again; with `-I`, counts are written as they come"));
        }
        opened.finish()
    }
}
