//! Memory that is shared with recorded processes, which may write anything to it at any time.

use oxperf_base::Tid;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use zerocopy::FromBytes;

/// A file in memory that holds one `T`, and its mapping. `T` must have only atomic fields.
pub struct SharedFile<T> {
    file: OwnedFd,
    contents: *const T,
}

// SAFETY: it is an owner of a `T` that only gives shared references, like `Arc`.
unsafe impl<T: Sync> Send for SharedFile<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for SharedFile<T> {}

impl<T: FromBytes + Sync> SharedFile<T> {
    /// All zeros. Nobody can change its size, which would turn an access into a signal.
    pub fn create(name: &str) -> Result<Self, Errno> {
        let file = memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, size_of::<T>() as u64)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so nothing of ours is replaced.
        let base =
            unsafe { rustix::mm::mmap(std::ptr::null_mut(), size_of::<T>(), protection, MapFlags::SHARED, &file, 0)? };
        Ok(Self { file, contents: base.cast() })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    pub fn get(&self) -> &T {
        // SAFETY: the mapping is aligned to a page, as large as a `T` and lives as long as `self`. Any bytes are a `T`,
        // and its fields are atomic, so other processes may change them while they are borrowed.
        unsafe { &*self.contents }
    }
}

impl<T> Drop for SharedFile<T> {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows it any more.
        _ = unsafe { rustix::mm::munmap(self.contents.cast_mut().cast(), size_of::<T>()) };
    }
}

/// Appends words at the speed of `memcpy`, which a loop of atomic loads falls far short of.
pub fn append_words(words: &[AtomicU64], out: &mut Vec<u8>) {
    let size = size_of_val(words);
    out.reserve(size);
    // SAFETY: there is room for them after the end, and they are initialised. They are published, so their writer has
    // finished. One that breaks that rule can only change which bytes we get, and those are checked in the copy.
    unsafe {
        std::ptr::copy_nonoverlapping(words.as_ptr().cast::<u8>(), out.as_mut_ptr().add(out.len()), size);
        out.set_len(out.len() + size);
    }
}

/// `struct robust_list_head`, and the one entry of its list.
#[repr(C)]
struct RobustList {
    first: usize,
    futex_offset: isize,
    pending: usize,
    entry: usize,
}

/// Keeps the calling thread's id in `word` while `work` runs. The kernel takes it out if the thread is killed
/// meanwhile.
///
/// The thread loses the C library's list of robust mutexes, so it must be one that is started for this.
pub fn while_alive(word: &AtomicU32, thread: Tid, work: impl FnOnce()) -> Result<(), Errno> {
    let mut list = RobustList { first: 0, futex_offset: 0, pending: 0, entry: 0 };
    let (head, entry) = ((&raw const list).expose_provenance(), (&raw const list.entry).addr());
    let futex_offset = (word.as_ptr().addr() as isize).wrapping_sub(entry as isize);
    list = RobustList { first: entry, futex_offset, pending: 0, entry: head };
    let _registration = Registration::of(&list)?;
    word.store(thread.0, Ordering::SeqCst);
    work();
    word.store(0, Ordering::SeqCst);
    Ok(())
}

/// The kernel knows of a list for as long as this lives.
struct Registration<'a>(std::marker::PhantomData<&'a RobustList>);

fn set_robust_list(list: *const RobustList) -> Result<(), Errno> {
    // SAFETY: the kernel only notes the address. It reads the list when the thread ends, by when that is null again
    // unless the thread was killed, and then writes only to a word that holds the thread's id.
    let result = unsafe { libc::syscall(libc::SYS_set_robust_list, list, std::mem::offset_of!(RobustList, entry)) };
    if result == 0 { Ok(()) } else { Err(super::last_error()) }
}

impl<'a> Registration<'a> {
    fn of(list: &'a RobustList) -> Result<Self, Errno> {
        set_robust_list(list).map(|()| Self(std::marker::PhantomData))
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        _ = set_robust_list(std::ptr::null());
    }
}
