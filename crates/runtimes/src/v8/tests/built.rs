//! A process with the layout of V8 11.3, built object by object.

use crate::testing::BuiltMemory;
use crate::v8::heap::Tagged;
use crate::{FrameReader, Image, MachineFrame, Memory, Names, Registers, Snapshot, Step, Unreadable};
use oxperf_base::{Address, Nanos};
use oxperf_symbols::elf::RawSymbols;
use std::sync::Arc;

pub const STRING: u16 = 8;
pub const BYTE_ARRAY: u16 = 190;
pub const OTHER: u16 = 175;
pub const WEAK_LIST: u16 = 274;
const BYTECODE: u16 = 191;
const CODE: u16 = 245;
const STREAM: u16 = 252;
const SCOPE: u16 = 261;
const SCRIPT: u16 = 167;
const SHARED: u16 = 262;
pub const BASELINE: u64 = 11;
const TURBOFAN: u64 = 13;
pub const BYTECODE_HEADER: u64 = 54;

const CONSTANTS: [(&str, u16); 24] = [
    ("SystemPointerSize", 8),
    ("TaggedSize", 8),
    ("SmiShiftSize", 31),
    ("CodeKindBaseline", BASELINE as u16),
    ("InterpreterBytecodeArrayRegister", 12),
    ("InterpreterBytecodeOffsetRegister", 9),
    ("class_BytecodeArray__data__uintptr_t", BYTECODE_HEADER as u16),
    ("class_InstructionStream__instruction_start__uintptr_t", 16),
    ("class_JSFunction__context__Context", 32),
    ("class_JSFunction__shared__SharedFunctionInfo", 24),
    ("class_SharedFunctionInfo__name_or_scope_info__Object", 16),
    ("class_SharedFunctionInfo__script_or_debug_info__HeapObject", 32),
    ("scopeinfo_idx_first_vars", 3),
    ("type_ByteArray__BYTE_ARRAY_TYPE", BYTE_ARRAY),
    ("type_BytecodeArray__BYTECODE_ARRAY_TYPE", BYTECODE),
    ("type_Code__CODE_TYPE", CODE),
    ("type_DebugInfo__DEBUG_INFO_TYPE", 153),
    ("type_WeakArrayList__WEAK_ARRAY_LIST_TYPE", WEAK_LIST),
    ("type_InstructionStream__INSTRUCTION_STREAM_TYPE", STREAM),
    ("type_InterpreterData__INTERPRETER_DATA_TYPE", 159),
    ("type_ScopeInfo__SCOPE_INFO_TYPE", SCOPE),
    ("type_Script__SCRIPT_TYPE", SCRIPT),
    ("type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE", SHARED),
    ("SmiTag", 0),
];

/// The addresses of code in Node's file.
pub const NATIVE: u64 = 0x10_0010;
pub const BUILTINS: u64 = 0x20_0000;
pub const INTERPRETER: u64 = BUILTINS + 0x10;
pub const ENTRY: u64 = BUILTINS + 0x110;
pub const C_ENTRY: u64 = BUILTINS + 0x210;
pub const SORT: u64 = BUILTINS + 0x310;
pub const HANDLER: u64 = BUILTINS + 0x410;
pub const ROOT: u64 = 0x800_0000;
pub const STACK: u64 = 0x7000_0000;
const MAPS: u64 = 0x100_0000;

pub fn integer(value: i32) -> u64 {
    (value as u64) << 32
}

/// As a table of source positions has them: offsets in code, positions in the script, and inlined calls.
pub fn position_table(entries: &[(u32, u32, Option<u64>)]) -> Vec<u8> {
    let (mut table, mut before) = (Vec::new(), [-1, 0]);
    for (offset, position, inlining) in entries {
        let entry = [i64::from(*offset), source_position(*position, *inlining) as i64];
        for step in [entry[0] - before[0], entry[1] - before[1]] {
            let mut number = ((step << 1) ^ (step >> 63)) as u64;
            while number >= 0x80 {
                table.push(number as u8 | 0x80);
                number >>= 7;
            }
            table.push(number as u8);
        }
        before = entry;
    }
    table
}

fn source_position(position: u32, inlining: Option<u64>) -> u64 {
    u64::from(position + 1) << 1 | inlining.map_or(0, |index| index + 1) << 31
}

#[derive(Clone, Copy)]
pub struct BuiltFunction {
    pub shared: u64,
    pub scope: u64,
    pub bytecode: u64,
    pub closure: u64,
}

pub struct Process {
    pub memory: BuiltMemory,
    pub symbols: RawSymbols,
    pub context: u64,
    /// Each of its lines has ten characters, so position 25 is in line 3.
    pub script: u64,
    pub next_object: u64,
    next_variable: u64,
}

