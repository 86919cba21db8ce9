//! Where V8 keeps what: from the constants that it exports for debuggers, and by its version for what they leave out.
//!
//! Offsets count from the first byte of an object, which is one before what a pointer to it says.

use crate::{Image, Memory, Unreadable};

pub const BYTECODE_SIZES: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";

/// The major and minor versions whose layouts have been checked: those of Node 18, 20, 22, 24, 25 and 26.
const KNOWN_VERSIONS: [(u32, u32); 6] = [(10, 2), (11, 3), (12, 4), (13, 6), (14, 1), (14, 6)];

/// The numbers by which a map says what its objects are.
pub struct Types {
    pub byte_array: u16,
    pub bytecode: u16,
    pub code: u16,
    pub debug_info: u16,
    /// What holds the instructions. Before V8 11 that is the `Code` itself.
    pub instruction_stream: u16,
    pub interpreter_data: u16,
    pub scope_info: u16,
    pub script: u16,
    pub shared: u16,
    pub shared_wrapper: Option<u16>,
    pub trusted_byte_array: Option<u16>,
    pub weak_list: u16,
}

/// The fields of a `Code`.
pub struct CodeLayout {
    /// Its deoptimization data, or the bytecode that baseline code was made from.
    pub origin: usize,
    /// Its source positions, or for baseline code the offsets of the bytecodes.
    pub positions: usize,
    pub flags: usize,
    pub instruction_size: usize,
    /// The bytes of an instruction stream before its instructions.
    pub stream_header: usize,
    /// The optimising compilers have the kinds above this one.
    pub baseline_kind: u32,
    pub regexp_kind: u32,
    /// Indices into deoptimization data.
    pub literals_index: usize,
    pub shared_index: usize,
    pub inlinings_index: usize,
}

/// All that differs between versions.
pub struct Layout {
    pub types: Types,
    pub code: CodeLayout,
    pub closure_shared: usize,
    pub closure_context: usize,
    pub shared_scope: usize,
    pub shared_script: usize,
    pub bytecode_positions: usize,
    pub bytecode_header: usize,
    /// The slots of a `ScopeInfo` after its map that are always there. With 5, its start and end are among them.
    pub scope_fixed_slots: usize,
    /// The type of a module's scope, where that has one more slot before the names and the start depends on it.
    pub module_scope_with_count: Option<usize>,
    /// Whether the steps of a table of source positions have two flags in their low bits, rather than one as a sign.
    pub has_position_flags: bool,
    /// DWARF's numbers for the registers in which the interpreter has its bytecode, and its place in it.
    pub bytecode_register: u8,
    pub bytecode_offset_register: u8,
    /// The size of each bytecode, for each of the three widths of operands. Empty if the file is stripped of it.
    pub bytecode_sizes: Vec<u8>,
}

impl Layout {
    pub fn read(image: &Image, memory: &dyn Memory) -> Result<Self, Unreadable> {
        let version_part = |name| {
            let address = image.address_of(name).ok_or_else(|| Unreadable::UnknownVersion("V8".into()))?;
            memory.u32(address).ok_or(Unreadable::NotYet)
        };
        let major = version_part("_ZN2v88internal7Version6major_E")?;
        let minor = version_part("_ZN2v88internal7Version6minor_E")?;
        // A library's data is mapped after its code, so what lies there at first is some other part of the file.
        let constants = Constants { image, memory };
        if constants.get("SystemPointerSize") != Some(8) {
            return Err(Unreadable::NotYet);
        }
        let has_whole_pointers = constants.get("TaggedSize") == Some(8) && constants.get("SmiShiftSize") == Some(31);
        if has_whole_pointers
            && KNOWN_VERSIONS.contains(&(major, minor))
            && cfg!(any(target_arch = "x86_64", target_arch = "aarch64"))
            && let Some(layout) = constants.layout(major)
        {
            return Ok(layout);
        }
        Err(Unreadable::UnknownVersion(format!("V8 {major}.{minor}")))
    }
}

struct Constants<'a> {
    image: &'a Image,
    memory: &'a dyn Memory,
}

