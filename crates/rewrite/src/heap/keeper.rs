//! Follows the recorded processes from their start to their end, and passes each message on to its heap.

use super::HeapSettings;
use super::closing::Closing;
use super::process::{Heap, Occasion};
use super::programs::{Start, blindness_of};
use super::slice::{Slice, append_note, origin_in};
use super::stacks::Stacks;
use crate::stacks::ChainBuilder;
use foldhash::{HashMap, HashSet};
use oxperf_analysis::code::{ModuleId, ModuleKind};
use oxperf_analysis::feed::Observation;
use oxperf_analysis::timeline::{Space, Task};
use oxperf_base::{Nanos, Pid, Tid};
use oxperf_format::heap::{Blindness, Ending, HeapEvents, HeapNote, Message, MessageKind};
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{Record, misc};
use oxperf_format::sideband::{Lineage, Mmap, Sideband};
use std::collections::BTreeMap;

/// A slice is this share of the time so far, within those bounds.
const SLICES_IN_RUN: u64 = 1000;
const SHORTEST_SLICE: Nanos = Nanos::from_millis(1);
const LONGEST_SLICE: Nanos = Nanos::from_millis(100);
/// A slice also ends at a peak that is higher by this share than at the end of any before. Readers see only those ends.
const PEAK_PRECISION: u64 = 256;
/// A program that was started less than this before the recording's end may just not have connected yet.
const TIME_TO_CONNECT: Nanos = Nanos::from_millis(250);

#[derive(Default)]
struct Process {
    heap: Heap,
    start: Start,
    space: Space,
    threads: usize,
    /// The most that it has held at the end of a slice.
    written_peak: u64,
    /// That of its main thread, while others run on. Readers forget its maps with it.
    held_back_exit: Option<Lineage>,
}

/// Makes a recording of a heap from messages and the kernel's records, which come in the order of their times.
pub struct HeapKeeper<'a> {
    settings: &'a HeapSettings,
    events: HeapEvents,
    processes: BTreeMap<Pid, Process>,
    /// The threads whose end has not been written.
    living: HashMap<Tid, Pid>,
    stacks: Stacks,
    slice: Slice,
    mapping_records: HashMap<ModuleId, Vec<u8>>,
    blindness_of_files: HashMap<ModuleId, Option<Blindness>>,
    noted: HashSet<(u8, Vec<u8>)>,
    first_time: Option<Nanos>,
    /// No later record is stamped earlier, even if its thread was slow to publish it.
    time: Nanos,
    /// Whether messages have been lost, after which none means anything.
    is_cut_off: bool,
}

impl<'a> HeapKeeper<'a> {
    /// `metadata` is that of the new recording.
    pub fn new(settings: &'a HeapSettings, metadata: &Metadata) -> Option<Self> {
        Some(Self {
            settings,
            events: HeapEvents::of(metadata)?,
            processes: BTreeMap::new(),
            living: HashMap::default(),
            stacks: Stacks::default(),
            slice: Slice::default(),
            mapping_records: HashMap::default(),
            blindness_of_files: HashMap::default(),
            noted: HashSet::default(),
            first_time: None,
            time: Nanos::ZERO,
            is_cut_off: false,
        })
    }

    /// Takes a sample, which is a message.
    pub fn take(&mut self, observation: &Observation, chains: &mut ChainBuilder, out: &mut Vec<u8>) {
        let Observation { sample, task, event, .. } = observation;
        let Some(message) = Message::of(event, sample) else { return };
        let mut marks = Vec::new();
        let callchain = sample.user_registers.is_of_64_bit_task().then(|| chains.build(observation, &mut marks));
        self.slice.marks.append(&mut marks);
        self.follow_message(message, sample.origin.time, task, callchain, out);
    }

