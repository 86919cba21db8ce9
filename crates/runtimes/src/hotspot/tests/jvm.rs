//! A JVM that is built byte by byte. Its offsets are no real JVM's, so only a reader that asks the tables gets on.

use crate::testing::BuiltMemory;
use crate::{FrameReader, Image, Memory, Unreadable};
use oxperf_base::Address;
use oxperf_symbols::elf::RawSymbols;
use std::sync::Arc;

pub const LIBRARY: u64 = 0x10_0000;
const DATA: u64 = 0x20_0000;
const SEGMENT_MAP: u64 = 0x80_0000;
pub const CODE_HEAP: u64 = 0x100_0000;
const SEGMENT: u64 = 64;
const BLOCK_HEADER: u64 = 16;
const HEADER: u64 = 192;
/// In every compiled method, from the start of its code and of its frame.
pub const DEOPT_HANDLER: u64 = 0x70;
pub const ORIGINAL_PC: u64 = 8;
const CODE_SIZE: usize = 0x100;

/// Each is a name, a type and an offset.
const FIELDS: &str = "GrowableArrayBase::_len int 0, GrowableArray<int>::_data int* 8, CodeHeap::_memory Space 0,
    CodeHeap::_segmap Space 16, CodeHeap::_log2_segment_size int 32, VirtualSpace::_low_boundary char* 0,
    VirtualSpace::_high_boundary char* 8, HeapBlock::Header::_used bool 8, CodeBlob::_name char* 0,
    CodeBlob::_size int 8,
    CodeBlob::_frame_size int 16, nmethod::_compile_id int 48, nmethod::_comp_level bool 56, nmethod::_entry_bci int 64,
    nmethod::_osr_entry_point char* 72, nmethod::_orig_pc_offset int 80, PcDesc::_pc_offset int 0,
    PcDesc::_scope_decode_offset int 4, Method::_constMethod char* 8, ConstMethod::_constants char* 0,
    ConstMethod::_constMethod_size int 8, ConstMethod::_code_size u2 16, ConstMethod::_name_index u2 32,
    ConstMethod::_signature_index u2 40, ConstantPool::_pool_holder char* 0, ConstantPool::_source_file_name_index u2 8,
    ConstantPool::_length int 12,
    Klass::_name char* 0, Symbol::_length u2 0, Symbol::_body none 2, StubQueue::_stub_buffer char* 0,
    InterpreterCodelet::_size int 0, InterpreterCodelet::_description char* 8";
const FIELDS_OF_17: &str =
    "CodeBlob::_code_begin char* 24, CodeBlob::_code_end char* 32, CompiledMethod::_method char* 40,
    nmethod::_verified_entry_point char* 88, CompiledMethod::_deopt_handler_begin char* 96,
    CompiledMethod::_deopt_mh_handler_begin char* 96, nmethod::_metadata_offset int 104,
    CompiledMethod::_scopes_data_begin char* 112, nmethod::_scopes_pcs_offset int 120,
    nmethod::_dependencies_offset int 128, ConstMethod::_flags u2 24";
const FIELDS_OF_25: &str = "CodeBlob::_code_offset int 24, CodeBlob::_data_offset int 32, nmethod::_method char* 40,
    nmethod::_verified_entry_offset u2 88, nmethod::_deopt_handler_offset int 96,
    nmethod::_deopt_mh_handler_offset int 96,
    CodeBlob::_mutable_data char* 104, CodeBlob::_relocation_size int 112, CodeBlob::_mutable_data_size int 120,
    nmethod::_immutable_data char* 128, nmethod::_scopes_pcs_offset int 136, nmethod::_scopes_data_offset int 144,
    nmethod::_immutable_data_size int 152, ConstMethod::_flags._flags int 24";
const SIZES: &str =
    "bool 1, u2 2, int 4, HeapBlock 16, CodeBlob 40, nmethod 192, PcDesc 8, ConstMethod 48, ConstantPool 16";

/// An instruction's end, and what is active there from the outermost in: methods, and indexes into their bytecode.
pub type Described<'a> = (u32, &'a [(u64, u8)]);

pub struct Jvm {
    pub memory: BuiltMemory,
    version: u64,
    symbols: RawSymbols,
    next_data: u64,
    /// Where the next blob's block starts.
    pub next_block: u64,
    /// Where the variables are.
    pub call_stub_return: u64,
    pub copy_stub: u64,
    queue: u64,
}

impl Jvm {
    pub fn new(version: u64) -> Self {
        Self::without(version, "")
    }

