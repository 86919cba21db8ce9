//! What is at the address of a sampled access: whose memory it is, and which variable.

use crate::code::{Module, ModuleKind};
use crate::timeline::{Mapping, Space, Task};
use foldhash::fast::FixedState;
use oxperf_base::{Address, Pid};
use std::hash::BuildHasher;

/// Whose memory it is. Only accesses to the same can contend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// The kernel's, which is the same in every process.
    Kernel,
    /// One process's own.
    Process(Pid),
    /// Of all that map a file or a segment shared, at whichever address.
    Shared([u64; 2]),
}

/// An address of data in one task.
#[derive(Clone, Copy)]
pub struct DataPlace<'a> {
    address: Address,
    pid: Pid,
    /// For variables that start as zeros, the mapping of their file, which ends before them.
    mapping: Option<&'a Mapping>,
}

impl<'a> DataPlace<'a> {
    /// The kernel's own accesses to a process's memory are found there too.
    pub fn of(address: Address, task: &'a Task) -> Self {
        let mapping = match task.user.find(address) {
            Some(mapping) => file_with_zeros_at(address, mapping, &task.user).or(Some(mapping)),
            None if is_in_kernel(address) => {
                task.kernel.find(address).or_else(|| image_with_variable_at(address, &task.kernel))
            }
            None => None,
        };
        Self { address, pid: task.pid, mapping }
    }

    /// `None` if the recording has no mapping there.
    pub fn module(self) -> Option<&'a Module> {
        Some(&self.mapping?.module)
    }

    /// Whose it is, and a number that is the same for the same byte in every task.
    pub fn identity(self) -> (Owner, u64) {
        match self.mapping.and_then(|mapping| mapping.shared.as_ref()) {
            Some(shared) => (Owner::Shared(shared.object), self.address.0.wrapping_add(shared.bias)),
            None if is_in_kernel(self.address) => (Owner::Kernel, self.address.0),
            None => (Owner::Process(self.pid), self.address.0),
        }
    }

    /// Its label, and a number that tells it from other bytes that read the same: any other, or with `by_variable` any
    /// but the same byte of its variable in another process.
    pub fn distinct_label(self, by_variable: bool) -> (u64, String) {
        let variable = self.variable();
        let state = FixedState::default();
        let distinction = match self.mapping.filter(|_| by_variable && variable.is_some()) {
            Some(mapping) => state.hash_one((mapping.module.id, mapping.offset_of(self.address))),
            None => state.hash_one(self.identity()),
        };
        (distinction, self.label_with(variable))
    }

    /// Such as `counters+0x8`.
    pub fn variable(self) -> Option<String> {
        let mapping = self.mapping?;
        let (name, bytes) = mapping.module.variable_at(mapping.offset_of(self.address), self.address >= mapping.end)?;
        Some(format!("{name}+{bytes:#x}"))
    }

    /// Its variable, or else its address, as a report's column has it.
    pub fn label(self) -> String {
        self.label_with(self.variable())
    }

    fn label_with(self, variable: Option<String>) -> String {
        let text = variable.unwrap_or_else(|| padded_address(self.address.0));
        format!("{}{text}", self.prefix())
    }

    /// What a report has before a name.
    pub fn prefix(self) -> &'static str {
        if is_in_kernel(self.address) { "[k] " } else { "[.] " }
    }
}

/// The mapping of the file whose variables go on into anonymous memory, which may have been split since.
fn file_with_zeros_at<'a>(address: Address, anonymous: &'a Mapping, space: &'a Space) -> Option<&'a Mapping> {
    const MOST_PIECES: usize = 64;
    let before =
        |mapping: &&Mapping| space.find(mapping.start.minus(1)).filter(|_| mapping.module.kind == ModuleKind::Nameless);
    let mut earlier = std::iter::successors(Some(anonymous), before).skip(1).take(MOST_PIECES);
    earlier
        .find(|mapping| mapping.module.kind == ModuleKind::File)
        .filter(|file| file.module.has_zeros_at(file.offset_of(address)))
}

/// perf records only the code of the kernel's image, and its variables come after that.
fn image_with_variable_at(address: Address, space: &Space) -> Option<&Mapping> {
    const LARGEST_IMAGE: u64 = 512 << 20;
    let image = space.mappings().find(|mapping| matches!(mapping.module.kind, ModuleKind::Kernel { .. }))?;
    let is_near = address.bytes_from(image.start) < LARGEST_IMAGE;
    (is_near && image.module.variable_at(image.offset_of(address), true).is_some()).then_some(image)
}

/// Whether an address is in the upper half, which is the kernel's.
pub(crate) fn is_in_kernel(address: Address) -> bool {
    address >= Address(1 << 63)
}

/// As perf shows an address without a name.
pub fn padded_address(address: u64) -> String {
    if address == 0 { "0".repeat(16) } else { format!("{address:#018x}") }
}
