//! Copying, filling and mapping memory.

use crate::meter::Meter;
use crate::sys::Mapping;
use crate::tasks::{cannot_start, join_all, small_thread};
use oxperf_base::{Error, Machine, Result};
use rustix::mm::MapFlags;
use std::hint::black_box;

#[cfg(target_arch = "x86_64")]
use crate::sys::x86;

#[derive(Clone, Copy)]
enum Work {
    Copy(fn(&mut [u8], &[u8])),
    Fill(fn(&mut [u8], u8)),
    Map { populates: bool },
}

/// One way to do what a benchmark measures.
pub struct Function {
    /// What `-f` chooses it by.
    pub name: &'static str,
    /// What it does, in a few words.
    pub description: &'static str,
    work: Work,
}

/// The ways of `mem memcpy`.
pub const COPIES: &[Function] = &[
    Function { name: "default", description: "the C library's memcpy()", work: Work::Copy(<[u8]>::copy_from_slice) },
    #[cfg(target_arch = "x86_64")]
    Function {
        name: "x86-64-unrolled",
        description: "a loop of four words a turn",
        work: Work::Copy(x86::copy_unrolled),
    },
    #[cfg(target_arch = "x86_64")]
    Function { name: "x86-64-movsq", description: "rep movsq", work: Work::Copy(x86::copy_by_movsq) },
];

/// The ways of `mem memset`.
pub const FILLS: &[Function] = &[
    Function { name: "default", description: "the C library's memset()", work: Work::Fill(<[u8]>::fill) },
    #[cfg(target_arch = "x86_64")]
    Function {
        name: "x86-64-unrolled",
        description: "a loop of four words a turn",
        work: Work::Fill(x86::fill_unrolled),
    },
    #[cfg(target_arch = "x86_64")]
    Function { name: "x86-64-stosq", description: "rep stosq", work: Work::Fill(x86::fill_by_stosq) },
];

/// The ways of `mem mmap`.
pub const MAPPINGS: &[Function] = &[
    Function { name: "demand", description: "mmap(), and a fault for each page", work: Work::Map { populates: false } },
    Function { name: "populate", description: "mmap() with MAP_POPULATE", work: Work::Map { populates: true } },
];

/// The size of the pages that memory is mapped with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pages {
    /// The machine's usual size.
    Small,
    /// 2 MB.
    Huge,
    /// 1 GB.
    Gigantic,
}

/// What the memory benchmarks have in common.
pub struct Settings {
    /// Of each buffer, in bytes.
    pub size: usize,
    /// What the buffers are made of.
    pub pages: Pages,
    /// The most bytes for one call.
    pub chunk: usize,
    /// How often the whole buffer is worked through.
    pub loops: u64,
    /// How many do so at once, each with separate buffers.
    pub threads: usize,
    /// Unless it is 0, where each page is touched is random.
    pub seed: u64,
    /// Whether the cost is in cycles, and not in nanoseconds.
    pub counts_cycles: bool,
}

impl Settings {
    fn page_size(&self) -> usize {
        match self.pages {
            Pages::Small => rustix::param::page_size(),
            Pages::Huge => 2 << 20,
            Pages::Gigantic => 1 << 30,
        }
    }

    fn map(&self, populates: bool) -> Result<Mapping> {
        let flags = match self.pages {
            Pages::Small => MapFlags::empty(),
            Pages::Huge => MapFlags::HUGETLB | MapFlags::HUGE_2MB,
            Pages::Gigantic => MapFlags::HUGETLB | MapFlags::HUGE_1GB,
        };
        let flags = if populates { flags | MapFlags::POPULATE } else { flags };
        let mapping = Mapping::new(self.size.next_multiple_of(self.page_size()), flags).map_err(|error| {
            let cure = match self.pages {
                Pages::Small => "ask for less with `-s`",
                _ => "such pages have to be reserved first, in /sys/kernel/mm/hugepages",
            };
            Error::io(format_args!("cannot map {} bytes", self.size), error).help(cure)
        })?;
        if self.pages == Pages::Small {
            mapping.refuse_huge_pages();
        }
        Ok(mapping)
    }

    /// A buffer whose pages are all there, so that no fault is measured.
    fn buffer(&self) -> Result<Mapping> {
        let mut mapping = self.map(false)?;
        mapping.bytes().fill(1);
        Ok(mapping)
    }