impl Process {
    pub fn new() -> Self {
        let (memory, symbols) = Default::default();
        let mut process =
            Self { memory, symbols, context: 0, script: 0, next_object: 0x200_0000, next_variable: 0x30_0000 };
        for (name, value) in CONSTANTS {
            process.variable(&format!("v8dbg_{name}"), &u32::from(value).to_le_bytes());
        }
        process.variable("_ZN2v88internal7Version6major_E", &[11, 0, 0, 0]);
        process.variable("_ZN2v88internal7Version6minor_E", &[3, 0, 0, 0]);
        // Two pairs of prefixes, and one bytecode with one operand.
        let sizes = [1, 1, 1, 1, 2, 1, 1, 1, 1, 3, 1, 1, 1, 1, 5];
        process.variable("_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE", &sizes);
        process.symbols.insert(b"main"[..].into(), Address(NATIVE - 0x10)..Address(NATIVE + 0x10));
        let builtins = ["InterpreterEntryTrampoline", "JSEntry", "CEntry_Return1", "ArrayPrototypeSort", "WideHandler"];
        for (index, name) in (0..).zip(builtins) {
            let start = Address(BUILTINS + 0x100 * index);
            process.symbols.insert(format!("Builtins_{name}").as_bytes().into(), start..start.plus(0x100));
            process.memory.put(start.0, &[index as u8 + 1; 0x100]);
        }
        process.context = process.object(OTHER, &[0; 3]);
        let (source, name) = (process.string(&"123456789\n".repeat(20)), process.string("file:///a%20b.js?v=1"));
        process.script = process.object(SCRIPT, &[source, name, 0, 0, 0, 0, 0, integer(7), 0, 0, 0]);
        process
    }

    pub fn variable(&mut self, name: &str, bytes: &[u8]) {
        let start = Address(self.next_variable);
        self.next_variable += 64;
        self.memory.put(start.0, bytes);
        self.symbols.insert(name.as_bytes().into(), start..start.plus(bytes.len() as u64));
    }

    fn map(&mut self, of_type: u16) -> u64 {
        let map = MAPS + 16 * u64::from(of_type);
        self.memory.put(map + 12, &of_type.to_le_bytes());
        map + 1
    }

    pub fn object(&mut self, of_type: u16, fields: &[u64]) -> u64 {
        let (address, map) = (self.next_object, self.map(of_type));
        self.next_object += 8 + 8 * fields.len() as u64;
        self.memory.put_words(address, &[map]).put_words(address + 8, fields);
        address + 1
    }

    pub fn set(&mut self, object: u64, offset: u64, value: u64) {
        self.memory.put_words(object - 1 + offset, &[value]);
    }

    /// An object that has bytes from `start` on.
    pub fn with_bytes(&mut self, of_type: u16, length: usize, start: u64, bytes: &[u8]) -> u64 {
        let object = self.object(of_type, &vec![0; 8 + bytes.len() / 8]);
        self.set(object, 8, integer(length as i32));
        self.memory.put(object - 1 + start, bytes);
        object
    }

    pub fn string(&mut self, text: &str) -> u64 {
        self.with_bytes(STRING, text.len(), 16, text.as_bytes())
    }

    pub fn byte_array(&mut self, bytes: &[u8]) -> u64 {
        self.with_bytes(BYTE_ARRAY, bytes.len(), 16, bytes)
    }

    pub fn array(&mut self, elements: &[u64]) -> u64 {
        self.object(OTHER, &[&[integer(elements.len() as i32)], elements].concat())
    }

    /// Its bytecodes are at the offsets 0, 2, 6 and 8.
    pub fn function(&mut self, name: &str, inferred_name: &str, start: i32) -> BuiltFunction {
        let [variable, name, inferred_name] = ["variable", name, inferred_name].map(|text| self.string(text));
        let flags = integer(3 << 12 | 1 << 14);
        let scope = self.object(SCOPE, &[flags, 0, integer(1), variable, 0, name, 0, inferred_name, integer(start), 0]);
        let bytecode = self.with_bytes(BYTECODE, 10, BYTECODE_HEADER, &[4, 0, 0, 4, 0, 0, 4, 0, 4, 0]);
        let shared = self.object(SHARED, &[bytecode, scope, 0, self.script]);
        BuiltFunction { shared, scope, bytecode, closure: self.object(OTHER, &[0, 0, shared, self.context]) }
    }

    pub fn collect_positions(&mut self, function: BuiltFunction, entries: &[(u32, u32, Option<u64>)]) {
        let table = self.byte_array(&position_table(entries));
        self.set(function.bytecode, 32, table);
    }

    pub fn builtin_closure(&mut self) -> u64 {
        let shared = self.object(SHARED, &[integer(400), self.context, 0, self.context]);
        self.object(OTHER, &[0, 0, shared, self.context])
    }

