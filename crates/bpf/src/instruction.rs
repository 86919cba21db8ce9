//! How instructions are encoded.

/// `struct bpf_insn`, on a little-endian machine.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub opcode: u8,
    /// The destination in the low four bits, and the source in the high four.
    pub registers: u8,
    pub offset: i16,
    pub immediate: u32,
}

/// One of the machine's eleven.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

/// Takes the result of a call, and of the program.
pub const R0: Register = Register(0);
/// The first argument of a call, and of the program.
pub const R1: Register = Register(1);
/// The second argument of a call.
pub const R2: Register = Register(2);
/// Points to the end of the stack.
pub const FRAME: Register = Register(10);

/// The parts that an opcode is put together from.
pub mod opcode {
    /// With an `Operation` or [`MOVE`], on 64 bits.
    pub const ARITHMETIC: u8 = 0x07;
    pub const MOVE: u8 = 0xb0;
    /// Alone, or with a `Relation`.
    pub const JUMP: u8 = 0x05;
    /// The second operand of either is the source register, and not the immediate.
    pub const WITH_REGISTER: u8 = 0x08;

    /// With a size.
    pub const LOAD: u8 = 0x61;
    pub const STORE: u8 = 0x63;
    pub const ADD_ATOMICALLY: u8 = 0xc3;
    pub const ONE_BYTE: u8 = 0x10;
    pub const TWO_BYTES: u8 = 0x08;
    pub const FOUR_BYTES: u8 = 0x00;
    pub const EIGHT_BYTES: u8 = 0x18;

    /// Followed by an instruction that holds only the high half of the number.
    pub const LOAD_WIDE: u8 = 0x18;
    pub const CALL: u8 = 0x85;
    pub const EXIT: u8 = 0x95;
}

/// In place of the source register, these say what the immediate stands for.
pub mod meaning {
    use super::Register;

    /// Of `LOAD_WIDE`.
    pub const MAP_DESCRIPTOR: Register = Register(1);
    /// Of `CALL`: the id of a function in the kernel's BTF, and not a helper's number.
    pub const KERNEL_FUNCTION: Register = Register(2);
}

impl Instruction {
    /// With every operand 0.
    pub const fn new(opcode: u8) -> Self {
        Self { opcode, registers: 0, offset: 0, immediate: 0 }
    }

    /// Sets the destination register.
    pub const fn to(self, destination: Register) -> Self {
        Self { registers: self.registers | destination.0, ..self }
    }

    /// Sets the source register.
    pub const fn from(self, source: Register) -> Self {
        Self { registers: self.registers | source.0 << 4, ..self }
    }

    /// Sets the distance in bytes from the address in a register.
    pub const fn at(self, offset: i16) -> Self {
        Self { offset, ..self }
    }

    /// Sets the immediate.
    pub const fn with(self, immediate: u32) -> Self {
        Self { immediate, ..self }
    }
}
