//! Copies the paths that system calls are given, which their tracepoints record only as pointers.

use crate::Kernel;
use crate::builder::{Builder, Helper, Operation, Value};
use crate::filter::Audience;
use crate::object::{Hook, Map, Program};
use oxperf_base::Result;
use std::os::fd::BorrowedFd;

const LONGEST_PATH: u64 = 4096;
const MOST_CALLS: usize = 1024;

/// The registers that hold the arguments, and the one that holds the call's number after it.
#[cfg(not(target_arch = "aarch64"))]
const REGISTERS: [(&str, u32); 7] = [("di", 0), ("si", 0), ("dx", 0), ("r10", 0), ("r8", 0), ("r9", 0), ("orig_ax", 0)];
#[cfg(target_arch = "aarch64")]
const REGISTERS: [(&str, u32); 7] =
    [("orig_x0", 0), ("regs", 8), ("regs", 16), ("regs", 24), ("regs", 32), ("regs", 40), ("syscallno", 0)];

/// Each path becomes a sample of a `bpf-output` event: the argument's index as a word, and then the text.
pub struct PathCopier {
    outputs: Map,
    hooks: [Program; 2],
}

impl PathCopier {
    /// `calls` are numbers, each with a bit for every argument that is a path.
    pub fn attach(kernel: &Kernel, calls: &[(u64, u64)], audience: &Audience) -> Result<Self> {
        let (outputs, table) = (Map::of_events(kernel.cpu_slots())?, Map::array(1, MOST_CALLS)?);
        calls.iter().try_for_each(|(number, arguments)| table.set(&[*number], &[*arguments]))?;
        let offset = |(name, more): &(&str, u32)| Ok(kernel.btf.require(&[&format!("pt_regs.{name}")])?.offset + more);
        let offsets = REGISTERS.iter().map(offset).collect::<Result<Vec<u32>>>()?;
        let scratch = Map::per_cpu(1 + LONGEST_PATH as usize / 8, 2)?;
        // A program cannot fault a page in. By the exit the kernel has, but after `execve` the page is gone.
        let load = |tracepoint, slot: u64| {
            Program::load(Hook::Tracepoint(tracepoint), |code| {
                let registers = code.load(code.context, 0);
                let number = code.read(registers, offsets[6], 4);
                let (entry, copy) = (code.lookup(&table, &[number]), code.lookup(&scratch, &[slot.into()]));
                [entry, copy].into_iter().for_each(|found| code.exit_if(found.is(0), 0));
                let arguments = code.load(entry, 0);
                code.exit_if(arguments.is(0), 0);
                audience.write_check(code, 0);
                for (index, offset) in (0..6).zip(&offsets) {
                    code.when(arguments.has(1 << index), |code| {
                        let pointer = code.read(registers, *offset, 8);
                        code.store(copy, 0, index);
                        write_copy(code, pointer, copy, &outputs);
                    });
                }
            })
        };
        Ok(Self { hooks: [load(c"sys_enter", 0)?, load(c"sys_exit", 1)?], outputs })
    }

    /// How often the kernel did not run a program, because that was running already.
    pub fn skipped_runs(&self) -> u64 {
        self.hooks.iter().map(Program::skipped_runs).sum()
    }

    pub fn set_output(&self, cpu: u32, event: BorrowedFd) -> Result<()> {
        self.outputs.set_event(cpu as usize, event)
    }
}

fn write_copy(code: &mut Builder, pointer: Value, copy: Value, outputs: &Map) {
    const THIS_CPU: u64 = u32::MAX as u64;
    let text = code.offset(copy, 8);
    let length = code.call(Helper::ReadUserText, &[text, (LONGEST_PATH - 1).into(), pointer]);
    code.block(|code, end| {
        code.jump_if(length.exceeds(LONGEST_PATH), end);
        code.change(length, Operation::And, LONGEST_PATH - 1);
        code.change(length, Operation::Add, 8);
        code.call(Helper::Output, &[code.context, outputs.into(), THIS_CPU.into(), copy, length]);
    });
}
