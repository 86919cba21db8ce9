//! One worker's way from a sample to the sites of its stack.

use super::chains::{Chain, ChainJudge, is_at_kernels_limit};
use super::mode::{Mode, RETURN_TAG, tag_of};
use super::plumbing;
use super::rule_cache::RulePlace;
use super::site::{SiteId, SiteKey, Sites, StackEntry};
use super::site_cache::SiteCache;
use super::unwinder::Unwinder;
use crate::code::{Detail, MarkedFrames, Module, ModuleOffset, NameSources};
use crate::feed::Observation;
use crate::timeline::Task;
use foldhash::HashMap;
use oxperf_base::{Address, Ledger, Loss, Nanos};
use oxperf_format::attr::{BranchType, SampleType};
use oxperf_format::language_frames::FrameMark;
use oxperf_format::sample::context;
use oxperf_format::tracepoint::Format;
use std::sync::Arc;

/// What the addresses that nothing is mapped at belong to, and the stacks that were missed.
#[derive(Clone)]
pub(crate) struct UnmappedModules {
    user: Arc<Module>,
    kernel: Arc<Module>,
    no_stack: Arc<Module>,
}

impl UnmappedModules {
    pub fn new(sources: &Arc<NameSources>) -> Self {
        let module = |is_kernel| Arc::new(Module::unmapped(is_kernel, sources.clone()));
        Self { user: module(false), kernel: module(true), no_stack: Arc::new(Module::no_stack(sources.clone())) }
    }
}

/// How much of a stack is shown.
#[derive(Clone, Copy)]
pub(crate) struct StackForm {
    pub max_stack: usize,
    pub keeps_plumbing: bool,
    pub has_branch_history: bool,
}

/// One worker's caches.
pub struct Resolver {
    sites: Arc<Sites>,
    unmapped: UnmappedModules,
    marked_frames: Arc<MarkedFrames>,
    /// Tagged with the space's version, the mode, and whether the address is one to return to.
    by_address: SiteCache,
    by_offset: HashMap<SiteKey, SiteId>,
    /// Unlike addresses, these are the same in every process.
    by_rule_place: Vec<Option<SiteId>>,
    unwinder: Unwinder,
    /// `None` where the recorder has unwound the stacks, which then only read like chains of frame pointers.
    judge: Option<ChainJudge>,
    form: StackForm,
    /// The stack of the last sample, the innermost frame first.
    pub frames: Vec<StackEntry>,
    /// How its stacks ended.
    pub(crate) ledger: Ledger,
    /// Whether any had callers in user code, without a snapshot.
    pub(crate) has_met_chains: bool,
}

impl Resolver {
    pub(crate) fn new(
        sites: Arc<Sites>,
        unmapped: UnmappedModules,
        marked_frames: Arc<MarkedFrames>,
        unwinder: Unwinder,
        judges_chains: bool,
        form: StackForm,
    ) -> Self {
        Self {
            sites,
            unmapped,
            marked_frames,
            by_address: SiteCache::new(),
            by_offset: HashMap::default(),
            by_rule_place: Vec::new(),
            unwinder,
            judge: judges_chains.then(ChainJudge::default),
            form,
            frames: Vec::new(),
            ledger: Ledger::default(),
            has_met_chains: false,
        }
    }

    /// The sites that its ids stand for.
    #[inline]
    pub fn sites(&self) -> &Sites {
        &self.sites
    }

    /// The site of an address of a task at some time.
    #[inline(always)]
    pub fn site(&mut self, task: &Task, mode: Mode, address: Address, is_return: bool, time: Nanos) -> SiteId {
        let tag = tag_of(task, mode, is_return);
        self.by_address.get(address, tag).unwrap_or_else(|| self.look_up(task, mode, address, time, tag))
    }

    #[inline(never)]
    fn look_up(&mut self, task: &Task, mode: Mode, address: Address, time: Nanos, tag: u32) -> SiteId {
        let is_return = tag & RETURN_TAG != 0;
        if let Some((module, offset)) = FrameMark::at(address).and_then(|mark| self.marked_frames.find(mark.number)) {
            let site = self.sites.intern(&module, offset, false);
            self.by_address.insert(address, tag, site);
            return site;
        }
        let (mapping, unmapped) = match mode {
            Mode::User => (task.user.find(address), &self.unmapped.user),
            Mode::Kernel => (task.kernel.find(address), &self.unmapped.kernel),
            Mode::Foreign => (None, &self.unmapped.user),
        };
        let (module, offset) = match mapping {
            Some(mapping) if mapping.module.is_jit() => mapping.module.jit_place(address, is_return, time),
            Some(mapping) => (&mapping.module, mapping.offset_of(address)),
            None => (unmapped, ModuleOffset::at_address(address)),
        };
        let key = SiteKey { module: module.id, offset, is_return };
        let site = *self.by_offset.entry(key).or_insert_with(|| self.sites.intern(module, offset, is_return));
        // What JIT code is at an address depends on the time.
        if !module.is_jit() {
            self.by_address.insert(address, tag, site);
        }
        site
    }

