//! Steps from a frame to its caller's, by call frame information or by frame pointer.

mod cfi;
mod expression;

pub(crate) use cfi::CallFrames;

use crate::elf::{Elf, Machine};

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

/// Where a value is, relative to the canonical frame address: the stack pointer before the call.
#[derive(Clone, Debug)]
enum Saved {
    Undefined,
    At(i64),
    Is(i64),
    InRegister(u8),
    AtExpression(Box<[u8]>),
    IsExpression(Box<[u8]>),
}

#[derive(Clone, Debug)]
enum FrameAddress {
    Register(u8, i64),
    Expression(Box<[u8]>),
}

/// One row of call frame information, compiled so that it can be cached.
#[derive(Clone, Debug)]
pub struct Rule {
    frame_address: FrameAddress,
    saved: Vec<(u8, Saved)>,
    return_register: u8,
    /// The "caller" was interrupted, so its address is exact rather than one to return to.
    pub is_signal_frame: bool,
    /// How far into its function the address is.
    pub function_offset: u64,
}

impl Rule {
    /// Whether the function has a frame in the chain of frame pointers here.
    pub fn has_frame_pointer(&self, arch: &Arch) -> bool {
        // On arm64 compilers keep the chain, but describe frames by the stack pointer.
        let saves_it =
            arch.link_register.is_some() && self.saved.iter().any(|(register, _)| *register == arch.frame_pointer);
        saves_it || matches!(self.frame_address, FrameAddress::Register(register, _) if register == arch.frame_pointer)
    }

    /// Rules for the code that toolchains leave without call frame information.
    pub(crate) fn by_convention(elf: &Elf, address: u64) -> Option<Self> {
        const ENTRY_CODE_SIZE: u64 = 0x60;
        let (arch, return_register) = match elf.machine {
            Machine::X86_64 => (&X86_64, 16),
            Machine::X86 => (&X86, 8),
            Machine::Arm64 => (&ARM64, 30),
            _ => return None,
        };
        let rule = |pushed, saved| {
            let frame_address = FrameAddress::Register(arch.stack_pointer, pushed);
            Some(Self { frame_address, saved, return_register, is_signal_frame: false, function_offset: 0 })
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
    pub ip: u64,
}

impl<'a> Walker<'a> {
    /// `register` gives a sampled register by the kernel's number for it.
    pub fn new(arch: &'static Arch, register: impl Fn(u8) -> Option<u64>, stack: &'a [u8]) -> Option<Self> {
        let mut walker =
            Self { arch, stack, stack_start: 0, registers: [0; _], known: 0, ip: register(arch.kernel_ip)? };
        for (number, kernel_number) in (0..).zip(arch.kernel_numbers) {
            walker.set(number, register(*kernel_number));
        }
        walker.stack_start = walker.get(arch.stack_pointer).ok()?;
        Some(walker)
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers[usize::from(self.arch.stack_pointer)]
    }

    pub fn frame_pointer(&self) -> Option<u64> {
        self.get(self.arch.frame_pointer).ok()
    }

    fn get(&self, register: u8) -> Result<u64, End> {
        let value = self.registers.get(usize::from(register)).ok_or(End::Broken)?;
        if self.known >> register & 1 == 1 { Ok(*value) } else { Err(End::Broken) }
    }

    fn set(&mut self, register: u8, value: Option<u64>) {
        self.registers[usize::from(register)] = value.unwrap_or(0);
        self.known = self.known & !(1 << register) | u32::from(value.is_some()) << register;
    }

    /// A word of the snapshot.
    #[inline]
    pub fn read(&self, address: u64) -> Result<u64, End> {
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

    pub fn step(&mut self, rule: &Rule) -> Result<(), End> {
        let saved_return = rule.saved.iter().find(|(register, _)| *register == rule.return_register);
        if let Some((_, Saved::Undefined)) = saved_return {
            return Err(End::Root);
        }
        let frame_address = match &rule.frame_address {
            FrameAddress::Register(register, offset) => self.get(*register)?.wrapping_add_signed(*offset),
            FrameAddress::Expression(code) => self.evaluate(code, None)?,
        };
        let return_address = match saved_return {
            Some((_, saved)) => self.recover(saved, frame_address)?,
            None => self.get(rule.return_register)?,
        };
        let ip = return_address & self.arch.address_mask;
        // A handler may run on a stack of its own; every other caller's frame lies further up.
        if !rule.is_signal_frame
            && (frame_address < self.stack_pointer() || (frame_address, ip) == (self.stack_pointer(), self.ip))
        {
            return Err(End::Broken);
        }
        // Only the rare rules that read registers need those of the callee kept.
        let callee = rule.saved.iter().any(|(_, saved)| !matches!(saved, Saved::At(_))).then(|| Box::new(self.clone()));
        self.set(self.arch.stack_pointer, Some(frame_address));
        for (register, saved) in &rule.saved {
            let value = match saved {
                // An epilogue has already popped it, and compilers do not say so.
                Saved::At(offset) if frame_address.wrapping_add_signed(*offset) < self.stack_start => continue,
                Saved::At(offset) => self.read(frame_address.wrapping_add_signed(*offset)),
                _ => callee.as_deref().unwrap_or(self).recover(saved, frame_address),
            };
            self.set(*register, value.ok());
        }
        self.ip = ip;
        if self.ip == 0 { Err(End::Root) } else { Ok(()) }
    }

    /// For code without call frame information, such as a JIT compiler's.
    pub fn step_by_frame_pointer(&mut self) -> Result<(), End> {
        const LARGEST_FRAME: u64 = 8 << 20;
        let (frame, word) = (self.get(self.arch.frame_pointer)?, self.arch.word_size);
        if frame.wrapping_sub(self.stack_pointer()) > LARGEST_FRAME || !frame.is_multiple_of(word) {
            return Err(End::Broken);
        }
        let (caller_frame, return_address) = (self.read(frame)?, self.read(frame.wrapping_add(word))?);
        self.known = 0;
        self.set(self.arch.frame_pointer, Some(caller_frame));
        self.set(self.arch.stack_pointer, Some(frame.wrapping_add(2 * word)));
        self.ip = return_address & self.arch.address_mask;
        if self.ip == 0 { Err(End::Broken) } else { Ok(()) }
    }

    /// For the first instructions of a function without call frame information, which has no frame yet.
    pub fn step_from_entry(&mut self) -> Result<(), End> {
        match self.arch.link_register {
            Some(register) => self.ip = self.get(register)? & self.arch.address_mask,
            None => {
                self.ip = self.read(self.stack_pointer())?;
                self.set(self.arch.stack_pointer, Some(self.stack_pointer().wrapping_add(self.arch.word_size)));
            }
        }
        Ok(())
    }
}
