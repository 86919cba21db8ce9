//! Tells from a program's file, and from how it started, why its allocations cannot be seen.

use oxperf_analysis::code::Module;
use oxperf_base::Nanos;
use oxperf_format::heap::Blindness;
use oxperf_symbols::elf::{Elf, InstructionSet};
use std::sync::Arc;

const OUR_INSTRUCTIONS: InstructionSet =
    if cfg!(target_arch = "aarch64") { InstructionSet::Arm64 } else { InstructionSet::X86_64 };
/// A message or a setting of jemalloc, mimalloc and tcmalloc, which stripping leaves. Each is in two parts, or oxperf
/// would find them in itself.
const TEXTS_OF_ALLOCATORS: [[&str; 2]; 3] =
    [["<jemalloc>: Unsupported ", "system page size"], ["mimalloc: ", "warning: "], ["TCMALLOC_RELEASE", "_RATE"]];

fn has_own_allocator(elf: &Elf) -> bool {
    let Some(constants) = elf.section_bytes(".rodata") else { return false };
    let has =
        |[start, end]: [&str; 2]| memchr::memmem::find(&constants, format!("{start}{end}\0").as_bytes()).is_some();
    // Python carries mimalloc, and leaves it unused.
    TEXTS_OF_ALLOCATORS.into_iter().any(has) && elf.exports_with("_PyRuntime").is_none()
}

/// `None` if its file shows no reason.
pub fn blindness_of(program: &Elf) -> Option<Blindness> {
    if program.is_go() {
        Some(Blindness::Go)
    } else if program.instruction_set != OUR_INSTRUCTIONS {
        Some(Blindness::OtherArchitecture)
    } else if program.is_static {
        Some(Blindness::Static)
    } else {
        has_own_allocator(program).then_some(Blindness::OwnAllocator)
    }
}

/// How far a program has come in reaching the recorder.
#[derive(Clone, Default)]
pub(super) struct Start {
    /// Of its exec. `None` in a forked child, for which its parent answers.
    pub time: Option<Nanos>,
    /// The first file that it has mapped.
    pub program: Option<Arc<Module>>,
    pub has_library: bool,
    /// Whether it has connected, or its file has shown why it will not.
    pub is_explained: bool,
}

impl Start {
    /// For a program that is at its end.
    pub fn blindness(&self) -> Option<Blindness> {
        let is_open = self.time.is_some() && !self.is_explained;
        is_open.then_some(if self.has_library { Blindness::NotConnected } else { Blindness::NotLoaded })
    }
}
