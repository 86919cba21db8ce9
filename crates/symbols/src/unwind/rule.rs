//! What call frame information says about one address.

use super::{ARM64, Arch, X86, X86_64};
use crate::elf::{Elf, InstructionSet};

/// Where a value is, relative to the canonical frame address: the stack pointer before the call.
#[derive(Clone, Debug)]
pub(super) enum Saved {
    Undefined,
    At(i64),
    Is(i64),
    InRegister(u8),
    AtExpression(Box<[u8]>),
    IsExpression(Box<[u8]>),
}

#[derive(Clone, Debug)]
pub(super) enum FrameAddress {
    Register(u8, i64),
    Expression(Box<[u8]>),
}

/// One row of call frame information.
#[derive(Clone, Debug)]
pub(super) struct Row {
    pub frame_address: FrameAddress,
    pub saved: Vec<(u8, Saved)>,
    pub return_register: u8,
}

/// A row that only has registers saved near the frame address, as nearly all do. It needs no memory but its own.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PlainRow {
    pub base: u8,
    pub offset: i32,
    pub return_at: i16,
    /// A bit for each saved register, and where they are, from the lowest number up.
    pub saved: u32,
    pub saved_at: [i16; 12],
}

impl Row {
    fn as_plain(&self) -> Option<PlainRow> {
        let FrameAddress::Register(base, offset) = self.frame_address else { return None };
        let (mut plain, mut return_at) =
            (PlainRow { base, offset: offset.try_into().ok()?, ..PlainRow::default() }, None);
        let mut saved: Vec<_> = self.saved.iter().collect();
        saved.sort_unstable_by_key(|(register, _)| *register);
        for (register, saved) in saved {
            let Saved::At(offset) = *saved else { return None };
            let offset = offset.try_into().ok()?;
            *plain.saved_at.get_mut(plain.saved.count_ones() as usize)? = offset;
            plain.saved |= 1 << register;
            return_at = return_at.or((*register == self.return_register).then_some(offset));
        }
        Some(PlainRow { return_at: return_at?, ..plain })
    }
}

#[derive(Clone, Debug)]
pub(super) enum Form {
    Plain(PlainRow),
    General(Box<Row>),
}

/// How to get to the caller from one address, compiled so that it can be cached.
#[derive(Clone, Debug)]
pub struct Rule {
    pub(super) form: Form,
    /// The "caller" was interrupted, so its address is exact rather than one to return to.
    pub is_signal_frame: bool,
    /// How far into its function the address is.
    pub function_offset: u32,
}

impl Rule {
    pub(super) fn new(row: Row, is_signal_frame: bool, function_offset: u32) -> Self {
        let form = row.as_plain().map_or_else(|| Form::General(Box::new(row)), Form::Plain);
        Self { form, is_signal_frame, function_offset }
    }

    /// Whether the function has a frame in the chain of frame pointers here.
    pub fn has_frame_pointer(&self, arch: &Arch) -> bool {
        let pointer = arch.frame_pointer;
        let (is_base, is_saved) = match &self.form {
            Form::Plain(row) => (row.base == pointer, row.saved >> pointer & 1 == 1),
            Form::General(row) => (
                matches!(row.frame_address, FrameAddress::Register(base, _) if base == pointer),
                row.saved.iter().any(|(register, _)| *register == pointer),
            ),
        };
        // On arm64 compilers keep the chain, but describe frames by the stack pointer.
        is_base || (is_saved && arch.link_register.is_some())
    }

    /// Rules for the code that toolchains leave without call frame information.
    pub(crate) fn by_convention(elf: &Elf, address: u64) -> Option<Self> {
        const ENTRY_CODE_SIZE: u64 = 0x60;
        let (arch, return_register) = match elf.instruction_set {
            InstructionSet::X86_64 => (&X86_64, 16),
            InstructionSet::X86 => (&X86, 8),
            InstructionSet::Arm64 => (&ARM64, 30),
            _ => return None,
        };
        let rule = |pushed, saved| {
            let frame_address = FrameAddress::Register(arch.stack_pointer, pushed);
            Some(Self::new(Row { frame_address, saved, return_register }, false, 0))
        };
        let starts_section = |name| elf.section(name).is_some_and(|section| section.address == address);
        if elf.entry != 0 && address.wrapping_sub(elf.entry) < ENTRY_CODE_SIZE {
            rule(0, vec![(return_register, Saved::Undefined)])
        } else if !elf.plt_sections().any(|plt| plt.addresses().contains(&address))
            && ![".init", ".fini"].into_iter().any(starts_section)
        {
            None
        } else if arch.link_register.is_some() {
            rule(0, Vec::new())
        } else {
            rule(arch.word_size as i64, vec![(return_register, Saved::At(-(arch.word_size as i64)))])
        }
    }
}
