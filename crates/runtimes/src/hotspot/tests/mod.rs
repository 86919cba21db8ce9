//! The reader on JVMs and stacks that are built by hand.

mod changes;
#[cfg(target_arch = "x86_64")]
mod frames;
mod jvm;
mod names;

use crate::{FrameReader, MachineFrame, Memory, Names, Registers, Snapshot, Step};
use oxperf_base::{Address, Nanos};

const STACK: u64 = 0x7000_0000;

/// The innermost frame of a sample, or a frame further up.
#[derive(Clone, Default)]
struct Sample {
    ip: u64,
    frame_pointer: u64,
    is_interrupted: bool,
    /// By DWARF's numbers.
    registers: Vec<(u8, u64)>,
    /// From the stack pointer, which is [`STACK`], up.
    stack: Vec<u64>,
    milliseconds: u64,
}

impl Sample {
    fn interrupted_at(ip: u64, stack: &[u64]) -> Self {
        Self { is_interrupted: true, ..Self::returning_to(ip, stack) }
    }

    fn returning_to(ip: u64, stack: &[u64]) -> Self {
        Self { ip, stack: stack.to_vec(), ..Self::default() }
    }

    /// Gives the names as in `inner:12 inlined, outer:30 optimized`, or `doubt`.
    fn step(&self, reader: &mut dyn FrameReader, memory: &dyn Memory) -> (String, Step) {
        let bytes = Vec::from_iter(self.stack.iter().flat_map(|word| word.to_le_bytes()));
        let frame = MachineFrame {
            registers: registers(self.ip, 0, self.frame_pointer),
            is_interrupted: self.is_interrupted,
            is_generated: true,
            register: &|wanted| self.registers.iter().find(|(number, _)| *number == wanted).map(|(_, value)| *value),
            stack: Snapshot { start: Address(STACK), bytes: &bytes },
            time: Nanos::from_millis(self.milliseconds),
        };
        let mut names = Names::default();
        let step = reader.step(&frame, memory, &mut names);
        let mut texts = Vec::new();
        for frame in &names.frames {
            let name = frame.function.name.trim_start_matches("app.Main.");
            texts.push(format!("{name}:{} {}", frame.line, frame.tier.name()));
        }
        texts.extend(names.is_in_doubt.then(|| "doubt".to_owned()));
        (texts.join(", "), step)
    }
}

/// With the stack pointer so many words up.
fn registers(ip: u64, words: u64, frame_pointer: u64) -> Registers {
    let (ip, frame_pointer) = (Address(ip), Some(Address(frame_pointer)));
    Registers { ip, stack_pointer: Address(STACK + 8 * words), frame_pointer }
}

fn caller(ip: u64, words: u64, frame_pointer: u64) -> Step {
    Step::Caller(registers(ip, words, frame_pointer))
}
