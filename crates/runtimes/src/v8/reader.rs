//! What lasts from one frame of a process to the next.

use super::builtins::{Builtins, without_source};
use super::code::Codes;
use super::cpu;
use super::functions::Functions;
use super::heap::Heap;
use super::layout::Layout;
use super::walk::{self, Known};
use crate::{FrameReader, MachineFrame, Memory, Names, Step};
use oxperf_base::{Address, Nanos};

/// With more bytes than this in the caches, they start anew.
const CACHE_SIZE: usize = 256 << 20;
const BETWEEN_CHECKS_OF_COPIES: Nanos = Nanos::from_millis(20);

pub struct Reader {
    layout: Layout,
    known: Known,
    /// The time of the last sample that had the root register in one of V8's frames, and what that held.
    root: Option<(Nanos, Address)>,
    next_check_of_copies: Nanos,
}

impl Reader {
    pub fn new(layout: Layout, builtins: Builtins) -> Self {
        let (codes, functions, regexp) = (Codes::default(), Functions::default(), without_source("(regexp)"));
        Self {
            layout,
            known: Known { builtins, codes, functions, regexp },
            root: None,
            next_check_of_copies: Nanos::ZERO,
        }
    }
}

impl FrameReader for Reader {
    fn step(&mut self, frame: &MachineFrame, memory: &dyn Memory, names: &mut Names) -> Step {
        let (ip, known) = (frame.registers.ip, &mut self.known);
        if known.builtins.is_in_file(ip) && known.builtins.at(ip).is_none() {
            return Step::Unwind;
        }
        if known.codes.size + known.functions.size() > CACHE_SIZE {
            (known.codes, known.functions) = Default::default();
        }
        if frame.time >= self.next_check_of_copies {
            known.builtins.forget_replaced_copies(memory);
            self.next_check_of_copies = frame.time + BETWEEN_CHECKS_OF_COPIES;
        }
        // The unwinder knows the register only in the innermost of them.
        if let Some(root) = (frame.register)(cpu::ROOT_REGISTER) {
            self.root = Some((frame.time, Address(root)));
        }
        let root = self.root.filter(|(time, _)| *time == frame.time).map(|(_, root)| root);
        let heap = Heap { memory, layout: &self.layout, time: frame.time, root };
        walk::step(heap, known, frame, names)
    }
}
