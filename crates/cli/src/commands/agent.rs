//! `agent`

use super::record::{SamplingDefaults, SamplingFlags};
use crate::command::{Invocation, Run};
use crate::flags::usage;
use crate::shared::input::VerboseFlag;
use crate::shared::values;
use crate::terminal;
use clap::{Args, Parser};
use oxperf_analysis::code::Detail;
use oxperf_base::text::decode_text;
use oxperf_base::{Error, Result, parse_size};
use oxperf_events::CallGraph;
use oxperf_fleet::labels;
use oxperf_fleet::table::Event;
use oxperf_format::attr::AttrFlags;
use oxperf_runner::Launch;
use oxperf_runner::sample::agent::{self, AgentSettings, Destinations, Endpoint, HealthView, Limits, Protocol};
use oxperf_views::agent::health_for_prometheus;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

/// A prime, so that it falls into step with no timer.
const FREQUENCY: u64 = 19;
const INTERVALS: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(3600);

#[derive(Args, Debug)]
struct ServerFlags {
    /// Send each interval to this receiver of OpenTelemetry profiles, over HTTP
    #[arg(long, value_name = "URL")]
    otlp: Option<String>,
    /// With this header, such as 'Authorization: Bearer TOKEN'; `@FILE` has one on each line
    /// [env: OTEL_EXPORTER_OTLP_HEADERS]
    #[arg(long, value_name = "HEADER", requires = "otlp")]
    otlp_header: Vec<String>,
    /// Send each interval to this Pyroscope server, as pprof
    #[arg(long, value_name = "URL")]
    pyroscope: Option<String>,
    /// With this header, or those in `@FILE`
    #[arg(long, value_name = "HEADER", requires = "pyroscope")]
    pyroscope_header: Vec<String>,
}

/// Profile without end, into a Parquet file for each interval or to a server
#[derive(Parser, Debug)]
pub struct Flags {
    /// Write the files below this folder, by date and host
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// How long each file sums samples for, from 100ms to 1h
    #[arg(long, value_name = "TIME", default_value = "60s")]
    interval: String,
    /// Delete this host's oldest files past a size such as 500M, an age such as 7d, or both
    #[arg(long, value_name = "SIZE|AGE", value_delimiter = ',', requires = "dir")]
    keep: Vec<String>,
    /// Give every row this label; `host=NAME` replaces the machine's name
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
    #[command(flatten)]
    servers: ServerFlags,
    /// Serve the agent's health at /metrics, on this port of 127.0.0.1 or at this address
    #[arg(long, value_name = "[HOST:]PORT")]
    prometheus: Option<String>,
    #[command(flatten)]
    sampling: SamplingFlags,
    /// Leave out files, lines and inlined functions, and so read no DWARF but for unwinding
    #[arg(long)]
    no_lines: bool,
    /// Keep an interpreter's own native frames too, beside those of its language
    #[arg(long)]
    native: bool,
    /// Never complete a cut stack from an earlier one
    #[arg(long)]
    no_join: bool,
    /// Keep only the user part of call graphs
    #[arg(long, conflicts_with = "kernel_callchains")]
    user_callchains: bool,
    /// Keep only the kernel part of call graphs
    #[arg(long)]
    kernel_callchains: bool,
    /// Print no messages but warnings and errors
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    verbose: VerboseFlag,
}

/// `m` is refused: taking megabytes for minutes would delete files that were to stay.
fn parse_limits(texts: &[String]) -> Result<Limits> {
    let mut limits = Limits::default();
    for text in texts {
        let has_unit = text.ends_with(|unit: char| unit.is_alphabetic() && unit != 'm');
        let age = values::with_unit(text, &[("s", 1), ("min", 60), ("h", 3600), ("d", 86_400)]).filter(|age| *age > 0);
        let was_given = match (age.map(Duration::from_secs), parse_size(text)) {
            (Some(age), _) => limits.age.replace(age).is_some(),
            (None, Ok(size @ 1..)) if has_unit => limits.size.replace(size).is_some(),
            _ => {
                return Err(Error::at("invalid limit", text, 0..text.len())
                    .help("write a size such as `500M`, or an age such as `30min`, `12h` or `7d`"));
            }
        };
        if was_given {
            return Err(
                Error::new("`--keep` has two limits of one kind").help("give one size, one age, or one of each")
            );
        }
    }
    Ok(limits)
}

fn parse_interval(text: &str) -> Result<Duration> {
    values::duration(text).filter(|length| INTERVALS.contains(length)).ok_or_else(|| {
        Error::at("invalid interval", text, 0..text.len()).help("write one from `100ms` to `1h`, such as `60s` or `5m`")
    })
}

