//! The machine code that V8 has compiled, found by an address within it.

use super::cpu;
use super::functions::{ENTRY_SIZE, Function, Functions, unwrap_bytecode};
use super::heap::{Heap, Tagged};
use super::positions::{BytecodeOffsets, Positions, SourcePosition};
use crate::Fields;
use foldhash::HashMap;
use oxperf_base::{Address, LanguageFrame, Nanos, Tier};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Instructions start at a multiple of this.
const ALIGNMENT: usize = 32;
const PAGE: u64 = 4096;
const LARGEST_CODE: u64 = 4 << 20;
/// Where an `InstructionStream` has its `Code`, and where that points back.
const STREAM_CODE: usize = 8;
const CODE_STREAM: usize = 32;
const CODE_SIZE: usize = 64;
const KIND: u32 = 0xf;
/// The bytes of an inlined call: its position, and the index of its callee among the literals.
const INLINING_SIZE: usize = 16;
const MOST_INLININGS: usize = 4096;
/// Longer than a sample waits to be handled. Code that was found this recently may be younger than the sample.
const NEW_FOR: Nanos = Nanos::from_millis(100);
/// How long a page that had no code, as one of WebAssembly has not, is left alone.
const EMPTY_FOR: Nanos = Nanos::from_millis(1000);

pub struct Code {
    pub start: Address,
    pub kind: Kind,
    header: Header,
    found: Nanos,
}

pub enum Kind {
    Optimized(Optimized),
    Baseline(BytecodeOffsets),
    RegExp,
    /// A stub, a copy of the interpreter's entry, or code that has been stripped of what it was made from.
    Other,
}

impl Code {
    /// Whether a sample may be of other code that was here before.
    pub fn is_new(&self, time: Nanos) -> bool {
        time - self.found < NEW_FOR
    }

    pub fn offset_of(&self, address: Address) -> u32 {
        address.bytes_from(self.start) as u32
    }
}

pub struct Optimized {
    pub function: Arc<Function>,
    /// The offsets at which its frame is not yet made, or already taken down.
    pub frameless: Vec<Range<u32>>,
    positions: Positions,
    /// Where each call was inlined, and its callee if that is still alive.
    inlinings: Vec<(SourcePosition, Option<Arc<Function>>)>,
}

impl Optimized {
    /// The innermost first.
    pub fn frames_at(&self, offset: u32) -> Option<Vec<LanguageFrame>> {
        let (mut position, mut frames) = (self.positions.at(offset), Vec::new());
        while let Some(index) = position.and_then(SourcePosition::inlining) {
            let (call, callee) = self.inlinings.get(index).filter(|_| frames.len() < self.inlinings.len())?;
            frames.push(callee.as_ref()?.frame(position, Tier::Inlined));
            position = Some(*call);
        }
        frames.push(self.function.frame(position, Tier::Optimized));
        Some(frames)
    }
}

/// What a `Code` says of itself. While this stays the same, so does the code.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Header {
    kind: u32,
    size: u32,
    origin: Tagged,
    positions: Tagged,
}

/// All code that has been met. Whatever can no longer be read keeps its last meaning.
#[derive(Default)]
pub struct Codes {
    by_start: BTreeMap<Address, (Nanos, Arc<Code>)>,
    empty_pages: HashMap<u64, Nanos>,
    /// About the bytes that all this takes.
    pub size: usize,
}

impl Codes {
    /// Whether code has been found at an address before.
    pub fn has(&self, address: Address) -> bool {
        let before = self.by_start.range(..=address).next_back();
        before.is_some_and(|(start, (_, code))| address.bytes_from(*start) < code.header.size.into())
    }

    pub fn at(&mut self, heap: &Heap, functions: &mut Functions, address: Address) -> Option<Arc<Code>> {
        let mut known = None;
        if let Some((_, (checked, code))) = self.by_start.range_mut(..=address).next_back()
            && address.bytes_from(code.start) < code.header.size.into()
        {
            if heap.still_believes(*checked) {
                return Some(code.clone());
            }
            *checked = heap.time;
            if header_before(heap, code.start) == Some(code.header) {
                return Some(code.clone());
            }
            known = Some(code.clone());
        }
        let Some((start, header)) = self.search(heap, address) else { return known };
        let kind = read_kind(heap, functions, start, header);
        // The same code, whose tables have moved, or been dropped because it will not run again.
        let same = known.filter(|known| (known.start, known.header.size) == (start, header.size));
        if kind.is_none() && same.is_some() {
            return same;
        }
        let code = Arc::new(Code { start, kind: kind.unwrap_or(Kind::Other), header, found: heap.time });
        self.insert(code.clone());
        Some(code)
    }

