//! What a recording says about itself: `--header`, `--stats` and `buildid-list`.

use oxperf_analysis::feed::Tally;
use oxperf_format::bytes::Cursor;
use oxperf_format::features::{Features, feature};
use oxperf_format::metadata::Metadata;
use oxperf_format::naming;
use oxperf_format::read::Layout;
use oxperf_format::record::kind;
use std::io::{self, Write};

pub fn seconds(nanoseconds: u64) -> String {
    format!("{}.{:06}", nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000 / 1000)
}

fn describe_machine(features: &Features) -> Vec<String> {
    let text = |label, number| features.string(number).map(|text| format!("{label} : {text}"));
    let cpus = features.get(feature::NRCPUS).and_then(|mut input| Some((input.u32()?, input.u32()?)));
    let lines = [
        text("hostname", feature::HOSTNAME),
        text("os release", feature::OSRELEASE),
        text("perf version", feature::VERSION),
        text("arch", feature::ARCH),
        cpus.map(|(_, online)| format!("nrcpus online : {online}")),
        cpus.map(|(available, _)| format!("nrcpus avail : {available}")),
        text("cpudesc", feature::CPUDESC),
        text("cpuid", feature::CPUID),
        features
            .get(feature::TOTAL_MEM)
            .and_then(|mut input| input.u64())
            .map(|size| format!("total memory : {size} kB")),
        features.command_line().map(|words| format!("cmdline : {} ", words.join(" "))),
    ];
    lines.into_iter().flatten().collect()
}

fn describe_run(metadata: &Metadata) -> Vec<String> {
    let (features, mut lines) = (&metadata.features, Vec::new());
    for event in metadata.events() {
        let ids = event.ids.iter().map(u64::to_string).collect::<Vec<_>>().join(", ");
        let fields =
            naming::describe(&event.attr).iter().map(|(name, value)| format!(", {name} = {value}")).collect::<String>();
        lines.push(format!("event : name = {}, , id = {{ {ids} }}{fields}", event.name));
    }
    let mapping = |input: &mut Cursor| input.u32().and_then(|number| Some(format!("{} = {number}", input.string()?)));
    lines.extend(
        features
            .get(feature::PMU_MAPPINGS)
            .and_then(|mut input| input.list(mapping))
            .map(|pmus| format!("pmu mappings: {}", pmus.join(", "))),
    );
    lines.extend(
        naming::list_events(metadata, naming::Listing::Groups)
            .lines()
            .filter(|line| line.ends_with('}'))
            .map(|group| format!("group: {group}")),
    );
    if let Some((first, last)) = features.sample_times() {
        lines.extend([
            format!("time of first sample : {}", seconds(first)),
            format!("time of last sample : {}", seconds(last)),
        ]);
        lines.push(format!("sample duration : {:10.3} ms", last.saturating_sub(first) as f64 / 1e6));
    }
    let compression =
        features.get(feature::COMPRESSED).and_then(|mut input| Some((input.take(8).and(input.u32())?, input.u32()?)));
    lines.extend(compression.map(|(level, ratio)| format!("compressed : Zstd, level = {level}, ratio = {ratio}")));
    lines.extend(features.has(feature::BRANCH_STACK).then(|| "contains samples with branch stack".to_owned()));
    lines.extend(features.has(feature::STAT).then(|| "contains stat data".to_owned()));
    lines.extend(
        features.has(feature::NAMES_OF_ADDRESSES).then(|| "contains the names of its sampled addresses".to_owned()),
    );
    lines.extend(features.unwinding().map(|counts| {
        format!(
            "stacks : {} whole, {} joined, {} cut, {} broken, {} not unwound",
            counts.whole, counts.joined, counts.cut, counts.broken, counts.skipped
        )
    }));
    lines
}

/// `captured_on` is the time of the file's last change, as text.
pub fn print_header(
    metadata: &Metadata,
    layout: Option<Layout>,
    captured_on: Option<String>,
    shows_topology: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut lines = Vec::from_iter(captured_on.map(|time| format!("captured on    : {time}")));
    if let Some(Layout { data_offset, data_size, file_size, .. }) = layout {
        let size = data_size.unwrap_or(file_size - data_offset);
        lines.extend([
            "header version : 1".to_owned(),
            format!("data offset    : {data_offset}"),
            format!("data size      : {size}"),
        ]);
        lines.push(format!("feat offset    : {}", data_offset.saturating_add(size)));
    }
    lines.extend(describe_machine(&metadata.features).into_iter().chain(describe_run(metadata)));
    let places = metadata.features.topology().filter(|_| shows_topology).unwrap_or_default();
    lines.extend(places.iter().enumerate().map(|(cpu, place)| {
        format!("CPU {cpu}: Core ID {}, Die ID {}, Socket ID {}", place.core, place.die, place.socket)
    }));
    let missing = (1..)
        .zip(&feature::NAMES[1..])
        .filter(|(number, _)| !metadata.features.has(*number))
        .map(|(_, name)| format!("{name} "));
    lines.push(format!("missing features: {}", missing.collect::<String>()));
    writeln!(out, "# ========\n{}# ========\n#", lines.iter().map(|line| format!("# {line}\n")).collect::<String>())
}

pub fn print_statistics(metadata: &Metadata, tally: &Tally, out: &mut dyn Write) -> io::Result<()> {
    let mut counts = tally.records.clone();
    counts.insert(kind::SAMPLE, tally.samples.iter().sum());
    let total: u64 = counts.values().sum();
    writeln!(out, "\nAggregated stats:\n{:>20} events: {total:10}", "TOTAL")?;
    for (number, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
        let name = kind::name(number).map_or_else(|| format!("UNKNOWN_{number}"), str::to_owned);
        writeln!(out, "{name:>20} events: {count:10}  ({:4.1}%)", 100.0 * count as f64 / total as f64)?;
    }
    for (event, count) in metadata.events().iter().zip(&tally.samples).filter(|(_, count)| **count > 0) {
        writeln!(out, "{} stats:\n{:>20} events: {count:10}", event.name, "SAMPLE")?;
    }
    for (name, count) in
        [("LOST_SAMPLES", tally.lost()), ("LOST_SAMPLES (BPF)", tally.ledger.count(oxperf_base::Loss::Filtered))]
            .into_iter()
            .filter(|(_, count)| *count > 0)
    {
        writeln!(out, "{name:>20} events: {count:10}")?;
    }
    Ok(())
}