/// A header, or `@FILE`, which keeps secrets out of the list of processes.
fn add_headers(text: &str, endpoint: &mut Endpoint) -> Result<()> {
    let Some(path) = text.strip_prefix('@') else { return endpoint.add_header(text) };
    let contents = std::fs::read(path).map_err(|error| {
        Error::io(format_args!("cannot read {path}"), error).help("it should have one header on each line")
    })?;
    let contents = decode_text(&contents);
    let lines = contents.split(['\n', '\r']).map(str::trim);
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        endpoint.add_header(line).map_err(|error| error.prefixed(format_args!("in {path},")))?;
    }
    Ok(())
}

impl ServerFlags {
    fn endpoints(&self) -> Result<Vec<Endpoint>> {
        let mut endpoints = Vec::new();
        for (protocol, url, headers) in [
            (Protocol::Otlp, &self.otlp, &self.otlp_header),
            (Protocol::Pyroscope, &self.pyroscope, &self.pyroscope_header),
        ] {
            let Some(url) = url else { continue };
            let mut endpoint = Endpoint::new(protocol, url)?;
            let listed = std::env::var("OTEL_EXPORTER_OTLP_HEADERS").ok().filter(|_| protocol == Protocol::Otlp);
            for pair in listed.iter().flat_map(|list| list.split(',')).filter(|pair| !pair.trim().is_empty()) {
                let header = percent_encoding::percent_decode_str(pair).decode_utf8_lossy();
                endpoint.add_header(&header).map_err(|error| error.prefixed("in OTEL_EXPORTER_OTLP_HEADERS,"))?;
            }
            for text in headers {
                add_headers(text, &mut endpoint)?;
            }
            endpoints.push(endpoint);
        }
        Ok(endpoints)
    }
}

impl Flags {
    fn settings(&self, invocation: &Invocation) -> Result<AgentSettings> {
        let endpoints = self.servers.endpoints()?;
        if self.dir.is_none() && endpoints.is_empty() {
            let cure = "name a folder with `--dir DIR`, or a server with `--otlp URL` or `--pyroscope URL`";
            return Err(usage(Error::new("the profiles have nowhere to go").help(cure)));
        }
        Ok(AgentSettings {
            interval: parse_interval(&self.interval)?,
            labels: labels::parse_all(&self.label)?,
            destinations: Destinations { folder: self.dir.clone(), limits: parse_limits(&self.keep)?, endpoints },
            prometheus: self.prometheus.clone().map(|address| (address, health_for_prometheus as HealthView)),
            detail: Detail { inlines: !self.no_lines, lines: !self.no_lines },
            keeps_plumbing: self.native,
            joins_stacks: !self.no_join,
            cache: invocation.cache.clone(),
        })
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "o|output D|delay b|branch-any j|branch-filter d|data W|weight control heap off-cpu \
        overwrite switch-output wall";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        self.sampling.target.require("agent --dir fleet")?;
        let settings = self.settings(invocation)?;
        let host = self.sampling.events.files.host()?;
        // Time means the same on every machine of a fleet, and cycles do not.
        let defaults = SamplingDefaults {
            event: Some(Event::CPU_TIME),
            call_graph: CallGraph::AUTO,
            frequency: Some(FREQUENCY),
            ..SamplingDefaults::default()
        };
        let mut request = self.sampling.request(defaults, host.machine(), invocation)?;
        let flags = &mut request.contents.flags;
        flags.set(AttrFlags::EXCLUDE_IDLE, self.sampling.events.event.is_empty());
        flags.set(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL, self.user_callchains);
        flags.set(AttrFlags::EXCLUDE_CALLCHAIN_USER, self.kernel_callchains);
        let launch = Launch::new(self.sampling.target.command());
        agent::run(request.plan(&host.catalog)?, settings, &host, launch, &mut terminal::notice_printer(self.quiet))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_a_size_or_an_age_by_its_unit() {
        let limits = |texts: &[&str]| parse_limits(&Vec::from_iter(texts.iter().map(|text| (*text).to_owned())));
        assert_eq!(
            limits(&["30min", "30M"]).unwrap(),
            Limits { size: Some(30 << 20), age: Some(Duration::from_secs(1800)) }
        );
        for texts in [&["100"][..], &["0G"], &["500m"], &["1w"], &["1G", "2G"], &[""]] {
            assert!(limits(texts).is_err(), "{texts:?}");
        }
    }
}
