//! A walk up a snapshot of a stack, one frame at a time.

use super::arch::{Arch, Register};
use super::expression::evaluate;
use super::rule::{Form, FrameAddress, PlainRow, Row, Rule, Saved, SavedRegister};
use super::snapshot::{End, Registers, StackCopy};
use oxperf_base::Address;

/// A frame pointer that is further above the stack pointer is some other value: a whole stack is seldom larger.
const LARGEST_FRAME: u64 = 8 << 20;

/// One frame of a sampled thread, which each step replaces by its caller's.
#[derive(Clone)]
pub struct Walker<'a> {
    arch: &'static Arch,
    stack: StackCopy<'a>,
    registers: Registers,
    /// The sampled instruction at first, and after a step the one that the frame goes on at.
    pub ip: Address,
}

impl<'a> Walker<'a> {
    /// Starts at the sampled frame. `sampled` gives a register by the kernel's number for it.
    ///
    /// `None` if the sample lacks the instruction pointer or the stack pointer.
    pub fn new(arch: &'static Arch, sampled: impl Fn(u8) -> Option<u64>, stack: &'a [u8]) -> Option<Self> {
        let ip = Address(sampled(arch.kernel_ip)?);
        let mut registers = Registers::default();
        for (number, kernel_number) in (0..).zip(arch.kernel_numbers) {
            registers.set(Register(number), sampled(*kernel_number));
        }
        let start = Address(registers.get(arch.stack_pointer).ok()?);
        Some(Self { arch, stack: StackCopy { start, bytes: stack, word_size: arch.word_size }, registers, ip })
    }

    /// The lowest address of this frame.
    #[inline]
    pub fn stack_pointer(&self) -> Address {
        Address(self.registers.get_or_zero(self.arch.stack_pointer))
    }

    /// What is in the register that holds frame pointers, if that is known. The function may use it for anything.
    #[inline]
    pub fn frame_pointer(&self) -> Option<Address> {
        self.registers.get(self.arch.frame_pointer).ok().map(Address)
    }

    /// A general register by DWARF's number for it, if its value is known.
    pub fn register(&self, number: u8) -> Option<u64> {
        self.registers.get(Register::from_dwarf(gimli::Register(number.into()))?).ok()
    }

