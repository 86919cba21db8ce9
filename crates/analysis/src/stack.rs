//! Turns a sample's addresses into sites, whichever way its stack was recorded.

use crate::feed::{Batch, Observation};
use crate::module::{Detail, Kind, Module};
use crate::site::{SiteKey, Sites};
use crate::site_cache::SiteCache;
use crate::timeline::Task;
use crate::unwinder::Unwinder;
use foldhash::HashMap;
use oxperf_base::StackCounts;
use oxperf_format::attr::{BranchType, SampleType};
use oxperf_format::record::misc;
use oxperf_format::sample::context;
use oxperf_symbols::unwind::End;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    User,
    Kernel,
    /// A guest or a hypervisor, whose maps we do not have.
    Foreign,
}

impl Mode {
    #[inline]
    pub fn of(record_misc: u16) -> Self {
        match record_misc & misc::MODE_MASK {
            misc::KERNEL => Self::Kernel,
            misc::USER => Self::User,
            _ => Self::Foreign,
        }
    }

    /// For an address that comes without a mode, such as the end of a branch.
    pub fn of_address(address: u64, task: &Task) -> Self {
        if task.user.find(address).is_none() && (address >> 63 == 1 || task.kernel.find(address).is_some()) {
            Self::Kernel
        } else {
            Self::User
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub address: u64,
    pub site: u32,
}

/// One worker's caches.
pub struct Resolver {
    sites: Arc<Sites>,
    /// For user and for kernel addresses.
    unmapped: [Arc<Module>; 2],
    /// Tagged with the space's version, the mode, and whether the address is one to return to.
    by_address: SiteCache,
    by_offset: HashMap<SiteKey, u32>,
    unwinder: Unwinder,
    max_stack: usize,
    /// The stack of the last sample, the innermost frame first.
    pub frames: Vec<Frame>,
    pub unwound: StackCounts,
    /// Stacks by frame pointer: `broken` where not even the first caller is code, else `whole`.
    pub chained: StackCounts,
    /// Samples that were shorter than they said.
    pub unreadable: u64,
}

impl Resolver {
    pub(crate) fn new(sites: Arc<Sites>, unmapped: [Arc<Module>; 2], unwinder: Unwinder, max_stack: usize) -> Self {
        Self {
            sites,
            unmapped,
            by_address: SiteCache::new(),
            by_offset: HashMap::default(),
            unwinder,
            max_stack,
            frames: Vec::new(),
            unwound: StackCounts::default(),
            chained: StackCounts::default(),
            unreadable: 0,
        }
    }

    pub fn sites(&self) -> &Sites {
        &self.sites
    }

    #[inline(always)]
    pub fn site(&mut self, task: &Task, mode: Mode, address: u64, is_return: bool, time: u64) -> u32 {
        let version = if mode == Mode::Kernel { task.kernel.version } else { task.user.version };
        let tag = version << 3 | (mode as u32 + 1) << 1 | u32::from(is_return);
        self.by_address.get(address, tag).unwrap_or_else(|| self.look_up(task, mode, address, is_return, time, tag))
    }

    #[inline(never)]
    fn look_up(&mut self, task: &Task, mode: Mode, address: u64, is_return: bool, time: u64, tag: u32) -> u32 {
        let mapping = match mode {
            Mode::User => task.user.find(address),
            Mode::Kernel => task.kernel.find(address),
            Mode::Foreign => None,
        };
        let module = mapping.map_or(&self.unmapped[usize::from(mode == Mode::Kernel)], |mapping| &mapping.module);
        let is_jit = matches!(module.kind, Kind::Jit { .. });
        let offset = if is_jit {
            module.pin(address, is_return, time)
        } else {
            mapping.map_or(address, |mapping| mapping.offset_of(address))
        };
        let site = *self
            .by_offset
            .entry((module.id, offset, is_return))
            .or_insert_with(|| self.sites.intern(module, offset, is_return));
        // What JIT code is at an address depends on the time.
        if !is_jit {
            self.by_address.insert(address, tag, site);
        }
        site
    }

    /// Names what a batch has in its stacks, in an order that depends on the batch. Workers that each named their frames
    /// as they came to them would all wait for the same file to be read, one file after another.
    pub fn name_ahead(&mut self, batch: &Batch, detail: Detail) {
        let (counts, mut ids) = ((self.unwound, self.chained), foldhash::HashSet::default());
        for observation in batch.items.iter().filter_map(|item| batch.observe(item)) {
            self.resolve_stack(&observation);
            ids.extend(self.frames.iter().map(|frame| frame.site));
        }
        (self.unwound, self.chained) = counts;
        let mut sites: Vec<_> = ids.into_iter().map(|id| self.sites.get(id)).collect();
        sites.sort_unstable_by_key(|site| site.key());
        if batch.sequence % 2 == 1 {
            sites.reverse();
        }
        sites.iter().for_each(|site| _ = site.naming(detail));
    }

    /// The sampled instruction.
    #[inline]
    pub fn leaf(&mut self, observation: &Observation) -> Frame {
        let Observation { sample, task, misc, .. } = observation;
        Frame { address: sample.ip.0, site: self.site(task, Mode::of(*misc), sample.ip.0, false, sample.origin.time.0) }
    }

    #[inline(always)]
    fn push(&mut self, observation: &Observation, mode: Mode, address: u64, is_return: bool) {
        let site = self.site(observation.task, mode, address, is_return, observation.sample.origin.time.0);
        self.frames.push(Frame { address, site });
    }

    /// Fills `frames`. They are empty if the sample has no stack.
    pub fn resolve_stack(&mut self, observation: &Observation) {
        self.frames.clear();
        let Observation { sample, event, task, .. } = observation;
        let has_branch_stack =
            event.attr.branch_sample_type.contains(BranchType::CALL_STACK) && !sample.branches.is_empty();
        let has_snapshot = event.attr.samples(SampleType::STACK_USER) && !sample.user_stack.is_empty();
        let user_start = self.follow_callchain(observation, has_snapshot || has_branch_stack);
        if has_snapshot {
            match self.unwinder.unwind(sample, &task.user) {
                Some(End::Root) => self.unwound.whole += 1,
                Some(End::Cut) => self.unwound.cut += 1,
                Some(End::Broken) => self.unwound.broken += 1,
                None => {}
            }
            for index in 0..self.unwinder.frames.len() {
                self.push(observation, Mode::User, self.unwinder.frames[index].address, false);
            }
        } else if has_branch_stack {
            // The latest call's target is the sampled function; each source is one of its callers.
            let sources = sample.branches.iter().step_by(3);
            let leaf = sample
                .callchain
                .iter()
                .skip_while(|address| *address != context::USER)
                .nth(1)
                .or(sample.branches.get(1));
            leaf.into_iter().chain(sources).for_each(|address| self.push(observation, Mode::User, address, false));
        } else if let Some(start) = user_start.filter(|start| *start < self.frames.len()) {
            let is_code = |frame: &Frame| task.user.find(frame.address).is_some_and(|mapping| mapping.is_code);
            // Looking costs a search, so look only at the short stacks that code without frame pointers leaves.
            let is_broken = self.frames.len() - start <= 2 && !self.frames.get(start + 1).is_some_and(is_code);
            *(if is_broken { &mut self.chained.broken } else { &mut self.chained.whole }) += 1;
        }
        self.frames.truncate(self.max_stack);
    }

    /// Gives the index of the first user frame.
    #[inline]
    fn follow_callchain(&mut self, observation: &Observation, skips_user: bool) -> Option<usize> {
        let (mut mode, mut is_return, mut user_start) = (Mode::of(observation.misc), false, None);
        for address in observation.sample.callchain.iter() {
            if address < context::FIRST {
                self.push(observation, mode, address, is_return);
                is_return = true;
                continue;
            }
            is_return = false;
            mode = match address {
                context::KERNEL => Mode::Kernel,
                context::USER | context::USER_DEFERRED if skips_user => break,
                context::USER | context::USER_DEFERRED => Mode::User,
                _ => Mode::Foreign,
            };
            if mode == Mode::User {
                user_start = Some(self.frames.len());
            }
            if address == context::USER_DEFERRED {
                let frames = observation.deferred_callchain.iter().filter(|address| **address < context::FIRST);
                frames.enumerate().for_each(|(depth, address)| self.push(observation, mode, *address, depth > 0));
                break;
            }
        }
        user_start
    }
}
