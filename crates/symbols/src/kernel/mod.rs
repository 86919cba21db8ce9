//! The kernel's symbols from kallsyms, and the identity of the running kernel.

mod copy;
mod kallsyms;
pub mod kcore;

#[cfg(test)]
mod tests;

pub use kallsyms::Kallsyms;

use crate::elf::Elf;
use object::NativeEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader32, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;
use oxperf_base::Address;
use oxperf_base::proc::Region;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// What the kernel calls the vdso's mapping.
pub(crate) const VDSO_NAME: &str = "[vdso]";

/// The build id in a file of bare notes, such as `/sys/kernel/notes`.
pub fn build_id_in_notes(path: &Path) -> Option<Vec<u8>> {
    /// Whatever the kernel's word size.
    const ALIGNMENT: u32 = 4;
    let contents = std::fs::read(path).ok()?;
    let mut notes = NoteIterator::<FileHeader32<NativeEndian>>::new(NativeEndian, ALIGNMENT, &contents).ok()?;
    while let Ok(Some(note)) = notes.next() {
        if note.name() == ELF_NOTE_GNU && note.n_type(NativeEndian) == NT_GNU_BUILD_ID {
            return Some(note.desc().to_vec());
        }
    }
    None
}

/// The vdso that the running kernel maps into every process of our word size.
pub fn running_vdso() -> Option<Elf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let region = Region::parse_all(&maps).find(|region| region.path == VDSO_NAME.as_bytes())?;
    read_vdso(Path::new("/proc/self/mem"), region.start..region.end)
}

/// The vdso that a running process has mapped. `memory` is its file in `/proc`. A 32-bit process has one of its own.
pub fn read_vdso(memory: &Path, addresses: Range<Address>) -> Option<Elf> {
    /// A vdso has a few pages.
    const LARGEST: u64 = 1 << 20;
    let mut image = vec![0; addresses.end.bytes_from(addresses.start).min(LARGEST) as usize];
    File::open(memory).ok()?.read_exact_at(&mut image, addresses.start.0).ok()?;
    Elf::parse(image.into(), Path::new(VDSO_NAME)).ok()
}
