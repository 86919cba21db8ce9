//! The functions of the C library that this one replaces. They make their own system calls.
//!
//! Those that C declares with `...` have fixed arguments here, which x86-64 and arm64 pass in the same registers.

use crate::drivers::Request;
use crate::kernel::{Backing, Kernel};
use crate::{processors, sysfs};
use libc::{c_char, c_int, c_long};
use oxperf_format::attr::{Attr, FILE_ATTR_SIZE};
use oxperf_format::bytes::Cursor;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};
use syscalls::{Errno, Sysno};

static KERNEL: OnceLock<Mutex<Kernel>> = OnceLock::new();
static SYSFS: OnceLock<PathBuf> = OnceLock::new();
/// By descriptor. It keeps the calls for all other files away from the lock.
static IS_EVENT: [AtomicBool; 1 << 16] = [const { AtomicBool::new(false) }; 1 << 16];

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = boot;

extern "C" fn boot() {
    let description = std::env::var("SIMULATED_MACHINE").expect("SIMULATED_MACHINE is set");
    let machine = processors::described_by(&description).expect("SIMULATED_MACHINE is like `zen4,6.12`");
    let root = PathBuf::from(std::env::var_os("SYSFS_PATH").expect("SYSFS_PATH is set"));
    if !root.exists() {
        sysfs::write(&machine, &root);
    }
    SYSFS.get_or_init(|| root);
    KERNEL.get_or_init(|| Mutex::new(Kernel::new(machine)));
}

fn kernel() -> MutexGuard<'static, Kernel> {
    KERNEL.get().expect("it has booted").lock().expect("a panic ends the process")
}

fn is_event(descriptor: c_int) -> bool {
    IS_EVENT.get(descriptor as usize).is_some_and(|flag| flag.load(Ordering::Relaxed))
}

fn counted_id(descriptor: c_int) -> Option<u64> {
    if is_event(descriptor) { kernel().id_of(descriptor) } else { None }
}

/// As the C library gives it.
fn result(outcome: Result<usize, Errno>) -> c_long {
    outcome.map_or_else(
        |error| {
            // SAFETY: the C library gives each thread a place for its errno.
            unsafe { *libc::__errno_location() = error.into_raw() };
            -1
        },
        |value| value as c_long,
    )
}

/// # Safety
/// The arguments are those of `perf_event_open`.
unsafe fn open_event([attr, task, cpu, leader, flags]: [usize; 5]) -> Result<usize, Errno> {
    // SAFETY: an attribute has its own size in its second field.
    let stored = unsafe { std::slice::from_raw_parts(attr as *const u8, *(attr as *const u32).add(1) as usize) };
    let request = Request {
        attr: Attr::parse(Cursor::new(stored)).ok_or(Errno::EINVAL)?,
        task: Some(task as c_int).filter(|task| *task >= 0),
        cpu: u32::try_from(cpu as c_int).ok(),
    };
    let create = |backing| {
        let descriptor = match backing {
            // SAFETY: it takes no pointers.
            Backing::Nothing => unsafe { syscalls::syscall2(Sysno::eventfd2, 0, libc::EFD_CLOEXEC as usize) },
            Backing::Real(real) => {
                let mut bytes = real.to_bytes(FILE_ATTR_SIZE);
                // SAFETY: the attribute is as long as it says.
                unsafe {
                    syscalls::syscall5(Sysno::perf_event_open, bytes.as_mut_ptr() as usize, task, cpu, leader, flags)
                }
            }
        };
        descriptor.map(|descriptor| descriptor as c_int)
    };
    let descriptor = kernel().open(request, Some(leader as c_int).filter(|leader| *leader >= 0), create)?;
    IS_EVENT[descriptor as usize].store(true, Ordering::Relaxed);
    Ok(descriptor as usize)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long {
    // SAFETY: the caller's arguments suit its call.
    result(unsafe {
        match number {
            libc::SYS_perf_event_open => open_event([a, b, c, d, e]),
            _ => Errno::from_ret(syscalls::raw::syscall6(number as usize, a, b, c, d, e, f)),
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: u32, argument: usize) -> c_int {
    const GET_ID: u32 = libc::_IOR::<*mut u64>(b'$' as u32, 7) as u32;
    let Some(id) = counted_id(descriptor) else {
        // SAFETY: the caller's arguments suit its call.
        return result(unsafe { syscalls::syscall3(Sysno::ioctl, descriptor as usize, request as usize, argument) })
            as c_int;
    };
    if request == GET_ID {
        // SAFETY: this request has a place for an id.
        unsafe { *(argument as *mut u64) = id };
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn read(descriptor: c_int, buffer: *mut u8, size: usize) -> c_long {
    if counted_id(descriptor).is_none() {
        // SAFETY: the caller's arguments suit its call.
        return result(unsafe { syscalls::syscall3(Sysno::read, descriptor as usize, buffer as usize, size) });
    }
    let reading = kernel().read(descriptor);
    if reading.len() > size {
        return result(Err(Errno::ENOSPC));
    }
    // SAFETY: the caller's buffer has room for `size` bytes.
    unsafe { buffer.copy_from_nonoverlapping(reading.as_ptr(), reading.len()) };
    reading.len() as c_long
}

#[unsafe(no_mangle)]
unsafe extern "C" fn close(descriptor: c_int) -> c_int {
    if is_event(descriptor) {
        IS_EVENT[descriptor as usize].store(false, Ordering::Relaxed);
        kernel().close(descriptor);
    }
    // SAFETY: the descriptor is the caller's to close.
    result(unsafe { syscalls::syscall1(Sysno::close, descriptor as usize) }) as c_int
}

fn own_proc_file(path: &CStr) -> Option<CString> {
    let path = sysfs::OWN_PROC_FILES.iter().find(|own| own.as_bytes() == path.to_bytes())?;
    CString::new([SYSFS.get()?.as_os_str().as_bytes(), path.as_bytes()].concat()).ok()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: u32) -> c_int {
    // SAFETY: the caller's path is a C string, and ours lives until the call is over.
    result(unsafe {
        let own = own_proc_file(CStr::from_ptr(path));
        let path = own.as_ref().map_or(path, |own| own.as_ptr());
        syscalls::syscall4(Sysno::openat, libc::AT_FDCWD as usize, path as usize, flags as usize, mode as usize)
    }) as c_int
}
