//! Makes an ordinary callchain from a stack snapshot, going as far past its end as can be justified.

mod ends;
mod join;
mod languages;
mod live_stack;

pub use ends::StackEnds;
pub use live_stack::ProcessMemory;

use crate::languages::{Link, Marks, Runtimes};
use foldhash::HashMap;
use join::Joiner;
use languages::Languages;
use live_stack::LiveStackReader;
use oxperf_analysis::Analysis;
use oxperf_analysis::code::{Detail, ModuleId, ModuleOffset};
use oxperf_analysis::feed::Observation;
use oxperf_analysis::stacks::{DEEPEST_STACK, Unwinder, is_at_kernels_limit};
use oxperf_analysis::timeline::Space;
use oxperf_base::{Address, Ledger, Pid, StackFlaw, Tid};
use oxperf_format::attr::Attr;
use oxperf_format::language_frames::FrameMark;
use oxperf_format::sample::{Origin, context};
use oxperf_format::sideband::Sideband;
use oxperf_symbols::unwind::{End, Position, is_thread_start};
use std::sync::Arc;

/// `main`, and the frames of the C library that call it, which may have no names.
const MOST_AFTER_MAIN: usize = 4;

/// Turns each sample's snapshot into a callchain, and counts how they end.
pub struct ChainBuilder {
    /// How far the stacks so far could be followed.
    pub ledger: Ledger,
    unwinder: Unwinder,
    /// That of the first event.
    attr: Attr,
    stack_ends: StackEnds,
    joiner: Option<Joiner>,
    live_stacks: Option<LiveStackReader>,
    languages: Option<Languages>,
    is_thread_start: HashMap<(ModuleId, ModuleOffset), bool>,
    stack: Vec<Link>,
    chain: Vec<u64>,
}

impl ChainBuilder {
    pub fn new(analysis: &Analysis, stack_ends: StackEnds) -> Self {
        Self {
            ledger: Ledger::default(),
            unwinder: analysis.unwinder(),
            attr: analysis.metadata().events().first().map(|event| event.attr).unwrap_or_default(),
            stack_ends,
            joiner: None,
            live_stacks: None,
            languages: None,
            is_thread_start: HashMap::default(),
            stack: Vec::new(),
            chain: Vec::new(),
        }
    }

    /// Completes cut stacks from earlier ones, and from the thread's memory if that is there.
    pub fn with_joins(self, analysis: &Analysis, memory: Option<Arc<dyn ProcessMemory>>) -> Self {
        let live_stacks = memory.map(|memory| LiveStackReader::new(analysis.unwinder(), memory));
        Self { joiner: Some(Joiner::default()), live_stacks, ..self }
    }

    /// Adds the frames of languages.
    pub fn with_runtimes(self, runtimes: Option<Arc<dyn Runtimes>>) -> Self {
        Self { languages: runtimes.map(Languages::new), ..self }
    }

    /// For the next file of the run: the marks among some entries of callchains.
    pub fn take_marks_among(&mut self, entries: impl Iterator<Item = u64>) -> Option<Marks> {
        Some(std::mem::take(&mut self.languages.as_mut()?.marks).kept_among(entries))
    }

    /// Starts with those of the file before, and appends their records.
    pub fn go_on_with(&mut self, marks: Marks, out: &mut Vec<u8>) {
        if let Some(languages) = &mut self.languages {
            languages.marks = marks;
            let before_all = Origin { pid: Pid::IDLE, tid: Tid::IDLE, ..Origin::default() };
            languages.marks.describe_new(&self.attr, before_all, out);
        }
    }

    /// A thread that is new, exits or starts another program has no earlier stacks.
    pub fn follow(&mut self, sideband: &Sideband) {
        match *sideband {
            Sideband::Exit(task) | Sideband::Fork(task) => self.forget(task.tid),
            Sideband::Comm { tid, is_exec: true, .. } => self.forget(tid),
            _ => {}
        }
    }

    fn forget(&mut self, tid: Tid) {
        self.stack_ends.forget(tid);
        if let Some(languages) = &mut self.languages {
            languages.forget(tid);
        }
        if let Some(joiner) = &mut self.joiner {
            joiner.forget(tid);
        }
        if let Some(live_stacks) = &mut self.live_stacks {
            live_stacks.forget(tid);
        }
    }

