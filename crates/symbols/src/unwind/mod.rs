//! Steps from a frame to its caller's, by call frame information or by frame pointer.

mod cfi;
mod expression;
mod rule;

pub(crate) use cfi::CallFrames;

use oxperf_base::Address;
pub use rule::Rule;
use rule::{Form, FrameAddress, PlainRow, Row, Saved};

/// The general registers of every architecture that we unwind, in DWARF's numbering.
const REGISTER_COUNT: usize = 32;

#[derive(Debug)]
pub struct Arch {
    word_size: u64,
    stack_pointer: u8,
    frame_pointer: u8,
    /// The register that holds the return address on entry, where it is not pushed.
    link_register: Option<u8>,
    /// Takes the pointer authentication code out of a return address.
    address_mask: u64,
    /// The kernel's number for each DWARF register, and for the instruction pointer.
    kernel_numbers: &'static [u8],
    kernel_ip: u8,
}

pub const X86_64: Arch = Arch {
    word_size: 8,
    stack_pointer: 7,
    frame_pointer: 6,
    link_register: None,
    address_mask: u64::MAX,
    kernel_numbers: &[0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8],
    kernel_ip: 8,
};

pub const X86: Arch = Arch {
    word_size: 4,
    stack_pointer: 4,
    frame_pointer: 5,
    link_register: None,
    address_mask: 0xffff_ffff,
    kernel_numbers: &[0, 2, 3, 1, 7, 6, 4, 5, 8],
    kernel_ip: 8,
};

#[rustfmt::skip]
pub const ARM64: Arch = Arch {
    word_size: 8,
    stack_pointer: 31,
    frame_pointer: 29,
    link_register: Some(30),
    address_mask: (1 << 48) - 1,
    kernel_numbers: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31,
    ],
    kernel_ip: 32,
};

/// Why there is no caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    /// This is the thread's first frame.
    Root,
    /// The caller's frame lies beyond the snapshot.
    Cut,
    /// Nothing says where the caller is, or what says so is wrong.
    Broken,
}

/// A walk up a snapshot of a stack.
#[derive(Clone)]
pub struct Walker<'a> {
    arch: &'static Arch,
    stack: &'a [u8],
    stack_start: u64,
    registers: [u64; REGISTER_COUNT],
    /// A bit for each register whose value is known.
    known: u32,
    pub ip: Address,
}

impl<'a> Walker<'a> {
    /// `register` gives a sampled register by the kernel's number for it.
    pub fn new(arch: &'static Arch, register: impl Fn(u8) -> Option<u64>, stack: &'a [u8]) -> Option<Self> {
        let mut walker =
            Self { arch, stack, stack_start: 0, registers: [0; _], known: 0, ip: Address(register(arch.kernel_ip)?) };
        for (number, kernel_number) in (0..).zip(arch.kernel_numbers) {
            walker.set(number, register(*kernel_number));
        }
        walker.stack_start = walker.get(arch.stack_pointer).ok()?;
        Some(walker)
    }

    pub fn stack_pointer(&self) -> Address {
        Address(self.registers[usize::from(self.arch.stack_pointer)])
    }

    pub fn frame_pointer(&self) -> Option<Address> {
        self.get(self.arch.frame_pointer).ok().map(Address)
    }

    #[inline]
    fn get(&self, register: u8) -> Result<u64, End> {
        let value = self.registers.get(usize::from(register)).ok_or(End::Broken)?;
        if self.known >> register & 1 == 1 { Ok(*value) } else { Err(End::Broken) }
    }

    #[inline]
    fn set(&mut self, register: u8, value: Option<u64>) {
        self.registers[usize::from(register)] = value.unwrap_or(0);
        self.known = self.known & !(1 << register) | u32::from(value.is_some()) << register;
    }

    /// A word of the snapshot.
    #[inline]
    fn read(&self, address: u64) -> Result<u64, End> {
        let offset = address.checked_sub(self.stack_start).ok_or(End::Broken)?;
        let rest = usize::try_from(offset).ok().and_then(|offset| self.stack.get(offset..)).ok_or(End::Cut)?;
        let word = match self.arch.word_size {
            8 => rest.first_chunk().copied().map(u64::from_le_bytes),
            _ => rest.first_chunk().copied().map(u32::from_le_bytes).map(u64::from),
        };
        word.ok_or(End::Cut)
    }

    fn recover(&self, saved: &Saved, frame_address: u64) -> Result<u64, End> {
        match saved {
            Saved::Undefined => Err(End::Root),
            Saved::At(offset) => self.read(frame_address.wrapping_add_signed(*offset)),
            Saved::Is(offset) => Ok(frame_address.wrapping_add_signed(*offset)),
            Saved::InRegister(register) => self.get(*register),
            Saved::AtExpression(code) => self.read(self.evaluate(code, Some(frame_address))?),
            Saved::IsExpression(code) => self.evaluate(code, Some(frame_address)),
        }
    }

