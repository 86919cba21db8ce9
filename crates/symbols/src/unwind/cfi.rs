//! Finds an address's row in `.eh_frame` or `.debug_frame`, and compiles it to a [`Rule`].

use super::{FrameAddress, REGISTER_COUNT, Row, Rule, Saved};
use crate::elf::{Elf, InstructionSet};
use crate::mapped::Bytes;
use gimli::{BaseAddresses, CfaRule, RegisterRule, RunTimeEndian, UnwindSection};
use std::sync::OnceLock;

type Slice<'a> = gimli::EndianSlice<'a, RunTimeEndian>;

pub struct CallFrames {
    section: Bytes,
    is_eh_frame: bool,
    endian: RunTimeEndian,
    address_size: u8,
    vendor: gimli::Vendor,
    bases: BaseAddresses,
    /// The linker's search table.
    linked_index: Option<Bytes>,
    /// Ours, where the linker made none: each description's first address and its offset.
    own_index: OnceLock<Vec<(u64, usize)>>,
}

impl CallFrames {
    fn new(elf: &Elf, section: Bytes, is_eh_frame: bool) -> Self {
        Self {
            section,
            is_eh_frame,
            endian: elf.gimli_endian(),
            address_size: if elf.is_64 { 8 } else { 4 },
            vendor: if elf.instruction_set == InstructionSet::Arm64 {
                gimli::Vendor::AArch64
            } else {
                gimli::Vendor::Default
            },
            bases: BaseAddresses::default(),
            linked_index: None,
            own_index: OnceLock::new(),
        }
    }

    pub fn from_debug_frame(elf: &Elf) -> Option<Self> {
        Some(Self::new(elf, elf.section_bytes(".debug_frame")?, false))
    }

    pub fn from_eh_frame(elf: &Elf) -> Option<Self> {
        let mut frames = Self::new(elf, Bytes::default(), true);
        if let Some((address, index)) = &elf.unwind_index {
            frames.bases = frames.bases.set_eh_frame_hdr(*address);
            frames.linked_index = Some(index.clone());
        }
        let address = match elf.section(".eh_frame") {
            Some(section) => section.address,
            None => frames.parse_linked_index()?.eh_frame_ptr().direct().ok()?,
        };
        frames.section = elf.section_bytes(".eh_frame").or_else(|| elf.bytes_from(oxperf_base::Address(address)))?;
        frames.bases = frames.bases.set_eh_frame(address).set_text(elf.section(".text").map_or(0, |text| text.address));
        Some(frames)
    }

    fn parse_linked_index(&self) -> Option<gimli::ParsedEhFrameHdr<Slice<'_>>> {
        gimli::EhFrameHdr::new(self.linked_index.as_ref()?, self.endian).parse(&self.bases, self.address_size).ok()
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        if !self.is_eh_frame {
            let mut section = gimli::DebugFrame::new(&self.section, self.endian);
            section.set_address_size(self.address_size);
            section.set_vendor(self.vendor);
            return self.compile(&section, self.search_own_index(&section, address)?, address);
        }
        let mut section = gimli::EhFrame::new(&self.section, self.endian);
        section.set_address_size(self.address_size);
        section.set_vendor(self.vendor);
        let index = self.parse_linked_index();
        let offset = match index.as_ref().and_then(|index| index.table()) {
            Some(table) => table.pointer_to_offset(table.lookup(address, &self.bases).ok()?).ok()?.0,
            None => self.search_own_index(&section, address)?,
        };
        self.compile(&section, offset, address)
    }

    fn search_own_index<'a, S: UnwindSection<Slice<'a>>>(&self, section: &S, address: u64) -> Option<usize> {
        let index = self.own_index.get_or_init(|| {
            let (mut entries, mut index) = (section.entries(&self.bases), Vec::new());
            while let Ok(Some(entry)) = entries.next() {
                if let gimli::CieOrFde::Fde(partial) = entry
                    && let Ok(description) = partial.parse(S::cie_from_offset)
                {
                    index.push((description.initial_address(), description.offset()));
                }
            }
            index.sort_unstable();
            index
        });
        Some(index[..index.partition_point(|(start, _)| *start <= address)].last()?.1)
    }

    fn compile<'a, S: UnwindSection<Slice<'a>>>(&self, section: &S, offset: usize, address: u64) -> Option<Rule> {
        let description = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        if !description.contains(address) {
            return None;
        }
        let mut context = gimli::UnwindContext::new();
        let row = description.unwind_info_for_address(section, &self.bases, &mut context, address).ok()?;
        let number = |register: gimli::Register| {
            u8::try_from(register.0).ok().filter(|number| usize::from(*number) < REGISTER_COUNT)
        };
        let code =
            |expression: &gimli::UnwindExpression<usize>| Some(Box::from(expression.get(section).ok()?.0.slice()));
        let frame_address = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => FrameAddress::Register(number(*register)?, *offset),
            CfaRule::Expression(expression) => FrameAddress::Expression(code(expression)?),
        };
        let saved = row.registers().filter_map(|(register, rule)| {
            let saved = match rule {
                RegisterRule::SameValue => return None,
                RegisterRule::Offset(offset) => Saved::At(*offset),
                RegisterRule::ValOffset(offset) => Saved::Is(*offset),
                RegisterRule::Register(other) => number(*other).map_or(Saved::Undefined, Saved::InRegister),
                RegisterRule::Expression(expression) => Saved::AtExpression(code(expression)?),
                RegisterRule::ValExpression(expression) => Saved::IsExpression(code(expression)?),
                _ => Saved::Undefined,
            };
            Some((number(*register)?, saved))
        });
        let return_register = number(description.cie().return_address_register())?;
        let function_offset = address.wrapping_sub(description.initial_address()) as u32;
        let row = Row { frame_address, saved: saved.collect(), return_register };
        Some(Rule::new(row, description.is_signal_trampoline(), function_offset))
    }
}