    /// The sample's callchain, with the user part that its snapshot gives. Appends the records that must come before
    /// it.
    pub fn build(&mut self, observation: &Observation, out: &mut Vec<u8>) -> &[u64] {
        let Observation { sample, task, .. } = observation;
        self.chain.clear();
        self.chain.extend(sample.callchain.iter());
        let user_start = self.chain.iter().position(|entry| *entry == context::USER).unwrap_or(self.chain.len());
        let user_part = self.chain.split_off(user_start);
        let end = match &mut self.languages {
            Some(languages) => languages.unwind(&mut self.unwinder, observation, &mut self.ledger.languages),
            None => self.unwinder.unwind(sample, &task.user),
        };
        let Some(end) = end else { return &self.chain };
        let is_cut = end == End::Cut && !self.unwinder.is_between_programs(observation);
        let further =
            if is_cut { self.go_past_cut(observation, user_part.get(1..).unwrap_or_default()) } else { Vec::new() };
        self.stack.clear();
        let unwound = self.unwinder.frames.iter().map(|frame| (frame.address, Some(frame.stack_pointer)));
        let links = unwound.chain(further.into_iter().map(|address| (address, None)));
        self.stack.extend(links.map(|(address, stack_pointer)| Link { address, stack_pointer }));

        let mut is_completed = false;
        if let Some(languages) = &mut self.languages {
            is_completed = languages.weave(&mut self.stack, end, observation, &mut self.ledger.languages);
            languages.marks.describe_new(&self.attr, sample.origin, out);
        }
        if end == End::Root {
            self.remember_whole_stack(task.tid);
        }
        if !is_cut {
            self.unwinder.count(if is_completed { End::Root } else { end }, observation, &mut self.ledger);
        }

        let Some((leaf, callers)) = self.stack.split_first() else { return &self.chain };
        // Readers step back from every address but the first, taking it for one to return to.
        let return_addresses =
            callers.iter().map(|link| link.address.plus(FrameMark::at(link.address).is_none().into()).0);
        self.chain.extend([context::USER, leaf.address.0].into_iter().chain(return_addresses).take(DEEPEST_STACK));
        &self.chain
    }

    fn remember_whole_stack(&mut self, tid: Tid) {
        if let Some(root) = self.unwinder.frames.last() {
            self.stack_ends.note(tid, root.stack_pointer);
        }
        if let Some(joiner) = &mut self.joiner {
            joiner.remember(tid, &self.unwinder.frames);
        }
    }

    /// Counts the cut stack that has just been unwound, and gives any callers beyond it. `by_frame_pointer` is the
    /// kernel's own walk of it.
    fn go_past_cut(&mut self, observation: &Observation, by_frame_pointer: &[u64]) -> Vec<Address> {
        let Observation { sample, task, .. } = observation;
        // It may have been a coroutine's stack that ended there.
        self.stack_ends.forget(task.tid);
        let callers = self.unwinder.follow_frame_pointers(sample, by_frame_pointer, &task.user).unwrap_or_default();
        let has_followed_all =
            || callers.last().map(|outermost| outermost.plus(1).0) == by_frame_pointer.last().copied();
        let addresses = sample.callchain.iter().filter(|word| *word < context::FIRST);
        if callers.iter().rev().take(MOST_AFTER_MAIN).any(|caller| self.is_thread_start(&task.user, *caller)) {
            self.ledger.unwound.whole += 1;
        } else if let Some(joined) = self.join(observation) {
            self.ledger.unwound.joined += 1;
            return joined;
        } else if is_at_kernels_limit(&observation.event.attr, addresses.count()) && has_followed_all() {
            self.ledger.unwound.cut += 1;
            self.ledger.flaws.enter(StackFlaw::ChainTooLong, "", 1);
        } else {
            self.unwinder.count(End::Cut, observation, &mut self.ledger);
        }
        callers
    }

    /// The callers beyond the cut stack that has just been unwound.
    fn join(&mut self, observation: &Observation) -> Option<Vec<Address>> {
        let joiner = self.joiner.as_mut()?;
        let tid = observation.task.tid;
        let frames = &self.unwinder.frames;
        if let Some(callers) = joiner.complete(tid, frames) {
            return Some(callers);
        }
        let leaf = *frames.first()?;
        let confirmed =
            self.live_stacks.as_mut()?.look(observation, leaf.stack_pointer, self.unwinder.other_stack())?;
        joiner.remember(tid, &[&[leaf], &confirmed[..]].concat());
        joiner.complete(tid, frames)
    }

    fn is_thread_start(&mut self, space: &Space, address: Address) -> bool {
        let Some(mapping) = space.find(address) else { return false };
        let offset = mapping.offset_of(address);
        *self.is_thread_start.entry((mapping.module.id, offset)).or_insert_with(|| {
            let symbol = mapping.module.name_offset(offset, Detail::default()).symbol;
            symbol.is_some_and(|symbol| symbol.name == "main" || is_thread_start(&symbol.name))
                || mapping.module.unwind_rule(offset, Position::Calling).is_some_and(|rule| rule.is_root())
        })
    }
}
