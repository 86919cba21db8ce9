//! Ruby's own interpreter.

mod layout;
mod lines;
mod sequence;

use crate::interpreter::{HeapFrame, Interpreter, MOST_FRAMES, SampledThread};
use crate::{Fields, Image, Memory, Plumbing, Unreadable};
use layout::{Layout, context, frame};
use oxperf_base::{Address, LanguageFrame, Tier};
use sequence::Sequences;
use std::ops::Range;

pub const MARKER: &str = "ruby_api_version";

const PLUMBING: Plumbing = Plumbing {
    files: &["ruby", "libruby"],
    functions: &["rb_", "ruby_", "vm_", "invoke_"],
    telling_functions: &["gc_start", "gc_marks", "gc_sweep", "gc_continue"],
};

/// A thread may have entered calls since its sample, or made them on the way to it that no snapshot has room for.
const TAG_BELOW_SNAPSHOT: u64 = 16 << 10;
const LONG_SNAPSHOT: usize = 32 << 10;
const TAG_ABOVE_LONG_SNAPSHOT: u64 = 1 << 20;
/// In words. Ruby's own are of 32 K for a fiber and 128 K for a thread.
const STACK_SIZES: Range<u64> = 1 << 9..1 << 30;

struct Ruby {
    name: String,
    layout: Layout,
    loop_address: Option<Address>,
    sequences: Sequences,
}

pub fn open(image: &Image, memory: &dyn Memory) -> Result<Box<dyn Interpreter>, Unreadable> {
    let version = image.address_of(MARKER).and_then(|address| memory.word(address)).ok_or(Unreadable::NotYet)?;
    let (major, minor) = (version as u32, (version >> 32) as u32);
    let name = format!("Ruby {major}.{minor}");
    let Some(layout) = Layout::of(major, minor) else { return Err(Unreadable::UnknownVersion(name)) };
    Ok(Box::new(Ruby { name, layout, loop_address: None, sequences: Sequences::new(layout) }))
}

impl Ruby {
    /// Where the frames of an execution context are, and its tag. `None` for anything else.
    fn context_at(&self, address: Address, memory: &dyn Memory) -> Option<(Range<Address>, Address)> {
        let mut fields = [0; context::SIZE];
        memory.read(address, &mut fields)?;
        let words = fields.word_at(context::STACK_SIZE).filter(|words| STACK_SIZES.contains(words))?;
        let start = fields.pointer_at(context::STACK)?;
        let (innermost, end) = (fields.pointer_at(context::FRAME)?, start.end_of(8 * words));
        let is_frame =
            (start..end).contains(&innermost) && end.bytes_from(innermost).is_multiple_of(self.layout.frame_size);
        is_frame.then_some((innermost..end, fields.pointer_at(context::TAG)?))
    }

    fn frame(&mut self, address: Address, near: &dyn Memory, memory: &dyn Memory) -> Option<HeapFrame> {
        let mut fields = [0; frame::SIZE_READ];
        near.read(address, &mut fields)?;
        let flags = near.word(fields.pointer_at(frame::ENVIRONMENT)?)?;
        let runs_ruby = flags & frame::IS_C == 0 && flags & frame::KIND != frame::DUMMY;
        let next = fields.pointer_at(frame::NEXT_INSTRUCTION).filter(|_| runs_ruby);
        let Some((next, sequence)) = next.zip(fields.pointer_at(frame::SEQUENCE)) else {
            return Some(HeapFrame { frame: None, address, code: address..address, is_entry: false, anchor: None });
        };
        let sequence = self.sequences.at(sequence, near, memory)?;
        let Range { start, end } = sequence.instructions;
        // An instruction is the address of the part of the loop that runs it, which a stripped file has no name for.
        self.loop_address = self.loop_address.or_else(|| memory.pointer(start));
        // Compiled code need not keep it up to date, or even set it.
        let position = (start..=end).contains(&next).then(|| (next.bytes_from(start) / 8).saturating_sub(1));
        let line = position.and_then(|position| sequence.lines.line_at(position as usize)).unwrap_or(0);
        Some(HeapFrame {
            frame: Some(LanguageFrame { function: sequence.function.clone(), line, tier: Tier::Interpreted }),
            address,
            code: start..end.plus(1),
            is_entry: flags & frame::IS_ENTRY != 0,
            anchor: None,
        })
    }
}

impl Interpreter for Ruby {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn plumbing(&self) -> &'static Plumbing {
        &PLUMBING
    }

    fn frame_size(&self) -> u64 {
        frame::SIZE_READ as u64
    }

    fn loop_address(&self) -> Option<Address> {
        self.loop_address
    }

    fn is_state(&self, address: Address, SampledThread { stack, .. }: &SampledThread, memory: &dyn Memory) -> bool {
        let above = if stack.bytes.len() >= LONG_SNAPSHOT { TAG_ABOVE_LONG_SNAPSHOT } else { 0 };
        let own_stack = stack.start.minus(TAG_BELOW_SNAPSHOT)..stack.end().end_of(above);
        self.context_at(address, memory).is_some_and(|(_, tag)| own_stack.contains(&tag))
    }

    fn frames(&mut self, state: Address, near: &dyn Memory, memory: &dyn Memory) -> Option<Vec<HeapFrame>> {
        let (Range { start, end }, _) = self.context_at(state, near)?;
        let addresses = (start.0..end.0).step_by(self.layout.frame_size as usize).take(MOST_FRAMES);
        addresses.map(|address| self.frame(Address(address), near, memory)).collect()
    }
}
