//! Runs the programs that need no map. Opcodes are written out as the instruction set's specification has them, so
//! that a wrong constant in the builder shows.

use crate::instruction::Instruction;
use std::collections::HashMap;

const END_OF_STACK: u64 = 0x7000_0000;

/// All that a program can see when it runs. Memory that was never written reads as 0.
#[derive(Default)]
pub struct Moment {
    pub task: u64,
    pub pid: u32,
    pub tid: u32,
    pub uid: u32,
    pub gid: u32,
    pub cpu: u32,
    pub time: u64,
    pub memory: HashMap<u64, u8>,
}

impl Moment {
    /// Writes the low `size` bytes of a value.
    pub fn write(&mut self, address: u64, size: u64, value: u64) {
        self.memory.extend((address..address + size).zip(value.to_le_bytes()));
    }

    fn read(&self, address: u64, size: u64) -> u64 {
        (0..size).map(|index| u64::from(self.memory.get(&(address + index)).copied().unwrap_or(0)) << (8 * index)).sum()
    }

    fn call(&mut self, helper: u32, [to, size, from]: [u64; 3]) -> u64 {
        match helper {
            5 => self.time,
            8 => self.cpu.into(),
            14 => u64::from(self.pid) << 32 | u64::from(self.tid),
            15 => u64::from(self.gid) << 32 | u64::from(self.uid),
            35 => self.task,
            113 => {
                self.write(to, size, self.read(from, size));
                0
            }
            _ => panic!("the helper {helper} is not simulated"),
        }
    }

    /// Gives the program's result.
    pub fn run(&mut self, code: &[Instruction], context: u64) -> u64 {
        let mut registers = [0; 11];
        registers[1] = context;
        registers[10] = END_OF_STACK;
        let mut next = 0;
        loop {
            let Instruction { opcode, registers: both, offset, immediate } = code[next];
            next += 1;
            let destination = usize::from(both & 15);
            let left = registers[destination];
            let source = registers[usize::from(both >> 4)];
            let right = if opcode & 0x08 == 0 { i64::from(immediate.cast_signed()).cast_unsigned() } else { source };
            let size = [4, 2, 1, 8][usize::from(opcode >> 3 & 3)];
            match opcode {
                0x95 => return registers[0],
                0x85 => {
                    registers[0] = self.call(immediate, [registers[1], registers[2], registers[3]]);
                    // A call does not keep its arguments.
                    registers[1..=5].fill(0xdead);
                }
                0x18 => {
                    registers[destination] = u64::from(code[next].immediate) << 32 | u64::from(immediate);
                    next += 1;
                }
                0x61 | 0x69 | 0x71 | 0x79 => {
                    registers[destination] = self.read(source.wrapping_add_signed(offset.into()), size);
                }
                0x63 | 0x6b | 0x73 | 0x7b => self.write(left.wrapping_add_signed(offset.into()), size, source),
                _ if opcode & 7 == 7 => registers[destination] = compute(opcode, left, right),
                _ if opcode & 7 == 5 => {
                    if jumps(opcode, left, right) {
                        next = next.wrapping_add_signed(offset.into());
                    }
                }
                _ => panic!("the opcode {opcode:#x} is not simulated"),
            }
        }
    }
}

fn compute(opcode: u8, left: u64, right: u64) -> u64 {
    match opcode & 0xf0 {
        0x00 => left.wrapping_add(right),
        0x40 => left | right,
        0x50 => left & right,
        0x60 => left << right,
        0x70 => left >> right,
        0xb0 => right,
        _ => panic!("the opcode {opcode:#x} is not simulated"),
    }
}

fn jumps(opcode: u8, left: u64, right: u64) -> bool {
    match opcode & 0xf0 {
        0x00 => true,
        0x10 => left == right,
        0x20 => left > right,
        0x30 => left >= right,
        0x40 => left & right != 0,
        0x50 => left != right,
        0xa0 => left < right,
        0xb0 => left <= right,
        _ => panic!("the opcode {opcode:#x} is not simulated"),
    }
}