    /// One whose tables lack a field.
    pub fn without(version: u64, missing: &str) -> Self {
        let [call_stub_return, copy_stub, queue] = [DATA, DATA + 8, DATA + 16];
        let (memory, symbols, next_data, next_block) = (Default::default(), Default::default(), DATA + 24, CODE_HEAP);
        let mut jvm = Self { memory, version, symbols, next_data, next_block, call_stub_return, copy_stub, queue };
        jvm.memory.put_words(call_stub_return, &[1]).put(SEGMENT_MAP, &[0xff; 4096]);

        let heap = jvm.words(&[CODE_HEAP, CODE_HEAP + 4096 * SEGMENT, SEGMENT_MAP, SEGMENT_MAP + 4096, 6]);
        let heaps = jvm.words(&[heap]);
        let (list, release) = (jvm.words(&[1, heaps]), jvm.text(&format!("{version}.0.1+2")));
        let statics = [
            ("CodeCache::_heaps", jvm.words(&[list])),
            ("AbstractInterpreter::_code", queue),
            ("StubRoutines::_call_stub_return_address", call_stub_return),
            ("StubRoutines::_jbyte_arraycopy", copy_stub),
            ("Abstract_VM_Version::_vm_major_version", jvm.words(&[version])),
            ("Abstract_VM_Version::_s_vm_release", jvm.words(&[release])),
        ];
        let mut structs = Vec::new();
        for (name, address) in statics {
            let (owner, name) = name.rsplit_once("::").unwrap();
            structs.extend([jvm.text(owner), jvm.text(name), 0, 1, 0, address]);
        }
        for field in FIELDS.split(',').chain(if version < 25 { FIELDS_OF_17 } else { FIELDS_OF_25 }.split(',')) {
            let [name, type_name, offset] = Vec::from_iter(field.split_whitespace())[..] else { panic!("{field}") };
            let (owner, name) = name.rsplit_once("::").unwrap();
            if name != missing {
                structs.extend([jvm.text(owner), jvm.text(name), jvm.text(type_name), 0, offset.parse().unwrap(), 0]);
            }
        }
        jvm.table("Struct", "TypeName FieldName TypeString IsStatic Offset Address", structs);
        let sizes = SIZES.split(", ").map(|size| size.split_once(' ').unwrap());
        let sizes = sizes.flat_map(|(name, size)| [jvm.text(name), size.parse().unwrap()]).collect();
        jvm.table("Type", "TypeName Size", sizes);
        let flag = if version < 25 { "ConstMethod::_has" } else { "ConstMethodFlags::_misc_has" };
        let constants = vec![jvm.text(&format!("{flag}_linenumber_table")), 4];
        jvm.table("IntConstant", "Name Value", constants);
        jvm
    }

    fn table(&mut self, table: &str, columns: &str, mut rows: Vec<u64>) {
        rows.extend([0; 6]);
        let mut exported = vec![("s".to_owned(), self.words(&rows))];
        exported.push(("EntryArrayStride".to_owned(), 8 * columns.split(' ').count() as u64));
        exported.extend((0..).zip(columns.split(' ')).map(|(index, name)| (format!("Entry{name}Offset"), 8 * index)));
        for (suffix, value) in exported {
            let address = Address(self.words(&[value]) - LIBRARY);
            self.symbols.insert(format!("gHotSpotVM{table}{suffix}").as_bytes().into(), address..address.plus(8));
        }
    }

    pub fn open(&self) -> Result<Box<dyn FrameReader>, Unreadable> {
        crate::hotspot::open(&Image { symbols: Arc::new(self.symbols.clone()), bias: LIBRARY }, &self.memory)
    }

    fn bytes(&mut self, bytes: &[u8]) -> u64 {
        let address = self.next_data;
        self.memory.put(address, bytes);
        self.next_data += bytes.len().next_multiple_of(8) as u64;
        address
    }

    fn words(&mut self, words: &[u64]) -> u64 {
        self.bytes(&bytes_of(words))
    }

    fn text(&mut self, text: &str) -> u64 {
        self.bytes(format!("{text}\0").as_bytes())
    }

    fn symbol(&mut self, text: &str) -> u64 {
        self.bytes(&[&(text.len() as u16).to_le_bytes(), text.as_bytes()].concat())
    }

    /// A small number, as this version encodes it.
    fn number(&self, number: usize) -> u8 {
        number as u8 + u8::from(self.version >= 20)
    }

