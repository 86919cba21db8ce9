//! The variables of a module.

use super::Module;
use crate::code::contents::Contents;
use crate::code::naming::Detail;
use crate::code::offset::ModuleOffset;
use oxperf_base::Address;
use oxperf_base::text::printable;
use oxperf_symbols::Binary;

fn variable_in(binary: &Binary, address: Address) -> Option<(String, u64)> {
    let symbol = binary.symbol(address)?;
    Some((printable(&symbol.name).into_owned(), address.bytes_from(symbol.start)))
}

/// kallsyms gives no sizes, so the start or the end of a section would seem to name all that follows it.
fn is_marker(name: &str) -> bool {
    const NAMES: [&str; 8] = ["_text", "_stext", "_etext", "_sinittext", "_einittext", "_sdata", "_edata", "_end"];
    const WORDS: [&str; 4] = ["start", "stop", "begin", "end"];
    NAMES.contains(&name) || (name.starts_with("__") && name.split('_').any(|word| WORDS.contains(&word)))
}

impl Module {
    /// The binary and the address of an offset past the end of a segment's bytes, among the variables that start as
    /// zeros.
    fn in_zeros(&self, offset: ModuleOffset) -> Option<(&Binary, Address)> {
        let Contents::File(binary) = self.contents() else { return None };
        Some((binary, binary.elf.address_of_zeros(offset.file_offset())?))
    }

    /// Whether the anonymous memory after one of its mappings is its own, at an offset that counts on from there.
    pub(crate) fn has_zeros_at(&self, offset: ModuleOffset) -> bool {
        self.in_zeros(offset).is_some()
    }

    /// The name of the symbol at an offset, and how many bytes into it that is. With `is_past_file`, the offset is one
    /// that [`Self::has_zeros_at`].
    pub(crate) fn variable_at(&self, offset: ModuleOffset, is_past_file: bool) -> Option<(String, u64)> {
        if self.is_kernel() {
            let symbol =
                self.name_offset(offset, Detail::default()).symbol.filter(|symbol| !is_marker(&symbol.name))?;
            return Some((symbol.name, offset.bytes_from(symbol.start)));
        }
        let in_file = if is_past_file { None } else { self.user_binary_at(offset) };
        let (binary, address) = in_file.or_else(|| self.in_zeros(offset))?;
        variable_in(binary, address)
    }
}