impl Constants<'_> {
    /// All that are used are small, so no sum of them overflows.
    fn get(&self, name: &str) -> Option<u16> {
        self.memory.u32(self.image.address_of(&format!("v8dbg_{name}"))?)?.try_into().ok()
    }

    /// The constant by whichever of its names this version has.
    fn any(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.get(name)).map(usize::from)
    }

    fn layout(&self, major: u32) -> Option<Layout> {
        let sizes = self.image.range_of(BYTECODE_SIZES);
        let sizes = sizes.and_then(|range| self.memory.bytes(range.start, range.end.bytes_from(range.start) as usize));
        Some(Layout {
            types: self.types()?,
            code: self.code(major)?,
            closure_shared: self.any(&["class_JSFunction__shared__SharedFunctionInfo"])?,
            closure_context: self.any(&["class_JSFunction__context__Context"])?,
            shared_scope: self.any(&[
                "class_SharedFunctionInfo__name_or_scope_info__Object",
                "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_",
                "class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_",
            ])?,
            shared_script: self.any(&[
                "class_SharedFunctionInfo__script_or_debug_info__HeapObject",
                "class_SharedFunctionInfo__script__Tagged_HeapObject_",
            ])?,
            bytecode_positions: if major < 12 { 32 } else { 24 },
            bytecode_header: self.any(&["class_BytecodeArray__data__uintptr_t"])?,
            scope_fixed_slots: self.any(&["scopeinfo_idx_first_vars"])?,
            module_scope_with_count: (major == 12).then_some(3),
            has_position_flags: major >= 14,
            bytecode_register: self.get("InterpreterBytecodeArrayRegister")?.try_into().ok()?,
            bytecode_offset_register: self.get("InterpreterBytecodeOffsetRegister")?.try_into().ok()?,
            bytecode_sizes: sizes.unwrap_or_default(),
        })
    }

    fn types(&self) -> Option<Types> {
        let code = self.get("type_Code__CODE_TYPE")?;
        Some(Types {
            byte_array: self.get("type_ByteArray__BYTE_ARRAY_TYPE")?,
            bytecode: self.get("type_BytecodeArray__BYTECODE_ARRAY_TYPE")?,
            code,
            debug_info: self.get("type_DebugInfo__DEBUG_INFO_TYPE")?,
            instruction_stream: self.get("type_InstructionStream__INSTRUCTION_STREAM_TYPE").unwrap_or(code),
            interpreter_data: self.get("type_InterpreterData__INTERPRETER_DATA_TYPE")?,
            scope_info: self.get("type_ScopeInfo__SCOPE_INFO_TYPE")?,
            script: self.get("type_Script__SCRIPT_TYPE")?,
            shared: self.get("type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE")?,
            shared_wrapper: self.get("type_SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER_TYPE"),
            trusted_byte_array: self.get("type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE"),
            weak_list: self.get("type_WeakArrayList__WEAK_ARRAY_LIST_TYPE")?,
        })
    }

    fn code(&self, major: u32) -> Option<CodeLayout> {
        // What has a default here is missing only from the constants of V8 10 or 11.
        let shared_index =
            ["DeoptimizationDataSharedFunctionInfoIndex", "DeoptimizationDataWrappedSharedFunctionInfoIndex"];
        let baseline_kind = u32::from(self.get("CodeKindBaseline")?);
        Some(CodeLayout {
            origin: if major < 12 { 16 } else { 8 },
            positions: if major < 12 { 24 } else { 16 },
            flags: self.any(&["class_Code__flags__uint32_t"]).unwrap_or(48),
            instruction_size: self.any(&["class_Code__instruction_size__int"]).unwrap_or(56),
            stream_header: self.any(&[
                "class_InstructionStream__instruction_start__uintptr_t",
                "class_Code__instruction_start__uintptr_t",
            ])?,
            baseline_kind,
            // V8 14 has put one more kind before both.
            regexp_kind: if major >= 14 && baseline_kind == 11 { 4 } else { 3 },
            literals_index: self.any(&["DeoptimizationDataLiteralArrayIndex"]).unwrap_or(2),
            shared_index: self.any(&shared_index).unwrap_or(6),
            inlinings_index: self.any(&["DeoptimizationDataInliningPositionsIndex"]).unwrap_or(7),
        })
    }
}
