//! Reads the runtime's description of a module (`moduledata`), which has the bases of the table's offsets.

use super::Problem;
use super::header::{Header, Version};
use crate::elf::{Elf, Pointers};
use oxperf_base::Address;

/// The places of its fields, in words. It begins with a pointer to the table.
mod field {
    pub const NAMES: u64 = 1;
    pub const END_OF_LAST_FUNCTION: u64 = 21;
    pub const CODE: u64 = 22;
    /// Then their end, the read-only data, and the functions' data.
    pub const TYPES_IN_118: u64 = 35;
    pub const TYPES_IN_120: u64 = 37;
}

pub(super) struct Module {
    /// What functions' starts count from. With C in the file, it is not the start of `.text`.
    pub code: Address,
    pub end_of_last_function: Address,
    /// What the offsets of functions' data count from. `None` if the fields around it are not as we know them.
    pub function_data: Option<Address>,
}

impl Module {
    /// No symbol leads to it in a stripped file, so it is known by its pointers to the table.
    pub fn find(elf: &Elf, header: &Header, pointers: &Pointers) -> Result<Self, Problem> {
        let field_of = |start: Address, index: u64| pointers.at(start.plus(index * elf.word_size() as u64));
        let is_module = |start| field_of(start, field::NAMES) == Some(header.names_address);
        let start = pointers.find(header.address, &[".go.module", ".noptrdata", ".data"], is_module);
        let field = |index| field_of(start?, index);

        // Go moves these fields without giving the table a new version.
        let first = if header.version == Version::Go118 { field::TYPES_IN_118 } else { field::TYPES_IN_120 };
        let loaded = |index| field(first + index).filter(|address| elf.offset_of(*address).is_some());
        let function_data = match [loaded(0), field(first + 1), loaded(2), loaded(3)] {
            [Some(types), Some(end_of_types), Some(_), data] if types <= end_of_types => data,
            _ => None,
        };
        Ok(Self {
            code: field(field::CODE).ok_or(Problem::Damaged)?,
            end_of_last_function: field(field::END_OF_LAST_FUNCTION).ok_or(Problem::Damaged)?,
            function_data,
        })
    }
}