    #[inline]
    pub fn step(&mut self, rule: &Rule) -> Result<(), End> {
        match &rule.form {
            Form::Plain(row) => self.step_plainly(row, rule.is_signal_frame),
            Form::General(row) => self.step_generally(row, rule.is_signal_frame),
        }?;
        if self.ip.0 == 0 { Err(End::Root) } else { Ok(()) }
    }

    /// Moves the stack and instruction pointers to the caller's, if those are plausible.
    #[inline]
    fn enter_caller(&mut self, frame_address: u64, return_address: u64, is_signal_frame: bool) -> Result<(), End> {
        let (ip, own) = (return_address & self.arch.address_mask, self.stack_pointer().0);
        // A handler may run on a stack of its own; every other caller's frame lies further up.
        if !is_signal_frame && (frame_address < own || (frame_address, ip) == (own, self.ip.0)) {
            return Err(End::Broken);
        }
        self.set(self.arch.stack_pointer, Some(frame_address));
        self.ip.0 = ip;
        Ok(())
    }

    #[inline]
    fn restore(&mut self, register: u8, address: u64) {
        // Below the stack pointer an epilogue has already popped it, and compilers do not say so.
        if address >= self.stack_start {
            self.set(register, self.read(address).ok());
        }
    }

    #[inline]
    fn step_plainly(&mut self, row: &PlainRow, is_signal_frame: bool) -> Result<(), End> {
        let frame_address = self.get(row.base)?.wrapping_add_signed(row.offset.into());
        let at = |offset: i16| frame_address.wrapping_add_signed(offset.into());
        self.enter_caller(frame_address, self.read(at(row.return_at))?, is_signal_frame)?;
        let mut registers = row.saved;
        for offset in &row.saved_at[..row.saved.count_ones() as usize] {
            self.restore(registers.trailing_zeros() as u8, at(*offset));
            registers &= registers - 1;
        }
        Ok(())
    }

    fn step_generally(&mut self, row: &Row, is_signal_frame: bool) -> Result<(), End> {
        let saved_return = row.saved.iter().find(|(register, _)| *register == row.return_register);
        if let Some((_, Saved::Undefined)) = saved_return {
            return Err(End::Root);
        }
        let frame_address = match &row.frame_address {
            FrameAddress::Register(register, offset) => self.get(*register)?.wrapping_add_signed(*offset),
            FrameAddress::Expression(code) => self.evaluate(code, None)?,
        };
        let return_address = match saved_return {
            Some((_, saved)) => self.recover(saved, frame_address)?,
            None => self.get(row.return_register)?,
        };
        let callee = self.clone();
        self.enter_caller(frame_address, return_address, is_signal_frame)?;
        for (register, saved) in &row.saved {
            match saved {
                Saved::At(offset) => self.restore(*register, frame_address.wrapping_add_signed(*offset)),
                _ => self.set(*register, callee.recover(saved, frame_address).ok()),
            }
        }
        Ok(())
    }

    /// For code without call frame information, such as a JIT compiler's.
    pub fn step_by_frame_pointer(&mut self) -> Result<(), End> {
        const LARGEST_FRAME: u64 = 8 << 20;
        let (frame, word) = (self.get(self.arch.frame_pointer)?, self.arch.word_size);
        if frame.wrapping_sub(self.stack_pointer().0) > LARGEST_FRAME || !frame.is_multiple_of(word) {
            return Err(End::Broken);
        }
        let (caller_frame, return_address) = (self.read(frame)?, self.read(frame.wrapping_add(word))?);
        self.known = 0;
        self.set(self.arch.frame_pointer, Some(caller_frame));
        self.set(self.arch.stack_pointer, Some(frame.wrapping_add(2 * word)));
        self.ip.0 = return_address & self.arch.address_mask;
        if self.ip.0 == 0 { Err(End::Broken) } else { Ok(()) }
    }

    /// For the first instructions of a function without call frame information, which has no frame yet.
    pub fn step_from_entry(&mut self) -> Result<(), End> {
        match self.arch.link_register {
            Some(register) => self.ip.0 = self.get(register)? & self.arch.address_mask,
            None => {
                self.ip.0 = self.read(self.stack_pointer().0)?;
                self.set(self.arch.stack_pointer, Some(self.stack_pointer().0.wrapping_add(self.arch.word_size)));
            }
        }
        Ok(())
    }
}