    /// The address of the sampled instruction, or the mark of the frame of a language that it is running.
    #[inline]
    pub fn leaf_address(&self, Observation { sample, misc, .. }: &Observation) -> Address {
        if self.marked_frames.has_any() && Mode::of(*misc) == Mode::User {
            return plumbing::leaf_mark(sample, self.form.keeps_plumbing).unwrap_or(sample.ip);
        }
        sample.ip
    }

    /// The one frame of a sample that [lacks its stack](Observation::lacks_stack).
    #[cold]
    pub(crate) fn no_stack(&mut self) -> StackEntry {
        let (module, offset) = (&self.unmapped.no_stack, ModuleOffset::START);
        let key = SiteKey { module: module.id, offset, is_return: false };
        let site = *self.by_offset.entry(key).or_insert_with(|| self.sites.intern(module, offset, false));
        StackEntry { address: Address(0), site }
    }

    /// What is at [`Self::leaf_address`].
    #[inline]
    pub fn leaf(&mut self, observation: &Observation) -> StackEntry {
        if observation.lacks_stack() {
            return self.no_stack();
        }
        let Observation { sample, task, misc, .. } = observation;
        let address = self.leaf_address(observation);
        StackEntry { address, site: self.site(task, Mode::of(*misc), address, false, sample.origin.time) }
    }

    /// For an address of a sample that comes without a mode, such as the end of a branch or the address of data.
    pub fn locate(&mut self, observation: &Observation, address: Address) -> StackEntry {
        let Observation { sample, task, .. } = observation;
        let site = self.site(task, Mode::of_address(address, task), address, false, sample.origin.time);
        StackEntry { address, site }
    }

    /// Appends a tracepoint's data as the kernel would print it.
    pub fn print_trace(&mut self, observation: &Observation, format: &Format, detail: Detail, out: &mut Vec<u8>) {
        let mut symbol = |address| {
            let id = self.site(observation.task, Mode::Kernel, Address(address), false, Nanos::ZERO);
            self.sites.get(id).place_in_symbol(detail).map(|(name, bytes)| (name.to_owned(), bytes))
        };
        // A tracepoint that is only read with its group has no record.
        if !observation.sample.raw.is_empty() {
            format.print(observation.sample.raw, &mut symbol, out);
        }
    }

    #[inline(always)]
    fn push(&mut self, observation: &Observation, mode: Mode, address: Address, is_return: bool) {
        let site = self.site(observation.task, mode, address, is_return, observation.sample.origin.time);
        self.frames.push(StackEntry { address, site });
    }

    /// Fills `frames`. They are empty if the sample has no stack, unless that was missed.
    pub fn resolve_stack(&mut self, observation: &Observation) {
        self.frames.clear();
        let Observation { sample, event, .. } = observation;
        if observation.lacks_stack() && event.attr.samples(SampleType::CALLCHAIN) {
            let marker = self.no_stack();
            self.frames.push(marker);
            return;
        }
        let has_branch_stack =
            event.attr.branch_sample_type.contains(BranchType::CALL_STACK) && !sample.branches.is_empty();
        let has_snapshot = event.attr.samples(SampleType::STACK_USER) && !sample.user_stack.is_empty();
        let user_start = self.follow_callchain(observation, has_snapshot || has_branch_stack);
        if has_snapshot {
            self.follow_snapshot(observation);
        } else if has_branch_stack {
            self.follow_branches(observation);
        } else if let Some(start) = user_start {
            self.finish_chain(observation, start);
            if self.marked_frames.has_any() {
                let kept = plumbing::fold(&mut self.frames[start..], self.form.keeps_plumbing);
                self.frames.truncate(start + kept);
            }
        } else if event.attr.samples(SampleType::STACK_USER) {
            // The registers alone give the innermost frame.
            self.follow_snapshot(observation);
        }
        if self.form.has_branch_history && !has_branch_stack {
            self.prepend_branches(observation);
        }
        if self.frames.len() > self.form.max_stack {
            self.frames.truncate(self.form.max_stack);
            self.ledger.enter(Loss::StackOverLimit, 1);
        }
    }

