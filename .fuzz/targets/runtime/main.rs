//! The frames of a real runtime, whose memory the input damages. `OXPERF_FUZZ_RUNTIME` is a command that loops in it.
//!
//! An input chooses among the words that are read of the whole process, so it has no addresses of its own.
#![no_main]

mod process;

use oxperf_base::{Address, Nanos, Tid};
use oxperf_runtimes::{
    FrameReader, INTERPRETERS, MACHINE_RUNTIMES, MachineFrame, Memory, Names, Registers, SampledThread, Snapshot, Step,
};
use process::Process;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet};

const STACK_SIZE: usize = 4096;
const FRAME_POINTER: usize = 6;
const STACK_POINTER: usize = 7;
const IP: usize = 16;

#[derive(Clone, Copy)]
enum Phase {
    Layout,
    Stack,
    Frames,
}

/// For each phase, the words of each of its reads.
type Reads = [Vec<Vec<Address>>; 3];

struct View<'a> {
    process: &'a Process,
    /// Bytes that take the place of the process's.
    damage: BTreeMap<Address, u8>,
    phase: Cell<Phase>,
    /// If they are noted.
    reads: Option<RefCell<Reads>>,
}

impl Memory for View<'_> {
    fn read(&self, address: Address, out: &mut [u8]) -> Option<()> {
        self.process.read(address, out)?;
        let end = address.end_of(out.len() as u64);
        for (at, byte) in self.damage.range(address..end) {
            out[at.bytes_from(address) as usize] = *byte;
        }
        if let Some(reads) = &self.reads {
            let words = (address.0 & !7..end.0).step_by(8).map(Address);
            reads.borrow_mut()[self.phase.get() as usize].push(words.collect());
        }
        Some(())
    }
}

impl View<'_> {
    /// Frames that are not the runtime's are left by their frame pointers.
    fn walk(&self, reader: &mut dyn FrameReader, stack: Snapshot, time: Nanos) -> usize {
        let all = &self.process.registers;
        let frame_pointer = Some(Address(all[FRAME_POINTER]));
        let mut registers = Some(Registers { ip: Address(all[IP]), stack_pointer: stack.start, frame_pointer });
        let mut names = Names::default();
        for depth in 0..32 {
            let Some(now) = registers else { break };
            let frame = MachineFrame {
                registers: now,
                is_interrupted: depth == 0,
                is_generated: self.process.generated.iter().any(|code| code.contains(&now.ip)),
                register: &|number| all.get(usize::from(number)).copied().filter(|_| depth == 0),
                stack,
                time,
            };
            registers = match reader.step(&frame, self, &mut names) {
                Step::Caller(caller) => Some(caller),
                Step::Cut => None,
                Step::Unwind => now.frame_pointer.and_then(|base| {
                    let (ip, frame_pointer) = (Address(stack.word(base.plus(8))?), stack.word(base).map(Address));
                    Some(Registers { ip, stack_pointer: base.plus(16), frame_pointer })
                }),
            };
        }
        names.frames.len()
    }

    /// Samples twice, the second time with what the reader has kept. Gives the number of named frames.
    fn count_frames(&self) -> Option<usize> {
        let Process { marker, image, code, tid, registers, .. } = self.process;
        self.phase.set(Phase::Stack);
        let start = Address(registers[STACK_POINTER]);
        let bytes = (0..4).find_map(|halvings| self.bytes(start, STACK_SIZE >> halvings))?;
        let stack = Snapshot { start, bytes: &bytes };
        self.phase.set(Phase::Layout);
        if let Some(runtime) = INTERPRETERS.iter().find(|runtime| runtime.marker == *marker) {
            let mut interpreter = runtime.open(image, code.clone(), self).ok()?;
            self.phase.set(Phase::Frames);
            let read = |is_waiting| {
                let reading =
                    interpreter.read(&SampledThread { own_id: Tid(*tid), registers, stack, is_waiting }, self);
                Some(reading?.calls.iter().map(|call| call.frames.len()).sum())
            };
            return [true, false].map(read)[0];
        }
        let mut reader = (MACHINE_RUNTIMES.iter().find(|runtime| runtime.marker == *marker)?.open)(image, self).ok()?;
        self.phase.set(Phase::Frames);
        Some([1, 9000].map(|time| self.walk(&mut *reader, stack, Nanos::from_millis(time)))[0])
    }
}

fn start() -> (Process, Reads) {
    let process = Process::start(&std::env::var("OXPERF_FUZZ_RUNTIME").expect("OXPERF_FUZZ_RUNTIME should be set"));
    let reads = Some(RefCell::default());
    let mut view = View { process: &process, damage: BTreeMap::new(), phase: Phase::Layout.into(), reads };
    let frames = view.count_frames().filter(|count| *count > 0).expect("the runtime's frames should be readable");
    let mut reads = view.reads.take().unwrap().into_inner();
    for reads in &mut reads {
        let mut seen = HashSet::new();
        reads.retain(|words| !words.is_empty() && seen.insert(words.clone()));
    }
    eprintln!("{frames} frames are named, by {:?} reads", reads.each_ref().map(Vec::len));
    (process, reads)
}

thread_local!(static STOPPED: (Process, Reads) = start());

/// Changes one word. The read is chosen first, so that a large table is hit no more often than a pointer.
fn damage(view: &mut View, reads: &Reads, change: [u8; 8]) -> Option<()> {
    let [phase, read_low, read_high, word_low, word_high, how, a, b] = change;
    let reads = &reads[usize::from(phase % 8).min(Phase::Frames as usize)];
    let (read, word) = (u16::from_le_bytes([read_low, read_high]), u16::from_le_bytes([word_low, word_high]));
    let words = &reads[usize::from(read).checked_rem(reads.len())?];
    let at = words[usize::from(word) % words.len()];
    let (old, signed) = (view.word(at)?, i64::from(a.cast_signed()).cast_unsigned());
    let other = &reads[usize::from(read.wrapping_add_signed(a.cast_signed().into())) % reads.len()];
    let near = other[usize::from(b >> 1) % other.len()];
    let replace = |bits: u32, value: u64| {
        let (mask, shift) = (u64::MAX >> (64 - bits), u32::from(b) * bits % 64);
        old & !(mask << shift) | (value & mask) << shift
    };
    let new = match how % 8 {
        0 => replace(8, signed),
        1 => replace(16, signed),
        2 => replace(32, signed),
        3 => replace(32, signed ^ 1 << 31),
        4 => signed << (b % 64),
        5 => old.wrapping_add(signed << (b % 64)),
        6 => view.word(near)?,
        _ => near.0 + u64::from(b & 1),
    };
    view.damage.extend((0..).map(|offset| at.plus(offset)).zip(new.to_le_bytes()));
    Some(())
}

libfuzzer_sys::fuzz_target!(init: STOPPED.with(|_| ()), |data: &[u8]| {
    STOPPED.with(|(process, reads)| {
        let mut view = View { process, damage: BTreeMap::new(), phase: Phase::Layout.into(), reads: None };
        data.as_chunks().0.iter().for_each(|change| _ = damage(&mut view, reads, *change));
        view.count_frames();
    });
});