    pub fn code(&mut self, start: u64, kind: u64, origin: u64, table: &[u8], instructions: &[u8]) -> u64 {
        let (table, map) = (self.byte_array(table), self.map(STREAM));
        let code = self.object(CODE, &[0, origin, table, start - 15, start, kind, instructions.len() as u64]);
        self.memory.put_words(start - 16, &[map, code]).put(start, instructions);
        code
    }

    /// `inlined` has the callee of each call, its position, and the call that it is within.
    pub fn optimize(
        &mut self,
        start: u64,
        function: BuiltFunction,
        inlined: &[(BuiltFunction, u32, Option<u64>)],
        positions: &[(u32, u32, Option<u64>)],
        instructions: &[u8],
    ) {
        let weak = Vec::from_iter(inlined.iter().map(|(callee, ..)| callee.shared | 2));
        let calls = (0..).zip(inlined).flat_map(|(index, (_, at, within))| [source_position(*at, *within), index]);
        let (literals, calls) = (self.array(&weak), self.byte_array(&Vec::from_iter(calls.flat_map(u64::to_le_bytes))));
        let data = self.array(&[0, 0, literals, 0, 0, 0, function.shared, calls]);
        self.code(start, TURBOFAN, data, &position_table(positions), instructions);
    }

    /// The slots of an interpreted frame, from the lowest.
    pub fn interpreted(&self, function: BuiltFunction, offset: u64) -> Vec<u64> {
        vec![integer((offset + BYTECODE_HEADER - 1) as i32), function.bytecode, 0, function.closure, self.context]
    }

    pub fn image(&self) -> Image {
        Image { symbols: Arc::new(self.symbols.clone()), bias: 0 }
    }

    pub fn open(&self) -> Result<Box<dyn FrameReader>, Unreadable> {
        crate::v8::open(&self.image(), &self.memory)
    }
}

/// An interrupted thread, whose outermost frame is one that C++ has entered V8 by.
pub struct Sample {
    pub registers: Registers,
    pub words: Vec<u64>,
    pub interpreter: Option<(Tagged, u64)>,
    pub millisecond: u64,
}

impl Sample {
    /// `pushed` is above the innermost frame. Each frame has its slots, and the address that it returns to.
    pub fn new(ip: u64, pushed: &[u64], frames: &[(Vec<u64>, u64)]) -> Self {
        let (mut words, mut frame_pointers) = (pushed.to_vec(), Vec::new());
        for (slots, caller) in frames.iter().chain([&(vec![2], NATIVE)]) {
            words.extend(slots);
            frame_pointers.push(words.len());
            words.extend([0, *caller]);
        }
        let address = |index: usize| STACK + 8 * index as u64;
        for pair in frame_pointers.windows(2) {
            words[pair[0]] = address(pair[1]);
        }
        let frame_pointer = Some(Address(address(frame_pointers[0])));
        let registers = Registers { ip: Address(ip), stack_pointer: Address(STACK), frame_pointer };
        Self { registers, words, interpreter: None, millisecond: 0 }
    }

    /// What would be shown from the innermost frame on, and how the walk ended.
    pub fn walk(&self, reader: &mut dyn FrameReader, memory: &dyn Memory) -> String {
        let bytes = Vec::from_iter(self.words.iter().flat_map(|word| word.to_le_bytes()));
        let stack = Snapshot { start: Address(STACK), bytes: &bytes };
        let register = |number| match number {
            12 => Some(self.interpreter?.0.0),
            9 => Some(self.interpreter?.1),
            _ => Some(ROOT),
        };
        let (mut registers, mut shown) = (self.registers, Vec::new());
        for depth in 0.. {
            let (is_interrupted, is_generated) = (depth == 0, registers.ip.0 >= MAPS);
            let time = Nanos::from_millis(self.millisecond);
            let frame = MachineFrame { registers, is_interrupted, is_generated, register: &register, stack, time };
            let mut names = Names::default();
            let step = reader.step(&frame, memory, &mut names);
            for frame in &names.frames {
                shown.push(format!("{}:{} {}", frame.function.name, frame.line, frame.tier.name()));
            }
            shown.extend(names.is_in_doubt.then(|| "doubt".to_owned()));
            match step {
                Step::Caller(caller) => {
                    assert!(caller.stack_pointer > registers.stack_pointer);
                    shown.extend((names.frames.is_empty() && !names.is_in_doubt).then(|| "native".to_owned()));
                    registers = caller;
                    continue;
                }
                Step::Unwind if (registers.ip.0, registers.stack_pointer) == (NATIVE, stack.end()) => {
                    shown.push("C++".into());
                }
                Step::Unwind => shown.push("lost".into()),
                Step::Cut => shown.push("cut".into()),
            }
            break;
        }
        shown.join(", ")
    }
}
