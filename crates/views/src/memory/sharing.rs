//! `c2c report`, from top to bottom.

use super::grid::print_title;
use super::statistics::{self, print_field};
use crate::report::{Form, GraphStyle};
use oxperf_analysis::code::Detail;
use oxperf_analysis::profile::{self, Profile};
use oxperf_analysis::query::requirements;
use oxperf_analysis::query::sharing::{Accesses, Coalescing, Contention, Sharing, SharingQuery};
use oxperf_analysis::sums::{Dimension, ProfileRequest, Weighting};
use oxperf_base::{Cpu, Result};
use oxperf_format::metadata::Metadata;
use oxperf_format::topology::MemoryNodes;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::RangeInclusive;

/// What is shown of the nodes whose CPUs access an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeDetail {
    /// Which they are.
    Numbers,
    /// Each one's share of the contended loads and of the stores.
    Shares,
    /// Each one's CPUs.
    Cpus,
}

/// What to show of contended lines.
#[derive(Clone)]
pub struct SharingReport {
    /// Which lines, and which rows of each.
    pub query: SharingQuery,
    /// For the last of perf's columns.
    pub node_detail: NodeDetail,
    /// Whether the sums are all.
    pub has_only_statistics: bool,
    /// Whether rows have their line of source.
    pub has_source: bool,
    /// Whether long names are shown whole.
    pub has_full_symbols: bool,
    /// For the call graph under each row.
    pub graph: GraphStyle,
}

/// A report with its answer.
pub(super) struct Printer<'a> {
    pub report: &'a SharingReport,
    pub profile: &'a Profile,
    pub sharing: Sharing<'a>,
    cpus_of_nodes: Vec<(u32, RangeInclusive<usize>)>,
    memory_nodes: MemoryNodes,
}

impl SharingReport {
    /// What to collect. Fails for a recording that is not of accesses.
    pub fn request(&self, metadata: &Metadata) -> Result<ProfileRequest> {
        requirements::check_dimension(&Dimension::Access, Weighting::Period, metadata)?;
        let stacks = profile::records_stacks(metadata) && self.graph.form != Form::None && !self.has_only_statistics;
        let detail = Detail { inlines: stacks, lines: self.has_source && !self.has_only_statistics };
        Ok(ProfileRequest { stacks, detail, dimensions: vec![Dimension::Access], ..ProfileRequest::default() })
    }

    /// All its tables.
    pub fn print(&self, profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
        let features = &profile.metadata.features;
        let printer = Printer {
            report: self,
            profile,
            sharing: self.query.answer(profile),
            cpus_of_nodes: features.cpus_of_nodes(),
            memory_nodes: features.memory_nodes().unwrap_or_default(),
        };
        statistics::print(&printer.sharing, out)?;
        writeln!(out)?;
        printer.print_details(out)?;
        if !self.has_only_statistics {
            writeln!(out)?;
            printer.print_lines(out)?;
            writeln!(out)?;
            printer.print_offsets(out)?;
        }
        Ok(())
    }
}

impl Printer<'_> {
    pub fn node_of(&self, cpu: Cpu) -> Option<u32> {
        self.cpus_of_nodes.iter().find(|(_, cpus)| cpus.contains(&(cpu.0 as usize))).map(|(node, _)| *node)
    }

    pub fn nodes_of_memory(&self, accesses: &Accesses) -> String {
        let nodes: BTreeSet<u64> =
            accesses.physical_addresses.iter().filter_map(|address| self.memory_nodes.node_of(*address)).collect();
        if nodes.is_empty() { "N/A".to_owned() } else { nodes.iter().map(u64::to_string).collect::<Vec<_>>().join(",") }
    }

    pub fn has_variables(&self) -> bool {
        self.sharing.lines.iter().flat_map(|line| &line.rows).any(|row| row.example.variable.is_some())
    }

    fn print_details(&self, out: &mut dyn Write) -> io::Result<()> {
        print_title("c2c details    ", out)?;
        for (index, event) in self.profile.metadata.events().iter().enumerate() {
            print_field(if index == 0 { "Events" } else { "" }, &event.name, out)?;
        }
        let ranking = match self.report.query.contention {
            Contention::AnyHitm => "Total HITMs",
            Contention::LocalHitm => "Local HITMs",
            Contention::RemoteHitm => "Remote HITMs",
            Contention::Peer => "Peer Snoop",
        };
        print_field("Cachelines sort on", ranking, out)?;
        let keys = self.report.query.coalescing.iter().map(|coalescing| match coalescing {
            Coalescing::Process => ",pid",
            Coalescing::Thread => ",tid",
            Coalescing::Instruction => ",iaddr",
            Coalescing::Module => ",dso",
        });
        print_field("Cacheline data grouping", format_args!("offset{}", keys.collect::<String>()), out)
    }
}
