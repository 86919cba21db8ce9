//! Finds an address's row in `.eh_frame` or `.debug_frame`, and compiles it to a [`Rule`].

use super::arch::{Arch, Register};
use super::rule::{FrameAddress, Row, Rule, Saved, SavedRegister};
use crate::elf::{Elf, InstructionSet};
use crate::mapped::Bytes;
use gimli::{BaseAddresses, CfaRule, RegisterRule, RunTimeEndian, UnwindSection};
use oxperf_base::Address;
use std::ops::Range;
use std::sync::OnceLock;

type Slice<'a> = gimli::EndianSlice<'a, RunTimeEndian>;
type Description<'a> = gimli::FrameDescriptionEntry<Slice<'a>>;

#[derive(Clone, Copy)]
enum SectionFormat {
    EhFrame,
    DebugFrame,
}

/// Where the description of one function is.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct IndexEntry {
    function: Address,
    /// From the start of the section.
    description: usize,
}

/// One section of call frame information.
pub(crate) struct CallFrames {
    section: Bytes,
    format: SectionFormat,
    endian: RunTimeEndian,
    address_size: u8,
    vendor: gimli::Vendor,
    /// What the section's relative pointers count from.
    bases: BaseAddresses,
    /// The linker's search table, `.eh_frame_hdr`.
    linked_index: Option<Bytes>,
    /// Built by reading the whole section, where the linker made no table. Sorted.
    scanned_index: OnceLock<Vec<IndexEntry>>,
}

fn vendor_of(instruction_set: InstructionSet) -> gimli::Vendor {
    if instruction_set == InstructionSet::Arm64 { gimli::Vendor::AArch64 } else { gimli::Vendor::Default }
}

impl CallFrames {
    fn new(elf: &Elf, section: Bytes, format: SectionFormat) -> Self {
        Self {
            section,
            format,
            endian: elf.gimli_endian(),
            address_size: if elf.is_64_bit { 8 } else { 4 },
            vendor: vendor_of(elf.instruction_set),
            bases: BaseAddresses::default(),
            linked_index: None,
            scanned_index: OnceLock::new(),
        }
    }

    pub fn from_debug_frame(elf: &Elf) -> Option<Self> {
        Some(Self::new(elf, elf.section_bytes(".debug_frame")?, SectionFormat::DebugFrame))
    }

    pub fn from_eh_frame(elf: &Elf) -> Option<Self> {
        let mut frames = Self::new(elf, Bytes::default(), SectionFormat::EhFrame);
        if let Some(index) = &elf.unwind_index {
            frames.bases = frames.bases.set_eh_frame_hdr(index.address.0);
            frames.linked_index = Some(index.bytes.clone());
        }
        let address = match elf.section(".eh_frame") {
            Some(section) => section.address,
            // In a file without section headers, only the linker's table says where the section is.
            None => Address(frames.parse_linked_index()?.eh_frame_ptr().direct().ok()?),
        };
        let text_address = elf.section(".text").map(|text| text.address).unwrap_or_default();
        frames.section = elf.section_bytes(".eh_frame").or_else(|| elf.bytes_from(address))?;
        frames.bases = frames.bases.set_eh_frame(address.0).set_text(text_address.0);
        Some(frames)
    }

    /// For a section that a JIT compiler has made for one function. Compilers differ in where they say that it starts,
    /// and some are wrong about its frame, so what the rule finds has to be checked.
    pub fn rule_of_only_function(bytes: &[u8], instruction_set: InstructionSet, offset: u64) -> Option<Rule> {
        /// Any will do that leaves room for the function before it.
        const SECTION_ADDRESS: u64 = 1 << 40;
        let frames = Self {
            section: bytes.to_vec().into(),
            format: SectionFormat::EhFrame,
            endian: RunTimeEndian::Little,
            address_size: 8,
            vendor: vendor_of(instruction_set),
            bases: BaseAddresses::default().set_eh_frame(SECTION_ADDRESS),
            linked_index: None,
            scanned_index: OnceLock::new(),
        };
        let start = frames.scan(&frames.eh_frame()).first()?.function;
        Some(Rule { is_inferred: true, ..frames.rule(start.plus(offset))? })
    }