    /// The architecture that it walks by.
    pub fn arch(&self) -> &'static Arch {
        self.arch
    }

    /// Sets a register, by DWARF's number for it, to a value that somebody else has found.
    pub fn supply(&mut self, number: u8, value: Address) {
        if let Some(register) = Register::from_dwarf(gimli::Register(number.into())) {
            self.registers.set(register, Some(value.0));
        }
    }

    /// The places and the values of the words in the copy, from so many bytes above the stack pointer up.
    pub fn words_above(&self, bytes: u64) -> impl Iterator<Item = (Address, Address)> + use<'a> {
        let (stack, first) = (self.stack, self.stack_pointer().plus(bytes));
        let places = (0..).map(move |index| first.plus(index * stack.word_size));
        places.map_while(move |place| Some((place, Address(stack.read(place).ok()?))))
    }

    /// Whether the frame pointer can be this frame's. GCC finds a realigned frame through a pointer, which any copy of
    /// would pass for, but also repeats the return address above the link.
    pub fn can_be_linked(&self, rule: &Rule) -> bool {
        let is_by_pointer =
            matches!(&rule.form, Form::General(row) if matches!(row.frame_address, FrameAddress::Expression(_)));
        let Some(link) = self.frame_pointer().filter(|_| is_by_pointer) else { return true };
        let mut caller = self.clone();
        let repeated_at = link.plus(self.arch.word_size);
        caller.step(rule).is_ok()
            && self.stack.read(repeated_at) == Ok(caller.ip.0)
            && repeated_at.plus(self.arch.word_size) < caller.stack_pointer()
    }

    /// The copy of the stack that it walks, and the address where that starts.
    pub fn stack(&self) -> (Address, &'a [u8]) {
        (self.stack.start, self.stack.bytes)
    }

    /// Moves to a caller that somebody else has found.
    pub fn step_to(&mut self, ip: Address, stack_pointer: Address, frame_pointer: Option<Address>) -> Result<(), End> {
        self.enter_caller(stack_pointer, ip.0, false)?;
        self.registers.forget_all();
        self.registers.set(self.arch.frame_pointer, frame_pointer.map(|address| address.0));
        self.set_stack_pointer(stack_pointer);
        Ok(())
    }

    /// Goes on in a copy of another stack, from this frame's stack pointer up.
    pub fn switch_stack(&mut self, bytes: &'a [u8]) {
        self.stack = StackCopy { start: self.stack_pointer(), bytes, ..self.stack };
    }

    /// Whether this frame begins in the copy of the stack, or at its end.
    pub fn is_in_copy(&self) -> bool {
        self.stack_pointer().bytes_from(self.stack.start) <= self.stack.bytes.len() as u64
    }

    /// Moves to the caller, by the rule for this frame's address.
    #[inline]
    pub fn step(&mut self, rule: &Rule) -> Result<(), End> {
        match &rule.form {
            Form::Plain(row) => self.step_by_plain_row(row, rule.is_signal_frame)?,
            Form::General(row) => self.step_by_row(row, rule.is_signal_frame)?,
        }
        if self.ip == Address(0) { Err(End::Root) } else { Ok(()) }
    }

    /// For a rule that finds its frame through memory below the stack pointer, which no snapshot has, as OpenSSL's do.
    /// Takes the frame to end at the first word of the stack that `is_return_address` accepts.
    pub fn step_by_search(&mut self, rule: &Rule, is_return_address: impl Fn(Address) -> bool) -> Result<(), End> {
        /// In words.
        const MOST_SEARCHED: u64 = 1024;
        let Form::General(row) = &rule.form else { return Err(End::Broken) };
        let (FrameAddress::Expression(_), Some(&Saved::At(return_at))) =
            (&row.frame_address, row.place_of(row.return_register))
        else {
            return Err(End::Broken);
        };
        let mut offsets = (0..MOST_SEARCHED).map(|index| index * self.arch.word_size);
        let word_at = |offset| self.stack.read(self.stack_pointer().plus(offset)).map(Address);
        let found = offsets.find(|offset| word_at(*offset).is_ok_and(&is_return_address)).ok_or(End::Broken)?;
        let offset = found.cast_signed().wrapping_sub(return_at);
        let frame_address = FrameAddress::Register { base: self.arch.stack_pointer, offset };
        self.step_by_row(&Row { frame_address, ..(**row).clone() }, false)
    }

    /// Moves to the caller in code without call frame information, such as a JIT compiler's.
    pub fn step_by_frame_pointer(&mut self) -> Result<(), End> {
        let word_size = self.arch.word_size;
        let frame = self.frame_pointer().ok_or(End::Broken)?;
        if frame.bytes_from(self.stack_pointer()) > LARGEST_FRAME || !frame.0.is_multiple_of(word_size) {
            return Err(End::Broken);
        }
        let callers_frame = self.stack.read(frame)?;
        let return_address = self.stack.read(frame.plus(word_size))?;

        // Nothing says where the function saved the others.
        self.registers.forget_all();
        self.registers.set(self.arch.frame_pointer, Some(callers_frame));
        self.set_stack_pointer(frame.plus(2 * word_size));
        self.ip = self.code_address(return_address);
        if self.ip == Address(0) { Err(End::Broken) } else { Ok(()) }
    }

    /// Moves to the caller from the first instructions of a function, which has no frame yet.
    pub fn step_from_entry(&mut self) -> Result<(), End> {
        if self.arch.has_link_register {
            self.ip = self.code_address(self.registers.get(self.arch.return_address)?);
        } else {
            self.ip = Address(self.stack.read(self.stack_pointer())?);
            self.set_stack_pointer(self.stack_pointer().plus(self.arch.word_size));
        }
        Ok(())
    }

    /// For a function that has taken over the frame of another, and made a second link to the same caller below it.
    /// Moves to that caller, by the first link. `is_code` tells a return address.
    pub fn step_by_earlier_link(&mut self, is_code: impl Fn(Address) -> bool) -> Result<(), End> {
        let word_size = self.arch.word_size;
        let mut place = self.frame_pointer().ok_or(End::Broken)?;
        let callers_frame = self.stack.read(place)?;
        while place.0 < callers_frame {
            place = place.plus(word_size);
            if self.stack.read(place)? == callers_frame && is_code(Address(self.stack.read(place.plus(word_size))?)) {
                self.registers.set(self.arch.frame_pointer, Some(place.0));
                return self.step_by_frame_pointer();
            }
        }
        Err(End::Broken)
    }

    /// Moves to the caller from a call that a function has made with one word on the stack, which aligns that.
    pub fn step_past_padding(&mut self) -> Result<(), End> {
        if self.arch.has_link_register {
            return Err(End::Broken);
        }
        self.set_stack_pointer(self.stack_pointer().plus(self.arch.word_size));
        self.step_from_entry()
    }

    #[inline]
    fn step_by_plain_row(&mut self, row: &PlainRow, is_signal_frame: bool) -> Result<(), End> {
        let frame_address = displace(Address(self.registers.get(row.base)?), row.offset);
        let return_address = self.stack.read(displace(frame_address, row.return_at))?;
        self.enter_caller(frame_address, return_address, is_signal_frame)?;

        let mut remaining = row.saved;
        for offset in &row.saved_at[..row.saved.count_ones() as usize] {
            let lowest = Register(remaining.trailing_zeros() as u8);
            self.restore(lowest, displace(frame_address, *offset));
            // Clears the lowest bit.
            remaining &= remaining - 1;
        }
        Ok(())
    }

    fn step_by_row(&mut self, row: &Row, is_signal_frame: bool) -> Result<(), End> {
        let return_place = row.place_of(row.return_register);
        if let Some(Saved::Undefined) = return_place {
            return Err(End::Root);
        }
        // Every place is in terms of the callee's registers, also after some of ours have become the caller's.
        let callee = self.registers.clone();
        let frame_address = match &row.frame_address {
            FrameAddress::Register { base, offset } => displace(Address(callee.get(*base)?), *offset),
            FrameAddress::Expression(code) => Address(evaluate(code, None, &callee, &self.stack)?),
        };
        let return_address = match return_place {
            Some(place) => self.recover(place, frame_address, &callee)?,
            None => callee.get(row.return_register)?,
        };
        // In `longjmp` the frame address is that of the buffer.
        let stack_pointer = match row.place_of(self.arch.stack_pointer) {
            Some(place) => self.recover(place, frame_address, &callee).map_or(frame_address, Address),
            None => frame_address,
        };
        self.enter_caller(stack_pointer, return_address, is_signal_frame)?;

        for SavedRegister { register, place } in &row.saved {
            match place {
                Saved::At(offset) => self.restore(*register, displace(frame_address, *offset)),
                _ => self.registers.set(*register, self.recover(place, frame_address, &callee).ok()),
            }
        }
        Ok(())
    }

    /// The value that is in a place.
    fn recover(&self, place: &Saved, frame_address: Address, callee: &Registers) -> Result<u64, End> {
        let run = |code| evaluate(code, Some(frame_address), callee, &self.stack);
        match place {
            Saved::Undefined => Err(End::Root),
            Saved::At(offset) => self.stack.read(displace(frame_address, *offset)),
            Saved::Is(offset) => Ok(displace(frame_address, *offset).0),
            Saved::InRegister(register) => callee.get(*register),
            Saved::AtExpression(code) => self.stack.read(Address(run(code)?)),
            Saved::IsExpression(code) => run(code),
        }
    }

    /// Moves the stack and instruction pointers to the caller's, if those are plausible.
    #[inline]
    fn enter_caller(&mut self, stack_pointer: Address, return_address: u64, is_signal_frame: bool) -> Result<(), End> {
        let ip = self.code_address(return_address);
        let goes_down = stack_pointer < self.stack_pointer();
        let stands_still = stack_pointer == self.stack_pointer() && ip == self.ip;
        // A handler may run on a separate stack; every other caller's frame lies further up.
        if !is_signal_frame && (goes_down || stands_still) {
            return Err(End::Broken);
        }
        self.set_stack_pointer(stack_pointer);
        self.ip = ip;
        Ok(())
    }

    /// Loads a register from where the callee saved it.
    #[inline]
    fn restore(&mut self, register: Register, address: Address) {
        // Below the stack pointer an epilogue has already popped it, and compilers do not say so.
        if address >= self.stack.start {
            self.registers.set(register, self.stack.read(address).ok());
        }
    }

    #[inline]
    fn set_stack_pointer(&mut self, address: Address) {
        self.registers.set(self.arch.stack_pointer, Some(address.0));
    }

    #[inline]
    fn code_address(&self, return_address: u64) -> Address {
        Address(return_address & self.arch.address_mask)
    }
}

#[inline]
fn displace(address: Address, offset: impl Into<i64>) -> Address {
    Address(address.0.wrapping_add_signed(offset.into()))
}
