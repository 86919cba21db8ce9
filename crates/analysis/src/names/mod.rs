//! Names the sites of collected sums, each once, and so makes a profile of them.

mod frames;
mod matches;

pub use matches::NO_PARENT;

use crate::code::{self, Detail, FULL_DETAIL, ModuleKind, ModuleOffset, Naming, Unnamed};
use crate::engine::{Analysis, FrameCounts, Options};
use crate::feed::measures_time;
use crate::parallel;
use crate::profile::{Frame, FrameId, Profile};
use crate::stacks::{Site, SiteId};
use crate::sums::{Collector, ContextId, ProfileRequest, SumsOf, Weight, check_divisions};
use frames::FrameTable;
use oxperf_base::{Error, Nanos, Result};
use oxperf_format::extension::Pairs;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

impl Profile {
    /// Reads the whole recording.
    pub fn collect(analysis: &Analysis, request: &ProfileRequest) -> Result<Self> {
        if let Some(listed) = &analysis.listed {
            return Self::from_sums(analysis, request, vec![listed.sums(request, &analysis.sites)?]);
        }
        let collectors = analysis.run(Collector::default, |collector, resolver, batch| {
            collector.add_batch(request, resolver, batch);
            analysis.sites.open_modules(request.detail);
        })?;
        Self::from_collectors(analysis, request, collectors)
    }

    /// Of what some collectors hold now, for a caller that feeds them itself.
    pub fn from_collectors(analysis: &Analysis, request: &ProfileRequest, collectors: Vec<Collector>) -> Result<Self> {
        check_divisions(collectors.iter().map(|collector| collector.divisions).fold(0, u64::saturating_add))?;
        Self::from_sums(analysis, request, collectors.into_iter().map(Collector::finish).collect())
    }

    fn from_sums(analysis: &Analysis, request: &ProfileRequest, collected: Vec<SumsOf<SiteId>>) -> Result<Self> {
        let mut sites = analysis.sites.all();
        sites.sort_by_cached_key(|site| site.key());
        name_all(&sites, request.detail, &analysis.options);
        let table = FrameTable::new(&sites, request.detail);
        let site_if_unnamed =
            |frame: &Frame| table.functions[frame.function.index()].name.is_none().then_some(frame.site.id);
        let unnamed_sites: Vec<Option<SiteId>> = table.frames.iter().map(site_if_unnamed).collect();
        let metadata = analysis.metadata();
        let is_time: Vec<bool> = metadata.events().iter().map(measures_time).collect();
        let parts = parallel::map(analysis.options.threads, collected, |sums| {
            let named = table.replace_sites(sums);
            analysis.count_frames(&count_frames(&named, &table.frames, &unnamed_sites, &is_time));
            named
        });
        let mut profile = Self {
            totals: vec![Weight::default(); metadata.events().len()],
            metadata,
            dimensions: request.dimensions.clone(),
            detail: request.detail,
            contexts: Vec::new(),
            functions: table.functions,
            frames: table.frames,
            sums: Vec::new(),
            ledger: analysis.ledger(),
            stacks: Vec::new(),
            by_event: OnceLock::new(),
        };
        for part in parts {
            profile.append(part)?;
        }
        profile.complete(request);
        Ok(profile)
    }

    fn append(&mut self, SumsOf { contexts, mut sums, stacks }: SumsOf<FrameId>) -> Result<()> {
        if self.stacks.len() + stacks.len() > u32::MAX as usize {
            return Err(Error::new("the recording's distinct stacks have more than four billion frames")
                .help("read a part of it with `--time`, or shorten them with `--max-stack`"));
        }
        for sum in &mut sums {
            sum.context = ContextId::at(self.contexts.len() + sum.context.index());
            sum.stack_start += self.stacks.len() as u32;
            self.totals[sum.event.index()] += sum.weight;
        }
        append_or_take(&mut self.contexts, contexts);
        append_or_take(&mut self.sums, sums);
        append_or_take(&mut self.stacks, stacks);
        Ok(())
    }
}

fn append_or_take<T>(all: &mut Vec<T>, mut more: Vec<T>) {
    if all.is_empty() { *all = more } else { all.append(&mut more) }
}

/// `unnamed_sites` is by frame, and `is_time` by event.
fn count_frames(
    named: &SumsOf<FrameId>,
    frames: &[Frame],
    unnamed_sites: &[Option<SiteId>],
    is_time: &[bool],
) -> FrameCounts {
    let mut counts = FrameCounts::default();
    let no_stack = frames.iter().position(|frame| frame.site.module.kind == ModuleKind::NoStack).map(FrameId::at);
    for sum in &named.sums {
        let lacks_stack = Some(sum.leaf) == no_stack;
        if is_time[sum.event.index()] {
            counts.add_time(Nanos(sum.weight.period), lacks_stack);
        }
        if lacks_stack {
            continue;
        }
        let stack = sum.stack_or_leaf(&named.stacks);
        counts.add_stack(stack.len(), sum.weight.samples);
        if unnamed_sites[sum.leaf.index()].is_none() {
            counts.add_named_leaf(frames[sum.leaf.index()].site.id, sum.weight.samples);
        }
        for (depth, frame) in stack.iter().enumerate() {
            if let Some(site) = unnamed_sites[frame.index()] {
                counts.add_unnamed(site, depth, sum.weight.samples);
            }
        }
    }
    counts
}

/// Names sites that are sorted by [`Site::key`].
fn name_all(sites: &[Arc<Site>], detail: Detail, options: &Options) {
    const PIECE: usize = 64;
    // Neighbours need the same file and the same unit, so threads that took them would only wait for each other.
    // One site of each module goes first, and then pieces from far apart.
    let one_of_each = sites.chunk_by(|a, b| a.module.id == b.module.id).map(|module| &module[module.len() - 1..]);
    let pieces: Vec<&[Arc<Site>]> = sites.chunks(PIECE).collect();
    let stride = pieces.len().div_ceil(options.threads.max(1)).max(1);
    let spread = (0..stride).flat_map(|first| pieces.iter().skip(first).step_by(stride).copied());
    let jobs: Vec<&[Arc<Site>]> = one_of_each.chain(spread).collect();
    parallel::map(options.threads, jobs.iter().enumerate(), |(number, job)| {
        if let Some(report) = &options.progress {
            report("naming", number as f64 / jobs.len() as f64);
        }
        for site in *job {
            site.naming(detail);
        }
    });
}

/// The names of some sites, as an archive stores them.
pub fn encode_names(sites: &[Arc<Site>]) -> Pairs {
    let mut by_module: BTreeMap<Vec<u8>, BTreeMap<ModuleOffset, &Naming>> = BTreeMap::new();
    let mut stripped = BTreeSet::new();
    for site in sites {
        // JIT code is named from the compiler's own files, which the recording holds whole.
        let has_names = matches!(
            site.module.kind,
            ModuleKind::File | ModuleKind::Vdso | ModuleKind::Kernel { .. } | ModuleKind::KernelModule { .. }
        );
        let naming = site.naming(FULL_DETAIL);
        let why_unnamed = naming.symbol.is_none().then(|| site.module.why_unnamed(site.lookup_offset()));
        if has_names && !matches!(why_unnamed, Some(Unnamed::Missing(_))) {
            by_module.entry(site.module.archive_key()).or_default().insert(site.lookup_offset(), naming);
        }
        if why_unnamed == Some(Unnamed::Stripped) {
            stripped.insert(site.module.archive_key());
        }
    }
    let encode = |(key, namings)| {
        let table = code::encode_table(&namings, stripped.contains(&key));
        (key, table)
    };
    by_module.into_iter().map(encode).collect()
}
