//! The memory of a recorded process, for those who read its runtime.

use oxperf_base::{Address, LanguageGap, Machine, Tid};
use oxperf_capture::tasks::read_memory;
use oxperf_runtimes::Memory;
use rustix::io::Errno;

/// That of the process which this thread is in.
pub struct ThreadMemory(pub Tid);

impl ThreadMemory {
    /// Fails if the kernel does not let us read it. One that has gone only has nothing to read.
    pub fn open(tid: Tid, machine: &Machine) -> Result<Self, LanguageGap> {
        match read_memory(tid, &[Address(0)], &mut [0]) {
            // Yama is the one check that observing a process passes and reading it does not, besides filters on calls.
            Err(Errno::PERM) if matches!(machine.sysctl("yama/ptrace_scope"), Some(1 | 2)) => {
                Err(LanguageGap::ForbiddenByYama)
            }
            Err(Errno::PERM | Errno::ACCESS | Errno::NOSYS) => Err(LanguageGap::Forbidden),
            _ => Ok(Self(tid)),
        }
    }
}

impl Memory for ThreadMemory {
    fn read(&self, address: Address, out: &mut [u8]) -> Option<()> {
        read_memory(self.0, &[address], out).ok()
    }

    fn read_each(&self, addresses: &[Address], size: usize) -> Option<Vec<u8>> {
        let mut all = vec![0; addresses.len() * size];
        read_memory(self.0, addresses, &mut all).ok()?;
        Some(all)
    }
}
