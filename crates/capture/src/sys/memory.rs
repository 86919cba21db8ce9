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
        let piece = |address: &Address| libc::iovec { iov_base: address.0 as *mut _, iov_len: size };
        let remote: Vec<libc::iovec> = addresses.iter().map(piece).collect();
        let local = libc::iovec { iov_base: out.as_mut_ptr().cast(), iov_len: out.len() };
        // SAFETY: the kernel writes only to `out`, which is borrowed whole. The other addresses are not ours, and
        // only the kernel follows them.
        let read =
            unsafe { libc::process_vm_readv(tid.signed(), &raw const local, 1, remote.as_ptr(), remote.len() as _, 0) };
        match usize::try_from(read) {
            Ok(read) if read == out.len() => {}
            Ok(_) => return Err(Errno::FAULT),
            Err(_) => return Err(last_error()),
        }
    }
    Ok(())
}