    /// A method of `app/Main` with 16 bytes of bytecode. Its lines are `line` and, from index 8 on, the next.
    pub fn method(&mut self, name: &str, line: usize) -> u64 {
        let [class, name, descriptor, source] = ["app/Main", name, "(I)V", "Main.java"].map(|text| self.symbol(text));
        let class = self.words(&[class]);
        let pool = self.words(&[class, 3 | 4 << 32, 0, name, descriptor, source]);
        let const_method = self.words(&[pool, 9, 16, 4, 1, 2, 0, 0]);
        self.bytes(&[0xff, self.number(0), self.number(2 * line), 8 << 3 | 1, 0]);
        self.words(&[0, const_method])
    }

    pub fn bytecode_of(&self, method: u64) -> u64 {
        self.memory.word(Address(method + 8)).unwrap() + 48
    }

    /// Gives the start of its code.
    pub fn blob(&mut self, name: &str, frame_size: u64, code: &[u8]) -> u64 {
        let (block, blob, name) = (self.next_block, self.next_block + BLOCK_HEADER, self.text(name));
        let segments = 16;
        self.next_block += segments * SEGMENT;
        let map = Vec::from_iter((0..segments as u8).map(|segment| segment.min(5)));
        self.memory.put(SEGMENT_MAP + (block - CODE_HEAP) / SEGMENT, &map).put(block, &[0; 16 * SEGMENT as usize]);
        let start = if self.version < 25 { blob + HEADER } else { HEADER };
        let header = [name, segments * SEGMENT - BLOCK_HEADER, frame_size / 8, start, start + CODE_SIZE as u64];
        self.memory.put_words(block, &[segments, 1]).put_words(blob, &header).put(blob + HEADER, code);
        blob + HEADER
    }

    /// Gives the start of its code. Its frames have 32 bytes.
    pub fn compiled(&mut self, method: u64, level: u64, code: &[u8], described: &[Described]) -> u64 {
        let code = self.blob(if level == 0 { "native nmethod" } else { "nmethod" }, 32, code);
        let blob = code - HEADER;
        let (mut metadata, mut scopes, mut descriptors) = (vec![], vec![0xff], vec![u64::from(u32::MAX)]);
        for (end, active) in described {
            let mut caller = 0;
            for (method, index) in *active {
                metadata.push(*method);
                let scope = [caller, metadata.len(), usize::from(*index) + 1].map(|number| self.number(number));
                caller = scopes.len();
                scopes.extend(scope);
            }
            descriptors.push(u64::from(*end) | (caller as u64) << 32);
        }
        let (metadata, descriptors) = (bytes_of(&metadata), bytes_of(&descriptors));
        let [metadata_size, scopes_size, descriptors_size] =
            [&metadata, &scopes, &descriptors].map(|part| part.len() as u64);
        let compile_id = self.next_data;
        self.memory.put_words(blob + 40, &[method, compile_id, level, u64::MAX, code, ORIGINAL_PC]);
        let places = if self.version < 25 {
            let start = HEADER + CODE_SIZE as u64;
            self.memory.put(blob + start, &[metadata, scopes, descriptors].concat());
            let pcs = start + metadata_size + scopes_size;
            vec![code, code + DEOPT_HANDLER, start, blob + start + metadata_size, pcs, pcs + descriptors_size]
        } else {
            let mutable = self.bytes(&[vec![0; 8], metadata].concat());
            let immutable = self.bytes(&[descriptors, scopes].concat());
            let sizes = [0, descriptors_size, descriptors_size + scopes_size];
            [&[0, HEADER + DEOPT_HANDLER, mutable, 8, 8 + metadata_size, immutable], &sizes[..]].concat()
        };
        self.memory.put_words(blob + 88, &places);
        code
    }

    /// Gives the start of the code of an entry for methods, which is `entry`, and an address in a bytecode's routine.
    pub fn interpreter(&mut self, entry: &[u8]) -> (u64, u64) {
        let start = self.blob("Interpreter", 0, &[]);
        let queue = self.words(&[start]);
        let [entry_name, add_name] = ["method entry point (kind = zerolocals)", "iadd"].map(|name| self.text(name));
        self.memory.put_words(self.queue, &[queue]).put_words(start, &[64, entry_name]).put(start + 16, entry);
        self.memory.put_words(start + 64, &[64, add_name]);
        (start + 16, start + 96)
    }

    /// Marks the block of the blob with this code as free, and leaves the rest as it is.
    pub fn free(&mut self, code: u64) {
        self.memory.put_words(code - HEADER - 8, &[0]);
    }
}

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
