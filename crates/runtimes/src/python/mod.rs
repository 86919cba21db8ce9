//! CPython.

mod code;
mod layout;
mod lines;
#[cfg(test)]
mod tests;

use crate::interpreter::{HeapFrame, Interpreter, MOST_FRAMES, SampledThread};
use crate::{Fields, Image, Memory, Plumbing, Unreadable};
use code::CodeObjects;
use layout::{CurrentFrame, Entry, Instruction, Layout};
use oxperf_base::{Address, LanguageFrame, Tier};

pub const MARKER: &str = "PyEval_EvalFrameEx";
const LOOP: &str = "_PyEval_EvalFrameDefault";

const PLUMBING: Plumbing = Plumbing {
    files: &["python", "libpython"],
    functions: &[
        "Py",
        "_Py",
        "_TAIL_CALL_",
        "builtin_",
        "call_function",
        "cfunction_",
        "function_code_",
        "gen_",
        "method_",
        "run_eval_",
        "run_mod",
        "slot_",
        "type_call",
    ],
    telling_functions: &["gc_collect_main", "_PyGC_Collect", "collect_with_callback", "take_gil"],
};

/// Where glibc and musl keep a thread's id, from its `pthread_t`.
const THREAD_ID_OFFSETS: [u64; 2] = if cfg!(target_arch = "aarch64") { [0xd0, 0x20] } else { [0x2d0, 0x30] };
/// As far as any version's frame has fields that we read.
const LARGEST_FRAME: usize = 112;
/// From 3.14 on, the lowest bits of a frame's reference to its code are flags.
const REFERENCE_FLAGS: u64 = 7;

struct Python {
    name: String,
    layout: Layout,
    loop_address: Address,
    code_objects: CodeObjects,
}

/// Its name, and its minor version if it is a release of Python 3 whose layout may be known.
fn version(image: &Image, memory: &dyn Memory) -> Result<(String, Option<u8>), Unreadable> {
    const FINAL_RELEASE: u8 = 0xf;
    let has = |symbol| image.address_of(symbol).is_some();
    // Each older version is told by a function that it brought.
    let minor = match image.address_of("Py_Version") {
        None if has("Py_Is") => 10,
        None if has("PyFrame_GetCode") => 9,
        None => return Ok(("Python 3.8 or older".to_owned(), None)),
        Some(address) => match memory.u32(address).ok_or(Unreadable::NotYet)?.to_be_bytes() {
            [3, minor, _, level] if level >> 4 == FINAL_RELEASE => minor,
            [major, minor, ..] => return Ok((format!("a preview of Python {major}.{minor}"), None)),
        },
    };
    Ok((format!("Python 3.{minor}"), Some(minor)))
}

pub fn open(image: &Image, memory: &dyn Memory) -> Result<Box<dyn Interpreter>, Unreadable> {
    let (mut name, minor) = version(image, memory)?;
    let is_free_threaded = image.address_of("_Py_DecRefShared").is_some();
    if is_free_threaded {
        name.push('t');
    }
    let layout = minor.and_then(|minor| Layout::of(minor, is_free_threaded));
    let (Some(layout), Some(loop_address), Some(code_type)) =
        (layout, image.address_of(LOOP), image.address_of("PyCode_Type"))
    else {
        return Err(Unreadable::UnknownVersion(name));
    };
    Ok(Box::new(Python { name, layout, loop_address, code_objects: CodeObjects::new(layout, code_type) }))
}