    /// Gives the index of the first user frame.
    #[inline]
    fn follow_callchain(&mut self, observation: &Observation, skips_user: bool) -> Option<usize> {
        let mut mode = Mode::of(observation.misc);
        let Observation { sample, task, .. } = observation;
        let mut tag = tag_of(task, mode, false);
        let mut user_start = None;
        for word in sample.callchain.iter() {
            if word < context::FIRST {
                let address = Address(word);
                let known = self.by_address.get(address, tag);
                let site = known.unwrap_or_else(|| self.look_up(task, mode, address, sample.origin.time, tag));
                self.frames.push(StackEntry { address, site });
                tag |= RETURN_TAG;
                continue;
            }
            mode = match word {
                context::KERNEL => Mode::Kernel,
                context::USER | context::USER_DEFERRED if skips_user => break,
                context::USER | context::USER_DEFERRED => Mode::User,
                _ => Mode::Foreign,
            };
            tag = tag_of(task, mode, false);
            if mode == Mode::User {
                user_start = Some(self.frames.len());
            }
            if word == context::USER_DEFERRED {
                let addresses = observation.deferred_callchain.iter().filter(|word| **word < context::FIRST);
                for (depth, address) in addresses.enumerate() {
                    self.push(observation, mode, Address(*address), depth > 0);
                }
                break;
            }
        }
        user_start
    }

    fn follow_snapshot(&mut self, observation: &Observation) {
        if let Some(end) = self.unwinder.unwind(&observation.sample, &observation.task.user) {
            self.unwinder.count(end, observation, &mut self.ledger);
        }
        for index in 0..self.unwinder.frames.len() {
            let (address, place) = (self.unwinder.frames[index].address, self.unwinder.place_of(index));
            match place.and_then(|place| *self.by_rule_place.get(place.index())?) {
                Some(site) => self.frames.push(StackEntry { address, site }),
                None => self.push_first_at(place, observation, address),
            }
        }
    }

    #[inline(never)]
    fn push_first_at(&mut self, place: Option<RulePlace>, observation: &Observation, address: Address) {
        self.push(observation, Mode::User, address, false);
        if let Some(place) = place {
            self.by_rule_place.resize(self.by_rule_place.len().max(place.index() + 1), None);
            self.by_rule_place[place.index()] = self.frames.last().map(|entry| entry.site);
        }
    }

    /// The latest call's target is the sampled function; each source is one of its callers.
    fn follow_branches(&mut self, observation: &Observation) {
        let sample = &observation.sample;
        let first_user_address = sample.callchain.iter().skip_while(|word| *word != context::USER).nth(1).map(Address);
        if let Some(leaf) = first_user_address.or_else(|| Some(sample.branch_stack().next()?.to)) {
            self.push(observation, Mode::User, leaf, false);
        }
        for branch in sample.branch_stack() {
            self.push(observation, Mode::User, branch.from, false);
        }
    }

    /// Puts the target and the source of each branch, the latest first, between the sampled instruction and its
    /// callers.
    #[cold]
    fn prepend_branches(&mut self, observation: &Observation) {
        let taken = observation.sample.branch_stack().filter(|branch| branch.from != Address(0));
        let mut path = vec![self.leaf(observation)];
        path.extend(taken.flat_map(|branch| [branch.to, branch.from]).map(|address| self.locate(observation, address)));
        self.frames.splice(..self.frames.len().min(1), path);
    }

    /// Mends and counts a stack that the kernel walked by frame pointer.
    #[inline]
    fn finish_chain(&mut self, observation: &Observation, mut user_start: usize) {
        let Observation { sample, event, task, .. } = observation;
        let is_at_limit = is_at_kernels_limit(&event.attr, self.frames.len());
        let Some(leaf) = self.frames.get(user_start) else { return };
        if let Some(address) = self.unwinder.caller_in_register(sample, leaf.address, &task.user) {
            let site = self.site(task, Mode::User, address, true, sample.origin.time);
            user_start += 1;
            self.frames.insert(user_start, StackEntry { address, site });
        }
        self.has_met_chains = true;
        if let Some(judge) = &mut self.judge {
            let chain =
                Chain { frames: &self.frames[user_start..], space: &task.user, sites: &self.sites, is_at_limit };
            judge.count(&chain, &mut self.ledger);
        }
    }
}
