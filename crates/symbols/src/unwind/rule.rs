//! What call frame information says about one address.

use super::arch::{Arch, Register};

/// Where the caller's value of a register is. Offsets count from the frame address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Saved {
    /// Nowhere. For the return address it means that there is no caller.
    Undefined,
    /// In memory, at this offset.
    At(i64),
    /// It is the address at this offset.
    Is(i64),
    /// In another register.
    InRegister(Register),
    /// In memory, at the address that a DWARF expression gives.
    AtExpression(Box<[u8]>),
    /// It is what a DWARF expression gives.
    IsExpression(Box<[u8]>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct SavedRegister {
    pub register: Register,
    pub place: Saved,
}

/// How to find DWARF's canonical frame address: the stack pointer as it was before the call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum FrameAddress {
    Register { base: Register, offset: i64 },
    Expression(Box<[u8]>),
}

/// One row of call frame information.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Row {
    pub frame_address: FrameAddress,
    /// Every other register has the same value in the caller.
    pub saved: Vec<SavedRegister>,
    pub return_register: Register,
}

/// All that an arm64 function must preserve: x19 to x30. x86 has fewer.
const MOST_PLAINLY_SAVED: usize = 12;

/// A row that only has registers saved near the frame address, as nearly all do. Using it follows no pointer.
#[derive(Clone, Copy, Debug)]
pub(super) struct PlainRow {
    /// The frame address is `offset` from this register.
    pub base: Register,
    pub offset: i32,
    /// Where the return address is, from the frame address.
    pub return_at: i16,
    /// A bit for each saved register.
    pub saved: u32,
    /// Where they are, from the lowest number up.
    pub saved_at: [i16; MOST_PLAINLY_SAVED],
}

impl Row {
    /// `None` for a register that the function leaves as it is.
    pub fn place_of(&self, register: Register) -> Option<&Saved> {
        self.saved.iter().find(|saved| saved.register == register).map(|saved| &saved.place)
    }

    fn as_plain(&self) -> Option<PlainRow> {
        let FrameAddress::Register { base, offset } = self.frame_address else { return None };
        let near_offset = |place: &Saved| match place {
            Saved::At(offset) => i16::try_from(*offset).ok(),
            _ => None,
        };
        let mut plain = PlainRow {
            base,
            offset: offset.try_into().ok()?,
            return_at: near_offset(self.place_of(self.return_register)?)?,
            saved: 0,
            saved_at: [0; _],
        };
        let mut by_number: Vec<&SavedRegister> = self.saved.iter().collect();
        by_number.sort_unstable_by_key(|saved| saved.register);
        for (index, saved) in by_number.into_iter().enumerate() {
            *plain.saved_at.get_mut(index)? = near_offset(&saved.place)?;
            plain.saved |= saved.register.bit();
        }
        Some(plain)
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
    /// No call leads to this frame's callee, whose return address was put there to enter this code. That address is
    /// exact.
    pub is_entered_by_return: bool,
    /// No table says so, and what it finds counts only if that follows a call.
    pub is_inferred: bool,
    /// It may be another function's, and counts only if the stack was aligned for the call that it finds. A function
    /// that keeps to the ABI and calls another never passes for one without a frame.
    pub needs_alignment: bool,
    /// The next byte is in another function.
    pub(super) is_at_last_byte: bool,
    /// How many bytes into its function the address is.
    pub function_offset: u32,
}

impl Rule {
    /// The rule of an ordinary function, in the fastest form that can hold the row.
    pub(super) fn new(row: Row) -> Self {
        let form = match row.as_plain() {
            Some(plain) => Form::Plain(plain),
            None => Form::General(Box::new(row)),
        };
        Self {
            form,
            is_signal_frame: false,
            is_entered_by_return: false,
            is_inferred: false,
            needs_alignment: false,
            is_at_last_byte: false,
            function_offset: 0,
        }
    }

    /// The caller's stack pointer, if that is at a distance from a register.
    pub(crate) fn frame_address(&self) -> Option<(u16, i64)> {
        match &self.form {
            Form::Plain(row) => Some((row.base.0.into(), row.offset.into())),
            Form::General(row) => match row.frame_address {
                FrameAddress::Register { base, offset } => Some((base.0.into(), offset)),
                FrameAddress::Expression(_) => None,
            },
        }
    }

    /// Whether it says that there is no caller.
    pub fn is_root(&self) -> bool {
        matches!(&self.form, Form::General(row) if row.place_of(row.return_register) == Some(&Saved::Undefined))
    }

    /// Whether the return address is still in the register that the call put it in.
    pub fn returns_by_register(&self) -> bool {
        self.return_register().is_some()
    }

    /// DWARF's number for that register, if the return address is still in it.
    pub fn return_register(&self) -> Option<u8> {
        let Form::General(row) = &self.form else { return None };
        row.place_of(row.return_register).is_none().then_some(row.return_register.0)
    }

    /// DWARF's number for the register that the frame is found by, unless that is the stack pointer.
    pub fn base(&self, arch: &Arch) -> Option<u8> {
        let base = match &self.form {
            Form::Plain(row) => row.base,
            Form::General(row) => match &row.frame_address {
                FrameAddress::Register { base, .. } => *base,
                // Those of compilers begin by reading it.
                FrameAddress::Expression(code) => {
                    Register::from_dwarf(gimli::Register(code.first()?.checked_sub(gimli::DW_OP_breg0.0)?.into()))?
                }
            },
        };
        (base != arch.stack_pointer).then_some(base.0)
    }

    /// Whether the function has put anything on the stack here.
    pub(super) fn has_frame(&self, arch: &Arch) -> bool {
        match &self.form {
            Form::Plain(row) => row.base != arch.stack_pointer || i64::from(row.offset) > arch.word_size.cast_signed(),
            Form::General(_) => self.base(arch).is_some(),
        }
    }

    /// Whether the function has a frame in the chain of frame pointers here.
    pub fn has_frame_pointer(&self, arch: &Arch) -> bool {
        // On arm64 compilers keep the chain, but describe frames by the stack pointer.
        self.is_based_on(arch.frame_pointer) || (arch.has_link_register && self.saves(arch.frame_pointer))
    }

    fn is_based_on(&self, register: Register) -> bool {
        match &self.form {
            Form::Plain(row) => row.base == register,
            Form::General(row) => matches!(row.frame_address, FrameAddress::Register { base, .. } if base == register),
        }
    }

    fn saves(&self, register: Register) -> bool {
        match &self.form {
            Form::Plain(row) => row.saved & register.bit() != 0,
            Form::General(row) => row.place_of(register).is_some(),
        }
    }
}
