//! Where each version of Ruby keeps what we read, in a 64-bit process.

/// An execution context: the state of a thread, or of a fiber.
pub mod context {
    pub const STACK: usize = 0;
    /// In words.
    pub const STACK_SIZE: usize = 8;
    pub const FRAME: usize = 16;
    /// Where an exception would jump to, which is on the machine's stack.
    pub const TAG: usize = 24;
    pub const SIZE: usize = 32;
}

/// A control frame. They grow down from the end of the context's stack.
pub mod frame {
    pub const NEXT_INSTRUCTION: usize = 0;
    pub const SEQUENCE: usize = 16;
    /// Its first word has the flags.
    pub const ENVIRONMENT: usize = 32;
    pub const SIZE_READ: usize = 40;
    /// The loop returns when this frame does.
    pub const IS_ENTRY: u64 = 0x20;
    pub const IS_C: u64 = 0x80;
    /// The bits of the flags that have its kind, and the kind that runs nothing, such as a thread's first.
    pub const KIND: u64 = 0x7fff_0001;
    pub const DUMMY: u64 = 0x7999_0001;
}

/// The body of an instruction sequence: a method, a block, a class or a file.
pub mod body {
    /// In the sequence.
    pub const POINTER: u64 = 16;
    /// In words.
    pub const LENGTH: usize = 4;
    pub const INSTRUCTIONS: usize = 8;
    pub const PATH: usize = 64;
    pub const LABEL: usize = 80;
    pub const FIRST_LINE: usize = 88;
    pub const SIZE_READ: usize = 152;
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub frame_size: u64,
    /// In a body: the pointer to its lines, which their number and their index follow.
    pub lines: usize,
    /// Whether its first line is a Ruby integer, rather than one of C.
    pub has_tagged_line: bool,
    /// Whether a short string has its length in its flags, and its bytes where a longer one has that.
    pub has_length_in_flags: bool,
}

impl Layout {
    pub fn of(major: u32, minor: u32) -> Option<Self> {
        let recent = Self { frame_size: 56, lines: 112, has_tagged_line: false, has_length_in_flags: false };
        Some(match (major, minor) {
            (3, 1) => Self { frame_size: 64, lines: 120, has_tagged_line: true, has_length_in_flags: true },
            (3, 2) => Self { frame_size: 64, ..recent },
            (3, 3 | 4) | (4, 0) => recent,
            _ => return None,
        })
    }
}
