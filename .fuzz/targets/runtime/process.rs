//! A runtime that is started and then stopped for good, on x86-64.

use oxperf_base::Address;
use oxperf_base::proc::Region;
use oxperf_runtimes::{INTERPRETERS, Image, MACHINE_RUNTIMES};
use oxperf_symbols::elf::Elf;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

const PAGE: u64 = 4096;
/// The CPU time that a thread must have had, in ticks, for its program to be in its loop and compiled.
const WARM_UP: u64 = 150;
/// Where each register is among those of `ptrace`, in the order of DWARF's numbers.
const PLACES: [usize; 17] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];

pub struct Process {
    /// The symbol by which its runtime was found.
    pub marker: &'static str,
    pub image: Image,
    /// That of the runtime's file.
    pub code: Range<Address>,
    /// Its code that is in no file.
    pub generated: Vec<Range<Address>>,
    /// The first thread that was warm.
    pub tid: u32,
    /// That thread's, by DWARF's numbers.
    pub registers: [u64; 17],
    memory: File,
    pages: RefCell<HashMap<u64, Option<Vec<u8>>>>,
}

fn warm_thread(pid: u32) -> Option<u32> {
    std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().find_map(|entry| {
        let stat = std::fs::read_to_string(entry.ok()?.path().join("stat")).ok()?;
        let user_time: u64 = stat.rsplit_once(") ")?.1.split(' ').nth(11)?.parse().ok()?;
        stat.split(' ').next()?.parse().ok().filter(|_| user_time >= WARM_UP)
    })
}

fn stop(pid: u32, tid: u32) -> [u64; 17] {
    let (tid, mut words) = (tid.cast_signed(), [0u64; 64]);
    let mut room = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(&words) };
    // SAFETY: the process is our child, and the kernel writes no more than `room` describes.
    unsafe {
        libc::kill(pid.cast_signed(), libc::SIGSTOP);
        libc::waitpid(pid.cast_signed(), std::ptr::null_mut(), libc::WUNTRACED);
        libc::ptrace(libc::PTRACE_SEIZE, tid, 0usize, 0usize);
        libc::waitpid(tid, std::ptr::null_mut(), libc::__WALL);
        assert_eq!(libc::ptrace(libc::PTRACE_GETREGSET, tid, libc::NT_PRSTATUS as usize, &raw mut room), 0);
    }
    PLACES.map(|place| words[place])
}

fn runtime_in(region: &Region) -> Option<(&'static str, Image)> {
    let elf = Elf::open(OsStr::from_bytes(region.path).as_ref()).ok()?;
    let interpreters = INTERPRETERS.map(|runtime| (runtime.marker, &[][..]));
    let others = MACHINE_RUNTIMES.map(|runtime| (runtime.marker, runtime.local_prefixes));
    interpreters.into_iter().chain(others).find_map(|(marker, prefixes)| {
        let mut symbols = elf.exports_with(marker)?;
        symbols.extend(elf.symbols_starting_with(prefixes));
        let bias = elf.bias_of_code(region.start..region.end, region.offset)?;
        Some((marker, Image { symbols: symbols.into(), bias }))
    })
}

impl Process {
    /// It is killed when the calling thread ends.
    pub fn start(command: &str) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec {command}")]);
        // SAFETY: the closure makes one system call, and allocates nothing.
        unsafe { shell.pre_exec(|| Ok(_ = libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))) };
        let mut child = shell.spawn().unwrap();
        let pid = child.id();
        let tid = loop {
            assert!(child.try_wait().unwrap().is_none(), "the command should loop for ever");
            match warm_thread(pid) {
                Some(tid) => break tid,
                None => std::thread::sleep(Duration::from_millis(100)),
            }
        };
        let registers = stop(pid, tid);
        let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap();
        let code = Region::parse_all(&maps).filter(|region| region.permissions.contains('x'));
        let (anonymous, mut files): (Vec<_>, Vec<_>) = code.partition(|region| region.inode == 0);
        // V8 maps a part of its file once more.
        files.sort_by_key(|region| region.offset);
        let found = files.iter().find_map(|region| Some((runtime_in(region)?, region.start..region.end)));
        let ((marker, image), code) = found.expect("the command should be a runtime");
        let generated = anonymous.iter().map(|region| region.start..region.end).collect();
        let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
        Self { marker, image, code, generated, tid, registers, memory, pages: RefCell::default() }
    }

    pub fn read(&self, Address(mut address): Address, mut out: &mut [u8]) -> Option<()> {
        let mut pages = self.pages.borrow_mut();
        while !out.is_empty() {
            let page = pages.entry(address / PAGE).or_insert_with(|| {
                let mut page = vec![0; PAGE as usize];
                self.memory.read_exact_at(&mut page, address / PAGE * PAGE).ok().map(|()| page)
            });
            let rest = &page.as_ref()?[(address % PAGE) as usize..];
            let part = out.split_off_mut(..rest.len().min(out.len()))?;
            part.copy_from_slice(&rest[..part.len()]);
            address += part.len() as u64;
        }
        Some(())
    }
}
