//! Finds the runtimes whose frames are on the machine's stack, and has them explain those to the unwinder.

use super::{Marks, Runtimes};
use foldhash::HashMap;
use oxperf_analysis::code::{ModuleId, ModuleKind};
use oxperf_analysis::feed::Observation;
use oxperf_analysis::stacks::ForeignFrames;
use oxperf_analysis::timeline::{Mapping, Space};
use oxperf_base::{Address, LanguageGap, LanguageGaps, Nanos, Pid};
use oxperf_runtimes::{
    FrameReader, Glance, Image, MACHINE_RUNTIMES, MachineFrame, MachineRuntime, Memory, Names, Registers, Snapshot,
    Step, Unreadable,
};
use oxperf_symbols::elf::{Elf, RawSymbols};
use oxperf_symbols::unwind::{End, Position, Walker};
use std::sync::Arc;

/// Before a runtime that was not ready is asked again, on the samples' clock.
const BETWEEN_TRIES: Nanos = Nanos::from_millis(5);

/// A file that holds a runtime.
#[derive(Clone)]
struct RuntimeFile {
    runtime: &'static MachineRuntime,
    symbols: Arc<RawSymbols>,
}

struct OpenRuntime {
    name: &'static str,
    module: ModuleId,
    reader: Box<dyn FrameReader>,
    memory: Box<dyn Memory>,
}

enum Process {
    /// None was found in this version of its maps.
    Plain {
        version: u32,
    },
    Starting {
        next_try: Nanos,
    },
    Open(OpenRuntime),
    Unreadable {
        gap: LanguageGap,
        name: String,
    },
}

/// Those of all recorded processes.
#[derive(Default)]
pub struct MachineRuntimes {
    files: HashMap<ModuleId, Option<RuntimeFile>>,
    processes: HashMap<Pid, Process>,
}

fn recognise(mapping: &Mapping) -> Option<RuntimeFile> {
    let elf = mapping.module.elf()?;
    MACHINE_RUNTIMES.iter().find_map(|runtime| {
        let mut symbols = elf.exports_with(runtime.marker)?;
        symbols.extend(elf.symbols_starting_with(runtime.local_prefixes));
        Some(RuntimeFile { runtime, symbols: Arc::new(symbols) })
    })
}

impl MachineRuntimes {
    /// For a process that is new, has ended or has started another program.
    pub fn forget(&mut self, pid: Pid) {
        self.processes.remove(&pid);
    }

