//! Sums the samples of a run as they come, and hands them over as a table whenever that is wanted.

use super::{Common, add_profile};
use crate::Analysis;
use crate::code::Detail;
use crate::feed::Observation;
use crate::profile::Profile;
use crate::stacks::Resolver;
use crate::sums::{Collector, ProfileRequest, Value};
use oxperf_base::{Ledger, Result};
use oxperf_fleet::Table;
use std::sync::Arc;

/// For one analysis. What it has found out about an address, it knows in every later interval.
pub struct RunningSums<'a> {
    analysis: &'a Analysis,
    request: ProfileRequest,
    resolver: Resolver,
    collector: Collector,
    named_sites: usize,
}

impl<'a> RunningSums<'a> {
    /// `is_unwound` says that the caller has made the callchains, and counts how they end.
    pub fn new(analysis: &'a Analysis, detail: Detail, is_unwound: bool) -> Self {
        let dimensions = super::dimensions(&analysis.metadata());
        let request = ProfileRequest { stacks: true, detail, dimensions, ..ProfileRequest::default() };
        let resolver = analysis.resolver_judging(!is_unwound);
        Self { analysis, request, resolver, collector: Collector::default(), named_sites: 0 }
    }

    /// `cgroup` is the path of that of its thread, or empty.
    pub fn add(&mut self, observation: &Observation, cgroup: Arc<str>) {
        let process = observation.task.process_name.as_ref().unwrap_or(&observation.task.comm).clone();
        self.collector.add_with_values([process, cgroup].map(Value::Text).into(), &mut self.resolver, observation);
    }

    /// Names what is new, while its process is likely to be there. Gives the number of addresses that are known.
    pub fn name_new_addresses(&mut self) -> usize {
        self.named_sites = self.analysis.sites.name_from(self.named_sites, self.request.detail);
        self.named_sites
    }

    /// Moves all sums into a table. Gives the account of their stacks.
    pub fn move_into(&mut self, table: &mut Table, common: &Common) -> Result<Ledger> {
        let collectors = vec![std::mem::take(&mut self.collector)];
        let profile = Profile::from_collectors(self.analysis, &self.request, collectors)?;
        add_profile(table, &profile, &profile.measures(), common);
        Ok(std::mem::take(&mut self.resolver.ledger))
    }
}