    fn insert(&mut self, code: Arc<Code>) {
        let end = code.start.end_of(code.header.size.into());
        while let Some((&start, (_, old))) = self.by_start.range(..end).next_back()
            && start.end_of(old.header.size.into()) > code.start
        {
            self.by_start.remove(&start);
        }
        self.size += ENTRY_SIZE
            + match &code.kind {
                Kind::Optimized(code) => {
                    code.positions.size() + size_of_val(&code.inlinings[..]) + size_of_val(&code.frameless[..])
                }
                Kind::Baseline(offsets) => offsets.size(),
                Kind::RegExp | Kind::Other => 0,
            };
        self.by_start.insert(code.start, (code.found, code));
    }

    /// Goes back from an address to the nearest header.
    fn search(&mut self, heap: &Heap, address: Address) -> Option<(Address, Header)> {
        let page = address.0 / PAGE;
        if self.empty_pages.get(&page).is_some_and(|checked| heap.time - *checked < EMPTY_FOR) {
            return None;
        }
        let header_size = heap.layout.code.stream_header;
        let first_slot = header_size.wrapping_neg() % ALIGNMENT;
        for page in (page.saturating_sub(LARGEST_CODE / PAGE)..=page).rev() {
            let page = Address(page * PAGE);
            let Some(bytes) = heap.memory.bytes(page, PAGE as usize) else { break };
            for slot in (first_slot..bytes.len()).step_by(ALIGNMENT).rev() {
                let start = page.plus((slot + header_size) as u64);
                if start <= address
                    && heap.type_in_map(Tagged(bytes.word_at(slot)?)) == Some(heap.layout.types.instruction_stream)
                {
                    let header = header_before(heap, start)?;
                    return (address.bytes_from(start) < header.size.into()).then_some((start, header));
                }
            }
        }
        self.empty_pages.insert(page, heap.time);
        self.size += ENTRY_SIZE;
        None
    }
}

fn header_before(heap: &Heap, start: Address) -> Option<Header> {
    let (layout, types) = (&heap.layout.code, &heap.layout.types);
    let stream = Tagged(start.minus(layout.stream_header as u64).0 | 1);
    let is_own_code = types.instruction_stream == types.code;
    let code =
        heap.object(if is_own_code { stream } else { heap.field(stream, STREAM_CODE)? }, types.code, CODE_SIZE)?;
    if !is_own_code && code.field(CODE_STREAM)? != stream {
        return None;
    }
    Some(Header {
        kind: code.u32_at(layout.flags)? & KIND,
        size: code.u32_at(layout.instruction_size).filter(|size| u64::from(*size) <= LARGEST_CODE)?,
        origin: code.field(layout.origin)?,
        positions: code.field(layout.positions)?,
    })
}

fn read_kind(heap: &Heap, functions: &mut Functions, start: Address, header: Header) -> Option<Kind> {
    let layout = heap.layout;
    Some(match header.kind {
        kind if kind > layout.code.baseline_kind => Kind::Optimized(read_optimized(heap, functions, start, header)?),
        kind if kind == layout.code.baseline_kind => {
            let bytecode = heap.contents(unwrap_bytecode(heap, header.origin)?, layout.bytecode_header)?;
            let table = heap.byte_array(header.positions)?;
            Kind::Baseline(BytecodeOffsets::decode(&table, &bytecode, &layout.bytecode_sizes))
        }
        kind if kind == layout.code.regexp_kind => Kind::RegExp,
        _ => Kind::Other,
    })
}

fn read_optimized(heap: &Heap, functions: &mut Functions, start: Address, header: Header) -> Option<Optimized> {
    let layout = heap.layout;
    let mut shared = heap.element(header.origin, layout.code.shared_index)?;
    if Some(heap.type_of(shared)?) == layout.types.shared_wrapper {
        shared = heap.field(shared, 8)?;
    }
    let function = functions.scripted(heap, shared)?;
    let literals = heap.element(header.origin, layout.code.literals_index)?;
    let mut inlinings = Vec::new();
    let calls = heap.byte_array(heap.element(header.origin, layout.code.inlinings_index)?)?;
    for call in calls.chunks_exact(INLINING_SIZE).take(MOST_INLININGS) {
        let callee = match usize::try_from(call.u32_at(8)? as i32) {
            Ok(index) => heap.element(literals, index).and_then(|shared| functions.scripted(heap, shared.strong())),
            // It was inlined into itself.
            Err(_) => Some(function.clone()),
        };
        inlinings.push((SourcePosition(call.word_at(0)?), callee));
    }
    let positions = Positions::decode(&heap.byte_array(header.positions)?, layout.has_position_flags);
    let frameless = cpu::frameless_parts(&heap.memory.bytes(start, header.size as usize)?);
    Some(Optimized { function, frameless, positions, inlinings })
}
