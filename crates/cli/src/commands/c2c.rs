//! `c2c record` and `c2c report`

use super::mem::record_accesses;
use super::record;
use crate::command::{Invocation, Run};
use crate::shared::input::{InputFlags, VerboseFlag};
use crate::terminal;
use clap::{Parser, ValueEnum};
use oxperf_analysis::query::sharing::{Coalescing, Contention, SharingQuery};
use oxperf_analysis::sums::CACHE_LINE_SIZE;
use oxperf_base::Result;
use oxperf_capture::Host;
use oxperf_events::memory::Accesses;
use oxperf_format::features::feature;
use oxperf_format::metadata::Metadata;
use oxperf_views::memory::{NodeDetail, SharingReport};
use oxperf_views::report::GraphStyle;

/// Sample loads and stores, to find the cache lines that cores contend for
#[derive(Parser)]
#[command(
    mut_arg("clockid", |flag| flag.short(None)),
    mut_arg("uid", |flag| flag.short(None)),
    mut_arg("all_kernel", |flag| flag.short('k')),
    mut_arg("all_user", |flag| flag.short('u'))
)]
pub struct RecordFlags {
    /// Sample only loads that take at least this many cycles [default: 30 on Intel]
    #[arg(short, long, value_name = "CYCLES")]
    ldlat: Option<u32>,
    #[command(flatten)]
    record: record::Flags,
}

impl Run for RecordFlags {
    const REFUSED: &'static str = record::Flags::REFUSED;
    const INERT: &'static str = record::Flags::INERT;

    fn run(self, invocation: &Invocation) -> Result<u8> {
        // They only tell the node of a line, and are for those who may see the kernel.
        let physical = Host::running().kernel.try_kernel_activity().map(|()| "--phys-data");
        let accesses = Accesses { loads: true, stores: true, least_latency: self.ldlat };
        record_accesses(accesses, &Vec::from_iter(physical), &self.record, invocation)
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Display {
    Tot,
    Lcl,
    Rmt,
    Peer,
}

#[derive(Clone, Copy, ValueEnum)]
enum Field {
    Pid,
    Tid,
    Iaddr,
    Dso,
}

/// Show the cache lines that cores contend for, with their offsets, readers and writers
#[derive(Parser)]
pub struct ReportFlags {
    #[command(flatten)]
    input: InputFlags,
    /// Rank lines by the loads that found them modified: all, on the same node, on another; or by those from any peer,
    /// as on Arm
    #[arg(short, long, value_name = "tot|lcl|rmt|peer", hide_possible_values = true)]
    display: Option<Display>,
    /// Tell apart the accesses to an offset by these: pid, tid, iaddr, dso
    #[arg(
        short,
        long,
        value_name = "FIELD,...",
        value_delimiter = ',',
        default_value = "iaddr",
        hide_possible_values = true
    )]
    coalesce: Vec<Field>,
    /// Show each node's share of the accesses; twice for its CPUs
    #[arg(short = 'N', long, action = clap::ArgAction::Count)]
    node_info: u8,
    /// How to show call graphs, as in `report`
    #[arg(short = 'g', long, value_name = "STYLE", num_args = 0..=1, default_missing_value = "graph")]
    call_graph: Option<String>,
    /// Take each pair of lines as one, as prefetchers do
    #[arg(long)]
    double_cl: bool,
    /// Show also the lines with under 0.05% of the contention, or none
    #[arg(long)]
    show_all: bool,
    /// Show long names whole
    #[arg(long)]
    full_symbols: bool,
    /// Leave out lines of source
    #[arg(long)]
    no_source: bool,
    /// Show only the sums
    #[arg(long)]
    stats: bool,
    /// Print text, which oxperf always does
    #[arg(long)]
    stdio: bool,
    #[command(flatten)]
    verbose: VerboseFlag,
}

impl ReportFlags {
    fn query(&self, metadata: &Metadata) -> SharingQuery {
        let is_of_arm = metadata.features.string(feature::ARCH).is_some_and(|name| name == "aarch64");
        let coalescing = self.coalesce.iter().map(|field| match field {
            Field::Pid => Coalescing::Process,
            Field::Tid => Coalescing::Thread,
            Field::Iaddr => Coalescing::Instruction,
            Field::Dso => Coalescing::Module,
        });
        SharingQuery {
            contention: match self.display.unwrap_or(if is_of_arm { Display::Peer } else { Display::Tot }) {
                Display::Tot => Contention::AnyHitm,
                Display::Lcl => Contention::LocalHitm,
                Display::Rmt => Contention::RemoteHitm,
                Display::Peer => Contention::Peer,
            },
            coalescing: coalescing.collect(),
            line_size: if self.double_cl { 2 * CACHE_LINE_SIZE } else { CACHE_LINE_SIZE },
            shows_all: self.show_all,
        }
    }

    fn report(&self, metadata: &Metadata) -> Result<SharingReport> {
        Ok(SharingReport {
            query: self.query(metadata),
            node_detail: match self.node_info {
                0 => NodeDetail::Numbers,
                1 => NodeDetail::Shares,
                _ => NodeDetail::Cpus,
            },
            has_only_statistics: self.stats,
            has_source: !self.no_source,
            has_full_symbols: self.full_symbols,
            graph: GraphStyle::default().changed_by(self.call_graph.as_deref().unwrap_or("graph"))?,
        })
    }
}

impl Run for ReportFlags {
    const REFUSED: &'static str = "M|disassembler-style objdump stitch-lbr";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let opened = self.input.open(invocation)?;
        let metadata = opened.analysis.metadata();
        let report = self.report(&metadata)?;
        let profile = opened.profile(&report.request(&metadata)?)?;
        terminal::print(|out| Ok(report.print(&profile, out)?))?;
        opened.finish()
    }
}