    /// The runtime's file, and its mapping. Only the files of a process that may have one are looked into.
    fn find<'a>(&mut self, space: &'a Space) -> Option<(RuntimeFile, &'a Mapping)> {
        // Node has no anonymous code for as long as it only interprets.
        let is_node = |name: &str| name.starts_with("node") || name.starts_with("libnode");
        space.mappings().find(|mapping| mapping.module.is_jit() || is_node(&mapping.module.name))?;
        let mut code = space.mappings().filter(|mapping| mapping.is_code && mapping.module.kind == ModuleKind::File);
        let (file, module) = code.find_map(|mapping| {
            let file = self.files.entry(mapping.module.id).or_insert_with(|| recognise(mapping));
            Some((file.clone()?, mapping.module.id))
        })?;
        // V8 maps a part of its file once more, beside the code that it makes.
        let mappings = space.mappings().filter(|mapping| mapping.is_code && mapping.module.id == module);
        Some((file, mappings.min_by_key(|mapping| mapping.offset)?))
    }

    fn open(&mut self, Observation { sample, task, .. }: &Observation, runtimes: &dyn Runtimes) -> Process {
        let plain = Process::Plain { version: task.user.version };
        let Some((RuntimeFile { runtime, symbols }, mapping)) = self.find(&task.user) else { return plain };
        let bias_in = |elf: &Elf| elf.bias_of_code(mapping.start..mapping.end, mapping.offset.file_offset());
        let Some(bias) = mapping.module.elf().and_then(bias_in) else { return plain };
        let memory = match runtimes.memory_of(task.pid) {
            Ok(memory) => memory,
            Err(gap) => return Process::Unreadable { gap, name: runtime.name.to_owned() },
        };
        match (runtime.open)(&Image { symbols, bias }, &*memory) {
            Ok(reader) => Process::Open(OpenRuntime { name: runtime.name, module: mapping.module.id, reader, memory }),
            Err(Unreadable::NotYet) => Process::Starting { next_try: sample.origin.time + BETWEEN_TRIES },
            Err(Unreadable::UnknownVersion(name)) => Process::Unreadable { gap: LanguageGap::UnknownVersion, name },
        }
    }

    /// What helps to unwind a sample, if anything does. A runtime that cannot be read is entered in `gaps`.
    pub fn helper_for<'a>(
        &'a mut self,
        observation: &Observation,
        runtimes: &dyn Runtimes,
        marks: &'a mut Marks,
        gaps: &mut LanguageGaps,
    ) -> Option<Helper<'a>> {
        let Observation { sample, task, .. } = observation;
        if !sample.user_registers.is_of_64_bit_task() {
            return None;
        }
        let is_due = match self.processes.get(&task.pid) {
            None => true,
            Some(Process::Plain { version }) => *version != task.user.version,
            Some(Process::Starting { next_try }) => sample.origin.time >= *next_try,
            Some(Process::Open(_) | Process::Unreadable { .. }) => false,
        };
        if is_due {
            let process = self.open(observation, runtimes);
            self.processes.insert(task.pid, process);
        }
        match self.processes.get_mut(&task.pid)? {
            Process::Open(OpenRuntime { name, module, reader, memory }) => Some(Helper {
                name,
                module: *module,
                reader: &mut **reader,
                memory: Glance::at(&**memory),
                marks,
                time: sample.origin.time,
                names: Names::default(),
                has_named: false,
            }),
            Process::Unreadable { gap, name } => {
                gaps.enter(*gap, name, 1);
                None
            }
            Process::Plain { .. } | Process::Starting { .. } => None,
        }
    }
}

/// Explains the frames of one sample.
pub struct Helper<'a> {
    /// That of the runtime.
    name: &'static str,
    module: ModuleId,
    reader: &'a mut dyn FrameReader,
    memory: Glance<'a>,
    marks: &'a mut Marks,
    time: Nanos,
    names: Names,
    has_named: bool,
}

impl Helper<'_> {
    /// Counts the sample, unless it had no frames of the language, as one of a compiler's thread has not.
    pub fn finish(self, gaps: &mut LanguageGaps) {
        if self.names.is_in_doubt {
            gaps.enter(LanguageGap::Disagreed, self.name, 1);
        } else if self.has_named {
            gaps.enter(LanguageGap::None, self.name, 1);
        }
    }
}

impl ForeignFrames for Helper<'_> {
    fn step(
        &mut self,
        walker: &mut Walker,
        mapping: &Mapping,
        position: Position,
        marks: &mut Vec<Address>,
    ) -> Option<Result<(), End>> {
        let is_generated = mapping.module.is_jit();
        if !is_generated && mapping.module.id != self.module {
            return None;
        }
        let (start, bytes) = walker.stack();
        let frame = MachineFrame {
            registers: Registers {
                ip: walker.ip,
                stack_pointer: walker.stack_pointer(),
                frame_pointer: walker.frame_pointer(),
            },
            is_interrupted: position != Position::Calling,
            is_generated,
            register: &|number| walker.register(number),
            stack: Snapshot { start, bytes },
            time: self.time,
        };
        let step = self.reader.step(&frame, &self.memory, &mut self.names);
        self.has_named |= !self.names.frames.is_empty();
        marks.extend(self.names.frames.drain(..).map(|frame| self.marks.mark(&frame).address()));
        match step {
            Step::Caller(Registers { ip, stack_pointer, frame_pointer }) => {
                Some(walker.step_to(ip, stack_pointer, frame_pointer))
            }
            Step::Cut => Some(Err(End::Cut)),
            Step::Unwind => None,
        }
    }
}
