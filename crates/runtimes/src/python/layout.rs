//! Where each version of CPython keeps what we read, in a 64-bit process. The offsets are those of its headers.

/// Where the innermost frame is found.
#[derive(Clone, Copy)]
pub enum CurrentFrame {
    /// In the thread's state.
    InState(usize),
    /// In the innermost record of a call of the loop.
    InLoopRecord(usize),
}

/// A list on the machine's stack, with a record for each call of the loop.
#[derive(Clone, Copy)]
pub struct LoopRecords {
    /// In the thread's state.
    pub first: usize,
    pub previous: usize,
}

/// How to tell the frame that the loop was called for.
#[derive(Clone, Copy)]
pub enum Entry {
    /// Each is one.
    Always,
    /// A byte says so.
    Flag(usize),
    /// The loop puts a frame of its own before it, on the machine's stack. The byte at `owner` is `least` or more
    /// there.
    Shim { owner: usize, least: u8 },
}

/// How a frame tells its instruction.
#[derive(Clone, Copy)]
pub enum Instruction {
    /// By an index, in units of so many bytes. The code object points to its instructions at `bytecode`.
    Index { at: usize, unit: u32, bytecode: usize },
    /// By its address. The instructions are in the code object, from `bytecode` on.
    Pointer { at: usize, bytecode: usize },
}

/// In a build where each thread has a copy of a function's instructions.
#[derive(Clone, Copy)]
pub struct Copies {
    /// In a frame: which it is running.
    pub index: usize,
    /// In a code object: the pointer to their number and their addresses.
    pub table: usize,
}

/// The encodings of a table of lines.
#[derive(Clone, Copy)]
pub enum LineFormat {
    Increments,
    Ranges,
    Locations,
}

#[derive(Clone, Copy)]
pub struct Layout {
    /// In a thread's state: its `pthread_t`.
    pub thread_id: usize,
    pub current_frame: CurrentFrame,
    pub loop_records: Option<LoopRecords>,

    pub frame_size: usize,
    pub previous: usize,
    pub code: usize,
    pub entry: Entry,
    pub instruction: Instruction,
    pub copies: Option<Copies>,

    /// The size of the header of every object, whose last word is its type. A length follows it.
    pub header: usize,
    pub first_line: usize,
    pub file: usize,
    pub name: usize,
    pub lines: usize,
    pub line_format: LineFormat,

    /// Where a string's characters start, from the end of its header: if all are ASCII, and else.
    pub characters: [usize; 2],
    /// The lowest bit of a string's kind, in its state.
    pub kind_shift: u32,
}

const V3_9: Layout = Layout {
    thread_id: 176,
    current_frame: CurrentFrame::InState(24),
    loop_records: None,
    frame_size: 108,
    previous: 24,
    code: 32,
    entry: Entry::Always,
    instruction: Instruction::Index { at: 104, unit: 1, bytecode: 48 },
    copies: None,
    header: 16,
    first_line: 40,
    file: 104,
    name: 112,
    lines: 120,
    line_format: LineFormat::Increments,
    characters: [32, 56],
    kind_shift: 2,
};

const V3_10: Layout = Layout {
    loop_records: Some(LoopRecords { first: 48, previous: 8 }),
    frame_size: 100,
    instruction: Instruction::Index { at: 96, unit: 2, bytecode: 48 },
    line_format: LineFormat::Ranges,
    ..V3_9
};

const V3_11: Layout = Layout {
    thread_id: 152,
    current_frame: CurrentFrame::InLoopRecord(8),
    loop_records: Some(LoopRecords { first: 56, previous: 16 }),
    frame_size: 72,
    previous: 48,
    entry: Entry::Flag(68),
    instruction: Instruction::Pointer { at: 56, bytecode: 184 },
    first_line: 72,
    file: 112,
    name: 128,
    lines: 136,
    line_format: LineFormat::Locations,
    ..V3_10
};

const V3_12: Layout = Layout {
    thread_id: 136,
    current_frame: CurrentFrame::InLoopRecord(0),
    loop_records: Some(LoopRecords { first: 56, previous: 8 }),
    previous: 8,
    code: 0,
    entry: Entry::Shim { owner: 70, least: 3 },
    instruction: Instruction::Pointer { at: 56, bytecode: 192 },
    first_line: 68,
    characters: [24, 40],
    ..V3_11
};

const V3_13: Layout = Layout {
    thread_id: 152,
    current_frame: CurrentFrame::InState(72),
    loop_records: None,
    instruction: Instruction::Pointer { at: 56, bytecode: 200 },
    ..V3_12
};

const V3_13_FREE_THREADED: Layout = Layout {
    instruction: Instruction::Pointer { at: 56, bytecode: 216 },
    header: 32,
    first_line: 84,
    file: 128,
    name: 144,
    lines: 152,
    ..V3_13
};

const V3_14: Layout = Layout {
    frame_size: 80,
    entry: Entry::Shim { owner: 74, least: 3 },
    instruction: Instruction::Pointer { at: 56, bytecode: 208 },
    ..V3_13
};

const V3_14_FREE_THREADED: Layout = Layout {
    frame_size: 80,
    entry: Entry::Shim { owner: 78, least: 3 },
    instruction: Instruction::Pointer { at: 56, bytecode: 232 },
    copies: Some(Copies { index: 72, table: 224 }),
    kind_shift: 8,
    ..V3_13_FREE_THREADED
};

impl Layout {
    /// That of Python 3.`minor`. It stays the same through all releases of one.
    pub fn of(minor: u8, is_free_threaded: bool) -> Option<Self> {
        Some(match (minor, is_free_threaded) {
            (9, false) => V3_9,
            (10, false) => V3_10,
            (11, false) => V3_11,
            (12, false) => V3_12,
            (13, false) => V3_13,
            (13, true) => V3_13_FREE_THREADED,
            (14, false) => V3_14,
            (14, true) => V3_14_FREE_THREADED,
            _ => return None,
        })
    }
}