    /// `None` if no function covers the address, or its description is damaged.
    pub fn rule(&self, address: Address) -> Option<Rule> {
        match self.format {
            SectionFormat::DebugFrame => self.rule_in(&self.debug_frame(), address),
            SectionFormat::EhFrame => self.rule_in(&self.eh_frame(), address),
        }
    }

    /// The addresses of the function around one.
    pub fn function(&self, address: Address) -> Option<Range<Address>> {
        let description = match self.format {
            SectionFormat::DebugFrame => self.description(&self.debug_frame(), address),
            SectionFormat::EhFrame => self.description(&self.eh_frame(), address),
        }?;
        Some(Address(description.initial_address())..Address(description.end_address()))
    }

    /// Whether the function around an address makes a frame in the chain of frame pointers, there or elsewhere.
    pub fn keeps_frame_pointer(&self, address: Address, arch: &Arch) -> Option<bool> {
        match self.format {
            SectionFormat::DebugFrame => self.keeps_frame_pointer_in(&self.debug_frame(), address, arch),
            SectionFormat::EhFrame => self.keeps_frame_pointer_in(&self.eh_frame(), address, arch),
        }
    }

    /// Whether the function around an address puts anything on the stack, there or elsewhere. Only for `.debug_frame`.
    pub fn has_frame(&self, address: Address, arch: &Arch) -> Option<bool> {
        let section = self.debug_frame();
        let left_by_call = if arch.has_link_register { 0 } else { arch.word_size.cast_signed() };
        let mut context = gimli::UnwindContext::new();
        let mut rows = self.description(&section, address)?.rows(&section, &self.bases, &mut context).ok()?;
        while let Some(row) = rows.next_row().ok()? {
            if !matches!(row.cfa(), CfaRule::RegisterAndOffset { offset, .. } if *offset == left_by_call) {
                return Some(true);
            }
        }
        Some(false)
    }

