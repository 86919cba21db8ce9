//! Makes an ordinary callchain from a stack snapshot, going as far past its end as can be justified.

use super::join::Joiner;
use super::peek::Peeker;
use super::roots::Roots;
use foldhash::HashMap;
use oxperf_analysis::Analysis;
use oxperf_analysis::code::{Detail, ModuleId, ModuleOffset};
use oxperf_analysis::feed::Observation;
use oxperf_analysis::stacks::{DEEPEST_STACK, Unwinder};
use oxperf_analysis::timeline::Space;
use oxperf_base::{Address, StackCounts, Tid};
use oxperf_format::record::Record;
use oxperf_format::sample::context;
use oxperf_format::sideband::Sideband;
use oxperf_symbols::unwind::End;

/// The C library's functions that call a thread's first function. They keep no frame pointer, so a chain ends there.
const THREAD_STARTS: [&str; 8] = [
    "__libc_start_call_main",
    "__libc_start_main",
    "libc_start_main_stage2",
    "start_thread",
    "_start",
    "clone",
    "clone3",
    "runtime.goexit",
];

pub struct Chains {
    unwinder: Unwinder,
    joiner: Option<Joiner>,
    roots: Roots,
    peeker: Option<Peeker>,
    is_thread_start: HashMap<(ModuleId, ModuleOffset), bool>,
    chain: Vec<u64>,
    pub counts: StackCounts,
}

impl Chains {
    pub fn new(analysis: &Analysis, joins: bool, roots: Roots) -> Self {
        Self {
            roots,
            unwinder: analysis.unwinder(),
            peeker: (joins && analysis.options.is_live).then(|| Peeker::new(analysis.unwinder())),
            joiner: joins.then(Joiner::default),
            is_thread_start: HashMap::default(),
            chain: Vec::new(),
            counts: StackCounts::default(),
        }
    }

    /// A thread that exits or starts another program has no earlier stacks any more.
    pub fn notice(&mut self, record: Record) {
        let tid = match Sideband::parse(record) {
            Some(Sideband::Exit(task) | Sideband::Fork(task)) => task.tid.0,
            Some(Sideband::Comm { tid: Tid(tid), is_exec: true, .. }) => tid,
            _ => return,
        };
        self.roots.forget(tid);
        self.joiner.iter_mut().for_each(|joiner| joiner.forget(tid));
        self.peeker.iter_mut().for_each(|peeker| peeker.forget(tid));
    }

    pub fn build(&mut self, observation: &Observation) -> &[u64] {
        let Observation { sample, task, .. } = observation;
        self.chain.clear();
        self.chain.extend(sample.callchain.iter());
        let user_start = self.chain.iter().position(|entry| *entry == context::USER).unwrap_or(self.chain.len());
        let by_kernel = self.chain.split_off(user_start);
        let by_kernel = by_kernel.get(1..).unwrap_or_default();
        let Some(end) = self.unwinder.unwind(sample, &task.user) else { return &self.chain };
        let mut further = Vec::new();
        let counter = match end {
            End::Root => {
                self.unwinder.frames.last().inspect(|root| self.roots.note(task.tid.0, root.stack_pointer.0));
                self.joiner.iter_mut().for_each(|joiner| joiner.remember(task.tid.0, &self.unwinder.frames));
                &mut self.counts.whole
            }
            // The process is between two programs, and has no stack.
            _ if task.user.find(self.unwinder.frames[0].address).is_none()
                && observation.sample.ip != self.unwinder.frames[0].address =>
            {
                &mut self.counts.whole
            }
            _ if sample.user_stack.is_empty() => &mut self.counts.skipped,
            End::Broken => &mut self.counts.broken,
            End::Cut => {
                // It may have been a coroutine's stack that ended there.
                self.roots.forget(task.tid.0);
                further = self.unwinder.follow_frame_pointers(sample, by_kernel, &task.user).unwrap_or_default();
                if further.last().is_some_and(|last| self.is_thread_start(&task.user, *last)) {
                    &mut self.counts.whole
                } else if let Some(joined) = self.join(observation) {
                    further = joined.into_iter().map(Address).collect();
                    &mut self.counts.joined
                } else {
                    &mut self.counts.cut
                }
            }
        };
        *counter += 1;
        // Readers step back from every address but the first, taking it for one to return to.
        let callers =
            self.unwinder.frames[1..].iter().map(|frame| frame.address).chain(further).map(|address| address.plus(1).0);
        self.chain
            .extend([context::USER, self.unwinder.frames[0].address.0].into_iter().chain(callers).take(DEEPEST_STACK));
        &self.chain
    }

    /// The callers beyond the cut stack that has just been unwound.
    fn join(&mut self, observation: &Observation) -> Option<Vec<u64>> {
        let (joiner, tid, frames) = (self.joiner.as_mut()?, observation.task.tid.0, &self.unwinder.frames);
        joiner.complete(tid, frames).or_else(|| {
            let confirmed = self.peeker.as_mut()?.look(observation, frames[0].stack_pointer.0)?;
            joiner.remember(tid, &[&frames[..1], &confirmed].concat());
            joiner.complete(tid, frames)
        })
    }

    fn is_thread_start(&mut self, space: &Space, address: Address) -> bool {
        let Some(mapping) = space.find(address) else { return false };
        let (module, offset) = (&mapping.module, mapping.offset_of(address));
        *self.is_thread_start.entry((module.id, offset)).or_insert_with(|| {
            match module.name_offset(offset, Detail::default()).symbol {
                Some(symbol) => THREAD_STARTS.contains(&symbol.name.split('@').next().unwrap_or_default()),
                None => false,
            }
        })
    }
}
