//! Copies the paths that system calls are given, which their tracepoints record only as pointers.

use crate::builder::Builder;
use crate::kernel::Kernel;
use crate::map::Map;
use crate::observed::ObservedTasks;
use crate::program::{Hook, Program};
use crate::value::{Helper, Operation, Value};
use oxperf_base::{Cpu, Result};
use std::os::fd::BorrowedFd;

const LONGEST_PATH: u64 = 4096;
const MOST_CALLS: usize = 1024;

/// The members of `pt_regs` that hold the arguments, each with how many bytes into the member.
#[cfg(not(target_arch = "aarch64"))]
const ARGUMENTS: [(&str, u32); 6] = [("di", 0), ("si", 0), ("dx", 0), ("r10", 0), ("r8", 0), ("r9", 0)];
#[cfg(target_arch = "aarch64")]
const ARGUMENTS: [(&str, u32); 6] =
    [("orig_x0", 0), ("regs", 8), ("regs", 16), ("regs", 24), ("regs", 32), ("regs", 40)];
/// The member that holds the number of the call.
const CALL_NUMBER: &str = if cfg!(target_arch = "aarch64") { "syscallno" } else { "orig_ax" };

/// Each path becomes a sample of a `bpf-output` event: the argument's index as a word, and then the text.
pub struct PathCopier {
    outputs: Map,
    hooks: [Program; 2],
}

impl PathCopier {
    /// `calls` are numbers, each with a bit for every argument that is a path.
    pub fn attach(kernel: &Kernel, calls: &[(u64, u64)], observed: &ObservedTasks) -> Result<Self> {
        let outputs = Map::of_events(kernel.cpu_slots())?;
        let table = Map::array(1, MOST_CALLS)?;
        for (number, arguments) in calls {
            table.set(&[*number], &[*arguments])?;
        }
        let register = |name: &str| kernel.required_offset(&format!("pt_regs.{name}"));
        let mut offsets = Vec::new();
        for (name, further) in ARGUMENTS {
            offsets.push(register(name)? + further);
        }
        let call_number = register(CALL_NUMBER)?;
        let scratch = Map::per_cpu(1 + LONGEST_PATH as usize / 8, 2)?;
        // A program cannot fault a page in. By the exit the kernel has, but after `execve` the page is gone.
        let load = |tracepoint, slot: u64| {
            Program::load(Hook::Tracepoint(tracepoint), |code| {
                let registers = code.load(code.context, 0);
                let number = code.read(registers, call_number, 4);
                let entry = code.lookup(&table, &[number]);
                let copy = code.lookup(&scratch, &[slot.into()]);
                code.exit_if(entry.is(0), 0);
                code.exit_if(copy.is(0), 0);
                let arguments = code.load(entry, 0);
                code.exit_if(arguments.is(0), 0);
                observed.write_check(code, 0);
                for (index, offset) in (0..).zip(&offsets) {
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

    /// Hands over the `bpf-output` event that gets the paths on a CPU.
    pub fn set_output(&self, cpu: Cpu, event: BorrowedFd) -> Result<()> {
        self.outputs.set_event(cpu.index(), event)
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