impl Python {
    /// `fields` are those of the frame at `address`.
    fn frame(&mut self, address: Address, fields: &[u8], near: &dyn Memory, memory: &dyn Memory) -> Option<HeapFrame> {
        let layout = &self.layout;
        let is_entry = match layout.entry {
            Entry::Always => true,
            Entry::Flag(at) => fields[at] != 0,
            Entry::Shim { owner, least } if fields[owner] >= least => {
                return Some(HeapFrame {
                    frame: None,
                    address,
                    code: address..address,
                    is_entry: true,
                    anchor: Some(address),
                });
            }
            Entry::Shim { .. } => false,
        };
        let object = Address(fields.word_at(layout.code)? & !REFERENCE_FLAGS);
        let code = self.code_objects.at(object, near, memory)?;
        let mut bytecode = code.bytecode.clone();
        if let Some(copies) = layout.copies {
            let table = near.pointer(object.plus(copies.table as u64))?;
            let start = near.pointer(table.plus(8 + 8 * u64::from(fields.u32_at(copies.index)?)))?;
            bytecode = start..start.end_of(bytecode.end.bytes_from(bytecode.start));
        }
        // A frame that has not begun is before its first instruction.
        let offset = match layout.instruction {
            Instruction::Index { at, unit, .. } => u64::from(fields.u32_at(at)?) * u64::from(unit),
            Instruction::Pointer { at, .. } => Address(fields.word_at(at)?).bytes_from(bytecode.start),
        };
        let frame = code.function.clone().map(|function| {
            let has_begun = offset < bytecode.end.bytes_from(bytecode.start);
            let line = if has_begun { code.lines.line_at(offset as u32) } else { function.first_line };
            LanguageFrame { function, line, tier: Tier::Interpreted }
        });
        Some(HeapFrame { frame, address, code: bytecode, is_entry, anchor: None })
    }

    fn innermost_frame(&self, state: Address, memory: &dyn Memory) -> Option<Address> {
        let place = match self.layout.current_frame {
            CurrentFrame::InState(at) => state.plus(at as u64),
            CurrentFrame::InLoopRecord(at) => {
                memory.pointer(state.plus(self.layout.loop_records?.first as u64))?.plus(at as u64)
            }
        };
        memory.pointer(place)
    }

    /// Other structures have a `pthread_t` at the same place, such as the C library's own.
    fn runs_code(&self, state: Address, memory: &dyn Memory) -> bool {
        let caller = |frame: &Address| memory.pointer(frame.plus(self.layout.previous as u64));
        let code_of = |frame: Address| memory.word(frame.plus(self.layout.code as u64));
        // The innermost may be the loop's own.
        let frames = std::iter::successors(self.innermost_frame(state, memory), caller).take(2);
        frames.filter_map(code_of).any(|code| self.code_objects.is_at(Address(code & !REFERENCE_FLAGS), memory))
    }
}

impl Interpreter for Python {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn plumbing(&self) -> &'static Plumbing {
        &PLUMBING
    }

    fn frame_size(&self) -> u64 {
        self.layout.frame_size as u64
    }

    fn loop_address(&self) -> Option<Address> {
        Some(self.loop_address)
    }

    /// The state has the kernel's id too, but only from 3.11 on, and not always after a fork.
    fn is_state(&self, address: Address, thread: &SampledThread, memory: &dyn Memory) -> bool {
        let Some(pthread) = memory.pointer(address.plus(self.layout.thread_id as u64)) else { return false };
        THREAD_ID_OFFSETS.iter().any(|offset| memory.u32(pthread.plus(*offset)) == Some(thread.own_id.0))
            && self.runs_code(address, memory)
    }

    fn frames(&mut self, state: Address, near: &dyn Memory, memory: &dyn Memory) -> Option<Vec<HeapFrame>> {
        let Layout { loop_records, frame_size, previous, .. } = self.layout;
        let mut record = loop_records.and_then(|records| near.pointer(state.plus(records.first as u64)));
        let mut next = self.innermost_frame(state, near);
        let mut frames = Vec::new();
        let fields = &mut [0; LARGEST_FRAME][..frame_size];
        while let Some(address) = next.filter(|_| frames.len() < MOST_FRAMES) {
            near.read(address, fields)?;
            let mut frame = self.frame(address, fields, near, memory)?;
            if frame.is_entry
                && frame.anchor.is_none()
                && let Some(records) = loop_records
            {
                frame.anchor = record;
                record = near.pointer(record?.plus(records.previous as u64));
            }
            frames.push(frame);
            next = fields.pointer_at(previous);
        }
        Some(frames)
    }
}