    pub(super) fn follow_message(
        &mut self,
        message: Message,
        time: Nanos,
        task: &Task,
        callchain: Option<&[u64]>,
        out: &mut Vec<u8>,
    ) {
        if self.is_cut_off {
            return;
        }
        if self.ends_slice(message, time, task.pid) {
            self.end_slice(out);
        }
        self.time = time.max(self.time + Nanos(1));
        match message.kind {
            MessageKind::TimePasses => {}
            MessageKind::Stalled => self.cut_off(Blindness::Stalled, out),
            MessageKind::Overwritten => self.cut_off(Blindness::Overwritten, out),
            MessageKind::Connected => self.connect(task.pid, message.length != 0, out),
            _ => {
                let stack = callchain.map(|callchain| self.stacks.keep(callchain, &self.settings.library, &task.user));
                let (settings, slice) = (self.settings, &mut self.slice);
                let mut occasion = Occasion { message, time: self.time, task, stack, settings, slice };
                self.processes.entry(task.pid).or_default().heap.follow(&mut occasion);
                self.time = occasion.time;
            }
        }
    }

    fn ends_slice(&mut self, message: Message, time: Nanos, pid: Pid) -> bool {
        let elapsed = time - *self.first_time.get_or_insert(time);
        let length = Nanos(elapsed.0 / SLICES_IN_RUN).clamp(SHORTEST_SLICE, LONGEST_SLICE);
        let is_at_new_peak = |process: &Process| {
            process.heap.holdings.held() > process.written_peak.saturating_add(process.written_peak / PEAK_PRECISION)
        };
        match message.kind {
            _ if self.slice.start.is_some_and(|start| time - start >= length) => true,
            MessageKind::TimePasses => true,
            MessageKind::Allocated | MessageKind::Opened => false,
            _ => self.processes.get(&pid).is_some_and(is_at_new_peak),
        }
    }

    fn end_slice(&mut self, out: &mut Vec<u8>) {
        for pid in self.slice.end(self.time, &self.events, out) {
            if let Some(process) = self.processes.get_mut(&pid) {
                process.written_peak = process.written_peak.max(process.heap.holdings.held());
            }
        }
    }

    fn note_unseen(&mut self, blindness: Blindness, program: &[u8], pid: Pid, out: &mut Vec<u8>) {
        if self.noted.insert((blindness as u8, program.to_vec())) {
            let note = HeapNote::Unseen { blindness, program: program.to_vec() };
            append_note(&note, origin_in(pid, self.time), &self.events, out);
        }
    }

    fn connect(&mut self, pid: Pid, is_shadowed: bool, out: &mut Vec<u8>) {
        let start = &mut self.processes.entry(pid).or_default().start;
        start.is_explained = true;
        if let Some(program) = start.program.clone().filter(|_| is_shadowed) {
            self.end_slice(out);
            self.note_unseen(Blindness::OwnAllocator, program.path.as_bytes(), pid, out);
        }
    }

    fn cut_off(&mut self, blindness: Blindness, out: &mut Vec<u8>) {
        self.close_all(out);
        self.note_unseen(blindness, b"", Pid::IDLE, out);
        self.is_cut_off = true;
    }

    /// Takes one of the kernel's other records, and writes it too. `task` is its thread's, as it is afterwards.
    pub fn follow(&mut self, record: Record, time: Nanos, task: &Task, out: &mut Vec<u8>) {
        self.end_slice(out);
        self.time = self.time.max(time);
        match Sideband::parse(record).filter(|_| !self.is_cut_off) {
            Some(Sideband::Fork(child)) => self.fork(child),
            Some(Sideband::Exit(lineage)) => return self.exit(lineage, record, out),
            Some(Sideband::Comm { pid, is_exec: true, .. }) => self.exec(pid, out),
            Some(Sideband::Comm { pid, .. }) => {
                if let Some((blindness, program)) = &self.settings.unseen_command {
                    self.note_unseen(*blindness, program, pid, out);
                }
            }
            Some(Sideband::Mmap(mmap)) => self.map(&mmap, record, task, out),
            _ => {}
        }
        out.extend_from_slice(record.bytes);
    }

    fn fork(&mut self, Lineage { pid, parent_pid, tid, .. }: Lineage) {
        self.living.insert(tid, pid);
        if let Some(parent) = self.processes.get(&parent_pid).filter(|_| pid != parent_pid) {
            let child = Process { heap: parent.heap.forked(), space: parent.space.clone(), ..Process::default() };
            self.processes.insert(pid, child);
        }
        self.processes.entry(pid).or_default().threads += 1;
    }

