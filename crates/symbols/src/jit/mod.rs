//! The names of code that a JIT compiler made: perf map files and jitdump files.

mod anonymous;
mod author;
mod dump;
mod dump_lines;
mod file;
pub mod image;
mod lines;
mod map;
mod names;
mod process;
mod stored;

#[cfg(test)]
mod file_tests;
#[cfg(test)]
mod tests;

pub use anonymous::AnonymousCode;
pub use author::{Author, Refusal};
pub use file::{JitFile, JitFormat};
pub use names::JitName;
pub use process::{LiveProcess, boot_time, map_name, waking_boot_time};
pub use stored::{END_KEY, ProcessKey, Stored, TICKS_KEY};

use crate::elf::InstructionSet;
use crate::source::SourceLine;
use crate::unwind::{CallFrames, Rule};
use lines::Lines;
use oxperf_base::{Address, Nanos};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Bounds the work for one function, and the history of one address, in a file made to be slow.
const MOST_OVERLAPS: usize = 4096;

/// One compilation of a function, at one place in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JitFunction {
    /// As the compiler wrote it.
    pub name: Arc<str>,
    /// Its first byte.
    pub start: Address,
    /// In bytes.
    pub size: u64,
    /// When it was put there, on the compiler's clock. A map file has no times, and gives zero.
    pub time: Nanos,
    /// Its instructions, which only a jitdump file has.
    pub code: Option<Arc<[u8]>>,
    lines: Lines,
    /// An `.eh_frame` section that describes it alone.
    call_frames: Option<Arc<[u8]>>,
}

impl JitFunction {
    /// The source of the code that is `offset` bytes into the function.
    pub fn line_at(&self, offset: u64) -> Option<&SourceLine> {
        self.lines.at(offset)
    }
}

/// All the code that one process compiled. It may have used an address several times.
#[derive(Debug, Default)]
pub struct JitCode {
    /// In the order in which they were made.
    pub functions: Vec<JitFunction>,
    /// When a jitdump file was started.
    pub start_time: Option<Nanos>,
    /// Whether its times are ticks of the processor's counter, rather than nanoseconds.
    pub counts_ticks: bool,
    /// That of its code, if a jitdump file names one that we know.
    pub instruction_set: Option<InstructionSet>,
    /// Whether some of the file could not be read.
    pub is_damaged: bool,
    /// Stretches of memory by their start, each with the indices of the functions that have covered it, oldest first.
    stretches: BTreeMap<Address, Vec<u32>>,
}

impl JitCode {
    /// An ELF file with one function, if its instructions are known.
    pub fn image_of(&self, function: usize) -> Option<image::Image> {
        let JitFunction { name, code, lines, .. } = self.functions.get(function)?;
        let code = code.as_deref()?;
        let inside = lines.starts.iter().filter(|line| line.offset < code.len() as u64);
        let mut lines: Vec<_> = inside.map(|line| (line.offset, line.source.clone())).collect();
        lines.sort_by_key(|(offset, _)| *offset);
        Some(image::FunctionImage { name, instruction_set: self.instruction_set?, code, lines }.to_image())
    }

    /// The index of the function that was at an address at a time. Without times the last one written wins.
    pub fn find(&self, address: Address, time: Nanos) -> Option<usize> {
        let history = self.history_of(address);
        let loaded = history.partition_point(|index| self.functions[*index as usize].time <= time);
        // A compiler may run code just before it logs it, so the first is taken even if it is later.
        history.get(loaded.saturating_sub(1)).map(|index| *index as usize)
    }

    /// How to get to the caller from so many bytes into a function, if the compiler has said.
    pub fn unwind_rule(&self, function: usize, offset: u64) -> Option<Rule> {
        CallFrames::rule_of_only_function(
            self.functions.get(function)?.call_frames.as_ref()?,
            self.instruction_set?,
            offset,
        )
    }

    /// Whether .NET has made a function to take over a loop that was running, in the frame of its earlier form.
    pub fn replaces_on_stack(&self, function: usize) -> bool {
        self.functions.get(function).is_some_and(|function| function.name.ends_with("OSR]"))
    }

    /// For a dump that breaks off, as those of .NET 10 do: goes on with what the same process's map has besides.
    pub fn complete_from(&mut self, map: Self) {
        let time = self.functions.last().map_or(Nanos::ZERO, |last| last.time);
        for function in map.functions {
            let known = self.find(function.start, time).map(|index| &self.functions[index]);
            if known.is_none_or(|known| (known.start, known.size) != (function.start, function.size)) {
                self.add(JitFunction { time, ..function });
            }
        }
        self.is_damaged = map.is_damaged;
    }

    /// Puts its times on a clock of nanoseconds. Without one, the last function at an address counts, as in a map.
    pub fn convert_ticks(&mut self, clock: Option<impl Fn(u64) -> Nanos>) {
        if std::mem::take(&mut self.counts_ticks) {
            self.start_time = self.start_time.zip(clock.as_ref()).map(|(start, clock)| clock(start.0));
            for function in &mut self.functions {
                function.time = clock.as_ref().map_or(Nanos::ZERO, |clock| clock(function.time.0));
            }
        }
    }

    fn history_of(&self, address: Address) -> &[u32] {
        match self.stretches.range(..=address).next_back() {
            Some((_start, history)) => history,
            None => &[],
        }
    }

    fn add(&mut self, function: JitFunction) {
        let end = function.start.end_of(function.size);
        self.split_stretch_at(function.start);
        self.split_stretch_at(end);
        for (_start, history) in self.stretches.range_mut(function.start..end).take(MOST_OVERLAPS) {
            history.push(self.functions.len() as u32);
        }
        self.functions.push(function);
    }

    /// Has a stretch start at an address, with the history that the address has so far.
    fn split_stretch_at(&mut self, address: Address) {
        if self.stretches.contains_key(&address) {
            return;
        }
        let history = self.history_of(address);
        let recent = history[history.len().saturating_sub(MOST_OVERLAPS)..].to_vec();
        self.stretches.insert(address, recent);
    }
}
