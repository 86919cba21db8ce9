//! Where one JVM keeps what is needed. All that differs between versions is settled here.

use super::numbers::Encoding;
use super::tables::{Field, Tables, read_text};
use crate::{Memory, Unreadable};
use oxperf_base::Address;

const OLDEST_VERSION: u32 = 17;

/// A place that a blob's header gives: a pointer, or else the header's own address, plus offsets.
#[derive(Clone)]
pub struct Place {
    pointer: Option<Field>,
    offsets: Vec<Field>,
}

impl Place {
    /// Where that is for the blob at `blob`.
    pub fn of(&self, blob: Address, header: &[u8]) -> Option<Address> {
        let base = match self.pointer {
            Some(pointer) => Address(pointer.of(header)?),
            None => blob,
        };
        self.offsets.iter().try_fold(base, |place, offset| Some(place.plus(offset.of(header)?)))
    }
}

/// From one place up to another.
pub type Section = [Place; 2];

/// Everything.
pub struct Layout {
    pub heaps: HeapLayout,
    pub blobs: BlobLayout,
    pub nmethods: NmethodLayout,
    pub methods: MethodLayout,
    pub interpreter: InterpreterLayout,
    /// Where Java returns to in the stub through which C++ calls it.
    pub call_stub_return: Address,
    /// The variables that point to well-known stubs, and the stubs' names.
    pub stub_pointers: Vec<(Address, String)>,
}

/// The code cache is a few heaps. Each has a map with one byte for each segment of its memory.
pub struct HeapLayout {
    /// Points to the array of heaps.
    pub list: Address,
    pub list_length: Field,
    pub list_data: Field,
    pub memory: Field,
    pub segment_map: Field,
    pub log2_segment_size: Field,
    /// Of the memory, and of the map.
    pub space_start: Field,
    pub space_end: Field,
    /// A block's header comes right before its blob.
    pub block_size: u16,
    pub block_is_used: Field,
}

/// `CodeBlob`: any piece of generated code.
pub struct BlobLayout {
    pub header_size: u16,
    pub name: Field,
    pub size: Field,
    pub frame_words: Field,
    pub code: Section,
}

/// `nmethod`: a blob that was compiled from a method.
pub struct NmethodLayout {
    pub header_size: u16,
    pub method: Field,
    pub compile_id: Field,
    pub level: Field,
    pub verified_entry: Place,
    pub entry_index: Field,
    pub osr_entry: Field,
    pub deopt_handlers: [Place; 2],
    pub original_pc_offset: Field,
    pub metadata: Section,
    pub scopes: Section,
    pub descriptors: Section,
    pub descriptor_size: u16,
    pub descriptor_pc: Field,
    pub descriptor_scope: Field,
    pub encoding: Encoding,
}

/// `Method`, and what leads from it to its names and lines.
pub struct MethodLayout {
    pub const_method: Field,
    /// The bytecode comes right after a `ConstMethod`, and then the table of lines.
    pub const_method_size: u16,
    pub total_words: Field,
    pub code_size: Field,
    pub flags: Field,
    pub has_lines: u64,
    pub name_index: Field,
    pub signature_index: Field,
    pub pool: Field,
    /// The entries come right after a `ConstantPool`.
    pub pool_size: u16,
    pub pool_length: Field,
    pub pool_holder: Field,
    pub source_file_index: Field,
    pub class_name: Field,
    pub symbol_length: Field,
    pub symbol_body: Field,
    pub encoding: Encoding,
}

/// The interpreter is a queue of codelets.
pub struct InterpreterLayout {
    /// Points to the queue.
    pub queue: Address,
    pub buffer: Field,
    pub codelet_size: Field,
    pub codelet_description: Field,
}

impl Layout {
    /// Learns it from a JVM that has started to generate code.
    pub fn read(tables: &Tables, memory: &dyn Memory) -> Result<Self, Unreadable> {
        let value_of = |name| memory.pointer(tables.address_of(name)?);
        // Until this is set, what is missing from the tables may still come.
        let call_stub_return = value_of("StubRoutines::_call_stub_return_address").ok_or(Unreadable::NotYet)?;
        let version = match tables.address_of("Abstract_VM_Version::_vm_major_version") {
            Some(address) => memory.u32(address).ok_or(Unreadable::NotYet)?,
            None => 0,
        };
        let layout = (version >= OLDEST_VERSION).then(|| Self::from_tables(tables, version, call_stub_return));
        layout.flatten().ok_or_else(|| {
            let release = value_of("Abstract_VM_Version::_s_vm_release").and_then(|text| read_text(memory, text));
            Unreadable::UnknownVersion(format!("HotSpot {}", release.unwrap_or_else(|| version.to_string())))
        })
    }

    fn from_tables(tables: &Tables, version: u32, call_stub_return: Address) -> Option<Self> {
        let encoding = if version >= 20 { Encoding::WithoutZeros } else { Encoding::Plain };
        let stubs = tables.statics_after("StubRoutines::_");
        let mut stub_pointers = Vec::from_iter(stubs.map(|(name, address)| (address, name.to_owned())));
        stub_pointers.sort();
        Some(Self {
            heaps: heap_layout(tables)?,
            blobs: blob_layout(tables)?,
            nmethods: nmethod_layout(tables, encoding)?,
            methods: method_layout(tables, encoding)?,
            interpreter: InterpreterLayout {
                queue: tables.address_of("AbstractInterpreter::_code")?,
                buffer: tables.field("StubQueue::_stub_buffer")?,
                codelet_size: tables.field("InterpreterCodelet::_size")?,
                codelet_description: tables.field("InterpreterCodelet::_description")?,
            },
            call_stub_return,
            stub_pointers,
        })
    }
}

