//! Names the sites of collected sums, and turns their stacks into frames.

use super::{Collector, Frame, Function, Profile, Request, Value, Weight};
use crate::module::Detail;
use crate::site::{self, Site};
use crate::{Analysis, parallel};
use foldhash::HashMap;
use oxperf_base::{Error, Result};
use std::ops::Range;
use std::sync::Arc;

#[derive(PartialEq, Eq, Hash)]
enum FunctionKey {
    Symbol { module: u32, start: u64 },
    Inlined { module: u32, name: Arc<str> },
    Unnamed { module: u32, offset: u64 },
}

#[derive(Default)]
struct Frames {
    frames: Vec<Frame>,
    functions: Vec<Function>,
    function_indices: HashMap<FunctionKey, u32>,
}

impl Frames {
    fn function(&mut self, key: FunctionKey, site: &Arc<Site>, name: impl FnOnce() -> Option<Arc<str>>) -> u32 {
        let is_inlined = matches!(key, FunctionKey::Inlined { .. });
        *self.function_indices.entry(key).or_insert_with(|| {
            self.functions.push(Function { site: site.clone(), name: name(), is_inlined });
            self.functions.len() as u32 - 1
        })
    }

    /// Adds a site's frames, the innermost first.
    fn add(&mut self, site: &Arc<Site>, detail: Detail) -> Range<u32> {
        let (first, module, naming) = (self.frames.len() as u32, site.module.id, site.naming(detail));
        let mut line = naming.line.clone();
        for inline in &naming.inlines {
            let function = self.function(FunctionKey::Inlined { module, name: inline.name.clone() }, site, || {
                Some(inline.name.clone())
            });
            self.frames.push(Frame {
                function,
                site: site.clone(),
                line: std::mem::replace(&mut line, inline.site.clone()),
            });
        }
        let key = match &naming.symbol {
            Some(symbol) => FunctionKey::Symbol { module, start: symbol.start.0 },
            None => FunctionKey::Unnamed { module, offset: site.offset },
        };
        let function = self.function(key, site, || naming.symbol.as_ref().map(|symbol| symbol.name.as_str().into()));
        self.frames.push(Frame { function, site: site.clone(), line });
        first..self.frames.len() as u32
    }
}

impl Profile {
    pub fn from_collectors(analysis: &Analysis, request: &Request, mut collectors: Vec<Collector>) -> Result<Self> {
        collectors.iter_mut().for_each(Collector::close);
        let mut sites = analysis.sites.all();
        sites.sort_unstable_by_key(|site| site.key());
        site::name_all(&analysis.options, &sites, request.detail);
        let (mut frames, mut site_frames) = (Frames::default(), vec![0..0; sites.len()]);
        sites.iter().for_each(|site| site_frames[site.id as usize] = frames.add(site, request.detail));
        let (metadata, tally) = (analysis.metadata(), analysis.tally());

        let mut profile = Self {
            totals: vec![Weight::default(); metadata.events().len()],
            metadata,
            dimensions: request.dimensions.clone(),
            detail: request.detail,
            contexts: Vec::new(),
            functions: frames.functions,
            frames: frames.frames,
            sums: Vec::new(),
            lost: tally.lost(),
            dropped: tally.ledger.count(oxperf_base::Loss::Filtered),
            stacks: Vec::new(),
            parts: collectors.len(),
        };
        let is_unnamed: Vec<bool> =
            (0..profile.frames.len() as u32).map(|frame| profile.function(frame).name.is_none()).collect();
        let parts = parallel::map(analysis.options.threads, collectors, |mut collector| {
            collector.replace_sites(&site_frames);
            let (frames, unnamed) = collector.count_frames(&is_unnamed);
            analysis.count_frames(frames, unnamed);
            collector
        });
        parts.into_iter().try_for_each(|part| profile.take_in(part))?;
        Ok(profile)
    }

    fn take_in(&mut self, Collector { contexts, mut sums, stacks, .. }: Collector) -> Result<()> {
        if self.stacks.len() + stacks.len() > u32::MAX as usize {
            return Err(Error::new("the recording's distinct stacks have more than four billion frames")
                .help("read a part of it with `--time`, or shorten them with `--max-stack`"));
        }
        let (first_context, first_frame) = (self.contexts.len() as u32, self.stacks.len() as u32);
        for sum in &mut sums {
            sum.context += first_context;
            sum.stack_start += first_frame;
            self.totals[usize::from(sum.event)] += sum.weight;
        }
        join(&mut self.contexts, contexts);
        join(&mut self.sums, sums);
        join(&mut self.stacks, stacks);
        Ok(())
    }
}

impl Collector {
    /// Puts frames in the place of sites, in the same memory where it can: for a million distinct stacks, fresh pages
    /// cost more than the work.
    fn replace_sites(&mut self, site_frames: &[Range<u32>]) {
        let outermost = |site: u32| site_frames[site as usize].end - 1;
        // Stacks with inlined frames move to the end.
        let mut sites = Vec::new();
        for sum in &mut self.sums {
            sum.leaf = outermost(sum.leaf);
            let stack = &mut self.stacks[sum.stack_range()];
            if stack.iter().all(|site| site_frames[*site as usize].len() == 1) {
                stack.iter_mut().for_each(|site| *site = outermost(*site));
                continue;
            }
            sites.extend_from_slice(stack);
            let start = self.stacks.len();
            sites.drain(..).for_each(|site| self.stacks.extend(site_frames[site as usize].clone()));
            self.stacks.truncate(start + usize::from(u16::MAX));
            (sum.stack_start, sum.stack_length) = (start as u32, (self.stacks.len() - start) as u16);
        }
        for value in self.contexts.iter_mut().flat_map(|context| &mut context.values) {
            if let Value::Code(site) = value {
                *site = outermost(*site);
            }
        }
    }

    /// The frames of all samples, and those of them that have no name.
    fn count_frames(&self, is_unnamed: &[bool]) -> (u64, u64) {
        self.sums.iter().fold((0, 0), |(total, unnamed), sum| {
            let stack = sum.frames_in(&self.stacks);
            let nameless = stack.iter().filter(|frame| is_unnamed[**frame as usize]).count();
            (total + sum.weight.samples * stack.len() as u64, unnamed + sum.weight.samples * nameless as u64)
        })
    }
}

fn join<T>(all: &mut Vec<T>, mut more: Vec<T>) {
    if all.is_empty() { *all = more } else { all.append(&mut more) }
}
