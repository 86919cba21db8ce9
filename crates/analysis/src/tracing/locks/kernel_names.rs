//! The names of the kernel's addresses, for a recording or for the kernel that is running.

use crate::code::{Detail, Module, ModuleOffset};
use oxperf_base::Address;
use oxperf_symbols::kernel::Kallsyms;
use std::ops::Range;
use std::sync::Arc;

/// Where the kernel's names come from.
pub enum KernelNames {
    /// A recording's kernel.
    Recorded(Arc<Module>),
    /// This machine's.
    Running(Kallsyms),
    /// There are none to be had.
    None,
}

/// An address as a symbol and a distance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelPlace {
    /// The symbol that it is in.
    pub name: String,
    /// How far into that it is.
    pub bytes: u64,
}

impl KernelNames {
    /// `None` for an address that no symbol covers.
    pub fn find(&self, address: Address) -> Option<KernelPlace> {
        match self {
            Self::Recorded(kernel) => {
                let offset = ModuleOffset::at_address(address);
                let symbol = kernel.name_offset(offset, Detail::default()).symbol?;
                Some(KernelPlace { name: symbol.name, bytes: offset.bytes_from(symbol.start) })
            }
            Self::Running(symbols) => {
                let symbol = symbols.find(address)?;
                Some(KernelPlace { name: symbol.name, bytes: address.bytes_from(symbol.start) })
            }
            Self::None => None,
        }
    }

    /// Where a symbol is, or was while the recording was made.
    pub fn address_of(&self, name: &str) -> Option<Address> {
        match self {
            Self::Recorded(kernel) => kernel.kernel_address_of(name),
            Self::Running(symbols) => symbols.address_of(name),
            Self::None => None,
        }
    }

    pub(super) fn between(&self, start: &str, end: &str) -> Option<Range<Address>> {
        Some(self.address_of(start)?..self.address_of(end)?)
    }
}
