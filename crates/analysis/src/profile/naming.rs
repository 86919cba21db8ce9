//! Names the sites of collected sums, and turns their stacks into frames.

use super::{Collector, Frame, Function, Profile, Request, Sum, Value, Weight};
use crate::Analysis;
use crate::module::Detail;
use crate::site::{self, Site};
use foldhash::HashMap;
use oxperf_format::{Error, Result};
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
            Some(symbol) => FunctionKey::Symbol { module, start: symbol.start },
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
        let is_unnamed: Vec<bool> =
            frames.frames.iter().map(|frame| frames.functions[frame.function as usize].name.is_none()).collect();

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
            dropped: tally.dropped,
            stacks: Vec::new(),
        };
        for collector in collectors {
            profile.take_in(collector, &site_frames)?;
        }
        let (mut total, mut unnamed) = (0, 0);
        for index in 0..profile.sums.len() {
            let sum = profile.sums[index];
            profile.totals[usize::from(sum.event)] += sum.weight;
            let stack = profile.stack_or_leaf(&sum);
            total += sum.weight.samples * stack.len() as u64;
            unnamed +=
                sum.weight.samples * stack.iter().map(|frame| u64::from(is_unnamed[*frame as usize])).sum::<u64>();
        }
        analysis.count_frames(total, unnamed);
        Ok(profile)
    }

    /// Reuses the collector's memory where it can: for a million distinct stacks, fresh pages cost more than the work.
    fn take_in(&mut self, collector: Collector, site_frames: &[Range<u32>]) -> Result<()> {
        let Collector { mut contexts, mut sums, mut stacks, .. } = collector;
        let outermost = |site: u32| site_frames[site as usize].end - 1;
        if self.frames.len() == site_frames.len() {
            stacks.iter_mut().for_each(|site| *site = outermost(*site));
        } else {
            let sites = std::mem::take(&mut stacks);
            for sum in &mut sums {
                let start = stacks.len();
                for site in &sites[sum.stack_start as usize..][..usize::from(sum.stack_length)] {
                    stacks.extend(site_frames[*site as usize].clone());
                }
                stacks.truncate(start + usize::from(u16::MAX));
                (sum.stack_start, sum.stack_length) = (start as u32, (stacks.len() - start) as u16);
            }
        }
        if self.stacks.len() + stacks.len() > u32::MAX as usize {
            return Err(Error::new("the recording's distinct stacks have more than four billion frames")
                .help("read a part of it with `--time`, or shorten them with `--max-stack`"));
        }
        for value in contexts.iter_mut().flat_map(|context| &mut context.values) {
            if let Value::Code(site) = value {
                *site = outermost(*site);
            }
        }
        let (first_context, first_frame) = (self.contexts.len() as u32, self.stacks.len() as u32);
        for sum in &mut sums {
            *sum = Sum {
                context: sum.context + first_context,
                leaf: outermost(sum.leaf),
                stack_start: sum.stack_start + first_frame,
                ..*sum
            };
        }
        join(&mut self.contexts, contexts);
        join(&mut self.sums, sums);
        join(&mut self.stacks, stacks);
        Ok(())
    }
}

fn join<T>(all: &mut Vec<T>, mut more: Vec<T>) {
    if all.is_empty() { *all = more } else { all.append(&mut more) }
}