    fn debug_frame(&self) -> gimli::DebugFrame<Slice<'_>> {
        let mut section = gimli::DebugFrame::new(&self.section, self.endian);
        section.set_address_size(self.address_size);
        section.set_vendor(self.vendor);
        section
    }

    fn eh_frame(&self) -> gimli::EhFrame<Slice<'_>> {
        let mut section = gimli::EhFrame::new(&self.section, self.endian);
        section.set_address_size(self.address_size);
        section.set_vendor(self.vendor);
        section
    }

    fn description<'a, S: UnwindSection<Slice<'a>>>(&self, section: &S, address: Address) -> Option<Description<'a>> {
        let offset = self.nearest_description(section, address)?;
        let description = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        description.contains(address.0).then_some(description)
    }

    fn rule_in<'a, S: UnwindSection<Slice<'a>>>(&self, section: &S, address: Address) -> Option<Rule> {
        let description = self.description(section, address)?;
        let mut context = gimli::UnwindContext::new();
        let row = description.unwind_info_for_address(section, &self.bases, &mut context, address.0).ok()?;
        let row = convert_row(section, row, description.cie().return_address_register())?;
        Some(Rule {
            is_signal_frame: description.is_signal_trampoline(),
            is_at_last_byte: address.plus(1).0 == description.end_address(),
            function_offset: address.bytes_from(Address(description.initial_address())) as u32,
            ..Rule::new(row)
        })
    }

    fn keeps_frame_pointer_in<'a, S: UnwindSection<Slice<'a>>>(
        &self,
        section: &S,
        address: Address,
        arch: &Arch,
    ) -> Option<bool> {
        let description = self.description(section, address)?;
        // The kernel leaves the register as it was, so the chain goes through a signal's frame.
        if description.is_signal_trampoline() {
            return Some(true);
        }
        let frame_pointer = gimli::Register(arch.frame_pointer.0.into());
        let mut context = gimli::UnwindContext::new();
        let mut rows = description.rows(section, &self.bases, &mut context).ok()?;
        while let Some(row) = rows.next_row().ok()? {
            let is_based_on_it =
                matches!(row.cfa(), CfaRule::RegisterAndOffset { register, .. } if *register == frame_pointer);
            // A function that realigns its stack describes the saved one by an expression.
            let is_in_chain = |(register, rule): &(gimli::Register, RegisterRule<usize>)| {
                *register == frame_pointer && (arch.has_link_register || matches!(rule, RegisterRule::Expression(_)))
            };
            if is_based_on_it || row.registers().any(is_in_chain) {
                return Some(true);
            }
        }
        Some(false)
    }

    /// The offset in the section of the only description that can cover an address.
    fn nearest_description<'a, S: UnwindSection<Slice<'a>>>(&self, section: &S, address: Address) -> Option<usize> {
        if let Some(index) = self.parse_linked_index()
            && let Some(table) = index.table()
        {
            let pointer = table.lookup(address.0, &self.bases).ok()?;
            let gimli::EhFrameOffset(offset) = table.pointer_to_offset(pointer).ok()?;
            return Some(offset);
        }
        let index = self.scanned_index.get_or_init(|| self.scan(section));
        let after = index.partition_point(|entry| entry.function <= address);
        Some(index[..after].last()?.description)
    }

    fn parse_linked_index(&self) -> Option<gimli::ParsedEhFrameHdr<Slice<'_>>> {
        gimli::EhFrameHdr::new(self.linked_index.as_ref()?, self.endian).parse(&self.bases, self.address_size).ok()
    }

    fn scan<'a, S: UnwindSection<Slice<'a>>>(&self, section: &S) -> Vec<IndexEntry> {
        let mut index = Vec::new();
        let mut entries = section.entries(&self.bases);
        while let Ok(Some(entry)) = entries.next() {
            if let gimli::CieOrFde::Fde(partial) = entry
                && let Ok(parsed) = partial.parse(S::cie_from_offset)
                && parsed.len() > 0
            {
                index.push(IndexEntry { function: Address(parsed.initial_address()), description: parsed.offset() });
            }
        }
        index.sort_unstable();
        index
    }
}

/// Copies a row out of its section, with only the general registers.
fn convert_row<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    row: &gimli::UnwindTableRow<usize>,
    return_register: gimli::Register,
) -> Option<Row> {
    let frame_address = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            FrameAddress::Register { base: Register::from_dwarf(*register)?, offset: *offset }
        }
        CfaRule::Expression(expression) => FrameAddress::Expression(copy_expression(section, expression)?),
    };
    let mut saved = Vec::new();
    for (register, rule) in row.registers() {
        if let Some(register) = Register::from_dwarf(*register)
            && let Some(place) = convert_place(section, rule)
        {
            saved.push(SavedRegister { register, place });
        }
    }
    Some(Row { frame_address, saved, return_register: Register::from_dwarf(return_register)? })
}

/// `None` for a register that keeps its value.
fn convert_place<'a, S: UnwindSection<Slice<'a>>>(section: &S, rule: &RegisterRule<usize>) -> Option<Saved> {
    Some(match rule {
        RegisterRule::SameValue => return None,
        RegisterRule::Offset(offset) => Saved::At(*offset),
        RegisterRule::ValOffset(offset) => Saved::Is(*offset),
        RegisterRule::Register(other) => Register::from_dwarf(*other).map_or(Saved::Undefined, Saved::InRegister),
        RegisterRule::Expression(expression) => Saved::AtExpression(copy_expression(section, expression)?),
        RegisterRule::ValExpression(expression) => Saved::IsExpression(copy_expression(section, expression)?),
        _ => Saved::Undefined,
    })
}

fn copy_expression<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    expression: &gimli::UnwindExpression<usize>,
) -> Option<Box<[u8]>> {
    let gimli::Expression(code) = expression.get(section).ok()?;
    Some(code.slice().into())
}