    fn exec(&mut self, pid: Pid, out: &mut Vec<u8>) {
        let mut heap = Heap::default();
        if let Some(before) = self.processes.remove(&pid) {
            self.judge_start(&before.start, pid, out);
            append_note(&HeapNote::Closed(Ending::Replaced), origin_in(pid, self.time), &self.events, out);
            heap = before.heap.replaced();
        }
        self.living.insert(pid.main_thread(), pid);
        let start = Start { time: Some(self.time), ..Start::default() };
        self.processes.insert(pid, Process { heap, start, threads: 1, ..Process::default() });
    }

    /// For a program that is at its end.
    fn judge_start(&mut self, start: &Start, pid: Pid, out: &mut Vec<u8>) {
        if let (Some(blindness), Some(program)) = (start.blindness(), &start.program) {
            self.note_unseen(blindness, program.path.as_bytes(), pid, out);
        }
    }

    fn map(&mut self, mmap: &Mmap, record: Record, task: &Task, out: &mut Vec<u8>) {
        let Some(process) = self.processes.get_mut(&mmap.pid) else { return };
        process.space = task.user.clone();
        let module = task.user.find(mmap.start).map(|mapping| &mapping.module);
        let Some(module) = module.filter(|module| module.kind == ModuleKind::File) else { return };
        self.mapping_records.entry(module.id).or_insert_with(|| record.bytes.to_vec());
        let start = &mut process.start;
        start.has_library |= module.name == self.settings.library;
        if start.time.is_none() || start.program.is_some() {
            return;
        }
        start.program = Some(module.clone());
        // A loader that is started by name has none itself, and loads the library all the same.
        let judge = || module.elf().filter(|_| !module.is_c_runtime()).and_then(blindness_of);
        if let Some(blindness) = *self.blindness_of_files.entry(module.id).or_insert_with(judge) {
            start.is_explained = true;
            self.note_unseen(blindness, module.path.as_bytes(), mmap.pid, out);
        }
    }

    fn exit(&mut self, lineage: Lineage, record: Record, out: &mut Vec<u8>) {
        if let Some(process) = self.processes.get_mut(&lineage.pid) {
            process.threads = process.threads.saturating_sub(1);
            if process.threads == 0 {
                self.close(lineage.pid, Ending::Exited, out);
            } else if lineage.tid == lineage.pid.main_thread() {
                process.held_back_exit = Some(lineage);
                return;
            }
        }
        self.living.remove(&lineage.tid);
        Sideband::Exit(lineage).append(record.misc, &self.events.attr, origin_in(lineage.pid, self.time), out);
    }

    fn close(&mut self, pid: Pid, ending: Ending, out: &mut Vec<u8>) {
        let Some(Process { heap, start, space, held_back_exit, .. }) = self.processes.remove(&pid) else { return };
        let is_starting =
            ending == Ending::Outlived && start.time.is_some_and(|time| self.time - time < TIME_TO_CONNECT);
        if !is_starting {
            self.judge_start(&start, pid, out);
        }
        let Self { time, living, mapping_records, events, .. } = &*self;
        Closing { pid, time: *time, space: &space, program: heap.program, living, mapping_records, events, out }
            .write(heap.holdings.close());
        append_note(&HeapNote::Closed(ending), origin_in(pid, *time), events, out);
        if let Some(lineage) = held_back_exit {
            Sideband::Exit(lineage).append(misc::USER, &events.attr, origin_in(pid, *time), out);
            self.living.remove(&lineage.tid);
        }
    }

    fn close_all(&mut self, out: &mut Vec<u8>) {
        self.end_slice(out);
        while let Some((pid, _)) = self.processes.first_key_value() {
            self.close(*pid, Ending::Outlived, out);
        }
    }

    /// Ends the heaps of the processes that still run.
    pub fn finish(mut self, out: &mut Vec<u8>) {
        self.end_slice(out);
        self.time = self.time.max(self.settings.end.get().copied().unwrap_or_default());
        self.close_all(out);
    }
}
