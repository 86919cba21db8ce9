//! Where a blocked thread stands, as `/proc` tells anybody who may read its memory. The thread is not disturbed.

use crate::sys::read_memory_up_to;
use oxperf_base::machine::read_text;
use oxperf_base::{Address, Machine, Pid, Tid};
use std::io;
use std::path::PathBuf;

/// A system call that has not returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// In the numbering of the thread's architecture.
    pub number: u64,
    /// Whatever is in their registers.
    pub arguments: [u64; 6],
}

/// The user registers that the kernel shows of a blocked thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standstill {
    /// `None` if it is in a fault, or has been stopped.
    pub call: Option<Call>,
    /// The top of its stack.
    pub stack_pointer: Address,
    /// Where it will go on.
    pub ip: Address,
}

impl Standstill {
    /// The text is a call's number, or -1, and then any arguments and the two pointers in hex.
    fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let number: i64 = words.next()?.parse().ok()?;
        let values = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let [ref arguments @ .., stack_pointer, ip] = values.collect::<Option<Vec<u64>>>()?[..] else { return None };
        let call = u64::try_from(number).ok().zip(arguments.try_into().ok());
        // A kernel thread has neither.
        (ip != 0).then_some(Self {
            call: call.map(|(number, arguments)| Call { number, arguments }),
            stack_pointer: Address(stack_pointer),
            ip: Address(ip),
        })
    }

    /// A 64-bit program has its stack or its code further up.
    pub fn is_32_bit(&self) -> bool {
        (self.stack_pointer.0 | self.ip.0) >> 32 == 0
    }
}

/// A thread that may be blocked.
pub struct BlockedThread {
    tid: Tid,
    folder: PathBuf,
}

impl BlockedThread {
    /// Reads nothing yet.
    pub fn new(machine: &Machine, pid: Pid, tid: Tid) -> Self {
        Self { tid, folder: machine.proc.join(format!("{pid}/task/{tid}")) }
    }

    /// `None` if it is running, or could. A thread of the kernel is an error.
    pub fn standstill(&self) -> io::Result<Option<Standstill>> {
        match &*std::fs::read_to_string(self.folder.join("syscall"))? {
            "running\n" => Ok(None),
            text => Standstill::parse(text).map(Some).ok_or(io::ErrorKind::InvalidData.into()),
        }
    }

    /// Fills `out` from the top of its stack, as far as there is memory. Gives the whole words of that.
    pub fn read_stack<'a>(&self, standstill: &Standstill, out: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let length = read_memory_up_to(self.tid, standstill.stack_pointer, out)?;
        Ok(&out[..length / 8 * 8])
    }

    /// The function of the kernel that it sleeps in, where that is shown.
    pub fn kernel_function(&self) -> Option<String> {
        read_text(self.folder.join("wchan"))
    }

    /// What one of its descriptors leads to: a path, or such as `pipe:[7]`.
    pub fn target_of(&self, descriptor: u64) -> Option<PathBuf> {
        std::fs::read_link(self.folder.join(format!("fd/{}", descriptor as u32))).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_is_in_a_call_in_a_fault_or_running() {
        let at = |call| Some(Standstill { call, stack_pointer: Address(0x7ff0), ip: Address(0x40) });
        let call = Call { number: 202, arguments: [1, 2, 3, 4, 5, 0xa] };
        assert_eq!(Standstill::parse("202 0x1 0x2 0x3 0x4 0x5 0xa 0x7ff0 0x40\n"), at(Some(call)));
        assert_eq!(Standstill::parse("-1 0x7ff0 0x40\n"), at(None));
        assert_eq!([Standstill::parse("running\n"), Standstill::parse("-1 0x0 0x0\n")], [None, None]);
    }
}
