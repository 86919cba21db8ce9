//! Reading the memory of another process.

use super::last_error;
use oxperf_base::{Address, Tid};
use rustix::io::Errno;

/// The most pieces that the kernel takes in one call.
const MOST_PIECES: usize = 1024;

/// Fills `out` with pieces of one size, one from each address, out of the process that a thread is in. The process is
/// neither stopped nor told.
pub fn read_memory(tid: Tid, addresses: &[Address], out: &mut [u8]) -> Result<(), Errno> {
    let Some(size @ 1..) = out.len().checked_div(addresses.len()) else { return Ok(()) };
    for (addresses, out) in addresses.chunks(MOST_PIECES).zip(out.chunks_mut(size.saturating_mul(MOST_PIECES))) {
        // The kernel's work is mostly for each piece, so neighbours become one.
        let runs = addresses.chunk_by(|piece, next| piece.plus(size as u64) == *next);
        let piece = |run: &[Address]| libc::iovec { iov_base: run[0].0 as *mut _, iov_len: run.len() * size };
        let remote: Vec<libc::iovec> = runs.map(piece).collect();
        if read_pieces(tid, &remote, out)? < out.len() {
            return Err(Errno::FAULT);
        }
    }
    Ok(())
}

/// Fills as much of `out` as can be read from `start` on, and gives its length.
pub fn read_memory_up_to(tid: Tid, start: Address, out: &mut [u8]) -> Result<usize, Errno> {
    // A read ends only between pieces, so each is within a page.
    let page_size = rustix::param::page_size() as u64;
    let end = start.end_of(out.len() as u64).0;
    let mut remote = Vec::new();
    let mut next = start.0;
    while next < end && remote.len() < MOST_PIECES {
        let length = (page_size - next % page_size).min(end - next);
        remote.push(libc::iovec { iov_base: next as *mut _, iov_len: length as usize });
        next += length;
    }
    read_pieces(tid, &remote, out)
}

fn read_pieces(tid: Tid, remote: &[libc::iovec], out: &mut [u8]) -> Result<usize, Errno> {
    let local = libc::iovec { iov_base: out.as_mut_ptr().cast(), iov_len: out.len() };
    // SAFETY: the kernel writes only to `out`, which is borrowed whole. The other addresses are not ours, and only the
    // kernel follows them.
    let read =
        unsafe { libc::process_vm_readv(tid.signed(), &raw const local, 1, remote.as_ptr(), remote.len() as _, 0) };
    usize::try_from(read).map_err(|_| last_error())
}

/// Gives the memory that this process has freed back to the kernel. glibc would keep it.
pub fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and any thread may call it at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_come_in_their_order_however_many_and_all_must_be_there() {
        let words: Vec<u64> = (0..3000).collect();
        let order = Vec::from_iter((0..3000).map(|index| if index < 1500 { index } else { 4499 - index }));
        let mut addresses = Vec::from_iter(order.iter().map(|index| Address(&raw const words[*index] as u64)));
        let mut out = vec![0; 8 * 3000];
        read_memory(crate::tasks::calling_thread(), &addresses, &mut out).unwrap();
        assert!(out.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)).eq(order));
        addresses[2] = Address(8);
        assert_eq!(read_memory(crate::tasks::calling_thread(), &addresses, &mut out), Err(Errno::FAULT));
    }
}
