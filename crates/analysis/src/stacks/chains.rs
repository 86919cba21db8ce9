//! Judges the stacks that the kernel walked by frame pointer.
//!
//! The kernel cannot know whether a function keeps one. Past one that does not, the next caller is left out, or the
//! rest is false. The unwind tables do know, and are asked once for each site.

use super::site::{Link, Site, Sites, StackEntry};
use crate::code::Detail;
use crate::timeline::Space;
use oxperf_base::{Ledger, StackFlaw};
use oxperf_format::attr::Attr;
use oxperf_symbols::unwind::{Position, is_thread_start};

/// One worker's knowledge of sites, which takes no lock.
#[derive(Default)]
pub(super) struct ChainJudge {
    /// By site.
    links: Vec<Option<Link>>,
}

/// The user part of one callchain.
pub(super) struct Chain<'a> {
    /// The innermost first.
    pub frames: &'a [StackEntry],
    pub space: &'a Space,
    pub sites: &'a Sites,
    /// Whether the kernel stopped because it had as many frames as it takes.
    pub is_at_limit: bool,
}

/// Whether a callchain of so many addresses is as long as the kernel makes them.
#[inline]
pub fn is_at_kernels_limit(attr: &Attr, addresses: usize) -> bool {
    /// The default of kernel.perf_event_max_stack, which a recording does not hold.
    const USUAL_LIMIT: u16 = 127;
    addresses == usize::from(if attr.sample_max_stack == 0 { USUAL_LIMIT } else { attr.sample_max_stack })
}

fn link_of(site: &Site) -> Link {
    let offset = site.lookup_offset();
    let keeps_one = site.module.keeps_frame_pointer(offset);
    if keeps_one == Some(true) {
        return Link::Sound;
    }
    let position = if site.is_return { Position::Calling } else { Position::Interrupted };
    let rule = site.module.unwind_rule(offset, position).filter(|_| !site.module.is_jit());
    let name = || site.module.name_offset(offset, Detail::default()).symbol.map(|symbol| symbol.name);
    match rule {
        None => return Link::Unknown,
        Some(rule) if rule.is_signal_frame => return Link::Sound,
        Some(rule) if rule.is_root() => return Link::Start,
        Some(_) => {}
    }
    match name().as_deref() {
        Some("main") => Link::Main,
        Some(name) if is_thread_start(name) => Link::Start,
        _ if keeps_one.is_none() => Link::Unknown,
        // Those of Go's runtime that call without a frame change stacks, and leave the chain as it was.
        _ if site.is_return && site.module.is_in_go_code(offset) => Link::Unknown,
        Some(_) => Link::Weak,
        None => Link::WeakAndUnnamed,
    }
}

impl ChainJudge {
    #[inline]
    fn link(&mut self, chain: &Chain, entry: StackEntry) -> Link {
        match self.links.get(entry.site.index()) {
            Some(Some(link)) => *link,
            _ => self.learn(chain, entry),
        }
    }

    #[cold]
    fn learn(&mut self, chain: &Chain, entry: StackEntry) -> Link {
        let is_code = chain.space.find(entry.address).is_some_and(|mapping| mapping.is_code);
        let site = is_code.then(|| chain.sites.get(entry.site));
        let link = site.map_or(Link::NotCode, |site| *site.link.get_or_init(|| link_of(&site)));
        self.links.resize(self.links.len().max(entry.site.index() + 1), None);
        self.links[entry.site.index()] = Some(link);
        link
    }

    /// Enters a chain in the ledger.
    #[inline]
    pub fn count(&mut self, chain: &Chain, ledger: &mut Ledger) {
        match self.find_flaw(chain) {
            None => ledger.chained.whole += 1,
            Some((StackFlaw::ChainTooLong, _)) => {
                ledger.chained.cut += 1;
                ledger.flaws.enter(StackFlaw::ChainTooLong, "", 1);
            }
            Some(_) if self.was_unwound(chain) => ledger.chained.whole += 1,
            Some((flaw, culprit)) => {
                ledger.chained.broken += 1;
                match chain.space.find(culprit.address).filter(|mapping| mapping.is_code) {
                    Some(mapping) if mapping.module.is_jit() => ledger.flaws.enter(StackFlaw::InJitCode, "", 1),
                    Some(mapping) => ledger.flaws.enter(flaw, &mapping.module.path, 1),
                    None => ledger.flaws.enter(StackFlaw::NotMapped, "", 1),
                }
            }
        }
    }

    /// The first flaw from the inside, with its frame.
    #[inline]
    fn find_flaw(&mut self, chain: &Chain) -> Option<(StackFlaw, StackEntry)> {
        for (depth, entry) in chain.frames.iter().copied().enumerate() {
            match self.link(chain, entry) {
                Link::Main | Link::Start => return None,
                Link::Sound | Link::Unknown if depth > 0 => {}
                Link::NotCode if depth > 0 => return None,
                Link::Sound | Link::Unknown | Link::NotCode if self.has_caller(chain, 0) => {}
                Link::Sound | Link::Unknown | Link::NotCode => return Some((StackFlaw::NoChain, entry)),
                Link::WeakAndUnnamed if depth > 0 && !self.has_caller(chain, depth) => return None,
                Link::Weak | Link::WeakAndUnnamed => return Some((StackFlaw::NoFramePointer, entry)),
            }
        }
        Some((StackFlaw::ChainTooLong, *chain.frames.last().filter(|_| chain.is_at_limit)?))
    }

    fn has_caller(&mut self, chain: &Chain, depth: usize) -> bool {
        chain.frames.get(depth + 1).is_some_and(|caller| self.link(chain, *caller) != Link::NotCode)
    }

    /// Another tool may have made the chain from a snapshot. No walk of frame pointers has two of these in a row.
    fn was_unwound(&mut self, chain: &Chain) -> bool {
        chain
            .frames
            .last_chunk::<2>()
            .is_some_and(|last| last.iter().all(|entry| self.link(chain, *entry) == Link::Start))
    }
}