    /// The kernel would promise the memory, and then kill some process for it.
    fn check_memory(&self, buffers: usize) -> Result<()> {
        let available = Machine::running().proc_field("meminfo", "MemAvailable");
        let kilobytes = available.and_then(|text| text.trim_end_matches(" kB").parse::<usize>().ok());
        let needed = self.size.saturating_mul(buffers * self.threads);
        match kilobytes {
            Some(kilobytes) if self.pages == Pages::Small && needed / 1024 > kilobytes => {
                let cause =
                    format!("this needs {} MB of memory, and {} MB are available", needed >> 20, kilobytes >> 10);
                Err(Error::new(cause).help("ask for less with `-s`"))
            }
            _ => Ok(()),
        }
    }

    fn touch_pages(&self, bytes: &mut [u8], random: &mut u64) {
        for page in bytes[..self.size].chunks_mut(self.page_size()) {
            // Xorshift, which stays at 0 without a seed.
            *random ^= *random << 13;
            *random ^= *random >> 7;
            *random ^= *random << 17;
            *black_box(&mut page[*random as usize % page.len()]) = 1;
        }
    }

    fn measure_copies(&self, copy: fn(&mut [u8], &[u8]), meter: &mut Meter) -> Result<u64> {
        let mut to = self.buffer()?;
        let mut from = self.buffer()?;
        let to = &mut to.bytes()[..self.size];
        let from = &from.bytes()[..self.size];
        let (cost, ()) = meter.measure(|| {
            for _ in 0..self.loops {
                for (to, from) in to.chunks_mut(self.chunk).zip(from.chunks(self.chunk)) {
                    copy(black_box(to), from);
                }
            }
        })?;
        Ok(cost)
    }

    fn measure_fills(&self, fill: fn(&mut [u8], u8), meter: &mut Meter) -> Result<u64> {
        let mut to = self.buffer()?;
        let (cost, ()) = meter.measure(|| {
            for turn in 0..self.loops {
                for to in to.bytes()[..self.size].chunks_mut(self.chunk) {
                    fill(black_box(to), turn as u8);
                }
            }
        })?;
        Ok(cost)
    }

    fn measure_mappings(&self, populates: bool, meter: &mut Meter) -> Result<u64> {
        let mut total = 0;
        let mut random = self.seed;
        for _ in 0..self.loops {
            let (cost, mapping) = meter.measure(|| {
                let mut mapping = self.map(populates)?;
                self.touch_pages(mapping.bytes(), &mut random);
                Ok::<_, Error>(mapping)
            })?;
            // Unmapping is not measured.
            drop(mapping?);
            total += cost;
        }
        Ok(total)
    }

    fn run_on_this_thread(&self, work: Work) -> Result<u64> {
        let meter = &mut Meter::new(self.counts_cycles)?;
        match work {
            Work::Copy(copy) => self.measure_copies(copy, meter),
            Work::Fill(fill) => self.measure_fills(fill, meter),
            Work::Map { populates } => self.measure_mappings(populates, meter),
        }
    }

    /// Gives each thread's nanoseconds, or cycles.
    pub fn run(&self, function: &Function) -> Result<Vec<u64>> {
        self.check_memory(if matches!(function.work, Work::Copy(_)) { 2 } else { 1 })?;
        if self.threads == 1 {
            return Ok(vec![self.run_on_this_thread(function.work)?]);
        }
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for _ in 0..self.threads {
                let thread = small_thread().spawn_scoped(scope, || self.run_on_this_thread(function.work));
                threads.push(thread.map_err(cannot_start)?);
            }
            join_all(threads)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_function_moves_every_byte_and_no_more() {
        let from: Vec<u8> = (1..=100).collect();
        for (function, length) in
            COPIES.iter().chain(FILLS).flat_map(|function| [0, 7, 64, 75].map(|length| (function, length)))
        {
            let mut to = vec![0; 100];
            let mut expected = vec![0; 100];
            match function.work {
                Work::Copy(copy) => {
                    copy(&mut to[3..][..length], &from[..length]);
                    expected[3..][..length].copy_from_slice(&from[..length]);
                }
                Work::Fill(fill) => {
                    fill(&mut to[3..][..length], 9);
                    expected[3..][..length].fill(9);
                }
                Work::Map { .. } => unreachable!(),
            }
            assert_eq!(to, expected, "{} of {length}", function.name);
        }
    }
}
