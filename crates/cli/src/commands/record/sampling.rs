//! The flags that say how to sample, which `record`, `profile` and `top` share.

use crate::invocation::Invocation;
use crate::shared::events::EventFlags;
use crate::shared::target::TargetFlags;
use crate::shared::values;
use clap::Args;
use oxperf_base::{Error, Result};
use oxperf_capture::record::Config;
use oxperf_capture::target::Target;
use oxperf_events::{CallGraph, Catalog, Rate};
use oxperf_format::attr::AttrFlags;

#[derive(Args, Clone, Debug, Default)]
pub struct SamplingFlags {
    #[command(flatten)]
    pub events: EventFlags,
    /// Take this many samples a second, or `max` [default: 4000; for `profile` and `--call-graph auto`, 999]
    #[arg(short = 'F', long, value_name = "HZ", conflicts_with = "count")]
    freq: Option<String>,
    /// Take a sample every this many events
    #[arg(short, long, value_name = "N")]
    count: Option<u64>,
    /// Fail if the kernel does not allow the frequency, instead of lowering it
    #[arg(long)]
    strict_freq: bool,
    /// Record call graphs, by frame pointer
    #[arg(short = 'g')]
    frame_pointers: bool,
    /// Record call graphs by auto, fp[,DEPTH], dwarf[,SIZE] or lbr; `auto` needs no frame pointers, and stores no stack memory
    #[arg(long, value_name = "METHOD")]
    call_graph: Option<String>,
    /// What -g means, from the configuration
    #[arg(long, hide = true)]
    default_call_graph: Option<String>,
    #[arg(long, hide = true)]
    default_dump_size: Option<u32>,
    /// The size of each CPU's ring, in pages or with a unit such as 8M
    #[arg(short, long, value_name = "SIZE")]
    mmap_pages: Option<String>,
    /// Do not follow children
    #[arg(short = 'i', long)]
    no_inherit: bool,
    /// Observe every CPU, but keep only this user's samples
    #[arg(short, long, value_name = "USER", conflicts_with_all = ["pid", "tid"])]
    uid: Option<String>,
    /// Leave out the kernel, for every event
    #[arg(long, conflicts_with = "all_kernel")]
    all_user: bool,
    /// Leave out user code, for every event
    #[arg(long)]
    all_kernel: bool,
    #[command(flatten)]
    pub target: TargetFlags,
}

/// What a command samples when the flags do not say.
pub struct Defaults<'a> {
    pub event: &'a str,
    /// Whether `-e` adds to that event, rather than replacing it.
    pub keeps_event: bool,
    pub call_graph: CallGraph,
    pub frequency: Option<u64>,
}

impl Default for Defaults<'_> {
    fn default() -> Self {
        Self { event: "cycles:P", keeps_event: false, call_graph: CallGraph::None, frequency: None }
    }
}

impl SamplingFlags {
    fn call_graph(&self, default: CallGraph) -> Result<CallGraph> {
        let configured = self.frame_pointers.then(|| self.default_call_graph.as_deref().unwrap_or("fp"));
        match (self.call_graph.as_deref().or(configured), self.default_dump_size) {
            (Some("dwarf"), Some(size)) => CallGraph::parse(&format!("dwarf,{size}")),
            (method, _) => method.map_or(Ok(default), CallGraph::parse),
        }
    }

    pub fn ring_pages(text: &str) -> Result<usize> {
        const LARGEST: u64 = 16 << 30;
        let page = oxperf_capture::page_size() as u64;
        let bytes = text.parse::<u64>().map_or_else(|_| values::size(text), |pages| Ok(pages.saturating_mul(page)))?;
        let pages = Some(bytes)
            .filter(|bytes| (1..=LARGEST).contains(bytes))
            .map(|bytes| bytes.div_ceil(page).next_power_of_two() as usize);
        pages.ok_or_else(|| {
            Error::new(format!("a ring cannot have the size `{text}`")).help("give from one page to 16G")
        })
    }

    /// The filter that `-u` stands for.
    pub fn user_filter(&self) -> Result<Option<String>> {
        let Some(user) = &self.uid else { return Ok(None) };
        let uid = oxperf_capture::user_id(user)
            .ok_or_else(|| Error::new(format!("there is no user `{user}`")).help("give a login name or a number"))?;
        Ok(Some(format!("task_uid == {uid}")))
    }

    pub fn config(&self, defaults: &Defaults, catalog: &Catalog, invocation: &Invocation) -> Result<Config> {
        let mut target = self.target.target(&catalog.machine)?;
        if self.uid.is_some() && !target.is_cpus() {
            target = Target::Cpus(catalog.machine.all_cpus());
        }
        let mut config = Config::new(self.events.groups(invocation, catalog, &target, Some(defaults.event))?, target);
        if defaults.keeps_event && !self.events.event.is_empty() {
            config.groups.splice(..0, catalog.parse(defaults.event)?);
        }
        if let Some(filter) = self.user_filter()? {
            for spec in config.groups.iter_mut().flat_map(|group| &mut group.members) {
                spec.filters.push(filter.clone());
            }
        }
        config.call_graph = self.call_graph(defaults.call_graph)?;
        let frequency = |text: &str| {
            if text == "max" {
                Ok(u64::MAX)
            } else {
                text.parse().map_err(|_| {
                    Error::at("invalid frequency", text, 0..text.len()).help("give samples a second, or `max`")
                })
            }
        };
        config.rate =
            self.freq.as_deref().map(frequency).transpose()?.map(Rate::Frequency).or(self.count.map(Rate::Period));
        config.default_frequency =
            defaults.frequency.or(config.unwinds_while_recording().then_some(999)).unwrap_or(config.default_frequency);
        config.is_rate_strict = self.strict_freq;
        config.ring_pages = self.mmap_pages.as_deref().map(Self::ring_pages).transpose()?;
        // As in perf, `-t` means those threads and no others.
        config.inherits = !self.no_inherit && self.target.tid.is_empty();
        config.flags |= if self.all_user { AttrFlags::EXCLUDE_KERNEL } else { AttrFlags::empty() }
            | if self.all_kernel { AttrFlags::EXCLUDE_USER } else { AttrFlags::empty() };
        Ok(config)
    }
}
