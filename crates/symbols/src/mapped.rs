//! Shared bytes, mapped from a file or held in memory.

use memmap2::{Mmap, MmapMut};
use oxperf_base::FileOffset;
use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

#[derive(Debug)]
enum Backing {
    Mapped(Mmap),
    Anonymous(MmapMut),
    Owned(Vec<u8>),
}

/// A file's contents or a part of them. A clone shares the bytes.
#[derive(Clone, Debug)]
pub struct Bytes {
    backing: Arc<Backing>,
    range: Range<usize>,
}

/// Opens a path that a recording named. A FIFO could block, and opening a device could act on it.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let irregular = || io::Error::other("not a regular file");
    if !path.metadata()?.is_file() {
        return Err(irregular());
    }
    // Something else may be at the path by now.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(irregular()) }
}

impl Bytes {
    /// Maps a whole file.
    pub fn map(file: &File) -> io::Result<Self> {
        // SAFETY: the mapping is private and only read. Another process can still change the file; every parser
        // takes the bytes as untrusted and checks its bounds against the length of the mapping, which does not change.
        // If the file shrinks, `survive_shrinking_files` turns the missing pages into zeros.
        let map = unsafe { memmap2::MmapOptions::new().map_copy_read_only(file)? };
        Ok(Self { range: 0..map.len(), backing: Arc::new(Backing::Mapped(map)) })
    }

    /// What `write` puts into `room` bytes, of which it gives the number. `None` also if there is no such memory.
    pub(crate) fn written(room: usize, write: impl FnOnce(&mut [u8]) -> Option<usize>) -> Option<Self> {
        /// A fault for each page takes as long as decompressing it. But a room this large may be a false claim.
        const MOST_POPULATED: usize = 16 << 20;
        let mut options = memmap2::MmapOptions::new();
        let mut map =
            if room <= MOST_POPULATED { options.populate() } else { &mut options }.len(room).map_anon().ok()?;
        let length = write(&mut map)?;
        Some(Self { range: 0..length, backing: Arc::new(Backing::Anonymous(map)) })
    }

    /// Takes the pages of a mapped file out of this process's memory, until they are read again.
    pub(crate) fn release_pages(&self) {
        if let Backing::Mapped(map) = &*self.backing {
            // SAFETY: nothing is ever written to the mapping, so each page comes back from the file as it was.
            _ = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }

    /// A part of them. `None` if it reaches past their end.
    pub(crate) fn slice(&self, FileOffset(offset): FileOffset, length: u64) -> Option<Self> {
        let end = offset.checked_add(length).filter(|end| *end <= self.range.len() as u64)?;
        let range = self.range.start + offset as usize..self.range.start + end as usize;
        Some(Self { backing: self.backing.clone(), range })
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self { range: 0..bytes.len(), backing: Arc::new(Backing::Owned(bytes)) }
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &*self.backing {
            Backing::Mapped(map) => &map[self.range.clone()],
            Backing::Anonymous(map) => &map[self.range.clone()],
            Backing::Owned(bytes) => &bytes[self.range.clone()],
        }
    }
}

// SAFETY: the bytes live behind the `Arc`, which is never mutated, so moving a `Bytes` does not move them.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: a clone shares the `Arc` and the range, and so dereferences to the same address.
unsafe impl gimli::CloneStableDeref for Bytes {}

/// Makes a read past the end of a mapped file that has shrunk give zeros, instead of ending the process.
///
/// This takes over SIGBUS for the whole process, so it is for programs to call, not libraries.
pub fn survive_shrinking_files() {
    extern "C" fn replace_page(_signal: libc::c_int, info: *mut libc::siginfo_t, _context: *mut libc::c_void) {
        // SAFETY: the kernel passes a valid `siginfo_t`, and the calls are plain system calls, which a handler may
        // make. BUS_ADRERR is raised only for a page of a mapped file, and our only file mappings are read-only.
        unsafe {
            let page_size = libc::getauxval(libc::AT_PAGESZ) as usize;
            let page = ((*info).si_addr() as usize & !(page_size - 1)) as *mut libc::c_void;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            let is_past_end = (*info).si_code == libc::BUS_ADRERR;
            let is_replaced = is_past_end && libc::mmap(page, page_size, libc::PROT_READ, flags, -1, 0) == page;
            if !is_replaced {
                libc::signal(libc::SIGBUS, libc::SIG_DFL);
                libc::raise(libc::SIGBUS);
            }
        }
    }
    // SAFETY: a zeroed `sigaction` is valid, and the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = replace_page as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}
