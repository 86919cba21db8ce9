//! What is at the address of a sampled access: whose memory it is, and which variable.

use crate::code::{Module, ModuleId, ModuleKind, ModuleOffset};
use crate::timeline::{Mapping, Task};
use oxperf_base::{Address, Pid};

/// Whose memory it is. Only accesses to the same can contend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// The kernel's, which is the same in every process.
    Kernel,
    /// One process's own.
    Process(Pid),
    /// Of all that map a file or a segment shared, at whichever address.
    Shared(ModuleId),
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
        let mapping = task.user.find(address).or_else(|| task.kernel.find(address).filter(|_| is_in_kernel(address)));
        let file_before = |anonymous: &Mapping| {
            let before =
                task.user.find(anonymous.start.minus(1)).filter(|before| before.module.kind == ModuleKind::File)?;
            before.module.has_zeros_at(before.offset_of(address)).then_some(before)
        };
        let own_file = mapping.filter(|mapping| mapping.module.kind == ModuleKind::Nameless).and_then(file_before);
        Self { address, pid: task.pid, mapping: own_file.or(mapping) }
    }

    /// `None` if the recording has no mapping there.
    pub fn module(self) -> Option<&'a Module> {
        Some(&self.mapping?.module)
    }

    /// Whose it is, and a number that is the same for the same byte in every task.
    pub fn identity(self) -> (Owner, ModuleOffset) {
        match self.mapping {
            Some(mapping) if mapping.is_shared => (Owner::Shared(mapping.module.id), mapping.offset_of(self.address)),
            _ if is_in_kernel(self.address) => (Owner::Kernel, ModuleOffset::at_address(self.address)),
            _ => (Owner::Process(self.pid), ModuleOffset::at_address(self.address)),
        }
    }

    /// Such as `counters+0x8`.
    pub fn variable(self) -> Option<String> {
        let mapping = self.mapping?;
        let (name, bytes) = mapping.module.variable_at(mapping.offset_of(self.address), self.address >= mapping.end)?;
        Some(format!("{name}+{bytes:#x}"))
    }

    /// Its variable, or else its address, as a report's column has it.
    pub fn label(self) -> String {
        let text = self.variable().unwrap_or_else(|| padded_address(self.address.0));
        format!("{}{text}", self.prefix())
    }

    /// What a report has before a name.
    pub fn prefix(self) -> &'static str {
        if is_in_kernel(self.address) { "[k] " } else { "[.] " }
    }
}

fn is_in_kernel(address: Address) -> bool {
    address >= Address(1 << 63)
}

/// As perf shows an address without a name.
pub fn padded_address(address: u64) -> String {
    if address == 0 { "0".repeat(16) } else { format!("{address:#018x}") }
}
