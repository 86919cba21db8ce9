//! Files that were mapped into our own memory while their processes could show them.

use crate::elf::Elf;
use crate::mapped::Bytes;
use foldhash::HashMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// They outlast their deletion, and their containers. They take no descriptors, and no memory until they are read.
#[derive(Debug, Default)]
pub struct HeldFiles(Mutex<Held>);

#[derive(Debug, Default)]
struct Held {
    /// By [`super::Wanted::held_as`].
    binaries: HashMap<Vec<u8>, Bytes>,
    /// By build id.
    debug_files: HashMap<Vec<u8>, Bytes>,
}

fn put_aside(elf: &Elf) -> Bytes {
    let bytes = elf.bytes().clone();
    bytes.release_pages();
    bytes
}

impl HeldFiles {
    fn lock(&self) -> MutexGuard<'_, Held> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The number of binaries.
    pub fn count(&self) -> usize {
        self.lock().binaries.len()
    }

    /// Whether a binary is held under this key.
    pub fn has(&self, key: &[u8]) -> bool {
        self.lock().binaries.contains_key(key)
    }

    /// Holds a binary, with any debug file that could not be found later.
    pub fn add(&self, key: Vec<u8>, binary: &Elf, debug_file: Option<&Elf>) {
        let debug_file = binary.build_id().map(<[u8]>::to_vec).zip(debug_file.map(put_aside));
        let binary = put_aside(binary);
        let mut held = self.lock();
        held.binaries.insert(key, binary);
        held.debug_files.extend(debug_file);
    }

    /// Takes what has been read of them out of this process's memory.
    pub fn release_pages(&self) {
        let held = self.lock();
        let all: Vec<Bytes> = held.binaries.values().chain(held.debug_files.values()).cloned().collect();
        drop(held);
        for bytes in all {
            bytes.release_pages();
        }
    }

    pub(super) fn binary(&self, key: &[u8], path: &Path) -> Option<Elf> {
        let bytes = self.lock().binaries.get(key)?.clone();
        Elf::parse(bytes, path).ok()
    }

    pub(super) fn debug_file(&self, binary: &Elf) -> Option<Elf> {
        let bytes = self.lock().debug_files.get(binary.build_id()?)?.clone();
        Elf::parse(bytes, &binary.path).ok()
    }
}
