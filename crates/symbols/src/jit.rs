//! The names of code that a JIT compiler made: perf map files and jitdump files.

use crate::dwarf::SourceLine;
use oxperf_base::{Address, Nanos};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JitFunction {
    pub name: Arc<str>,
    pub start: Address,
    pub size: u64,
    /// When it was put there, on the compiler's clock. A map file has no times, and gives 0.
    pub time: Nanos,
    /// By offset.
    lines: Vec<(u64, SourceLine)>,
}

impl JitFunction {
    /// The source of the code that is `offset` bytes into the function.
    pub fn line_at(&self, offset: u64) -> Option<&SourceLine> {
        self.lines.iter().rfind(|(from, _)| *from <= offset).map(|(_, line)| line)
    }
}

#[derive(Debug, Default)]
pub struct JitCode {
    /// In the order in which they were made.
    pub functions: Vec<JitFunction>,
    /// When a jitdump file was started.
    pub start_time: Option<Nanos>,
    /// Whether some of the file could not be read.
    pub is_damaged: bool,
    /// Stretches of memory by their start, each with the functions that have covered it, oldest first.
    stretches: BTreeMap<Address, Vec<u32>>,
}

impl JitCode {
    /// Reads lines of `START SIZE name`, in hexadecimal.
    pub fn from_map(text: &str) -> Self {
        let parse = |line: &str| {
            let hex = |word: &str| u64::from_str_radix(word.trim_start_matches("0x").trim_start_matches("0X"), 16).ok();
            let (start, rest) = line.split_once(char::is_whitespace)?;
            let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
            Some(JitFunction {
                name: name.trim_start().into(),
                start: Address(hex(start)?),
                size: hex(size)?,
                time: Nanos::ZERO,
                lines: Vec::new(),
            })
        };
        let mut code = Self::default();
        for line in text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
            match parse(line) {
                Some(function) => code.add(function),
                None => code.is_damaged = true,
            }
        }
        code
    }

    pub fn from_dump(bytes: &[u8]) -> Self {
        let mut code = Self::default();
        code.is_damaged = code.read_dump(bytes).is_none();
        code
    }

    fn read_dump(&mut self, bytes: &[u8]) -> Option<()> {
        const MAGIC: u32 = 0x4a69_5444;
        const LOAD: u32 = 0;
        const MOVE: u32 = 1;
        const DEBUG_INFO: u32 = 2;
        let header = Fields(bytes);
        header.u32(0).filter(|magic| *magic == MAGIC)?;
        self.start_time = Some(Nanos(header.u64(24)?));
        let mut rest = bytes.get((header.u32(8)? as usize).max(40)..)?;
        let mut lines = Vec::new();
        while !rest.is_empty() {
            let (record, after) = rest.split_at_checked((Fields(rest).u32(4)? as usize).max(16))?;
            let (record, time) = (Fields(record), Nanos(Fields(record).u64(8)?));
            rest = after;
            match record.u32(0)? {
                LOAD => {
                    let (start, size, name) = (record.u64(32)?, record.u64(40)?, record.text(56)?);
                    let mut lines: Vec<(u64, SourceLine)> = std::mem::take(&mut lines);
                    lines.retain_mut(|(address, _)| {
                        address.checked_sub(start).map(|offset| *address = offset).is_some()
                    });
                    self.add(JitFunction {
                        name: String::from_utf8_lossy(name).into(),
                        start: Address(start),
                        size,
                        time,
                        lines,
                    });
                }
                MOVE => {
                    let Some(moved) = self.find(Address(record.u64(32)?), time) else { continue };
                    self.add(JitFunction { start: Address(record.u64(40)?), time, ..self.functions[moved].clone() });
                }
                // The lines of the function that is loaded next.
                DEBUG_INFO => lines = record.lines().unwrap_or_default(),
                _ => {}
            }
        }
        Some(())
    }

    fn add(&mut self, function: JitFunction) {
        /// Bounds the work for one function, and the history of one address, in a file made to be slow.
        const MOST_OVERLAPS: usize = 4096;
        let (start, end) = (function.start, function.start.end_of(function.size));
        for boundary in [start, end] {
            let covering = self.stretches.range(..=boundary).next_back().map(|(_, functions)| functions);
            let recent = covering.map(|functions| functions[functions.len().saturating_sub(MOST_OVERLAPS)..].to_vec());
            self.stretches.entry(boundary).or_insert(recent.unwrap_or_default());
        }
        for (_, functions) in self.stretches.range_mut(start..end).take(MOST_OVERLAPS) {
            functions.push(self.functions.len() as u32);
        }
        self.functions.push(function);
    }

    /// The index of the function that was at an address at a time. Without times the last one written wins.
    pub fn find(&self, address: Address, time: Nanos) -> Option<usize> {
        let (_, functions) = self.stretches.range(..=address).next_back()?;
        let loaded = functions.partition_point(|index| self.functions[*index as usize].time <= time);
        // A compiler may run code just before it logs it.
        functions.get(loaded.saturating_sub(1)).map(|index| *index as usize)
    }
}

#[derive(Clone, Copy)]
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn u32(self, offset: usize) -> Option<u32> {
        self.0.get(offset..)?.first_chunk().copied().map(u32::from_ne_bytes)
    }

    fn u64(self, offset: usize) -> Option<u64> {
        self.0.get(offset..)?.first_chunk().copied().map(u64::from_ne_bytes)
    }

    fn text(self, offset: usize) -> Option<&'a [u8]> {
        let rest = self.0.get(offset..)?;
        Some(&rest[..memchr::memchr(0, rest)?])
    }

    fn lines(self) -> Option<Vec<(u64, SourceLine)>> {
        let mut offset = 32;
        let mut entry = || {
            let (address, line, path) = (self.u64(offset)?, self.u32(offset + 8)?, self.text(offset + 16)?);
            offset += 16 + path.len() + 1;
            Some((address, SourceLine { path: String::from_utf8_lossy(path).into(), line }))
        };
        (0..self.u64(24)?).map(|_| entry()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name_at(code: &JitCode, address: u64, time: u64) -> Option<&str> {
        code.find(Address(address), Nanos(time)).map(|index| &*code.functions[index].name)
    }

    #[test]
    fn a_map_reads_the_same_however_it_was_saved() {
        for text in ["1000 20 JS:*f a.js\n1010 8 g\n", "0x1000\t0x20  JS:*f a.js \r\n\r\n 0x1010 0x8 g"] {
            let code = JitCode::from_map(text);
            let names = [0x1000, 0x1010, 0x1018, 0x1020].map(|address| name_at(&code, address, 5));
            assert_eq!(names, [Some("JS:*f a.js"), Some("g"), Some("JS:*f a.js"), None]);
            assert!(!code.is_damaged);
        }
    }

    #[test]
    fn a_reused_address_is_resolved_by_time_even_in_a_cut_dump() {
        let mut dump = [0x4a69_5444u32, 1, 40, 62, 0, 7, 0, 0, 0, 0].map(u32::to_ne_bytes).concat();
        for (time, name) in [(100u64, b"old\0"), (200, b"new\0"), (300, b"cut\0")] {
            dump.extend([0u32, 60].map(u32::to_ne_bytes).concat());
            dump.extend([time, 0, 0x5000, 0x5000, 0x40, 0].map(u64::to_ne_bytes).concat());
            dump.extend(name);
        }
        let code = JitCode::from_dump(&dump[..dump.len() - 9]);
        assert_eq!([150, 250, 350].map(|time| name_at(&code, 0x5010, time)), [Some("old"), Some("new"), Some("new")]);
        assert!(code.is_damaged);
    }
}