fn heap_layout(tables: &Tables) -> Option<HeapLayout> {
    Some(HeapLayout {
        list: tables.address_of("CodeCache::_heaps")?,
        list_length: tables.field("GrowableArrayBase::_len")?,
        list_data: tables.field("GrowableArray<int>::_data")?,
        memory: tables.field("CodeHeap::_memory")?,
        segment_map: tables.field("CodeHeap::_segmap")?,
        log2_segment_size: tables.field("CodeHeap::_log2_segment_size")?,
        space_start: tables.field("VirtualSpace::_low_boundary")?,
        space_end: tables.field("VirtualSpace::_high_boundary")?,
        block_size: tables.size_of("HeapBlock")?,
        block_is_used: tables.field("HeapBlock::Header::_used")?,
    })
}

/// A field of an `nmethod`, whichever of its base classes declares it.
fn blob_field(tables: &Tables, name: &str) -> Option<Field> {
    ["nmethod", "CompiledMethod", "CodeBlob"].iter().find_map(|class| tables.field(&format!("{class}::{name}")))
}

/// `sum` names fields, with `+` between them. One of eight bytes is the pointer.
fn place(tables: &Tables, sum: &str) -> Option<Place> {
    let fields: Vec<Field> = sum.split(" + ").map(|name| blob_field(tables, name)).collect::<Option<_>>()?;
    let (pointers, offsets): (Vec<Field>, _) = fields.iter().partition(|field| field.size == 8);
    Some(Place { pointer: pointers.first().copied(), offsets })
}

fn section(tables: &Tables, start: &str, end: &str) -> Option<Section> {
    Some([place(tables, start)?, place(tables, end)?])
}

fn blob_layout(tables: &Tables) -> Option<BlobLayout> {
    Some(BlobLayout {
        header_size: tables.size_of("CodeBlob")?,
        name: tables.field("CodeBlob::_name")?,
        size: tables.field("CodeBlob::_size")?,
        frame_words: tables.field("CodeBlob::_frame_size")?,
        code: section(tables, "_code_begin", "_code_end").or(section(tables, "_code_offset", "_data_offset"))?,
    })
}

fn nmethod_layout(tables: &Tables, encoding: Encoding) -> Option<NmethodLayout> {
    let field = |name| blob_field(tables, name);
    let section = |start, end| section(tables, start, end);
    // Version 23 turned pointers into offsets, and moved the debugging information out of the code cache.
    let (descriptors, scopes, metadata);
    if field("_immutable_data").is_none() {
        descriptors = section("_scopes_pcs_offset", "_dependencies_offset")?;
        scopes = section("_scopes_data_begin", "_scopes_pcs_offset")?;
        metadata = section("_metadata_offset", "_scopes_data_begin")?;
    } else {
        descriptors = section("_immutable_data + _scopes_pcs_offset", "_immutable_data + _scopes_data_offset")?;
        scopes = section("_immutable_data + _scopes_data_offset", "_immutable_data + _immutable_data_size")?;
        // Version 25 moved this out too.
        metadata = section("_mutable_data + _relocation_size", "_mutable_data + _mutable_data_size")
            .or(section("_data_offset + _metadata_offset", "_size"))?;
    }
    Some(NmethodLayout {
        header_size: tables.size_of("nmethod")?,
        method: field("_method")?,
        compile_id: field("_compile_id")?,
        level: field("_comp_level")?,
        verified_entry: place(tables, "_verified_entry_point")
            .or(place(tables, "_code_offset + _verified_entry_offset"))?,
        entry_index: field("_entry_bci")?,
        osr_entry: field("_osr_entry_point")?,
        deopt_handlers: section("_deopt_handler_begin", "_deopt_mh_handler_begin")
            .or(section("_deopt_handler_offset", "_deopt_mh_handler_offset"))?,
        original_pc_offset: field("_orig_pc_offset")?,
        metadata,
        scopes,
        descriptors,
        descriptor_size: tables.size_of("PcDesc").filter(|size| *size != 0)?,
        descriptor_pc: tables.field("PcDesc::_pc_offset")?,
        descriptor_scope: tables.field("PcDesc::_scope_decode_offset")?,
        encoding,
    })
}

fn method_layout(tables: &Tables, encoding: Encoding) -> Option<MethodLayout> {
    let has_lines = tables.constant("ConstMethodFlags::_misc_has_linenumber_table");
    Some(MethodLayout {
        const_method: tables.field("Method::_constMethod")?,
        const_method_size: tables.size_of("ConstMethod")?,
        total_words: tables.field("ConstMethod::_constMethod_size")?,
        code_size: tables.field("ConstMethod::_code_size")?,
        flags: tables.field("ConstMethod::_flags._flags").or(tables.field("ConstMethod::_flags"))?,
        has_lines: has_lines.or(tables.constant("ConstMethod::_has_linenumber_table"))?.try_into().ok()?,
        name_index: tables.field("ConstMethod::_name_index")?,
        signature_index: tables.field("ConstMethod::_signature_index")?,
        pool: tables.field("ConstMethod::_constants")?,
        pool_size: tables.size_of("ConstantPool")?,
        pool_length: tables.field("ConstantPool::_length")?,
        pool_holder: tables.field("ConstantPool::_pool_holder")?,
        source_file_index: tables.field("ConstantPool::_source_file_name_index")?,
        class_name: tables.field("Klass::_name")?,
        symbol_length: tables.field("Symbol::_length")?,
        symbol_body: tables.field("Symbol::_body")?,
        encoding,
    })
}
